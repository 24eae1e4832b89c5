//! Runs the trials of one comparison in turn, and writes down what they show.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::Comparison;
use super::change::TreeEntry;
use super::changed_tests::{TestEdit, TestEdits};
use super::failure::FailureComparison;

use super::hunks::{self, Hunk};
use super::messages::MessageMask;
use super::review_trials::TrialSetup;
use super::trial::{Expectation, TestAttempt, TrialAnswer, WantedTest};
use super::verdicts::{self, Judgement};
use crate::base::error::{Result, exit};
use crate::base::text::{counted, some_of};
use crate::kinds::kind_of;
use crate::model::{Layer, Status, TestCase, TestOutcome};
use crate::report::{self, Against, AgainstOutcome, HunkResult, Problem, Report, Terminal};

const WITH_WHOLE_CHANGE: &str = "on the base with the whole change";

pub struct Review<'a, 't> {
    pub(super) comparison: &'a Comparison<'a>,
    planned: &'a [TestCase],
    /// The tests as they ended in the work tree.
    pub(super) tests: Vec<ReviewedTest<'a>>,
    pub(super) terminal: &'a mut Terminal<'t>,
    judgements: HashMap<&'a str, Judgement>,
    /// What protected each trial, and the harm that was done in it.
    pub(super) reports: Vec<(String, Report)>,
    notes: Vec<String>,
    /// Whether every test that ran in the work tree had the observer.
    pub(super) has_observer: bool,
}

pub(super) struct ReviewedTest<'a> {
    pub case: &'a TestCase,
    attempt: TestAttempt,
}

impl ReviewedTest<'_> {
    fn passes(&self) -> bool {
        matches!(self.attempt.result.status, Status::Pass | Status::Cached)
    }

    pub fn wanted(&self) -> WantedTest {
        let Self { case, attempt } = self;
        let cases = attempt.result.cases.iter().map(|case| case.id.clone());
        WantedTest {
            id: case.id.to_string(),
            family: attempt.result.family.clone(),
            file: case.file.clone().map(Into::into),
            only_cases: cases.chain([case.id.to_string()]).collect(),
            shares_process: case.server.is_some() || case.reuses_process(),
        }
    }
}

impl<'a, 't> Review<'a, 't> {
    pub fn new(
        comparison: &'a Comparison<'a>,
        planned: &'a [TestCase],
        outcomes: &[TestOutcome],
        terminal: &'a mut Terminal<'t>,
    ) -> Self {
        let cases: HashMap<&str, &TestCase> = planned.iter().map(|case| (case.id.as_str(), case)).collect();
        let mut tests = Vec::new();
        for outcome in outcomes {
            tests.push(ReviewedTest {
                case: cases[outcome.id.as_str()],
                attempt: TestAttempt::new(outcome, terminal.wording),
            });
        }
        Self {
            comparison,
            planned,
            tests,
            terminal,
            judgements: HashMap::new(),
            reports: Vec::new(),
            notes: Vec::new(),
            has_observer: false,
        }
    }

    pub fn run(mut self, report: &mut Report) {
        let comparison = self.comparison;
        self.has_observer = report.families.iter().all(|family| family.layers.contains(&Layer::Observer));
        self.judge_failures();
        if let Err(error) = self.judge_passes() {
            self.notes.push(format!("the passing tests were not compared: {}", error.message()));
        }
        let mut hunks = None;
        if comparison.each_hunk {
            match self.undo_each_hunk() {
                Ok(results) => hunks = Some(results),
                Err(error) => self.notes.push(format!("no hunk was undone: {}", error.message())),
            }
        }

        for test in &mut report.tests {
            if let Some((outcome, reason)) = self.judgements.remove(test.id.as_str()) {
                test.against = Some(outcome);
                test.against_reason = reason;
            }
        }
        for (title, trial) in self.reports {
            report::add_trial(report, &title, trial);
        }
        report.notes.append(&mut self.notes);
        let has_run =
            |test: &ReviewedTest| test.attempt.has_started && test.attempt.result.status != Status::Skip;
        if report.exit_code() == exit::PASSED
            && !self.tests.iter().any(has_run)
            && self.tests.iter().any(|test| !test.attempt.has_started)
        {
            let detail = "no test could start, so nothing was tested".to_owned();
            report.problems.push(Problem { exit_code: exit::FAILED, detail });
        }
        let name = |file: &PathBuf| file.display().to_string();
        report.against = Some(Against {
            base: comparison.base.commit.clone(),
            description: comparison.base.description.clone(),
            test_files: comparison.test_files.iter().map(name).collect(),
            fix_files: comparison.fix().map(|(file, _)| name(file)).collect(),
            hunks,
        });
    }

    fn judge(&mut self, index: usize, judgement: Judgement) {
        self.judgements.insert(self.tests[index].case.id.as_str(), judgement);
    }

    fn judge_failures(&mut self) {
        let comparison = self.comparison;
        let mut failing = Vec::new();
        for index in 0..self.tests.len() {
            match self.tests[index].attempt.result.status {
                // Whatever the base does, this failure would be no news.
                _ if self.tests[index].attempt.result.is_quarantined_failure() => {}
                Status::Fail | Status::Timeout => failing.push(index),
                Status::Tripped => self.judge(
                    index,
                    (AgainstOutcome::Broken, Some("a trip fails the run, even an old one".to_owned())),
                ),
                Status::Pass | Status::Cached | Status::Skip | Status::Cancelled => {}
            }
        }
        for index in std::mem::take(&mut failing) {
            match comparison.changed_guard(self.tests[index].case) {
                Some(key) => {
                    let why = format!(
                        "it did not run on the base, whose registry would guard it otherwise, by `{key}`"
                    );
                    self.judge(index, (AgainstOutcome::Broken, Some(why)));
                }
                None => failing.push(index),
            }
        }
        let mut files =
            comparison.files(|file| !comparison.base_has_registry && file == comparison.registry_file);
        let unseen = self.try_failures("on the base as it was committed", &files, &mut failing);

        // Listing a folder may mean nothing, or may be how a test looks for a file. Only the file's presence tells.
        let copies: Vec<(PathBuf, TreeEntry)> =
            unseen.iter().map(|file| comparison.sample_of(file)).collect();
        files.extend(copies.iter().map(|(path, entry)| (path.as_path(), entry)));
        self.try_failures("on the base with the ignored files that it lacks", &files, &mut failing);
    }

    /// Judges these failing tests, and keeps those that seem old but have listed a folder which lacks files. Returns
    /// those files.
    fn try_failures(
        &mut self,
        title: &str,
        files: &[(&Path, &TreeEntry)],
        failing: &mut Vec<usize>,
    ) -> BTreeSet<PathBuf> {
        let mut unseen = BTreeSet::new();
        if failing.is_empty() {
            return unseen;
        }
        let comparison = self.comparison;
        let trial = self.try_tests(TrialSetup::new(title, files, Expectation::Failure), failing);
        let mask = MessageMask::new(&comparison.change, [&comparison.tree.top, &trial.top]);
        for index in std::mem::take(failing) {
            let ReviewedTest { case, attempt } = &self.tests[index];
            let failures =
                FailureComparison { kind: kind_of(&comparison.registry.families[case.family]), mask: &mask };
            let judgement = verdicts::of_failure(attempt, &trial.answer, &failures);
            if judgement.0 == AgainstOutcome::FailedBefore {
                let files = &trial.answer.tests[case.id.as_str()].unseen_files;
                if !files.is_empty() {
                    unseen.extend(files.iter().map(|file| file.to_path_buf()));
                    failing.push(index);
                }
            }
            self.judge(index, judgement);
        }
        unseen
    }

    fn judge_passes(&mut self) -> Result<()> {
        let comparison = self.comparison;
        let Comparison { change, test_files, registry, tree, .. } = comparison;
        let edits = TestEdits::new(change, test_files, registry, &tree.top, self.planned)?;
        let mut to_try = Vec::new();
        let mut nearby = HashSet::new();
        for index in 0..self.tests.len() {
            let test = &self.tests[index];
            if !test.passes() {
                continue;
            }
            let is_flaky =
                test.attempt.result.earlier_attempts.iter().any(|attempt| attempt.status.is_failure());
            match edits.of(test.case) {
                TestEdit::WithinFix(file) => {
                    self.judge(
                        index,
                        (AgainstOutcome::Unknown, Some(format!("it shares {} with the fix", file.display()))),
                    );
                }
                TestEdit::NewOrChanged if is_flaky => {
                    self.judge(
                        index,
                        (AgainstOutcome::Unknown, Some("it is flaky in the work tree".to_owned())),
                    );
                }
                TestEdit::NewOrChanged => to_try.push(index),
                TestEdit::Nearby if !is_flaky => {
                    to_try.push(index);
                    nearby.insert(index);
                }
                TestEdit::Nearby | TestEdit::Untouched => {}
            }
        }
        if to_try.is_empty() {
            return Ok(());
        }

        let files = comparison.files(|file| test_files.contains(file));
        let (trial, were_isolated) = self.find_failures(
            TrialSetup::new("on the base with the change's tests", &files, Expectation::Failure),
            &to_try,
        );
        let mut seem_fixed = Vec::new();
        for index in to_try {
            let ReviewedTest { case, attempt } = &self.tests[index];
            let judgement = verdicts::of_pass(
                &attempt.result,
                &trial,
                kind_of(&registry.families[case.family]),
                case.is_group,
            );
            if judgement.0 == AgainstOutcome::Fixed {
                seem_fixed.push(index);
            } else if nearby.contains(&index) {
                // Of a test that was not edited itself, only a failure on the base is news.
                continue;
            }
            self.judge(index, judgement);
        }
        if seem_fixed.is_empty() {
            return Ok(());
        }

        // A pass in the checkout that is there is enough. A failure may be due to what the base has built in it.
        if comparison.last_checkout.borrow().is_some() {
            let fix = comparison.files(|file| !test_files.contains(file));
            let setup = TrialSetup::new(WITH_WHOLE_CHANGE, &fix, Expectation::Pass);
            let setup =
                TrialSetup { isolates_tests: were_isolated, tries_parts: false, goes_on: true, ..setup };
            let trial = self.try_tests(setup, &seem_fixed).answer;
            seem_fixed.retain(|index| {
                verdicts::doubt_with_whole_change(&self.tests[*index].attempt.result, &trial).is_some()
            });
            if seem_fixed.is_empty() {
                return Ok(());
            }
        }
        let trial = self.try_with_whole_change(&seem_fixed, were_isolated);
        for index in seem_fixed {
            if let Some(doubt) = verdicts::doubt_with_whole_change(&self.tests[index].attempt.result, &trial)
            {
                self.judge(index, (AgainstOutcome::Unknown, Some(doubt)));
            }
        }
        Ok(())
    }

    fn undo_each_hunk(&mut self) -> Result<Vec<HunkResult>> {
        let comparison = self.comparison;
        let base = comparison.check_base_out()?;
        let mut all = Vec::new();
        for (file, now) in comparison.fix() {
            all.extend(hunks::of_file(&base.path, file, now)?);
        }
        drop(base);
        if all.is_empty() {
            return Ok(Vec::new());
        }

        // Only a test that passes in a checkout can show what a hunk is good for.
        let mut passing = Vec::from_iter(0..self.tests.len());
        passing.retain(|index| self.tests[*index].passes());
        let mut doubts = Vec::new();
        if !passing.is_empty() {
            let trial = self.try_with_whole_change(&passing, false);
            passing.retain(|index| {
                let test = &self.tests[*index].attempt.result;
                let doubt = verdicts::doubt_with_whole_change(test, &trial);
                doubts.extend(doubt.as_ref().map(|doubt| format!("{}: {doubt}", test.id)));
                doubt.is_none()
            });
        }
        if let Some(first) = doubts.first() {
            let tests = counted(doubts.len(), "test", "tests");
            self.notes.push(format!("--each-hunk did without {tests}, such as {first}"));
        }

        let mut results = Vec::new();
        for (number, hunk) in all.iter().enumerate() {
            let mut result = HunkResult::new(&hunk.path, hunk.line);
            if passing.is_empty() {
                result.doubt = Some("no test passes in a checkout with the whole change".to_owned());
            } else {
                self.undo(hunk, &format!("{} of {}", number + 1, all.len()), &passing, &mut result);
            }
            results.push(result);
        }
        Ok(results)
    }

    fn undo(&mut self, hunk: &Hunk, number: &str, tests: &[usize], result: &mut HunkResult) {
        let change = &self.comparison.change;
        let undone = hunk.undone(&change.files[&hunk.path].now);
        let mut files = self.comparison.files(|file| file != hunk.path);
        files.push((&hunk.path, &undone));
        let title = format!("without hunk {number}, {}:{}", hunk.path.display(), hunk.line);
        let setup =
            TrialSetup { tries_parts: false, ..TrialSetup::new(&title, &files, Expectation::Failure) };
        let (trial, _) = self.find_failures(setup, tests);
        if let Some(error) = trial.error {
            result.doubt =
                Some(format!("no test could run without it: {}", error.lines().next().unwrap_or_default()));
            return;
        }
        let mut doubts = Vec::new();
        for index in tests {
            let id = self.tests[*index].case.id.as_str();
            match verdicts::reliable_result(&trial, id, "without it") {
                Ok(tried) if tried.status().is_failure() => result.failing.push(id.to_owned()),
                Ok(_) => {}
                Err(doubt) => doubts.push(format!("{id}: {doubt}")),
            }
        }
        result.failing.sort();
        if result.failing.is_empty() && !doubts.is_empty() {
            result.doubt = Some(some_of(doubts, 1));
        }
    }

    fn try_with_whole_change(&mut self, tests: &[usize], isolates_tests: bool) -> TrialAnswer {
        let files = self.comparison.files(|_| true);
        let setup = TrialSetup::new(WITH_WHOLE_CHANGE, &files, Expectation::Pass);
        self.try_tests(TrialSetup { isolates_tests, ..setup }, tests).answer
    }
}
