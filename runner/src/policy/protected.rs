//! What tests must leave alone in the checkout: tracked files, and untracked ones that were there before.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use super::{Checkout, set_up};

const TRACKED: u8 = b't';
const UNTRACKED: u8 = b'u';
const SET_UP: u8 = b's';

/// What a path in the checkout is to the user.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Or a folder that holds a tracked file, or a part of an inner repository's `.git`.
    Tracked,
    /// It was there before the run, and git does not ignore it.
    Untracked,
    /// Git ignores it, and it is [set-up](set_up), or lies in a folder of that.
    SetUp,
    Scratch,
}

/// The list that the runner wrote at its first look. It is read when it is first needed.
pub struct ProtectedFiles {
    checkout: Option<Checkout>,
    list: OnceLock<Option<ProtectedList>>,
}

/// Sorted paths, relative to the checkout.
struct ProtectedList {
    tracked: Vec<Box<[u8]>>,
    untracked: Vec<Box<[u8]>>,
    set_up: Vec<Box<[u8]>>,
    written_at: SystemTime,
}

impl ProtectedFiles {
    /// Writes the list: each path is relative, and follows a letter for its kind.
    pub fn write<'a>(
        checkout: &Checkout,
        tracked: impl Iterator<Item = &'a OsStr>,
        untracked: impl Iterator<Item = &'a PathBuf>,
        set_up: impl Iterator<Item = &'a PathBuf>,
    ) -> io::Result<()> {
        let untracked = untracked.map(|path| (UNTRACKED, path.as_os_str()));
        let set_up = set_up.map(|path| (SET_UP, path.as_os_str()));
        let mut bytes = Vec::new();
        for (kind, path) in tracked.map(|path| (TRACKED, path)).chain(untracked).chain(set_up) {
            bytes.push(kind);
            bytes.extend(path.as_bytes());
            bytes.push(0);
        }
        std::fs::write(&checkout.protected_list, bytes)
    }

    pub fn of(checkout: Option<&Checkout>) -> Self {
        Self { checkout: checkout.cloned(), list: OnceLock::new() }
    }

    /// Everything counts as tracked if the list cannot be read.
    pub fn standing(&self, path: &Path) -> Standing {
        let known = self.checkout.as_ref().and_then(|checkout| {
            let list =
                self.list.get_or_init(|| ProtectedList::read(&checkout.protected_list).ok()).as_ref()?;
            Some(list.standing(path, path.strip_prefix(&checkout.root).ok()?))
        });
        known.unwrap_or(Standing::Tracked)
    }
}

impl ProtectedList {
    fn read(file: &Path) -> io::Result<Self> {
        let bytes = std::fs::read(file)?;
        let of_kind = |wanted: u8| {
            let entries = bytes.split(|byte| *byte == 0).filter_map(<[u8]>::split_first);
            let mut paths: Vec<Box<[u8]>> =
                entries.filter(|(kind, _)| **kind == wanted).map(|(_, path)| path.into()).collect();
            paths.sort();
            paths
        };
        Ok(Self {
            tracked: of_kind(TRACKED),
            untracked: of_kind(UNTRACKED),
            set_up: of_kind(SET_UP),
            written_at: file.metadata()?.modified()?,
        })
    }

    fn standing(&self, path: &Path, relative: &Path) -> Standing {
        let was_there = |path: &Path| {
            path.symlink_metadata().is_ok_and(|file| file.created().ok() <= Some(self.written_at))
        };
        let is_known = |path: &Path| is_or_holds(&self.tracked, path) || is_or_holds(&self.untracked, path);
        // Git lists nothing of the `.git` that ties a linked work tree or an inner repository to its history.
        let mut above = relative.ancestors().zip(path.ancestors());
        if above
            .any(|(it, whole)| it.ends_with(".git") && it.parent().is_some_and(is_known) && was_there(whole))
        {
            return if git_writes_to_read(path) { Standing::Scratch } else { Standing::Tracked };
        }
        if is_or_holds(&self.tracked, relative) {
            return Standing::Tracked;
        }
        // A listed folder is a repository that git may not have been able to list, so age decides inside it.
        let is_in_listed =
            |folder: &Path| is_listed(&self.tracked, folder) || is_listed(&self.untracked, folder);
        if is_or_holds(&self.untracked, relative)
            || (relative.ancestors().any(is_in_listed) && was_there(path))
        {
            return Standing::Untracked;
        }
        let is_set_up = match relative.ancestors().find(|it| is_listed(&self.set_up, it)) {
            Some(top) => relative.strip_prefix(top).is_ok_and(|inner| !set_up::is_cache(top, inner)),
            None => is_or_holds(&self.set_up, relative),
        };
        if is_set_up { Standing::SetUp } else { Standing::Scratch }
    }
}

fn is_listed(sorted: &[Box<[u8]>], path: &Path) -> bool {
    sorted.binary_search_by(|entry| (**entry).cmp(path.as_os_str().as_bytes())).is_ok()
}

fn is_or_holds(sorted: &[Box<[u8]>], path: &Path) -> bool {
    let start = [path.as_os_str().as_bytes(), b"/"].concat();
    let first_after = sorted.get(sorted.partition_point(|entry| **entry < *start));
    start == b"/" || is_listed(sorted, path) || first_after.is_some_and(|entry| entry.starts_with(&start))
}

/// Whether git writes this file of its own even for commands that only read, such as `git diff`.
///
/// The index itself is not among them: the observer lets a new one take its place only if it has the same entries.
pub fn git_writes_to_read(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_draft = name == b"index.lock" || name.starts_with(b"sharedindex");
    let is_in = |folder: &str| path.ancestors().any(|above| above.ends_with(folder));
    // A branch may be called `index` too.
    let is_ref = is_in("refs/heads") || is_in("refs/tags") || is_in("refs/remotes");
    (is_draft && !is_ref) || is_in("lfs/tmp") || is_in("fsmonitor--daemon")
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
            ("", Standing::Tracked),
            ("src", Standing::Tracked),
            ("src/a.rs", Standing::Tracked),
            ("notes", Standing::Untracked),
            ("notes/draft", Standing::Untracked),
            ("web", Standing::SetUp),
            ("web/node_modules/a/new.js", Standing::SetUp),
            ("web/node_modules/.cache/a", Standing::Scratch),
            ("web/dist", Standing::Scratch),
            ("sr", Standing::Scratch),
            ("src/b.rs", Standing::Scratch),
        ] {
            assert_eq!(protected.standing(&root.path().join(path)), expected, "{path}");
        }
    }
}
