//! `node_modules`. Node follows links before it looks for a module's dependencies, so only a copy will do.

use std::path::{Path, PathBuf};

use super::mirror::{MirrorEntry, name, script_text, short_text};
use super::relocation::Relocation;
use crate::base::paths::resolve;

pub const FOLDER: &str = "node_modules";

/// How to mirror an entry. The caches hold what was compiled from the work tree.
pub fn mirror_entry(file: &Path, relocation: &Relocation) -> MirrorEntry {
    match (name(file.parent().unwrap_or(file)), name(file)) {
        (FOLDER, ".cache" | ".vite") => MirrorEntry::Omit,
        (".bin", _) => {
            let relocated = script_text(file).and_then(|text| relocation.of_text(&text));
            relocated.map_or(MirrorEntry::Copy, MirrorEntry::Write)
        }
        _ => MirrorEntry::Copy,
    }
}

/// The `file:` dependencies that the package manager copied rather than linked: each copy, and its source.
pub fn copied_packages(modules: &Path) -> Vec<(PathBuf, PathBuf)> {
    let manifest = short_text(&modules.with_file_name("package.json")).unwrap_or_default();
    let manifest: serde_json::Value = serde_json::from_str(&manifest).unwrap_or_default();
    let tables =
        ["dependencies", "devDependencies", "optionalDependencies"].map(|key| manifest[key].as_object());
    let copied = |(package, wanted): (&String, &serde_json::Value)| {
        let source = resolve(&modules.parent()?.join(wanted.as_str()?.strip_prefix("file:")?));
        let copy = modules.join(package).canonicalize().ok()?;
        (source.is_dir() && copy.iter().any(|part| part == FOLDER)).then_some((copy, source))
    };
    tables.into_iter().flatten().flatten().filter_map(copied).collect()
}

/// The packages in `node_modules` and in its scopes that are links, as those of a workspace are.
pub fn linked_packages(modules: &Path) -> impl Iterator<Item = PathBuf> {
    let scopes = super::mirror::entries(modules).filter(|it| name(it).starts_with('@'));
    scopes.chain([modules.to_owned()]).flat_map(|it| super::mirror::entries(&it)).filter(|it| it.is_symlink())
}
