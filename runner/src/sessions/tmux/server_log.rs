//! Finds the requests that do more than read in the log of tmux's stand-in.
//!
//! A relay at the socket would miss commands, because clients hand their terminal or their input to the server.
//!
//! [`LogReader`] follows the log a line at a time, and keeps the first such request of each client. A command shows up
//! in three ways: as the words of a call, as a line from a client in control mode, and by its full name when it runs.
//! The last test in this file has a sample of the log.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufRead};
use std::path::Path;

use super::words::{TmuxOptions, commands};
use super::{LAYOUT, SOCKET_VARIABLE};
use crate::model::{CommandLine, Misdirection, StrayRequest};
use crate::sessions::{Address, DEFAULT};
use crate::sys::socket::is_socket;

/// The commands that read, attach or resize, each with its alias. Any other command counts as a change, so that a new
/// one is never missed.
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

/// Tripline adds this line to end the log. Each of the server's lines starts with a time.
pub const END_LINE: &str = "end";

/// The place in [`LogReader::clients`] that collects whatever cannot be traced to a client.
const UNKNOWN_CLIENT: usize = 0;

/// What the log has shown so far. A client is identified by its place in `clients`.
#[derive(Default)]
struct LogReader {
    clients: Vec<LoggedClient>,
    /// The latest client at each address of a connection. The server reuses addresses.
    by_peer: HashMap<String, usize>,
    by_name: HashMap<String, usize>,
    /// The client whose message the server is handling.
    current: usize,
    /// The words of that client's call so far. The log has a line for each.
    words: Vec<String>,
}

#[derive(Default)]
struct LoggedClient {
    /// Whether the client had TMUX set, as it would in a pane.
    is_in_pane: bool,
    has_attached: bool,
    /// The client's TMUX_TMPDIR.
    root: Option<String>,
    /// The client's first command that is not allowed.
    change: Option<LoggedChange>,
}

#[derive(Default)]
struct LoggedChange {
    /// The command's name as it was typed, and in full once the command has run.
    name: String,
    /// The words of the whole call. There are none if a key ran the command.
    words: Vec<String>,
}

/// The first request of each client that did more than read. `root` holds the sockets of the stand-in and the lab.
pub fn stray_requests(log: impl BufRead, root: &Path) -> io::Result<Vec<StrayRequest>> {
    let mut reader = LogReader { clients: vec![LoggedClient::default()], ..LogReader::default() };
    for line in log.split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        if line == END_LINE {
            break;
        }
        let (_time, message) = line.split_once(' ').unwrap_or_default();
        reader.read(message);
    }
    reader.end_call();
    Ok(reader.clients.into_iter().filter_map(|client| client.into_request(root)).collect())
}

impl LogReader {
    fn read(&mut self, line: &str) {
        if let Some(argument) = line.strip_prefix("cmd_unpack_argv: ")
            && let Some((_, word)) = argument.split_once('=')
        {
            self.words.push(unescape(word));
            return;
        }
        self.end_call();
        let fields: Vec<&str> = line.splitn(4, ' ').collect();
        match fields[..] {
            ["add", "peer", peer, _] => {
                self.by_peer.insert(peer.trim_end_matches(':').to_owned(), self.clients.len());
                self.clients.push(LoggedClient::default());
            }
            ["peer", peer, "message", _] => {
                self.current = self.by_peer.get(peer).copied().unwrap_or(UNKNOWN_CLIENT);
            }
            ["client", _, "IDENTIFY_ENVIRON", entry] => self.clients[self.current].note_variable(entry),
            ["client", _, "name", name] => {
                self.by_name.insert(name.trim_start_matches("is ").to_owned(), self.current);
            }
            ["control_read_callback:", client, ..] => {
                let typed = unescape(line.splitn(3, ' ').nth(2).unwrap_or_default());
                self.judge_words(self.client_named(client), split_control_line(&typed));
            }
            // The server runs a command, which may come from a key. The item has the form `[NAME/ADDRESS]`.
            ["cmdq_next", client, item, kind] if kind.starts_with("(0)") => {
                let name = item.trim_start_matches('[').split('/').next().unwrap_or(item);
                self.judge_running(self.client_named(client), name);
            }
            _ => {}
        }
    }

    /// Judges the words that have been collected, if there are any.
    fn end_call(&mut self) {
        let words = std::mem::take(&mut self.words);
        self.judge_words(self.current, words);
    }

    fn client_named(&self, name: &str) -> usize {
        self.by_name.get(name.trim_matches(['<', '>', ':'])).copied().unwrap_or(UNKNOWN_CLIENT)
    }

    /// Judges a call as it arrives, so that a command counts even if the server refuses it or never gets to it.
    fn judge_words(&mut self, client: usize, words: Vec<String>) {
        if self.clients[client].change.is_some() {
            return;
        }
        let forbidden = commands(&words).find(|(name, arguments)| !self.allows(client, name, arguments));
        if let Some((name, _)) = forbidden {
            self.clients[client].change = Some(LoggedChange { name: name.to_owned(), words });
        }
    }

    /// Judges a command that the server runs, of which the log gives only the full name.
    fn judge_running(&mut self, client: usize, name: &str) {
        let client = &mut self.clients[client];
        if name == "attach-session" {
            client.has_attached = true;
        }
        if full_name(name).is_some() {
            return;
        }
        let change = client.change.get_or_insert_default();
        // The full name replaces an abbreviation, or the empty name of a new change.
        if name.starts_with(&change.name) {
            change.name = name.to_owned();
        }
    }

    /// Whether a command is harmless. Some commands of [`ALLOWED`] are only harmless with the right options.
    fn allows(&self, client: usize, name: &str, arguments: &[String]) -> bool {
        let options = |letters_with_value| TmuxOptions::read(arguments, letters_with_value);
        match full_name(name) {
            // Without `-p`, the first of these fills a paste buffer, and the second writes on the user's screen.
            Some("capture-pane") => options("bESt").has_any("p"),
            Some("display-message") => options("cdFt").has_any("pa") && !options("cdFt").has_any("I"),
            // These options detach the user, or move their session to another folder.
            Some("attach-session") => !options("cft").has_any("cdx"),
            Some("detach-client") => {
                // A test may detach one client that the log has seen attach, and do nothing else to it.
                let options = options("Est");
                let target = options.value('t').map_or(client, |name| self.client_named(name));
                self.clients[target].has_attached && !options.has_any("aEPs")
            }
            Some("resize-pane") => !options("txy").has_any("TZ"),
            known => known.is_some(),
        }
    }
}

impl LoggedClient {
    /// Takes note of one `NAME=value` entry of the client's environment.
    fn note_variable(&mut self, entry: &str) {
        let Some((name, value)) = entry.split_once('=') else { return };
        if name == SOCKET_VARIABLE {
            self.is_in_pane = !value.is_empty();
        } else if name == LAYOUT.root_variable {
            self.root = Some(unescape(value));
        }
    }

    /// The client's change, if it made one, with the reasons why its call reached the stand-in.
    fn into_request(self, root: &Path) -> Option<StrayRequest> {
        let LoggedChange { name, words } = self.change?;
        let mut why = Vec::new();
        if let Some(pair) = words.windows(2).find(|pair| selects_a_server(&pair[0], &pair[1], root)) {
            why.push(Misdirection::FlagAfterCommand(pair[0].clone()));
        }
        if self.is_in_pane {
            if self.root.is_some_and(|own| Path::new(&own) != root) {
                why.push(Misdirection::Outranked {
                    winner: SOCKET_VARIABLE.into(),
                    loser: LAYOUT.root_variable.into(),
                });
            } else {
                why.push(Misdirection::Variable(SOCKET_VARIABLE.into()));
            }
        }
        let by = if words.is_empty() { None } else { Some(command_line(words)) };
        Some(StrayRequest { name, by, why })
    }
}

/// Whether this flag and value would have selected a server, had they come before the command.
fn selects_a_server(flag: &str, value: &str, root: &Path) -> bool {
    match flag {
        "-L" => value != DEFAULT && is_socket(&LAYOUT.socket(&Address::new(root, value))),
        "-S" => value.starts_with('/') && is_socket(Path::new(value)),
        _ => false,
    }
}

fn command_line(arguments: Vec<String>) -> CommandLine {
    let mut words = vec![OsString::from("tmux")];
    words.extend(arguments.into_iter().map(OsString::from));
    CommandLine { name: "tmux".into(), words }
}

/// Splits a line from a client in control mode into the words that the same call would have on a command line.
fn split_control_line(typed: &str) -> Vec<String> {
    let mut words = shlex::split(typed).unwrap_or_default();
    for word in &mut words {
        // A `;` in quotes ends no command, so it gets a backslash.
        if word.ends_with(';') && ['"', '\''].iter().any(|quote| typed.contains(&format!("{word}{quote}"))) {
            word.insert(word.len() - 1, '\\');
        }
    }
    words
}

/// The full name of an allowed command, given its name, its alias or an abbreviation. The server itself refuses an
/// abbreviation that fits another command too.
fn full_name(typed: &str) -> Option<&'static str> {
    if let Some((name, _)) = ALLOWED.iter().find(|(_, alias)| *alias == typed) {
        return Some(name);
    }
    let (name, _) = ALLOWED.iter().find(|(name, _)| name.starts_with(typed))?;
    Some(name)
}

/// Undoes the C escapes with which the log spells what is not printable. A report hides the caller's values by
/// searching for them, which would miss an escaped one.
fn unescape(text: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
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
