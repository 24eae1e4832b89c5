//! Fingerprints of what files hold.
//!
//! Within a run, a file is read again only when its stamps have changed, which are the parts of its metadata that a
//! write alters. A write through a mapping may alter none, so later runs read a file anew if it may be mapped so.
//!
//! Files outside the checkout are hashed too, since their stamps differ on every other machine.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::placeholders::without_checkout;
use super::record::KnownContents;
use crate::base::bounded::read_start;
use crate::base::clock::STAMP_LAG;
use crate::base::fingerprint::Fingerprint;
use crate::base::git_index;
use crate::confine::stamps;

/// The fingerprint of a smaller file is not stored, since reading the file again is quicker.
const WORTH_STORING: u64 = 64 << 10;
/// A larger file is never read.
const MOST_READ: u64 = 256 << 20;

/// Makes salted fingerprints, and remembers those of files.
pub struct FileContents {
    /// The top of the checkout.
    pub root: PathBuf,
    salt: Fingerprint,
    /// Maps the fingerprint of a file's stamps to that of its content.
    known: HashMap<Fingerprint, Fingerprint>,
    /// The large files that this run has read.
    pub to_store: KnownContents,
}

impl FileContents {
    pub fn new(root: &Path, salt: Fingerprint, stored: &KnownContents) -> Self {
        let known = stored.iter().map(|(stamps, (content, _))| (*stamps, *content)).collect();
        Self { root: root.to_owned(), salt, known, to_store: HashMap::new() }
    }

    /// A fingerprint that cannot be matched against guesses without the store's secret.
    pub fn salted(&self, value: impl Hash) -> Fingerprint {
        Fingerprint::of((self.salt, value))
    }

    /// A salted fingerprint that does not depend on where the checkout is, even if the text names it.
    pub fn of_text(&self, text: &[u8]) -> Fingerprint {
        self.salted(without_checkout(text, &self.root))
    }

    /// The fingerprint of a regular file's content. `file` is its metadata.
    pub fn of(&mut self, path: &Path, file: &Metadata) -> Fingerprint {
        let of_stamps = self.salted((&self.root, stamps(file)));
        let now = SystemTime::now();
        if let Some(content) = self.known.get(&of_stamps) {
            return *content;
        }
        let content = match self.read(path, file) {
            Some(content) => content,
            None if may_change_unstamped(path, file) => Self::unknown(),
            None => of_stamps,
        };
        // The stamps stand for this content only if no write can have gone unnoticed, before or during the reading.
        if is_settled(file, now) && path.metadata().is_ok_and(|after| stamps(&after) == stamps(file)) {
            self.known.insert(of_stamps, content);
            if file.len() >= WORTH_STORING && !may_change_unstamped(path, file) {
                self.to_store.insert(of_stamps, (content, now));
            }
        }
        content
    }

    /// A fingerprint that no later run will match.
    pub fn unknown() -> Fingerprint {
        Fingerprint::of(fastrand::u128(..))
    }

    /// Of git's index, only what it stages counts. Returns `None` for a file that is too large or unreadable.
    fn read(&self, path: &Path, file: &Metadata) -> Option<Fingerprint> {
        if git_index::is_index(path)
            && let Some(staged) = git_index::staged(path)
        {
            return Some(self.salted(staged));
        }
        if file.len() > MOST_READ {
            return None;
        }
        Some(self.of_text(&std::fs::read(path).ok()?))
    }
}

/// Whether a test can read the file, and a program may be writing it through a mapping, as databases do. Compiled code
/// and read-only files are replaced whole.
fn may_change_unstamped(path: &Path, file: &Metadata) -> bool {
    const COMPILED_CODE: [&[u8]; 2] = [b"\x7fELF", b"!<ar"];
    if file.permissions().readonly() {
        return false;
    }
    let start = File::open(path).and_then(|file| read_start(file, 4));
    start.is_ok_and(|start| !COMPILED_CODE.contains(&&*start))
}

/// Whether any change from `time` on must show in the file's stamps, which come from a clock that moves in steps.
pub fn is_settled(file: &Metadata, time: SystemTime) -> bool {
    // A time without nanoseconds suggests a file system that counts in whole seconds, or in twos.
    let step = if file.ctime_nsec() == 0 { Duration::from_secs(2) } else { STAMP_LAG };
    UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32) + step < time
}
