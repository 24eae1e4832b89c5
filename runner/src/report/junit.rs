//! The report as JUnit XML: a suite for each family, and one for what fails the run beside its tests.

use std::collections::BTreeMap;
use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::{Report, TestResult, digest};
use crate::base::error::{Context, Result};
use crate::base::text;
use crate::model::Status;

/// No family can have this name.
const RUN_SUITE: &str = "(tripline)";

pub fn render(report: &Report) -> Result<String> {
    let mut families: BTreeMap<&str, Vec<&TestResult>> = BTreeMap::new();
    report.tests.iter().for_each(|test| families.entry(&test.family).or_default().push(test));

    let mut junit = quick_junit::Report::new("tripline");
    junit.set_time(Duration::from_millis(digest::duration_ms(report)));
    for (family, tests) in families {
        let mut suite = TestSuite::new(&*text::one_line(family));
        suite.set_time(
            tests
                .iter()
                .map(|test| Duration::from_millis(test.duration_ms))
                .fold(Duration::ZERO, Duration::saturating_add),
        );
        for test in tests {
            suite.add_test_cases(test.cases_as_tests().map(|case| test_case(&case)));
            suite.add_test_cases(says_more_than_its_cases(test).then(|| test_case(test)));
        }
        junit.add_test_suite(suite);
    }
    let failures = digest::run_failures(report);
    if !failures.is_empty() {
        let mut suite = TestSuite::new(RUN_SUITE);
        for (index, (title, detail)) in failures.iter().enumerate() {
            // Numbered, since readers of JUnit fold cases that share a name.
            let name = format!("{}: {title}", index + 1);
            let mut case = TestCase::new(name, non_success(NonSuccessKind::Failure, "run", detail));
            case.set_classname(RUN_SUITE);
            suite.add_test_case(case);
        }
        junit.add_test_suite(suite);
    }
    junit.to_string().context(|| "cannot make the JUnit report")
}

fn says_more_than_its_cases(test: &TestResult) -> bool {
    let is_red = |status: Status| status.is_failure() || status == Status::Cancelled;
    let guards_of_cases = || test.cases.iter().flat_map(|case| &case.findings).map(|finding| finding.guard);
    test.cases.is_empty()
        || test.attempts > 1
        || (is_red(test.status) && !test.cases.iter().any(|case| is_red(case.status)))
        || test.findings.iter().any(|finding| !guards_of_cases().any(|guard| guard == finding.guard))
}

fn test_case(test: &TestResult) -> TestCase {
    let failed =
        |kind| non_success(kind, &digest::outcome(test).1.to_lowercase(), &digest::failure_text(test));
    let mut status = match test.status {
        Status::Pass => TestCaseStatus::success(),
        Status::Skip | Status::Cached => {
            let mut status = TestCaseStatus::skipped();
            if test.status == Status::Cached {
                status.set_type("cached");
            }
            if let Some(reason) = &test.reason {
                status.set_message(&*text::one_line(reason));
            }
            status
        }
        Status::Fail | Status::Timeout | Status::Tripped => failed(NonSuccessKind::Failure),
        // Most readers show a skip as green.
        Status::Cancelled => failed(NonSuccessKind::Error),
    };
    status.add_reruns(reruns(test));
    let mut case = TestCase::new(&*text::one_line(&test.id), status);
    case.set_classname(&*text::one_line(&test.family)).set_time(Duration::from_millis(test.duration_ms));
    if let Some(output) = &test.output {
        case.set_system_out(xml_text(output));
    }
    let skips = test.partial_skips.iter().map(|reason| format!("skipped: {reason}\n"));
    let remarks: String = skips.chain(test.notes.iter().map(|note| format!("note: {note}\n"))).collect();
    if !remarks.is_empty() {
        case.set_system_err(xml_text(&remarks));
    }
    case
}

/// One for each attempt before the last. A report of the first release has only their number.
fn reruns(test: &TestResult) -> impl Iterator<Item = TestRerun> {
    let count = test.earlier_attempts.len().max(test.is_flaky().into());
    (0..count).map(|at| {
        let mut rerun = TestRerun::new(NonSuccessKind::Failure);
        if test.is_flaky() {
            rerun.set_type("flaky").set_message(format!("passed on attempt {}", test.attempts));
        } else {
            rerun.set_type("retried").set_message(format!("attempt {} of {}", at + 1, test.attempts));
        }
        if let Some(attempt) = test.earlier_attempts.get(at) {
            rerun.set_time(Duration::from_millis(attempt.duration_ms));
            rerun.description = attempt.reason.as_deref().map(|reason| xml_text(reason).into());
            rerun.system_out = attempt.output.as_deref().map(|output| xml_text(output).into());
        }
        rerun
    })
}

fn non_success(kind: NonSuccessKind, ty: &str, detail: &str) -> TestCaseStatus {
    let detail = xml_text(detail);
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(ty).set_message(detail.lines().next().unwrap_or_default()).set_description(&detail);
    status
}

/// quick-junit drops tabs, which would join the words around them.
fn xml_text(said: &str) -> String {
    text::plain(said).replace('\t', "    ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn everything_that_fails_the_run_is_a_failure() {
        let xml = render(&samples::eventful()).unwrap();
        for (element, count) in [("<testcase ", 9), ("<failure ", 5), ("<skipped ", 2), ("<flakyFailure ", 1)]
        {
            assert_eq!(xml.matches(element).count(), count, "{element} in {xml}");
        }
        for said in [
            "~/.zshrc changed",
            "signal guard stayed silent",
            "lane is required",
            "keep TMUX_TMPDIR",
            "no jq",
        ] {
            assert!(xml.contains(said), "{said} in {xml}");
        }
    }

    #[test]
    fn a_cancelled_test_is_not_green() {
        let report =
            Report { tests: vec![TestResult::new("a", "unit", Status::Cancelled)], ..Report::default() };
        assert!(render(&report).unwrap().contains("<error "));
    }

    #[test]
    fn holds_no_markup_of_tests_and_nothing_that_xml_forbids() {
        let xml = render(&samples::hostile()).unwrap();
        assert!(xml.contains("&lt;script&gt;boom()") && !xml.contains("<script") && !xml.contains("]]>"));
        assert!(!xml.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{ffff}'));
    }
}
