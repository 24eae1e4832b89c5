//! The observer's record of one test.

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
const MOST_REMARKS: usize = 4;
const MOST_TOUCHES: usize = 100_000;

#[derive(Default)]
pub struct Ledger {
    pub evidence: Evidence,
    pub linked_files: HashSet<FileIdentity>,
    pub may_have_changed_a_file: bool,
    pub has_seen_a_call: bool,
    pub progress: Option<File>,
    touches: BTreeMap<Resource, Touch>,
}

impl Ledger {
    /// Records a call, and gives the answer that stops it.
    pub fn block(&mut self, tracee: Tracee, call: ForbiddenCall) -> Answer {
        let errno = if matches!(call, ForbiddenCall::Disturb { .. }) { Errno::PERM } else { Errno::ACCESS };
        self.record(|| tracee.command_line(), call);
        Answer::Fail(errno)
    }

    pub fn record(&mut self, by: impl FnOnce() -> CommandLine, call: ForbiddenCall) {
        let guard = call.guard();
        if is_blinded(guard, Detector::Observer) {
            return;
        }
        let (by, now) = (LazyCell::new(by), self.progress());
        let new = || Violation::BlockedCall { by: CommandLine::clone(&by), call: call.clone(), count: 1 };
        let ObserverFindings { violations, by_progress, .. } = &mut self.evidence.findings;
        if !count_with_like(violations.iter_mut(), &call) {
            violations.push(new());
        }
        let of_case = by_progress.iter_mut().rev().take_while(|(at, _)| Some(*at) == now).map(|(_, it)| it);
        if let Some(now) = now
            && !count_with_like(of_case, &call)
        {
            by_progress.push((now, new()));
        }
    }

    pub fn progress(&self) -> Option<u64> {
        Some(self.progress.as_ref()?.metadata().ok()?.len())
    }

    pub fn refuse_quietly(&mut self, what: SideEffect) {
        remark(&mut self.evidence.symptoms.quiet_refusals, what);
    }

    pub fn blind_spot(&mut self, spot: BlindSpot) {
        remark(&mut self.evidence.reach.blind_spots, spot);
    }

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

fn remark<T: PartialEq>(remarks: &mut Vec<T>, new: T) {
    let of_its_kind = remarks.iter().filter(|it| discriminant(*it) == discriminant(&new)).count();
    if of_its_kind < MOST_REMARKS && !remarks.contains(&new) {
        remarks.push(new);
    }
}

/// Returns whether one of these has taken the call in. A guard's last place takes all that come after it.
fn count_with_like<'a>(known: impl Iterator<Item = &'a mut Violation>, new: &ForbiddenCall) -> bool {
    let of_guard = known.filter_map(|violation| match violation {
        Violation::BlockedCall { call, count, .. } if call.guard() == new.guard() => Some((call, count)),
        _ => None,
    });
    let like = of_guard.enumerate().find(|(at, (call, _))| **call == *new || *at == MOST_VIOLATIONS - 1);
    like.map(|(_, (_, count))| *count = count.saturating_add(1)).is_some()
}
