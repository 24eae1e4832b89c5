//! The words for a run, a test or a finding that all formats share. Nothing here is escaped yet.

use std::collections::{BTreeMap, BTreeSet};

use super::counts::Counts;
use super::{ControlState, Finding, Report, TestResult};
use crate::base::error::exit;
use crate::base::text::listed;
use crate::model::{Exit, Status};

const MOST_CHECK_LINES: usize = 50;

/// How good a piece of news is. Each format shows that by a colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Good,
    Plain,
    Warning,
    Bad,
}

/// The run's outcome in a few words. A run in which nothing ran is not shown as passed.
pub fn verdict(report: &Report) -> (Tone, &'static str) {
    let silent = report.guards.iter().any(|guard| guard.control == ControlState::Silent);
    let counts = Counts::of(report);
    let has_failures = counts.failed + counts.timed_out > 0;
    match report.exit_code() {
        exit::PASSED if counts.finished() == 0 && counts.cached > 0 => (Tone::Plain, "No test had to run"),
        exit::PASSED if counts.finished() == 0 => (Tone::Warning, "No test ran"),
        exit::PASSED if has_failures && counts.quarantined > 0 => {
            (Tone::Warning, "Only old and quarantined failures")
        }
        exit::PASSED if counts.quarantined > 0 => (Tone::Warning, "Only quarantined failures"),
        exit::PASSED if has_failures => (Tone::Warning, "Only old failures"),
        exit::PASSED => (Tone::Good, "Passed"),
        exit::NO_TESTS => (Tone::Bad, "Nothing was tested"),
        exit::TRIPPED if counts.tripped > 0 || !report.findings.is_empty() => (Tone::Bad, "A guard tripped"),
        exit::TRIPPED if silent => (Tone::Bad, "A guard stayed silent"),
        129.. => (Tone::Bad, "Interrupted"),
        _ => (Tone::Bad, "Failed"),
    }
}

/// The word for how a test ended.
pub fn outcome(test: &TestResult) -> (Tone, &'static str) {
    match test.status {
        Status::Pass if test.is_flaky() => (Tone::Warning, "FLAKY"),
        Status::Pass => (Tone::Good, "PASS"),
        Status::Fail | Status::Timeout if test.is_quarantined_failure() => (Tone::Warning, "QUARANTINED"),
        Status::Fail => (Tone::Bad, "FAIL"),
        Status::Timeout => (Tone::Bad, "TIMEOUT"),
        Status::Tripped => (Tone::Bad, "TRIPPED"),
        Status::Skip => (Tone::Warning, "SKIP"),
        Status::Cancelled => (Tone::Warning, "CANCELLED"),
        Status::Cached => (Tone::Plain, "CACHED"),
    }
}

/// The word of [`outcome`] alone.
pub fn outcome_word(test: &TestResult) -> &'static str {
    let (_, word) = outcome(test);
    word
}

/// The time of the longest run. The time from the first start to the last end would count the wait of queued CI jobs.
pub fn duration_ms(report: &Report) -> u64 {
    report.runs.iter().map(|run| run.duration_ms).max().unwrap_or(0)
}

pub fn seconds(milliseconds: u64) -> String {
    format!("{}.{:03}s", milliseconds / 1000, milliseconds % 1000)
}

/// The tests with this status, grouped by their reason. The largest group comes first.
pub fn by_reason(report: &Report, status: Status) -> Vec<(&str, Vec<&TestResult>)> {
    let mut groups: BTreeMap<&str, Vec<&TestResult>> = BTreeMap::new();
    for test in report.tests.iter().filter(|test| test.status == status) {
        let unstated = if test.ignored { "ignored" } else { "no reason given" };
        let reason = test.reason.as_deref().filter(|reason| !reason.is_empty());
        groups.entry(reason.unwrap_or(unstated)).or_default().push(test);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, tests)| std::cmp::Reverse(tests.len()));
    groups
}

/// A finding's detail, with how often it happened.
pub fn finding_detail(finding: &Finding) -> String {
    match finding.count {
        0 | 1 => finding.detail.clone(),
        count => format!("{} (and {} more like it)", finding.detail, count - 1),
    }
}

/// A finding on one line, and its help on a second.
pub fn finding_text(finding: &Finding) -> String {
    let text = format!("{}: {}", finding.guard, finding_detail(finding));
    match &finding.help {
        Some(help) => format!("{text}\nhelp: {help}"),
        None => text,
    }
}

/// Each distinct help of these findings.
pub fn helps(findings: &[Finding]) -> Vec<&str> {
    let mut helps = Vec::new();
    for help in findings.iter().filter_map(|finding| finding.help.as_deref()) {
        if !helps.contains(&help) {
            helps.push(help);
        }
    }
    helps
}

/// A line for each case that went wrong, unless the test's failing lines already name it.
pub fn case_lines(test: &TestResult) -> Vec<String> {
    let mut lines = Vec::new();
    for case in test.cases_as_tests() {
        let is_in_failing_lines = case.status == Status::Fail && !test.failing_lines.is_empty();
        if !case.status.is_failure() || is_in_failing_lines {
            continue;
        }
        let mut line = format!("{} {}", outcome_word(&case), case.id);
        let guards: BTreeSet<_> = case.findings.iter().map(|finding| finding.guard).collect();
        if !guards.is_empty() {
            line += &format!(" ({})", listed(guards));
        }
        lines.push(line);
    }
    if test.cases_are_checks && lines.len() > MOST_CHECK_LINES {
        let rest = lines.drain(MOST_CHECK_LINES..).count();
        lines.push(format!("and {rest} more"));
    }
    lines
}

/// Why a test failed, without its output.
pub fn failure_text(test: &TestResult) -> String {
    let mut lines = Vec::new();
    if let Some(reason) = &test.quarantine
        && test.is_quarantined_failure()
    {
        let how = if test.status == Status::Timeout { "timed out" } else { "failed" };
        lines.push(format!("{how} in quarantine: {reason}"));
    }
    for finding in &test.findings {
        lines.push(format!("{}: {}", finding.guard, finding_detail(finding)));
    }
    lines.extend(helps(&test.findings).iter().map(|help| format!("help: {help}")));
    lines.extend(test.reason.clone());
    lines.extend(test.failing_lines.clone());
    lines.extend(case_lines(test));
    if lines.is_empty() { outcome_word(test).to_lowercase() } else { lines.join("\n") }
}

/// The outputs of a test's attempts in their order, each with a label. Of equal outputs only the last is given.
pub fn outputs(test: &TestResult) -> Vec<(String, &str)> {
    let mut attempts = Vec::new();
    for (index, attempt) in test.earlier_attempts.iter().enumerate() {
        attempts.push((format!("attempt {}", index + 1), &attempt.output));
    }
    attempts.push(("output".to_owned(), &test.output));

    let mut outputs: Vec<(String, &str)> = Vec::new();
    for (label, output) in attempts {
        let Some(output) = output.as_deref().filter(|output| !output.trim().is_empty()) else { continue };
        outputs.retain(|(_, earlier)| *earlier != output);
        outputs.push((label, output));
    }
    outputs
}

/// What fails the run beside its tests, each as a title and a text.
pub fn run_failures(report: &Report) -> Vec<(String, String)> {
    let mut failures = Vec::new();
    for finding in &report.findings {
        failures.push((format!("{} guard", finding.guard), finding_text(finding)));
    }
    for guard in report.guards.iter().filter(|guard| guard.control == ControlState::Silent) {
        let why = guard.reason.as_deref().unwrap_or("it missed the violation that was committed to test it");
        let text = format!("the {} guard stayed silent: {why}", guard.name);
        failures.push((format!("{} control", guard.name), text));
    }
    for problem in &report.problems {
        failures.push(("problem".to_owned(), problem.detail.clone()));
    }
    if let Some(signal) = report.runs.iter().find_map(|run| run.signal) {
        failures.push(("interrupted".to_owned(), format!("the run {}", Exit::Signal(signal))));
    }
    failures
}
