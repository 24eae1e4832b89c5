//! The `env` guard: finds daemons that start with a forbidden variable.
//!
//! A daemon such as a tmux server passes the environment that it started with to all that it starts later, so a
//! variable that was meant for one command spreads. Each job, or process that runs several, has one [`Daemons`], which
//! its worker and the observer share.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::confine::{Detector, is_blinded};
use crate::model::variables::NameSet;
use crate::model::{Guard, Violation};
use crate::sessions::server_tool;
use crate::sys::process::{self, Process};

/// A detached process that ends sooner is a command, such as one run under `setsid`, and no daemon.
const LEAST_LIFE: Duration = Duration::from_millis(100);

/// Watches one test's processes. The worker polls it, and the observer adds what a poll could miss.
///
/// It holds `None`, and does nothing, if the family forbids no variable.
#[derive(Clone, Default)]
pub struct Daemons(Option<Arc<Mutex<DaemonRecord>>>);

#[derive(Default)]
struct DaemonRecord {
    forbidden: NameSet,
    /// The running step's own process, which is the worker's child without being an orphan.
    leader: i32,
    /// When each detached process was first seen, by its id and start time.
    first_seen: HashMap<(i32, u64), Instant>,
    /// The id, start time and name of each process whose environment has been read.
    checked: HashSet<(i32, u64, String)>,
    /// For each set of forbidden names, the first program that started with them, and how many did.
    offenders: BTreeMap<Vec<String>, (String, u32)>,
}

impl Daemons {
    pub const POLL: Duration = Duration::from_millis(20);

    pub fn forbidding(forbidden: &NameSet) -> Self {
        if forbidden.is_empty() {
            return Self(None);
        }
        let record = DaemonRecord { forbidden: forbidden.clone(), ..DaemonRecord::default() };
        Self(Some(Arc::new(Mutex::new(record))))
    }

    pub fn is_armed(&self) -> bool {
        self.0.is_some()
    }

    pub fn step_began(&self, leader: i32) {
        if let Some(mut state) = self.state() {
            state.leader = leader;
        }
    }

    /// Checks each detached process that has lived long enough to be a daemon.
    pub fn poll(&self, descendants: &[Process]) {
        let Some(mut state) = self.state() else { return };
        for process in descendants {
            if state.is_detached(process) {
                let since =
                    *state.first_seen.entry((process.pid, process.started)).or_insert_with(Instant::now);
                if since.elapsed() >= LEAST_LIFE || is_tool_server(process) {
                    state.check(process);
                }
            }
        }
    }

    /// Checks a process that starts to listen or is signalled. If it is detached, it is a daemon at any age.
    pub fn inspect(&self, pid: i32) {
        if let Some(mut state) = self.state()
            && let Some(process) = process::read(pid).filter(|process| state.is_detached(process))
        {
            state.check(&process);
        }
    }

    /// Checks the processes that have outlived the test.
    pub fn inspect_leaked(&self, leaked: &[Process]) {
        if let Some(mut state) = self.state() {
            for process in leaked.iter().filter(|process| !process.has_terminal) {
                state.check(process);
            }
        }
    }

    pub fn take_violations(&self) -> Vec<Violation> {
        let Some(mut state) = self.state() else { return Vec::new() };
        if is_blinded(Guard::Env, Detector::Processes) {
            return Vec::new();
        }
        let offenders = std::mem::take(&mut state.offenders).into_iter();
        offenders.map(|(names, (program, count))| Violation::Daemon { program, names, count }).collect()
    }

    fn state(&self) -> Option<MutexGuard<'_, DaemonRecord>> {
        Some(self.0.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl DaemonRecord {
    fn is_detached(&self, process: &Process) -> bool {
        let is_orphan = [process::own_pid(), 1].contains(&process.parent);
        // The step's own process may make a call before its id is known. It is then the one that leads a process
        // group without leading a session.
        let is_leader = process.pid == self.leader
            || (self.leader == 0 && process.group == process.pid && process.session != process.pid);
        is_tool_server(process)
            || (!process.has_terminal && !is_leader && (is_orphan || process.session == process.pid))
    }

    fn check(&mut self, process: &Process) {
        // A process with a new name has run another program, with another environment, so it is checked again.
        if !self.checked.insert((process.pid, process.started, process.name.clone())) {
            return;
        }
        let names =
            process::environment(process.pid).into_keys().filter(|name| self.forbidden.contains(name));
        let mut names: Vec<String> = names.map(|name| name.to_string_lossy().into_owned()).collect();
        names.sort();
        if !names.is_empty() {
            let (_, count) = self.offenders.entry(names).or_insert_with(|| (process.name.clone(), 0));
            *count += 1;
        }
    }
}

fn is_tool_server(process: &Process) -> bool {
    server_tool(process).is_some()
}
