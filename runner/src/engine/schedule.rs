//! Decides which job starts next. It runs nothing and knows no time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::model::FamilyId;

/// A job's place in the list that is being run. Earlier ones start first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueIndex(pub usize);

impl QueueIndex {
    /// A control is in no list, and only one runs at a time.
    pub const CONTROL: Self = Self(usize::MAX);
}

/// How one family's jobs may overlap with others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct OverlapRules {
    /// Each job runs with no other beside it. Serial jobs wait for the parallel ones, so that no slot idles meanwhile.
    pub is_serial: bool,
    /// The most of the family's jobs that run at once.
    pub limit: Option<usize>,
    /// Jobs of different groups never overlap, and the next group begins when no job of this one can start.
    pub group: usize,
}

/// What the jobs of one queue have in common, so that none can start if the first cannot. A family has one queue,
/// unless overrides set some of its tests apart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    pub family: FamilyId,
    pub rules: OverlapRules,
    /// The names of the locks that each job holds.
    pub locks: BTreeSet<String>,
}

pub struct Schedule {
    queues: BTreeMap<QueueKey, VecDeque<QueueIndex>>,
    slots: usize,
    running: usize,
    running_by_family: BTreeMap<FamilyId, usize>,
    /// The rules of the job that started last.
    latest_rules: Option<OverlapRules>,
}

impl Schedule {
    pub fn new(slots: usize) -> Self {
        Self {
            queues: BTreeMap::new(),
            slots: slots.max(1),
            running: 0,
            running_by_family: BTreeMap::new(),
            latest_rules: None,
        }
    }

    pub fn add_last(&mut self, job: QueueIndex, queue: QueueKey) {
        self.queues.entry(queue).or_default().push_back(job);
    }

    pub fn add_first(&mut self, job: QueueIndex, queue: QueueKey) {
        self.queues.entry(queue).or_default().push_front(job);
    }

    /// A job that may start now, and then counts as running.
    pub fn start(&mut self) -> Option<QueueIndex> {
        self.start_with(|_, _| Some(())).map(|(job, ..)| job)
    }

    /// Like [`Self::start`], for jobs that need something more, such as a lock. A queue is passed over if `acquire`
    /// gets nothing for its next job.
    pub fn start_with<T>(
        &mut self,
        mut acquire: impl FnMut(QueueIndex, &QueueKey) -> Option<T>,
    ) -> Option<(QueueIndex, QueueKey, T)> {
        let is_idle = self.running == 0;
        let latest = self.latest_rules;
        let is_serial_job_running = !is_idle && latest.is_some_and(|rules| rules.is_serial);
        if self.running == self.slots || is_serial_job_running {
            return None;
        }
        let is_in_other_group =
            |queue: &QueueKey| latest.is_some_and(|rules| rules.group != queue.rules.group);
        let mut candidates = Vec::new();
        for (queue, waiting) in &mut self.queues {
            let running = self.running_by_family.get(&queue.family).copied().unwrap_or(0);
            let has_room = running < queue.rules.limit.unwrap_or(usize::MAX).max(1);
            let needs_idle_run = queue.rules.is_serial || is_in_other_group(queue);
            if !waiting.is_empty() && has_room && (is_idle || !needs_idle_run) {
                candidates.push((queue, waiting));
            }
        }
        // The current group comes first, then parallel jobs before serial ones, then the lowest number.
        candidates
            .sort_by_key(|(queue, waiting)| (is_in_other_group(queue), queue.rules.is_serial, waiting[0]));
        for (queue, waiting) in candidates {
            let Some(acquired) = acquire(waiting[0], queue) else { continue };
            *self.running_by_family.entry(queue.family).or_default() += 1;
            self.running += 1;
            self.latest_rules = Some(queue.rules);
            return Some((waiting.pop_front()?, queue.clone(), acquired));
        }
        None
    }

    /// Takes the first of a queue's jobs that `fits`, to run in the slot of another of that queue.
    pub fn take_waiting(
        &mut self,
        queue: &QueueKey,
        fits: impl Fn(&QueueIndex) -> bool,
    ) -> Option<QueueIndex> {
        let waiting = self.queues.get_mut(queue)?;
        waiting.remove(waiting.iter().position(fits)?)
    }

    /// Frees the slot of one of this family's jobs.
    pub fn finish(&mut self, family: FamilyId) {
        self.running -= 1;
        *self.running_by_family.get_mut(&family).expect("only a job that has started can finish") -= 1;
    }

    /// Drops the jobs that have not started.
    pub fn cancel(&mut self) {
        self.queues.clear();
    }

    pub fn running(&self) -> usize {
        self.running
    }

    /// Whether no job is running or waiting.
    pub fn is_finished(&self) -> bool {
        self.running == 0 && self.queues.values().all(VecDeque::is_empty)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn queue(family: FamilyId, rules: &[OverlapRules]) -> QueueKey {
        QueueKey { family, rules: rules[family], locks: BTreeSet::new() }
    }

    fn schedule(families: &[FamilyId], slots: usize, rules: &[OverlapRules]) -> Schedule {
        let mut schedule = Schedule::new(slots);
        for (index, family) in families.iter().enumerate() {
            schedule.add_last(QueueIndex(index), queue(*family, rules));
        }
        schedule
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_job_runs_within_every_limit(
            jobs in prop::collection::vec((0..4_usize, 0..3_usize), 0..40),
            rules in prop::array::uniform4((prop::bool::weighted(0.2), prop::option::of(1..3_usize), 0..2_usize)),
            slots in 1..6_usize,
            choices in prop::collection::vec(any::<prop::sample::Index>(), 200),
            cancel_at in 0..200_usize,
        ) {
            let rules = rules.map(|(is_serial, limit, group)| OverlapRules { is_serial, limit, group });
            let families: Vec<FamilyId> = jobs.iter().map(|(family, _)| *family).collect();
            let rules_of = |job: &usize| rules[families[*job]];
            let mut schedule = schedule(&families, slots, &rules);
            let mut runs_left: Vec<usize> = jobs.iter().map(|(_, retries)| retries + 1).collect();
            let (mut running, mut groups, mut is_cancelled) = (Vec::new(), Vec::new(), false);

            for (turn, choice) in choices.iter().enumerate() {
                if turn == cancel_at {
                    schedule.cancel();
                    for (job, left) in runs_left.iter_mut().enumerate() {
                        if !running.contains(&job) {
                            *left = 0;
                        }
                    }
                    is_cancelled = true;
                }
                running.extend(std::iter::from_fn(|| schedule.start()).map(|job| job.0));
                let Some(group) = running.first().map(|job| rules_of(job).group) else { break };
                groups.push(group);

                let beside = |job: &usize| running.iter().filter(|other| families[**other] == families[*job]).count();
                prop_assert!(running.iter().all(|job| beside(job) <= rules_of(job).limit.unwrap_or(99)));
                prop_assert!(running.iter().all(|job| rules_of(job).group == group));
                let has_serial = running.iter().any(|job| rules_of(job).is_serial);
                let most = if has_serial { 1 } else { slots };
                prop_assert!(running.len() <= most);
                let could_start = (0..jobs.len()).any(|job| {
                    let rules = rules_of(&job);
                    let has_room = beside(&job) < rules.limit.unwrap_or(99);
                    runs_left[job] > 0 && !running.contains(&job) && !rules.is_serial && rules.group == group && has_room
                });
                prop_assert!(running.len() == most || !could_start, "a slot idles");

                let job = running.swap_remove(choice.index(running.len()));
                schedule.finish(families[job]);
                runs_left[job] = if is_cancelled { 0 } else { runs_left[job] - 1 };
                if runs_left[job] > 0 {
                    schedule.add_first(QueueIndex(job), queue(families[job], &rules));
                }
            }
            groups.dedup();
            prop_assert!(groups.len() <= 2, "a group began twice");
            prop_assert!(runs_left.iter().all(|left| *left == 0) && schedule.running() == 0);
        }
    }

    #[test]
    fn a_job_that_lacks_its_lock_holds_up_no_other() {
        let rules = [false, true].map(|is_serial| OverlapRules { is_serial, limit: None, group: 0 });
        let mut schedule = schedule(&[0, 1], 2, &rules);
        let all_but_the_first = |job: QueueIndex, _: &QueueKey| (job.0 != 0).then_some(());
        assert_eq!(schedule.start_with(all_but_the_first), Some((QueueIndex(1), queue(1, &rules), ())));
        schedule.finish(1);
        assert_eq!(schedule.start_with(all_but_the_first), None);
        assert!(!schedule.is_finished());
        assert_eq!(schedule.start(), Some(QueueIndex(0)));
    }

    #[test]
    fn the_queues_of_one_family_share_its_limit_and_not_their_locks() {
        let rules = [OverlapRules { is_serial: false, limit: Some(1), group: 0 }];
        let mut schedule = Schedule::new(4);
        schedule.add_last(QueueIndex(0), QueueKey { locks: ["db".to_owned()].into(), ..queue(0, &rules) });
        schedule.add_last(QueueIndex(1), queue(0, &rules));
        let started = schedule.start_with(|_, queue| queue.locks.is_empty().then_some(()));
        assert_eq!(started.map(|(job, ..)| job), Some(QueueIndex(1)));
        assert_eq!(schedule.start(), None);
        schedule.finish(0);
        assert_eq!(schedule.start(), Some(QueueIndex(0)));
    }

    #[test]
    fn the_longest_start_first_and_serial_ones_last() {
        let rules = [true, false, false].map(|is_serial| OverlapRules { is_serial, limit: None, group: 0 });
        let families = [0, 1, 2, 1];
        let mut schedule = schedule(&families, 1, &rules);
        let order = std::iter::from_fn(|| schedule.start().inspect(|job| schedule.finish(families[job.0])));
        assert_eq!(order.collect::<Vec<_>>(), [1, 2, 3, 0].map(QueueIndex));
    }
}
