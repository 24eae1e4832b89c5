//! The loop that starts tests and takes their outcomes. It is the one place that orders events.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::attempts::{AttemptCount, NextStep, RepeatRules};
use super::caching::{CachedRun, RunInputs};
use super::coverage::PartFiles;
use super::dispatcher::{Dispatcher, Purpose, StartedJob, comparison_groups};
use super::forks::{ForkPlans, note_obstacle};
use super::hints::Symptoms;
use super::machine::{LocalMachine, Machine};
use super::prepare::PreparedFamilies;
use super::repeats::Repeats;
use super::schedule::{JobNumber, OverlapRules, Schedule};
use super::{Engine, EngineFailure, Event, FamilySetup, Reporter, RunOptions, attempts, judge};
use crate::base::error::Result;
use crate::base::paths::AnyPath;
use crate::base::remove::remove_tree;
use crate::confine::Enforcement;
use crate::kinds;
use crate::model::{
    Action, Cancellation, FamilyId, Feature, Mechanism, Network, Reason, Remedy, SideEffect, Status,
    TestCase, TestNote, TestOutcome, UnmetGate, Violation,
};
use crate::select::cache::Cache;
use crate::sys::signals;
use crate::worker::protocol::{Job, JobEnd, JobOutcome, Streams};

const SLOW: Duration = Duration::from_secs(60);

pub(super) struct FinishedTests {
    pub outcomes: Vec<TestOutcome>,
    pub faults: Vec<Cancellation>,
    pub coverage: PartFiles,
}

impl Engine<'_> {
    /// Runs the tests, whose outcomes [`Self::close`] gives. Those of a family in `unmet` are skipped.
    /// With a cache, it gives what the tests depend on.
    pub fn run(
        &mut self,
        cases: &[TestCase],
        unmet: &BTreeMap<FamilyId, UnmetGate>,
        cache: Option<&mut Cache>,
        reporter: &mut dyn Reporter,
    ) -> Result<RunInputs> {
        let (began, options, registry) = (self.began.0, self.options.clone(), self.registry);
        let machine = &mut self.start()?.dispatcher.machine;
        machine.begin_watch()?;
        let families = cases.iter().map(|case| case.family).collect::<HashSet<_>>().len();
        let run_id = &machine.directory.id();
        reporter.report(Event::RunStarted { run_id, tests: cases.len(), families, jobs: options.jobs });

        let settle = |case: &TestCase| {
            settle(case, &self.registry.families[case.family].name, unmet.get(&case.family))
        };
        let results: Vec<Option<TestOutcome>> = cases.iter().map(settle).collect();
        let (settled, runnable): (Vec<_>, Vec<_>) =
            (0..cases.len()).map(JobNumber).partition(|it| results[it.0].is_some());
        let jobs: Vec<_> = runnable.into_iter().map(|number| (number, cases[number.0].family)).collect();
        let prepared = self.prepare(jobs.iter().map(|(_, family)| *family))?;

        let dispatcher = &mut self.start()?.dispatcher;
        // Cached tests too, since what a file does as it is loaded may decide the tests of another.
        let forkable = jobs.iter().map(|(number, _)| &cases[number.0]);
        let forks = if options.streams.takes_input() {
            ForkPlans::default()
        } else {
            ForkPlans::new(forkable, &prepared, &mut dispatcher.notes)
        };
        let mut cached = cache.map(|cache| CachedRun::new(cache, registry, &options, &prepared, &forks));
        let (left_out, jobs): (Vec<_>, Vec<_>) = jobs
            .into_iter()
            .partition(|(number, _)| cached.as_mut().is_some_and(|it| it.holds(&cases[number.0])));
        let has_jobs = !jobs.is_empty();
        let mut run = TestRun {
            schedule: Schedule::new(jobs, options.jobs, overlap_rules(&prepared)),
            setups: prepared.into_iter().map(|(id, (setup, _))| (id, setup)).collect(),
            dispatcher,
            forks,
            coverage: PartFiles::default(),
            cached,
            options: &options,
            reporter,
            cases,
            began,
            results,
            unreported: settled,
            running: HashMap::new(),
            earlier: HashMap::new(),
            repeats: Repeats::new(options.runs),
            cancellation: None,
            faults: Vec::new(),
        };
        run.drive();
        run.conclude_cached(left_out.into_iter().map(|(number, _)| number).collect(), has_jobs);
        let TestRun { results, faults, coverage, cached, dispatcher, .. } = run;
        let (notes, inputs) = cached.map(CachedRun::finish).unwrap_or_default();
        dispatcher.notes.extend(notes);
        self.tests =
            Some(FinishedTests { outcomes: results.into_iter().flatten().collect(), faults, coverage });
        self.start()?.dispatcher.machine.await_watch().map(|()| inputs)
    }
}

fn overlap_rules(prepared: &PreparedFamilies) -> BTreeMap<FamilyId, OverlapRules> {
    let rules = comparison_groups(prepared).into_iter().map(|(id, group)| {
        let (setup, granted) = &prepared[&id];
        let shares_ports = setup.family.network == Network::Private && granted.network != Network::Private;
        let is_serial = !setup.family.parallel || shares_ports || is_judged_by_comparison(setup, *granted);
        (id, OverlapRules { is_serial, limit: setup.family.jobs, group })
    });
    rules.collect()
}

/// Without the observer, only a comparison around a test can show that it tripped what it is expected to.
fn is_judged_by_comparison(setup: &FamilySetup, granted: Enforcement) -> bool {
    !setup.family.expect_trip.is_empty() && !granted.observes()
}

/// The outcome of a test that needs no process.
fn settle(case: &TestCase, family: &str, unmet: Option<&UnmetGate>) -> Option<TestOutcome> {
    let outcome = |status, reason| TestOutcome::new(&case.id, family, status, Some(reason));
    Some(match (&case.action, unmet) {
        (Action::Ignore(why), _) => {
            TestOutcome { is_ignored: true, ..outcome(Status::Skip, Reason::Reported(why.clone())) }
        }
        (_, Some(gate)) => outcome(Status::Skip, Reason::UnmetGate(gate.clone())),
        (Action::Broken(output), None) => {
            TestOutcome { output: Some(output.clone()), ..outcome(Status::Fail, Reason::NotLoaded) }
        }
        (Action::Run(..), None) => return None,
    })
}

/// A job's number is its test's place in `cases`.
struct TestRun<'a> {
    dispatcher: &'a mut Dispatcher<LocalMachine>,
    options: &'a RunOptions,
    reporter: &'a mut dyn Reporter,
    cases: &'a [TestCase],
    setups: BTreeMap<FamilyId, Rc<FamilySetup>>,
    schedule: Schedule,
    began: Instant,
    results: Vec<Option<TestOutcome>>,
    /// Printing waits until the workers have their next tests.
    unreported: Vec<JobNumber>,
    running: HashMap<JobNumber, RunningTest>,
    earlier: HashMap<JobNumber, EarlierAttempts>,
    repeats: Repeats,
    forks: ForkPlans,
    coverage: PartFiles,
    cached: Option<CachedRun<'a>>,
    cancellation: Option<Cancellation>,
    faults: Vec<Cancellation>,
}

struct RunningTest {
    sandbox: PathBuf,
    enforcement: Enforcement,
    slot: usize,
    began: Instant,
    slow_notices: u32,
    had_neighbours: bool,
}

/// Of a test that is to run again.
struct EarlierAttempts {
    count: AttemptCount,
    last: TestOutcome,
    /// An attempt that was cut short could not clean up. The next one answers for its files too.
    left_in_checkout: Vec<AnyPath>,
}

impl TestRun<'_> {
    fn drive(&mut self) {
        loop {
            if let Some(signal) = signals::interruption() {
                self.cancel(Cancellation::Signal(signal));
            }
            if self.options.streams == Streams::Echoed {
                self.report_finished();
            }
            while let Some(number) = self.schedule.start() {
                if let Err(failure) = self.start(number) {
                    self.take_back(number, failure);
                }
            }
            self.report_finished();
            if self.schedule.running() == 0 {
                return;
            }
            for (number, outcome) in self.dispatcher.wait(Duration::from_secs(1)) {
                self.finish(number, outcome);
            }
            self.notice_slow_tests();
        }
    }

    /// A record counts only if it still holds once the other tests have run, since they may write what it has read.
    fn conclude_cached(&mut self, mut left_out: Vec<JobNumber>, mut have_others_run: bool) {
        while have_others_run && let Some(cached) = &mut self.cached {
            cached.forget_checks();
            let outdated =
                Vec::from_iter(left_out.extract_if(.., |number| !cached.holds(&self.cases[number.0])));
            outdated
                .iter()
                .rev()
                .for_each(|number| self.schedule.retry(*number, self.cases[number.0].family));
            if let Some(why) = self.cancellation.clone() {
                self.cancel(why);
            }
            self.drive();
            have_others_run = !outdated.is_empty();
        }
        for number in left_out {
            let case = &self.cases[number.0];
            self.cached.iter_mut().for_each(|cached| cached.leave_out(case));
            let family = &self.setups[&case.family].family.name;
            self.conclude(
                number,
                TestOutcome::new(&case.id, family, Status::Cached, Some(Reason::SameInputs)),
            );
        }
        self.report_finished();
    }

    fn start(&mut self, number: JobNumber) -> Result<(), EngineFailure> {
        let case = &self.cases[number.0];
        let Action::Run(invocation, format) = &case.action else { unreachable!("other tests are settled") };
        let setup = &self.setups[&case.family];
        let count = self.earlier.get(&number).map(|earlier| earlier.count).unwrap_or_default();
        let slot = (0..).find(|slot| self.running.values().all(|test| test.slot != *slot)).unwrap_or(0);
        let job = Job {
            of_attempt: kinds::attempt_variables(case, slot, count.counted + u32::from(count.is_traced) + 1),
            keep: self.options.keep,
            fork: if count.is_traced { None } else { self.forks.order(case) },
            ..Job::new(invocation.clone(), format.clone(), self.options.streams, setup.family.timeout)
        };
        if !setup.family.expect_trip.is_empty()
            && is_judged_by_comparison(setup, self.dispatcher.prepare(setup, 0)?)
        {
            self.dispatcher.compare_unattributed()?;
        }
        let purpose = match count {
            AttemptCount { is_traced: true, .. } => Purpose::TracedTest,
            AttemptCount { is_unrecorded: true, .. } => Purpose::UnrecordedTest,
            _ => Purpose::Test,
        };
        let StartedJob { sandbox, enforcement } = self.dispatcher.start(number, setup, purpose, job)?;
        let had_neighbours = !self.running.is_empty();
        self.running.values_mut().for_each(|test| test.had_neighbours = true);
        self.running.insert(
            number,
            RunningTest {
                sandbox,
                enforcement,
                slot,
                began: Instant::now(),
                slow_notices: 0,
                had_neighbours,
            },
        );
        if !self.repeats.has_begun(number) || count != AttemptCount::default() {
            self.reporter.report(Event::TestStarted { id: &case.id });
        }
        Ok(())
    }

    /// For a test that the dispatcher did not start. No other will fare better.
    fn take_back(&mut self, number: JobNumber, failure: EngineFailure) {
        let family = self.cases[number.0].family;
        self.schedule.finish(family);
        self.schedule.retry(number, family);
        self.cancel(match (signals::interruption(), failure) {
            (Some(signal), _) => Cancellation::Signal(signal),
            (None, EngineFailure::Refused(why)) => why,
            (None, EngineFailure::Other(error)) => Cancellation::Broken(error.message()),
            (None, other) => unreachable!("starting a test asks nothing of a program: {other:?}"),
        });
    }

    fn finish(&mut self, number: JobNumber, mut job: JobOutcome) {
        let family = self.cases[number.0].family;
        self.schedule.finish(family);
        let Some(running) = self.running.remove(&number) else { return };
        let mut earlier = self.earlier.remove(&number);
        let count = earlier.as_ref().map(|earlier| earlier.count).unwrap_or_default();
        job.evidence
            .findings
            .left_in_checkout
            .extend(earlier.iter_mut().flat_map(|it| it.left_in_checkout.drain(..)));
        let (may_be_interrupted, left_in_checkout) =
            (attempts::may_be_interrupted(&job), job.evidence.findings.left_in_checkout.clone());
        let broken = if let JobEnd::Broken(cause) = &job.end {
            Some(Cancellation::Broken(cause.clone()))
        } else {
            None
        };

        let inputs = self.cached.as_mut().map(|cached| cached.take_inputs(family, &mut job));
        let mut test = self.judge(number, &running, job);
        // An attempt that was cut short could not clean up, so its litter waits for the next.
        let may_be_interrupted =
            may_be_interrupted && test.violations.iter().all(|it| matches!(it, Violation::Litter(_)));
        if let Some(last) = self.attempt_that_counts(earlier) {
            attempts::take_in_earlier(&mut test, last);
        }
        if count.is_traced && !count.has_passed_in_doubt && running.enforcement.mechanism == Mechanism::Ptrace
        {
            test.notes.push(TestNote::RanAgainUnderPtrace);
        }
        if may_be_interrupted
            && inputs.is_some()
            && test.status == Status::Pass
            && let Some(why) = self.cancellation.clone()
        {
            (test.status, test.reason) = (Status::Cancelled, Some(Reason::Cancelled(why)));
        }
        let step = attempts::next_step(count, test.status, may_be_interrupted, self.repeat_rules(family));
        self.keep_or_remove_sandbox(&mut test, running.sandbox, step);
        let (count, left_in_checkout) = match step {
            NextStep::Retry(count) => (count, Vec::new()),
            NextStep::RepeatUnderPtrace(count) | NextStep::RepeatUnrecorded(count) => {
                (count, left_in_checkout)
            }
            NextStep::Conclude => {
                let Some(test) = self.repeats.take(number, test, self.cancellation.as_ref()) else {
                    return self.schedule.retry(number, family);
                };
                if let Some((cached, inputs)) = self.cached.as_mut().zip(inputs) {
                    cached.record(&self.cases[number.0], &test, inputs);
                }
                let stops_run = self.options.fail_fast && test.status.is_failure();
                self.conclude(number, test);
                return broken
                    .or(stops_run.then_some(Cancellation::FailFast))
                    .map_or((), |why| self.cancel(why));
            }
        };
        self.reporter.report(Event::TestRetried { attempt: &test });
        self.earlier.insert(number, EarlierAttempts { count, last: test, left_in_checkout });
        self.schedule.retry(number, family);
    }

    fn judge(&mut self, number: JobNumber, running: &RunningTest, mut job: JobOutcome) -> TestOutcome {
        let case = &self.cases[number.0];
        let setup = Rc::clone(&self.setups[&case.family]);
        if job.end == JobEnd::WorkerLost {
            job.duration = running.began.elapsed();
            job.end = if signals::interruption().is_some() { JobEnd::Cancelled } else { JobEnd::WorkerLost };
        }
        for start in std::mem::take(&mut job.server_starts) {
            self.dispatcher.check_server_start(&setup, start);
        }
        for (obstacle, file) in std::mem::take(&mut job.fork_obstacles) {
            note_obstacle(&mut self.dispatcher.notes, &setup.family.name, obstacle, file);
        }
        if let (Some(part), Action::Run(invocation, _)) = (job.coverage_part.take(), &case.action)
            && let Err(error) =
                self.coverage.add(self.dispatcher.machine.directory.path(), case.family, invocation, part)
        {
            self.cancel(Cancellation::Broken(error.message()));
        }
        self.dispatcher.check_litter(&setup, &mut job);
        if is_judged_by_comparison(&setup, running.enforcement) {
            // If it fails, the guard stays silent, and that fails the test.
            job.violations.extend(self.dispatcher.compare().unwrap_or_default());
        }
        let (refusals, was_interrupted) =
            (std::mem::take(&mut job.evidence.symptoms.quiet_refusals), job.evidence.symptoms.interrupted);
        let mut test = judge::judge(&case.id, &setup.family, job);
        let is_captured = self.options.streams != Streams::Inherited;
        let has_skipped = test.status == Status::Skip || !test.partial_skips.is_empty();
        if let (Status::Fail | Status::Timeout, Action::Run(invocation, _)) = (test.status, &case.action) {
            let symptoms = Symptoms {
                output: is_captured.then(|| test.output.as_deref().unwrap_or_default()),
                refusals,
                was_interrupted,
                has_timed_out: test.status == Status::Timeout,
                had_neighbours: running.had_neighbours,
                has_only_ptrace: Feature::Notification
                    .refusal_among(self.dispatcher.machine.pool.refusals(&setup.wanted))
                    .is_some(),
                enforcement: running.enforcement,
                setup: &setup,
                cwd: invocation.cwd.as_ref(),
            };
            test.notes.extend(symptoms.hints());
        } else if was_interrupted && has_skipped {
            // A skip is green, so it gets the note even where its output has no sign.
            test.notes
                .push(TestNote::Hint(SideEffect::InterruptedCall, Remedy::ObserveBy(Mechanism::Ptrace)));
        }
        test.started = Some((running.slot, running.began.duration_since(self.began)));
        test
    }

    /// A pass that was only in doubt neither makes a test flaky nor stands as its result.
    fn attempt_that_counts(&self, earlier: Option<EarlierAttempts>) -> Option<TestOutcome> {
        let last = earlier?.last;
        let was_in_doubt =
            self.cached.is_some() && last.status == Status::Pass && last.earlier_attempts.is_empty();
        (!was_in_doubt).then_some(last)
    }

    fn repeat_rules(&self, family: FamilyId) -> RepeatRules {
        let refusals = self.dispatcher.machine.pool.refusals(&self.setups[&family].traced);
        RepeatRules {
            retries: self.setups[&family].family.retries,
            can_trace: !self.options.streams.takes_input()
                && Feature::Ptrace.refusal_among(refusals).is_none(),
            records_inputs: self.setups[&family].wanted.record_inputs,
            is_cancelled: self.cancellation.is_some(),
        }
    }

    /// Under `--keep` a worker leaves every sandbox, since only the runner knows whether its test has failed.
    fn keep_or_remove_sandbox(&mut self, test: &mut TestOutcome, sandbox: PathBuf, step: NextStep) {
        if self.options.keep && test.status.is_failure() && step == NextStep::Conclude {
            self.dispatcher.machine.directory.keep(&sandbox);
            test.kept_sandbox = Some(sandbox);
        } else if self.options.keep {
            let _ = remove_tree(&sandbox);
        }
    }

    fn conclude(&mut self, number: JobNumber, test: TestOutcome) {
        self.results[number.0] = Some(test);
        self.unreported.push(number);
    }

    fn report_finished(&mut self) {
        for test in self.unreported.drain(..).filter_map(|number| self.results[number.0].as_ref()) {
            self.reporter.report(Event::TestFinished(test));
        }
    }

    /// No further test starts. Those that are running go on, unless a signal has stopped them.
    fn cancel(&mut self, why: Cancellation) {
        if matches!(why, Cancellation::Broken(_) | Cancellation::MissingLayer { .. })
            && !self.faults.contains(&why)
        {
            self.faults.push(why.clone());
        }
        for number in self.schedule.cancel() {
            let case = &self.cases[number.0];
            let (family, reason) = (&self.setups[&case.family].family.name, Reason::Cancelled(why.clone()));
            let cancelled = || TestOutcome::new(&case.id, family, Status::Cancelled, Some(reason));
            let earlier = self.earlier.remove(&number);
            let test = self.attempt_that_counts(earlier).unwrap_or_else(cancelled);
            self.conclude(number, test);
        }
        self.cancellation.get_or_insert(why);
    }

    fn notice_slow_tests(&mut self) {
        for (number, test) in &mut self.running {
            let minutes = (test.began.elapsed().as_secs() / SLOW.as_secs()) as u32;
            if minutes > std::mem::replace(&mut test.slow_notices, minutes) {
                let case = &self.cases[number.0];
                let family = &self.setups[&case.family].family.name;
                self.reporter.report(Event::TestSlow { id: &case.id, family, elapsed: SLOW * minutes });
            }
        }
    }
}
