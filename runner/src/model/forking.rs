//! Tests that start as copies of a process which has loaded their code: a fork server.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{Invocation, SettingsId};

/// The arguments of one fork server, which stand around the files that it loads.
///
/// A server has the same program, folder and variables as its tests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerCommand {
    /// Tells servers apart, since two may have the same arguments and load different files.
    pub id: usize,
    pub before_files: Vec<OsString>,
    pub after_files: Vec<OsString>,
    /// The files that it loads even if they have no test to run, as their imports may matter to the others.
    #[serde(skip)]
    pub listed_files: OnceLock<Vec<PathBuf>>,
}

impl ServerCommand {
    /// The command of a new server. Tests share a server by sharing this value.
    pub fn new(before_files: Vec<OsString>, after_files: Vec<OsString>) -> Self {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            before_files,
            after_files,
            listed_files: OnceLock::new(),
        }
    }
}

/// A command that lists tests, and the server that could do so instead. That saves loading the tests a second time.
pub struct ServedListing {
    pub settings: SettingsId,
    pub plain: Invocation,
    pub server: Option<ListingServer>,
}

pub struct ListingServer {
    pub command: Arc<ServerCommand>,
    pub files: Vec<OsString>,
    /// What makes the server list the tests too.
    pub list_args: Vec<OsString>,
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
    ForkFailed,
    // The family or the host rules a server out.
    Setup,
    Labs,
    PrivateNetwork,
    Ptrace,
    OtherSystem,
}
