//! The reporter that people watch: a line for each test, a progress bar under them, and at the end a summary.
//!
//! [`Terminal`] gets the engine's events. It puts the lines for one event together in a `Lines`, and then writes them
//! to standard error at once. This file decides what is said, and `layout` what it looks like.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::causes::{CauseKey, has_only_causes};
use super::layout::Lines;
use super::phrases::Tone;
use super::progress::Progress;
use super::rerun::{RerunCommand, quoted};
use super::summary::SummaryReader;
use super::{Report, TestResult, Wording, phrases, quarantine, summary};
use crate::base::error::exit;
use crate::base::host::Host;
use crate::base::text::{counted, one_line};
use crate::engine::{Event, Reporter};
use crate::guards::own_files::log_mark;
use crate::model::{Status, TestNote};

pub struct Terminal<'a> {
    pub wording: &'a Wording<'a>,
    may_show_progress: bool,
    options: TerminalOptions,
    lines: Lines,
    /// The bar, while one is on the screen.
    progress: Option<Progress>,
    advice_given: HashSet<String>,
    /// The causes of the findings that have been shown in full.
    told: HashSet<CauseKey>,
}

#[derive(Debug, Clone)]
pub struct TerminalOptions {
    /// Tests write straight to the terminal, so there is no progress bar and their output is not shown again.
    pub echoes_output: bool,
    /// How the user calls this program: `tripline` or `cargo xtask`.
    pub command: String,
    /// The words, unquoted, that a rerun needs beside the test's id, such as `--registry` and its value.
    pub rerun_flags: Vec<String>,
    /// The variables whose values `rerun_flags` leaves out.
    pub secret_variables: Vec<String>,
    /// The words, unquoted, that a rerun needs after `--`.
    pub runner_flags: Vec<String>,
    /// Leaves out the passing tests of which there is nothing else to say.
    pub quiet_passes: bool,
}

impl<'a> Terminal<'a> {
    pub fn new(host: &Host, wording: &'a Wording<'a>, options: TerminalOptions) -> Self {
        let can_style = can_style(host, io::stderr().is_terminal());
        let may_show_progress = can_style && !options.echoes_output && !is_set(host, "CI");
        Self {
            wording,
            may_show_progress,
            options,
            lines: Lines::new(wants_colour(host, can_style)),
            progress: None,
            advice_given: HashSet::new(),
            told: HashSet::new(),
        }
    }

    pub fn notice(&mut self, notice: &str) {
        self.lines.labelled(Tone::Plain, "Note", notice);
        self.flush();
    }

    /// Says what the command does next, once its own tests have ended.
    pub fn step(&mut self, label: &str, what: &str) {
        self.progress = None;
        self.lines.labelled(Tone::Plain, label, &one_line(what));
        self.flush();
    }

    /// Shows what another program has printed for the user.
    pub fn show(&mut self, label: &str, output: &str) {
        self.lines.output(label, output);
        self.flush();
    }

    /// The command that runs a test again, as files may hold it.
    pub fn rerun_for_storing(&self) -> RerunCommand {
        RerunCommand::new(&self.options, |words| self.wording.typed_command(words))
    }

    /// Takes the progress bar away, and prints the summary. `is_kept` says whether `show` has this run.
    pub fn finish(mut self, report: &Report, is_kept: bool) {
        self.progress = None;
        if report.exit_code() != exit::PASSED {
            self.lines.rule();
        }
        let show = self.show_command();
        let show = if is_kept { Some(show.as_str()) } else { None };
        summary::summarise(&mut self.lines, report, SummaryReader::SawTheRun { show });
        self.flush();
    }

    /// Of the flags for a rerun, `show` needs and takes only `--registry`.
    fn show_command(&self) -> String {
        let command = format!("{} show", self.options.command);
        match self.options.rerun_flags.windows(2).find(|pair| pair[0] == "--registry") {
            Some(flag) => format!("{command} {}", quoted(flag)),
            None => command,
        }
    }

    fn flush(&mut self) {
        if self.lines.text.is_empty() {
            return;
        }
        match &self.progress {
            Some(progress) => progress.print(&self.lines.text),
            None => write_to_stderr(self.lines.text.as_bytes()),
        }
        self.lines.text.clear();
    }

    fn describe(&mut self, event: Event<'_>) {
        let lines = &mut self.lines;
        match event {
            Event::RunStarted { run_id, tests, families, jobs } => {
                let tests = counted(tests, "test", "tests");
                let families = counted(families, "family", "families");
                let plan = format!("{tests} of {families}, up to {jobs} at once {}", log_mark(run_id));
                lines.labelled(Tone::Good, "Starting", &plan);
            }
            Event::TestStarted { id } => {
                if let Some(progress) = &mut self.progress {
                    progress.started(id);
                }
            }
            Event::SharedStartEnded { id } => {
                if let Some(progress) = &mut self.progress {
                    progress.stopped(id);
                }
            }
            Event::TestSlow { id, family, elapsed } => {
                lines.heading(Tone::Warning, "SLOW", &format!("> {}s", elapsed.as_secs()), family, id);
            }
            Event::TestRetried { attempt } => {
                let attempt = self.wording.test(attempt);
                if let Some(progress) = &mut self.progress {
                    progress.stopped(&attempt.id);
                }
                // An attempt that passed is repeated only because one of its calls was interrupted, which is no news.
                if attempt.status == Status::Pass && attempt.partial_skips.is_empty() {
                    return;
                }
                let label = format!("TRY {} {}", attempt.attempts, phrases::outcome_word(&attempt));
                let time = phrases::seconds(attempt.duration_ms);
                lines.heading(Tone::Warning, &label, &time, &attempt.family, &attempt.id);
                lines.causes(&attempt, &self.told);
            }
            Event::TestFinished(outcome) => {
                let mut test = self.wording.test(outcome);
                // This advice is for the whole family, which may have thousands of such tests.
                if let (Status::Pass, [TestNote::RanWithoutLabs { .. }]) = (test.status, &outcome.notes[..]) {
                    test.notes.retain(|note| self.advice_given.insert(note.clone()));
                }
                if let Some(progress) = &mut self.progress {
                    progress.finished(&test);
                }
                self.describe_test(&test);
            }
        }
    }

    fn describe_test(&mut self, test: &TestResult) {
        let unremarkable = test.notes.is_empty()
            && test.partial_skips.is_empty()
            && !test.is_flaky()
            && !quarantine::has_recovered(test);
        // A test that gets no line of its own is still counted in the summary.
        let left_out = match test.status {
            Status::Pass => self.options.quiet_passes && unremarkable,
            Status::Skip => test.ignored,
            Status::Cached => true,
            Status::Cancelled => test.placement.is_none(),
            Status::Fail | Status::Timeout | Status::Tripped => false,
        };
        if left_out {
            return;
        }
        self.lines.heading_with_causes(test, &self.told, "as above");
        if has_only_causes(test, &self.told) {
            self.lines.kept_files(test);
            return;
        }
        self.lines.causes(test, &self.told);
        self.told.extend(test.findings.iter().map(CauseKey::of));
        self.lines.remarks(test);
        self.lines.printed(test, !self.options.echoes_output);
        if test.status.is_failure() {
            self.suggest_commands(test);
        }
    }

    /// Says how to run a failed test again, and how to diagnose it.
    fn suggest_commands(&mut self, test: &TestResult) {
        let command = RerunCommand::new(&self.options, quoted);
        self.lines.labelled(Tone::Plain, "rerun:", &command.rerun(test));
        // A finding or a quarantine already says what is wrong.
        if test.status != Status::Tripped && !test.is_quarantined_failure() {
            let hint = format!("{}  # if it passes outside tripline", command.diagnose(test));
            self.lines.labelled(Tone::Plain, "diagnose:", &hint);
        }
        self.lines.text.push('\n');
    }
}

impl Reporter for Terminal<'_> {
    fn report(&mut self, event: Event<'_>) {
        self.describe(event);
        self.flush();
        if self.may_show_progress
            && let Event::RunStarted { tests, .. } = event
        {
            self.progress = Progress::start(tests, self.lines.style(Tone::Good));
        }
    }
}

/// Whether a variable is set to something that means yes.
fn is_set(host: &Host, name: &str) -> bool {
    host.var(name).is_some_and(|value| value != "0" && value != "false")
}

pub(super) fn can_style(host: &Host, is_terminal: bool) -> bool {
    is_terminal && host.var("TERM").is_some_and(|term| term != "dumb")
}

pub(super) fn wants_colour(host: &Host, can_style: bool) -> bool {
    host.var("NO_COLOR").is_none() && (can_style || is_set(host, "CLICOLOR_FORCE"))
}

/// Writes all the bytes, also to a stream that its reader made non-blocking, as Node.js does. A closed stream is no
/// reason to end the run, so errors are ignored.
fn write_to_stderr(mut bytes: &[u8]) {
    let stderr = io::stderr().lock();
    while !bytes.is_empty() {
        match rustix::io::write(&stderr, bytes) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => drop(rustix::event::poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], None)),
            Ok(0) | Err(_) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::Registry;
    use crate::model::{TestId, TestOutcome};
    use crate::report::samples;

    fn shown(quiet_passes: bool, colour: bool, show: impl FnOnce(&mut Terminal)) -> String {
        let (host, registry) = (Host::default(), Registry::default());
        let rerun_flags = vec!["--registry".into(), "my tests.toml".into()];
        let options = TerminalOptions {
            echoes_output: false,
            command: "cargo xtask".into(),
            rerun_flags,
            secret_variables: Vec::new(),
            runner_flags: Vec::new(),
            quiet_passes,
        };
        let wording = Wording::new(&host, &registry);
        let mut terminal = Terminal::new(&host, &wording, options);
        terminal.lines = Lines::new(colour);
        show(&mut terminal);
        terminal.lines.text
    }

    #[test]
    fn a_run_as_it_goes() {
        let report = samples::eventful();
        let first = [
            Event::RunStarted { run_id: "r1", tests: 6, families: 2, jobs: 2 },
            Event::TestSlow { id: "tests/ok.sh", family: "unit", elapsed: Duration::from_secs(60) },
            Event::TestRetried {
                attempt: &TestOutcome::new(&TestId::whole("tests/flaky.sh"), "unit", Status::Fail, None),
            },
        ];
        let run = |terminal: &mut Terminal| {
            first.into_iter().for_each(|event| terminal.describe(event));
            report.tests[..5].iter().for_each(|test| terminal.describe_test(test));
        };
        let expected = r"    Starting 6 tests of 2 families, up to 2 at once (run r1)
        SLOW [    > 60s] unit tests/ok.sh
  TRY 1 FAIL [   0.000s] unit tests/flaky.sh
        PASS [   0.041s] unit tests/ok.sh
    skipped: no jq
       note: `sleep 300` was left running, and ended
       FLAKY [   0.041s] unit tests/flaky.sh
      flaky: passed on attempt 2
     output:
    │ lost the race
        FAIL [   0.041s] unit tests/it's red.sh
     reason: exited with 1
    failing: not ok 2 - sums
       kept: /tmp/t1
     output:
    │ ok 1
    │ not ok 2 - sums
     screen: tmux lab tl-lab-a, pane %0
    │ $ sum
     screen: tmux lab tl-lab-a (not read: no answer)
      rerun: cargo xtask test --registry 'my tests.toml' 'tests/it'\''s red.sh'
   diagnose: cargo xtask diagnose --registry 'my tests.toml' 'tests/it'\''s red.sh'  # if it passes outside tripline

     TRIPPED [   0.041s] unit tests/cleanup.sh
    session: `tmux kill-server` tried to connect to your live tmux session;
             blocked (and 2 more like it)
       help: keep TMUX_TMPDIR
      rerun: cargo xtask test --registry 'my tests.toml' tests/cleanup.sh

        SKIP [   0.041s] gated tests/herdr-a.sh
     reason: herdr is not on PATH
";
        assert_eq!(shown(false, false, run), expected);
    }

    #[test]
    fn quiet_passes_hides_only_the_unremarkable() {
        let plain = TestResult::new("a", "unit", Status::Pass);
        assert_eq!(shown(true, false, |terminal| terminal.describe_test(&plain)), "");
        let leaky = TestResult { notes: vec!["left `sleep` running".into()], ..plain };
        assert!(
            shown(true, false, |terminal| terminal.describe_test(&leaky)).contains("left `sleep` running")
        );
    }

    #[test]
    fn a_quarantine_is_shown_even_when_quiet() {
        let report = samples::quarantined();
        let text =
            shown(true, false, |terminal| report.tests.iter().for_each(|test| terminal.describe_test(test)));
        for said in [
            " QUARANTINED [   0.000s] unit known.py\n",
            "quarantine: since 2.0 (its failure fails no run)\n",
            "quarantine: was red (it passed, so the quarantine may be lifted)\n",
        ] {
            assert!(text.contains(said), "{said} in {text}");
        }
    }

    #[test]
    fn hostile_text_stays_text() {
        let report = samples::hostile();
        let whole_run = |terminal: &mut Terminal| {
            report.tests.iter().for_each(|test| terminal.describe_test(test));
            summary::summarise(&mut terminal.lines, &report, SummaryReader::SawNothing);
        };
        let text = shown(false, false, whole_run);
        assert!(text.contains("boom()"));
        assert!(!text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{text}");
        assert!(
            !text.contains("##[") && !text.lines().any(|line| line.trim_start().starts_with("::")),
            "{text}"
        );

        let coloured = shown(false, true, whole_run);
        for sequence in coloured.split('\x1b').skip(1) {
            let after_codes = sequence.trim_start_matches(|c: char| c.is_ascii_digit() || "[;".contains(c));
            assert!(after_codes.starts_with('m'), "{sequence:?}");
        }
    }

    #[test]
    fn no_color_outranks_everything() {
        for (variables, can_style, expected) in [
            (&[][..], true, true),
            (&[], false, false),
            (&["CLICOLOR_FORCE"], false, true),
            (&["CLICOLOR_FORCE", "NO_COLOR"], true, false),
        ] {
            let env = variables.iter().map(|name| (name.into(), "1".into())).collect();
            assert_eq!(wants_colour(&Host { env, ..Host::default() }, can_style), expected, "{variables:?}");
        }
    }
}
