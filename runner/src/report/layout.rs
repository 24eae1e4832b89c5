//! The shape of terminal lines: a label in a right-aligned column, and then text.
//!
//! No line starts with a test's own text, so none can pass for one of ours or for a CI command.

use std::collections::HashSet;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::causes::{CauseKey, SharedCause, in_brief};
use super::phrases::Tone;
use super::{Finding, Screen, TestResult, phrases, quarantine};
use crate::base::text;

const LABEL_WIDTH: usize = 12;
const FINDING_WIDTH: usize = 80;

/// Lines being put together for one write.
#[derive(Debug, Default)]
pub struct Lines {
    pub text: String,
    colour: bool,
}

/// Findings as a test's are shown, without colour.
pub fn render_findings(findings: &[Finding]) -> String {
    let mut lines = Lines::default();
    lines.findings(findings);
    lines.text
}

impl Lines {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    pub fn style(&self, tone: Tone) -> Style {
        if !self.colour {
            return Style::new();
        }
        match tone {
            Tone::Good => AnsiColor::Green.on_default().bold(),
            Tone::Plain => Style::new().bold(),
            Tone::Warning => AnsiColor::Yellow.on_default().bold(),
            Tone::Bad => AnsiColor::Red.on_default().bold(),
        }
    }

    /// A horizontal line.
    pub fn rule(&mut self) {
        self.text.push_str("────────────\n");
    }

    /// A label and its text, whose further lines are indented.
    pub fn labelled(&mut self, tone: Tone, label: &str, message: &str) {
        let mut lines = text::lines(message);
        self.label(tone, label);
        self.rest_of_line(lines.next().unwrap_or_default());
        for line in lines {
            self.label(tone, "");
            self.rest_of_line(line);
        }
    }

    /// Like [`Self::labelled`], and breaks long lines.
    fn wrapped(&mut self, tone: Tone, label: &str, message: &str) {
        // Control characters are escaped before the wrapping, since that changes the width.
        let shown: Vec<String> = text::lines(message).map(|line| text::output_line(line, false)).collect();
        let lines = shown.iter().flat_map(|line| wrapped_around_allow(line));
        self.labelled(tone, label, &lines.collect::<Vec<_>>().join("\n"));
    }

    fn rest_of_line(&mut self, line: &str) {
        let line = text::output_line(line, false);
        // GitHub looks for `::` after any indentation, and a label may be empty.
        if line.trim_start().starts_with("::") {
            self.text.push('\\');
        }
        self.text.push_str(&line);
        self.text.push('\n');
    }

    fn label(&mut self, tone: Tone, label: &str) {
        let style = self.style(tone);
        let _ = write!(self.text, "{style}{label:>LABEL_WIDTH$}{style:#} ");
    }

    /// A line such as `PASS [   0.012s] family id`.
    pub fn heading(&mut self, tone: Tone, label: &str, time: &str, family: &str, id: &str) {
        self.label(tone, label);
        let family_style = if self.colour { AnsiColor::Magenta.on_default() } else { Style::new() };
        let _ = writeln!(
            self.text,
            "[{time:>9}] {family_style}{}{family_style:#} {}",
            text::one_line(family),
            text::one_line(id)
        );
    }

    /// The heading of a test. `aside` follows in brackets, unless it is empty.
    pub fn test_heading(&mut self, test: &TestResult, aside: &str) {
        let (tone, label) = phrases::outcome(test);
        let id = if aside.is_empty() { test.id.clone() } else { format!("{} ({aside})", test.id) };
        self.heading(tone, label, &phrases::seconds(test.duration_ms), &test.family, &id);
    }

    /// The heading of a test, with a few words on those of its findings whose causes are `told` elsewhere.
    pub fn heading_with_causes(&mut self, test: &TestResult, told: &HashSet<CauseKey>, place: &str) {
        let known = test.findings.iter().filter(|finding| told.contains(&CauseKey::of(finding)));
        if known.clone().next().is_none() {
            self.test_heading(test, "");
        } else {
            self.test_heading(test, &format!("{}; {place}", in_brief(known, 1)));
        }
    }

    /// Says why a test ended as it did, but for the findings whose causes are `told` elsewhere.
    pub fn causes(&mut self, test: &TestResult, told: &HashSet<CauseKey>) {
        let mut findings = test.findings.clone();
        findings.retain(|finding| !told.contains(&CauseKey::of(finding)));
        self.findings(&findings);
        if let Some(reason) = &test.reason {
            self.labelled(Tone::Plain, "reason:", reason);
        }
        for line in &test.failing_lines {
            self.labelled(Tone::Bad, "failing:", line);
        }
        for line in phrases::case_lines(test) {
            self.labelled(Tone::Bad, "case:", &line);
        }
    }

    /// Says what is worth knowing of a test, whatever its status.
    pub fn remarks(&mut self, test: &TestResult) {
        if test.is_flaky() {
            self.labelled(Tone::Warning, "flaky:", &format!("passed on attempt {}", test.attempts));
        }
        if let Some(remark) = quarantine::remark(test) {
            self.labelled(Tone::Warning, "quarantine:", &remark);
        }
        for reason in &test.partial_skips {
            self.labelled(Tone::Warning, "skipped:", reason);
        }
        for note in &test.notes {
            self.labelled(Tone::Warning, "note:", note);
        }
        self.kept_files(test);
    }

    /// Says where the files of a test are, if the user has asked for them.
    pub fn kept_files(&mut self, test: &TestResult) {
        if let Some(sandbox) = &test.kept {
            self.labelled(Tone::Plain, "kept:", sandbox);
        }
        if test.status.is_failure()
            && let Some(folder) = &test.artifacts
        {
            self.labelled(Tone::Plain, "artifacts:", folder);
        }
    }

    /// Findings that have the same help show it once, after the last of them.
    pub fn findings(&mut self, findings: &[Finding]) {
        for (index, finding) in findings.iter().enumerate() {
            self.finding(finding);
            if let Some(help) = &finding.help
                && findings[index + 1..].iter().all(|later| later.help != finding.help)
            {
                self.wrapped(Tone::Plain, "help:", help);
            }
        }
    }

    fn finding(&mut self, finding: &Finding) {
        self.wrapped(Tone::Bad, &format!("{}:", finding.guard), &phrases::finding_detail(finding));
    }

    pub fn shared_cause(&mut self, cause: &SharedCause) {
        let tests = format!("{} tests alike: {}", cause.tests.len(), cause.test_names());
        self.wrapped(Tone::Bad, "TRIPPED", &text::one_line(&tests));
        for finding in cause.examples() {
            self.finding(finding);
        }
        if let Some(touched) = cause.also_touched() {
            self.wrapped(Tone::Plain, "touched:", &touched);
        }
        for help in cause.helps() {
            self.wrapped(Tone::Plain, "help:", &help);
        }
    }

    /// The screens of a test's labs, after its output if that is wanted.
    pub fn printed(&mut self, test: &TestResult, with_output: bool) {
        if with_output {
            for (label, output) in phrases::outputs(test) {
                self.output(&label, output);
            }
        }
        for screen in &test.screens {
            self.screen(screen);
        }
    }

    /// A program's output under a label, with a bar before each line. Empty output gives nothing.
    pub fn output(&mut self, label: &str, output: &str) {
        if text::lines(output).next().is_some() {
            self.label(Tone::Plain, &format!("{label}:"));
            // The label ends its line, so the space after it goes.
            self.text.pop();
            self.text.push('\n');
        }
        self.behind_bars(output);
    }

    fn screen(&mut self, screen: &Screen) {
        self.labelled(Tone::Plain, "screen:", &screen.title());
        self.behind_bars(&screen.text);
    }

    fn behind_bars(&mut self, output: &str) {
        for line in text::lines(output) {
            let _ = writeln!(self.text, "    │ {}", text::output_line(line, self.colour));
        }
    }
}

/// Breaks a line, but never inside an `allow`, however long: TOML would not take it in pieces.
fn wrapped_around_allow(line: &str) -> Vec<String> {
    const WIDTH: usize = FINDING_WIDTH - LABEL_WIDTH - 1;
    const END: &str = "] }`";
    if let Some(start) = line.find("`allow = {")
        && let Some(end) = line.rfind(END).map(|last| last + END.len())
        && end > start + WIDTH
    {
        let mut lines = text::wrapped(&line[..start], WIDTH);
        lines.push(line[start..].to_owned());
        return lines;
    }
    text::wrapped(line, WIDTH)
}
