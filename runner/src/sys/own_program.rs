//! This program's own file, which a build or an upgrade may remove or replace while it runs.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::model::FileIdentity;

/// A test harness knows by this name that it is to be tripline.
pub const NAME: &str = "tripline";
const RUNNING: &str = "/proc/self/exe";

/// A path by which this process can start itself again. Only on Linux does it outlast the file.
pub fn path() -> PathBuf {
    if Path::new(RUNNING).exists() { RUNNING.into() } else { std::env::current_exe().unwrap_or_default() }
}

/// Puts a copy of this program in the place of a link that no longer leads to it.
pub fn mend_link(link: &Path) -> io::Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| FileIdentity::from(&file));
    static OWN: std::sync::OnceLock<Option<FileIdentity>> = std::sync::OnceLock::new();
    let own = *OWN.get_or_init(|| identity(Path::new(RUNNING)));
    if own.is_none() || identity(link) == own || !link.is_symlink() {
        return Ok(());
    }
    // Closed before it has its name, since a file that is open for writing cannot be run.
    let draft = tempfile::NamedTempFile::new_in(link.parent().unwrap_or(link))?.into_temp_path();
    fs::copy(RUNNING, &draft)?;
    Ok(draft.persist(link)?)
}
