//! The report as JUnit XML: a suite for each family, and one for what fails the run beside its tests.

use std::collections::BTreeMap;
use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::{Report, TestResult, Warning, phrases, quarantine};
use crate::base::error::{Context, Result};
use crate::base::text;
use crate::model::Status;

/// The name of the suite for what fails the run beside its tests. No family can have it.
pub const RUN_SUITE: &str = "(tripline)";

pub fn render(report: &Report) -> Result<String> {
    let mut families: BTreeMap<&str, Vec<&TestResult>> = BTreeMap::new();
    for test in &report.tests {
        families.entry(&test.family).or_default().push(test);
    }
    let mut junit = quick_junit::Report::new("tripline");
    junit.set_time(Duration::from_millis(phrases::duration_ms(report)));
    for (family, tests) in families {
        junit.add_test_suite(family_suite(family, &tests));
    }
    let failures = phrases::run_failures(report);
    if !failures.is_empty() || !report.warnings.is_empty() {
        let mut suite = run_suite(&failures);
        if !report.warnings.is_empty() {
            suite.set_system_err(xml_text(&warning_lines(&report.warnings)));
        }
        junit.add_test_suite(suite);
    }
    junit.to_string().context(|| "cannot make the JUnit report")
}

fn family_suite(family: &str, tests: &[&TestResult]) -> TestSuite {
    let mut suite = TestSuite::new(&*text::one_line(family));
    let mut time = Duration::ZERO;
    for test in tests {
        time = time.saturating_add(Duration::from_millis(test.duration_ms));
        for case in test.cases_as_tests() {
            suite.add_test_case(test_case(&case));
        }
        let has_more_to_show = test.attempts > 1
            || !test.warnings.is_empty()
            || !test.screens.is_empty()
            || quarantine::has_recovered(test);
        if has_more_to_show || says_more_than_its_cases(test) {
            suite.add_test_case(test_case(test));
        }
    }
    suite.set_time(time);
    suite
}

fn run_suite(failures: &[(String, String)]) -> TestSuite {
    let mut suite = TestSuite::new(RUN_SUITE);
    for (index, (title, detail)) in failures.iter().enumerate() {
        // The names are numbered, since readers of JUnit fold cases that share a name.
        let name = format!("{}: {title}", index + 1);
        let mut case = TestCase::new(name, non_success(NonSuccessKind::Failure, "run", detail));
        case.set_classname(RUN_SUITE);
        suite.add_test_case(case);
    }
    suite
}

/// Whether a test needs an entry beside those of its cases, because they do not show all that happened to it.
pub fn says_more_than_its_cases(test: &TestResult) -> bool {
    let is_red = |status: Status| status.is_failure() || status == Status::Cancelled;
    let a_case_tripped =
        |guard| test.cases.iter().flat_map(|case| &case.findings).any(|finding| finding.guard == guard);
    test.cases.is_empty()
        || test.cases_are_checks
        || test.against.is_some()
        || (is_red(test.status) && !test.cases.iter().any(|case| is_red(case.status)))
        || test.findings.iter().any(|finding| !a_case_tripped(finding.guard))
}

fn test_case(test: &TestResult) -> TestCase {
    let failed =
        |kind| non_success(kind, &phrases::outcome_word(test).to_lowercase(), &phrases::failure_text(test));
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
        // JUnit has no word for a failure that is excused. As a skip it is neither red nor a pass.
        _ if test.is_quarantined_failure() => {
            let text = xml_text(&phrases::failure_text(test));
            let mut status = TestCaseStatus::skipped();
            status
                .set_type("quarantined")
                .set_message(text.lines().next().unwrap_or_default())
                .set_description(&text);
            status
        }
        Status::Fail | Status::Timeout | Status::Tripped => failed(NonSuccessKind::Failure),
        // A cancelled test is an error and not a skip, since most readers show a skip as green.
        Status::Cancelled => failed(NonSuccessKind::Error),
    };
    status.add_reruns(reruns(test));
    let mut case = TestCase::new(&*text::one_line(&test.id), status);
    case.set_classname(&*text::one_line(&test.family)).set_time(Duration::from_millis(test.duration_ms));
    if let Some(output) = &test.output {
        case.set_system_out(xml_text(output));
    }
    let mut remarks = String::new();
    if let Some(outcome) = test.against {
        remarks += &format!("against the base: {}\n", outcome.name());
    }
    if let Some(remark) = quarantine::remark(test) {
        remarks += &format!("quarantine: {remark}\n");
    }
    for reason in &test.partial_skips {
        remarks += &format!("skipped: {reason}\n");
    }
    for note in &test.notes {
        remarks += &format!("note: {note}\n");
    }
    if let Some(xfail) = &test.xfail {
        remarks += &format!("{}: {}\n", xfail.word(), xfail.reason_in_words());
    }
    remarks += &warning_lines(&test.warnings);
    for screen in &test.screens {
        remarks += &format!("screen: {}\n{}\n", screen.title(), screen.text);
    }
    if !remarks.is_empty() {
        case.set_system_err(xml_text(&remarks));
    }
    case
}

fn warning_lines(warnings: &[Warning]) -> String {
    let mut lines = String::new();
    for warning in warnings {
        lines += &format!("warning: {warning}\n");
    }
    lines
}

/// One entry for each attempt before the last.
///
/// A report of the first release has only the number of attempts, and a flaky test of such a report gets one entry.
fn reruns(test: &TestResult) -> impl Iterator<Item = TestRerun> {
    let count = test.earlier_attempts.len().max(test.is_flaky().into());
    (0..count).map(|index| {
        let mut rerun = TestRerun::new(NonSuccessKind::Failure);
        if test.is_flaky() {
            rerun.set_type("flaky").set_message(format!("passed on attempt {}", test.attempts));
        } else {
            rerun.set_type("retried").set_message(format!("attempt {} of {}", index + 1, test.attempts));
        }
        if let Some(attempt) = test.earlier_attempts.get(index) {
            rerun.set_time(Duration::from_millis(attempt.duration_ms));
            rerun.description = attempt.reason.as_deref().map(|reason| xml_text(reason).into());
            rerun.system_out = attempt.output.as_deref().map(|output| xml_text(output).into());
        }
        rerun
    })
}

fn non_success(kind: NonSuccessKind, type_name: &str, detail: &str) -> TestCaseStatus {
    let detail = xml_text(detail);
    let mut status = TestCaseStatus::non_success(kind);
    status
        .set_type(type_name)
        .set_message(detail.lines().next().unwrap_or_default())
        .set_description(&detail);
    status
}

/// Makes text fit for XML. Tabs become spaces, since quick-junit would drop them and join the words around them.
fn xml_text(words: &str) -> String {
    text::plain(words).replace('\t', "    ")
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
            "pane %0\n$ sum",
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
