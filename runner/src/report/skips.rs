//! The skips that fail a run.

use std::collections::HashSet;

use super::{Problem, Report, TestResult};
use crate::base::error::exit;
use crate::base::text::counted;
use crate::model::Status;

/// `required` names the families of required lanes. `prefixes` are the user's own, from `--fail-on-gate-skip`, and
/// are matched against the reasons as the user sees them. `files` are the ids whose skipped parts are whole tests.
pub fn forbidden_skips(
    report: &Report,
    required: &[&str],
    prefixes: &[String],
    files: &HashSet<&str>,
) -> Vec<Problem> {
    let has_skipped_test = |test: &TestResult| {
        test.status == Status::Skip || (!test.partial_skips.is_empty() && files.contains(&*test.id))
    };
    // With a text, any skipped part counts: that is how a script says that a tool it needs is missing.
    let matches = |test: &TestResult, prefix: &String| match prefix.as_str() {
        "" => has_skipped_test(test),
        prefix => reasons(test).any(|reason| reason.starts_with(prefix)),
    };
    let problem = |because: &str, is_forbidden: &dyn Fn(&TestResult) -> bool| {
        let skipped: Vec<&TestResult> =
            report.tests.iter().filter(|test| !test.ignored && is_forbidden(test)).collect();
        let first = skipped.first()?;
        let count = counted(skipped.len(), "test", "tests");
        let is_partly = skipped.iter().any(|test| test.status != Status::Skip);
        let extent = if is_partly { ", wholly or in part," } else { "" };
        let reason = reasons(first).next().map_or("", String::as_str);
        Some(Problem {
            exit_code: exit::FAILED,
            detail: format!("{count} skipped{extent} {because}, such as {}: {reason}", first.id),
        })
    };
    let in_lane =
        problem("in a required lane", &|test| has_skipped_test(test) && required.contains(&&*test.family));
    let by_flag =
        problem("under --fail-on-gate-skip", &|test| prefixes.iter().any(|prefix| matches(test, prefix)));
    in_lane.into_iter().chain(by_flag).collect()
}

/// Why the test, or each part of it, skipped.
fn reasons(test: &TestResult) -> impl Iterator<Item = &String> {
    let whole = if test.status == Status::Skip { test.reason.as_ref() } else { None };
    whole.into_iter().chain(&test.partial_skips)
}
