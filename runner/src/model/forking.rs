//! Tests that start as copies of a process which has loaded their code: a fork server.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// The arguments of one fork server, which stand around the files that it loads.
///
/// A server has the same program, folder and variables as its tests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerCommand {
    pub before_files: Vec<OsString>,
    pub after_files: Vec<OsString>,
}

/// Why a copy of the server would not be as good as a new process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ForkObstacle {
    // Loading the tests left something behind that forks would share or lose.
    Thread,
    Process,
    Socket,
    Pipe,
    Lock,
    Database,
    SharedMemory,
    LargeSandbox,
    RemovedFiles,
    // The server itself did not work out.
    NotLoaded,
    Wrapped,
    Restarts,
    // The family or the host rules a server out.
    Setup,
    Labs,
    PrivateNetwork,
    Ptrace,
    OtherSystem,
}
