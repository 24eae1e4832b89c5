//! Marks the outcomes of tests in quarantine. No I/O.
//!
//! The mark keeps a failure from failing the run. So it is left off a failure that may be more than the test's own.

use crate::config::Registry;
use crate::model::{Reason, Status, TestCase, TestNote, TestOutcome};

/// Sets or clears [`TestOutcome::quarantine`]. It may be called again as attempts are merged.
pub fn mark(registry: &Registry, test: &TestCase, outcome: &mut TestOutcome) {
    let Some(reason) = registry.quarantine_of(test) else { return };
    let has_failed = matches!(outcome.status, Status::Fail | Status::Timeout);
    if has_failed && outcome.notes.contains(&TestNote::BeyondQuarantine) {
        outcome.quarantine = None;
    } else if has_failed && concerns_others(registry, test, outcome) {
        outcome.quarantine = None;
        outcome.notes.push(TestNote::BeyondQuarantine);
    } else {
        outcome.quarantine = Some(reason.to_owned());
    }
}

fn concerns_others(registry: &Registry, test: &TestCase, outcome: &TestOutcome) -> bool {
    // A file that does not load hides all of its tests. With a worker, what the guards saw is lost.
    if matches!(outcome.reason, Some(Reason::NotLoaded | Reason::WorkerKilled))
        || registry.is_coverage_floor(test)
    {
        return true;
    }
    // Some runners name their cases only as they run, and `a.test.js and not upload` leaves one of those out.
    let is_covered = |id: &str| {
        registry.overrides_of(test).any(|entry| entry.quarantine.is_some() && entry.expression.matches(id))
    };
    let mut failed = outcome.cases.iter().filter(|case| case.status.is_failure());
    failed.any(|case| !is_covered(&test.id.case(&case.name)))
}
