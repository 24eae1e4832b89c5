//! Cargo projects.

use std::path::{Path, PathBuf};

use cargo_metadata::Metadata;

use super::keys::SYNTAX;
use super::toolchain::workspace_metadata;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::text::shell_word;
use crate::base::walk::files_matching;
use crate::kinds::init::{FamilyDraft, kind_line, list_line};
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::source_file::sample_of;

/// With these, tests build in a target folder that they share.
const RUN_CARGO: [&str; 3] = ["trybuild", "escargot", "ui_test"];

/// A family for the project's own manifest, or else for each workspace one folder down.
pub fn drafts(root: &Path, host: &Host) -> Result<Vec<FamilyDraft>> {
    let comment =
        "Unit tests, integration tests and doctests. `targets = [\"!doc\"]` leaves the doctests out.";
    let is_at_top = root.join("Cargo.toml").is_file();
    let manifests =
        if is_at_top { vec![PathBuf::from("Cargo.toml")] } else { files_matching(root, "*/Cargo.toml")? };
    let (mut others, _) = own_and_foreign(root, "**/Cargo.toml")?;
    others.retain(|other| !manifests.contains(other));
    let mut drafts = Vec::new();
    for (index, manifest) in manifests.iter().enumerate() {
        let (Some(text), Some(folder)) = (manifest.to_str(), manifest.parent()) else { continue };
        let name = if index == 0 { "rust".to_owned() } else { format!("rust-{}", index + 1) };
        let mut lines = vec![kind_line(&SYNTAX)];
        lines.extend((!is_at_top).then(|| format!("manifest = {}", toml::Value::from(text))));
        let has_members = others.iter().any(|other| other.starts_with(folder))
            || sample_of(&root.join(manifest)).contains("default-members");
        let metadata = workspace_metadata(host, &root.join(folder)).ok();
        if has_members && let Some(metadata) = &metadata {
            let members = metadata.packages.iter().map(|package| resolve(package.manifest_path.as_ref()));
            let members: Vec<PathBuf> = members.collect();
            others.retain(|other| !members.contains(&resolve(&root.join(other))));
            let left_out = not_by_default(metadata);
            if !left_out.is_empty() {
                let globs: Vec<String> = left_out.iter().map(|name| format!("!{name}")).collect();
                lines.push(format!("{}  # not in `default-members`", list_line("packages", &globs)));
                drafts.push(FamilyDraft::omission(format!(
                    "{}: not in `default-members`",
                    left_out.join(", ")
                )));
            }
        }
        let packages = metadata.iter().flat_map(|it| &it.packages);
        if packages.flat_map(|package| &package.dependencies).any(|it| RUN_CARGO.contains(&&*it.name)) {
            lines.push(
                "env.pass = [\"CARGO_HOME\"]  # else tests that run Cargo undo each other's builds"
                    .to_owned(),
            );
        }
        let mut draft = FamilyDraft::new(&name, comment, lines);
        draft.built_from = &["**/*.rs", "**/Cargo.{toml,lock}"];
        draft.build_line = metadata.and_then(|it| build_line(&it, (!is_at_top).then_some(text)));
        drafts.push(draft);
    }
    drafts.extend(FamilyDraft::omitted(
        &others,
        "in no workspace that is taken; a family's `manifest` can name one",
    ));
    Ok(drafts)
}

/// `None` if no package that is taken has a program.
fn build_line(metadata: &Metadata, manifest: Option<&str>) -> Option<String> {
    let left_out = not_by_default(metadata);
    let with_programs =
        metadata.packages.iter().filter(|package| package.targets.iter().any(|target| target.is_bin()));
    let names =
        Vec::from_iter(with_programs.map(|it| it.name.to_string()).filter(|name| !left_out.contains(name)));
    let mut line = "cargo build".to_owned();
    line.extend(manifest.map(|path| format!(" --manifest-path {}", shell_word(path))));
    if metadata.packages.len() > 1 {
        line.extend(names.iter().map(|name| format!(" -p {name}")));
    }
    (!names.is_empty()).then_some(line)
}

/// The members that `default-members` leaves out, which often do not build on the developer's platform.
fn not_by_default(metadata: &Metadata) -> Vec<String> {
    let defaults = &metadata.workspace_default_members;
    let manifest = sample_of(metadata.workspace_root.join("Cargo.toml").as_ref());
    if !defaults.is_available() || !manifest.contains("default-members") {
        return Vec::new();
    }
    let others = metadata.packages.iter().filter(|package| !defaults.contains(&package.id));
    others.map(|package| package.name.to_string()).collect()
}
