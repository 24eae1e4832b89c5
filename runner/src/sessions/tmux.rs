//! tmux: what tripline calls a session is one tmux server, asked through the `tmux` program.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::driver::{LabDriver, LabRefusal};
use super::server::START_LIMIT;
use super::tool::{SessionTool, SessionVariable};
use super::{Address, server};
use crate::base::host::Host;
use crate::model::Tool;
use crate::sys::wait::{self, Deadline};

/// Unlike `list-panes`, this also works on a server that has no session.
const LIST_PANES: [&str; 3] = ["list-sessions", "-F", "#{W:#{P:#{session_id}:#{window_id}.#{pane_id} }}"];

/// Each command with the shortest abbreviation that means it, and its built-in alias.
const LIFE_CYCLE: &[(&str, &str, Option<&str>)] = &[
    ("kill-server", "kill-ser", None),
    ("kill-session", "kill-ses", None),
    ("new-session", "new-s", Some("new")),
    ("start-server", "st", Some("start")),
];

pub const TMUX: SessionTool = SessionTool {
    name: "tmux",
    root_variable: "TMUX_TMPDIR",
    needs_existing_root: true,
    usual_root: "/tmp",
    default_socket: "tmux-{uid}/default",
    named_socket: "tmux-{uid}/{name}",
    side_socket_ending: None,
    leaves_sockets: true,
    session_variables: &[("TMUX", SessionVariable::SocketFirst)],
    pane_variables: &["TMUX", "TMUX_PANE"],
    is_server,
    panes,
    isolating_variables: "TMUX_TMPDIR",
    install_hint: "install it with `apt install tmux` or `brew install tmux`",
};

fn is_server(argv: &[OsString], comm: &str) -> bool {
    comm == "tmux: server"
            || argv.first().is_some_and(|title| title.as_bytes().starts_with(b"tmux: server"))
            // There tmux cannot rename itself, so a server looks like the client that started it.
            || (cfg!(target_os = "macos") && comm == "tmux")
}

fn panes(host: &Host, socket: &Path, deadline: Deadline) -> io::Result<Option<BTreeSet<String>>> {
    if host.which("tmux").is_none() {
        return Ok(None);
    }
    let listing = ask(host, socket, &LIST_PANES, deadline)?;
    Ok(Some(listing.split_whitespace().filter(|word| word.starts_with('$')).map(str::to_owned).collect()))
}

pub struct TmuxLabs;

impl LabDriver for TmuxLabs {
    fn tool(&self) -> &'static SessionTool {
        &TMUX
    }

    fn aim(&self, command: &mut Command, address: &Address) {
        command.env("TMUX_TMPDIR", &address.root).args(["-L", &address.name]);
    }

    fn start(&self, mut command: Command, address: &Address, startup: Option<&Path>) -> io::Result<()> {
        // tmux would fall back to /tmp, where the live sessions are.
        if !address.root.is_dir() {
            return Err(io::Error::other("the directory for its socket (TMUX_TMPDIR) is gone"));
        }
        command.args(["-f", "/dev/null", "new-session", "-d", "-s", &address.name]);
        if let Some(file) = startup {
            command.args(["/bin/sh", "-c", "ENV=$0 exec /bin/sh"]).arg(file);
        }
        wait::output(command, Deadline::after(START_LIMIT)).map(drop)
    }

    fn type_text(&self, host: &Host, address: &Address, text: &str, deadline: Deadline) -> io::Result<()> {
        // Pasted, because copy mode would swallow keys.
        let paste = ["set-buffer", "-b", "tripline", text, ";", "paste-buffer", "-b", "tripline", "-t", "%0"];
        ask(host, &TMUX.socket(address), &paste, deadline).map(drop)
    }

    fn pane_text(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<String> {
        ask(host, &TMUX.socket(address), &["capture-pane", "-p", "-J", "-S", "-", "-t", "%0"], deadline)
    }

    fn ask_to_stop(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<()> {
        ask(host, &TMUX.socket(address), &["kill-server"], deadline).map(drop)
    }

    fn remains(&self, address: &Address) -> PathBuf {
        TMUX.socket(address)
    }

    fn refusal(&self, host: &Host, address: &Address, arguments: &[String]) -> Option<LabRefusal> {
        let commands = match after_options(arguments) {
            Ok(commands) => commands,
            Err(refusal) => return Some(refusal),
        };
        let query = ["show-options", "-sv", "command-alias"];
        let aliases = ask(host, &TMUX.socket(address), &query, Deadline::after(START_LIMIT));
        life_cycle(commands, aliases.as_deref().unwrap_or_default(), 0)
            .map(|command| LabRefusal::LifeCycle(command.to_owned()))
            .or_else(|| (!server::is_running(Tool::Tmux, address)).then_some(LabRefusal::Stopped))
    }
}

/// Runs commands that never start a server.
fn ask(host: &Host, socket: &Path, words: &[&str], deadline: Deadline) -> io::Result<String> {
    let mut command =
        server::scrubbed(host, Tool::Tmux).map_err(|error| io::Error::other(error.message()))?;
    command.args(["-u", "-S"]).arg(socket).args(words);
    wait::output(command, deadline)
}

/// The words after tmux's own options. Later, `-L` and `-S` belong to a command and mean other things.
fn after_options(mut arguments: &[String]) -> Result<&[String], LabRefusal> {
    while let Some((word, rest)) = arguments.split_first() {
        let Some(letters) = word.strip_prefix('-').filter(|letters| !letters.is_empty()) else { break };
        arguments = rest;
        if letters == "-" {
            break;
        }
        if letters.split('=').next() == Some("-session") {
            return Err(LabRefusal::OwnSession("--session".to_owned()));
        }
        match letters.find(['L', 'S', 'c', 'f', 'T']).map(|at| letters[at..].split_at(1)) {
            Some((letter @ ("L" | "S"), _)) => return Err(LabRefusal::OwnSession(format!("-{letter}"))),
            Some((_, "")) => arguments = rest.get(1..).unwrap_or_default(),
            _ => {}
        }
    }
    if arguments.iter().all(|word| word == ";") { Err(LabRefusal::NoCommand) } else { Ok(arguments) }
}

/// The first life-cycle command in a chain. `aliases` has the server's own, one `name=commands` a line.
fn life_cycle(words: &[String], aliases: &str, depth: usize) -> Option<&'static str> {
    let within = |line: &str| {
        if depth < 8 { life_cycle(&shlex::split(line)?, aliases, depth + 1) } else { None }
    };
    words.split_inclusive(|word| word.ends_with(';') && !word.ends_with("\\;")).find_map(|command| {
        let name = command[0].trim_end_matches(';');
        let abbreviates = |full: &str, shortest: &str| full.starts_with(name) && name.starts_with(shortest);
        if let Some(line) = aliases.lines().find_map(|alias| alias.strip_prefix(name)?.strip_prefix('=')) {
            return within(line);
        }
        let runs_its_arguments = abbreviates("if-shell", "if")
            || abbreviates("confirm-before", "conf")
            || (abbreviates("run-shell", "ru")
                && command.iter().any(|word| word.starts_with('-') && word.contains('C')));
        if runs_its_arguments {
            return command[1..].iter().find_map(|word| within(word));
        }
        let found =
            LIFE_CYCLE.iter().find(|(full, short, alias)| abbreviates(full, short) || *alias == Some(name));
        found.map(|(full, ..)| *full)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_leave_or_end_a_lab_are_refused() {
        let own = |option: &str| Some(LabRefusal::OwnSession(option.into()));
        let life = |command: &str| Some(LabRefusal::LifeCycle(command.into()));
        for (line, expected) in [
            ("new-window -d cat", None),
            ("capture-pane -S -5", None),
            ("-f -L ls", None),
            ("send-keys kill-server Enter", None),
            (r"send-keys 'a\;' kill-server", None),
            ("run-shell start", None),
            ("loop", None),
            ("", Some(LabRefusal::NoCommand)),
            ("-2 -f file", Some(LabRefusal::NoCommand)),
            ("-L default ls", own("-L")),
            ("-uS/x ls", own("-S")),
            ("-- kill-server", life("kill-server")),
            ("-T RGB kill-ser", life("kill-server")),
            ("ls ';' new -d", life("new-session")),
            ("'ls;' kill-ses", life("kill-session")),
            ("'start;' ls", life("start-server")),
            ("if -F 1 'ls ; kill-server'", life("kill-server")),
            ("run -C kill-server", life("kill-server")),
            ("bye", life("kill-server")),
        ] {
            let words = shlex::split(line).unwrap();
            let found = match after_options(&words) {
                Ok(commands) => life_cycle(commands, "bye=kill-server\nloop=loop", 0).and_then(life),
                Err(refusal) => Some(refusal),
            };
            assert_eq!(found, expected, "{line}");
        }
    }
}
