//! Helpers for the kinds that list their tests by running a tool.

use std::ffi::OsStr;

use super::working_folder;
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::config::{Family, Registry};
use crate::model::{Action, FamilyId, Invocation, Lister, Listing, ServedListing, TestCase, TestId};
use crate::policy::environment::FamilyEnvironment;

/// Runs the list commands. With no commands the lister is not called, since it would start a worker for
/// nothing.
pub fn list_all(lister: &mut dyn Lister, commands: Vec<(FamilyId, Invocation)>) -> Result<Vec<Listing>> {
    if commands.is_empty() { Ok(Vec::new()) } else { lister.list(commands) }
}

/// Like [`list_all`], for commands that have settings of their own or a server.
pub fn list_all_by_servers(lister: &mut dyn Lister, commands: &[ServedListing]) -> Result<Vec<Listing>> {
    if commands.is_empty() { Ok(Vec::new()) } else { lister.list_by_servers(commands) }
}

/// Whether the family has `setup`, `before` or labs. A list command runs without those, so a file that cannot
/// be listed may still run as a test.
pub fn prepares_for_tests(family: &Family) -> bool {
    family.setup.is_some() || family.before.is_some() || !family.labs.is_empty()
}

/// Describes how a list command ended, followed by the end of its output.
pub fn describe_listing(listing: &Listing) -> String {
    const MAX_BYTES: usize = 16 << 10;
    let stdout = String::from_utf8_lossy(&listing.stdout[listing.stdout.len().saturating_sub(MAX_BYTES)..]);
    format!("{}\n{stdout}{}", listing.exit, listing.stderr).trim_end().to_owned()
}

/// Whether the family's tests can find `program`. It is an error if they cannot, unless the family's `before` is still
/// to run and may provide it.
pub fn has_program(registry: &Registry, host: &Host, id: FamilyId, program: &OsStr) -> Result<bool> {
    let family = &registry.families[id];
    let folder = working_folder(&registry.root, family);
    if FamilyEnvironment::new(host, family).which(program, &folder).is_some() {
        return Ok(true);
    }
    if family.before.is_some() && family.before_output.get().is_none() {
        return Ok(false);
    }
    let at = registry.at(family.line);
    let program = program.display();
    Err(Error::setup(format!("{at}: family `{}` needs `{program}`, which is not installed", family.name))
        .help(format!(
            "install it, name another with `command`, or skip the family with requires = [\"{program}\"]"
        )))
}

/// A failing test that takes the place of all the tests of a family that could not be built or listed.
pub fn placeholder_test(registry: &Registry, family: FamilyId, error: &Error) -> TestCase {
    let id = TestId::whole(&registry.families[family].name);
    TestCase::new(id, family, Action::Broken(error.to_string()))
}
