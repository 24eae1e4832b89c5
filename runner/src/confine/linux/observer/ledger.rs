//! The observer's record of one job, which becomes its [`Evidence`].
//!
//! A test may repeat a forbidden call millions of times, so like violations are counted together and the lists are
//! bounded.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::mem::discriminant;

use rustix::io::Errno;

use super::Answer;
use super::tracee::Tracee;
use crate::confine::{Detector, Evidence, ObserverFindings, is_blinded};
use crate::model::{
    BlindSpot, CommandLine, FileIdentity, ForbiddenCall, Resource, SideEffect, Touch, Violation,
};

/// Beyond this many targets, a guard's violations are only counted.
const MOST_VIOLATIONS: usize = 8;
/// How many quiet refusals or blind spots of one kind are kept.
const MOST_OF_A_KIND: usize = 4;
const MOST_TOUCHES: usize = 100_000;

#[derive(Default)]
pub struct Ledger {
    pub evidence: Evidence,
    pub linked_files: HashSet<FileIdentity>,
    pub may_have_changed_a_file: bool,
    /// Whether a notification has arrived during this job.
    pub has_seen_a_call: bool,
    /// How many calls have been blocked.
    pub blocked_calls: u64,
    /// The file whose length tells which of the test's cases is running.
    pub progress: Option<File>,
    touches: BTreeMap<Resource, Touch>,
}

impl Ledger {
    /// Records a call, and gives the answer that stops it.
    pub fn block(&mut self, tracee: Tracee, call: ForbiddenCall) -> Answer {
        let errno = if matches!(call, ForbiddenCall::Disturb { .. }) { Errno::PERM } else { Errno::ACCESS };
        self.blocked_calls += 1;
        self.record(|| tracee.command_line(), call);
        Answer::Fail(errno)
    }

    /// Records a violation for the test, and for the running case. `by` is slow, so it is called only for a new entry.
    pub fn record(&mut self, by: impl FnOnce() -> CommandLine, call: ForbiddenCall) {
        let guard = call.guard();
        if is_blinded(guard, Detector::Observer) {
            return;
        }
        let by = LazyCell::new(by);
        let progress = self.progress();
        let new = || Violation::BlockedCall { by: CommandLine::clone(&by), call: call.clone(), count: 1 };
        let ObserverFindings { violations, by_progress, .. } = &mut self.evidence.findings;
        if !add_to_count(violations.iter_mut(), &call) {
            violations.push(new());
        }
        let Some(progress) = progress else { return };
        let of_this_case = by_progress.iter_mut().rev().take_while(|(at, _)| *at == progress);
        if !add_to_count(of_this_case.map(|(_, violation)| violation), &call) {
            by_progress.push((progress, new()));
        }
    }

    pub fn progress(&self) -> Option<u64> {
        Some(self.progress.as_ref()?.metadata().ok()?.len())
    }

    /// Records a refusal that is no violation, but may explain why the test failed.
    pub fn refuse_quietly(&mut self, what: SideEffect) {
        add_bounded(&mut self.evidence.symptoms.quiet_refusals, what);
    }

    pub fn blind_spot(&mut self, spot: BlindSpot) {
        add_bounded(&mut self.evidence.reach.blind_spots, spot);
    }

    /// Records the use of a shared resource. Of several uses, the strongest is kept.
    pub fn touch(&mut self, what: Resource, how: Touch) {
        if self.touches.len() < MOST_TOUCHES {
            let strongest = self.touches.entry(what).or_insert(how);
            *strongest = how.max(*strongest);
        } else {
            self.blind_spot(BlindSpot::TooManyTouches(MOST_TOUCHES));
        }
    }

    pub fn into_evidence(self) -> Evidence {
        let mut evidence = self.evidence;
        evidence.usage.touches = self.touches.into_iter().collect();
        evidence.reach.linked_files = self.linked_files.into_iter().collect();
        evidence.cleanup.changed_no_file = !self.may_have_changed_a_file;
        evidence
    }
}

fn add_bounded<T: PartialEq>(list: &mut Vec<T>, new: T) {
    let of_its_kind = list.iter().filter(|known| discriminant(*known) == discriminant(&new)).count();
    if of_its_kind < MOST_OF_A_KIND && !list.contains(&new) {
        list.push(new);
    }
}

/// Counts the call with a known violation that is like it, and returns whether there was one.
///
/// Once a guard has [`MOST_VIOLATIONS`] entries, its last entry counts every call that is like no other.
fn add_to_count<'a>(known: impl Iterator<Item = &'a mut Violation>, new: &ForbiddenCall) -> bool {
    let mut entries_of_guard = 0;
    for violation in known {
        let Violation::BlockedCall { call, count, .. } = violation else { continue };
        if call.guard() != new.guard() {
            continue;
        }
        entries_of_guard += 1;
        if call == new || entries_of_guard == MOST_VIOLATIONS {
            *count = count.saturating_add(1);
            return true;
        }
    }
    false
}
