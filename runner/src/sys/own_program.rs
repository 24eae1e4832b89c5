//! This program's own file, which a build or an upgrade may remove or replace while it runs.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::model::FileIdentity;

/// The `argv[0]` with which tripline starts itself. A test harness that is started under this name acts as tripline.
pub const NAME: &str = "tripline";
const RUNNING: &str = "/proc/self/exe";

/// A path by which this process can start itself again. Only on Linux does it still work once the file is removed.
pub fn path() -> PathBuf {
    if Path::new(RUNNING).exists() { RUNNING.into() } else { std::env::current_exe().unwrap_or_default() }
}

/// Puts a copy of this program in the place of a link that no longer leads to it.
pub fn repair_link(link: &Path) -> io::Result<()> {
    static OWN: OnceLock<Option<FileIdentity>> = OnceLock::new();
    let own = *OWN.get_or_init(|| identity(Path::new(RUNNING)));
    if own.is_none() || identity(link) == own || !link.is_symlink() {
        return Ok(());
    }
    tracing::debug!("tripline's program was removed or replaced, so its link becomes a copy");
    // The copy is closed before it gets its name, since a file that is open for writing cannot be run.
    let draft = tempfile::NamedTempFile::new_in(link.parent().unwrap_or(link))?.into_temp_path();
    fs::copy(RUNNING, &draft)?;
    Ok(draft.persist(link)?)
}

fn identity(path: &Path) -> Option<FileIdentity> {
    Some(FileIdentity::from(&path.metadata().ok()?))
}
