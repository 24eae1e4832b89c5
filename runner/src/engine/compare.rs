//! Compares the home, the checkout and the live sessions, in the light of the tests that ran meanwhile.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::attribute::Suspects;
use super::{Engine, Means};
use crate::base::error::Result;
use crate::config::Severity;
use crate::model::FamilyId;
use crate::policy::Policy;
use crate::report::Finding;
use crate::worker::protocol::{End, Outcome};

/// What has run so far, as far as a comparison needs to know.
#[derive(Default)]
pub struct History {
    /// Every set of means that each family has run under.
    pub used: BTreeMap<FamilyId, Vec<Means>>,
    /// Files that a test has been blamed for already, or that the command writes itself.
    pub explained: HashSet<PathBuf>,
    /// The changes that fail nothing.
    pub notes: Vec<String>,
    has_blind_spots: bool,
}

impl History {
    pub fn record(&mut self, outcome: &Outcome) {
        self.has_blind_spots |= !outcome.evidence.unobserved.is_empty() || outcome.end == End::WorkerLost;
    }
}

impl Engine<'_> {
    pub(super) fn compare_unattributed(&mut self) -> Result<()> {
        let findings = self.compare()?;
        match self.registry.protect.unattributed {
            Severity::Fail => self.findings.extend(findings),
            Severity::Warn => {
                let note = |it: Finding| {
                    format!("{}: {}; traced to no test, and `unattributed` is \"warn\"", it.guard, it.detail)
                };
                self.history.notes.extend(findings.into_iter().map(note));
            }
        }
        Ok(())
    }

    /// The changes since the last comparison that a test may have made.
    pub(super) fn compare(&mut self) -> Result<Vec<Finding>> {
        let changes = self.watch.get()?.changes();
        // A family that has only listed its tests has run the project's code too.
        let families = self.settings.iter().flat_map(|(id, setting)| {
            let granted = Means::of(&setting.wanted).despite(&self.rig.pool.refusals);
            let used = self.history.used.get(id).cloned().unwrap_or_else(|| vec![granted]);
            used.into_iter().map(|means| (&setting.wanted.policy, means))
        });
        let suspects = Suspects {
            families: families.collect(),
            has_blind_spots: self.history.has_blind_spots,
            explained: &self.history.explained,
            run_id: &self.rig.directory.id(),
        };
        let homes = self.host.homes.iter().map(|home| home.clone().into()).collect();
        let spelling = Policy { root: self.registry.root.clone().into(), homes, ..Policy::default() };
        let attribution = suspects.attribute(changes, &spelling);
        self.findings.extend(attribution.failures);
        self.history.notes.extend(attribution.notes);
        Ok(attribution.findings)
    }
}
