//! What herdr and tmux are: their sockets, their fingerprints, and the life of their labs.
//!
//! A live session is only ever read. Everything that writes takes an [`Address`], which only a lab or a stand-in has.

mod decoy;
mod herdr;
pub mod lab;
pub mod labs;
mod server;
mod snapshot;
mod stand_in;
mod tmux;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

pub use self::decoy::{Decoy, disturb};
pub use self::snapshot::Snapshot;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::model::Tool;
use crate::sys::wait::Deadline;

/// The session that a tool reaches when nothing names another.
const DEFAULT: &str = "default";

/// All that differs between tools. A new tool is a [`Tool`], a file with this trait, and a line in [`driver`].
trait Driver: Sync {
    /// The directory that this environment keeps its sessions under.
    fn root(&self, host: &Host) -> Option<PathBuf>;
    /// The roots that a test finds once it has lost that environment.
    fn fallback_roots(&self, host: &Host) -> Vec<PathBuf>;
    fn socket(&self, address: &Address) -> PathBuf;
    /// The named sessions that have left a trace under a root.
    fn names(&self, root: &Path) -> Vec<String>;
    /// The sockets of the sessions that the caller sits in, each with the variable that says so.
    fn inherited_sockets(&self, host: &Host) -> Vec<(&'static str, PathBuf)>;
    /// Other sockets that lead into the sessions at `sockets`, or into the caller's.
    fn side_sockets(&self, _host: &Host, _sockets: &[PathBuf]) -> Vec<PathBuf> {
        Vec::new()
    }
    /// Whether the tool sets a variable of this name in its panes, or is steered to a session by it.
    fn is_pane_variable(&self, name: &str) -> bool;
    fn is_server(&self, argv: &[OsString], comm: &str) -> bool;
    /// The ids of a running server's panes, or `None` where this host has no means to ask. Only reads.
    fn panes(&self, host: &Host, socket: &Path, deadline: Deadline) -> io::Result<Option<BTreeSet<String>>>;

    /// Sets up a sandbox's empty root, for every server that will be started under it.
    fn furnish(&self, _root: &Path) -> io::Result<()> {
        Ok(())
    }
    /// Makes a command that runs the tool reach this session, whatever follows.
    fn aim(&self, command: &mut Command, address: &Address);
    /// Starts a server from an aimed command, and returns once it has a pane, whose shell reads `startup`.
    fn start(&self, command: Command, address: &Address, startup: Option<&Path>) -> io::Result<()>;
    /// Sends characters to the only pane, behind any input that it was sent before.
    fn type_text(&self, host: &Host, address: &Address, text: &str, deadline: Deadline) -> io::Result<()>;
    /// The text of the only pane, with its history, and with wrapped lines joined.
    fn pane_text(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<String>;
    fn ask_to_stop(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<()>;
    /// The file or directory that holds what is left of a stopped session.
    fn remains(&self, address: &Address) -> PathBuf;
    /// Why `tripline lab run` must not pass on these arguments.
    fn refusal(&self, host: &Host, address: &Address, arguments: &[String]) -> Option<Refusal>;
}

fn driver(tool: Tool) -> &'static dyn Driver {
    match tool {
        Tool::Herdr => &herdr::Herdr,
        Tool::Tmux => &tmux::Tmux,
    }
}

/// One session of a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Address {
    root: PathBuf,
    name: String,
}

impl Address {
    fn new(root: &Path, name: &str) -> Self {
        Self { root: root.to_owned(), name: name.to_owned() }
    }
}

/// A way in which a call would get out of its lab, or start or end it.
#[derive(Debug, PartialEq, Eq)]
enum Refusal {
    /// This option picks a session.
    OwnSession(String),
    /// This command starts or ends a server or a session.
    LifeCycle(String),
    /// Without a command first, the tool starts a server.
    NoCommand,
    /// The tool would start the stopped server, with the caller's environment.
    Stopped,
}

/// Every socket at which the caller's live sessions are or would be, with symlinks resolved.
pub fn well_known_sockets(host: &Host) -> Vec<(Tool, PathBuf)> {
    let mut known = BTreeSet::new();
    for &tool in Tool::VARIANTS {
        let driver = driver(tool);
        let roots = driver.root(host).into_iter().chain(driver.fallback_roots(host));
        let mut sockets: Vec<PathBuf> = roots
            .flat_map(|root| sessions_under(tool, &root))
            .map(|address| driver.socket(&address))
            .collect();
        sockets.extend(driver.inherited_sockets(host).into_iter().map(|(_, socket)| socket));
        sockets.extend(driver.side_sockets(host, &sockets));
        known.extend(sockets.iter().map(|socket| (tool, resolve(socket))));
    }
    known.into_iter().collect()
}

/// The tool whose server a process is, given its arguments and its short name.
pub fn server_tool(argv: &[OsString], comm: &str) -> Option<Tool> {
    Tool::VARIANTS.iter().copied().find(|&tool| driver(tool).is_server(argv, comm))
}

/// The default session and the named ones, running or not.
fn sessions_under(tool: Tool, root: &Path) -> Vec<Address> {
    let names: BTreeSet<String> = driver(tool).names(root).into_iter().chain([DEFAULT.to_owned()]).collect();
    names.iter().map(|name| Address::new(root, name)).collect()
}

/// The sandbox that this process runs in, if a test or a worker started it.
fn sandbox(host: &Host) -> Option<&Path> {
    host.var("TRIPLINE_SANDBOX").map(Path::new)
}

fn entries(directory: &Path) -> Vec<String> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// A variable that holds a path, which the tools take as relative to the working directory.
fn path_variable(host: &Host, name: &str) -> Option<PathBuf> {
    host.var(name).map(|value: &OsStr| host.cwd.join(value))
}

/// Does slow, mostly idle work for all items at once, and keeps their order.
fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let Some((first, others)) = items.split_first() else { return Vec::new() };
    std::thread::scope(|scope| {
        let threads: Vec<_> = others.iter().map(|item| scope.spawn(|| work(item))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        let others = joined.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        std::iter::once(work(first)).chain(others).collect()
    })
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
    fn every_way_to_a_live_session_is_well_known() {
        let known = well_known_sockets(&host(&[
            ("XDG_CONFIG_HOME", "relative"),
            ("HERDR_SOCKET_PATH", "/no/x.sock"),
            ("HERDR_CLIENT_SOCKET_PATH", "/no/ui"),
            ("HERDR_SESSION", "work"),
            ("TMUX", "/no/tmux,12,0"),
            ("TMUX_TMPDIR", "/no/run"),
        ]));
        let uid = rustix::process::getuid().as_raw();
        for (tool, socket) in [
            (Tool::Herdr, "/no/home/.config/herdr/herdr.sock"),
            (Tool::Herdr, "/no/home/.config/herdr/herdr-client.sock"),
            (Tool::Herdr, "/no/cwd/relative/herdr/herdr.sock"),
            (Tool::Herdr, "/no/cwd/relative/herdr/sessions/work/herdr-client.sock"),
            (Tool::Herdr, "/no/x.sock"),
            (Tool::Herdr, "/no/x-client.sock"),
            (Tool::Herdr, "/no/ui"),
            (Tool::Tmux, "/no/tmux"),
            (Tool::Tmux, &format!("/no/run/tmux-{uid}/default")),
            (Tool::Tmux, &format!("/tmp/tmux-{uid}/default")),
        ] {
            assert!(known.contains(&(tool, resolve(Path::new(socket)))), "{socket} is not in {known:?}");
        }
    }

    #[test]
    fn servers_are_told_from_clients() {
        for (line, comm, expected) in [
            ("tmux -L x new -d", "tmux: server", Some(Tool::Tmux)),
            ("tmux -L x new -d", "tmux: client", None),
            ("/bin/herdr server", "herdr", Some(Tool::Herdr)),
            ("herdr --session server server --session=b", "herdr", Some(Tool::Herdr)),
            ("herdr server --handoff-import x", "herdr", Some(Tool::Herdr)),
            ("herdr server stop", "herdr", None),
            ("herdr --session server", "herdr", None),
            ("redis server", "redis", None),
        ] {
            let argv: Vec<OsString> = line.split(' ').map(OsString::from).collect();
            assert_eq!(server_tool(&argv, comm), expected, "{line}");
        }
    }
}
