//! A session tool, as data: where its sessions are, and which of them a call reaches.

use std::ffi::OsString;
use std::path::PathBuf;

use super::folders::SocketFolders;
use super::layout::SocketLayout;
use crate::base::host::Host;

pub struct SessionTool {
    pub name: &'static str,
    pub(super) places: SessionPlaces,
    /// Whether a process is the tool's server, given its command line and the kernel's short name for it.
    pub is_server: fn(&[OsString], &str) -> bool,
    /// The sockets that a call may connect to, given its caller and the words after the program's name.
    pub sockets_of_call: fn(&Host, &[String]) -> Vec<PathBuf>,
    /// The sandbox's variables that keep a test away from the live sessions.
    pub isolating_variables: &'static str,
    pub install_hint: &'static str,
}

impl SessionTool {
    /// Whether the tool lists a folder to find its sessions. It then never tries to connect to a hidden one.
    pub fn finds_sessions_by_listing(&self) -> bool {
        matches!(self.places, SessionPlaces::InFolders(_))
    }
}

/// How a tool finds the socket of a session.
#[derive(Clone, Copy)]
pub(super) enum SessionPlaces {
    /// There is a default session, and a name leads to one socket.
    ByName(&'static SocketLayout),
    /// The tool finds its sessions by listing a folder.
    InFolders(&'static SocketFolders),
}
