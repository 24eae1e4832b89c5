//! Finds the requests that are no query in the log of tmux's stand-in.
//!
//! A relay at the socket would miss commands: clients hand their terminal or their input to the server.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufRead};
use std::path::Path;

use super::words::{TmuxOptions, commands};
use super::{LAYOUT, SOCKET_VARIABLE};
use crate::model::{CommandLine, Misdirection, StrayRequest};
use crate::sessions::{Address, DEFAULT};
use crate::sys::socket::is_socket;

/// Queries, attaching and resizing, each with its alias. All other commands count as changes, so that a new one is
/// never let through.
#[rustfmt::skip]
const ALLOWED: &[(&str, &str)] = &[
    ("list-buffers", "lsb"), ("list-clients", "lsc"), ("list-commands", "lscm"), ("list-keys", "lsk"),
    ("list-panes", "lsp"), ("list-sessions", "ls"), ("list-windows", "lsw"),
    ("show-buffer", "showb"), ("show-environment", "showenv"), ("show-hooks", ""), ("show-messages", "showmsgs"),
    ("show-options", "show"), ("show-prompt-history", "showphist"), ("show-window-options", "showw"),
    ("has-session", "has"), ("save-buffer", "saveb"), ("server-info", "info"), ("start-server", "start"),
    ("capture-pane", "capturep"), ("display-message", "display"),
    ("attach-session", "attach"), ("detach-client", "detach"),
    ("refresh-client", "refresh"), ("resize-pane", "resizep"), ("resize-window", "resizew"),
];

#[derive(Default)]
struct LogReader {
    clients: Vec<LoggedClient>,
    /// Places in `clients`, by the address of a connection, which is used again, and by a client's name.
    by_peer: HashMap<String, usize>,
    by_name: HashMap<String, usize>,
    /// The client whose message is being dealt with.
    speaker: usize,
    /// The words of its command, which come one a line.
    words: Vec<String>,
}

#[derive(Default)]
struct LoggedClient {
    is_in_pane: bool,
    has_attached: bool,
    root: Option<String>,
    /// Its first request that is no query: the command's name, and the words of the call.
    change: Option<(String, Vec<String>)>,
}

/// `root` holds the stand-in, and the lab beside it.
pub fn stray_requests(log: impl BufRead, root: &Path) -> io::Result<Vec<StrayRequest>> {
    let mut reader = LogReader { clients: vec![LoggedClient::default()], ..LogReader::default() };
    for line in log.split(b'\n') {
        // Each line starts with the time.
        reader.read(String::from_utf8_lossy(&line?).split_once(' ').unwrap_or_default().1);
    }
    reader.read("");
    Ok(reader.clients.into_iter().filter_map(|client| client.into_request(root)).collect())
}

impl LogReader {
    fn read(&mut self, line: &str) {
        if let Some((_, word)) = line.strip_prefix("cmd_unpack_argv: ").and_then(|rest| rest.split_once('='))
        {
            return self.words.push(unescape(word));
        }
        let words = std::mem::take(&mut self.words);
        self.judge(self.speaker, words);
        match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["add", "peer", peer, _] => {
                self.by_peer.insert(peer.trim_end_matches(':').to_owned(), self.clients.len());
                self.clients.push(LoggedClient::default());
            }
            ["peer", peer, "message", _] => {
                self.speaker = self.by_peer.get(peer).copied().unwrap_or_default()
            }
            ["client", _, "IDENTIFY_ENVIRON", entry] => match entry.split_once('=') {
                Some((SOCKET_VARIABLE, value)) => self.clients[self.speaker].is_in_pane = !value.is_empty(),
                Some((name, value)) if name == LAYOUT.root_variable => {
                    self.clients[self.speaker].root = Some(unescape(value))
                }
                _ => {}
            },
            ["client", _, "name", name] => {
                self.by_name.insert(name.trim_start_matches("is ").to_owned(), self.speaker);
            }
            ["control_read_callback:", client, ..] => {
                let typed = unescape(line.splitn(3, ' ').nth(2).unwrap_or_default());
                let mut words = shlex::split(&typed).unwrap_or_default();
                // A `;` in quotes ends no command.
                for word in words.iter_mut().filter(|word| word.ends_with(';')) {
                    if ['"', '\''].iter().any(|quote| typed.contains(&format!("{word}{quote}"))) {
                        word.insert(word.len() - 1, '\\');
                    }
                }
                self.judge(self.named(client), words);
            }
            // A command that runs, which may come from a key.
            ["cmdq_next", client, item, kind] if kind.starts_with("(0)") => {
                self.judge_running(
                    self.named(client),
                    item.trim_start_matches('[').split('/').next().unwrap_or(item),
                );
            }
            _ => {}
        }
    }

    fn named(&self, client: &str) -> usize {
        self.by_name.get(client.trim_matches(['<', '>', ':'])).copied().unwrap_or_default()
    }

    /// Judges words before the server has, so that a command counts which it refuses or never gets to.
    fn judge(&mut self, client: usize, words: Vec<String>) {
        let change = commands(&words).find(|(name, arguments)| !self.allows(client, name, arguments));
        if let Some(name) = change.map(|(name, _)| name.to_owned()) {
            self.clients[client].change.get_or_insert((name, words));
        }
    }

    fn judge_running(&mut self, client: usize, name: &str) {
        self.clients[client].has_attached |= name == "attach-session";
        if full_name(name).is_none() {
            let (known, _) = self.clients[client].change.get_or_insert_default();
            if name.starts_with(&**known) {
                name.clone_into(known);
            }
        }
    }

    fn allows(&self, client: usize, name: &str, arguments: &[String]) -> bool {
        let options = |letters_with_value| TmuxOptions::read(arguments, letters_with_value);
        match full_name(name) {
            // Without `-p` they fill a paste buffer, and write on the user's screen.
            Some("capture-pane") => options("bESt").has_any("p"),
            Some("display-message") => options("cdFt").has_any("pa") && !options("cdFt").has_any("I"),
            // These detach the user, or move their session to another folder.
            Some("attach-session") => !options("cft").has_any("cdx"),
            Some("detach-client") => {
                let target = options("Est").value('t').map_or(client, |name| self.named(name));
                self.clients[target].has_attached && !options("Est").has_any("aEPs")
            }
            Some("resize-pane") => !options("txy").has_any("TZ"),
            known => known.is_some(),
        }
    }
}

impl LoggedClient {
    fn into_request(self, root: &Path) -> Option<StrayRequest> {
        let (name, words) = self.change?;
        let names_a_server = |pair: &&[String]| match &*pair[0] {
            "-L" => pair[1] != DEFAULT && is_socket(&LAYOUT.socket(&Address::new(root, &pair[1]))),
            flag => flag == "-S" && pair[1].starts_with('/') && is_socket(pair[1].as_ref()),
        };
        let misplaced =
            words.windows(2).find(names_a_server).map(|pair| Misdirection::FlagAfterCommand(pair[0].clone()));
        let chooser = self.is_in_pane.then(|| match self.root {
            Some(own) if Path::new(&own) != root => {
                Misdirection::Outranked { winner: SOCKET_VARIABLE.into(), loser: LAYOUT.root_variable.into() }
            }
            _ => Misdirection::Variable(SOCKET_VARIABLE.into()),
        });
        let by = (!words.is_empty()).then(|| CommandLine {
            name: "tmux".into(),
            words: ["tmux".to_owned()].into_iter().chain(words).map(OsString::from).collect(),
        });
        Some(StrayRequest { name, by, why: misplaced.into_iter().chain(chooser).collect() })
    }
}

/// Of an allowed command. An abbreviation that fits another command too is refused by the server.
fn full_name(typed: &str) -> Option<&'static str> {
    let by_alias = ALLOWED.iter().find(|(_, alias)| *alias == typed);
    by_alias.or_else(|| ALLOWED.iter().find(|(name, _)| name.starts_with(typed))).map(|(name, _)| *name)
}

/// The log spells what is not printable as C does. A value must be whole again, or it could not be hidden.
fn unescape(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        let (byte, length) = match *rest {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), 4)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests(log: &str) -> Vec<StrayRequest> {
        let timed: String = log.lines().map(|line| format!("1.5 {}\n", line.trim_start())).collect();
        stray_requests(timed.as_bytes(), "/no/root".as_ref()).unwrap()
    }

    #[test]
    fn only_listed_commands_are_queries() {
        for (line, expected) in [
            ("ls", None),
            ("list-p -a ; showenv -g", None),
            ("display -t -I -p kill-server", None),
            ("capture-pane -S -5 -p", None),
            ("attach -t -d", None),
            ("resize-window -x 80", None),
            ("display hello", Some("display")),
            ("capture-pane -b -p", Some("capture-pane")),
            ("attach -d", Some("attach")),
            ("attach -c /", Some("attach")),
            ("detach", Some("detach")),
            ("resize-pane -Z", Some("resize-pane")),
            ("'has;' unbind -a", Some("unbind")),
            ("set -g status off", Some("set")),
            ("list-and-close", Some("list-and-close")),
        ] {
            let words = shlex::split(line).unwrap();
            let log: String = words.iter().map(|word| format!("cmd_unpack_argv: argv[0]={word}\n")).collect();
            assert_eq!(requests(&log).first().map(|request| &*request.name), expected, "{line}");
        }
    }

    #[test]
    fn clients_that_speak_in_turns_keep_their_own_variables() {
        let found = requests(
            r"add peer 0xa: 7 (0x1)
            add peer 0xb: 8 (0x2)
            peer 0xa message 105
            client 0x1 IDENTIFY_ENVIRON TMUX=/no/root/s,1,0
            client 0x1 IDENTIFY_ENVIRON TMUX_TMPDIR=/no/other
            client 0x1 name is client-1
            peer 0xb message 106
            client 0x2 name is /dev/pts/3
            peer 0xa message 200
            cmd_unpack_argv: argv[0]=send
            cmd_unpack_argv: argv[1]=h\303\251\n\\n
            cmdq_next <client-1>: [send-keys/0x5] (0), flags 0
            cmdq_next </dev/pts/3>: [key_callback/0x6] (1), flags 0
            cmdq_next </dev/pts/3>: [new-window/0x7] (0), flags 0",
        );
        let words = ["tmux", "send", "hé\n\\n"].map(Into::into).into();
        let expected = [
            StrayRequest {
                name: "send-keys".into(),
                by: Some(CommandLine { name: "tmux".into(), words }),
                why: vec![Misdirection::Outranked { winner: "TMUX".into(), loser: "TMUX_TMPDIR".into() }],
            },
            StrayRequest { name: "new-window".into(), by: None, why: Vec::new() },
        ];
        assert_eq!(found, expected);
    }
}
