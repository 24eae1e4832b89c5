//! For `enter --install`: the files that are read first when somebody starts a kind's tests by hand.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{KINDS, files};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, Registry};

/// What sort of lines a file needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EntryPoint {
    /// A shell script, or a helper that scripts source.
    Shell,
    Python,
    CargoConfig,
}

#[derive(Default)]
pub struct EntryPlan {
    /// Each path is relative to the registry. The file need not exist.
    pub points: BTreeMap<PathBuf, EntryPoint>,
    /// The ways to start tests that no line can catch, in words for the user.
    pub uncovered: Vec<String>,
}

impl EntryPlan {
    pub(super) fn leave_out(&mut self, family: &Family, why: &str) {
        self.uncovered.push(format!("family `{}`: {why}", family.name));
    }
}

pub fn entry_plan(registry: &Registry, host: &Host) -> Result<EntryPlan> {
    let files = files::find(registry)?.by_family;
    let mut plan = EntryPlan::default();
    for kind in KINDS {
        kind.add_entry_points(registry, host, &files, &mut plan)?;
    }
    Ok(plan)
}
