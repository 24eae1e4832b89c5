//! Compares the checkout's local files: the `.env` files, virtualenvs and `node_modules` that git ignores.
//!
//! Those folders can be very large. So every look stamps only the top of each, and only a thorough look searches
//! inside. The search goes by the files' times, which saves the first look from listing them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::stamps::Stamps;
use crate::base::clock::changed_at;
use crate::base::paths::entries_of;
use crate::model::{FileChange, FileEvent};
use crate::policy::ownership::local_files::is_cache;

pub struct LocalFilesState {
    /// Each local file, or the top of a folder of them.
    tops: Vec<PathBuf>,
    stamps: Stamps,
    /// The entries of each folder that holds packages, without caches. Caches come and go in such a folder, so its
    /// own times cannot show that a package was removed.
    packages: BTreeMap<PathBuf, BTreeSet<PathBuf>>,

    taken_at: SystemTime,
}

impl LocalFilesState {
    /// `taken_at` must lie some milliseconds before any test starts, as files are stamped by a clock that lags.
    pub fn new(tops: Vec<PathBuf>, taken_at: SystemTime) -> Self {
        Self { stamps: stamps_of(&tops), packages: packages_of(&tops), tops, taken_at }
    }

    pub fn tops(&self) -> impl Iterator<Item = &Path> {
        self.tops.iter().map(PathBuf::as_path)
    }

    /// What has changed since the last look. `now` must lie as early as `taken_at` must for [`Self::new`].
    pub fn changes(&mut self, is_thorough: bool, now: SystemTime) -> Vec<FileChange> {
        let stamps = stamps_of(&self.tops);
        let mut changes = self.stamps.changes_until(&stamps);
        for top in &self.tops {
            if is_thorough && top.is_dir() && !top.is_symlink() {
                self.search(top, &mut changes);
            }
        }
        self.stamps = stamps;
        self.packages = packages_of(&self.tops);
        self.taken_at = now;
        changes
    }

    /// Adds the changes under `top`.
    fn search(&self, top: &Path, changes: &mut Vec<FileChange>) {
        let Ok(top_metadata) = top.symlink_metadata() else { return };
        let mut pending = vec![(top.to_owned(), top_metadata)];
        while let Some((folder, folder_metadata)) = pending.pop() {
            let packages = self.packages.get(&folder);
            for package in packages.into_iter().flatten() {
                if package.symlink_metadata().is_err() {
                    changes.push(change(package, FileEvent::Removed, None));
                }
            }
            let folder_was_written = self.was_written(&folder_metadata);
            // A folder with a new time that none of its entries explains has lost an entry.
            let mut is_explained = packages.is_some() || !folder_was_written;
            for path in entries_of(&folder) {
                let Ok(entry) = path.symlink_metadata() else { continue };
                if path.strip_prefix(top).is_ok_and(|inner| is_cache(top, inner)) {
                    is_explained |= self.was_touched(&entry);
                } else if entry.is_dir() {
                    is_explained |= self.was_written(&entry);
                    pending.push((path, entry));
                } else if self.was_written(&entry) || (folder_was_written && self.was_touched(&entry)) {
                    is_explained = true;
                    changes.push(change(&path, FileEvent::Changed, Some(&entry)));
                } else if path.extension().is_some_and(|extension| extension == "py") && !is_explained {
                    // The lost entry may be the folder of this file's bytecode.
                    is_explained = !folder.join("__pycache__").exists();
                }
            }
            if !is_explained {
                changes.push(change(&folder, FileEvent::Changed, Some(&folder_metadata)));
            }
        }
    }

    /// Whether the file's content or metadata has changed since the last look.
    fn was_touched(&self, file: &Metadata) -> bool {
        changed_at(file) > self.taken_at
    }

    /// Like [`Self::was_touched`], but not for a new hard link alone, such as pnpm makes for another project.
    fn was_written(&self, file: &Metadata) -> bool {
        let has_one_name = file.is_file() && file.nlink() == 1;
        self.was_touched(file) && (has_one_name || file.modified().is_ok_and(|time| time > self.taken_at))
    }
}

fn change(path: &Path, event: FileEvent, file: Option<&Metadata>) -> FileChange {
    let has_other_names = file.is_some_and(|file| !file.is_dir() && file.nlink() > 1);
    FileChange {
        path: path.into(),
        event,
        was_written: true,
        identity: file.map(Into::into),
        has_other_names,
    }
}

/// Lists the folders that hold packages: each top itself, and a virtualenv's `site-packages`.
fn packages_of(tops: &[PathBuf]) -> BTreeMap<PathBuf, BTreeSet<PathBuf>> {
    let mut packages = BTreeMap::new();
    for top in tops.iter().filter(|top| top.is_dir()) {
        let sites = entries_of(&top.join("lib")).map(|python| python.join("site-packages"));
        for folder in sites.chain([top.clone()]) {
            let is_package = |path: &PathBuf| path.strip_prefix(top).is_ok_and(|inner| !is_cache(top, inner));
            packages.insert(folder.clone(), entries_of(&folder).filter(is_package).collect());
        }
    }
    packages
}

fn stamps_of(tops: &[PathBuf]) -> Stamps {
    let mut stamps = Stamps::default();
    for top in tops {
        stamps.add(top.clone());
    }
    stamps
}
