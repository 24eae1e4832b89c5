//! The workers of a run, and what they have learnt about the host's layers.

use std::path::PathBuf;
use std::process::Child;
use std::rc::Rc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::link::Link;
use crate::base::error::{Context, Result};
use crate::base::host::{Environment, Host};
use crate::confine::{Confinement, Feature, Refusal};
use crate::model::{Layer, Layers, Mechanism, Network};
use crate::policy::environment;
use crate::sys::signals;
use crate::worker::protocol::{End, Hello, Outcome, Request};

/// Variables that steer a worker itself.
const WORKER_VARIABLES: &[&str] = &["TRIPLINE_BLIND", "TRIPLINE_LANDLOCK_ABI"];
/// Idle workers that are kept for other families, beyond as many as have been busy at once.
const SPARE_WORKERS: usize = 4;

/// What is really in force in a worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Means {
    pub layers: Layers,
    pub network: Network,
    pub mechanism: Mechanism,
}

impl Means {
    pub fn of(confinement: &Confinement) -> Self {
        Self { layers: confinement.layers, network: confinement.network, mechanism: confinement.mechanism }
    }

    pub fn observes(self) -> bool {
        self.layers.contains(Layer::Observer)
    }

    /// What is left of them on a host that has refused these things.
    pub fn despite(mut self, refusals: &[Refusal]) -> Self {
        let mut has_private_network = true;
        for refusal in refusals {
            match refusal.feature {
                Feature::Layer(layer) => self.layers.remove(layer),
                Feature::PrivateNetwork => has_private_network = false,
                Feature::Ptrace => self.mechanism = Mechanism::Notify,
            }
        }
        if self.network == Network::Private
            && !(has_private_network && self.layers.contains(Layer::Namespaces))
        {
            self.network = Network::Guarded;
        }
        self
    }
}

pub struct Pool {
    program: PathBuf,
    env: Environment,
    folder: PathBuf,
    pub refusals: Vec<Refusal>,
    started: u32,
    most_busy: usize,
    idle: Vec<Link>,
    /// Each with the number that its job was given.
    busy: Vec<(usize, Link)>,
    dismissed: Vec<Child>,
}

impl Pool {
    pub fn new(host: &Host, folder: PathBuf) -> Self {
        let mut env = environment::kept(host);
        env.extend(
            WORKER_VARIABLES.iter().filter_map(|name| Some((name.into(), host.var(name)?.to_owned()))),
        );
        // A build may replace the program's file while the run goes on.
        let program = if cfg!(target_os = "linux") && std::path::Path::new("/proc/self/exe").exists() {
            "/proc/self/exe".into()
        } else {
            host.exe.clone()
        };
        let (refusals, idle, busy, dismissed) = Default::default();
        Self { program, env, folder, refusals, started: 0, most_busy: 0, idle, busy, dismissed }
    }

    /// Has this many workers set themselves up while the caller does something else.
    pub fn warm_up(&mut self, wanted: &Rc<Confinement>, count: usize) -> Result<()> {
        let ready = self.idle.iter().filter(|link| Rc::ptr_eq(&link.wanted, wanted)).count();
        for _ in ready..count {
            let link = self.start(wanted)?;
            self.idle.push(link);
        }
        Ok(())
    }

    /// A worker that has as much of what is wanted as the host grants.
    pub fn take(&mut self, wanted: &Rc<Confinement>) -> Result<Link> {
        loop {
            let mut link = match self.idle.iter().position(|link| Rc::ptr_eq(&link.wanted, wanted)) {
                Some(at) => self.idle.remove(at),
                None => self.start(wanted)?,
            };
            match link.greeting().context(|| "a worker ended as it started")? {
                Ok(()) => return Ok(link),
                Err(refusal) if self.refusals.iter().any(|known| known.feature == refusal.feature) => {}
                Err(refusal) => self.refusals.push(refusal),
            }
            self.dismiss(link);
        }
    }

    pub fn put_back(&mut self, link: Link) {
        self.idle.push(link);
        if self.idle.len() > self.most_busy + SPARE_WORKERS {
            let oldest = self.idle.remove(0);
            self.dismiss(oldest);
        }
    }

    /// Takes a worker that has been given a job.
    pub fn await_outcome(&mut self, number: usize, link: Link) {
        self.busy.push((number, link));
        self.most_busy = self.most_busy.max(self.busy.len());
    }

    /// The jobs that have ended by the time that one does, a signal comes, or `most` has passed.
    pub fn wait(&mut self, most: Duration) -> Vec<(usize, Means, Outcome)> {
        let mut watched: Vec<PollFd> =
            self.busy.iter().map(|(_, link)| PollFd::new(link.socket(), PollFlags::IN)).collect();
        watched.extend(signals::alarm().map(|alarm| PollFd::new(alarm, PollFlags::IN)));
        let _ = rustix::event::poll(&mut watched, Timespec::try_from(most).ok().as_ref());
        let ready: Vec<usize> =
            (0..self.busy.len()).rev().filter(|at| !watched[*at].revents().is_empty()).collect();
        let finish = |at| {
            let (number, link) = self.busy.swap_remove(at);
            (number, link.means, self.finish(link))
        };
        ready.into_iter().map(finish).collect()
    }

    /// Waits for a worker's outcome, and takes the worker back.
    pub fn finish(&mut self, link: Link) -> Outcome {
        let Ok(outcome) = link.outcome() else {
            // The keeper is ending the test's processes, which must not run beside the next test.
            let _ = link.dismiss().wait();
            return Outcome { end: End::WorkerLost, ..Outcome::default() };
        };
        // A private network would keep the last test's ports in TIME_WAIT.
        if outcome.residue.is_some() || link.means.network == Network::Private {
            self.dismiss(link);
        } else {
            self.put_back(link);
        }
        outcome
    }

    pub fn tell_busy(&self, request: &Request) {
        self.busy.iter().for_each(|(_, link)| link.tell(request));
    }

    pub fn dismiss_idle(&mut self) {
        std::mem::take(&mut self.idle).into_iter().for_each(|link| self.dismiss(link));
    }

    /// Lets a worker go, without waiting for it.
    pub fn dismiss(&mut self, link: Link) {
        self.dismissed.retain_mut(|keeper| matches!(keeper.try_wait(), Ok(None)));
        self.dismissed.push(link.dismiss());
    }

    fn start(&mut self, wanted: &Rc<Confinement>) -> Result<Link> {
        self.started += 1;
        let Means { layers, network, mechanism } = Means::of(wanted).despite(&self.refusals);
        let hello = Hello {
            confinement: Confinement { layers, network, mechanism, ..Confinement::clone(wanted) },
            folder: self.folder.join(format!("tmp.{}", self.started)).into(),
            serial: self.started,
        };
        Link::start(&self.program, &self.env, Rc::clone(wanted), &hello).context(|| "cannot start a worker")
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let links = self.idle.drain(..).chain(self.busy.drain(..).map(|(_, link)| link));
        self.dismissed.extend(links.map(Link::dismiss));
        for keeper in &mut self.dismissed {
            let _ = keeper.wait();
        }
    }
}
