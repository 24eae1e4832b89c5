//! A test's inputs: the paths that the observer saw it look at. `--cached` makes its records of these.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::base::bytecode::is_in_bytecode_cache;
use crate::base::fingerprint::Fingerprint;
use crate::base::node_caches::is_node_cache;
use crate::base::paths::AnyPath;
use crate::model::{Lookup, Uncacheable};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InputTrace {
    pub began: SystemTime,
    /// Each look-up, with what was there when the test first looked. No path leads through a link.
    pub lookups: BTreeMap<(AnyPath, Lookup), Sighting>,
    /// What the test changed outside its sandbox and the temp folders.
    pub written: BTreeSet<AnyPath>,
    /// Why the look-ups may not be all of the test's inputs.
    pub doubt: Option<Uncacheable>,
    /// The part of all this that came as the test tore down a process which other tests have shared.
    pub of_last_teardown: Option<Box<InputTrace>>,
}

/// What was at a path. A sighting shows cheaply whether the path has changed, and means nothing on another machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sighting {
    Absent,
    Present(Fingerprint),
}

impl Sighting {
    pub fn of(path: &Path, how: Lookup) -> Self {
        Self::with(&path.symlink_metadata(), path, how)
    }

    /// Like [`Self::of`], for a caller that has read the metadata already.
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

/// A fingerprint of a file's metadata, which any change of the file alters.
pub fn stamps(file: &Metadata) -> Fingerprint {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    Fingerprint::of((file.dev(), file.ino(), file.mode(), file.len(), times))
}

/// The sorted names in a folder, each with whether it is a folder, a file or a link.
///
/// `.git` gets no type, because it is a folder in one work tree and a file in another.
pub fn names_in(folder: &Path) -> Option<Vec<(OsString, Option<[bool; 3]>)>> {
    let mut names = Vec::new();
    for entry in folder.read_dir().ok()?.flatten() {
        let name = entry.file_name();
        if is_in_bytecode_cache(name.as_ref()) || is_node_cache(&entry.path()) {
            continue;
        }
        let kind = if name == ".git" { None } else { entry.file_type().ok() };
        names.push((name, kind.map(|kind| [kind.is_dir(), kind.is_file(), kind.is_symlink()])));
    }
    names.sort();
    Some(names)
}
