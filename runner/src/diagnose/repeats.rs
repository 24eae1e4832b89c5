//! Runs a trial more than once, since a result counts only if it comes out the same again.

use super::narrow;
use super::trial::{TrialResult, TrialRunner, Variant};
use crate::base::error::{Error, Result};
use crate::model::Status;

/// How often a verdict must come out again to be confirmed.
pub const CONFIRMATIONS: usize = 2;

/// Why the search ended early.
pub enum SearchStop {
    Flaky(Status, Status),
    Error(Error),
}

impl From<Error> for SearchStop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Changes all the `suspects` at once. If that gives a verdict of interest, returns a smallest set of them that
/// gives it too, and the verdict.
pub fn find_culprits<T: Clone>(
    trials: &mut TrialRunner,
    suspects: &[T],
    changing: impl Fn(&[T]) -> Variant,
    is_of_interest: impl Fn(Status) -> bool,
) -> Result<Option<(Vec<T>, Status)>, SearchStop> {
    if suspects.is_empty() {
        return Ok(None);
    }
    let status = trials.run(&changing(suspects))?.status;
    if !is_of_interest(status) {
        return Ok(None);
    }
    confirm(trials, &changing(suspects), status)?;
    let culprits =
        narrow::smallest(suspects, |some| trials.run(&changing(some)).map(|result| result.status == status))?;
    confirm(trials, &changing(&culprits), status)?;
    Ok(Some((culprits, status)))
}

pub fn is_pass(status: Status) -> bool {
    status == Status::Pass
}

/// Whether the test passes under a change. A pass is confirmed.
pub fn passes(trials: &mut TrialRunner, variant: &Variant) -> Result<bool, SearchStop> {
    if trials.run(variant)?.status != Status::Pass {
        return Ok(false);
    }
    confirm(trials, variant, Status::Pass)?;
    Ok(true)
}

pub fn confirm(trials: &mut TrialRunner, variant: &Variant, expected: Status) -> Result<(), SearchStop> {
    let status = repeat(trials, variant, CONFIRMATIONS)?.status;
    if status == expected { Ok(()) } else { Err(SearchStop::Flaky(expected, status)) }
}

/// Runs the test several times, and returns the first result if all end in the same way.
pub fn repeat(trials: &mut TrialRunner, variant: &Variant, times: usize) -> Result<TrialResult, SearchStop> {
    let first = trials.run(variant)?;
    for _ in 1..times {
        let status = trials.run(variant)?.status;
        if status != first.status {
            return Err(SearchStop::Flaky(first.status, status));
        }
    }
    Ok(first)
}
