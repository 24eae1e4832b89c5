//! Gives each case of a test what the guards found while it ran. No I/O.

use std::collections::BTreeMap;

use crate::base::paths::AnyPath;
use crate::model::{CaseOutcome, Status, TestOutcome, Violation};

/// Marks the cases that tripped a guard, or that were cut short with their test. `test` has been judged already.
///
/// A test's *progress* is the length of its results file, and each case spans a range of that. Each violation and
/// each written file comes with the progress at which it was seen.
pub fn judge_cases(
    test: &TestOutcome,
    mut cases: Vec<CaseOutcome>,
    mut by_progress: Vec<(u64, Violation)>,
    written_at: &BTreeMap<AnyPath, u64>,
) -> Vec<CaseOutcome> {
    for (progress, files) in litter_by_progress(test, written_at) {
        by_progress.push((progress, Violation::Litter(files)));
    }
    // The cases that ran come first, in their order.
    let started = cases.iter().take_while(|case| !case.span.is_empty()).count();
    for (progress, violation) in by_progress {
        let place = cases[..started].partition_point(|case| case.span.end <= progress);
        if let Some(case) = cases.get_mut(place)
            && case.span.contains(&progress)
        {
            case.status = Status::Tripped;
            case.violations.push(violation);
        }
    }
    if matches!(test.status, Status::Timeout | Status::Cancelled) {
        for case in &mut cases {
            if case.is_unfinished() && case.violations.is_empty() {
                case.status = test.status;
            }
        }
    }
    cases
}

fn litter_by_progress(
    test: &TestOutcome,
    written_at: &BTreeMap<AnyPath, u64>,
) -> BTreeMap<u64, Vec<AnyPath>> {
    let mut litter = BTreeMap::<u64, Vec<AnyPath>>::new();
    for violation in &test.violations {
        let Violation::Litter(files) = violation else { continue };
        for file in files {
            if let Some(progress) = written_at.get(file) {
                litter.entry(*progress).or_default().push(file.clone());
            }
        }
    }
    litter
}
