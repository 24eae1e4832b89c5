//! Keeps two runs from building different programs in one target folder at the same time.
//!
//! Cargo gives a program such as `target/debug/app` the same name whatever its features and flags, and locks the folder
//! only while it builds. So one run's build could replace the program that another run's tests start. Runs with the
//! same settings share a lock, and a run with other settings waits until they have ended.

use std::fs::File;
use std::path::Path;

use super::config::CargoConfig;
use super::directories;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::{entries_of, resolve};
use crate::base::stored::create_ignored_folder;
use crate::kinds::BuildOptions;
use crate::sys::locks;

/// The starts of the names of the variables by which a caller changes what Cargo builds.
const BUILD_VARIABLES: [&str; 5] =
    ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_RUSTFLAGS", "CARGO_PROFILE_", "RUSTUP_TOOLCHAIN"];

const WAITING: &str =
    "waiting for another run, which uses the same target folder with other code, features or flags";

/// Returns the lock to hold until the last test has ended. There is none if the user has no cache to keep it in.
pub fn wait_for_turn(host: &Host, root: &Path, options: &BuildOptions) -> Result<Option<File>> {
    let Some(cache) = host.cache() else { return Ok(None) };
    let folder = cache.join("cargo-locks").join(build_place(host, root, options).finish());
    if create_ignored_folder(&cache).is_err()
        || std::fs::create_dir_all(&folder).is_err()
        || File::create(folder.join("door")).is_err()
    {
        return Ok(None);
    }
    let own = folder.join(settings(host, root, options).finish());
    // Only the run that holds the door may look and enter.
    let mut door = None;
    locks::wait_until(WAITING, || {
        door = locks::exclusive_if_free(&folder.join("door"));
        let mut others = entries_of(&folder).filter(|lock| *lock != own && !lock.ends_with("door"));
        if others.any(|lock| locks::exclusive_if_free(&lock).is_none()) {
            door = None;
        }
        door.is_some()
    })?;
    locks::shared(&own, WAITING).map(Some)
}

/// Tells apart the folders in which Cargo puts programs. Several projects may share one.
fn build_place(host: &Host, root: &Path, options: &BuildOptions) -> Digest {
    let target_folder = match options.target_dir.as_deref().or(host.var("CARGO_TARGET_DIR").map(Path::new)) {
        Some(folder) => host.cwd.join(folder),
        None => {
            let configured =
                CargoConfig::load(root, &host.env).ok().and_then(|config| config.build_folder("target-dir"));
            configured.unwrap_or_else(|| root.join("target"))
        }
    };
    let profile_folder = match options.cargo_profile.as_deref() {
        None if options.release => "release",
        None | Some("dev" | "test") => "debug",
        Some("bench") => "release",
        Some(name) => name,
    };
    let platform = options.target.as_deref().unwrap_or_default();
    let of_tree = directories::name_for_work_tree(root, host, options).unwrap_or_default();
    Digest::default()
        .text(&resolve(&target_folder).to_string_lossy())
        .text(&of_tree)
        .text(platform)
        .text(profile_folder)
}

fn settings(host: &Host, root: &Path, options: &BuildOptions) -> Digest {
    let mut digest = Digest::default()
        .text(&root.to_string_lossy())
        .text(options.cargo_profile.as_deref().unwrap_or_default());
    digest = digest.number(options.all_features.into()).number(options.no_default_features.into());
    for features in &options.features {
        digest = digest.text(features);
    }
    for (name, value) in &host.env {
        let name = name.to_string_lossy();
        if BUILD_VARIABLES.iter().any(|start| name.starts_with(start)) {
            digest = digest.text(&name).text(&value.to_string_lossy());
        }
    }
    digest
}
