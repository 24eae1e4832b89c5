use self::Told::{Cancel, Ends, Interrupted, RecordConfirmed, RecordHolds, RecordStale, Starts};
use super::*;
use crate::model::Status::{Fail, Pass, Skip, Timeout, Tripped};
use crate::model::{BlindSpot, Exit, Guard, Verdict};

/// One event in a row of the table.
#[derive(Debug, Clone, Copy)]
enum Told {
    /// An attempt starts. This is needed only where another event comes before the attempt's end.
    Starts,
    Ends(Status),
    /// An attempt ends so, and one of its calls may have been interrupted.
    Interrupted(Status),
    Cancel,
    RecordHolds,
    RecordStale,
    RecordConfirmed,
}

const PLAIN: AttemptRules =
    AttemptRules { retries: 0, rounds: 1, run_has_cache: false, records_inputs: false };
const CACHED: AttemptRules = AttemptRules { run_has_cache: true, records_inputs: true, ..PLAIN };

fn attempt(status: Status) -> EndedAttempt {
    let reason = if status == Pass { None } else { Some(Reason::Reported("why".into())) };
    let mut outcome = TestOutcome::new(&TestId::whole("a"), "unit", status, reason);
    if status == Tripped {
        outcome.violations.push(Violation::MissingTrip(Guard::Home));
    }
    EndedAttempt {
        outcome,
        may_be_interrupted: false,
        was_traced: false,
        can_trace: true,
        left_in_checkout: Vec::new(),
    }
}

/// Tells a new test the events, and gives its answers in words, with ` | ` between them.
fn answers(rules: AttemptRules, can_trace: bool, events: &[Told]) -> String {
    let id = TestId::whole("a");
    let mut state = TestState::new(&id, "unit", rules);
    let mut answers = Vec::new();
    for event in events {
        let step = match *event {
            Starts => {
                state.attempt_started();
                continue;
            }
            RecordHolds => {
                state.record_holds();
                continue;
            }
            Ends(status) | Interrupted(status) => {
                let was_traced = state.next_attempt().mode == AttemptMode::Traced;
                let may_be_interrupted = matches!(event, Interrupted(_));
                state.attempt_started();
                state.attempt_ended(EndedAttempt {
                    may_be_interrupted,
                    was_traced,
                    can_trace,
                    ..attempt(status)
                })
            }
            Cancel => state.run_cancelled(&Cancellation::FailFast),
            RecordStale => state.record_went_stale(),
            RecordConfirmed => state.record_confirmed(),
        };
        answers.push(in_words(&step, state.next_attempt()));
    }
    answers.join(" | ")
}

fn in_words(step: &NextStep, next: AttemptPlan) -> String {
    match step {
        NextStep::Wait => "wait".to_owned(),
        NextStep::Run(cause) => {
            let silence = if next.is_announced { "" } else { " silently" };
            format!("{cause:?}: {:?} {}{silence}", next.mode, next.number)
        }
        NextStep::Finish(outcome) => {
            let mut words = format!("{:?}", outcome.status);
            for earlier in &outcome.earlier_attempts {
                words += &format!(" after {:?}", earlier.status);
            }
            if !outcome.partial_skips.is_empty() {
                words += ", partly skipped";
            }
            for note in &outcome.notes {
                match note {
                    TestNote::RanAgainUnderPtrace => words += ", under ptrace",
                    TestNote::InRun { run, of } => words += &format!(", in round {run} of {of}"),
                    other => panic!("no row expects {other:?}"),
                }
            }
            words
        }
    }
}

#[track_caller]
fn check(can_trace: bool, table: &[(AttemptRules, &[Told], &str)]) {
    for (rules, events, expected) in table {
        assert_eq!(answers(*rules, can_trace, events), *expected, "{rules:?} {events:?}");
    }
}

#[test]
#[rustfmt::skip]
fn only_failures_and_timeouts_are_retried() {
    let retry = AttemptRules { retries: 1, ..PLAIN };
    check(true, &[
        (PLAIN, &[Ends(Pass)], "Pass"),
        (PLAIN, &[Ends(Fail)], "Fail"),
        (retry, &[Ends(Pass)], "Pass"),
        (retry, &[Ends(Skip)], "Skip"),
        (retry, &[Ends(Tripped)], "Tripped"),
        (retry, &[Ends(Status::Cancelled)], "Cancelled"),
        (retry, &[Ends(Fail), Ends(Pass)], "Retry: Usual 2 | Pass after Fail"),
        (retry, &[Ends(Timeout), Ends(Fail)], "Retry: Usual 2 | Fail after Timeout"),
        (retry, &[Ends(Fail), Ends(Tripped)], "Retry: Usual 2 | Tripped after Fail"),
        // A skip does not undo a failure, and is retried as that failure.
        (retry, &[Ends(Fail), Ends(Skip)], "Retry: Usual 2 | Fail after Fail"),
        (AttemptRules { retries: 2, ..PLAIN }, &[Ends(Fail), Ends(Skip), Ends(Pass)],
            "Retry: Usual 2 | Retry: Usual 3 | Pass after Fail after Fail"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_interrupted_attempt_is_made_again_under_ptrace_once_and_uses_up_no_retry() {
    let retry = AttemptRules { retries: 1, ..PLAIN };
    check(true, &[
        (PLAIN, &[Interrupted(Fail), Ends(Pass)], "InterruptedCall: Traced 2 | Pass after Fail, under ptrace"),
        (PLAIN, &[Interrupted(Skip), Ends(Pass)], "InterruptedCall: Traced 2 | Pass after Skip, under ptrace"),
        (PLAIN, &[Interrupted(Fail), Interrupted(Fail)], "InterruptedCall: Traced 2 | Fail after Fail, under ptrace"),
        (PLAIN, &[Interrupted(Tripped)], "Tripped"),
        (retry, &[Interrupted(Fail), Interrupted(Fail), Ends(Fail)],
            "InterruptedCall: Traced 2 | Retry: Traced 3 | Fail after Fail after Fail, under ptrace"),
        (retry, &[Ends(Fail), Interrupted(Fail), Ends(Pass)],
            "Retry: Usual 2 | InterruptedCall: Traced 3 | Pass after Fail after Fail, under ptrace"),
    ]);
    check(false, &[
        (PLAIN, &[Interrupted(Fail)], "Fail"),
        (retry, &[Interrupted(Fail), Ends(Pass)], "Retry: Usual 2 | Pass after Fail"),
    ]);
}

#[test]
#[rustfmt::skip]
fn while_inputs_are_recorded_no_interrupted_attempt_decides() {
    let retry = AttemptRules { retries: 1, ..CACHED };
    check(true, &[
        // A pass that is only checked leaves no trace.
        (CACHED, &[Interrupted(Pass), Ends(Pass)], "InterruptedCall: Traced 2 | Pass"),
        (CACHED, &[Interrupted(Pass), Ends(Tripped)], "InterruptedCall: Traced 2 | Tripped"),
        (CACHED, &[Interrupted(Pass), Ends(Fail), Ends(Pass)],
            "InterruptedCall: Traced 2 | Recording: Unrecorded 1 | Pass after Fail"),
        (CACHED, &[Interrupted(Pass), Ends(Skip), Ends(Fail)],
            "InterruptedCall: Traced 2 | Recording: Unrecorded 1 | Fail after Skip"),
        (CACHED, &[Interrupted(Fail), Ends(Fail)], "InterruptedCall: Traced 2 | Fail after Fail, under ptrace"),
        (CACHED, &[Interrupted(Pass), Ends(Timeout), Interrupted(Fail), Ends(Fail)],
            "InterruptedCall: Traced 2 | Recording: Unrecorded 1 | InterruptedCall: Traced 2 \
            | Fail after Timeout after Fail, under ptrace"),
        // A real failure before the checked pass still makes the test flaky.
        (retry, &[Ends(Fail), Interrupted(Pass), Ends(Pass)],
            "Retry: Usual 2 | InterruptedCall: Traced 3 | Pass after Fail after Pass"),
    ]);
    check(false, &[
        (CACHED, &[Interrupted(Pass), Ends(Pass)], "Recording: Unrecorded 1 | Pass"),
        (CACHED, &[Interrupted(Fail), Interrupted(Fail)], "Recording: Unrecorded 1 | Fail after Fail"),
        (retry, &[Interrupted(Pass), Ends(Fail), Ends(Pass)],
            "Recording: Unrecorded 1 | Retry: Unrecorded 2 | Pass after Fail"),
        // A family that opts out of the cache has no recording to drop.
        (AttemptRules { records_inputs: false, ..CACHED }, &[Interrupted(Fail)], "Fail"),
    ]);
}

#[test]
#[rustfmt::skip]
fn rounds_go_on_while_the_test_passes_and_each_starts_afresh() {
    let twice = AttemptRules { rounds: 2, ..PLAIN };
    check(true, &[
        (twice, &[Ends(Pass), Ends(Pass)], "NextRound: Usual 1 silently | Pass"),
        (twice, &[Ends(Fail)], "Fail, in round 1 of 2"),
        (twice, &[Ends(Pass), Ends(Tripped)], "NextRound: Usual 1 silently | Tripped, in round 2 of 2"),
        (twice, &[Ends(Skip)], "Skip"),
        (twice, &[Ends(Pass), Ends(Skip)], "NextRound: Usual 1 silently | Pass, partly skipped"),
        (AttemptRules { retries: 1, ..twice }, &[Ends(Fail), Ends(Pass), Ends(Timeout), Ends(Pass)],
            "Retry: Usual 2 | NextRound: Usual 1 silently | Retry: Usual 2 | Pass after Fail after Timeout"),
        (twice, &[Interrupted(Fail), Ends(Pass), Ends(Pass)],
            "InterruptedCall: Traced 2 | NextRound: Usual 1 silently | Pass after Fail, under ptrace"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_cancelled_run_starts_no_attempt_and_turns_nothing_green() {
    let retry = AttemptRules { retries: 1, ..PLAIN };
    let twice = AttemptRules { rounds: 2, ..PLAIN };
    check(true, &[
        (PLAIN, &[Cancel, Cancel], "Cancelled | wait"),
        (PLAIN, &[Ends(Pass), Cancel], "Pass | wait"),
        (PLAIN, &[Starts, Cancel, Ends(Pass)], "wait | Pass"),
        (PLAIN, &[Starts, Cancel, Interrupted(Fail)], "wait | Fail"),
        (retry, &[Starts, Cancel, Ends(Fail)], "wait | Fail"),
        (retry, &[Ends(Fail), Cancel], "Retry: Usual 2 | Fail"),
        (twice, &[Ends(Pass), Cancel], "NextRound: Usual 1 silently | Cancelled"),
        (twice, &[Starts, Cancel, Ends(Pass)], "wait | Cancelled"),
        (twice, &[Ends(Pass), Starts, Cancel, Ends(Pass)], "NextRound: Usual 1 silently | wait | Pass"),
        (CACHED, &[Interrupted(Pass), Cancel], "InterruptedCall: Traced 2 | Cancelled"),
        (CACHED, &[Starts, Cancel, Interrupted(Pass)], "wait | Cancelled"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_record_counts_only_if_it_holds_to_the_end() {
    check(true, &[
        (CACHED, &[RecordHolds, RecordConfirmed], "Cached"),
        (CACHED, &[RecordHolds, RecordStale, Ends(Fail)], "StaleRecord: Usual 1 | Fail"),
        (CACHED, &[RecordHolds, RecordStale, Interrupted(Pass), Ends(Pass)],
            "StaleRecord: Usual 1 | InterruptedCall: Traced 2 | Pass"),
        (CACHED, &[RecordHolds, Cancel, RecordConfirmed], "wait | Cached"),
        (CACHED, &[RecordHolds, Cancel, RecordStale], "wait | Cancelled"),
        (CACHED, &[RecordHolds, RecordStale, Cancel], "StaleRecord: Usual 1 | Cancelled"),
    ]);
}

#[test]
fn litter_is_handed_on_only_by_an_interrupted_attempt() {
    let id = TestId::whole("a");
    let files: Vec<AnyPath> = vec!["/app/left".into()];

    let mut state = TestState::new(&id, "unit", PLAIN);
    let mut interrupted =
        EndedAttempt { may_be_interrupted: true, left_in_checkout: files.clone(), ..attempt(Tripped) };
    interrupted.outcome.violations = vec![Violation::Litter(files.clone())];
    assert!(matches!(state.attempt_ended(interrupted), NextStep::Run(RunCause::InterruptedCall)));
    assert_eq!(state.take_left_in_checkout(), files);

    let mut state = TestState::new(&id, "unit", AttemptRules { retries: 1, ..PLAIN });
    let failed = EndedAttempt { left_in_checkout: files, ..attempt(Fail) };
    assert!(matches!(state.attempt_ended(failed), NextStep::Run(RunCause::Retry)));
    assert!(state.take_left_in_checkout().is_empty());
}

#[test]
fn a_flaky_pass_keeps_the_output_and_the_blind_spots_of_its_failure() {
    let id = TestId::whole("a");
    let mut state = TestState::new(&id, "unit", AttemptRules { retries: 1, ..PLAIN });
    let blind_spot = TestNote::BlindSpot(BlindSpot::TooManyTouches(1));
    let mut failed = attempt(Fail);
    failed.outcome.output = Some("not ok".into());
    failed.outcome.notes = vec![blind_spot.clone(), TestNote::RanAgainUnderPtrace];
    assert!(matches!(state.attempt_ended(failed), NextStep::Run(RunCause::Retry)));
    assert_eq!(state.last_attempt().unwrap().status, Fail);

    let NextStep::Finish(outcome) = state.attempt_ended(attempt(Pass)) else { panic!("a pass is final") };
    assert_eq!(outcome.output.as_deref(), Some("not ok"));
    assert_eq!(outcome.notes, [blind_spot]);
}

#[test]
fn an_interrupted_call_explains_only_a_shortfall_whose_output_names_it() {
    let failed = Verdict::failure("no");
    let named = "mkdir: Interrupted system call";
    for (verdict, interrupted, output, expected) in [
        (failed.clone(), true, named, true),
        (Verdict::Skip { reason: "no".into() }, true, named, true),
        (Verdict::Pass { partial_skips: vec!["no".into()] }, true, "Errno::EINTR", true),
        (Verdict::PASS, true, named, false),
        (failed.clone(), false, named, false),
        (failed, true, "not ok - lost update", false),
    ] {
        let mut job = JobOutcome {
            end: JobEnd::Exited(Exit::Code(0)),
            verdict: Some(verdict),
            output: output.to_owned(),
            ..JobOutcome::default()
        };
        job.evidence.symptoms.interrupted = interrupted;
        assert_eq!(may_be_interrupted(&job), expected, "{job:?}");
    }
}
