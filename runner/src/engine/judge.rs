//! Turns what a worker saw into a test's outcome. No I/O.

use super::cases::judge_cases;
use super::hints::names_an_interruption;
use crate::config::{Family, Severity};
use crate::model::{Cancellation, Guard, Reason, Status, TestId, TestNote, TestOutcome, Verdict, Violation};
use crate::worker::protocol::{JobEnd, JobOutcome};

pub fn judge(id: &TestId, family: &Family, job: JobOutcome) -> TestOutcome {
    let mut test = TestOutcome {
        duration: job.duration,
        exit: job.end.exit(),
        violations: job.violations,
        touches: job.evidence.usage.touches,
        ..TestOutcome::new(id, &family.name, Status::Pass, None)
    };
    (test.status, test.reason) = match (job.end, job.verdict) {
        (JobEnd::Exited(_), Some(Verdict::Pass { partial_skips })) => {
            test.partial_skips = partial_skips;
            (Status::Pass, None)
        }
        (JobEnd::Exited(_), Some(Verdict::PassOnRetry { partial_skips, failures })) => {
            let failed = |why| TestOutcome::new(id, &family.name, Status::Fail, Some(Reason::Reported(why)));
            test.earlier_attempts = failures.into_iter().map(failed).collect();
            test.partial_skips = partial_skips;
            (Status::Pass, None)
        }
        (JobEnd::Exited(_), Some(Verdict::ExitedEarly)) => (Status::Fail, Some(Reason::ExitedEarly)),
        (JobEnd::Exited(_), Some(Verdict::Skip { reason })) => (Status::Skip, Some(Reason::Reported(reason))),
        (JobEnd::Exited(_), Some(Verdict::Fail { reason, failing_lines })) => {
            test.failing_lines = failing_lines;
            (Status::Fail, Some(Reason::Reported(reason)))
        }
        (end, _) => {
            let (status, reason) = without_verdict(end, family.timeout.unwrap_or_default());
            (status, Some(reason))
        }
    };

    if !job.leaks.is_empty() {
        if family.leaks == Severity::Fail || family.expect_trip.contains(&Guard::Leak) {
            test.violations.push(Violation::Leak(job.leaks));
        } else {
            test.notes.push(TestNote::ForgivenLeak(job.leaks));
        }
    }
    if !family.expect_trip.is_empty() {
        meet_expectations(&mut test, &family.expect_trip);
    }
    match (job.teardown_failure, test.status) {
        (Some(failure), Status::Pass | Status::Skip) => {
            (test.status, test.reason) = (Status::Fail, Some(Reason::TeardownFailed(failure)));
        }
        (failure, _) => test.notes.extend(failure.map(TestNote::TeardownFailed)),
    }
    if !test.violations.is_empty() {
        test.status = Status::Tripped;
    }

    // An expected trip passes the test as a whole, whatever its cases say.
    if family.expect_trip.is_empty() {
        test.cases = judge_cases(
            &test,
            job.cases,
            job.evidence.findings.by_progress,
            &job.evidence.findings.written_at,
        );
    }
    test.notes.extend(job.evidence.reach.blind_spots.into_iter().map(TestNote::BlindSpot));
    test.notes.extend(job.residue.map(TestNote::Residue));
    let is_in_doubt = job.evidence.symptoms.interrupted && names_an_interruption(&job.output);
    if (test.status.is_failure() || test.status == Status::Cancelled || is_in_doubt) && !job.output.is_empty()
    {
        test.output = Some(job.output);
    }
    test
}

/// For a job whose output has no say. `limit` is its timeout.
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

/// A test that was stopped from doing something often exits with an error, which is then no failure.
fn meet_expectations(test: &mut TestOutcome, expected: &[Guard]) {
    // A guard that could not look has not fired.
    let is_expected = |it: &mut Violation| {
        expected.contains(&it.guard())
            && !matches!(it, Violation::Unchecked { .. } | Violation::LabsUnchecked(_))
    };
    let met: Vec<Violation> = test.violations.extract_if(.., is_expected).collect();
    let has_run = test.exit.is_some() && !(test.status == Status::Skip && met.is_empty());
    if has_run {
        let silent = expected.iter().filter(|guard| met.iter().all(|it| it.guard() != **guard));
        test.violations.extend(silent.copied().map(Violation::MissingTrip));
    }
    if has_run && test.violations.is_empty() {
        (test.status, test.reason, test.failing_lines) = (Status::Pass, None, Vec::new());
    }
    test.notes.extend(met.into_iter().map(TestNote::ExpectedTrip));
}
