//! Asks each suite for its tests, and hands them to their families.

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
use crate::kinds::listing::{list_all, placeholder_test, what_it_said};
use crate::kinds::options::RunIgnored;
use crate::kinds::ownership::FamilyMatch;
use crate::kinds::{Discovered, ownership};
use crate::model::{Action, FamilyId, Invocation, Lister, Listing, TestCase, TestId};

pub fn list(cargo: &CargoDiscovery, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
    let suites = cargo.builds.iter().flat_map(|build| build.suites.iter().map(move |suite| (build, suite)));
    let mut asked: Vec<SuiteListing> =
        suites.map(|(build, suite)| SuiteListing::new(cargo, build, suite)).collect();

    // A custom harness may take no notice of its arguments and run, so it is asked again only if it answered.
    let is_custom = |asked: &SuiteListing| asked.suite.harness == RustHarness::Custom;
    let both = |(at, asked): (usize, &SuiteListing)| {
        [(at, false)].into_iter().chain((!is_custom(asked)).then_some((at, true)))
    };
    let questions = asked.iter().enumerate().flat_map(both).collect();
    ask(cargo, lister, &mut asked, questions)?;
    let again = (0..asked.len()).filter(|at| is_custom(&asked[*at]) && !asked[*at].tests.is_empty());
    let questions = again.map(|at| (at, true)).collect();
    ask(cargo, lister, &mut asked, questions)?;

    let mut elsewhere = BTreeMap::new();
    let mut excused = Vec::new();
    for asked in asked {
        match &asked.failure {
            None => asked.hand_out(cargo, found, &mut elsewhere)?,
            Some(error) if cargo.gated_out.contains(&asked.family) => {
                if !excused.contains(&asked.family) {
                    excused.push(asked.family);
                    found.cases.push(placeholder_test(cargo.registry, asked.family, error));
                }
            }
            Some(error) => return Err(error.clone()),
        }
    }
    if !elsewhere.is_empty() {
        let taken: HashSet<&str> = found.cases.iter().map(|case| case.id.as_str()).collect();
        let lost = elsewhere.iter().filter(|(id, _)| !taken.contains(id.as_str()));
        found.gaps.extend(lost.map(|(id, line)| ownership::in_no_family(cargo.registry, id, *line)));
    }
    Ok(())
}

/// Each question is a suite's place in `asked`, and whether it is for the ignored tests.
fn ask(
    cargo: &CargoDiscovery,
    lister: &mut dyn Lister,
    asked: &mut [SuiteListing],
    questions: Vec<(usize, bool)>,
) -> Result<()> {
    let commands = questions.iter().map(|&(at, ignored)| {
        let SuiteListing { suite, family, .. } = asked[at];
        let variables = suite.variables.for_family(&cargo.environments[&family]);
        (family, command(suite, libtest::list_args(ignored), &variables))
    });
    let answers = list_all(lister, commands.collect())?;
    for ((at, ignored), answer) in questions.into_iter().zip(answers) {
        asked[at].note(&answer, ignored);
    }
    Ok(())
}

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

struct SuiteListing<'a> {
    build: &'a SharedBuild,
    suite: &'a CargoSuite,
    /// The families that take the suite, wanted or not.
    takers: Vec<&'a CargoSelection<'a>>,
    /// In whose sandbox it is listed.
    family: FamilyId,
    /// Each name, and whether it is ignored.
    tests: BTreeMap<String, bool>,
    failure: Option<Error>,
}

impl<'a> SuiteListing<'a> {
    fn new(cargo: &'a CargoDiscovery<'a>, build: &'a SharedBuild, suite: &'a CargoSuite) -> Self {
        let takers: Vec<_> =
            cargo.selections.iter().filter(|selection| selection.takes(&suite.identity)).collect();
        let wanted = takers.iter().map(|taker| taker.id).filter(|id| build.families.contains(id));
        let family = wanted.min_by_key(|id| cargo.gated_out.contains(id)).unwrap_or(build.families[0]);
        Self { build, suite, takers, family, tests: BTreeMap::new(), failure: None }
    }

    fn note(&mut self, answer: &Listing, ignored: bool) {
        if answer.exit.is_success() {
            let stdout = String::from_utf8_lossy(&answer.stdout);
            self.tests.extend(libtest::listed(&stdout).map(|name| (name.to_owned(), ignored)));
        } else if self.suite.harness != RustHarness::Custom {
            let class = if self.suite.harness == RustHarness::Rustdoc {
                ErrorClass::Build
            } else {
                ErrorClass::Setup
            };
            let message =
                format!("cannot list the tests of {}: it {}", self.suite.identity.id, what_it_said(answer));
            self.failure = Some(Error::new(class, message));
        }
    }

    /// `elsewhere` gets the tests whose family is built with other settings, under which they may not exist.
    fn hand_out(
        mut self,
        cargo: &CargoDiscovery,
        found: &mut Discovered,
        elsewhere: &mut BTreeMap<String, usize>,
    ) -> Result<()> {
        let (registry, suite) = (cargo.registry, self.suite);
        let mut harness = suite.harness;
        if harness == RustHarness::Custom && self.tests.is_empty() {
            harness = RustHarness::Whole;
            self.tests.insert(libtest::WHOLE.to_owned(), false);
        }
        let mut variables: HashMap<FamilyId, SharedVariables> = HashMap::new();
        for (name, &ignored) in &self.tests {
            let id = TestId::within(&suite.identity.id, " ", &id_part(name));
            let candidates: Vec<FamilyMatch> =
                self.takers.iter().filter_map(|taker| taker.matches(&id)).collect();
            let line = registry.families[self.family].line;
            let Some(owner) = ownership::owner(registry, &id, &candidates)? else {
                if !cargo.selections.iter().any(|selection| selection.leaves_out(&suite.identity)) {
                    found.gaps.push(ownership::in_no_family(registry, &id, line));
                }
                continue;
            };
            if !self.build.families.contains(&owner) {
                elsewhere.extend(
                    cargo
                        .builds
                        .iter()
                        .any(|build| build.families.contains(&owner))
                        .then_some((id.to_string(), line)),
                );
                continue;
            }
            // An `ignore` block in documentation never runs, since it is seldom meant to compile.
            let family = &registry.families[owner];
            let runs_ignored = harness != RustHarness::Rustdoc
                && (family.settings.get::<CargoSettings>().run_ignored || cargo.run_ignored.is_some());
            if cargo.run_ignored == Some(RunIgnored::Only) && !(ignored && runs_ignored) {
                continue;
            }
            let action = if ignored && !runs_ignored {
                Action::Ignore("ignored".to_owned())
            } else {
                let args = match harness {
                    RustHarness::Whole => Vec::new(),
                    RustHarness::Standard | RustHarness::Custom => {
                        libtest::run_args(name, ignored, &family.args).collect()
                    }
                    RustHarness::Rustdoc => rustdoc::filter(name, self.tests.keys().map(String::as_str)),
                };
                let variables = variables
                    .entry(owner)
                    .or_insert_with(|| suite.variables.for_family(&cargo.environments[&owner]));
                let args = args.into_iter().chain(family.args.iter().map(OsString::from));
                let format = if libtest::prints_name(harness, name, &family.args) {
                    harness.format_naming(name)
                } else {
                    harness.format()
                };
                Action::Run(command(suite, args, variables), format)
            };
            let package = Some(suite.identity.package.clone());
            found.cases.push(TestCase {
                file: suite.file.clone(),
                package,
                ..TestCase::new(id, owner, action)
            });
        }
        Ok(())
    }
}
