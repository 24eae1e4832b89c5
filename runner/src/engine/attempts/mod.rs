//! The state machine of one test. It decides whether the test runs again, in which way, and what its outcome is.
//!
//! It does no I/O and knows no other test. `test_run.rs` tells a [`TestState`] each event by calling the method of that
//! name, and then does what the returned [`NextStep`] says.
//!
//! ```text
//!            record_holds               attempt_started
//! HeldBack <-------------- Waiting ----------------------> Running
//!    |     --------------> |       <----------------------    |
//!    |   record_went_stale |        attempt_ended             |
//!    |                     | run_cancelled                    | attempt_ended
//!    | record_confirmed    v                                  |
//!    +------------------> Finished <--------------------------+
//! ```
//!
//! An *attempt* is one job that runs the test. A *round* is all the attempts that it takes to get one result.
//! `--repeat` asks for several rounds. [`RunCause`] lists the reasons for a further attempt.
//!
//! Two of those reasons come from the observer. A signal can interrupt a call that waits for the observer, and the test
//! then sees an EINTR that it would not see otherwise. Such an attempt proves little, so the test runs again under
//! ptrace, where that cannot happen. Recording inputs for `--cached` makes the observer stop more calls. So if ptrace
//! is not available, or a test that had passed does not pass under it, the test runs once more without recording.

mod merging;
#[cfg(test)]
mod tests;

use super::hints::names_an_interruption;
use crate::base::paths::AnyPath;
use crate::model::{Cancellation, Reason, Status, TestId, TestNote, TestOutcome, Violation};
use crate::worker::protocol::{JobEnd, JobOutcome};

/// What the registry and the flags say about running a test again.
#[derive(Debug, Clone, Copy)]
pub struct AttemptRules {
    /// How many failed attempts of a round are followed by another.
    pub retries: u32,
    /// How many rounds the test gets, as long as it passes.
    pub rounds: u32,
    /// The run has a cache, whether or not this test's family uses it.
    pub run_has_cache: bool,
    /// The observer records the inputs of this test.
    pub records_inputs: bool,
}

/// How an attempt is observed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AttemptMode {
    /// In the way that the test's family asks for.
    Usual,
    /// Under ptrace, where no signal interrupts a call.
    Traced,
    /// In the usual way, but without a record of the test's inputs.
    Unrecorded,
}

/// How to run the next attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AttemptPlan {
    pub mode: AttemptMode,
    /// The number that the test is told, from 1.
    pub number: u32,
    /// Whether reporters hear of the start. A later round begins in silence.
    pub is_announced: bool,
}

/// An attempt that has ended and has been judged.
pub struct EndedAttempt {
    pub outcome: TestOutcome,
    /// What [`may_be_interrupted`] says of its job.
    pub may_be_interrupted: bool,
    /// The attempt really ran under ptrace, which a host may refuse.
    pub was_traced: bool,
    /// A further attempt could run under ptrace: the host allows that, and the test's input can be given twice.
    pub can_trace: bool,
    /// The files that it left in the checkout, with those of [`TestState::take_left_in_checkout`].
    pub left_in_checkout: Vec<AnyPath>,
}

/// The state machine's answer to an event.
#[derive(Debug)]
#[must_use]
#[expect(clippy::large_enum_variant, reason = "an answer is used at once, and a box would cost each test")]
pub enum NextStep {
    /// There is nothing to do until the next event.
    Wait,
    /// Queue the test. [`TestState::next_attempt`] tells how to run it.
    Run(RunCause),
    /// This is the test's final outcome.
    Finish(TestOutcome),
}

/// Why a test is queued after the run has begun.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunCause {
    /// It failed, and has a retry left.
    Retry,
    /// An interrupted call may have decided the attempt. The next one runs under ptrace, and uses up no retry.
    InterruptedCall,
    /// Recording its inputs may have decided the attempt. The next one runs without that, and uses up no retry.
    Recording,
    /// It passed, and `--repeat` asks for another round.
    NextRound,
    /// Another test has changed something that its record depends on.
    StaleRecord,
    /// The start that it shared with others gave it no result.
    NoShare,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum TestPhase {
    Waiting,
    /// Its record in the cache holds so far, so it does not run.
    HeldBack,
    Running,
    Finished,
}

/// What a round has tried so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct RoundProgress {
    retries_used: u32,
    /// From now on the test runs under ptrace.
    is_traced: bool,
    /// The attempt that led to ptrace had passed, while its inputs were recorded.
    is_checking_a_pass: bool,
    /// From now on the test runs as it would without `--cached`.
    is_unrecorded: bool,
}

#[derive(Default)]
struct Round {
    progress: RoundProgress,
    /// The outcome of the round so far, if an attempt has ended.
    last_attempt: Option<Box<TestOutcome>>,
    /// An interrupted attempt could not clean up, so the next attempt answers for these files too.
    left_in_checkout: Vec<AnyPath>,
}

pub struct TestState<'a> {
    id: &'a TestId,
    family: &'a str,
    rules: AttemptRules,
    phase: TestPhase,
    /// The first reason for which the run was cancelled.
    cancellation: Option<Cancellation>,
    round: Round,
    rounds_passed: u32,
    /// The merged outcome of the rounds that have passed.
    earlier_rounds: Option<Box<TestOutcome>>,
}

impl<'a> TestState<'a> {
    /// A test that waits for its first attempt.
    pub fn new(id: &'a TestId, family: &'a str, rules: AttemptRules) -> Self {
        Self {
            id,
            family,
            rules,
            phase: TestPhase::Waiting,
            cancellation: None,
            round: Round::default(),
            rounds_passed: 0,
            earlier_rounds: None,
        }
    }

    pub fn is_held_back(&self) -> bool {
        self.phase == TestPhase::HeldBack
    }

    pub fn next_attempt(&self) -> AttemptPlan {
        let progress = self.round.progress;
        let mode = if progress.is_traced {
            AttemptMode::Traced
        } else if progress.is_unrecorded {
            AttemptMode::Unrecorded
        } else {
            AttemptMode::Usual
        };
        AttemptPlan {
            mode,
            number: 1 + progress.retries_used + u32::from(progress.is_traced),
            is_announced: self.rounds_passed == 0 || progress != RoundProgress::default(),
        }
    }

    /// The attempt that is about to be replaced. There is none at the start of a round.
    pub fn last_attempt(&self) -> Option<&TestOutcome> {
        self.round.last_attempt.as_deref()
    }

    /// The files that interrupted attempts left in the checkout. They count as those of the attempt that ends next.
    pub fn take_left_in_checkout(&mut self) -> Vec<AnyPath> {
        std::mem::take(&mut self.round.left_in_checkout)
    }

    /// The cache has a record of this test that holds before any test has run.
    pub fn record_holds(&mut self) {
        self.phase = TestPhase::HeldBack;
    }

    /// The record no longer holds, now that other tests have run.
    pub fn record_went_stale(&mut self) -> NextStep {
        self.wait_again(RunCause::StaleRecord)
    }

    /// The record still holds, and no other test is going to run.
    pub fn record_confirmed(&mut self) -> NextStep {
        self.finish(TestOutcome::new(self.id, self.family, Status::Cached, Some(Reason::SameInputs)))
    }

    pub fn attempt_started(&mut self) {
        self.phase = TestPhase::Running;
    }

    /// The attempt was a shared start that gave the test no result. It counts for nothing.
    pub fn attempt_voided(&mut self) -> NextStep {
        self.wait_again(RunCause::NoShare)
    }

    fn wait_again(&mut self, cause: RunCause) -> NextStep {
        self.phase = TestPhase::Waiting;
        match self.cancellation.clone() {
            Some(why) => self.run_cancelled(&why),
            None => NextStep::Run(cause),
        }
    }

    /// No further attempt may start. One that is running goes on, and a record that holds still counts.
    pub fn run_cancelled(&mut self, why: &Cancellation) -> NextStep {
        match self.phase {
            TestPhase::Waiting => {
                let outcome = self.take_attempt_that_counts().unwrap_or_else(|| {
                    let reason = Reason::Cancelled(why.clone());
                    TestOutcome::new(self.id, self.family, Status::Cancelled, Some(reason))
                });
                self.finish(outcome)
            }
            TestPhase::Running | TestPhase::HeldBack => {
                self.cancellation.get_or_insert_with(|| why.clone());
                NextStep::Wait
            }
            TestPhase::Finished => NextStep::Wait,
        }
    }

    pub fn attempt_ended(&mut self, attempt: EndedAttempt) -> NextStep {
        let mut outcome = attempt.outcome;
        // An interrupted call explains files left in the checkout, since the test could not clean up. It explains no
        // other violation.
        let may_be_interrupted = attempt.may_be_interrupted
            && outcome.violations.iter().all(|violation| matches!(violation, Violation::Litter(_)));

        // The test that is to blame may have no part in a further attempt, which would then hide its failure.
        let is_final = outcome.notes.contains(&TestNote::EndedSharedProcess);
        if let Some(earlier) = self.take_attempt_that_counts() {
            merging::add_earlier_attempt(&mut outcome, earlier);
        }
        let progress = self.round.progress;
        if progress.is_traced && !progress.is_checking_a_pass && attempt.was_traced {
            outcome.notes.push(TestNote::RanAgainUnderPtrace);
        }
        // A pass with an interrupted call needs a second attempt, which a cancelled run cannot give it.
        if may_be_interrupted && self.rules.run_has_cache && outcome.status == Status::Pass {
            self.mark_if_cancelled(&mut outcome);
        }

        let further_attempt = self.further_attempt(outcome.status, may_be_interrupted, attempt.can_trace);
        let (Some((cause, progress)), false) = (further_attempt, is_final) else {
            return self.end_round(outcome);
        };
        let left_in_checkout = if cause == RunCause::Retry { Vec::new() } else { attempt.left_in_checkout };
        self.round = Round { progress, last_attempt: Some(Box::new(outcome)), left_in_checkout };
        self.phase = TestPhase::Waiting;
        NextStep::Run(cause)
    }

    /// Why the round needs another attempt after one that ended with `status`, and how far the round then is.
    fn further_attempt(
        &self,
        status: Status,
        may_be_interrupted: bool,
        can_trace: bool,
    ) -> Option<(RunCause, RoundProgress)> {
        if self.cancellation.is_some() {
            return None;
        }
        let so_far = self.round.progress;
        let has_failed = matches!(status, Status::Fail | Status::Timeout);

        if may_be_interrupted && can_trace && !so_far.is_traced {
            let is_checking_a_pass = status == Status::Pass && self.rules.records_inputs;
            let progress = RoundProgress { is_traced: true, is_checking_a_pass, ..so_far };
            return Some((RunCause::InterruptedCall, progress));
        }

        // A test that passed, and does not under ptrace, may only dislike ptrace.
        let may_dislike_ptrace = so_far.is_checking_a_pass && (has_failed || status == Status::Skip);
        if self.rules.records_inputs && !so_far.is_unrecorded && (may_be_interrupted || may_dislike_ptrace) {
            let progress =
                RoundProgress { is_unrecorded: true, is_traced: false, is_checking_a_pass: false, ..so_far };
            return Some((RunCause::Recording, progress));
        }

        if has_failed && so_far.retries_used < self.rules.retries {
            return Some((
                RunCause::Retry,
                RoundProgress { retries_used: so_far.retries_used + 1, ..so_far },
            ));
        }
        None
    }

    fn end_round(&mut self, mut outcome: TestOutcome) -> NextStep {
        self.round = Round::default();
        if let Some(earlier) = self.earlier_rounds.take() {
            merging::add_earlier_rounds(&mut outcome, *earlier);
        }
        let round = self.rounds_passed + 1;
        match outcome.status {
            Status::Skip => {}
            Status::Pass if round == self.rules.rounds => {}
            Status::Pass if self.cancellation.is_some() => self.mark_if_cancelled(&mut outcome),
            Status::Pass => {
                self.rounds_passed = round;
                self.earlier_rounds = Some(Box::new(outcome));
                self.phase = TestPhase::Waiting;
                return NextStep::Run(RunCause::NextRound);
            }
            _ if self.rules.rounds > 1 => {
                outcome.notes.push(TestNote::InRun { run: round, of: self.rules.rounds });
            }
            _ => {}
        }
        self.finish(outcome)
    }

    /// The round's last attempt, unless that was a pass which only had to be checked. Such a pass neither makes the
    /// test flaky nor stands as its result.
    fn take_attempt_that_counts(&mut self) -> Option<TestOutcome> {
        let last = *self.round.last_attempt.take()?;
        let is_unchecked_pass =
            self.rules.run_has_cache && last.status == Status::Pass && last.earlier_attempts.is_empty();
        if is_unchecked_pass { None } else { Some(last) }
    }

    fn mark_if_cancelled(&self, outcome: &mut TestOutcome) {
        if let Some(why) = &self.cancellation {
            outcome.status = Status::Cancelled;
            outcome.reason = Some(Reason::Cancelled(why.clone()));
        }
    }

    fn finish(&mut self, outcome: TestOutcome) -> NextStep {
        self.phase = TestPhase::Finished;
        NextStep::Finish(outcome)
    }
}

/// Whether the job's result may be due to a call that got EINTR while it waited for the observer.
///
/// Most programs restart such a call, so the job counts only if it was no plain pass and its output names the error.
/// That is different while inputs are recorded, as the observer then stops look-ups too. A shell silently takes a
/// failed `stat` for a missing file, so not even a pass can be trusted.
pub fn may_be_interrupted(job: &JobOutcome) -> bool {
    let was_stopped = matches!(job.end, JobEnd::Cancelled | JobEnd::Broken(_));
    if !job.evidence.symptoms.interrupted || was_stopped {
        return false;
    }
    // A timeout does not count here, since the signals that end the test interrupt calls too.
    let may_be_silent = job.evidence.usage.inputs.is_some() && job.end != JobEnd::TimedOut;
    may_be_silent || (!job.is_plain_pass() && names_an_interruption(&job.output))
}
