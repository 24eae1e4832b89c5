//! The one way to close an engine: a last comparison, and then what was in force.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::{Duration, SystemTime};

use strum::VariantArray;

use super::dispatcher::FamilyRecord;
use super::pool::WorkerPool;
use super::run::FinishedTests;
use super::{Engine, StartedEngine};
use crate::base::error::Result;
use crate::guards::claims::{GuardClaim, RunFacts, claim};
use crate::model::{
    Cancellation, Feature, Guard, Layer, Layers, Mechanism, Network, Obstacle, Refusal, RunNote,
    SessionComparison, Shortfall, TestOutcome, Violation,
};
use crate::policy::Grant;
use crate::sys::signals;

/// All that a run has to say, before any of it is worded.
#[derive(Debug)]
pub struct RunOutcome {
    pub id: String,
    pub began_at: SystemTime,
    pub duration: Duration,
    pub jobs: usize,
    pub signal: Option<i32>,
    pub tests: Vec<TestOutcome>,
    /// Those that are traced to no single test.
    pub violations: Vec<(Occasion, Violation)>,
    pub notes: Vec<RunNote>,
    /// What stopped the run, and fails it by itself.
    pub faults: Vec<Cancellation>,
    /// In force for every test that ran.
    pub layers: Layers,
    pub missing_layers: Vec<(Layer, LayerAbsence)>,
    pub claims: Vec<GuardClaim>,
    pub sessions: Vec<SessionComparison>,
    pub families: Vec<FamilyProtection>,
}

/// When a violation came to light that is no test's.
#[derive(Debug, Clone, PartialEq)]
pub enum Occasion {
    VersionGate { family: String, program: OsString },
    Listing { family: String },
    Summing { family: String },
    Comparison,
}

#[derive(Debug, Clone, PartialEq)]
pub enum LayerAbsence {
    NoTestRan,
    Refused(Refusal),
    OffForRun,
    OffForFamilies(Vec<String>),
}

/// The least that was in force for a family's tests.
#[derive(Debug)]
pub struct FamilyProtection {
    pub name: String,
    pub layers: Layers,
    pub network: Network,
    pub exceptions: Vec<Grant>,
}

impl Engine<'_> {
    /// An engine that never started has nothing to say.
    pub fn close(self) -> Result<RunOutcome> {
        let mut outcome = RunOutcome {
            id: String::new(),
            began_at: SystemTime::now(),
            duration: Duration::ZERO,
            jobs: self.options.jobs,
            signal: None,
            tests: Vec::new(),
            violations: Vec::new(),
            notes: Vec::new(),
            faults: Vec::new(),
            layers: Layers::EMPTY,
            missing_layers: Vec::new(),
            claims: Vec::new(),
            sessions: Vec::new(),
            families: Vec::new(),
        };
        let Some(StartedEngine { mut dispatcher, no_checkout, setups, .. }) = self.started else {
            return Ok(outcome);
        };
        dispatcher.machine.pool.dismiss_idle();
        dispatcher.compare_unattributed()?;
        outcome.id = dispatcher.machine.directory.id();
        outcome.sessions = dispatcher.machine.sessions();
        outcome.violations = std::mem::take(&mut dispatcher.violations);
        outcome.notes = std::mem::take(&mut dispatcher.notes);
        if self.is_short_of_descriptors
            && self.tests.as_ref().is_some_and(|it| it.outcomes.len() > outcome.jobs)
        {
            outcome.notes.push(RunNote::FewDescriptors { jobs: outcome.jobs });
        }

        let guarded: Vec<_> = dispatcher.records.iter().map(FamilyRecord::guarded).collect();
        let facts = RunFacts {
            no_checkout: no_checkout.as_ref(),
            breached: dispatcher.breached.clone(),
            hides_variables: cfg!(target_os = "macos"),
            lacks_subreapers: !crate::sys::process::has_subreapers(),
        };
        outcome.claims = Guard::VARIANTS.iter().map(|guard| claim(*guard, &guarded, &facts)).collect();

        let (pool, ran) =
            (&dispatcher.machine.pool, Vec::from_iter(dispatcher.records.iter().filter(|it| it.ran_tests)));
        outcome.layers = common_layers(&ran);
        let absence = |layer| (layer, absence(layer, &ran, pool, self.options.layers));
        let asked = ran.iter().fold(Layer::USUAL, |all, it| all | it.setup.family.layers);
        outcome.missing_layers = (asked & !outcome.layers).iter().map(absence).collect();
        for setup in setups.values() {
            let own: Vec<_> =
                ran.iter().copied().filter(|it| it.setup.family.name == setup.family.name).collect();
            if own.is_empty() {
                continue;
            }
            let (name, asked) = (&setup.family.name, setup.family.network);
            let network =
                own.iter().map(|it| it.enforcement.network).find(|it| *it != asked).unwrap_or(asked);
            for lack in own.iter().flat_map(|record| shortfalls(record, network, pool)) {
                let note = RunNote::Shortfall { family: name.clone(), lack };
                if !outcome.notes.contains(&note) {
                    outcome.notes.push(note);
                }
            }
            let exceptions = setup.policy().exceptions().cloned().collect();
            outcome.families.push(FamilyProtection {
                name: name.clone(),
                layers: common_layers(&own),
                network,
                exceptions,
            });
        }
        if let Some(FinishedTests { outcomes, faults, .. }) = self.tests {
            let (began, began_at) = self.began;
            outcome = RunOutcome { tests: outcomes, faults, began_at, duration: began.elapsed(), ..outcome };
        }
        outcome.signal = signals::interruption();
        Ok(outcome)
    }
}

fn common_layers(records: &[&FamilyRecord]) -> Layers {
    records.iter().map(|record| record.enforcement.layers).reduce(|all, next| all & next).unwrap_or_default()
}

fn refusal(record: &FamilyRecord, feature: Feature, pool: &WorkerPool) -> Option<Refusal> {
    let refusals = pool.refusals(&record.setup.wanted).chain(pool.refusals(&record.setup.traced));
    feature.refusal_among(refusals).cloned()
}

fn absence(layer: Layer, ran: &[&FamilyRecord], pool: &WorkerPool, left_on: Layers) -> LayerAbsence {
    let families = ran.iter().map(|record| &record.setup.family);
    let off: BTreeSet<_> =
        families.filter(|it| !it.layers.contains(layer)).map(|it| it.name.clone()).collect();
    match ran.iter().find_map(|record| refusal(record, Feature::Layer(layer), pool)) {
        _ if ran.is_empty() => LayerAbsence::NoTestRan,
        Some(refusal) => LayerAbsence::Refused(refusal),
        None if !left_on.contains(layer) => LayerAbsence::OffForRun,
        None => LayerAbsence::OffForFamilies(Vec::from_iter(off)),
    }
}

/// `network` is the one that the family had in the end.
fn shortfalls(record: &FamilyRecord, network: Network, pool: &WorkerPool) -> Vec<Shortfall> {
    let (family, granted) = (&record.setup.family, record.enforcement);
    let mut lacks = Vec::new();
    if network != family.network {
        lacks.push(Shortfall::PrivateNetwork(refusal(record, Feature::PrivateNetwork, pool)));
    }
    if family.observe_by == Mechanism::Ptrace && granted.mechanism != Mechanism::Ptrace && granted.observes()
    {
        lacks.push(Shortfall::Ptrace(refusal(record, Feature::Ptrace, pool)));
    }
    if family.observe_by == Mechanism::Notify && granted.observes() {
        lacks.extend(refusal(record, Feature::Notification, pool).map(Shortfall::Notification));
    }
    if family.layers.contains(Layer::Seatbelt) && !granted.layers.contains(Layer::Seatbelt) {
        let why = refusal(record, Feature::Layer(Layer::Seatbelt), pool);
        lacks.extend(why.filter(|it| it.obstacle != Obstacle::NoMac).map(Shortfall::Seatbelt));
    }
    if !granted.observes() && !granted.layers.is_empty() {
        lacks.push(Shortfall::Observer);
    }
    if granted.layers.contains(Layer::Namespaces) && record.setup.policy().needed_in_tmp.is_none() {
        lacks.push(Shortfall::PrivateTmp);
    }
    lacks
}
