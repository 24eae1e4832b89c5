//! Comparing, resolving and sending paths.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A path that can be serialised even if it is not UTF-8. serde refuses such a `PathBuf`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AnyPath(OsString);

impl Deref for AnyPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl AsRef<Path> for AnyPath {
    fn as_ref(&self) -> &Path {
        self
    }
}

impl From<PathBuf> for AnyPath {
    fn from(path: PathBuf) -> Self {
        Self(path.into())
    }
}

impl From<&Path> for AnyPath {
    fn from(path: &Path) -> Self {
        Self(path.into())
    }
}

impl From<&str> for AnyPath {
    fn from(path: &str) -> Self {
        Self(path.into())
    }
}

/// A faster `Path::starts_with` for normalised paths. It compares bytes, because the observer calls it all the time.
pub fn lies_in(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_encoded_bytes();
    match path.as_os_str().as_encoded_bytes().strip_prefix(folder) {
        Some(rest) if !folder.is_empty() => matches!(rest, [] | [b'/', ..]) || folder == b"/",
        _ => false,
    }
}

/// Resolves the symlinks in the part of an absolute path that exists.
pub fn resolve(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    }
}

/// The paths in a folder, or none if it cannot be read.
pub fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A path and all that lies under it, each folder before its entries. No link is followed, not even at the top.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only the observer walks trees in this way"))]
pub fn tree(top: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut pending = vec![top.to_owned()];
    std::iter::from_fn(move || {
        let path = pending.pop()?;
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            pending.extend(entries_of(&path));
        }
        Some(path)
    })
}

/// The relative path from `root` to `path`. Both must be absolute and without `..`.
pub fn relative(path: &Path, root: &Path) -> PathBuf {
    let shared = path.components().zip(root.components()).take_while(|(a, b)| a == b).count();
    let up = root.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(path.components().skip(shared)).collect()
}
