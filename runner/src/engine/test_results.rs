//! Keeps the final outcomes of a run's tests, and tells the reporter of them.

use super::schedule::QueueIndex;
use super::{Event, Reporter};
use crate::model::TestOutcome;

pub struct TestResults<'a> {
    pub reporter: &'a mut dyn Reporter,
    /// Has a place for each test of the run.
    outcomes: Vec<Option<TestOutcome>>,
    /// Printing takes time, so it waits until the workers have their next tests.
    unreported: Vec<QueueIndex>,
}

impl<'a> TestResults<'a> {
    pub fn new(tests: usize, reporter: &'a mut dyn Reporter) -> Self {
        Self { reporter, outcomes: vec![None; tests], unreported: Vec::new() }
    }

    pub fn add(&mut self, number: QueueIndex, outcome: TestOutcome) {
        self.outcomes[number.0] = Some(outcome);
        self.unreported.push(number);
    }

    pub fn report_finished(&mut self) {
        for number in self.unreported.drain(..) {
            if let Some(outcome) = &self.outcomes[number.0] {
                self.reporter.report(Event::TestFinished(outcome));
            }
        }
    }

    pub fn into_outcomes(self) -> Vec<TestOutcome> {
        self.outcomes.into_iter().flatten().collect()
    }
}
