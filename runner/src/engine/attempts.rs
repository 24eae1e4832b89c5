//! What follows an attempt at a test: its result, a retry, or a second attempt under ptrace. No I/O.

use super::hints::names_an_interruption;
use crate::model::{Status, TestNote, TestOutcome, Verdict};
use crate::worker::protocol::{JobEnd, JobOutcome};

/// The attempts at one test so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AttemptCount {
    /// Those that count against `--retries`.
    pub counted: u32,
    /// From now on the test runs under ptrace.
    pub is_traced: bool,
    /// It passed while its inputs were recorded, but with a call interrupted.
    pub has_passed_in_doubt: bool,
    /// From now on it runs as it would without `--cached`.
    pub is_unrecorded: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct RepeatRules {
    pub retries: u32,
    /// The host allows ptrace, and the command's input can be given twice.
    pub can_trace: bool,
    pub records_inputs: bool,
    pub is_cancelled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NextStep {
    Conclude,
    Retry(AttemptCount),
    /// The attempt may have failed by the observer's doing, so it does not count against `--retries`.
    RepeatUnderPtrace(AttemptCount),
    /// Likewise, where ptrace cannot be had or may be the cause.
    RepeatUnrecorded(AttemptCount),
}

/// `so_far` does not include the attempt that has just ended with `status`.
pub fn next_step(
    so_far: AttemptCount,
    status: Status,
    may_be_interrupted: bool,
    rules: RepeatRules,
) -> NextStep {
    if rules.is_cancelled {
        NextStep::Conclude
    } else if may_be_interrupted && rules.can_trace && !so_far.is_traced {
        NextStep::RepeatUnderPtrace(AttemptCount {
            is_traced: true,
            has_passed_in_doubt: status == Status::Pass && rules.records_inputs,
            ..so_far
        })
    } else if rules.records_inputs
        && !so_far.is_unrecorded
        && (may_be_interrupted
            || (so_far.has_passed_in_doubt
                && matches!(status, Status::Fail | Status::Timeout | Status::Skip)))
    {
        NextStep::RepeatUnrecorded(AttemptCount {
            counted: so_far.counted,
            is_unrecorded: true,
            ..AttemptCount::default()
        })
    } else if matches!(status, Status::Fail | Status::Timeout) && so_far.counted < rules.retries {
        NextStep::Retry(AttemptCount { counted: so_far.counted + 1, ..so_far })
    } else {
        NextStep::Conclude
    }
}

/// Whether the job may have fallen short only because a call that waited for the observer got EINTR. Most programs
/// restart such a call, so the output must say so too, unless look-ups were stopped: a shell takes a `stat` that fails
/// for a missing file without a word, and then not even a pass can be trusted.
pub fn may_be_interrupted(outcome: &JobOutcome) -> bool {
    let has_passed = outcome.verdict == Some(Verdict::PASS) && outcome.teardown_failure.is_none();
    let was_stopped = matches!(outcome.end, JobEnd::Cancelled | JobEnd::Broken(_));
    // The signals that end a timeout interrupt calls too.
    let may_be_silent = outcome.evidence.usage.inputs.is_some() && outcome.end != JobEnd::TimedOut;
    outcome.evidence.symptoms.interrupted
        && !was_stopped
        && (may_be_silent || (!has_passed && names_an_interruption(&outcome.output)))
}

/// Makes an attempt's outcome that of the test so far. `last` is that of the test before this attempt.
pub fn take_in_earlier(test: &mut TestOutcome, mut last: TestOutcome) {
    let mut earlier = std::mem::take(&mut last.earlier_attempts);
    match test.status {
        // A skip shows nothing about the failure before it.
        Status::Skip if last.status.is_failure() => {
            *test = TestOutcome { started: test.started, ..last.clone() }
        }
        Status::Pass => test.output = last.output.clone(),
        _ => {}
    }
    for note in
        last.notes.iter().filter(|it| matches!(it, TestNote::ForgivenLeak(_) | TestNote::BlindSpot(_)))
    {
        if !test.notes.contains(note) {
            test.notes.push(note.clone());
        }
    }
    earlier.push(last);
    test.earlier_attempts.splice(..0, earlier);
}

#[cfg(test)]
mod tests {
    use super::NextStep::{Conclude, RepeatUnderPtrace, Retry};
    use super::*;
    use crate::model::Exit;
    use crate::model::Status::{Fail, Pass, Skip, Timeout, Tripped};

    #[test]
    fn only_failures_are_retried_and_ptrace_is_tried_once() {
        let count = |counted, is_traced| AttemptCount { counted, is_traced, ..AttemptCount::default() };
        let rules = RepeatRules { retries: 1, can_trace: true, records_inputs: false, is_cancelled: false };
        for (so_far, status, is_interrupted, rules, expected) in [
            (count(0, false), Pass, false, rules, Conclude),
            (count(0, false), Skip, false, rules, Conclude),
            (count(0, false), Tripped, false, rules, Conclude),
            (count(0, false), Fail, false, rules, Retry(count(1, false))),
            (count(0, false), Timeout, false, rules, Retry(count(1, false))),
            (count(1, false), Fail, false, rules, Conclude),
            (count(1, false), Fail, true, rules, RepeatUnderPtrace(count(1, true))),
            (count(0, true), Fail, true, rules, Retry(count(1, true))),
            (count(1, true), Fail, true, rules, Conclude),
            (count(1, false), Fail, true, RepeatRules { can_trace: false, ..rules }, Conclude),
            (count(0, false), Fail, true, RepeatRules { is_cancelled: true, ..rules }, Conclude),
        ] {
            assert_eq!(next_step(so_far, status, is_interrupted, rules), expected, "{so_far:?} {status:?}");
        }
    }

    #[test]
    fn while_inputs_are_recorded_no_interrupted_attempt_decides() {
        let rules = RepeatRules { retries: 0, can_trace: true, records_inputs: true, is_cancelled: false };
        let first = AttemptCount::default();
        let (traced, unrecorded) =
            (AttemptCount { is_traced: true, ..first }, AttemptCount { is_unrecorded: true, ..first });
        let in_doubt = AttemptCount { has_passed_in_doubt: true, ..traced };
        for (so_far, status, is_interrupted, rules, expected) in [
            (first, Pass, true, rules, RepeatUnderPtrace(in_doubt)),
            (first, Fail, true, rules, RepeatUnderPtrace(traced)),
            (
                first,
                Pass,
                true,
                RepeatRules { can_trace: false, ..rules },
                NextStep::RepeatUnrecorded(unrecorded),
            ),
            (in_doubt, Pass, false, rules, Conclude),
            (in_doubt, Fail, false, rules, NextStep::RepeatUnrecorded(unrecorded)),
            (in_doubt, Tripped, false, rules, Conclude),
            (traced, Fail, false, rules, Conclude),
            (unrecorded, Fail, false, rules, Conclude),
        ] {
            assert_eq!(next_step(so_far, status, is_interrupted, rules), expected, "{so_far:?} {status:?}");
        }
    }

    #[test]
    fn an_interrupted_call_explains_only_a_shortfall_whose_output_names_it() {
        let outcome = |verdict, interrupted, output: &str| {
            let mut outcome = JobOutcome {
                end: JobEnd::Exited(Exit::Code(0)),
                verdict: Some(verdict),
                output: output.to_owned(),
                ..JobOutcome::default()
            };
            outcome.evidence.symptoms.interrupted = interrupted;
            outcome
        };
        let (failed, named) = (Verdict::failure("no"), "mkdir: Interrupted system call");
        for (verdict, interrupted, output, expected) in [
            (failed.clone(), true, named, true),
            (Verdict::Skip { reason: "no".into() }, true, named, true),
            (Verdict::Pass { partial_skips: vec!["no".into()] }, true, "Errno::EINTR", true),
            (Verdict::PASS, true, named, false),
            (failed.clone(), false, named, false),
            (failed, true, "not ok - lost update", false),
        ] {
            let outcome = outcome(verdict, interrupted, output);
            assert_eq!(may_be_interrupted(&outcome), expected, "{outcome:?}");
        }
    }
}
