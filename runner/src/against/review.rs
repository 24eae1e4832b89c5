//! Runs the trials of one comparison in turn, and writes down what they show.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::Comparison;
use super::change::TreeEntry;
use super::changed_tests::{TestEdit, TestEdits};
use super::failure::FailureComparison;
use super::hunks::{self, Hunk};
use super::trial::{Expectation, TestAttempt, TrialAnswer, WantedTest};
use super::trial_start::{Trial, TrialOrder};
use super::verdicts::{self, Judgement};
use crate::base::error::Result;
use crate::base::text::{counted, some_of};
use crate::model::{Status, TestCase, TestOutcome};
use crate::report::{self, Against, AgainstOutcome, HunkResult, Report, Terminal};
use crate::sys::signals;

/// How much is shown of what a trial printed before it failed.
const MOST_OUTPUT_LINES: usize = 20;

pub struct Review<'a, 't> {
    comparison: &'a Comparison<'a>,
    planned: &'a [TestCase],
    /// The tests as they ended in the work tree.
    tests: Vec<ReviewedTest<'a>>,
    terminal: &'a mut Terminal<'t>,
    judgements: HashMap<&'a str, Judgement>,
    /// What protected each trial, and the harm that was done in it.
    reports: Vec<(String, Report)>,
    notes: Vec<String>,
}

struct ReviewedTest<'a> {
    case: &'a TestCase,
    attempt: TestAttempt,
}

impl ReviewedTest<'_> {
    fn passes(&self) -> bool {
        matches!(self.attempt.result.status, Status::Pass | Status::Cached)
    }

    fn wanted(&self) -> WantedTest {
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
        }
    }

    pub fn run(mut self, report: &mut Report) {
        let comparison = self.comparison;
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
                Status::Fail | Status::Timeout => failing.push(index),
                Status::Tripped => self.judge(
                    index,
                    (AgainstOutcome::Broken, Some("a trip fails the run, even an old one".to_owned())),
                ),
                Status::Pass | Status::Cached | Status::Skip | Status::Cancelled => {}
            }
        }
        if failing.is_empty() {
            return;
        }
        let files =
            comparison.files(|file| !comparison.base_has_registry && file == comparison.registry_file);
        let trial =
            self.try_with("on the base as it was committed", &files, &failing, Expectation::Failure, false);
        for index in failing {
            let ReviewedTest { case, attempt } = &self.tests[index];
            let family = &comparison.registry.families[case.family];
            let failures = FailureComparison { family, tops: [&comparison.tree.top, &trial.top] };
            self.judge(index, verdicts::of_failure(attempt, &trial.answer, &failures));
        }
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
        let (trial, were_isolated) =
            self.find_failures("on the base with the change's tests", &files, &to_try);
        let mut seem_fixed = Vec::new();
        for index in to_try {
            let judgement = verdicts::of_pass(&self.tests[index].attempt.result, &trial);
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
        let (trial, _) = self.find_failures(&title, &files, tests);
        if let Some(error) = trial.error {
            result.doubt = Some(format!("no test could run without it: {error}"));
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

    /// A test that fails may spoil its process for the next ones. So if several that share processes fail, they are
    /// tried again, each in its own. Returns whether they were.
    fn find_failures(
        &mut self,
        title: &str,
        files: &[(&Path, &TreeEntry)],
        tests: &[usize],
    ) -> (TrialAnswer, bool) {
        let mut answer = self.try_with(title, files, tests, Expectation::Failure, false).answer;
        let has_failed_in_company = |index: &usize| {
            let case = self.tests[*index].case;
            let result = answer.tests.get(case.id.as_str());
            case.reuses_process()
                && result.is_some_and(|result| result.has_failed_once() && result.last.has_started)
        };
        let mut failed: Vec<usize> = (0..self.tests.len()).filter(has_failed_in_company).collect();
        if failed.len() < 2 {
            return (answer, false);
        }
        let asked: HashSet<&usize> = tests.iter().collect();
        failed.retain(|index| asked.contains(index));
        if !failed.is_empty() {
            let alone = self
                .try_with(&format!("{title}, each alone"), files, &failed, Expectation::Failure, true)
                .answer;
            answer.error = alone.error;
            answer.tests.extend(alone.tests);
        }
        (answer, true)
    }

    fn try_with_whole_change(&mut self, tests: &[usize], isolates_tests: bool) -> TrialAnswer {
        let files = self.comparison.files(|_| true);
        self.try_with("on the base with the whole change", &files, tests, Expectation::Pass, isolates_tests)
            .answer
    }

    fn try_with(
        &mut self,
        title: &str,
        files: &[(&Path, &TreeEntry)],
        tests: &[usize],
        expected: Expectation,
        isolates_tests: bool,
    ) -> Trial {
        let tests = if isolates_tests { tests.to_vec() } else { self.with_predecessors(tests) };
        let wanted: Vec<WantedTest> = tests.iter().map(|index| self.tests[*index].wanted()).collect();
        if signals::interruption().is_none() {
            self.terminal
                .step("Against", &format!("running {} {title}", counted(wanted.len(), "test", "tests")));
        }
        let mut trial =
            self.comparison.carry_out(&TrialOrder { files, tests: wanted, expected, isolates_tests });
        if trial.answer.error.is_some() && signals::interruption().is_none() {
            let lines: Vec<&str> = trial.output.lines().collect();
            let last_lines = lines[lines.len().saturating_sub(MOST_OUTPUT_LINES)..].join("\n");
            self.terminal.show("output", &self.terminal.wording.hide_in_output(&last_lines));
        }
        self.reports.push((title.to_owned(), std::mem::take(&mut trial.answer.report)));
        trial
    }

    /// The tests with these indices, and the tests that ran before them in their files, on which they may depend.
    fn with_predecessors(&self, indices: &[usize]) -> Vec<usize> {
        let place = |case: &TestCase| Some(((case.family, case.order?.group?), case.order?.position));
        let mut last_positions = HashMap::new();
        for (group, position) in indices.iter().filter_map(|index| place(self.tests[*index].case)) {
            let last = last_positions.entry(group).or_insert(position);
            *last = position.max(*last);
        }
        let indices: HashSet<usize> = indices.iter().copied().collect();
        let mut wanted = Vec::new();
        for (index, ReviewedTest { case, .. }) in self.tests.iter().enumerate() {
            let comes_before = place(case).is_some_and(|(group, position)| {
                last_positions.get(&group).is_some_and(|last| position < *last)
            });
            if indices.contains(&index) || comes_before {
                wanted.push(index);
            }
        }
        wanted
    }
}

impl Comparison<'_> {
    fn files(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<(&Path, &TreeEntry)> {
        let all = self.change.files.iter().map(|(file, changed)| (file.as_path(), &changed.now));
        all.filter(|(file, _)| is_wanted(file)).collect()
    }

    fn fix(&self) -> impl Iterator<Item = (&PathBuf, &TreeEntry)> {
        let all = self.change.files.iter().map(|(file, changed)| (file, &changed.now));
        all.filter(|(file, _)| !self.test_files.contains(*file))
    }
}
