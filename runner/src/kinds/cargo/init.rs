//! Cargo projects.

use std::path::Path;

use super::keys::SYNTAX;
use super::toolchain::workspace_metadata;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::walk::files_matching;
use crate::kinds::init::{FamilyDraft, kind_line, list_line};
use crate::kinds::source_file::sample_of;

/// A family for the project's own manifest, or else for each workspace one folder down.
pub fn drafts(root: &Path, host: &Host) -> Result<Vec<FamilyDraft>> {
    let comment =
        "Unit tests, integration tests and doctests. `targets = [\"!doc\"]` leaves the doctests out.";
    let draft = |name: &str, folder: &Path, manifest: Option<String>| {
        let lines = [kind_line(&SYNTAX)].into_iter().chain(manifest).chain(not_by_default(folder, host));
        FamilyDraft::new(name, comment, lines)
    };
    if root.join("Cargo.toml").is_file() {
        return Ok(vec![draft("rust", root, None)]);
    }
    let manifests = files_matching(root, "*/Cargo.toml")?;
    let drafts = manifests.iter().enumerate().filter_map(|(index, manifest)| {
        let name = if index == 0 { "rust".to_owned() } else { format!("rust-{}", index + 1) };
        let line = format!("manifest = {}", toml::Value::from(manifest.to_str()?));
        Some(draft(&name, &root.join(manifest.parent()?), Some(line)))
    });
    Ok(drafts.collect())
}

/// Leaves out the members that `default-members` does, since they often do not build on the developer's platform.
fn not_by_default(folder: &Path, host: &Host) -> Option<String> {
    if !sample_of(&folder.join("Cargo.toml")).contains("default-members") {
        return None;
    }
    let metadata = workspace_metadata(host, folder).ok()?;
    let defaults = &metadata.workspace_default_members;
    let others =
        metadata.packages.iter().filter(|package| defaults.is_available() && !defaults.contains(&package.id));
    let others: Vec<String> = others.map(|package| format!("!{}", package.name)).collect();
    (!others.is_empty()).then(|| format!("{}  # not in `default-members`", list_line("packages", &others)))
}
