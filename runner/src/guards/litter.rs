//! Finds litter: the files that a test left in the checkout and that git does not ignore.
//!
//! The observer lists what a test wrote and left. The runner then asks git about those paths.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::bytecode::is_in_bytecode_cache;
use crate::base::error::{Context, Error, Result};
use crate::base::git;
use crate::base::node_caches::is_node_cache;
use crate::base::paths::AnyPath;
use crate::confine::{Detector, is_blinded};
use crate::model::{Guard, UncheckedSubject, Violation};
use crate::policy::ownership::is_pending_snapshot;
use crate::policy::{Checkout, Policy};

/// The violation for the paths that a test left, if any is litter or if git cannot be asked.
pub fn check(policy: &Policy, left: &[AnyPath]) -> Option<Violation> {
    if is_blinded(Guard::Checkout, Detector::Observer) {
        return None;
    }
    match litter(policy.checkout.as_ref()?, left) {
        Ok(files) if files.is_empty() => None,
        Ok(files) => Some(Violation::Litter(files.into_iter().map(Into::into).collect())),
        Err(error) => {
            Some(Violation::Unchecked { subject: UncheckedSubject::Litter, cause: error.message() })
        }
    }
}

/// Of the paths that a test left in the checkout, the files that git does not ignore.
fn litter(checkout: &Checkout, left: &[AnyPath]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut pending: Vec<PathBuf> = left.iter().map(|path| path.to_path_buf()).collect();
    // A folder is in the list when it was moved in whole. It is entered only if it is not ignored.
    while !pending.is_empty() {
        pending
            .retain(|path| !is_in_bytecode_cache(path) && !is_node_cache(path) && !is_pending_snapshot(path));
        for path in not_ignored(&checkout.root, std::mem::take(&mut pending))? {
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => {
                    pending.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
                }
                Ok(_) => files.push(path),
                Err(_) => {}
            }
        }
    }
    files.sort();
    files.dedup();
    Ok(files)
}

/// The paths that git does not ignore. In an inner repository that is not ignored itself, such as a submodule, only
/// the inner rules count.
fn not_ignored(top: &Path, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut own = Vec::new();
    let mut inner: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for path in paths {
        let above = path.ancestors().skip(1).take_while(|folder| *folder != top);
        match above.filter(|folder| folder.join(".git").exists()).last() {
            Some(repository) => inner.entry(repository.to_owned()).or_default().push(path),
            None => own.push(path),
        }
    }
    own.extend(inner.keys().cloned());
    let mut found = Vec::new();
    for path in not_ignored_by(top, own)? {
        match inner.remove(&path) {
            // Git fails in a folder that only looks like a repository. Such a folder ignores nothing.
            Some(inside) => found.extend(not_ignored(&path, inside.clone()).unwrap_or(inside)),
            None => found.push(path),
        }
    }
    Ok(found)
}

/// The paths that the rules of the repository at `top` do not ignore.
fn not_ignored_by(top: &Path, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return Ok(paths);
    }
    // With `./`, a name that starts with a colon is no pathspec.
    let as_argument = |path: &Path| Path::new(".").join(path.strip_prefix(top).unwrap_or(path));
    let mut input = Vec::new();
    for path in &paths {
        input.extend(as_argument(path).as_os_str().as_bytes());
        input.push(0);
    }
    let command = git::command(top, ["check-ignore", "--no-index", "--stdin", "-z"]).stdin_bytes(input);
    let output = command.run().context(|| "cannot run git")?;
    if !matches!(output.status.code(), Some(0 | 1)) {
        let message = String::from_utf8_lossy(&output.stderr);
        return Err(Error::setup(format!("`git check-ignore` failed: {}", message.trim())));
    }
    let ignored: HashSet<&OsStr> = git::entries(&output.stdout).collect();
    paths.retain(|path| !ignored.contains(as_argument(path).as_os_str()));
    Ok(paths)
}
