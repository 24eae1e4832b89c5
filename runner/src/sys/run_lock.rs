//! A folder that goes with its run. Its lock shows that it is in use, so that a later run can sweep a killed one's.

use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::process::Signal;

use super::process;
use crate::base::remove::{empty_folder, remove_tree};

/// `/dev/shm/tlXXXXX/NNNN/h` is 23 bytes long, which leaves room for sockets under it.
const PREFIX: &str = "tl";
const RANDOM_LETTERS: usize = 5;
/// It also tells tripline's folders from others with such a name.
const LOCK: &str = "tripline.lock";

pub struct LockedFolder {
    pub path: PathBuf,
    /// Entries that stay. The folder then loses its lock file, so no later run sweeps it.
    pub kept: Vec<PathBuf>,
    _lock: File,
}

impl LockedFolder {
    pub fn create_in(base: &Path) -> io::Result<Self> {
        // A fresh random name: a folder that someone else put there is never taken over.
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .rand_bytes(RANDOM_LETTERS)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(base)?;
        // It is locked before it has its name, so that a neighbour never finds it free.
        let draft = folder.path().join("lock");
        let lock = File::create_new(&draft)?;
        lock.lock()?;
        fs::rename(draft, folder.path().join(LOCK))?;
        Ok(Self { path: folder.keep(), kept: Vec::new(), _lock: lock })
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        // Without its lock, the path leads to something else: a test with the rights has mounted over it.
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

pub fn is_held(folder: &Path) -> bool {
    File::open(folder.join(LOCK))
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Removes the folders in `base` whose runs have died.
pub fn sweep(base: &Path) {
    let uid = rustix::process::geteuid().as_raw();
    for entry in base.read_dir().into_iter().flatten().flatten() {
        let is_ours = is_named_like_a_run(entry.file_name().as_ref())
            && entry
                .metadata()
                .is_ok_and(|found| found.is_dir() && found.uid() == uid && found.mode() & 0o77 == 0);
        if is_ours && let Some(_lock) = take_over(&entry.path()) {
            kill_processes_of(&entry.path());
            remove_run(&entry.path());
        }
    }
}

/// The lock of a folder whose run has died.
fn take_over(folder: &Path) -> Option<File> {
    File::open(folder.join(LOCK)).ok().filter(|lock| lock.try_lock().is_ok())
}

/// Without namespaces, a daemon outlives a KILL of both its worker and the keeper.
fn kill_processes_of(run: &Path) {
    let is_of_run = |pid: &i32| {
        let sandbox = process::environment(*pid).remove(OsStr::new("TRIPLINE_SANDBOX"));
        sandbox.is_some_and(|sandbox| Path::new(&sandbox).parent() == Some(run))
    };
    let others = process::everyone().into_iter().map(|it| it.pid).filter(|pid| *pid != process::own_pid());
    others.filter(is_of_run).for_each(|pid| process::send(pid, Signal::KILL));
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
