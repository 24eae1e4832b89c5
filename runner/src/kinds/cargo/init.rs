//! For `init`: drafts a family for each Cargo workspace.

use std::path::{Path, PathBuf};

use cargo_metadata::Metadata;

use super::keys::SYNTAX;
use super::toolchain::workspace_metadata;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::text::shell_word;
use crate::base::walk::files_matching;
use crate::kinds::init::{FamilyDraft, kind_line, list_line, numbered_name};
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::source_file::sample_of;

const COMMENT: &str =
    "Unit tests, integration tests and doctests. `targets = [\"!doc\"]` leaves the doctests out.";

/// A family for the project's own manifest, or else for each workspace one folder down.
pub fn drafts(root: &Path, host: &Host) -> Result<Vec<FamilyDraft>> {
    let is_at_top = root.join("Cargo.toml").is_file();
    let manifests =
        if is_at_top { vec![PathBuf::from("Cargo.toml")] } else { files_matching(root, "*/Cargo.toml")? };
    let (mut untaken, _) = own_and_foreign(root, "**/Cargo.toml")?;
    untaken.retain(|other| !manifests.contains(other));

    let mut drafts = Vec::new();
    for (index, manifest) in manifests.iter().enumerate() {
        let (Some(path), Some(folder)) = (manifest.to_str(), manifest.parent()) else { continue };
        let manifest_key = if is_at_top { None } else { Some(path) };
        let may_have_members = untaken.iter().any(|other| other.starts_with(folder))
            || sample_of(&root.join(manifest)).contains("default-members");
        let metadata = workspace_metadata(host, &root.join(folder)).ok();

        let mut left_out = Vec::new();
        if may_have_members && let Some(metadata) = &metadata {
            let members: Vec<PathBuf> =
                metadata.packages.iter().map(|package| resolve(package.manifest_path.as_ref())).collect();
            untaken.retain(|other| !members.contains(&resolve(&root.join(other))));
            left_out = non_default_members(metadata);
        }
        if !left_out.is_empty() {
            drafts.push(FamilyDraft::omission(format!("{}: not in `default-members`", left_out.join(", "))));
        }
        drafts.push(family(&numbered_name("rust", index), manifest_key, metadata.as_ref(), &left_out));
    }
    drafts.extend(FamilyDraft::omitted(
        &untaken,
        "in no workspace that is taken; a family's `manifest` can name one",
    ));
    Ok(drafts)
}

/// The family of one workspace, less the packages `left_out`. `metadata` is `None` if Cargo could not give it.
fn family(
    name: &str,
    manifest: Option<&str>,
    metadata: Option<&Metadata>,
    left_out: &[String],
) -> FamilyDraft {
    let mut lines = vec![kind_line(&SYNTAX)];
    if let Some(manifest) = manifest {
        lines.push(format!("manifest = {}", toml::Value::from(manifest)));
    }
    if !left_out.is_empty() {
        let globs: Vec<String> = left_out.iter().map(|name| format!("!{name}")).collect();
        lines.push(format!("{}  # not in `default-members`", list_line("packages", &globs)));
    }
    let mut draft = FamilyDraft::new(name, COMMENT, lines);
    draft.built_from = &["**/*.rs", "**/Cargo.{toml,lock}"];
    draft.build_line = metadata.and_then(|metadata| build_line(metadata, manifest));
    draft
}

/// The command that builds the workspace's programs, or `None` if no package that is taken has a program.
fn build_line(metadata: &Metadata, manifest: Option<&str>) -> Option<String> {
    let left_out = non_default_members(metadata);
    let mut with_programs = Vec::new();
    for package in &metadata.packages {
        let name = package.name.to_string();
        if package.targets.iter().any(|target| target.is_bin()) && !left_out.contains(&name) {
            with_programs.push(name);
        }
    }
    if with_programs.is_empty() {
        return None;
    }
    let mut words = vec!["cargo build".to_owned()];
    if let Some(path) = manifest {
        words.push(format!("--manifest-path {}", shell_word(path)));
    }
    if metadata.packages.len() > 1 {
        words.extend(with_programs.iter().map(|name| format!("-p {name}")));
    }
    Some(words.join(" "))
}

/// The members that `default-members` leaves out, which often do not build on the developer's platform.
fn non_default_members(metadata: &Metadata) -> Vec<String> {
    let defaults = &metadata.workspace_default_members;
    let manifest = sample_of(metadata.workspace_root.join("Cargo.toml").as_ref());
    if !defaults.is_available() || !manifest.contains("default-members") {
        return Vec::new();
    }
    let others = metadata.packages.iter().filter(|package| !defaults.contains(&package.id));
    others.map(|package| package.name.to_string()).collect()
}
