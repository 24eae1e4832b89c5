//! A lock that is known by a name, and shared by all of a user's runs.
//!
//! It is a locked file that says who holds it. The kernel frees the file when its holder dies, which is a little
//! before the holder's tests have gone. So the file also names the keeper of those tests, and while that process
//! lives, the lock counts as taken. No test ever has the file open.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::process;
use crate::base::digest::Digest;

/// One process, as opposed to a later one with the same id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessIdentity {
    pub pid: i32,
    started: u64,
}

/// What a lock's file says while the lock is held. Other releases read it too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LockHolder {
    pub run: ProcessIdentity,
    pub folder: String,
    pub test: String,
    /// The process that exits once the test's processes have gone, should the run be killed.
    pub keeper: Option<ProcessIdentity>,
}

pub struct NamedLock {
    file: File,
    path: PathBuf,
}

pub enum LockAttempt {
    Taken(NamedLock),
    /// The holder is unknown for the moment that it takes to write itself down.
    Held(Option<LockHolder>),
}

impl ProcessIdentity {
    pub fn of(pid: i32) -> Self {
        Self { pid, started: process::read(pid).map_or(0, |found| found.started) }
    }

    fn is_alive(self) -> bool {
        process::read(self.pid).is_some_and(|found| found.started == self.started && !found.is_zombie)
    }

    /// Whether the calling process descends from this one.
    pub fn is_ancestor(self) -> bool {
        let mut current = process::read(process::own_pid());
        while let Some(child) = current.filter(|child| child.parent > 0) {
            if child.parent == self.pid {
                return self.is_alive();
            }
            current = process::read(child.parent);
        }
        false
    }
}

/// Makes the folder for a user's locks. Its parent may be one that every user can write in.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    match fs::DirBuilder::new().mode(0o700).create(folder) {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => return Err(cause),
        _ => {}
    }
    let found = folder.symlink_metadata()?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o22 != 0 {
        return Err(io::Error::other("it is not a folder in which only you can write"));
    }
    Ok(())
}

impl NamedLock {
    /// Never waits. Any text can be a name, since the file is named by its digest.
    pub fn try_take(folder: &Path, name: &str) -> io::Result<LockAttempt> {
        let path = folder.join(Digest::default().text(name).finish());
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(LockAttempt::Held(read_holder(&path))),
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
        let killed_holder = read_holder(&path);
        let lock = Self { file, path };
        if killed_holder.as_ref().and_then(|holder| holder.keeper).is_some_and(ProcessIdentity::is_alive) {
            return Ok(LockAttempt::Held(killed_holder));
        }
        Ok(LockAttempt::Taken(lock))
    }

    /// Leaves word for the holder that another run is waiting.
    pub fn ask_for(folder: &Path, name: &str) {
        let _ = File::create(request_file(&folder.join(Digest::default().text(name).finish())));
    }

    /// Whether a run has asked for the lock since the last call.
    pub fn take_request(&self) -> bool {
        fs::remove_file(request_file(&self.path)).is_ok()
    }

    /// The file is not emptied first, so that it names the keeper at every moment.
    pub fn set_holder(&self, holder: &LockHolder) -> io::Result<()> {
        self.file.write_all_at(&serde_json::to_vec(holder)?, 0)
    }

    /// Frees the lock at once. A lock that is only dropped stays taken until its keeper has exited.
    pub fn release(self) {
        let _ = self.file.set_len(0);
    }
}

impl Drop for NamedLock {
    /// Closing the file would not do while a child that is just starting has a copy of it.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

fn request_file(lock: &Path) -> PathBuf {
    lock.with_extension("wanted")
}

/// The end of a longer, earlier entry may follow the current one.
fn read_holder(path: &Path) -> Option<LockHolder> {
    serde_json::Deserializer::from_slice(&fs::read(path).ok()?).into_iter().next()?.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(folder: &Path, name: &str) -> Result<NamedLock, Option<LockHolder>> {
        match NamedLock::try_take(folder, name).unwrap() {
            LockAttempt::Taken(lock) => Ok(lock),
            LockAttempt::Held(holder) => Err(holder),
        }
    }

    fn holder(test: &str, keeper: Option<ProcessIdentity>) -> LockHolder {
        LockHolder { run: ProcessIdentity::of(1), folder: "/app".into(), test: test.into(), keeper }
    }

    #[test]
    fn a_name_is_text_and_its_holder_is_told() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("locks");
        create_folder(&folder).unwrap();
        let lock = take(&folder, "../db").unwrap();
        lock.set_holder(&holder("a long name", None)).unwrap();
        lock.set_holder(&holder("short", None)).unwrap();
        assert_eq!(take(&folder, "../db").err(), Some(Some(holder("short", None))));
        assert!(take(&folder, "../DB").is_ok());
        assert_eq!(scratch.path().read_dir().unwrap().count(), 1);
        lock.release();
        assert!(take(&folder, "../db").is_ok());
    }

    #[test]
    fn a_lock_that_was_not_released_is_free_once_its_keeper_has_gone() {
        let folder = tempfile::tempdir().unwrap();
        let mut keeper = std::process::Command::new("sleep").arg("300").spawn().unwrap();
        let killed = holder("a", Some(ProcessIdentity::of(keeper.id() as i32)));
        take(folder.path(), "db").unwrap().set_holder(&killed).unwrap();
        let meanwhile = take(folder.path(), "db").err();
        keeper.kill().unwrap();
        keeper.wait().unwrap();
        assert_eq!(meanwhile, Some(Some(killed)));
        assert!(take(folder.path(), "db").is_ok());
    }

    #[test]
    fn a_link_in_place_of_the_folder_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(".", scratch.path().join("locks")).unwrap();
        assert!(create_folder(&scratch.path().join("locks")).is_err());
    }
}
