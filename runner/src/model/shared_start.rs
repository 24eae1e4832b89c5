//! Shared starts: one start of a runner that runs several tests, and gives the results of each.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CaseOutcome, Invocation, OutputFormat, TestCase, Verdict};

/// Starts any of a family's tests together.
pub trait SharedStart: std::fmt::Debug + Send + Sync {
    /// The reader of the format gives [`SharedResults`].
    fn command(&self, tests: &[&TestCase]) -> (Invocation, OutputFormat);
}

/// What a shared start gives if it has run to its end, and each of its failures belongs to one of its tests.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum SharedResults {
    /// A test that the runner did not get to has none.
    Shares(Vec<TestShare>),
    /// No result counts, since one test may have seen what another put there.
    ChangedHome,
}

/// One test's part of the results.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TestShare {
    /// The test's place among those that [`SharedStart::command`] was given.
    pub number: usize,
    pub verdict: Verdict,
    pub cases: Vec<CaseOutcome>,
    pub duration: Duration,
    /// If this is empty, the output of the whole start stands for it.
    pub output: String,
}
