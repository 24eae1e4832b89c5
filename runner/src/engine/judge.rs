//! Turns what a worker saw into a test's outcome. No I/O.

use super::cases::judge_cases;
use super::hints::names_an_interruption;
use crate::config::{Family, Severity};
use crate::model::{
    Cancellation, Guard, NO_FAMILY, Reason, Status, TestId, TestNote, TestOutcome, Verdict, Violation,
};
use crate::worker::protocol::{JobEnd, JobOutcome};

/// The outcome of one attempt. The test's own verdict comes first, and then leaks, expected trips, the teardown and
/// violations may each overrule it.
pub fn judge(id: &TestId, family: &Family, job: JobOutcome) -> TestOutcome {
    let mut test = TestOutcome {
        duration: job.duration,
        exit: job.end.exit(),
        violations: job.violations,
        touches: job.evidence.usage.touches,
        details: job.details,
        ..TestOutcome::new(id, &family.name, Status::Pass, None)
    };
    match (job.end, job.verdict) {
        (JobEnd::Exited(_), Some(verdict)) => apply_verdict(&mut test, verdict),
        (end, _) => {
            let (status, reason) = without_verdict(end, family.timeout.unwrap_or_default());
            set_status(&mut test, status, reason);
        }
    }

    if !job.leaks.is_empty() {
        if family.leaks == Severity::Fail || family.expect_trip.contains(&Guard::Leak) {
            test.violations.push(Violation::Leak(job.leaks));
        } else {
            test.notes.push(TestNote::ForgivenLeak(job.leaks));
        }
    }
    if job.follows_other_tests && !job.goes_on {
        let has_failed = matches!(test.status, Status::Fail | Status::Timeout);
        let is_leftover =
            |violation: &Violation| matches!(violation, Violation::Leak(_) | Violation::Litter(_));
        // What the test itself left behind would have shown before its process ended.
        let has_leftover = job.left_behind.is_none() && test.violations.iter().any(is_leftover);
        if has_leftover || (has_failed && job.may_fail_in_teardown) {
            test.notes.push(TestNote::EndedSharedProcess);
        }
    }
    if !family.expect_trip.is_empty() {
        meet_expectations(&mut test, &family.expect_trip);
    }
    if let Some(failure) = job.teardown_failure {
        if matches!(test.status, Status::Pass | Status::Skip) {
            set_status(&mut test, Status::Fail, Reason::TeardownFailed(failure));
        } else {
            test.notes.push(TestNote::TeardownFailed(failure));
        }
    }
    if !test.violations.is_empty() {
        test.status = Status::Tripped;
    }

    // A command that passes in spite of a `not ok` has printed something other than its own results.
    let are_checks_overruled = test.status == Status::Pass
        && job.cases.iter().any(|case| case.is_check && case.status == Status::Fail);
    // An expected trip passes the test as a whole, whatever its cases say.
    if family.expect_trip.is_empty() && !are_checks_overruled {
        test.cases = judge_cases(
            &test,
            job.cases,
            job.evidence.findings.by_progress,
            &job.evidence.findings.written_at,
        );
    }
    let mut tools = job.tools_run;
    tools.retain(|tool| !family.labs.contains(tool));
    // A finding says more than the note would, and `exec` may have no family to add the line to.
    let has_tripped_session = test.violations.iter().any(|violation| violation.guard() == Guard::Session);
    if !tools.is_empty() && !has_tripped_session && family.name != NO_FAMILY {
        test.notes.push(TestNote::RanWithoutLabs { tools, labs: family.labs.clone() });
    }
    test.notes.extend(job.evidence.reach.blind_spots.into_iter().map(TestNote::BlindSpot));
    test.notes.extend(job.residue.map(TestNote::Residue));
    let shows_interruption = job.evidence.symptoms.interrupted && names_an_interruption(&job.output);
    let needs_output = test.status.is_failure() || test.status == Status::Cancelled || shows_interruption;
    if needs_output && !job.output.is_empty() {
        test.output = Some(job.output);
    }
    if test.status.is_failure() {
        test.screens = job.screens;
    }
    test
}

/// Takes over what the test says of itself. `test` starts out as a pass.
fn apply_verdict(test: &mut TestOutcome, verdict: Verdict) {
    match verdict {
        Verdict::Pass { partial_skips } => test.partial_skips = partial_skips,
        Verdict::PassOnRetry { partial_skips, failures } => {
            test.partial_skips = partial_skips;
            for why in failures {
                let failed =
                    TestOutcome::new(&test.id, &test.family, Status::Fail, Some(Reason::Reported(why)));
                test.earlier_attempts.push(failed);
            }
        }
        Verdict::ExitedEarly => set_status(test, Status::Fail, Reason::ExitedEarly),
        Verdict::Skip { reason } => set_status(test, Status::Skip, Reason::Reported(reason)),
        Verdict::Fail { reason, failing_lines } => {
            test.failing_lines = failing_lines;
            set_status(test, Status::Fail, Reason::Reported(reason));
        }
    }
}

fn set_status(test: &mut TestOutcome, status: Status, reason: Reason) {
    test.status = status;
    test.reason = Some(reason);
}

/// The status of a job that ended without a verdict of its own. `limit` is the job's timeout.
pub fn without_verdict(end: JobEnd, limit: std::time::Duration) -> (Status, Reason) {
    match end {
        JobEnd::Exited(exit) => (Status::Fail, Reason::Reported(exit.to_string())),
        JobEnd::TimedOut => (Status::Timeout, Reason::TimedOut(limit)),
        JobEnd::Cancelled => (Status::Cancelled, Reason::Cancelled(Cancellation::Stopped)),
        JobEnd::Broken(cause) => (Status::Cancelled, Reason::Cancelled(Cancellation::Broken(cause))),
        JobEnd::NotStarted(failure) => (Status::Fail, Reason::NotStarted(failure)),
        JobEnd::WorkerLost => (Status::Fail, Reason::WorkerKilled),
    }
}

/// Applies `expect-trip`: an expected violation becomes a note, and an expected guard that did not fire a violation.
fn meet_expectations(test: &mut TestOutcome, expected: &[Guard]) {
    let is_expected = |violation: &mut Violation| {
        // A guard that could not look has not fired.
        let is_unchecked = matches!(violation, Violation::Unchecked { .. } | Violation::LabsUnchecked(_));
        expected.contains(&violation.guard()) && !is_unchecked
    };
    let met: Vec<Violation> = test.violations.extract_if(.., is_expected).collect();
    let has_only_skipped = test.status == Status::Skip && met.is_empty();
    if test.exit.is_some() && !has_only_skipped {
        for guard in expected {
            if !met.iter().any(|violation| violation.guard() == *guard) {
                test.violations.push(Violation::MissingTrip(*guard));
            }
        }
        // A test that was stopped from doing something often exits with an error, which is then no failure.
        if test.violations.is_empty() {
            test.status = Status::Pass;
            test.reason = None;
            test.failing_lines.clear();
        }
    }
    test.notes.extend(met.into_iter().map(TestNote::ExpectedTrip));
}
