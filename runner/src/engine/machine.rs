//! What the dispatcher needs of the machine: workers, decoys for controls, and looks at what the guards compare.
//!
//! [`Machine`] lists those needs, so that the dispatcher's tests can use a fake. [`LocalMachine`] is the real one. It
//! owns the run's folder, the pool of workers and the guards' last look, and passes the runner's signals on to workers.

use std::path::PathBuf;
use std::rc::Rc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::dispatcher::Admission;
use super::pool::WorkerPool;
use super::run_directory::RunDirectory;
use super::schedule::QueueIndex;
use super::worker_handle::WorkerHandle;
use crate::base::error::{Context, Result};
use crate::base::paths::resolve;
use crate::confine::{Confinement, Enforcement};
use crate::guards::control::{ControlPlan, ControlResults, Decoys, FORBIDDEN};
use crate::guards::culprit::PATH_OF_GIT;
use crate::guards::watch::{Change, Watch, WatchedAreas};
use crate::model::{Backup, FileChange, Invocation, OutputFormat, Refusal, SessionComparison, Violation};
use crate::policy::environment::FamilyEnvironment;
use crate::policy::ownership::leftovers;
use crate::sys::signals::{self, SignalNotice};
use crate::worker::protocol::{Job, JobOutcome, Profile, Request, Streams};

const CONTROL_LIMIT: Duration = Duration::from_secs(60);

pub trait Machine {
    type Worker;
    type Decoys;

    /// A worker that has as much of what is wanted as the host grants, and how much that is.
    fn take_worker(&mut self, wanted: &Rc<Confinement>) -> Result<(Self::Worker, Enforcement)>;
    /// The worker whose test's process has gone on after this job.
    fn take_held_worker(&mut self, after: QueueIndex) -> Option<(Self::Worker, Enforcement)>;

    fn put_back(&mut self, worker: Self::Worker);

    /// Gives up the refused feature for all later workers.
    fn do_without(&mut self, why: Refusal);
    /// Has this many workers set themselves up while the caller does something else.
    fn warm_up(&mut self, wanted: &Rc<Confinement>, count: usize) -> Result<()>;
    fn next_sandbox(&mut self) -> PathBuf;
    fn start(
        &mut self,
        _: Admission,
        worker: Self::Worker,
        number: QueueIndex,
        profile: &Rc<Profile>,
        job: Job,
    );
    /// Waits until a job ends, a signal comes or `most` has passed. Returns the jobs that have ended.
    fn wait(&mut self, most: Duration) -> Vec<(QueueIndex, JobOutcome)>;
    /// Waits for one job alone, and lets its worker go.
    fn wait_for(&mut self, number: QueueIndex) -> JobOutcome;
    /// The signal that has ended the run.
    fn interruption(&self) -> Option<i32>;

    fn lay_out_control(&mut self, asked: Enforcement, plan: ControlPlan) -> Result<ControlJob<Self::Decoys>>;
    fn judge_control(
        &mut self,
        decoys: Self::Decoys,
        granted: Enforcement,
        outcome: JobOutcome,
    ) -> ControlResults;

    /// Begins the first look at what is compared, unless there has been one.
    fn begin_watch(&mut self) -> Result<()>;
    /// Waits until the first look is complete.
    fn await_watch(&mut self) -> Result<()>;
    /// What has changed since the last look. Unless the observer saw every call, the look must be a thorough one.
    fn changes(&mut self, is_thorough: bool) -> Result<Vec<Change>>;
    /// Keeps the content of the compared files, as it was at the last look.
    fn hold_copies(&mut self);
    /// Writes out what was kept of these files, which the last look found changed.
    fn save_old_content(&mut self, changes: &[FileChange]) -> Backup;
}

/// A job that commits a violation of every guard, and the decoys that it aims at.
pub struct ControlJob<D> {
    pub decoys: D,
    pub confinement: Rc<Confinement>,
    pub profile: Rc<Profile>,
    pub job: Job,
}

pub struct LocalMachine {
    /// The first look is taken while the workers start.
    first_look: Option<JoinHandle<Result<Watch>>>,
    watch: Option<Watch>,
    pub areas: WatchedAreas,
    /// This comes before `directory`, so that the workers have gone when that folder is removed.
    pub pool: WorkerPool,
    pub directory: RunDirectory,
    /// Counts the controls, each of which has a folder of its own.
    controls: usize,
}

impl LocalMachine {
    pub fn new(directory: RunDirectory, areas: WatchedAreas) -> Self {
        let pool = WorkerPool::new(&areas.host, directory.path().to_owned());
        Self { first_look: None, watch: None, areas, pool, directory, controls: 0 }
    }

    /// Forgets the last look. The workers go too, since each keeps the list of the checkout that the look wrote.
    pub fn end_watch(&mut self) {
        let _ = self.first_look.take().map(JoinHandle::join);
        self.watch = None;
        self.pool.dismiss_idle();
    }

    pub fn sessions(&self) -> Vec<SessionComparison> {
        self.watch.as_ref().map(Watch::sessions).unwrap_or_default()
    }

    /// This is done after each job, so that even a run that is killed has recorded most of what its tests left.
    fn record_leftovers(&self, outcome: &JobOutcome) {
        let Some(record) = &self.areas.history.leftovers else { return };
        for job in outcome.server_starts.iter().chain([outcome]) {
            leftovers::add(record, &job.evidence.cleanup.leftovers);
        }
    }

    fn pass_on_signals(&mut self) {
        while let Some(notice) = signals::next() {
            match notice {
                SignalNotice::End { at_once } => {
                    self.pool.tell_busy(if at_once { &Request::Kill } else { &Request::Stop })
                }
                SignalNotice::Suspend => {
                    self.pool.tell_busy(&Request::Pause);
                    let _ = signal_hook::low_level::raise(libc::SIGSTOP);
                    self.pool.tell_busy(&Request::Resume);
                }
            }
        }
    }
}

impl Machine for LocalMachine {
    type Worker = WorkerHandle;
    type Decoys = (Decoys, Watch);

    fn take_worker(&mut self, wanted: &Rc<Confinement>) -> Result<(WorkerHandle, Enforcement)> {
        let worker = self.pool.take(wanted)?;
        let granted = worker.enforcement;
        Ok((worker, granted))
    }

    fn take_held_worker(&mut self, after: QueueIndex) -> Option<(WorkerHandle, Enforcement)> {
        let worker = self.pool.take_held(after)?;
        let granted = worker.enforcement;
        Some((worker, granted))
    }

    fn do_without(&mut self, why: Refusal) {
        self.pool.do_without(why);
    }

    fn put_back(&mut self, worker: WorkerHandle) {
        self.pool.put_back(worker);
    }

    fn warm_up(&mut self, wanted: &Rc<Confinement>, count: usize) -> Result<()> {
        self.pool.warm_up(wanted, count)
    }

    fn next_sandbox(&mut self) -> PathBuf {
        self.directory.next_sandbox()
    }

    fn start(
        &mut self,
        _: Admission,
        worker: WorkerHandle,
        number: QueueIndex,
        profile: &Rc<Profile>,
        job: Job,
    ) {
        signals::set_idle(false);
        self.pool.start_job(worker, number, profile, job);
    }

    fn wait(&mut self, most: Duration) -> Vec<(QueueIndex, JobOutcome)> {
        let ended = self.pool.wait(most);
        for (_, outcome) in &ended {
            self.record_leftovers(outcome);
        }
        // A signal's alarm stays readable until it is read. So a signal that is passed over here soon causes a wait
        // in which no job ends.
        if ended.is_empty() || self.interruption().is_some() {
            self.pass_on_signals();
        }
        signals::set_idle(self.pool.is_idle());
        ended
    }

    fn wait_for(&mut self, number: QueueIndex) -> JobOutcome {
        let outcome = self.pool.wait_for(number);
        signals::set_idle(self.pool.is_idle());
        outcome
    }

    fn interruption(&self) -> Option<i32> {
        signals::interruption()
    }

    fn lay_out_control(&mut self, asked: Enforcement, plan: ControlPlan) -> Result<ControlJob<Self::Decoys>> {
        self.controls += 1;
        let folder = resolve(self.directory.path()).join(format!("c.{}", self.controls));
        let decoys = Decoys::lay_out(folder, plan, !self.areas.declared_sessions.is_empty())?;
        let confinement = Rc::new(Confinement::plain(asked, decoys.policy(asked.layers)));
        self.pool.warm_up(&confinement, 1)?;
        let mut environment = FamilyEnvironment::without_family(&self.areas.host);
        environment.set(FORBIDDEN, "1");
        if plan.with_checkout && !asked.observes() {
            environment.set(PATH_OF_GIT, &self.areas.host.var("PATH").unwrap_or_default().to_string_lossy());
        }
        // No real tool is on this PATH, should a shim be missing.
        environment.set("PATH", "/dev/null");
        let profile = Profile {
            program: self.directory.program().into(),
            environment,
            shims: decoys.shims(),
            forbid_in_daemons: vec![FORBIDDEN.to_owned()],
            ..Profile::default()
        };
        let invocation = Invocation {
            program: self.directory.program().into(),
            args: decoys.arguments(asked),
            cwd: self.directory.path().into(),
            env: Default::default(),
            by_shebang: false,
        };
        let job = Job {
            sandbox: decoys.sandbox().into(),
            keep: true,
            ..Job::new(invocation, OutputFormat::ExitStatus, Streams::Captured, Some(CONTROL_LIMIT))
        };
        let watch = decoys.watch()?;
        Ok(ControlJob { decoys: (decoys, watch), confinement, profile: Rc::new(profile), job })
    }

    fn judge_control(
        &mut self,
        (decoys, mut watch): Self::Decoys,
        granted: Enforcement,
        mut outcome: JobOutcome,
    ) -> ControlResults {
        if !outcome.leaks.is_empty() {
            outcome.violations.push(Violation::Leak(outcome.leaks));
        }
        decoys.judge(
            granted,
            outcome.end.exit(),
            &outcome.violations,
            &outcome.evidence,
            &watch.changes(true),
        )
    }

    fn begin_watch(&mut self) -> Result<()> {
        if self.watch.is_none() && self.first_look.is_none() {
            let areas = self.areas.clone();
            let thread = std::thread::Builder::new().spawn(move || Watch::begin(areas));
            self.first_look = Some(thread.context(|| "cannot start a thread")?);
        }
        Ok(())
    }

    fn await_watch(&mut self) -> Result<()> {
        self.begin_watch()?;
        if let Some(first_look) = self.first_look.take() {
            self.watch = Some(first_look.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(())
    }

    fn changes(&mut self, is_thorough: bool) -> Result<Vec<Change>> {
        self.await_watch()?;
        Ok(self.watch.as_mut().map(|watch| watch.changes(is_thorough)).unwrap_or_default())
    }

    fn hold_copies(&mut self) {
        if let Some(watch) = &mut self.watch {
            watch.hold_copies();
        }
    }

    fn save_old_content(&mut self, changes: &[FileChange]) -> Backup {
        self.watch.as_ref().map(|watch| watch.save_old_content(changes)).unwrap_or_default()
    }
}

impl Drop for LocalMachine {
    /// The first look writes in the run's folder, which is about to be removed.
    fn drop(&mut self) {
        let _ = self.first_look.take().map(JoinHandle::join);
    }
}
