//! Sets families up before their first job.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Engine, FamilySetup};
use crate::base::error::Result;
use crate::confine::Enforcement;
use crate::model::FamilyId;

const MOST_WARMED_UP: usize = 8;

pub(super) type PreparedFamilies = BTreeMap<FamilyId, (Rc<FamilySetup>, Enforcement)>;

impl Engine<'_> {
    /// Finds out what the host grants the family of each job, since that decides which can run side by side.
    pub(super) fn prepare(
        &mut self,
        families: impl ExactSizeIterator<Item = FamilyId>,
    ) -> Result<PreparedFamilies> {
        let (mut prepared, at_once) =
            (PreparedFamilies::new(), self.options.jobs.min(families.len()).min(MOST_WARMED_UP));
        for id in families {
            if !prepared.contains_key(&id) {
                let setup = self.setup(id)?;
                let workers = if prepared.is_empty() && setup.family.parallel { at_once } else { 0 };
                let granted = self.start()?.dispatcher.prepare(&setup, workers)?;
                prepared.insert(id, (setup, granted));
            }
        }
        Ok(prepared)
    }
}
