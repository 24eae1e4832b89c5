//! A file to which several processes add entries, for another to collect.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Adds an entry as JSON, and creates the file if it is missing.
pub fn append(file: &Path, entry: &impl Serialize) -> io::Result<()> {
    let mut journal = fs::File::options().append(true).create(true).open(file)?;
    // The entry goes out in one write, so that those of different processes do not mix.
    journal.write_all(&serde_json::to_vec(entry)?)
}

/// Reads the entries and removes the file. A missing file has no entries.
pub fn take<T: DeserializeOwned>(file: &Path) -> io::Result<Vec<T>> {
    let bytes = match fs::read(file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => bytes?,
    };
    fs::remove_file(file)?;
    Ok(serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>()?)
}
