//! Gives each Go test to its family.
//!
//! Families with different build tags have different builds, and a test that needs no tag is in all of them. So the
//! owner of a test is chosen among the families of every build, by [`owner`].

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::command::{GoFunction, GoTestCommand, OwnedTests};
use super::keys::GoSettings;
use super::packages::GoPackage;
use super::selection::GoSelection;
use super::shared_build::GoBuild;
use crate::base::error::Result;
use crate::base::paths::{relative, resolve};
use crate::config::{Family, Registry};
use crate::kinds::file_tests::Granularity;
use crate::kinds::invocation::SharedVariables;
use crate::kinds::ownership::{self, FamilyMatch, UntakenTest};
use crate::kinds::survey::DiscoveryRequest;
use crate::model::{FamilyId, TestId};
use crate::policy::environment::FamilyEnvironment;

/// The tests of one build that the wanted families get.
#[derive(Default)]
pub struct AssignedTests<'a> {
    pub owned: Vec<OwnedTests<'a>>,
    /// The packages whose test programs must be linked.
    pub packages: Vec<&'a GoPackage>,
    /// The import paths of those `packages` that Go cannot load.
    pub unlisted: Vec<&'a str>,
    pub untaken: Vec<UntakenTest>,
    /// A message for each test that is in no family because of an `exclude`.
    pub gaps: Vec<String>,
}

/// Assigns the tests of `build`, which is one of `all_builds`, in the packages that `is_chosen` lets through.
/// `unbuilt` are the families whose builds could not be listed.
pub fn assign<'a>(
    request: &'a DiscoveryRequest,
    build: &'a GoBuild<'a>,
    all_builds: &'a [GoBuild<'a>],
    unbuilt: &'a [&'a GoSelection<'a>],
    is_chosen: impl Fn(&GoPackage) -> bool,
) -> Result<AssignedTests<'a>> {
    let mut assigner = TestAssigner {
        request,
        build,
        all_builds,
        unbuilt,
        wanted: build.wanted(request),
        variables_by_family: HashMap::new(),
        assigned: AssignedTests::default(),
    };
    if !assigner.wanted.is_empty() {
        for package in build.listing.packages() {
            if is_chosen(package) {
                assigner.add_package(package)?;
            }
        }
    }
    Ok(assigner.assigned)
}

struct TestAssigner<'a> {
    request: &'a DiscoveryRequest<'a, 'a>,
    build: &'a GoBuild<'a>,
    all_builds: &'a [GoBuild<'a>],
    unbuilt: &'a [&'a GoSelection<'a>],
    /// The wanted families of `build`.
    wanted: Vec<&'a GoSelection<'a>>,
    variables_by_family: HashMap<FamilyId, SharedVariables>,
    assigned: AssignedTests<'a>,
}

/// A family that takes a package, and so may own its tests.
struct CandidateFamily<'a> {
    selection: &'a GoSelection<'a>,
    build: &'a GoBuild<'a>,
    /// The file of each function under this family's build. It is filled in only if there are several candidates.
    file_by_function: HashMap<String, PathBuf>,
}

impl<'a> TestAssigner<'a> {
    fn add_package(&mut self, package: &'a GoPackage) -> Result<()> {
        let registry = self.request.registry;
        let Some(names) = self.build.tests.get(&package.import_path) else {
            // Linking the package will show why Go cannot load it.
            if self.is_wanted(package) {
                self.assigned.packages.push(package);
                self.assigned.unlisted.push(&package.import_path);
            }
            return Ok(());
        };
        let mut all_selections = self.all_builds.iter().flat_map(|build| &build.selections);
        let is_left_out = all_selections.any(|selection| selection.leaves_out(package));
        let candidates = self.candidates_for(package);
        let file_by_function = package.file_by_function();
        let relative_paths = relative_test_files(package, &registry.root);
        let import_path: Arc<str> = package.import_path.as_str().into();

        let mut functions_by_family: HashMap<FamilyId, Vec<GoFunction>> = HashMap::new();
        for name in names {
            let id = TestId::within(&import_path, " ", name);
            let Some(owner) = owner(registry, &candidates, &id, name)? else {
                let near = self.wanted[0];
                if is_left_out {
                    continue;
                }
                if candidates.iter().any(|candidate| candidate.selection.tests.leaves_out(&id)) {
                    self.assigned.gaps.push(ownership::in_no_family(registry, &id, near.family.line));
                } else {
                    self.assigned.untaken.push(UntakenTest::built(&id, registry, near.id));
                }
                continue;
            };
            if self.unbuilt.iter().any(|other| would_take(other, package, &id, &registry.families[owner])) {
                continue;
            }
            // A test that the text of no file shows must still be found by its package's folder.
            let file = file_by_function.get(name).map(|file| relative_paths[file].clone());
            let file = file.or_else(|| relative_paths.values().min().cloned());
            functions_by_family.entry(owner).or_default().push(GoFunction { name: name.clone(), file });
        }

        let mut has_wanted_test = false;
        for selection in self.wanted.clone() {
            let Some(functions) = functions_by_family.remove(&selection.id) else { continue };
            let command = self.command(selection, package);
            self.assigned.owned.push(OwnedTests {
                id: selection.id,
                family: selection.family,
                import_path: import_path.clone(),
                command,
                functions,
                shares_package: runs_by_package(selection.family)
                    && has_other_package_test(registry, &candidates, selection.id, &import_path),
            });
            has_wanted_test = true;
        }

        // A package without tests is linked all the same if its files may not compile, so that the error shows.
        let may_hide_error = names.is_empty() && (!relative_paths.is_empty() || package.is_broken());
        if has_wanted_test || (may_hide_error && self.is_wanted(package)) {
            self.assigned.packages.push(package);
        }
        Ok(())
    }

    fn is_wanted(&self, package: &GoPackage) -> bool {
        self.wanted.iter().any(|selection| selection.takes(package))
    }

    /// The families of every build that take the package.
    fn candidates_for(&self, package: &GoPackage) -> Vec<CandidateFamily<'a>> {
        let mut candidates = Vec::new();
        for build in self.all_builds {
            for &selection in &build.selections {
                if selection.takes(package) {
                    candidates.push(CandidateFamily { selection, build, file_by_function: HashMap::new() });
                }
            }
        }
        if candidates.len() > 1 {
            for candidate in &mut candidates {
                if let Some(as_built) = candidate.build.listing.by_import_path.get(&package.import_path) {
                    candidate.file_by_function = as_built.file_by_function();
                }
            }
        }
        candidates
    }

    fn command(&mut self, selection: &GoSelection, package: &GoPackage) -> GoTestCommand {
        let variables = self.variables_by_family.entry(selection.id).or_insert_with(|| {
            self.build.variables(&FamilyEnvironment::new(self.request.host, selection.family))
        });
        GoTestCommand {
            program: PathBuf::new(),
            flags: [&self.build.test_flags[..], &selection.flags.of_tests].concat(),
            folder: package.dir.clone(),
            variables: variables.clone(),
        }
    }
}

/// Whether a family that could not be listed would have this test, rather than `owner`. It may be behind a gate.
fn would_take(unbuilt: &GoSelection, package: &GoPackage, id: &TestId, owner: &Family) -> bool {
    let yields = yields_to(unbuilt.family, owner) || (unbuilt.family.remainder && !owner.remainder);
    !yields && unbuilt.takes(package) && unbuilt.tests.takes(id)
}

fn runs_by_package(family: &Family) -> bool {
    family.settings.get::<GoSettings>().per == Granularity::Package
}

/// Whether a family other than `own` runs tests of the package as one. It need not be wanted, since an id is the same
/// in every run.
fn has_other_package_test(
    registry: &Registry,
    candidates: &[CandidateFamily],
    own: FamilyId,
    import_path: &str,
) -> bool {
    for CandidateFamily { selection, build, .. } in candidates {
        if selection.id == own || !runs_by_package(selection.family) {
            continue;
        }
        for name in build.tests.get(import_path).into_iter().flatten() {
            let id = TestId::within(import_path, " ", name);
            if owner(registry, candidates, &id, name).is_ok_and(|owner| owner == Some(selection.id)) {
                return true;
            }
        }
    }
    false
}

/// Maps the absolute path of each of the package's test files to its path from the registry.
fn relative_test_files(package: &GoPackage, registry_root: &Path) -> HashMap<PathBuf, PathBuf> {
    let mut paths = HashMap::new();
    for name in package.test_files() {
        let file = package.dir.join(name);
        let folder = relative(&resolve(&package.dir), registry_root);
        let from_registry = folder.join(file.file_name().unwrap_or_default());
        paths.insert(file, from_registry);
    }
    paths
}

/// The family that gets the test `name`, whose id is `id`.
fn owner(
    registry: &Registry,
    candidates: &[CandidateFamily],
    id: &TestId,
    name: &String,
) -> Result<Option<FamilyId>> {
    let mut matching = Vec::new();
    for candidate in candidates {
        let selection = candidate.selection;
        if candidate.build.has_test(id.container(), name)
            && let Some(line) = selection.tests.line_taking(id, selection.family.line)
        {
            matching.push((candidate, line));
        }
    }
    let mut strongest = Vec::new();
    for &(candidate, line) in &matching {
        // Two builds may each have a test of this name in a file of their own, and those are two tests.
        let yields = matching.iter().any(|(other, _)| {
            candidate.file_by_function.get(name) == other.file_by_function.get(name)
                && yields_to(candidate.selection.family, other.selection.family)
        });
        if !yields {
            strongest.push(FamilyMatch { family: candidate.selection.id, line });
        }
    }
    ownership::owner(registry, id, &strongest)
}

/// A family with build tags also builds the tests that need none. It leaves those to a family that has only some of
/// its tags, unless it names its tests itself or only one of the two is a `remainder`.
fn yields_to(family: &Family, other: &Family) -> bool {
    let tags = &family.settings.get::<GoSettings>().tags;
    let other_tags = &other.settings.get::<GoSettings>().tags;
    let has_more_tags = tags.len() > other_tags.len() && other_tags.iter().all(|tag| tags.contains(tag));
    has_more_tags && family.tests.is_empty() && family.remainder == other.remainder
}
