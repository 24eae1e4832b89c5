//! The skips that fail a run.

use super::{Problem, Report, TestResult};
use crate::base::error::exit;
use crate::base::text::counted;
use crate::model::Status;

/// `required` names the families of required lanes. `prefixes` are the user's own, from `--fail-on-gate-skip`, and
/// are matched against the reasons as the user sees them.
pub fn forbidden_skips(report: &Report, required: &[&str], prefixes: &[String]) -> Vec<Problem> {
    // With a text, a skipped part counts too: that is how a script says that a tool it needs is missing.
    let matches = |test: &TestResult, prefix: &String| {
        let has_prefix = |reason: &String| reason.starts_with(prefix.as_str());
        (test.status == Status::Skip && test.reason.iter().any(has_prefix))
            || (!prefix.is_empty() && test.partial_skips.iter().any(has_prefix))
    };
    let problem = |because: &str, is_forbidden: &dyn Fn(&TestResult) -> bool| {
        let skipped: Vec<&TestResult> =
            report.tests.iter().filter(|test| !test.ignored && is_forbidden(test)).collect();
        let first = skipped.first()?;
        let count = counted(skipped.len(), "test", "tests");
        let reason = first.reason.as_ref().or(first.partial_skips.first()).map_or("", String::as_str);
        Some(Problem {
            exit_code: exit::FAILED,
            detail: format!("{count} skipped {because}, such as {}: {reason}", first.id),
        })
    };
    let in_lane = problem("in a required lane", &|test| {
        test.status == Status::Skip && required.contains(&&*test.family)
    });
    let by_flag =
        problem("under --fail-on-gate-skip", &|test| prefixes.iter().any(|prefix| matches(test, prefix)));
    in_lane.into_iter().chain(by_flag).collect()
}
