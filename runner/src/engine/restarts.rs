//! Counts the tests after which a shared process had to start anew, so that a run can say what has made it slow.

use std::collections::BTreeMap;

use crate::model::{RunNote, TestId};

/// Fewer restarts than this are not worth a note.
const LEAST_NOTED: usize = 10;

/// For each family and each thing that was left behind: how often, and by which test first.
#[derive(Default)]
pub struct RestartCounts(BTreeMap<String, BTreeMap<String, (usize, String)>>);

impl RestartCounts {
    pub fn add(&mut self, family: &str, test: &TestId, what: String) {
        let of_family = self.0.entry(family.to_owned()).or_default();
        of_family.entry(what).or_insert_with(|| (0, test.to_string())).0 += 1;
    }

    pub fn into_notes(self) -> Vec<RunNote> {
        let mut notes = Vec::new();
        for (family, things) in self.0 {
            let count = things.values().map(|(count, _)| count).sum();
            if count >= LEAST_NOTED
                && let Some((what, (_, test))) = things.into_iter().max_by_key(|(_, (count, _))| *count)
            {
                notes.push(RunNote::Restarts { family, count, test, what });
            }
        }
        notes
    }
}
