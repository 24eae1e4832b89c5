//! What the kinds share that ask a tool for their tests.

use std::ffi::OsStr;

use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::config::{Family, Registry};
use crate::model::{Action, FamilyId, Invocation, Lister, Listing, TestCase, TestId};
use crate::policy::environment::FamilyEnvironment;

/// Passes on no empty list, for which the lister would start a worker.
pub fn list_all(lister: &mut dyn Lister, commands: Vec<(FamilyId, Invocation)>) -> Result<Vec<Listing>> {
    if commands.is_empty() { Ok(Vec::new()) } else { lister.list(commands) }
}

/// Whether a test may get more than a list command does, so that a file that cannot be listed may still run.
pub fn is_prepared(family: &Family) -> bool {
    family.setup.is_some() || family.before.is_some() || !family.labs.is_empty()
}

/// How a list command ended, and the end of its output.
pub fn what_it_said(listing: &Listing) -> String {
    const MOST_BYTES: usize = 16 << 10;
    let stdout = String::from_utf8_lossy(&listing.stdout[listing.stdout.len().saturating_sub(MOST_BYTES)..]);
    format!("{}\n{stdout}{}", listing.exit, listing.stderr).trim_end().to_owned()
}

pub fn require_program(registry: &Registry, host: &Host, id: FamilyId, program: &OsStr) -> Result<()> {
    let family = &registry.families[id];
    if FamilyEnvironment::new(host, family).which(program, &registry.root).is_some() {
        return Ok(());
    }
    let (at, program) = (registry.at(family.line), program.display());
    Err(Error::setup(format!("{at}: family `{}` needs `{program}`, which is not installed", family.name))
        .help(format!(
            "install it, name another with `command`, or skip the family with requires = [\"{program}\"]"
        )))
}

/// One test in place of those of a family that could not be built or listed.
pub fn stand_in(registry: &Registry, family: FamilyId, error: &Error) -> TestCase {
    let id = TestId::whole(&registry.families[family].name);
    TestCase::new(id, family, Action::Broken(error.to_string()))
}
