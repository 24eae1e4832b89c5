//! The dispatcher: the one place where jobs start.
//!
//! Tests, listings, version gates and coverage reports all run the project's code, and all start in
//! [`Dispatcher::start`]. That is the place to begin reading. No job starts until [`Dispatcher::admit`] has seen that:
//!
//! 1. Its worker has the layers that the run requires.
//! 2. A *control* has run under those layers. A control is a job of tripline's own that commits a violation of every
//!    guard against decoys, and so shows that the guards fire.
//! 3. No signal has ended the run.
//! 4. The guards have taken their first look at the home, the checkout and the sessions, to compare with later.
//!
//! The dispatcher owns what a run learns beyond single tests: a [`FamilyRecord`] of what was in force for each
//! family, the results of the controls, and the violations and notes that belong to no test. Its callers choose which
//! job is next. It reaches workers and files only through a [`Machine`], so that its tests can use a fake.
//!
//! `comparing.rs` has the comparisons, and `self_check.rs` the further controls that seatbelt needs.

mod comparing;
mod self_check;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use strum::VariantArray;

pub use self::comparing::comparison_groups;
use super::attempts::AttemptMode;
use super::machine::{ControlJob, Machine};
use super::schedule::QueueIndex;
use super::{EngineFailure, FamilyRuntime, Occasion};
use crate::base::error::{Error, Result};
use crate::confine::{Confinement, Enforcement, Hiding};
use crate::guards::attribution::PossibleEffects;
use crate::guards::claims::GuardedFamily;
use crate::guards::control::{ControlPlan, ControlResults};
use crate::guards::own_files::AccountedFiles;
use crate::model::{Cancellation, GitWrite, Guard, Layer, Layers, Network, RunNote, Violation};
use crate::sys::signals;
use crate::worker::protocol::{Job, JobEnd, JobOutcome};

pub struct Dispatcher<M> {
    pub machine: M,
    /// The files whose changes are explained already, so that no comparison reports them.
    pub accounted: AccountedFiles,
    /// The guards for which the registry says `unattributed = "warn"`.
    pub tolerated: BTreeSet<Guard>,
    pub records: Vec<FamilyRecord>,
    /// The violations that are traced to no single test.
    pub violations: Vec<(Occasion, Violation)>,
    pub notes: Vec<RunNote>,
    /// The guards for which a comparison found a change that a test may have made.
    pub breached: BTreeSet<Guard>,
    /// Names the first test since the last comparison that wrote to the repository with git.
    git_writer: Option<RunNote>,
    /// A control's git command went unseen, so those of the tests may too.
    has_missed_git: bool,
    required_layers: Layers,
    /// The guards whose control's violation fails on this host even without a layer, so that it proves nothing about
    /// seatbelt. It is `None` until seatbelt has had its self-check.
    inconclusive_guards: Option<Vec<Guard>>,
    controls: Vec<FinishedControl>,
    running: HashMap<QueueIndex, DispatchedJob>,
    /// Counts all jobs, controls too, which gives each its id in the log.
    jobs_started: u64,
}

/// What is known of one family's jobs under one enforcement.
pub struct FamilyRecord {
    pub runtime: Rc<FamilyRuntime>,
    pub enforcement: Enforcement,
    /// A test was among the jobs.
    pub ran_tests: bool,
    control: Rc<ControlResults>,
    has_blind_spots: bool,
    missed_binds: bool,
    /// What the jobs since the last comparison may have changed. It is `None` if no job has started since then.
    since_comparison: Option<PossibleEffects>,
}

/// A control's results, which hold for every family that asks for the same.
struct FinishedControl {
    asked: Enforcement,
    plan: ControlPlan,
    results: Rc<ControlResults>,
}

struct DispatchedJob {
    id: u64,
    /// The place of its family's record in [`Dispatcher::records`].
    record: usize,
}

/// What a job is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    VersionGate(VersionAsker),
    Listing,
    /// It sums up the code coverage that the tests have measured.
    CoverageReport,
    Test(AttemptMode),
}

/// Whose program is asked for its version, and with whose variables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VersionAsker {
    Caller,
    Family,
}

/// Proof that a job has passed the dispatcher's checks, or is a control. Only this module can make one, and
/// [`Machine::start`] needs it, so no other code can start a job.
pub struct Admission(());

pub struct StartedJob {
    /// The job's id in the log.
    pub id: u64,
    pub sandbox: PathBuf,
    pub enforcement: Enforcement,
}

impl FamilyRecord {
    /// The facts from which the guards work out what the run may claim.
    pub fn guarded(&self) -> GuardedFamily<'_> {
        GuardedFamily {
            name: &self.runtime.family.name,
            policy: self.runtime.policy(),
            enforcement: self.enforcement,
            forbids_variables: !self.runtime.family.forbid_in_daemons.is_empty(),
            shims: &self.runtime.profile.shims,
            control: &self.control,
            ran_tests: self.ran_tests,
            has_blind_spots: self.has_blind_spots,
            missed_binds: self.missed_binds,
        }
    }

    fn add_evidence(&mut self, outcome: &JobOutcome, has_missed_git: bool) {
        let effects = self.since_comparison.get_or_insert_default();
        for job in outcome.server_starts.iter().chain([outcome]) {
            effects.add(&job.evidence);
            effects.wrote_with_git |= job.git_write.is_some();
        }
        // What the observer saw, and what git reported, is lost with the worker.
        effects.has_blind_spots |= outcome.end == JobEnd::WorkerLost;
        effects.wrote_with_git |=
            outcome.end == JobEnd::WorkerLost || (has_missed_git && !self.enforcement.observes());
        self.has_blind_spots |= effects.has_blind_spots;
        self.missed_binds |= outcome.evidence.reach.missed_binds;
    }
}

impl<M: Machine> Dispatcher<M> {
    pub fn new(machine: M, run_id: &str, required_layers: Layers) -> Self {
        Self {
            machine,
            accounted: AccountedFiles::new(run_id),
            tolerated: BTreeSet::new(),
            records: Vec::new(),
            violations: Vec::new(),
            notes: Vec::new(),
            breached: BTreeSet::new(),
            git_writer: None,
            has_missed_git: false,
            required_layers,
            inconclusive_guards: None,
            controls: Vec::new(),
            running: HashMap::new(),
            jobs_started: 0,
        }
    }

    /// Finds out what the host grants a family, and runs the control for that. Up to `workers` workers set themselves
    /// up in the meantime.
    pub fn prepare(&mut self, runtime: &Rc<FamilyRuntime>, workers: usize) -> Result<Enforcement> {
        self.machine.begin_watch()?;
        let (worker, granted) = self.take_worker(&runtime.wanted)?;
        self.machine.put_back(worker);
        self.machine.warm_up(&runtime.wanted, workers)?;
        self.record_of(runtime, granted)?;
        Ok(granted)
    }

    /// Gives the job a sandbox and hands it to a worker. [`Self::wait`] returns its outcome under `number`.
    pub fn start(
        &mut self,
        number: QueueIndex,
        runtime: &Rc<FamilyRuntime>,
        purpose: Purpose,
        job: Job,
    ) -> Result<StartedJob, EngineFailure> {
        let wanted: &Rc<Confinement> = match purpose {
            Purpose::Test(AttemptMode::Usual) => &runtime.wanted,
            Purpose::Test(AttemptMode::Traced) => &runtime.traced,
            Purpose::Listing => &runtime.for_listing,
            Purpose::Test(AttemptMode::Unrecorded) | Purpose::VersionGate(_) | Purpose::CoverageReport => {
                &runtime.unrecorded
            }
        };
        let (worker, enforcement) = self.take_worker(wanted)?;
        let record = match self.admit(runtime, enforcement) {
            Ok(record) => record,
            Err(refused) => {
                tracing::debug!(?purpose, family = runtime.family.name, "a job is not admitted");
                self.machine.put_back(worker);
                return Err(refused);
            }
        };
        Ok(self.dispatch(worker, record, number, purpose, job))
    }

    /// Like [`Self::start`], for a job that follows the job `after` in a process that has gone on. That process was
    /// admitted with its first job, and must get this one even if the run is ending.
    pub fn start_after(
        &mut self,
        after: QueueIndex,
        number: QueueIndex,
        runtime: &Rc<FamilyRuntime>,
        purpose: Purpose,
        job: Job,
    ) -> Result<StartedJob, EngineFailure> {
        let (worker, enforcement) =
            self.machine.take_held_worker(after).expect("a process that goes on is held");
        let record = self.record_of(runtime, enforcement)?;
        Ok(self.dispatch(worker, record, number, purpose, job))
    }

    fn dispatch(
        &mut self,
        worker: M::Worker,
        record: usize,
        number: QueueIndex,
        purpose: Purpose,
        mut job: Job,
    ) -> StartedJob {
        let (runtime, enforcement) =
            (Rc::clone(&self.records[record].runtime), self.records[record].enforcement);
        self.records[record].ran_tests |= matches!(purpose, Purpose::Test(_));
        self.records[record].since_comparison.get_or_insert_default();

        let id = self.next_job_id();
        let sandbox = self.machine.next_sandbox();
        job.id = id;
        job.sandbox = sandbox.clone().into();
        self.running.insert(number, DispatchedJob { id, record });

        let _span = tracing::debug_span!("job", id).entered();
        tracing::debug!(?purpose, family = runtime.family.name, layers = %enforcement.layers, "job starts");
        let is_bare = purpose == Purpose::VersionGate(VersionAsker::Caller);
        let profile = if is_bare { &runtime.bare_profile } else { &runtime.profile };
        self.machine.start(Admission(()), worker, number, profile, job);
        StartedJob { id, sandbox, enforcement }
    }

    /// Waits until a job ends, a signal comes or `most` has passed. Returns the jobs that have ended.
    pub fn wait(&mut self, most: Duration) -> Vec<(QueueIndex, JobOutcome)> {
        let ended = self.machine.wait(most);
        for (number, outcome) in &ended {
            let Some(job) = self.running.remove(number) else { continue };
            let _span = tracing::debug_span!("job", id = job.id).entered();
            tracing::debug!(end = outcome.end.for_log(), violations = outcome.violations.len(), "job ends");

            let record = &mut self.records[job.record];
            record.add_evidence(outcome, self.has_missed_git);
            if outcome.evidence.symptoms.shared_a_cargo_build
                && record.runtime.profile.home.shows_cargo_registry()
            {
                let note = RunNote::CargoBuildsAgain { family: record.runtime.family.name.clone() };
                if !self.notes.contains(&note) {
                    self.notes.push(note);
                }
            }
        }
        ended
    }

    /// Commits a violation of every guard, against decoys, in a worker like any other.
    pub fn run_control(&mut self, asked: Enforcement, plan: ControlPlan) -> Result<ControlResults> {
        let ControlJob { decoys, confinement, profile, mut job } =
            self.machine.lay_out_control(asked, plan)?;
        let (worker, granted) = self.machine.take_worker(&confinement)?;
        if asked.observes() && !granted.observes() {
            return Err(Error::setup("the observer started for the tests, and not for its control"));
        }
        job.id = self.next_job_id();
        let _span = tracing::debug_span!("job", id = job.id).entered();
        self.machine.start(Admission(()), worker, QueueIndex::CONTROL, &profile, job);
        let outcome = self.machine.wait_for(QueueIndex::CONTROL);
        match &outcome.end {
            JobEnd::Broken(cause) => {
                return Err(Error::setup(format!("the guards' control could not run: {cause}")));
            }
            JobEnd::NotStarted(_) => {
                return Err(Error::setup("the guards' control could not start tripline's own program"));
            }
            _ => {}
        }
        if plan.with_checkout && !granted.observes() {
            self.has_missed_git |= !matches!(outcome.git_write, Some(GitWrite::Command(_)));
        }
        let mut results = self.machine.judge_control(decoys, granted, outcome);
        self.discount_inconclusive_guards(granted, &mut results);
        tracing::debug!(layers = %granted.layers, ?results, "control ran");
        // Ctrl-C also ends the git that a control asks, and that must not make a guard look silent.
        if let Some(signal) = self.machine.interruption() {
            return Err(signals::interrupted(signal));
        }
        Ok(results)
    }

    fn next_job_id(&mut self) -> u64 {
        self.jobs_started += 1;
        self.jobs_started
    }

    /// Checks that a job of this family may start in a worker with this enforcement. Returns its record's place.
    fn admit(
        &mut self,
        runtime: &Rc<FamilyRuntime>,
        enforcement: Enforcement,
    ) -> Result<usize, EngineFailure> {
        let missing_layers = self.required_layers & runtime.family.layers & !enforcement.layers;
        if let Some(layer) = missing_layers.iter().next() {
            let family = runtime.family.name.clone();
            return Err(EngineFailure::Refused(Cancellation::MissingLayer { family, layer }));
        }
        let record = self.record_of(runtime, enforcement)?;
        if let Some(signal) = self.machine.interruption() {
            return Err(EngineFailure::Refused(Cancellation::Signal(signal)));
        }
        let silent = self.silent_guards();
        if !silent.is_empty() {
            return Err(EngineFailure::Refused(Cancellation::SilentGuards(silent)));
        }
        self.machine.await_watch()?;
        if self.running.is_empty() && self.needs_comparison_before(runtime, enforcement) {
            self.compare_unattributed()?;
        }
        if !enforcement.observes() {
            self.machine.hold_copies();
        }
        Ok(record)
    }

    /// The guards that missed the violation of some family's control.
    fn silent_guards(&self) -> Vec<Guard> {
        let mut silent = Vec::new();
        for guard in Guard::VARIANTS {
            if self.records.iter().any(|record| record.guarded().is_silent(*guard)) {
                silent.push(*guard);
            }
        }
        silent
    }

    /// Whether a later comparison could not tell this family's changes from those of a family that ran before it.
    fn needs_comparison_before(&self, runtime: &FamilyRuntime, enforcement: Enforcement) -> bool {
        self.records.iter().any(|other| {
            let are_both_observed = enforcement.observes() && other.enforcement.observes();
            other.since_comparison.is_some()
                && !are_both_observed
                && !runtime.has_allowances_of(&other.runtime)
        })
    }

    /// The place of this family's record for this enforcement. The first call makes it, and runs its control.
    fn record_of(&mut self, runtime: &Rc<FamilyRuntime>, enforcement: Enforcement) -> Result<usize> {
        let is_same =
            |record: &FamilyRecord| record.runtime.id == runtime.id && record.enforcement == enforcement;
        if let Some(place) = self.records.iter().position(is_same) {
            return Ok(place);
        }
        let control = self.control_for(runtime, enforcement)?;
        self.records.push(FamilyRecord {
            runtime: Rc::clone(runtime),
            enforcement,
            control,
            ran_tests: false,
            has_blind_spots: false,
            missed_binds: false,
            since_comparison: None,
        });
        Ok(self.records.len() - 1)
    }

    /// Runs the control that this family needs, unless the same one has run for another.
    fn control_for(
        &mut self,
        runtime: &FamilyRuntime,
        enforcement: Enforcement,
    ) -> Result<Rc<ControlResults>> {
        let asked = Enforcement { network: Network::Guarded, ..enforcement };
        let plan = ControlPlan {
            with_checkout: runtime.policy().checkout.is_some(),
            hiding: Hiding::of(runtime.policy(), enforcement.layers),
            commits_every_violation: enforcement.layers.contains(Layer::Seatbelt),
        };
        if let Some(known) = self.controls.iter().find(|known| known.asked == asked && known.plan == plan) {
            return Ok(Rc::clone(&known.results));
        }
        let results = Rc::new(self.run_control(asked, plan)?);
        self.controls.push(FinishedControl { asked, plan, results: Rc::clone(&results) });
        Ok(results)
    }
}
