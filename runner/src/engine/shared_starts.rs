//! Runs a batch in one start of its runner, and splits the outcome among its tests.
//!
//! The results count only if the start ran to its end, tripped no guard and left HOME as it was. Otherwise its tests
//! run again singly, which traces the trouble to one of them. [`SingleReruns`] keeps the trouble until then, so that
//! none is lost which shows only when the tests run together.

use std::collections::HashMap;
use std::mem::take;
use std::time::Duration;

use super::Event;
use super::attempts::may_be_interrupted;
use super::batches::Batch;
use super::caching::{ProcessInputs, note_reads};
use super::judge::without_verdict;
use super::schedule::QueueIndex;
use super::single_reruns::SharedTrouble;
use super::test_jobs::RunningAttempt;
use super::test_run::TestRun;
use crate::base::text::counted;
use crate::model::{Action, Exit, Reason, SharedResults, TestCase, TestId, TestOutcome, TestShare, Verdict};
use crate::worker::protocol::{JobEnd, JobOutcome};

impl TestRun<'_> {
    /// A test that stands for the whole batch while its job runs, if the batch's tests share a start.
    pub(super) fn test_for_shared_start(&self, batch: &Batch) -> Option<TestCase> {
        if batch.turns.len() < 2 {
            return None;
        }
        let first = &self.cases[batch.turns[0].test.0];
        let start = first.shared_start.as_ref()?;
        let tests = Vec::from_iter(batch.turns.iter().map(|turn| &self.cases[turn.test.0]));
        let (invocation, format) = start.command(&tests);
        let id = TestId::whole(format!("{} and {}", first.id, counted(tests.len() - 1, "other", "others")));
        let all = TestCase::new(id, first.family, Action::Run(invocation, format));
        Some(TestCase { overrides: first.overrides.clone(), ..all })
    }

    /// Adds to `batch.to_repeat` the tests that must run again.
    pub(super) fn end_shared_start(
        &mut self,
        batch: &mut Batch,
        running: RunningAttempt,
        mut job: JobOutcome,
    ) {
        let tests = Vec::from_iter(batch.turns.drain(..).map(|turn| turn.test));
        let first = &self.cases[tests[0].0];
        self.results.reporter.report(Event::SharedStartEnded { id: &running.id });
        note_reads(&mut self.in_other_trees, &self.options.other_trees, &running.id, &job);
        let is_interrupted = may_be_interrupted(&job);
        let inputs = self
            .cached
            .as_mut()
            .map(|cached| cached.take_inputs(&first.settings(), &mut job, &mut ProcessInputs::default()));

        self.jobs.check_shared_start(first, &running, &mut job);
        let timeout = self.jobs.timeout_of(first);
        let mut shares = HashMap::new();
        match take_shares(&mut job, timeout, is_interrupted) {
            Ok(found) => shares.extend(found.into_iter().map(|share| (share.number, share))),
            Err(trouble) => self.reruns.add(batch.family, &tests, trouble),
        }
        // The cause may lie in any of the tests, and would be gone if `--cached` left that one out.
        let is_in_doubt = !job.leaks.is_empty()
            || shares.values().any(|share| matches!(share.verdict, Verdict::Fail { .. }));
        for (place, number) in tests.into_iter().enumerate() {
            let runs_again = match shares.remove(&place) {
                Some(share) => {
                    let own_job = outcome_of_share(share, &job);
                    self.end_attempt(number, running.clone(), own_job, inputs.clone(), is_interrupted).1
                }
                None => {
                    self.batcher.start_singly(number);
                    let step = self.state(number).attempt_voided();
                    self.follow(number, step)
                }
            };
            if is_in_doubt && let Some(cached) = &mut self.cached {
                cached.take_record_back(&self.cases[number.0]);
            }
            if runs_again {
                batch.to_repeat.push(number);
            }
        }
    }

    /// Reports a final outcome, or keeps it until the others of its shared start have theirs.
    pub(super) fn add_result(&mut self, number: QueueIndex, outcome: TestOutcome) {
        if self.reruns.casts_doubt_on(number)
            && let Some(cached) = &mut self.cached
        {
            cached.take_record_back(&self.cases[number.0]);
        }
        let (settled, unexplained) = self.reruns.settle(number, outcome);
        for (number, outcome) in settled {
            self.results.add(number, outcome);
        }
        if let Some((family, SharedTrouble { violations, .. })) = unexplained {
            self.jobs.hold_shared_start_against_run(&self.registry.families[family].name, violations);
        }
    }
}

/// The results that count. A test without one runs singly.
fn take_shares(
    job: &mut JobOutcome,
    timeout: Option<Duration>,
    is_interrupted: bool,
) -> Result<Vec<TestShare>, SharedTrouble> {
    // A blocked call may be the cause of whatever else went wrong.
    if !job.violations.is_empty() {
        return Err(SharedTrouble { violations: take(&mut job.violations), failure: None });
    }
    match job.shared_results.take() {
        Some(SharedResults::Shares(mut shares)) => {
            shares.retain(|share| timeout.is_none_or(|timeout| share.duration <= timeout));
            Ok(shares)
        }
        Some(SharedResults::ChangedHome) => Ok(Vec::new()),
        None if is_interrupted => Ok(Vec::new()),
        None => {
            let reason = match job.verdict.take() {
                Some(Verdict::Fail { reason, .. }) => Reason::Reported(reason),
                _ => without_verdict(job.end.clone(), timeout.unwrap_or_default()).1,
            };
            Err(SharedTrouble {
                violations: Vec::new(),
                failure: Some((reason.into(), take(&mut job.output))),
            })
        }
    }
}

/// The outcome that a job for this test alone would have had.
fn outcome_of_share(share: TestShare, shared: &JobOutcome) -> JobOutcome {
    let has_failed = matches!(share.verdict, Verdict::Fail { .. });
    let mut job = JobOutcome {
        end: if has_failed { shared.end.clone() } else { JobEnd::Exited(Exit::Code(0)) },
        verdict: Some(share.verdict),
        cases: share.cases,
        duration: share.duration,
        output: if has_failed && share.output.is_empty() { shared.output.clone() } else { share.output },
        residue: shared.residue.clone(),
        ..JobOutcome::default()
    };
    job.evidence.symptoms = shared.evidence.symptoms.clone();
    job.evidence.reach.blind_spots.clone_from(&shared.evidence.reach.blind_spots);
    job
}
