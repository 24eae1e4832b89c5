//! Whether the ids of TAP checks are those that their plans announced.

use std::collections::BTreeMap;

/// Bounds the memory. Ids that count up take a few entries, however many there are.
const MAX_STEPS: usize = 1 << 16;

/// For each id, the number of checks with that id, less the number of plans that reach it. A script may run
/// several TAP producers in turn, so an id may come once for each such plan.
#[derive(Default)]
pub struct IdBalance {
    /// The balance, stored only where it changes: each entry is its difference from the balance of the id
    /// before.
    steps: BTreeMap<u64, i64>,
    /// Whether `steps` outgrew its bound. The ids are then no longer checked.
    is_too_scattered: bool,
}

impl IdBalance {
    pub fn add_plan(&mut self, count: u64) {
        self.add(1, count, -1);
    }

    pub fn add_check(&mut self, id: u64) {
        self.add(id, id, 1);
    }

    /// The lowest id that is out of range or repeated.
    pub fn first_unplanned(&self) -> Option<u64> {
        let mut surplus = 0;
        for (id, step) in &self.steps {
            surplus += step;
            if surplus > 0 {
                return Some(*id);
            }
        }
        None
    }

    /// Adds `amount` to the balance of each id from `first` to `last`.
    fn add(&mut self, first: u64, last: u64, amount: i64) {
        self.is_too_scattered |= self.steps.len() > MAX_STEPS;
        if self.is_too_scattered {
            self.steps.clear();
            return;
        }
        self.add_step(first, amount);
        if let Some(after_last) = last.checked_add(1) {
            self.add_step(after_last, -amount);
        }
    }

    fn add_step(&mut self, id: u64, change: i64) {
        let step = self.steps.entry(id).or_default();
        *step += change;
        if *step == 0 {
            self.steps.remove(&id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_ids_takes_bounded_memory() {
        let count = 2 * MAX_STEPS as u64;
        let (mut counting, mut scattered) = (IdBalance::default(), IdBalance::default());
        for id in 1..=count {
            counting.add_check(id);
            scattered.add_check(2 * id);
        }
        counting.add_plan(count - 1);
        assert_eq!(counting.first_unplanned(), Some(count));
        assert!(counting.steps.len() <= 2 && scattered.steps.len() <= MAX_STEPS);
    }
}
