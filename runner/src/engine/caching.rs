//! A run's use of the cache: which tests it leaves out, and which of the others it records.
//!
//! `test_run.rs` asks [`CachedRun::holds`] of each test. For a test that runs, it calls [`CachedRun::take_inputs`]
//! after each attempt and [`CachedRun::record`] after the last. The records themselves belong to `select::cache`.
//!
//! A run that is killed never makes its last comparison. So [`CachedRun::save_so_far`] writes only the passes that the
//! observer has cleared by itself. The end of the run writes the others, or takes all back.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::SystemTime;

use super::cache_key::{TestKeys, family_view};
use super::forks::ForkPlans;
use super::prepare::{PreparedFamilies, PreparedFamily};
use super::{Engine, RunOptions};
use crate::base::error::Result;
use crate::base::paths::AnyPath;
use crate::config::Registry;
use crate::confine::{Enforcement, InputTrace, Sighting};
use crate::model::{
    CacheMiss, Lookup, RunNote, SettingsId, Status, TestCase, TestNote, TestOutcome, Uncacheable,
};
use crate::select::FileGlobs;
use crate::select::cache::{Cache, FamilyView, GrowingInputs, IgnoredReads, InputSet, KeyedTest, OtherTrees};
use crate::worker::protocol::JobOutcome;

pub struct CachedRun<'a> {
    cache: &'a mut Cache,
    registry: &'a Registry,
    /// What the tests with the same settings have in common, or why they can have no records.
    views: BTreeMap<SettingsId, Result<FamilyView, Uncacheable>>,
    keys: TestKeys,
    /// What each fork server read as it started. A server is known by the path of its sandbox.
    server_inputs: HashMap<AnyPath, Result<InputSet, Uncacheable>>,
    ignored: Option<FileGlobs<'a>>,
    /// What each fork server read of the files that `ignored` covers.
    server_reads: HashMap<AnyPath, IgnoredReads>,
    /// What the run's tests have changed.
    written: HashSet<AnyPath>,
    /// The tests of which only the last comparison can tell whether they have changed a guarded file, by family and id.
    awaiting_comparison: Vec<(String, String)>,
    saves_early: bool,
    notes: Vec<RunNote>,
}

/// What a test's last attempt has shown of its inputs.
#[derive(Clone)]
pub struct AttemptInputs {
    sets: Result<Vec<InputSet>, Uncacheable>,
    ignored_reads: IgnoredReads,
    has_coverage: bool,
    has_linked_files: bool,
}

/// All that a process has read so far. It may still hold any of that in memory, so each of its tests depends on all.
#[derive(Default)]
pub struct ProcessInputs {
    of_tests: GrowingInputs,
    /// What was read to load the tests. There are several sets if the tests of one file took several starts.
    of_loading: Vec<InputSet>,
    ignored_reads: IgnoredReads,
    /// Some test's inputs are not all known.
    is_incomplete: bool,
    /// The process could change a file that has another name, which may be a guarded one.
    has_linked_files: bool,
    /// What the process read as it ended. Any test's fixture may have read it, and may fail for it.
    pub of_last_teardown: Option<Result<InputSet, Uncacheable>>,
}

/// What the tests of a run depend on, for `--watch` and the hook.
#[derive(Default)]
pub struct RunInputs {
    /// Each path that a test looked up, with what was there at the first look.
    pub sighted: HashMap<(AnyPath, Lookup), Sighting>,
    /// What the tests changed themselves.
    pub written: HashSet<AnyPath>,
    /// Each file that tests looked at in another work tree, with those tests and what the first of them found.
    pub in_other_trees: OtherTreeReads,
}

pub type OtherTreeReads = BTreeMap<AnyPath, (BTreeSet<String>, Sighting)>;

/// Adds what a job has looked at in other trees. `reader` is a test's id, or for a listing its family's name.
pub(super) fn note_reads(reads: &mut OtherTreeReads, trees: &OtherTrees, reader: &str, job: &JobOutcome) {
    let starts = job.server_starts.iter().map(|start| &start.evidence);
    for trace in starts.chain([&job.evidence]).filter_map(|evidence| evidence.usage.inputs.as_ref()) {
        for ((path, lookup), seen) in &trace.lookups {
            if trees.hold(path) || trees.may_have_missed(path, *lookup) {
                let (readers, _) = reads.entry(path.clone()).or_insert((BTreeSet::new(), *seen));
                readers.insert(reader.to_owned());
            }
        }
    }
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
        cases: &[TestCase],
    ) -> Self {
        let mut notes = Vec::new();
        let mut views = BTreeMap::new();
        for (id, PreparedFamily { runtime, granted }) in prepared {
            let family = &runtime.family;
            let view = if !family.cache {
                Err(Uncacheable::OptedOut)
            } else if !granted.observes() {
                let note = RunNote::NothingCached { family: family.name.clone() };
                if !notes.contains(&note) {
                    notes.push(note);
                }
                Err(Uncacheable::NoObserver)
            } else if !granted.layers.contains(options.required_layers & family.layers) {
                // The dispatcher must get to refuse these tests.
                Err(Uncacheable::NotObserved)
            } else {
                Ok(family_view(registry, runtime, *granted, options, &mut cache.contents))
            };
            views.insert(id.clone(), view);
        }
        Self {
            cache,
            registry,
            views,
            keys: TestKeys::new(forks, cases),
            server_inputs: HashMap::new(),
            ignored: FileGlobs::new(&registry.changed_ignore).ok(),
            server_reads: HashMap::new(),
            written: HashSet::new(),
            // A declared session's probe may read what the observer lets a test write.
            saves_early: registry.sessions.is_empty(),
            awaiting_comparison: Vec::new(),
            notes,
        }
    }

    /// What it takes to look up or record this test. Returns `None` if the test can have no record.
    fn keyed<'t>(&mut self, case: &'t TestCase) -> Option<(&mut Cache, &mut FamilyView, KeyedTest<'t>)>
    where
        'a: 't,
    {
        // A test in quarantine always runs, since the user needs to see whether it still fails.
        if self.registry.quarantine_of(case).is_some() {
            return None;
        }
        let view = self.views.get_mut(&case.settings())?.as_mut().ok()?;
        let family = &self.registry.families[case.family];
        let key = self.keys.of(case, family, &self.cache.contents)?;
        Some((self.cache, view, KeyedTest { family: &family.name, id: &case.id, key }))
    }

    /// Whether the test has a record of a pass whose inputs are all unchanged.
    pub fn holds(&mut self, case: &TestCase) -> bool {
        self.keyed(case).is_some_and(|(cache, view, test)| cache.look_up(view, &test).is_ok())
    }

    /// Makes [`Self::holds`] look at the files again.
    pub fn forget_checks(&mut self) {
        for view in self.views.values_mut().flatten() {
            view.forget_checks();
        }
    }

    /// Tells the cache that the record has stood in for the test.
    pub fn confirm(&mut self, case: &TestCase) {
        if let Some((cache, _, test)) = self.keyed(case) {
            cache.confirm(&test);
        }
    }

    /// Takes what a job has read out of its outcome, and adds it to what its process had read before.
    pub fn take_inputs(
        &mut self,
        settings: &SettingsId,
        job: &mut JobOutcome,
        process: &mut ProcessInputs,
    ) -> AttemptInputs {
        let starts = job.server_starts.iter().map(|start| &start.evidence);
        for evidence in starts.chain([&job.evidence]) {
            self.written.extend(evidence.reach.allowed_changes.iter().cloned());
            process.has_linked_files |= !evidence.reach.linked_files.is_empty();
            if let (Some(trace), Some(Ok(view))) = (&evidence.usage.inputs, self.views.get_mut(settings)) {
                self.written.extend(trace.written.iter().cloned());
                view.note_sightings(trace);
            }
        }
        for start in &mut job.server_starts {
            let reads = self.ignored_reads(&start.evidence.usage.inputs);
            let inputs = self.inputs(settings, start.evidence.usage.inputs.take());
            if let Some(server) = start.server.take() {
                self.server_reads.insert(server.clone(), reads);
                self.server_inputs.insert(server, inputs);
            }
        }
        process.ignored_reads.extend(self.ignored_reads(&job.evidence.usage.inputs));
        process
            .ignored_reads
            .extend(job.server.iter().filter_map(|server| self.server_reads.get(server)).flatten());
        let teardown = job.evidence.usage.inputs.as_mut().and_then(|trace| trace.of_last_teardown.take());
        process.of_last_teardown = teardown.map(|trace| self.inputs(settings, Some(*trace)));
        let sets = self.add_to_process(settings, job, process);
        process.is_incomplete |= sets.is_err();
        AttemptInputs {
            sets,
            ignored_reads: process.ignored_reads.clone(),
            has_coverage: job.coverage_part.is_some(),
            has_linked_files: process.has_linked_files,
        }
    }

    /// Returns all of the process's inputs, unless some are not known.
    fn add_to_process(
        &mut self,
        settings: &SettingsId,
        job: &mut JobOutcome,
        process: &mut ProcessInputs,
    ) -> Result<Vec<InputSet>, Uncacheable> {
        process.of_tests.add(&self.inputs(settings, job.evidence.usage.inputs.take())?);
        if let Some(server) = &job.server {
            let of_loading = self.server_inputs.get(server).ok_or(Uncacheable::NotObserved)?.clone()?;
            if process.of_loading.iter().all(|known| known.id() != of_loading.id()) {
                process.of_loading.push(of_loading);
            }
        }
        if process.is_incomplete {
            return Err(Uncacheable::AfterUnrecordedTest);
        }
        Ok([process.of_tests.sets(), &process.of_loading].concat())
    }

    fn ignored_reads(&self, trace: &Option<InputTrace>) -> IgnoredReads {
        match (&self.ignored, trace) {
            (Some(ignored), Some(trace)) => self.cache.ignored_reads(self.registry, ignored, trace),
            _ => IgnoredReads::new(),
        }
    }

    fn inputs(&mut self, settings: &SettingsId, trace: Option<InputTrace>) -> Result<InputSet, Uncacheable> {
        match (self.views.get_mut(settings), trace) {
            (Some(Ok(view)), Some(trace)) => view.inputs(trace, &mut self.cache.contents),
            (Some(Ok(_)), None) => Err(Uncacheable::Interrupted),
            _ => Err(Uncacheable::NotObserved),
        }
    }

    /// The inputs to record for a test that has ended so, or why it gets no record.
    fn inputs_of_pass(test: &TestOutcome, attempt: AttemptInputs) -> Result<Vec<InputSet>, Uncacheable> {
        if test.status != Status::Pass {
            return Err(Uncacheable::NotPassed);
        }
        if attempt.has_coverage {
            return Err(Uncacheable::Coverage);
        }
        let is_plain = test.notes.iter().all(|note| matches!(note, TestNote::RanWithoutLabs { .. }))
            && test.partial_skips.is_empty()
            && test.earlier_attempts.is_empty()
            && test.cases.iter().all(|case| case.is_check || case.status == Status::Pass);
        if !is_plain {
            return Err(Uncacheable::NotPlain);
        }
        attempt.sets
    }

    /// Tells the cache of a test's final outcome. One note counts the passes that could not be recorded.
    pub fn record(&mut self, case: &TestCase, test: &TestOutcome, mut attempt: AttemptInputs) {
        self.cache.note_reads(&test.family, &case.id, std::mem::take(&mut attempt.ignored_reads));
        if attempt.has_linked_files {
            self.awaiting_comparison.push((test.family.clone(), case.id.to_string()));
        }
        // A pass from before the quarantine must not stand for the test once that is lifted.
        if self.registry.quarantine_of(case).is_some()
            && (test.status.is_failure() || !test.earlier_attempts.is_empty())
        {
            self.cache.forget(&test.family, &case.id);
        }
        let inputs = Self::inputs_of_pass(test, attempt);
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

    pub fn add_to_record(&mut self, case: &TestCase, inputs: &InputSet) {
        self.cache.add_to_new_pass(&self.registry.families[case.family].name, &case.id, inputs);
    }

    /// For a test that passed in a process in which something then failed. Were it left out next time, that might pass.
    pub fn take_record_back(&mut self, case: &TestCase) {
        self.cache.distrust_new_pass(&self.registry.families[case.family].name, &case.id);
    }

    /// Writes the records so far, if that is due. `unsettled` are the tests whose process still runs, and may yet fail.
    pub fn save_so_far<'t>(
        &mut self,
        unsettled: impl Iterator<Item = &'t TestCase>,
        has_run_violations: bool,
    ) {
        if !self.saves_early || !(has_run_violations || self.cache.is_save_due()) {
            return;
        }
        if has_run_violations {
            self.cache.distrust_new_passes();
            self.saves_early = false;
        }
        let mut withheld: Vec<(&str, &str)> = Vec::new();
        for case in unsettled {
            withheld.push((&self.registry.families[case.family].name, &case.id));
        }
        withheld.extend(self.awaiting_comparison.iter().map(|(family, id)| (&**family, &**id)));
        self.cache.save_so_far(&withheld);
    }

    pub fn finish(self) -> (Vec<RunNote>, RunInputs) {
        let sighted = self.views.into_values().flatten().flat_map(|view| view.sighted).collect();
        (self.notes, RunInputs { sighted, written: self.written, ..RunInputs::default() })
    }
}

impl Engine<'_> {
    /// What `--cached` would do with `case` in a run of `others`, which include the case itself.
    ///
    /// `granted` is what the host gives its family.
    pub fn forecast(
        &mut self,
        cache: &mut Cache,
        case: &TestCase,
        others: &[TestCase],
        granted: Enforcement,
    ) -> Result<CacheForecast> {
        let mut prepared = PreparedFamilies::new();
        for settings in BTreeSet::from_iter(others.iter().chain([case]).map(TestCase::settings)) {
            let runtime = self.runtime_with(&settings)?;
            prepared.insert(settings, PreparedFamily { runtime, granted });
        }
        let forks = ForkPlans::new(others.iter(), &prepared, &mut Vec::new());
        let mut run = CachedRun::new(cache, self.registry, &self.options, &prepared, &forks, others);
        let family_obstacle = run.views[&case.settings()].as_ref().err().cloned();
        Ok(match run.keyed(case) {
            Some((cache, view, test)) => CacheForecast {
                record: Some(cache.look_up(view, &test)),
                obstacle: cache.obstacle(view, &test),
            },
            None => CacheForecast { record: None, obstacle: family_obstacle },
        })
    }
}
