//! The record of what tests have left behind, so that a later run's tests may replace it.
//!
//! The record is one file for each user, since the temp folders belong to no project. It holds only fingerprints, of
//! each file's path and stamps, so a file that somebody has touched since is no longer found in it. Losing the record
//! does no harm: the leftovers then count as the user's.

use std::collections::HashSet;
use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::bounded::read_start;
use crate::base::clock::changed_at;
use crate::base::fingerprint::Fingerprint;
use crate::base::host::Host;
use crate::base::stored::create_ignored_folder;
use crate::sys::wait::Deadline;

/// The record keeps at least this many of the newest entries, and at most twice as many.
pub const MOST_LEFTOVERS: usize = 100_000;
const BYTES_KEPT: usize = MOST_LEFTOVERS * Fingerprint::BYTES;

pub fn record_of(host: &Host) -> Option<PathBuf> {
    Some(host.cache()?.join("leftovers"))
}

/// The fingerprint of a file that the observer saw a test make or change.
///
/// A folder keeps its fingerprint while entries come and go, since each of those is judged by itself.
pub fn as_left_by_a_test(path: &Path) -> Option<Fingerprint> {
    let file = path.symlink_metadata().ok()?;
    let stamps = if file.is_dir() { None } else { Some(stamps(&file)) };
    Some(Fingerprint::of((identity(path, &file), stamps)))
}

/// A second fingerprint for a project with a `before`, by which a leftover is known after `before` has rewritten it.
pub fn whatever_its_content(path: &Path) -> Option<Fingerprint> {
    Some(Fingerprint::of(identity(path, &path.symlink_metadata().ok()?)))
}

/// The fingerprint of an ignored entry that appeared while unobserved tests ran. The user may have made it as well, so
/// it opens nothing to a test. It only keeps the comparison from reporting the entry.
pub fn as_found_after_a_run(path: &Path) -> Option<Fingerprint> {
    let file = path.symlink_metadata().ok()?;
    Some(Fingerprint::of(("unobserved", identity(path, &file), stamps(&file))))
}

fn identity<'a>(path: &'a Path, file: &Metadata) -> impl std::hash::Hash + use<'a> {
    (path, file.ino(), file.created().ok())
}

fn stamps(file: &Metadata) -> impl std::hash::Hash + use<> {
    (file.len(), file.modified().ok(), changed_at(file))
}

/// A record that cannot be read is empty.
pub fn read(record: &Path) -> HashSet<Fingerprint> {
    let bytes = File::open(record).and_then(|file| {
        wait_briefly(|| file.try_lock_shared())?;
        read_start(file, 2 * BYTES_KEPT as u64)
    });
    let bytes = bytes.unwrap_or_default();
    let (entries, _) = bytes.as_chunks();
    entries.iter().copied().map(Fingerprint::from).collect()
}

pub fn add(record: &Path, new: &[Fingerprint]) {
    if !new.is_empty()
        && let Err(cause) = append(record, new)
    {
        tracing::debug!(%cause, "the tests' leftovers cannot be recorded");
    }
}

/// A run that was suspended while it held the lock must not hold up another. Without the record, tests may change less.
fn wait_briefly(try_lock: impl Fn() -> Result<(), TryLockError>) -> io::Result<()> {
    Deadline::after(Duration::from_secs(2)).wait_until(|| try_lock().is_ok())
}

fn append(record: &Path, new: &[Fingerprint]) -> io::Result<()> {
    create_ignored_folder(record.parent().unwrap_or(record))
        .map_err(|error| io::Error::other(error.message()))?;
    let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(record)?;
    wait_briefly(|| file.try_lock())?;
    let mut bytes: Vec<u8> = new.iter().flat_map(Fingerprint::bytes).collect();
    let length = file.metadata()?.len() as usize;
    // A full disk may have cut the last entry short.
    if length + bytes.len() > 2 * BYTES_KEPT || !length.is_multiple_of(Fingerprint::BYTES) {
        let mut old = read_start(&file, 2 * BYTES_KEPT as u64)?;
        old.truncate(old.len() - old.len() % Fingerprint::BYTES);
        old.append(&mut bytes);
        bytes = old.split_off(old.len().saturating_sub(BYTES_KEPT));
        file.set_len(0)?;
    }
    file.write_all(&bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_record_survives_a_cut_and_forgets_its_oldest_entries() {
        let cache = tempfile::tempdir().unwrap();
        let record = cache.path().join("leftovers");
        let [first, second, last] = [1, 2, 3].map(Fingerprint::of);
        add(&record, &[first]);
        File::options().append(true).open(&record).unwrap().write_all(b"cut").unwrap();
        add(&record, &[second]);
        assert_eq!(read(&record), HashSet::from([first, second]));

        add(&record, &vec![second; 2 * MOST_LEFTOVERS]);
        add(&record, &[last]);
        assert_eq!(read(&record), HashSet::from([second, last]));
    }
}
