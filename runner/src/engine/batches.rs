//! Puts tests into batches. A *batch* takes one slot of the schedule, and runs its tests one after another. No I/O.
//!
//! Most tests are a batch by themselves. Tests with a [`RunOrder`](crate::model::RunOrder) are put together: a serial
//! family's all, and otherwise those of one group. They may then share a process, and with it their memory.
//!
//! So a test's verdict may depend on the tests before it. A test that runs again therefore waits until its batch is
//! over, and then gets a new one, in which the earlier tests of its file are *rehearsed*: they run for their effect on
//! the process, and their verdicts stand as they were.
//!
//! The tests with a [`SharedStart`](crate::model::SharedStart) and the same settings are a batch too, which is a single
//! job.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::path::Path;

use super::attempts::AttemptMode;
use super::schedule::QueueIndex;
use crate::model::{FamilyId, SettingsId, TestCase};

#[derive(Debug)]
pub struct Batch {
    pub family: FamilyId,
    pub mode: AttemptMode,
    /// Those that have not started.
    pub turns: VecDeque<BatchTurn>,
    /// None of its tests has run before. Only such batches are joined, so that no process gets a test twice.
    pub is_first_pass: bool,
    /// The tests that are to run again once the batch is over.
    pub to_repeat: Vec<QueueIndex>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchTurn {
    pub test: QueueIndex,
    pub is_rehearsal: bool,
}

pub struct Batcher<'a> {
    cases: &'a [TestCase],
    serial_families: BTreeSet<FamilyId>,
    /// For a test that may share its process, the one before it in its file.
    predecessors: HashMap<QueueIndex, QueueIndex>,
    /// The tests that no later test has seen the effect of, or that must not run without need.
    never_rehearsed: HashSet<QueueIndex>,
    /// The tests that share no start any more.
    started_singly: HashSet<QueueIndex>,
}

/// What the tests of one batch have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum BatchKey {
    Alone(QueueIndex),
    Group(FamilyId, usize),
    Family(FamilyId),
    SharedStart(SettingsId),
}

impl<'a> Batcher<'a> {
    pub fn new(cases: &'a [TestCase], serial_families: BTreeSet<FamilyId>) -> Self {
        let mut predecessors = HashMap::new();
        for file in files_that_share_a_process(cases) {
            predecessors.extend(file.windows(2).map(|pair| (pair[1], pair[0])));
        }
        Self {
            cases,
            serial_families,
            predecessors,
            never_rehearsed: HashSet::new(),
            started_singly: HashSet::new(),
        }
    }

    pub fn never_rehearse(&mut self, test: QueueIndex) {
        self.never_rehearsed.insert(test);
    }

    pub fn start_singly(&mut self, test: QueueIndex) {
        self.started_singly.insert(test);
    }

    /// Adds to these tests the earlier ones of their files.
    pub fn with_predecessors(&self, tests: impl IntoIterator<Item = QueueIndex>) -> BTreeSet<QueueIndex> {
        self.go_back_from(tests, |_| true)
    }

    fn go_back_from(
        &self,
        tests: impl IntoIterator<Item = QueueIndex>,
        is_wanted: impl Fn(&QueueIndex) -> bool,
    ) -> BTreeSet<QueueIndex> {
        let mut all = BTreeSet::new();
        for mut test in tests {
            while all.insert(test)
                && let Some(earlier) = self.predecessors.get(&test).filter(|earlier| is_wanted(earlier))
            {
                test = *earlier;
            }
        }
        all
    }

    /// The batches for these tests, each under the lowest number among them.
    pub fn batches(
        &self,
        tests: impl IntoIterator<Item = (QueueIndex, AttemptMode)>,
        is_first_pass: bool,
    ) -> BTreeMap<QueueIndex, Batch> {
        let mut by_key = BTreeMap::<BatchKey, BTreeMap<QueueIndex, AttemptMode>>::new();
        for (test, mode) in tests {
            by_key.entry(self.key_of(test, is_first_pass)).or_default().insert(test, mode);
        }
        let mut batches = BTreeMap::new();
        for mut tests in by_key.into_values() {
            let (&first, &mode) = tests.first_key_value().expect("each key came with a test");
            // One process is observed in one way, so the others wait for a further batch.
            let to_repeat = tests.extract_if(.., |_, other| *other != mode).map(|(test, _)| test).collect();
            let all =
                self.go_back_from(tests.keys().copied(), |earlier| !self.never_rehearsed.contains(earlier));
            let mut turns = Vec::from_iter(
                all.into_iter().map(|test| BatchTurn { test, is_rehearsal: !tests.contains_key(&test) }),
            );
            turns.sort_by_key(|turn| self.cases[turn.test.0].order.map(|order| order.position));
            let family = self.cases[first.0].family;
            batches.insert(first, Batch { family, mode, turns: turns.into(), is_first_pass, to_repeat });
        }
        batches
    }

    fn key_of(&self, test: QueueIndex, is_first_pass: bool) -> BatchKey {
        let TestCase { family, order, .. } = self.cases[test.0];
        if self.cases[test.0].shared_start.is_some() && !self.started_singly.contains(&test) {
            return BatchKey::SharedStart(self.cases[test.0].settings());
        }
        match order.map(|order| order.group) {
            Some(_) if is_first_pass && self.serial_families.contains(&family) => BatchKey::Family(family),
            Some(Some(group)) => BatchKey::Group(family, group),
            _ => BatchKey::Alone(test),
        }
    }
}

/// Whether `next` may run in the process of `test`.
pub fn may_follow(test: &TestCase, next: &TestCase) -> bool {
    let server_of = |case: &TestCase| case.server.as_ref().map(|server| server.id);
    test.reuses_process() && next.reuses_process() && server_of(test) == server_of(next)
}

/// The tests that may share a process, file by file and in their order. An override may divide a file.
pub fn files_that_share_a_process(cases: &[TestCase]) -> Vec<Vec<QueueIndex>> {
    let mut files = BTreeMap::<(FamilyId, Option<&Path>), Vec<QueueIndex>>::new();
    for (index, case) in cases.iter().enumerate().filter(|(_, case)| case.reuses_process()) {
        files.entry((case.family, case.file.as_deref())).or_default().push(QueueIndex(index));
    }
    let mut runs = Vec::new();
    for mut tests in files.into_values() {
        tests.sort_by_key(|test| cases[test.0].order.map(|order| order.position));
        runs.extend(tests.chunk_by(|test, next| may_follow(&cases[test.0], &cases[next.0])).map(Vec::from));
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Action, RunOrder, TestId};

    /// Tests 0 to 4, whose runner has them in the opposite order. The even ones are in one file, and the odd in
    /// another.
    fn cases() -> Vec<TestCase> {
        let case = |index: usize| TestCase {
            file: Some(["even", "odd"][index % 2].into()),
            order: Some(RunOrder { position: 4 - index, group: Some(index % 2), reuses_process: true }),
            ..TestCase::new(TestId::whole(index.to_string()), 0, Action::Ignore(String::new()))
        };
        (0..5).map(case).collect()
    }

    /// A rehearsed test is in brackets.
    fn spelled(batcher: &Batcher, tests: &[usize], is_first_pass: bool) -> Vec<String> {
        let tests = tests.iter().map(|test| (QueueIndex(*test), AttemptMode::Usual));
        let spell = |turn: &BatchTurn| {
            if turn.is_rehearsal { format!("({})", turn.test.0) } else { turn.test.0.to_string() }
        };
        batcher
            .batches(tests, is_first_pass)
            .values()
            .map(|batch| batch.turns.iter().map(spell).collect())
            .collect()
    }

    #[test]
    fn a_file_runs_in_its_runners_order_and_so_does_all_of_a_serial_family() {
        let cases = cases();
        assert_eq!(spelled(&Batcher::new(&cases, [].into()), &[0, 1, 2, 3, 4], true), ["420", "31"]);
        assert_eq!(spelled(&Batcher::new(&cases, [0].into()), &[0, 1, 2, 3, 4], true), ["43210"]);
    }

    #[test]
    fn a_test_runs_again_after_those_of_its_file_that_shared_its_process() {
        let cases = cases();
        let mut batcher = Batcher::new(&cases, [0].into());
        assert_eq!(spelled(&batcher, &[0, 3], false), ["(4)(2)0", "3"]);
        assert_eq!(spelled(&batcher, &[0, 4], false), ["4(2)0"]);
        batcher.never_rehearse(QueueIndex(4));
        assert_eq!(spelled(&batcher, &[0], false), ["(2)0"]);
        assert_eq!(batcher.with_predecessors([QueueIndex(2)]), [QueueIndex(2), QueueIndex(4)].into());
    }

    #[test]
    fn a_test_that_is_observed_otherwise_waits_for_a_batch_of_its_own() {
        let cases = cases();
        let tests = [(QueueIndex(0), AttemptMode::Usual), (QueueIndex(2), AttemptMode::Traced)];
        let batches = Batcher::new(&cases, [].into()).batches(tests, false);
        assert_eq!(batches.len(), 1);
        assert_eq!(batches[&QueueIndex(0)].to_repeat, [QueueIndex(2)]);
    }
}
