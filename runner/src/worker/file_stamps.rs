//! Tells which files under some folders differ from how they once were. It reads few of them to do so.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::base::clock::{changed_at, earliest_new_stamp};
use crate::base::paths::lies_in;

/// What is known of each entry, by its path.
pub type FileStamps = HashMap<PathBuf, FileStamp>;

/// The entries that differ. `None` is for one that has gone.
pub type ChangedFiles = Vec<(PathBuf, Option<Metadata>)>;

#[derive(Debug, Clone)]
pub struct FileStamp {
    /// The device, the inode and the mode.
    identity: (u64, u64, u32),
    /// The size and the time of the last change. A folder has none, since a file that came and went leaves no trace.
    version: Option<(u64, SystemTime)>,
    /// The hash of a file that changed so lately that a further change might not move its time.
    content: Option<blake3::Hash>,
}

impl FileStamp {
    pub fn new(path: &Path, found: &Metadata) -> Self {
        let is_recent = found.is_file() && changed_at(found) >= earliest_new_stamp();
        Self { content: if is_recent { hash(path) } else { None }, ..Self::without_content(found) }
    }

    fn without_content(found: &Metadata) -> Self {
        let version = if found.is_dir() { None } else { Some((found.len(), changed_at(found))) };
        Self { identity: (found.dev(), found.ino(), found.mode()), version, content: None }
    }

    fn still_holds(&mut self, path: &Path, found: &Metadata) -> bool {
        let now = Self::without_content(found);
        if (now.identity, now.version) != (self.identity, self.version) {
            return false;
        }
        let has_settled = changed_at(found) < earliest_new_stamp();
        if self.content.is_some() && self.content != hash(path) {
            return false;
        }
        if has_settled {
            self.content = None;
        }
        true
    }
}

fn hash(path: &Path) -> Option<blake3::Hash> {
    Some(blake3::Hasher::new().update_reader(File::open(path).ok()?).ok()?.finalize())
}

/// What differs from `known` in the `tops` and under them, apart from the paths in `left_out`. It follows no link.
pub fn changes(known: &mut FileStamps, tops: &[PathBuf], left_out: &[PathBuf]) -> ChangedFiles {
    let mut changed = Vec::new();
    let mut seen = HashSet::new();
    let mut unread = tops.to_vec();
    while let Some(path) = unread.pop() {
        if left_out.contains(&path) {
            continue;
        }
        let Ok(found) = path.symlink_metadata() else { continue };
        if found.is_dir() {
            unread.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
        if !known.get_mut(&path).is_some_and(|stamp| stamp.still_holds(&path, &found)) {
            changed.push((path.clone(), Some(found)));
        }
        seen.insert(path);
    }
    for path in known.keys() {
        let is_left_out = || {
            left_out
                .iter()
                .any(|folder| lies_in(path, folder) && !tops.iter().any(|top| lies_in(top, folder)))
        };
        if !seen.contains(path) && !is_left_out() {
            changed.push((path.clone(), None));
        }
    }
    changed
}

/// The stamps of all that [`changes`] would look at.
pub fn stamps_of(tops: &[PathBuf], left_out: &[PathBuf]) -> FileStamps {
    let mut stamps = FileStamps::new();
    for (path, found) in changes(&mut FileStamps::new(), tops, left_out) {
        stamps.extend(found.map(|found| (path.clone(), FileStamp::new(&path, &found))));
    }
    stamps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_left_otherwise_counts_as_a_change() {
        for (line, expected) in [
            ("touch folder/new && rm folder/new", &[][..]),
            ("cat folder/file && touch own/new && rm own/file", &[]),
            ("touch folder/new", &["folder/new"]),
            ("rm folder/file", &["folder/file"]),
            ("printf b > folder/file", &["folder/file"]),
            ("chmod 701 folder", &["folder"]),
            ("ln -s / link", &["link"]),
        ] {
            let scratch = tempfile::tempdir().unwrap();
            let top = scratch.path();
            let shell = |line| duct::cmd!("sh", "-c", line).dir(top).read().unwrap();
            shell("mkdir folder own && printf a | tee folder/file own/file");
            let tops = [top.to_owned()];
            let mut known = stamps_of(&tops, &[]);
            shell(line);
            let changed = changes(&mut known, &tops, &[top.join("own")]);
            let paths = Vec::from_iter(changed.iter().map(|(path, _)| path.strip_prefix(top).unwrap()));
            assert_eq!(paths, expected, "{line}");
        }
    }

    #[test]
    fn a_change_within_the_clocks_tick_shows_by_the_content() {
        let scratch = tempfile::tempdir().unwrap();
        let file = scratch.path().join("file");
        std::fs::write(&file, "a").unwrap();
        let found = file.metadata().unwrap();
        let mut stamp = FileStamp { content: hash(&file), ..FileStamp::without_content(&found) };
        std::fs::write(&file, "b").unwrap();
        assert!(!stamp.still_holds(&file, &found));
    }
}
