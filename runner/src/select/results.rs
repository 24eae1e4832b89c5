//! What the timings and the record of failed tests learn from.

use std::collections::HashSet;

use crate::model::Status;

/// The results of one run, or of several that were merged.
#[derive(Debug, Default)]
pub struct RecordedResults<'a> {
    pub tests: Vec<RecordedTest<'a>>,
    /// The families of which a run left no test out.
    pub planned_whole_families: Vec<&'a str>,
    /// The lanes that a run took shards of and did not narrow.
    pub unnarrowed_lanes: Vec<&'a str>,
}

/// Its id and family are text, since the registry may no longer have them.
#[derive(Debug, Clone, Copy)]
pub struct RecordedTest<'a> {
    pub id: &'a str,
    pub family: &'a str,
    pub status: Status,
    pub duration_ms: u64,
    /// A skip that the test's author asked for, as with `#[ignore]`.
    pub is_ignored: bool,
}

impl<'a> RecordedResults<'a> {
    /// The families that did more than skip. One that only skipped may not have been listed.
    pub(super) fn started_families(&self) -> HashSet<&'a str> {
        self.tests.iter().filter(|test| test.status != Status::Skip).map(|test| test.family).collect()
    }

    /// The families that have no tests but these.
    pub(super) fn whole_families(&self) -> HashSet<&'a str> {
        &self.planned_whole_families.iter().copied().collect() & &self.started_families()
    }
}
