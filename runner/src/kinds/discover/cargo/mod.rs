//! Cargo families: built with the caller's environment, then listed in sandboxes.

mod compile;
mod doctests;
mod listing;
mod plan;
mod selection;
mod suite;
mod variables;
mod workspace;

use std::path::{Path, PathBuf};

use selection::Selection;
use suite::Suite;

use super::RunIgnored;
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::config::{Kind, Registry};
use crate::kinds::{BuildOptions, Discovered};
use crate::model::{Action, FamilyId, Lister, TestCase};

pub struct Cargo<'a> {
    registry: &'a Registry,
    /// Of every Cargo family, wanted or not: any of them may claim a test.
    selections: Vec<Selection<'a>>,
    builds: Vec<Build>,
    run_ignored: Option<RunIgnored>,
    gated_out: Vec<FamilyId>,
    /// One test for each family that could not be built, which its unmet gate excuses.
    unbuilt: Vec<TestCase>,
    pub directories: Vec<PathBuf>,
}

/// What was built for the wanted families that agree on manifest, features and profile.
struct Build {
    families: Vec<FamilyId>,
    suites: Vec<Suite>,
}

impl<'a> Cargo<'a> {
    pub fn build(
        registry: &'a Registry,
        host: &Host,
        wanted: &[FamilyId],
        options: &BuildOptions,
    ) -> Result<Self> {
        let ids = (0..registry.families.len()).filter(|id| registry.families[*id].kind == Kind::Cargo);
        let selections = ids.map(|id| Selection::new(registry, id)).collect::<Result<Vec<_>>>()?;
        let (mut builds, mut unbuilt, mut directories) = (Vec::new(), Vec::new(), Vec::new());
        let mut packages = Vec::new();
        for plan in plan::plans(&selections, wanted, options) {
            let families: Vec<FamilyId> = plan.wanted.iter().map(|selection| selection.id).collect();
            match compile::compile(registry, host, &plan) {
                Ok(compiled) => {
                    directories.extend(compiled.directories);
                    packages.extend(compiled.packages);
                    builds.push(Build { families, suites: compiled.suites });
                }
                Err(error) if families.iter().all(|id| options.gated_out.contains(id)) => {
                    unbuilt.extend(families.iter().map(|id| stand_in(registry, *id, &error)));
                }
                Err(error) => return Err(error),
            }
        }
        let unknown = options.packages.iter().find(|name| !packages.contains(name));
        if let Some(name) = unknown.filter(|_| !builds.is_empty()) {
            let help = crate::base::text::suggest(name, packages.iter().map(String::as_str), "packages");
            return Err(Error::usage(format!("there is no package `{name}`")).help(help));
        }
        let (run_ignored, gated_out) = (options.run_ignored, options.gated_out.clone());
        Ok(Self { registry, selections, builds, run_ignored, gated_out, unbuilt, directories })
    }

    pub fn list(mut self, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        found.cases.append(&mut self.unbuilt);
        listing::list(&self, lister, found)?;
        // Of a family that was not built, nothing is known.
        let built = |id| self.builds.iter().any(|build| build.families.contains(&id));
        for selection in self.selections.iter().filter(|selection| built(selection.id)) {
            found.gaps.extend(
                selection.unused().map(|glob| super::membership::matches_nothing(self.registry, glob)),
            );
        }
        Ok(())
    }
}

/// The packages of the workspace in `folder`, without their dependencies.
pub fn metadata(host: &Host, folder: &Path) -> Result<cargo_metadata::Metadata> {
    workspace::Driver::new(host, folder, &BuildOptions::default())?.metadata()
}

fn stand_in(registry: &Registry, family: FamilyId, error: &Error) -> TestCase {
    let id = crate::model::TestId::whole(&registry.families[family].name);
    TestCase { id, family, file: None, package: None, action: Action::Broken(error.to_string()) }
}
