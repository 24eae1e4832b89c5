//! Decides on calls that signal a process.

use rustix::process::Pid;

use super::attempt::{Signal, Target};
use super::ledger::Offence;
use super::tracee::Tracee;
use super::{Answer, Judge};
use crate::model::Guard;
use crate::sys::process::{
    Process, {self},
};

impl Judge {
    pub(super) fn on_signal(&mut self, tracee: Tracee, target: Target, signal: Signal) -> Answer {
        let receivers: Vec<Process> = match target {
            Target::Process(pid) if pid == tracee.0 => return Answer::Proceed,
            Target::Process(pid) => process::read(pid).into_iter().collect(),
            Target::Group(group) => process::everyone().into_iter().filter(|it| it.group == group).collect(),
            Target::Everyone => process::everyone(),
        };
        let Some(stranger) = receivers.iter().find(|receiver| !receiver.is_zombie && !is_own(receiver))
        else {
            // This may be the last chance to see a daemon.
            receivers.iter().for_each(|receiver| self.subject.daemons.inspect(receiver.pid));
            return Answer::Proceed;
        };
        if tracee.has_own_namespace("pid") {
            return Answer::Proceed;
        }
        let whom = match target {
            Target::Everyone => "every process".to_owned(),
            _ if stranger.pid == process::own_pid() => "its parent, which is tripline".to_owned(),
            _ => format!("`{}`, a process that is not its own", stranger.name),
        };
        let deed = match signal {
            // It only asks whether the process is there, which Landlock would not let it find out.
            Signal::Number(0) => {
                let exists = Pid::from_raw(stranger.pid).map_or(Ok(()), rustix::process::test_kill_process);
                return exists.map_or_else(Answer::Fail, |()| Answer::Succeed);
            }
            Signal::Number(number) => match signal_hook::low_level::signal_name(number) {
                Some(name) => format!("send {name} to {whom}"),
                None => format!("send signal {number} to {whom}"),
            },
            Signal::OnInput => format!("have the kernel signal {whom}"),
            Signal::Attach => format!("attach a debugger to {whom}"),
        };
        let advice = "signal only processes that the test started, by their ids";
        let line = "`layers = { namespaces = false, landlock = false, observer = false }`".to_owned();
        self.block(tracee, Offence { guard: Guard::Signal, deed, advice, line })
    }
}

/// Whether it descends from this worker. One that has gone meanwhile is nobody else's either.
fn is_own(process: &Process) -> bool {
    let descends = |process: &Process| {
        std::iter::successors(Some(process.parent), |pid| Some(process::read(*pid)?.parent))
            .any(|ancestor| ancestor == process::own_pid())
    };
    // An ancestor that ends during the walk breaks it, and the process then has a new line of parents.
    descends(process) || (0..3).any(|_| process::read(process.pid).is_none_or(|now| descends(&now)))
}
