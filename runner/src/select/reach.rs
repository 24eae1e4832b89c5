//! The tests that `--changed` or `--rerun-failed` reach, as far as that is known before discovery.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use crate::config::{Kind, Registry};
use crate::model::{FamilyId, TestCase};

#[derive(Debug, Default)]
pub struct Reach {
    pub parts: BTreeMap<FamilyId, Part>,
    /// Each with the family that it is about, if any.
    pub notices: Vec<(Option<FamilyId>, String)>,
}

/// Some or all of one family's tests.
#[derive(Debug, Default)]
pub struct Part {
    pub whole: bool,
    pub ids: HashSet<String>,
    pub files: HashSet<PathBuf>,
    pub packages: HashSet<String>,
}

impl Reach {
    /// For each of `cases`, whether it is reached.
    pub fn marks(&self, registry: &Registry, cases: &[TestCase]) -> Vec<bool> {
        let with_tests: HashSet<&PathBuf> = cases.iter().filter_map(|case| case.file.as_ref()).collect();
        // A file among pytest's or bats's that holds no test, such as conftest.py, serves all of them.
        let has_helper = |family: FamilyId, part: &Part| {
            registry.families[family].kind != Kind::Script
                && part.files.iter().any(|file| !with_tests.contains(file))
        };
        let mut whole = vec![false; registry.families.len()];
        for (family, part) in &self.parts {
            whole[*family] = part.whole || has_helper(*family, part);
        }
        let holds = |case: &TestCase| self.parts.get(&case.family).is_some_and(|part| part.holds(case));
        cases.iter().map(|case| whole[case.family] || holds(case)).collect()
    }
}

impl Part {
    fn holds(&self, case: &TestCase) -> bool {
        let in_package = match &case.package {
            Some(package) => self.packages.contains(&**package),
            // It stands for a family that could not be listed here.
            None => !self.packages.is_empty(),
        };
        in_package
            || self.ids.contains(case.id.as_str())
            || case.file.as_ref().is_some_and(|file| self.files.contains(file))
    }
}
