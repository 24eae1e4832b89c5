//! Gives listed tests the `[[override]]` entries that match them, and finds the entries that match none.
//!
//! An entry reaches exactly the tests that it matches. Where tests would share a process, those with other variables or
//! permissions get one of their own. Where they must share one, as under `per = "file"`, the entry is refused.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::config::{Override, Registry, TestGlobs};
use crate::kinds::{BuildOptions, kind_of};
use crate::model::{Action, FamilyId, Network, OverrideId, ServerCommand, TestCase, UnmetGate, template};

/// Fills in [`TestCase::overrides`].
pub(super) fn assign(registry: &Registry, tests: &mut [TestCase]) -> Result<()> {
    if registry.overrides.is_empty() {
        return Ok(());
    }
    let mut servers = HashMap::new();
    let mut checked = BTreeSet::new();
    for test in tests.iter_mut() {
        for (id, entry) in registry.overrides.iter().enumerate() {
            if matches_whole(registry, entry, test)? {
                test.overrides.push(id);
            }
        }
        if !test.overrides.is_empty() && checked.insert(test.settings()) {
            check_settings_agree(registry, test)?;
        }
        keep_apart(registry, test, &mut servers);
    }
    for floor in tests.iter().filter(|test| registry.is_coverage_floor(test)) {
        check_floor(registry, floor, tests)?;
    }
    Ok(())
}

/// Whether the entry matches the test. It is an error if it matches only some of the test's cases.
fn matches_whole(registry: &Registry, entry: &Override, test: &TestCase) -> Result<bool> {
    let (matched, others): (Vec<_>, Vec<_>) =
        test.case_ids().into_iter().partition(|id| entry.expression.matches(id));
    match (matched.first(), others.first()) {
        (None, None) => Ok(entry.expression.matches(&test.id)),
        (Some(matched), Some(other)) => {
            let family = &registry.families[test.family];
            let why = format!("matches {matched} and not {other}, but the two run as one test");
            let setting = kind_of(family).setting_that_parts_tests(family);
            let help = format!("match all of {}, or set `{setting}` in family `{}`", test.id, family.name);
            Err(Error::setup(describe(registry, entry, &why)).help(help))
        }
        (matched, _) => Ok(matched.is_some()),
    }
}

/// Refuses what is valid by itself, but cannot take effect on top of this test's family.
fn check_settings_agree(registry: &Registry, test: &TestCase) -> Result<()> {
    let settings = registry.settings_of(&test.settings());
    let has_bad_template = template::expand(&settings.env.set, &|name| Some(name.into())).is_err();
    for entry in registry.overrides_of(test).rev() {
        let refuse = |why: &str, help: &str| {
            let why = format!("matches {}, {why}", test.id);
            Err(Error::setup(describe(registry, entry, &why)).help(help))
        };
        if settings.network == Network::Private && entry.allow.needs_outside_network() {
            let why = "whose private network reaches no outside port, host or abstract socket";
            return refuse(why, "move the test to a family without `network`");
        }
        if has_bad_template && !entry.env.set.is_empty() {
            let why = "whose values of `env.set` then name each other in a circle, or grow too long";
            return refuse(why, "spell one of them out");
        }
    }
    Ok(())
}

/// Tests share a process only if they have the same fork server, and a start only if they have the same overrides.
/// `servers` has those that were made so far, by the family's own server and the entries that set them apart.
fn keep_apart(
    registry: &Registry,
    test: &mut TestCase,
    servers: &mut HashMap<(usize, Vec<OverrideId>), Arc<ServerCommand>>,
) {
    // The runner's own workers would heed no lock.
    if registry.overrides_of(test).any(|entry| entry.lock.is_some()) {
        test.shared_start = None;
    }
    // If it hung or crashed in a shared process, the fixtures of the tests before it would never be torn down.
    if registry.quarantine_of(test).is_some()
        && let Some(order) = test.order.as_mut().filter(|order| order.reuses_process)
    {
        order.reuses_process = false;
        // It goes last, so that it does not part the tests around it from each other.
        order.position += usize::MAX / 2;
    }
    let mut of_sandbox = test.overrides.clone();
    of_sandbox.retain(|id| registry.overrides[*id].changes_sandbox());
    if let Some(shared) = &test.server
        && !of_sandbox.is_empty()
    {
        // The new server loads only the files of its own tests, so no other file's imports get what those may have.
        let new = || Arc::new(ServerCommand::new(shared.before_files.clone(), shared.after_files.clone()));
        test.server = Some(Arc::clone(servers.entry((shared.id, of_sandbox)).or_insert_with(new)));
    }
}

/// The test of a floor runs all files of its family once more, which must not go without their settings unnoticed.
fn check_floor(registry: &Registry, floor: &TestCase, tests: &[TestCase]) -> Result<()> {
    for test in tests.iter().filter(|test| test.family == floor.family) {
        for id in &test.overrides {
            let entry = &registry.overrides[*id];
            if entry.changes_attempts() && !floor.overrides.contains(id) {
                let why = format!("matches {} and not `{}`, which runs that file too", test.id, floor.id);
                let help = "add `or coverage` to `match`, which gives the settings to all files in that run";
                return Err(Error::setup(describe(registry, entry, &why)).help(help));
            }
        }
    }
    Ok(())
}

/// A message for each entry that matches none of the tests.
#[derive(Default)]
pub struct UnmatchedOverrides {
    pub faults: Vec<String>,
    /// For the entries that may be meant for a test which this machine could not list.
    pub doubts: Vec<String>,
}

/// Whether a listing of every family under these options has all the tests that the registry was written for.
pub fn are_all_listed(build: &BuildOptions) -> bool {
    !build.leaves_tests_out() && !build.changes_what_is_built()
}

/// `tests` must be all those of the project, and `unmet` the families that a gate skips.
pub fn unmatched(
    registry: &Registry,
    tests: &[TestCase],
    unmet: &BTreeMap<FamilyId, UnmetGate>,
) -> UnmatchedOverrides {
    let mut found = UnmatchedOverrides::default();
    for (id, entry) in registry.overrides.iter().enumerate() {
        if tests.iter().any(|test| test.overrides.contains(&id)) {
            continue;
        }
        if let Some(place) = unlisted_place(registry, tests, unmet) {
            let why = format!("matches no test here, where those of {place} could not be listed");
            found.doubts.push(describe(registry, entry, &why));
        } else {
            let why = "matches no test; remove it, or match an id that `tripline test --list` shows. Cases that are \
                       named only as they run (Go's subtests, TAP checks, Node's tests) cannot be matched";
            found.faults.push(describe(registry, entry, why));
        }
    }
    found
}

/// A family or a file of which another machine may list more tests.
fn unlisted_place(
    registry: &Registry,
    tests: &[TestCase],
    unmet: &BTreeMap<FamilyId, UnmetGate>,
) -> Option<String> {
    for family in unmet.keys().map(|id| &registry.families[*id]) {
        if kind_of(family).needs_tools_to_list() {
            return Some(format!("family `{}`", family.name));
        }
    }
    for test in tests {
        let family = &registry.families[test.family];
        // Such a kind gives a whole file without its cases only if it cannot name them, as when a module skips itself.
        let lists_tests_of_files =
            family.kind.test_globs == TestGlobs::OverFiles && kind_of(family).needs_tools_to_list();
        let is_unlisted_file = lists_tests_of_files && test.is_group && test.part.is_none();
        if is_unlisted_file || matches!(test.action, Action::Broken(_)) {
            return Some(test.id.to_string());
        }
    }
    None
}

fn describe(registry: &Registry, entry: &Override, what: &str) -> String {
    format!("{}: the override `{}` {what}", registry.at(entry.line), one_line(&entry.text))
}
