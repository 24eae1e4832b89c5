//! Rebuilds a folder of the developer's elsewhere, so that nothing in it leads back into a work tree.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use rayon::prelude::*;

use super::relocation::{Relocation, link_target};
use crate::base::error::{Context, Result};
use crate::base::paths::entries_of;
use crate::sys::signals;

/// What stands for one file in the mirror.
pub enum MirrorEntry {
    /// A symlink to the original.
    Link,
    Copy,
    /// A file with this text, and the original's mode.
    Write(String),
    Omit,
}

/// Folders are always made anew, so that what a test writes beside a file stays out of the original. A symlink
/// becomes one with a relocated target.
pub struct Mirror<'a> {
    pub relocation: &'a Relocation,
    /// Decides on each file. For a folder or a symlink, only the answer `Omit` has an effect.
    pub choose: &'a (dyn Fn(&Path) -> MirrorEntry + Sync),
}

impl Mirror<'_> {
    pub fn make(&self, from: &Path, to: &Path) -> Result<()> {
        self.make_with_parents(from, to)
            .context(|| format!("cannot bring {} into the commit's checkout", from.display()))
    }

    /// Like [`Self::make`], but only for what `to` lacks, so that no file of the commit is replaced.
    pub fn make_missing(&self, from: &Path, to: &Path) -> Result<()> {
        let Ok(original) = from.symlink_metadata() else { return Ok(()) };
        let Ok(existing) = to.symlink_metadata() else { return self.make(from, to) };
        if original.is_dir() && existing.is_dir() {
            for entry in entries_of(from) {
                self.make_missing(&entry, &to.join(entry.file_name().unwrap_or_default()))?;
            }
        }
        Ok(())
    }

    fn make_with_parents(&self, from: &Path, to: &Path) -> io::Result<()> {
        let kind = from.symlink_metadata()?.file_type();
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        self.make_entry(from, kind, to)
    }

    fn make_entry(&self, from: &Path, kind: fs::FileType, to: &Path) -> io::Result<()> {
        if signals::interruption().is_some() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        match (self.choose)(from) {
            MirrorEntry::Omit => Ok(()),
            _ if kind.is_symlink() => self.make_symlink(from, to),
            _ if kind.is_dir() => self.make_folder(from, to),
            // Sockets, pipes and devices are left out.
            _ if !kind.is_file() => Ok(()),
            MirrorEntry::Write(text) => {
                fs::write(to, text)?;
                fs::set_permissions(to, from.metadata()?.permissions())
            }
            // A file in /tmp is copied, as a test's private /tmp may hide the original.
            MirrorEntry::Link if !from.starts_with("/tmp") => symlink(from, to),
            MirrorEntry::Link | MirrorEntry::Copy => fs::copy(from, to).map(drop),
        }
    }

    fn make_symlink(&self, from: &Path, to: &Path) -> io::Result<()> {
        let target = link_target(from).ok_or(io::ErrorKind::NotFound)?;
        symlink(self.relocation.of(&target).unwrap_or(target), to)
    }

    fn make_folder(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::create_dir_all(to)?;
        let entries = from.read_dir()?.collect::<io::Result<Vec<_>>>()?;
        entries.par_iter().try_for_each(|entry| {
            self.make_entry(&entry.path(), entry.file_type()?, &to.join(entry.file_name()))
        })
    }
}
