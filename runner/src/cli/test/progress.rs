//! Follows a run of `tripline test` as it goes: shows its events, and stores its failures.
//!
//! The end of a run stores them all again. Storing them earlier keeps `--rerun-failed` and `--cached` from passing
//! over a test that failed in a run which was then killed.

use std::time::Instant;

use crate::base::host::Host;
use crate::cli::terminal_loan::TerminalLoan;
use crate::config::Registry;
use crate::engine::{Event, Reporter};
use crate::model::Status;
use crate::project::caching;
use crate::report::{Terminal, TestResult};
use crate::select::{RecordedResults, RecordedTest, SavePace, last_run};

pub struct RunFollower<'a, 'w> {
    host: &'a Host,
    registry: &'a Registry,
    terminal: &'a mut Terminal<'w>,
    /// Under `--debug`, the terminal is lent to the test.
    pub loan: Option<TerminalLoan>,
    /// A run with the cache updates that by itself.
    pub has_cache: bool,
    unsaved_failures: Vec<TestResult>,
    pace: SavePace,
}

impl<'a, 'w> RunFollower<'a, 'w> {
    pub fn new(host: &'a Host, registry: &'a Registry, terminal: &'a mut Terminal<'w>) -> Self {
        let pace = SavePace::at_once();
        Self { host, registry, terminal, loan: None, has_cache: false, unsaved_failures: Vec::new(), pace }
    }
}

impl Reporter for RunFollower<'_, '_> {
    fn report(&mut self, event: Event<'_>) {
        // The terminal must be taken back from the test before anything is printed to it.
        if let Some(loan) = &self.loan
            && let Event::TestFinished(test) | Event::TestRetried { attempt: test } = event
        {
            loan.end(Some(test));
        }
        self.terminal.report(event);
        if let Event::TestFinished(test) = event
            && matches!(test.status, Status::Fail | Status::Timeout | Status::Tripped)
        {
            self.unsaved_failures.push(self.terminal.wording.test(test));
        }
    }

    fn notice(&mut self, line: &str) {
        self.terminal.notice(line);
    }

    fn before_waiting(&mut self) {
        if self.unsaved_failures.is_empty() || !self.pace.is_due() {
            return;
        }
        let began = Instant::now();
        let failures = std::mem::take(&mut self.unsaved_failures);
        let mut results = RecordedResults::default();
        for test in &failures {
            results.tests.push(RecordedTest {
                id: &test.id,
                family: &test.family,
                status: test.status,
                duration_ms: test.duration_ms,
                is_ignored: false,
            });
        }
        last_run::save(self.registry, self.host, &results);
        if !self.has_cache {
            // The end of the run tries again, and reports an error.
            let _ = caching::forget_failures(self.host, self.registry, &failures);
        }
        self.pace = SavePace::after(began);
    }
}
