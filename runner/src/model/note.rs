//! Things worth knowing that fail nothing.

use serde::{Deserialize, Serialize};

use super::{CommandLine, ForkObstacle, Layers, Mechanism, Refusal, StepFailure, Uncacheable, Violation};
use crate::base::paths::AnyPath;

#[derive(Debug, Clone, PartialEq)]
pub enum TestNote {
    ForgivenLeak(Vec<CommandLine>),
    ExpectedTrip(Violation),
    /// Of a test that had failed already.
    TeardownFailed(StepFailure),
    BlindSpot(BlindSpot),
    Residue(Residue),
    RanAgainUnderPtrace,
    /// Under `--repeat`, the first run that did not pass.
    InRun {
        run: u32,
        of: u32,
    },
    /// The test shows the signs of this side effect.
    Hint(SideEffect, Remedy),
}

/// What ends a side effect.
#[derive(Debug, Clone, PartialEq)]
pub enum Remedy {
    ObserveBy(Mechanism),
    /// For `exec`, whose output is not seen.
    PtraceFlag,
    Prove,
    GuardedNetwork,
    AllowWrite(AnyPath),
    AllowSocket(AnyPath),
    AllowRead(AnyPath),
    Pass(&'static str),
    /// At least one of the two is there.
    MoveOrSwitchOff {
        sandboxes_to: Option<AnyPath>,
        layers: Layers,
    },
}

/// Calls that the observer could not read or keep, and that went ahead.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlindSpot {
    ForeignProgram(String),
    UnreadableMemory(String),
    OwnMounts(String),
    TooManyTouches(usize),
}

/// Something of a job could not be removed, so its worker must serve no other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Residue {
    Process,
    Sandbox { cause: String },
    MountOverTmp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum SideEffect {
    NoSetuid,
    NoMounts,
    OwnersUnmapped,
    NoLinksAcrossMounts,
    /// Of the folder that holds the runs.
    NoRoom(AnyPath),
    PortInUse,
    PrivateNetwork,
    NoSystemBus(AnyPath),
    OneListener,
    ReadOnlyHome,
    LandlockRefusal,
    SeatbeltRefusal,
    HiddenInTmp(AnyPath),
    InterruptedCall,
    NoDebugger,
    CacheRefused(AnyPath),
    GivenCopy(AnyPath),
    NoIoUring,
    HiddenSecret(AnyPath),
    CargoBuildsAgain,
}

#[derive(Debug, Clone, PartialEq)]
pub enum RunNote {
    /// The comparison found a change that is not held against the tests.
    Excused { change: Violation, excuse: Excuse },
    /// A family went without something that it asked for, or would expect.
    Shortfall { family: String, lack: Shortfall },
    /// Tests ran in new processes: those of these files, which brought the obstacle, or all of a server.
    Unforked { family: String, obstacle: ForkObstacle, files: Vec<AnyPath>, is_whole: bool },
    /// `ulimit -n` let only so many tests run at once.
    FewDescriptors { jobs: usize },
    /// Its tests build in a folder that outlasts them, each under another HOME.
    CargoBuildsAgain { family: String },
    /// Under `--cached`, this family had no observer.
    NothingCached { family: String },
    /// Tests that passed under `--cached` and will run again: the first, and how many.
    NotRecorded { test: String, why: Uncacheable, tests: usize },
}

/// From the strongest to the weakest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    NoTestDidIt,
    /// No call of a test made it, but a test could ask an outside server to.
    NoTestDidItItself,
    /// Every family that may have made it is allowed to.
    Allowed,
    /// This program was running outside the tests, and rewrites the file whenever it does.
    ProgramIsRunning(&'static str),
    /// `unattributed = "warn"`
    Tolerated,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Shortfall {
    /// Without a refusal, it is for want of the namespaces layer.
    PrivateNetwork(Option<Refusal>),
    Ptrace(Option<Refusal>),
    /// It was observed by ptrace, for this reason.
    Notification(Refusal),
    Seatbelt(Refusal),
    /// What its other layers stopped goes unnamed.
    Observer,
    PrivateTmp,
}
