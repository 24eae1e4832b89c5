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
use crate::config::Family;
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
    /// The violations that are traced to no single test.
    pub violations: Vec<(Occasion, Violation)>,
    pub notes: Vec<RunNote>,
    /// What stopped the run, and fails it by itself.
    pub faults: Vec<Cancellation>,
    /// The layers that were in force for every test that ran.
    pub layers: Layers,
    pub missing_layers: Vec<(Layer, LayerAbsence)>,
    pub claims: Vec<GuardClaim>,
    pub sessions: Vec<SessionComparison>,
    pub families: Vec<FamilyProtection>,
    /// The programs that were asked for their versions, each with the line that it printed.
    pub versions: BTreeSet<(String, String)>,
}

/// When a violation came to light that belongs to no test.
#[derive(Debug, Clone, PartialEq)]
pub enum Occasion {
    VersionGate {
        family: String,
        program: OsString,
    },
    Listing {
        family: String,
    },
    Summing {
        family: String,
    },
    /// A test ran only to prepare its process for a later one, or a process ended without a next test.
    BetweenTests {
        family: String,
    },
    /// Several tests shared one start, and none of them did the same by itself.
    SharedStart {
        family: String,
    },
    Comparison,
}

/// Why a layer was not in force for every test.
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
    /// Compares a last time, and tells all that was found. An engine that never started gives an empty outcome.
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
            versions: self.printed_versions,
        };
        let Some(StartedEngine { mut dispatcher, no_checkout, runtimes, .. }) = self.started else {
            return Ok(outcome);
        };
        dispatcher.machine.pool.dismiss_idle();
        dispatcher.compare_unattributed()?;
        outcome.id = dispatcher.machine.directory.id();
        outcome.sessions = dispatcher.machine.sessions();
        outcome.violations = std::mem::take(&mut dispatcher.violations);
        outcome.notes = std::mem::take(&mut dispatcher.notes);
        if self.is_short_of_descriptors
            && self.tests.as_ref().is_some_and(|tests| tests.outcomes.len() > outcome.jobs)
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

        let pool = &dispatcher.machine.pool;
        let ran: Vec<&FamilyRecord> = dispatcher.records.iter().filter(|record| record.ran_tests).collect();
        outcome.layers = common_layers(&ran);
        let mut asked = Layer::on_by_default();
        for record in &ran {
            asked |= record.runtime.family.layers;
        }
        for layer in (asked & !outcome.layers).iter() {
            outcome.missing_layers.push((layer, absence(layer, &ran, pool, self.options.layers)));
        }
        for family in BTreeSet::from_iter(runtimes.keys().map(|settings| settings.family)) {
            add_family(&mut outcome, &self.registry.families[family], &ran, pool);
        }
        if let Some(FinishedTests { outcomes, faults, .. }) = self.tests {
            outcome.tests = outcomes;
            outcome.faults = faults;
            outcome.began_at = self.began_at;
            outcome.duration = self.began.elapsed();
        }
        outcome.signal = signals::interruption();
        Ok(outcome)
    }
}

/// Adds what was in force for a family's tests and what they lacked, if any of them ran.
fn add_family(outcome: &mut RunOutcome, family: &Family, ran: &[&FamilyRecord], pool: &WorkerPool) {
    let records: Vec<&FamilyRecord> =
        ran.iter().copied().filter(|record| record.runtime.family.name == family.name).collect();
    if records.is_empty() {
        return;
    }
    let mut networks = records.iter().map(|record| record.enforcement.network);
    let network = networks.find(|granted| *granted != family.network).unwrap_or(family.network);
    for record in &records {
        for lack in shortfalls(record, network, pool) {
            let note = RunNote::Shortfall { family: family.name.clone(), lack };
            if !outcome.notes.contains(&note) {
                outcome.notes.push(note);
            }
        }
    }
    // The family is said to have all that an override has allowed to any of its tests.
    let mut exceptions = Vec::new();
    for grant in records.iter().flat_map(|record| record.runtime.policy().exceptions()) {
        if !exceptions.contains(grant) {
            exceptions.push(grant.clone());
        }
    }
    outcome.families.push(FamilyProtection {
        name: family.name.clone(),
        layers: common_layers(&records),
        network,
        exceptions,
    });
}

fn common_layers(records: &[&FamilyRecord]) -> Layers {
    records.iter().map(|record| record.enforcement.layers).reduce(|all, next| all & next).unwrap_or_default()
}

/// Why the host refused this feature to the family's workers, if it did.
fn refusal(record: &FamilyRecord, feature: Feature, pool: &WorkerPool) -> Option<Refusal> {
    let refusals = pool.refusals(&record.runtime.wanted).chain(pool.refusals(&record.runtime.traced));
    feature.refusal_among(refusals).cloned()
}

fn absence(layer: Layer, ran: &[&FamilyRecord], pool: &WorkerPool, left_on: Layers) -> LayerAbsence {
    if ran.is_empty() {
        return LayerAbsence::NoTestRan;
    }
    if let Some(refusal) = ran.iter().find_map(|record| refusal(record, Feature::Layer(layer), pool)) {
        return LayerAbsence::Refused(refusal);
    }
    if !left_on.contains(layer) {
        return LayerAbsence::OffForRun;
    }
    let mut names = BTreeSet::new();
    for record in ran {
        if !record.runtime.family.layers.contains(layer) {
            names.insert(record.runtime.family.name.clone());
        }
    }
    LayerAbsence::OffForFamilies(Vec::from_iter(names))
}

/// What the family asked for and did not get. `network` is the one that it had in the end.
fn shortfalls(record: &FamilyRecord, network: Network, pool: &WorkerPool) -> Vec<Shortfall> {
    let family = &record.runtime.family;
    let granted = record.enforcement;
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
        lacks.extend(why.filter(|refusal| refusal.obstacle != Obstacle::NoMac).map(Shortfall::Seatbelt));
    }
    // Seatbelt's own caveat says that it names nothing, and no family on a Mac could have the observer.
    if !granted.observes() && granted.layers.intersects(Layer::USUAL) {
        lacks.push(Shortfall::Observer);
    }
    if granted.layers.contains(Layer::Namespaces) && record.runtime.policy().needed_in_tmp.is_none() {
        lacks.push(Shortfall::PrivateTmp);
    }
    lacks
}
