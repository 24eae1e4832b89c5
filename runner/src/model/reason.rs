//! Why a test failed, skipped or never ran.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Exit, Guard, Layer};
use crate::base::paths::AnyPath;

#[derive(Debug, Clone, PartialEq)]
pub enum Reason {
    /// The reason is in the words of the test or of its runner.
    Reported(String),
    TimedOut(Duration),
    NotStarted(StartFailure),
    /// The test's runner could not load its file.
    NotLoaded,
    /// The test exited with 0 before it gave its result.
    ExitedEarly,
    /// The test passes alone. The start that it shared, of so many tests, failed for this reason.
    OnlyTogether {
        tests: usize,
        why: Box<Reason>,
    },
    WorkerKilled,
    TeardownFailed(StepFailure),
    UnmetGate(UnmetGate),
    Cancelled(Cancellation),
    /// Under `--cached`, the test has passed before with the same inputs.
    SameInputs,
}

/// Why the run ended before a test had its result.
#[derive(Debug, Clone, PartialEq)]
pub enum Cancellation {
    /// The test was running when the run was stopped.
    Stopped,
    Signal(i32),
    FailFast,
    /// These guards missed the violation of their control.
    SilentGuards(Vec<Guard>),
    /// The worker of this family lacks a layer that the run requires.
    MissingLayer {
        family: String,
        layer: Layer,
    },
    /// The machine has a fault, such as a full disk. No later test would fare better.
    Broken(String),
}

/// Why a test's process never began. It is the test's own fault, or its family's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum StartFailure {
    Program {
        name: OsString,
        fault: ProgramFault,
    },
    /// The working folder cannot be entered.
    Directory {
        path: AnyPath,
        cause: String,
    },
    Setup(StepFailure),
    Labs(LabFailure),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ProgramFault {
    NotFound,
    NotExecutable,
    UnreadableScript(String),
    /// The program is a script, and nothing says how to run it.
    NoInterpreter,
    /// The system would not start the program, for this reason.
    Refused(String),
}

/// How the helper process that starts or checks a test's labs failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum LabFailure {
    Helper(StepFailure),
    /// The helper's own error.
    Reported(String),
}

/// How a step around the test, such as `setup`, failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum StepFailure {
    Exited(Exit),
    TimedOut,
    Cancelled,
    NotStarted(Box<StartFailure>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct UnmetGate {
    pub fault: GateFault,
    pub install_hint: Option<String>,
}

/// Why a gate is not met. Each `gate` field holds the gate as the registry would spell it.
#[derive(Debug, Clone, PartialEq)]
pub enum GateFault {
    /// `gate` is `None` where any version would do.
    NoProgram {
        name: String,
        gate: Option<String>,
    },
    Version {
        name: String,
        gate: String,
        answer: VersionAnswer,
    },
    UnsetVariable {
        name: String,
        gate: String,
    },
    OtherValue {
        name: String,
        gate: String,
    },
    OtherSystem {
        gate: String,
    },
    NoLayer(Layer),
}

/// What a program made of being asked for its version.
#[derive(Debug, Clone, PartialEq)]
pub enum VersionAnswer {
    Told(Vec<u64>),
    /// It told no version. If it failed, this holds the first line that it wrote to standard error.
    Silent(Option<String>),
    TimedOut {
        flag: &'static str,
        limit: Duration,
    },
    NotStarted(StartFailure),
}
