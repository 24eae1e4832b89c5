//! Words for why a test failed, skipped or never ran, and why the engine could not go on.

use humantime::format_duration;

use super::Wording;
use super::violations::Author;
use crate::base::error::{Error, ErrorClass};
use crate::base::text::{listed, one_line, shortened};
use crate::engine::EngineFailure;
use crate::model::{
    Cancellation, Exit, GateFault, LabFailure, ProgramFault, Reason, StartFailure, StepFailure, UnmetGate,
    VersionAnswer,
};
use crate::sys::signals;

impl Wording<'_> {
    pub fn reason(&self, reason: &Reason) -> String {
        match reason {
            Reason::Reported(words) => self.hide_in_output(words),
            Reason::TimedOut(limit) => format!("still running after {}", format_duration(*limit)),
            Reason::NotStarted(failure) => self.start_failure(failure),
            Reason::ExitedEarly => {
                "it exited with 0 before its result, so nothing shows that it passed".to_owned()
            }
            Reason::OnlyTogether { tests, why } => format!(
                "it does not fail alone, but the {tests} files of its start did together: {}; `reuse-process = false` \
                 gives each its own",
                self.reason(why)
            ),
            Reason::SameInputs => "passed before with the same inputs".to_owned(),
            Reason::NotLoaded => "it could not be loaded".to_owned(),
            Reason::WorkerKilled => "the worker that ran it, its parent process, was killed".to_owned(),
            Reason::TeardownFailed(failure) => self.step_failure("`teardown`", failure),
            Reason::UnmetGate(gate) => self.unmet_gate(gate),
            Reason::Cancelled(why) => self.cancellation(why),
        }
    }

    pub fn unmet_gate(&self, UnmetGate { fault, install_hint }: &UnmetGate) -> String {
        let fault = self.gate_fault(fault);
        match install_hint {
            Some(hint) => format!("{fault}; {hint}"),
            None => fault,
        }
    }

    pub fn gate_fault(&self, fault: &GateFault) -> String {
        match fault {
            GateFault::NoProgram { name, gate: None } => format!("{name} not found"),
            GateFault::NoProgram { name, gate: Some(gate) } => format!("{name} not found (needs {gate})"),
            GateFault::Version { name, gate, answer } => {
                format!("{name} {} (needs {gate})", self.version(answer))
            }
            GateFault::UnsetVariable { name, gate } => format!("{name} is not set (needs {gate})"),
            GateFault::OtherValue { name, gate } => format!("{name} has another value (needs {gate})"),
            GateFault::OtherSystem { gate } => {
                format!("this system is {} (needs {gate})", std::env::consts::OS)
            }
            GateFault::NoLayer(layer) => format!("{layer} layer not available (`tripline doctor` says why)"),
        }
    }

    /// The error with which a command ends when the engine has failed.
    pub fn error(&self, failure: EngineFailure) -> Error {
        match failure {
            EngineFailure::Other(error) => error,
            EngineFailure::Refused(Cancellation::Signal(signal)) => signals::interrupted(signal),
            EngineFailure::Refused(why) => self.stop(&why, None),
            EngineFailure::GateHindered { family, program, hints } => {
                let hints: Vec<String> =
                    hints.iter().map(|hint| self.test_note(hint, Author::default())).collect();
                Error::setup(format!(
                    "{program} cannot tell its version under the layers of family `{family}`"
                ))
                .help(one_line(&hints.join("; ")))
            }
            EngineFailure::NotListed { family, reason } => {
                let why = match *reason {
                    Reason::TimedOut(_) => format!("the command was {}", self.reason(&reason)),
                    Reason::WorkerKilled => "the command killed its worker".to_owned(),
                    _ => self.reason(&reason),
                };
                Error::setup(format!("cannot list the tests of family `{family}`: {why}"))
            }
        }
    }

    /// The error of a command that was stopped for `why`. A `signal` that came meanwhile decides the exit code.
    pub fn stop(&self, why: &Cancellation, signal: Option<i32>) -> Error {
        let class = signal.map_or(class_of(why), |signal| ErrorClass::Interrupted { signal });
        Error::new(class, self.cancellation(why))
    }

    pub(super) fn cancellation(&self, why: &Cancellation) -> String {
        match why {
            Cancellation::Stopped => "the run was stopped".to_owned(),
            Cancellation::Signal(signal) => format!("the run {}", Exit::Signal(*signal)),
            Cancellation::FailFast => "another test failed, under --fail-fast".to_owned(),
            Cancellation::SilentGuards(guards) => {
                format!("a guard could not be shown to work: {}", listed(guards))
            }
            Cancellation::MissingLayer { family, layer } => {
                format!("family `{family}` cannot have the required layer {layer}")
            }
            Cancellation::Broken(cause) => self.hide(cause),
        }
    }

    pub(super) fn step_failure(&self, step: &str, failure: &StepFailure) -> String {
        match failure {
            StepFailure::Exited(exit) => format!("{step} {exit}"),
            StepFailure::TimedOut => format!("{step} timed out"),
            StepFailure::Cancelled => format!("{step} was cancelled"),
            StepFailure::NotStarted(failure) => {
                format!("{step} did not start: {}", self.start_failure(failure))
            }
        }
    }

    pub(super) fn lab_failure(&self, failure: &LabFailure) -> String {
        match failure {
            LabFailure::Helper(failure) => self.step_failure("tripline's helper", failure),
            LabFailure::Reported(error) => self.hide(error),
        }
    }

    fn start_failure(&self, failure: &StartFailure) -> String {
        match failure {
            StartFailure::Program { name, fault } => {
                let name = self.hide(name);
                match fault {
                    ProgramFault::NotFound => format!("{name} not found"),
                    ProgramFault::NotExecutable => format!("{name} is not executable"),
                    ProgramFault::UnreadableScript(cause) => format!("cannot read {name}: {cause}"),
                    ProgramFault::NoInterpreter => {
                        "it has no `#!` line, known extension or run bit; give its family a `command`"
                            .to_owned()
                    }
                    ProgramFault::Refused(cause) => format!("cannot run {name}: {cause}"),
                }
            }
            StartFailure::Directory { path, cause } => {
                format!("cannot enter {}: {cause}", self.hide(&**path))
            }
            StartFailure::Setup(failure) => self.step_failure("`setup`", failure),
            StartFailure::Labs(failure) => format!("its labs did not start: {}", self.lab_failure(failure)),
        }
    }

    /// The rest of a sentence that starts with a program's name.
    fn version(&self, answer: &VersionAnswer) -> String {
        match answer {
            VersionAnswer::Told(parts) => {
                format!("is version {}", parts.iter().map(u64::to_string).collect::<Vec<_>>().join("."))
            }
            VersionAnswer::Silent(said) => {
                let said =
                    said.as_ref().map(|line| format!(", and said {:?}", shortened(&self.hide(line), 200)));
                format!("told no version to `--version`, `-V` or `version`{}", said.unwrap_or_default())
            }
            VersionAnswer::TimedOut { flag, limit } => {
                format!(
                    "did not tell its version: `{flag}` was still running after {}",
                    format_duration(*limit)
                )
            }
            VersionAnswer::NotStarted(failure) => {
                format!("did not tell its version: {}", self.start_failure(failure))
            }
        }
    }
}

/// The class of error, and so the exit code, of a command that was stopped for this reason.
pub(super) fn class_of(why: &Cancellation) -> ErrorClass {
    match why {
        Cancellation::Signal(signal) => ErrorClass::Interrupted { signal: *signal },
        Cancellation::SilentGuards(_) | Cancellation::MissingLayer { .. } => ErrorClass::Tripped,
        Cancellation::Broken(_) => ErrorClass::Setup,
        Cancellation::Stopped | Cancellation::FailFast => ErrorClass::Failed,
    }
}
