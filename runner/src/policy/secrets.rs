//! Works out which files and folders are hidden from a family's tests.
//!
//! [`all_secret_places`] lists the secret places once for a run: the built-in ones, and the registry's `protect.secrets`.
//! `Surroundings::secrets` then takes out what one family may read or use. If that lies inside a secret folder, the
//! folder's other entries are hidden one by one.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::secret_places::{self, is_dotenv};
use super::{Access, Grant, HomeLayout, Opening, PathRule, Surroundings};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::{AnyPath, entries_of, lies_in, resolve};
use crate::config::{Family, Registry};

/// Node's package managers read these files in every folder above a project.
const PACKAGE_MANAGER_FILES: &[&str] = &[".npmrc", ".yarnrc.yml"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    /// No hidden path lies in another.
    pub hidden: Vec<Secret>,
    /// Whether the family has opened a secret that exists on this machine.
    pub is_any_open: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    /// A file or a folder.
    pub path: AnyPath,
    /// Whether correct programs read it in passing, and fail if they may not. To them it must seem empty.
    pub is_read_in_passing: bool,
}

impl Secrets {
    /// How far the family has opened the `secrets` guard.
    pub(super) fn opening(&self) -> Opening {
        if !self.is_any_open {
            Opening::None
        } else if self.hidden.is_empty() {
            Opening::Whole
        } else {
            Opening::Part
        }
    }
}

/// The places that a run hides, before any family's exceptions.
#[derive(Default)]
pub struct SecretPlaces {
    keys: Vec<PathBuf>,
    /// Start-up files, histories and settings. Unlike a key, such a file opens with the folder that holds it: a family
    /// that shares an agent's folder means the agent to have its settings.
    personal_files: Vec<PathBuf>,
}

impl SecretPlaces {
    /// Whether the resolved path is one of these places, lies in one or holds one.
    pub fn overlap(&self, path: &Path) -> bool {
        let mut places = self.keys.iter().chain(&self.personal_files).map(|place| resolve(place));
        places.any(|place| path.starts_with(&place) || place.starts_with(path))
    }
}

/// `project` is the top of the checkout.
pub fn all_secret_places(registry: &Registry, host: &Host, project: &Path) -> Result<SecretPlaces> {
    let mut places = secret_places::keys(host, project);
    for root in roots(host, &registry.root, project) {
        for written in &registry.protect.secrets {
            let rule = PathRule::parse_unresolved(written, host, &root)?;
            for behind_link in rule.behind_links() {
                places.extend(behind_link.present_matches());
            }
            places.extend(rule.present_matches());
            // As in `protect.paths`, an entry is also the path that it spells.
            places.push(host.expand(written, &root));
        }
    }
    let mut links = Vec::new();
    for place in &places {
        links.extend(secret_places::links_in(place, host, project));
    }
    places.extend(links);
    Ok(SecretPlaces { keys: places, personal_files: secret_places::personal_files(host, project) })
}

/// Where the registry's relative paths start. Under the hook, they mean the work tree's files too.
fn roots(host: &Host, root: &Path, project: &Path) -> Vec<PathBuf> {
    let mut roots = vec![root.to_owned()];
    if let Some(work_tree) = &host.developers_tree
        && let Ok(inner) = root.strip_prefix(project)
    {
        roots.push(work_tree.iter().chain(inner).collect());
    }
    roots
}

impl Surroundings {
    /// What is hidden from one family, which has these grants and this HOME.
    pub(super) fn secrets(
        &self,
        host: &Host,
        family: &Family,
        grants: &[Grant],
        home: &HomeLayout,
    ) -> Result<Secrets> {
        let shared: Vec<PathBuf> = home.shared().map(resolve).collect();
        let mut search = SecretSearch {
            readable: Vec::new(),
            used: shared.clone(),
            root: &self.root,
            run_directory: &self.run_directory,
            own_program: &host.exe,
            hidden: Vec::new(),
            is_any_open: false,
        };
        for grant in grants.iter().filter(|grant| grant.origin.is_explicit()) {
            let Some(rule) = grant.path_rule() else { continue };
            if grant.access == Access::Read {
                search.readable.push(rule.clone());
            } else {
                search.used.push(rule.base().to_owned());
            }
        }
        for root in roots(host, &self.root, self.project()) {
            for written in &family.allow.read {
                search.readable.push(PathRule::parse_unresolved(written, host, &root)?);
            }
        }
        for place in &self.secret_places.keys {
            search.hide(place);
        }
        for place in &self.secret_places.personal_files {
            if search.used.iter().any(|used| lies_in(place, used) || lies_in(&resolve(place), used)) {
                search.is_any_open = true;
            } else {
                search.hide(place);
            }
        }

        // Sorting puts each path directly after a folder that holds it.
        search.hidden.sort();
        search.hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        let read_in_passing = self.secrets_read_in_passing(&shared);
        let mut hidden = Vec::new();
        for path in search.hidden {
            hidden.push(Secret { is_read_in_passing: read_in_passing.contains(&path), path: path.into() });
        }
        Ok(Secrets { hidden, is_any_open: search.is_any_open })
    }

    /// The secrets that correct programs read without being told to, with symlinks resolved: those that tools look for
    /// above the project, and those in a `shared` folder.
    fn secrets_read_in_passing(&self, shared: &[PathBuf]) -> Vec<PathBuf> {
        let uses_node = self.root.ancestors().any(|folder| folder.join("package.json").exists());
        let mut found = Vec::new();
        for place in &self.secret_places.keys {
            let is_read_by_node = uses_node && PACKAGE_MANAGER_FILES.iter().any(|name| place.ends_with(name));
            let is_above_project = place.parent().is_some_and(|folder| lies_in(&self.root, folder));
            let is_looked_for = is_above_project && (is_dotenv(place) || is_read_by_node);
            if is_looked_for || shared.iter().any(|folder| lies_in(place, folder)) {
                // A program looks for the name of a link, and reads what that leads to.
                found.push(resolve(place));
            }
        }
        found
    }
}

/// Collects the paths to hide from one family.
struct SecretSearch<'a> {
    /// `allow.read`, both as it is written and with symlinks resolved.
    readable: Vec<PathRule>,
    /// What the family may write, connect to or share. This opens the secret at that very path, and none below it.
    used: Vec<PathBuf>,
    /// The registry's folder. No test could start without the way to it, or to the next two.
    root: &'a Path,
    run_directory: &'a Path,
    own_program: &'a Path,
    hidden: Vec<PathBuf>,
    is_any_open: bool,
}

impl SecretSearch<'_> {
    /// Hides as much of this file or folder as the family can do without.
    fn hide(&mut self, path: &Path) {
        let real = resolve(path);
        if !(real.is_file() || real.is_dir()) || real == self.run_directory || real == self.own_program {
            return;
        }
        let is_readable = self.readable.iter().any(|rule| rule.matches(path) || rule.matches(&real));
        if is_readable || self.used.contains(&real) {
            self.is_any_open = true;
            return;
        }
        let holds_needed_path = self.holds_needed_path(path, &real);
        if holds_needed_path {
            for entry in entries_of(path) {
                if !entry.is_symlink() {
                    self.hide(&entry);
                }
            }
        }
        if real.is_file() || !holds_needed_path {
            self.hidden.push(real);
        }
    }

    /// Whether something that the tests need may lie in `path`, which resolves to `real`.
    fn holds_needed_path(&self, path: &Path, real: &Path) -> bool {
        self.readable.iter().any(|rule| rule.leads_through(path) || rule.leads_through(real))
            || self.used.iter().any(|used| lies_in(used, real))
            || [self.root, self.run_directory, self.own_program].iter().any(|needed| lies_in(needed, real))
    }
}
