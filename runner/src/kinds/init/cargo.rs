//! Cargo projects.

use std::path::Path;

use super::{Draft, files, list};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::walk::files_matching;
use crate::kinds::discover::cargo_metadata;

/// A family for the project's own manifest, or else for each workspace one folder down.
pub fn drafts(root: &Path, host: &Host) -> Result<Vec<Draft>> {
    let comment =
        "Unit tests, integration tests and doctests. `targets = [\"!doc\"]` leaves the doctests out.";
    let draft = |name: &str, folder: &Path, manifest: Option<String>| {
        let lines =
            ["kind = \"cargo\"".to_owned()].into_iter().chain(manifest).chain(not_by_default(folder, host));
        Draft::new(name, comment, lines)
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

/// Members that `default-members` leaves out often do not build on the developer's platform.
fn not_by_default(folder: &Path, host: &Host) -> Option<String> {
    if !files::text(&folder.join("Cargo.toml")).contains("default-members") {
        return None;
    }
    let metadata = cargo_metadata(host, folder).ok()?;
    let defaults = &metadata.workspace_default_members;
    let others =
        metadata.packages.iter().filter(|package| defaults.is_available() && !defaults.contains(&package.id));
    let others: Vec<String> = others.map(|package| format!("!{}", package.name)).collect();
    (!others.is_empty()).then(|| format!("{}  # not in `default-members`", list("packages", &others)))
}
