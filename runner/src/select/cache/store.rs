//! The files that hold the records: one for each project, and one secret that salts all their fingerprints.
//!
//! A file that is missing, damaged or made with another secret counts as empty, which only makes tests run. Loading
//! takes no lock, since a file is replaced atomically. Saving takes one, and adds to what is in the file by then.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::packed::PackedRecords;
use super::record::Records;
use crate::base::atomic;
use crate::base::error::{Context, Result};
use crate::base::fingerprint::Fingerprint;
use crate::base::paths::entries_of;
use crate::base::stored::create_ignored_folder;
use crate::sys::locks;

/// The version is part of each file's name, so that two releases leave each other's files alone.
const VERSION: u32 = 1;
/// A test may depend on the date, which no record holds, so a pass counts only for this long.
const EXPIRY: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const MOST_BYTES_IN_FILE: u64 = 64 << 20;
const MOST_BYTES_IN_FOLDER: u64 = 256 << 20;
pub const FOLDER: &str = "inputs";
const SECRET: &str = "secret";
const LOCK: &str = "lock";

pub struct RecordStore {
    folder: PathBuf,
    file: PathBuf,
    /// A new secret is written only together with the first records.
    secret: Vec<u8>,
    most_bytes: u64,
}

impl RecordStore {
    /// The store of one project in the user's `cache` folder. Nothing is written yet.
    pub fn at(cache: &Path, project: &str) -> Result<Self> {
        let folder = cache.join(FOLDER);
        let secret = match read(&folder.join(SECRET)) {
            Some(secret) => secret,
            None => new_secret().context(|| "cannot make a secret")?,
        };
        let file = folder.join(format!("{project}.v{VERSION}"));
        Ok(Self { folder, file, secret, most_bytes: MOST_BYTES_IN_FILE })
    }

    pub fn salt(&self) -> Fingerprint {
        Fingerprint::of(&self.secret)
    }

    /// The records that have not expired.
    pub fn load(&self) -> Records {
        let mut records = read(&self.file).and_then(|bytes| self.decode(&bytes)).unwrap_or_default();
        let now = SystemTime::now();
        records.retain(|at| now.duration_since(at).is_ok_and(|age| age < EXPIRY));
        records
    }

    /// Stores `new` in place of the same tests' histories, beside what other runs have stored meanwhile.
    pub fn save(&self, new: Records) -> Result<()> {
        let saved = self.add_to_file(new);
        if saved.is_err() {
            // The old file may hold a record that this run has disproved.
            let _ = fs::remove_file(&self.file);
        }
        saved
    }

    pub fn make_folder(&self) -> Result<()> {
        create_ignored_folder(self.folder.parent().unwrap_or(&self.folder))?;
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        made.context(|| format!("cannot write in {}", self.folder.display()))
    }

    fn add_to_file(&self, new: Records) -> Result<()> {
        self.make_folder()?;
        let _lock = locks::exclusive(&self.folder.join(LOCK), "waiting for another run to save its records")?;
        match read(&self.folder.join(SECRET)) {
            None => atomic::write(&self.folder.join(SECRET), &self.secret)?,
            // Another run has stored its secret first, and records that were salted with ours would never match.
            Some(secret) if secret != self.secret => return Ok(()),
            Some(_) => {}
        }
        let mut records = self.load();
        records.tests.extend(new.tests);
        records.contents.extend(new.contents);
        for (test, reads) in new.reads {
            records.reads.entry(test).or_default().extend(reads);
        }
        let bytes = self.encode_within_limit(records).context(|| "cannot encode the records")?;
        atomic::write(&self.file, &bytes)?;
        prune(&self.folder, MOST_BYTES_IN_FOLDER);
        Ok(())
    }

    /// Drops the older half of the records for as long as the file would be too large.
    fn encode_within_limit(&self, mut records: Records) -> postcard::Result<Vec<u8>> {
        loop {
            let bytes = self.encode(&records)?;
            match records.median_time() {
                Some(median) if bytes.len() as u64 > self.most_bytes => records.retain(|at| at > median),
                _ => return Ok(bytes),
            }
        }
    }

    fn encode(&self, records: &Records) -> postcard::Result<Vec<u8>> {
        let body = postcard::to_stdvec(&PackedRecords::pack(records))?;
        Ok([postcard::to_stdvec(&self.checksum(&body))?, body].concat())
    }

    fn decode(&self, bytes: &[u8]) -> Option<Records> {
        let (checksum, body) = postcard::take_from_bytes::<Fingerprint>(bytes).ok()?;
        if checksum != self.checksum(body) {
            tracing::debug!(file = ?self.file, "the records are damaged, or were made with another secret");
            return None;
        }
        postcard::from_bytes::<PackedRecords>(body).ok()?.unpack()
    }

    fn checksum(&self, body: &[u8]) -> Fingerprint {
        Fingerprint::of((VERSION, &self.secret, body))
    }
}

fn new_secret() -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; 32];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Reads a regular file that is neither empty nor too large.
fn read(path: &Path) -> Option<Vec<u8>> {
    let file = path.metadata().ok()?;
    if !file.is_file() || !(1..=MOST_BYTES_IN_FILE).contains(&file.len()) {
        return None;
    }
    fs::read(path).ok()
}

/// Removes the files that have expired, and the oldest of the rest until the folder is small enough. Those are other
/// projects' records, and the temporary files of runs that were killed.
fn prune(folder: &Path, most_bytes: u64) {
    let mut files = Vec::new();
    for path in entries_of(folder) {
        if path.ends_with(SECRET) || path.ends_with(LOCK) {
            continue;
        }
        let Ok(file) = path.symlink_metadata() else { continue };
        let Ok(modified) = file.modified() else { continue };
        files.push((modified.elapsed().unwrap_or_default(), file.len(), path));
    }
    files.sort();
    let mut total = 0;
    for (age, length, path) in files {
        total += length;
        if age > EXPIRY || total > most_bytes {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::model::Lookup;
    use crate::select::cache::record::{FamilyKey, PassRecord, StoredInput, TestHistory, TestKey};
    use crate::select::cache::shared::SharedValue;

    const DAY: u64 = 24 * 60 * 60;

    /// A test for each age in seconds, which is its name too.
    fn aged(ages: impl IntoIterator<Item = u64>) -> Records {
        let test = |age: u64| {
            let name = Fingerprint::of(age);
            let input =
                StoredInput { path: format!("/{age}").as_str().into(), how: Lookup::Read, state: name };
            let pass = PassRecord {
                at: SystemTime::now() - Duration::from_secs(age),
                key: SharedValue::new(FamilyKey { parts: Default::default(), checkout_parent: "/".into() }),
                own_key: TestKey { command: name, loaded: None },
                inputs: vec![SharedValue::new(vec![SharedValue::new(input)])],
            };
            (name, TestHistory { passes: vec![pass], obstacle: None })
        };
        Records { tests: ages.into_iter().map(test).collect(), ..Records::default() }
    }

    fn has(store: &RecordStore, age: u64) -> bool {
        store.load().tests.contains_key(&Fingerprint::of(age))
    }

    #[test]
    fn runs_add_to_each_other_and_records_expire() {
        let cache = tempfile::tempdir().unwrap();
        let open = || RecordStore::at(cache.path(), "app").unwrap();
        let (first, rival, records) = (open(), open(), aged([1, 6 * DAY]));
        first.save(records.clone()).unwrap();
        rival.save(aged([2])).unwrap();
        assert_eq!(open().load(), records);
        open().save(aged([3, 8 * DAY])).unwrap();
        assert_eq!([1, 2, 3, 8 * DAY].map(|age| has(&first, age)), [true, false, true, false]);
    }

    #[test]
    fn any_damage_leaves_no_record() {
        let cache = tempfile::tempdir().unwrap();
        let store = RecordStore::at(cache.path(), "app").unwrap();
        store.save(aged([1])).unwrap();
        let whole = fs::read(&store.file).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &whole[..at]] {
                fs::write(&store.file, damaged).unwrap();
                assert_eq!(store.load(), Records::default(), "at {at}");
            }
        }
        store.save(aged([2])).unwrap();
        assert!(has(&store, 2));
    }

    #[test]
    fn the_oldest_give_way_to_the_bounds() {
        let cache = tempfile::tempdir().unwrap();
        let store = RecordStore { most_bytes: 2000, ..RecordStore::at(cache.path(), "app").unwrap() };
        store.save(aged(1..=100)).unwrap();
        assert!(store.file.metadata().unwrap().len() <= 2000 && has(&store, 1) && !has(&store, 100));

        let others = [("recent", 1, 10), ("large", 2, 5000), ("expired", 8 * DAY, 0)];
        for most_bytes in [u64::MAX, 3000] {
            for (name, age, length) in others {
                let file = File::create(store.folder.join(name)).unwrap();
                file.set_len(length).unwrap();
                file.set_modified(SystemTime::now() - Duration::from_secs(age * 60)).unwrap();
            }
            prune(&store.folder, most_bytes);
            assert_eq!(
                others.map(|(name, ..)| store.folder.join(name).exists()),
                [true, most_bytes > 3000, false]
            );
        }
        assert!(has(&RecordStore::at(cache.path(), "app").unwrap(), 1));
    }
}
