//! For `init`: drafts a family for each Cargo workspace.

use std::path::PathBuf;

use cargo_metadata::Metadata;

use super::keys::SYNTAX;
use super::toolchain::workspace_metadata;
use crate::base::error::Result;
use crate::base::paths::resolve;
use crate::base::text::shell_word;
use crate::base::walk::files_matching;
use crate::kinds::init::{DraftRequest, FamilyDraft, kind_line, list_line, numbered_name};
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::own_command::values::is_known;
use crate::kinds::own_command::{TestRunner, TestStep};
use crate::kinds::source_file::sample_of;

/// Options of `cargo test` that change neither the tests nor their build.
#[rustfmt::skip]
const DROPPED_OPTIONS: &[&str] = &[
    "--", "--all", "--workspace", "--locked", "--frozen", "--offline", "-q", "--quiet", "-v", "--verbose",
    "--no-fail-fast", "--nocapture", "--show-output",
];
const COMMENT: &str =
    "Unit tests, integration tests and doctests. `targets = [\"!doc\"]` leaves the doctests out.";

/// A family for the project's own manifest, or else for each workspace one folder down.
pub fn drafts(request: &DraftRequest) -> Result<Vec<FamilyDraft>> {
    let DraftRequest { root, host, own, .. } = *request;
    let is_at_top = root.join("Cargo.toml").is_file();
    let manifests =
        if is_at_top { vec![PathBuf::from("Cargo.toml")] } else { files_matching(root, "*/Cargo.toml")? };
    let (mut untaken, _) = own_and_foreign(root, "**/Cargo.toml")?;
    untaken.retain(|other| !manifests.contains(other));

    let mut drafts = Vec::new();
    let call = own.call_of(TestRunner::Cargo, &mut drafts);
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
        let mut draft = family(&numbered_name("rust", index), manifest_key, metadata.as_ref(), &left_out);
        if let Some(call) = call.filter(|call| call.folder == folder) {
            drafts.extend(own.not_carried_over(&take_over(call, &mut draft)));
        }
        drafts.push(draft);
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
    draft.runner = Some(TestRunner::Cargo);
    draft.built_from = &["**/*.rs", "**/Cargo.{toml,lock}"];
    draft.build_line = metadata.and_then(|metadata| build_line(metadata, manifest));
    draft
}

/// Gives the family the features, the profile and the variables of the project's own call. Returns what is left.
fn take_over(call: &TestStep, draft: &mut FamilyDraft) -> Vec<String> {
    // The others are for the build, which a family's variables do not reach.
    let is_for_tests =
        |name: &str| !name.starts_with("CARGO") && !name.ends_with("FLAGS") && !name.starts_with("RUSTC");
    let (variables, mut lost) = call.variables_for_packages(is_for_tests);
    let mut keys = toml::Table::new();
    let mut features = Vec::new();
    let mut words = call.arguments().iter().flat_map(|word| word.splitn(2, '='));
    while let Some(word) = words.next() {
        match word {
            "--all-features" | "--no-default-features" => {
                keys.insert(word[2..].to_owned(), true.into());
            }
            "--include-ignored" => {
                keys.insert("run-ignored".to_owned(), true.into());
            }
            "--release" | "-r" => {
                keys.insert("profile".to_owned(), "release".into());
            }
            "--features" | "-F" => match words.next().filter(|names| is_known(names)) {
                Some(names) => features.extend(names.split([',', ' ']).filter(|name| !name.is_empty())),
                None => lost.push(word.to_owned()),
            },
            "--test-threads" => {
                keys.insert("parallel".to_owned(), (words.next() != Some("1")).into());
            }
            "--color" => {
                words.next();
            }
            _ if DROPPED_OPTIONS.contains(&word) => {}
            _ => lost.push(word.to_owned()),
        }
    }
    if call.variables.get("RUST_TEST_THREADS").is_some_and(|threads| threads == "1") {
        keys.insert("parallel".to_owned(), false.into());
    }
    if !features.is_empty() {
        keys.insert("features".to_owned(), features.into());
    }
    for line in keys.iter().map(|(key, value)| format!("{key} = {value}")).chain(variables) {
        draft.add_line(line);
    }
    lost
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
