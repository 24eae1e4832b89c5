//! Stamps: enough of a file's metadata to tell that the file changed, without reading it.
//!
//! The guards compare stamps and not hashes, so that their cost does not grow with the size of the files.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::model::{FileChange, FileEvent, FileIdentity};

#[derive(Debug, Clone, Copy)]
struct Stamp {
    identity: FileIdentity,
    size: u64,
    modified: (i64, i64),
    mode_and_owners: (u32, u32, u32),
    /// Whether the file has hard links. A new link is no change of the file, so this is not compared.
    has_other_names: bool,
}

/// The stamps of some paths at one moment. `None` stands for a path with nothing at it.
#[derive(Debug, Default)]
pub struct Stamps(BTreeMap<PathBuf, Option<Stamp>>);

impl Stamp {
    fn of(file: &Metadata) -> Self {
        // A folder's own size and time follow its entries, which have stamps of their own.
        let (size, modified) =
            if file.is_dir() { (0, (0, 0)) } else { (file.len(), (file.mtime(), file.mtime_nsec())) };
        Self {
            identity: file.into(),
            size,
            modified,
            mode_and_owners: (file.mode(), file.uid(), file.gid()),
            has_other_names: !file.is_dir() && file.nlink() > 1,
        }
    }

    fn at(path: &Path) -> Option<Self> {
        Some(Self::of(&path.symlink_metadata().ok()?))
    }
}

impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
            && self.size == other.size
            && self.modified == other.modified
            && self.mode_and_owners == other.mode_and_owners
    }
}

impl Stamps {
    pub fn add(&mut self, path: PathBuf) {
        let stamp = Stamp::at(&path);
        self.0.insert(path, stamp);
    }

    /// Adds a file, or the files in a folder. Only a link at the top is followed, as dotfiles often are links.
    pub fn add_tree(&mut self, path: PathBuf) {
        if path.is_symlink()
            && let Ok(target) = path.canonicalize()
        {
            self.add(path);
            return self.add_tree(target);
        }
        let mut pending = vec![path];
        while let Some(path) = pending.pop() {
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => {
                    pending.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
                }
                Ok(found) => {
                    self.0.insert(path, Some(Stamp::of(&found)));
                }
                Err(_) => {}
            }
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    pub fn changes_until(&self, after: &Self) -> Vec<FileChange> {
        let new_paths = after.0.keys().filter(|path| !self.0.contains_key(*path));
        let mut changes = Vec::new();
        for path in self.0.keys().chain(new_paths) {
            let old = self.0.get(path);
            let new = after.0.get(path);
            if old != new {
                changes.push(describe_change(path, old.copied().flatten(), new.copied().flatten()));
            }
        }
        changes
    }
}

fn describe_change(path: &Path, old: Option<Stamp>, new: Option<Stamp>) -> FileChange {
    let present = new.or_else(|| Stamp::at(path));
    let (event, was_written) = match (old, new) {
        (Some(old), Some(new)) => (FileEvent::Changed, old.identity != new.identity || old.size < new.size),
        (None, Some(_)) => (FileEvent::Created, true),
        // The file is still there, but is no longer among the files to stamp.
        (_, None) if present.is_some() => (FileEvent::Changed, false),
        (_, None) => (FileEvent::Removed, true),
    };
    FileChange {
        path: path.into(),
        event,
        was_written,
        identity: present.map(|stamp| stamp.identity),
        has_other_names: old.iter().chain(&present).any(|stamp| stamp.has_other_names),
    }
}
