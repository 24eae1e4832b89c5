//! The one rule for a test that did not run to its end, though its exit status found no fault.

use crate::model::Verdict;

/// What a reader gives in place of a verdict. It says how far the test came, and leaves the judging to this file.
#[derive(Debug)]
pub enum UnfinishedTest {
    /// Its runner never started it.
    NotRun { why: &'static str },
    /// Its runner's results are missing, or are not those that it announced.
    ResultsMissing { why: String, failing_lines: Vec<String> },
    /// It started, and then ended its runner's process with success.
    ExitedFromInside,
}

impl UnfinishedTest {
    pub fn results_missing(why: &str) -> Self {
        Self::ResultsMissing { why: why.to_owned(), failing_lines: Vec::new() }
    }

    /// It fails, since nothing shows that it passed.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::NotRun { why } => Verdict::failure(format_args!("did not run: {why}")),
            Self::ResultsMissing { why, failing_lines } => Verdict::Fail { reason: why, failing_lines },
            Self::ExitedFromInside => Verdict::ExitedEarly,
        }
    }
}
