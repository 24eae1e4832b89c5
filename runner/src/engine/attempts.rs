//! What follows an attempt at a test: its result, a retry, or a second attempt under ptrace. No I/O.

use super::hints::INTERRUPTED;
use crate::model::{Status, Verdict};
use crate::worker::protocol::{JobEnd, JobOutcome};

/// The attempts at one test so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AttemptCount {
    /// Those that count against `--retries`.
    pub counted: u32,
    /// From now on the test runs under ptrace.
    pub is_traced: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct RepeatRules {
    pub retries: u32,
    /// The host allows ptrace, and the command's input can be given twice.
    pub can_trace: bool,
    pub is_cancelled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NextStep {
    Conclude,
    Retry(AttemptCount),
    /// The attempt may have failed by the observer's doing, so it does not count.
    RepeatUnderPtrace(AttemptCount),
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
        NextStep::RepeatUnderPtrace(AttemptCount { is_traced: true, ..so_far })
    } else if matches!(status, Status::Fail | Status::Timeout) && so_far.counted < rules.retries {
        NextStep::Retry(AttemptCount { counted: so_far.counted + 1, ..so_far })
    } else {
        NextStep::Conclude
    }
}

/// Whether the job may have failed only because a call that waited for the observer got EINTR. Ask before its litter
/// is judged: an attempt that was cut short could not clean up.
pub fn may_be_interrupted(outcome: &JobOutcome) -> bool {
    let has_failed = match (&outcome.end, &outcome.verdict) {
        (JobEnd::NotStarted(_), _) | (_, Some(Verdict::Fail { .. })) => true,
        // A timeout is dear to repeat.
        (JobEnd::TimedOut, _) => INTERRUPTED.iter().any(|sign| outcome.output.contains(sign)),
        _ => outcome.teardown_failure.is_some(),
    };
    outcome.evidence.interrupted && has_failed && outcome.violations.is_empty()
}

#[cfg(test)]
mod tests {
    use super::NextStep::{Conclude, RepeatUnderPtrace, Retry};
    use super::*;
    use crate::confine::Evidence;
    use crate::model::Status::{Fail, Pass, Skip, Timeout, Tripped};
    use crate::model::{Exit, Guard, Violation};

    #[test]
    fn only_failures_are_retried_and_ptrace_is_tried_once() {
        let count = |counted, is_traced| AttemptCount { counted, is_traced };
        let rules = RepeatRules { retries: 1, can_trace: true, is_cancelled: false };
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
    fn an_interrupted_call_explains_only_a_failure_without_a_violation() {
        let outcome = |verdict, interrupted| JobOutcome {
            end: JobEnd::Exited(Exit::Code(0)),
            verdict: Some(verdict),
            evidence: Evidence { interrupted, ..Evidence::default() },
            ..JobOutcome::default()
        };
        let failed = || outcome(Verdict::failure("no"), true);
        assert!(may_be_interrupted(&failed()));
        for other in [
            outcome(Verdict::PASS, true),
            outcome(Verdict::failure("no"), false),
            JobOutcome { violations: vec![Violation::MissingTrip(Guard::Home)], ..failed() },
            JobOutcome { end: JobEnd::TimedOut, verdict: None, ..failed() },
        ] {
            assert!(!may_be_interrupted(&other), "{other:?}");
        }
    }
}
