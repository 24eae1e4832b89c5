//! Works out from the tests' settings which batches may run side by side. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::FamilyRuntime;
use super::dispatcher::comparison_groups;
use super::prepare::{PreparedFamilies, PreparedFamily};
use super::schedule::{OverlapRules, QueueKey};
use crate::confine::Enforcement;
use crate::model::{FamilyId, Network, SettingsId, TestCase};

/// For each of a run's settings, the queue of a test that is a batch by itself.
pub struct TestQueues(BTreeMap<SettingsId, QueueKey>);

impl TestQueues {
    pub fn new(families: &PreparedFamilies) -> Self {
        let mut queues = BTreeMap::new();
        for (id, group) in comparison_groups(families) {
            let PreparedFamily { runtime, granted } = &families[&id];
            let family = &runtime.family;
            let lacks_private_network =
                family.network == Network::Private && granted.network != Network::Private;
            let is_serial =
                !family.parallel || lacks_private_network || is_judged_by_comparison(runtime, *granted);
            let rules = OverlapRules { is_serial, limit: family.jobs, group };
            let queue = QueueKey { family: id.family, rules, locks: family.locks.clone() };
            queues.insert(id, queue);
        }
        Self(queues)
    }

    pub fn serial_families(&self) -> BTreeSet<FamilyId> {
        self.0.values().filter(|queue| queue.rules.is_serial).map(|queue| queue.family).collect()
    }

    /// The queue of a batch, which heeds the rules and holds the locks of all its tests. It has at least one.
    pub fn of_batch<'t>(&self, mut tests: impl Iterator<Item = &'t TestCase>) -> QueueKey {
        let mut queue = self.0[&tests.next().expect("a batch has a test").settings()].clone();
        for test in tests {
            let own = &self.0[&test.settings()];
            // A comparison must come between tests of different groups, and needs a moment at which no job runs.
            queue.rules.is_serial |= own.rules.is_serial || own.rules.group != queue.rules.group;
            queue.locks.extend(own.locks.iter().cloned());
        }
        queue
    }
}

/// Without the observer, only a comparison before and after a test can show that the test tripped the expected guard.
pub fn is_judged_by_comparison(runtime: &FamilyRuntime, granted: Enforcement) -> bool {
    !runtime.family.expect_trip.is_empty() && !granted.observes()
}
