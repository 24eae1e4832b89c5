//! What a sandbox's HOME holds when its test starts.
//!
//! It gets a git configuration, what the user's toolchains need from the real home, and links for the family's
//! `share`. This file only plans the layout, once for a family. `worker/sandbox.rs` makes it for each test.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cargo_config;
use super::environment::user_libraries;
use crate::base::host::{Environment, Host};
use crate::base::paths::{AnyPath, entries_of};
use crate::config::Family;
use crate::model::variables::FOLDERS;

/// Downloads that a test cannot do without, each with the variable that moves it.
const DOWNLOADS: &[(&str, &str)] = &[
    (".cache/node/corepack", "COREPACK_HOME"),
    (
        if cfg!(target_os = "macos") { "Library/Caches/ms-playwright" } else { ".cache/ms-playwright" },
        "PLAYWRIGHT_BROWSERS_PATH",
    ),
];

/// Paths relative to the sandbox, each listed after its folder. Nothing lies under a link or a file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HomeLayout(pub Vec<(AnyPath, HomeEntry)>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum HomeEntry {
    Folder,
    /// A file with this content.
    File(Vec<u8>),
    /// A link into the real home, which the layers keep read-only.
    Link {
        target: AnyPath,
        /// Whether tripline added the link for a toolchain's downloads, as opposed to the family's `share`.
        is_toolchain_cache: bool,
    },
}

impl HomeLayout {
    /// `env` holds the family's variables, and `project` is the top of the checkout.
    pub fn new(host: &Host, family: &Family, env: &Environment, project: &Path, git_config: Vec<u8>) -> Self {
        let mut wanted = BTreeMap::from([(".gitconfig".into(), HomeEntry::File(git_config))]);
        wanted.extend(toolchain_entries(host, env, project));
        for path in &family.share {
            // The second place differs from the first where an XDG variable has moved the folder.
            let places = [host.home().map(|home| home.join(path)), host.in_home(path)];
            if let Some(target) = places.into_iter().flatten().find(|place| place.exists()) {
                wanted.insert(
                    path.clone(),
                    HomeEntry::Link { target: target.into(), is_toolchain_cache: false },
                );
            }
        }
        Self::with_folders(wanted)
    }

    /// Adds the folders that the wanted entries need. The paths of `wanted` are relative to HOME.
    fn with_folders(wanted: BTreeMap<PathBuf, HomeEntry>) -> Self {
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
        Self(entries.into_iter().map(|(path, entry)| (path.into(), entry)).collect())
    }

    pub fn link_targets(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter_map(|(_, entry)| match entry {
            HomeEntry::Link { target, .. } => Some(&**target),
            HomeEntry::Folder | HomeEntry::File(_) => None,
        })
    }

    pub fn shows_cargo_registry(&self) -> bool {
        self.link_targets().any(|target| target.ends_with(".cargo/registry"))
    }

    /// The linked folders that toolchains may try to refresh unasked.
    pub(super) fn caches(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter_map(|(_, entry)| match entry {
            HomeEntry::Link { target, is_toolchain_cache: true } => Some(&**target),
            _ => None,
        })
    }
}

/// What toolchains need in HOME, by paths relative to it. One whose own variable leads elsewhere needs nothing.
fn toolchain_entries(host: &Host, env: &Environment, project: &Path) -> Vec<(PathBuf, HomeEntry)> {
    let Some(home) = host.home() else { return Vec::new() };
    let mut entries = Vec::new();
    for (in_home, variable) in DOWNLOADS {
        let moved = host.var(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
        if let Some(target) = moved.or_else(|| host.in_home(in_home)) {
            entries.extend(cache_link(in_home, target));
        }
    }
    if !env.contains_key(OsStr::new("CARGO_HOME")) {
        for in_home in [".cargo/registry", ".cargo/git"] {
            entries.extend(cache_link(in_home, home.join(in_home)));
        }
        if let Some(config) = cargo_config::for_sandbox(home, project) {
            entries.push((".cargo/config.toml".into(), HomeEntry::File(config.into())));
        }
    }
    if !env.contains_key(OsStr::new("PYTHONUSERBASE")) {
        for library in user_libraries(home) {
            entries.extend(user_site(home, &library.join("site-packages")));
        }
    }
    entries
}

/// A link to a toolchain's downloads, if the user has any.
fn cache_link(in_home: &str, target: PathBuf) -> Option<(PathBuf, HomeEntry)> {
    if !target.is_dir() {
        return None;
    }
    Some((in_home.into(), HomeEntry::Link { target: target.into(), is_toolchain_cache: true }))
}

/// A `.pth` file that adds the user's real `site-packages` to the sandbox's own, unless the real one is empty.
///
/// With a link in its place, `pip install --user` would try to write to the real home.
fn user_site(home: &Path, real_site: &Path) -> Option<(PathBuf, HomeEntry)> {
    entries_of(real_site).next()?;
    // A string of JSON is also a string of Python.
    let quoted = serde_json::to_string(real_site).ok()?;
    let line = format!("import site; site.addsitedir({quoted})\n");
    let in_home = real_site.strip_prefix(home).ok()?.join("real-home.pth");
    Some((in_home, HomeEntry::File(line.into())))
}
