//! The sessions of a tool that has no default one: whatever has a socket in one of its folders.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{path_variable, sandbox, with_user};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::sys::process::{self, Process};
use crate::sys::socket::is_bound;

pub struct SocketFolders {
    /// Variables in the order of their rank, each with the way from its value to the folder.
    pub of_variables: &'static [(&'static str, &'static str)],
    /// Without those variables, the tool uses one of these, as it was built. `~` is a home.
    pub usual: &'static [&'static str],
    /// Each version of the tool has a folder of its own in there.
    pub is_split_by_version: bool,
    pub serves: fn(&Process, &Path) -> bool,
}

impl SocketFolders {
    /// The caller's running sessions, wherever a test may find them.
    pub fn running(&self, host: &Host) -> Vec<PathBuf> {
        let mut folders: Vec<PathBuf> = self.named(host).collect();
        // Inside a test these belong to the outer run, which would rightly take a probe for an escape.
        if sandbox(host).is_none() {
            folders.extend(self.unnamed(&host.homes));
        }
        let mut seen = BTreeSet::new();
        let mut sockets = self.sockets_in(folders);
        sockets.retain(|socket| seen.insert(resolve(socket)) && self.is_running(socket));
        sockets
    }

    /// The sockets in the folder that the caller's variables lead to. The tool tries each, whatever the call.
    pub fn in_reach(&self, host: &Host) -> Vec<PathBuf> {
        self.sockets_in(match self.named(host).next() {
            Some(folder) => vec![folder],
            None => self.unnamed(&Vec::from_iter(path_variable(host, "HOME"))),
        })
    }

    /// The server sees no connection. Older builds of screen, such as macOS's, have a named pipe for a socket.
    pub fn is_running(&self, socket: &Path) -> bool {
        match socket.metadata().map(|file| file.file_type()) {
            Ok(kind) if kind.is_socket() => is_bound(socket),
            Ok(kind) if kind.is_fifo() => process::everyone().iter().any(|it| (self.serves)(it, socket)),
            _ => false,
        }
    }

    /// The server's process, and one for each of its panes. The tool's own queries would show in the session.
    pub fn processes(&self, socket: &Path) -> Option<(i32, BTreeSet<String>)> {
        let all = process::everyone();
        // A child looks like its server until it has run its program.
        let server = all.iter().filter(|it| (self.serves)(it, socket)).min_by_key(|it| it.started)?.pid;
        Some((server, panes_of_process(server, &all)))
    }

    fn named(&self, host: &Host) -> impl Iterator<Item = PathBuf> {
        self.of_variables
            .iter()
            .filter_map(|(name, way)| Some(path_variable(host, name)?.join(with_user(way))))
    }

    fn unnamed(&self, homes: &[PathBuf]) -> Vec<PathBuf> {
        let spelled = |folder: &&str| match folder.strip_prefix("~/") {
            Some(rest) => homes.iter().map(|home| home.join(rest)).collect(),
            None => vec![with_user(folder).into()],
        };
        self.usual.iter().flat_map(spelled).collect()
    }

    fn sockets_in(&self, folders: Vec<PathBuf>) -> Vec<PathBuf> {
        let entries = |folders: Vec<PathBuf>| -> Vec<PathBuf> {
            let found = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
            found.map(|entry| entry.path()).collect()
        };
        let mut sockets = entries(if self.is_split_by_version { entries(folders) } else { folders });
        sockets.sort();
        sockets
    }
}

/// A server's panes, each by the process in it.
pub fn panes_of_process(server: i32, all: &[Process]) -> BTreeSet<String> {
    // A job that is no pane may have the terminal on which the server was started, but no session of its own.
    let panes = all
        .iter()
        .filter(|it| it.parent == server && it.has_terminal && it.session == it.pid && !it.is_zombie);
    panes.map(|pane| format!("with process {}", pane.pid)).collect()
}
