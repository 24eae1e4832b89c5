//! tmux's labs and stand-ins.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::words::{TmuxOptions, commands};
use super::{LAYOUT, SOCKET_VARIABLE, TMUX, ask, recorder};
use crate::base::host::Host;
use crate::model::{StrayRequest, Tool};
use crate::sessions::driver::{LabDriver, LabRefusal};
use crate::sessions::layout::SocketLayout;
use crate::sessions::server::{self, START_LIMIT};
use crate::sessions::{Address, DEFAULT, SessionTool};
use crate::sys::process;
use crate::sys::wait::{self, Deadline};

/// An alias may refer to itself, so commands within commands are only followed this deep.
const MAX_NESTING: usize = 8;

/// The commands that start or end a server or a session. Each has its name, the shortest abbreviation that means it,
/// and its built-in alias.
const LIFE_CYCLE: &[(&str, &str, Option<&str>)] = &[
    ("kill-server", "kill-ser", None),
    ("kill-session", "kill-ses", None),
    ("new-session", "new-s", Some("new")),
    ("start-server", "st", Some("start")),
];

pub struct TmuxLabs;

impl LabDriver for TmuxLabs {
    fn tool(&self) -> &'static SessionTool {
        &TMUX
    }

    fn layout(&self) -> &'static SocketLayout {
        &LAYOUT
    }

    fn select_session(&self, command: &mut Command, address: &Address) {
        command.env(LAYOUT.root_variable, &address.root).args(["-L", &address.name]);
    }

    fn routing_variables(
        &self,
        host: &Host,
        address: &Address,
        scratch: &Path,
    ) -> io::Result<Vec<(&'static str, OsString)>> {
        let socket = LAYOUT.socket(address);
        // In a pane, TMUX holds `SOCKET,PID,SESSION`, where the session's id lacks its `$`.
        let query = ["list-panes", "-a", "-F", ",#{pid},#{session_id} #{pane_id}"];
        let panes = ask(host, &socket, &query, Deadline::after(START_LIMIT))?.replace('$', "");
        let first_pane = panes.lines().next().unwrap_or_default();
        let (pid_and_session, pane) = first_pane.split_once(' ').unwrap_or_default();
        // Many tools drop TMUX before they call tmux, so under this root the default server is the lab too.
        for name in [DEFAULT, &address.name] {
            let link = LAYOUT.socket(&Address::new(scratch, name));
            let mut folders = fs::DirBuilder::new();
            folders.recursive(true).mode(0o700).create(link.parent().unwrap_or(scratch))?;
            // A rename replaces the link in one step, as another call may be using it.
            let fresh = scratch.join(process::own_pid().to_string());
            std::os::unix::fs::symlink(&socket, &fresh)?;
            fs::rename(fresh, link)?;
        }
        let mut value = socket.into_os_string();
        value.push(pid_and_session);
        Ok(vec![(SOCKET_VARIABLE, value), ("TMUX_PANE", pane.into()), (LAYOUT.root_variable, scratch.into())])
    }

    fn start(&self, mut command: Command, address: &Address, startup: Option<&Path>) -> io::Result<()> {
        // tmux would fall back to /tmp, where the live sessions are.
        if !address.root.is_dir() {
            return Err(io::Error::other("the directory for its socket (TMUX_TMPDIR) is gone"));
        }
        command.args(["-f", "/dev/null", "new-session", "-d", "-s", &address.name]);
        if let Some(file) = startup {
            // The server writes its log where it was started.
            command.current_dir(file.parent().unwrap_or(file));
            command.args(["/bin/sh", "-c", "cd; ENV=$0 exec /bin/sh"]).arg(file);
        }
        wait::output(command, Deadline::after(START_LIMIT)).map(drop)
    }

    fn record_requests(&self, host: &Host, address: &Address, state: &Path) -> io::Result<()> {
        let deadline = Deadline::after(START_LIMIT);
        let pid = ask(host, &LAYOUT.socket(address), &["display-message", "-p", "#{pid}"], deadline)?;
        recorder::start(pid.trim().parse().map_err(io::Error::other)?, &address.root, state)
    }

    fn stray_requests(&self, _: &Address, state: &Path) -> io::Result<Vec<StrayRequest>> {
        recorder::finish(state)
    }

    fn typing_request(&self) -> &'static str {
        "set-buffer"
    }

    fn type_text(&self, host: &Host, address: &Address, text: &str, deadline: Deadline) -> io::Result<()> {
        // The text is pasted, because copy mode would swallow keys.
        let paste = [
            self.typing_request(),
            "-b",
            "tripline",
            text,
            ";",
            "paste-buffer",
            "-b",
            "tripline",
            "-t",
            "%0",
        ];
        ask(host, &LAYOUT.socket(address), &paste, deadline).map(drop)
    }

    fn pane_text(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<String> {
        ask(host, &LAYOUT.socket(address), &["capture-pane", "-p", "-J", "-S", "-", "-t", "%0"], deadline)
    }

    fn pane_ids(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<Vec<String>> {
        let listing =
            ask(host, &LAYOUT.socket(address), &["list-panes", "-a", "-F", "#{pane_id}"], deadline)?;
        let mut ids = Vec::new();
        // Any other line is a warning. A window that several of tmux's sessions share is listed once for each.
        for id in listing.lines().filter(|line| line.starts_with('%')).map(str::to_owned) {
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        Ok(ids)
    }

    fn last_rows(
        &self,
        host: &Host,
        address: &Address,
        pane: &str,
        rows: usize,
        deadline: Deadline,
    ) -> io::Result<String> {
        let capture = ["capture-pane", "-p", "-J", "-S", &format!("-{rows}"), "-t", pane];
        ask(host, &LAYOUT.socket(address), &capture, deadline)
    }

    fn ask_to_stop(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<()> {
        ask(host, &LAYOUT.socket(address), &["kill-server"], deadline).map(drop)
    }

    fn session_path(&self, address: &Address) -> PathBuf {
        LAYOUT.socket(address)
    }

    fn refusal(&self, host: &Host, address: &Address, arguments: &[String]) -> Option<LabRefusal> {
        let chain = match after_options(arguments) {
            Ok(chain) => chain,
            Err(refusal) => return Some(refusal),
        };
        let query = ["show-options", "-sv", "command-alias"];
        let aliases =
            ask(host, &LAYOUT.socket(address), &query, Deadline::after(START_LIMIT)).unwrap_or_default();
        if let Some(command) = life_cycle(chain, &aliases, 0) {
            return Some(LabRefusal::LifeCycle(command.to_owned()));
        }
        if !server::is_running(Tool::Tmux, address) {
            return Some(LabRefusal::Stopped);
        }
        None
    }
}

/// The words after tmux's own options. It refuses options that select a server, and a call without a command.
fn after_options(arguments: &[String]) -> Result<&[String], LabRefusal> {
    let options = TmuxOptions::of_client(arguments);
    if options.value('-').is_some_and(|name| name.split('=').next() == Some("session")) {
        return Err(LabRefusal::SelectsSession("--session".to_owned()));
    }
    for letter in ['L', 'S'] {
        if options.value(letter).is_some() {
            return Err(LabRefusal::SelectsSession(format!("-{letter}")));
        }
    }
    if commands(options.rest).next().is_none() {
        return Err(LabRefusal::NoCommand);
    }
    Ok(options.rest)
}

/// The first command of [`LIFE_CYCLE`] that a chain would run. `aliases` has the server's own aliases, each on a line
/// as `name=commands`.
fn life_cycle(words: &[String], aliases: &str, depth: usize) -> Option<&'static str> {
    for (name, arguments) in commands(words) {
        let found = if let Some(line) = expand_alias(name, aliases) {
            life_cycle_in_line(line, aliases, depth)
        } else if runs_its_arguments(name, arguments) {
            arguments.iter().find_map(|word| life_cycle_in_line(word, aliases, depth))
        } else {
            life_cycle_named(name)
        };
        if found.is_some() {
            return found;
        }
    }
    None
}

/// Like [`life_cycle`], for commands that are nested in another as one string.
fn life_cycle_in_line(line: &str, aliases: &str, depth: usize) -> Option<&'static str> {
    if depth >= MAX_NESTING {
        return None;
    }
    life_cycle(&shlex::split(line)?, aliases, depth + 1)
}

fn life_cycle_named(typed: &str) -> Option<&'static str> {
    for &(full, shortest, alias) in LIFE_CYCLE {
        if abbreviates(typed, full, shortest) || alias == Some(typed) {
            return Some(full);
        }
    }
    None
}

fn expand_alias<'a>(name: &str, aliases: &'a str) -> Option<&'a str> {
    aliases.lines().find_map(|alias| alias.strip_prefix(name)?.strip_prefix('='))
}

/// Whether a command's arguments may be tmux commands themselves.
fn runs_its_arguments(name: &str, arguments: &[String]) -> bool {
    if abbreviates(name, "run-shell", "ru") {
        return arguments.iter().any(|word| word.starts_with('-') && word.contains('C'));
    }
    abbreviates(name, "if-shell", "if") || abbreviates(name, "confirm-before", "conf")
}

fn abbreviates(typed: &str, full: &str, shortest: &str) -> bool {
    full.starts_with(typed) && typed.starts_with(shortest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_leave_or_end_a_lab_are_refused() {
        let own = |option: &str| Some(LabRefusal::SelectsSession(option.into()));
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
