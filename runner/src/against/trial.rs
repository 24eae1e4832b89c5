//! A trial is one run of some tests in a checkout of the base, with a part of the change laid over it.
//!
//! It takes a process of its own, since the checkout has other variables. This file holds what the two processes tell
//! each other. `trial_start` is the side that asks, and `trial_run` the side that runs the tests.
//!
//! A failure counts only in a new checkout, since one that is edited back and forth keeps the builds of other code.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::base::paths::AnyPath;
use crate::base::text::{plain, shortened};

use crate::model::{Exit, Layers, Reason, Status, TestOutcome};
use crate::report::{Report, TestResult, Wording};
use crate::select::cache::OtherTrees;

const LONGEST_SUMMARY: usize = 200;

#[derive(Serialize, Deserialize)]
pub struct TrialRequest {
    pub tests: Vec<WantedTest>,
    pub settings: TrialSettings,
    pub expected: Expectation,
    /// Whether each test gets a process of its own.
    pub isolates_tests: bool,
    /// Whether to record what the tests read, which takes time.
    pub records_reads: bool,
    /// If there are any, only these packages are built.
    pub packages: Vec<String>,
    /// Without the observer, a test that may refresh git's index may as well drop the user's stash.
    pub spares_repository: bool,
    pub registry: AnyPath,
    /// The work tree in which the developer works.
    pub work_tree: AnyPath,
    pub other_trees: OtherTrees,
    /// Where the run lists what its tests have looked at in those trees.
    pub reads_file: AnyPath,
    /// Where it writes its [`TrialAnswer`].
    pub answer_file: AnyPath,
}

/// What the selectors and flags have decided for the run in the work tree, and holds for each trial too.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TrialSettings {
    pub jobs: usize,
    pub required_layers: Layers,
    pub allows_no_layer: bool,
}

/// The result that the comparison would build on. Each test has to give it twice, or is flaky.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Expectation {
    Failure,
    Pass,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WantedTest {
    pub id: String,
    pub family: String,
    /// Relative to the registry.
    pub file: Option<AnyPath>,
    /// The ids of its cases, if the selectors took only these of its file.
    pub only_cases: BTreeSet<String>,
    /// Whether its process may hold what was read for other tests.
    pub shares_process: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TrialAnswer {
    /// By the id that the test has in the work tree. A test that the checkout lacks has no entry.
    pub tests: BTreeMap<String, TriedTest>,
    /// What protected the run. Its findings are only those of harm, or of a guard that could not look.
    pub report: Report,
    /// Why the tests could not be built, listed or run.
    pub error: Option<String>,
    /// The same for single tests, if the others could be run without them.
    pub errors: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct TriedTest {
    pub last: TestAttempt,
    pub earlier: Vec<TestAttempt>,
    /// Whether the observer saw what it read.
    pub was_observed: bool,
    /// Why the result may be that of other code than the checkout's.
    pub doubt: Option<String>,
    /// A file of the work tree that the checkout lacks, and that the test may have needed.
    pub missed_file: Option<String>,
    /// The files of that sort in the folders that the test listed.
    pub unseen_files: Vec<AnyPath>,
}

#[derive(Serialize, Deserialize)]
pub struct TestAttempt {
    pub result: TestResult,
    pub exit: Option<Exit>,
    /// Whether the test's own code was reached. It is not if its file does not load, or its `setup` fails.
    pub has_started: bool,
}

impl TestAttempt {
    pub fn new(outcome: &TestOutcome, wording: &Wording) -> Self {
        let has_started = !matches!(outcome.reason, Some(Reason::NotLoaded | Reason::NotStarted(_)));
        Self { result: wording.test(outcome), exit: outcome.exit, has_started }
    }

    /// How it ended, on one line.
    pub fn summary(&self) -> String {
        let result = &self.result;
        let finding = result.findings.first().map(|finding| &finding.detail);
        let cause = finding.or(result.failing_lines.first()).or(result.reason.as_ref());
        let line = cause.and_then(|cause| cause.lines().next()).unwrap_or("it passes");
        let is_only_a_name = result.cases.is_empty() && finding.is_none() && line.starts_with("not ok");
        let says_little = is_only_a_name || self.exit.is_some_and(|exit| exit.to_string() == line);
        match result.output.as_deref().map(plain).as_deref().and_then(likely_message) {
            Some(message) if says_little && message != line => {
                shortened(&format!("{line}: {message}"), LONGEST_SUMMARY).into_owned()
            }
            _ => shortened(line, LONGEST_SUMMARY).into_owned(),
        }
    }
}

/// The message of Rust's panic or of a Go test, or else the last line.
fn likely_message(output: &str) -> Option<&str> {
    let mut lines = output.lines().map(str::trim).filter(|line| !line.is_empty());
    let of_panic = lines.clone().skip_while(|line| !line.contains(" panicked at ")).nth(1);
    let of_go = lines.clone().find(|line| line.starts_with("panic: ") || line.contains("_test.go:"));
    of_panic.or(of_go).or(lines.next_back())
}

impl TriedTest {
    pub fn status(&self) -> Status {
        self.last.result.status
    }

    pub fn has_failed_once(&self) -> bool {
        self.earlier.iter().chain([&self.last]).any(|attempt| attempt.result.status.is_failure())
    }

    /// Whether it has both passed and failed.
    pub fn is_flaky(&self) -> bool {
        self.status() == Status::Pass && self.has_failed_once()
    }
}
