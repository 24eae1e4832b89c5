//! The Cargo packages whose tests a changed file can affect.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use cargo_metadata::{DependencyKind, Metadata};

use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::{relative, resolve};
use crate::config::{Kind, Registry};
use crate::kinds::discover;
use crate::model::FamilyId;
use crate::select::FileGlobs;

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

pub struct Workspaces(Vec<Workspace>);

/// Its paths are relative to the registry.
struct Workspace {
    root: PathBuf,
    /// With the packages that each takes.
    families: Vec<(FamilyId, BTreeSet<String>)>,
    /// The packages at each folder: members, their path dependencies, and sources outside their package.
    folders: HashMap<PathBuf, BTreeSet<String>>,
    /// Each package's users, with whether only their tests use it.
    users: HashMap<String, Vec<(String, bool)>>,
}

#[derive(Default)]
pub struct Effect<'a> {
    pub packages: Vec<(FamilyId, Vec<&'a str>)>,
    /// Whether the file is Cargo's. Much else lies in the folder of a package at the top of the project.
    pub explains: bool,
}

impl Workspaces {
    pub fn read(registry: &Registry, host: &Host) -> Result<Self> {
        let mut by_manifest: BTreeMap<&str, Vec<FamilyId>> = BTreeMap::new();
        for (id, family) in
            registry.families.iter().enumerate().filter(|(_, family)| family.kind == Kind::Cargo)
        {
            by_manifest.entry(family.cargo.manifest.as_deref().unwrap_or("Cargo.toml")).or_default().push(id);
        }
        let read = |(manifest, families): (&str, Vec<FamilyId>)| {
            let named = registry.root.join(manifest);
            let folder = named.parent().filter(|_| !named.is_dir()).unwrap_or(&named);
            let metadata = discover::cargo_metadata(host, folder)?;
            Workspace::new(registry, &metadata, &families)
        };
        by_manifest.into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    pub fn effect_of(&self, file: &Path) -> Effect<'_> {
        let mut effect = Effect::default();
        for workspace in &self.0 {
            let is_shared =
                SHARED_FILES.iter().any(|name| file == workspace.root.join(name) || file == *name);
            let (affected, explains) =
                if is_shared { (BTreeSet::new(), true) } else { workspace.affected_by(file) };
            effect.explains |= explains;
            for (id, taken) in &workspace.families {
                let taken = taken.iter().map(String::as_str);
                let hit: Vec<&str> = taken.filter(|name| is_shared || affected.contains(name)).collect();
                effect.packages.extend((!hit.is_empty()).then_some((*id, hit)));
            }
        }
        effect
    }
}

impl Workspace {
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
            // Discovery applies the exceptions.
            let mut patterns = registry.families[*id].cargo.packages.clone();
            patterns.retain(|pattern| !pattern.text.starts_with('!'));
            let globs = FileGlobs::new(&patterns)?;
            let names = metadata.packages.iter().map(|package| package.name.to_string());
            let taken = names.filter(|name| patterns.is_empty() || globs.has(name.as_ref()));
            workspace.families.push((*id, taken.collect()));
        }
        Ok(workspace)
    }

    /// With [`Effect::explains`].
    fn affected_by(&self, file: &Path) -> (BTreeSet<&str>, bool) {
        let is_below = |folder: &&Path| file.strip_prefix(folder).is_ok_and(|rest| !rest.starts_with(".."));
        let nearest = file.ancestors().filter(is_below).find_map(|folder| self.folders.get_key_value(folder));
        let Some((folder, owners)) = nearest else { return (BTreeSet::new(), false) };
        let rest = file.strip_prefix(folder).unwrap_or(file);

        let mut affected: BTreeSet<&str> = owners.iter().map(String::as_str).collect();
        let mut rebuilt = affected.clone();
        let is_own = OWN_FOLDERS.iter().any(|name| rest.starts_with(name));
        let mut pending: Vec<&str> = affected.iter().copied().filter(|_| !is_own).collect();
        while let Some(package) = pending.pop() {
            for (user, only_tests) in self.users.get(package).into_iter().flatten() {
                affected.insert(user);
                if !only_tests && rebuilt.insert(user) {
                    pending.push(user);
                }
            }
        }
        let at_top = folder.components().all(|part| part == Component::ParentDir);
        (affected, !at_top || (is_rust(file) && (is_own || rest.starts_with("src") || rest == "build.rs")))
    }
}

pub fn is_rust(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "rs")
}
