//! What a guard does not let a test do. These values are raw: `report` words them, and hides the caller's values.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::{Guard, HostRule, LabFailure, SessionComparison, SessionEvent, StrayRequest, Tool};
use crate::base::paths::AnyPath;

/// One finding of a guard. It fails the test or the run, unless it was expected or is excused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Violation {
    /// The observer or a shim stopped a call. `count` includes the like ones that were folded into it.
    BlockedCall { by: CommandLine, call: ForbiddenCall, count: u32 },
    /// Files that the test left in the checkout, and that git does not ignore.
    Litter(Vec<AnyPath>),
    /// The test ran a git command that changes the files of another work tree.
    GitInOtherTree { command: String, tree: AnyPath },
    /// Processes that the test left running.
    Leak(Vec<CommandLine>),
    /// Daemons that started with these forbidden variables.
    Daemon { program: String, names: Vec<String>, count: u32 },
    /// A request that is no query went to a stand-in session. `count` includes the like ones that were folded into it.
    StandInAsked { tool: Tool, request: StrayRequest, count: u32 },
    /// A stand-in changed in a way that no request explains, such as by keys from an attached client.
    StandInReached { tool: Tool, event: SessionEvent },
    /// The comparison found these changes, and a test may have made them.
    FilesChanged { guard: Guard, changes: Vec<FileChange>, backup: Backup },
    /// A live session changed, or its probe could not show that it is unchanged.
    SessionChanged(SessionComparison),
    /// A guard could not look, so nothing shows that all is well.
    Unchecked { subject: UncheckedSubject, cause: String },
    /// The helper that was to compare a test's stand-ins failed.
    LabsUnchecked(LabFailure),
    /// The family expects this guard to fire, and it did not.
    MissingTrip(Guard),
}

impl Violation {
    /// Whether it was stopped, reached only a stand-in, or ended with its job.
    pub fn is_harmless(&self) -> bool {
        match self {
            Self::BlockedCall { .. }
            | Self::Leak(_)
            | Self::Daemon { .. }
            | Self::StandInAsked { .. }
            | Self::StandInReached { .. }
            | Self::MissingTrip(_) => true,
            Self::Litter(_)
            | Self::GitInOtherTree { .. }
            | Self::FilesChanged { .. }
            | Self::SessionChanged(_)
            | Self::Unchecked { .. }
            | Self::LabsUnchecked(_) => false,
        }
    }

    /// Whether the two are the same finding. Two processes may have made the same blocked call.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::BlockedCall { call, .. }, Self::BlockedCall { call: other, .. }) => call == other,
            _ => self == other,
        }
    }

    pub fn guard(&self) -> Guard {
        match self {
            Self::BlockedCall { call, .. } => call.guard(),
            Self::Litter(_) | Self::GitInOtherTree { .. } => Guard::Checkout,
            Self::Leak(_) => Guard::Leak,
            Self::Daemon { .. } => Guard::Env,
            Self::StandInAsked { .. }
            | Self::StandInReached { .. }
            | Self::SessionChanged(_)
            | Self::LabsUnchecked(_) => Guard::Session,
            Self::FilesChanged { guard, .. } | Self::MissingTrip(guard) => *guard,
            Self::Unchecked { subject, .. } => match subject {
                UncheckedSubject::Litter | UncheckedSubject::Checkout => Guard::Checkout,
                UncheckedSubject::StandIn(_) | UncheckedSubject::Shims => Guard::Session,
            },
        }
    }
}

/// A process as the kernel shows it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandLine {
    /// The kernel's short name, for a process whose words cannot be read.
    pub name: String,
    pub words: Vec<OsString>,
}

/// What a blocked call would have done.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ForbiddenCall {
    Change { operation: FileOperation, path: AnyPath, zone: Zone },
    Connect(Server),
    Disturb { how: Disturbance, whom: OutsideProcess },
}

impl ForbiddenCall {
    pub fn guard(&self) -> Guard {
        match self {
            Self::Change { zone, .. } => zone.guard(),
            Self::Connect(Server::Port(_) | Server::Remote { .. }) => Guard::Network,
            Self::Connect(_) => Guard::Session,
            Self::Disturb { .. } => Guard::Signal,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileOperation {
    Write,
    Truncate,
    Create,
    /// Opens a file that must be new, to read and write, as programs make their locks and temporary files.
    CreateTemporary,
    Remove,
    Move,
    MoveOnto,
    ChangeMode,
    ChangeOwner,
    ChangeTimes,
    ChangeAttributes,
    /// Replaces git's index with one that has other entries.
    Stage,
}

/// The kind of guarded area that a path lies in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Zone {
    Home,
    /// A path that the registry's `protect.paths` names.
    Protected,
    /// The checkout as a whole, or a tracked path in it.
    Checkout,
    /// An untracked file of the user's in the checkout.
    Untracked,
    /// An ignored file of the user's in the checkout.
    Ignored,
    /// A virtualenv or a `node_modules` in the checkout.
    Installed,
    OtherWorkTree,
    /// What was there before the run in a temp folder, or in a project without git.
    Existing,
    /// A git directory.
    Repository,
    /// The run's folder, outside the test's own sandbox.
    OtherSandboxes,
    /// A socket that a server outside the test needs, or the way to one.
    LiveSocket,
    Elsewhere,
}

impl Zone {
    pub fn guard(self) -> Guard {
        match self {
            Self::Checkout
            | Self::Untracked
            | Self::Ignored
            | Self::Installed
            | Self::OtherWorkTree
            | Self::Repository => Guard::Checkout,
            Self::LiveSocket => Guard::Session,
            Self::Home | Self::Protected | Self::Existing | Self::OtherSandboxes | Self::Elsewhere => {
                Guard::Home
            }
        }
    }
}

/// A server that is not the test's own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Server {
    LiveSession {
        tool: String,
        socket: AnyPath,
    },
    Socket(AnyPath),
    /// The name includes its leading `@`.
    AbstractSocket(String),
    Port(SocketAddr),
    Remote {
        /// The host's name if that is known, and otherwise its address.
        host: HostRule,
        /// The address, where `host` is a name.
        address: Option<IpAddr>,
        by: Delivery,
    },
}

/// How a test would have reached a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    Connection,
    Datagram,
    ThroughProxy,
    /// The host is a proxy, and what it would have been asked for is not known.
    AsProxy,
}

/// What a call would do to a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Disturbance {
    Signal(i32),
    /// It asks the kernel to send signals later, when a file is ready.
    SignalOnInput,
    /// It attaches as a debugger, which stops the process.
    Attach,
    /// It changes the priority, or the processors that the process may use.
    Reschedule,
    /// It changes a resource limit.
    Limit,
    /// It writes to the process's memory, or to a setting under `/proc`.
    Alter,
}

/// A process that the test did not start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutsideProcess {
    /// Every process at once, as with `kill -1`.
    Everyone,
    /// The worker that runs the test, which is its parent.
    Worker,
    Named(String),
}

/// What a guard could not look at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum UncheckedSubject {
    Litter,
    Checkout,
    StandIn(Tool),
    Shims,
}

/// A file that differs between two looks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: AnyPath,
    pub event: FileEvent,
    /// Whether the change took more than a truncation, or a change of mode, owner or times.
    pub was_written: bool,
    /// The file that is there now.
    pub identity: Option<FileIdentity>,
    /// Whether the file has or had a hard link, through which it can be changed from elsewhere.
    pub has_other_names: bool,
}

/// What became of the old content of some changed files, which git does not have.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backup {
    /// The one copy that was written, or the folder that holds several.
    pub place: Option<AnyPath>,
    /// The folders, the files that were too large to hold, and those whose copy could not be written.
    pub not_saved: Vec<AnyPath>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileEvent {
    Created,
    Changed,
    Removed,
}

/// Tells a file from every other, whatever its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl From<&std::fs::Metadata> for FileIdentity {
    fn from(file: &std::fs::Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self { device: file.dev(), inode: file.ino() }
    }
}
