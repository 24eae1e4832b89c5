//! What a sandbox's HOME holds when its test starts.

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

/// Paths in the sandbox, each after its folder. Nothing lies under a link.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HomeLayout(pub Vec<(AnyPath, HomeEntry)>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum HomeEntry {
    Folder,
    File(Vec<u8>),
    /// To the real home, which the layers keep read-only.
    Link {
        target: AnyPath,
        is_a_toolchains: bool,
    },
}

impl HomeLayout {
    /// `env` holds the family's variables, and `project` is the top of the checkout.
    pub fn new(host: &Host, family: &Family, env: &Environment, project: &Path, git_config: Vec<u8>) -> Self {
        let mut wanted = BTreeMap::from([(".gitconfig".into(), HomeEntry::File(git_config))]);
        wanted.extend(of_toolchains(host, env, project));
        for path in &family.share {
            let places = [host.home().map(|home| home.join(path)), host.in_home(path)];
            let target = places.into_iter().flatten().find(|it| it.exists());
            wanted.extend(
                target
                    .map(|it| (path.clone(), HomeEntry::Link { target: it.into(), is_a_toolchains: false })),
            );
        }
        let mut entries = BTreeMap::new();
        for (path, entry) in wanted {
            let path = Path::new("h").join(path);
            if path.ancestors().filter_map(|it| entries.get(it)).all(|above| *above == HomeEntry::Folder) {
                let is_missing = |folder: &&Path| !FOLDERS.iter().any(|it| folder == it);
                let folders = path.ancestors().skip(1).take_while(is_missing);
                entries.extend(folders.map(|folder| (folder.to_owned(), HomeEntry::Folder)));
                entries.insert(path, entry);
            }
        }
        Self(entries.into_iter().map(|(path, entry)| (path.into(), entry)).collect())
    }

    pub fn link_targets(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter_map(
            |(_, it)| if let HomeEntry::Link { target, .. } = it { Some(&**target) } else { None },
        )
    }

    pub fn shows_cargo_registry(&self) -> bool {
        self.link_targets().any(|it| it.ends_with(".cargo/registry"))
    }

    /// What toolchains may try to refresh unasked.
    pub(super) fn caches(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter_map(|(_, entry)| match entry {
            HomeEntry::Link { target, is_a_toolchains: true } => Some(&**target),
            _ => None,
        })
    }
}

fn of_toolchains(host: &Host, env: &Environment, project: &Path) -> Vec<(PathBuf, HomeEntry)> {
    let Some(home) = host.home() else { return Vec::new() };
    let is_unset = |name: &str| !env.contains_key(OsStr::new(name));
    let (mut links, mut entries) = (Vec::new(), Vec::new());
    for (path, variable) in DOWNLOADS {
        let moved = host.var(variable).map(PathBuf::from).filter(|it| it.is_absolute());
        links.extend(moved.or_else(|| host.in_home(path)).map(|target| (*path, target)));
    }
    if is_unset("CARGO_HOME") {
        links.extend([".cargo/registry", ".cargo/git"].map(|path| (path, home.join(path))));
        let config = cargo_config::for_sandbox(home, project);
        entries.extend(config.map(|text| (".cargo/config.toml".into(), HomeEntry::File(text.into()))));
    }
    if is_unset("PYTHONUSERBASE") {
        entries.extend(user_libraries(home).filter_map(|it| user_site(home, &it.join("site-packages"))));
    }
    let present = links.into_iter().filter(|(_, target)| target.is_dir());
    entries.extend(
        present.map(|(path, it)| (path.into(), HomeEntry::Link { target: it.into(), is_a_toolchains: true })),
    );
    entries
}

/// A site of the sandbox's own that adds the real one, so that `pip install --user` works, and writes only here.
fn user_site(home: &Path, real: &Path) -> Option<(PathBuf, HomeEntry)> {
    entries_of(real).next()?;
    // Python reads a string of JSON as it is.
    let line = format!("import site; site.addsitedir({})\n", serde_json::to_string(real).ok()?);
    Some((real.strip_prefix(home).ok()?.join("real-home.pth"), HomeEntry::File(line.into())))
}
