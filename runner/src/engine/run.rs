//! The loop that starts tests and takes their outcomes. It is the one place that orders events.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::schedule::{Entry, Schedule};
use super::{Engine, Means, hints, judge};
use crate::base::error::{Result, exit};
use crate::base::paths::{AnyPath, resolve};
use crate::base::remove::remove_tree;
use crate::confine::Touch;
use crate::model::{Action, Exit, FamilyId, Mechanism, Network, Status, TestCase, Verdict};
use crate::report::{Event, Finding, Placement, Problem, Report, Reporter, Run, TestResult};
use crate::sys::signals;
use crate::worker::protocol::{End, Job, Outcome, Streams};

const SLOW: Duration = Duration::from_secs(60);
const RERUN_NOTE: &str = "a signal interrupted a call that was waiting for the observer, so the test ran again \
    under ptrace; `observe-by = \"ptrace\"` saves the first attempt";

/// A report, and what `exec` and `prove` need beyond it.
#[derive(Default)]
pub struct Finished {
    pub report: Report,
    /// Of the test that ended last.
    pub exit: Option<Exit>,
    pub touches: BTreeMap<String, Vec<(String, Touch)>>,
}

impl Finished {
    /// The report of a run that came to its end, for a command that draws conclusions from it.
    pub fn whole(self) -> Result<Report> {
        match self.report.tests.iter().find(|test| test.status == Status::Cancelled) {
            Some(test) => Err(crate::base::error::Error::new(
                signals::interruption().map_or(
                    if self.report.exit_code() == exit::TRIPPED {
                        crate::base::error::ErrorClass::Tripped
                    } else {
                        crate::base::error::ErrorClass::Setup
                    },
                    |signal| crate::base::error::ErrorClass::Interrupted { signal },
                ),
                test.reason.clone().unwrap_or_default(),
            )),
            None => Ok(self.report),
        }
    }
}

impl Engine<'_> {
    /// `unmet` holds the reason for each family whose tests are to be skipped. Sends every event but the last.
    pub fn run(
        mut self,
        cases: &[TestCase],
        unmet: &BTreeMap<FamilyId, String>,
        reporter: &mut dyn Reporter,
    ) -> Result<Finished> {
        let (id, began) = (self.rig.directory.id(), Instant::now());
        let started_unix_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let families = cases.iter().map(|case| case.family).collect::<HashSet<_>>().len();
        let jobs = self.options.jobs;
        reporter.report(Event::RunStarted { run_id: &id, tests: cases.len(), families, jobs });

        let (runnable, settled): (Vec<usize>, Vec<usize>) = (0..cases.len()).partition(|at| {
            matches!(cases[*at].action, Action::Run(..)) && !unmet.contains_key(&cases[*at].family)
        });
        let entries = self.prepare(runnable.iter().map(|at| cases[*at].family).collect())?;
        let own_files = self.options.own_files.iter().map(|file| resolve(&self.host.cwd.join(file)));
        self.history.explained.extend(own_files);
        let mut run = Running {
            schedule: Schedule::new(entries, jobs, self.registry.families.iter().map(|family| family.jobs)),
            results: vec![None; cases.len()],
            engine: self,
            reporter,
            cases,
            runnable,
            began,
            unreported: Vec::new(),
            flights: HashMap::new(),
            earlier: HashMap::new(),
            is_cancelled: false,
            finished: Finished::default(),
        };
        for at in settled {
            run.conclude(at, settle(&cases[at], &run.engine.registry.families[cases[at].family].name, unmet));
        }
        run.drive();
        run.engine.rig.pool.dismiss_idle();
        run.engine.compare_unattributed()?;

        let Running { mut engine, results, mut finished, .. } = run;
        let report = &mut finished.report;
        report.tests = results.into_iter().flatten().collect();
        engine.summarise(report)?;
        let duration_ms = began.elapsed().as_millis() as u64;
        report.runs = vec![Run {
            id,
            started_unix_ms,
            duration_ms,
            jobs,
            signal: signals::interruption(),
            ..Run::default()
        }];
        Ok(finished)
    }

    /// Finds out what the host grants each family, since that decides whether its tests can run side by side.
    fn prepare(&mut self, families: Vec<FamilyId>) -> Result<Vec<Entry>> {
        let mut is_serial = BTreeMap::new();
        for &id in &families {
            if is_serial.contains_key(&id) {
                continue;
            }
            let (family, wanted) =
                (&self.registry.families[id], std::rc::Rc::clone(&self.setting(id)?.wanted));
            let link = self.rig.pool.take(&wanted)?;
            let means = link.means;
            self.rig.pool.put_back(link);
            if is_serial.is_empty() && family.parallel {
                self.rig.pool.warm_up(&wanted, self.options.jobs.min(families.len()).min(8))?;
            }
            self.is_proven(means)?;
            let shares_ports = family.network == Network::Private && means.network != Network::Private;
            let needs_comparison = !family.expect_trip.is_empty() && !means.observes();
            is_serial.insert(id, !family.parallel || shares_ports || needs_comparison);
        }
        self.watch.get()?;
        Ok(families.into_iter().map(|family| Entry { family, is_serial: is_serial[&family] }).collect())
    }
}

fn ended_by(signal: i32) -> String {
    format!("the run {}", Exit::Signal(signal))
}

/// The result of a test that needs no process.
fn settle(case: &TestCase, family: &str, unmet: &BTreeMap<FamilyId, String>) -> TestResult {
    let result = |status, reason: &str| TestResult {
        reason: Some(reason.to_owned()),
        ..TestResult::new(&case.id, family, status)
    };
    match (&case.action, unmet.get(&case.family)) {
        (Action::Ignore(reason), _) => TestResult { ignored: true, ..result(Status::Skip, reason) },
        (Action::Broken(output), None) => {
            TestResult { output: Some(output.clone()), ..result(Status::Fail, "it could not be loaded") }
        }
        (_, reason) => result(Status::Skip, reason.map_or("", String::as_str)),
    }
}

struct Running<'a, 'r> {
    engine: Engine<'a>,
    reporter: &'r mut dyn Reporter,
    cases: &'r [TestCase],
    /// The place in `cases` of each of the schedule's tests.
    runnable: Vec<usize>,
    schedule: Schedule,
    began: Instant,
    results: Vec<Option<TestResult>>,
    /// Printing waits until the workers have their next tests.
    unreported: Vec<usize>,
    flights: HashMap<usize, Flight>,
    /// The last attempt of each test that is to run again.
    earlier: HashMap<usize, Earlier>,
    is_cancelled: bool,
    finished: Finished,
}

struct Flight {
    sandbox: PathBuf,
    slot: usize,
    began: Instant,
    slow_notices: u32,
}

struct Earlier {
    result: TestResult,
    /// The attempts that count against `--retries`.
    failures: u32,
    needs_ptrace: bool,
    left_in_checkout: Vec<AnyPath>,
}

impl Running<'_, '_> {
    fn drive(&mut self) {
        let mut needs_signal_check = true;
        loop {
            if needs_signal_check || signals::interruption().is_some() {
                self.engine.heed_signals();
            }
            if let Some(signal) = signals::interruption() {
                self.cancel(&ended_by(signal));
            }
            if self.engine.options.streams == Streams::Echoed {
                self.report_finished();
            }
            while let Some(test) = self.schedule.start() {
                self.start(test);
            }
            self.report_finished();
            if self.schedule.running() == 0 {
                return;
            }
            let ended = self.engine.rig.pool.wait(Duration::from_secs(1));
            // A signal's alarm stays readable, so it ends up as the only reason to wake.
            needs_signal_check = ended.is_empty();
            for (test, means, outcome) in ended {
                self.finish(test, means, outcome);
            }
            self.notice_slow_tests();
        }
    }

    fn start(&mut self, test: usize) {
        let refused = match self.submit(test) {
            Ok(true) => return,
            Ok(false) => {
                signals::interruption().map_or("a guard could not be shown to work".to_owned(), ended_by)
            }
            Err(error) => {
                self.finished
                    .report
                    .problems
                    .push(Problem { exit_code: error.code(), detail: error.message().clone() });
                error.message()
            }
        };
        self.schedule.finish(test);
        self.schedule.retry(test);
        self.is_cancelled = false;
        self.cancel(&refused);
    }

    /// Returns false if the test must not run, because a guard that it would run under is silent.
    fn submit(&mut self, test: usize) -> Result<bool> {
        let case = &self.cases[self.runnable[test]];
        let Action::Run(invocation, protocol) = &case.action else { return Ok(false) };
        let (family, setting) =
            (&self.engine.registry.families[case.family], self.engine.setting(case.family)?);
        let needs_ptrace = self.earlier.get(&test).is_some_and(|earlier| earlier.needs_ptrace);
        let mut link =
            self.engine.rig.pool.take(if needs_ptrace { &setting.traced } else { &setting.wanted })?;
        if !self.engine.history.used.get(&case.family).is_some_and(|used| used.contains(&link.means)) {
            if !self.engine.is_proven(link.means)? {
                self.engine.rig.pool.dismiss(link);
                return Ok(false);
            }
            self.engine.history.used.entry(case.family).or_default().push(link.means);
        }
        if !family.expect_trip.is_empty() && !link.means.observes() {
            self.engine.compare_unattributed()?;
        }
        let (sandbox, options) = (self.engine.rig.directory.next_sandbox(), &self.engine.options);
        let slot = (0..).find(|slot| self.flights.values().all(|flight| flight.slot != *slot)).unwrap_or(0);
        let attempt = self.earlier.get(&test).map_or(0, |earlier| earlier.failures) + 1;
        let of_attempt = crate::kinds::attempt_variables(case, slot, attempt);
        let job = Job {
            sandbox: sandbox.clone().into(),
            invocation: invocation.clone(),
            of_attempt,
            protocol: protocol.clone(),
            streams: options.streams,
            timeout: family.timeout,
            keep: options.keep,
        };
        link.submit(&setting.profile, job);
        self.engine.rig.pool.await_outcome(test, link);
        self.flights.insert(test, Flight { sandbox, slot, began: Instant::now(), slow_notices: 0 });
        self.reporter.report(Event::TestStarted { id: &case.id });
        Ok(true)
    }

    fn finish(&mut self, test: usize, means: Means, mut outcome: Outcome) {
        self.schedule.finish(test);
        let Some(flight) = self.flights.remove(&test) else { return };
        if outcome.end == End::WorkerLost {
            outcome.duration = flight.began.elapsed();
            outcome.end = if signals::interruption().is_some() { End::Cancelled } else { End::WorkerLost };
        }
        let mut earlier = self.earlier.remove(&test);
        let (mut failures, was_traced) =
            earlier.as_ref().map_or((0, false), |it| (it.failures, it.needs_ptrace));
        let is_rerun = !was_traced && !self.is_cancelled && self.may_be_the_observers_fault(&outcome);
        // An attempt that was cut short could not clean up. The next one answers for its files too.
        let left = &mut outcome.evidence.left_in_checkout;
        left.extend(earlier.iter_mut().flat_map(|earlier| std::mem::take(&mut earlier.left_in_checkout)));
        let left_in_checkout = if is_rerun { left.clone() } else { Vec::new() };
        let mut result = self.judge(test, means, &mut outcome);
        let start_ms = flight.began.duration_since(self.began).as_millis() as u64;
        result.placement = Some(Placement { run: 0, slot: flight.slot, start_ms });

        // A skip shows nothing about the failure before it.
        if let Some(earlier) = earlier.as_ref().filter(|_| result.status == Status::Skip) {
            result = TestResult { placement: result.placement, ..earlier.result.clone() };
        }
        result.attempts = failures + 1;
        result
            .notes
            .extend((was_traced && means.mechanism == Mechanism::Ptrace).then(|| RERUN_NOTE.to_owned()));
        let has_failed = matches!(result.status, Status::Fail | Status::Timeout) && !self.is_cancelled;
        failures += u32::from(!is_rerun);
        let runs_again = is_rerun || (has_failed && failures <= self.engine.options.retries);

        if self.engine.options.keep && result.status.is_failure() && !runs_again {
            self.engine.rig.directory.keep(&flight.sandbox);
            result.kept = Some(flight.sandbox.display().to_string());
        } else if self.engine.options.keep {
            let _ = remove_tree(&flight.sandbox);
        }
        if runs_again {
            if !is_rerun {
                self.reporter.report(Event::TestRetried { attempt: &result });
            } else {
                self.reporter.report(Event::TestRestarted { id: &result.id });
            }
            self.earlier.insert(
                test,
                Earlier { result, failures, needs_ptrace: was_traced || is_rerun, left_in_checkout },
            );
            return self.schedule.retry(test);
        }
        if result.is_flaky() || (was_traced && result.status == Status::Pass) {
            result.output = earlier.and_then(|earlier| earlier.result.output);
        }
        let stops_run = self.engine.options.fail_fast && result.status.is_failure();
        self.conclude(self.runnable[test], result);
        if let End::Broken(why) = outcome.end {
            self.finished.report.problems.push(Problem { exit_code: exit::SETUP, detail: why.clone() });
            self.finished.report.problems.dedup();
            self.cancel(&why);
        } else if stops_run {
            self.cancel("another test failed, under --fail-fast");
        }
    }

    fn judge(&mut self, test: usize, means: Means, outcome: &mut Outcome) -> TestResult {
        let case = &self.cases[self.runnable[test]];
        let (family, setting) =
            (&self.engine.registry.families[case.family], self.engine.settings[&case.family].clone());
        let policy = &setting.wanted.policy;
        self.engine.history.record(outcome);
        let (finding, files) = judge::litter(outcome, &setting, family);
        self.engine.history.explained.extend(files);
        let mut others: Vec<Finding> = finding.into_iter().collect();
        if !family.expect_trip.is_empty() && !means.observes() {
            others.extend(self.engine.compare().unwrap_or_default());
        }
        let mut result = judge::judge(&case.id, family, outcome, others);
        if matches!(result.status, Status::Fail | Status::Timeout) {
            let output = result.output.as_deref().unwrap_or_default();
            result.notes.extend(hints::for_failure(output, &outcome.evidence, means, policy));
        }
        self.finished.exit = if let End::Exited(exit) = outcome.end { Some(exit) } else { None };
        if self.engine.options.record_touches {
            self.finished.touches.insert(case.id.to_string(), std::mem::take(&mut outcome.evidence.touches));
        }
        result
    }

    /// A call that waits for a notification can fail with EINTR where it never would otherwise.
    fn may_be_the_observers_fault(&self, outcome: &Outcome) -> bool {
        let has_failed = match (&outcome.end, &outcome.verdict) {
            (End::NotStarted(_), _) | (_, Some(Verdict::Fail { .. })) => true,
            // A timeout is dear to repeat.
            (End::TimedOut, _) => hints::INTERRUPTED.iter().any(|sign| outcome.output.contains(sign)),
            _ => outcome.teardown_failure.is_some(),
        };
        let can_trace = self.engine.rig.refusal(crate::confine::Feature::Ptrace).is_none();
        // A command's input cannot be given twice.
        let can_repeat = self.engine.options.streams != Streams::Inherited && outcome.findings.is_empty();
        outcome.evidence.interrupted && has_failed && can_trace && can_repeat
    }

    fn conclude(&mut self, at: usize, result: TestResult) {
        self.results[at] = Some(result);
        self.unreported.push(at);
    }

    fn report_finished(&mut self) {
        for result in self.unreported.drain(..).filter_map(|at| self.results[at].as_ref()) {
            self.reporter.report(Event::TestFinished(result));
        }
    }

    /// No further test starts. Those that are running go on, unless a signal has stopped them.
    fn cancel(&mut self, reason: &str) {
        if std::mem::replace(&mut self.is_cancelled, true) {
            return;
        }
        for test in self.schedule.cancel() {
            let case = &self.cases[self.runnable[test]];
            let family = &self.engine.registry.families[case.family].name;
            let cancelled = || TestResult {
                reason: Some(reason.to_owned()),
                ..TestResult::new(&case.id, family, Status::Cancelled)
            };
            let result = self.earlier.remove(&test).map_or_else(cancelled, |earlier| earlier.result);
            self.conclude(self.runnable[test], result);
        }
    }

    fn notice_slow_tests(&mut self) {
        for (test, flight) in &mut self.flights {
            let elapsed = SLOW * (flight.slow_notices + 1);
            if flight.began.elapsed() >= elapsed {
                flight.slow_notices = (flight.began.elapsed().as_secs() / SLOW.as_secs()) as u32;
                let case = &self.cases[self.runnable[*test]];
                let family = &self.engine.registry.families[case.family].name;
                self.reporter.report(Event::TestSlow {
                    id: &case.id,
                    family,
                    elapsed: SLOW * flight.slow_notices,
                });
            }
        }
    }
}
