//! Removes what a test left, whatever its permissions, without following a link or entering a mount.
//!
//! `std::fs::remove_dir_all` gives up at a read-only folder, and empties whatever is mounted inside the tree. Here each
//! call is relative to an open folder, and a folder is only entered after `rmdir` has said that it is not empty.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Dir, DirEntry, FileType, Mode, OFlags, unlinkat};
use rustix::io::Errno;

use super::paths::entries_of;

/// A folder at this depth is moved to the top of the tree, so that no tree can use up the descriptors or the stack.
const MAX_DEPTH: usize = 64;

/// Removes a folder with all that it holds, or a file or a link. A missing path is not an error.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match remove(CWD, &CString::new(path.as_os_str().as_bytes())?, true, None, 0) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(cause) => Err(cause.into()),
    }
}

/// Like [`remove_tree`], with several threads for the folders within `depth` of the top.
pub fn remove_large_tree(path: &Path, depth: usize) -> io::Result<()> {
    // A link or a mount point gives another answer.
    if depth > 0
        && std::fs::remove_dir(path).is_err_and(|cause| cause.kind() == io::ErrorKind::DirectoryNotEmpty)
    {
        let entries: Vec<_> = entries_of(path).collect();
        entries.par_iter().for_each(|entry| drop(remove_large_tree(entry, depth - 1)));
    }
    remove_tree(path)
}

/// Removes the entries of a folder, except those that `keep` accepts. It tries them all, and returns the first error.
pub fn empty_folder(path: &Path, keep: impl Fn(&OsStr) -> bool) -> io::Result<()> {
    let mut result = Ok(());
    for entry in path.read_dir()? {
        let entry = entry?;
        if !keep(&entry.file_name()) {
            result = result.and(remove_tree(&entry.path()));
        }
    }
    result
}

/// Removes the entry `name` of `parent`. `top` is the tree's top folder, or `None` if the entry is that folder.
fn remove(
    parent: BorrowedFd,
    name: &CStr,
    may_be_folder: bool,
    top: Option<BorrowedFd>,
    depth: usize,
) -> Result<(), Errno> {
    if !may_be_folder {
        return unlinkat(parent, name, AtFlags::empty());
    }
    // A mount point answers "busy" before "not empty", so it is never entered.
    match unlinkat(parent, name, AtFlags::REMOVEDIR) {
        Err(Errno::NOTDIR) => return unlinkat(parent, name, AtFlags::empty()),
        Err(Errno::NOTEMPTY | Errno::EXIST) => {}
        done => return done,
    }
    let mut folder = Dir::new(open_folder(parent, name)?)?;
    if let Some(top) = top
        && depth >= MAX_DEPTH
    {
        // Moving a folder rewrites its `..`, which needs permission to write.
        rustix::fs::fchmod(folder.fd()?, Mode::RWXU)?;
        return rustix::fs::renameat(parent, name, top, format!(".deep-{}", folder.stat()?.st_ino));
    }
    loop {
        let entries: Vec<DirEntry> = folder.by_ref().collect::<Result<_, _>>()?;
        let here = folder.fd()?;
        remove_entries(here, &entries, top.unwrap_or(here), depth + 1)?;
        // Deep folders may have been moved into the top folder, which then needs another round. The rounds end once
        // a listing has only `.` and `..`.
        let may_have_gained_entries = top.is_none() && entries.len() > 2;
        match unlinkat(parent, name, AtFlags::REMOVEDIR) {
            Err(Errno::NOTEMPTY | Errno::EXIST) if may_have_gained_entries => folder.rewind(),
            done => return done,
        }
    }
}

/// Tries to remove all these entries of `folder`, and returns the first error.
fn remove_entries(
    folder: BorrowedFd,
    entries: &[DirEntry],
    top: BorrowedFd,
    depth: usize,
) -> Result<(), Errno> {
    let mut result = Ok(());
    for entry in entries {
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        let may_be_folder = matches!(entry.file_type(), FileType::Directory | FileType::Unknown);
        let attempt = || remove(folder, name, may_be_folder, Some(top), depth);
        let removed = match attempt() {
            Err(Errno::ACCESS) => rustix::fs::fchmod(folder, Mode::RWXU).and_then(|()| attempt()),
            Err(Errno::NOENT) => Ok(()),
            done => done,
        };
        result = result.and(removed);
    }
    result
}

/// Opens a folder, and first makes it readable if it is not.
fn open_folder(parent: BorrowedFd, name: &CStr) -> Result<OwnedFd, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = || rustix::fs::openat(parent.as_fd(), name, flags, Mode::empty());
    match open() {
        Err(Errno::ACCESS) => {
            rustix::fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
            open()
        }
        opened => opened,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn removes_locked_and_deep_folders_and_follows_no_link() {
        let scratch = tempfile::tempdir().unwrap();
        let (outside, tree) = (scratch.path().join("outside"), scratch.path().join("tree"));
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("mine"), "").unwrap();
        fs::create_dir_all(tree.join("d/".repeat(300))).unwrap();
        for (folder, mode) in [("locked", 0), ("read-only", 0o500)] {
            fs::create_dir_all(tree.join(folder).join("inner")).unwrap();
            symlink(&outside, tree.join(folder).join("link")).unwrap();
            fs::set_permissions(tree.join(folder), fs::Permissions::from_mode(mode)).unwrap();
        }
        remove_tree(&tree).unwrap();
        assert!(!tree.exists());

        symlink(&outside, &tree).unwrap();
        remove_tree(&tree).unwrap();
        assert!(outside.join("mine").exists() && tree.symlink_metadata().is_err());
    }
}
