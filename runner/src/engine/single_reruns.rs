//! Keeps what went wrong in a shared start, until its tests have run singly and shown whose fault it was. No I/O.
//!
//! A finding that no single test repeats counts against the run. A failure that none repeats fails them all, since
//! they do fail together, and the project's own command would.

use std::collections::HashMap;
use std::mem::{discriminant, take};

use super::schedule::QueueIndex;
use crate::model::{FamilyId, Reason, Status, TestOutcome, Violation};

#[derive(Debug, Default)]
pub struct SharedTrouble {
    pub violations: Vec<Violation>,
    /// Why the start failed, and its output.
    pub failure: Option<(Box<Reason>, String)>,
}

#[derive(Default)]
pub struct SingleReruns {
    starts: Vec<TroubledStart>,
    /// For each test, the place of its start in `starts`.
    start_of: HashMap<QueueIndex, usize>,
}

struct TroubledStart {
    family: FamilyId,
    trouble: SharedTrouble,
    tests: usize,
    unfinished: usize,
    /// The outcomes that `trouble.failure` may yet overrule.
    held: Vec<NumberedOutcome>,
}

type NumberedOutcome = (QueueIndex, TestOutcome);

impl SingleReruns {
    pub fn add(&mut self, family: FamilyId, tests: &[QueueIndex], trouble: SharedTrouble) {
        self.start_of.extend(tests.iter().map(|test| (*test, self.starts.len())));
        let tests = tests.len();
        self.starts.push(TroubledStart { family, trouble, tests, unfinished: tests, held: Vec::new() });
    }

    /// Whether the test may have a part in some trouble, even if it passes alone.
    pub fn casts_doubt_on(&self, test: QueueIndex) -> bool {
        self.start_of.contains_key(&test)
    }

    /// Takes a test's final outcome. Returns those that stand now, and after a start's last test, what is unexplained.
    pub fn settle(
        &mut self,
        test: QueueIndex,
        outcome: TestOutcome,
    ) -> (Vec<NumberedOutcome>, Option<(FamilyId, SharedTrouble)>) {
        let Some(place) = self.start_of.remove(&test) else { return (vec![(test, outcome)], None) };
        let start = &mut self.starts[place];
        for violation in &outcome.violations {
            start.trouble.violations.retain_mut(|shared| !is_explained_by(shared, violation));
        }
        if !matches!(outcome.status, Status::Pass | Status::Skip) || !outcome.earlier_attempts.is_empty() {
            start.trouble.failure = None;
        }
        start.held.push((test, outcome));
        start.unfinished -= 1;
        if start.unfinished > 0 {
            return (if start.trouble.failure.is_some() { Vec::new() } else { take(&mut start.held) }, None);
        }
        if let Some((reason, output)) = start.trouble.failure.take() {
            for (_, outcome) in &mut start.held {
                outcome.status = Status::Fail;
                outcome.reason = Some(Reason::OnlyTogether { tests: start.tests, why: reason.clone() });
            }
            start.held[0].1.output = Some(output);
        }
        (take(&mut start.held), Some((start.family, take(&mut start.trouble))))
    }
}

/// Whether nothing is left of `shared` once `single` is told. Files that both name are taken out of `shared`.
fn is_explained_by(shared: &mut Violation, single: &Violation) -> bool {
    match (shared, single) {
        (Violation::Litter(files), Violation::Litter(named)) => {
            files.retain(|file| !named.contains(file));
            files.is_empty()
        }
        // A process's command names its sandbox, which is another in each start.
        (shared @ (Violation::Leak(_) | Violation::Daemon { .. }), _) => {
            discriminant(shared) == discriminant(single)
        }
        (shared, _) => shared.is_like(single),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::TestId;

    fn litter(files: &[&str]) -> Violation {
        Violation::Litter(files.iter().map(|file| std::path::PathBuf::from(file).into()).collect())
    }

    /// The statuses that stand after each of two tests, and the violations that are left.
    fn settled(
        trouble: SharedTrouble,
        singles: [(Status, Vec<Violation>); 2],
    ) -> (Vec<Vec<Status>>, Vec<Violation>) {
        let mut reruns = SingleReruns::default();
        reruns.add(0, &[QueueIndex(0), QueueIndex(1)], trouble);
        let (mut statuses, mut left) = (Vec::new(), Vec::new());
        for (number, (status, violations)) in singles.into_iter().enumerate() {
            let outcome =
                TestOutcome { violations, ..TestOutcome::new(&TestId::whole("a"), "f", status, None) };
            let (outcomes, unexplained) = reruns.settle(QueueIndex(number), outcome);
            statuses.push(outcomes.iter().map(|(_, outcome)| outcome.status).collect());
            left.extend(unexplained.into_iter().flat_map(|(_, trouble)| trouble.violations));
        }
        (statuses, left)
    }

    #[test]
    fn a_failure_goes_to_the_test_that_repeats_it_or_else_to_all() {
        use Status::{Fail, Pass};
        let crash = || SharedTrouble {
            failure: Some((Reason::ExitedEarly.into(), String::new())),
            violations: vec![],
        };
        assert_eq!(settled(crash(), [(Pass, vec![]), (Fail, vec![])]).0, [vec![], vec![Pass, Fail]]);
        assert_eq!(settled(crash(), [(Fail, vec![]), (Pass, vec![])]).0, [vec![Fail], vec![Pass]]);
        assert_eq!(settled(crash(), [(Pass, vec![]), (Pass, vec![])]).0, [vec![], vec![Fail, Fail]]);
    }

    #[test]
    fn a_finding_that_no_test_repeats_is_left_for_the_run() {
        let trouble = SharedTrouble { violations: vec![litter(&["a", "b"])], failure: None };
        let (_, left) = settled(trouble, [(Status::Tripped, vec![litter(&["a"])]), (Status::Pass, vec![])]);
        assert_eq!(left, [litter(&["b"])]);
    }
}
