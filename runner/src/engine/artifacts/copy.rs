//! Copies the artifacts of one attempt.
//!
//! The runner can read what a test cannot, and other tests are running meanwhile. So it copies only folders, and
//! regular files that have no other name, and it checks a file after it has opened it.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::FileType;

use crate::base::open_folder::OpenFolder;
use crate::model::ArtifactLoss;

/// A sparse file of any size costs its test nothing, and its copy would fill the user's disk.
const MOST_BYTES: u64 = 4 << 30;
const MOST_DEPTH: usize = 32;

pub struct ArtifactCopy {
    bytes_left: u64,
    losses: Vec<ArtifactLoss>,
}

impl ArtifactCopy {
    /// Returns the entries that were not copied. `make_target` is called only if `source` has an entry.
    pub fn run(
        source: &Path,
        make_target: impl FnOnce() -> io::Result<OpenFolder>,
    ) -> io::Result<Vec<ArtifactLoss>> {
        let mut copy = Self { bytes_left: MOST_BYTES, losses: Vec::new() };
        let from = OpenFolder::at(source)?;
        if !from.names()?.is_empty() {
            copy.copy_folder(&from, &make_target()?, Path::new(""))?;
        }
        Ok(copy.losses)
    }

    fn copy_folder(&mut self, from: &OpenFolder, to: &OpenFolder, path: &Path) -> io::Result<()> {
        for name in from.names()? {
            let path = path.join(&name);
            if let Err(cause) = self.copy_entry(from, to, &name, &path) {
                self.losses.push(ArtifactLoss::Entry { path: path.into(), cause: cause.to_string() });
            }
        }
        Ok(())
    }

    fn copy_entry(
        &mut self,
        from: &OpenFolder,
        to: &OpenFolder,
        name: &OsStr,
        path: &Path,
    ) -> io::Result<()> {
        match from.kind_of(name)? {
            FileType::Directory if path.iter().count() > MOST_DEPTH => {
                Err(io::Error::other("nested too deep"))
            }
            FileType::Directory => self.copy_folder(&from.folder(name)?, &to.create_folder(name)?, path),
            FileType::RegularFile => self.copy_file(from, to, name),
            FileType::Symlink => Err(io::Error::other("a symlink")),
            _ => Err(io::Error::other("no regular file")),
        }
    }

    fn copy_file(&mut self, from: &OpenFolder, to: &OpenFolder, name: &OsStr) -> io::Result<()> {
        let file = from.file(name)?;
        let found = file.metadata()?;
        if !found.is_file() {
            return Err(io::Error::other("no regular file"));
        }
        if found.nlink() != 1 {
            return Err(io::Error::other("a hard link"));
        }
        if found.len() > self.bytes_left {
            return Err(io::Error::other(format!("beyond {} GiB in all", MOST_BYTES >> 30)));
        }
        self.bytes_left -= found.len();
        let mut target = to.create_file(name, (found.mode() & 0o777) | 0o600)?;
        io::copy(&mut file.take(found.len()), &mut target).map(drop)
    }
}
