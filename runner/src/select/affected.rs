//! The tests that `--changed` or `--rerun-failed` reach, as far as that is known before discovery.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use crate::config::Registry;
use crate::kinds::{AffectedTests, kind_of};
use crate::model::{FamilyId, TestCase};

#[derive(Debug, Default)]
pub struct AffectedFamilies {
    pub parts: BTreeMap<FamilyId, AffectedTests>,
    /// Each with the family that it is about, if any.
    pub notices: Vec<(Option<FamilyId>, String)>,
}

impl AffectedFamilies {
    /// For each of `cases`, whether it is reached.
    pub fn marks(&self, registry: &Registry, cases: &[TestCase]) -> Vec<bool> {
        let with_tests: HashSet<&PathBuf> = cases.iter().filter_map(|case| case.file.as_ref()).collect();
        let has_helper = |family: FamilyId, part: &AffectedTests| {
            kind_of(&registry.families[family]).has_helper_files()
                && part.files.iter().any(|file| !with_tests.contains(file))
        };
        let mut whole = vec![false; registry.families.len()];
        for (family, part) in &self.parts {
            whole[*family] = part.whole || has_helper(*family, part);
        }
        let holds = |case: &TestCase| self.parts.get(&case.family).is_some_and(|part| part.names(case));
        cases.iter().map(|case| whole[case.family] || holds(case)).collect()
    }
}
