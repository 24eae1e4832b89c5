//! What a report amounts to, in the words that all formats share. Nothing here is escaped yet.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use super::{ControlState, Finding, Report, TestResult};
use crate::base::error::exit;
use crate::base::text::{counted, listed};
use crate::model::Status;

/// How many tests ended in each way.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    pub passed: usize,
    pub flaky: usize,
    pub partly_skipped: usize,
    pub failed: usize,
    pub timed_out: usize,
    pub tripped: usize,
    pub skipped: usize,
    pub cancelled: usize,
    pub cached: usize,
}

impl Counts {
    pub fn of(report: &Report) -> Self {
        let mut counts = Self::default();
        report.tests.iter().for_each(|test| counts.add(test));
        counts
    }

    /// `None` if no test has cases.
    pub fn of_cases(report: &Report) -> Option<Self> {
        let mut counts = Self::default();
        report.tests.iter().flat_map(TestResult::cases_as_tests).for_each(|case| counts.add(&case));
        report.tests.iter().any(|test| !test.cases.is_empty()).then_some(counts)
    }

    pub fn add(&mut self, test: &TestResult) {
        *match test.status {
            Status::Pass => &mut self.passed,
            Status::Fail => &mut self.failed,
            Status::Timeout => &mut self.timed_out,
            Status::Tripped => &mut self.tripped,
            Status::Skip => &mut self.skipped,
            Status::Cancelled => &mut self.cancelled,
            Status::Cached => &mut self.cached,
        } += 1;
        self.flaky += usize::from(test.is_flaky());
        self.partly_skipped += usize::from(test.status == Status::Pass && !test.partial_skips.is_empty());
    }

    /// The tests that ran to their end.
    pub fn run(&self) -> usize {
        self.passed + self.failed + self.timed_out + self.tripped
    }
}

impl Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let some = |counts: &[(usize, &str)]| {
            let present = counts.iter().filter(|(count, _)| *count > 0);
            present.map(|(count, what)| format!("{count} {what}")).collect::<Vec<_>>().join(", ")
        };
        match self.run() {
            0 => write!(f, "no test ran")?,
            run => write!(f, "{} run: {} passed", counted(run, "test", "tests"), self.passed)?,
        }
        for (before, part, after) in [
            (" (", some(&[(self.flaky, "flaky"), (self.partly_skipped, "partly skipped")]), ")"),
            (
                ", ",
                some(&[
                    (self.failed, "failed"),
                    (self.timed_out, "timed out"),
                    (self.tripped, "tripped"),
                    (self.cached, "cached"),
                ]),
                "",
            ),
            ("; ", some(&[(self.skipped, "skipped"), (self.cancelled, "cancelled")]), ""),
        ] {
            if !part.is_empty() {
                write!(f, "{before}{part}{after}")?;
            }
        }
        Ok(())
    }
}

/// How good a piece of news is.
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
    match report.exit_code() {
        exit::PASSED if counts.run() == 0 && counts.cached > 0 => (Tone::Plain, "No test had to run"),
        exit::PASSED if counts.run() == 0 => (Tone::Warning, "No test ran"),
        exit::PASSED => (Tone::Good, "Passed"),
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
        Status::Fail => (Tone::Bad, "FAIL"),
        Status::Timeout => (Tone::Bad, "TIMEOUT"),
        Status::Tripped => (Tone::Bad, "TRIPPED"),
        Status::Skip => (Tone::Warning, "SKIP"),
        Status::Cancelled => (Tone::Warning, "CANCELLED"),
        Status::Cached => (Tone::Plain, "CACHED"),
    }
}

/// From the first start to the last end would count the time that CI jobs spent queued: take the longest run.
pub fn duration_ms(report: &Report) -> u64 {
    report.runs.iter().map(|run| run.duration_ms).max().unwrap_or(0)
}

pub fn seconds(milliseconds: u64) -> String {
    format!("{}.{:03}s", milliseconds / 1000, milliseconds % 1000)
}

/// The tests with this status by their reason, the commonest first.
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

/// A finding on two lines.
pub fn finding_text(finding: &Finding) -> String {
    let help = finding.help.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
    format!("{}: {}{help}", finding.guard, finding_detail(finding))
}

/// A line for each case that went wrong in a way which the test's failing lines do not tell.
pub fn case_lines(test: &TestResult) -> impl Iterator<Item = String> {
    let is_told = |case: &TestResult| case.status == Status::Fail && !test.failing_lines.is_empty();
    test.cases_as_tests().filter(move |case| case.status.is_failure() && !is_told(case)).map(|case| {
        let guards = BTreeSet::from_iter(case.findings.iter().map(|finding| finding.guard));
        let guards = if guards.is_empty() { String::new() } else { format!(" ({})", listed(guards)) };
        format!("{} {}{guards}", outcome(&case).1, case.id)
    })
}

/// Why a test failed, without its output.
pub fn failure_text(test: &TestResult) -> String {
    let findings = test.findings.iter().map(finding_text);
    let lines: Vec<String> = findings
        .chain(test.reason.clone())
        .chain(test.failing_lines.clone())
        .chain(case_lines(test))
        .collect();
    if lines.is_empty() { outcome(test).1.to_lowercase() } else { lines.join("\n") }
}

/// Each output of a test once, in the order of its attempts, with a word for whose it is.
pub fn outputs(test: &TestResult) -> Vec<(String, &str)> {
    let earlier =
        (1..).zip(&test.earlier_attempts).map(|(number, it)| (format!("attempt {number}"), &it.output));
    let mut outputs: Vec<(String, &str)> = Vec::new();
    for (label, output) in earlier.chain([("output".to_owned(), &test.output)]) {
        let Some(output) = output.as_deref().filter(|output| !output.is_empty()) else { continue };
        outputs.retain(|(_, same)| *same != output);
        outputs.push((label, output));
    }
    outputs
}

/// What fails the run beside its tests, each with a title.
pub fn run_failures(report: &Report) -> Vec<(String, String)> {
    let findings =
        report.findings.iter().map(|found| (format!("{} guard", found.guard), finding_text(found)));
    let silent = report.guards.iter().filter(|guard| guard.control == ControlState::Silent).map(|guard| {
        let why = guard.reason.as_deref().unwrap_or("it missed the violation that was committed to test it");
        (format!("{} control", guard.name), format!("the {} guard stayed silent: {why}", guard.name))
    });
    let problems = report.problems.iter().map(|problem| ("problem".to_owned(), problem.detail.clone()));
    let signal =
        report.runs.iter().find_map(|run| run.signal).map(|signal| {
            ("interrupted".to_owned(), format!("the run {}", crate::model::Exit::Signal(signal)))
        });
    findings.chain(silent).chain(problems).chain(signal).collect()
}
