//! Rebuilds a folder of the developer's elsewhere, so that nothing in it leads back into a work tree.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::Path;

use rayon::prelude::*;

use super::relocation::{Relocation, link_target};
use crate::base::error::{Context, Result};
use crate::sys::signals;

/// Scripts and start-up files are far shorter.
const LONGEST_TEXT: u64 = 1 << 20;

pub enum MirrorEntry {
    /// Folders are always made anew, so that what is written beside a file stays out of the original.
    Link,
    Copy,
    Write(String),
    Omit,
}

pub struct Mirror<'a> {
    pub relocation: &'a Relocation,
    /// Decides on each file. Of a folder or a symlink it can only say `Omit`.
    pub choose: &'a (dyn Fn(&Path) -> MirrorEntry + Sync),
}

impl Mirror<'_> {
    pub fn make(&self, from: &Path, to: &Path) -> Result<()> {
        let made = from.symlink_metadata().and_then(|original| {
            fs::create_dir_all(to.parent().unwrap_or(to))?;
            self.entry(from, original.file_type(), to)
        });
        made.context(|| format!("cannot bring {} into the commit's checkout", from.display()))
    }

    fn entry(&self, from: &Path, kind: fs::FileType, to: &Path) -> io::Result<()> {
        if signals::interruption().is_some() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        match (self.choose)(from) {
            MirrorEntry::Omit => Ok(()),
            _ if kind.is_symlink() => {
                let target = link_target(from).ok_or(io::ErrorKind::NotFound)?;
                symlink(self.relocation.of(&target).unwrap_or(target), to)
            }
            _ if kind.is_dir() => {
                fs::create_dir_all(to)?;
                let entries = from.read_dir()?.collect::<io::Result<Vec<_>>>()?;
                entries
                    .par_iter()
                    .try_for_each(|it| self.entry(&it.path(), it.file_type()?, &to.join(it.file_name())))
            }
            _ if !kind.is_file() => Ok(()),
            MirrorEntry::Write(text) => {
                fs::write(to, text)?;
                fs::set_permissions(to, from.metadata()?.permissions())
            }
            // A test's private /tmp may hide the original.
            MirrorEntry::Link if !from.starts_with("/tmp") => symlink(from, to),
            MirrorEntry::Link | MirrorEntry::Copy => fs::copy(from, to).map(drop),
        }
    }
}

/// The text of a small regular file.
pub fn short_text(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|file| file.is_file() && file.len() <= LONGEST_TEXT)?;
    fs::read_to_string(file).ok()
}

/// The text of a file that starts with `#!`.
pub fn script_text(file: &Path) -> Option<String> {
    let mut start = [0; 2];
    let is_script = file.is_file()
        && File::open(file).and_then(|mut it| it.read_exact(&mut start)).is_ok()
        && start == *b"#!";
    if is_script { short_text(file) } else { None }
}

pub fn entries(folder: &Path) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
