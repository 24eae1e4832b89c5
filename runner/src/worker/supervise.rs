//! Waits for a job's processes, keeps their deadline, and ends them.

use super::fork_server::{ServerAnswer, ServerChannel};
use crate::base::paths::AnyPath;
use crate::sys::group_tether::GroupTether;
use crate::sys::own_program;
use std::collections::HashSet;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};

use super::capture::Capture;
use super::protocol::{self, JobEnd, Request};
use crate::confine::CallObserver;
use crate::guards::daemons::Daemons;
use crate::model::Exit;
use crate::sys::inheritance::next_child_event;
use crate::sys::process::{self, Descendants, Process};

/// Between TERM and KILL, for a test that has timed out.
const GRACE: Duration = Duration::from_secs(5);
const LEAK_GRACE: Duration = Duration::from_secs(1);
/// A process that is still working, or waiting for a processor, may be on its way out.
const BUSY_SETTLE_FACTOR: u32 = 8;
/// Most tests end sooner, and are then read once instead of at each line. A pipe holds what they print.
const UNREAD_AT_FIRST: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const SHORT_WAIT: Duration = Duration::from_millis(5);
/// Traced processes may never run out of events, and must not hold off a timeout.
const MOST_EVENTS: usize = 256;

/// What lasts from job to job.
pub struct WorkerResources {
    pub socket: UnixStream,
    pub child_signals: UnixStream,
    pub descendants: Descendants,
    pub tether: GroupTether,
    /// The link by which tests and shims start this program.
    pub program: AnyPath,
    pub observer: Option<Box<dyn CallObserver>>,
    /// The terminal that each test is given while it runs.
    pub terminal: Option<OwnedFd>,
}

/// What the runner has asked for, in rising urgency.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
    pub awaited: Option<&'a ServerChannel>,
    pub answer: Option<ServerAnswer>,
    /// The job's running time, less any pause.
    pub elapsed: Duration,
    last_tick: Instant,
    last_look: Duration,
    is_paused: bool,
    leader: Option<(i32, Option<Exit>)>,
}

impl<'a> Supervisor<'a> {
    pub fn new(resources: &'a mut WorkerResources, capture: Capture, daemons: Daemons) -> Self {
        let (urgency, elapsed, last_tick) = (Urgency::Proceed, Duration::ZERO, Instant::now());
        Self {
            resources,
            capture,
            daemons,
            urgency,
            awaited: None,
            answer: None,
            elapsed,
            last_tick,
            last_look: elapsed,
            is_paused: false,
            leader: None,
        }
    }

    /// Starts a process and waits for it. When its time is up, or the runner's request is `yields_to` or more
    /// urgent, it is ended with all that it started. Processes of earlier steps, such as labs, are spared.
    pub fn step(
        &mut self,
        start: impl FnOnce(&dyn Fn()) -> io::Result<i32>,
        limit: Option<Duration>,
        yields_to: Urgency,
    ) -> io::Result<JobEnd> {
        let spared: HashSet<i32> =
            self.resources.descendants.list().iter().map(|process| process.pid).collect();
        self.daemons.step_began(0);
        self.mend_program();
        let has_answer = self.answer.is_some();
        self.resources.descendants.expect_step(true);
        let pid = start(&|| self.sleep_through_start())?;
        self.resources.tether.hold(pid);
        self.tick();
        self.daemons.step_began(pid);
        self.leader = Some((pid, None));
        if let Some(observer) = self.resources.observer.as_ref().filter(|observer| observer.traces()) {
            let attached = observer.attach(pid);
            process::send(pid, if attached.is_ok() { Signal::USR1 } else { Signal::KILL });
            attached?;
        }
        // In a pipeline, another command may need the terminal. This one then gets it when it asks.
        if self.resources.terminal.is_some() && io::IsTerminal::is_terminal(&io::stdout()) {
            self.hand_over_terminal(pid);
        }
        let deadline = limit.map(|limit| self.elapsed.saturating_add(limit));
        let end = loop {
            self.wait(deadline.map_or(LONGEST_WAIT, |deadline| deadline.saturating_sub(self.elapsed)));
            match self.leader {
                Some((_, Some(exit))) => {
                    self.resources.descendants.expect_step(false);
                    return Ok(JobEnd::Exited(exit));
                }
                _ if !has_answer && matches!(self.answer, Some(ServerAnswer::Lost)) => {
                    break JobEnd::WorkerLost;
                }
                _ if !has_answer && self.answer.is_some() => return Ok(JobEnd::Exited(Exit::Code(0))),
                _ if self.urgency >= yields_to => break JobEnd::Cancelled,
                _ if deadline.is_some_and(|deadline| self.elapsed >= deadline) => break JobEnd::TimedOut,
                _ => self.mend_program(),
            }
        };
        self.terminate(&spared, GRACE);
        Ok(end)
    }

    /// Gives a server a moment to tell the end of a test that had to be killed.
    pub fn stop_awaiting(&mut self) {
        let began = self.elapsed;
        while self.awaited.is_some() && self.elapsed - began < LEAK_GRACE {
            self.wait(SHORT_WAIT);
        }
        self.awaited = None;
    }

    fn take_answer(&mut self) {
        self.answer = self.awaited.take().map(ServerChannel::answer);
        if let (Some(ServerAnswer::Ended(status)), Some((_, exit))) = (&self.answer, &mut self.leader) {
            *exit = Some(ExitStatus::from_raw(*status).into());
        }
    }

    /// The processes that are still there after time to end on their own, but for those that `excuse` picks.
    pub fn survivors(
        &mut self,
        settle: Duration,
        excuse: impl Fn(&[Process]) -> HashSet<i32>,
    ) -> Vec<Process> {
        let began = self.elapsed;
        loop {
            let mut left = self.resources.descendants.list();
            // One that forks and ends while the list is made, as a daemon does, hides its child from it.
            if left.is_empty() && self.resources.descendants.any() {
                left = self.resources.descendants.list();
            }
            let excused = excuse(&left);
            left.retain(|process| !excused.contains(&process.pid));
            let patience =
                if left.iter().any(|process| process.is_busy) { settle * BUSY_SETTLE_FACTOR } else { settle };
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
        self.terminate(&HashSet::new(), LEAK_GRACE);
        process::kill_all(&mut self.resources.descendants)
    }

    /// Lets the `env` guard see the processes that are running now.
    pub fn look(&mut self) {
        self.last_look = self.elapsed;
        if self.daemons.is_armed() || self.resources.descendants.poll_interval().is_some() {
            self.daemons.poll(&self.resources.descendants.list());
        }
    }

    fn terminate(&mut self, spared: &HashSet<i32>, grace: Duration) {
        let began = self.elapsed;
        let mut has_warned = false;
        while self.elapsed - began < grace + process::KILL_LIMIT {
            let mut doomed = self.resources.descendants.list();
            let spared = process::with_descendants(&doomed, spared.clone());
            doomed.retain(|process| !spared.contains(&process.pid));
            if doomed.is_empty() {
                return;
            }
            let signals: &[Signal] = if self.urgency == Urgency::Kill || self.elapsed - began >= grace {
                &[Signal::KILL]
            } else if std::mem::replace(&mut has_warned, true) {
                &[]
            } else {
                // A stopped process would not act on the first.
                &[Signal::TERM, Signal::CONT]
            };
            signals
                .iter()
                .for_each(|signal| doomed.iter().for_each(|process| process::send(process.pid, *signal)));
            self.wait(SHORT_WAIT);
        }
    }

    /// If it fails, so does what needs the program, with its own error.
    fn mend_program(&self) {
        let _ = own_program::mend_link(&self.resources.program);
    }

    /// Sleeps through the start of a process. A short one then wakes this thread once, when it ends.
    fn sleep_through_start(&self) {
        let needs_attention = self.resources.terminal.is_some()
            || self.resources.observer.as_ref().is_some_and(|observer| observer.traces());
        if !needs_attention {
            let watched = &mut [PollFd::new(&self.resources.child_signals, PollFlags::IN)];
            let _ = rustix::event::poll(watched, Timespec::try_from(UNREAD_AT_FIRST).ok().as_ref());
        }
    }

    /// Sleeps until something happens, and deals with it.
    fn wait(&mut self, most: Duration) {
        let interval = if self.daemons.is_armed() {
            Some(Daemons::POLL)
        } else {
            self.resources.descendants.poll_interval()
        };
        let reads_output = self.elapsed >= UNREAD_AT_FIRST;
        let most = most.min(interval.unwrap_or(LONGEST_WAIT)).min(if reads_output {
            LONGEST_WAIT
        } else {
            UNREAD_AT_FIRST
        });
        let mut watched = vec![PollFd::new(&self.resources.child_signals, PollFlags::IN)];
        // A closed lifeline would be readable for ever.
        watched.extend(
            (self.urgency != Urgency::Kill).then(|| PollFd::new(&self.resources.socket, PollFlags::IN)),
        );
        let server = watched.len();
        watched.extend(self.awaited.map(|channel| PollFd::new(channel.socket(), PollFlags::IN)));
        let first_pipe = watched.len();
        if reads_output {
            watched.extend(
                self.capture.reading_ends().map(|pipe| PollFd::from_borrowed_fd(pipe, PollFlags::IN)),
            );
        }
        let was_interrupted =
            rustix::event::poll(&mut watched, Timespec::try_from(most).ok().as_ref()).is_err();
        let any = |watched: &[PollFd]| watched.iter().any(|it| !it.revents().is_empty());
        let has_answer = any(&watched[server..first_pipe]);
        let (has_children, has_request, has_output) =
            (was_interrupted || any(&watched[..1]), any(&watched[1..server]), any(&watched[first_pipe..]));

        self.tick();
        if has_output {
            self.capture.drain();
        }
        if has_answer {
            self.take_answer();
        }
        if has_children {
            self.reap();
        }
        if has_request {
            self.take_request();
        }
        if interval.is_some_and(|interval| self.elapsed - self.last_look >= interval) {
            self.look();
        }
    }

    /// A wait that took far longer than it may means that everything was frozen, the test too.
    pub fn tick(&mut self) {
        let passed = std::mem::replace(&mut self.last_tick, Instant::now()).elapsed();
        if !self.is_paused {
            self.elapsed += passed.min(LONGEST_WAIT * 4);
        }
    }

    fn reap(&mut self) {
        let _ = (&self.resources.child_signals).read(&mut [0; 256]);
        for _ in 0..MOST_EVENTS {
            let Some((pid, status)) = next_child_event() else { return };
            let leader = self.leader.as_mut().filter(|(leader, exit)| *leader == pid && exit.is_none());
            match (libc::WIFSTOPPED(status), &self.resources.observer, leader) {
                (true, Some(observer), _) if observer.traces() => observer.resume(pid, status),
                // No shell is there to take the terminal back from a suspended command.
                (true, _, Some(_)) if !self.is_paused => self.hand_over_terminal(pid),
                (false, _, Some((_, exit))) => *exit = Some(ExitStatus::from_raw(status).into()),
                _ => {}
            }
        }
        let _ = signal_hook::low_level::raise(libc::SIGCHLD);
    }

    fn take_request(&mut self) {
        match protocol::receive(&self.resources.socket) {
            Ok(Request::Stop) => self.urgency = self.urgency.max(Urgency::Stop),
            Ok(Request::Pause) => self.set_paused(true),
            Ok(Request::Resume) => self.set_paused(false),
            _ => (self.urgency, self.is_paused) = (Urgency::Kill, false),
        }
    }

    fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        let signal = if is_paused { Signal::STOP } else { Signal::CONT };
        // Twice, for what was forked during the first round.
        for _ in 0..2 {
            self.resources.descendants.list().iter().for_each(|process| process::send(process.pid, signal));
        }
    }

    fn hand_over_terminal(&self, pid: i32) {
        if let (Some(terminal), Some(group)) = (&self.resources.terminal, Pid::from_raw(pid)) {
            let _ = crate::sys::process::give_terminal(terminal, group);
            // It may have touched the terminal already, and been stopped for that.
            let _ = rustix::process::kill_process_group(group, Signal::CONT);
        }
    }
}
