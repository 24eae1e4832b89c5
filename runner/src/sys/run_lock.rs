//! The temporary folder of one run, which holds its sandboxes.
//!
//! The run locks a file in the folder, and removes the folder at its end. A run that is killed cannot, but the kernel
//! then frees its lock. So a later run can [`sweep`] away the folders whose lock is free, and leave the others alone.

use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::process::Signal;

use super::process;
use crate::base::remove::{empty_folder, remove_tree};

/// The name is short, since a socket's path is limited. `/dev/shm/tlXXXXX/NNNN/h`, a test's HOME, takes 23 bytes.
const PREFIX: &str = "tl";
const RANDOM_LETTERS: usize = 5;
/// The lock file, which also tells tripline's folders from others with a similar name.
const LOCK: &str = "tripline.lock";

/// A run's folder, which is removed when this value is dropped.
pub struct LockedFolder {
    pub path: PathBuf,
    /// The entries to keep. If there are any, the folder stays without its lock file, so that no later run sweeps it.
    pub kept: Vec<PathBuf>,
    _lock: File,
}

/// A regular expression for the name of any run's folder.
pub fn name_pattern() -> String {
    format!("{PREFIX}[0-9A-Za-z]{{{RANDOM_LETTERS}}}")
}

impl LockedFolder {
    pub fn create_in(base: &Path) -> io::Result<Self> {
        // The name is fresh and random, so a folder that someone else put there is never taken over.
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .rand_bytes(RANDOM_LETTERS)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(base)?;
        // The file is locked before it gets its name, so that another run's sweep never finds it free.
        let draft = folder.path().join("lock");
        let lock = File::create_new(&draft)?;
        lock.lock()?;
        fs::rename(draft, folder.path().join(LOCK))?;
        Ok(Self { path: folder.keep(), kept: Vec::new(), _lock: lock })
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        // If the lock file is missing, a privileged test may have mounted something else over the folder.
        if !self.path.join(LOCK).exists() {
            return;
        }
        if self.kept.is_empty() {
            remove_run(&self.path);
        } else {
            let _ = empty_folder(&self.path, |name| self.kept.iter().any(|kept| kept.ends_with(name)));
        }
    }
}

pub fn is_named_like_a_run(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    name.len() == PREFIX.len() + RANDOM_LETTERS && name.starts_with(PREFIX.as_bytes())
}

/// Whether a living run holds this folder's lock.
pub fn is_held(folder: &Path) -> bool {
    let Ok(lock) = File::open(folder.join(LOCK)) else { return false };
    matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// Removes the folders in `base` whose runs have died.
pub fn sweep(base: &Path) {
    let uid = rustix::process::geteuid().as_raw();
    let Ok(entries) = base.read_dir() else { return };
    for entry in entries.flatten() {
        if !is_named_like_a_run(entry.file_name().as_ref()) {
            continue;
        }
        let Ok(found) = entry.metadata() else { continue };
        let is_our_private_folder = found.is_dir() && found.uid() == uid && found.mode() & 0o77 == 0;
        if is_our_private_folder && let Some(_lock) = take_over(&entry.path()) {
            tracing::debug!(folder = ?entry.file_name(), "removing what a killed run left");
            kill_processes_of(&entry.path());
            remove_run(&entry.path());
        }
    }
}

/// Takes a folder's lock, which succeeds only if its run has died.
fn take_over(folder: &Path) -> Option<File> {
    let lock = File::open(folder.join(LOCK)).ok()?;
    lock.try_lock().ok()?;
    Some(lock)
}

/// Kills the processes whose sandbox lies in this run's folder. Without namespaces, a daemon survives when both its
/// worker and the keeper are killed.
fn kill_processes_of(run: &Path) {
    for other in process::all_processes() {
        if other.pid != process::own_pid()
            && let Some(sandbox) = process::environment(other.pid).get(OsStr::new("TRIPLINE_SANDBOX"))
            && Path::new(sandbox).parent() == Some(run)
        {
            process::send(other.pid, Signal::KILL);
        }
    }
}

/// The lock file goes last, so that a later run tries again if anything stays.
fn remove_run(path: &Path) {
    if empty_folder(path, |name| name == LOCK).is_ok() {
        let _ = remove_tree(path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_dead_runs_and_nothing_else() {
        let base = tempfile::tempdir().unwrap();
        let living = LockedFolder::create_in(base.path()).unwrap();
        for (name, has_lock) in [("tlDEAD1", true), ("tlOTHER", false), ("planted", true)] {
            let folder = base.path().join(name);
            fs::create_dir(&folder).unwrap();
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).unwrap();
            fs::write(folder.join(if has_lock { LOCK } else { "mine" }), "").unwrap();
        }
        std::os::unix::fs::symlink(base.path().join("planted"), base.path().join("tlLINK1")).unwrap();

        sweep(base.path());
        assert!(!base.path().join("tlDEAD1").exists());
        assert!(living.path.join(LOCK).exists());
        assert!(base.path().join("tlOTHER/mine").exists() && base.path().join("planted").join(LOCK).exists());
    }
}
