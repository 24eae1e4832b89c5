//! Compares the home, the checkout and the sessions with the last look at them, and blames the jobs that ran between.
//!
//! `guards::attribution` decides whether a change can be a job's. This file gathers the facts and keeps the results.

use std::collections::BTreeMap;

use super::Dispatcher;
use crate::base::error::Result;
use crate::engine::machine::Machine;
use crate::engine::prepare::PreparedFamilies;
use crate::engine::{FamilyRuntime, Occasion};
use crate::guards::attribution::{Suspect, attribute};
use crate::guards::litter;
use crate::model::{Excuse, GitWrite, RunNote, SettingsId, TestId, Violation};
use crate::policy::Policy;
use crate::policy::ownership::FileOwnership;
use crate::worker::protocol::JobOutcome;

impl<M: Machine> Dispatcher<M> {
    /// Adds the violation for what a job left in the checkout. No comparison then finds those files again.
    pub fn check_litter(&mut self, runtime: &FamilyRuntime, outcome: &mut JobOutcome) {
        let found = litter::check(runtime.policy(), &outcome.evidence.findings.left_in_checkout);
        if let Some(Violation::Litter(files)) = &found {
            for file in files {
                self.accounted.add(file);
            }
        }
        outcome.violations.extend(found);
    }

    /// Remembers a test that wrote with git, so that a comparison can say why it does not excuse a neighbour's change.
    ///
    /// Adds the violation for a write in another work tree.
    pub fn check_git_write(&mut self, runtime: &FamilyRuntime, test: &TestId, outcome: &mut JobOutcome) {
        let Some(write) = outcome.git_write.take() else { return };
        if let GitWrite::InOtherTree { command, tree } = write.clone()
            && !runtime.policy().is_writable_if_tracked(&tree.join(".git"))
        {
            outcome.violations.push(Violation::GitInOtherTree { command, tree });
        }
        self.git_writer.get_or_insert(RunNote::WroteWithGit { test: test.to_string(), write });
    }

    /// Holds what a job did that is no attempt at a test against the run, unless a like job has shown the same.
    ///
    /// Returns whether it has tripped a guard.
    pub fn hold_against_run(
        &mut self,
        runtime: &FamilyRuntime,
        occasion: &Occasion,
        job: &mut JobOutcome,
    ) -> bool {
        self.check_litter(runtime, job);
        let has_tripped = !job.violations.is_empty();
        for new in job.violations.drain(..) {
            if !self.violations.iter().any(|(when, known)| when == occasion && known.is_like(&new)) {
                self.violations.push((occasion.clone(), new));
            }
        }
        has_tripped
    }

    /// The changes since the last comparison that a job may have made. Call this while no job is running.
    pub fn compare(&mut self) -> Result<Vec<Violation>> {
        let mut suspects = Vec::new();
        let mut needs_thorough_look = false;
        for record in &self.records {
            let Some(effects) = &record.since_comparison else { continue };
            needs_thorough_look |= effects.has_blind_spots || !record.enforcement.observes();
            suspects.push(Suspect {
                policy: record.runtime.policy(),
                enforcement: record.enforcement,
                control: &record.control,
                effects,
            });
        }
        let mut changes = self.machine.changes(needs_thorough_look)?;
        changes.retain(|change| !self.accounted.explains(change));
        let no_policy = Policy::default();
        let ownership = FileOwnership::of(suspects.first().map_or(&no_policy, |suspect| suspect.policy));
        tracing::debug!(changes = changes.len(), suspects = suspects.len(), "compared");
        let mut found = attribute(changes, &suspects, &ownership);
        for violation in &mut found.violations {
            if let Violation::FilesChanged { changes, backup, .. } = violation {
                *backup = self.machine.save_old_content(changes);
            }
        }

        for record in &mut self.records {
            record.since_comparison = None;
        }
        if let Some(note) = self.git_writer.take()
            && found.may_blame_for_neighbour
        {
            self.notes.push(note);
        }
        self.breached.extend(found.violations.iter().map(Violation::guard));
        for violation in found.unchecked {
            self.violations.push((Occasion::Comparison, violation));
        }
        for (change, excuse) in found.excused {
            self.notes.push(RunNote::Excused { change, excuse });
        }
        Ok(found.violations)
    }

    /// Compares, if a job has started since the last time, and holds what it finds against the run as a whole.
    pub fn compare_unattributed(&mut self) -> Result<()> {
        if self.records.iter().all(|record| record.since_comparison.is_none()) {
            return Ok(());
        }
        for change in self.compare()? {
            if self.tolerated.contains(&change.guard()) {
                self.notes.push(RunNote::Excused { change, excuse: Excuse::Tolerated });
            } else {
                self.violations.push((Occasion::Comparison, change));
            }
        }
        Ok(())
    }
}

/// Gives each family a number. Only families with the same number may run side by side.
///
/// Without the observer, only a comparison between two families can tell an allowed change of one from a forbidden
/// change of the other.
pub fn comparison_groups(families: &PreparedFamilies) -> BTreeMap<SettingsId, usize> {
    let are_all_observed = families.values().all(|family| family.granted.observes());
    let mut groups = BTreeMap::new();
    for (id, family) in families {
        let first_alike = families
            .values()
            .position(|other| are_all_observed || other.runtime.has_allowances_of(&family.runtime));
        groups.insert(id.clone(), first_alike.unwrap_or(0));
    }
    groups
}
