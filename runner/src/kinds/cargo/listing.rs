//! Asks each suite for its tests, and gives each test to its family.
//!
//! A suite is asked twice, in a sandbox: for all its tests, and for the ignored ones. A [`SuiteListing`] collects
//! both answers, and then makes a `TestCase` of each name that a wanted family owns.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;

use super::discovery::{CargoDiscovery, SharedBuild};
use super::harness::RustHarness;
use super::keys::CargoSettings;
use super::selection::CargoSelection;
use super::suite::CargoSuite;
use super::{libtest, rustdoc};
use crate::base::error::{Error, ErrorClass, Result};
use crate::kinds::file_tests::id_part;
use crate::kinds::invocation::{SharedVariables, invocation};
use crate::kinds::listing::{describe_listing, list_all, placeholder_test};
use crate::kinds::options::RunIgnored;
use crate::kinds::ownership::{FamilyMatch, UntakenTest};
use crate::kinds::{Discovered, ownership};
use crate::model::{Action, FamilyId, Invocation, Lister, Listing, TestCase, TestId};

/// One list command.
struct ListRequest {
    /// The suite's place among the listings.
    suite_index: usize,
    only_ignored: bool,
}

/// The tests whose owner is built with other settings than the suite that listed them, and may not have them. Each id
/// comes with the family that listed it.
type TestsOfOtherBuilds = BTreeMap<String, FamilyId>;

pub fn list(cargo: &CargoDiscovery, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
    let mut of_other_builds = TestsOfOtherBuilds::new();
    let mut excused_families = HashSet::new();
    for listing in list_suites(cargo, lister)? {
        let Some(error) = listing.failure else {
            listing.add_tests(cargo, found, &mut of_other_builds)?;
            continue;
        };
        if !cargo.gated_out.contains(&listing.family) {
            return Err(error);
        }
        if excused_families.insert(listing.family) {
            found.cases.push(placeholder_test(cargo.registry, listing.family, &error));
        }
    }

    if !of_other_builds.is_empty() {
        let taken: HashSet<&str> = found.cases.iter().map(|case| case.id.as_str()).collect();
        for (id, family) in &of_other_builds {
            if !taken.contains(id.as_str()) {
                found.untaken.push(UntakenTest::built(id, cargo.registry, *family));
            }
        }
    }
    Ok(())
}

fn list_suites<'a>(cargo: &'a CargoDiscovery<'a>, lister: &mut dyn Lister) -> Result<Vec<SuiteListing<'a>>> {
    let mut listings = Vec::new();
    for build in &cargo.builds {
        for suite in &build.suites {
            listings.push(SuiteListing::new(cargo, build, suite));
        }
    }

    let mut requests = Vec::new();
    for (suite_index, listing) in listings.iter().enumerate() {
        requests.push(ListRequest { suite_index, only_ignored: false });
        if listing.suite.harness != RustHarness::Custom {
            requests.push(ListRequest { suite_index, only_ignored: true });
        }
    }
    ask(cargo, lister, &mut listings, &requests)?;

    // A custom harness may ignore its arguments and run its tests, so it is asked again only if it answered.
    let mut requests = Vec::new();
    for (suite_index, listing) in listings.iter().enumerate() {
        if listing.suite.harness == RustHarness::Custom && !listing.tests.is_empty() {
            requests.push(ListRequest { suite_index, only_ignored: true });
        }
    }
    ask(cargo, lister, &mut listings, &requests)?;
    Ok(listings)
}

/// Runs the requests side by side, and adds each answer to its suite's listing.
fn ask(
    cargo: &CargoDiscovery,
    lister: &mut dyn Lister,
    listings: &mut [SuiteListing],
    requests: &[ListRequest],
) -> Result<()> {
    let mut commands = Vec::new();
    for request in requests {
        let SuiteListing { suite, family, .. } = listings[request.suite_index];
        let variables = suite.variables.for_family(&cargo.environments[&family]);
        commands.push((family, command(suite, libtest::list_args(request.only_ignored), &variables)));
    }
    for (request, answer) in requests.iter().zip(list_all(lister, commands)?) {
        listings[request.suite_index].add_answer(&answer, request.only_ignored);
    }
    Ok(())
}

/// The command that starts a suite with these arguments for its harness.
fn command(
    suite: &CargoSuite,
    args: impl IntoIterator<Item = OsString>,
    variables: &SharedVariables,
) -> Invocation {
    let mut words = suite.words.clone();
    match suite.harness {
        RustHarness::Rustdoc => words.extend(rustdoc::harness_args(args)),
        _ => words.extend(args),
    }
    invocation(words, &suite.cwd, variables)
}

/// What one suite has said of its tests.
struct SuiteListing<'a> {
    build: &'a SharedBuild,
    suite: &'a CargoSuite,
    /// The selections of the families that take the suite, wanted or not.
    selections: Vec<&'a CargoSelection<'a>>,
    /// The family in whose sandbox the suite is listed.
    family: FamilyId,
    /// Each test's name, and whether the test is ignored.
    tests: BTreeMap<String, bool>,
    failure: Option<Error>,
}

impl<'a> SuiteListing<'a> {
    fn new(cargo: &'a CargoDiscovery<'a>, build: &'a SharedBuild, suite: &'a CargoSuite) -> Self {
        let selections: Vec<_> =
            cargo.selections.iter().filter(|selection| selection.takes(&suite.identity)).collect();
        let wanted = selections.iter().map(|selection| selection.id).filter(|id| build.families.contains(id));
        // A family whose gates are met comes first, as the suite may need its tools to start.
        let family = wanted.min_by_key(|id| cargo.gated_out.contains(id)).unwrap_or(build.families[0]);
        Self { build, suite, selections, family, tests: BTreeMap::new(), failure: None }
    }

    fn add_answer(&mut self, answer: &Listing, are_ignored: bool) {
        if answer.exit.is_success() {
            let stdout = String::from_utf8_lossy(&answer.stdout);
            self.tests.extend(libtest::listed(&stdout).map(|name| (name.to_owned(), are_ignored)));
            return;
        }
        let class = match self.suite.harness {
            // A custom harness need not be able to list.
            RustHarness::Custom => return,
            RustHarness::Rustdoc => ErrorClass::Build,
            RustHarness::Standard | RustHarness::Whole => ErrorClass::Setup,
        };
        let message =
            format!("cannot list the tests of {}: it {}", self.suite.identity.id, describe_listing(answer));
        self.failure = Some(Error::new(class, message));
    }

    /// Adds each test that a family of this build owns to `found`, and a gap for each test that no family owns.
    fn add_tests(
        mut self,
        cargo: &CargoDiscovery,
        found: &mut Discovered,
        of_other_builds: &mut TestsOfOtherBuilds,
    ) -> Result<()> {
        let registry = cargo.registry;
        let suite = self.suite;
        let line = registry.families[self.family].line;
        let mut harness = suite.harness;
        if harness == RustHarness::Custom && self.tests.is_empty() {
            tracing::debug!(
                suite = suite.identity.id,
                "a custom harness listed nothing, so it runs as one test"
            );
            harness = RustHarness::Whole;
            self.tests.insert(libtest::WHOLE_TEST_NAME.to_owned(), false);
        }

        let mut variables_by_family: HashMap<FamilyId, SharedVariables> = HashMap::new();
        for (name, &is_ignored) in &self.tests {
            let id = TestId::within(&suite.identity.id, " ", &id_part(name));
            let candidates: Vec<FamilyMatch> =
                self.selections.iter().filter_map(|selection| selection.matches(&id)).collect();
            let Some(owner) = ownership::owner(registry, &id, &candidates)? else {
                if cargo.selections.iter().any(|selection| selection.leaves_out(&suite.identity)) {
                    continue;
                }
                if self.selections.iter().any(|selection| selection.excludes(&id)) {
                    found.gaps.push(ownership::in_no_family(registry, &id, line));
                } else {
                    found.untaken.push(UntakenTest::built(&id, registry, self.family));
                }
                continue;
            };
            if !self.build.families.contains(&owner) {
                if cargo.builds.iter().any(|build| build.families.contains(&owner)) {
                    of_other_builds.insert(id.to_string(), self.family);
                }
                continue;
            }

            let family = &registry.families[owner];
            let run_ignored = [cargo.run_ignored, libtest::run_ignored(&family.args)];
            // An `ignore` block in documentation never runs, since it is seldom meant to compile.
            let runs_ignored = harness != RustHarness::Rustdoc
                && (family.settings.get::<CargoSettings>().run_ignored || run_ignored != [None, None]);
            if run_ignored.contains(&Some(RunIgnored::Only)) && !(is_ignored && runs_ignored) {
                continue;
            }
            let action = if is_ignored && !runs_ignored {
                Action::Ignore("ignored".to_owned())
            } else {
                let variables = variables_by_family
                    .entry(owner)
                    .or_insert_with(|| suite.variables.for_family(&cargo.environments[&owner]));
                self.run_action(harness, name, is_ignored, &family.args, variables)
            };
            found.cases.push(TestCase {
                file: suite.file.clone(),
                package: Some(suite.identity.package.clone()),
                ..TestCase::new(id, owner, action)
            });
        }
        Ok(())
    }

    /// How to run one test of the suite.
    fn run_action(
        &self,
        harness: RustHarness,
        name: &str,
        is_ignored: bool,
        family_args: &[String],
        variables: &SharedVariables,
    ) -> Action {
        let own_args = match harness {
            RustHarness::Whole => Vec::new(),
            RustHarness::Standard | RustHarness::Custom => libtest::run_args(name, is_ignored, family_args),
            RustHarness::Rustdoc => rustdoc::filter(name, self.tests.keys().map(String::as_str)),
        };
        let passed_on = family_args.iter().filter(|word| libtest::is_passed_on(harness, word));
        let args = own_args.into_iter().chain(passed_on.map(OsString::from));
        let format = if libtest::prints_name(harness, name, family_args) {
            harness.format_naming(name)
        } else {
            harness.format()
        };
        Action::Run(command(self.suite, args, variables), format)
    }
}
