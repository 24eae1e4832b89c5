//! Finds and builds the tests of the Go families.
//!
//! None of the project's code runs for this, so all the work is done in the build phase. The list phase only hands
//! over what was found.
//!
//! The tests are read from the `main` that `go` generates, since `-test.list` would run `TestMain`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::assignment::assign;
use super::flags::BuildFlags;
use super::keys::SYNTAX;
use super::packages::GoPackage;
use super::programs::TestPrograms;
use super::selection::{GoSelection, PackagePattern};
use super::shared_build::GoBuild;
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::paths::resolve;
use crate::base::text::suggest;
use crate::config::Registry;
use crate::kinds::OwnershipCheck;
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::listing::placeholder_test;
use crate::kinds::strays::omission;
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::model::{FamilyId, Lister};

pub struct GoDiscovery<'a> {
    /// The selection of each family in a module that has a wanted family, since any of them may claim a test.
    selections: Vec<GoSelection<'a>>,
    found: Discovered,
}

impl<'a> GoDiscovery<'a> {
    pub fn new(request: &DiscoveryRequest<'a, '_>) -> Result<Self> {
        let is_any_wanted = request.wanted_of(&SYNTAX).next().is_some();
        let mut selections = if is_any_wanted { GoSelection::all_of(request.registry)? } else { Vec::new() };
        let wanted = selections.iter().filter(|selection| request.wanted.contains(&selection.id));
        let modules: BTreeSet<PathBuf> = wanted.map(|selection| selection.folder.clone()).collect();
        selections.retain(|selection| modules.contains(&selection.folder));
        Ok(Self { selections, found: Discovered::default() })
    }
}

impl Discovery for GoDiscovery<'_> {
    fn build(&mut self, request: &DiscoveryRequest) -> Result<Vec<PathBuf>> {
        let found = &mut self.found;
        let builds = list_builds(request, &self.selections, found)?;
        let chosen = ChosenPackages::new(request, &builds)?;
        let mut unbuilt = Vec::from_iter(&self.selections);
        unbuilt.retain(|selection| {
            !builds.iter().flat_map(|build| &build.selections).any(|built| built.id == selection.id)
        });
        for build in &builds {
            build.refuse_tags_of_gated_families(request, &self.selections)?;
            let assigned = assign(request, build, &builds, &unbuilt, |package| chosen.contains(package))?;
            found.gaps.extend(assigned.gaps);
            found.untaken.extend(assigned.untaken);
            let programs = TestPrograms::new(&build.go, &build.environment);
            match programs.update(&build.listing, &assigned.packages) {
                Ok(linked) if assigned.unlisted.is_empty() => {
                    for mut owned in assigned.owned {
                        if let Some(program) = linked.by_import_path.get(&*owned.import_path) {
                            owned.command.program = program.clone();
                        }
                        found.cases.extend(owned.to_tests());
                    }
                    found.locks.push(linked.lock);
                }
                Ok(_) => {
                    let packages = assigned.unlisted.join(", ");
                    let why = format!("`go list` names no tests for {packages}, though it builds");
                    return Err(Error::new(ErrorClass::Build, why));
                }
                Err(error) => excuse_if_gated_out(request, &build.selections, error, found)?,
            }
            found.gaps.extend(build.unused_patterns(request));
            found.unmatched_families.extend(build.unmatched_families(request));
        }
        if request.options.ownership_check == OwnershipCheck::Thorough && !builds.is_empty() {
            found.omissions.extend(unbuilt_files(request.registry, &builds)?);
            report_empty_families(request, found);
        }
        Ok(builds.into_iter().map(|build| build.environment.gocache).collect())
    }

    fn list(mut self: Box<Self>, _: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        found.cases.append(&mut self.found.cases);
        found.untaken.append(&mut self.found.untaken);
        found.unmatched_families.append(&mut self.found.unmatched_families);
        found.locks.append(&mut self.found.locks);
        found.gaps.append(&mut self.found.gaps);
        found.omissions.append(&mut self.found.omissions);
        Ok(())
    }
}

/// Groups the families by module and build flags, and asks `go` about each group.
fn list_builds<'a>(
    request: &'a DiscoveryRequest,
    selections: &'a [GoSelection<'a>],
    found: &mut Discovered,
) -> Result<Vec<GoBuild<'a>>> {
    let mut groups: BTreeMap<(&Path, &BuildFlags), Vec<&GoSelection>> = BTreeMap::new();
    for selection in selections {
        groups.entry((&selection.folder, &selection.flags.build)).or_default().push(selection);
    }
    let mut builds = Vec::new();
    for group in groups.into_values() {
        match GoBuild::list(request, group.clone()) {
            Ok(build) => builds.push(build),
            Err(error) => excuse_if_gated_out(request, &group, error, found)?,
        }
    }
    Ok(builds)
}

/// Passes on the error of a build, unless each of its wanted families has an unmet gate, which may be the cause. Each
/// of those then gets a placeholder test.
fn excuse_if_gated_out(
    request: &DiscoveryRequest,
    selections: &[&GoSelection],
    error: Error,
    found: &mut Discovered,
) -> Result<()> {
    let families: Vec<FamilyId> =
        selections.iter().map(|selection| selection.id).filter(|id| request.wanted.contains(id)).collect();
    if !families.iter().all(|id| request.is_gated_out(*id)) {
        return Err(error);
    }
    tracing::debug!(?families, "a failed Go build is excused");
    for id in families {
        found.cases.push(placeholder_test(request.registry, id, &error));
    }
    Ok(())
}

/// The packages that `-p` lets through, which are all of them if the flag is not given.
struct ChosenPackages {
    patterns: Vec<PackagePattern>,
    /// The caller's directory, from which a pattern such as `./pane` starts.
    cwd: PathBuf,
}

impl ChosenPackages {
    /// Fails if a pattern looks like one of Go's, and matches no package.
    fn new(request: &DiscoveryRequest, builds: &[GoBuild]) -> Result<Self> {
        let typed = &request.options.packages;
        let cwd = resolve(&request.host.cwd);
        let patterns: Vec<_> = typed.iter().map(|text| PackagePattern::new(text)).collect::<Result<_>>()?;
        let packages: Vec<&GoPackage> = builds.iter().flat_map(|build| build.listing.packages()).collect();
        for (text, pattern) in typed.iter().zip(&patterns) {
            let is_meant_for_go = !builds.is_empty() && text.contains(['/', '.']);
            if is_meant_for_go && !packages.iter().any(|package| pattern.matches(package, &cwd)) {
                let help =
                    suggest(text, packages.iter().map(|package| package.import_path.as_str()), "packages");
                return Err(Error::usage(format!("there is no package `{text}`")).help(help));
            }
        }
        Ok(Self { patterns, cwd })
    }

    fn contains(&self, package: &GoPackage) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| pattern.matches(package, &self.cwd))
    }
}

/// A note that names the project's `_test.go` files which are in no build, if there are any.
fn unbuilt_files(registry: &Registry, builds: &[GoBuild]) -> Result<Option<String>> {
    let mut built = BTreeSet::new();
    for package in builds.iter().flat_map(|build| build.listing.packages()) {
        built.extend(package.test_files().map(|name| resolve(&package.dir).join(name)));
    }
    let (mut files, _) = own_and_foreign(&registry.root, "**/*_test.go")?;
    files.retain(|file| !built.contains(&resolve(&registry.root).join(file)));
    Ok(omission(&files, "for another system, or for build tags or a module that no family has"))
}

fn report_empty_families(request: &DiscoveryRequest, found: &mut Discovered) {
    for (id, family) in request.wanted_of(&SYNTAX) {
        if !found.cases.iter().any(|case| case.family == id) {
            let at = request.registry.at(family.line);
            found.gaps.push(format!("{at}: family `{}` gets no test", family.name));
        }
    }
}
