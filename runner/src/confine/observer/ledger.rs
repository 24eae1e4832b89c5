//! The observer's record of one test.

use std::collections::BTreeMap;

use super::tracee::Tracee;
use super::{Answer, Judge};
use crate::confine::{Evidence, Touch};
use crate::guards::is_blinded;
use crate::model::Guard;
use crate::report::Finding;

/// Beyond this many targets, a guard's findings are only counted.
const MOST_FINDINGS: usize = 8;
const MOST_REMARKS: usize = 4;
const MOST_TOUCHES: usize = 100_000;

#[derive(Default)]
pub struct Ledger {
    evidence: Evidence,
    /// What each finding was about, in the same order.
    deeds: Vec<String>,
    touches: BTreeMap<String, Touch>,
    may_have_changed_a_file: bool,
}

/// Something that a guard does not let a test do.
pub struct Offence {
    pub guard: Guard,
    /// As in "tried to ...".
    pub deed: String,
    pub advice: &'static str,
    /// The registry line that would allow it.
    pub line: String,
}

impl Ledger {
    pub fn refuse(&mut self, what: String) {
        remark(&mut self.evidence.refused, what);
    }

    pub fn unobserved(&mut self, who: String) {
        remark(&mut self.evidence.unobserved, who);
    }

    pub fn may_have_changed_a_file(&mut self) {
        self.may_have_changed_a_file = true;
    }

    pub fn interrupted(&mut self) {
        self.evidence.interrupted = true;
    }

    pub fn touch(&mut self, what: String, how: Touch) {
        if self.touches.len() < MOST_TOUCHES {
            let strongest = self.touches.entry(what).or_insert(how);
            *strongest = how.max(*strongest);
        } else {
            self.unobserved(format!("the test touched more than {MOST_TOUCHES} paths"));
        }
    }

    pub fn left_in_checkout(&mut self, paths: impl Iterator<Item = crate::base::paths::AnyPath>) {
        self.evidence.left_in_checkout.extend(paths);
    }

    pub fn into_evidence(self) -> Evidence {
        let changed_no_file = !self.may_have_changed_a_file;
        Evidence { touches: self.touches.into_iter().collect(), changed_no_file, ..self.evidence }
    }
}

impl Judge {
    /// Records an offence, and gives the answer that stops it.
    pub(super) fn block(&mut self, tracee: Tracee, offence: Offence) -> Answer {
        let errno =
            if offence.guard == Guard::Signal { rustix::io::Errno::PERM } else { rustix::io::Errno::ACCESS };
        self.record(|judge| judge.subject.describer.process(tracee.0, &tracee.name()), offence);
        Answer::Fail(errno)
    }

    pub(super) fn record(&mut self, who: impl FnOnce(&Self) -> String, offence: Offence) {
        let Offence { guard, deed, advice, line } = offence;
        if is_blinded(guard, "observer") {
            return;
        }
        let findings = &self.ledger.evidence.findings;
        let of_guard = (0..findings.len()).filter(|index| findings[*index].guard == guard);
        let same = of_guard.clone().find(|index| self.ledger.deeds[*index] == deed);
        if let Some(index) = same.or_else(|| of_guard.clone().nth(MOST_FINDINGS - 1)) {
            let count = &mut self.ledger.evidence.findings[index].count;
            *count = count.saturating_add(1);
            return;
        }
        let redact = |text: &str| self.subject.describer.redact(text);
        let detail = format!("{} tried to {}; blocked", who(self), redact(&deed));
        let help = crate::guards::advise(advice, &redact(&line), &self.subject.family);
        self.ledger
            .evidence
            .findings
            .push(Finding { blocked: true, ..Finding::new(guard, detail).help(help) });
        self.ledger.deeds.push(deed);
    }
}

fn remark(remarks: &mut Vec<String>, new: String) {
    if remarks.len() < MOST_REMARKS && !remarks.contains(&new) {
        remarks.push(new);
    }
}
