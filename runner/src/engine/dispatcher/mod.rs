//! The one place where jobs start. It starts none of the project's code without the required layers, a control that
//! has shown the guards to fire, and a first look to compare with.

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
use super::machine::{ControlJob, Machine};
use super::schedule::JobNumber;
use super::{EngineFailure, FamilySetup, Occasion};
use crate::base::error::{Error, Result};
use crate::confine::{Confinement, Enforcement, Hiding};
use crate::guards::attribution::Unseen;
use crate::guards::claims::GuardedFamily;
use crate::guards::control::{ControlPlan, ControlResults};
use crate::guards::own_files::AccountedFiles;
use crate::model::{Cancellation, Guard, Layer, Layers, Network, RunNote, Violation};
use crate::worker::protocol::{Job, JobEnd, JobOutcome};

pub struct Dispatcher<M> {
    pub machine: M,
    pub accounted: AccountedFiles,
    /// `unattributed = "warn"`
    pub tolerates_unattributed: bool,
    pub records: Vec<FamilyRecord>,
    /// Those that are traced to no single test.
    pub violations: Vec<(Occasion, Violation)>,
    pub notes: Vec<RunNote>,
    /// The guards for which a comparison found a change that a test may have made.
    pub breached: BTreeSet<Guard>,
    required_layers: Layers,
    /// Once seatbelt has had its self-check: the guards whose violation fails even without it.
    void_probes: Option<Vec<Guard>>,
    controls: Vec<((Enforcement, ControlPlan), Rc<ControlResults>)>,
    /// Each with its place in `records`.
    running: HashMap<JobNumber, usize>,
}

/// One family's jobs under one enforcement.
pub struct FamilyRecord {
    pub setup: Rc<FamilySetup>,
    pub enforcement: Enforcement,
    pub ran_tests: bool,
    control: Rc<ControlResults>,
    has_blind_spots: bool,
    missed_binds: bool,
    /// `None` if no job has started since the last comparison.
    since_comparison: Option<Unseen>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    VersionGate,
    Listing,
    /// Of the tests' coverage.
    Summing,
    Test,
    /// A test under the observer that no signal interrupts.
    TracedTest,
    /// A test of a run that records inputs, as in one that does not.
    UnrecordedTest,
}

/// Only the dispatcher can make one, and no job starts without it.
pub struct Admission(());

pub struct StartedJob {
    pub sandbox: PathBuf,
    pub enforcement: Enforcement,
}

impl FamilyRecord {
    pub fn guarded(&self) -> GuardedFamily<'_> {
        GuardedFamily {
            name: &self.setup.family.name,
            policy: self.setup.policy(),
            enforcement: self.enforcement,
            forbids_variables: !self.setup.family.forbid_in_daemons.is_empty(),
            shims: &self.setup.profile.shims,
            control: &self.control,
            ran_tests: self.ran_tests,
            has_blind_spots: self.has_blind_spots,
            missed_binds: self.missed_binds,
        }
    }
}

impl<M: Machine> Dispatcher<M> {
    pub fn new(machine: M, run_id: &str, required_layers: Layers) -> Self {
        Self {
            machine,
            accounted: AccountedFiles::new(run_id),
            tolerates_unattributed: false,
            records: Vec::new(),
            violations: Vec::new(),
            notes: Vec::new(),
            breached: BTreeSet::new(),
            required_layers,
            void_probes: None,
            controls: Vec::new(),
            running: HashMap::new(),
        }
    }

    /// Finds out what the host grants a family, and runs the control for that while `workers` workers set up.
    pub fn prepare(&mut self, setup: &Rc<FamilySetup>, workers: usize) -> Result<Enforcement> {
        self.machine.begin_watch()?;
        let (worker, granted) = self.take_worker(&setup.wanted)?;
        self.machine.put_back(worker);
        self.machine.warm_up(&setup.wanted, workers)?;
        self.record_of(setup, granted)?;
        Ok(granted)
    }

    pub fn start(
        &mut self,
        number: JobNumber,
        setup: &Rc<FamilySetup>,
        purpose: Purpose,
        mut job: Job,
    ) -> Result<StartedJob, EngineFailure> {
        let wanted: &Rc<Confinement> = match purpose {
            Purpose::Test => &setup.wanted,
            Purpose::TracedTest => &setup.traced,
            Purpose::UnrecordedTest | Purpose::VersionGate | Purpose::Listing | Purpose::Summing => {
                &setup.unrecorded
            }
        };
        let (worker, enforcement) = self.take_worker(wanted)?;
        let at = match self.admit(setup, enforcement) {
            Ok(at) => at,
            Err(refused) => {
                self.machine.put_back(worker);
                return Err(refused);
            }
        };
        let record = &mut self.records[at];
        record.ran_tests |= matches!(purpose, Purpose::Test | Purpose::TracedTest | Purpose::UnrecordedTest);
        record.since_comparison.get_or_insert_default();
        self.running.insert(number, at);

        let sandbox = self.machine.next_sandbox();
        job.sandbox = sandbox.clone().into();
        tracing::debug!(?number, ?purpose, family = setup.family.name, layers = %enforcement.layers, "job starts");
        self.machine.start(Admission(()), worker, number, &setup.profile, job);
        Ok(StartedJob { sandbox, enforcement })
    }

    /// The jobs that have ended by the time that one does, a signal comes, or `most` has passed.
    pub fn wait(&mut self, most: Duration) -> Vec<(JobNumber, JobOutcome)> {
        let mut ended = self.machine.wait(most);
        for (number, outcome) in &mut ended {
            let Some(record) = self.running.remove(number).map(|at| &mut self.records[at]) else { continue };
            let unseen = record.since_comparison.get_or_insert_default();
            unseen.add(&outcome.evidence);
            outcome.server_starts.iter().for_each(|start| unseen.add(&start.evidence));
            // What the observer saw is lost with its worker.
            unseen.has_blind_spots |= outcome.end == JobEnd::WorkerLost;
            record.has_blind_spots |= unseen.has_blind_spots;
            record.missed_binds |= outcome.evidence.reach.missed_binds;
            if outcome.evidence.symptoms.shared_a_cargo_build
                && record.setup.profile.home.shows_cargo_registry()
            {
                let note = RunNote::CargoBuildsAgain { family: record.setup.family.name.clone() };
                self.notes.extend((!self.notes.contains(&note)).then_some(note));
            }
            tracing::debug!(?number, exit = ?outcome.end.exit(), violations = outcome.violations.len(), "job ends");
        }
        ended
    }

    /// Commits a violation of every guard, against decoys, in a worker like any other.
    pub fn run_control(&mut self, asked: Enforcement, plan: ControlPlan) -> Result<ControlResults> {
        let ControlJob { decoys, confinement, profile, job } = self.machine.lay_out_control(asked, plan)?;
        let (worker, granted) = self.machine.take_worker(&confinement)?;
        if asked.observes() && !granted.observes() {
            return Err(Error::setup("the observer started for the tests, and not for its control"));
        }
        self.machine.start(Admission(()), worker, JobNumber::CONTROL, &profile, job);
        let outcome = self.machine.wait_for(JobNumber::CONTROL);
        match &outcome.end {
            JobEnd::Broken(cause) => {
                return Err(Error::setup(format!("the guards' control could not run: {cause}")));
            }
            JobEnd::NotStarted(_) => {
                return Err(Error::setup("the guards' control could not start tripline's own program"));
            }
            _ => {}
        }
        let mut results = self.machine.judge_control(decoys, granted, outcome);
        self.discount_void_probes(granted, &mut results);
        tracing::debug!(layers = %granted.layers, ?results, "control ran");
        // Ctrl-C ends the git that a control asks, which must not make its guard look silent.
        self.machine
            .interruption()
            .map_or(Ok(results), |signal| Err(crate::sys::signals::interrupted(signal)))
    }

    /// Whether a job of this family may start in a worker with this enforcement. Gives its place in `records`.
    fn admit(&mut self, setup: &Rc<FamilySetup>, enforcement: Enforcement) -> Result<usize, EngineFailure> {
        let refuse = |why| Err(EngineFailure::Refused(why));
        if let Some(layer) = (self.required_layers & setup.family.layers & !enforcement.layers).iter().next()
        {
            return refuse(Cancellation::MissingLayer { family: setup.family.name.clone(), layer });
        }
        let at = self.record_of(setup, enforcement)?;
        if let Some(signal) = self.machine.interruption() {
            return refuse(Cancellation::Signal(signal));
        }
        let is_silent = |guard: &Guard| self.records.iter().any(|record| record.guarded().is_silent(*guard));
        let silent: Vec<Guard> = Guard::VARIANTS.iter().copied().filter(is_silent).collect();
        if !silent.is_empty() {
            return refuse(Cancellation::SilentGuards(silent));
        }
        self.machine.await_watch()?;
        let is_mixed_with = |other: &FamilyRecord| {
            other.since_comparison.is_some()
                && !(enforcement.observes() && other.enforcement.observes())
                && !setup.has_allowances_of(&other.setup)
        };
        if self.running.is_empty() && self.records.iter().any(is_mixed_with) {
            self.compare_unattributed()?;
        }
        Ok(at)
    }

    /// Runs the control for this enforcement the first time.
    fn record_of(&mut self, setup: &Rc<FamilySetup>, enforcement: Enforcement) -> Result<usize> {
        let is_same =
            |record: &FamilyRecord| Rc::ptr_eq(&record.setup, setup) && record.enforcement == enforcement;
        if let Some(at) = self.records.iter().position(is_same) {
            return Ok(at);
        }
        let asked = Enforcement { network: Network::Guarded, ..enforcement };
        let (with_checkout, hiding) =
            (setup.policy().checkout.is_some(), Hiding::of(setup.policy(), enforcement.layers));
        let plan =
            ControlPlan { with_checkout, hiding, is_alone: enforcement.layers.contains(Layer::Seatbelt) };
        let control = match self.controls.iter().find(|(known, _)| *known == (asked, plan)) {
            Some((_, control)) => Rc::clone(control),
            None => {
                let control = Rc::new(self.run_control(asked, plan)?);

                self.controls.push(((asked, plan), Rc::clone(&control)));
                control
            }
        };
        self.records.push(FamilyRecord {
            setup: Rc::clone(setup),
            enforcement,
            control,
            ran_tests: false,
            has_blind_spots: false,
            missed_binds: false,
            since_comparison: None,
        });
        Ok(self.records.len() - 1)
    }
}
