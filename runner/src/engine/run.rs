//! Sets up the run of a list of tests, and takes its results. The loop itself is in `test_run.rs`.

use super::test_run::TestRun;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::attempts::{AttemptRules, TestState};
use super::batches::Batcher;
use super::caching::{CachedRun, RunInputs};
use super::coverage::PartFiles;
use super::forks::ForkPlans;
use super::machine::Machine;
use super::overlap::TestQueues;
use super::schedule::{QueueIndex, Schedule};
use super::single_reruns::SingleReruns;
use super::test_jobs::TestJobs;
use super::test_locks::TestLocks;
use super::test_results::TestResults;
use super::{Engine, Event, Reporter, quarantine};
use crate::base::error::Result;
use crate::model::{Action, Cancellation, FamilyId, Reason, Status, TestCase, TestOutcome, UnmetGate};
use crate::select::cache::Cache;

/// What [`Engine::run`] leaves for [`Engine::close`].
pub(super) struct FinishedTests {
    pub outcomes: Vec<TestOutcome>,
    pub faults: Vec<Cancellation>,
    pub coverage: PartFiles,
}

impl Engine<'_> {
    /// Runs the tests, whose outcomes [`Self::close`] gives. The tests of a family in `unmet` are skipped.
    ///
    /// With a cache, it returns what the tests depend on.
    pub fn run(
        &mut self,
        cases: &[TestCase],
        unmet: &BTreeMap<FamilyId, UnmetGate>,
        cache: Option<&mut Cache>,
        reporter: &mut dyn Reporter,
    ) -> Result<RunInputs> {
        let options = self.options.clone();
        let registry = self.registry;
        let locks = TestLocks::new(self.host, registry);
        let began = self.began;
        let read_by_listings = std::mem::take(&mut self.in_other_trees);
        let artifacts = self.artifacts.take();

        let machine = &mut self.start()?.dispatcher.machine;
        machine.begin_watch()?;
        let families = cases.iter().map(|case| case.family).collect::<HashSet<_>>().len();
        let run_id = &machine.directory.id();
        reporter.report(Event::RunStarted { run_id, tests: cases.len(), families, jobs: options.jobs });

        let mut results = TestResults::new(cases.len(), reporter);
        let mut runnable = Vec::new();
        for (index, case) in cases.iter().enumerate() {
            match outcome_without_job(case, &registry.families[case.family].name, unmet.get(&case.family)) {
                Some(mut outcome) => {
                    quarantine::mark(registry, case, &mut outcome);
                    results.add(QueueIndex(index), outcome);
                }
                None => runnable.push((QueueIndex(index), case)),
            }
        }
        let prepared = self.prepare(runnable.iter().map(|(_, case)| case.settings()))?;

        let dispatcher = &mut self.start()?.dispatcher;
        let forks = if options.streams.takes_input() {
            ForkPlans::default()
        } else {
            // Fork servers load the files of cached tests too, since loading one file may decide the tests of another.
            ForkPlans::new(runnable.iter().map(|(_, case)| *case), &prepared, &mut dispatcher.notes)
        };
        let mut cached =
            cache.map(|cache| CachedRun::new(cache, registry, &options, &prepared, &forks, cases));
        let queues = TestQueues::new(&prepared);
        let batcher = Batcher::new(cases, queues.serial_families());
        let mut unrecorded = Vec::new();
        for (number, case) in &runnable {
            if !cached.as_mut().is_some_and(|cached| cached.holds(case)) {
                unrecorded.push(*number);
            }
        }
        let to_run = batcher.with_predecessors(unrecorded);
        let mut states = BTreeMap::new();
        for (number, case) in runnable {
            let runtime = &prepared[&case.settings()].runtime;
            let rules = AttemptRules {
                retries: runtime.family.retries,
                rounds: options.runs,
                run_has_cache: cached.is_some(),
                records_inputs: runtime.wanted.record_inputs,
            };
            let mut state = TestState::new(&case.id, &runtime.family.name, rules);
            if !to_run.contains(&number) {
                state.record_holds();
            }
            states.insert(number, state);
        }

        let jobs = TestJobs::new(dispatcher, &options, &prepared, forks, artifacts, began);
        let mut run = TestRun {
            options: &options,
            registry,
            cases,
            states,
            batcher,
            queues,
            schedule: Schedule::new(options.jobs),
            waiting: HashMap::new(),
            running: HashMap::new(),
            is_cancelled: false,
            jobs,
            locks,
            cached,
            results,
            reruns: SingleReruns::default(),
            faults: Vec::new(),
            in_other_trees: read_by_listings,
        };
        run.queue(to_run, true);
        run.drive();
        run.conclude_held_back();

        let TestRun { jobs, cached, results, faults, in_other_trees, .. } = run;
        let coverage = jobs.finish();
        let (notes, inputs) = cached.map(CachedRun::finish).unwrap_or_default();
        self.tests = Some(FinishedTests { outcomes: results.into_outcomes(), faults, coverage });
        let dispatcher = &mut self.start()?.dispatcher;
        dispatcher.notes.extend(notes);
        dispatcher.machine.await_watch()?;
        Ok(RunInputs { in_other_trees, ..inputs })
    }
}

/// The outcome of a test that needs no process, or `None` for a test that must run.
fn outcome_without_job(case: &TestCase, family: &str, unmet: Option<&UnmetGate>) -> Option<TestOutcome> {
    let outcome = |status, reason| TestOutcome::new(&case.id, family, status, Some(reason));
    match (&case.action, unmet) {
        (Action::Ignore(why), _) => {
            Some(TestOutcome { is_ignored: true, ..outcome(Status::Skip, Reason::Reported(why.clone())) })
        }
        (_, Some(gate)) => Some(outcome(Status::Skip, Reason::UnmetGate(gate.clone()))),
        (Action::Broken(output), None) => {
            Some(TestOutcome { output: Some(output.clone()), ..outcome(Status::Fail, Reason::NotLoaded) })
        }
        (Action::Run(..), None) => None,
    }
}
