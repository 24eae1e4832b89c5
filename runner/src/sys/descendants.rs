//! Keeps track of every process that this one has started, directly or not.
//!
//! A daemon's parent exits, and the daemon becomes an orphan. On Linux this process asks to be a "subreaper": the
//! kernel then makes it the parent of such orphans, so following parents finds them all.
//!
//! macOS and emulated containers have no subreapers. There an [`OrphanTracker`] recognises an orphan by its session, by
//! the sandbox's variable in its environment, or by having seen it before. That can miss one.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::process::{Process, all_processes, own_pid, read, system, with_descendants};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The processes below this one. A worker, its keeper and a tether each have one such value.
#[derive(Default)]
pub struct Descendants {
    /// The fork servers, which are not listed, although their children are. Another thread has started them.
    spared: Vec<i32>,
    is_step_running: bool,
    /// `None` if this process is a subreaper.
    tracker: Option<OrphanTracker>,
}

/// Recognises orphans on a host without subreapers.
struct OrphanTracker {
    /// Every process in this session is a descendant.
    session: i32,
    /// When this process started. No older process can be a descendant.
    since: u64,
    /// The entry that the running job's processes have in their environment.
    marker: Option<OsString>,
    /// Where the marker is saved, so that the keeper can go on if the worker dies.
    marker_file: Option<PathBuf>,
    /// The descendants at the last listing, each as its id and its start time.
    known_descendants: HashSet<(i32, u64)>,
    /// The processes that are known to lack the marker, which saves reading their environment again.
    known_unmarked: HashSet<(i32, u64)>,
}

/// Makes orphans this process's children, if the host lets it. The first process of a namespace gets them anyway.
pub fn adopt_orphans() -> bool {
    own_pid() == 1 || system::become_subreaper()
}

pub fn has_subreapers() -> bool {
    system::has_subreapers()
}

impl Descendants {
    /// Makes this process a subreaper, or else begins to track orphans.
    pub fn adopt_all() -> Self {
        if adopt_orphans() {
            return Self::default();
        }
        tracing::debug!("this host has no subreapers, so orphans are tracked by session and environment");
        let tracker = OrphanTracker {
            session: own_pid(),
            since: read(own_pid()).map_or(0, |own| own.started),
            marker: None,
            marker_file: None,
            known_descendants: HashSet::new(),
            known_unmarked: HashSet::new(),
        };
        Self { tracker: Some(tracker), ..Self::default() }
    }

    /// How often to call [`Self::list`], so that a process is seen before it is orphaned. A subreaper need not poll.
    pub fn poll_interval(&self) -> Option<Duration> {
        if self.tracker.is_some() { Some(POLL_INTERVAL) } else { None }
    }

    /// Has each job's marker saved in this file. A worker calls this for the sake of its keeper.
    pub fn save_markers_in(&mut self, marker_file: PathBuf) {
        if let Some(tracker) = &mut self.tracker {
            tracker.marker_file = Some(marker_file);
        }
    }

    /// Makes a keeper track the processes of its worker, which has died.
    pub fn take_over_from(&mut self, worker: i32, marker_file: &Path) {
        if let Some(tracker) = &mut self.tracker {
            tracker.session = worker;
            tracker.marker = std::fs::read(marker_file).ok().map(OsString::from_vec);
        }
    }

    /// Begins to track the job that runs in this sandbox.
    pub fn begin(&mut self, sandbox: &Path) {
        let Some(tracker) = &mut self.tracker else { return };
        let marker = OsString::from_iter(["TRIPLINE_SANDBOX=".as_ref(), sandbox.as_os_str()]);
        if let Some(file) = &tracker.marker_file {
            let _ = std::fs::write(file, marker.as_bytes());
        }
        tracker.marker = Some(marker);
        tracker.known_unmarked.clear();
    }

    /// Leaves these fork servers out of the list from now on, in place of the earlier ones.
    pub fn spare(&mut self, servers: Vec<i32>) {
        self.spared = servers;
    }

    /// Says whether a step of the job may still be running. While there is a fork server, [`Self::has_child`] does
    /// not see a step, so [`Self::list`] must then read all processes.
    pub fn set_step_running(&mut self, is_running: bool) {
        self.is_step_running = is_running;
    }

    /// Whether any descendant is left. For a subreaper that is usually one system call, while [`Self::list`] reads
    /// every process of the host.
    pub fn any(&mut self) -> bool {
        if self.tracker.is_some() {
            return !self.list().is_empty();
        }
        self.has_child() || (!self.spared.is_empty() && !self.list().is_empty())
    }

    /// Whether this process has a child, other than a fork server. To leave the servers out, it asks only for the
    /// children of the calling thread. That is the first thread, to which the kernel hands orphans.
    fn has_child(&self) -> bool {
        system::has_child(!self.spared.is_empty())
    }

    /// The descendants that still run, without the fork servers.
    pub fn list(&mut self) -> Vec<Process> {
        if self.is_known_to_be_empty() {
            return Vec::new();
        }
        let mut all = all_processes();
        let mut ours = with_descendants(&all, HashSet::from([own_pid()]));
        if let Some(tracker) = &mut self.tracker {
            ours = tracker.add_orphans(&all, ours);
        }
        all.retain(|process| ours.contains(&process.pid) && process.pid != own_pid() && !process.is_zombie);
        all.retain(|process| !self.spared.contains(&process.pid));
        all
    }

    /// Whether the kernel can rule out descendants without a listing of all processes.
    fn is_known_to_be_empty(&self) -> bool {
        let step_may_be_unseen = self.is_step_running && !self.spared.is_empty();
        self.tracker.is_none() && !self.has_child() && !step_may_be_unseen
    }
}

impl OrphanTracker {
    /// Adds to `ours` the orphans among `all`, and their descendants.
    fn add_orphans(&mut self, all: &[Process], mut ours: HashSet<i32>) -> HashSet<i32> {
        for process in all {
            if process.started >= self.since && !ours.contains(&process.pid) && self.recognises(process) {
                ours.insert(process.pid);
            }
        }
        let ours = with_descendants(all, ours);
        self.known_descendants.clear();
        for process in all {
            if ours.contains(&process.pid) {
                self.known_descendants.insert((process.pid, process.started));
            }
        }
        ours
    }

    fn recognises(&mut self, process: &Process) -> bool {
        let identity = (process.pid, process.started);
        if process.session == self.session || self.known_descendants.contains(&identity) {
            return true;
        }
        let Some(marker) = &self.marker else { return false };
        if self.known_unmarked.contains(&identity) {
            return false;
        }
        let entries = system::environment_entries(process.pid);
        if entries.contains(marker) {
            return true;
        }
        // A process shows no variables while it starts a program, so such a one is read again next time.
        if !entries.is_empty() {
            self.known_unmarked.insert(identity);
        }
        false
    }
}
