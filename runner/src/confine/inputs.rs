//! What a test looked at, as the observer tells it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::base::bytecode::is_bytecode_cache;
use crate::base::fingerprint::Fingerprint;
use crate::base::paths::AnyPath;
use crate::model::{Lookup, Uncacheable};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InputTrace {
    pub began: SystemTime,
    /// No path leads through a link. Each has what was there when the test first looked.
    pub lookups: BTreeMap<(AnyPath, Lookup), Sighting>,
    /// What it changed outside its sandbox and the temp folders.
    pub written: BTreeSet<AnyPath>,
    /// Why these may not be all of its inputs.
    pub doubt: Option<Uncacheable>,
}

/// Shows cheaply whether a path is still as it was. It means nothing on another machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sighting {
    Absent,
    Present(Fingerprint),
}

impl Sighting {
    pub fn of(path: &Path, how: Lookup) -> Self {
        Self::with(&path.symlink_metadata(), path, how)
    }

    pub fn with(found: &io::Result<Metadata>, path: &Path, how: Lookup) -> Self {
        match found {
            Err(_) => Self::Absent,
            // A folder's times move with every file that comes and goes.
            Ok(folder) if folder.is_dir() => {
                let names = (how == Lookup::List).then(|| names_in(path));
                Self::Present(Fingerprint::of((folder.mode(), names)))
            }
            Ok(file) => Self::Present(stamps(file)),
        }
    }
}

pub fn stamps(file: &Metadata) -> Fingerprint {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    Fingerprint::of((file.dev(), file.ino(), file.mode(), file.len(), times))
}

/// Sorted, each with whether it is a folder, a file or a link. `.git` has no type, as work trees differ in that.
pub fn names_in(folder: &Path) -> Option<Vec<(OsString, Option<[bool; 3]>)>> {
    let entries = folder.read_dir().ok()?.flatten().map(|entry| {
        let kind = if entry.file_name() == ".git" { None } else { entry.file_type().ok() };
        (entry.file_name(), kind.map(|it| [it.is_dir(), it.is_file(), it.is_symlink()]))
    });
    let mut names = Vec::from_iter(entries.filter(|(name, _)| !is_bytecode_cache(name.as_ref())));
    names.sort();
    Some(names)
}
