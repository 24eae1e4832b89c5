//! For `--changed` and path selectors: which tests a file can affect.
//!
//! A kind that has packages describes them with a [`DependencyGraph`]. The `select` folder asks all the graphs
//! about each changed file, and collects the answers in one [`AffectedTests`] for each family.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{KINDS, Kind};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{KindSyntax, Registry};
use crate::model::{FamilyId, TestCase};

/// Some or all of one family's tests, as far as they are known before discovery.
#[derive(Debug, Default)]
pub struct AffectedTests {
    /// Whether every test of the family is affected.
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
            // One without a file, such as a floor for coverage, may depend on any.
            || case.file.as_ref().map_or(!self.files.is_empty(), |file| self.files.contains(file))
            || (case.has_cases() && self.ids.contains(case.id.container()))
    }
}

/// One kind's packages, and what each is built from.
pub trait DependencyGraph {
    /// Adds what a change to the file affects. `file` is relative to the registry.
    fn add_effect<'a>(&'a self, file: &Path, effect: &mut ChangeEffect<'a>);
}

/// What a change to one file affects, according to the dependency graphs.
#[derive(Default)]
pub struct ChangeEffect<'a> {
    /// The affected packages of each family that has any.
    pub packages: Vec<(FamilyId, Vec<&'a str>)>,
    /// Whether the file is known to belong to a package. Lying in the folder of a package at the top of the
    /// project is not enough, because that folder holds everything else too.
    pub is_explained: bool,
    /// Set by a graph if the file may be built into a program or a library that tests of other kinds use.
    pub(super) may_change_programs: bool,
    /// The kinds whose graphs have said so.
    pub kinds_with_changed_programs: Vec<&'static KindSyntax>,
}

/// The graphs of all kinds.
pub struct DependencyGraphs(Vec<(&'static KindSyntax, Box<dyn DependencyGraph>)>);

impl DependencyGraphs {
    pub fn read(registry: &Registry, host: &Host) -> Result<Self> {
        let mut graphs = Vec::new();
        for kind in KINDS {
            if let Some(graph) = kind.dependency_graph(registry, host)? {
                graphs.push((kind.syntax(), graph));
            }
        }
        Ok(Self(graphs))
    }

    pub fn effect_of(&self, file: &Path) -> ChangeEffect<'_> {
        let mut effect = ChangeEffect::default();
        for (kind, graph) in &self.0 {
            graph.add_effect(file, &mut effect);
            if std::mem::take(&mut effect.may_change_programs) {
                effect.kinds_with_changed_programs.push(kind);
            }
        }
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
    for &kind in KINDS {
        let of_kind: Vec<FamilyId> = registry.families_of(kind.syntax()).map(|(id, _)| id).collect();
        if of_kind.is_empty() || kind.source_extensions().is_empty() {
            continue;
        }
        if is_source_of(kind, path) || is_folder_with_source(kind, path) {
            families.extend(of_kind);
        }
    }
    families
}

fn is_folder_with_source(kind: &dyn Kind, path: &Path) -> bool {
    path.is_dir() && ignore::Walk::new(path).flatten().any(|entry| is_source_of(kind, entry.path()))
}
