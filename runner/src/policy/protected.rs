//! What tests must leave alone in the checkout: tracked files, and untracked ones that were there before.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const TRACKED: u8 = b't';
const UNTRACKED: u8 = b'u';

/// Writes the list for the workers: each path is relative, and follows a letter for its kind.
pub fn write<'a>(
    list: &Path,
    tracked: impl Iterator<Item = &'a OsStr>,
    untracked: impl Iterator<Item = &'a OsStr>,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    for (kind, path) in tracked.map(|path| (TRACKED, path)).chain(untracked.map(|path| (UNTRACKED, path))) {
        bytes.push(kind);
        bytes.extend(path.as_bytes().strip_suffix(b"/").unwrap_or(path.as_bytes()));
        bytes.push(0);
    }
    std::fs::write(list, bytes)
}

#[cfg(target_os = "linux")]
pub use reader::Protected;
#[cfg(target_os = "linux")]
pub use reader::git_may_refresh;

#[cfg(target_os = "linux")]
mod reader {
    use std::time::SystemTime;

    use super::*;

    pub struct Protected {
        /// Sorted. `None` if the list cannot be read, and everything is then protected.
        entries: Option<Vec<(Box<[u8]>, u8)>>,
        listed_at: SystemTime,
    }

    impl Protected {
        pub fn read(list: &Path) -> Self {
            let entries = std::fs::read(list).ok().map(|bytes| {
                let entries = bytes.split(|byte| *byte == 0).filter_map(<[u8]>::split_first);
                let mut entries: Vec<_> = entries.map(|(kind, path)| (path.into(), *kind)).collect();
                entries.sort();
                entries
            });
            Self {
                entries,
                listed_at: list.metadata().and_then(|it| it.modified()).unwrap_or(SystemTime::now()),
            }
        }

        /// Whether the path is a listed one, holds one, or lies in one, as in a nested repository.
        pub fn covers(&self, path: &Path, relative: &Path) -> bool {
            let Some(entries) = &self.entries else { return true };
            let first_from = |name: &[u8]| entries.get(entries.partition_point(|(entry, _)| **entry < *name));
            let kind_of = |path: &Path| {
                let name = path.as_os_str().as_bytes();
                first_from(name).filter(|(entry, _)| **entry == *name).map(|(_, kind)| *kind)
            };
            let holds_entry = |folder: &Path| {
                let start = [folder.as_os_str().as_bytes(), b"/"].concat();
                start == b"/" || first_from(&start).is_some_and(|(entry, _)| entry.starts_with(&start))
            };
            // An untracked file may have been another run's scratch file, which has since gone or been made anew.
            let was_there = |path: &Path| {
                path.symlink_metadata().is_ok_and(|file| file.created().ok() <= Some(self.listed_at))
            };
            // Git lists nothing of the `.git` that ties a linked work tree or a submodule to its repository.
            let is_in_git = || {
                let mut above = relative.ancestors().zip(path.ancestors());
                above.any(|(it, whole)| {
                    it.ends_with(".git") && it.parent().is_some_and(holds_entry) && was_there(whole)
                })
            };
            match kind_of(relative) {
                Some(UNTRACKED) => was_there(path),
                Some(_) => true,
                None => {
                    holds_entry(relative)
                        || (relative.ancestors().any(|above| kind_of(above).is_some()) && was_there(path))
                        || (is_in_git() && !git_may_refresh(path))
                }
            }
        }
    }

    /// Whether git writes this file of its own even for commands that only read, such as `git diff`.
    pub fn git_may_refresh(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let is_index = matches!(name, b"index" | b"index.lock") || name.starts_with(b"sharedindex");
        let is_in = |folder: &str| path.ancestors().any(|above| above.ends_with(folder));
        // A branch may be called `index` too.
        let is_ref = is_in("refs/heads") || is_in("refs/tags") || is_in("refs/remotes");
        (is_index && !is_ref) || is_in("lfs/tmp") || is_in("fsmonitor--daemon")
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn covers_listed_files_and_their_folders() {
            let root = tempfile::tempdir().unwrap();
            let list = root.path().join("list");
            std::fs::write(root.path().join("notes"), "").unwrap();
            let names = |names: &'static [&str]| names.iter().map(OsStr::new);
            write(&list, names(&["src/a.rs", "src.txt"]), names(&["notes", "gone"])).unwrap();
            let protected = Protected::read(&list);
            for (path, expected) in [
                ("", true),
                ("src", true),
                ("src/a.rs", true),
                ("notes", true),
                ("sr", false),
                ("src/b.rs", false),
                ("gone", false),
            ] {
                assert_eq!(protected.covers(&root.path().join(path), Path::new(path)), expected, "{path}");
            }
        }
    }
}
