//! What a file means for the tests of any kind.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{KINDS, Kind};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::Registry;
use crate::model::{FamilyId, TestCase};

/// Some or all of one family's tests, as far as they are known before discovery.
#[derive(Debug, Default)]
pub struct AffectedTests {
    pub whole: bool,
    pub ids: HashSet<String>,
    pub files: HashSet<PathBuf>,
    pub packages: HashSet<String>,
}

impl AffectedTests {
    /// Whether the test's id, file or package is named.
    pub fn names(&self, case: &TestCase) -> bool {
        let in_package = match &case.package {
            Some(package) => self.packages.contains(&**package),
            // A test without a package counts for any, since it stands for a family that could not be listed.
            None => !self.packages.is_empty(),
        };
        in_package
            || self.ids.contains(case.id.as_str())
            || case.file.as_ref().is_some_and(|file| self.files.contains(file))
    }
}

/// One kind's packages, and what each is built from.
pub trait DependencyGraph {
    /// Adds what a change to the file affects. `file` is relative to the registry.
    fn add_effect<'a>(&'a self, file: &Path, effect: &mut ChangeEffect<'a>);
}

#[derive(Default)]
pub struct ChangeEffect<'a> {
    pub packages: Vec<(FamilyId, Vec<&'a str>)>,
    /// Whether the file belongs to a package. Much else lies in the folder of one at the top of the project.
    pub is_explained: bool,
    /// Whether it may go into a program or library that tests of other kinds use.
    pub may_change_programs: bool,
}

/// The graphs of all kinds.
pub struct DependencyGraphs(Vec<Box<dyn DependencyGraph>>);

impl DependencyGraphs {
    pub fn read(registry: &Registry, host: &Host) -> Result<Self> {
        let graphs = KINDS.iter().filter_map(|kind| kind.dependency_graph(registry, host).transpose());
        graphs.collect::<Result<_>>().map(Self)
    }

    pub fn effect_of(&self, file: &Path) -> ChangeEffect<'_> {
        let mut effect = ChangeEffect::default();
        self.0.iter().for_each(|graph| graph.add_effect(file, &mut effect));
        effect
    }
}

/// Whether some kind builds tests from files like this one.
pub fn is_source(file: &Path) -> bool {
    KINDS.iter().any(|kind| is_source_of(*kind, file))
}

pub fn is_source_of(kind: &dyn Kind, file: &Path) -> bool {
    file.extension().is_some_and(|extension| kind.source_extensions().iter().any(|known| extension == *known))
}

/// The families whose tests may be built from this file, or from one in this folder. `path` is absolute.
pub fn families_built_from(registry: &Registry, path: &Path) -> Vec<FamilyId> {
    let mut families = Vec::new();
    for kind in KINDS.iter().copied().filter(|kind| !kind.source_extensions().is_empty()) {
        let ids: Vec<FamilyId> = registry.families_of(kind.syntax()).map(|(id, _)| id).collect();
        let holds_source = || ignore::Walk::new(path).flatten().any(|entry| is_source_of(kind, entry.path()));
        if !ids.is_empty() && (is_source_of(kind, path) || (path.is_dir() && holds_source())) {
            families.extend(ids);
        }
    }
    families
}
