//! What a file looks like from outside: enough to tell that it changed, without reading it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    access: (u32, u32, u32),
}

/// `None` stands for a path with nothing at it.
#[derive(Debug, Default)]
pub struct Stamps(BTreeMap<PathBuf, Option<Stamp>>);

pub struct Difference {
    pub path: PathBuf,
    /// As in "PATH ...".
    pub what: &'static str,
    /// It took more than a change of mode, owner or times.
    pub was_written: bool,
}

impl Stamp {
    fn of(file: &std::fs::Metadata) -> Self {
        // A folder's own size and time follow its entries, which have stamps of their own.
        let (size, modified) =
            if file.is_dir() { (0, (0, 0)) } else { (file.len(), (file.mtime(), file.mtime_nsec())) };
        Self { inode: file.ino(), size, modified, access: (file.mode(), file.uid(), file.gid()) }
    }
}

impl Stamps {
    pub fn add(&mut self, path: PathBuf) {
        let stamp = path.symlink_metadata().ok().map(|file| Stamp::of(&file));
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
        let mut ahead = vec![path];
        while let Some(path) = ahead.pop() {
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => {
                    ahead.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
                }
                Ok(found) => drop(self.0.insert(path, Some(Stamp::of(&found)))),
                Err(_) => {}
            }
        }
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub fn differences(&self, after: &Self) -> Vec<Difference> {
        let new = after.0.keys().filter(|path| !self.has(path));
        let differences = self.0.keys().chain(new).filter_map(|path| {
            let (what, was_written) = match (self.0.get(path), after.0.get(path)) {
                (old, new) if old == new => return None,
                (Some(Some(old)), Some(Some(new))) => {
                    ("was changed", old.inode != new.inode || old.size < new.size)
                }
                (_, Some(Some(_))) => ("was created", true),
                _ if path.symlink_metadata().is_ok() => ("was changed", false),
                _ => ("was removed", true),
            };
            Some(Difference { path: path.clone(), what, was_written })
        });
        differences.collect()
    }
}
