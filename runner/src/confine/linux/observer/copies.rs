//! Copies of the guarded files that a test opens for both reading and writing, as SQLite opens every file.
//!
//! Most such opens only read, so blocking them would fail correct tests. The test gets a copy in its sandbox instead.
//! If the copy has changed when the test ends, that is reported as a blocked write.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::model::CommandLine;

const LARGEST: u64 = 256 << 20;
/// SQLite makes a log and the log's index beside a database even to read it. Changes go to the log.
const LOG: &str = "-wal";
const LOG_INDEX: &str = "-shm";

/// One test's copies, by the path of each original.
#[derive(Default)]
pub struct Copies(HashMap<PathBuf, FileCopy>);

struct FileCopy {
    /// The copy's path in the sandbox. Keeping a descriptor for each copy would run into `ulimit -n`.
    place: PathBuf,
    digest: u64,
    opened_by: CommandLine,
}

impl Copies {
    /// Opens the one copy of this file anew, so that each caller has its own position and locks.
    pub fn open(
        &mut self,
        path: &Path,
        sandbox: &Path,
        opened_by: impl FnOnce() -> CommandLine,
    ) -> io::Result<File> {
        if !self.0.contains_key(path) {
            let (mut file, place) = tempfile::Builder::new().prefix("copy.").tempfile_in(sandbox)?.keep()?;
            match path.metadata() {
                Ok(found) if found.is_file() && found.len() <= LARGEST => {
                    io::copy(&mut File::open(path)?, &mut file)?;
                    switch_on_log(&file)?;
                }
                Err(_) if self.is_companion(path) => {}
                _ => return Err(io::ErrorKind::Unsupported.into()),
            }
            self.0
                .insert(path.to_owned(), FileCopy { digest: digest(&place)?, place, opened_by: opened_by() });
        }
        File::options().read(true).write(true).open(&self.0[path].place)
    }

    /// Whether this is the log or the log's index of a copied file, and so must not reach the disk either.
    pub fn is_companion(&self, path: &Path) -> bool {
        !self.0.is_empty() && [LOG, LOG_INDEX].iter().any(|ending| self.original_of(path, ending).is_some())
    }

    /// The files that the test would have changed, each with the process that opened it.
    pub fn changed(self) -> Vec<(PathBuf, CommandLine)> {
        let mut changed = Vec::new();
        for (path, copy) in &self.0 {
            // SQLite writes the log's index even when it only reads.
            let is_log_index = without_ending(path, LOG_INDEX).is_some_and(Path::is_file);
            if !is_log_index && digest(&copy.place).ok() != Some(copy.digest) {
                let original = self.original_of(path, LOG).unwrap_or(path);
                changed.push((original.to_owned(), copy.opened_by.clone()));
            }
        }
        changed
    }

    /// The copied file whose name is that of `path` without this ending.
    fn original_of<'a>(&self, path: &'a Path, ending: &str) -> Option<&'a Path> {
        without_ending(path, ending).filter(|original| self.0.contains_key(*original))
    }
}

fn without_ending<'a>(path: &'a Path, ending: &str) -> Option<&'a Path> {
    Some(Path::new(OsStr::from_bytes(path.as_os_str().as_bytes().strip_suffix(ending.as_bytes())?)))
}

/// Sets the copy of a SQLite database to write through a log. Without one, SQLite would notice that the copy is not the
/// file that it named, and would not even try to write, so that the copy could show no change.
fn switch_on_log(copy: &File) -> io::Result<()> {
    const SIGNATURE: [u8; 16] = *b"SQLite format 3\0";
    /// Two bytes at this place give the mode for writing and for reading.
    const MODES: u64 = 18;
    let mut start = [0; SIGNATURE.len()];
    if copy.read_exact_at(&mut start, 0).is_ok() && start == SIGNATURE {
        copy.write_all_at(&[2, 2], MODES)?;
    }
    Ok(())
}

fn digest(path: &Path) -> io::Result<u64> {
    use std::hash::{DefaultHasher, Hasher};
    let mut hasher = DefaultHasher::new();
    let mut chunk = vec![0; 1 << 16];
    let mut file = File::open(path)?;
    loop {
        match file.read(&mut chunk)? {
            0 => return Ok(hasher.finish()),
            length => hasher.write(&chunk[..length]),
        }
    }
}
