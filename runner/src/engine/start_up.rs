//! Sums the time that tests spend outside themselves, so that a run can name the line that would save it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use crate::kinds::SharingSetting;
use crate::model::{RunNote, TestId};

/// A smaller saving is not worth a note.
const LEAST_NOTED: Duration = Duration::from_secs(2);
/// The saving must be at least this many times what the tests themselves take.
const LEAST_RATIO: u32 = 2;

/// The times of each family that has a line to share its starts.
#[derive(Default)]
pub struct StartUpTimes {
    families: BTreeMap<String, FamilyStarts>,
    ruled_out: HashSet<String>,
}

struct FamilyStarts {
    line: &'static str,
    in_tests: Duration,
    /// By the file or package within which tests would share a start.
    groups: HashMap<String, StartGroup>,
}

#[derive(Default)]
struct StartGroup {
    /// A test that runs again would still start again, so each counts once.
    tests: HashSet<TestId>,
    start_up: Duration,
}

impl StartUpTimes {
    /// Adds an attempt that took `whole`, of which its runner ascribes `own` to the test itself.
    pub fn add(
        &mut self,
        family: &str,
        sharing: SharingSetting,
        test: &TestId,
        whole: Duration,
        own: Duration,
    ) {
        let new = || FamilyStarts { line: sharing.line, in_tests: Duration::ZERO, groups: HashMap::new() };
        let times = self.families.entry(family.to_owned()).or_insert_with(new);
        let shared_within = if sharing.spans_family { "" } else { test.container() };
        let group = times.groups.entry(shared_within.to_owned()).or_default();
        group.tests.insert(test.clone());
        group.start_up += whole.saturating_sub(own);
        times.in_tests += own.min(whole);
    }

    /// For a family whose tests would have to run again singly if they shared a start.
    pub fn rule_out(&mut self, family: &str) {
        self.ruled_out.insert(family.to_owned());
    }

    pub fn into_notes(self) -> Vec<RunNote> {
        let mut notes = Vec::new();
        for (family, FamilyStarts { line, in_tests, groups }) in self.families {
            let (mut start_up, mut saving) = (Duration::ZERO, Duration::ZERO);
            for group in groups.values() {
                start_up += group.start_up;
                // One start remains for each group.
                saving += group.start_up - group.start_up / group.tests.len() as u32;
            }
            if saving >= LEAST_NOTED && saving >= in_tests * LEAST_RATIO && !self.ruled_out.contains(&family)
            {
                notes.push(RunNote::SlowStarts { family, start_up, in_tests, line });
            }
        }
        notes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::parse_file_test_id;

    #[test]
    fn a_note_needs_a_saving_that_is_large_and_outweighs_the_tests() {
        for (ids, spans_family, whole, own, is_noted) in [
            ("a::1 a::2 a::3", false, 1100, 10, true),
            ("a::1 a::2 a::3", false, 500, 10, false),
            ("a::1 a::2 a::3", false, 9000, 4000, false),
            ("a::1 a::2 a::3", false, 9000, 20000, false),
            ("a::1 b::1 c::1", false, 9000, 10, false),
            ("a::1 b::1 c::1", true, 9000, 10, true),
            ("a::1 a::1 a::1", false, 9000, 10, false),
        ] {
            let mut times = StartUpTimes::default();
            for id in ids.split(' ').map(parse_file_test_id) {
                let [whole, own] = [whole, own].map(Duration::from_millis);
                times.add("unit", SharingSetting { line: "line", spans_family }, &id, whole, own);
            }
            assert_eq!(times.into_notes().len(), usize::from(is_noted), "{ids} {whole} {own}");
        }
    }
}
