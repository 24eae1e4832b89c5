//! Compares the checkout's ignored set-up. Its folders can be large, so only a thorough look goes into them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::stamps::Stamps;
use crate::base::paths::entries_of;
use crate::model::{FileChange, FileEvent};
use crate::policy::set_up::is_cache;

pub struct SetUpState {
    tops: Vec<PathBuf>,
    stamps: Stamps,
    /// The entries of the folders that hold packages, less caches. Caches come and go there too, so times say little.
    packages: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    /// The hook lends the files of this work tree through links.
    lender: Option<PathBuf>,
    taken_at: SystemTime,
}

impl SetUpState {
    /// `taken_at` must lie some milliseconds before any test starts, as files are stamped by a clock that lags.
    pub fn new(
        root: &Path,
        set_up: &BTreeSet<PathBuf>,
        lender: Option<PathBuf>,
        taken_at: SystemTime,
    ) -> Self {
        let tops: Vec<PathBuf> = set_up.iter().map(|path| root.join(path)).collect();
        Self { stamps: stamps_of(&tops), packages: packages_of(&tops), tops, lender, taken_at }
    }

    /// What has changed since the last call. `now` is as for [`Self::new`].
    pub fn changes(&mut self, is_thorough: bool, now: SystemTime) -> Vec<FileChange> {
        let mut changes =
            std::mem::replace(&mut self.stamps, stamps_of(&self.tops)).changes_until(&self.stamps);
        for top in self.tops.iter().filter(|top| is_thorough && top.is_dir() && !top.is_symlink()) {
            self.search(top, &mut changes);
        }
        (self.packages, self.taken_at) = (packages_of(&self.tops), now);
        changes
    }

    /// Goes by the times of the files, so that the first look need not list them.
    fn search(&self, top: &Path, changes: &mut Vec<FileChange>) {
        let is_newer = |seconds: i64, nanoseconds: i64| {
            UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32) > self.taken_at
        };
        let is_touched = |file: &Metadata| is_newer(file.ctime(), file.ctime_nsec());
        // A new hard link, such as pnpm makes for another project, moves only the first of these times.
        let is_written = |file: &Metadata| {
            is_touched(file)
                && (is_newer(file.mtime(), file.mtime_nsec()) || (file.is_file() && file.nlink() == 1))
        };
        let is_lent = |link: &Path| {
            self.lender.as_ref().is_some_and(|lender| link.read_link().is_ok_and(|it| it.starts_with(lender)))
        };
        let mut ahead = Vec::from_iter(top.symlink_metadata().map(|found| (top.to_owned(), found)));
        while let Some((folder, own)) = ahead.pop() {
            let listed = self.packages.get(&folder);
            let lost = listed.into_iter().flatten().filter(|entry| entry.symlink_metadata().is_err());
            changes.extend(lost.map(|entry| change(entry, FileEvent::Removed, None)));
            let mut is_explained = listed.is_some() || !is_written(&own);
            for path in entries_of(&folder) {
                let Ok(found) = path.symlink_metadata() else { continue };
                if path.strip_prefix(top).is_ok_and(|inner| is_cache(top, inner)) {
                    is_explained |= is_touched(&found);
                } else if found.is_dir() {
                    is_explained |= is_written(&found);
                    ahead.push((path, found));
                } else if is_written(&found)
                    || (is_written(&own) && is_touched(&found))
                    || (found.is_symlink()
                        && is_lent(&path)
                        && path.metadata().is_ok_and(|it| is_written(&it)))
                {
                    is_explained = true;
                    changes.push(change(&path, FileEvent::Changed, Some(&found)));
                } else if path.extension().is_some_and(|it| it == "py") && !is_explained {
                    // What has gone may be the bytecode.
                    is_explained = !folder.join("__pycache__").exists();
                }
            }
            // It has lost an entry.
            if !is_explained {
                changes.push(change(&folder, FileEvent::Changed, Some(&own)));
            }
        }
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
    tops.iter().for_each(|top| stamps.add(top.clone()));
    stamps
}
