//! `--repeat`: a test runs again for as long as it passes. No I/O.

use std::collections::HashMap;

use super::schedule::JobNumber;
use crate::model::{Cancellation, Reason, Status, TestNote, TestOutcome};

pub struct Repeats {
    runs: u32,
    /// Of the tests that are to run again: how often they have passed, and with what to say.
    passed: HashMap<JobNumber, (u32, TestOutcome)>,
}

impl Repeats {
    pub fn new(runs: u32) -> Self {
        Self { runs, passed: HashMap::new() }
    }

    pub fn has_begun(&self, number: JobNumber) -> bool {
        self.passed.contains_key(&number)
    }

    /// Takes one run's outcome, and gives the test's unless it is to run again.
    pub fn take(
        &mut self,
        number: JobNumber,
        mut test: TestOutcome,
        cancellation: Option<&Cancellation>,
    ) -> Option<TestOutcome> {
        let mut run = 1;
        if let Some((passes, mut earlier)) = self.passed.remove(&number) {
            run += passes;
            // It has run, and so is no skip.
            if let (Status::Skip, Some(Reason::Reported(why))) = (test.status, &test.reason) {
                test.partial_skips.push(why.clone());
                (test.status, test.reason) = (Status::Pass, None);
            }
            earlier.partial_skips.retain(|reason| !test.partial_skips.contains(reason));
            test.partial_skips.extend(earlier.partial_skips);
            earlier.notes.retain(|note| !test.notes.contains(note));
            test.notes.extend(earlier.notes);
            test.earlier_attempts.splice(..0, earlier.earlier_attempts);
        }
        match (test.status, cancellation) {
            (Status::Pass, _) if run == self.runs => {}
            (Status::Pass, None) => {
                self.passed.insert(number, (run, test));
                return None;
            }
            (Status::Pass, Some(why)) => {
                (test.status, test.reason) = (Status::Cancelled, Some(Reason::Cancelled(why.clone())))
            }
            (Status::Skip, _) => {}
            _ => test.notes.extend((self.runs > 1).then_some(TestNote::InRun { run, of: self.runs })),
        }
        Some(test)
    }
}
