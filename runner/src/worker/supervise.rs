//! Waits for a job's processes, keeps their deadline, and ends them.
//!
//! A [`Supervisor`] lives for one job, on the worker's main thread. [`Supervisor::step`] runs one step to its end, and
//! is the place to start reading. All waiting happens in [`Supervisor::wait`], which polls five things:
//!
//! - a socket that gets a byte for each SIGCHLD
//! - the runner's socket, for a request to stop or pause
//! - the channel of a fork server, if an answer is due
//! - the channel of a process that runs one job after another
//! - the pipes of the job's output
//!
//! A step ends when its first process does. The supervisor never waits for the end of a pipe, which a daemon may hold
//! open. It owns the job's clock too, which stands still while the run is paused, so a pause causes no timeout.

use std::collections::HashSet;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};

use super::capture::Capture;
use super::channel::{ProcessChannel, ProcessMessage};
use super::progress::ProgressWatch;
use super::protocol::{self, JobEnd, Request};
use crate::base::paths::AnyPath;
use crate::confine::CallObserver;
use crate::guards::daemons::Daemons;
use crate::model::Exit;
use crate::sys::group_tether::GroupTether;
use crate::sys::inheritance::next_child_event;
use crate::sys::own_program;
use crate::sys::process::{self, Descendants, Process};

/// The time between TERM and KILL, for a step that has timed out or is stopped.
const STEP_TERM_GRACE: Duration = Duration::from_secs(5);
/// The time between TERM and KILL, for processes that have outlived the steps.
const LEAK_TERM_GRACE: Duration = Duration::from_secs(1);
/// How long a fork server gets to tell the end of a test that was killed.
const LAST_ANSWER_LIMIT: Duration = Duration::from_secs(1);
/// A leftover process that is working, or waiting for a processor, may be on its way out. It gets this much more time.
const BUSY_GRACE_FACTOR: u32 = 8;
/// A job's output is not read during its first moments. Most tests end sooner, and are then read once instead of at
/// each line.
const UNREAD_AT_FIRST: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const SHORT_WAIT: Duration = Duration::from_millis(5);
/// Bounds one call of [`Supervisor::reap`].
/// Traced processes may never run out of events, and must not hold off a timeout.
const MOST_EVENTS: usize = 256;

/// What each job's supervisor borrows from the worker.
pub struct WorkerResources {
    /// The connection to the runner.
    pub socket: UnixStream,
    /// This becomes readable at each SIGCHLD.
    pub child_signals: UnixStream,
    pub descendants: Descendants,
    /// Kills the step's process group if the worker dies.
    pub tether: GroupTether,
    /// The link by which tests and shims start this program.
    pub program: AnyPath,
    pub observer: Option<Box<dyn CallObserver>>,
    /// The terminal that each test is given while it runs.
    pub terminal: Option<OwnedFd>,
}

/// What the runner has asked for, in rising urgency.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Proceed,
    Stop,
    Kill,
}

pub struct Supervisor<'a> {
    pub resources: &'a mut WorkerResources,
    pub capture: Capture,
    pub daemons: Daemons,
    pub urgency: Urgency,
    /// The fork server whose next answer ends the step.
    pub awaited: Option<Rc<ProcessChannel>>,
    /// The step's own channel. Each of its messages interrupts [`Self::await_step`].
    pub listened: Option<Rc<ProcessChannel>>,
    pub progress: Option<ProgressWatch>,
    message: Option<ProcessMessage>,
    /// The fork server's last answer.
    pub answer: Option<ProcessMessage>,
    /// The job's running time, less any pause.
    pub elapsed: Duration,
    last_tick: Instant,
    /// The value of `elapsed` at the last call of [`Self::inspect_processes`].
    last_inspection: Duration,
    is_paused: bool,
    leader: Option<StepLeader>,
}

pub enum StepEvent {
    Ended(JobEnd),
    Message(ProcessMessage),
}

/// The first process of the current step.
struct StepLeader {
    pid: i32,
    exit: Option<Exit>,
}

/// What has woken the supervisor.
struct Wakeup {
    has_child_event: bool,
    has_request: bool,
    has_answer: bool,
    has_message: bool,
    has_output: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(resources: &'a mut WorkerResources, capture: Capture, daemons: Daemons) -> Self {
        Self {
            resources,
            capture,
            daemons,
            urgency: Urgency::Proceed,
            awaited: None,
            listened: None,
            progress: None,
            message: None,
            answer: None,
            elapsed: Duration::ZERO,
            last_tick: Instant::now(),
            last_inspection: Duration::ZERO,
            is_paused: false,
            leader: None,
        }
    }

    /// Starts a process and waits for it. When its time is up, or the runner's request is `yields_to` or more
    /// urgent, it is ended with all that it started. Processes of earlier steps, such as labs, are spared.
    ///
    /// `start` returns the new process's id. It is given a function to call while it waits for that id.
    pub fn step(
        &mut self,
        start: impl FnOnce(&dyn Fn()) -> io::Result<i32>,
        limit: Option<Duration>,
        yields_to: Urgency,
    ) -> io::Result<JobEnd> {
        let spared: HashSet<i32> =
            self.resources.descendants.list().iter().map(|process| process.pid).collect();
        self.begin_step(start)?;
        match self.await_step(&spared, self.deadline_after(limit), yields_to) {
            StepEvent::Ended(end) => Ok(end),
            StepEvent::Message(_) => unreachable!("this step has no channel"),
        }
    }

    /// The first half of [`Self::step`]. Returns the new process's id.
    pub fn begin_step(&mut self, start: impl FnOnce(&dyn Fn()) -> io::Result<i32>) -> io::Result<i32> {
        // The step's first process has no id yet.
        self.daemons.step_began(0);
        self.repair_program_link();
        self.resources.descendants.set_step_running(true);
        let pid = start(&|| self.sleep_through_start())?;
        self.resources.tether.hold(pid);
        self.tick();
        self.resume_step(pid);
        if let Some(observer) = self.tracer() {
            // The process waits for USR1 before it runs its program, so that none of its calls goes unseen.
            let attached = observer.attach(pid);
            process::send(pid, if attached.is_ok() { Signal::USR1 } else { Signal::KILL });
            attached?;
        }
        // In a pipeline, another command may need the terminal. This step then gets it only when it asks.
        if self.resources.terminal.is_some() && io::IsTerminal::is_terminal(&io::stdout()) {
            self.hand_over_terminal(pid);
        }
        Ok(pid)
    }

    /// Makes a process that is running the first one of the current step.
    pub fn resume_step(&mut self, pid: i32) {
        self.resources.descendants.set_step_running(true);
        self.daemons.step_began(pid);
        self.leader = Some(StepLeader { pid, exit: None });
    }

    pub fn deadline_after(&self, limit: Option<Duration>) -> Option<Duration> {
        limit.map(|limit| self.elapsed.saturating_add(limit))
    }

    pub fn leader_id(&self) -> Option<i32> {
        self.leader.as_ref().map(|leader| leader.pid)
    }

    pub fn has_step_ended(&self) -> bool {
        self.answer.is_some() || self.leader.as_ref().is_some_and(|leader| leader.exit.is_some())
    }

    /// The second half of [`Self::step`]. After a message, call it again.
    pub fn await_step(
        &mut self,
        spared: &HashSet<i32>,
        mut deadline: Option<Duration>,
        yields_to: Urgency,
    ) -> StepEvent {
        let had_answer = self.answer.is_some() && self.listened.is_none();
        let end = loop {
            self.wait(deadline.map_or(LONGEST_WAIT, |deadline| deadline.saturating_sub(self.elapsed)));
            if let Some(StepLeader { exit: Some(exit), .. }) = self.leader {
                self.resources.descendants.set_step_running(false);
                return StepEvent::Ended(JobEnd::Exited(exit));
            }
            let new_answer = if had_answer { None } else { self.answer.as_ref() };
            match new_answer {
                Some(ProcessMessage::Lost) => break JobEnd::WorkerLost,
                // A fork server's start is over once the server has answered, though its process goes on.
                Some(_) => return StepEvent::Ended(JobEnd::Exited(Exit::Code(0))),
                None => {}
            }
            if let Some(message) = self.message.take() {
                return StepEvent::Message(message);
            }
            if self.urgency >= yields_to {
                break JobEnd::Cancelled;
            }
            if let Some(allowance) = self.progress.as_mut().and_then(ProgressWatch::new_allowance) {
                deadline = self.deadline_after(Some(allowance));
            }
            if deadline.is_some_and(|deadline| self.elapsed >= deadline) {
                break JobEnd::TimedOut;
            }
            self.repair_program_link();
        };
        tracing::debug!(why = end.for_log(), "the step's processes must end");
        self.listened = None;
        self.terminate(spared, STEP_TERM_GRACE);
        StepEvent::Ended(end)
    }

    /// Gives a fork server a moment to tell the end of a test that had to be killed.
    pub fn stop_awaiting(&mut self) {
        let began = self.elapsed;
        while self.awaited.is_some() && self.elapsed - began < LAST_ANSWER_LIMIT {
            self.wait(SHORT_WAIT);
        }
        self.awaited = None;
    }

    fn take_answer(&mut self) {
        self.answer = self.awaited.take().map(|channel| channel.receive());
        // A forked test is the server's child, so only the server learns how it ended.
        if let (Some(ProcessMessage::Ended(status)), Some(leader)) = (&self.answer, &mut self.leader) {
            leader.exit = Some(ExitStatus::from_raw(*status).into());
        }
    }

    /// The observer, if it works by ptrace. This thread is then the tracer.
    fn tracer(&self) -> Option<&dyn CallObserver> {
        self.resources.observer.as_deref().filter(|observer| observer.traces())
    }

    /// The processes that have not ended by themselves within `grace`, apart from those that `excuse` picks.
    pub fn survivors(
        &mut self,
        grace: Duration,
        excuse: impl Fn(&[Process]) -> HashSet<i32>,
    ) -> Vec<Process> {
        let began = self.elapsed;
        loop {
            let mut left = self.resources.descendants.list();
            // A process that forks and ends while the list is made, as a daemon does, hides its child from the list.
            if left.is_empty() && self.resources.descendants.any() {
                left = self.resources.descendants.list();
            }
            let excused = excuse(&left);
            left.retain(|process| !excused.contains(&process.pid));
            let patience =
                if left.iter().any(|process| process.is_busy) { grace * BUSY_GRACE_FACTOR } else { grace };
            if left.is_empty() || self.elapsed - began >= patience || self.urgency == Urgency::Kill {
                return left;
            }
            self.wait(SHORT_WAIT * 4);
        }
    }

    /// Ends every process of the job. Returns whether all have gone.
    pub fn end_all(&mut self) -> bool {
        if !self.resources.descendants.any() {
            return true;
        }
        self.terminate(&HashSet::new(), LEAK_TERM_GRACE);
        process::kill_all(&mut self.resources.descendants)
    }

    /// Lets the `env` guard see the processes that are running now.
    pub fn inspect_processes(&mut self) {
        self.last_inspection = self.elapsed;
        if self.daemons.is_armed() || self.resources.descendants.poll_interval().is_some() {
            self.daemons.poll(&self.resources.descendants.list());
        }
    }

    /// Sends TERM to the job's processes, and KILL after `grace`. It leaves out `spared` and their descendants.
    fn terminate(&mut self, spared: &HashSet<i32>, grace: Duration) {
        let began = self.elapsed;
        let mut has_sent_term = false;
        while self.elapsed - began < grace + process::KILL_LIMIT {
            let mut targets = self.resources.descendants.list();
            let spared = process::with_descendants(&targets, spared.clone());
            targets.retain(|process| !spared.contains(&process.pid));
            if targets.is_empty() {
                return;
            }
            if self.urgency == Urgency::Kill || self.elapsed - began >= grace {
                signal_all(&targets, Signal::KILL);
            } else if !has_sent_term {
                has_sent_term = true;
                signal_all(&targets, Signal::TERM);
                // A stopped process would not act on TERM.
                signal_all(&targets, Signal::CONT);
            }
            self.wait(SHORT_WAIT);
        }
    }

    /// A test may rebuild or remove tripline's own program, which breaks the link to it.
    fn repair_program_link(&self) {
        // If this fails, whatever needs the program fails too, with an error of its own.
        let _ = own_program::repair_link(&self.resources.program);
    }

    /// Sleeps through the start of a process. A short one then wakes this thread only once, when it ends.
    fn sleep_through_start(&self) {
        let needs_attention = self.resources.terminal.is_some() || self.tracer().is_some();
        if !needs_attention {
            let watched = &mut [PollFd::new(&self.resources.child_signals, PollFlags::IN)];
            let _ = rustix::event::poll(watched, Timespec::try_from(UNREAD_AT_FIRST).ok().as_ref());
        }
    }

    /// Sleeps until something happens or `most` has passed, and deals with what has happened.
    fn wait(&mut self, most: Duration) {
        let inspection_interval = if self.daemons.is_armed() {
            Some(Daemons::POLL)
        } else {
            self.resources.descendants.poll_interval()
        };
        let reads_output = self.elapsed >= UNREAD_AT_FIRST;
        let longest = if reads_output { LONGEST_WAIT } else { UNREAD_AT_FIRST };
        let wakeup = self.poll(most.min(longest).min(inspection_interval.unwrap_or(longest)), reads_output);

        self.tick();
        if wakeup.has_output {
            self.capture.drain();
        }
        if wakeup.has_answer {
            self.take_answer();
        }
        if wakeup.has_message {
            self.message = self.listened.as_ref().map(|channel| channel.receive());
        }
        if wakeup.has_child_event {
            self.reap();
        }
        if wakeup.has_request {
            self.take_request();
        }
        if inspection_interval.is_some_and(|interval| self.elapsed - self.last_inspection >= interval) {
            self.inspect_processes();
        }
    }

    fn poll(&self, most: Duration, reads_output: bool) -> Wakeup {
        let mut watched = vec![PollFd::new(&self.resources.child_signals, PollFlags::IN)];
        let runner_from = watched.len();
        // After a `Kill` the runner's socket may be closed, and would then be readable for ever.
        if self.urgency != Urgency::Kill {
            watched.push(PollFd::new(&self.resources.socket, PollFlags::IN));
        }
        let server_from = watched.len();
        if let Some(channel) = &self.awaited {
            watched.push(PollFd::new(channel.socket(), PollFlags::IN));
        }
        let process_from = watched.len();
        if let Some(channel) = &self.listened
            && self.message.is_none()
        {
            watched.push(PollFd::new(channel.socket(), PollFlags::IN));
        }
        let pipes_from = watched.len();
        if reads_output {
            for pipe in self.capture.reading_ends() {
                watched.push(PollFd::from_borrowed_fd(pipe, PollFlags::IN));
            }
        }
        let was_interrupted =
            rustix::event::poll(&mut watched, Timespec::try_from(most).ok().as_ref()).is_err();
        let is_any_ready =
            |descriptors: &[PollFd]| descriptors.iter().any(|descriptor| !descriptor.revents().is_empty());
        Wakeup {
            has_child_event: was_interrupted || is_any_ready(&watched[..runner_from]),
            has_request: is_any_ready(&watched[runner_from..server_from]),
            has_answer: is_any_ready(&watched[server_from..process_from]),
            has_message: is_any_ready(&watched[process_from..pipes_from]),
            has_output: is_any_ready(&watched[pipes_from..]),
        }
    }

    /// Advances the job's clock.
    ///
    /// If far more time has passed than any wait takes, the machine was frozen, and the test with it. Only a part of
    /// that time counts, so that the test does not time out for it.
    pub fn tick(&mut self) {
        let passed = std::mem::replace(&mut self.last_tick, Instant::now()).elapsed();
        if !self.is_paused {
            self.elapsed += passed.min(LONGEST_WAIT * 4);
        }
    }

    /// Collects the status of each child that has ended or stopped.
    fn reap(&mut self) {
        let _ = (&self.resources.child_signals).read(&mut [0; 256]);
        for _ in 0..MOST_EVENTS {
            let Some((pid, status)) = next_child_event() else { return };
            let is_leader =
                self.leader.as_ref().is_some_and(|leader| leader.pid == pid && leader.exit.is_none());
            if !libc::WIFSTOPPED(status) {
                if is_leader {
                    self.leader = Some(StepLeader { pid, exit: Some(ExitStatus::from_raw(status).into()) });
                }
            } else if let Some(observer) = self.tracer() {
                observer.resume(pid, status);
            } else if is_leader && !self.is_paused {
                // No shell is there to take the terminal back from a suspended command.
                self.hand_over_terminal(pid);
            }
        }
        // More events may be waiting, so the next wait must return at once.
        let _ = signal_hook::low_level::raise(libc::SIGCHLD);
    }

    fn take_request(&mut self) {
        match protocol::receive(&self.resources.socket) {
            Ok(Request::Stop) => self.urgency = self.urgency.max(Urgency::Stop),
            Ok(Request::Pause) => self.set_paused(true),
            Ok(Request::Resume) => self.set_paused(false),
            // This is `Kill`, or the runner has gone.
            _ => {
                self.urgency = Urgency::Kill;
                self.is_paused = false;
            }
        }
        tracing::debug!(urgency = ?self.urgency, is_paused = self.is_paused, "the runner has made a request");
    }

    fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        let signal = if is_paused { Signal::STOP } else { Signal::CONT };
        // The second round reaches what was forked during the first.
        for _ in 0..2 {
            signal_all(&self.resources.descendants.list(), signal);
        }
    }

    fn hand_over_terminal(&self, pid: i32) {
        if let (Some(terminal), Some(group)) = (&self.resources.terminal, Pid::from_raw(pid)) {
            let _ = process::give_terminal(terminal, group);
            // The step may have touched the terminal already, and been stopped for that.
            let _ = rustix::process::kill_process_group(group, Signal::CONT);
        }
    }
}

fn signal_all(processes: &[Process], signal: Signal) {
    tracing::debug!(?signal, processes = processes.len(), "a signal is sent");
    for process in processes {
        process::send(process.pid, signal);
    }
}
