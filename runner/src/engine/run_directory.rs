//! The private folder that holds one run's sandboxes, and the sweeping of those that a killed run left.

use crate::sys::process;
use crate::worker::sandbox::is_full;
use rustix::process::Signal;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, StatVfsMountFlags};

use crate::base::error::{Context, Error, Result};
use crate::base::host::Host;
use crate::base::remove::{empty_folder, remove_tree};
use crate::sys::run_lock::{self, FILE_NAME as LOCK, PREFIX, RANDOM_LETTERS};

const BASES: &[&str] = &["/dev/shm", "/tmp", "/var/tmp"];
/// Docker's `/dev/shm` has 64 MB.
const ROOM_IN_MEMORY: u64 = 2 << 30;

pub struct RunDirectory {
    path: PathBuf,
    sandboxes: u32,
    kept: Vec<PathBuf>,
    _lock: File,
}

impl RunDirectory {
    pub fn create(host: &Host) -> Result<Self> {
        let chosen = host.var("TRIPLINE_TMP").map(|base| host.cwd.join(base));
        let bases = chosen.map_or_else(|| BASES.iter().map(PathBuf::from).collect(), |base| vec![base]);
        bases.iter().for_each(|base| sweep(base, host.uid));
        let mut reasons = Vec::new();
        for base in &bases {
            let too_small = bases.len() > 1 && base == Path::new(BASES[0]) && room(base) < ROOM_IN_MEMORY;
            match unfit(base).or(too_small.then_some("it is too small")) {
                Some(reason) => reasons.push(format!("{}: {reason}", base.display())),
                None => match Self::create_in(base, host) {
                    Ok(created) => return Ok(created),
                    Err(error) => reasons.push(error.message()),
                },
            }
        }
        Err(Error::setup(format!("there is no place for sandboxes ({})", reasons.join("; ")))
            .help("set TRIPLINE_TMP to a folder with a short path, in no repository, where programs can run"))
    }

    fn create_in(base: &Path, host: &Host) -> Result<Self> {
        let create = || -> std::io::Result<Self> {
            // A fresh random name: a folder that someone else put there is never taken over.
            let folder = tempfile::Builder::new()
                .prefix(PREFIX)
                .rand_bytes(RANDOM_LETTERS)
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir_in(base)?;
            let lock = run_lock::create(folder.path())?;
            std::os::unix::fs::symlink(&host.exe, folder.path().join("tripline"))?;
            Ok(Self { path: folder.keep(), sandboxes: 0, kept: Vec::new(), _lock: lock })
        };
        create().context(|| base.display())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Tells this run from others.
    pub fn id(&self) -> String {
        format!("{}-{}", self.path.file_name().unwrap_or_default().display(), std::process::id())
    }

    /// This program under the name `tripline`, whatever it was built as.
    pub fn program(&self) -> PathBuf {
        self.path.join("tripline")
    }

    /// A path that no test of this run has had.
    pub fn next_sandbox(&mut self) -> PathBuf {
        self.sandboxes += 1;
        let mut name = Vec::new();
        let mut rest = self.sandboxes;
        while rest > 0 {
            name.extend(char::from_digit(rest % 36, 36));
            rest /= 36;
        }
        self.path.join(name.iter().rev().collect::<String>())
    }

    pub fn keep(&mut self, sandbox: &Path) {
        self.kept.push(sandbox.to_owned());
    }
}

impl Drop for RunDirectory {
    /// A folder with kept sandboxes loses its lock file, so no later run sweeps it.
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

/// Where the sandboxes of a project in this folder could lie, but for memory.
pub fn other_places(project: &Path) -> impl Iterator<Item = &Path> {
    let is_fit = |base: &&Path| unfit(base).is_none() && rustix::fs::access(*base, Access::WRITE_OK).is_ok();
    BASES[1..].iter().map(Path::new).filter(is_fit).chain(project.ancestors().skip(1).find(is_fit))
}

pub fn room(base: &Path) -> u64 {
    rustix::fs::statvfs(base).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

fn unfit(base: &Path) -> Option<&'static str> {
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

fn sweep(base: &Path, uid: u32) {
    for entry in base.read_dir().into_iter().flatten().flatten() {
        let is_ours = run_lock::is_named_like_a_run(entry.file_name().as_ref())
            && entry
                .metadata()
                .is_ok_and(|found| found.is_dir() && found.uid() == uid && found.mode() & 0o77 == 0);
        if is_ours && let Some(_lock) = run_lock::take_over(&entry.path()) {
            kill_processes_of(&entry.path());
            remove_run(&entry.path());
        }
    }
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
        let mut host = Host::read().unwrap();
        host.env.insert("TRIPLINE_TMP".into(), base.path().into());
        let living = RunDirectory::create(&host).unwrap();
        for (name, has_lock) in [("tlDEAD1", true), ("tlOTHER", false), ("planted", true)] {
            let folder = base.path().join(name);
            fs::create_dir(&folder).unwrap();
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).unwrap();
            fs::write(folder.join(if has_lock { LOCK } else { "mine" }), "").unwrap();
        }
        std::os::unix::fs::symlink(base.path().join("planted"), base.path().join("tlLINK1")).unwrap();

        drop(RunDirectory::create(&host).unwrap());
        assert!(!base.path().join("tlDEAD1").exists());
        assert!(living.path().join(LOCK).exists());
        assert!(base.path().join("tlOTHER/mine").exists() && base.path().join("planted").join(LOCK).exists());
    }
}
