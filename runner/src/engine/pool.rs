//! The workers of a run, and what they have learnt about the host's layers.

use crate::sys::inheritance::open_descriptors;
use std::path::PathBuf;
use std::process::Child;
use std::rc::Rc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::schedule::JobNumber;
use super::worker_handle::WorkerHandle;
use crate::base::error::{Context, Result};
use crate::base::host::{Environment, Host};
use crate::confine::{Confinement, TESTING_VARIABLES, refusals_of_this_system};
use crate::model::{Layer, Network, Obstacle, Refusal};
use crate::policy::environment::FamilyEnvironment;
use crate::sys::signals;
use crate::worker::protocol::{Hello, Job, JobEnd, JobOutcome, Profile, Request};

/// Idle workers that are kept for other families, beyond as many as have been busy at once.
const SPARE_WORKERS: usize = 4;
/// For the run's lock, a control, git, the probes and the reports.
const RESERVED_DESCRIPTORS: usize = 24;

/// How many jobs `ulimit -n` leaves room for, if that is fewer. Each may have a busy worker and an idle one.
pub fn jobs_within_descriptor_limit(wanted: usize) -> Option<usize> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current?;
    let taken = open_descriptors().len() + RESERVED_DESCRIPTORS + SPARE_WORKERS;
    Some((usize::try_from(limit).ok()?.saturating_sub(taken) / 2).max(1)).filter(|most| *most < wanted)
}

pub struct WorkerPool {
    env: Environment,
    folder: PathBuf,
    /// Each with the one confinement that it holds for, unless it is the host's and holds for all.
    refusals: Vec<(Option<Rc<Confinement>>, Refusal)>,
    /// Random, so that two runs give their tests different process ids.
    first_serial: u32,
    started: u32,
    most_busy: usize,
    idle: Vec<WorkerHandle>,
    busy: Vec<(JobNumber, WorkerHandle)>,
    dismissed: Vec<Child>,
}

impl WorkerPool {
    pub fn new(host: &Host, folder: PathBuf) -> Self {
        let mut env = FamilyEnvironment::without_family(host).plain_values();
        env.extend(
            TESTING_VARIABLES.iter().filter_map(|name| Some((name.into(), host.var(name)?.to_owned()))),
        );

        let refusals = refusals_of_this_system(&env).into_iter().map(|refusal| (None, refusal)).collect();
        let (idle, busy, dismissed) = Default::default();
        Self {
            env,
            folder,
            refusals,
            first_serial: fastrand::u32(..1 << 24),
            started: 0,
            most_busy: 0,
            idle,
            busy,
            dismissed,
        }
    }

    /// What workers for this confinement have had to do without.
    pub fn refusals<'a>(&'a self, wanted: &'a Rc<Confinement>) -> impl Iterator<Item = &'a Refusal> {
        let applying =
            self.refusals.iter().filter(move |(only, _)| only.as_ref().is_none_or(|only| only == wanted));
        applying.map(|(_, refusal)| refusal)
    }

    /// Has this many workers set themselves up while the caller does something else.
    pub fn warm_up(&mut self, wanted: &Rc<Confinement>, count: usize) -> Result<()> {
        let ready = self.idle.iter().filter(|worker| worker.wanted == *wanted).count();
        for _ in ready..count {
            let worker = self.start(wanted)?;
            self.idle.push(worker);
        }
        Ok(())
    }

    /// A worker that has as much of what is wanted as the host grants.
    pub fn take(&mut self, wanted: &Rc<Confinement>) -> Result<WorkerHandle> {
        loop {
            let mut worker = match self.idle.iter().position(|worker| worker.wanted == *wanted) {
                Some(at) => self.idle.remove(at),
                None => self.start(wanted)?,
            };
            match worker.greeting().context(|| "a worker ended as it started")? {
                Ok(()) => return Ok(worker),
                Err(refusal) if self.refusals(wanted).any(|known| known.feature == refusal.feature) => {}
                Err(refusal) => {
                    tracing::debug!(?refusal.feature, ?refusal.obstacle, "a worker was refused");
                    self.refusals
                        .push(((!refusal.obstacle.is_the_hosts()).then(|| Rc::clone(wanted)), refusal));
                }
            }
            self.dismiss(worker);
        }
    }

    /// For all workers from now on. One that a worker has met already explains more than `otherwise`.
    pub fn do_without(&mut self, otherwise: Refusal) {
        let met = otherwise.feature.refusal_among(self.refusals.iter().map(|(_, refusal)| refusal)).cloned();
        self.refusals.push((None, met.unwrap_or(otherwise)));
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
        number: JobNumber,
        profile: &Rc<Profile>,
        job: Job,
    ) {
        worker.submit(profile, job);
        self.busy.push((number, worker));
        self.most_busy = self.most_busy.max(self.busy.len());
    }

    /// Waits for one job alone, and lets its worker go.
    pub fn wait_for(&mut self, number: JobNumber) -> JobOutcome {
        let Some(at) = self.busy.iter().position(|(busy, _)| *busy == number) else {
            return JobOutcome::default();
        };
        let (_, worker) = self.busy.swap_remove(at);
        let outcome = worker.outcome().unwrap_or_default();
        self.dismiss(worker);
        outcome
    }

    /// The jobs that have ended by the time that one does, a signal comes, or `most` has passed.
    pub fn wait(&mut self, most: Duration) -> Vec<(JobNumber, JobOutcome)> {
        let mut watched: Vec<PollFd> =
            self.busy.iter().map(|(_, worker)| PollFd::new(worker.socket(), PollFlags::IN)).collect();
        watched.extend(signals::alarm().map(|alarm| PollFd::new(alarm, PollFlags::IN)));
        let _ = rustix::event::poll(&mut watched, Timespec::try_from(most).ok().as_ref());
        let ready: Vec<usize> =
            (0..self.busy.len()).rev().filter(|at| !watched[*at].revents().is_empty()).collect();
        let finish = |at| {
            let (number, worker) = self.busy.swap_remove(at);
            (number, self.finish(worker))
        };
        ready.into_iter().map(finish).collect()
    }

    /// Waits for a worker's outcome, and takes the worker back.
    fn finish(&mut self, worker: WorkerHandle) -> JobOutcome {
        let Ok(outcome) = worker.outcome() else {
            // The keeper is ending the test's processes, which must not run beside the next test.
            let _ = worker.dismiss().wait();
            return JobOutcome { end: JobEnd::WorkerLost, ..JobOutcome::default() };
        };
        // A private network would keep the last test's ports in TIME_WAIT.
        if outcome.residue.is_some()
            || outcome.has_marked_worker
            || worker.enforcement.network == Network::Private
        {
            self.dismiss(worker);
        } else {
            self.put_back(worker);
        }
        outcome
    }

    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
    }

    pub fn tell_busy(&self, request: &Request) {
        self.busy.iter().for_each(|(_, worker)| worker.tell(request));
    }

    pub fn dismiss_idle(&mut self) {
        std::mem::take(&mut self.idle).into_iter().for_each(|worker| self.dismiss(worker));
    }

    /// Lets a worker go, without waiting for it.
    pub fn dismiss(&mut self, worker: WorkerHandle) {
        self.dismissed.retain_mut(|keeper| matches!(keeper.try_wait(), Ok(None)));
        self.dismissed.push(worker.dismiss());
    }

    fn start(&mut self, wanted: &Rc<Confinement>) -> Result<WorkerHandle> {
        self.started += 1;
        let enforcement = wanted.enforcement.despite(self.refusals(wanted));
        tracing::debug!(serial = self.started, layers = %enforcement.layers, "a worker starts");
        let hello = Hello {
            confinement: Confinement { enforcement, ..Confinement::clone(wanted) },
            folder: self.folder.join(format!("tmp.{}", self.started)).into(),
            serial: self.first_serial + self.started,
        };
        match WorkerHandle::start(&self.env, Rc::clone(wanted), &hello) {
            Err(cause) if enforcement.layers.contains(Layer::Seatbelt) => {
                self.refusals.push((None, Obstacle::NoSandboxExec.to(Layer::Seatbelt).because(cause)));
                self.start(wanted)
            }
            started => started.context(|| "cannot start a worker"),
        }
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        let workers = self.idle.drain(..).chain(self.busy.drain(..).map(|(_, worker)| worker));
        self.dismissed.extend(workers.map(WorkerHandle::dismiss));
        for keeper in &mut self.dismissed {
            let _ = keeper.wait();
        }
    }
}
