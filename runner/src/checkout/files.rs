//! Small questions about the developer's files. A file that cannot be read counts as absent.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

/// Scripts and start-up files are far shorter than this.
const LONGEST_TEXT: u64 = 1 << 20;

/// The text of a small regular file.
pub fn short_text(file: &Path) -> Option<String> {
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > LONGEST_TEXT {
        return None;
    }
    fs::read_to_string(file).ok()
}

/// The text of a small file that starts with `#!`.
pub fn script_text(file: &Path) -> Option<String> {
    if !file.is_file() {
        return None;
    }
    let mut start = [0; 2];
    File::open(file).ok()?.read_exact(&mut start).ok()?;
    if start == *b"#!" { short_text(file) } else { None }
}

/// The last part of a path, or "" if that is not UTF-8.
pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether two files have the same bytes, or neither can be read.
pub fn have_same_content(first: &Path, second: &Path) -> bool {
    fs::read(first).ok() == fs::read(second).ok()
}
