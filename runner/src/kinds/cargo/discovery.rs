//! Builds the tests of the Cargo families, and then has them listed.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use super::keys::SYNTAX;
use super::selection::CargoSelection;
use super::suite::CargoSuite;
use super::{compile, listing, plan, targets, turns};
use crate::base::error::{Error, Result};
use crate::base::text::suggest;
use crate::config::Registry;
use crate::kinds::kind_of;
use crate::kinds::listing::placeholder_test;
use crate::kinds::options::{OwnershipCheck, RunIgnored};
use crate::kinds::ownership::{UntakenTest, matches_nothing};
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::model::{FamilyId, Lister, TestCase};
use crate::policy::environment::FamilyEnvironment;
use crate::sys::signals;

pub struct CargoDiscovery<'a> {
    pub registry: &'a Registry,
    /// The selection of every Cargo family, wanted or not, since any of them may claim a test.
    pub selections: Vec<CargoSelection<'a>>,
    /// The environment of each Cargo family's tests.
    pub environments: BTreeMap<FamilyId, FamilyEnvironment>,
    pub builds: Vec<SharedBuild>,
    pub run_ignored: Option<RunIgnored>,
    pub gated_out: Vec<FamilyId>,
    /// A placeholder test for each family that could not be built and has an unmet gate, which excuses that.
    unbuilt: Vec<TestCase>,
    /// The wanted families whose workspace has targets that no family takes, and that do not build.
    with_unbuilt_targets: Vec<FamilyId>,
    turn: Option<File>,
}

/// What was built for the wanted families that agree on manifest, features and profile.
pub struct SharedBuild {
    pub families: Vec<FamilyId>,
    pub suites: Vec<CargoSuite>,
}

impl<'a> CargoDiscovery<'a> {
    pub fn new(request: &DiscoveryRequest<'a, '_>) -> Result<Self> {
        let registry = request.registry;
        let mut selections = Vec::new();
        let mut environments = BTreeMap::new();
        for (id, family) in registry.families_of(&SYNTAX) {
            selections.push(CargoSelection::new(registry, id)?);
            environments.insert(id, FamilyEnvironment::new(request.host, family));
        }
        Ok(Self {
            registry,
            selections,
            environments,
            builds: Vec::new(),
            run_ignored: request.options.run_ignored,
            gated_out: request.options.gated_out.clone(),
            unbuilt: Vec::new(),
            with_unbuilt_targets: Vec::new(),
            turn: None,
        })
    }
}

impl Discovery for CargoDiscovery<'_> {
    fn build(&mut self, request: &DiscoveryRequest) -> Result<Vec<PathBuf>> {
        let DiscoveryRequest { registry, host, wanted, options, .. } = *request;
        let mut directories = Vec::new();
        let mut packages = Vec::new();
        let mut known_targets = Vec::new();
        let plans = plan::plans(&self.selections, wanted, options);
        if !plans.is_empty() {
            self.turn = turns::wait_for_turn(host, &registry.root, options)?;
        }
        for mut plan in plans {
            let families: Vec<FamilyId> = plan.wanted.iter().map(|selection| selection.id).collect();
            let mut compiled = compile::compile(registry, host, &plan);
            if compiled.is_err()
                && options.ownership_check == OwnershipCheck::OfRun
                && plan.drop_untaken_targets()
            {
                // The tests that have a family still run.
                signals::check()?;
                compiled = compile::compile(registry, host, &plan);
                if compiled.is_ok() {
                    self.with_unbuilt_targets.push(families[0]);
                }
            }
            match compiled {
                Ok(compiled) => {
                    directories.extend(compiled.directories);
                    packages.extend(compiled.packages);
                    known_targets.extend(compiled.targets);
                    self.builds.push(SharedBuild { families, suites: compiled.suites });
                }
                Err(error) if families.iter().all(|id| options.gated_out.contains(id)) => {
                    tracing::debug!(?families, "an unmet gate excuses a failed Cargo build");
                    self.unbuilt.extend(families.iter().map(|id| placeholder_test(registry, *id, &error)));
                }
                Err(error) => return Err(error),
            }
        }
        if !self.builds.is_empty() {
            refuse_unknown_packages(request, &packages)?;
            targets::refuse_unknown(&options.targets, &known_targets)?;
            // A family that was not built may have the target.
            if self.builds.iter().map(|build| build.families.len()).sum::<usize>() == self.selections.len() {
                targets::refuse_unbuilt(&options.targets, &self.builds)?;
            }
        }
        Ok(directories)
    }

    fn list(mut self: Box<Self>, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        found.cases.append(&mut self.unbuilt);
        found.locks.extend(self.turn.take());
        for &family in &self.with_unbuilt_targets {
            found.untaken.push(UntakenTest::built(
                "the target that Cargo could not build above",
                self.registry,
                family,
            ));
        }
        listing::list(&self, lister, found)?;
        // Only the globs of a family that was built are checked, since nothing is known of the others.
        let built = |id| self.builds.iter().any(|build| build.families.contains(&id));
        for selection in self.selections.iter().filter(|selection| built(selection.id)) {
            found.gaps.extend(selection.unused().map(|glob| matches_nothing(self.registry, glob)));
            if selection.has_key_that_matches_nothing() {
                found.unmatched_families.push(selection.id);
            }
        }
        Ok(())
    }
}

/// Fails if `-p` names something that is none of Cargo's `packages`, and cannot be a package of another wanted kind.
fn refuse_unknown_packages(request: &DiscoveryRequest, packages: &[String]) -> Result<()> {
    let families = &request.registry.families;
    for name in &request.options.packages {
        let is_known = packages.contains(name)
            || request.wanted.iter().any(|id| kind_of(&families[*id]).may_have_package(name));
        if !is_known {
            let help = suggest(name, packages.iter().map(String::as_str), "packages");
            return Err(Error::usage(format!("there is no package `{name}`")).help(help));
        }
    }
    Ok(())
}
