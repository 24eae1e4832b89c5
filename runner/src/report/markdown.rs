//! The report as a short piece of Markdown, to paste into a pull request.
//!
//! Text from the report must pass through [`code`] on its way in.

use std::collections::BTreeSet;

use super::causes::SharedCauses;
use super::counts::Counts;
use super::{Report, TestResult, against, phrases, protection, quarantine};
use crate::base::digest::Digest;
use crate::base::text;
use crate::model::Status;

/// These keep the report within the size of a comment on GitHub.
const MOST_ROWS: usize = 30;
const MOST_NAMES: usize = 12;
const LONGEST_TEXT: usize = 300;
const LONGEST_HELP: usize = 1000;

pub fn render(report: &Report) -> String {
    let (_, verdict) = phrases::verdict(report);
    let shared = SharedCauses::of(report);
    let blocks = [
        format!("### tripline: {verdict}\n"),
        format!("{} (exit {})\n", Counts::of(report), report.exit_code()),
        list(facts(report)),
        comparison(report),
        hunks(report),
        shared_causes(&shared),
        other_results(report, &shared),
        list(remarks(report)),
        list(protections(report)),
    ];
    let body = blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n");
    mark_of(&body) + &body
}

/// Whether this is a report just as tripline wrote it.
pub fn is_unedited(content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    text.split_once('\n').is_some_and(|(_, body)| text.starts_with(&mark_of(body)))
}

/// The first line, which is not shown.
fn mark_of(body: &str) -> String {
    format!("<!-- tripline {} -->\n", Digest::default().text(body).finish())
}

/// What ran, on which code and with which tools.
fn facts(report: &Report) -> Vec<(&str, String)> {
    let mut facts = Vec::new();
    let commands: BTreeSet<&String> = report.runs.iter().filter_map(|run| run.command.as_ref()).collect();
    for command in commands.into_iter().take(MOST_NAMES) {
        facts.push(("Command", code(command)));
    }
    if let Some(run) = report.runs.iter().find(|run| run.commit.is_some()) {
        let uncommitted = run.edits.as_ref().map(|edits| edits.files + run.untracked_files.unwrap_or(0));
        let edits = match uncommitted {
            Some(0) => ", with no uncommitted edit".to_owned(),
            Some(files) => format!(
                ", with {}",
                text::counted(files, "edited or untracked file", "edited or untracked files")
            ),
            None => String::new(),
        };
        facts.push(("Commit", code(&format!("{:.10}", run.commit.as_deref().unwrap_or_default())) + &edits));
    }
    if let Some(against) = &report.against {
        facts.push((
            "Base",
            format!("{}, {}", code(&format!("{:.10}", against.base)), code(&against.description)),
        ));
        facts.push(("The change's tests", names(&against.test_files)));
        facts.push(("The fix", names(&against.fix_files)));
    }
    let mut tools = BTreeSet::new();
    for tool in report.runs.iter().flat_map(|run| &run.tools) {
        tools.insert(match &*tool.printed {
            "" => format!("{} (no version)", tool.name),
            printed if printed.to_lowercase().contains(&tool.name.to_lowercase()) => printed.to_owned(),
            printed => format!("{}: {printed}", tool.name),
        });
    }
    if !tools.is_empty() {
        facts.push(("Tools", names(&Vec::from_iter(tools))));
    }
    facts
}

fn comparison(report: &Report) -> String {
    if report.against.is_none() {
        return String::new();
    }
    let mut rows = Vec::new();
    for (outcome, test) in against::compared(report) {
        let reason = test.against_reason.as_deref().map(code).unwrap_or_default();
        rows.push(vec![
            code(&test.id),
            phrases::outcome_word(test).to_owned(),
            format!("**{}**", outcome.name()),
            reason,
        ]);
    }
    let heading = format!("**Against the base:** {}\n", against::tally(report));
    if rows.is_empty() {
        heading
    } else {
        heading + "\n" + &table(&["Test", "Here", "Outcome", "Why"], &rows)
    }
}

fn hunks(report: &Report) -> String {
    let mut rows = Vec::new();
    for hunk in report.against.iter().flat_map(|against| &against.hunks).flatten() {
        let failing = match (&hunk.failing[..], &hunk.doubt) {
            ([], None) => "**no test**".to_owned(),
            ([], Some(doubt)) => format!("unknown: {}", code(doubt)),
            (failing, _) => text::some_of(failing.iter().map(|id| code(id)), 3),
        };
        rows.push(vec![code(&hunk.place()), failing]);
    }
    table(&["Hunk", "Fails without it"], &rows)
}

fn shared_causes(shared: &SharedCauses) -> String {
    let mut rows = Vec::new();
    for cause in &shared.list {
        let tests = text::some_of(cause.tests.iter().map(|(_, test)| code(&test.id)), 3);
        let findings = cause
            .examples()
            .into_iter()
            .map(|finding| code(&format!("{}: {}", finding.guard, finding.detail)));
        let helps =
            text::listed(cause.helps().iter().map(|help| whole_code(&text::shortened(help, LONGEST_HELP))));
        rows.push(vec![
            tests,
            format!("**{} TRIPPED**", cause.tests.len()),
            text::some_of(findings, 3),
            helps,
        ]);
    }
    table(&["Tests", "Result", "Shared cause", "Help"], &rows)
}

/// The tests that went wrong or were flaky, and are neither in the comparison nor under a shared cause.
fn other_results(report: &Report, shared: &SharedCauses) -> String {
    let is_listed = |test: &&TestResult| {
        test.against.is_none() && (test.status.is_failure() || test.is_flaky()) && !shared.explains(test)
    };
    let mut tests: Vec<&TestResult> = report.tests.iter().filter(is_listed).collect();
    tests.sort_by_key(|test| (test.is_flaky(), test.is_quarantined_failure()));
    let mut rows = Vec::new();
    for test in tests {
        let failure = if test.is_flaky() {
            format!("passed on attempt {}", test.attempts)
        } else {
            phrases::failure_text(test)
        };
        let why = failure.lines().next().unwrap_or_default();
        rows.push(vec![code(&test.id), format!("**{}**", phrases::outcome_word(test)), code(why)]);
    }
    table(&["Test", "Result", "Why"], &rows)
}

/// What else fails the run, and what did not run.
fn remarks(report: &Report) -> Vec<(&str, String)> {
    let mut remarks = Vec::new();
    for (_, detail) in phrases::run_failures(report) {
        remarks.push(("Problem", code(detail.lines().next().unwrap_or_default())));
    }
    for sentence in &quarantine::sentences(report) {
        remarks.push(("Quarantine", code(sentence)));
    }
    for (status, label) in [(Status::Cancelled, "Cancelled"), (Status::Skip, "Skipped")] {
        for (reason, tests) in phrases::by_reason(report, status) {
            remarks
                .push((label, format!("{}: {}", text::counted(tests.len(), "test", "tests"), code(reason))));
        }
    }
    let partly_skipped = report.tests.iter().filter(|test| !test.partial_skips.is_empty());
    for test in partly_skipped {
        remarks.push(("Partly skipped", format!("{}: {}", code(&test.id), code(&test.partial_skips[0]))));
    }
    remarks.extend(report.notes.iter().map(|note| ("Note", code(note))));
    if remarks.len() > MOST_ROWS {
        let rest = remarks.split_off(MOST_ROWS).len();
        remarks.push(("More", format!("the JSON report has {rest} more of these")));
    }
    remarks
}

fn protections(report: &Report) -> Vec<(&str, String)> {
    let mut items = Vec::new();
    for (topic, statements) in protection::in_full(report) {
        // These are never cut short, or a limit of a guard could be lost.
        items.push((topic, text::listed(statements.iter().map(|(_, statement)| whole_code(statement)))));
    }
    items
}

fn list(items: Vec<(&str, String)>) -> String {
    items.into_iter().map(|(label, item)| format!("- **{label}:** {item}\n")).collect()
}

fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let mut table = format!("| {} |\n|{}\n", header.join(" | "), "---|".repeat(header.len()));
    for row in rows.iter().take(MOST_ROWS) {
        table += &format!("| {} |\n", row.join(" | "));
    }
    if rows.len() > MOST_ROWS {
        table += &format!("\nThe JSON report has {} more.\n", rows.len() - MOST_ROWS);
    }
    table
}

fn names(names: &[String]) -> String {
    text::some_of(names.iter().map(|name| code(name)), MOST_NAMES)
}

fn code(words: &str) -> String {
    whole_code(&text::shortened(words, LONGEST_TEXT))
}

/// Marks text as code, in which GitHub makes no link of an address, a `@name` or a `#1`.
fn whole_code(words: &str) -> String {
    let line = text::one_line(words);
    if !line.is_empty() && !line.contains(['|', '<']) && !line.contains("``") {
        return if line.contains('`') { format!("`` {line} ``") } else { format!("`{line}`") };
    }
    // Backticks cannot hold those signs in every reader of Markdown. An entity means itself in all of them.
    let mut escaped = String::new();
    for sign in line.chars() {
        if "`|<>&\\*_[]~$@!".contains(sign) {
            escaped += &format!("&#{};", u32::from(sign));
        } else {
            escaped.push(sign);
        }
    }
    format!("<code>{escaped}</code>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_cell_or_become_markup() {
        assert_eq!(code("tests/a_b.sh *x* @me"), "`tests/a_b.sh *x* @me`");
        assert_eq!(code("`a` b"), "`` `a` b ``");
        assert_eq!(code("a\nb"), r"`a\nb`");
        assert_eq!(code("a|`b`<i>[c](d)"), "<code>a&#124;&#96;b&#96;&#60;i&#62;&#91;c&#93;(d)</code>");
    }
}
