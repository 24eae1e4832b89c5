//! Landlock's grants hold for inodes. 9p, as under WSL's `/mnt/c`, and Docker Desktop's shared folders make a new one
//! whenever nobody has a file open. So a grant on such a file system is kept open, and tried.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs_core::FromRead;
use procfs_core::process::MountInfos;
use rustix::fs::{Mode, OFlags};

use crate::base::paths::entries_of;

/// The starts of their names. `statfs` will not do, as 9p answers with its server's type.
const REMOTE_SYSTEMS: &[&str] =
    &["9p", "drvfs", "fuse", "virtiofs", "fakeowner", "vboxsf", "prl_fs", "nfs", "cifs", "smb"];

pub struct GrantTrial {
    pub path: PathBuf,
    writes: bool,
    pin: OwnedFd,
}

/// Call it before the rules are made. It leaves out what is refused even so.
pub fn prepare(writable: &[PathBuf], readable: &[PathBuf]) -> Vec<GrantTrial> {
    let mounts = MountInfos::from_file("/proc/self/mountinfo").into_iter().flatten();
    let remote = mounts.filter(|mount| REMOTE_SYSTEMS.iter().any(|name| mount.fs_type.starts_with(name)));
    let devices = Vec::from_iter(remote.map(|mount| mount.majmin));
    if devices.is_empty() {
        return Vec::new();
    }
    let is_remote = |path: &Path| {
        let device = path.metadata().map_or(0, |file| file.dev());
        devices.contains(&format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device)))
    };
    let all = writable.iter().map(|path| (path, true)).chain(readable.iter().map(|path| (path, false)));
    let trials = all.filter(|(path, _)| is_remote(path)).filter_map(|(path, writes)| {
        let pin = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        Some(GrantTrial { path: path.clone(), writes, pin })
    });
    trials.filter(|trial| !trial.is_refused()).collect()
}

impl GrantTrial {
    pub fn is_refused(&self) -> bool {
        let tried = if self.writes {
            // An empty folder is no change to git, nor to any guard.
            tempfile::tempdir_in(&self.path).map(drop)
        } else {
            let file = [self.path.clone()].into_iter().chain(entries_of(&self.path)).find(|it| it.is_file());
            file.map_or(Ok(()), |file| File::open(file).map(drop))
        };
        tried.is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied)
    }

    /// For the worker's life.
    pub fn keep_open(self) {
        std::mem::forget(self.pin);
    }
}
