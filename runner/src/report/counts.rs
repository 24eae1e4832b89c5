//! How many tests ended in each way, and the sentence that says so.

use std::fmt::{self, Display};

use super::{Report, TestResult};
use crate::base::text::counted;
use crate::model::Status;

/// Each test counts under its status, or as `quarantined` if it failed there.
/// The four counts after `passed` count some of those again.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    pub passed: usize,
    pub flaky: usize,
    pub partly_skipped: usize,
    pub xfailed: usize,
    pub xpassed: usize,
    pub failed: usize,
    pub timed_out: usize,
    pub quarantined: usize,
    pub tripped: usize,
    pub skipped: usize,
    pub cancelled: usize,
    pub cached: usize,
}

impl Counts {
    pub fn of(report: &Report) -> Self {
        let mut counts = Self::default();
        for test in &report.tests {
            counts.add(test);
        }
        counts
    }

    /// Counts the cases within tests. Returns `None` if no test has cases.
    pub fn of_cases(report: &Report) -> Option<Self> {
        if report.tests.iter().all(|test| test.cases.is_empty()) {
            return None;
        }
        let mut counts = Self::default();
        for case in report.tests.iter().flat_map(TestResult::cases_as_tests) {
            counts.add(&case);
        }
        Some(counts)
    }

    pub fn add(&mut self, test: &TestResult) {
        match test.status {
            _ if test.is_quarantined_failure() => self.quarantined += 1,
            Status::Pass => self.passed += 1,
            Status::Fail => self.failed += 1,
            Status::Timeout => self.timed_out += 1,
            Status::Tripped => self.tripped += 1,
            Status::Skip => self.skipped += 1,
            Status::Cancelled => self.cancelled += 1,
            Status::Cached => self.cached += 1,
        }
        if test.is_flaky() {
            self.flaky += 1;
        }
        if test.status == Status::Pass && !test.partial_skips.is_empty() {
            self.partly_skipped += 1;
        }
        match &test.xfail {
            Some(xfail) if xfail.passed => self.xpassed += 1,
            Some(_) => self.xfailed += 1,
            None => {}
        }
    }

    /// The number of tests that ran to their end.
    pub fn finished(&self) -> usize {
        self.passed + self.failed + self.timed_out + self.quarantined + self.tripped
    }
}

/// For example: "4 tests run: 2 passed (1 flaky), 2 failed; 1 skipped".
impl Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.finished() {
            0 => write!(f, "no test ran")?,
            finished => write!(f, "{} run: {} passed", counted(finished, "test", "tests"), self.passed)?,
        }
        let of_passed = [
            (self.flaky, "flaky"),
            (self.partly_skipped, "partly skipped"),
            (self.xfailed, "xfailed"),
            (self.xpassed, "xpassed"),
        ];
        if let Some(of_passed) = nonzero(&of_passed) {
            write!(f, " ({of_passed})")?;
        }
        let others = [
            (self.failed, "failed"),
            (self.timed_out, "timed out"),
            (self.tripped, "tripped"),
            (self.quarantined, "failed in quarantine"),
            (self.cached, "cached"),
        ];
        if let Some(others) = nonzero(&others) {
            write!(f, ", {others}")?;
        }
        if let Some(not_run) = nonzero(&[(self.skipped, "skipped"), (self.cancelled, "cancelled")]) {
            write!(f, "; {not_run}")?;
        }
        Ok(())
    }
}

/// Lists the counts that are not zero, as in "1 failed, 2 tripped".
fn nonzero(counts: &[(usize, &str)]) -> Option<String> {
    let mut parts = Vec::new();
    for (count, what) in counts {
        if *count > 0 {
            parts.push(format!("{count} {what}"));
        }
    }
    if parts.is_empty() { None } else { Some(parts.join(", ")) }
}
