//! Where Cargo builds, found without running it.

use std::path::{Path, PathBuf};

use crate::base::host::Host;
use crate::kinds::BuildOptions;

/// The target and build directories of a project at `root`, which may hold no Cargo family, or no registry.
pub fn presumed(root: &Path, host: &Host, options: &BuildOptions) -> Vec<PathBuf> {
    let variables = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];
    let given = variables.into_iter().filter_map(|name| host.var(name)).map(Path::new);
    let mut directories: Vec<PathBuf> = given.chain(options.target_dir.as_deref()).map(Into::into).collect();
    let mut workspace = root;
    if root.join("Cargo.toml").is_file() {
        workspace = root.ancestors().find(|folder| is_workspace(folder)).unwrap_or(root);
        let build = cargo_config2::Config::load_with_cwd(root).map(|config| config.build).unwrap_or_default();
        directories.push(build.target_dir.unwrap_or_else(|| workspace.join("target")));
        directories.extend(build.build_dir);
    }
    let absolute = |directory: &PathBuf| {
        crate::base::paths::resolve(&host.cwd.join(fill_in(directory, workspace, host)))
    };
    directories.iter().map(absolute).collect()
}

pub fn is_workspace(folder: &Path) -> bool {
    let manifest = std::fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
    manifest.lines().any(|line| line.trim_start().starts_with("[workspace"))
}

/// Only Cargo can work out `{workspace-path-hash}`, so this gives the folder that holds every value of it.
fn fill_in(template: &Path, workspace: &Path, host: &Host) -> PathBuf {
    let cargo_home = host.var("CARGO_HOME").map_or_else(|| host.expand("~/.cargo", &host.cwd), PathBuf::from);
    let parts = template.iter().take_while(|part| *part != "{workspace-path-hash}");
    parts
        .map(|part| match part.to_str() {
            Some("{workspace-root}") => workspace.as_os_str(),
            Some("{cargo-cache-home}") => cargo_home.as_os_str(),
            _ => part,
        })
        .collect()
}
