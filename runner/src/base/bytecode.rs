//! Python's caches of compiled modules.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub fn is_bytecode_cache(path: &Path) -> bool {
    path.iter().any(|name| name == "__pycache__")
}

/// Such a folder itself, or a compiled module in it, or the draft of one.
pub fn is_bytecode(path: &Path) -> bool {
    let is_cache = |folder: &Path| folder.ends_with("__pycache__");
    let is_compiled = || path.file_name().is_some_and(|name| name.to_string_lossy().contains(".pyc"));
    is_cache(path) || (path.parent().is_some_and(is_cache) && is_compiled())
}

/// Whether Python would run this file of a `__pycache__` although its source has changed since.
pub fn is_stale_bytecode(file: &Path) -> bool {
    let stale = || {
        let source =
            file.parent()?.with_file_name(format!("{}.py", file.file_name()?.to_str()?.split('.').next()?));
        let (source, compiled) = (source.metadata().ok()?, file.metadata().ok()?);
        let mut header = [0; 12];
        File::open(file).and_then(|mut file| file.read_exact(&mut header)).ok()?;
        // Python compares whole seconds, and for an "unchecked" file nothing.
        let is_trusted = match header[4] {
            0 => header[8..] == (source.mtime() as u32).to_le_bytes(),
            flags => flags == 1,
        };
        Some(is_trusted && (source.ctime(), source.ctime_nsec()) >= (compiled.mtime(), compiled.mtime_nsec()))
    };
    stale().unwrap_or(false)
}
