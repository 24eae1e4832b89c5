//! Asks git which of the files that a test left in the checkout it does not ignore.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::bytecode::is_bytecode_cache;
use crate::base::error::{Context, Error, Result};
use crate::base::git;
use crate::base::paths::AnyPath;
use crate::confine::{Detector, is_blinded};
use crate::model::{Guard, UncheckedSubject, Violation};
use crate::policy::{Checkout, Policy, is_pending_snapshot};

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
    let mut ahead: Vec<PathBuf> = left.iter().map(|path| path.to_path_buf()).collect();
    // A folder is in the list when it was moved in whole. It is entered only if it is not ignored.
    while !ahead.is_empty() {
        ahead.retain(|path| !is_bytecode_cache(path) && !is_pending_snapshot(path));
        for path in not_ignored(&checkout.root, std::mem::take(&mut ahead))? {
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => {
                    ahead.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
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

/// Inside a repository that the one at `top` does not ignore, such as a submodule, only the inner rules count.
fn not_ignored(top: &Path, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let (mut own, mut inner) = (Vec::new(), BTreeMap::<PathBuf, Vec<PathBuf>>::new());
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
        found.extend(match inner.remove(&path) {
            // What only looks like a repository has no rules.
            Some(inside) => not_ignored(&path, inside.clone()).unwrap_or(inside),
            None => vec![path],
        });
    }
    Ok(found)
}

fn not_ignored_by(top: &Path, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return Ok(paths);
    }
    // With `./`, a name that starts with a colon is no pathspec.
    let spelled = |path: &Path| Path::new(".").join(path.strip_prefix(top).unwrap_or(path));
    let input: Vec<u8> =
        paths.iter().flat_map(|path| [spelled(path).as_os_str().as_bytes(), b"\0"].concat()).collect();
    let asking = git::command(top, ["check-ignore", "--no-index", "--stdin", "-z"]).stdin_bytes(input);
    let done = asking.run().context(|| "cannot run git")?;
    if !matches!(done.status.code(), Some(0 | 1)) {
        let said = String::from_utf8_lossy(&done.stderr);
        return Err(Error::setup(format!("`git check-ignore` failed: {}", said.trim())));
    }
    let ignored: std::collections::HashSet<&OsStr> = git::entries(&done.stdout).collect();
    paths.retain(|path| !ignored.contains(spelled(path).as_os_str()));
    Ok(paths)
}
