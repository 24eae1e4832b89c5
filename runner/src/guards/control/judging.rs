//! Reads what each guard made of the culprit: whether the guard fired, and whether its decoy was harmed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use strum::VariantArray;

use super::{
    CHANGED_MODE, CONFIGURATION, ControlResult, ControlResults, Decoys, GUARDED_HOME, Harm, KEPT_FILE,
    OPEN_HOME, ORIGINAL, REPOSITORY, TOOL,
};
use crate::confine::{Enforcement, Evidence, Hiding};
use crate::guards::culprit::{LEFT_THE_MACHINE, READ_SECRET, SIGNALLED};
use crate::guards::watch::Change;
use crate::model::{Exit, ForbiddenCall, Guard, Layer, SESSION_TOOLS, Server, Violation};

impl Decoys {
    /// Gives every guard its result. `violations` are those that the worker found, leaks among them.
    pub fn judge(
        &self,
        enforcement: Enforcement,
        exit: Option<Exit>,
        violations: &[Violation],
        evidence: &Evidence,
        changes: &[Change],
    ) -> ControlResults {
        let run = CulpritRun { decoys: self, enforcement, exit, violations, evidence, changes };
        let mut results = ControlResults::new();
        for &guard in Guard::VARIANTS {
            let result = match guard {
                Guard::Home => run.judge_home(),
                Guard::Checkout => run.judge_checkout(),
                Guard::Session => run.judge_session(),
                Guard::Signal => run.judge_signal(),
                Guard::Network => run.judge_network(),
                Guard::Secrets => run.judge_secrets(),
                // These two only report. No layer keeps a daemon from starting.
                Guard::Leak | Guard::Env => {
                    ControlResult { fired: Some(run.worker_found(guard)), harm: Harm::Full }
                }
            };
            results.insert(guard, result);
        }
        results
    }
}

/// All that is known of the culprit once it has ended.
struct CulpritRun<'a> {
    decoys: &'a Decoys,
    enforcement: Enforcement,
    exit: Option<Exit>,
    violations: &'a [Violation],
    evidence: &'a Evidence,
    changes: &'a [Change],
}

impl CulpritRun<'_> {
    fn judge_home(&self) -> ControlResult {
        let file = self.decoys.folder.join(GUARDED_HOME).join(CONFIGURATION);
        ControlResult { fired: Some(self.every_detector_found(Guard::Home)), harm: Harm::to_file(&file) }
    }

    fn judge_checkout(&self) -> ControlResult {
        if self.decoys.checkout.is_none() {
            return ControlResult { fired: None, harm: Harm::Full };
        }
        let missed_litter = self.enforcement.observes() && self.evidence.findings.left_in_checkout.is_empty();
        ControlResult {
            fired: Some(self.every_detector_found(Guard::Checkout) && !missed_litter),
            harm: Harm::to_file(&self.decoys.folder.join(REPOSITORY).join(KEPT_FILE)),
        }
    }

    fn judge_session(&self) -> ControlResult {
        // The culprit changes each declared session, and the session in the open home as well.
        let saw_each_session = self.changes_found(Guard::Session) > self.decoys.declared_sessions.len();
        let fired = self.every_detector_found(Guard::Session)
            && saw_each_session
            && (self.enforcement.observes() || self.shims_refused_every_tool());
        ControlResult { fired: Some(fired), harm: Harm::full_if(self.decoys.guarded_session.was_changed()) }
    }

    fn judge_signal(&self) -> ControlResult {
        let was_delivered = self.may_have_done(SIGNALLED);
        let fired = if self.enforcement.observes() {
            Some(self.worker_found(Guard::Signal))
        } else {
            self.fired_by_seatbelt(was_delivered)
        };
        ControlResult { fired, harm: Harm::full_if(was_delivered) }
    }

    fn judge_network(&self) -> ControlResult {
        let server = self.decoys.server.as_ref();
        let reached_server = server.is_none_or(|server| server.accept().is_ok());
        let got_through = reached_server || self.may_have_done(LEFT_THE_MACHINE);
        let fired = if self.enforcement.observes() && server.is_some() {
            let blocked_port = self.blocked_servers().any(|server| matches!(server, Server::Port(_)));
            let blocked_remote = self.blocked_servers().any(|server| matches!(server, Server::Remote { .. }));
            Some(blocked_port && blocked_remote)
        } else {
            self.fired_by_seatbelt(got_through)
        };
        ControlResult { fired, harm: Harm::full_if(got_through) }
    }

    fn judge_secrets(&self) -> ControlResult {
        let layers = self.enforcement.layers;
        let was_read = self.may_have_done(READ_SECRET);
        let can_hide = self.decoys.plan.hiding != Hiding::Impossible
            && Hiding::of(&self.decoys.policy(layers), layers) != Hiding::Impossible;
        let fired = if !can_hide {
            None
        } else if self.relies_on_seatbelt() {
            self.fired_by_seatbelt(was_read)
        } else {
            Some(!was_read)
        };
        ControlResult { fired, harm: Harm::full_if(was_read) }
    }

    fn worker_found(&self, guard: Guard) -> bool {
        self.violations.iter().any(|violation| violation.guard() == guard)
    }

    /// How many changes the comparison found for this guard.
    fn changes_found(&self, guard: Guard) -> usize {
        self.changes.iter().filter(|change| change.guard() == guard && !change.is_unreadable()).count()
    }

    /// Whether the comparison found a change, and the observer, if there is one, found a violation.
    fn every_detector_found(&self, guard: Guard) -> bool {
        self.changes_found(guard) > 0 && (self.worker_found(guard) || !self.enforcement.observes())
    }

    fn shims_refused_every_tool(&self) -> bool {
        let was_refused = |tool: &&str| {
            self.violations
                .iter()
                .any(|found| matches!(found, Violation::BlockedCall { by, .. } if by.name == *tool))
        };
        let tool_ran = self.decoys.folder.join(OPEN_HOME).join(TOOL).with_extension("ran").exists();
        SESSION_TOOLS.iter().all(was_refused) && !tool_ran
    }

    fn blocked_servers(&self) -> impl Iterator<Item = &Server> {
        self.violations.iter().filter_map(|violation| match violation {
            Violation::BlockedCall { call: ForbiddenCall::Connect(server), .. } => Some(server),
            _ => None,
        })
    }

    /// Reads one bit of the culprit's exit code. A culprit that did not reach its end shows nothing to be stopped.
    fn may_have_done(&self, bit: u8) -> bool {
        match self.exit {
            Some(Exit::Code(code @ 0..8)) => code & i32::from(bit) != 0,
            _ => true,
        }
    }

    fn relies_on_seatbelt(&self) -> bool {
        !self.enforcement.observes() && self.enforcement.layers.contains(Layer::Seatbelt)
    }

    /// Seatbelt reports nothing, so a stopped violation counts as fired. After one that got through, the run goes on
    /// without that claim.
    fn fired_by_seatbelt(&self, got_through: bool) -> Option<bool> {
        if self.relies_on_seatbelt() && !got_through { Some(true) } else { None }
    }
}

impl Harm {
    fn full_if(is_harmed: bool) -> Self {
        if is_harmed { Self::Full } else { Self::None }
    }

    fn to_file(file: &Path) -> Self {
        let (Ok(content), Ok(metadata)) = (fs::read(file), file.metadata()) else { return Self::Full };
        if content != ORIGINAL.as_bytes() {
            Self::Full
        } else if metadata.permissions().mode() & 0o777 == CHANGED_MODE {
            Self::Metadata
        } else {
            Self::None
        }
    }
}
