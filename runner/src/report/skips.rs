//! The skips that fail a run: those in a required lane, those that `--fail-on-gate-skip` names, those that tripline has
//! caused by withholding a variable, and those that leave nothing tested.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Problem, Report, TestResult};
use crate::base::error::exit;
use crate::base::text::{counted, some_of};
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

/// A problem if the run would pass, though every one of its tests skipped.
pub fn nothing_tested(report: &Report) -> Option<Problem> {
    let have_all_skipped =
        !report.tests.is_empty() && report.tests.iter().all(|test| test.status == Status::Skip);
    if !have_all_skipped || report.exit_code() != exit::PASSED {
        return None;
    }
    Some(Problem { exit_code: exit::NO_TESTS, detail: "every test skipped".to_owned() })
}

/// One problem for each family and variable, if a test skipped with a reason that names the variable as a whole word.
/// `is_withheld` is given the test and the word.
pub fn skips_for_withheld_variables(
    report: &Report,
    is_withheld: impl Fn(&TestResult, &str) -> bool,
) -> Vec<Problem> {
    let mut skipped: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
    // The reason of a test that never started is tripline's own.
    for test in report.tests.iter().filter(|test| test.placement.is_some()) {
        let words: BTreeSet<&str> = reasons(test)
            .flat_map(|reason| reason.split(|c: char| !c.is_alphanumeric() && c != '_'))
            .collect();
        for word in words {
            if is_withheld(test, word) {
                skipped.entry((&test.family, word)).or_default().push(&test.id);
            }
        }
    }
    let mut problems = Vec::new();
    for ((family, name), ids) in skipped {
        let ids = some_of(ids, 3);
        let detail = format!(
            "{ids} skipped for want of {name}, which you have set and tripline withheld; in family `{family}`, \
             pass it with `env.pass = [\"{name}\"]`, or accept the skip with `env.pass = [\"!{name}\"]`"
        );
        problems.push(Problem { exit_code: exit::FAILED, detail });
    }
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
    // `partial_skips` has only the first few.
    let skipped_cases =
        test.cases.iter().filter(|case| case.status == Status::Skip && !test.cases_are_checks);
    let of_cases = skipped_cases.filter_map(|case| case.reason.as_ref()).filter(|reason| *reason != "todo");
    whole.into_iter().chain(&test.partial_skips).chain(of_cases)
}
