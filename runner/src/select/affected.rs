//! The tests that `--changed` or `--rerun-failed` selects, as far as that is known before any test is listed.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::cache::ReaderSet;
use crate::config::Registry;
use crate::kinds::{AffectedTests, kind_of};
use crate::model::{FamilyId, TestCase};

#[derive(Debug, Default)]
pub struct AffectedFamilies {
    /// The affected families, each with its affected files, packages or ids.
    pub parts: BTreeMap<FamilyId, AffectedTests>,
    /// More tests, of any family in `parts`.
    pub readers: Option<ReaderSet>,
    /// Lines that explain the selection. One about a family is shown only if a test of that family runs.
    pub notices: Vec<(Option<FamilyId>, String)>,
}

impl AffectedFamilies {
    /// For each of `tests`, whether it is affected.
    pub fn marks(&self, registry: &Registry, tests: &[TestCase]) -> Vec<bool> {
        let files_with_tests: HashSet<&PathBuf> =
            tests.iter().filter_map(|test| test.file.as_ref()).collect();
        let mut is_family_whole = vec![false; registry.families.len()];
        for (family, part) in &self.parts {
            // A file that holds no test is a helper, which any test of its family may use.
            let has_helper = kind_of(&registry.families[*family]).has_helper_files()
                && part.files.iter().any(|file| !files_with_tests.contains(file));
            is_family_whole[*family] = part.whole || has_helper;
        }
        let is_named = |test: &TestCase| self.parts.get(&test.family).is_some_and(|part| part.names(test));
        let is_reader = |test: &TestCase| {
            self.readers
                .as_ref()
                .is_some_and(|readers| readers.contains(&registry.families[test.family].name, &test.id))
        };
        tests.iter().map(|test| is_family_whole[test.family] || is_named(test) || is_reader(test)).collect()
    }
}
