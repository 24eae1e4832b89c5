//! Says whether tripline may write a file on behalf of a family's tests.
//!
//! The project's code names such a file, and tripline has the caller's rights. So it may write only where the tests
//! themselves could.

use std::path::{Component, Path};

use super::Engine;
use crate::base::error::Result;
use crate::model::{FamilyId, Zone};
use crate::policy::ownership::FileOwnership;
use crate::policy::{Access, Decision};

impl Engine<'_> {
    /// The zone that keeps the family's tests from replacing this file, or `None` if they may. The path must have its
    /// links resolved, and a job must have run, since the guards then know whose each file is.
    pub fn zone_that_guards(&mut self, family: FamilyId, path: &Path) -> Result<Option<Zone>> {
        let runtime = self.runtime_of(family)?;
        let policy = runtime.policy();
        // The policy compares names, which `..` could lead astray.
        if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            return Ok(Some(Zone::Elsewhere));
        }
        if path.starts_with(&policy.run_directory) {
            return Ok(Some(Zone::OtherSandboxes));
        }
        if policy.secret_at(path).is_some() {
            return Ok(Some(Zone::Protected));
        }
        if policy.live_session_at(path).is_some() {
            return Ok(Some(Zone::LiveSocket));
        }
        let ownership = FileOwnership::of(policy);
        Ok(match policy.decide_write(path, |top| ownership.status(path, top)) {
            Decision::Granted(grant) if matches!(grant.access, Access::Write | Access::WriteScratch) => None,
            Decision::Granted(_) => Some(policy.zone(path)),
            Decision::Refused(zone) => Some(zone),
        })
    }

    /// From now on, no comparison holds a change of this file against the tests.
    pub fn account_for(&mut self, file: &Path) -> Result<()> {
        self.start()?.dispatcher.accounted.add(file);
        Ok(())
    }
}
