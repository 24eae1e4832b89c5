//! Which tests run, in which shard and in what order.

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

use crate::case::TestCase;
use crate::names::Layers;
use crate::registry::FamilyId;
use crate::report::PlanStamp;
pub use coverage::check_coverage;
pub use matrix::{matrix_github, matrix_json};
pub use paths::{FileGlobs, TestFiles, relative};
pub use reach::{Part, Reach};
pub use selection::Selection;
pub use shard::{Shard, lane_names, shard_of};
pub use term::{Term, families_for_test, one_test};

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
    /// Records that discovery itself left tests out, as `--package` makes it.
    pub fn mark_narrowed(&mut self) {
        self.stamp.whole_families.clear();
        self.stamp.lanes.iter_mut().for_each(|lane| lane.narrowed = true);
    }
}
