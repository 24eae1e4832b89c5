//! The one rule for a test that did not run to its end, though its exit status found no fault.

use crate::model::Verdict;

/// What a reader returns in place of a verdict: how far the test came.
#[derive(Debug)]
pub enum UnfinishedTest {
    /// The runner never started the test.
    NotRun { why: &'static str },
    /// The runner's results are missing, or are not those that the runner announced.
    ResultsMissing { why: String, failing_lines: Vec<String> },
    /// The test started, and then ended its runner's process with success.
    ExitedFromInside,
}

impl UnfinishedTest {
    pub fn results_missing(why: &str) -> Self {
        Self::ResultsMissing { why: why.to_owned(), failing_lines: Vec::new() }
    }

    /// An unfinished test always fails, since nothing shows that it passed.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::NotRun { why } => Verdict::failure(format_args!("did not run: {why}")),
            Self::ResultsMissing { why, failing_lines } => Verdict::Fail { reason: why, failing_lines },
            Self::ExitedFromInside => Verdict::ExitedEarly,
        }
    }
}
