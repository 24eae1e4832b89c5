//! Annotations and a step summary on GitHub Actions.

use std::fmt::Write as _;
use std::fs::File;
use std::io;
use std::io::Write as _;
use std::os::fd::AsFd;
use std::path::Path;

use super::digest::Counts;
use super::{Outputs, Report, digest};
use crate::base::host::Host;
use crate::base::text;
use crate::kinds::parse_file_test_id;
use crate::model::Status;

/// GitHub shows no more of one level for a step.
const MOST_ANNOTATIONS: usize = 10;
const MOST_MESSAGE_CHARACTERS: usize = 4000;
/// GitHub drops a step's whole summary if it is larger.
const MOST_SUMMARY_BYTES: usize = 1 << 20;
const MOST_OUTPUT_CHARACTERS: usize = 4000;

/// Does nothing elsewhere. A failure here is only a warning, as the run's verdict stands without it.
pub fn publish(host: &Host, report: &Report, outputs: &Outputs) {
    if host.var("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return;
    }
    // GitHub reads commands from both streams, and a stream that carries a report must hold nothing else.
    let commands = annotations(report, |id| repository_path(host, id));
    if !outputs.go_to(io::stdout().as_fd()) {
        let _ = io::stdout().write_all(commands.as_bytes());
    } else if !outputs.go_to(io::stderr().as_fd()) {
        let _ = io::stderr().write_all(commands.as_bytes());
    }
    if let Some(path) = host.var("GITHUB_STEP_SUMMARY")
        && let Err(cause) = append_summary(Path::new(path), report)
    {
        let _ = writeln!(io::stderr(), "warning: cannot write to the file in GITHUB_STEP_SUMMARY: {cause}");
    }
}

/// The file that a test's id names, from the top of the repository.
fn repository_path(host: &Host, id: &str) -> Option<String> {
    let file = host
        .cwd
        .join(parse_file_test_id(id).container())
        .canonicalize()
        .ok()
        .filter(|file| file.is_file())?;
    let workspace = Path::new(host.var("GITHUB_WORKSPACE")?).canonicalize().ok()?;
    Some(file.strip_prefix(workspace).ok()?.to_str()?.to_owned())
}

fn annotations(report: &Report, file_of: impl Fn(&str) -> Option<String>) -> String {
    let of_run = digest::run_failures(report).into_iter().map(|(title, detail)| (None, title, detail));
    let failed = report.tests.iter().filter(|test| test.status.is_failure()).map(|test| {
        (file_of(&test.id), format!("{} {}", digest::outcome(test).1, test.id), digest::failure_text(test))
    });
    let skips = digest::by_reason(report, Status::Skip).into_iter().filter_map(|(reason, tests)| {
        let count = tests.iter().filter(|test| !test.ignored).count();
        (count > 0)
            .then(|| (None, format!("{} skipped", text::counted(count, "test", "tests")), reason.to_owned()))
    });
    let flaky = report.tests.iter().filter(|test| test.is_flaky()).map(|test| {
        (file_of(&test.id), format!("FLAKY {}", test.id), format!("passed on attempt {}", test.attempts))
    });
    let errors = of_run.chain(failed).take(MOST_ANNOTATIONS).map(|annotation| ("error", annotation));
    let warnings = skips.chain(flaky).take(MOST_ANNOTATIONS).map(|annotation| ("warning", annotation));

    let mut commands = String::new();
    for (level, (file, title, message)) in errors.chain(warnings) {
        let file = file.map(|file| format!("file={},", property(&file))).unwrap_or_default();
        let message = data(&text::plain(&text::shortened(&message, MOST_MESSAGE_CHARACTERS)));
        let _ = writeln!(commands, "::{level} {file}title={}::{message}", property(&title));
    }
    commands
}

fn data(lines: &str) -> String {
    lines.replace('%', "%25").replace('\n', "%0A")
}

fn property(value: &str) -> String {
    data(&text::one_line(value)).replace(':', "%3A").replace(',', "%2C")
}

fn append_summary(path: &Path, report: &Report) -> io::Result<()> {
    let mut file = File::options().append(true).create(true).open(path)?;
    // Earlier commands of the step share the limit.
    let used = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    file.write_all(summary(report, MOST_SUMMARY_BYTES.saturating_sub(used)).as_bytes())
}

/// Each block is HTML on one line, inside which Markdown means nothing.
fn summary(report: &Report, room: usize) -> String {
    const CUT: &str = "<p>The rest does not fit here: see the log.</p>\n\n";
    let mut blocks =
        vec![format!("<h3>tripline: {}</h3><p>{}</p>", digest::verdict(report).1, Counts::of(report))];

    let rows = super::protection::in_full(report).into_iter().map(|(topic, statements)| {
        let statements: Vec<String> = statements.iter().map(|(_, statement)| code(statement)).collect();
        format!("<tr><th align=\"left\">{topic}</th><td>{}</td></tr>", statements.join("<br>"))
    });
    blocks.push(format!("<table>{}</table>", rows.collect::<String>()));
    for (title, detail) in digest::run_failures(report) {
        blocks.push(format!("<p><b>{title}</b></p><pre>{}</pre>", escaped(&detail)));
    }
    let failed = report.tests.iter().filter(|test| test.status.is_failure());
    for test in failed.chain(report.tests.iter().filter(|test| test.is_flaky())) {
        let output = test.output.as_deref().map(|output| format!("<pre>{}</pre>", escaped(&tail(output))));
        blocks.push(format!(
            "<details><summary><b>{}</b> {}</summary><pre>{}</pre>{}</details>",
            digest::outcome(test).1,
            code(&test.id),
            escaped(&digest::failure_text(test)),
            output.unwrap_or_default(),
        ));
    }
    for (reason, tests) in digest::by_reason(report, Status::Skip) {
        blocks.push(format!("<p><b>{} skipped:</b> {}</p>", tests.len(), code(reason)));
    }
    blocks.extend(report.notes.iter().map(|note| format!("<p><b>Note:</b> {}</p>", code(note))));

    let mut page = String::new();
    for block in blocks {
        if page.len() + block.len() + "\n\n".len() + CUT.len() > room {
            return if CUT.len() > room { page } else { page + CUT };
        }
        page = page + &block + "\n\n";
    }
    page
}

/// Outside `code` and `pre`, GitHub would still make links of addresses, `@names` and `#numbers`.
fn code(said: &str) -> String {
    format!("<code>{}</code>", text::html(&text::one_line(said)))
}

fn escaped(lines: &str) -> String {
    text::html(&text::plain(lines)).replace('\n', "&#10;")
}

fn tail(output: &str) -> String {
    match output.char_indices().nth_back(MOST_OUTPUT_CHARACTERS) {
        Some((start, _)) => format!("...{}", &output[start..]),
        None => output.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{TestResult, samples};

    #[test]
    fn annotates_failures_findings_skips_and_flaky_tests() {
        let expected = "\
::error title=home guard::home: ~/.zshrc changed
::error title=signal control::the signal guard stayed silent: it missed the violation that was committed to test it
::error title=problem::the lane is required, and 2 tests skipped
::error file=app/tests/it's red.sh,title=FAIL tests/it's red.sh::exited with 1%0Anot ok 2 - sums
::error file=app/tests/cleanup.sh,title=TRIPPED tests/cleanup.sh::session: `tmux kill-server` tried to connect to \
your live tmux session; blocked (and 2 more like it)%0Ahelp: keep TMUX_TMPDIR
::warning title=2 tests skipped::herdr is not on PATH
::warning file=app/tests/flaky.sh,title=FLAKY tests/flaky.sh::passed on attempt 2
";
        assert_eq!(annotations(&samples::eventful(), |id| Some(format!("app/{id}"))), expected);
    }

    #[test]
    fn hostile_text_adds_no_command_and_no_markup() {
        let commands = annotations(&samples::hostile(), |id| Some(id.to_owned()));
        assert_eq!(commands.split_terminator(['\n', '\r']).count(), 7, "{commands}");
        assert!(commands.contains("%250A") && commands.contains("title=FAIL %3A%3Aerror"), "{commands}");

        let page = summary(&samples::hostile(), MOST_SUMMARY_BYTES);
        assert!(page.contains("boom()") && !page.contains("<script") && !page.contains("<img"), "{page}");
        let blocks = ["<h3>", "<table>", "<p>", "<details>"];
        assert!(page.lines().all(|line| line.is_empty() || blocks.iter().any(|tag| line.starts_with(tag))));
    }

    #[test]
    fn the_summary_shares_the_limit_with_earlier_commands() {
        let test =
            TestResult { output: Some("<".repeat(9000)), ..TestResult::new("a", "unit", Status::Fail) };
        let report = Report { tests: vec![test; 40], ..samples::eventful() };
        let file = tempfile::NamedTempFile::new().unwrap();
        (0..3).for_each(|_| append_summary(file.path(), &report).unwrap());
        let page = std::fs::read_to_string(file.path()).unwrap();
        assert!(page.len() <= MOST_SUMMARY_BYTES && page.contains("does not fit"));
    }
}
