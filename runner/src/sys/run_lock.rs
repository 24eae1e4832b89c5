//! The lock by which a run shows that its folder is in use.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::{fs, io};

/// `/dev/shm/tlXXXXX/NNNN/h` is 23 bytes long, which leaves room for sockets under it.
pub const PREFIX: &str = "tl";
pub const RANDOM_LETTERS: usize = 5;
/// It also tells tripline's folders from others with such a name.
pub const FILE_NAME: &str = "tripline.lock";

pub fn is_named_like_a_run(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    name.len() == PREFIX.len() + RANDOM_LETTERS && name.starts_with(PREFIX.as_bytes())
}

/// Takes the lock of a new folder. It is locked before it has its name, so that a neighbour never finds it free.
pub fn create(folder: &Path) -> io::Result<File> {
    let draft = folder.join("lock");
    let lock = File::create_new(&draft)?;
    lock.lock()?;
    fs::rename(draft, folder.join(FILE_NAME))?;
    Ok(lock)
}

/// The lock of a folder whose run has died.
pub fn take_over(folder: &Path) -> Option<File> {
    File::open(folder.join(FILE_NAME)).ok().filter(|lock| lock.try_lock().is_ok())
}

pub fn is_held(folder: &Path) -> bool {
    File::open(folder.join(FILE_NAME))
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
