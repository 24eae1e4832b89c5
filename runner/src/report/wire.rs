//! The types of the JSON report. Fields may be added, but never renamed or removed.
//!
//! The doc comments of these types and their fields are published as the descriptions in the JSON schema.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Run;
use super::against::{Against, AgainstOutcome};
use super::causes::FindingCause;
use super::details::{Warning, Xfail};
use super::screens::Screen;
use crate::base::error::{Error, exit};
use crate::model::{ControlState, Guard, Layer, Network, Status};
use crate::select::{RecordedResults, RecordedTest};

pub const VERSION: u32 = 1;

/// The report of one run, or of several that were merged.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub version: u32,
    /// The layers that were in force for every test that ran.
    pub layers: Vec<Layer>,
    pub guards: Vec<GuardState>,
    pub sessions: Vec<SessionState>,
    /// Findings that were traced to no single test.
    pub findings: Vec<Finding>,
    pub tests: Vec<TestResult>,
    /// The layers that some or all tests went without.
    #[serde(default)]
    pub missing_layers: Vec<MissingLayer>,
    /// The confinement of each family that ran.
    #[serde(default)]
    pub families: Vec<FamilyState>,
    /// Other reasons why the run fails, such as a forbidden skip or a missing required layer.
    #[serde(default)]
    pub problems: Vec<Problem>,
    /// Things worth knowing that fail nothing.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The warnings that came as the tests were listed. Each test has its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// One entry, or one for each merged report.
    #[serde(default)]
    pub runs: Vec<Run>,
    /// Present under `--against`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<Against>,
}

impl Report {
    /// The exit code of the run: a signal outranks a guard, a guard a fault of the machine, and that a failure.
    pub fn exit_code(&self) -> u8 {
        if let Some(signal) = self.runs.iter().find_map(|run| run.signal) {
            return exit::on_signal(signal);
        }
        let any = |status| self.tests.iter().any(|test| test.status == status);
        let silent = self.guards.iter().any(|guard| guard.control == ControlState::Silent);
        let tripped = silent || !self.findings.is_empty() || any(Status::Tripped);
        let failed = self.tests.iter().any(TestResult::is_new_failure) || any(Status::Cancelled);
        let mut codes: Vec<u8> = self.problems.iter().map(|problem| problem.exit_code).collect();
        if tripped {
            codes.push(exit::TRIPPED);
        }
        if failed {
            codes.push(exit::FAILED);
        }
        // A fault of the machine outranks a failure, since a full disk cancels some tests and fails others.
        codes
            .into_iter()
            .max_by_key(|code| (*code >= exit::TRIPPED, *code == exit::SETUP, *code))
            .unwrap_or(exit::PASSED)
    }

    /// The results as the timings and the record of failed tests take them.
    pub fn recorded(&self) -> RecordedResults<'_> {
        let mut results = RecordedResults::default();
        for test in &self.tests {
            results.tests.push(RecordedTest {
                id: &test.id,
                family: &test.family,
                status: test.status,
                duration_ms: test.duration_ms,
                is_ignored: test.ignored,
            });
        }
        for run in &self.runs {
            results.planned_whole_families.extend(run.plan.whole_families.iter().map(String::as_str));
            for lane in run.plan.lanes.iter().filter(|lane| !lane.narrowed) {
                results.unnarrowed_lanes.push(&lane.name);
            }
        }
        results
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissingLayer {
    pub name: Layer,
    pub reason: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FamilyState {
    pub name: String,
    pub layers: Vec<Layer>,
    /// The network mode that was in force.
    pub network: Network,
    pub allow: Allowances,
}

/// What a family may reach outside its sandbox, as the registry spells it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Allow")]
pub struct Allowances {
    /// Loopback ports.
    pub ports: Vec<u16>,
    /// Ranges of loopback ports, such as "32768-60999".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub port_ranges: Vec<String>,
    /// Names, addresses or ranges of them, with or without ports.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// Paths or globs of secrets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<String>,
    /// Socket paths or globs; `@name` is an abstract socket.
    pub sockets: Vec<String>,
    /// Paths or globs; a folder includes what is in it.
    pub write: Vec<String>,
    /// The variables that name coverage files, which tests could write.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub coverage_variables: Vec<String>,
    /// The variables that name a proxy on the same machine, which tests could reach. Only reports of 0.1.0 have any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub proxy_variables: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GuardState {
    pub name: Guard,
    pub control: ControlState,
    /// Whether the guard stopped its control's violation, for every family, and did not only notice it.
    #[serde(default)]
    pub prevents: bool,
    /// For `network`: it guarded remote hosts too, and not only loopback.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub covers_remote_hosts: bool,
    /// For tests without the observer: the tools whose calls were refused if they would have reached a live session,
    /// as long as the call found the tool's shim, which is first on the test's PATH.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shimmed_tools: Vec<String>,
    /// Why the guard is not `fired`, or for which families it was not in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether a family ran tests with the guard wholly open, or without it. The JSON says so only in `reason`.
    #[serde(skip)]
    pub is_off_for_a_family: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionState {
    /// The tool, or the name in the registry's `[session.NAME]`.
    pub name: String,
    pub state: SessionChange,
    /// What changed, or what was compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SessionChange {
    Unchanged,
    /// Also when a probe could not show that it is unchanged.
    Changed,
    Absent,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub guard: Guard,
    /// Who tried what, on what, and what became of it.
    pub detail: String,
    /// What to do, with the registry line that would allow it and the test's other findings.
    #[serde(default)]
    pub help: Option<String>,
    #[serde(default)]
    pub blocked: bool,
    /// How many like attempts were folded into this one.
    #[serde(default = "one")]
    pub count: u32,
    /// What it has in common with other tests' findings. The reports of older releases do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<FindingCause>,
}

impl Finding {
    pub fn new(guard: Guard, detail: impl Into<String>) -> Self {
        Self { guard, detail: detail.into(), help: None, blocked: false, count: 1, cause: None }
    }

    pub fn cause(mut self, cause: FindingCause) -> Self {
        self.cause = Some(cause);
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub exit_code: u8,
    pub detail: String,
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        Self { exit_code: error.code(), detail: error.message() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    pub id: String,
    pub family: String,
    pub status: Status,
    pub duration_ms: u64,
    /// Only what fails the test.
    pub findings: Vec<Finding>,
    /// How it compares with the base, if `--against` compared it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<AgainstOutcome>,
    /// Why it has that outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against_reason: Option<String>,
    /// Why the test failed, skipped, was cancelled or is cached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A skip that the test's author asked for, as with `#[ignore]`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
    /// Why it is in quarantine. Its failure or timeout then fails no run, but a trip does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quarantine: Option<String>,
    /// For a test that failed: the command line that runs it again, with secrets left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    /// The reasons of the parts that a passing test skipped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partial_skips: Vec<String>,
    /// The test's `not ok` lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failing_lines: Vec<String>,
    /// Things worth knowing that fail nothing, such as a forgiven leak or an expected trip.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The head and tail of the output of a test that failed, or of a flaky test's last failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The last lines of each pane of its labs, after the failure that `output` is of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub screens: Vec<Screen>,
    /// How often the test ran, with `--retries` or after an interrupted call. A pass after the first attempt is flaky.
    #[serde(default = "one")]
    pub attempts: u32,
    /// The attempts before the last, the first one first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_attempts: Vec<Attempt>,
    /// Where `--keep` left the sandbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
    /// The folder in which `--artifacts` kept its files, if it left any. Each attempt has a folder in there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<String>,
    /// When and where the test ran, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// Its TAP checks, or its tests if it is a whole file. It fails if one of them does, and has all their findings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cases: Vec<CaseResult>,
    /// Whether its cases are TAP checks. Those cannot be selected, and do not show all that decides its status.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cases_are_checks: bool,
    /// The distinct warnings that it raised. Each case has its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// Present if it counts as passed, and its author expects it to fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub xfail: Option<Xfail>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaseResult {
    /// The file, `::` and the case's name.
    pub id: String,
    pub status: Status,
    pub duration_ms: u64,
    /// What the observer saw while this case ran.
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Of a case that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The distinct warnings that it raised.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// Present if it counts as passed, and its author expects it to fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub xfail: Option<Xfail>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub status: Status,
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Its head and tail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl TestResult {
    pub fn new(id: &str, family: &str, status: Status) -> Self {
        Self {
            id: id.to_owned(),
            family: family.to_owned(),
            status,
            duration_ms: 0,
            findings: Vec::new(),
            against: None,
            against_reason: None,
            reason: None,
            ignored: false,
            quarantine: None,
            rerun: None,
            partial_skips: Vec::new(),
            failing_lines: Vec::new(),
            notes: Vec::new(),
            output: None,
            screens: Vec::new(),
            attempts: 1,
            earlier_attempts: Vec::new(),
            kept: None,
            artifacts: None,
            placement: None,
            cases: Vec::new(),
            cases_are_checks: false,
            warnings: Vec::new(),
            xfail: None,
        }
    }

    /// Its cases, each as a test of its own.
    pub fn cases_as_tests(&self) -> impl Iterator<Item = Self> {
        self.cases.iter().cloned().map(|case| {
            let CaseResult { id, status, duration_ms, findings, reason, output, warnings, xfail } = case;
            let is_excused = self.is_quarantined_failure() && status.is_failure();
            Self {
                quarantine: if is_excused { self.quarantine.clone() } else { None },
                duration_ms,
                findings,
                reason,
                output,
                warnings,
                xfail,
                ..Self::new(&id, &self.family, status)
            }
        })
    }

    /// Whether it went wrong, and neither a quarantine nor the same failure on the base excuses that.
    pub fn is_new_failure(&self) -> bool {
        let failed_before = self.against == Some(AgainstOutcome::FailedBefore);
        self.status.is_failure() && !failed_before && !self.is_quarantined_failure()
    }

    /// Whether it failed or timed out in quarantine.
    pub fn is_quarantined_failure(&self) -> bool {
        self.quarantine.is_some() && matches!(self.status, Status::Fail | Status::Timeout)
    }

    pub fn is_flaky(&self) -> bool {
        self.status == Status::Pass && self.attempts > 1
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    /// An index into the report's `runs`.
    pub run: usize,
    pub slot: usize,
    /// Milliseconds after that run began.
    pub start_ms: u64,
}

fn one() -> u32 {
    1
}
