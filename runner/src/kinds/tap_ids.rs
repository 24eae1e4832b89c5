//! Whether the ids of TAP checks are those that their plans announced.

use std::collections::BTreeMap;

/// Bounds the memory. Ids that count up take a few entries, however many there are.
const MOST_STEPS: usize = 1 << 16;

/// A script may run several TAP producers in turn, so an id may come once for each plan that reaches it.
#[derive(Default)]
pub struct IdBalance {
    /// By how much the checks less the plans differ at each id from the id before it.
    steps: BTreeMap<u64, i64>,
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
        self.steps.iter().find_map(|(id, step)| {
            surplus += step;
            (surplus > 0).then_some(*id)
        })
    }

    fn add(&mut self, first: u64, last: u64, amount: i64) {
        self.is_too_scattered |= self.steps.len() > MOST_STEPS;
        if self.is_too_scattered {
            return self.steps.clear();
        }
        for (id, change) in [(Some(first), amount), (last.checked_add(1), -amount)] {
            let Some(id) = id else { continue };
            let step = self.steps.entry(id).or_default();
            *step += change;
            if *step == 0 {
                self.steps.remove(&id);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_ids_takes_bounded_memory() {
        let count = 2 * MOST_STEPS as u64;
        let (mut counting, mut scattered) = (IdBalance::default(), IdBalance::default());
        for id in 1..=count {
            counting.add_check(id);
            scattered.add_check(2 * id);
        }
        counting.add_plan(count - 1);
        assert_eq!(counting.first_unplanned(), Some(count));
        assert!(counting.steps.len() <= 2 && scattered.steps.len() <= MOST_STEPS);
    }
}
