//! Annotations and a step summary on GitHub Actions.
//!
//! An annotation is a workflow command, a line such as `::error title=T::message` in the step's output. The step
//! summary is appended to the file that `GITHUB_STEP_SUMMARY` names.

use std::fs::File;
use std::io;
use std::io::Write as _;
use std::os::fd::AsFd;
use std::path::Path;

use super::causes::SharedCauses;
use super::counts::Counts;
use super::{Outputs, Report, TestResult, against, phrases, quarantine};
use crate::base::host::Host;
use crate::base::text;
use crate::kinds::parse_file_test_id;
use crate::model::Status;

/// GitHub shows no more errors, and no more warnings, than this for one step.
const MOST_ANNOTATIONS: usize = 10;
const MOST_MESSAGE_CHARACTERS: usize = 4000;
/// GitHub drops a step's whole summary if it is larger.
const MOST_SUMMARY_BYTES: usize = 1 << 20;
const MOST_NAMED: usize = 10;
const MOST_COMPARED: usize = 200;
const MOST_OUTPUT_CHARACTERS: usize = 4000;

pub fn is_in_actions(host: &Host) -> bool {
    host.var("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Does nothing outside GitHub Actions. A failure here is only a warning, as the run's verdict stands without it.
pub fn publish(host: &Host, report: &Report, outputs: &Outputs) {
    if !is_in_actions(host) {
        return;
    }
    // GitHub reads commands from both streams, and a stream that carries a report must hold nothing else.
    let commands = annotations(report, |id| repository_path(host, id));
    if !outputs.has_report_on(io::stdout().as_fd()) {
        let _ = io::stdout().write_all(commands.as_bytes());
    } else if !outputs.has_report_on(io::stderr().as_fd()) {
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

struct GithubAnnotation {
    file: Option<String>,
    title: String,
    message: String,
}

impl GithubAnnotation {
    /// The workflow command, with its newline. `level` is `error` or `warning`.
    fn command(&self, level: &str) -> String {
        let file = match &self.file {
            Some(file) => format!("file={},", escape_property(file)),
            None => String::new(),
        };
        let message = escape_message(&text::plain(&text::shortened(&self.message, MOST_MESSAGE_CHARACTERS)));
        format!("::{level} {file}title={}::{message}\n", escape_property(&self.title))
    }
}

/// The workflow commands for a report. `file_of` gives the file that a test's id names.
fn annotations(report: &Report, file_of: impl Fn(&str) -> Option<String>) -> String {
    let mut errors = Vec::new();
    for (title, message) in phrases::run_failures(report) {
        errors.push(GithubAnnotation { file: None, title, message });
    }
    let shared = SharedCauses::of(report);
    for cause in shared.list.iter().take(MOST_ANNOTATIONS) {
        let (_, first) = cause.tests[0];
        let title = format!("{} TRIPPED ({})", cause.tests.len(), cause.title());
        errors.push(GithubAnnotation { file: file_of(&first.id), title, message: cause.text() });
    }
    let mut failed = failures(report, &shared);
    failed.retain(|test| !test.is_quarantined_failure());
    for test in failed.into_iter().take(MOST_ANNOTATIONS) {
        let outcome = test.against.map(|outcome| format!(" ({})", outcome.name())).unwrap_or_default();
        errors.push(GithubAnnotation {
            file: file_of(&test.id),
            title: format!("{} {}{outcome}", phrases::outcome_word(test), test.id),
            message: phrases::failure_text(test),
        });
    }

    let mut warnings = Vec::new();
    for (reason, tests) in phrases::by_reason(report, Status::Skip) {
        let count = tests.iter().filter(|test| !test.ignored).count();
        if count > 0 {
            let title = format!("{} skipped", text::counted(count, "test", "tests"));
            warnings.push(GithubAnnotation { file: None, title, message: reason.to_owned() });
        }
    }
    for test in report.tests.iter().filter(|test| test.is_flaky()).take(MOST_ANNOTATIONS) {
        warnings.push(GithubAnnotation {
            file: file_of(&test.id),
            title: format!("FLAKY {}", test.id),
            message: format!("passed on attempt {}", test.attempts),
        });
    }

    for message in quarantine::sentences(report) {
        warnings.push(GithubAnnotation { file: None, title: "quarantine".to_owned(), message });
    }

    let mut commands = String::new();
    for (level, annotations) in [("error", errors), ("warning", warnings)] {
        for annotation in annotations.iter().take(MOST_ANNOTATIONS) {
            commands += &annotation.command(level);
        }
    }
    commands
}

/// The failures that no shared cause explains. Old and quarantined ones come last, since there is not room for all.
fn failures<'a>(report: &'a Report, shared: &SharedCauses) -> Vec<&'a TestResult> {
    let mut tests: Vec<&TestResult> = report.tests.iter().filter(|test| test.status.is_failure()).collect();
    tests.retain(|test| !shared.explains(test));
    tests.sort_by_key(|test| !test.is_new_failure());
    tests
}

/// Escapes the message of a workflow command.
fn escape_message(lines: &str) -> String {
    lines.replace('%', "%25").replace('\n', "%0A")
}

/// Escapes the value of a workflow command's property.
fn escape_property(value: &str) -> String {
    escape_message(&text::one_line(value)).replace(':', "%3A").replace(',', "%2C")
}

fn append_summary(path: &Path, report: &Report) -> io::Result<()> {
    let mut file = File::options().append(true).create(true).open(path)?;
    // Earlier commands of the step share the limit.
    let used = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    file.write_all(summary(report, MOST_SUMMARY_BYTES.saturating_sub(used)).as_bytes())
}

/// The step summary, cut between two blocks so that it takes at most `room` bytes.
fn summary(report: &Report, room: usize) -> String {
    const CUT: &str = "<p>The rest does not fit here: see the log.</p>\n\n";
    let mut page = String::new();
    for block in summary_blocks(report) {
        if page.len() + block.len() + "\n\n".len() + CUT.len() > room {
            return if CUT.len() > room { page } else { page + CUT };
        }
        page = page + &block + "\n\n";
    }
    page
}

/// Each block is HTML on one line, inside which Markdown means nothing.
fn summary_blocks(report: &Report) -> Vec<String> {
    let (_, verdict) = phrases::verdict(report);
    let mut blocks =
        vec![format!("<h3>tripline: {verdict}</h3><p>{}</p>", Counts::of(report)), protection_table(report)];
    for (title, detail) in phrases::run_failures(report) {
        blocks.push(format!("<p><b>{title}</b></p><pre>{}</pre>", escaped(&detail)));
    }
    for (_, label, line) in against::lines(report, MOST_NAMED).into_iter().take(MOST_COMPARED) {
        blocks.push(format!("<p>{label} {}</p>", code(&line)));
    }
    let shared = SharedCauses::of(report);
    for cause in &shared.list {
        let (count, title, text) = (cause.tests.len(), code(&cause.title()), escaped(&cause.text()));
        blocks.push(format!("<p><b>{count} TRIPPED</b> {title}</p><pre>{text}</pre>"));
    }
    let failed = failures(report, &shared).into_iter();
    let flaky = report.tests.iter().filter(|test| test.is_flaky());
    for test in failed.chain(flaky) {
        let output = test.output.as_deref().map(|output| format!("<pre>{}</pre>", escaped(&tail(output))));
        let mut screens = String::new();
        for screen in &test.screens {
            screens +=
                &format!("<p>{}</p><pre>{}</pre>", code(&screen.title()), escaped(&tail(&screen.text)));
        }
        blocks.push(format!(
            "<details><summary><b>{}</b> {}</summary><pre>{}</pre>{}{screens}</details>",
            phrases::outcome_word(test),
            code(&test.id),
            escaped(&phrases::failure_text(test)),
            output.unwrap_or_default(),
        ));
    }
    for (reason, tests) in phrases::by_reason(report, Status::Skip) {
        blocks.push(format!("<p><b>{} skipped:</b> {}</p>", tests.len(), code(reason)));
    }
    for sentence in &quarantine::sentences(report) {
        blocks.push(format!("<p><b>Quarantine:</b> {}</p>", code(sentence)));
    }
    for note in &report.notes {
        blocks.push(format!("<p><b>Note:</b> {}</p>", code(note)));
    }
    blocks
}

fn protection_table(report: &Report) -> String {
    let mut rows = String::new();
    for (topic, statements) in super::protection::in_full(report) {
        let statements: Vec<String> = statements.iter().map(|(_, statement)| code(statement)).collect();
        rows += &format!("<tr><th align=\"left\">{topic}</th><td>{}</td></tr>", statements.join("<br>"));
    }
    format!("<table>{rows}</table>")
}

/// Escapes text and marks it as code. Outside `code` and `pre`, GitHub would make links of addresses, `@names` and
/// `#1`.
fn code(words: &str) -> String {
    format!("<code>{}</code>", text::html(&text::one_line(words)))
}

/// Escapes text for HTML, and keeps it on one line.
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
    fn a_quarantine_gives_warnings_and_no_error() {
        let expected = "\
::warning title=quarantine::slow.py failed in quarantine: hangs
::warning title=quarantine::known.py failed in quarantine: since 2.0
::warning title=quarantine::mended.py passed, so this quarantine may be lifted: was red
";
        assert_eq!(annotations(&samples::quarantined(), |_| None), expected);
        let page = summary(&samples::quarantined(), MOST_SUMMARY_BYTES);
        assert!(page.contains("<b>QUARANTINED</b>") && page.contains("may be lifted"), "{page}");
    }

    #[test]
    fn hostile_text_adds_no_command_and_no_markup() {
        let commands = annotations(&samples::hostile(), |id| Some(id.to_owned()));
        assert_eq!(commands.split_terminator(['\n', '\r']).count(), 10, "{commands}");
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
