//! The Go packages whose tests a changed file can affect.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::packages::{GoCommand, GoListing, GoPackage, source};
use super::selection::GoSelection;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::{relative, resolve};
use crate::config::Registry;
use crate::kinds::affected::{ChangeEffect, DependencyGraph};
use crate::model::FamilyId;

const SHARED_FILES: [&str; 5] = ["go.mod", "go.sum", "go.work", "go.work.sum", "modules.txt"];
/// In a package's text, signs that it runs `go`, and so may build what it does not import.
const RUNS_GO: [&str; 4] = ["\"go\"", "\"go build", "\"go run", "\"go install"];

pub struct GoImports(Vec<FamilyImports>);

/// Its paths are relative to the registry.
struct FamilyImports {
    id: FamilyId,
    module: PathBuf,
    /// The folder of each package, with whether it embeds files.
    folders: HashMap<PathBuf, bool>,
    tested: Vec<TestedPackage>,
}

struct TestedPackage {
    import_path: String,
    folder: PathBuf,
    /// `None` if it may be built from any.
    built_from: Option<HashSet<PathBuf>>,
}

impl GoImports {
    pub fn read(registry: &Registry, host: &Host) -> Result<Self> {
        let read = |selection: GoSelection| {
            let go = GoCommand::new(host, &selection.folder, &selection.flags.build)?;
            Ok(FamilyImports::new(&registry.root, &selection, &go.list(&selection.patterns(), false)?))
        };
        GoSelection::all_of(registry)?.into_iter().map(read).collect::<Result<_>>().map(Self)
    }
}

impl DependencyGraph for GoImports {
    fn add_effect<'a>(&'a self, file: &Path, effect: &mut ChangeEffect<'a>) {
        self.0.iter().for_each(|family| family.add_effect(file, effect));
    }
}

impl FamilyImports {
    fn new(root: &Path, selection: &GoSelection, listing: &GoListing) -> Self {
        let packages = listing.0.values().filter(|it| !it.standard && !it.dir.as_os_str().is_empty());
        let places = HashMap::<&str, _>::from_iter(
            packages.clone().map(|it| (&*it.import_path, relative(&resolve(&it.dir), root))),
        );
        let runs_go = |package: &&GoPackage| {
            let mut texts = package.go_files.iter().map(|name| source(&package.dir.join(name)));
            resolve(&package.dir).starts_with(&selection.folder)
                && !places[&*package.import_path].iter().any(|part| part == "vendor")
                && texts.any(|text| RUNS_GO.iter().any(|sign| text.contains(sign)))
        };
        let builders =
            HashSet::<&str>::from_iter(packages.clone().filter(runs_go).map(|it| &*it.import_path));
        let tested = listing.packages().into_iter().filter(|it| selection.takes(it)).map(|package| {
            let program = listing.tests_of(package).and(listing.test_program(package));
            let imports = if package.test_files().next().is_none() {
                // It must still build.
                Some(&package.deps)
            } else {
                program.map(|it| &it.deps).filter(|all| !all.iter().any(|it| builders.contains(&**it)))
            };
            TestedPackage {
                import_path: package.import_path.clone(),
                folder: places[&*package.import_path].clone(),
                built_from: imports
                    .map(|all| all.iter().filter_map(|it| places.get(&**it).cloned()).collect()),
            }
        });
        let mut folders = HashMap::new();
        packages
            .clone()
            .for_each(|it| *folders.entry(places[&*it.import_path].clone()).or_default() |= it.embeds());
        Self {
            id: selection.id,
            module: relative(&selection.folder, root),
            tested: tested.collect(),
            folders,
        }
    }

    fn add_effect<'a>(&'a self, file: &Path, effect: &mut ChangeEffect<'a>) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let mut above = file.ancestors().skip(1).filter(|folder| self.folders.contains_key(*folder));
        let nearest = above.next();
        let in_package = nearest.and_then(|folder| file.strip_prefix(folder).ok()).unwrap_or(file);
        let is_data = in_package.iter().any(|part| part == "testdata");
        let is_shared = !is_data && SHARED_FILES.contains(&&*name);
        let is_source = !is_data && name.ends_with(".go");
        let is_test = is_data || name.ends_with("_test.go");

        let embedders = above.filter(|folder| self.folders[*folder] && (is_data || !is_source));
        let owners = Vec::from_iter(nearest.into_iter().chain(embedders));
        // Much else lies in the folder of a package at the top, and a Go file in no package may be what is left of one.
        let is_explained =
            if is_source { nearest == file.parent() } else { nearest.is_some_and(|it| it != self.module) };
        effect.is_explained |= is_shared || is_explained;
        effect.may_change_programs |= is_shared || (nearest.is_some() && !is_test);
        let is_affected = |package: &&TestedPackage| {
            let imports = |owner: &&Path| package.built_from.as_ref().is_none_or(|all| all.contains(*owner));
            let is_imported =
                |owner: &&Path| (!is_test || (is_data && self.folders[*owner])) && imports(owner);
            is_shared
                || owners.iter().any(|owner| *owner == package.folder || is_imported(owner))
                || (is_source && !is_test && package.built_from.is_none())
        };
        let affected = Vec::from_iter(self.tested.iter().filter(is_affected).map(|it| &*it.import_path));
        effect.packages.extend((!affected.is_empty()).then_some((self.id, affected)));
    }
}
