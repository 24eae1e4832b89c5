//! Works out which session a call of the `herdr` program reaches, and why.
//!
//! The client takes the first of these that is there: the last `--session` before a bare `--`, [`SOCKET_VARIABLE`],
//! [`NAME_VARIABLE`], and the default session. The `session` commands ignore all that, and take names as arguments.

use std::path::PathBuf;

use super::LAYOUT;
use crate::base::host::Host;
use crate::model::Misdirection;
use crate::sessions::{DEFAULT, NAMED_STAND_IN, path_variable};

pub const SOCKET_VARIABLE: &str = "HERDR_SOCKET_PATH";
pub const SIDE_SOCKET_VARIABLE: &str = "HERDR_CLIENT_SOCKET_PATH";
pub const NAME_VARIABLE: &str = "HERDR_SESSION";
const FLAG: &str = "--session";
/// With one of these flags the client connects to no server of this machine.
const SERVERLESS_FLAGS: &[&str] =
    &["--help", "-h", "--version", "-V", "--default-config", "--skill", "--no-session", "--remote"];

/// A call's words, as the client sorts them.
pub struct HerdrCall<'a> {
    /// The values of `--session`, which the client lifts out of all words before a bare `--`.
    pub sessions: Vec<&'a str>,
    /// The other words before that `--`.
    pub command: Vec<&'a str>,
    /// The words after that `--`, which the client hands on without reading them.
    payload: &'a [String],
}

impl<'a> HerdrCall<'a> {
    pub fn read(words: &'a [String]) -> Self {
        let mut sessions = Vec::new();
        let mut command = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if word == "--" {
                break;
            }
            if word == FLAG {
                sessions.push(words.next().map_or("", String::as_str));
            } else if let Some((FLAG, name)) = word.split_once('=') {
                sessions.push(name);
            } else {
                command.push(word.as_str());
            }
        }
        Self { sessions, command, payload: words.as_slice() }
    }

    /// The sockets that the call may connect to.
    pub fn sockets(&self, host: &Host) -> Vec<PathBuf> {
        if self.needs_no_server() {
            return Vec::new();
        }
        match &self.command[..] {
            ["session", "list", ..] => {
                let Some(root) = LAYOUT.root(host) else { return Vec::new() };
                LAYOUT.sessions_under(&root).iter().map(|address| LAYOUT.socket(address)).collect()
            }
            ["session", _, names @ ..] => {
                names.iter().filter_map(|name| LAYOUT.socket_named(host, name)).collect()
            }
            _ => self.sockets_by_flag_or_variable(host),
        }
    }

    fn needs_no_server(&self) -> bool {
        // Past the third word, such a flag is text for a pane.
        if self.command.iter().take(3).any(|word| SERVERLESS_FLAGS.contains(word)) {
            return true;
        }
        matches!(
            self.command[..],
            ["completion" | "completions" | "config" | "channel" | "integration" | "help", ..]
                | [_, "help", ..]
                | ["api", "schema", ..]
                | ["status", "client", ..]
        )
    }

    fn sockets_by_flag_or_variable(&self, host: &Host) -> Vec<PathBuf> {
        if let Some(name) = self.sessions.last() {
            return Vec::from_iter(LAYOUT.socket_named(host, name));
        }
        if let Some(socket) = path_variable(host, SOCKET_VARIABLE) {
            return vec![socket];
        }
        let name = host.var(NAME_VARIABLE).map_or(DEFAULT.into(), |name| name.to_string_lossy());
        let mut sockets = Vec::from_iter(LAYOUT.socket_named(host, &name));
        let attaches = matches!(self.command[..], [] | ["client" | "terminal", ..] | ["agent", "attach", ..]);
        if attaches && let Some(side_socket) = path_variable(host, SIDE_SOCKET_VARIABLE) {
            sockets.push(side_socket);
        }
        sockets
    }

    /// The call's name, if it does more than attach to a terminal: it types for a script, or disconnects the user.
    pub fn terminal_change(&self) -> Option<&'static str> {
        match self.command[..] {
            ["terminal", "session", "control", ..] => Some("terminal session control"),
            _ => self.command.contains(&"--takeover").then_some("--takeover"),
        }
    }

    /// Explains why this call, which has reached the stand-in, went there.
    pub fn misdirections(&self, host: &Host) -> Vec<Misdirection> {
        let is_another_session = |name: &str| name != DEFAULT && name != NAMED_STAND_IN;
        if self.command.first() == Some(&"session") {
            return vec![Misdirection::NamesDefault];
        }
        if let Some((_last, earlier)) = self.sessions.split_last() {
            if earlier.iter().any(|name| is_another_session(name)) {
                return vec![Misdirection::LastFlagWon(FLAG.into())];
            }
            return vec![Misdirection::NamesDefault];
        }
        let mut reasons = Vec::new();
        if self.payload.iter().any(|word| word.split('=').next() == Some(FLAG)) {
            reasons.push(Misdirection::FlagAfterSeparator(FLAG.into()));
        }
        let named = host.var(NAME_VARIABLE).map(|name| name.to_string_lossy());
        if host.var(SOCKET_VARIABLE).is_none() && named.as_deref() == Some(NAMED_STAND_IN) {
            reasons.push(Misdirection::Variable(NAME_VARIABLE.into()));
        } else if host.var(SOCKET_VARIABLE).is_none() {
            reasons.push(Misdirection::NamesNoSession);
        } else if named.is_some_and(|name| is_another_session(&name)) {
            reasons.push(Misdirection::Outranked {
                winner: SOCKET_VARIABLE.into(),
                loser: NAME_VARIABLE.into(),
            });
        } else {
            reasons.push(Misdirection::Variable(SOCKET_VARIABLE.into()));
        }
        reasons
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
                expected.iter().map(|socket| PathBuf::from("/no/home/.config").join(socket)).collect();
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
