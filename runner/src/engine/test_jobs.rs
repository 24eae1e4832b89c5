//! Turns one attempt at a test into a job for the dispatcher, and that job's outcome into a test's outcome.
//!
//! This file keeps track of the attempts that are running. Whether a test gets a further one is decided in `attempts`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attempts::{AttemptMode, AttemptPlan, NextStep};
use super::coverage::PartFiles;
use super::dispatcher::{Dispatcher, Purpose};
use super::forks::{ForkPlans, note_obstacle};
use super::hints::Symptoms;
use super::machine::LocalMachine;
use super::overlap::is_judged_by_comparison;
use super::prepare::PreparedFamilies;
use super::restarts::RestartCounts;
use super::schedule::QueueIndex;
use super::start_up::StartUpTimes;
use super::{ArtifactStore, EngineFailure, Event, FamilyRuntime, Occasion, Reporter, RunOptions, judge};
use crate::base::error::Result;
use crate::base::remove::remove_tree;
use crate::config::Severity;
use crate::confine::Enforcement;
use crate::kinds;
use crate::model::{
    Action, Feature, Invocation, Mechanism, OutputFormat, Remedy, RunNote, SharedResults, SideEffect, Status,
    TestCase, TestId, TestNote, TestOutcome, Verdict, Violation,
};
use crate::sys::signals;
use crate::worker::protocol::{ForkOrder, Job, JobEnd, JobOutcome, Streams};

/// A test is reported as slow each time that it has run for this much longer.
const SLOW: Duration = Duration::from_secs(60);
/// The loop wakes at least this often, to look for slow tests.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub struct TestJobs<'a> {
    dispatcher: &'a mut Dispatcher<LocalMachine>,
    options: &'a RunOptions,
    families: &'a PreparedFamilies,
    forks: ForkPlans,
    artifacts: Option<ArtifactStore>,
    run_began: Instant,
    running: HashMap<QueueIndex, RunningAttempt>,
    coverage: PartFiles,
    restarts: RestartCounts,
    start_up: StartUpTimes,
}

#[derive(Clone)]
pub struct RunningAttempt {
    pub id: TestId,
    /// The job's id in the log.
    pub job_id: u64,
    sandbox: PathBuf,
    enforcement: Enforcement,
    /// The lowest number that no other running test had when this one started.
    slot: usize,
    began: Instant,
    slow_reports: u32,
    /// Another test ran at the same time.
    had_neighbours: bool,
}

/// How a test's job is to run, and how it is tied to the others of its process.
pub struct JobRequest<'a> {
    pub plan: AttemptPlan,
    /// The test after which the process has gone on.
    pub after: Option<QueueIndex>,
    /// The test that may follow in the same process.
    pub next: Option<&'a TestCase>,
    /// The test has run already, and only its process is left to end.
    pub only_ends_process: bool,
}

impl RunningAttempt {
    pub fn is_traced(&self) -> bool {
        self.enforcement.mechanism == Mechanism::Ptrace
    }
}

impl<'a> TestJobs<'a> {
    pub fn new(
        dispatcher: &'a mut Dispatcher<LocalMachine>,
        options: &'a RunOptions,
        families: &'a PreparedFamilies,
        forks: ForkPlans,
        artifacts: Option<ArtifactStore>,
        run_began: Instant,
    ) -> Self {
        let running = HashMap::new();
        Self {
            dispatcher,
            options,
            families,
            forks,
            artifacts,
            run_began,
            running,
            coverage: PartFiles::default(),
            restarts: RestartCounts::default(),
            start_up: StartUpTimes::default(),
        }
    }

    pub fn start(
        &mut self,
        number: QueueIndex,
        case: &TestCase,
        request: JobRequest,
    ) -> Result<(), EngineFailure> {
        let JobRequest { plan, after, next, only_ends_process } = request;
        let (invocation, format) = command_of(case);
        let runtime = &self.families[&case.settings()].runtime;
        let slot = self.free_slot();
        let job = Job {
            attempt_variables: kinds::attempt_variables(case, slot, plan.number),
            keep: self.options.keep,
            keeps_artifacts: self.artifacts.is_some(),
            fork: self.fork_order(case, next, plan.mode),
            only_ends_process,
            ..Job::new(invocation.clone(), format.clone(), self.options.streams, runtime.family.timeout)
        };
        if !runtime.family.expect_trip.is_empty() {
            let granted = self.dispatcher.prepare(runtime, 0)?;
            // The comparison after this test must find only what this test has changed.
            if is_judged_by_comparison(runtime, granted) {
                self.dispatcher.compare_unattributed()?;
            }
        }
        let started = match after {
            Some(after) => {
                self.dispatcher.start_after(after, number, runtime, Purpose::Test(plan.mode), job)?
            }
            None => self.dispatcher.start(number, runtime, Purpose::Test(plan.mode), job)?,
        };
        tracing::debug_span!("job", id = started.id).in_scope(|| {
            tracing::debug!(test = %case.id, attempt = plan.number, slot, "the job is an attempt at a test");
        });

        let had_neighbours = !self.running.is_empty();
        for neighbour in self.running.values_mut() {
            neighbour.had_neighbours = true;
        }
        let attempt = RunningAttempt {
            id: case.id.clone(),
            job_id: started.id,
            sandbox: started.sandbox,
            enforcement: started.enforcement,
            slot,
            began: Instant::now(),
            slow_reports: 0,
            had_neighbours,
        };
        self.running.insert(number, attempt);
        Ok(())
    }

    fn fork_order(&self, case: &TestCase, next: Option<&TestCase>, mode: AttemptMode) -> Option<ForkOrder> {
        let mut order = self.forks.order(case)?;
        order.next = next.map(|next| command_of(next).0.args.clone());
        if let Some(plan) = &mut order.plan
            && mode == AttemptMode::Traced
        {
            Arc::make_mut(plan).may_fork = false;
        }
        Some(order)
    }

    fn free_slot(&self) -> usize {
        let mut slot = 0;
        while self.running.values().any(|attempt| attempt.slot == slot) {
            slot += 1;
        }
        slot
    }

    /// Waits for a short while, or for `most`, and returns the jobs that have ended.
    pub fn wait(&mut self, most: Option<Duration>) -> Vec<(QueueIndex, JobOutcome)> {
        self.dispatcher.wait(most.unwrap_or(LONGEST_WAIT))
    }

    pub fn keeper_of(&self, number: QueueIndex) -> Option<i32> {
        self.dispatcher.machine.pool.keeper_of(number)
    }

    /// Whether the guards have found something that is traced to no single test.
    pub fn has_run_violations(&self) -> bool {
        !self.dispatcher.violations.is_empty()
    }

    pub fn take_running(&mut self, number: QueueIndex) -> Option<RunningAttempt> {
        self.running.remove(&number)
    }

    /// Moves the job's part of the code coverage, if it has one, to a file of the run.
    pub fn keep_coverage(&mut self, case: &TestCase, job: &mut JobOutcome) -> Result<()> {
        let Some(part) = job.coverage_part.take() else { return Ok(()) };
        let (invocation, _) = command_of(case);
        self.coverage.add(self.dispatcher.machine.directory.path(), case.family, invocation, part)
    }

    /// Copies the artifacts of an attempt to the user's folder. Those of a rehearsal are only removed.
    pub fn keep_artifacts(&mut self, case: &TestCase, job: &JobOutcome, is_attempt: bool) {
        if is_attempt && let Some(store) = &mut self.artifacts {
            store.keep(&case.id, job);
        }
        if let Some(source) = &job.artifacts {
            let _ = remove_tree(source);
        }
    }

    pub fn describe_artifacts(&mut self, outcome: &mut TestOutcome) {
        if let Some(store) = &mut self.artifacts {
            store.describe(outcome);
        }
    }

    /// The outcome of this one attempt. It adds the checks that a worker does not make, and hints at causes.
    pub fn judge(&mut self, case: &TestCase, running: &RunningAttempt, mut job: JobOutcome) -> TestOutcome {
        let runtime = &self.families[&case.settings()].runtime;
        if job.end == JobEnd::WorkerLost {
            job.duration = running.began.elapsed();
            if signals::interruption().is_some() {
                job.end = JobEnd::Cancelled;
            }
        }
        self.check_loading(runtime, &mut job);
        if let Some(what) = job.left_behind.take() {
            self.restarts.add(&runtime.family.name, &case.id, what);
        }
        if matches!(job.shared_results, Some(SharedResults::ChangedHome)) {
            self.start_up.rule_out(&runtime.family.name);
        }
        if let Some(own) = job.own_time
            && !runtime.family.keeps_tests_apart()
            && let Some(sharing) = kinds::kind_of(&runtime.family).setting_that_shares_starts(&runtime.family)
        {
            self.start_up.add(&runtime.family.name, sharing, &case.id, job.duration, own);
        }
        self.dispatcher.check_litter(runtime, &mut job);
        self.dispatcher.check_git_write(runtime, &case.id, &mut job);
        if is_judged_by_comparison(runtime, running.enforcement) {
            // If the comparison fails, the expected trip is missing, and that fails the test.
            job.violations.extend(self.dispatcher.compare().unwrap_or_default());
        }

        let refusals = std::mem::take(&mut job.evidence.symptoms.quiet_refusals);
        let was_interrupted = job.evidence.symptoms.interrupted;
        let mut outcome = judge::judge(&case.id, &runtime.family, job);
        let hints = self.hints(case, running, &outcome, refusals, was_interrupted);
        outcome.notes.extend(hints);
        outcome.started = Some((running.slot, running.began.duration_since(self.run_began)));
        tracing::debug!(
            test = %case.id,
            status = ?outcome.status,
            violations = outcome.violations.len(),
            was_interrupted,
            "the attempt is judged"
        );
        outcome
    }

    /// For a rehearsal, or the mere end of a process. What the guards found there counts against the run.
    ///
    /// Returns whether all went well.
    pub fn end_without_verdict(
        &mut self,
        case: &TestCase,
        running: RunningAttempt,
        mut job: JobOutcome,
    ) -> bool {
        let runtime = &self.families[&case.settings()].runtime;
        self.check_loading(runtime, &mut job);
        if !job.leaks.is_empty() && runtime.family.leaks == Severity::Fail {
            job.violations.push(Violation::Leak(std::mem::take(&mut job.leaks)));
        }
        let occasion = Occasion::BetweenTests { family: runtime.family.name.clone() };
        let has_tripped = self.dispatcher.hold_against_run(runtime, &occasion, &mut job);
        self.keep_or_remove_sandbox(running, &mut NextStep::Wait);
        !has_tripped && matches!(job.verdict, Some(Verdict::Pass { .. } | Verdict::Skip { .. }))
    }

    /// Completes the violations of a shared start, and makes notes for the run of what belongs to none of its tests.
    pub fn check_shared_start(&mut self, first: &TestCase, running: &RunningAttempt, job: &mut JobOutcome) {
        let runtime = &self.families[&first.settings()].runtime;
        self.dispatcher.check_litter(runtime, job);
        self.dispatcher.check_git_write(runtime, &running.id, job);
        if let Some(artifacts) = &job.artifacts {
            let _ = remove_tree(artifacts);
        }
        if !job.leaks.is_empty() && runtime.family.leaks == Severity::Fail {
            job.violations.push(Violation::Leak(job.leaks.clone()));
        }
        let family = runtime.family.name.clone();
        let mut notes = Vec::new();
        match job.shared_results {
            Some(SharedResults::ChangedHome) => notes.push(RunNote::ChangedSharedHome { family }),
            Some(SharedResults::Shares(_)) if job.violations.is_empty() => {
                if !job.leaks.is_empty() {
                    let note = TestNote::ForgivenLeak(job.leaks.clone());
                    notes.push(RunNote::OfSharedStart { family: family.clone(), note });
                }
                if !job.tools_run.is_empty() {
                    let note = TestNote::RanWithoutLabs { tools: job.tools_run.clone(), labs: Vec::new() };
                    notes.push(RunNote::OfSharedStart { family, note });
                }
            }
            _ => {}
        }
        notes.retain(|note| !self.dispatcher.notes.contains(note));
        self.dispatcher.notes.extend(notes);
    }

    pub fn timeout_of(&self, case: &TestCase) -> Option<Duration> {
        self.families[&case.settings()].runtime.family.timeout
    }

    pub fn hold_shared_start_against_run(&mut self, family: &str, violations: Vec<Violation>) {
        let occasion = Occasion::SharedStart { family: family.to_owned() };
        self.dispatcher
            .violations
            .extend(violations.into_iter().map(|violation| (occasion.clone(), violation)));
    }

    /// No test is blamed for what a process did as it loaded the tests for this job.
    fn check_loading(&mut self, runtime: &FamilyRuntime, job: &mut JobOutcome) {
        let family = &runtime.family.name;
        for start in &mut job.server_starts {
            self.dispatcher.hold_against_run(runtime, &Occasion::Listing { family: family.clone() }, start);
        }
        for (obstacle, file) in std::mem::take(&mut job.fork_obstacles) {
            note_obstacle(&mut self.dispatcher.notes, family, obstacle, file);
        }
    }

    /// Notes on how the layers may have caused a failure or a skip.
    fn hints(
        &self,
        case: &TestCase,
        running: &RunningAttempt,
        outcome: &TestOutcome,
        refusals: Vec<SideEffect>,
        was_interrupted: bool,
    ) -> Vec<TestNote> {
        if matches!(outcome.status, Status::Fail | Status::Timeout) {
            let runtime = &self.families[&case.settings()].runtime;
            let (invocation, _) = command_of(case);
            let is_captured = self.options.streams != Streams::Inherited;
            let refused_to_workers = self.dispatcher.machine.pool.refusals(&runtime.wanted);
            let symptoms = Symptoms {
                output: is_captured.then(|| outcome.output.as_deref().unwrap_or_default()),
                refusals,
                was_interrupted,
                has_timed_out: outcome.status == Status::Timeout,
                had_neighbours: running.had_neighbours,
                has_only_ptrace: Feature::Notification.refusal_among(refused_to_workers).is_some(),
                enforcement: running.enforcement,
                runtime,
                cwd: invocation.cwd.as_ref(),
            };
            return symptoms.hints();
        }
        // A skip is green, so it gets the hint even where its output shows no sign of the interruption.
        let has_skipped = outcome.status == Status::Skip || !outcome.partial_skips.is_empty();
        if was_interrupted && has_skipped {
            return vec![TestNote::Hint(SideEffect::InterruptedCall, Remedy::ObserveBy(Mechanism::Ptrace))];
        }
        Vec::new()
    }

    /// Whether a further attempt could run under ptrace. A test that has read tripline's standard input cannot run
    /// twice.
    pub fn can_trace(&self, case: &TestCase) -> bool {
        let refusals = self.dispatcher.machine.pool.refusals(&self.families[&case.settings()].runtime.traced);
        !self.options.streams.takes_input() && Feature::Ptrace.refusal_among(refusals).is_none()
    }

    /// Under `--keep` a worker leaves every sandbox, since only the runner knows whether the test has finally failed.
    pub fn keep_or_remove_sandbox(&mut self, attempt: RunningAttempt, step: &mut NextStep) {
        if !self.options.keep {
            return;
        }
        match step {
            NextStep::Finish(outcome) if outcome.status.is_failure() && attempt.sandbox.exists() => {
                self.dispatcher.machine.directory.keep(&attempt.sandbox);
                outcome.kept_sandbox = Some(attempt.sandbox);
            }
            _ => {
                let _ = remove_tree(&attempt.sandbox);
            }
        }
    }

    pub fn report_slow_tests(&mut self, cases: &[TestCase], reporter: &mut dyn Reporter) {
        for (number, attempt) in &mut self.running {
            let periods = (attempt.began.elapsed().as_secs() / SLOW.as_secs()) as u32;
            if periods > attempt.slow_reports {
                attempt.slow_reports = periods;
                let case = &cases[number.0];
                let family = &self.families[&case.settings()].runtime.family.name;
                reporter.report(Event::TestSlow { id: &attempt.id, family, elapsed: SLOW * periods });
            }
        }
    }

    /// Returns the parts of code coverage.
    pub fn finish(self) -> PartFiles {
        self.dispatcher.notes.extend(self.restarts.into_notes());
        self.dispatcher.notes.extend(self.start_up.into_notes());
        self.coverage
    }
}

fn command_of(case: &TestCase) -> (&Invocation, &OutputFormat) {
    match &case.action {
        Action::Run(invocation, format) => (invocation, format),
        Action::Ignore(_) | Action::Broken(_) => unreachable!("a test without a command gets no job"),
    }
}
