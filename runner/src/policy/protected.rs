//! What tests must leave alone in the checkout: tracked files, untracked ones that were there before the run, and the
//! user's local files.
//!
//! The runner asks git once, before the first test, and writes the answer to a file with [`ProtectedFiles::write`].
//! A worker reads that file only when a test first tries to write in the checkout, so most never pay for it.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use super::{Checkout, local_files};

// Each entry of the list is one of these letters, a path and a NUL.
const TRACKED: u8 = b't';
const UNTRACKED: u8 = b'u';
const LOCAL: u8 = b's';

/// What a path in the checkout is to the user. Tests may write only to [`Self::Scratch`] without a grant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckoutStatus {
    /// A tracked file, a folder that holds one, or a part of an inner repository's `.git`.
    Tracked,
    /// It was there before the run, and git does not ignore it.
    Untracked,
    /// Git ignores it, and it is one of the [local files](local_files), or lies in a folder of them.
    Local,
    /// It is new, or it is ignored output.
    Scratch,
}

/// The list that the runner wrote at its first look. It is read when it is first needed.
pub struct ProtectedFiles {
    checkout: Option<Checkout>,
    list: OnceLock<Option<ProtectedList>>,
}

struct ProtectedList {
    tracked: SortedPaths,
    untracked: SortedPaths,
    local: SortedPaths,
    written_at: SystemTime,
}

/// Paths relative to the checkout, sorted by their bytes.
struct SortedPaths(Vec<Box<[u8]>>);

impl ProtectedFiles {
    /// Writes the list. Each path is relative to the checkout.
    pub fn write<'a>(
        checkout: &Checkout,
        tracked: impl Iterator<Item = &'a OsStr>,
        untracked: impl Iterator<Item = &'a PathBuf>,
        local: impl Iterator<Item = &'a PathBuf>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        let mut add_entry = |letter: u8, path: &OsStr| {
            bytes.push(letter);
            bytes.extend(path.as_bytes());
            bytes.push(0);
        };
        for path in tracked {
            add_entry(TRACKED, path);
        }
        for path in untracked {
            add_entry(UNTRACKED, path.as_os_str());
        }
        for path in local {
            add_entry(LOCAL, path.as_os_str());
        }
        std::fs::write(&checkout.protected_list, bytes)
    }

    pub fn of(checkout: Option<&Checkout>) -> Self {
        Self { checkout: checkout.cloned(), list: OnceLock::new() }
    }

    /// What this absolute path is to the user. To be safe, everything counts as tracked if the list cannot be read.
    pub fn checkout_status(&self, path: &Path) -> CheckoutStatus {
        let Some(checkout) = &self.checkout else { return CheckoutStatus::Tracked };
        let Some(list) = self.list.get_or_init(|| ProtectedList::read(&checkout.protected_list).ok()) else {
            return CheckoutStatus::Tracked;
        };
        match path.strip_prefix(&checkout.root) {
            Ok(relative) => list.checkout_status(path, relative),
            Err(_) => CheckoutStatus::Tracked,
        }
    }
}

// In these methods, `path` is absolute, and `relative` is the same path from the top of the checkout.
impl ProtectedList {
    fn read(file: &Path) -> io::Result<Self> {
        let bytes = std::fs::read(file)?;
        Ok(Self {
            tracked: SortedPaths::with_letter(&bytes, TRACKED),
            untracked: SortedPaths::with_letter(&bytes, UNTRACKED),
            local: SortedPaths::with_letter(&bytes, LOCAL),
            written_at: file.metadata()?.modified()?,
        })
    }

    fn checkout_status(&self, path: &Path, relative: &Path) -> CheckoutStatus {
        if self.is_in_users_dot_git(path, relative) {
            if is_git_housekeeping(path) { CheckoutStatus::Scratch } else { CheckoutStatus::Tracked }
        } else if self.tracked.has_at_or_under(relative) {
            CheckoutStatus::Tracked
        } else if self.is_untracked(path, relative) {
            CheckoutStatus::Untracked
        } else if self.is_local(relative) {
            CheckoutStatus::Local
        } else {
            CheckoutStatus::Scratch
        }
    }

    /// Git lists nothing of the `.git` that ties a linked work tree or an inner repository to its history. Such a
    /// `.git` is the user's if it was there before the run, in a folder that git knows.
    fn is_in_users_dot_git(&self, path: &Path, relative: &Path) -> bool {
        for (ancestor, absolute_ancestor) in relative.ancestors().zip(path.ancestors()) {
            if ancestor.ends_with(".git")
                && let Some(work_tree) = ancestor.parent()
                && (self.tracked.has_at_or_under(work_tree) || self.untracked.has_at_or_under(work_tree))
                && self.existed_before_run(absolute_ancestor)
            {
                return true;
            }
        }
        false
    }

    fn is_untracked(&self, path: &Path, relative: &Path) -> bool {
        if self.untracked.has_at_or_under(relative) {
            return true;
        }
        // A listed folder is a repository that git may not have been able to list, so age decides inside it.
        let is_in_listed_folder =
            relative.ancestors().any(|folder| self.tracked.has(folder) || self.untracked.has(folder));
        is_in_listed_folder && self.existed_before_run(path)
    }

    fn is_local(&self, relative: &Path) -> bool {
        match relative.ancestors().find(|ancestor| self.local.has(ancestor)) {
            Some(top) => relative.strip_prefix(top).is_ok_and(|inner| !local_files::is_cache(top, inner)),
            None => self.local.has_at_or_under(relative),
        }
    }

    /// Where the file system keeps no times of creation, every file that exists counts as old.
    fn existed_before_run(&self, path: &Path) -> bool {
        let Ok(metadata) = path.symlink_metadata() else { return false };
        match metadata.created() {
            Ok(created) => created <= self.written_at,
            Err(_) => true,
        }
    }
}

impl SortedPaths {
    /// The paths of the list's entries that start with this letter.
    fn with_letter(list: &[u8], wanted: u8) -> Self {
        let mut paths: Vec<Box<[u8]>> = Vec::new();
        for entry in list.split(|byte| *byte == 0) {
            if let [letter, path @ ..] = entry
                && *letter == wanted
            {
                paths.push(path.into());
            }
        }
        paths.sort();
        Self(paths)
    }

    fn has(&self, path: &Path) -> bool {
        self.0.binary_search_by(|entry| (**entry).cmp(path.as_os_str().as_bytes())).is_ok()
    }

    /// Whether the path is listed, or is a folder that holds a listed path. The top of the checkout always counts.
    fn has_at_or_under(&self, path: &Path) -> bool {
        let prefix = [path.as_os_str().as_bytes(), b"/"].concat();
        if prefix == b"/" || self.has(path) {
            return true;
        }
        // Whatever lies in the folder sorts directly after its prefix.
        let next = self.0.partition_point(|entry| **entry < *prefix);
        self.0.get(next).is_some_and(|entry| entry.starts_with(&prefix))
    }
}

/// Whether git writes this file of its own even for commands that only read, such as `git diff`.
///
/// The index itself is not among them: the observer lets a new one take its place only if it has the same entries.
pub fn is_git_housekeeping(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_index_helper = name == b"index.lock" || name.starts_with(b"sharedindex");
    let is_in = |folder: &str| path.ancestors().any(|above| above.ends_with(folder));
    // A branch may be called `index` too.
    let is_ref = is_in("refs/heads") || is_in("refs/tags") || is_in("refs/remotes");
    (is_index_helper && !is_ref) || is_in("lfs/tmp") || is_in("fsmonitor--daemon")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_files_and_their_folders_are_protected() {
        let root = tempfile::tempdir().unwrap();
        let protected_list = root.path().join("list").into();
        let checkout = Checkout { root: root.path().into(), git_directories: Vec::new(), protected_list };
        let tracked = ["src/a.rs", "src.txt"].into_iter().map(OsStr::new);
        ProtectedFiles::write(
            &checkout,
            tracked,
            ["notes/draft".into()].iter(),
            ["web/node_modules".into()].iter(),
        )
        .unwrap();
        let protected = ProtectedFiles::of(Some(&checkout));
        for (path, expected) in [
            ("", CheckoutStatus::Tracked),
            ("src", CheckoutStatus::Tracked),
            ("src/a.rs", CheckoutStatus::Tracked),
            ("notes", CheckoutStatus::Untracked),
            ("notes/draft", CheckoutStatus::Untracked),
            ("web", CheckoutStatus::Local),
            ("web/node_modules/a/new.js", CheckoutStatus::Local),
            ("web/node_modules/.cache/a", CheckoutStatus::Scratch),
            ("web/dist", CheckoutStatus::Scratch),
            ("sr", CheckoutStatus::Scratch),
            ("src/b.rs", CheckoutStatus::Scratch),
        ] {
            assert_eq!(protected.checkout_status(&root.path().join(path)), expected, "{path}");
        }
    }
}
