//! Which tests run, in which shard and in what order.

pub mod changed;
mod coverage;
pub mod last_run;
mod matrix;
mod paths;
mod reach;
#[cfg(test)]
pub mod samples;
mod selection;
mod shard;
mod term;
pub mod timings;

use std::collections::BTreeMap;

pub use coverage::check_coverage;
pub use matrix::{matrix_github, matrix_json};
pub use paths::{FileGlobs, TestFiles};
pub use reach::{Part, Reach};
pub use selection::Selection;
pub use shard::{Shard, lane_names, shard_of};
pub use term::{Term, families_for_test, one_test};

use crate::base::error::exit;
use crate::config::Registry;
use crate::model::{FamilyId, Layers, TestCase};
use crate::report::{PlanStamp, Problem};

#[derive(Debug)]
pub struct Plan {
    /// Longest first; tests of equal length stay in the order of discovery.
    pub tests: Vec<TestCase>,
    pub stamp: PlanStamp,
    /// Lines to show before the run, such as why `--changed` chose each family.
    pub notices: Vec<String>,
    /// The families of a required `--lane`, whose skips fail the run.
    pub required: Vec<FamilyId>,
    pub require_layers: Layers,
}

impl Plan {
    /// The required families that this machine may have failed to list, and of which no test here would skip.
    /// Another machine counts on this shard to run some of their tests.
    pub fn unlisted(&self, registry: &Registry, unmet: &BTreeMap<FamilyId, String>) -> Vec<Problem> {
        let is_whole = self.stamp.lanes.iter().all(|lane| !lane.narrowed);
        let is_unlisted = |id: FamilyId| {
            self.required.contains(&id)
                && shard::list_hangs_on_gate(&registry.families[id])
                && !self.tests.iter().any(|case| case.family == id)
        };
        let problem = |(id, why): (&FamilyId, &String)| Problem {
            exit_code: exit::FAILED,
            detail: format!(
                "family `{}` of a required lane cannot run here: {why}",
                registry.families[*id].name
            ),
        };
        unmet.iter().filter(|(id, _)| is_whole && is_unlisted(**id)).map(problem).collect()
    }

    /// Records that discovery itself left tests out, as `--package` makes it.
    pub fn mark_narrowed(&mut self) {
        self.stamp.whole_families.clear();
        self.stamp.lanes.iter_mut().for_each(|lane| lane.narrowed = true);
    }
}
