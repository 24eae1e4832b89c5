//! What the results of trials say about one test. No I/O.
//!
//! In any doubt, a test that passes in the work tree is `unknown`, and one that fails there is `broken`.

use super::failure::FailureComparison;
use super::trial::{TestAttempt, TrialAnswer, TriedTest};
use crate::kinds::Kind;
use crate::model::Status;
use crate::report::{AgainstOutcome, CaseResult, TestResult};

/// An outcome, and the reason for it.
pub type Judgement = (AgainstOutcome, Option<String>);

/// The result of a test in a trial, or why it has none to rely on. `place` names the checkout, as in "on the base".
pub fn reliable_result<'a>(trial: &'a TrialAnswer, id: &str, place: &str) -> Result<&'a TriedTest, String> {
    if let Some(error) = trial.error.as_ref().or(trial.errors.get(id)) {
        return Err(format!(
            "it could not run {place}: {}",
            error.lines().next().unwrap_or_default().trim_end_matches(':')
        ));
    }
    let Some(result) = trial.tests.get(id) else { return Err(format!("there is no such test {place}")) };
    if let Some(doubt) = &result.doubt {
        return Err(format!("{place} {doubt}"));
    }
    match result.status() {
        Status::Skip => Err(format!("it skips {place}: {}", result.last.summary())),
        Status::Cancelled => Err(format!("it was cancelled {place}: {}", result.last.summary())),
        _ if result.is_flaky() => Err(format!("it is flaky {place}")),
        _ => Ok(result),
    }
}

/// For a test that fails in the work tree, after a trial of the base as it was committed.
pub fn of_failure(here: &TestAttempt, trial: &TrialAnswer, comparison: &FailureComparison) -> Judgement {
    let broken = |why: String| (AgainstOutcome::Broken, Some(why));
    let on_base = match reliable_result(trial, &here.result.id, "on the base") {
        Ok(result) => result,
        Err(doubt) => return broken(doubt),
    };
    if on_base.status() == Status::Pass {
        return broken("it passes on the base".to_owned());
    }
    if let Some(file) = &on_base.missed_file {
        return broken(format!(
            "it may fail on the base only for want of {file}; `git config --add tripline.borrow PATH` lends a file"
        ));
    }
    let first = on_base.earlier.first().unwrap_or(&on_base.last);
    match comparison.difference(here, [first, &on_base.last]) {
        Some(difference) => broken(difference),
        None => (AgainstOutcome::FailedBefore, Some(here.summary())),
    }
}

/// For a test that passes in the work tree, after a trial of the base with the change's tests. A `fixed` has yet to be
/// confirmed by [`doubt_with_whole_change`].
pub fn of_pass(here: &TestResult, trial: &TrialAnswer, kind: &dyn Kind, is_group: bool) -> Judgement {
    let unknown = |why: String| (AgainstOutcome::Unknown, Some(why));
    let on_base = match reliable_result(trial, &here.id, "on the base") {
        Ok(result) => result,
        Err(doubt) => return unknown(doubt),
    };
    if !has_reached_test(&on_base.last, here, kind, is_group) {
        unknown(format!("it does not start on the base: {}", on_base.last.summary()))
    } else if on_base.status().is_failure() {
        (AgainstOutcome::Fixed, Some(format!("on the base: {}", on_base.last.summary())))
    } else if skips_more(on_base, here) {
        unknown("it skips more of its checks on the base".to_owned())
    } else {
        (AgainstOutcome::PassesOnBase, None)
    }
}

/// Whether the attempt got as far as the test's own code.
fn has_reached_test(attempt: &TestAttempt, here: &TestResult, kind: &dyn Kind, is_group: bool) -> bool {
    let tried = &attempt.result;
    // Node reports a file that it cannot load as a check with the file's path for a name.
    let own_path = format!("/{}", here.id);
    let is_not_loaded = |line: &String| kind.is_failure_to_load(line) || line.ends_with(&own_path);
    if !attempt.has_started || tried.failing_lines.iter().any(is_not_loaded) {
        return false;
    }
    let holds_tests = is_group && !here.cases.is_empty() && !here.cases_are_checks;
    let is_own_failure =
        |case: &CaseResult| case.status.is_failure() && here.cases.iter().any(|own| own.id == case.id);
    !holds_tests || tried.status != Status::Fail || tried.cases.iter().any(is_own_failure)
}

/// Why a checkout with the whole change does not do for this test what the work tree does.
pub fn doubt_with_whole_change(here: &TestResult, trial: &TrialAnswer) -> Option<String> {
    let place = "in a checkout with the whole change";
    let result = match reliable_result(trial, &here.id, place) {
        Ok(result) => result,
        Err(doubt) => return Some(doubt),
    };
    if result.status() == Status::Pass {
        return skips_more(result, here).then(|| format!("it skips more of its checks {place}"));
    }
    Some(match &result.missed_file {
        Some(file) => format!("it also fails {place}, perhaps for want of {file}"),
        None => format!("it also fails {place}: {}", result.last.summary()),
    })
}

fn skips_more(in_checkout: &TriedTest, here: &TestResult) -> bool {
    in_checkout.last.result.partial_skips.len() > here.partial_skips.len()
}
