//! What `--cached` remembers of a test, and the reasons for which it runs one all the same.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::base::paths::AnyPath;

/// How a test came to depend on a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Lookup {
    /// The test opened or ran the file.
    Read,
    /// The test asked about the path, as `stat` does.
    Probe,
    /// The test asked without following a link, as `lstat` does, or passed this link on the way to another path.
    Entry,
    /// The test listed the folder.
    List,
}

/// One part of a record's key, which is what is known of a test before it starts. Records store these names.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum KeyPart {
    /// The build of tripline.
    Release,
    /// The kernel, the user and the umask.
    System,
    /// The unusual characters in the checkout's path.
    Spelling,
    Policy,
    Timeout,
    Layers,
    /// The family's `setup`, `teardown`, `before` and `after`.
    Steps,
    /// What the sandbox's HOME starts with.
    Home,
    Variable(OsString),
    Command,
    /// The files that its process loads, and the tests of its file that run before it there.
    Loaded,
}

/// Why a run of a test leaves no record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Uncacheable {
    /// The family has `cache = false`.
    OptedOut,
    NoObserver,
    NotPassed,
    /// The test passed, but was flaky, skipped a part, or has a note.
    NotPlain,
    /// The observer did not see all of its calls.
    NotObserved,
    /// A signal interrupted one of its calls, and it could not be recorded under ptrace.
    Interrupted,
    /// The test reached a server that is not its own.
    ReachedServer,
    /// The test found no server at a port, which is state that no file holds.
    TriedPort,
    /// The test measures code coverage, which each run needs anew.
    Coverage,
    TooManyInputs,
    /// The test changed this path, outside its sandbox.
    Wrote(AnyPath),
    /// This input changed around the time that the test ran.
    ChangedMeanwhile(AnyPath),
    /// The test opened a named pipe or a device.
    NoFile(AnyPath),
    /// The test had a server at an address that an outside client may know. What such a client sends is not seen.
    OpenToClients,
    /// The inputs of an earlier test of its process or its file are not all known.
    AfterUnrecordedTest,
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
    /// This part of the key differs from the record's.
    Key(KeyPart),
    /// This input differs from what the record has.
    Input(AnyPath, Lookup),
}
