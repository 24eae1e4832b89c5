//! Works out which files and folders are hidden from a family's tests.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::secret_places::{self, is_dotenv};
use super::{Access, Grant, HomeLayout, PathRule, Surroundings};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::{AnyPath, entries_of, lies_in, resolve};
use crate::config::{Family, Registry};

/// Node's package managers read these in every folder above a project.
const OF_PACKAGE_MANAGERS: &[&str] = &[".npmrc", ".yarnrc.yml"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    /// None lies in another.
    pub hidden: Vec<Secret>,
    /// The family has opened one that is there.
    pub is_any_open: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    /// A file or a folder.
    pub path: AnyPath,
    /// Correct programs come across it, and fail if they may not read it. To them it must seem empty.
    pub is_come_across: bool,
}

/// What a run hides, before any family's exceptions.
pub fn secret_rules(registry: &Registry, host: &Host, project: &Path) -> Result<Vec<PathBuf>> {
    let mut places = secret_places::present(host, project);
    for root in roots(host, &registry.root, project) {
        for written in &registry.protect.secrets {
            let rule = PathRule::parse_unresolved(written, host, &root)?;
            let behind_links = rule.behind_links();
            places.extend(behind_links.iter().chain([&rule]).flat_map(PathRule::present_matches));
            // As in `protect.paths`, an entry is also the path that it spells.
            places.push(host.expand(written, &root));
        }
    }
    let links: Vec<_> =
        places.iter().flat_map(|place| secret_places::links_in(place, host, project)).collect();
    places.extend(links);
    Ok(places)
}

/// Where the registry's relative paths start. Under the hook, they mean the work tree's files too.
fn roots(host: &Host, root: &Path, project: &Path) -> Vec<PathBuf> {
    let in_work_tree = host.pushed_from.as_ref().zip(root.strip_prefix(project).ok());
    let in_work_tree = in_work_tree.map(|(top, inner)| PathBuf::from_iter(top.iter().chain(inner)));
    [root.to_owned()].into_iter().chain(in_work_tree).collect()
}

struct SecretSearch<'a> {
    /// `allow.read`, both as it is written and with symlinks resolved.
    readable: Vec<PathRule>,
    /// What the family may use in another way. Only a secret that holds such a path is opened by it.
    used: Vec<PathBuf>,
    /// No test could start without the way to these.
    needed: [&'a Path; 3],
    hidden: Vec<PathBuf>,
    is_any_open: bool,
}

impl Surroundings {
    pub(super) fn secrets(
        &self,
        host: &Host,
        family: &Family,
        grants: &[Grant],
        home: &HomeLayout,
    ) -> Result<Secrets> {
        let places = &self.secret_places;
        let (read, other): (Vec<&Grant>, _) =
            grants.iter().filter(|it| it.origin.is_explicit()).partition(|it| it.access == Access::Read);
        let mut readable: Vec<PathRule> = read.into_iter().filter_map(Grant::path_rule).cloned().collect();
        for root in roots(host, &self.root, self.project()) {
            for written in &family.allow.read {
                readable.push(PathRule::parse_unresolved(written, host, &root)?);
            }
        }
        let shared: Vec<PathBuf> = home.link_targets().map(resolve).collect();
        let granted = other.into_iter().filter_map(|grant| Some(grant.path_rule()?.base().to_owned()));
        let mut search = SecretSearch {
            readable,
            used: granted.chain(shared.iter().cloned()).collect(),
            needed: [&self.root, &self.run_directory, &host.exe],
            hidden: Vec::new(),
            is_any_open: false,
        };
        places.iter().for_each(|place| search.hide(place));
        let SecretSearch { mut hidden, is_any_open, .. } = search;
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        let has_node = self.root.ancestors().any(|folder| folder.join("package.json").exists());
        let is_come_across = |path: &Path| {
            let is_looked_for =
                is_dotenv(path) || (has_node && OF_PACKAGE_MANAGERS.iter().any(|it| path.ends_with(it)));
            (is_looked_for && path.parent().is_some_and(|folder| lies_in(&self.root, folder)))
                || shared.iter().any(|folder| lies_in(path, folder))
        };
        // A program looks for the name of a link, and reads what that leads to.
        let found: Vec<PathBuf> =
            places.iter().filter(|it| is_come_across(it)).map(|it| resolve(it)).collect();
        let secret = |path: PathBuf| Secret { is_come_across: found.contains(&path), path: path.into() };
        Ok(Secrets { hidden: hidden.into_iter().map(secret).collect(), is_any_open })
    }
}

impl SecretSearch<'_> {
    fn hide(&mut self, path: &Path) {
        let real = resolve(path);
        if !(real.is_file() || real.is_dir()) || self.needed[1..].contains(&&*real) {
            return;
        }
        if self.used.contains(&real) || self.readable.iter().any(|it| it.matches(path) || it.matches(&real)) {
            self.is_any_open = true;
            return;
        }
        let holds_an_opening =
            self.readable.iter().any(|it| it.leads_through(path) || it.leads_through(&real))
                || self.used.iter().map(|it| &**it).chain(self.needed).any(|it| lies_in(it, &real));
        if holds_an_opening {
            entries_of(path).filter(|entry| !entry.is_symlink()).for_each(|entry| self.hide(&entry));
        }
        if real.is_file() || !holds_an_opening {
            self.hidden.push(real);
        }
    }
}
