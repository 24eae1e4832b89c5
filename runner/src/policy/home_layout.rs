//! What a sandbox's HOME holds when its test starts.
//!
//! It gets a git configuration, what the user's toolchains need from the real home, and links for the family's
//! `share`. This file only plans the layout, once for a family. `worker/sandbox.rs` makes it for each test.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::toolchains::{self, TOOLCHAINS};
use super::{cargo_config, cargo_home, user_site};
use crate::base::host::{Environment, Host};
use crate::base::paths::AnyPath;
use crate::config::Family;
use crate::model::variables::FOLDERS;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HomeLayout {
    /// Paths relative to the sandbox, each listed after its folder. Nothing lies under a link or a file.
    pub entries: Vec<(AnyPath, HomeEntry)>,
    /// The real folders that the entries show, in whole or in part.
    pub shown_folders: Vec<AnyPath>,
    /// Whether the family gets the user's CARGO_HOME unasked. HOME's `.cargo` then serves only tests that lose it.
    pub has_users_cargo_home: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum HomeEntry {
    Folder,
    File {
        content: Vec<u8>,
        is_program: bool,
    },
    /// A link into the real home, which the layers keep read-only.
    Link {
        target: AnyPath,
        /// Whether the family's `share` asks for the link, as opposed to a toolchain.
        is_shared: bool,
    },
}

impl HomeEntry {
    pub(super) fn text(content: impl Into<Vec<u8>>) -> Self {
        Self::File { content: content.into(), is_program: false }
    }
}

impl HomeLayout {
    /// `env` holds the family's variables, and `project` is the top of the checkout.
    pub fn new(host: &Host, family: &Family, env: &Environment, project: &Path, git_config: Vec<u8>) -> Self {
        let has_users_cargo_home = cargo_home::by_default(host, family).is_some();
        let env = &mut env.clone();
        if has_users_cargo_home {
            env.remove(OsStr::new(cargo_home::VARIABLE));
        }
        let mut wanted = BTreeMap::from([(".gitconfig".into(), HomeEntry::text(git_config))]);
        let mut shown_folders = Vec::new();
        for (folder, entries) in TOOLCHAINS.iter().filter_map(|toolchain| toolchain.entries(host, env)) {
            shown_folders.push(folder.into());
            wanted.extend(entries);
        }
        wanted.extend(toolchain_settings(host, env, project));
        for path in &family.share {
            // The second place differs from the first where an XDG variable has moved the folder.
            let places = [host.home().map(|home| home.join(path)), host.in_home(path)];
            if let Some(target) = places.into_iter().flatten().find(|place| place.exists()) {
                shown_folders.push(target.clone().into());
                wanted.insert(path.clone(), HomeEntry::Link { target: target.into(), is_shared: true });
            }
        }
        shown_folders.sort();
        shown_folders.dedup();
        Self { entries: Self::with_folders(wanted), shown_folders, has_users_cargo_home }
    }

    /// Adds the folders that the wanted entries need. The paths of `wanted` are relative to HOME.
    fn with_folders(wanted: BTreeMap<PathBuf, HomeEntry>) -> Vec<(AnyPath, HomeEntry)> {
        let mut entries = BTreeMap::new();
        // The map's order puts each path after those above it.
        for (in_home, entry) in wanted {
            let path = Path::new("h").join(in_home);
            // Making an entry under a link would write to the real home.
            let mut entries_above = path.ancestors().filter_map(|ancestor| entries.get(ancestor));
            if entries_above.any(|above| *above != HomeEntry::Folder) {
                continue;
            }
            for folder in path.ancestors().skip(1) {
                let is_in_every_sandbox = FOLDERS.iter().any(|standard| folder == *standard);
                if is_in_every_sandbox {
                    break;
                }
                entries.insert(folder.to_owned(), HomeEntry::Folder);
            }
            entries.insert(path, entry);
        }
        entries.into_iter().map(|(path, entry)| (path.into(), entry)).collect()
    }

    /// What the family's `share` links to.
    pub fn shared(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().filter_map(|(_, entry)| match entry {
            HomeEntry::Link { target, is_shared: true } => Some(&**target),
            _ => None,
        })
    }

    /// Whether Cargo finds the user's dependencies through this HOME, and so by other paths than the build did.
    pub fn shows_cargo_registry(&self) -> bool {
        !self.has_users_cargo_home && self.has_cargo_registry()
    }

    pub fn has_cargo_registry(&self) -> bool {
        self.entries.iter().any(|(path, _)| {
            **path == *Path::new("h/.cargo/registry") || **path == *Path::new("h/.cargo/git")
        })
    }
}

/// The settings files that toolchains need in HOME, by paths relative to it.
fn toolchain_settings(host: &Host, env: &Environment, project: &Path) -> Vec<(PathBuf, HomeEntry)> {
    let Some(home) = host.home() else { return Vec::new() };
    let mut entries = Vec::from_iter(toolchains::go_settings(host));
    let real_cargo_home = match cargo_home::of_caller(host) {
        Some(chosen) if cargo_home::is_chosen(host) => chosen,
        _ => home.join(".cargo"),
    };
    if !env.contains_key(OsStr::new(cargo_home::VARIABLE))
        && let Some(config) = cargo_config::for_sandbox(&real_cargo_home, project)
    {
        entries.push((".cargo/config.toml".into(), HomeEntry::text(config)));
    }
    if !env.contains_key(OsStr::new("PYTHONUSERBASE")) {
        entries.extend(user_site::entries(home));
    }
    entries
}
