//! The Cargo packages whose tests a changed file can affect.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use cargo_metadata::{DependencyKind, Metadata};

use super::CargoKind;
use super::keys::{CargoSettings, SYNTAX};
use super::toolchain::workspace_metadata;
use crate::base::error::{Context, Result};
use crate::base::glob::{self, GlobSet};
use crate::base::host::Host;
use crate::base::paths::{relative, resolve};
use crate::config::Registry;
use crate::kinds::affected::{ChangeEffect, DependencyGraph, is_source_of};
use crate::model::FamilyId;

/// What every package of a workspace is built with.
const SHARED_FILES: [&str; 6] = [
    "Cargo.toml",
    "Cargo.lock",
    ".cargo/config.toml",
    ".cargo/config",
    "rust-toolchain.toml",
    "rust-toolchain",
];
/// Folders that no other package is built from.
const OWN_FOLDERS: [&str; 3] = ["tests", "benches", "examples"];

pub struct CargoWorkspaces(Vec<CargoWorkspace>);

/// Its paths are relative to the registry.
struct CargoWorkspace {
    root: PathBuf,
    /// With the packages that each takes.
    families: Vec<(FamilyId, BTreeSet<String>)>,
    /// The packages at each folder: members, their path dependencies, and sources outside their package.
    folders: HashMap<PathBuf, BTreeSet<String>>,
    /// Each package's users, with whether only their tests use it.
    users: HashMap<String, Vec<(String, bool)>>,
}

impl CargoWorkspaces {
    pub fn read(registry: &Registry, host: &Host) -> Result<Self> {
        let mut by_manifest: BTreeMap<&str, Vec<FamilyId>> = BTreeMap::new();
        for (id, family) in registry.families_of(&SYNTAX) {
            let manifest = family.settings.get::<CargoSettings>().manifest.as_deref();
            by_manifest.entry(manifest.unwrap_or("Cargo.toml")).or_default().push(id);
        }
        let read = |(manifest, families): (&str, Vec<FamilyId>)| {
            let named = registry.root.join(manifest);
            let folder = if named.is_dir() { &named } else { named.parent().unwrap_or(&named) };
            let metadata = workspace_metadata(host, folder)?;
            CargoWorkspace::new(registry, &metadata, &families)
        };
        by_manifest.into_iter().map(read).collect::<Result<_>>().map(Self)
    }
}

impl DependencyGraph for CargoWorkspaces {
    fn add_effect<'a>(&'a self, file: &Path, effect: &mut ChangeEffect<'a>) {
        for workspace in &self.0 {
            let is_shared =
                SHARED_FILES.iter().any(|name| file == workspace.root.join(name) || file == *name);
            let (affected, explains) =
                if is_shared { (BTreeSet::new(), true) } else { workspace.affected_by(file) };
            effect.is_explained |= explains;
            effect.may_change_programs |= is_shared || workspace.is_built_into_programs(file);
            for (id, taken) in &workspace.families {
                let taken = taken.iter().map(String::as_str);
                let hit: Vec<&str> = taken.filter(|name| is_shared || affected.contains(name)).collect();
                effect.packages.extend((!hit.is_empty()).then_some((*id, hit)));
            }
        }
    }
}

impl CargoWorkspace {
    fn new(registry: &Registry, metadata: &Metadata, families: &[FamilyId]) -> Result<Self> {
        let place = |path: &Path| relative(&resolve(path), &registry.root);
        let mut workspace = Self {
            root: place(metadata.workspace_root.as_ref()),
            families: Vec::new(),
            folders: HashMap::new(),
            users: HashMap::new(),
        };
        for package in &metadata.packages {
            let mut lies_in = |folder: PathBuf, name: &str| {
                workspace.folders.entry(folder).or_default().insert(name.to_owned());
            };
            let folder_of = |file: &Path| place(file.parent().unwrap_or(file));
            let home = folder_of(package.manifest_path.as_ref());
            let sources = package.targets.iter().map(|target| folder_of(target.src_path.as_ref()));
            sources
                .filter(|folder| !folder.starts_with(&home))
                .for_each(|folder| lies_in(folder, &package.name));
            lies_in(home, &package.name);
            // By name, not by path: `[patch]` can turn any dependency into a member.
            for dependency in &package.dependencies {
                if let Some(path) = &dependency.path {
                    lies_in(place(path.as_ref()), &dependency.name);
                }
                let user = (package.name.to_string(), dependency.kind == DependencyKind::Development);
                workspace.users.entry(dependency.name.clone()).or_default().push(user);
            }
        }
        for id in families {
            // Exceptions are passed over here, since discovery applies them.
            let patterns = registry.families[*id].settings.get::<CargoSettings>().packages.iter();
            let patterns = patterns.filter(|pattern| !pattern.text.starts_with('!'));
            let globs: Result<Vec<_>, _> = patterns.map(|pattern| glob::over_names(&pattern.text)).collect();
            let globs = globs.and_then(GlobSet::new).context(|| "cannot use the registry's globs")?;
            let names = metadata.packages.iter().map(|package| package.name.to_string());
            let taken = names.filter(|name| globs.is_empty() || globs.is_match(name));
            workspace.families.push((*id, taken.collect()));
        }
        Ok(workspace)
    }

    /// The nearest folder of packages that holds the file, with their names.
    fn folder_of(&self, file: &Path) -> Option<(&PathBuf, &BTreeSet<String>)> {
        let is_below = |folder: &&Path| file.strip_prefix(folder).is_ok_and(|rest| !rest.starts_with(".."));
        file.ancestors().filter(is_below).find_map(|folder| self.folders.get_key_value(folder))
    }

    /// Any file of a package may be, but for those of its tests and benchmarks.
    fn is_built_into_programs(&self, file: &Path) -> bool {
        let rest = self.folder_of(file).and_then(|(folder, _)| file.strip_prefix(folder).ok());
        rest.is_some_and(|rest| !rest.starts_with("tests") && !rest.starts_with("benches"))
    }

    /// With [`ChangeEffect::is_explained`].
    fn affected_by(&self, file: &Path) -> (BTreeSet<&str>, bool) {
        let Some((folder, owners)) = self.folder_of(file) else { return (BTreeSet::new(), false) };
        let rest = file.strip_prefix(folder).unwrap_or(file);

        let mut affected: BTreeSet<&str> = owners.iter().map(String::as_str).collect();
        let mut rebuilt = affected.clone();
        let is_own = OWN_FOLDERS.iter().any(|name| rest.starts_with(name));
        let mut pending: Vec<&str> = if is_own { Vec::new() } else { affected.iter().copied().collect() };
        while let Some(package) = pending.pop() {
            for (user, only_tests) in self.users.get(package).into_iter().flatten() {
                affected.insert(user);
                if !only_tests && rebuilt.insert(user) {
                    pending.push(user);
                }
            }
        }
        let at_top = folder.components().all(|part| part == Component::ParentDir);
        (
            affected,
            !at_top
                || (is_source_of(&CargoKind, file)
                    && (is_own || rest.starts_with("src") || rest == "build.rs")),
        )
    }
}
