//! A process that has loaded a family's tests, and runs one job after another for as long as its sandbox stays clean.
//!
//! Each job has its own deadline, output, evidence and check for leaks. After a job the process waits, and the worker
//! compares the sandbox with its [`CleanState`]. If nothing differs, the job is over and the process *goes on*.
//! Otherwise the process ends in the normal way, as a part of that job, and the next job gets a new process and a new
//! sandbox. A sandbox is never cleaned under a process that goes on, since the process may remember what was there.
//!
//! Start reading at [`Steps::run_in_loaded_process`].

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use super::capture::OutputSource;
use super::channel::{PauseEvent, ProcessChannel, ProcessMessage, ProcessPause};
use super::clean_state::{CleanState, ProcessSet};
use super::fork_server::ForkServer;
use super::protocol::JobEnd;
use super::steps::Steps;
use super::supervise::{StepEvent, Urgency};
use crate::base::paths::AnyPath;
use crate::model::Exit;

/// Stands between the arguments of a job and those of the next.
const NEXT_JOB: &str = "--next-job";

pub struct TestProcess {
    pub sandbox: AnyPath,
    /// The server that it is a fork of.
    pub server: Option<ForkServer>,
    /// Whether it has got as far as to take a job.
    pub has_begun: bool,
    channel: Rc<ProcessChannel>,
    life: ProcessLife,
    /// The process, and the wrappers that started it and wait for it. The outermost comes last.
    processes: Vec<i32>,
    /// There is none if the process was given only one job.
    clean: Option<CleanState>,
}

enum ProcessLife {
    /// It is still to be forked, and will get this end of its channel.
    Planned(UnixStream),
    /// It runs, and its end shows by the end of this process.
    Running { leader: i32 },
}

impl TestProcess {
    /// The server forks it at the start of its first job.
    pub fn to_fork(server: ForkServer) -> io::Result<Self> {
        let (channel, far_end) = ProcessChannel::open().inspect_err(|_| server.kill())?;
        Ok(Self {
            sandbox: server.sandbox.clone(),
            server: Some(server),
            has_begun: false,
            channel: Rc::new(channel),
            life: ProcessLife::Planned(far_end),
            processes: Vec::new(),
            clean: None,
        })
    }

    /// One that has loaded the tests itself, and is ready. `processes` must not be empty.
    pub fn unforked(sandbox: AnyPath, channel: Rc<ProcessChannel>, processes: Vec<i32>) -> Self {
        let life = ProcessLife::Running { leader: processes[processes.len() - 1] };
        Self { sandbox, server: None, has_begun: false, channel, life, processes, clean: None }
    }
}

impl Steps<'_> {
    /// Has the process run the job, and sets `goes_on` in the outcome if the process then waits for the next.
    pub(super) fn run_in_loaded_process(&mut self, process: &mut TestProcess) -> io::Result<JobEnd> {
        self.supervisor.awaited = process.server.as_ref().map(|server| Rc::clone(&server.channel));
        match (std::mem::replace(&mut process.life, ProcessLife::Running { leader: 0 }), &process.server) {
            (ProcessLife::Planned(far_end), Some(server)) => {
                tracing::debug!("the test's step starts as a fork");
                let output = self.supervisor.capture.writing_end(OutputSource::Test)?;
                let Ok(leader) = self.supervisor.begin_step(|_| server.channel.fork(output.as_fd(), far_end))
                else {
                    self.supervisor.awaited = None;
                    return Ok(JobEnd::WorkerLost);
                };
                process.life = ProcessLife::Running { leader };
                process.processes = vec![leader];
            }
            (ProcessLife::Running { leader }, _) => {
                tracing::debug!("the test's step starts in a process that is there");
                process.life = ProcessLife::Running { leader };
                self.supervisor.resume_step(leader);
                self.hand_over_job(process);
            }
            (ProcessLife::Planned(_), None) => unreachable!("only a fork is planned"),
        }
        self.supervisor.listened = Some(Rc::clone(&process.channel));
        let end = self.follow_job(process);
        self.supervisor.listened = None;
        if !self.outcome.goes_on {
            self.supervisor.stop_awaiting();
        }
        tracing::debug!(end = end.for_log(), goes_on = self.outcome.goes_on, "the test's step ends");
        Ok(end)
    }

    fn hand_over_job(&mut self, process: &mut TestProcess) {
        if self.job.only_ends_process {
            return self.end_process(process);
        }
        let mut words: Vec<OsString> = self.job.invocation.args.clone();
        if let Some(next) = self.job.next() {
            words.push(NEXT_JOB.into());
            words.extend_from_slice(next);
            if process.clean.is_none() {
                // What loading the tests has started or written is no test's doing. A new fork has no children yet.
                let others = self.other_processes(&process.processes, process.server.is_none());
                self.take_written();
                process.clean = Some(CleanState::new((self.compared_folders)(), others));
            }
        }
        self.outcome.follows_other_tests = std::mem::replace(&mut process.has_begun, true);
        process.channel.send(&words);
    }

    /// Answers the process's messages until the job is over.
    fn follow_job(&mut self, process: &mut TestProcess) -> JobEnd {
        let mut deadline = self.supervisor.deadline_after(self.job.timeout);
        loop {
            match self.supervisor.await_step(&HashSet::new(), deadline, Urgency::Stop) {
                StepEvent::Ended(end) => return end,
                StepEvent::Message(ProcessMessage::Ready(_)) => self.hand_over_job(process),
                StepEvent::Message(ProcessMessage::Paused(pause)) => {
                    if !self.note_pause(process, &pause) {
                        process.channel.send(&[]);
                    } else if let Some(left) = self.what_is_left(process, &pause) {
                        tracing::debug!(left, "the process must end");
                        self.outcome.left_behind = Some(left.to_owned());
                        self.end_process(process);
                        // The test is over, and what follows is the teardown of the whole process.
                        deadline = self.supervisor.deadline_after(self.job.timeout);
                    } else {
                        self.outcome.goes_on = true;
                        return JobEnd::Exited(Exit::Code(0));
                    }
                }
                // The process is about to end, or a test has closed its socket. Then only its end is left to wait for.
                StepEvent::Message(_) => self.supervisor.listened = None,
            }
        }
    }

    /// Brings the clean state up to date. Returns whether the job is done.
    fn note_pause(&mut self, process: &mut TestProcess, pause: &ProcessPause) -> bool {
        let Some(clean) = &mut process.clean else { return true };
        clean.leave_out(&pause.own_folders);
        clean.fixtures_torn_down(&pause.torn_down);
        match pause.event {
            PauseEvent::FixtureBegins => {
                clean.fixture_begins(
                    self.other_processes(&process.processes, pause.has_children),
                    self.take_written(),
                );
            }
            PauseEvent::FixtureMade(id) => {
                clean.fixture_made(
                    id,
                    self.other_processes(&process.processes, pause.has_children),
                    self.take_written(),
                );
            }
            PauseEvent::LastTeardown => self.begin_last_teardown(),
            PauseEvent::JobDone { .. } => return true,
        }
        false
    }

    fn begin_last_teardown(&self) {
        if let Some(observer) = &self.supervisor.resources.observer {
            observer.begin_last_teardown();
        }
    }

    fn end_process(&self, process: &TestProcess) {
        self.begin_last_teardown();
        process.channel.close();
    }

    /// What keeps the next job from running in this process, in words for the user.
    fn what_is_left<'p>(&mut self, process: &mut TestProcess, pause: &'p ProcessPause) -> Option<&'p str> {
        let PauseEvent::JobDone { left, has_failed } = &pause.event else { return Some("no result") };
        if left.is_some() {
            return left.as_deref();
        }
        let (Some(clean), Some(_)) = (&mut process.clean, self.job.next()) else {
            return Some("no next job");
        };
        // Processes come first, as one that is on its way out may still change files.
        self.overlook(&process.processes, pause.has_children);
        let survivors = self.supervisor.survivors(self.profile.leak_grace, |all| clean.known_processes(all));
        self.overlook(&[], true);

        let observer = self.supervisor.resources.observer.as_deref();
        if !survivors.is_empty() {
            Some("a process")
        } else if !clean.has_same_files() {
            Some("a file in the sandbox")
        } else if clean.has_new_litter(self.take_written(), self.policy) {
            Some("a file in the checkout")
        } else if self.job.keep && (*has_failed || observer.is_some_and(|observer| observer.has_violations()))
        {
            Some("a sandbox for --keep")
        } else if !clean.has_room() {
            Some("a great deal under `tmp_path`")
        } else if observer.is_some_and(|observer| observer.has_blind_spots()) {
            Some("whatever the observer could not see")
        } else if observer.is_none() && (self.is_worker_altered)() {
            Some("a setting of the worker")
        } else if self.supervisor.urgency == Urgency::Kill || self.supervisor.has_step_ended() {
            Some("no process")
        } else {
            None
        }
    }

    fn other_processes(&mut self, own: &[i32], has_children: bool) -> ProcessSet {
        self.overlook(own, has_children);
        let others = self.supervisor.resources.descendants.list();
        self.overlook(&[], true);
        others.iter().map(|other| (other.pid, other.started)).collect()
    }

    fn take_written(&self) -> Vec<AnyPath> {
        let observer = self.supervisor.resources.observer.as_ref();
        observer.map(|observer| observer.take_written_in_checkout()).unwrap_or_default()
    }

    /// Leaves these processes out of the worker's descendants. If they have no children, listing the rest is cheap.
    fn overlook(&mut self, processes: &[i32], may_have_children: bool) {
        let descendants = &mut self.supervisor.resources.descendants;
        descendants.spare([&self.server_processes[..], processes].concat());
        descendants.set_step_running(may_have_children);
    }
}
