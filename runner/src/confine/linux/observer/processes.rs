//! Decides on calls that signal a process, or change how it runs.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::Pid;

use super::intent::Recipient;
use super::tracee::Tracee;
use super::{Answer, CallJudge};
use crate::model::{Disturbance, ForbiddenCall, OutsideProcess};
use crate::sys::process::{self, Process};

impl CallJudge {
    /// Blocks a call that would reach a living process other than the test's own.
    pub(super) fn on_disturbance(
        &mut self,
        tracee: Tracee,
        recipient: Recipient,
        how: Disturbance,
    ) -> Answer {
        let all_processes = || process::all_processes().into_iter();
        let reached: Vec<Process> = match recipient {
            Recipient::Process(pid) if pid == tracee.0 => return Answer::Proceed,
            Recipient::Process(pid) => process::read(pid).into_iter().collect(),
            Recipient::Group(group) => all_processes().filter(|process| process.group == group).collect(),
            Recipient::User(user) => {
                all_processes().filter(|process| owner_of(process) == Some(user)).collect()
            }
            Recipient::Everyone => all_processes().collect(),
        };
        let is_server = |process: &Process| self.test.servers.contains(&process.pid);
        let is_stranger = |process: &&Process| !process.is_zombie && (is_server(process) || !is_own(process));
        let Some(stranger) = reached.iter().find(is_stranger) else {
            for process in &reached {
                self.check_for_daemon(process.pid);
            }
            return Answer::Proceed;
        };
        // In a PID namespace of the test's own, the id means another process, and none outside can be reached.
        if tracee.has_own_namespace("pid") {
            return Answer::Proceed;
        }
        // Signal 0 only asks whether the process is there, which Landlock would not let it find out.
        if how == Disturbance::Signal(0) {
            let exists = Pid::from_raw(stranger.pid).map_or(Ok(()), rustix::process::test_kill_process);
            return match exists {
                Ok(()) => Answer::Succeed,
                Err(errno) => Answer::Fail(errno),
            };
        }
        let whom = match recipient {
            Recipient::Everyone | Recipient::User(_) => OutsideProcess::Everyone,
            _ if stranger.pid == process::own_pid() || is_server(stranger) => OutsideProcess::Worker,
            _ => OutsideProcess::Named(stranger.name.clone()),
        };
        self.ledger.block(tracee, ForbiddenCall::Disturb { how, whom })
    }
}

/// The process that a file under `/proc` belongs to.
pub fn process_of(path: &Path) -> Option<i32> {
    path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?.parse().ok()
}

fn owner_of(process: &Process) -> Option<u32> {
    Some(Path::new("/proc").join(process.pid.to_string()).metadata().ok()?.uid())
}

/// Whether the process descends from this worker. One that has gone meanwhile counts too, as nothing can harm it.
fn is_own(process: &Process) -> bool {
    if descends_from_worker(process) {
        return true;
    }
    // An ancestor that ends during the walk breaks the walk. The process then has a new parent, so it is read again.
    (0..3).any(|_| process::read(process.pid).is_none_or(|now| descends_from_worker(&now)))
}

fn descends_from_worker(process: &Process) -> bool {
    let mut ancestors = std::iter::successors(Some(process.parent), |pid| Some(process::read(*pid)?.parent));
    ancestors.any(|ancestor| ancestor == process::own_pid())
}
