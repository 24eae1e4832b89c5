//! The cards of the page: one for each test that has something to say, and one for each cause that tests share.

use std::collections::HashSet;

use super::{css_class, escape_block, escape_line, render_each};
use crate::base::text::shortened;
use crate::model::Status;
use crate::report::causes::{SharedCause, SharedCauses, in_brief};
use crate::report::{Finding, Report, TestResult, phrases, quarantine, rerun};

/// With more failures than this, each starts folded, so that the page still gives an overview.
const MOST_UNFOLDED: usize = 5;
const LONGEST_GIST: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum CardPlace {
    Open,
    Folded,
    /// Folded, under a cause that gives the help, and says what was touched unless that differs from test to test.
    InCause {
        touched_differs: bool,
    },
}

/// Each cause holds the cards of its tests. A test whose card stands elsewhere gets a link.
pub fn shared_causes(shared: &SharedCauses) -> String {
    let mut placed = HashSet::new();
    let mut html = String::new();
    for cause in &shared.list {
        let touched_differs = cause.also_touched().is_some();
        let mut tests = String::new();
        for (index, test) in &cause.tests {
            if shared.explains(test) && placed.insert(*index) {
                tests += &card(*index, test, CardPlace::InCause { touched_differs });
            } else {
                tests += &format!(
                    r##"<p><a href="#test-{index}"><code>{}</code></a></p>"##,
                    escape_line(&test.id)
                );
            }
            tests.push('\n');
        }
        html += &cause_card(cause, &tests);
    }
    html
}

fn cause_card(cause: &SharedCause, tests: &str) -> String {
    let mut rows = render_each(cause.examples(), finding_row);
    rows += &render_each(cause.helps(), |help| row("help", &help));
    let (count, title, names) =
        (cause.tests.len(), escape_line(&cause.title()), escape_line(&cause.test_names()));
    format!(
        r#"<section class="card bad cause"><h3><b>{count} TRIPPED</b> {title}</h3><dl>{rows}</dl>
<details><summary>The {count} tests <span class="quiet">{names}</span></summary>{tests}</details></section>
"#
    )
}

/// The tests that fail the run, or failed on the base too, and that no shared cause explains.
pub fn failed_tests(report: &Report, shared: &SharedCauses) -> String {
    let mut failed = Vec::from_iter(report.tests.iter().enumerate());
    failed.retain(|(_, test)| {
        test.status.is_failure() && !test.is_quarantined_failure() && !shared.explains(test)
    });
    // The tests that tripped a guard come first.
    failed.sort_by_key(|(_, test)| test.status != Status::Tripped);
    let place = if failed.len() <= MOST_UNFOLDED { CardPlace::Open } else { CardPlace::Folded };
    render_each(failed, |(index, test)| card(index, test, place))
}

pub fn quarantined_tests(report: &Report) -> String {
    let mut failed = Vec::from_iter(report.tests.iter().enumerate());
    failed.retain(|(_, test)| test.is_quarantined_failure());
    let recoveries = render_each(quarantine::recoveries(report), |sentence| {
        format!(r#"<p class="card plain prose">{}</p>"#, escape_block(&sentence))
    });
    render_each(failed, |(index, test)| card(index, test, CardPlace::Folded)) + &recoveries
}

/// The passing tests of which there is more to say.
pub fn remarkable_tests(report: &Report) -> String {
    let remarkable = report.tests.iter().enumerate().filter(|(_, test)| {
        test.status == Status::Pass
            && (test.is_flaky() || !test.partial_skips.is_empty() || !test.notes.is_empty())
    });
    render_each(remarkable, |(index, test)| card(index, test, CardPlace::Folded))
}

/// Everything that is known of one test. `index` is its place in the report, by which the timeline links to it.
fn card(index: usize, test: &TestResult, place: CardPlace) -> String {
    let gist = match place {
        CardPlace::Open | CardPlace::Folded => gist(test),
        CardPlace::InCause { touched_differs: true } => Some(in_brief(test.findings.iter(), 1)),
        CardPlace::InCause { touched_differs: false } => None,
    };
    let (tone, outcome) = phrases::outcome(test);
    let mut outputs = render_each(phrases::outputs(test), |(label, output)| {
        format!(r#"<p class="quiet">{label}</p><pre>{}</pre>"#, escape_block(output))
    });
    outputs += &render_each(&test.screens, |screen| {
        format!(
            r#"<p class="quiet">{}</p><pre>{}</pre>"#,
            escape_line(&screen.title()),
            escape_block(&screen.text)
        )
    });
    format!(
        r#"<details class="card {class}" id="test-{index}"{open}><summary><b>{outcome}</b> <code>{id}</code>
<span class="quiet">{family} · {time}</span>{gist}</summary><dl>{rows}</dl>{outputs}</details>"#,
        class = css_class(tone),
        open = if place == CardPlace::Open { " open" } else { "" },
        id = escape_line(&test.id),
        family = escape_line(&test.family),
        time = phrases::seconds(test.duration_ms),
        gist = render_each(gist, |gist| format!(r#" <span class="gist">{}</span>"#, escape_line(&gist))),
        rows = card_rows(test, !matches!(place, CardPlace::InCause { .. })),
    )
}

fn card_rows(test: &TestResult, with_help: bool) -> String {
    let mut rows = render_each(&test.findings, finding_row);
    if with_help {
        rows += &render_each(phrases::helps(&test.findings), |help| row("help", help));
    }
    rows += &render_each(&test.reason, |reason| row("reason", reason));
    rows += &render_each(&test.failing_lines, |failing| row("failing", failing));
    rows += &render_each(phrases::case_lines(test), |case| row("case", &case));
    if test.is_flaky() {
        rows += &row("flaky", &format!("passed on attempt {}", test.attempts));
        rows.push('\n');
    }
    rows += &render_each(quarantine::remark(test), |remark| row("quarantine", &remark));
    rows += &render_each(&test.partial_skips, |reason| row("skipped", reason));
    rows += &render_each(&test.notes, |note| row("note", note));
    rows += &render_each(&test.kept, |sandbox| row("kept", sandbox));
    rows += &render_each(&test.artifacts, |folder| row("artifacts", folder));
    if test.status.is_failure() {
        let line = escape_line(&rerun::stored_line(test));
        rows += &format!(r#"<dt>rerun</dt><dd><code class="command">{line}</code></dd>"#);
    }
    rows
}

fn finding_row(finding: &Finding) -> String {
    row(finding.guard.name(), &phrases::finding_detail(finding))
}

fn row(term: &str, description: &str) -> String {
    format!("<dt>{term}</dt><dd>{}</dd>", escape_block(description))
}

/// The one thing that a card shows of its test while it is folded.
fn gist(test: &TestResult) -> Option<String> {
    if let Some(finding) = test.findings.first() {
        return Some(finding.detail.clone());
    }
    if test.is_quarantined_failure() {
        return test.quarantine.clone();
    }
    if let Some(cause) = test.failing_lines.first().or(test.reason.as_ref()) {
        return Some(shortened(cause, LONGEST_GIST).into_owned());
    }
    if let Some(reason) = test.partial_skips.first() {
        return Some(format!("skipped a part: {reason}"));
    }
    test.notes.first().cloned()
}
