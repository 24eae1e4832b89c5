//! A run's results, as far as the timings and the record of failed tests need them.
//!
//! The report converts itself to these types, since this folder may not use `report`.

use std::collections::HashSet;

use crate::model::Status;

/// The results of one run, or of several that were merged.
#[derive(Debug, Default)]
pub struct RecordedResults<'a> {
    pub tests: Vec<RecordedTest<'a>>,
    /// The families of which a run left no test out.
    pub planned_whole_families: Vec<&'a str>,
    /// The lanes of which a run took shards, with no other selector that left tests out.
    pub unnarrowed_lanes: Vec<&'a str>,
}

/// One test's result. The id and the family are text, since the registry may no longer have them.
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
    /// The families with a test that did not skip. If all skipped, the family may never have been listed.
    pub(super) fn started_families(&self) -> HashSet<&'a str> {
        self.tests.iter().filter(|test| test.status != Status::Skip).map(|test| test.family).collect()
    }

    /// The families whose every test is among these results.
    pub(super) fn whole_families(&self) -> HashSet<&'a str> {
        let started = self.started_families();
        self.planned_whole_families.iter().copied().filter(|family| started.contains(family)).collect()
    }
}
