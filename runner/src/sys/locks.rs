//! Waits for a lock that another run holds. A wait that the user could notice is announced, and a signal ends it.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use super::signals;
use crate::base::error::{Context, Result};

/// Most locks are held for less time than this.
const SILENT_WAIT: Duration = Duration::from_millis(200);

/// Locks the file, which is made if it is missing. `waiting` is the line for the user. Closing the file frees the lock.
pub fn exclusive(path: &Path, waiting: &str) -> Result<File> {
    lock_with(path, waiting, File::try_lock)
}

/// Like [`exclusive`], for a lock that any number of runs may hold at once.
pub fn shared(path: &Path, waiting: &str) -> Result<File> {
    lock_with(path, waiting, File::try_lock_shared)
}

/// Like [`exclusive`], but gives up at once.
pub fn exclusive_if_free(path: &Path) -> Option<File> {
    let file = File::create(path).ok()?;
    file.try_lock().ok()?;
    Some(file)
}

fn lock_with(path: &Path, waiting: &str, try_lock: fn(&File) -> Result<(), TryLockError>) -> Result<File> {
    let file = File::create(path).context(|| format!("cannot use {}", path.display()))?;
    wait_until(waiting, || !matches!(try_lock(&file), Err(TryLockError::WouldBlock)))?;
    try_lock(&file).context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

pub fn wait_until(waiting: &str, mut is_free: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    let mut has_said_so = false;
    while !is_free() {
        // Even after a signal, a short wait lets the run save its records.
        if began.elapsed() > SILENT_WAIT {
            signals::check()?;
            if !has_said_so {
                let _ = writeln!(std::io::stderr(), "{waiting}");
                has_said_so = true;
            }
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
