//! The private folder that holds one run's sandboxes, and the choice of its place.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, StatVfsMountFlags};

use crate::base::error::{Context, Error, Result};
use crate::base::host::Host;
use crate::sys::run_lock::{LockedFolder, sweep};
use crate::worker::sandbox::is_full;

/// Where the run's folder may lie, best first.
const BASES: &[&str] = &["/dev/shm", "/tmp", "/var/tmp"];
/// `/dev/shm` is used only if it has this much room. Docker's has 64 MB.
const ROOM_IN_MEMORY: u64 = 2 << 30;

pub struct RunDirectory {
    folder: LockedFolder,
    sandboxes: u32,
}

impl RunDirectory {
    pub fn create(host: &Host) -> Result<Self> {
        let bases = match host.var("TRIPLINE_TMP") {
            Some(chosen) => vec![host.cwd.join(chosen)],
            None => BASES.iter().map(PathBuf::from).collect(),
        };
        for base in &bases {
            sweep(base);
        }
        let mut reasons = Vec::new();
        for base in &bases {
            let is_too_small = bases.len() > 1 && base == Path::new(BASES[0]) && room(base) < ROOM_IN_MEMORY;
            if let Some(reason) = why_unfit(base) {
                reasons.push(format!("{}: {reason}", base.display()));
            } else if is_too_small {
                reasons.push(format!("{}: it is too small", base.display()));
            } else {
                match Self::create_in(base, host) {
                    Ok(created) => return Ok(created),
                    Err(error) => reasons.push(error.message()),
                }
            }
        }
        Err(Error::setup(format!("there is no place for sandboxes ({})", reasons.join("; ")))
            .help("set TRIPLINE_TMP to a folder with a short path, in no repository, where programs can run"))
    }

    fn create_in(base: &Path, host: &Host) -> Result<Self> {
        let created =
            Self { folder: LockedFolder::create_in(base).context(|| base.display())?, sandboxes: 0 };
        std::os::unix::fs::symlink(&host.exe, created.program()).context(|| base.display())?;
        Ok(created)
    }

    pub fn path(&self) -> &Path {
        &self.folder.path
    }

    /// Tells this run from others.
    pub fn id(&self) -> String {
        format!("{}-{}", self.folder.path.file_name().unwrap_or_default().display(), std::process::id())
    }

    /// This program under the name `tripline`, whatever it was built as.
    pub fn program(&self) -> PathBuf {
        self.folder.path.join("tripline")
    }

    /// A path that no test of this run has had. Its name is a count in base 36, since a socket's path must be short.
    pub fn next_sandbox(&mut self) -> PathBuf {
        self.sandboxes += 1;
        let mut name = Vec::new();
        let mut rest = self.sandboxes;
        while rest > 0 {
            name.extend(char::from_digit(rest % 36, 36));
            rest /= 36;
        }
        self.folder.path.join(name.iter().rev().collect::<String>())
    }

    /// Leaves this sandbox in place when the run ends.
    pub fn keep(&mut self, sandbox: &Path) {
        self.folder.kept.push(sandbox.to_owned());
    }
}

/// Where the sandboxes of a project in this folder could lie, other than in `/dev/shm`.
pub fn other_places(project: &Path) -> impl Iterator<Item = &Path> {
    let is_fit =
        |base: &&Path| why_unfit(base).is_none() && rustix::fs::access(*base, Access::WRITE_OK).is_ok();
    BASES[1..].iter().map(Path::new).filter(is_fit).chain(project.ancestors().skip(1).find(is_fit))
}

/// The free bytes on the disk that holds `base`.
pub fn room(base: &Path) -> u64 {
    rustix::fs::statvfs(base).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

fn why_unfit(base: &Path) -> Option<&'static str> {
    #[cfg(target_os = "linux")]
    let no_programs = StatVfsMountFlags::NOEXEC;
    #[cfg(not(target_os = "linux"))]
    let no_programs = StatVfsMountFlags::empty();
    match rustix::fs::statvfs(base) {
        Err(_) => Some("it does not exist"),
        Ok(disk) if disk.f_flag.intersects(no_programs) => Some("it is mounted noexec"),
        _ if is_full(base) => Some("no space is left on it"),
        _ if base.ancestors().any(|folder| folder.join(".git").exists()) => Some("it is in a git repository"),
        _ => None,
    }
}
