//! Tests that start as copies of a process which has loaded their code: a fork server.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// A server has the program, the folder and the variables of its tests. Its arguments are these, around their files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerCommand {
    pub before_files: Vec<OsString>,
    pub after_files: Vec<OsString>,
}

/// Why a copy of the server would not be as good as a new process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ForkObstacle {
    // What loading the tests left behind.
    Thread,
    Process,
    Socket,
    Pipe,
    Lock,
    Database,
    SharedMemory,
    LargeSandbox,
    RemovedFiles,
    // How the server fared.
    NotLoaded,
    Wrapped,
    Restarts,
    // What the family or the host has.
    Setup,
    Labs,
    PrivateNetwork,
    Ptrace,
    OtherSystem,
}
