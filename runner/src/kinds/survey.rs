//! Finds a project's tests, in two phases.
//!
//! 1. [`survey`] walks the files and builds the tests, with the caller's environment and rights.
//! 2. [`Survey::list`] asks the project's own programs for their tests, in sandboxes.
//!
//! The phases are apart because a sandbox must know the build directories before it starts. Each kind takes part in
//! both through its [`Discovery`].

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{BuildOptions, KINDS, OwnershipCheck, UntakenTest, files, strays};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, KindSyntax, Registry};
use crate::model::{FamilyId, Lister, TestCase};

/// A search for tests that has walked and built, and has yet to list.
pub struct Survey<'a> {
    /// What the walk has shown.
    found: Discovered,
    discoveries: Vec<Box<dyn Discovery + 'a>>,
    build_directories: Vec<PathBuf>,
}

/// The result of a search for tests.
#[derive(Debug, Default)]
pub struct Discovered {
    /// The tests of the wanted families, family by family in the registry's order.
    pub cases: Vec<TestCase>,
    /// The tests that their runner lists but no family runs, each with the reason in its `Action::Ignore`.
    pub left_out: Vec<TestCase>,
    /// The tests that no family takes or leaves out on purpose. This list and the next two are complete only when
    /// every family is wanted, and under an ownership check.
    pub untaken: Vec<UntakenTest>,
    /// The families whose globs match nothing at all.
    pub unmatched_families: Vec<FamilyId>,
    /// A message for each lesser fault, which only `--check-coverage` minds, such as one glob that matches nothing.
    pub gaps: Vec<String>,
    /// For `--check-coverage`: what is left out on purpose or could not be looked at, each with its reason.
    pub omissions: Vec<String>,
    /// The families of which some files were not listed, as they lie outside the focus.
    pub partly_listed: Vec<FamilyId>,
    /// The families that have a file which their runner could not list.
    pub with_unlisted_files: Vec<FamilyId>,
    /// While these files are open, no other run replaces the programs that were built for the tests.
    pub locks: Vec<File>,
}

/// What a kind is given to find its tests.
pub struct DiscoveryRequest<'registry, 'call> {
    pub registry: &'registry Registry,
    pub host: &'call Host,
    /// The families whose tests are asked for.
    pub wanted: &'call [FamilyId],
    pub options: &'call BuildOptions,
    /// For every family, wanted or not, the files that its globs give it.
    pub files: &'call [Vec<PathBuf>],
}

impl<'registry> DiscoveryRequest<'registry, '_> {
    /// The wanted families of one kind.
    pub fn wanted_of(
        &self,
        kind: &'static KindSyntax,
    ) -> impl Iterator<Item = (FamilyId, &'registry Family)> {
        self.registry.families_of(kind).filter(|(id, _)| self.wanted.contains(id))
    }

    /// Whether one of the family's gates is unmet, so that its tools may be missing.
    pub fn is_gated_out(&self, family: FamilyId) -> bool {
        self.options.gated_out.contains(&family)
    }
}

/// One kind's search for its tests.
pub trait Discovery {
    /// Builds with the caller's environment. Returns the directories that it built in, which tests may write.
    fn build(&mut self, _request: &DiscoveryRequest) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// Adds the tests of the wanted families. The project's own code may run only through `lister`.
    fn list(self: Box<Self>, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()>;
}

/// Tests that are known without a build or a listing.
impl Discovery for Vec<TestCase> {
    fn list(self: Box<Self>, _: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        found.cases.extend(*self);
        Ok(())
    }
}

/// Walks the files of every family, and builds the tests of the wanted ones.
pub fn survey<'a>(
    registry: &'a Registry,
    host: &Host,
    wanted: &[FamilyId],
    options: &BuildOptions,
) -> Result<Survey<'a>> {
    let files = files::find(registry)?;
    let request = DiscoveryRequest { registry, host, wanted, options, files: &files.by_family };
    // Every kind starts before any builds, so that a missing tool is named without a wait.
    let mut discoveries = KINDS.iter().map(|kind| kind.discover(&request)).collect::<Result<Vec<_>>>()?;
    let mut build_directories = presumed_build_directories(&registry.root, host, options);
    for discovery in &mut discoveries {
        build_directories.extend(discovery.build(&request)?);
    }
    build_directories.sort_unstable();
    build_directories.dedup();
    let mut found = Discovered { gaps: files.gaps, ..Discovered::default() };
    found.unmatched_families.extend(files.unmatched_families.iter().filter(|id| wanted.contains(id)));
    if options.ownership_check != OwnershipCheck::Off {
        strays::of_discover(registry, &files.discovered_only, &mut found)?;
        strays::of_bats(registry, &files.by_family, &mut found)?;
    }
    Ok(Survey { found, discoveries, build_directories })
}

/// Where a project at `root` would be built, even one with no family that builds, or with no registry.
pub fn presumed_build_directories(root: &Path, host: &Host, options: &BuildOptions) -> Vec<PathBuf> {
    KINDS.iter().flat_map(|kind| kind.presumed_build_directories(root, host, options)).collect()
}

impl Survey<'_> {
    /// The directories of builds, in which tests may write. A directory need not exist yet.
    pub fn build_directories(&self) -> Vec<PathBuf> {
        self.build_directories.clone()
    }

    pub fn list(self, lister: &mut dyn Lister) -> Result<Discovered> {
        let mut found = self.found;
        for discovery in self.discoveries {
            discovery.list(lister, &mut found)?;
        }
        if !found.cases.is_sorted_by_key(|case| case.family) {
            found.cases.sort_by_key(|case| case.family);
        }
        tracing::debug!(tests = found.cases.len(), gaps = found.gaps.len(), "listed the tests");
        Ok(found)
    }
}
