//! Checks that Landlock's grants work on shared and network file systems.
//!
//! A grant holds for an inode. 9p, as under WSL's `/mnt/c`, and Docker Desktop's shared folders make a new inode
//! whenever nobody has the file open, and the grant is then lost. So a granted path on such a file system is kept open,
//! and is tried once the rules are in force.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs_core::FromRead;
use procfs_core::process::MountInfos;
use rustix::fs::{Mode, OFlags};

use crate::base::paths::entries_of;

/// The starts of these file systems' names in the mount table. `statfs` will not do, as 9p answers with its server's
/// type.
const REMOTE_SYSTEMS: &[&str] =
    &["9p", "drvfs", "fuse", "virtiofs", "fakeowner", "vboxsf", "prl_fs", "nfs", "cifs", "smb"];

pub struct GrantTrial {
    pub path: PathBuf,
    writes: bool,
    /// Keeps the inode alive.
    pin: OwnedFd,
}

/// Opens the granted paths that need a trial. Call this before the rules are made.
///
/// A path that is refused even without Landlock is left out.
pub fn prepare(writable: &[PathBuf], readable: &[PathBuf]) -> Vec<GrantTrial> {
    let mut devices = Vec::new();
    for mount in MountInfos::from_file("/proc/self/mountinfo").into_iter().flatten() {
        if REMOTE_SYSTEMS.iter().any(|name| mount.fs_type.starts_with(name)) {
            devices.push(mount.majmin);
        }
    }
    if devices.is_empty() {
        return Vec::new();
    }
    let mut trials = Vec::new();
    for (paths, writes) in [(writable, true), (readable, false)] {
        for path in paths.iter().filter(|path| devices.contains(&device_of(path))) {
            if let Ok(pin) = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
                trials.push(GrantTrial { path: path.clone(), writes, pin });
            }
        }
    }
    trials.retain(|trial| !trial.is_refused());
    trials
}

/// The path's device as the mount table spells it.
fn device_of(path: &Path) -> String {
    let device = path.metadata().map_or(0, |file| file.dev());
    format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device))
}

impl GrantTrial {
    /// Tries to use the grant: makes a folder in the path, or opens a file in it.
    pub fn is_refused(&self) -> bool {
        let tried = if self.writes {
            // An empty folder is no change to git, nor to any guard.
            tempfile::tempdir_in(&self.path).map(drop)
        } else {
            let file =
                [self.path.clone()].into_iter().chain(entries_of(&self.path)).find(|path| path.is_file());
            file.map_or(Ok(()), |file| File::open(file).map(drop))
        };
        tried.is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied)
    }

    /// Keeps the path open for the rest of the worker's life.
    pub fn keep_open(self) {
        std::mem::forget(self.pin);
    }
}
