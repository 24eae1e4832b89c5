//! Decides which test starts next. It runs nothing and knows no time.

use std::collections::VecDeque;

/// What the schedule knows of a test. Tests are numbered by their place in the plan, the longest first.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub family: usize,
    /// Runs with no other test beside it.
    pub is_serial: bool,
}

pub struct Schedule {
    entries: Vec<Entry>,
    slots: usize,
    families: Vec<Queue>,
    /// These wait for the parallel tests, so that no slot idles while one of those could run.
    serial: VecDeque<usize>,
    running: usize,
    is_serial_running: bool,
}

struct Queue {
    waiting: VecDeque<usize>,
    /// How many more of the family may start.
    room: usize,
}

impl Schedule {
    /// `limits` holds each family's `jobs`.
    pub fn new(entries: Vec<Entry>, slots: usize, limits: impl Iterator<Item = Option<usize>>) -> Self {
        let queue = |limit: Option<usize>| Queue {
            waiting: VecDeque::new(),
            room: limit.unwrap_or(usize::MAX).max(1),
        };
        let families = limits.map(queue).collect();
        let mut schedule = Self {
            entries,
            slots: slots.max(1),
            families,
            serial: VecDeque::new(),
            running: 0,
            is_serial_running: false,
        };
        (0..schedule.entries.len()).for_each(|test| schedule.queue_of(test).push_back(test));
        schedule
    }

    /// A test that may start now, and then counts as running.
    pub fn start(&mut self) -> Option<usize> {
        if self.running == self.slots || self.is_serial_running {
            return None;
        }
        let open = self.families.iter().filter(|family| family.room > 0);
        let test = match open.filter_map(|family| family.waiting.front()).min() {
            Some(test) => *test,
            None => *self.serial.front().filter(|_| self.running == 0)?,
        };
        self.queue_of(test).pop_front();
        self.running += 1;
        self.is_serial_running = self.entries[test].is_serial;
        self.families[self.entries[test].family].room -= 1;
        Some(test)
    }

    pub fn finish(&mut self, test: usize) {
        self.running -= 1;
        self.is_serial_running = false;
        self.families[self.entries[test].family].room += 1;
    }

    /// Puts a finished test first in line.
    pub fn retry(&mut self, test: usize) {
        self.queue_of(test).push_front(test);
    }

    /// Takes out the tests that have not started.
    pub fn cancel(&mut self) -> Vec<usize> {
        let queues = self.families.iter_mut().map(|family| &mut family.waiting).chain([&mut self.serial]);
        let mut waiting: Vec<usize> = queues.flat_map(std::mem::take).collect();
        waiting.sort_unstable();
        waiting
    }

    pub fn running(&self) -> usize {
        self.running
    }

    fn queue_of(&mut self, test: usize) -> &mut VecDeque<usize> {
        let Entry { family, is_serial } = self.entries[test];
        if is_serial { &mut self.serial } else { &mut self.families[family].waiting }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_test_runs_within_every_limit(
            tests in prop::collection::vec((0..3_usize, prop::bool::weighted(0.2), 0..3_usize), 0..40),
            limits in prop::array::uniform3(prop::option::of(1..3_usize)),
            slots in 1..6_usize,
            choices in prop::collection::vec(any::<prop::sample::Index>(), 200),
            cancel_at in 0..200_usize,
        ) {
            let entries: Vec<Entry> = tests.iter().map(|&(family, is_serial, _)| Entry { family, is_serial }).collect();
            let mut schedule = Schedule::new(entries.clone(), slots, limits.into_iter());
            let mut runs_left: Vec<usize> = tests.iter().map(|(.., retries)| retries + 1).collect();
            let (mut running, mut is_cancelled) = (Vec::new(), false);
            for (turn, choice) in choices.iter().enumerate() {
                if turn == cancel_at {
                    schedule.cancel().into_iter().for_each(|test| runs_left[test] = 0);
                    is_cancelled = true;
                }
                running.extend(std::iter::from_fn(|| schedule.start()));
                let has_room = |family: usize| {
                    running.iter().filter(|test| entries[**test].family == family).count() < limits[family].unwrap_or(99)
                };
                for (family, limit) in limits.iter().enumerate() {
                    let count = running.iter().filter(|test| entries[**test].family == family).count();
                    prop_assert!(count <= limit.unwrap_or(99));
                }
                let has_serial = running.iter().any(|test| entries[*test].is_serial);
                let most = if has_serial { 1 } else { slots };
                prop_assert!(running.len() <= most);
                let could_start = (0..entries.len()).any(|test| {
                    runs_left[test] > 0 && !running.contains(&test) && !entries[test].is_serial && has_room(entries[test].family)
                });
                prop_assert!(has_serial || running.len() == slots || !could_start, "a slot idles");
                if running.is_empty() {
                    break;
                }
                let test = running.swap_remove(choice.index(running.len()));
                schedule.finish(test);
                runs_left[test] = if is_cancelled { 0 } else { runs_left[test] - 1 };
                if runs_left[test] > 0 {
                    schedule.retry(test);
                }
            }
            prop_assert!(runs_left.iter().all(|left| *left == 0) && schedule.running() == 0);
        }
    }

    #[test]
    fn the_longest_start_first_and_serial_ones_last() {
        let entries = [(0, true), (1, false), (0, false), (1, false)]
            .map(|(family, is_serial)| Entry { family, is_serial });
        let mut schedule = Schedule::new(entries.into(), 1, [None, None].into_iter());
        let order = std::iter::from_fn(|| schedule.start().inspect(|test| schedule.finish(*test)));
        assert_eq!(order.collect::<Vec<_>>(), [1, 2, 3, 0]);
    }
}
