//! Tells which changes of the repository a *neighbour* makes: someone who works in another of its work trees.
//!
//! Those are the changes of the other work trees, of `branch.*` settings, and of every ref but the checkout's own. A
//! test could make them too, so [`attribution`](super::attribution) excuses them only if no test wrote with git.
//!
//! Git may keep many refs in one file, and moves them there unasked. So a change of such a file is a neighbour's as
//! long as the checkout is still at the same branch and commit.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::checkout::{Head, linked_work_trees};
use super::watch::Change;
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::{lies_in, resolve};
use crate::model::{FileChange, FileEvent, Guard};
use crate::policy::Checkout;
use crate::sys::wait::Deadline;

/// How long a look waits for git to finish removing or moving a work tree.
const REMOVAL_LIMIT: Duration = Duration::from_secs(3);
/// The refs of which each work tree has its own.
const REFS_OF_ONE_TREE: [&str; 3] = ["refs/bisect", "refs/worktree", "refs/rewritten"];

pub struct Neighbours {
    root: PathBuf,
    /// The checkout's own git directory, and the one that all work trees share. The first work tree has only one.
    own: PathBuf,
    shared: PathBuf,
    /// Tripline's cache, in which the checkouts of the hook and of `--against` come and go.
    cache: Option<PathBuf>,
    last: RepositoryLook,
    /// The other linked work trees that any look has found in place, less those that hold the checkout.
    trees: BTreeSet<PathBuf>,
}

#[derive(Default)]
struct RepositoryLook {
    head: Head,
    config: Vec<u8>,
    /// For git's record of each other linked work tree, the top of that tree.
    records: BTreeMap<PathBuf, PathBuf>,
}

impl Neighbours {
    /// Takes the first look.
    pub fn new(checkout: &Checkout, host: &Host, head: &Head) -> Self {
        let directories = &checkout.git_directories;
        let mut neighbours = Self {
            root: checkout.root.to_path_buf(),
            own: directories[0].to_path_buf(),
            shared: directories[directories.len() - 1].to_path_buf(),
            cache: host.cache().map(|cache| resolve(&cache)),
            last: RepositoryLook::default(),
            trees: BTreeSet::new(),
        };
        neighbours.look(head);
        neighbours
    }

    /// Looks again, adds the work trees that have come, gone or moved to the checkout's other changes, and marks those
    /// that may be a neighbour's.
    pub fn classify(&mut self, mut changes: Vec<FileChange>, head: &Head) -> Vec<Change> {
        let before = self.look(head);
        changes.extend(self.changes_of_records(&before));
        let has_neighbours =
            self.own != self.shared || !before.records.is_empty() || !self.last.records.is_empty();
        let mut classified = Vec::new();
        for change in changes {
            if has_neighbours && self.may_be_a_neighbours(&change.path, &before) {
                classified.push(Change::LikeANeighbours(change));
            } else {
                classified.push(Change::File(Guard::Checkout, change));
            }
        }
        classified
    }

    /// Returns the look before this one.
    fn look(&mut self, head: &Head) -> RepositoryLook {
        // Git removes a work tree's files first, and its record afterwards.
        let is_half_removed = |tree: &PathBuf| self.trees.contains(tree) && !is_in_place(tree);
        let mut records = BTreeMap::new();
        let _ = Deadline::after(REMOVAL_LIMIT).wait_until(|| {
            records = linked_work_trees(&self.shared);
            !records.values().any(is_half_removed)
        });
        records.remove(&self.own);
        for tree in records.values() {
            if is_in_place(tree) && !lies_in(&self.root, tree) {
                self.trees.insert(tree.clone());
            } else {
                self.trees.remove(tree);
            }
        }
        let config = std::fs::read(self.shared.join("config")).unwrap_or_default();
        std::mem::replace(&mut self.last, RepositoryLook { head: head.clone(), config, records })
    }

    fn changes_of_records(&self, before: &RepositoryLook) -> Vec<FileChange> {
        let mut changes = Vec::new();
        for (record, tree) in BTreeMap::from_iter(before.records.iter().chain(&self.last.records)) {
            let event = match (before.records.get(record), self.last.records.get(record)) {
                _ if self.cache.as_ref().is_some_and(|cache| lies_in(tree, cache)) => continue,
                (old, new) if old == new => continue,
                (None, _) => FileEvent::Created,
                (_, None) => FileEvent::Removed,
                _ => FileEvent::Changed,
            };
            changes.push(FileChange {
                path: record.as_path().into(),
                event,
                was_written: true,
                identity: None,
                has_other_names: false,
            });
        }
        changes
    }

    fn may_be_a_neighbours(&self, path: &Path, before: &RepositoryLook) -> bool {
        if self.own != self.shared
            && let Ok(name) = path.strip_prefix(&self.own)
        {
            // `git gc` rewrites the tables of every work tree.
            return name.starts_with("reftable") && before.head == self.last.head;
        }
        if let Some(tree) = before.records.get(path)
            && !self.last.records.contains_key(path)
        {
            // Git leaves no work tree without its record.
            return !is_in_place(tree);
        }
        match path.strip_prefix(&self.shared) {
            Ok(name) => self.is_shared_state(name, before),
            // A work tree that was removed without git still has its record, and is no longer among `trees`.
            Err(_) => path.ancestors().any(|folder| self.trees.contains(folder)),
        }
    }

    /// `name` is relative to the shared git directory.
    fn is_shared_state(&self, name: &Path, before: &RepositoryLook) -> bool {
        let is_of_first_tree = ["HEAD", "config.worktree", "info/sparse-checkout"]
            .iter()
            .chain(&REFS_OF_ONE_TREE)
            .any(|own| name.starts_with(own));
        let is_own_branch = name.strip_prefix("refs/heads").is_ok_and(|branch| branch == before.head.branch);
        if is_of_first_tree {
            self.own != self.shared
        } else if is_own_branch || name == "packed-refs" || name.starts_with("reftable") {
            before.head == self.last.head
        } else if name == "config" {
            let settings = self.settings_of_no_branch(&before.config);
            settings.is_some() && settings == self.settings_of_no_branch(&self.last.config)
        } else {
            // `git gc` writes `info/refs`, by way of a temporary file beside it.
            name.starts_with("refs")
                || name.starts_with("worktrees")
                || name.as_os_str().as_bytes().starts_with(b"info/refs")
        }
    }

    /// The settings in a configuration file, less `branch.*`, or `None` if git cannot read it.
    fn settings_of_no_branch(&self, config: &[u8]) -> Option<Vec<u8>> {
        let listing = git::command(&self.root, ["config", "--file", "-", "--list", "-z"]).stdin_bytes(config);
        let listing = listing.run().ok().filter(|listing| listing.status.success())?;
        let mut settings: Vec<&[u8]> = git::entries(&listing.stdout).map(OsStr::as_bytes).collect();
        settings.retain(|setting| !setting.starts_with(b"branch."));
        Some(settings.join(&0))
    }
}

fn is_in_place(tree: &Path) -> bool {
    tree.join(".git").exists()
}
