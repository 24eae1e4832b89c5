//! Which session a call of herdr's client reaches, and why.

use std::path::PathBuf;

use super::LAYOUT;
use crate::base::host::Host;
use crate::model::Misdirection;
use crate::sessions::{DEFAULT, path_variable};

pub const SOCKET_VARIABLE: &str = "HERDR_SOCKET_PATH";
pub const SIDE_SOCKET_VARIABLE: &str = "HERDR_CLIENT_SOCKET_PATH";
pub const NAME_VARIABLE: &str = "HERDR_SESSION";
const FLAG: &str = "--session";
/// With one of these the client turns to no server of this machine.
const SERVERLESS_FLAGS: &[&str] =
    &["--help", "-h", "--version", "-V", "--default-config", "--skill", "--no-session", "--remote"];

/// A call's words, as the client sorts them.
pub struct HerdrCall<'a> {
    /// The values of `--session`, which the client lifts out of all words before a bare `--`.
    pub sessions: Vec<&'a str>,
    /// The other words before it.
    pub command: Vec<&'a str>,
    payload: &'a [String],
}

impl<'a> HerdrCall<'a> {
    pub fn read(words: &'a [String]) -> Self {
        let mut call = Self { sessions: Vec::new(), command: Vec::new(), payload: &[] };
        let mut words = words.iter();
        while let Some(word) = words.next().filter(|word| *word != "--") {
            match word.split_once('=') {
                Some((FLAG, name)) => call.sessions.push(name),
                _ if word == FLAG => call.sessions.push(words.next().map_or("", String::as_str)),
                _ => call.command.push(word),
            }
        }
        Self { payload: words.as_slice(), ..call }
    }

    pub fn sockets(&self, host: &Host) -> Vec<PathBuf> {
        let named = |name: &str| LAYOUT.socket_named(host, name);
        // Further on, such a word is text for a pane.
        if self.command.iter().take(3).any(|word| SERVERLESS_FLAGS.contains(word)) {
            return Vec::new();
        }
        let by_variable = path_variable(host, SOCKET_VARIABLE);
        match (&self.command[..], self.sessions.last()) {
            (["completion" | "completions" | "config" | "channel" | "integration", ..], _)
            | (["help", ..] | [_, "help", ..] | ["api", "schema", ..] | ["status", "client", ..], _) => {
                Vec::new()
            }
            (["session", "list", ..], _) => {
                let all = LAYOUT.root(host).map(|root| LAYOUT.sessions_under(&root)).unwrap_or_default();
                all.iter().map(|address| LAYOUT.socket(address)).collect()
            }
            (["session", _, names @ ..], _) => names.iter().filter_map(|name| named(name)).collect(),
            (_, Some(name)) => Vec::from_iter(named(name)),
            _ if by_variable.is_some() => Vec::from_iter(by_variable),
            (command, None) => {
                let name = host.var(NAME_VARIABLE).map_or(DEFAULT.into(), |name| name.to_string_lossy());
                let attaches = matches!(command, [] | ["client" | "terminal", ..] | ["agent", "attach", ..]);
                let side = if attaches { path_variable(host, SIDE_SOCKET_VARIABLE) } else { None };
                named(&name).into_iter().chain(side).collect()
            }
        }
    }

    /// The name of a call that does more to a terminal than attach to it: it types for a script, or drives off the user.
    pub fn terminal_change(&self) -> Option<&'static str> {
        match self.command[..] {
            ["terminal", "session", "control", ..] => Some("terminal session control"),
            _ => self.command.contains(&"--takeover").then_some("--takeover"),
        }
    }

    /// For a call that has reached the default session.
    pub fn misdirections(&self, host: &Host) -> Vec<Misdirection> {
        let is_named = |name: &str| name != DEFAULT;
        match (&self.command[..], &self.sessions[..]) {
            (["session", ..], _) => return vec![Misdirection::NamesDefault],
            (_, [earlier @ .., _]) if earlier.iter().any(|name| is_named(name)) => {
                return vec![Misdirection::LastFlagWon(FLAG.into())];
            }
            (_, [_, ..]) => return vec![Misdirection::NamesDefault],
            (_, []) => {}
        }
        let is_misplaced = self.payload.iter().any(|word| word.split('=').next() == Some(FLAG));
        let has_name = host.var(NAME_VARIABLE).is_some_and(|name| is_named(&name.to_string_lossy()));
        let chooser = match (host.var(SOCKET_VARIABLE), has_name) {
            (Some(_), true) => {
                Misdirection::Outranked { winner: SOCKET_VARIABLE.into(), loser: NAME_VARIABLE.into() }
            }
            (Some(_), false) => Misdirection::Variable(SOCKET_VARIABLE.into()),
            (None, _) => Misdirection::NamesNoSession,
        };
        is_misplaced
            .then(|| Misdirection::FlagAfterSeparator(FLAG.into()))
            .into_iter()
            .chain([chooser])
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sessions::tests::host;

    const SOCKET: (&str, &str) = (SOCKET_VARIABLE, "/no/pane.sock");
    const NAME: (&str, &str) = (NAME_VARIABLE, "lab");

    #[test]
    fn a_call_goes_where_the_client_sends_it() {
        let (default, lab) = ("herdr/herdr.sock", "herdr/sessions/lab/herdr.sock");
        for (line, variables, expected) in [
            ("pane list", &[][..], &[default][..]),
            ("pane list", &[NAME], &[lab]),
            ("pane list", &[NAME, SOCKET], &["/no/pane.sock"]),
            ("pane list --session=lab", &[SOCKET], &[lab]),
            ("--session lab pane run w1:p1 echo --session default", &[], &[default]),
            ("agent start x -- --session lab", &[], &[default]),
            ("--session lab session stop default", &[SOCKET], &[default]),
            ("session list", &[SOCKET], &[default]),
            ("terminal attach t1", &[NAME, (SIDE_SOCKET_VARIABLE, "/no/ui")], &[lab, "/no/ui"]),
            ("pane list", &[NAME, (SIDE_SOCKET_VARIABLE, "/no/ui")], &[lab]),
            ("pane run w1:p1 ls --help", &[], &[default]),
            ("pane close --help", &[SOCKET], &[]),
            ("--version", &[SOCKET], &[]),
            ("completion zsh", &[SOCKET], &[]),
        ] {
            let expected: Vec<_> =
                expected.iter().map(|it| PathBuf::from("/no/home/.config").join(it)).collect();
            assert_eq!(
                HerdrCall::read(&shlex::split(line).unwrap()).sockets(&host(variables)),
                expected,
                "{line}"
            );
        }
    }

    #[test]
    fn a_call_to_the_default_session_is_explained() {
        let outranked =
            Misdirection::Outranked { winner: SOCKET_VARIABLE.into(), loser: NAME_VARIABLE.into() };
        let misplaced = Misdirection::FlagAfterSeparator(FLAG.into());
        for (line, variables, expected) in [
            ("pane close w2:p1", &[NAME, SOCKET][..], vec![outranked.clone()]),
            ("agent start x -- --session lab", &[NAME, SOCKET], vec![misplaced, outranked]),
            ("pane close w2:p1", &[SOCKET], vec![Misdirection::Variable(SOCKET_VARIABLE.into())]),
            ("pane close w2:p1", &[], vec![Misdirection::NamesNoSession]),
            (
                "--session lab tab close t --session default",
                &[],
                vec![Misdirection::LastFlagWon(FLAG.into())],
            ),
            ("--session lab session stop default", &[NAME], vec![Misdirection::NamesDefault]),
        ] {
            let words = shlex::split(line).unwrap();
            assert_eq!(HerdrCall::read(&words).misdirections(&host(variables)), expected, "{line}");
        }
    }
}
