//! Notices that one of the user's ignored entries, or another work tree, has gone.
//!
//! An entry is what an ignore pattern matches, so a folder counts as one. Changes are not compared: a development
//! server writes to its database all day, and no comparison could tell that from a test's write.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::checkout::CheckoutState;
use crate::base::paths::AnyPath;
use crate::model::{FileChange, FileEvent};
use crate::policy::Checkout;
use crate::policy::ownership::{FileOwnership, PathStatus, RunHistory, leftovers};

pub struct IgnoredEntries {
    /// The entries that were the user's at the first look, with absolute paths.
    users: HashSet<PathBuf>,
    /// Those whose removal is still to be reported, each with the path that shows that it is there.
    watched: BTreeSet<(PathBuf, PathBuf)>,
    ownership: FileOwnership,
    record: Option<AnyPath>,
}

impl IgnoredEntries {
    /// `local_files` are the ignored paths that another comparison covers.
    pub fn new(
        checkout: &Checkout,
        history: &RunHistory,
        first_look: &CheckoutState,
        local_files: &BTreeSet<PathBuf>,
    ) -> Self {
        let ownership = FileOwnership::new(Some(checkout), history);
        let is_leftover = |path: &Path| {
            leftovers::as_found_after_a_run(path).is_some_and(|file| ownership.history.has_leftover(file))
        };
        let mut users = HashSet::new();
        let mut made_by_before = Vec::new();
        for path in first_look.ignored_paths(checkout).chain(local_files.iter().cloned()) {
            let status = ownership.status(&path, &checkout.root);
            if status == PathStatus::Scratch && ownership.history.is_made_by_before(&path) {
                made_by_before.extend(leftovers::as_left_by_a_test(&path));
                made_by_before.extend(leftovers::whatever_its_content(&path));
            } else if status.is_users() && !is_leftover(&path) {
                users.insert(path);
            }
        }
        // The next `before` may find these in place, and they must not count as the user's then.
        if let Some(record) = &history.leftovers {
            leftovers::add(record, &made_by_before);
        }
        let mut watched = BTreeSet::new();
        for tree in &checkout.other_work_trees {
            watched.insert((tree.to_path_buf(), tree.join(".git")));
        }
        for path in &users {
            let is_watched_otherwise = path.ancestors().any(|step| local_files.contains(step))
                || checkout.other_work_trees.iter().any(|tree| **tree == **path);
            if !is_watched_otherwise {
                watched.insert((path.clone(), path.clone()));
            }
        }
        Self { users, watched, ownership, record: history.leftovers.clone() }
    }

    pub fn is_users(&self, path: &Path) -> bool {
        self.users.contains(path)
    }

    pub fn watched(&self) -> impl Iterator<Item = &Path> {
        self.watched.iter().map(|(path, _)| path.as_path())
    }

    /// What has gone since the last call.
    pub fn removals(&mut self) -> Vec<FileChange> {
        let gone = self.watched.extract_if(.., |(_, sign)| sign.symlink_metadata().is_err());
        let removal = |(path, _): (PathBuf, PathBuf)| FileChange {
            path: path.into(),
            event: FileEvent::Removed,
            was_written: true,
            identity: None,
            has_other_names: false,
        };
        gone.map(removal).collect()
    }

    /// Records the entries that unobserved tests may have made, so that a later run may remove them unreported.
    pub fn record_new(&self, checkout: &Checkout, look: &CheckoutState) {
        let Some(record) = &self.record else { return };
        let mut new = Vec::new();
        for path in look.ignored_paths(checkout).chain(look.local_files(checkout)) {
            if !self.users.contains(&path)
                && self.ownership.status(&path, &checkout.root) != PathStatus::Output
            {
                new.extend(leftovers::as_found_after_a_run(&path));
            }
        }
        new.retain(|file| !self.ownership.history.has_leftover(*file));
        leftovers::add(record, &new);
    }
}
