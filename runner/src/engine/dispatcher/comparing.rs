//! Holds what the comparisons find against the jobs that ran since the last one.

use std::collections::BTreeMap;

use super::{Dispatcher, FamilyRecord};
use crate::base::error::Result;
use crate::engine::machine::Machine;
use crate::engine::prepare::PreparedFamilies;
use crate::engine::{FamilySetup, Occasion};
use crate::guards::attribution::{Suspect, attribute};
use crate::guards::litter;
use crate::model::{Excuse, FamilyId, RunNote, Violation};
use crate::policy::protected::ProtectedFiles;
use crate::worker::protocol::JobOutcome;

impl<M: Machine> Dispatcher<M> {
    /// Adds the violation for what a job left in the checkout. No comparison then finds those files again.
    pub fn check_litter(&mut self, setup: &FamilySetup, outcome: &mut JobOutcome) {
        let found = litter::check(setup.policy(), &outcome.evidence.findings.left_in_checkout);
        if let Some(Violation::Litter(files)) = &found {
            files.iter().for_each(|file| self.accounted.add(file));
        }
        outcome.violations.extend(found);
    }

    /// Holds what a fork server did as it loaded the tests against the run, unless listing them has shown the same.
    pub fn check_server_start(&mut self, setup: &FamilySetup, mut start: JobOutcome) {
        self.check_litter(setup, &mut start);
        let occasion = Occasion::Listing { family: setup.family.name.clone() };
        let is_alike = |known: &Violation, new: &Violation| match (known, new) {
            (Violation::BlockedCall { call: known, .. }, Violation::BlockedCall { call: new, .. }) => {
                known == new
            }
            _ => known == new,
        };
        for new in start.violations {
            if !self.violations.iter().any(|(when, known)| *when == occasion && is_alike(known, &new)) {
                self.violations.push((occasion.clone(), new));
            }
        }
    }

    /// The changes since the last comparison that a job may have made. Call it while none is running.
    pub fn compare(&mut self) -> Result<Vec<Violation>> {
        let went_unseen = |record: &FamilyRecord| {
            record
                .since_comparison
                .as_ref()
                .is_some_and(|it| it.has_blind_spots || !record.enforcement.observes())
        };
        let mut changes = self.machine.changes(self.records.iter().any(went_unseen))?;
        changes.retain(|change| !self.accounted.explains(change));
        let suspects = self.records.iter().filter_map(|record| {
            let unseen = record.since_comparison.as_ref()?;
            Some(Suspect { policy: record.setup.policy(), enforcement: record.enforcement, unseen })
        });
        let suspects: Vec<Suspect> = suspects.collect();
        let protected =
            ProtectedFiles::of(suspects.first().and_then(|suspect| suspect.policy.checkout.as_ref()));
        tracing::debug!(changes = changes.len(), suspects = suspects.len(), "compared");
        let found = attribute(changes, &suspects, &protected);

        self.records.iter_mut().for_each(|record| record.since_comparison = None);
        self.breached.extend(found.violations.iter().map(Violation::guard));
        self.violations.extend(found.unchecked.into_iter().map(|it| (Occasion::Comparison, it)));
        self.notes
            .extend(found.excused.into_iter().map(|(change, excuse)| RunNote::Excused { change, excuse }));
        Ok(found.violations)
    }

    /// Compares, if a job has started since the last time, and holds what it finds against the run as a whole.
    pub fn compare_unattributed(&mut self) -> Result<()> {
        if self.records.iter().all(|record| record.since_comparison.is_none()) {
            return Ok(());
        }
        for change in self.compare()? {
            if self.tolerates_unattributed {
                self.notes.push(RunNote::Excused { change, excuse: Excuse::Tolerated });
            } else {
                self.violations.push((Occasion::Comparison, change));
            }
        }
        Ok(())
    }
}

/// Which families may run side by side: those with the same number.
///
/// Without the observer, only a comparison between two families can tell the allowed change of one from the other's.
pub fn comparison_groups(families: &PreparedFamilies) -> BTreeMap<FamilyId, usize> {
    let are_all_observed = families.values().all(|(_, enforcement)| enforcement.observes());
    let group_of = |setup: &FamilySetup| {
        families
            .values()
            .position(|(other, _)| are_all_observed || other.has_allowances_of(setup))
            .unwrap_or(0)
    };
    families.iter().map(|(id, (setup, _))| (*id, group_of(setup))).collect()
}
