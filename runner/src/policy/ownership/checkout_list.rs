//! What git said of the checkout before the first test: which paths are tracked, untracked and ignored.
//!
//! The runner asks git once, and writes the answer to a file with [`CheckoutList::write`]. A worker reads that file
//! only when a test first tries to write in the checkout.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::policy::Checkout;

// Each entry of the file is one of these letters, a path and a NUL.
const TRACKED: u8 = b't';
const UNTRACKED: u8 = b'u';
const IGNORED: u8 = b'i';

/// Its methods take absolute paths in the checkout.
pub struct CheckoutList {
    root: PathBuf,
    tracked: SortedPaths,
    untracked: SortedPaths,
    /// What an ignore pattern matches. A folder stands for all that it holds.
    ignored: SortedPaths,
    written_at: SystemTime,
}

/// Paths relative to the checkout, sorted by their bytes.
struct SortedPaths(Vec<Box<[u8]>>);

impl CheckoutList {
    /// Each path is relative to the checkout.
    pub fn write<'a>(
        checkout: &Checkout,
        tracked: impl Iterator<Item = &'a OsStr>,
        untracked: impl Iterator<Item = &'a PathBuf>,
        ignored: impl Iterator<Item = &'a PathBuf>,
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
        for path in ignored {
            add_entry(IGNORED, path.as_os_str());
        }
        std::fs::write(&checkout.list_file, bytes)
    }

    pub(super) fn read(checkout: &Checkout) -> io::Result<Self> {
        let bytes = std::fs::read(&checkout.list_file)?;
        Ok(Self {
            root: checkout.root.to_path_buf(),
            tracked: SortedPaths::with_letter(&bytes, TRACKED),
            untracked: SortedPaths::with_letter(&bytes, UNTRACKED),
            ignored: SortedPaths::with_letter(&bytes, IGNORED),
            written_at: checkout.list_file.metadata()?.modified()?,
        })
    }

    /// Whether this is a tracked file, or a folder that holds one.
    pub(super) fn is_tracked(&self, path: &Path) -> bool {
        self.tracked.has_at_or_under(self.relative(path))
    }

    /// Whether this is a file that git neither tracks nor ignores, or a folder that holds one.
    pub(super) fn is_untracked(&self, path: &Path) -> bool {
        let relative = self.relative(path);
        if self.untracked.has_at_or_under(relative) {
            return true;
        }
        // A listed folder is a repository that git may not have been able to list, so age decides inside it.
        let is_in_listed_folder =
            relative.ancestors().any(|folder| self.tracked.has(folder) || self.untracked.has(folder));
        is_in_listed_folder && self.had_this_file(path)
    }

    /// Whether git listed this very path as ignored.
    pub(super) fn has_ignored(&self, path: &Path) -> bool {
        self.ignored.has(self.relative(path))
    }

    /// Git lists nothing of the `.git` that ties a linked work tree or an inner repository to its history. Such a
    /// `.git` is the user's if it was there before the run, in a folder that git knows.
    pub(super) fn is_in_users_dot_git(&self, path: &Path) -> bool {
        for (ancestor, absolute_ancestor) in self.relative(path).ancestors().zip(path.ancestors()) {
            if ancestor.ends_with(".git")
                && let Some(work_tree) = ancestor.parent()
                && (self.tracked.has_at_or_under(work_tree) || self.untracked.has_at_or_under(work_tree))
                && self.had_this_file(absolute_ancestor)
            {
                return true;
            }
        }
        false
    }

    /// Whether the file that is at this path is older than the list. Where the file system keeps no times of
    /// creation, every file is.
    pub(super) fn had_this_file(&self, path: &Path) -> bool {
        let Ok(metadata) = path.symlink_metadata() else { return false };
        match metadata.created() {
            Ok(created) => created <= self.written_at,
            Err(_) => true,
        }
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(Path::new(""))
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
    // With `core.lockfilePid`, a second file names the process that holds the lock.
    let is_index_helper =
        name == b"index.lock" || name == b"index~pid.lock" || name.starts_with(b"sharedindex");
    let is_in = |folder: &str| path.ancestors().any(|above| above.ends_with(folder));
    // A branch may be called `index` too.
    let is_ref = is_in("refs/heads") || is_in("refs/tags") || is_in("refs/remotes");
    (is_index_helper && !is_ref) || is_in("lfs/tmp") || is_in("fsmonitor--daemon")
}
