//! Asks each family's runner for its files, and makes a test of each that the family takes.
//!
//! A family with `tests` takes the files that those globs give it. One without takes all that no other family has.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::commands::{ListedFamily, RunnerCommand};
use super::coverage_tool::CoverageSettings;
use super::hooks::NodeListing;
use super::keys::{NodeSettings, SYNTAX};
use super::runner_line::NodeRunner;
use crate::base::error::{Error, Result};
use crate::base::paths::relative;
use crate::base::walk::files_matching;
use crate::config::{Family, Registry};
use crate::kinds::file_tests::file_test;
use crate::kinds::listing::{describe_listing, list_all, placeholder_test};
use crate::kinds::ownership::{self, FamilyMatch};
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::kinds::{OwnershipCheck, strays};
use crate::model::{Action, Exit, FamilyId, Lister, Listing, TestCase, TestId};

/// How a shell exits that finds no such program.
pub const NOT_INSTALLED: Exit = Exit::Code(127);

pub struct NodeDiscovery<'a> {
    registry: &'a Registry,
    /// The wanted families that can be listed here.
    commands: Vec<(FamilyId, RunnerCommand)>,
    gated_out: Vec<FamilyId>,
    /// For every family of the registry, the files that its `tests` give it.
    files: Vec<BTreeSet<PathBuf>>,
    may_share_starts: bool,
    applies_floors: bool,
    checks_ownership: bool,
}

impl<'a> NodeDiscovery<'a> {
    pub fn new(request: &DiscoveryRequest<'a, '_>) -> Result<Self> {
        let DiscoveryRequest { registry, host, options, .. } = *request;
        require_globs_behind_gates(registry)?;
        let mut discovery = Self {
            registry,
            commands: Vec::new(),
            gated_out: Vec::new(),
            files: Vec::new(),
            may_share_starts: !options.isolates_tests && !options.starts_files_singly,
            applies_floors: !options.may_leave_cases_out,
            checks_ownership: options.ownership_check != OwnershipCheck::Off,
        };
        for (id, family) in request.wanted_of(&SYNTAX) {
            if request.is_gated_out(id) {
                discovery.gated_out.push(id);
            } else {
                let line = &family.settings.get::<NodeSettings>().line;
                discovery.commands.push((id, RunnerCommand::new(&registry.root, host, family, line)));
            }
        }
        if !discovery.commands.is_empty() || !discovery.gated_out.is_empty() {
            discovery.files = request.files.iter().map(|files| files.iter().cloned().collect()).collect();
        }
        Ok(discovery)
    }

    fn is_given_to_another(&self, id: FamilyId, file: &Path) -> bool {
        self.files.iter().enumerate().any(|(other, files)| other != id && files.contains(file))
    }

    /// mocha's listing loads the files, so it is told those that the family has no business with.
    fn files_not_to_load(&self, id: FamilyId, command: &RunnerCommand) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        if command.runner == NodeRunner::Mocha {
            for (other, of_other) in self.files.iter().enumerate() {
                files.extend(of_other.iter().filter(|file| other != id && super::is_script(file)).cloned());
            }
            for glob in &self.registry.families[id].exclude {
                files.extend(
                    files_matching(&self.registry.root, &glob.text)?
                        .into_iter()
                        .filter(|file| super::is_script(file)),
                );
            }
        }
        Ok(files)
    }

    /// Cuts the listing down to the family's own files.
    fn keep_own_files(&self, id: FamilyId, listing: &mut NodeListing) -> Result<()> {
        let family = &self.registry.families[id];
        let excluded = strays::any_of(&family.exclude)?;
        let is_free = |file: &PathBuf| !excluded.is_match(file) && !self.is_given_to_another(id, file);
        listing.helpers.retain(is_free);
        listing.files.retain(|file| {
            if family.tests.is_empty() { is_free(file) } else { self.files[id].contains(file) }
        });
        Ok(())
    }

    /// `has_every_file` says whether the family takes all that its runner lists.
    fn add_tests(&self, id: FamilyId, listed: ListedFamily, has_every_file: bool, found: &mut Discovered) {
        let family = &self.registry.families[id];
        let settings = family.settings.get::<NodeSettings>();
        let mut tests = Vec::new();
        for file in &listed.listing.files {
            tests.push(file_test(id, file, None, listed.run_file(file)));
        }
        let has_floor = listed.listing.has_floor
            || listed.command.has_floor_of_node()
            || CoverageSettings::read(&self.registry.root, &settings.line.coverage_tool).may_set_floor();
        if has_floor && self.applies_floors {
            let action = if has_every_file {
                listed.run_floor()
            } else {
                Action::Ignore(
                    "the floor is meant for all of the runner's files, and the family has only some".into(),
                )
            };
            tests.push(TestCase::new(TestId::whole(format!("{} coverage", family.name)), id, action));
        }
        if self.may_share_starts && settings.reuses_process && can_share_a_start(family) {
            let listed = Arc::new(listed);
            for test in &mut tests {
                test.shared_start = Some(listed.clone());
            }
        }
        found.cases.extend(tests);
    }

    /// Its runner may be missing, so the files that its globs name stand for its tests. They only skip.
    fn add_gated_out(&self, id: FamilyId, found: &mut Discovered) {
        let placeholder = placeholder_test(self.registry, id, &Error::setup("a gate is not met"));
        if self.files[id].is_empty() {
            return found.cases.push(placeholder);
        }
        found
            .cases
            .extend(self.files[id].iter().map(|file| file_test(id, file, None, placeholder.action.clone())));
    }

    /// Reports the files that a runner has listed and that no family runs.
    fn report_strays(&self, listed: BTreeSet<PathBuf>, line: usize, found: &mut Discovered) -> Result<()> {
        let taken: BTreeSet<&PathBuf> = found.cases.iter().filter_map(|case| case.file.as_ref()).collect();
        found.untaken.retain(|test| !test.path().is_some_and(|path| taken.contains(path)));
        let is_of_other_kind = |file: &PathBuf| {
            let mut families = self.registry.families.iter().zip(&self.files);
            families.any(|(family, files)| *family.kind != SYNTAX && files.contains(file))
        };
        let strays = Vec::from_iter(
            listed.into_iter().filter(|file| !taken.contains(file) && !is_of_other_kind(file)),
        );
        strays::report(self.registry, SYNTAX.name, line, &strays, found)
    }
}

impl Discovery for NodeDiscovery<'_> {
    fn list(mut self: Box<Self>, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        let registry = self.registry;
        for id in &self.gated_out {
            self.add_gated_out(*id, found);
        }
        let commands = std::mem::take(&mut self.commands);
        let mut listings = Vec::new();
        for (id, command) in &commands {
            listings.push((*id, command.listing(&self.files_not_to_load(*id, command)?)));
        }
        let first_line = commands.first().map(|(id, _)| registry.families[*id].line);
        let mut all_listed = BTreeSet::new();
        let mut owners = HashMap::<PathBuf, FamilyMatch>::new();
        for ((id, command), answer) in commands.into_iter().zip(list_all(lister, listings)?) {
            let mut listing = match read_listing(command.runner, &answer, &registry.root) {
                Ok(listing) => listing,
                Err(error) => {
                    found.cases.push(placeholder_test(registry, id, &error));
                    found.with_unlisted_files.push(id);
                    continue;
                }
            };
            all_listed.extend(listing.files.iter().cloned());
            let listed_files = listing.files.len();
            self.keep_own_files(id, &mut listing)?;
            let has_every_file = listing.files.len() == listed_files;
            let own = FamilyMatch { family: id, line: registry.families[id].line };
            for file in &listing.files {
                if let Some(other) = owners.insert(file.clone(), own) {
                    let error = ownership::in_two_families(registry, &file.to_string_lossy(), other, own);
                    return Err(error.help("give one of them `tests`, and the other takes the rest"));
                }
            }
            if !listing.files.is_empty() {
                self.add_tests(id, ListedFamily { command, listing }, has_every_file, found);
            } else if !found.unmatched_families.contains(&id) {
                found.unmatched_families.push(id);
            }
        }
        match first_line {
            Some(line) if self.checks_ownership => self.report_strays(all_listed, line, found),
            _ => Ok(()),
        }
    }
}

/// A gated family is not always listed, so only its globs can keep its files out of another family.
fn require_globs_behind_gates(registry: &Registry) -> Result<()> {
    let mut without_globs = Vec::from_iter(registry.families_of(&SYNTAX).map(|(_, family)| family));
    without_globs.retain(|family| family.tests.is_empty());
    let has_company = without_globs.len() > 1;
    match without_globs.iter().find(|family| has_company && !family.portable) {
        Some(Family { name, line, .. }) => {
            let why = format!(
                "{}: another Node family may find the files of `{name}`, which is gated",
                registry.at(*line)
            );
            Err(Error::setup(why).help("name them, as in tests = [\"e2e/**\"]"))
        }
        None => Ok(()),
    }
}

/// The listing, with sorted paths from the registry. One without a file is an error, as it is to the runner.
pub fn read_listing(runner: NodeRunner, answer: &Listing, root: &Path) -> Result<NodeListing> {
    let Some(mut listing) = NodeListing::read(runner, &String::from_utf8_lossy(&answer.stdout)) else {
        let error = Error::setup(format!("{runner} did not list its files: it {}", describe_listing(answer)));
        return Err(if answer.exit == NOT_INSTALLED {
            error.help("install the project's packages")
        } else {
            error
        });
    };
    for files in [&mut listing.files, &mut listing.helpers, &mut listing.without_tests] {
        *files = BTreeSet::from_iter(files.iter().map(|file| relative(file, root))).into_iter().collect();
    }
    if listing.files.is_empty() {
        return Err(Error::setup(format!("{runner} finds no test file")));
    }
    Ok(listing)
}

pub fn can_share_a_start(family: &Family) -> bool {
    // The runner's own workers would heed neither of these.
    let limits_overlap = family.jobs.is_some() || !family.locks.is_empty();
    let runner = family.settings.get::<NodeSettings>().line.runner;
    runner != NodeRunner::Node && !family.keeps_tests_apart() && !limits_overlap
}
