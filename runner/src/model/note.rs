//! Notes: what is worth telling the user about a test or a run, and fails nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    CommandLine, ForkObstacle, Refusal, Remedy, SideEffect, StepFailure, Tool, Uncacheable, Violation,
};
use crate::base::paths::AnyPath;

#[derive(Debug, Clone, PartialEq)]
pub enum TestNote {
    /// The test left these processes running, and its family has `leaks = "warn"`.
    ForgivenLeak(Vec<CommandLine>),
    ExpectedTrip(Violation),
    /// The `teardown` failed after the test had failed already.
    TeardownFailed(StepFailure),
    BlindSpot(BlindSpot),
    Residue(Residue),
    RanAgainUnderPtrace,
    /// The test failed or tripped as its process ended, which earlier tests have had a part in.
    EndedSharedProcess,
    /// The test is in quarantine, but this failure may be more than its own, and so fails the run.
    BeyondQuarantine,
    /// Under `--repeat`, the first run that did not pass.
    InRun {
        run: u32,
        of: u32,
    },
    /// The test shows the signs of this side effect, which the remedy would end.
    Hint(SideEffect, Remedy),
    ArtifactsLost(Vec<ArtifactLoss>),
    /// The test ran these tools, and its family has labs only for the others.
    RanWithoutLabs {
        tools: Vec<Tool>,
        labs: Vec<Tool>,
    },
}

/// Why a job may have written to the user's repository with git.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum GitWrite {
    /// It ran this git command there. The arguments are left out, since they may hold secrets.
    Command(String),
    /// It ran a command that changes files in another work tree, where no comparison looks.
    InOtherTree { command: String, tree: AnyPath },
    /// Some of its git commands could not be followed.
    Unknown,
}

impl GitWrite {
    /// The first write, unless only the second was in another work tree.
    pub fn graver(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        match (&first, &second) {
            (Some(Self::InOtherTree { .. }), _) => first,
            (_, Some(Self::InOtherTree { .. })) => second,
            _ => first.or(second),
        }
    }
}

/// Something that a test handed back, and that `--artifacts` did not keep.
#[derive(Debug, Clone, PartialEq)]
pub enum ArtifactLoss {
    /// The path starts from the test's folder for artifacts.
    Entry { path: AnyPath, cause: String },
    /// Any or all of an attempt's files, for this cause.
    Folder(String),
}

/// Calls that the observer could not read or keep, and that went ahead.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlindSpot {
    /// This program is not a 64-bit one.
    ForeignProgram(String),
    /// This program forbids reading its memory.
    UnreadableMemory(String),
    /// This program has mounts of its own, so its paths may mean other files.
    OwnMounts(String),
    /// This program made a system call, or used a kind of socket, that the observer does not know.
    UnknownCall(String),
    /// The test touched more paths than this limit.
    TooManyTouches(usize),
}

/// Something of a job could not be removed, so its worker must serve no other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Residue {
    Process,
    Sandbox { cause: String },
    MountOverTmp,
}

#[derive(Debug, Clone, PartialEq)]
pub enum RunNote {
    /// The comparison found a change that is not held against the tests.
    Excused { change: Violation, excuse: Excuse },
    /// A change that a neighbour could have made is held against the tests, because of what this one did.
    WroteWithGit { test: String, write: GitWrite },
    /// A family went without something that it asked for, or would expect.
    Shortfall { family: String, lack: Shortfall },
    /// Tests ran in new processes and were not forked: those of `files`, which brought the obstacle, or with `is_whole`
    /// all those of a server.
    Unforked { family: String, obstacle: ForkObstacle, files: Vec<AnyPath>, is_whole: bool },
    /// Many tests left something behind, so that their process started anew. `test` is the first of those that left
    /// `what`, which is the most frequent thing.
    Restarts { family: String, count: usize, test: String, what: String },
    /// A start that the family's tests shared has changed its HOME, so each ran again alone.
    ChangedSharedHome { family: String },
    /// The note would be some test's, had that not shared its start.
    OfSharedStart { family: String, note: TestNote },
    /// Starting the family's tests took far longer than the tests, and `line` would save most of that.
    SlowStarts { family: String, start_up: Duration, in_tests: Duration, line: &'static str },
    /// `ulimit -n` let only so many tests run at once.
    FewDescriptors { jobs: usize },
    /// Its tests build in a folder that outlasts them, each under another HOME.
    CargoBuildsAgain { family: String },
    /// Under `--cached`, this family had no observer.
    NothingCached { family: String },
    /// Tests passed under `--cached` and will run again. `test` is the first of them, and `tests` their number.
    NotRecorded { test: String, why: Uncacheable, tests: usize },
}

/// Why a change is not held against the tests. The variants go from the strongest excuse to the weakest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// The layers show that no test made the change.
    RuledOutByLayers,
    /// No call of a test made the change, but a test could have asked an outside server to.
    OnlyThroughServer,
    /// Every family that may have made it is allowed to.
    Allowed,
    /// Someone in another work tree makes such changes, and no test wrote to the repository with git.
    Neighbour,
    /// This program was running outside the tests, and rewrites the file whenever it does.
    ProgramIsRunning(&'static str),
    /// The registry has `unattributed = "warn"` for the change's guard.
    Tolerated,
}

/// What a family went without.
#[derive(Debug, Clone, PartialEq)]
pub enum Shortfall {
    /// It had no private network. Without a refusal, that is for want of the namespaces layer.
    PrivateNetwork(Option<Refusal>),
    Ptrace(Option<Refusal>),
    /// It was observed by ptrace, since notification was refused.
    Notification(Refusal),
    Seatbelt(Refusal),
    /// It had no observer, so what its other layers stopped goes unnamed.
    Observer,
    PrivateTmp,
}
