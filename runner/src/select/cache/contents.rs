//! Fingerprints of what files hold. A file is read again only when its stamps have changed.

use std::collections::HashMap;
use std::fs::Metadata;
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::places::without_checkout;
use crate::base::clock::STAMP_LAG;
use crate::base::fingerprint::Fingerprint;
use crate::base::git_index;
use crate::confine::stamps;

/// A smaller file is read sooner than its entry would be.
const WORTH_STORING: u64 = 64 << 10;
/// The stamps of a larger one stand for its content.
const MOST_READ: u64 = 256 << 20;

pub struct FileContents {
    pub root: PathBuf,
    salt: Fingerprint,
    known: HashMap<Fingerprint, Fingerprint>,
    pub to_store: HashMap<Fingerprint, (Fingerprint, SystemTime)>,
}

impl FileContents {
    pub fn new(
        root: &Path,
        salt: Fingerprint,
        stored: &HashMap<Fingerprint, (Fingerprint, SystemTime)>,
    ) -> Self {
        let known = stored.iter().map(|(stamps, (content, _))| (*stamps, *content)).collect();
        Self { root: root.to_owned(), salt, known, to_store: HashMap::new() }
    }

    pub fn salted(&self, value: impl Hash) -> Fingerprint {
        Fingerprint::of((self.salt, value))
    }

    pub fn of_text(&self, text: &[u8]) -> Fingerprint {
        self.salted(without_checkout(text, &self.root))
    }

    pub fn of(&mut self, path: &Path, file: &Metadata) -> Fingerprint {
        let (key, now) = (self.salted((stamps(file), &self.root)), SystemTime::now());
        if let Some(content) = self.known.get(&key) {
            return *content;
        }
        let staged = git_index::is_index(path).then(|| git_index::staged(path)).flatten();
        let read = || (file.len() <= MOST_READ).then(|| std::fs::read(path).ok())?;
        let content =
            staged.map(|it| self.salted(it)).or_else(|| Some(self.of_text(&read()?))).unwrap_or(key);
        if is_settled(file, now) && path.metadata().is_ok_and(|after| stamps(&after) == stamps(file)) {
            self.known.insert(key, content);
            self.to_store.extend((file.len() >= WORTH_STORING).then_some((key, (content, now))));
        }
        content
    }
}

/// Whether any change from `time` on must show in the file's stamps, which come from a clock that moves in steps.
pub fn is_settled(file: &Metadata, time: SystemTime) -> bool {
    let step = if file.ctime_nsec() == 0 { Duration::from_secs(2) } else { STAMP_LAG };
    UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32) + step < time
}
