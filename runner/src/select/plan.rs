//! The tests that a command line selected, and what `merge` must know about how they were selected.
//!
//! [`Selection::plan`](super::Selection::plan) makes the plan, and takes the listing of tests to be complete. A caller
//! that listed less must say so through one of the `mark_` methods, or a test that was left out would count as deleted.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::shard;
use crate::base::walk::files_matching;
use crate::config::{Family, Registry};
use crate::model::{Action, FamilyId, TestCase};

#[derive(Debug)]
pub struct Plan {
    /// The longest test comes first. Tests of equal length stay in the order of discovery.
    pub tests: Vec<TestCase>,
    /// Whether the selectors match no test, which is a mistake. An empty shard, for one, is none.
    pub matches_nothing: bool,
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
    pub families: Vec<String>,
    /// The shards that were asked for, counted from 1.
    pub shards: Vec<usize>,
    /// How many shards the lane has.
    pub of: usize,
    /// A digest of the whole lane's tests and their shards, equal for all shards of one plan.
    pub digest: String,
    /// Whether other selectors left out some of these shards' tests.
    pub narrowed: bool,
}

/// A family of a required lane whose tests this machine could not list, because a gate is unmet.
///
/// No test of it would show up here as skipped. It still fails the run, since another machine counts on this shard to
/// run some of its tests.
#[derive(Debug)]
pub struct UnlistedFamily<'a, Unmet> {
    pub family: FamilyId,
    pub unmet: &'a Unmet,
}

impl Plan {
    /// The families that have a test to start.
    pub fn families_to_run(&self) -> Vec<FamilyId> {
        let to_run = self.tests.iter().filter(|test| matches!(test.action, Action::Run(..)));
        BTreeSet::from_iter(to_run.map(|test| test.family)).into_iter().collect()
    }

    /// The [`UnlistedFamily`]s of this plan. `unmet` has the families whose gates are unmet, each with the reason.
    pub fn unlisted<'a, Unmet>(
        &self,
        registry: &Registry,
        unmet: &'a BTreeMap<FamilyId, Unmet>,
    ) -> Vec<UnlistedFamily<'a, Unmet>> {
        let mut unlisted = Vec::new();
        if self.stamp.lanes.iter().any(|lane| lane.narrowed) {
            return unlisted;
        }
        for (&family, unmet) in unmet {
            if self.required.contains(&family)
                && shard::listing_depends_on_gate(&registry.families[family])
                && !self.tests.iter().any(|test| test.family == family)
            {
                unlisted.push(UnlistedFamily { family, unmet });
            }
        }
        unlisted
    }

    /// The families of a required lane that match nothing, less those that an unmet gate kept from being listed.
    pub fn empty<'a, Unmet>(
        &self,
        registry: &'a Registry,
        unmet: &BTreeMap<FamilyId, Unmet>,
    ) -> impl Iterator<Item = &'a Family> {
        let mut empty = Vec::new();
        for id in &self.without_tests {
            let family = &registry.families[*id];
            let is_unlisted = unmet.contains_key(id) && shard::listing_depends_on_gate(family);
            if self.required.contains(id) && !is_unlisted && !may_be_empty(registry, family) {
                empty.push(family);
            }
        }
        empty.into_iter()
    }

    /// Records that Cargo built with other settings than the registry's, so a test that is absent may still exist.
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
        if !families.is_empty() {
            self.mark_lanes_narrowed();
        }
    }

    /// Records that discovery itself left tests out, as `--package` makes it.
    pub fn mark_narrowed(&mut self) {
        self.without_tests.clear();
        self.stamp.whole_families.clear();
        self.mark_lanes_narrowed();
    }

    fn mark_lanes_narrowed(&mut self) {
        for lane in &mut self.stamp.lanes {
            lane.narrowed = true;
        }
    }
}

/// Whether the family is a remainder that has no test only because other families take all that it matches.
fn may_be_empty(registry: &Registry, family: &Family) -> bool {
    let matches = |glob: &str| files_matching(&registry.root, glob).is_ok_and(|files| !files.is_empty());
    family.remainder && (!family.has_file_globs() || family.tests.iter().any(|glob| matches(&glob.text)))
}
