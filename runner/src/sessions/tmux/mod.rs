//! tmux. What tripline calls a session is one tmux server, which may hold many of tmux's own sessions.
//!
//! tmux's protocol is private, so tripline asks a server through the `tmux` program. `words` parses a call of that
//! program, `labs` starts and stops servers, and `server_log` finds the requests to a stand-in.

mod labs;
pub(super) mod recorder;
mod server_log;
mod words;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use self::labs::TmuxLabs;
use self::words::TmuxOptions;
use super::layout::{SessionVariable, SocketLayout};
use super::tool::{SessionPlaces, SessionTool};
use super::{DEFAULT, server};
use crate::base::host::Host;
use crate::model::Tool;
use crate::sys::wait::{self, Deadline};

const SOCKET_VARIABLE: &str = "TMUX";
/// Each pane gets a format of its own. tmux 3.7 cuts a format short after 100 ms, without an error.
const LIST_PANES: [&str; 4] = ["list-panes", "-a", "-F", "#{session_id}:#{window_id}.#{pane_id}"];

pub const TMUX: SessionTool = SessionTool {
    name: "tmux",
    places: SessionPlaces::ByName(&LAYOUT),
    is_server,
    sockets_of_call: |host, words| Vec::from_iter(socket_of_call(host, words)),
    isolating_variables: "TMUX_TMPDIR",
    install_hint: "install it with `apt install tmux` or `brew install tmux`",
};

const LAYOUT: SocketLayout = SocketLayout {
    root_variable: "TMUX_TMPDIR",
    needs_existing_root: true,
    default_root: "/tmp",
    default_socket: "tmux-{uid}/default",
    named_socket: "tmux-{uid}/{name}",
    side_socket_ending: None,
    leaves_sockets: true,
    session_variables: &[(SOCKET_VARIABLE, SessionVariable::SocketInFirstField)],
    pane_variables: &[SOCKET_VARIABLE, "TMUX_PANE"],
    panes,
};

fn is_server(argv: &[OsString], short_name: &str) -> bool {
    short_name == "tmux: server"
        || argv.first().is_some_and(|title| title.as_bytes().starts_with(b"tmux: server"))
}

/// The socket that a call connects to. `-S` outranks `-L`, which outranks the variable of a pane.
fn socket_of_call(host: &Host, words: &[String]) -> Option<PathBuf> {
    let options = TmuxOptions::of_client(words);
    // With `-V`, `-h` or a long option, the client only prints its version or its usage.
    if options.has_any("Vh-") {
        return None;
    }
    if let Some(path) = options.value('S') {
        return Some(host.cwd.join(path));
    }
    if let Some(name) = options.value('L') {
        return LAYOUT.socket_named(host, name);
    }
    match LAYOUT.inherited_sockets(host).pop() {
        Some(inherited) => Some(inherited.path),
        None => LAYOUT.socket_named(host, DEFAULT),
    }
}

fn panes(host: &Host, socket: &Path, deadline: Deadline) -> io::Result<Option<BTreeSet<String>>> {
    if host.which("tmux").is_none() {
        return Ok(None);
    }
    deadline.poll(|| Ok(panes_in(&list_panes(host, socket, deadline)?))).map(Some)
}

fn list_panes(host: &Host, socket: &Path, deadline: Deadline) -> io::Result<String> {
    let listing = ask(host, socket, &LIST_PANES, deadline);
    // `list-panes` fails on a server that has no session. Each line of `list-sessions` is a session or a warning.
    if listing.is_err()
        && let Ok(sessions) = ask(host, socket, &["list-sessions", "-F", "$"], deadline)
        && sessions.lines().all(is_warning)
    {
        return Ok(String::new());
    }
    listing
}

/// The panes of a listing, or `None` if tmux has cut a line short, as it may on a busy machine.
fn panes_in(listing: &str) -> Option<BTreeSet<String>> {
    let mut panes = BTreeSet::new();
    for line in listing.lines().filter(|line| !is_warning(line)) {
        if !["$", ":@", ".%"].iter().all(|part| line.contains(part)) {
            return None;
        }
        panes.insert(line.to_owned());
    }
    Some(panes)
}

/// Warnings on standard error come mixed with a listing, whose own lines have no letters.
fn is_warning(line: &str) -> bool {
    line.contains(char::is_alphabetic)
}

/// Runs tmux commands at this socket, and returns their output. Pass only commands that never start a server.
fn ask(host: &Host, socket: &Path, words: &[&str], deadline: Deadline) -> io::Result<String> {
    let mut command =
        server::scrubbed(host, Tool::Tmux).map_err(|error| io::Error::other(error.message()))?;
    command.args(["-u", "-S"]).arg(socket).args(words);
    wait::output(command, deadline)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sessions::tests::host;
    use crate::sessions::with_user;

    #[test]
    fn a_listing_counts_only_if_each_line_is_whole() {
        let whole = "$0:@0.%0\nwarning: no locale\n$1:@12.%3\n";
        assert_eq!(Vec::from_iter(panes_in(whole).unwrap()), ["$0:@0.%0", "$1:@12.%3"]);
        assert_eq!(panes_in(""), Some(BTreeSet::new()));
        for cut_short in ["", "$1", "$1:@2.", ":."] {
            assert_eq!(panes_in(&format!("{whole}{cut_short}\n")), None, "{cut_short}");
        }
    }

    #[test]
    fn a_call_goes_where_the_client_sends_it() {
        let pane = ("TMUX", "/no/pane,1,0");
        for (line, variables, expected) in [
            ("ls", &[][..], Some("/tmp/tmux-{uid}/default")),
            ("ls", &[("TMUX_TMPDIR", "/")], Some("/tmux-{uid}/default")),
            ("ls", &[("TMUX_TMPDIR", "/no/gone")], Some("/tmp/tmux-{uid}/default")),
            ("ls", &[("TMUX_TMPDIR", "/"), pane], Some("/no/pane")),
            ("new-window -L lab", &[pane], Some("/no/pane")),
            ("-L lab -uLdefault ls", &[pane], Some("/tmp/tmux-{uid}/default")),
            ("-S s -L lab ls", &[pane], Some("/no/cwd/s")),
            ("-f -V ls", &[pane], Some("/no/pane")),
            ("-V", &[pane], None),
            ("--version", &[pane], None),
        ] {
            let found = socket_of_call(&host(variables), &shlex::split(line).unwrap());
            assert_eq!(found, expected.map(|socket| with_user(socket).into()), "{line}");
        }
    }
}
