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
    Copy,
    /// Like `Copy`, and a symlink that leads out of the work trees gives way to a copy of what it leads to.
    CopyBehindLinks,
    /// A file with this text, and the original's mode.
    Write(String),
    Omit,
}

/// Files are copied and never linked, since `before` and builds write there with no guard. A symlink becomes one with a
/// relocated target.
pub struct Mirror<'a> {
    pub relocation: &'a Relocation,
    /// Decides on each file. `Write` has no effect on a folder or a symlink.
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
            MirrorEntry::CopyBehindLinks if kind.is_symlink() && self.leads_elsewhere(from) => {
                let real = from.canonicalize()?;
                self.make_entry(&real, real.metadata()?.file_type(), to)
            }
            _ if kind.is_symlink() => self.make_symlink(from, to),
            _ if kind.is_dir() => self.make_folder(from, to),
            // Sockets, pipes and devices are left out.
            _ if !kind.is_file() => Ok(()),
            MirrorEntry::Write(text) => {
                fs::write(to, text)?;
                fs::set_permissions(to, from.metadata()?.permissions())
            }
            MirrorEntry::Copy | MirrorEntry::CopyBehindLinks => copy_file(from, to),
        }
    }

    /// Whether a link leads to something outside the work trees, other than a folder that holds the link.
    fn leads_elsewhere(&self, link: &Path) -> bool {
        self.relocation.of_link(link).is_none()
            && link.canonicalize().is_ok_and(|real| !link.starts_with(real))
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

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    // Python knows by this time that its bytecode still holds. Any other file is new, so that no build passes it over.
    if from.extension().is_some_and(|extension| extension == "py") {
        fs::File::open(to)?.set_modified(from.metadata()?.modified()?)?;
    }
    Ok(())
}
