//! Merges the outcomes of a test's attempts and rounds into one.

use crate::model::{Reason, Status, TestNote, TestOutcome};

/// Makes an attempt's outcome that of its round so far. `earlier` is the round's outcome before this attempt.
pub fn add_earlier_attempt(outcome: &mut TestOutcome, mut earlier: TestOutcome) {
    let mut history = std::mem::take(&mut earlier.earlier_attempts);
    match outcome.status {
        // A skip does not disprove the failure before it, so the failure stands.
        Status::Skip if earlier.status.is_failure() => {
            *outcome = TestOutcome { started: outcome.started, ..earlier.clone() };
        }
        // The output worth showing of a flaky test is that of its failure.
        Status::Pass => {
            outcome.output = earlier.output.clone();
            outcome.screens = earlier.screens.clone();
        }
        _ => {}
    }
    for note in &earlier.notes {
        let outlasts_attempt = matches!(note, TestNote::ForgivenLeak(_) | TestNote::BlindSpot(_));
        if outlasts_attempt && !outcome.notes.contains(note) {
            outcome.notes.push(note.clone());
        }
    }
    history.push(earlier);
    outcome.earlier_attempts.splice(..0, history);
}

/// Makes a round's outcome that of the test so far. `earlier` stands for the rounds before, which have all passed.
pub fn add_earlier_rounds(outcome: &mut TestOutcome, mut earlier: TestOutcome) {
    // The test has run in an earlier round, so it has skipped only a part.
    if let (Status::Skip, Some(Reason::Reported(why))) = (outcome.status, &outcome.reason) {
        outcome.partial_skips.push(why.clone());
        outcome.status = Status::Pass;
        outcome.reason = None;
    }
    earlier.partial_skips.retain(|reason| !outcome.partial_skips.contains(reason));
    outcome.partial_skips.extend(earlier.partial_skips);
    earlier.notes.retain(|note| !outcome.notes.contains(note));
    outcome.notes.extend(earlier.notes);
    outcome.earlier_attempts.splice(..0, earlier.earlier_attempts);
}
