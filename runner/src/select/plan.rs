//! The tests that a command line selected.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::shard;
use crate::base::walk::files_matching;
use crate::config::{Family, Registry};
use crate::model::{Action, FamilyId, TestCase};

#[derive(Debug)]
pub struct Plan {
    /// Longest first; tests of equal length stay in the order of discovery.
    pub tests: Vec<TestCase>,
    pub stamp: SelectionStamp,
    /// Lines to show before the run, such as why `--changed` chose each family.
    pub notices: Vec<String>,
    /// The families of a required `--lane`, whose skips fail the run.
    pub required: Vec<FamilyId>,
    /// The selected families in which discovery found no test, in any shard.
    pub without_tests: Vec<FamilyId>,
}

/// What `merge` needs to tell whether runs belong together, and whether they are complete.
#[derive(Debug, Clone, Default)]
pub struct SelectionStamp {
    /// A digest of the registry and the timings, equal for all lanes of one plan.
    pub digest: String,
    /// Every lane of the registry, a sharded lane as its shards.
    pub all_lanes: Vec<String>,
    pub lanes: Vec<SelectedLane>,
    /// The families of which no test was left out.
    pub whole_families: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct SelectedLane {
    /// The lane's name, without a shard suffix.
    pub name: String,
    /// The shards that were asked for, counted from 1.
    pub shards: Vec<usize>,
    /// How many shards the lane has.
    pub of: usize,
    /// A digest of the whole lane's tests and their shards, equal for all shards of one plan.
    pub digest: String,
    /// Whether other selectors left out some of these shards' tests.
    pub narrowed: bool,
}

/// A family of a required lane that this machine may have failed to list, and of which no test here would skip.
/// It fails the run, since another machine counts on this shard to run some of its tests.
#[derive(Debug)]
pub struct UnlistedFamily<'a, Unmet> {
    pub family: FamilyId,
    pub unmet: &'a Unmet,
}

impl Plan {
    /// Those of which a test is to be started.
    pub fn families_to_run(&self) -> Vec<FamilyId> {
        let to_run = self.tests.iter().filter(|test| matches!(test.action, Action::Run(..)));
        BTreeSet::from_iter(to_run.map(|test| test.family)).into_iter().collect()
    }

    /// `unmet` has the families whose gates are unmet, each with why.
    pub fn unlisted<'a, Unmet>(
        &self,
        registry: &Registry,
        unmet: &'a BTreeMap<FamilyId, Unmet>,
    ) -> Vec<UnlistedFamily<'a, Unmet>> {
        if self.stamp.lanes.iter().any(|lane| lane.narrowed) {
            return Vec::new();
        }
        let is_unlisted = |id: FamilyId| {
            self.required.contains(&id)
                && shard::list_hangs_on_gate(&registry.families[id])
                && !self.tests.iter().any(|case| case.family == id)
        };
        let unlisted = unmet.iter().filter(|(id, _)| is_unlisted(**id));
        unlisted.map(|(id, unmet)| UnlistedFamily { family: *id, unmet }).collect()
    }

    /// The families of a required lane that match nothing, less those that an unmet gate kept from being listed.
    pub fn empty<'a, Unmet>(
        &self,
        registry: &'a Registry,
        unmet: &BTreeMap<FamilyId, Unmet>,
    ) -> impl Iterator<Item = &'a Family> {
        let required = self.without_tests.iter().filter(|id| self.required.contains(id));
        let listed = required
            .filter(|id| !(unmet.contains_key(id) && shard::list_hangs_on_gate(&registry.families[**id])));
        listed.map(|id| &registry.families[*id]).filter(|family| !is_idle_remainder(registry, family))
    }

    /// Records that Cargo built with other settings than the registry's, so that a test which is absent is not gone.
    pub fn mark_built_otherwise(&mut self, registry: &Registry) {
        let built = self.tests.iter().filter(|case| case.package.is_some());
        let built: HashSet<&String> = built.map(|case| &registry.families[case.family].name).collect();
        self.stamp.whole_families.retain(|family| !built.contains(family));
    }

    /// Records that only some files of these families were listed.
    pub fn mark_partly_listed(&mut self, registry: &Registry, families: &[FamilyId]) {
        self.without_tests.retain(|id| !families.contains(id));
        self.stamp
            .whole_families
            .retain(|name| families.iter().all(|id| registry.families[*id].name != *name));
        self.stamp.lanes.iter_mut().for_each(|lane| lane.narrowed |= !families.is_empty());
    }

    /// Records that discovery itself left tests out, as `--package` makes it.
    pub fn mark_narrowed(&mut self) {
        self.without_tests.clear();
        self.stamp.whole_families.clear();
        self.stamp.lanes.iter_mut().for_each(|lane| lane.narrowed = true);
    }
}

/// Other families may claim all that a remainder matches.
fn is_idle_remainder(registry: &Registry, family: &Family) -> bool {
    let matches = |glob: &str| files_matching(&registry.root, glob).is_ok_and(|files| !files.is_empty());
    family.remainder && (!family.kind.takes_files() || family.tests.iter().any(|glob| matches(&glob.text)))
}
