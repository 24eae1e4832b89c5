//! The report as one HTML page, with no script and nothing to fetch.
//!
//! Each section of the page has a function that returns its HTML, and an empty section is left out. Text from the
//! report must pass through [`escape_line`] or [`escape_block`] on its way in. `cards` has the sections on
//! single tests and shared causes.

mod cards;
mod timeline;

use std::cmp::Reverse;
use std::time::{Duration, UNIX_EPOCH};

use super::causes::SharedCauses;
use super::counts::Counts;
use super::phrases::Tone;
use super::{Report, TestResult, against, details, phrases};
use crate::base::text;
use crate::model::Status;

const SLOWEST: usize = 10;
/// The title must end near the start of the file, where a later run looks for it before it replaces the page.
const LONGEST_NAME: usize = 60;

pub fn render(report: &Report) -> String {
    let (tone, verdict) = phrases::verdict(report);
    let shared = SharedCauses::of(report);
    let project = match report.runs.iter().find_map(|run| run.project.as_ref()) {
        Some(name) => format!("{}: ", escape_line(&text::shortened(name, LONGEST_NAME))),
        None => String::new(),
    };
    let sections = [
        ("Failures outside tests", run_failures(report)),
        ("Against the base", comparison(report)),
        ("Shared causes", cards::shared_causes(&shared)),
        ("Failed tests", cards::failed_tests(report, &shared)),
        ("In quarantine", cards::quarantined_tests(report)),
        ("Not run", not_run(report)),
        ("Protection", protections(report)),
        ("Timeline", timeline::render(report)),
        ("Slowest tests", slowest(report)),
        ("Warnings", warnings(report)),
        ("Expected failures", xfails(report)),
        ("Notes", notes(report)),
        ("All tests", all_tests(report)),
    ];
    let mut links = String::new();
    let mut main = String::new();
    for (index, (title, body)) in sections.iter().filter(|(_, body)| !body.is_empty()).enumerate() {
        links += &format!("<a href=\"#part-{index}\">{title}</a>\n");
        main += &format!("<h2 id=\"part-{index}\">{title}</h2>{body}\n");
    }
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{project}{verdict} - tripline</title>
<style>{style}</style>
<header class="{class}"><h1><span>{project}</span>{verdict}</h1><p>{counts}</p><p class="quiet">{facts}</p></header>
<nav>{links}</nav>
<main>{main}</main>
</html>
"#,
        style = include_str!("page.css"),
        class = css_class(tone),
        counts = Counts::of(report),
        facts = facts(report),
    )
}

/// The small print under the verdict: the command, the exit code, the time, the start and the commit.
fn facts(report: &Report) -> String {
    // A later time cannot be written in RFC 3339.
    const YEAR_10000_MS: u64 = 253_402_300_800_000;
    let mut facts = vec!["tripline".to_owned(), format!("exit {}", report.exit_code())];
    let time = phrases::seconds(phrases::duration_ms(report));
    facts.push(match report.runs.len() {
        0 | 1 => time,
        runs => format!("{runs} runs, the longest {time}"),
    });
    let starts = report.runs.iter().map(|run| run.started_unix_ms);
    if let Some(start) = starts.filter(|start| (1..YEAR_10000_MS).contains(start)).min() {
        facts.push(humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(start)).to_string());
    }
    if let Some(commit) = report.runs.iter().find_map(|run| run.commit.as_ref()) {
        facts.push(format!("commit {}", escape_line(&commit.chars().take(12).collect::<String>())));
    }
    if let Some(edits) = report.runs.iter().find_map(|run| run.edits.as_ref())
        && edits.files > 0
    {
        facts.push(format!("edits in {}", crate::base::text::counted(edits.files, "file", "files")));
    }
    if let [run] = &report.runs[..]
        && let Some(command) = &run.command
    {
        facts[0] = format!("<code>{}</code>", escape_line(command));
    }
    facts.join(" · ")
}

fn run_failures(report: &Report) -> String {
    render_each(phrases::run_failures(report), |(_, detail)| {
        format!(r#"<p class="card bad prose">{}</p>"#, escape_block(&detail))
    })
}

fn comparison(report: &Report) -> String {
    render_each(against::lines(report, usize::MAX), |(_, label, line)| {
        format!("<p>{label} {}</p>", escape_line(&line))
    })
}

fn not_run(report: &Report) -> String {
    let kinds = [
        (Status::Skip, "warning", "skipped"),
        (Status::Cancelled, "warning", "cancelled"),
        (Status::Cached, "plain", "cached"),
    ];
    render_each(kinds, |(status, tone, what)| {
        render_each(phrases::by_reason(report, status), |(reason, tests)| {
            let list = render_each(&tests, |test| format!("<li><code>{}</code></li>", escape_line(&test.id)));
            format!(
                r#"<details class="card {tone}"><summary><b>{} {what}</b> {}</summary><ul>{list}</ul></details>"#,
                tests.len(),
                escape_block(reason)
            )
        })
    })
}

fn warnings(report: &Report) -> String {
    render_each(details::distinct_warnings(report), |(warning, sources)| {
        let list = render_each(&sources.tests, |id| format!("<li><code>{}</code></li>", escape_line(id)));
        let words = escape_block(&warning.to_string());
        format!(
            r#"<details class="card warning"><summary><b>{sources}</b> {words}</summary><ul>{list}</ul></details>"#
        )
    })
}

fn xfails(report: &Report) -> String {
    render_each(details::xfails(&report.tests), |(id, xfail)| {
        let (word, id, reason) = (xfail.word(), escape_line(id), escape_block(xfail.reason_in_words()));
        format!(r#"<p class="card plain prose"><b>{word}</b> <code>{id}</code> {reason}</p>"#)
    })
}

fn notes(report: &Report) -> String {
    render_each(&report.notes, |note| format!(r#"<p class="card plain prose">{}</p>"#, escape_block(note)))
        + &cards::remarkable_tests(report)
}

fn protections(report: &Report) -> String {
    let topics = render_each(super::protection::in_full(report), |(topic, statements)| {
        let statements = render_each(statements, |(tone, words)| {
            format!(r#"<dd class="{}">{}</dd>"#, css_class(tone), escape_block(&words))
        });
        format!("<dt>{topic}</dt>{statements}")
    });
    format!(r#"<dl class="protection">{topics}</dl>"#)
}

fn slowest(report: &Report) -> String {
    let mut tests: Vec<&TestResult> = report.tests.iter().filter(|test| test.duration_ms > 0).collect();
    tests.sort_by_key(|test| Reverse(test.duration_ms));
    tests.truncate(SLOWEST);
    table(&tests)
}

fn all_tests(report: &Report) -> String {
    let mut tests: Vec<&TestResult> = report.tests.iter().collect();
    tests.sort_by_key(|test| (&test.family, &test.id));
    render_each(tests.chunk_by(|a, b| a.family == b.family), |family| {
        let mut counts = Counts::default();
        let mut with_cases = Vec::new();
        for &test in family {
            counts.add(test);
            with_cases.push(test.clone());
            with_cases.extend(test.cases_as_tests());
        }
        let name = escape_line(&family[0].family);
        format!(
            r#"<details><summary>{name} <span class="quiet">{counts}</span></summary>{}</details>"#,
            table(&Vec::from_iter(&with_cases))
        )
    })
}

fn table(tests: &[&TestResult]) -> String {
    if tests.is_empty() {
        return String::new();
    }
    let rows = render_each(tests, |test| {
        let (tone, outcome) = phrases::outcome(test);
        format!(
            r#"<tr class="{}"><td>{}<td><b>{outcome}</b><td><code>{}</code><td class="quiet">{}"#,
            css_class(tone),
            phrases::seconds(test.duration_ms),
            escape_line(&test.id),
            escape_line(&test.family)
        )
    });
    format!("<table><tr><th>Time<th>Status<th>Test<th>Family\n{rows}</table>")
}

/// Renders each item, with a newline after each. An `Option` gives one item or none.
fn render_each<T>(items: impl IntoIterator<Item = T>, render: impl Fn(T) -> String) -> String {
    items.into_iter().map(render).filter(|html| !html.is_empty()).map(|html| html + "\n").collect()
}

fn css_class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Plain => "plain",
        Tone::Warning => "warning",
        Tone::Bad => "bad",
    }
}

fn escape_line(words: &str) -> String {
    text::html(&text::one_line(words))
}

fn escape_block(words: &str) -> String {
    text::html(&text::plain(words))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn shows_every_part_of_a_run() {
        let page = render(&samples::eventful());
        for said in [
            "<h1><span>app: </span>A guard tripped</h1>",
            "tripline test tests/cleanup.sh",
            "~/.zshrc changed",
            "keep TMUX_TMPDIR",
            "<b>2 skipped</b> herdr is not on PATH",
            "passed on attempt 2",
            "without namespaces (the host denies them)",
            "tmux: unchanged",
            r##"href="#test-3""##,
            r#"id="test-3""#,
        ] {
            assert!(page.contains(said), "{said} in {page}");
        }
    }

    #[test]
    fn hostile_text_adds_no_markup() {
        let page = render(&samples::hostile());
        assert!(page.contains("&lt;script&gt;boom()"));
        assert!(!page.contains("<script") && !page.contains("<img") && !page.contains(['\0', '\x1b']));
        assert_eq!(page.matches("<pre>").count(), page.matches("</pre>").count());
    }

    #[test]
    fn absurd_numbers_do_no_harm() {
        let mut report = samples::eventful();
        report.runs[0].started_unix_ms = u64::MAX;
        report.tests[0].duration_ms = u64::MAX;
        report.tests[0].placement =
            Some(crate::report::Placement { run: 0, slot: usize::MAX, start_ms: u64::MAX });
        assert!(render(&report).len() < 20_000);
    }
}
