//! Where Cargo builds, found without running it.

use std::path::{Path, PathBuf};

use super::config::CargoConfig;
use crate::base::digest::Digest;
use crate::base::host::Host;
use crate::base::paths::{relative, resolve};
use crate::base::work_trees::SiblingTrees;
use crate::kinds::BuildOptions;

/// The target and build directories of a project at `root`, which may hold no Cargo family, or no registry.
pub fn presumed(root: &Path, host: &Host, options: &BuildOptions) -> Vec<PathBuf> {
    let mut directories = Vec::new();
    for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
        directories.extend(host.var(name).map(PathBuf::from));
    }
    directories.extend(options.target_dir.clone());
    with_configured(directories, root, host)
}

/// Adds the directories that the project's own files choose, and resolves all.
fn with_configured(mut directories: Vec<PathBuf>, root: &Path, host: &Host) -> Vec<PathBuf> {
    let mut workspace = root;
    if root.join("Cargo.toml").is_file() {
        workspace = root.ancestors().find(|folder| is_workspace(folder)).unwrap_or(root);
        let config = CargoConfig::load(root, &host.env).ok();
        let configured = |key| config.as_ref()?.build_folder(key);
        directories.push(configured("target-dir").unwrap_or_else(|| workspace.join("target")));
        directories.extend(configured("build-dir"));
    }
    directories.iter().map(|directory| resolve(&host.cwd.join(fill_in(directory, workspace, host)))).collect()
}

/// The name of a directory for this work tree's builds alone, if the repository's other work trees may build where it
/// does. Cargo tells two copies of a package apart only by their times, so it would take their builds for fresh.
pub fn name_for_work_tree(root: &Path, host: &Host, options: &BuildOptions) -> Option<String> {
    let trees = SiblingTrees::of(root)?;
    let is_outside = |directory: &PathBuf| !directory.starts_with(&trees.own);
    // Another tree's shell may have the same variable. In a checkout, tripline has set it.
    let is_exported = host.developers_tree.is_none()
        && host.var("CARGO_TARGET_DIR").is_some_and(|directory| Path::new(directory).is_absolute());
    let own = presumed(root, host, options);
    let builds_here = |tree: &PathBuf| {
        let same_project = tree.join(relative(&resolve(root), &trees.own));
        with_configured(Vec::new(), &same_project, host).iter().any(|directory| own.contains(directory))
    };
    if !is_exported && !own.iter().any(is_outside) && !trees.others.iter().any(builds_here) {
        return None;
    }
    Some(format!("tree-{}", Digest::default().text(&trees.own.to_string_lossy()).finish()))
}

pub fn is_workspace(folder: &Path) -> bool {
    let manifest = std::fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
    manifest.lines().any(|line| line.trim_start().starts_with("[workspace"))
}

/// Fills in the placeholders that `build.build-dir` may have. Only Cargo can work out `{workspace-path-hash}`, so the
/// result stops before that, at the folder that holds every value of it.
fn fill_in(template: &Path, workspace: &Path, host: &Host) -> PathBuf {
    let cargo_home = host.var("CARGO_HOME").map_or_else(|| host.expand("~/.cargo", &host.cwd), PathBuf::from);
    let mut path = PathBuf::new();
    for part in template {
        match part.to_str() {
            Some("{workspace-path-hash}") => break,
            Some("{workspace-root}") => path.push(workspace),
            Some("{cargo-cache-home}") => path.push(&cargo_home),
            _ => path.push(part),
        }
    }
    path
}
