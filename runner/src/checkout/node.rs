//! Node's `node_modules`. Node follows links before it looks for a module's dependencies, so a checkout needs a copy.

use std::path::{Path, PathBuf};

use super::files::{file_name, script_text, short_text};
use super::mirror::MirrorEntry;
use super::relocation::Relocation;
use crate::base::paths::{entries_of, resolve};

pub const FOLDER: &str = "node_modules";

/// A `file:` dependency that the package manager copied rather than linked.
pub struct CopiedPackage {
    pub copy: PathBuf,
    pub source: PathBuf,
}

/// How to mirror an entry of `node_modules`.
pub fn mirror_entry(file: &Path, relocation: &Relocation) -> MirrorEntry {
    let folder = file_name(file.parent().unwrap_or(file));
    // These caches hold what was compiled from the work tree.
    if folder == FOLDER && [".cache", ".vite"].contains(&file_name(file)) {
        return MirrorEntry::Omit;
    }
    if folder == ".bin"
        && let Some(script) = script_text(file)
        && let Some(relocated) = relocation.of_text(&script)
    {
        return MirrorEntry::Write(relocated);
    }
    MirrorEntry::Copy
}

pub fn copied_packages(modules: &Path) -> Vec<CopiedPackage> {
    let manifest = short_text(&modules.with_file_name("package.json")).unwrap_or_default();
    let manifest: serde_json::Value = serde_json::from_str(&manifest).unwrap_or_default();
    let mut packages = Vec::new();
    for key in ["dependencies", "devDependencies", "optionalDependencies"] {
        let Some(dependencies) = manifest[key].as_object() else { continue };
        for (name, requirement) in dependencies {
            packages.extend(copied_package(modules, name, requirement));
        }
    }
    packages
}

fn copied_package(modules: &Path, name: &str, requirement: &serde_json::Value) -> Option<CopiedPackage> {
    let path = requirement.as_str()?.strip_prefix("file:")?;
    let source = resolve(&modules.parent()?.join(path));
    let copy = modules.join(name).canonicalize().ok()?;
    // A linked package resolves to its source, which lies outside `node_modules`.
    let is_copy = source.is_dir() && copy.iter().any(|part| part == FOLDER);
    if is_copy { Some(CopiedPackage { copy, source }) } else { None }
}

/// The packages in `node_modules` and in its scopes that are links, as those of a workspace are.
pub fn linked_packages(modules: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = entries_of(modules).filter(|entry| is_scope(entry)).collect();
    folders.push(modules.to_owned());
    let mut links = Vec::new();
    for folder in folders {
        links.extend(entries_of(&folder).filter(|entry| entry.is_symlink()));
    }
    links
}

/// Whether the path is named like a folder of packages, such as `@types`.
pub fn is_scope(path: &Path) -> bool {
    file_name(path).starts_with('@')
}
