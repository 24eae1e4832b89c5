//! The loop that runs a list of tests. It is the one place that orders events, and it runs on one thread.
//!
//! Start reading at [`Engine::run`], and go on to [`TestRun::drive`]. The loop itself decides only when to cancel the
//! run. Otherwise it passes events between four parts:
//!
//! - The [`Schedule`] says which waiting test may start now.
//! - [`TestJobs`] starts an attempt at a test through the dispatcher, and judges the attempt when it has ended.
//! - Each test's [`TestState`] says whether the test runs again, and what its final outcome is.
//! - [`TestResults`] keeps the final outcomes, and tells the reporter.
//!
//! A test is known by a [`QueueIndex`], which is its place in the list.

use std::collections::{BTreeMap, HashSet};

use super::attempts::{self, AttemptRules, EndedAttempt, NextStep, RunCause, TestState};
use super::caching::{CachedRun, OtherTreeReads, RunInputs};
use super::coverage::PartFiles;
use super::forks::ForkPlans;
use super::machine::Machine;
use super::schedule::{QueueIndex, Schedule};
use super::test_jobs::{TestJobs, overlap_rules};
use super::{Engine, EngineFailure, Event, Reporter, RunOptions};
use crate::base::error::Result;
use crate::model::{Action, Cancellation, FamilyId, Reason, Status, TestCase, TestOutcome, UnmetGate};
use crate::select::cache::Cache;
use crate::sys::signals;
use crate::worker::protocol::{JobEnd, JobOutcome, Streams};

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
        let began = self.began;

        let machine = &mut self.start()?.dispatcher.machine;
        machine.begin_watch()?;
        let families = cases.iter().map(|case| case.family).collect::<HashSet<_>>().len();
        let run_id = &machine.directory.id();
        reporter.report(Event::RunStarted { run_id, tests: cases.len(), families, jobs: options.jobs });

        let mut results = TestResults::new(cases.len(), reporter);
        let mut runnable = Vec::new();
        for (index, case) in cases.iter().enumerate() {
            match outcome_without_job(case, &registry.families[case.family].name, unmet.get(&case.family)) {
                Some(outcome) => results.add(QueueIndex(index), outcome),
                None => runnable.push((QueueIndex(index), case)),
            }
        }
        let prepared = self.prepare(runnable.iter().map(|(_, case)| case.family))?;

        let dispatcher = &mut self.start()?.dispatcher;
        let forks = if options.streams.takes_input() {
            ForkPlans::default()
        } else {
            // Fork servers load the files of cached tests too, since loading one file may decide the tests of another.
            ForkPlans::new(runnable.iter().map(|(_, case)| *case), &prepared, &mut dispatcher.notes)
        };
        let mut cached = cache.map(|cache| CachedRun::new(cache, registry, &options, &prepared, &forks));

        let mut schedule = Schedule::new(options.jobs, overlap_rules(&prepared));
        let mut states = BTreeMap::new();
        for (number, case) in runnable {
            let runtime = &prepared[&case.family].runtime;
            let rules = AttemptRules {
                retries: runtime.family.retries,
                rounds: options.runs,
                run_has_cache: cached.is_some(),
                records_inputs: runtime.wanted.record_inputs,
            };
            let mut state = TestState::new(&case.id, &runtime.family.name, rules);
            if cached.as_mut().is_some_and(|cached| cached.holds(case)) {
                state.record_holds();
            } else {
                schedule.add_last(number, case.family);
            }
            states.insert(number, state);
        }

        let jobs = TestJobs::new(dispatcher, &options, &prepared, forks, began);
        let mut run = TestRun {
            options: &options,
            cases,
            states,
            schedule,
            jobs,
            cached,
            results,
            faults: Vec::new(),
            in_other_trees: OtherTreeReads::new(),
        };
        run.drive();
        run.conclude_held_back();

        let TestRun { jobs, cached, results, faults, in_other_trees, .. } = run;
        let coverage = jobs.into_coverage();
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

struct TestRun<'a> {
    options: &'a RunOptions,
    cases: &'a [TestCase],
    /// One for each test that may need a job.
    states: BTreeMap<QueueIndex, TestState<'a>>,
    schedule: Schedule,
    jobs: TestJobs<'a>,
    cached: Option<CachedRun<'a>>,
    results: TestResults<'a>,
    /// The cancellations that fail the run by themselves.
    faults: Vec<Cancellation>,
    in_other_trees: OtherTreeReads,
}

impl<'a> TestRun<'a> {
    /// Starts tests and takes their outcomes, until no test is waiting or running.
    fn drive(&mut self) {
        loop {
            if let Some(signal) = signals::interruption() {
                self.cancel(Cancellation::Signal(signal));
            }
            // A test's result must be printed before the next test's output.
            if self.options.streams == Streams::Echoed {
                self.results.report_finished();
            }
            while let Some(number) = self.schedule.start() {
                self.start_attempt(number);
            }
            self.results.report_finished();
            if self.schedule.running() == 0 {
                return;
            }
            for (number, job) in self.jobs.wait() {
                self.end_attempt(number, job);
            }
            self.jobs.report_slow_tests(self.cases, self.results.reporter);
        }
    }

    fn start_attempt(&mut self, number: QueueIndex) {
        let case = &self.cases[number.0];
        let plan = self.state(number).next_attempt();
        match self.jobs.start(number, case, plan) {
            Ok(()) => {
                self.state(number).attempt_started();
                if plan.is_announced {
                    self.results.reporter.report(Event::TestStarted { id: &case.id });
                }
            }
            // What kept this test from starting would stop the others too.
            Err(failure) => {
                self.schedule.finish(case.family);
                self.cancel(cancellation_for(failure));
            }
        }
    }

    fn end_attempt(&mut self, number: QueueIndex, mut job: JobOutcome) {
        let case = &self.cases[number.0];
        self.schedule.finish(case.family);
        let Some(running) = self.jobs.take_running(number) else { return };
        let span = tracing::debug_span!("job", id = running.job_id).entered();

        // Judging takes the job's outcome apart, so first note what is needed afterwards.
        job.evidence.findings.left_in_checkout.extend(self.state(number).take_left_in_checkout());
        let left_in_checkout = job.evidence.findings.left_in_checkout.clone();
        let may_be_interrupted = attempts::may_be_interrupted(&job);
        let machine_fault = if let JobEnd::Broken(cause) = &job.end { Some(cause.clone()) } else { None };
        self.note_reads_in_other_trees(case, &job);
        let inputs = self.cached.as_mut().map(|cached| cached.take_inputs(case.family, &mut job));
        if let Err(error) = self.jobs.keep_coverage(case, &mut job) {
            self.cancel(Cancellation::Broken(error.message()));
        }

        let attempt = EndedAttempt {
            outcome: self.jobs.judge(case, &running, job),
            may_be_interrupted,
            was_traced: running.is_traced(),
            can_trace: self.jobs.can_trace(case.family),
            left_in_checkout,
        };
        let mut step = self.state(number).attempt_ended(attempt);
        self.jobs.keep_or_remove_sandbox(running, &mut step);

        let mut cancellation = None;
        if let NextStep::Finish(outcome) = &step {
            if let (Some(cached), Some(inputs)) = (&mut self.cached, inputs) {
                cached.record(case, outcome, inputs);
            }
            if let Some(cause) = machine_fault {
                cancellation = Some(Cancellation::Broken(cause));
            } else if self.options.fail_fast && outcome.status.is_failure() {
                cancellation = Some(Cancellation::FailFast);
            }
        }
        self.follow(number, step);
        span.exit();
        if let Some(why) = cancellation {
            self.cancel(why);
        }
    }

    fn note_reads_in_other_trees(&mut self, case: &TestCase, job: &JobOutcome) {
        let starts = job.server_starts.iter().map(|start| &start.evidence);
        for trace in starts.chain([&job.evidence]).filter_map(|evidence| evidence.usage.inputs.as_ref()) {
            for ((path, _), seen) in &trace.lookups {
                if self.options.other_trees.hold(path) {
                    self.in_other_trees.entry(path.clone()).or_insert_with(|| (case.id.to_string(), *seen));
                }
            }
        }
    }

    /// Does what a test's state machine has answered.
    fn follow(&mut self, number: QueueIndex, step: NextStep) {
        let case = &self.cases[number.0];
        match step {
            NextStep::Wait => {}
            NextStep::Run(cause) => {
                tracing::debug!(test = %case.id, ?cause, "the test is queued again");
                if let Some(attempt) = self.states[&number].last_attempt() {
                    self.results.reporter.report(Event::TestRetried { attempt });
                }
                if cause == RunCause::StaleRecord {
                    self.schedule.add_last(number, case.family);
                } else {
                    self.schedule.add_first(number, case.family);
                }
            }
            NextStep::Finish(outcome) => {
                tracing::debug!(test = %case.id, status = ?outcome.status, "the test is finished");
                self.results.add(number, outcome);
            }
        }
    }

    /// Gives an outcome to the tests that `--cached` has held back so far.
    ///
    /// A test may write what another has read, so each record is checked again after the others have run. The tests
    /// whose records went stale then run, which calls for another check.
    fn conclude_held_back(&mut self) {
        let mut held_back = Vec::new();
        for (number, state) in &self.states {
            if state.is_held_back() {
                held_back.push(*number);
            }
        }
        let mut have_others_run = held_back.len() < self.states.len();
        while have_others_run && let Some(cached) = &mut self.cached {
            cached.forget_checks();
            let stale: Vec<QueueIndex> =
                held_back.extract_if(.., |number| !cached.holds(&self.cases[number.0])).collect();
            have_others_run = !stale.is_empty();
            for number in stale {
                let step = self.state(number).record_went_stale();
                self.follow(number, step);
            }
            self.drive();
        }
        for number in held_back {
            if let Some(cached) = &mut self.cached {
                cached.confirm(&self.cases[number.0]);
            }
            let step = self.state(number).record_confirmed();
            self.follow(number, step);
        }
        self.results.report_finished();
    }

    /// Lets no further test start. Those that are running go on, unless a signal has stopped them.
    fn cancel(&mut self, why: Cancellation) {
        self.schedule.cancel();
        let numbers: Vec<QueueIndex> = self.states.keys().copied().collect();
        for number in numbers {
            let step = self.state(number).run_cancelled(&why);
            self.follow(number, step);
        }
        let is_fault = matches!(why, Cancellation::Broken(_) | Cancellation::MissingLayer { .. });
        if is_fault && !self.faults.contains(&why) {
            self.faults.push(why);
        }
    }

    fn state(&mut self, number: QueueIndex) -> &mut TestState<'a> {
        self.states.get_mut(&number).expect("only tests with a state are scheduled")
    }
}

/// Why the run ends when the dispatcher has not started a test.
fn cancellation_for(failure: EngineFailure) -> Cancellation {
    if let Some(signal) = signals::interruption() {
        return Cancellation::Signal(signal);
    }
    match failure {
        EngineFailure::Refused(why) => why,
        EngineFailure::Other(error) => Cancellation::Broken(error.message()),
        other => unreachable!("only listings and gates fail in this way: {other:?}"),
    }
}

/// The final outcomes, and the reporter that hears of them.
struct TestResults<'a> {
    reporter: &'a mut dyn Reporter,
    /// Has a place for each test of the run.
    outcomes: Vec<Option<TestOutcome>>,
    /// Printing takes time, so it waits until the workers have their next tests.
    unreported: Vec<QueueIndex>,
}

impl<'a> TestResults<'a> {
    fn new(tests: usize, reporter: &'a mut dyn Reporter) -> Self {
        Self { reporter, outcomes: vec![None; tests], unreported: Vec::new() }
    }

    fn add(&mut self, number: QueueIndex, outcome: TestOutcome) {
        self.outcomes[number.0] = Some(outcome);
        self.unreported.push(number);
    }

    fn report_finished(&mut self) {
        for number in self.unreported.drain(..) {
            if let Some(outcome) = &self.outcomes[number.0] {
                self.reporter.report(Event::TestFinished(outcome));
            }
        }
    }

    fn into_outcomes(self) -> Vec<TestOutcome> {
        self.outcomes.into_iter().flatten().collect()
    }
}
