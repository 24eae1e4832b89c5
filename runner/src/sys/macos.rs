//! Processes where there is no subreaper. An orphan is known by its session, by the sandbox's variable,
//! or by having been seen while its parent lived.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::process::{Process, own_pid, with_descendants};

/// Everything that this process has started, as far as it can be traced.
pub struct Descendants {
    system: System,
    /// The entry that the running test's processes have in their environment.
    marker: OsString,
    seen: HashSet<(i32, u64)>,
}

impl Descendants {
    /// How often [`Self::list`] must be called so as to lose few.
    pub const POLL: Option<Duration> = Some(Duration::from_millis(100));

    pub fn adopt_all() -> std::io::Result<Self> {
        let system = System::new().map_err(|cause| std::io::Error::other(cause.to_string()))?;
        Ok(Self { system, marker: OsString::new(), seen: HashSet::new() })
    }

    pub fn begin(&mut self, sandbox: &Path) {
        self.marker = "TRIPLINE_SANDBOX=".into();
        self.marker.push(sandbox);
    }

    /// No fork server runs on this system.
    pub fn spare(&mut self, _servers: Vec<i32>) {}

    pub fn expect_step(&mut self, _is_running: bool) {}

    pub fn any(&mut self) -> bool {
        !self.list().is_empty()
    }

    pub fn list(&mut self) -> Vec<Process> {
        let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::OnlyIfNotSet);
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let me = own_pid();
        let mut roots = HashSet::from([me]);
        let mut all = Vec::new();
        for found in self.system.processes().values() {
            let process = convert(found);
            let is_marked = !self.marker.is_empty() && found.environ().contains(&self.marker);
            if is_marked || process.session == me || self.seen.contains(&(process.pid, process.started)) {
                roots.insert(process.pid);
            }
            all.push(process);
        }
        let ours = with_descendants(&all, roots);
        all.retain(|process| ours.contains(&process.pid) && process.pid != me && !process.is_zombie);
        self.seen = all.iter().map(|process| (process.pid, process.started)).collect();
        all
    }
}

fn convert(found: &sysinfo::Process) -> Process {
    let pid = found.pid().as_u32() as i32;
    let group = rustix::process::getpgid(Pid::from_raw(pid));
    Process {
        pid,
        parent: found.parent().map_or(0, |parent| parent.as_u32() as i32),
        group: group.map_or(0, |group| group.as_raw_nonzero().get()),
        session: found.session_id().map_or(0, |session| session.as_u32() as i32),
        started: found.start_time(),
        name: found.name().to_string_lossy().into_owned(),
        // Only a pane's shell matters here, and that has its tool's server for a parent.
        has_terminal: found.environ().iter().any(|entry| {
            ["TMUX_PANE=", "HERDR_PANE_ID=", "WINDOW=", "ZELLIJ_PANE_ID="]
                .iter()
                .any(|start| entry.as_bytes().starts_with(start.as_bytes()))
        }) && found.parent().is_some_and(|parent| parent.as_u32() != 1),
        is_busy: false,
        is_zombie: found.status() == ProcessStatus::Zombie,
    }
}

pub fn arguments(pid: i32) -> Vec<OsString> {
    look_at(pid, ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always), |found| found.cmd().to_vec())
}

/// The `NAME=value` entries that the process started with.
pub(super) fn environment_entries(pid: i32) -> Vec<OsString> {
    look_at(pid, ProcessRefreshKind::nothing().with_environ(UpdateKind::Always), |found| {
        found.environ().to_vec()
    })
}

pub fn everyone() -> Vec<Process> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    system.processes().values().map(convert).collect()
}

fn look_at(
    pid: i32,
    details: ProcessRefreshKind,
    read: impl Fn(&sysinfo::Process) -> Vec<OsString>,
) -> Vec<OsString> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let pid = sysinfo::Pid::from_u32(pid as u32);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, details);
    system.process(pid).map(read).unwrap_or_default()
}

/// Whether any process in sight was started under this name.
pub fn is_running(program: &str) -> bool {
    let Ok(mut system) = System::new() else { return false };
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always),
    );
    system.processes().values().any(|process| {
        process.name() == program
            || process.cmd().first().is_some_and(|first| Path::new(first).ends_with(program))
    })
}

pub fn read(pid: i32) -> Option<Process> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::Pid::from_u32(pid as u32));
    let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, details);
    system.process(pid).map(convert)
}

/// Others' descriptors are out of sight here, so these are the files that a `tee` of this process group names.
pub fn written_by_readers_of(_pipe: &std::fs::Metadata) -> Vec<std::fs::Metadata> {
    let group = rustix::process::getpgrp().as_raw_nonzero().get();
    let tees = everyone().into_iter().filter(|process| process.group == group && process.name == "tee");
    let words = tees.flat_map(|tee| arguments(tee.pid).into_iter().skip(1));
    words.filter_map(|word| std::fs::metadata(word).ok()).collect()
}
