//! What a call would do, whichever of the kernel's many spellings it uses. Paths are resolved.

use std::net::SocketAddr;
use std::path::PathBuf;

use rustix::fs::OFlags;

pub enum Attempt {
    File(PathBuf, Change),
    Rename {
        from: PathBuf,
        to: PathBuf,
        onto: Onto,
    },
    /// `from` is `None` for a file that has no name yet.
    Link {
        from: Option<PathBuf>,
        to: PathBuf,
    },
    Connect(i32, Vec<Address>),
    Bind(i32, Address),
    Listen(i32),
    Signal(Target, Signal),
    IoUring,
    Harmless,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Open(OFlags),
    Truncate,
    MakeFolder,
    /// A link, a socket or a named pipe.
    MakeFile,
    RemoveFolder,
    RemoveFile,
    MoveAway,
    Replace,
    Mode(u32),
    Owner(u32, u32),
    Times,
    Attributes,
}

impl Change {
    pub fn may_create(self) -> bool {
        match self {
            Self::Open(flags) => flags.contains(OFlags::CREATE),
            _ => matches!(self, Self::MakeFolder | Self::MakeFile | Self::Replace),
        }
    }

    pub fn only_reads(self) -> bool {
        matches!(self, Self::Open(flags) if !flags.intersects(OFlags::RWMODE | OFlags::CREATE | OFlags::TRUNC))
    }

    pub fn removes(self) -> bool {
        matches!(self, Self::RemoveFolder | Self::RemoveFile | Self::MoveAway)
    }

    /// As in "tried to ...".
    pub fn verb(self) -> &'static str {
        match self {
            Self::Open(_) => "write to",
            Self::Truncate => "truncate",
            Self::MakeFolder | Self::MakeFile => "create",
            Self::RemoveFolder | Self::RemoveFile => "remove",
            Self::MoveAway => "move",
            Self::Replace => "move a file to",
            Self::Mode(_) => "change the mode of",
            Self::Owner(..) => "change the owner of",
            Self::Times => "change the times of",
            Self::Attributes => "change the attributes of",
        }
    }
}

/// What a rename does with a file that is at its destination.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Onto {
    Replace,
    Refuse,
    Exchange,
}

pub enum Address {
    Path(PathBuf),
    Abstract(Vec<u8>),
    Internet(SocketAddr),
    Other,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// A process or a thread.
    Process(i32),
    Group(i32),
    Everyone,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Number(i32),
    /// Asks the kernel to send signals later, when a file is ready.
    OnInput,
    /// A debugger stops what it attaches to.
    Attach,
}
