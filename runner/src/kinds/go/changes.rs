//! For `--changed`: the Go packages whose tests a changed file can affect.
//!
//! A file belongs to the package in the nearest folder above it, and perhaps to packages further up that embed
//! files. A change to the file affects those packages and all whose tests import them, as `go list` tells.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::packages::{GoCommand, GoListing, GoPackage, read_source};
use super::selection::GoSelection;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::{relative, resolve};
use crate::config::Registry;
use crate::kinds::affected::{ChangeEffect, DependencyGraph};
use crate::model::FamilyId;

/// The files that every package of a module is built with.
const SHARED_FILES: [&str; 5] = ["go.mod", "go.sum", "go.work", "go.work.sum", "modules.txt"];
/// Signs in a package's text that it runs `go`, and so may build what it does not import.
const SIGNS_OF_RUNNING_GO: [&str; 4] = ["\"go\"", "\"go build", "\"go run", "\"go install"];

pub struct GoImports(Vec<FamilyImports>);

/// The packages of one family. All paths are relative to the registry.
struct FamilyImports {
    id: FamilyId,
    module: PathBuf,
    /// The folder of each package outside the standard library, and whether that package embeds files.
    embeds_by_folder: HashMap<PathBuf, bool>,
    tested: Vec<TestedPackage>,
}

/// A package that the family takes.
struct TestedPackage {
    import_path: String,
    folder: PathBuf,
    /// The folders of the packages that its tests are built from, or `None` if that may be any package.
    built_from: Option<HashSet<PathBuf>>,
}

/// What a changed file is to Go.
#[derive(Clone, Copy, PartialEq, Eq)]
enum GoFileRole {
    /// One of [`SHARED_FILES`].
    Shared,
    Source,
    /// A `_test.go` file.
    TestSource,
    /// A file under `testdata`, whatever its name.
    TestData,
    /// Any other file, which a package may embed or read.
    Other,
}

impl GoFileRole {
    /// `path` is the file's path from the folder of its package, if it has one.
    fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.iter().any(|part| part == "testdata") {
            Self::TestData
        } else if SHARED_FILES.contains(&name.as_ref()) {
            Self::Shared
        } else if name.ends_with("_test.go") {
            Self::TestSource
        } else if name.ends_with(".go") {
            Self::Source
        } else {
            Self::Other
        }
    }

    fn is_go_code(self) -> bool {
        matches!(self, Self::Source | Self::TestSource)
    }
}

impl GoImports {
    pub fn read(registry: &Registry, host: &Host) -> Result<Self> {
        let mut families = Vec::new();
        for selection in GoSelection::all_of(registry)? {
            let go = GoCommand::new(host, &selection.folder, &selection.flags.build)?;
            let listing = go.list(&selection.patterns(), false)?;
            families.push(FamilyImports::new(&registry.root, &selection, &listing));
        }
        Ok(Self(families))
    }
}

impl DependencyGraph for GoImports {
    fn add_effect<'a>(&'a self, file: &Path, effect: &mut ChangeEffect<'a>) {
        for family in &self.0 {
            family.add_effect(file, effect);
        }
    }
}

impl FamilyImports {
    fn new(root: &Path, selection: &GoSelection, listing: &GoListing) -> Self {
        let mut folder_by_import_path: HashMap<&str, PathBuf> = HashMap::new();
        let mut embeds_by_folder = HashMap::new();
        let mut running_go = HashSet::new();
        for package in listing.by_import_path.values() {
            if package.standard || package.dir.as_os_str().is_empty() {
                continue;
            }
            let absolute = resolve(&package.dir);
            let folder = relative(&absolute, root);
            let is_own =
                absolute.starts_with(&selection.folder) && !folder.iter().any(|part| part == "vendor");
            if is_own && seems_to_run_go(package) {
                running_go.insert(package.import_path.as_str());
            }
            *embeds_by_folder.entry(folder.clone()).or_default() |= package.embeds();
            folder_by_import_path.insert(&package.import_path, folder);
        }

        let folders_of = |imports: &[String]| -> HashSet<PathBuf> {
            imports.iter().filter_map(|import| folder_by_import_path.get(import.as_str()).cloned()).collect()
        };
        let mut tested = Vec::new();
        for package in listing.packages().into_iter().filter(|package| selection.takes(package)) {
            tested.push(TestedPackage {
                import_path: package.import_path.clone(),
                folder: folder_by_import_path[package.import_path.as_str()].clone(),
                built_from: known_imports(listing, package, &running_go).map(folders_of),
            });
        }
        Self { id: selection.id, module: relative(&selection.folder, root), embeds_by_folder, tested }
    }

    fn add_effect<'a>(&'a self, file: &Path, effect: &mut ChangeEffect<'a>) {
        let mut packages_above =
            file.ancestors().skip(1).filter(|folder| self.embeds_by_folder.contains_key(*folder));
        let nearest = packages_above.next();
        let role = GoFileRole::of(nearest.and_then(|folder| file.strip_prefix(folder).ok()).unwrap_or(file));
        let mut owners = Vec::from_iter(nearest);
        if !role.is_go_code() {
            owners.extend(packages_above.filter(|folder| self.embeds_by_folder[*folder]));
        }

        effect.is_explained |= match role {
            GoFileRole::Shared => true,
            // A Go file in a folder that is no package may be what is left of a package.
            GoFileRole::Source | GoFileRole::TestSource => nearest == file.parent(),
            // The folder of a package at the top of the module holds everything else too.
            GoFileRole::TestData | GoFileRole::Other => nearest.is_some_and(|folder| folder != self.module),
        };
        effect.may_change_programs |= match role {
            GoFileRole::Shared => true,
            GoFileRole::Source | GoFileRole::Other => nearest.is_some(),
            GoFileRole::TestSource | GoFileRole::TestData => false,
        };

        let affected = self.tested.iter().filter(|package| self.is_affected(package, role, &owners));
        let import_paths: Vec<&str> = affected.map(|package| package.import_path.as_str()).collect();
        if !import_paths.is_empty() {
            effect.packages.push((self.id, import_paths));
        }
    }

    /// Whether a change to a file affects the package's tests. `owners` are the folders of the packages that
    /// the file may belong to.
    fn is_affected(&self, package: &TestedPackage, role: GoFileRole, owners: &[&Path]) -> bool {
        if owners.contains(&package.folder.as_path()) {
            return true;
        }
        let imports =
            |owner: &Path| package.built_from.as_ref().is_none_or(|folders| folders.contains(owner));
        match role {
            GoFileRole::Shared => true,
            GoFileRole::Source => package.built_from.is_none() || owners.iter().any(|owner| imports(owner)),
            GoFileRole::Other => owners.iter().any(|owner| imports(owner)),
            // Test data reaches other packages only if its own package embeds it.
            GoFileRole::TestData => {
                owners.iter().any(|owner| self.embeds_by_folder[*owner] && imports(owner))
            }
            GoFileRole::TestSource => false,
        }
    }
}

fn seems_to_run_go(package: &GoPackage) -> bool {
    package.go_files.iter().any(|name| {
        let text = read_source(&package.dir.join(name));
        SIGNS_OF_RUNNING_GO.iter().any(|sign| text.contains(sign))
    })
}

/// All that a package's tests import. Returns `None` if that does not tell what they are built from, because Go cannot
/// load them or because they use one of the packages `running_go`.
fn known_imports<'a>(
    listing: &'a GoListing,
    package: &'a GoPackage,
    running_go: &HashSet<&str>,
) -> Option<&'a [String]> {
    if package.test_files().next().is_none() {
        // A package without tests must still build.
        return Some(&package.deps);
    }
    listing.tests_of(package)?;
    let imports = &listing.test_program(package)?.deps;
    if imports.iter().any(|import| running_go.contains(import.as_str())) { None } else { Some(imports) }
}
