//! Makes the report of a run from the engine's outcome, field by field.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::violations::Author;
use super::{Wording, protection, reasons};
use crate::engine::{Occasion, RunOutcome};
use crate::model::{CaseOutcome, PaneScreen, TestOutcome, Violation};
use crate::report::{
    Attempt, CaseResult, Finding, MissingLayer, Placement, Problem, Report, Run, Screen, TestResult,
    ToolVersion, VERSION,
};

impl Wording<'_> {
    pub fn report(&self, outcome: &RunOutcome) -> Report {
        let mut missing_layers = Vec::new();
        for (layer, why) in &outcome.missing_layers {
            missing_layers.push(MissingLayer { name: *layer, reason: protection::layer_absence(why) });
        }
        let mut problems = Vec::new();
        for why in &outcome.faults {
            problems
                .push(Problem { exit_code: reasons::class_of(why).code(), detail: self.cancellation(why) });
        }
        let mut sessions = Vec::new();
        for comparison in &outcome.sessions {
            sessions.push(protection::session_state(&self.without_values(comparison)));
        }
        let mut findings = Vec::new();
        for (occasion, violation) in &outcome.violations {
            findings.push(self.run_finding(occasion, violation));
        }
        let run = Run {
            id: outcome.id.clone(),
            started_unix_ms: milliseconds(outcome.began_at.duration_since(UNIX_EPOCH).unwrap_or_default()),
            duration_ms: milliseconds(outcome.duration),
            jobs: outcome.jobs,
            project: self.project_name(),
            signal: outcome.signal,
            tools: outcome
                .versions
                .iter()
                .map(|(name, line)| ToolVersion { name: name.clone(), printed: self.hide_in_output(line) })
                .collect(),
            ..Run::default()
        };
        Report {
            version: VERSION,
            layers: outcome.layers.iter().collect(),
            guards: outcome.claims.iter().map(protection::guard_state).collect(),
            sessions,
            findings,
            tests: outcome.tests.iter().map(|test| self.test(test)).collect(),
            missing_layers,
            families: outcome.families.iter().map(protection::family_state).collect(),
            problems,
            notes: outcome.notes.iter().map(|note| self.run_note(note)).collect(),
            warnings: Vec::new(),
            runs: vec![run],
            against: None,
        }
    }

    /// The folder of a checkout that tripline has made says nothing of the project.
    fn project_name(&self) -> Option<String> {
        let folder = self.host.developers_tree.as_ref().unwrap_or(&self.registry.root);
        Some(folder.file_name()?.to_string_lossy().into_owned())
    }

    pub fn test(&self, test: &TestOutcome) -> TestResult {
        let author = Author { test: &test.id, family: &test.family };
        let mut result = TestResult {
            id: test.id.to_string(),
            family: test.family.clone(),
            status: test.status,
            duration_ms: milliseconds(test.duration),
            findings: self.findings(&test.violations, author),
            reason: test.reason.as_ref().map(|reason| self.reason(reason)),
            ignored: test.is_ignored,
            quarantine: self.printed(&test.quarantine),
            rerun: None,
            partial_skips: test.partial_skips.iter().map(|why| self.hide_in_output(why)).collect(),
            failing_lines: test.failing_lines.iter().map(|line| self.hide_in_output(line)).collect(),
            notes: test.notes.iter().map(|note| self.test_note(note, author)).collect(),
            output: self.printed(&test.output),
            screens: test.screens.iter().map(|screen| self.screen(screen)).collect(),
            attempts: test.earlier_attempts.len() as u32 + 1,
            earlier_attempts: test.earlier_attempts.iter().map(|attempt| self.attempt(attempt)).collect(),
            kept: test.kept_sandbox.as_ref().map(|sandbox| sandbox.display().to_string()),
            artifacts: test.artifacts.as_ref().map(|folder| folder.display().to_string()),
            placement: test.started.map(|(slot, after)| Placement {
                run: 0,
                slot,
                start_ms: milliseconds(after),
            }),
            cases: test.cases.iter().map(|case| self.case(test, case)).collect(),
            against: None,
            against_reason: None,
            cases_are_checks: test.cases.iter().any(|case| case.is_check),
            warnings: Vec::new(),
            xfail: None,
        };
        self.add_details(&mut result, test);
        result
    }

    fn case(&self, test: &TestOutcome, case: &CaseOutcome) -> CaseResult {
        // The name of a check is output, and no rerun needs it whole.
        let name = if case.is_check { &self.hide_in_output(&case.name) } else { &case.name };
        let id = test.id.case(name);
        let author = Author { test: &id, family: &test.family };
        // A case that never ended has no reason or output of its own, so it gets the test's.
        let is_unfinished = case.is_unfinished();
        let reason_of_test = test.reason.as_ref().map(|reason| self.reason(reason));
        CaseResult {
            status: case.status,
            duration_ms: milliseconds(case.duration),
            findings: self.findings(&case.violations, author),
            reason: if is_unfinished { reason_of_test } else { self.printed(&case.reason) },
            output: self.printed(if is_unfinished { &test.output } else { &case.output }),
            id: id.to_string(),
            warnings: Vec::new(),
            xfail: None,
        }
    }

    fn screen(&self, PaneScreen { tool, lab, pane, text }: &PaneScreen) -> Screen {
        Screen {
            tool: tool.to_string(),
            lab: self.hide_in_output(lab),
            pane: self.printed(pane),
            text: self.hide_in_output(text.as_deref().unwrap_or_default()),
            error: text.as_ref().err().map(|cause| self.hide_in_output(cause)),
        }
    }

    fn attempt(&self, attempt: &TestOutcome) -> Attempt {
        Attempt {
            status: attempt.status,
            duration_ms: milliseconds(attempt.duration),
            reason: attempt.reason.as_ref().map(|reason| self.reason(reason)),
            output: self.printed(&attempt.output),
        }
    }

    fn printed(&self, text: &Option<String>) -> Option<String> {
        text.as_deref().map(|text| self.hide_in_output(text))
    }

    /// The report as files may hold it. A parametrised test has its values in its id, which only the terminal and the
    /// record of failed tests show whole, since a rerun needs it.
    pub fn for_storing(&self, report: &Report) -> Report {
        let mut stored = report.clone();
        let mut texts: Vec<&mut String> = stored.notes.iter_mut().collect();
        texts.extend(stored.problems.iter_mut().map(|problem| &mut problem.detail));
        for test in &mut stored.tests {
            texts.push(&mut test.id);
            texts.extend(test.cases.iter_mut().map(|case| &mut case.id));
            texts.extend(test.findings.iter_mut().map(|finding| &mut finding.detail));
            texts.extend(&mut test.notes);
            texts.extend(&mut test.against_reason);
        }
        for hunk in stored.against.iter_mut().flat_map(|against| &mut against.hunks).flatten() {
            texts.extend(hunk.failing.iter_mut().chain(&mut hunk.doubt));
        }
        for text in texts {
            *text = self.hide_in_id(text);
        }
        stored
    }

    /// A text that is or holds a test's id, as files may hold it.
    pub fn hide_in_id(&self, text: &str) -> String {
        let redactors = self.redactors();
        // Between brackets, where parameters stand, even a plain word may be a password.
        let (name, parameters) = text.split_at(text.find('[').unwrap_or(text.len()));
        redactors.for_ids.hide(&(name.to_owned() + &redactors.for_output.hide(parameters)))
    }

    /// A finding that belongs to no test. Its text starts with what was going on at the time.
    fn run_finding(&self, occasion: &Occasion, violation: &Violation) -> Finding {
        let (family, when) = match occasion {
            Occasion::Comparison => return self.finding(violation, Author::default()),
            Occasion::Listing { family } => (family, format!("the tests of `{family}` were listed")),
            Occasion::Summing { family } => (family, format!("the coverage of `{family}` was reported")),
            Occasion::BetweenTests { family } => (family, format!("`{family}` was between two tests")),
            Occasion::SharedStart { family } => (family, format!("the files of `{family}` ran together")),
            Occasion::VersionGate { family, program } => {
                let name = Path::new(program).file_name().unwrap_or(program).display();
                (family, format!("`{name}` was asked for its version"))
            }
        };
        let finding = self.finding(violation, Author { test: "", family });
        Finding { detail: format!("while {when}: {}", finding.detail), ..finding }
    }
}

fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis() as u64
}
