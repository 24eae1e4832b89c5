//! How a test ended.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CaseOutcome, Exit, Reason, Status, TestId, TestNote, Violation};
use crate::base::paths::AnyPath;

#[derive(Debug, Clone, PartialEq)]
pub struct TestOutcome {
    pub id: TestId,
    pub family: String,
    pub status: Status,
    pub reason: Option<Reason>,
    /// Only what fails the test.
    pub violations: Vec<Violation>,
    pub notes: Vec<TestNote>,
    /// A skip that the test's author asked for.
    pub is_ignored: bool,
    pub partial_skips: Vec<String>,
    pub failing_lines: Vec<String>,
    pub output: Option<String>,
    pub duration: Duration,
    /// The first one first. None of them has earlier ones of its own.
    pub earlier_attempts: Vec<TestOutcome>,
    pub exit: Option<Exit>,
    pub kept_sandbox: Option<PathBuf>,
    /// The slot, and how long after the run's start, if the test started.
    pub started: Option<(usize, Duration)>,
    /// Only where the run asked for them.
    pub touches: Vec<(Resource, Touch)>,
    pub cases: Vec<CaseOutcome>,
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
            partial_skips: Vec::new(),
            failing_lines: Vec::new(),
            output: None,
            duration: Duration::ZERO,
            earlier_attempts: Vec::new(),
            exit: None,
            kept_sandbox: None,
            started: None,
            touches: Vec::new(),
            cases: Vec::new(),
        }
    }
}

/// Something that other tests can reach too.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Resource {
    Path(AnyPath),
    /// With its leading `@`.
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
