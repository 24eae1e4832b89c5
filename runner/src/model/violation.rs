//! What a guard does not let a test do. These values are raw: `report` words them, and hides the caller's values.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::{Guard, HostRule, LabFailure, SessionComparison, SessionEvent, StrayRequest, Tool};
use crate::base::paths::AnyPath;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Violation {
    /// The observer or a shim stopped a call. `count` includes the like ones that were folded into it.
    BlockedCall {
        by: CommandLine,
        call: ForbiddenCall,
        count: u32,
    },
    /// Files that the test left in the checkout, and that git does not ignore.
    Litter(Vec<AnyPath>),
    Leak(Vec<CommandLine>),
    /// Daemons that started with these forbidden variables.
    Daemon {
        program: String,
        names: Vec<String>,
        count: u32,
    },
    /// `count` includes the like requests that were folded into it.
    StandInAsked {
        tool: Tool,
        request: StrayRequest,
        count: u32,
    },
    /// The comparison found what no request explains, such as keys from an attached client.
    StandInReached {
        tool: Tool,
        event: SessionEvent,
    },
    /// The comparison found these, and a test may have made them.
    FilesChanged {
        guard: Guard,
        changes: Vec<FileChange>,
    },
    /// Also where a probe could not show that it is unchanged.
    SessionChanged(SessionComparison),
    /// A guard could not look, so nothing shows that all is well.
    Unchecked {
        subject: UncheckedSubject,
        cause: String,
    },
    /// The helper that was to compare a test's stand-ins failed.
    LabsUnchecked(LabFailure),
    /// The family expects this guard to fire, and it did not.
    MissingTrip(Guard),
}

impl Violation {
    pub fn guard(&self) -> Guard {
        match self {
            Self::BlockedCall { call, .. } => call.guard(),
            Self::Litter(_) => Guard::Checkout,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ForbiddenCall {
    Change { operation: FileOperation, path: AnyPath, zone: Zone },
    Connect(Server),
    Disturb { how: Disturbance, whom: Stranger },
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

/// Whose a guarded path is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Zone {
    Home,
    /// Under `protect.paths`.
    Protected,
    Checkout,
    /// A git directory.
    Repository,
    OtherSandboxes,
    /// A socket that a server outside the test needs, or the way to one.
    LiveSocket,
    Elsewhere,
}

impl Zone {
    pub fn guard(self) -> Guard {
        match self {
            Self::Checkout | Self::Repository => Guard::Checkout,
            Self::LiveSocket => Guard::Session,
            Self::Home | Self::Protected | Self::OtherSandboxes | Self::Elsewhere => Guard::Home,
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
    /// With its leading `@`.
    AbstractSocket(String),
    Port(SocketAddr),
    Remote {
        /// By its name, if that is known.
        host: HostRule,
        /// Beside a name.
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
    /// Asks the kernel to send signals later, when a file is ready.
    SignalOnInput,
    /// A debugger stops what it attaches to.
    Attach,
    /// Its priority, or the processors that it may use.
    Reschedule,
    Limit,
    /// Its memory, or a setting under `/proc`.
    Alter,
}

/// A process that the test did not start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stranger {
    Everyone,
    Worker,
    Named(String),
}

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
    /// It took more than a change of mode, owner or times, or a truncation.
    pub was_written: bool,
    /// The file that is there now.
    pub identity: Option<FileIdentity>,
    /// It has or had a hard link, through which it can be changed from elsewhere.
    pub has_other_names: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileEvent {
    Created,
    Changed,
    Removed,
}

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
