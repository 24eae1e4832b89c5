//! What a call would do, whichever of the kernel's many forms of that call it uses. All paths here are resolved.

use std::net::SocketAddr;
use std::path::PathBuf;

use rustix::fs::OFlags;

use crate::model::{Disturbance, FileOperation};

/// A decoded call. Each `i32` is the descriptor of a socket.
pub enum Intent {
    File(PathBuf, FileCall),
    Rename {
        from: PathBuf,
        to: PathBuf,
        onto: RenameMode,
    },
    /// `from` is `None` for a file that has no name yet.
    Link {
        from: Option<PathBuf>,
        to: PathBuf,
    },
    Connect(i32, SocketAddress),
    /// `to` holds the addresses of those messages that have one.
    Send {
        socket: i32,
        to: Vec<SocketAddress>,
        first: Payload,
    },
    Bind(i32, SocketAddress),
    Listen(i32),
    Disturb(Recipient, Disturbance),
    /// `setuid` or its like, with an id that the worker's user namespace does not know.
    TakeOtherId,
    IoUring,
    Mount,
    ChangeRoot,
    /// A call whose effect the observer cannot work out, such as one that is newer than the observer.
    Unknown,
    Harmless,
}

/// What a call does to one path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileCall {
    Open(OFlags),
    Truncate,
    MakeFolder,
    /// A link, a socket or a named pipe.
    MakeFile,
    RemoveFolder,
    RemoveFile,
    /// The source of a rename.
    MoveAway,
    /// The destination of a rename, which replaces what is there.
    Replace,
    Mode(u32),
    Owner(u32, u32),
    Times,
    Attributes,
}

impl FileCall {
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

    pub fn operation(self) -> FileOperation {
        match self {
            Self::Open(flags) if self.needs_free_name() && flags.contains(OFlags::RDWR) => {
                FileOperation::CreateTemporary
            }
            Self::Open(_) => FileOperation::Write,
            Self::Truncate => FileOperation::Truncate,
            Self::MakeFolder | Self::MakeFile => FileOperation::Create,
            Self::RemoveFolder | Self::RemoveFile => FileOperation::Remove,
            Self::MoveAway => FileOperation::Move,
            Self::Replace => FileOperation::MoveOnto,
            Self::Mode(_) => FileOperation::ChangeMode,
            Self::Owner(..) => FileOperation::ChangeOwner,
            Self::Times => FileOperation::ChangeTimes,
            Self::Attributes => FileOperation::ChangeAttributes,
        }
    }

    /// Whether the call changes the file itself, under all of its names, and not an entry of a folder.
    pub fn alters_file(self) -> bool {
        matches!(self, Self::Open(_)) || !(self.removes() || self.may_create())
    }

    /// Whether the call fails if something is at the path already.
    pub fn needs_free_name(self) -> bool {
        match self {
            Self::Open(flags) => flags.contains(OFlags::CREATE | OFlags::EXCL),
            _ => matches!(self, Self::MakeFolder | Self::MakeFile),
        }
    }
}

/// What a rename does with a file that is at its destination.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RenameMode {
    Replace,
    Refuse,
    Exchange,
}

/// Where a message's content lies in the caller's memory.
#[derive(Clone, Copy)]
pub enum Payload {
    Bytes {
        at: u64,
        length: u64,
    },
    /// The address of a `msghdr`.
    Message(u64),
}

pub enum SocketAddress {
    Path(PathBuf),
    Abstract(Vec<u8>),
    Internet(SocketAddr),
    /// The address leads to the kernel, or to nobody.
    Harmless,
    /// An address of any other family, such as vsock.
    Unknown,
}

/// The processes that a signal or a like call is aimed at.
#[derive(Clone, Copy)]
pub enum Recipient {
    /// A process or a thread.
    Process(i32),
    Group(i32),
    /// Every process of the user with this id.
    User(u32),
    Everyone,
}
