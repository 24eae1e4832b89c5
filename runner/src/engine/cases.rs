//! Gives each case of a test what the guards found while it ran. No I/O.

use std::collections::BTreeMap;

use crate::base::paths::AnyPath;
use crate::model::{CaseOutcome, Status, TestOutcome, Violation};

/// `test` has been judged. Each violation and each written file comes with the progress at which it was seen.
pub fn judge_cases(
    test: &TestOutcome,
    mut cases: Vec<CaseOutcome>,
    by_progress: Vec<(u64, Violation)>,
    written_at: &BTreeMap<AnyPath, u64>,
) -> Vec<CaseOutcome> {
    let mut litter = BTreeMap::<u64, Vec<AnyPath>>::new();
    for violation in &test.violations {
        if let Violation::Litter(files) = violation {
            let dated = files.iter().filter_map(|file| Some((*written_at.get(file)?, file.clone())));
            dated.for_each(|(at, file)| litter.entry(at).or_default().push(file));
        }
    }
    // Those that ran come first, in their order.
    let started = cases.iter().take_while(|case| !case.span.is_empty()).count();
    for (at, violation) in
        by_progress.into_iter().chain(litter.into_iter().map(|(at, it)| (at, Violation::Litter(it))))
    {
        let place = cases[..started].partition_point(|case| case.span.end <= at);
        if let Some(case) = cases.get_mut(place).filter(|case| case.span.contains(&at)) {
            case.status = Status::Tripped;
            case.violations.push(violation);
        }
    }
    let was_ended = matches!(test.status, Status::Timeout | Status::Cancelled);
    for case in cases.iter_mut().filter(|case| was_ended && case.is_unended() && case.violations.is_empty()) {
        case.status = test.status;
    }
    cases
}
