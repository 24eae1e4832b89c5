//! Finds the sessions of a tool that has no default one, such as screen or zellij.
//!
//! Every socket in one of the tool's folders is a session. Tripline never sends such a session a query, which would
//! show in the session or its log. It learns about the panes from the list of processes.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{path_variable, sandbox, with_user};
use crate::base::host::Host;
use crate::base::paths::{entries_of, resolve};
use crate::sys::process::{self, Process};
use crate::sys::socket::is_bound;

/// Where a tool keeps its sockets. Paths may hold `{uid}` and `{user}`.
pub struct SocketFolders {
    /// The variables that choose the folder, strongest first. Each has the path from its value to the folder.
    pub from_variables: &'static [(&'static str, &'static str)],
    /// Without those variables the tool uses one of these folders, depending on how it was built. `~` is a home.
    pub defaults: &'static [&'static str],
    /// Whether the sockets lie one level further down, in a folder for each version of the tool.
    pub is_split_by_version: bool,
    /// Whether a process is the server of this socket.
    pub serves: fn(&Process, &Path) -> bool,
}

impl SocketFolders {
    /// The caller's running sessions, wherever a test may find them.
    pub fn running(&self, host: &Host) -> Vec<PathBuf> {
        let mut folders: Vec<PathBuf> = self.folders_from_variables(host).collect();
        // Inside a test the default folders belong to the outer run, which would rightly take a probe for an escape.
        if sandbox(host).is_none() {
            folders.extend(self.default_folders(&host.homes));
        }
        let mut seen = BTreeSet::new();
        let mut sockets = self.sockets_in(folders);
        sockets.retain(|socket| seen.insert(resolve(socket)) && self.is_running(socket));
        sockets
    }

    /// The sockets in the one folder that the caller's variables lead to. Any call of the tool tries them all.
    pub fn in_reach(&self, host: &Host) -> Vec<PathBuf> {
        let folders = match self.folders_from_variables(host).next() {
            Some(folder) => vec![folder],
            None => self.default_folders(path_variable(host, "HOME").as_slice()),
        };
        self.sockets_in(folders)
    }

    /// Whether a server holds this socket. The server sees no connection.
    pub fn is_running(&self, socket: &Path) -> bool {
        let Ok(file) = socket.metadata() else { return false };
        // Older builds of screen, such as macOS's, have a named pipe for a socket.
        if file.file_type().is_fifo() {
            return process::all_processes().iter().any(|process| (self.serves)(process, socket));
        }
        file.file_type().is_socket() && is_bound(socket)
    }

    /// The id of the server's process, and its panes. `None` if that process cannot be seen.
    pub fn server_and_panes(&self, socket: &Path) -> Option<(i32, BTreeSet<String>)> {
        let all = process::all_processes();
        // The oldest match is the server, since its child looks the same until it has run its own program.
        let matching = all.iter().filter(|process| (self.serves)(process, socket));
        let server = matching.min_by_key(|process| process.started)?.pid;
        Some((server, panes_of_process(server, &all)))
    }

    fn folders_from_variables(&self, host: &Host) -> impl Iterator<Item = PathBuf> {
        self.from_variables.iter().filter_map(|(name, below)| {
            let value = path_variable(host, name)?;
            Some(value.join(with_user(below)))
        })
    }

    fn default_folders(&self, homes: &[PathBuf]) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for template in self.defaults {
            match template.strip_prefix("~/") {
                Some(rest) => folders.extend(homes.iter().map(|home| home.join(rest))),
                None => folders.push(with_user(template).into()),
            }
        }
        folders
    }

    fn sockets_in(&self, mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
        if self.is_split_by_version {
            folders = entries_of_all(&folders);
        }
        let mut sockets = entries_of_all(&folders);
        sockets.sort();
        sockets
    }
}

fn entries_of_all(folders: &[PathBuf]) -> Vec<PathBuf> {
    folders.iter().flat_map(|folder| entries_of(folder)).collect()
}

/// A server's panes, each named after the process that runs in it.
pub fn panes_of_process(server: i32, all: &[Process]) -> BTreeSet<String> {
    let mut panes = BTreeSet::new();
    for process in all {
        // Another child of the server may have the terminal on which the server was started, but leads no session.
        let leads_a_terminal = process.has_terminal && process.session == process.pid;
        if process.parent == server && leads_a_terminal && !process.is_zombie {
            panes.insert(format!("with process {}", process.pid));
        }
    }
    // Apple's screen starts each window through `login`, which is setuid and so is missing from `all`.
    for pid in process::hidden_session_leaders(server) {
        panes.insert(format!("with process {pid}"));
    }
    panes
}
