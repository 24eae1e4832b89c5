//! A file to which several processes add entries, for another to collect.
//!
//! No entry is lost quietly. The journal is made beforehand, and a process that cannot add to it removes it, which
//! works on a full disk too. The collector then gets an error.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The collector's end. It keeps the file open, so a test cannot hide it under a mount.
pub struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create_new(true).open(path)?;
        Ok(Self { path: path.to_owned(), file })
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        match File::options().read(true).write(true).open(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Err(entry_lost()),
            opened => Ok(Self { path: path.to_owned(), file: opened? }),
        }
    }

    /// Reads the entries, and leaves an empty journal.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Vec<T>> {
        let metadata = self.file.metadata()?;
        if metadata.nlink() == 0 {
            *self = Self::create(&self.path)?;
            return Err(entry_lost());
        }
        let mut bytes = vec![0; metadata.len() as usize];
        if !bytes.is_empty() {
            self.file.read_exact_at(&mut bytes, 0)?;
            self.file.set_len(0)?;
        }
        Ok(serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>()?)
    }
}

fn entry_lost() -> io::Error {
    io::Error::other("a call could not be recorded, perhaps as the disk was full")
}

/// Adds an entry as JSON.
pub fn append(file: &Path, entry: &impl Serialize) -> io::Result<()> {
    let written = write_entry(file, entry);
    if written.is_err() {
        let _ = fs::remove_file(file);
    }
    written
}

fn write_entry(file: &Path, entry: &impl Serialize) -> io::Result<()> {
    // Without a handler, a `ulimit -f` would kill this process before it can remove the journal.
    signal_hook::flag::register(libc::SIGXFSZ, Arc::new(AtomicBool::new(false)))?;
    // The entry goes out in one write, so that those of different processes do not mix.
    File::options().append(true).open(file)?.write_all(&serde_json::to_vec(entry)?)
}
