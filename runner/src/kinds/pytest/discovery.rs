//! Asks pytest for the tests of each file, and hands them to their families.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::command::pytest_command;
use super::exclusions::ExcludedIds;
use super::family_command::{FamilyCommand, PytestFile, WITH_CASES};
use super::keys::{PytestSettings, SYNTAX};
use super::order::OrderGroups;
use super::overridden::{self, AnswersByOverrides, FileAnswer};
use super::plugin::{CollectionOutcome, ListedFile, ListedTest, MOST_FILES_AT_ONCE};
use super::{guess, order, plugin, servers};
use crate::base::error::Result;
use crate::base::paths::resolve;
use crate::config::{Family, Pattern, Registry};
use crate::kinds::file_tests::{Granularity, file_part_test, file_test, file_test_id};
use crate::kinds::invocation::{SharedVariables, as_operand};
use crate::kinds::listing::{has_program, list_all_by_servers, prepares_for_tests};
use crate::kinds::ownership::{self, FamilyMatch};
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::kinds::{OwnershipCheck, strays};
use crate::model::{
    Action, FamilyId, FilePart, FileTests, Lister, ListingServer, OverrideId, ServedListing, ServerCommand,
    SettingsId, TestCase,
};

pub struct PytestDiscovery<'a> {
    pub registry: &'a Registry,
    /// The wanted families, and those that may take tests out of their files.
    pub members: Vec<PytestFamily<'a>>,
    /// For `--check-coverage`: the files of every family, of any kind.
    all_taken: Option<HashSet<PathBuf>>,
    /// For a whole run: the files that no family takes, though pytest's configuration names them as tests.
    lookalikes: Vec<PathBuf>,
    partly_listed: Vec<FamilyId>,
    /// Whether fork servers may do the listing.
    runs_every_file: bool,
    needs_lines: bool,
}

pub struct PytestFamily<'a> {
    pub id: FamilyId,
    pub family: &'a Family,
    pub settings: &'a PytestSettings,
    excluded: ExcludedIds<'a>,
    wanted: bool,
    pub gated_out: bool,
    /// Whether the program that starts pytest is there.
    pub installed: bool,
    reuses_process: bool,
    pub files: Vec<PathBuf>,
    pub command: Vec<OsString>,
    pub variables: SharedVariables,
    commands: Arc<FamilyCommand>,
    /// The fork server of each file that has one.
    servers: HashMap<PathBuf, Arc<ServerCommand>>,
}

/// For a member's index and a file: the file's tests, or what pytest said instead.
pub type FileListings<'a> = HashMap<(usize, &'a Path), FileAnswer>;

impl<'a> PytestDiscovery<'a> {
    pub fn new(request: &DiscoveryRequest<'a, '_>) -> Result<Self> {
        let DiscoveryRequest { registry, host, files: by_family, .. } = *request;
        let focus: Option<HashSet<&Path>> =
            request.options.focus.as_ref().map(|paths| paths.iter().map(|path| &**path).collect());
        let is_in_focus = |file: &Path| {
            focus.as_ref().is_none_or(|focus| file.ancestors().any(|path| focus.contains(path)))
        };
        let files: HashSet<&PathBuf> = request
            .wanted_of(&SYNTAX)
            .flat_map(|(id, _)| &by_family[id])
            .filter(|file| is_in_focus(file))
            .collect();
        let wanted = request.wanted_of(&SYNTAX).map(|(id, _)| id);
        let partly_listed =
            wanted.filter(|id| by_family[*id].iter().any(|file| !files.contains(file))).collect();
        let commands_of = |family, command: &[OsString], variables: &SharedVariables| {
            Arc::new(FamilyCommand::new(
                &registry.root,
                family,
                command,
                variables,
                request.options.shows_output,
            ))
        };
        let mut members = Vec::new();
        for (id, family) in registry.families_of(&SYNTAX) {
            let files: Vec<PathBuf> =
                by_family[id].iter().filter(|file| files.contains(file)).cloned().collect();
            if files.is_empty() {
                continue;
            }
            let settings = family.settings.get::<PytestSettings>();
            let gated_out = request.is_gated_out(id);
            let (command, variables) = pytest_command(&registry.root, host, family);
            let wanted = request.wanted.contains(&id);
            let installed = match has_program(registry, host, id, &command[0]) {
                Err(error) if wanted && !gated_out => return Err(error),
                found => found.unwrap_or(false),
            };
            members.push(PytestFamily {
                id,
                family,
                settings,
                excluded: ExcludedIds::of(registry, family)?,
                wanted,
                gated_out,
                installed,
                reuses_process: order::reuses_process(family) && !request.options.isolates_tests,
                files,
                commands: commands_of(family, &command, &variables),
                command,
                variables,
                servers: HashMap::new(),
            });
        }
        // A family without its pytest borrows another's, since even if it will not run it keeps its marked tests.
        let lender = members.iter().find(|member| member.installed);
        if let Some((command, variables)) =
            lender.map(|member| (member.command.clone(), member.variables.clone()))
        {
            for member in members.iter_mut().filter(|member| !member.installed) {
                member.command = command.clone();
                member.variables = variables.clone();
                member.installed = true;
                member.commands = commands_of(member.family, &command, &variables);
            }
        }
        for member in members.iter_mut().filter(|member| member.settings.forks) {
            member.servers = servers::by_file(&registry.root, &member.files, &member.commands);
        }
        let taken = || HashSet::from_iter(by_family.iter().flatten().cloned());
        let (all_taken, lookalikes) = match request.options.ownership_check {
            OwnershipCheck::Thorough => (Some(taken()), Vec::new()),
            OwnershipCheck::OfRun if !members.is_empty() => (None, guess::untaken_files(registry, &taken())?),
            _ => (None, Vec::new()),
        };
        Ok(Self {
            registry,
            members,
            all_taken,
            lookalikes,
            partly_listed,
            runs_every_file: request.options.runs_every_file,
            needs_lines: request.options.needs_lines,
        })
    }

    /// Lists each file under all the overrides that its tests have.
    fn list_files(&self, lister: &mut dyn Lister, found: &mut Discovered) -> Result<FileListings<'_>> {
        // A file is known here by its member's index and its own, which keeps the files in their order.
        let mut to_list = BTreeMap::<Vec<OverrideId>, BTreeSet<(usize, usize)>>::new();
        for (at, member) in self.members.iter().enumerate().filter(|(_, member)| member.installed) {
            for (index, file) in member.files.iter().enumerate() {
                let overrides = overridden::overrides_of(self.registry, file, None);
                to_list.entry(overrides).or_default().insert((at, index));
            }
        }
        let mut listed = BTreeMap::<(usize, usize), AnswersByOverrides>::new();
        let mut untaken = None;
        // The families' own settings come last, when all the files that need them are known, and so only once.
        while let Some((overrides, files)) = to_list.pop_last() {
            let (mut answers, not_ignored) = self.list_under(lister, &overrides, &files)?;
            if untaken.is_none() || overrides.is_empty() {
                untaken = not_ignored.or(untaken);
            }
            if self.runs_every_file && overrides.is_empty() {
                self.settle_servers(&answers);
            }
            for (at, index) in files {
                let file = self.members[at].files[index].as_path();
                let answer = answers.remove(&(at, file)).expect("each file has an answer");
                let sets = overridden::sets_to_list(self.registry, file, &answer);
                let known = listed.entry((at, index)).or_default();
                known.insert(overrides.clone(), answer);
                for set in sets.into_iter().filter(|set| !known.contains_key(set)) {
                    to_list.entry(set).or_default().insert((at, index));
                }
            }
        }
        if let Some(untaken) = untaken {
            strays::report(self.registry, "pytest", self.members[0].family.line, &untaken, found)?;
        }

        overridden::align_positions(listed.values_mut());
        let mut merged = FileListings::new();
        for ((at, index), answers) in listed {
            let member = &self.members[at];
            let file = member.files[index].as_path();
            if member.wanted && answers.values().any(Result::is_err) {
                found.with_unlisted_files.push(member.id);
            }
            let (answer, foreign) = overridden::merge(self.registry, file, answers);
            merged.insert((at, file), answer);
            if !member.wanted {
                continue;
            }
            for test in &foreign {
                let why = "it exists only under the settings of an override that does not match it";
                found.omissions.push(format!("{}: {why}", file_test_id(file, Some(&test.name))));
                found.left_out.push(member.left_out_test(file, test, why.to_owned()));
            }
        }
        Ok(merged)
    }

    /// Lists these files, by their member's index and their own. Also returns what [`Self::ask`] does.
    fn list_under(
        &self,
        lister: &mut dyn Lister,
        overrides: &[OverrideId],
        files: &BTreeSet<(usize, usize)>,
    ) -> Result<(FileListings<'_>, Option<Vec<PathBuf>>)> {
        let mut by_member = BTreeMap::<usize, Vec<&Path>>::new();
        for &(at, index) in files {
            by_member.entry(at).or_default().push(&self.members[at].files[index]);
        }
        let together: Vec<_> = by_member
            .iter()
            .flat_map(|(at, files)| files.chunks(MOST_FILES_AT_ONCE).map(move |files| (*at, files)))
            .collect();
        let mut answers = FileListings::new();
        let not_ignored = self.ask(lister, overrides, &together, &mut answers)?;
        // A file that failed is asked for alone, since one can spoil the listing of others, and mix its error in.
        let shared = together.iter().filter(|(at, files)| files.len() > 1 && !self.members[*at].gated_out);
        let each = shared.flat_map(|(at, files)| files.chunks(1).map(|file| (*at, file)));
        let alone: Vec<_> = each.filter(|(at, file)| answers[&(*at, file[0])].is_err()).collect();
        self.ask(lister, overrides, &alone, &mut answers)?;
        Ok((answers, not_ignored))
    }

    /// Has pytest list each batch of files for the member at its index, and adds to `answers`. Returns those of the
    /// lookalikes that pytest would not ignore, unless no listing came to its end.
    fn ask<'s>(
        &self,
        lister: &mut dyn Lister,
        overrides: &[OverrideId],
        batches: &[(usize, &[&'s Path])],
        answers: &mut FileListings<'s>,
    ) -> Result<Option<Vec<PathBuf>>> {
        let mut commands = Vec::new();
        for (at, files) in batches {
            commands.push(self.listing_of(&self.members[*at], overrides, files, answers.is_empty()));
        }
        let mut listings = list_all_by_servers(lister, &commands)?;
        // A wrapper around pytest may keep a server from its socket, or hold its output back.
        for (command, listing) in commands.into_iter().zip(&mut listings) {
            if command.server.is_some() && plugin::ignored_lookalikes(listing).is_none() {
                *listing = lister.list_by_servers(&[ServedListing { server: None, ..command }])?.remove(0);
            }
        }
        let mut not_ignored: Option<Vec<PathBuf>> = None;
        for ((at, files), listing) in batches.iter().zip(listings) {
            if let Some(ignored) = plugin::ignored_lookalikes(&listing) {
                not_ignored
                    .get_or_insert_with(|| self.lookalikes.clone())
                    .retain(|file| !ignored.contains(file));
            }
            let listed = plugin::listed(&listing).filter(|file| file.outcome != CollectionOutcome::Failed);
            let mut listed: HashMap<_, _> = listed.map(|file| (resolve(&file.path), file)).collect();
            // Each listing counts from 0, and its tests come after those of the listings before.
            let earlier: usize = answers.values().flatten().map(|file| file.tests.len()).sum();
            for test in listed.values_mut().flat_map(|file| &mut file.tests) {
                test.position += earlier;
            }
            let said = format!("pytest could not collect this file, and {}", plugin::complaint(&listing));
            for file in *files {
                let answer = listed.get(&resolve(&self.registry.root.join(file))).cloned();
                let is_asked_again = files.len() > 1;
                answers.insert(
                    (*at, *file),
                    answer.ok_or_else(|| if is_asked_again { String::new() } else { said.clone() }),
                );
            }
        }
        Ok(not_ignored)
    }

    /// Only the first listing of a member has all its files, as its server must. Overrides have other servers.
    fn listing_of(
        &self,
        member: &PytestFamily,
        overrides: &[OverrideId],
        files: &[&Path],
        is_first: bool,
    ) -> ServedListing {
        let will_run =
            self.runs_every_file && is_first && overrides.is_empty() && member.wanted && !member.gated_out;
        let server_of = |file: &Path| member.servers.get(file);
        let only_server = server_of(files[0]).filter(|first| {
            will_run
                && member.files.iter().all(|file| server_of(file).is_some_and(|server| server.id == first.id))
        });
        ServedListing {
            settings: SettingsId { family: member.id, overrides: overrides.to_vec() },
            plain: member.commands.list(files, &self.lookalikes, self.needs_lines),
            server: only_server.map(|command| ListingServer {
                command: Arc::clone(command),
                files: files.iter().map(|file| as_operand(file.as_os_str())).collect(),
                list_args: plugin::list_args_of_server(&self.lookalikes, self.needs_lines),
            }),
        }
    }

    /// Has every worker's server load the same files as one that did the listing.
    fn settle_servers(&self, answers: &FileListings) {
        for (at, member) in self.members.iter().enumerate() {
            let is_loadable = |file: &Path| matches!(answers.get(&(at, file)), Some(Ok(listed)) if listed.outcome != CollectionOutcome::Ignored);
            servers::load_always(&member.servers, is_loadable);
        }
    }

    /// Gives each test of a file to its family. `holders` are the indices of the members that have the file.
    fn hand_out(
        &self,
        file: &Path,
        holders: &[usize],
        answers: &FileListings,
        groups: &mut HashMap<FamilyId, OrderGroups>,
        found: &mut Discovered,
    ) -> Result<()> {
        let mut candidates: BTreeMap<&str, Vec<FamilyMatch>> = BTreeMap::new();
        let mut excluded = HashMap::new();
        let mut listed = Vec::new();
        for (member, answer) in holders.iter().map(|at| (&self.members[*at], answers.get(&(*at, file)))) {
            // Families that share a file each have a test for the whole of it, and ids must differ.
            let whole = (holders.len() > 1).then(|| format!("({})", member.family.name));
            let action = match answer {
                Some(Ok(ListedFile { outcome: CollectionOutcome::Passed, tests, filters, .. })) => {
                    for test in tests {
                        // This marks the entry as used, so it is asked of deselected tests too.
                        let exclusion = member.exclusion_of(file, test);
                        if !test.selected && member.settings.markers.is_none() {
                            continue;
                        }
                        let candidates = candidates.entry(&test.name).or_default();
                        if let Some(entry) = exclusion {
                            excluded.insert(test.name.as_str(), entry);
                        } else if test.selected
                            && candidates.iter().all(|candidate| candidate.family != member.id)
                        {
                            candidates.push(FamilyMatch { family: member.id, line: member.family.line });
                        }
                    }
                    listed.push((member, tests, whole, filters));
                    continue;
                }
                Some(Ok(ListedFile { outcome: CollectionOutcome::Ignored, .. })) => {
                    Action::Ignore("pytest's configuration ignores this file".to_owned())
                }
                Some(Err(said)) if !member.gated_out && !prepares_for_tests(member.family) => {
                    Action::Broken(said.clone())
                }
                // A module that skips itself gives its reason when it is run.
                _ => member.commands.run(file, vec![WITH_CASES.into()]),
            };
            if member.wanted {
                found.cases.push(file_part_test(member.id, file, whole.as_deref(), action));
            }
        }

        let mut owners = HashMap::new();
        for (name, candidates) in &candidates {
            let id = file_test_id(file, Some(name));
            match ownership::owner(self.registry, &id, candidates)? {
                Some(owner) => {
                    owners.insert(*name, owner);
                }
                None if listed.len() < holders.len() => {}
                None if excluded.contains_key(name) => found.omissions.push(format!("{id}: by `exclude`")),
                None => found.gaps.push(ownership::in_no_family(self.registry, &id, listed[0].0.family.line)),
            }
        }
        for (member, tests, whole, filters) in listed.into_iter().filter(|(member, ..)| member.wanted) {
            let mut seen = HashSet::new();
            let is_own = |test: &&ListedTest| owners.get(test.name.as_str()) == Some(&member.id);
            let own: Vec<&ListedTest> =
                tests.iter().filter(is_own).filter(|test| seen.insert(&test.name)).collect();
            let has_exclusions = !excluded.is_empty();
            let groups = groups.entry(member.id).or_default();
            found.cases.extend(member.tests(file, &own, whole.as_deref(), has_exclusions, groups));

            for test in tests.iter().filter(|test| !owners.contains_key(test.name.as_str())) {
                let why = match excluded.get(test.name.as_str()) {
                    Some(entry) => format!("`exclude` leaves it out ({})", self.registry.at(entry.line)),
                    None => member.why_deselected(filters),
                };
                found.left_out.push(member.left_out_test(file, test, why));
            }
        }
        Ok(())
    }
}

impl Discovery for PytestDiscovery<'_> {
    fn list(self: Box<Self>, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        let answers = self.list_files(lister, found)?;
        let without_pytest = self.members.iter().filter(|member| member.wanted && !member.installed);
        found.with_unlisted_files.extend(without_pytest.map(|member| member.id));
        found.partly_listed.extend(&self.partly_listed);

        let mut holders: BTreeMap<&Path, Vec<usize>> = BTreeMap::new();
        for (at, member) in self.members.iter().enumerate() {
            for file in &member.files {
                holders.entry(file).or_default().push(at);
            }
        }
        let mut groups = HashMap::new();
        for (file, holders) in holders {
            self.hand_out(file, &holders, &answers, &mut groups, found)?;
        }
        for case in &mut found.cases {
            if let (Some(groups), Some(order)) = (groups.get(&case.family), &mut case.order) {
                groups.settle(order);
            }
        }
        for member in self.members.iter().filter(|member| !found.with_unlisted_files.contains(&member.id)) {
            let unused = member.excluded.unused();
            found.gaps.extend(unused.map(|entry| ownership::matches_nothing(self.registry, entry)));
        }
        match &self.all_taken {
            Some(taken) => self.compare_with_pytest(lister, taken, &answers, found),
            None => Ok(()),
        }
    }
}

impl<'a> PytestFamily<'a> {
    fn exclusion_of(&self, file: &Path, test: &ListedTest) -> Option<&'a Pattern> {
        if self.excluded.is_empty() {
            None
        } else {
            self.excluded.entry_for(&file_test_id(file, Some(&test.name)))
        }
    }

    fn why_deselected(&self, filters: &str) -> String {
        let name = &self.family.name;
        match &self.settings.markers {
            Some(_) => format!("family `{name}` has `markers`, and pytest deselects it under `{filters}`"),
            None if filters.is_empty() => "a hook or a plugin of pytest's deselects it".to_owned(),
            None => format!("pytest deselects it under `{filters}`"),
        }
    }

    fn left_out_test(&self, file: &Path, test: &ListedTest, why: String) -> TestCase {
        let tests = Arc::new(PytestFile::new(&self.commands, file, &[test]));
        TestCase {
            part: Some(FilePart { tests, is_whole: false }),
            ..file_test(self.id, file, Some(&test.name), Action::Ignore(why))
        }
    }

    /// `shared_as` names the family's part of a file that others have tests in too.
    fn tests(
        &self,
        file: &Path,
        own: &[&ListedTest],
        shared_as: Option<&str>,
        has_exclusions: bool,
        groups: &mut OrderGroups,
    ) -> Vec<TestCase> {
        let tests = Arc::new(PytestFile::new(&self.commands, file, own));
        let mut test = |name, action, is_whole, listed: &[&ListedTest]| TestCase {
            order: Some(groups.order_of(file, listed, self.reuses_process)),
            part: Some(FilePart { tests: tests.clone(), is_whole }),
            server: self.servers.get(file).cloned(),
            is_group: is_whole,
            ..file_test(self.id, file, name, action)
        };
        let mut args = match self.settings.per {
            Granularity::Test => {
                return (0..own.len())
                    .map(|at| test(Some(&*own[at].name), tests.run(&[at]), false, &own[at..=at]))
                    .collect();
            }
            _ if own.is_empty() => return Vec::new(),
            _ if shared_as.is_some() || has_exclusions => own.iter().map(|test| test.selector()).collect(),
            _ => plugin::expectations(own),
        };
        args.push(WITH_CASES.into());
        vec![test(shared_as, self.commands.run(file, args), true, own)]
    }
}
