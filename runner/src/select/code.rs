//! Names the code that a run tests: a commit, and a digest of the edits on top of it.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::changed_files::hidden_edits;
use super::paths::TestFiles;
use crate::base::error::{Context, Result};
use crate::base::git;
use crate::base::host::is_executable;
use crate::base::paths::relative;
use crate::config::Registry;
use crate::kinds::kind_of;

pub struct TestedCode {
    pub commit: String,
    /// How many files differ from the commit.
    pub edited_files: usize,
    /// How many other files are neither tracked nor ignored.
    pub untracked_files: usize,
    /// The same on every machine that has the same edits.
    pub digest_of_edits: String,
}

/// Returns `None` outside a repository, or before its first commit.
pub fn read(registry: &Registry) -> Result<Option<TestedCode>> {
    let Ok(top) = git::work_tree(&registry.root) else { return Ok(None) };
    let Some(commit) = git::commit(&top, "HEAD") else { return Ok(None) };
    let mut edited = edited_files(&top)?;
    let mut untracked_files = 0;
    let test_files = TestFiles::new(registry)?;
    for name in git::entries(&git::output(&top, &["ls-files", "-z", "--others", "--exclude-standard"])?) {
        let file = relative(&top.join(name), &registry.root);
        let mut kinds = registry.families.iter().map(kind_of);
        if !test_files.owners(&file).is_empty() || kinds.any(|kind| kind.takes_unlisted(&file)) {
            edited.insert(top.join(name));
        } else {
            untracked_files += 1;
        }
    }
    Ok(Some(TestedCode {
        commit,
        edited_files: edited.len(),
        untracked_files,
        digest_of_edits: digest(&top, &edited)?,
    }))
}

/// The full paths of the tracked files that differ from `HEAD`, whether or not that is staged.
fn edited_files(top: &Path) -> Result<BTreeSet<PathBuf>> {
    let flags = ["--name-only", "-z", "--no-renames", "--ignore-submodules=untracked", "HEAD", "--"];
    let mut files: BTreeSet<PathBuf> =
        git::entries(&git::diff(top, &flags)?).map(|name| top.join(name)).collect();
    files.extend(hidden_edits(top)?);
    Ok(files)
}

fn digest(top: &Path, files: &BTreeSet<PathBuf>) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    for file in files {
        hasher.update(relative(file, top).as_os_str().as_bytes()).update(b"\0");
        hasher.update(state_of(file)?.as_bytes()).update(b"\0");
    }
    Ok(hasher.finalize().to_hex()[..32].to_owned())
}

fn state_of(file: &Path) -> Result<String> {
    if let Ok(target) = file.read_link() {
        Ok(format!("link {}", target.display()))
    } else if file.join(".git").exists() {
        let commit = git::commit(file, "HEAD").unwrap_or_default();
        Ok(format!("submodule {commit} {}", digest(file, &edited_files(file)?)?))
    } else if file.is_file() {
        let mut hasher = blake3::Hasher::new();
        let read = File::open(file).and_then(|content| hasher.update_reader(content).map(drop));
        read.context(|| format!("cannot read {}", file.display()))?;
        Ok(format!("file {} {}", is_executable(file), hasher.finalize()))
    } else {
        Ok("gone".to_owned())
    }
}
