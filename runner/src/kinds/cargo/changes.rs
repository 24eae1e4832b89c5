//! For `--changed`: the Cargo packages whose tests a changed file can affect.
//!
//! A file belongs to the package in the nearest folder above it. A change to the file affects that package and all
//! that depend on it, as `cargo metadata` tells.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use cargo_metadata::{DependencyKind, Metadata, Package};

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

/// These files shape the build of every package below them, though Cargo does not list them among its sources.
pub const CARGO_SETTINGS: [&str; 6] = [
    "Cargo.toml",
    "Cargo.lock",
    ".cargo/config.toml",
    ".cargo/config",
    "rust-toolchain.toml",
    "rust-toolchain",
];
/// Folders that no other package is built from.
const PRIVATE_FOLDERS: [&str; 3] = ["tests", "benches", "examples"];

pub struct CargoWorkspaces(Vec<CargoWorkspace>);

/// One workspace's packages. All paths are relative to the registry.
struct CargoWorkspace {
    root: PathBuf,
    /// Each family of the workspace, with the names of the packages that it takes.
    families: Vec<(FamilyId, BTreeSet<String>)>,
    /// The packages at each folder: members, their path dependencies, and sources outside their package.
    folders: HashMap<PathBuf, BTreeSet<String>>,
    /// For each package, the packages that depend on it directly.
    dependents: HashMap<String, Vec<DependentPackage>>,
}

struct DependentPackage {
    name: String,
    /// Whether only its tests use the dependency, so that its library stays as it is.
    is_dev_only: bool,
}

/// Where a file lies among a workspace's packages.
struct PlaceInPackage<'workspace, 'file> {
    /// The nearest folder of packages above the file.
    folder: &'workspace Path,
    /// The names of the packages at that folder.
    packages: &'workspace BTreeSet<String>,
    /// The file's path from that folder.
    inner_path: &'file Path,
}

impl CargoWorkspaces {
    pub fn read(registry: &Registry, host: &Host) -> Result<Self> {
        let mut by_manifest: BTreeMap<&str, Vec<FamilyId>> = BTreeMap::new();
        for (id, family) in registry.families_of(&SYNTAX) {
            let manifest = family.settings.get::<CargoSettings>().manifest.as_deref();
            by_manifest.entry(manifest.unwrap_or("Cargo.toml")).or_default().push(id);
        }
        let mut workspaces = Vec::new();
        for (manifest, families) in by_manifest {
            let named = registry.root.join(manifest);
            let folder = if named.is_dir() { &named } else { named.parent().unwrap_or(&named) };
            let metadata = workspace_metadata(host, folder)?;
            workspaces.push(CargoWorkspace::new(registry, &metadata, &families)?);
        }
        Ok(Self(workspaces))
    }
}

impl DependencyGraph for CargoWorkspaces {
    fn add_effect<'a>(&'a self, file: &Path, effect: &mut ChangeEffect<'a>) {
        for workspace in &self.0 {
            workspace.add_effect(file, effect);
        }
    }
}

impl CargoWorkspace {
    fn new(registry: &Registry, metadata: &Metadata, families: &[FamilyId]) -> Result<Self> {
        let mut workspace = Self {
            root: relative(&resolve(metadata.workspace_root.as_ref()), &registry.root),
            families: Vec::new(),
            folders: HashMap::new(),
            dependents: HashMap::new(),
        };
        for package in &metadata.packages {
            workspace.add_package(&registry.root, package);
        }
        for &id in families {
            let settings = registry.families[id].settings.get::<CargoSettings>();
            workspace.families.push((id, packages_taken(settings, metadata)?));
        }
        Ok(workspace)
    }

    fn add_package(&mut self, registry_root: &Path, package: &Package) {
        let from_registry = |path: &Path| relative(&resolve(path), registry_root);
        let folder_of = |file: &Path| from_registry(file.parent().unwrap_or(file));
        let package_folder = folder_of(package.manifest_path.as_ref());
        for target in &package.targets {
            let source_folder = folder_of(target.src_path.as_ref());
            if !source_folder.starts_with(&package_folder) {
                self.add_folder(source_folder, &package.name);
            }
        }
        self.add_folder(package_folder, &package.name);

        for dependency in &package.dependencies {
            if let Some(path) = &dependency.path {
                self.add_folder(from_registry(path.as_ref()), &dependency.name);
            }
            let dependent = DependentPackage {
                name: package.name.to_string(),
                is_dev_only: dependency.kind == DependencyKind::Development,
            };
            // The key is the name and not the path, since `[patch]` can turn any dependency into a member.
            self.dependents.entry(dependency.name.clone()).or_default().push(dependent);
        }
    }

    fn add_folder(&mut self, folder: PathBuf, package: &str) {
        self.folders.entry(folder).or_default().insert(package.to_owned());
    }

    fn add_effect<'a>(&'a self, file: &Path, effect: &mut ChangeEffect<'a>) {
        let is_shared = CARGO_SETTINGS.iter().any(|name| file == self.root.join(name) || file == *name);
        let mut affected = BTreeSet::new();
        if is_shared {
            effect.is_explained = true;
            effect.may_change_programs = true;
        } else if let Some(place) = self.place_of(file) {
            effect.is_explained |= place.surely_belongs_to_package();
            effect.may_change_programs |= place.may_be_built_into_programs();
            affected = self.affected_from(&place);
        }
        for (id, taken) in &self.families {
            let taken = taken.iter().map(String::as_str);
            let packages: Vec<&str> = taken.filter(|name| is_shared || affected.contains(name)).collect();
            if !packages.is_empty() {
                effect.packages.push((*id, packages));
            }
        }
    }

    fn place_of<'file>(&self, file: &'file Path) -> Option<PlaceInPackage<'_, 'file>> {
        for ancestor in file.ancestors() {
            let Ok(inner_path) = file.strip_prefix(ancestor) else { continue };
            // The ancestors of `../a` include the empty path, though the file lies outside that folder.
            if inner_path.starts_with("..") {
                continue;
            }
            if let Some((folder, packages)) = self.folders.get_key_value(ancestor) {
                return Some(PlaceInPackage { folder, packages, inner_path });
            }
        }
        None
    }

    /// The packages that hold the file, and those whose tests are built from them.
    fn affected_from<'a>(&'a self, place: &PlaceInPackage<'a, '_>) -> BTreeSet<&'a str> {
        let mut affected: BTreeSet<&str> = place.packages.iter().map(String::as_str).collect();
        if place.is_in_private_folder() {
            return affected;
        }
        let mut rebuilt = affected.clone();
        let mut pending: Vec<&str> = affected.iter().copied().collect();
        while let Some(package) = pending.pop() {
            for dependent in self.dependents.get(package).into_iter().flatten() {
                affected.insert(&dependent.name);
                if !dependent.is_dev_only && rebuilt.insert(&dependent.name) {
                    pending.push(&dependent.name);
                }
            }
        }
        affected
    }
}

impl PlaceInPackage<'_, '_> {
    fn is_in_private_folder(&self) -> bool {
        PRIVATE_FOLDERS.iter().any(|name| self.inner_path.starts_with(name))
    }

    fn may_be_built_into_programs(&self) -> bool {
        !self.inner_path.starts_with("tests") && !self.inner_path.starts_with("benches")
    }

    /// The folder of a package at the top of the project holds everything else too. There, only Rust sources in the
    /// usual places surely belong to the package.
    fn surely_belongs_to_package(&self) -> bool {
        let is_at_top = self.folder.components().all(|part| part == Component::ParentDir);
        if !is_at_top {
            return true;
        }
        let is_in_usual_place = self.is_in_private_folder()
            || self.inner_path.starts_with("src")
            || self.inner_path == "build.rs";
        is_in_usual_place && is_source_of(&CargoKind, self.inner_path)
    }
}

/// The packages that a family's `packages` globs take. Those with a `!` are passed over, since discovery applies them.
fn packages_taken(settings: &CargoSettings, metadata: &Metadata) -> Result<BTreeSet<String>> {
    let patterns = settings.packages.iter().filter(|pattern| !pattern.text.starts_with('!'));
    let globs: Result<Vec<_>, _> = patterns.map(|pattern| glob::over_names(&pattern.text)).collect();
    let globs = globs.and_then(GlobSet::new).context(|| "cannot use the registry's globs")?;
    let names = metadata.packages.iter().map(|package| package.name.to_string());
    Ok(names.filter(|name| globs.is_empty() || globs.is_match(name)).collect())
}
