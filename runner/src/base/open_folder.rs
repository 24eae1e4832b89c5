//! A folder that is held open, so that a test cannot lead tripline elsewhere by putting a link on the way to a file.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, RawMode};

/// No method follows a link at the name that it is given.
pub struct OpenFolder(OwnedFd);

impl OpenFolder {
    pub fn at(path: &Path) -> io::Result<Self> {
        open_in(CWD, path.as_os_str(), OFlags::DIRECTORY, Mode::empty()).map(Self)
    }

    pub fn folder(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        open_in(self.as_fd(), name.as_ref(), OFlags::DIRECTORY, Mode::empty()).map(Self)
    }

    /// Fails if anything has that name already.
    pub fn create_folder(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        rustix::fs::mkdirat(self, name.as_ref(), Mode::from_raw_mode(0o777))?;
        self.folder(name)
    }

    /// Opens an entry to read it, and does not wait if that is a named pipe.
    pub fn file(&self, name: &OsStr) -> io::Result<File> {
        open_in(self.as_fd(), name, OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty()).map(File::from)
    }

    /// Fails if anything has that name already.
    pub fn create_file(&self, name: impl AsRef<OsStr>, mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        open_in(self.as_fd(), name.as_ref(), flags, Mode::from_raw_mode(mode as RawMode)).map(File::from)
    }

    pub fn kind_of(&self, name: &OsStr) -> io::Result<FileType> {
        Ok(FileType::from_raw_mode(rustix::fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode))
    }

    /// The names of its entries, sorted.
    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(self)? {
            let name = OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned();
            if name != "." && name != ".." {
                names.push(name);
            }
        }
        names.sort();
        Ok(names)
    }
}

impl AsFd for OpenFolder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn open_in(parent: BorrowedFd, name: &OsStr, flags: OFlags, mode: Mode) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat(parent, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, mode)?)
}
