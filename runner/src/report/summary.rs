//! The lines that end a run.

use std::collections::BTreeSet;

use super::causes::SharedCauses;
use super::counts::Counts;
use super::layout::Lines;
use super::phrases::Tone;
use super::{Report, TestResult, against, details, phrases, protection, quarantine};
use crate::base::error::exit;
use crate::base::text;
use crate::model::Status;

const MOST_FILES: usize = 20;
const MOST_WARNINGS: usize = 10;
const LONGEST_WARNING: usize = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum SummaryReader<'a> {
    /// The reader has seen a line for each test. `show` is the command that has their output, if the run was kept.
    SawTheRun { show: Option<&'a str> },
    /// Each failed or flaky test needs its line, and its causes.
    SawNothing,
}

/// The summary, without colour, for a reader who saw nothing of the run. It therefore says why each test failed.
pub fn summary_text(report: &Report) -> String {
    let mut lines = Lines::default();
    summarise(&mut lines, report, SummaryReader::SawNothing);
    lines.text
}

/// Adds the summary to `lines`.
pub fn summarise(lines: &mut Lines, report: &Report, reader: SummaryReader) {
    let (tone, verdict) = phrases::verdict(report);
    let time = phrases::seconds(phrases::duration_ms(report));
    lines.labelled(tone, "Summary", &format!("[{time:>9}] {}", Counts::of(report)));
    if let Some(cases) = Counts::of_cases(report) {
        lines.labelled(tone, "Cases", &cases.to_string());
    }
    for (status, tone, label) in [
        (Status::Cached, Tone::Plain, "Cached"),
        (Status::Skip, Tone::Warning, "Skipped"),
        (Status::Cancelled, Tone::Warning, "Cancelled"),
    ] {
        for (reason, tests) in phrases::by_reason(report, status) {
            lines.labelled(tone, label, &format!("{}: {reason}", name_or_count(&tests)));
        }
    }
    add_warnings(lines, report);
    add_failures(lines, report, reader);
    for sentence in &quarantine::sentences(report) {
        lines.labelled(Tone::Warning, "Quarantine", sentence);
    }
    for (tone, label, line) in against::lines(report, MOST_FILES) {
        lines.labelled(tone, label, &text::one_line(&line));
    }
    if !report.findings.is_empty() {
        lines.labelled(Tone::Bad, "TRIPPED", "by something that was traced to no single test");
        lines.findings(&report.findings);
    }
    for problem in &report.problems {
        lines.labelled(Tone::Bad, "Problem", &problem.detail);
    }
    for note in &report.notes {
        lines.labelled(Tone::Warning, "Note", note);
    }
    if report.exit_code() != exit::PASSED || report.tests.iter().any(|test| test.status.is_failure()) {
        lines.labelled(tone, "Verdict", &format!("{} (exit {})", verdict.to_lowercase(), report.exit_code()));
    }
    add_protection(lines, report);
}

/// Lists the flaky and the failed tests, and then tells each cause that several of them share.
fn add_failures(lines: &mut Lines, report: &Report, reader: SummaryReader) {
    let shared = SharedCauses::of(report);
    let saw_nothing = reader == SummaryReader::SawNothing;
    let flaky = report.tests.iter().filter(|test| test.is_flaky());
    for test in flaky.chain(report.tests.iter().filter(|test| test.status.is_failure())) {
        let is_explained = shared.explains(test);
        if saw_nothing || !is_explained {
            lines.heading_with_causes(test, shared.keys(), "see below");
        }
        if saw_nothing && !is_explained {
            lines.causes(test, shared.keys());
        }
    }
    for cause in &shared.list {
        lines.shared_cause(cause);
    }
    if let SummaryReader::SawTheRun { show: Some(show) } = reader
        && !shared.list.is_empty()
    {
        lines.labelled(
            Tone::Plain,
            "show:",
            &format!("{show} TEST  # its own findings, output and rerun line"),
        );
    }
}

/// Each distinct warning gets one line, so that many of them cannot push the failures off the screen.
fn add_warnings(lines: &mut Lines, report: &Report) {
    let warnings = details::distinct_warnings(report);
    for (warning, sources) in warnings.iter().take(MOST_WARNINGS) {
        let words = warning.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        let line = format!("{} ({sources})", text::shortened(&words, LONGEST_WARNING));
        lines.labelled(Tone::Warning, "Warning", &line);
    }
    if warnings.len() > MOST_WARNINGS {
        let rest = warnings.len() - MOST_WARNINGS;
        lines.labelled(Tone::Warning, "Warning", &format!("and {rest} more, which `--html FILE` shows"));
    }
}

/// Each topic's heading stands before its first line, in the colour of its worst news.
fn add_protection(lines: &mut Lines, report: &Report) {
    for (topic, statements) in protection::in_brief(report) {
        let tones: Vec<Tone> = statements.iter().map(|(tone, _)| *tone).collect();
        let worst = [Tone::Bad, Tone::Warning, Tone::Good].into_iter().find(|tone| tones.contains(tone));
        for (index, (_, statement)) in statements.iter().enumerate() {
            let label = if index == 0 { topic } else { "" };
            lines.labelled(worst.unwrap_or(Tone::Plain), label, statement);
        }
    }
}

/// Names a lone test by its id, and several by their number and families.
fn name_or_count(tests: &[&TestResult]) -> String {
    if let [test] = tests {
        return text::one_line(&test.id).into_owned();
    }
    let families: BTreeSet<&str> = tests.iter().map(|test| test.family.as_str()).collect();
    format!("{} tests of {}", tests.len(), text::listed(families))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn says_everything_and_ends_with_guards_and_sessions() {
        let expected = "     Summary [   1.500s] 4 tests run: 2 passed (1 flaky, 1 partly skipped), 1 failed, 1 tripped; 2 skipped
     Skipped 2 tests of gated: herdr is not on PATH
       FLAKY [   0.041s] unit tests/flaky.sh
        FAIL [   0.041s] unit tests/it's red.sh
     reason: exited with 1
    failing: not ok 2 - sums
     TRIPPED [   0.041s] unit tests/cleanup.sh
    session: `tmux kill-server` tried to connect to your live tmux session;
             blocked (and 2 more like it)
       help: keep TMUX_TMPDIR
     TRIPPED by something that was traced to no single test
       home: ~/.zshrc changed
     Problem the lane is required, and 2 tests skipped
        Note a pane was opened during the run
     Verdict a guard tripped (exit 120)
     Allowed unit: ports 5432
      Guards tested; block home, session; notice leak; off: checkout (no git repository); without namespaces
             SILENT: signal
    Sessions unchanged: tmux
";
        assert_eq!(summary_text(&samples::eventful()), expected);
    }

    #[test]
    fn a_warning_is_shown_once_and_only_the_commonest_are() {
        let mut report = samples::with_details();
        for number in 0..12 {
            report.tests[0].warnings.push(samples::warning(&format!("rare {number}")));
        }
        let text = summary_text(&report);
        assert!(text.contains("(1 flaky, 1 partly skipped, 1 xfailed)"), "{text}");
        assert!(text.contains("Warning a.py:3: UserWarning: at import (the listing)\n"), "{text}");
        assert!(text.contains("Warning a.py:3: UserWarning: old (2 tests)\n"), "{text}");
        assert!(text.contains("and 4 more") && text.matches("UserWarning").count() == 10, "{text}");
    }

    #[test]
    fn an_empty_report_claims_nothing() {
        let expected = "     Summary [   0.000s] no test ran\n";
        assert_eq!(summary_text(&Report::default()), expected);
    }
}
