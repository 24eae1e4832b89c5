//! Terminal multiplexers such as herdr and tmux, which tripline calls session tools.
//!
//! A session is a server that holds terminals, called panes, and takes commands at a unix socket. A test that reaches
//! the developer's session can type into their shells or close them. This folder deals with four sorts of session:
//!
//! - A **live session** is the developer's own. Tripline only ever reads it: `snapshot` compares it before and after.
//! - A **lab** is a named session that tripline starts for a test or a user to work in. See `lab` and `labs`.
//! - A **stand-in** is the `default` session inside a test's sandbox. It catches the calls that were meant for the lab
//!   and would have reached the live session. See `stand_in`.
//! - The **decoy** imitates a live session, so that a control can show that the guard fires. See `decoy`.
//!
//! Start with `tool`, which describes a tool as data. `layout` and `folders` are the two ways in which tools place
//! their sockets. Everything that writes to a session is in the trait of `driver`, which `herdr` and `tmux` implement.

mod decoy;
mod driver;
mod folders;
mod herdr;
pub mod lab;
pub mod labs;
mod layout;
mod pane_screens;
mod screen;
mod server;
mod snapshot;
mod stand_in;
mod tmux;
mod tool;
mod zellij;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub use self::decoy::{Decoy, disturb};
pub use self::herdr::relay::run as relay;
pub use self::snapshot::{PROBE_LIMIT, SessionSnapshot};
pub use self::tmux::recorder::{COMMAND as RECORD_COMMAND, run as record_tmux};
use self::tool::SessionPlaces;
pub use self::tool::SessionTool;
use crate::base::host::Host;
use crate::base::paths::{AnyPath, resolve};
use crate::sys::process::{Process, arguments};

/// The session that a tool reaches when nothing names another.
const DEFAULT: &str = "default";
/// The name of the stand-in under `in-pane = "named"`.
const NAMED_STAND_IN: &str = "tl-stand-in";

/// Where one session of a tool is. A lab's record stores this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Address {
    /// The folder that the tool keeps its sessions under.
    root: PathBuf,
    name: String,
}

impl Address {
    fn new(root: &Path, name: &str) -> Self {
        Self { root: root.to_owned(), name: name.to_owned() }
    }
}

/// A new tool is a file with its [`SessionTool`], an entry here, its name in [`crate::model::SESSION_TOOLS`], and its
/// variable in `guards/culprit.rs`.
const TOOLS: &[&SessionTool] = &[&herdr::HERDR, &tmux::TMUX, &screen::SCREEN, &zellij::ZELLIJ];

/// Where one of the caller's sessions is, or would be. Its symlinks are resolved.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LiveSocket {
    pub tool: String,
    pub path: AnyPath,
}

pub fn tool_named(name: &str) -> Option<&'static SessionTool> {
    TOOLS.iter().copied().find(|tool| tool.name == name)
}

/// Every socket at which the caller has a session, or would have one by default. The list is sorted.
pub fn live_sockets(host: &Host) -> Vec<LiveSocket> {
    let mut known = BTreeSet::new();
    for tool in TOOLS {
        let sockets = match tool.places {
            SessionPlaces::ByName(layout) => layout.live_sockets(host),
            SessionPlaces::InFolders(folders) => folders.running(host),
        };
        for socket in sockets {
            known.insert(LiveSocket { tool: tool.name.to_owned(), path: resolve(&socket).into() });
        }
    }
    known.into_iter().collect()
}

/// The words as strings, with anything that is not UTF-8 replaced.
pub fn lossy_strings(words: &[OsString]) -> Vec<String> {
    words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// The name of the tool, if this process is the server of one.
pub fn server_tool(process: &Process) -> Option<&'static str> {
    // On macOS tmux cannot rename itself. Unlike a client, its server has left the terminal for a session of its own.
    let is_macos_tmux_server = cfg!(target_os = "macos")
        && process.name == "tmux"
        && process.session == process.pid
        && !process.has_terminal;
    for tool in TOOLS {
        // The name is checked first, since reading a process's arguments is slow.
        if process.name.starts_with(tool.name)
            && (is_macos_tmux_server || (tool.is_server)(&arguments(process.pid), &process.name))
        {
            return Some(tool.name);
        }
    }
    None
}

/// The sandbox that this process runs in, if a test or a worker started it.
pub fn sandbox(host: &Host) -> Option<&Path> {
    host.var("TRIPLINE_SANDBOX").map(Path::new)
}

/// The path that a variable holds, made absolute. The tools resolve a relative one against the working directory.
fn path_variable(host: &Host, name: &str) -> Option<PathBuf> {
    host.var(name).map(|value: &OsStr| host.cwd.join(value))
}

/// Does `work` for all items at once, with a thread each, and returns the results in order. It suits work that waits.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let Some((first, others)) = items.split_first() else { return Vec::new() };
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for item in others {
            threads.push(scope.spawn(|| work(item)));
        }
        // The calling thread does the first item, so a single item needs no new thread.
        let mut results = Vec::with_capacity(items.len());
        results.push(work(first));
        for thread in threads {
            results.push(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    })
}

/// Replaces `{uid}` and `{user}` in a path by the user's id and name.
fn with_user(template: &str) -> String {
    // The name is only looked up when a template needs it, since the account database may be slow.
    static NAME: LazyLock<String> = LazyLock::new(user_name);
    let path = template.replace("{uid}", &rustix::process::getuid().as_raw().to_string());
    if path.contains("{user}") { path.replace("{user}", &NAME) } else { path }
}

fn user_name() -> String {
    match nix::unistd::User::from_uid(nix::unistd::getuid()) {
        Ok(Some(user)) => user.name,
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A caller whose paths do not exist.
    pub fn host(variables: &[(&str, &str)]) -> Host {
        let env = variables.iter().map(|(name, value)| (name.into(), value.into())).collect();
        Host { env, cwd: "/no/cwd".into(), homes: vec!["/no/home".into()], ..Host::default() }
    }

    #[test]
    fn every_socket_that_leads_to_a_live_session_is_listed() {
        let known = live_sockets(&host(&[
            ("XDG_CONFIG_HOME", "relative"),
            ("HERDR_SOCKET_PATH", "/no/x.sock"),
            ("HERDR_CLIENT_SOCKET_PATH", "/no/ui"),
            ("HERDR_SESSION", "work"),
            ("TMUX", "/no/tmux,12,0"),
            ("TMUX_TMPDIR", "/no/run"),
        ]));
        let uid = rustix::process::getuid().as_raw();
        for (tool, socket) in [
            ("herdr", "/no/home/.config/herdr/herdr.sock"),
            ("herdr", "/no/home/.config/herdr/herdr-client.sock"),
            ("herdr", "/no/cwd/relative/herdr/herdr.sock"),
            ("herdr", "/no/cwd/relative/herdr/sessions/work/herdr-client.sock"),
            ("herdr", "/no/x.sock"),
            ("herdr", "/no/x-client.sock"),
            ("herdr", "/no/ui"),
            ("tmux", "/no/tmux"),
            ("tmux", &format!("/no/run/tmux-{uid}/default")),
            ("tmux", &format!("/tmp/tmux-{uid}/default")),
        ] {
            assert!(
                known.contains(&LiveSocket { tool: tool.into(), path: resolve(Path::new(socket)).into() }),
                "{socket} is not in {known:?}"
            );
        }
    }

    #[test]
    fn the_registry_knows_each_tools_name() {
        assert_eq!(Vec::from_iter(TOOLS.iter().map(|tool| tool.name)), crate::model::SESSION_TOOLS);
    }

    #[test]
    fn servers_are_told_from_clients() {
        for (line, comm, expected) in [
            ("tmux -L x new -d", "tmux: server", Some("tmux")),
            ("tmux -L x new -d", "tmux: client", None),
            ("/bin/herdr server", "herdr", Some("herdr")),
            ("herdr --session server server --session=b", "herdr", Some("herdr")),
            ("herdr server --handoff-import x", "herdr", Some("herdr")),
            ("herdr server stop", "herdr", None),
            ("herdr --session server", "herdr", None),
            ("redis server", "redis", None),
            ("SCREEN -dmS a cat", "screen", Some("screen")),
            ("screen -r a", "screen", None),
            ("/bin/zellij --server /run/a", "zellij", Some("zellij")),
            ("zellij attach a", "zellij", None),
        ] {
            let argv: Vec<OsString> = line.split(' ').map(OsString::from).collect();
            assert_eq!(
                TOOLS.iter().find(|tool| (tool.is_server)(&argv, comm)).map(|tool| tool.name),
                expected,
                "{line}"
            );
        }
    }
}
