//! The skips that fail a run: those in a required lane, and those that `--fail-on-gate-skip` names.

use std::collections::HashSet;

use super::{Problem, Report, TestResult};
use crate::base::error::exit;
use crate::base::text::counted;
use crate::model::Status;

/// Gives one problem for each of the two rules that a skip breaks. A test that its author ignores breaks neither.
///
/// - `required` names the families of required lanes.
/// - `prefixes` are the texts of `--fail-on-gate-skip`. They are matched against the reasons as the user sees them.
/// - `files` has the ids of the tests whose skipped parts are whole tests of their own.
pub fn forbidden_skips(
    report: &Report,
    required: &[&str],
    prefixes: &[String],
    files: &HashSet<&str>,
) -> Vec<Problem> {
    let mut in_required_lane = Vec::new();
    let mut under_flag = Vec::new();
    for test in report.tests.iter().filter(|test| !test.ignored) {
        let skipped_a_whole_test = test.status == Status::Skip
            || (!test.partial_skips.is_empty() && files.contains(test.id.as_str()));
        if skipped_a_whole_test && required.contains(&test.family.as_str()) {
            in_required_lane.push(test);
        }
        // With a text, any skipped part counts: that is how a script says that a tool it needs is missing.
        let matches = |prefix: &String| match prefix.as_str() {
            "" => skipped_a_whole_test,
            prefix => reasons(test).any(|reason| reason.starts_with(prefix)),
        };
        if prefixes.iter().any(matches) {
            under_flag.push(test);
        }
    }
    let mut problems = Vec::new();
    problems.extend(problem(&in_required_lane, "in a required lane"));
    problems.extend(problem(&under_flag, "under --fail-on-gate-skip"));
    problems
}

/// Says that these tests skipped against a rule, unless there are none.
fn problem(skipped: &[&TestResult], rule: &str) -> Option<Problem> {
    let first = skipped.first()?;
    let count = counted(skipped.len(), "test", "tests");
    let is_partly = skipped.iter().any(|test| test.status != Status::Skip);
    let extent = if is_partly { ", wholly or in part," } else { "" };
    let reason = reasons(first).next().map_or("", String::as_str);
    Some(Problem {
        exit_code: exit::FAILED,
        detail: format!("{count} skipped{extent} {rule}, such as {}: {reason}", first.id),
    })
}

/// Why the test, or each part of it, skipped.
fn reasons(test: &TestResult) -> impl Iterator<Item = &String> {
    let whole = if test.status == Status::Skip { test.reason.as_ref() } else { None };
    whole.into_iter().chain(&test.partial_skips)
}
