//! The report as one HTML page, with no script and nothing to fetch.

mod timeline;

use std::cmp::Reverse;
use std::time::{Duration, UNIX_EPOCH};

use super::digest::{Counts, Tone};
use super::{Finding, Report, TestResult, digest};
use crate::base::text;
use crate::model::Status;

const SLOWEST: usize = 10;
/// With more failures than this, each starts folded, so that the page still gives an overview.
const MOST_UNFOLDED: usize = 5;

pub fn render(report: &Report) -> String {
    let (tone, verdict) = digest::verdict(report);
    let sections = [
        ("Failures outside tests", run_failures(report)),
        ("Failed tests", failed_tests(report)),
        ("Not run", not_run(report)),
        ("Protection", protections(report)),
        ("Timeline", timeline::render(report)),
        ("Slowest tests", slowest(report)),
        ("Notes", notes(report)),
        ("All tests", all_tests(report)),
    ];
    let sections = sections.iter().filter(|(_, body)| !body.is_empty()).enumerate();
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{verdict} - tripline</title>
<style>{style}</style>
<header class="{class}"><h1>{verdict}</h1><p>{counts}</p><p class="quiet">{facts}</p></header>
<nav>{links}</nav>
<main>{sections}</main>
</html>
"#,
        style = include_str!("page.css"),
        class = class(tone),
        counts = Counts::of(report),
        facts = facts(report),
        links =
            each(sections.clone(), |(index, (title, _))| format!(r##"<a href="#part-{index}">{title}</a>"##)),
        sections =
            each(sections, |(index, (title, body))| format!(r#"<h2 id="part-{index}">{title}</h2>{body}"#)),
    )
}

fn facts(report: &Report) -> String {
    const YEAR_10000_MS: u64 = 253_402_300_800_000;
    let mut facts = vec!["tripline".to_owned(), format!("exit {}", report.exit_code())];
    let time = digest::seconds(digest::duration_ms(report));
    facts.push(match report.runs.len() {
        0 | 1 => time,
        runs => format!("{runs} runs, the longest {time}"),
    });
    let starts = report.runs.iter().map(|run| run.started_unix_ms);
    if let Some(start) = starts.filter(|start| (1..YEAR_10000_MS).contains(start)).min() {
        facts.push(humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(start)).to_string());
    }
    if let Some(commit) = report.runs.iter().find_map(|run| run.commit.as_ref()) {
        facts.push(format!("commit {}", line(&commit.chars().take(12).collect::<String>())));
    }
    facts.join(" · ")
}

fn run_failures(report: &Report) -> String {
    each(digest::run_failures(report), |(_, detail)| {
        format!(r#"<p class="card bad prose">{}</p>"#, block(&detail))
    })
}

fn failed_tests(report: &Report) -> String {
    let mut failed: Vec<_> =
        report.tests.iter().enumerate().filter(|(_, test)| test.status.is_failure()).collect();
    failed.sort_by_key(|(_, test)| test.status != Status::Tripped);
    let open = failed.len() <= MOST_UNFOLDED;
    each(failed, |(index, test)| card(index, test, open))
}

/// Everything that is known of one test. `index` is its place in the report, by which the timeline links to it.
fn card(index: usize, test: &TestResult, open: bool) -> String {
    let row = |term: &str, said: &str| format!("<dt>{term}</dt><dd>{}</dd>", block(said));
    let finding = |finding: &Finding| {
        row(finding.guard.name(), &digest::finding_detail(finding))
            + &each(&finding.help, |help| row("help", help))
    };
    let rows = [
        each(&test.findings, finding),
        each(&test.reason, |reason| row("reason", reason)),
        each(&test.failing_lines, |failing| row("failing", failing)),
        each(digest::case_lines(test), |case| row("case", &case)),
        each(test.is_flaky().then_some(test.attempts), |last| {
            row("flaky", &format!("passed on attempt {last}"))
        }),
        each(&test.partial_skips, |reason| row("skipped", reason)),
        each(&test.notes, |note| row("note", note)),
        each(&test.kept, |sandbox| row("kept", sandbox)),
    ];
    let skipped = test.partial_skips.first().map(|reason| format!("skipped a part: {reason}"));
    let gist = test.findings.first().map(|finding| &finding.detail).or(test.failing_lines.first());
    let gist = gist.or(test.reason.as_ref()).or(skipped.as_ref()).or(test.notes.first());
    let (tone, outcome) = digest::outcome(test);
    format!(
        r#"<details class="card {}" id="test-{index}"{}><summary><b>{outcome}</b> <code>{}</code> <span class="quiet">{} · {}</span>{}</summary><dl>{}</dl>{}</details>"#,
        class(tone),
        if open { " open" } else { "" },
        line(&test.id),
        line(&test.family),
        digest::seconds(test.duration_ms),
        each(gist, |gist| format!(r#"<span class="gist">{}</span>"#, line(gist))),
        rows.concat(),
        each(digest::outputs(test), |(label, output)| format!(
            r#"<p class="quiet">{label}</p><pre>{}</pre>"#,
            block(output)
        )),
    )
}

fn not_run(report: &Report) -> String {
    let kinds = [
        (Status::Skip, "warning", "skipped"),
        (Status::Cancelled, "warning", "cancelled"),
        (Status::Cached, "plain", "cached"),
    ];
    each(kinds, |(status, tone, what)| {
        each(digest::by_reason(report, status), |(reason, tests)| {
            let list = each(&tests, |test| format!("<li><code>{}</code></li>", line(&test.id)));
            format!(
                r#"<details class="card {tone}"><summary><b>{} {what}</b> {}</summary><ul>{list}</ul></details>"#,
                tests.len(),
                block(reason)
            )
        })
    })
}

fn notes(report: &Report) -> String {
    let remarkable = report.tests.iter().enumerate().filter(|(_, test)| {
        test.status == Status::Pass
            && (test.is_flaky() || !test.partial_skips.is_empty() || !test.notes.is_empty())
    });
    each(&report.notes, |note| format!(r#"<p class="card plain prose">{}</p>"#, block(note)))
        + &each(remarkable, |(index, test)| card(index, test, false))
}

fn protections(report: &Report) -> String {
    let topics = each(super::protection::in_full(report), |(topic, statements)| {
        let statements =
            each(statements, |(tone, said)| format!(r#"<dd class="{}">{}</dd>"#, class(tone), block(&said)));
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
    each(tests.chunk_by(|a, b| a.family == b.family), |family| {
        let mut counts = Counts::default();
        family.iter().for_each(|test| counts.add(test));
        let name = line(&family[0].family);
        let with_cases =
            family.iter().flat_map(|test| [TestResult::clone(test)].into_iter().chain(test.cases_as_tests()));
        let with_cases = Vec::from_iter(with_cases);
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
    let rows = each(tests, |test| {
        let (tone, outcome) = digest::outcome(test);
        format!(
            r#"<tr class="{}"><td>{}<td><b>{outcome}</b><td><code>{}</code><td class="quiet">{}"#,
            class(tone),
            digest::seconds(test.duration_ms),
            line(&test.id),
            line(&test.family)
        )
    });
    format!("<table><tr><th>Time<th>Status<th>Test<th>Family\n{rows}</table>")
}

fn each<T>(items: impl IntoIterator<Item = T>, render: impl Fn(T) -> String) -> String {
    items.into_iter().map(render).filter(|html| !html.is_empty()).map(|html| html + "\n").collect()
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Plain => "plain",
        Tone::Warning => "warning",
        Tone::Bad => "bad",
    }
}

fn line(said: &str) -> String {
    text::html(&text::one_line(said))
}

fn block(said: &str) -> String {
    text::html(&text::plain(said))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn shows_every_part_of_a_run() {
        let page = render(&samples::eventful());
        for said in [
            "<h1>A guard tripped</h1>",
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
