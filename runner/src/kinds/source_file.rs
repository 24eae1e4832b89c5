//! Reads a project's own files, which may have any size and any encoding.

use std::fs::File;
use std::path::Path;

use crate::base::bounded::read_start;

/// The first bytes of a regular file. The result is empty if the file cannot be read.
pub fn start_of(path: &Path, max_bytes: usize) -> Vec<u8> {
    // Only a regular file is opened, since a named pipe would wait for ever.
    if !path.is_file() {
        return Vec::new();
    }
    File::open(path).and_then(|file| read_start(file, max_bytes as u64)).unwrap_or_default()
}

/// Enough of a file's text to guess what it is.
pub fn sample_of(path: &Path) -> String {
    String::from_utf8_lossy(&start_of(path, 1 << 20)).into_owned()
}
