//! Tells which files under some folders differ from how they once were. It reads few of them to do so.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::base::clock::{changed_at, earliest_new_stamp};
use crate::base::paths::lies_in;

/// What is known of each entry, by its path.
pub type FileStamps = HashMap<PathBuf, FileStamp>;

/// The entries that differ, as they are now. `None` is for one that has gone.
pub type StampChanges = Vec<(PathBuf, Option<FileStamp>)>;

#[derive(Debug, Clone)]
pub struct FileStamp {
    /// The device, the inode and the mode.
    identity: (u64, u64, u32),
    /// The size and the time of the last change. A folder has none, since a file that came and went leaves no trace.
    version: Option<(u64, SystemTime)>,
    /// The hash of a file that changed so lately that a further change might not move its time.
    content: Option<blake3::Hash>,
    /// For a folder: a time of its last change at which it was seen to have no unknown entry.
    complete_at: Option<SystemTime>,
}

impl FileStamp {
    fn new(path: &Path, found: &Metadata) -> Self {
        let is_recent = found.is_file() && changed_at(found) >= earliest_new_stamp();
        Self { content: if is_recent { hash(path) } else { None }, ..Self::without_content(found) }
    }

    fn without_content(found: &Metadata) -> Self {
        let version = if found.is_dir() { None } else { Some((found.len(), changed_at(found))) };
        Self { identity: (found.dev(), found.ino(), found.mode()), version, content: None, complete_at: None }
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
pub fn changes(known: &mut FileStamps, tops: &[PathBuf], left_out: &[PathBuf]) -> StampChanges {
    let mut changed = Vec::new();
    let mut to_list = Vec::new();
    // A sandbox may lie in a part of `/tmp` that is left out.
    let holds_no_top = |folder: &Path| !tops.iter().any(|top| lies_in(top, folder));
    for (path, stamp) in known.iter_mut() {
        if left_out.iter().any(|folder| lies_in(path, folder) && holds_no_top(folder)) {
            continue;
        }
        let found = path.symlink_metadata().ok();
        if let Some(folder) =
            found.as_ref().filter(|found| found.is_dir() && stamp.complete_at != Some(changed_at(found)))
        {
            to_list.push((path.clone(), changed_at(folder)));
        }
        if !found.as_ref().is_some_and(|found| stamp.still_holds(path, found)) {
            changed.push((path.clone(), found.map(|found| FileStamp::new(path, &found))));
        }
    }

    let mut new = Vec::from_iter(tops.iter().filter(|top| !known.contains_key(*top)).cloned());
    for (folder, time) in to_list {
        let has_settled = time < earliest_new_stamp();
        let count = new.len();
        new.extend(entries_of(&folder).filter(|path| !known.contains_key(path) && !left_out.contains(path)));
        if has_settled
            && new.len() == count
            && let Some(stamp) = known.get_mut(&folder)
        {
            stamp.complete_at = Some(time);
        }
    }
    while let Some(path) = new.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        if found.is_dir() {
            new.extend(entries_of(&path).filter(|path| !left_out.contains(path)));
        }
        let stamp = FileStamp::new(&path, &found);
        changed.push((path, Some(stamp)));
    }
    changed
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Makes `stamps` say what [`changes`] has found.
pub fn apply(changes: &StampChanges, stamps: &mut FileStamps) {
    for (path, stamp) in changes {
        match stamp {
            Some(stamp) => stamps.insert(path.clone(), stamp.clone()),
            None => stamps.remove(path),
        };
    }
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
            let mut known = FileStamps::new();
            apply(&changes(&mut known, &tops, &[]), &mut known);
            // Folders whose times have settled are listed once, and then only after a change.
            std::thread::sleep(crate::base::clock::STAMP_LAG * 2);
            assert!(changes(&mut known, &tops, &[]).is_empty());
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
