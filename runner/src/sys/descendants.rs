//! Everything that this process has started. As a subreaper it loses none. Where it cannot be one, as on macOS and
//! in emulated containers, it knows an orphan by its session, by the sandbox's variable, or by having seen it before.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::process::{Process, everyone, own_pid, read, system, with_descendants};

const POLL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Descendants {
    /// Fork servers, which another thread than the caller's has started. Their children count.
    spared: Vec<i32>,
    has_step: bool,
    trail: Option<OrphanTrail>,
}

struct OrphanTrail {
    session: i32,
    /// No older process can be a descendant, so its variables need no reading.
    since: u64,
    /// The entry that the running job's processes have in their environment.
    marker: Option<OsString>,
    /// Where the marker is written down, for the keeper.
    note: Option<PathBuf>,
    seen: HashSet<(i32, u64)>,
    strangers: HashSet<(i32, u64)>,
}

/// Makes orphans this process's children, if the host lets it. The first process of a namespace gets them anyway.
pub fn adopt_orphans() -> bool {
    own_pid() == 1 || system::become_subreaper()
}

pub fn has_subreapers() -> bool {
    system::has_subreapers()
}

impl Descendants {
    pub fn adopt_all() -> Self {
        let trail = (!adopt_orphans()).then(|| OrphanTrail {
            session: own_pid(),
            since: read(own_pid()).map_or(0, |own| own.started),
            marker: None,
            note: None,
            seen: HashSet::new(),
            strangers: HashSet::new(),
        });
        Self { trail, ..Self::default() }
    }

    /// How often [`Self::list`] must be called so as to lose few.
    pub fn poll_interval(&self) -> Option<Duration> {
        self.trail.as_ref().map(|_| POLL)
    }

    /// For a worker: has each job's marker written to this file.
    pub fn leave_notes(&mut self, note: PathBuf) {
        self.trail.iter_mut().for_each(|trail| trail.note = Some(note.clone()));
    }

    /// For its keeper, once the worker has gone.
    pub fn take_over_from(&mut self, worker: i32, note: &Path) {
        if let Some(trail) = &mut self.trail {
            trail.session = worker;
            trail.marker = std::fs::read(note).ok().map(|entry| OsStr::from_bytes(&entry).to_owned());
        }
    }

    pub fn begin(&mut self, sandbox: &Path) {
        let Some(trail) = &mut self.trail else { return };
        let marker = OsString::from_iter(["TRIPLINE_SANDBOX=".as_ref(), sandbox.as_os_str()]);
        let _ = trail.note.as_ref().map(|note| std::fs::write(note, marker.as_bytes()));
        trail.marker = Some(marker);
        trail.strangers.clear();
    }

    pub fn spare(&mut self, servers: Vec<i32>) {
        self.spared = servers;
    }

    /// Whether a process that was started on purpose, and is no orphan, may still run.
    pub fn expect_step(&mut self, is_running: bool) {
        self.has_step = is_running;
    }

    /// For a subreaper usually one system call, where [`Self::list`] reads every process.
    pub fn any(&mut self) -> bool {
        if self.trail.is_some() {
            return !self.list().is_empty();
        }
        self.has_child() || (!self.spared.is_empty() && !self.list().is_empty())
    }

    /// Beside a server it sees only orphans, which the kernel hands to the first thread.
    fn has_child(&self) -> bool {
        system::has_child(!self.spared.is_empty())
    }

    pub fn list(&mut self) -> Vec<Process> {
        if self.trail.is_none() && !self.has_child() && (self.spared.is_empty() || !self.has_step) {
            return Vec::new();
        }
        let mut all = everyone();
        let mut ours = with_descendants(&all, HashSet::from([own_pid()]));
        if let Some(trail) = &mut self.trail {
            ours = trail.add_orphans(&all, ours);
        }
        all.retain(|process| ours.contains(&process.pid) && process.pid != own_pid() && !process.is_zombie);
        all.retain(|process| !self.spared.contains(&process.pid));
        all
    }
}

impl OrphanTrail {
    fn add_orphans(&mut self, all: &[Process], mut ours: HashSet<i32>) -> HashSet<i32> {
        for process in all.iter().filter(|process| process.started >= self.since) {
            let identity = (process.pid, process.started);
            if ours.contains(&process.pid) || process.session == self.session || self.seen.contains(&identity)
            {
                ours.insert(process.pid);
            } else if let Some(marker) = &self.marker
                && !self.strangers.contains(&identity)
            {
                // A process shows no variables while it starts a program, so then it is asked again.
                match &system::environment_entries(process.pid)[..] {
                    entries if entries.contains(marker) => _ = ours.insert(process.pid),
                    [] => {}
                    _ => _ = self.strangers.insert(identity),
                }
            }
        }
        let ours = with_descendants(all, ours);
        self.seen = all.iter().filter(|it| ours.contains(&it.pid)).map(|it| (it.pid, it.started)).collect();
        ours
    }
}
