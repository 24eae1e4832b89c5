//! What `--cached` knows a test by, and why it runs one all the same.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::base::paths::AnyPath;

/// How a test came to depend on a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Lookup {
    /// It opened or ran it.
    Read,
    /// It asked about it, as `stat` does.
    Probe,
    /// The same, without following a link. Also a link on the way to another path.
    Entry,
    List,
}

/// What is known of a test before it starts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum KeyPart {
    Release,
    System,
    /// Of the checkout's path.
    Spelling,
    Policy,
    Timeout,
    Layers,
    Steps,
    Home,
    Variable(OsString),
    Command,
    /// The files that its fork server loads.
    Loaded,
}

/// Why a run of a test leaves no record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Uncacheable {
    OptedOut,
    NoObserver,
    NotPassed,
    /// It was flaky, skipped a part, or has a note.
    NotPlain,
    NotObserved,
    Interrupted,
    ReachedServer,
    /// It found nobody at a port, which is state that no file holds.
    TriedPort,
    Coverage,
    TooManyInputs,
    Wrote(AnyPath),
    ChangedMeanwhile(AnyPath),
    /// A named pipe or a device.
    NoFile(AnyPath),
}

impl Uncacheable {
    pub fn path_mut(&mut self) -> Option<&mut AnyPath> {
        match self {
            Self::Wrote(path) | Self::ChangedMeanwhile(path) | Self::NoFile(path) => Some(path),
            _ => None,
        }
    }
}

/// Why no record of a test holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CacheMiss {
    NoRecord,

    Key(KeyPart),
    Input(AnyPath, Lookup),
}
