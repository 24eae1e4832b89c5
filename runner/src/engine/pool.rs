//! The pool of a run's workers, and what they have learnt about the host's layers.
//!
//! A worker's [`Confinement`] is fixed for its life, so a job needs a worker that was started for the same one.
//! [`WorkerPool::take`] finds an idle one or starts a new one. A worker then goes through these states:
//!
//! ```text
//! start -> idle -> take -> start_job -> busy -> wait -> idle again, or dismissed if it is unfit for another job
//! ```
//!
//! A worker whose test's process goes on is *held* instead, for the one job that is to follow there.
//!
//! No separate probe finds out what the host allows. A worker that is refused a layer says so and exits. The pool
//! keeps that [`Refusal`], and starts later workers without the layer.
//!
//! The pool owns the worker processes, and waits for all of them when it is dropped. Which job may start is the
//! dispatcher's decision.

use std::path::PathBuf;
use std::process::Child;
use std::rc::Rc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::schedule::QueueIndex;
use super::worker_handle::WorkerHandle;
use crate::base::error::{Context, Result};
use crate::base::host::{Environment, Host};
use crate::base::log;
use crate::confine::{Confinement, TESTING_VARIABLES, refusals_of_this_system};
use crate::model::{Layer, Network, Obstacle, Refusal};
use crate::policy::environment::FamilyEnvironment;
use crate::sys::inheritance::open_descriptors;
use crate::sys::signals;
use crate::worker::protocol::{Hello, Job, JobEnd, JobOutcome, Profile, Request};

/// Idle workers that are kept for other families, beyond as many as have been busy at once.
const SPARE_WORKERS: usize = 4;
/// Descriptors for the run's lock, a control, git, the probes and the reports.
const RESERVED_DESCRIPTORS: usize = 24;

/// How many jobs `ulimit -n` leaves room for, if that is fewer. Each may have a busy worker and an idle one.
pub fn jobs_within_descriptor_limit(wanted: usize) -> Option<usize> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current?;
    let taken = open_descriptors().len() + RESERVED_DESCRIPTORS + SPARE_WORKERS;
    let free = usize::try_from(limit).ok()?.saturating_sub(taken);
    let most = (free / 2).max(1);
    if most < wanted { Some(most) } else { None }
}

pub struct WorkerPool {
    /// The environment of the workers themselves. Each job's is sent with the job.
    env: Environment,
    /// The run's folder.
    folder: PathBuf,
    refusals: Vec<KnownRefusal>,
    /// This is random, so that two runs give their tests different process ids.
    first_serial: u32,
    started: u32,
    /// The most workers that have been busy at once.
    most_busy: usize,
    /// The one that has had a job most recently comes last. It is the likeliest to have a fork server.
    idle: Vec<WorkerHandle>,
    busy: Vec<(QueueIndex, WorkerHandle)>,
    /// Each with the job after which its test's process has gone on.
    held: Vec<(QueueIndex, WorkerHandle)>,
    /// The keepers of dismissed workers, until they have exited.
    dismissed: Vec<Child>,
}

struct KnownRefusal {
    refusal: Refusal,
    /// The one confinement whose paths caused the refusal. Without it, the refusal holds for every worker.
    only_for: Option<Rc<Confinement>>,
}

impl WorkerPool {
    pub fn new(host: &Host, folder: PathBuf) -> Self {
        let mut env = FamilyEnvironment::without_family(host).plain_values();
        for name in TESTING_VARIABLES {
            if let Some(value) = host.var(name) {
                env.insert(name.into(), value.to_owned());
            }
        }
        let mut refusals = Vec::new();
        for refusal in refusals_of_this_system(&env) {
            refusals.push(KnownRefusal { refusal, only_for: None });
        }
        Self {
            env,
            folder,
            refusals,
            first_serial: fastrand::u32(..1 << 24),
            started: 0,
            most_busy: 0,
            idle: Vec::new(),
            busy: Vec::new(),
            held: Vec::new(),
            dismissed: Vec::new(),
        }
    }

    /// What workers for this confinement have had to do without.
    pub fn refusals<'a>(&'a self, wanted: &'a Rc<Confinement>) -> impl Iterator<Item = &'a Refusal> {
        let applies = move |known: &&KnownRefusal| known.only_for.as_ref().is_none_or(|only| only == wanted);
        self.refusals.iter().filter(applies).map(|known| &known.refusal)
    }

    /// Has this many workers set themselves up while the caller does something else.
    pub fn warm_up(&mut self, wanted: &Rc<Confinement>, count: usize) -> Result<()> {
        let ready = self.idle.iter().filter(|worker| worker.wanted == *wanted).count();
        for _ in ready..count {
            let worker = self.start(wanted)?;
            self.idle.insert(0, worker);
        }
        Ok(())
    }

    /// A worker that has as much of what is wanted as the host grants.
    pub fn take(&mut self, wanted: &Rc<Confinement>) -> Result<WorkerHandle> {
        loop {
            let mut worker = match self.idle.iter().rposition(|worker| worker.wanted == *wanted) {
                Some(index) => self.idle.remove(index),
                None => self.start(wanted)?,
            };
            match worker.greeting().context(|| "a worker ended as it started")? {
                Ok(()) => return Ok(worker),
                // The worker was started before another one met the same refusal.
                Err(refusal) if self.refusals(wanted).any(|known| known.feature == refusal.feature) => {}
                Err(refusal) => {
                    tracing::debug!(worker = worker.id, ?refusal.feature, ?refusal.obstacle, "a worker was refused");
                    let only_for =
                        if refusal.obstacle.applies_to_whole_host() { None } else { Some(Rc::clone(wanted)) };
                    self.refusals.push(KnownRefusal { refusal, only_for });
                }
            }
            self.dismiss(worker);
        }
    }

    pub fn take_held(&mut self, after: QueueIndex) -> Option<WorkerHandle> {
        let index = self.held.iter().position(|(number, _)| *number == after)?;
        Some(self.held.swap_remove(index).1)
    }

    /// Gives up a feature for all workers from now on. If a worker has been refused that feature already, its refusal
    /// is kept as the reason, since it explains more than `otherwise` does.
    pub fn do_without(&mut self, otherwise: Refusal) {
        let met = otherwise.feature.refusal_among(self.refusals.iter().map(|known| &known.refusal)).cloned();
        self.refusals.push(KnownRefusal { refusal: met.unwrap_or(otherwise), only_for: None });
        self.dismiss_idle();
    }

    pub fn put_back(&mut self, worker: WorkerHandle) {
        self.idle.push(worker);
        if self.idle.len() > self.most_busy + SPARE_WORKERS {
            let oldest = self.idle.remove(0);
            self.dismiss(oldest);
        }
    }

    pub fn start_job(
        &mut self,
        mut worker: WorkerHandle,
        number: QueueIndex,
        profile: &Rc<Profile>,
        job: Job,
    ) {
        tracing::debug!(worker = worker.id, "the job goes to a worker");
        worker.submit(profile, job);
        self.busy.push((number, worker));
        self.most_busy = self.most_busy.max(self.busy.len());
    }

    /// Waits for one job alone, and lets its worker go.
    pub fn wait_for(&mut self, number: QueueIndex) -> JobOutcome {
        let Some(index) = self.busy.iter().position(|(busy, _)| *busy == number) else {
            return JobOutcome::default();
        };
        let (_, worker) = self.busy.swap_remove(index);
        let outcome = worker.outcome().unwrap_or_default();
        self.dismiss(worker);
        outcome
    }

    /// Waits until a job ends, a signal comes or `most` has passed. Returns the jobs that have ended.
    pub fn wait(&mut self, most: Duration) -> Vec<(QueueIndex, JobOutcome)> {
        let mut watched: Vec<PollFd> =
            self.busy.iter().map(|(_, worker)| PollFd::new(worker.socket(), PollFlags::IN)).collect();
        watched.extend(signals::alarm().map(|alarm| PollFd::new(alarm, PollFlags::IN)));
        let _ = rustix::event::poll(&mut watched, Timespec::try_from(most).ok().as_ref());
        // The last comes first, so that removing one worker moves none that is still to be removed.
        let ready: Vec<usize> =
            (0..self.busy.len()).rev().filter(|index| !watched[*index].revents().is_empty()).collect();
        let mut ended = Vec::new();
        for index in ready {
            let (number, worker) = self.busy.swap_remove(index);
            ended.push((number, self.finish(number, worker)));
        }
        ended
    }

    /// Waits for a worker's outcome, and takes the worker back.
    fn finish(&mut self, number: QueueIndex, worker: WorkerHandle) -> JobOutcome {
        let Ok(mut outcome) = worker.outcome() else {
            tracing::debug!(worker = worker.id, "a worker was lost during its job");
            // The keeper is ending the test's processes, which must not run beside the next test.
            let _ = worker.dismiss().wait();
            return JobOutcome { end: JobEnd::WorkerLost, ..JobOutcome::default() };
        };
        // A private network would keep the last test's ports in TIME_WAIT.
        let has_private_network = worker.enforcement.network == Network::Private;
        if outcome.residue.is_some() || outcome.has_altered_worker || has_private_network {
            outcome.goes_on = false;
            self.dismiss(worker);
        } else if outcome.goes_on {
            self.held.push((number, worker));
        } else {
            self.put_back(worker);
        }
        outcome
    }

    /// The process id of the keeper of a running job's worker.
    pub fn keeper_of(&self, number: QueueIndex) -> Option<i32> {
        self.busy.iter().find(|(busy, _)| *busy == number).map(|(_, worker)| worker.keeper_pid())
    }

    pub fn is_idle(&self) -> bool {
        self.busy.is_empty() && self.held.is_empty()
    }

    pub fn tell_busy(&self, request: &Request) {
        for (_, worker) in &self.busy {
            worker.tell(request);
        }
    }

    pub fn dismiss_idle(&mut self) {
        for worker in std::mem::take(&mut self.idle) {
            self.dismiss(worker);
        }
    }

    /// Lets a worker go, without waiting for it.
    pub fn dismiss(&mut self, worker: WorkerHandle) {
        tracing::debug!(worker = worker.id, "a worker is dismissed");
        self.dismissed.retain_mut(|keeper| matches!(keeper.try_wait(), Ok(None)));
        self.dismissed.push(worker.dismiss());
    }

    fn start(&mut self, wanted: &Rc<Confinement>) -> Result<WorkerHandle> {
        self.started += 1;
        let enforcement = wanted.enforcement.after_refusals(self.refusals(wanted));
        tracing::debug!(worker = self.started, layers = %enforcement.layers, "a worker starts");
        let hello = Hello {
            confinement: Confinement { enforcement, ..Confinement::clone(wanted) },
            folder: self.folder.join(format!("tmp.{}", self.started)).into(),
            serial: self.first_serial + self.started,
            worker_id: self.started,
            log_filter: log::active_filter().map(str::to_owned),
        };
        match WorkerHandle::start(&self.env, Rc::clone(wanted), &hello) {
            Err(cause) if enforcement.layers.contains(Layer::Seatbelt) => {
                let refusal = Obstacle::NoSandboxExec.to(Layer::Seatbelt).because(cause);
                self.refusals.push(KnownRefusal { refusal, only_for: None });
                self.start(wanted)
            }
            started => started.context(|| "cannot start a worker"),
        }
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        let in_use = self.busy.drain(..).chain(self.held.drain(..));
        let workers = self.idle.drain(..).chain(in_use.map(|(_, worker)| worker));
        self.dismissed.extend(workers.map(WorkerHandle::dismiss));
        for keeper in &mut self.dismissed {
            let _ = keeper.wait();
        }
    }
}
