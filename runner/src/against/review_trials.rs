//! How a [`Review`] gets the results of some tests, which may take several trials. Tests are known by their indices.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::change::TreeEntry;
use super::review::{Review, ReviewedTest};
use super::trial::{Expectation, TrialAnswer};
use super::trial_start::{Trial, TrialOrder};
use crate::base::text::counted;
use crate::kinds::kind_of;
use crate::model::TestCase;
use crate::sys::signals;

/// How much is shown of what a trial printed before it failed.
const MOST_OUTPUT_LINES: usize = 20;

/// One state of the code, and how tests run on it.
#[derive(Clone, Copy)]
pub struct TrialSetup<'a> {
    /// Where the tests run, as in "on the base".
    pub title: &'a str,
    /// What is laid over the base.
    pub files: &'a [(&'a Path, &'a TreeEntry)],
    pub expected: Expectation,
    pub isolates_tests: bool,
    /// Whether the parts of the project that do build are tried by themselves, if the whole does not.
    pub tries_parts: bool,
    /// Whether `files` are laid over the checkout of the last trial.
    pub goes_on: bool,
}

impl<'a> TrialSetup<'a> {
    pub fn new(title: &'a str, files: &'a [(&'a Path, &'a TreeEntry)], expected: Expectation) -> Self {
        Self { title, files, expected, isolates_tests: false, tries_parts: true, goes_on: false }
    }
}

impl Review<'_, '_> {
    /// A test that fails may spoil its process for the next ones. So if several that share processes fail, they are
    /// tried again, each in its own. Returns whether they were.
    pub(super) fn find_failures(&mut self, setup: TrialSetup, tests: &[usize]) -> (TrialAnswer, bool) {
        let mut answer = self.try_tests(setup, tests).answer;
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
            let title = format!("{}, each alone", setup.title);
            let alone = self.try_tests(TrialSetup { title: &title, isolates_tests: true, ..setup }, &failed);
            self.add_results(&mut answer, alone.answer, &failed);
        }
        (answer, true)
    }

    pub(super) fn try_tests(&mut self, setup: TrialSetup, tests: &[usize]) -> Trial {
        let mut trial = self.try_once(setup, tests, Vec::new());
        if trial.answer.error.is_none() || !setup.tries_parts {
            return trial;
        }
        let mut parts: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for index in tests {
            let case = self.tests[*index].case;
            let is_apart = kind_of(&self.comparison.registry.families[case.family]).builds_packages_apart();
            let package = if is_apart { case.package.as_deref() } else { None };
            parts.entry((case.family, package)).or_default().push(*index);
        }
        if parts.len() == 1 && parts.keys().all(|(_, package)| package.is_none()) {
            return trial;
        }
        trial.answer.error = None;
        for ((_, package), tests) in parts {
            let part = self.try_once(setup, &tests, Vec::from_iter(package.map(str::to_owned)));
            self.add_results(&mut trial.answer, part.answer, &tests);
        }
        trial
    }

    fn add_results(&self, all: &mut TrialAnswer, more: TrialAnswer, tests: &[usize]) {
        all.tests.extend(more.tests);
        all.errors.extend(more.errors);
        if let Some(error) = more.error {
            all.errors
                .extend(tests.iter().map(|index| (self.tests[*index].case.id.to_string(), error.clone())));
        }
    }

    fn try_once(&mut self, setup: TrialSetup, tests: &[usize], packages: Vec<String>) -> Trial {
        let TrialSetup { title, files, expected, isolates_tests, goes_on, .. } = setup;
        let indices = if isolates_tests { tests.to_vec() } else { self.with_predecessors(tests) };
        let tests: Vec<_> = indices.iter().map(|index| self.tests[*index].wanted()).collect();
        if signals::interruption().is_none() {
            self.terminal
                .step("Against", &format!("running {} {title}", counted(tests.len(), "test", "tests")));
        }
        // A further worker would only load the tests again, to repeat one whose file the first is still running.
        let group_of = |index: &usize| {
            let case = self.tests[*index].case;
            case.order.and_then(|order| Some((case.family, order.group?))).ok_or(*index)
        };
        let groups: HashSet<_> = indices.iter().map(group_of).collect();
        let most_jobs = if isolates_tests { indices.len() } else { groups.len() };
        let spares_repository = !self.has_observer;
        let order = TrialOrder {
            files,
            tests,
            expected,
            isolates_tests,
            packages,
            spares_repository,
            goes_on,
            most_jobs,
        };
        let mut trial = self.comparison.carry_out(&order);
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
