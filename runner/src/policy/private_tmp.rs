//! What a private `/tmp` must still show of the real one.
//!
//! The namespaces layer mounts an empty `/tmp`. A project, a home or a tool that lies in the real one would vanish with
//! it, so this file lists the entries to bring back. An entry is a direct child of `/tmp`. Whole entries are kept,
//! since a project there may reach its neighbours by `..`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Access, Grant, Origin, Policy};
use crate::base::host::{self, Environment, Host};
use crate::base::paths::{AnyPath, lies_in, resolve};
use crate::config::{Family, Gate};
use crate::model::{Layer, Layers};
use crate::sessions::tool_named;

/// The system's own folders of programs. They are large, and hold no links into `/tmp`.
const SYSTEM_FOLDERS: &[&str] = &["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/nix", "/mnt"];

/// The entries that a family's tests need, or `None` if they need the real `/tmp` itself.
///
/// `root` is the registry's folder, and `words` are those of the tests' commands.
pub fn needed_entries(
    grants: &[Grant],
    root: &Path,
    host: &Host,
    family: &Family,
    env: &Environment,
    words: &[OsString],
) -> Option<Vec<AnyPath>> {
    let mut required = vec![root];
    for grant in grants {
        if grant.origin != Origin::TempFolder
            && grant.access != Access::Read
            && let Some(rule) = grant.path_rule()
        {
            required.push(rule.base());
        }
    }
    let mut entries = Vec::new();
    for path in required {
        if lies_in(path, Path::new("/tmp")) {
            // Only the real `/tmp` will do for a grant on `/tmp` itself, or on an entry that has yet to be made.
            entries.push(existing_entry_of(path)?);
        }
    }
    for path in paths_in_use(root, host, family, env, words) {
        if path.is_absolute() {
            entries.extend(existing_entry_of(&resolve(&path)));
            entries.extend(existing_entry_of(&path));
        }
    }
    entries.sort();
    entries.dedup();
    Some(entries.into_iter().map(AnyPath::from).collect())
}

/// Whatever may be a path that the tests use. Most of it lies outside `/tmp`, or is no path at all.
fn paths_in_use(
    root: &Path,
    host: &Host,
    family: &Family,
    env: &Environment,
    words: &[OsString],
) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for text in env.values().chain(words) {
        paths.extend(std::env::split_paths(text));
    }
    let search_path = env.get(OsStr::new("PATH")).map(OsString::as_os_str);
    for gate in family.gates() {
        if let Gate::Program { name, .. } = gate {
            // A gate looks on the tests' PATH, and then on the caller's.
            paths.extend(host::which(name.as_ref(), search_path, root).or_else(|| host.which(name)));
        }
    }
    if cfg!(target_os = "linux")
        && let Some(search_path) = search_path
    {
        paths.extend(programs_linked_into_tmp(search_path));
    }
    paths.push(host.exe.clone());
    paths.extend_from_slice(&host.homes);
    paths
}

impl Policy {
    /// The entries of the real `/tmp` that a private one shows under these layers.
    ///
    /// With the observer to block it, a stray call of screen or zellij is shown the live sessions, so that it is named.
    pub fn shown_in_tmp(&self, layers: Layers) -> Option<Vec<AnyPath>> {
        let mut entries = self.needed_in_tmp.clone()?;
        if layers.contains(Layer::Observer) {
            for live in &self.live_sockets {
                if tool_named(&live.tool).is_some_and(|tool| tool.finds_sessions_by_listing())
                    && let Some(entry) = entry_of(&live.path)
                {
                    entries.push(entry.into());
                }
            }
            entries.sort();
            entries.dedup();
        }
        Some(entries)
    }
}

/// The direct child of `/tmp` that the path is or lies in.
fn entry_of(path: &Path) -> Option<PathBuf> {
    let name = path.strip_prefix("/tmp").ok()?.iter().next()?;
    Some(Path::new("/tmp").join(name))
}

fn existing_entry_of(path: &Path) -> Option<PathBuf> {
    entry_of(path).filter(|entry| entry.symlink_metadata().is_ok())
}

/// The targets in `/tmp` of the symlinks on a search path.
fn programs_linked_into_tmp(search_path: &OsStr) -> Vec<PathBuf> {
    let mut targets = Vec::new();
    for folder in std::env::split_paths(search_path) {
        if SYSTEM_FOLDERS.iter().any(|system_folder| folder.starts_with(system_folder)) {
            continue;
        }
        let Ok(entries) = folder.read_dir() else { continue };
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                && let Ok(target) = entry.path().read_link()
                && target.starts_with("/tmp")
            {
                targets.push(target);
            }
        }
    }
    targets
}
