//! The loop that runs a list of tests. It is the one place that orders events, and it runs on one thread.
//!
//! `run.rs` sets it up. Start reading at [`TestRun::drive`]. The loop itself decides only when to cancel the
//! run. Otherwise it passes events between six parts:
//!
//! - The [`Batcher`] puts the tests that must run one after another into batches.
//! - The [`Schedule`] says which waiting batch may start now.
//! - [`TestLocks`] holds a batch back until it has the locks that its tests name.
//! - [`TestJobs`] starts an attempt at a test through the dispatcher, and judges the attempt when it has ended.
//! - Each test's [`TestState`] says whether the test runs again, and what its final outcome is.
//! - [`TestResults`] keeps the final outcomes, and tells the reporter.
//!
//! `shared_starts.rs` has the part of the loop for a batch that is a single job.
//!
//! A test is known by a [`QueueIndex`], which is its place in the list.

use std::collections::{BTreeMap, HashMap};

use super::attempts::{self, EndedAttempt, NextStep, TestState};
use super::batches::{Batch, BatchTurn, Batcher, may_follow};
use super::caching::{AttemptInputs, CachedRun, OtherTreeReads, ProcessInputs, note_reads};
use super::overlap::TestQueues;
use super::schedule::{QueueIndex, QueueKey, Schedule};
use super::single_reruns::SingleReruns;
use super::test_jobs::{JobRequest, RunningAttempt, TestJobs};
use super::test_locks::{HeldLocks, RETRY_INTERVAL, TestLocks};
use super::test_results::TestResults;
use super::{EngineFailure, Event, RunOptions, quarantine};
use crate::config::Registry;
use crate::model::{Cancellation, Status, TestCase, Uncacheable};
use crate::select::cache::InputSet;
use crate::sys::signals;
use crate::worker::protocol::{JobEnd, JobOutcome, Streams};

pub struct TestRun<'a> {
    pub options: &'a RunOptions,
    pub registry: &'a Registry,
    pub cases: &'a [TestCase],
    /// One for each test that may need a job.
    pub states: BTreeMap<QueueIndex, TestState<'a>>,
    pub batcher: Batcher<'a>,
    pub queues: TestQueues,
    /// Knows each batch by its key in `waiting`.
    pub schedule: Schedule,
    pub waiting: HashMap<QueueIndex, Batch>,
    /// By the test whose job is running.
    pub running: HashMap<QueueIndex, StartedBatch>,
    pub is_cancelled: bool,
    pub jobs: TestJobs<'a>,
    pub locks: TestLocks<'a>,
    pub cached: Option<CachedRun<'a>>,
    pub results: TestResults<'a>,
    pub reruns: SingleReruns,
    /// The cancellations that fail the run by themselves.
    pub faults: Vec<Cancellation>,
    pub in_other_trees: OtherTreeReads,
}

/// A batch that has a slot.
pub struct StartedBatch {
    batch: Batch,
    /// Where it has waited. It may take over only batches that wait there, as those need the same locks.
    queue: QueueKey,
    /// Whether its running job is an attempt at a test, and no rehearsal or the mere end of a process.
    is_attempt: bool,
    /// Whether that job runs all of the batch's tests.
    is_shared_start: bool,
    /// Whether that job's process was offered a next test.
    has_next: bool,
    /// The test after which a process has gone on.
    process_after: Option<QueueIndex>,
    /// The tests of that process whose records may still change.
    in_process: Vec<QueueIndex>,
    inputs: ProcessInputs,
    locks: HeldLocks,
}

impl<'a> TestRun<'a> {
    /// Puts these tests in line. Those that have run before come first.
    pub fn queue(&mut self, tests: impl IntoIterator<Item = QueueIndex>, is_first_pass: bool) {
        let tests = tests.into_iter().map(|number| (number, self.states[&number].next_attempt().mode));
        for (key, batch) in self.batcher.batches(tests, is_first_pass) {
            let queue = self.queues.of_batch(batch.turns.iter().map(|turn| &self.cases[turn.test.0]));
            if is_first_pass {
                self.schedule.add_last(key, queue);
            } else {
                self.schedule.add_first(key, queue);
            }
            self.waiting.insert(key, batch);
        }
    }

    /// Starts tests and takes their outcomes, until no test is waiting or running.
    pub fn drive(&mut self) {
        let mut between_jobs = Vec::new();
        loop {
            if let Some(signal) = signals::interruption() {
                self.cancel(Cancellation::Signal(signal));
            }
            // A test's result must be printed before the next test's output.
            if self.options.streams == Streams::Echoed {
                self.results.report_finished();
            }
            // Every free slot is filled before a batch may take over one of those that wait.
            while let Some((key, queue, locks)) = self.take_batch_with_locks() {
                let batch = self.waiting.remove(&key).expect("the schedule holds only waiting batches");
                let inputs = ProcessInputs::default();
                between_jobs.push(StartedBatch {
                    batch,
                    queue,
                    is_attempt: false,
                    is_shared_start: false,
                    has_next: false,
                    process_after: None,
                    in_process: Vec::new(),
                    inputs,
                    locks,
                });
            }
            for started in std::mem::take(&mut between_jobs) {
                self.start_next_job(started);
            }
            self.results.report_finished();
            for notice in self.locks.take_notices() {
                self.results.reporter.notice(&notice);
            }
            let retry = self.locks.take_is_waiting().then_some(RETRY_INTERVAL);
            if self.schedule.is_finished() {
                return;
            }
            self.save_so_far();
            if self.schedule.running() == 0 {
                std::thread::sleep(RETRY_INTERVAL);
                continue;
            }
            for (number, job) in self.jobs.wait(retry) {
                between_jobs.extend(self.end_job(number, job));
            }
            self.jobs.report_slow_tests(self.cases, self.results.reporter);
        }
    }

    /// The first waiting batch that may start, of those whose locks are free.
    fn take_batch_with_locks(&mut self) -> Option<(QueueIndex, QueueKey, HeldLocks)> {
        let (key, queue, locks) = self
            .schedule
            .start_with(|key, queue| self.locks.try_take(&queue.locks, &self.cases[key.0]).transpose())?;
        match locks {
            Ok(locks) => Some((key, queue, locks)),
            Err(error) => {
                self.schedule.finish(self.waiting[&key].family);
                self.cancel(Cancellation::Broken(error.message()));
                None
            }
        }
    }

    /// Stores what should outlast the run, in case it is killed.
    fn save_so_far(&mut self) {
        self.results.reporter.before_waiting();
        if let Some(cached) = &mut self.cached {
            let unsettled = self.running.values().flat_map(|started| &started.in_process);
            cached.save_so_far(unsettled.map(|test| &self.cases[test.0]), self.jobs.has_run_violations());
        }
    }

    /// A cancelled run starts no test, but lets a process that has gone on tear its fixtures down.
    fn start_next_job(&mut self, mut started: StartedBatch) {
        if !self.is_cancelled
            && let Some(all) = self.test_for_shared_start(&started.batch)
        {
            return self.start_together(&all, started);
        }
        let turn = if self.is_cancelled { None } else { started.batch.turns.pop_front() };
        let Some(number) = turn.map(|turn| turn.test).or(started.process_after) else {
            return self.end_batch(started);
        };
        let case = &self.cases[number.0];
        let next = turn.and_then(|_| self.next_in_process(case, &mut started));
        started.is_attempt = matches!(turn, Some(BatchTurn { is_rehearsal: false, .. }));
        started.has_next = next.is_some();
        let mut plan = self.state(number).next_attempt();
        plan.mode = started.batch.mode;
        let request =
            JobRequest { plan, after: started.process_after.take(), next, only_ends_process: turn.is_none() };
        // What kept this test from starting would stop the others too.
        if let Err(failure) = self.jobs.start(number, case, request) {
            self.schedule.finish(case.family);
            return self.cancel(cancellation_for(failure));
        }
        if started.is_attempt {
            self.state(number).attempt_started();
            if plan.is_announced {
                self.results.reporter.report(Event::TestStarted { id: &case.id });
            }
        }
        self.add_running(number, case, started);
    }

    /// `all` stands for the batch's tests. Its job is known by the number of the first.
    fn start_together(&mut self, all: &TestCase, mut started: StartedBatch) {
        let number = started.batch.turns[0].test;
        let plan = self.state(number).next_attempt();
        let request = JobRequest { plan, after: None, next: None, only_ends_process: false };
        if let Err(failure) = self.jobs.start(number, all, request) {
            self.schedule.finish(all.family);
            return self.cancel(cancellation_for(failure));
        }
        for turn in &started.batch.turns {
            self.state(turn.test).attempt_started();
        }
        self.results.reporter.report(Event::TestStarted { id: &all.id });
        started.is_shared_start = true;
        self.add_running(number, all, started);
    }

    fn add_running(&mut self, number: QueueIndex, case: &TestCase, started: StartedBatch) {
        let noted = self.locks.set_holder(&started.locks, case, self.jobs.keeper_of(number));
        self.running.insert(number, started);
        if let Err(error) = noted {
            self.cancel(Cancellation::Broken(error.message()));
        }
    }

    /// The test that may follow `case` in its process. At its end, a batch takes over another for that.
    fn next_in_process(&mut self, case: &TestCase, started: &mut StartedBatch) -> Option<&'a TestCase> {
        let StartedBatch { batch, queue, .. } = started;
        let cases = self.cases;
        let follower =
            |batch: &Batch| Some(&cases[batch.turns.front()?.test.0]).filter(|next| may_follow(case, next));
        if batch.turns.is_empty() && batch.is_first_pass && case.reuses_process() {
            let fits =
                |key: &QueueIndex| self.waiting[key].is_first_pass && follower(&self.waiting[key]).is_some();
            if let Some(other) =
                self.schedule.take_waiting(queue, fits).and_then(|key| self.waiting.remove(&key))
            {
                batch.turns = other.turns;
            }
        }
        follower(batch)
    }

    fn end_batch(&mut self, StartedBatch { batch, locks, .. }: StartedBatch) {
        self.locks.release(locks);
        self.schedule.finish(batch.family);
        if !self.is_cancelled {
            self.queue(batch.to_repeat, false);
        }
    }

    /// Returns the job's batch, unless that is over.
    fn end_job(&mut self, number: QueueIndex, mut job: JobOutcome) -> Option<StartedBatch> {
        let case = &self.cases[number.0];
        let mut started = self.running.remove(&number)?;
        let running = self.jobs.take_running(number)?;
        let _span = tracing::debug_span!("job", id = running.job_id).entered();
        if started.is_shared_start {
            self.end_shared_start(&mut started.batch, running, job);
            self.end_batch(started);
            return None;
        }
        started.process_after = job.goes_on.then_some(number);
        if (started.has_next && !job.goes_on) || job.end == JobEnd::TimedOut || !job.violations.is_empty() {
            self.batcher.never_rehearse(number);
        }
        note_reads(&mut self.in_other_trees, &self.options.other_trees, &case.id, &job);
        // This goes by the job's inputs, which are taken out of it next.
        let may_be_interrupted = attempts::may_be_interrupted(&job);
        let inputs = self
            .cached
            .as_mut()
            .map(|cached| cached.take_inputs(&case.settings(), &mut job, &mut started.inputs));
        let of_last_teardown = started.inputs.of_last_teardown.take();
        // What a test has read may decide whether its process goes on, so it counts for the rest of its file too.
        let next = started.batch.turns.front().map(|turn| &self.cases[turn.test.0]);
        if !job.goes_on && !next.is_some_and(|next| may_follow(case, next) && next.file == case.file) {
            started.inputs = ProcessInputs::default();
        }
        if let Err(error) = self.jobs.keep_coverage(case, &mut job) {
            self.cancel(Cancellation::Broken(error.message()));
        }
        self.jobs.keep_artifacts(case, &job, started.is_attempt);

        let has_gone_well = if started.is_attempt {
            let (has_gone_well, runs_again) =
                self.end_attempt(number, running, job, inputs, may_be_interrupted);
            if runs_again {
                started.batch.to_repeat.push(number);
            }
            has_gone_well
        } else {
            self.jobs.end_without_verdict(case, running, job)
        };
        self.amend_records(&mut started, has_gone_well, of_last_teardown);
        if started.process_after.is_some() {
            started.in_process.push(number);
        }
        if started.batch.turns.is_empty() && started.process_after.is_none() {
            self.end_batch(started);
            return None;
        }
        Some(started)
    }

    /// Lets what a job has shown count for the records of the earlier tests in its process.
    fn amend_records(
        &mut self,
        started: &mut StartedBatch,
        has_gone_well: bool,
        of_last_teardown: Option<Result<InputSet, Uncacheable>>,
    ) {
        if has_gone_well && started.process_after.is_some() {
            return;
        }
        for test in std::mem::take(&mut started.in_process) {
            let Some(cached) = &mut self.cached else { return };
            match &of_last_teardown {
                Some(Ok(inputs)) if has_gone_well => cached.add_to_record(&self.cases[test.0], inputs),
                _ => cached.take_record_back(&self.cases[test.0]),
            }
        }
    }

    /// Returns whether the attempt casts no doubt on other tests, and whether the test is to run again.
    pub(super) fn end_attempt(
        &mut self,
        number: QueueIndex,
        running: RunningAttempt,
        mut job: JobOutcome,
        inputs: Option<AttemptInputs>,
        may_be_interrupted: bool,
    ) -> (bool, bool) {
        let case = &self.cases[number.0];
        // Judging takes the job's outcome apart, so first note what is needed afterwards.
        job.evidence.findings.left_in_checkout.extend(self.state(number).take_left_in_checkout());
        let left_in_checkout = job.evidence.findings.left_in_checkout.clone();
        let machine_fault = if let JobEnd::Broken(cause) = &job.end { Some(cause.clone()) } else { None };
        let mut outcome = self.jobs.judge(case, &running, job);
        quarantine::mark(self.registry, case, &mut outcome);
        let has_gone_well =
            matches!(outcome.status, Status::Pass | Status::Skip) || outcome.is_quarantined_failure();
        let attempt = EndedAttempt {
            outcome,
            may_be_interrupted,
            was_traced: running.is_traced(),
            can_trace: self.jobs.can_trace(case),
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
            } else if self.options.fail_fast
                && outcome.status.is_failure()
                && !outcome.is_quarantined_failure()
            {
                cancellation = Some(Cancellation::FailFast);
            }
        }
        let runs_again = self.follow(number, step);
        if let Some(why) = cancellation {
            self.cancel(why);
        }
        (has_gone_well, runs_again)
    }

    /// Reports what a test's state machine has answered. Returns whether the test must be queued.
    pub(super) fn follow(&mut self, number: QueueIndex, step: NextStep) -> bool {
        let case = &self.cases[number.0];
        match step {
            NextStep::Wait => false,
            NextStep::Run(cause) => {
                tracing::debug!(test = %case.id, ?cause, "the test is queued again");
                if let Some(attempt) = self.states[&number].last_attempt() {
                    self.results.reporter.report(Event::TestRetried { attempt });
                }
                true
            }
            NextStep::Finish(mut outcome) => {
                quarantine::mark(self.registry, case, &mut outcome);
                self.jobs.describe_artifacts(&mut outcome);
                tracing::debug!(test = %case.id, status = ?outcome.status, "the test is finished");
                self.add_result(number, outcome);
                false
            }
        }
    }

    /// Gives an outcome to the tests that `--cached` has held back so far.
    ///
    /// A test may write what another has read, so each record is checked again after the others have run. The tests
    /// whose records went stale then run, which calls for another check.
    pub fn conclude_held_back(&mut self) {
        let mut held_back = Vec::new();
        for (number, state) in &self.states {
            if state.is_held_back() {
                held_back.push(*number);
            }
        }
        let mut have_others_run = held_back.len() < self.states.len();
        while have_others_run && let Some(cached) = &mut self.cached {
            cached.forget_checks();
            let stale = held_back.iter().copied().filter(|number| !cached.holds(&self.cases[number.0]));
            let to_run = self.batcher.with_predecessors(stale);
            let mut stale: Vec<QueueIndex> =
                held_back.extract_if(.., |number| to_run.contains(number)).collect();
            have_others_run = !stale.is_empty();
            stale.retain(|number| {
                let step = self.state(*number).record_went_stale();
                self.follow(*number, step)
            });
            self.queue(stale, false);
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
        self.is_cancelled = true;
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

    pub(super) fn state(&mut self, number: QueueIndex) -> &mut TestState<'a> {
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
