//! Python's caches of compiled modules.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The flags of a compiled module that Python checks against its source's time of modification.
const CHECKED_BY_TIME: u8 = 0;
/// The flags of a compiled module that Python never checks against its source.
const UNCHECKED: u8 = 1;

/// Whether the path is a `__pycache__` folder, or anything inside one.
pub fn is_in_bytecode_cache(path: &Path) -> bool {
    path.iter().any(|name| name == "__pycache__")
}

/// Whether the path is a `__pycache__` folder, a compiled module in one, or Python's temporary file for such a module.
pub fn is_bytecode(path: &Path) -> bool {
    if path.ends_with("__pycache__") {
        return true;
    }
    path.parent().is_some_and(|folder| folder.ends_with("__pycache__"))
        && path.file_name().is_some_and(|name| name.to_string_lossy().contains(".pyc"))
}

/// Whether Python would run this file of a `__pycache__` although its source has changed since.
pub fn is_stale_bytecode(file: &Path) -> bool {
    let Some(source_path) = source_of(file) else { return false };
    let Ok(source) = source_path.metadata() else { return false };
    let Ok(compiled) = file.metadata() else { return false };
    // The header has four bytes each for a magic number, flags, and the source's time of modification.
    let mut header = [0; 12];
    if File::open(file).and_then(|mut file| file.read_exact(&mut header)).is_err() {
        return false;
    }
    let python_trusts_it = match header[4] {
        // Python compares whole seconds, and so misses an edit within the same second.
        CHECKED_BY_TIME => header[8..] == (source.mtime() as u32).to_le_bytes(),
        UNCHECKED => true,
        _ => false,
    };
    python_trusts_it && (source.ctime(), source.ctime_nsec()) >= (compiled.mtime(), compiled.mtime_nsec())
}

/// Gives `pkg/a.py` for `pkg/__pycache__/a.cpython-312.pyc`.
fn source_of(compiled: &Path) -> Option<PathBuf> {
    let module = compiled.file_name()?.to_str()?.split('.').next()?;
    Some(compiled.parent()?.with_file_name(format!("{module}.py")))
}
