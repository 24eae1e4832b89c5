//! Builds the tests of the Cargo families, and then has them listed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::keys::SYNTAX;
use super::selection::CargoSelection;
use super::suite::CargoSuite;
use super::{compile, listing, plan};
use crate::base::error::{Error, Result};
use crate::base::text::suggest;
use crate::config::Registry;
use crate::kinds::kind_of;
use crate::kinds::listing::placeholder_test;
use crate::kinds::options::RunIgnored;
use crate::kinds::ownership::matches_nothing;
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::model::{FamilyId, Lister, TestCase};
use crate::policy::environment::FamilyEnvironment;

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
        })
    }
}

impl Discovery for CargoDiscovery<'_> {
    fn build(&mut self, request: &DiscoveryRequest) -> Result<Vec<PathBuf>> {
        let DiscoveryRequest { registry, host, wanted, options, .. } = *request;
        let mut directories = Vec::new();
        let mut packages = Vec::new();
        for plan in plan::plans(&self.selections, wanted, options) {
            let families: Vec<FamilyId> = plan.wanted.iter().map(|selection| selection.id).collect();
            match compile::compile(registry, host, &plan) {
                Ok(compiled) => {
                    directories.extend(compiled.directories);
                    packages.extend(compiled.packages);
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
        }
        Ok(directories)
    }

    fn list(mut self: Box<Self>, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        found.cases.append(&mut self.unbuilt);
        listing::list(&self, lister, found)?;
        // Only the globs of a family that was built are checked, since nothing is known of the others.
        let built = |id| self.builds.iter().any(|build| build.families.contains(&id));
        for selection in self.selections.iter().filter(|selection| built(selection.id)) {
            found.gaps.extend(selection.unused().map(|glob| matches_nothing(self.registry, glob)));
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
