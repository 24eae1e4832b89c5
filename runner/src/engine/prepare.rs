//! Gets families ready for their first job.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Engine, FamilyRuntime};
use crate::base::error::Result;
use crate::confine::Enforcement;
use crate::model::SettingsId;

/// The most workers that are started before a job needs them.
const MOST_WARMED_UP: usize = 8;

/// A family whose control has run.
pub(super) struct PreparedFamily {
    pub runtime: Rc<FamilyRuntime>,
    /// As much of what the family asks for as the host grants.
    pub granted: Enforcement,
}

pub(super) type PreparedFamilies = BTreeMap<SettingsId, PreparedFamily>;

impl Engine<'_> {
    /// Finds out what the host grants each family, since that decides which jobs can run side by side.
    ///
    /// `families` has an item for each job that is to run, in the order of the jobs.
    pub(super) fn prepare(
        &mut self,
        families: impl ExactSizeIterator<Item = SettingsId>,
    ) -> Result<PreparedFamilies> {
        let at_once = self.options.jobs.min(families.len()).min(MOST_WARMED_UP);
        let mut prepared = PreparedFamilies::new();
        for id in families {
            if prepared.contains_key(&id) {
                continue;
            }
            let runtime = self.runtime_with(&id)?;
            // Only the first family is sure to need its workers soon.
            let workers = if prepared.is_empty() && runtime.family.parallel { at_once } else { 0 };
            let granted = self.start()?.dispatcher.prepare(&runtime, workers)?;
            prepared.insert(id, PreparedFamily { runtime, granted });
        }
        Ok(prepared)
    }
}
