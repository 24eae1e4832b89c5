//! Removes what a test left, whatever its permissions, without following a link or a mount out.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, unlinkat};
use rustix::io::Errno;

/// Deeper folders are moved up, so that no tree can use up the descriptors or the stack.
const DEEPEST: usize = 64;

pub fn remove_tree(path: &Path) -> io::Result<()> {
    match remove(CWD, &CString::new(path.as_os_str().as_bytes())?, true, None, 0) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(cause) => Err(cause.into()),
    }
}

/// Removes the entries of a folder, but for those that `keep` names.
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

fn remove(
    parent: BorrowedFd,
    name: &CStr,
    may_be_folder: bool,
    top: Option<BorrowedFd>,
    depth: usize,
) -> Result<(), Errno> {
    // A mount point answers "busy" before "not empty", so it is never entered.
    match if may_be_folder { unlinkat(parent, name, AtFlags::REMOVEDIR) } else { Err(Errno::NOTDIR) } {
        Err(Errno::NOTDIR) => return unlinkat(parent, name, AtFlags::empty()),
        Err(Errno::NOTEMPTY | Errno::EXIST) => {}
        done => return done,
    }
    let mut folder = Dir::new(open(parent, name)?)?;
    if let (Some(top), DEEPEST..) = (top, depth) {
        rustix::fs::fchmod(folder.fd()?, Mode::RWXU)?;
        return rustix::fs::renameat(parent, name, top, format!(".deep-{}", folder.stat()?.st_ino));
    }
    loop {
        let entries: Vec<_> = folder.by_ref().collect::<Result<_, _>>()?;
        let (here, mut result) = (folder.fd()?, Ok(()));
        for entry in entries.iter().filter(|entry| ![c".", c".."].contains(&entry.file_name())) {
            let may_be_folder = matches!(entry.file_type(), FileType::Directory | FileType::Unknown);
            let attempt = || remove(here, entry.file_name(), may_be_folder, top.or(Some(here)), depth + 1);
            result = result.and(match attempt() {
                Err(Errno::ACCESS) => rustix::fs::fchmod(here, Mode::RWXU).and_then(|()| attempt()),
                Err(Errno::NOENT) => Ok(()),
                done => done,
            });
        }
        result?;
        match unlinkat(parent, name, AtFlags::REMOVEDIR) {
            Err(Errno::NOTEMPTY | Errno::EXIST) if top.is_none() && entries.len() > 2 => folder.rewind(),
            done => return done,
        }
    }
}

fn open(parent: BorrowedFd, name: &CStr) -> Result<OwnedFd, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = || rustix::fs::openat(parent.as_fd(), name, flags, Mode::empty());
    match open() {
        Err(Errno::ACCESS) => {
            rustix::fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty()).and_then(|()| open())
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
