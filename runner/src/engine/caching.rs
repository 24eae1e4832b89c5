//! A run's use of the cache: which tests it leaves out, and which of the others it records.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::SystemTime;

use super::cache_key::{TestKeys, family_view};
use super::forks::ForkPlans;
use super::prepare::PreparedFamilies;
use super::{Engine, RunOptions};
use crate::base::error::Result;
use crate::base::paths::AnyPath;
use crate::config::Registry;
use crate::confine::{Enforcement, InputTrace, Sighting};
use crate::model::{CacheMiss, FamilyId, Lookup, RunNote, Status, TestCase, TestOutcome, Uncacheable};
use crate::select::cache::{Cache, FamilyView, InputSet, KeyedTest};
use crate::worker::protocol::JobOutcome;

pub struct CachedRun<'a> {
    cache: &'a mut Cache,
    registry: &'a Registry,
    views: BTreeMap<FamilyId, Result<FamilyView, Uncacheable>>,
    commands: TestKeys,
    servers: HashMap<AnyPath, Result<InputSet, Uncacheable>>,
    written: HashSet<AnyPath>,
    notes: Vec<RunNote>,
}

/// What a test's last attempt has shown of its inputs.
pub struct AttemptInputs {
    trace: Option<InputTrace>,
    server: Option<AnyPath>,
    has_coverage: bool,
}

/// What the tests of a run depend on, for `--watch`.
#[derive(Default)]
pub struct RunInputs {
    /// Each with what was there when it was first looked at.
    pub sighted: HashMap<(AnyPath, Lookup), Sighting>,
    /// What they changed themselves.
    pub written: HashSet<AnyPath>,
}

/// What `--cached` would do with one test.
pub struct CacheForecast {
    /// When it passed, or why it would run. `None` if the family can have no records.
    pub record: Option<Result<SystemTime, CacheMiss>>,
    pub obstacle: Option<Uncacheable>,
}

impl<'a> CachedRun<'a> {
    pub(super) fn new(
        cache: &'a mut Cache,
        registry: &'a Registry,
        options: &RunOptions,
        prepared: &PreparedFamilies,
        forks: &ForkPlans,
    ) -> Self {
        let mut notes = Vec::new();
        let views = prepared.iter().map(|(id, (setup, granted))| {
            let family = &setup.family;
            let view = if !family.cache {
                Err(Uncacheable::OptedOut)
            } else if !granted.observes() {
                notes.push(RunNote::NothingCached { family: family.name.clone() });
                Err(Uncacheable::NoObserver)
            } else if !granted.layers.contains(options.required_layers & family.layers) {
                // The dispatcher must get to refuse these tests.
                Err(Uncacheable::NotObserved)
            } else {
                Ok(family_view(registry, (setup, *granted), options, &mut cache.contents))
            };
            (*id, view)
        });
        let views = views.collect();
        Self {
            cache,
            registry,
            views,
            commands: TestKeys::new(forks),
            servers: HashMap::new(),
            written: HashSet::new(),
            notes,
        }
    }

    fn keyed<'t>(&mut self, case: &'t TestCase) -> Option<(&mut Cache, &mut FamilyView, KeyedTest<'t>)>
    where
        'a: 't,
    {
        let (view, family) =
            (self.views.get_mut(&case.family)?.as_mut().ok()?, &self.registry.families[case.family]);
        let key = self.commands.of(case, family, &self.cache.contents)?;
        Some((self.cache, view, KeyedTest { family: &family.name, id: &case.id, key }))
    }

    pub fn holds(&mut self, case: &TestCase) -> bool {
        self.keyed(case).is_some_and(|(cache, view, test)| cache.look_up(view, &test).is_ok())
    }

    /// Makes [`Self::holds`] look at the files again.
    pub fn forget_checks(&mut self) {
        self.views.values_mut().flatten().for_each(FamilyView::forget_checks);
    }

    pub fn leave_out(&mut self, case: &TestCase) {
        if let Some((cache, _, test)) = self.keyed(case) {
            cache.confirm(&test);
        }
    }

    pub fn take_inputs(&mut self, family: FamilyId, job: &mut JobOutcome) -> AttemptInputs {
        let starts = job.server_starts.iter().map(|start| &start.evidence);
        for evidence in starts.chain([&job.evidence]) {
            self.written.extend(evidence.reach.let_through.iter().cloned());
            if let (Some(trace), Some(Ok(view))) = (&evidence.usage.inputs, self.views.get_mut(&family)) {
                self.written.extend(trace.written.iter().cloned());
                view.note_sightings(trace);
            }
        }
        for start in &mut job.server_starts {
            let inputs = self.inputs(family, start.evidence.usage.inputs.take());
            self.servers.extend(start.server.take().map(|server| (server, inputs)));
        }
        AttemptInputs {
            trace: job.evidence.usage.inputs.take(),
            server: job.server.take(),
            has_coverage: job.coverage_part.is_some(),
        }
    }

    fn inputs(&mut self, family: FamilyId, trace: Option<InputTrace>) -> Result<InputSet, Uncacheable> {
        match (self.views.get_mut(&family), trace) {
            (Some(Ok(view)), Some(trace)) => view.inputs(trace, &mut self.cache.contents),
            (Some(Ok(_)), None) => Err(Uncacheable::Interrupted),
            _ => Err(Uncacheable::NotObserved),
        }
    }

    pub fn record(&mut self, case: &TestCase, test: &TestOutcome, attempt: AttemptInputs) {
        let is_plain =
            test.notes.is_empty() && test.partial_skips.is_empty() && test.earlier_attempts.is_empty();
        let inputs = match test.status {
            Status::Pass if attempt.has_coverage => Err(Uncacheable::Coverage),
            Status::Pass if is_plain && test.cases.iter().all(|case| case.status == Status::Pass) => {
                let of_server =
                    |server| self.servers.get(&server).cloned().unwrap_or(Err(Uncacheable::NotObserved));
                let of_server = attempt.server.map(of_server);
                [self.inputs(case.family, attempt.trace)].into_iter().chain(of_server).collect()
            }
            Status::Pass => Err(Uncacheable::NotPlain),
            _ => Err(Uncacheable::NotPassed),
        };
        let obstacle = inputs.as_ref().err().cloned();
        let Some((cache, view, keyed)) = self.keyed(case) else { return };
        cache.record(view, &keyed, inputs);
        match (obstacle, self.notes.last_mut()) {
            (None | Some(Uncacheable::NotPassed), _) => {}
            (Some(_), Some(RunNote::NotRecorded { tests, .. })) => *tests += 1,
            (Some(why), _) => {
                self.notes.push(RunNote::NotRecorded { test: case.id.to_string(), why, tests: 1 })
            }
        }
    }

    pub fn finish(self) -> (Vec<RunNote>, RunInputs) {
        let sighted = self.views.into_values().flatten().flat_map(|view| view.sighted).collect();
        (self.notes, RunInputs { sighted, written: self.written })
    }
}

impl Engine<'_> {
    /// In a run of these `others`, among which is the test itself. `granted` is what the host gives its family.
    pub fn forecast(
        &mut self,
        cache: &mut Cache,
        case: &TestCase,
        others: &[TestCase],
        granted: Enforcement,
    ) -> Result<CacheForecast> {
        let setup = self.setup(case.family)?;

        let prepared = [(case.family, (setup, granted))].into();
        let forks = ForkPlans::new(others.iter(), &prepared, &mut Vec::new());
        let mut run = CachedRun::new(cache, self.registry, &self.options, &prepared, &forks);
        let of_family = run.views[&case.family].as_ref().err().cloned();
        Ok(match run.keyed(case) {
            Some((cache, view, test)) => CacheForecast {
                record: Some(cache.look_up(view, &test)),
                obstacle: cache.obstacle(view, &test),
            },
            None => CacheForecast { record: None, obstacle: of_family },
        })
    }
}
