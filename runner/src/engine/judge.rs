//! Turns what a worker saw into a test's result.

use std::path::PathBuf;

use super::setting::Setting;
use crate::base::text::listed;
use crate::config::{Family, Severity};
use crate::guards::{advise, checkout, is_blinded};
use crate::model::{Guard, Status, Verdict};
use crate::policy::allow_path;
use crate::report::{Finding, TestResult};
use crate::worker::protocol::{End, Outcome};

/// How many of a test's leaked processes or left files are named.
const MOST_NAMED: usize = 5;

/// `others` are the findings that the worker could not make itself.
pub fn judge(id: &str, family: &Family, outcome: &mut Outcome, others: Vec<Finding>) -> TestResult {
    let mut result = TestResult::new(id, &family.name, Status::Pass);
    result.duration_ms = outcome.duration.as_millis() as u64;
    (result.status, result.reason) = match (&outcome.end, outcome.verdict.take()) {
        (End::Exited(_), Some(Verdict::Pass { partial_skips })) => {
            result.partial_skips = partial_skips;
            (Status::Pass, None)
        }
        (End::Exited(_), Some(Verdict::Skip { reason })) => (Status::Skip, Some(reason)),
        (End::Exited(_), Some(Verdict::Fail { reason, failing_lines })) => {
            result.failing_lines = failing_lines;
            (Status::Fail, Some(reason))
        }
        (End::Exited(exit), None) => (Status::Fail, Some(exit.to_string())),
        (End::TimedOut, _) => {
            let limit = humantime::format_duration(family.timeout.unwrap_or_default());
            (Status::Timeout, Some(format!("still running after {limit}")))
        }
        (End::Cancelled, _) => (Status::Cancelled, Some("the run was stopped".to_owned())),
        (End::Broken(why), _) => (Status::Cancelled, Some(why.clone())),
        (End::NotStarted(why), _) => (Status::Fail, Some(why.clone())),
        (End::WorkerLost, _) => {
            (Status::Fail, Some("the worker that ran it, its parent process, was killed".to_owned()))
        }
    };

    result.findings = std::mem::take(&mut outcome.findings).into_iter().chain(others).collect();
    if !outcome.leaks.is_empty() {
        let detail = format!("left {} running; ended", some_of(&outcome.leaks));
        if family.leaks == Severity::Fail || family.expect_trip.contains(&Guard::Leak) {
            let help =
                advise("stop it, and wait for it, before the test ends", "`leaks = \"warn\"`", &family.name);
            result.findings.push(Finding::new(Guard::Leak, detail).help(help));
        } else {
            result.notes.push(detail);
        }
    }
    if !family.expect_trip.is_empty() {
        meet_expectations(&mut result, family, matches!(outcome.end, End::Exited(_)));
    }
    if let Some(failure) = outcome.teardown_failure.take() {
        match result.status {
            Status::Pass | Status::Skip => (result.status, result.reason) = (Status::Fail, Some(failure)),
            _ => result.notes.push(failure),
        }
    }
    if !result.findings.is_empty() {
        result.status = Status::Tripped;
    }
    let unobserved = outcome.evidence.unobserved.iter();
    result
        .notes
        .extend(unobserved.map(|who| format!("not fully observed: {who}")).chain(outcome.residue.take()));
    if result.status.is_failure() || result.status == Status::Cancelled {
        result.output = Some(std::mem::take(&mut outcome.output)).filter(|output| !output.is_empty());
    }
    result
}

/// A test that was stopped from doing something often exits with an error, which is then no failure.
fn meet_expectations(result: &mut TestResult, family: &Family, has_exited: bool) {
    let is_expected = |finding: &mut Finding| family.expect_trip.contains(&finding.guard);
    let expected: Vec<Finding> = result.findings.extract_if(.., is_expected).collect();
    result
        .notes
        .extend(expected.iter().map(|it| format!("tripped `{}` as expected: {}", it.guard, it.detail)));
    if !has_exited || (result.status == Status::Skip && expected.is_empty()) {
        return;
    }
    let silent =
        family.expect_trip.iter().filter(|guard| !expected.iter().any(|finding| finding.guard == **guard));
    result.findings.extend(silent.map(|guard| {
        Finding::new(*guard, format!("{} was expected to trip `{guard}`, which stayed silent", result.id))
            .help("if only the observer can see what it does, add `requires = [\"layer:observer\"]` to its family")
    }));
    if result.findings.is_empty() {
        (result.status, result.reason, result.failing_lines) = (Status::Pass, None, Vec::new());
    }
}

/// The finding for the files that a test left in the checkout, and those files.
pub fn litter(outcome: &Outcome, setting: &Setting, family: &Family) -> (Option<Finding>, Vec<PathBuf>) {
    let (left, policy) = (&outcome.evidence.left_in_checkout, &setting.wanted.policy);
    let Some(checkout) = policy.checkout.as_ref().filter(|_| !is_blinded(Guard::Checkout, "observer")) else {
        return (None, Vec::new());
    };
    let files = match checkout::litter(checkout, left) {
        Ok(files) => files,
        Err(error) => {
            let detail =
                format!("what the test left in the checkout could not be checked: {}", error.message());
            return (Some(Finding::new(Guard::Checkout, detail)), Vec::new());
        }
    };
    let spell = |file: &PathBuf| setting.profile.describer().redact(&policy.spell(file));
    let names: Vec<String> = files.iter().map(spell).collect();
    let finding = names.first().map(|first| {
        let detail =
            format!("left {} in the checkout, where git does not ignore it; not removed", some_of(&names));
        let advice = "write under $TMPDIR, remove the file again, or add it to .gitignore";
        Finding::new(Guard::Checkout, detail).help(advise(advice, &allow_path("write", first), &family.name))
    });
    (finding, files)
}

pub fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", listed(first), rest.len()),
        _ => listed(names),
    }
}
