//! How a test ended.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CaseOutcome, Exit, PaneScreen, Reason, Status, TestDetails, TestId, TestNote, Violation};
use crate::base::paths::AnyPath;

/// All that a run knows of one test, once the guards have had their say.
#[derive(Debug, Clone, PartialEq)]
pub struct TestOutcome {
    pub id: TestId,
    pub family: String,
    pub status: Status,
    pub reason: Option<Reason>,
    /// The violations that fail the test. An expected or a forgiven one is among the notes.
    pub violations: Vec<Violation>,
    pub notes: Vec<TestNote>,
    /// Whether this is a skip that the test's author asked for.
    pub is_ignored: bool,
    /// Why the test is in quarantine, if it is.
    pub quarantine: Option<String>,
    /// The reason for each part that the test skipped.
    pub partial_skips: Vec<String>,
    pub failing_lines: Vec<String>,
    pub output: Option<String>,
    /// What its labs showed when it failed.
    pub screens: Vec<PaneScreen>,
    pub duration: Duration,
    /// The attempts before this one, oldest first. None of them has earlier attempts of its own.
    pub earlier_attempts: Vec<TestOutcome>,
    pub exit: Option<Exit>,
    pub kept_sandbox: Option<PathBuf>,
    /// The folder in which `--artifacts` has kept its files.
    pub artifacts: Option<PathBuf>,
    /// The test's slot, and how long after the run's start it began. `None` if it never started.
    pub started: Option<(usize, Duration)>,
    /// The shared resources that the test used. This is filled only where the run asks for it.
    pub touches: Vec<(Resource, Touch)>,
    pub cases: Vec<CaseOutcome>,
    /// What its runner says of it, or of each of its cases.
    pub details: Vec<TestDetails>,
}

impl TestOutcome {
    pub fn new(id: &TestId, family: &str, status: Status, reason: Option<Reason>) -> Self {
        Self {
            id: id.clone(),
            family: family.to_owned(),
            status,
            reason,
            violations: Vec::new(),
            notes: Vec::new(),
            is_ignored: false,
            quarantine: None,
            partial_skips: Vec::new(),
            failing_lines: Vec::new(),
            output: None,
            screens: Vec::new(),
            duration: Duration::ZERO,
            earlier_attempts: Vec::new(),
            exit: None,
            kept_sandbox: None,
            artifacts: None,
            started: None,
            touches: Vec::new(),
            cases: Vec::new(),
            details: Vec::new(),
        }
    }

    /// Whether it failed or timed out in quarantine, which fails no run.
    pub fn is_quarantined_failure(&self) -> bool {
        self.quarantine.is_some() && matches!(self.status, Status::Fail | Status::Timeout)
    }
}

/// Something that other tests can reach too.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Resource {
    Path(AnyPath),
    /// The name includes its leading `@`.
    AbstractSocket(String),
    Port(u16),
}

/// How a test used a [`Resource`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Touch {
    Read,
    MakeFolder,
    Change,
}
