//! Asks pytest for the tests of each file, and hands them to their families.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::collection::{OwnCollection, PytestStart};
use super::command::pytest_command;
use super::family_command::{FamilyCommand, PytestFile, WITH_CASES};
use super::keys::{PytestSettings, SYNTAX};
use super::order::OrderGroups;
use super::plugin::{CollectionOutcome, ListedFile, ListedTest, MOST_FILES_AT_ONCE};
use super::{guess, order, plugin, servers};
use crate::base::error::Result;
use crate::base::paths::resolve;
use crate::config::{Family, Registry};
use crate::kinds::file_tests::{Granularity, file_part_test, file_test, file_test_id};
use crate::kinds::invocation::{SharedVariables, as_operand};
use crate::kinds::listing::{has_program, prepares_for_tests};
use crate::kinds::ownership::{self, FamilyMatch};
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::kinds::{OwnershipCheck, strays};
use crate::model::{
    Action, Exit, FamilyId, FilePart, FileTests, Lister, ListingServer, ServedListing, ServerCommand,
    TestCase,
};

pub struct PytestDiscovery<'a> {
    registry: &'a Registry,
    /// The wanted families, and those that may take tests out of their files.
    members: Vec<PytestFamily<'a>>,
    /// For `--check-coverage`: the files of every family, of any kind.
    all_taken: Option<HashSet<PathBuf>>,
    /// For a whole run: the files that no family takes, though pytest's configuration names them as tests.
    lookalikes: Vec<PathBuf>,
    partly_listed: Vec<FamilyId>,
    /// Whether fork servers may do the listing.
    runs_every_file: bool,
}

struct PytestFamily<'a> {
    id: FamilyId,
    family: &'a Family,
    settings: &'a PytestSettings,
    wanted: bool,
    gated_out: bool,
    /// Whether the program that starts pytest is there.
    installed: bool,
    reuses_process: bool,
    files: Vec<PathBuf>,
    command: Vec<OsString>,
    variables: SharedVariables,
    commands: Arc<FamilyCommand>,
    /// The fork server of each file that has one.
    servers: HashMap<PathBuf, Arc<ServerCommand>>,
}

/// For a member's index and a file: the file's tests, or what pytest said instead.
type FileListings<'a> = HashMap<(usize, &'a Path), Result<ListedFile, String>>;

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
        })
    }

    /// Has pytest list each batch of files for the member at its index, and adds to `answers`. Returns those of the
    /// lookalikes that pytest would not ignore, unless no listing came to its end.
    fn ask<'s>(
        &self,
        lister: &mut dyn Lister,
        batches: &[(usize, &'s [PathBuf])],
        answers: &mut FileListings<'s>,
    ) -> Result<Option<Vec<PathBuf>>> {
        let commands = Vec::from_iter(
            batches.iter().map(|(at, files)| self.listing_of(&self.members[*at], files, answers.is_empty())),
        );
        let mut listings =
            if commands.is_empty() { Vec::new() } else { lister.list_by_servers(&commands)? };
        // A wrapper around pytest may keep a server from its socket, or hold its output back.
        for (command, listing) in commands.into_iter().zip(&mut listings) {
            if command.server.is_some() && plugin::ignored_lookalikes(listing).is_none() {
                *listing = lister.list(vec![(command.family, command.plain)])?.remove(0);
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
                    (*at, file),
                    answer.ok_or_else(|| if is_asked_again { String::new() } else { said.clone() }),
                );
            }
        }
        Ok(not_ignored)
    }

    /// Only the first listing of a member has all its files, as its server must.
    fn listing_of(&self, member: &PytestFamily, files: &[PathBuf], is_first: bool) -> ServedListing {
        let will_run = self.runs_every_file && is_first && member.wanted && !member.gated_out;
        let server_of = |file| member.servers.get(file);
        let only_server = server_of(&files[0]).filter(|first| {
            will_run
                && member.files.iter().all(|file| server_of(file).is_some_and(|server| server.id == first.id))
        });
        ServedListing {
            family: member.id,
            plain: member.commands.list(files, &self.lookalikes),
            server: only_server.map(|command| ListingServer {
                command: Arc::clone(command),
                files: files.iter().map(|file| as_operand(file.as_os_str())).collect(),
                list_args: plugin::list_args_of_server(&self.lookalikes),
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
        let mut listed = Vec::new();
        for (member, answer) in holders.iter().map(|at| (&self.members[*at], answers.get(&(*at, file)))) {
            // Families that share a file each have a test for the whole of it, and ids must differ.
            let whole = (holders.len() > 1).then(|| format!("({})", member.family.name));
            let action = match answer {
                Some(Ok(ListedFile { outcome: CollectionOutcome::Passed, tests, .. })) => {
                    for test in tests.iter().filter(|test| test.selected || member.settings.markers.is_some())
                    {
                        let candidates = candidates.entry(&test.name).or_default();
                        if test.selected && candidates.iter().all(|candidate| candidate.family != member.id) {
                            candidates.push(FamilyMatch { family: member.id, line: member.family.line });
                        }
                    }
                    listed.push((member, tests, whole));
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
                None => found.gaps.push(ownership::in_no_family(self.registry, &id, listed[0].0.family.line)),
            }
        }
        for (member, tests, whole) in listed.into_iter().filter(|(member, ..)| member.wanted) {
            let mut seen = HashSet::new();
            let is_own = |test: &&ListedTest| owners.get(test.name.as_str()) == Some(&member.id);
            let own: Vec<&ListedTest> =
                tests.iter().filter(is_own).filter(|test| seen.insert(&test.name)).collect();
            found.cases.extend(member.tests(
                file,
                &own,
                whole.as_deref(),
                groups.entry(member.id).or_default(),
            ));
        }
        Ok(())
    }

    /// Finds the tests that pytest collects by itself, and that the registry's globs or `args` drop.
    fn compare_with_pytest(
        &self,
        lister: &mut dyn Lister,
        taken: &HashSet<PathBuf>,
        answers: &FileListings,
        found: &mut Discovered,
    ) -> Result<()> {
        let Some(first) = self.members.first() else { return Ok(()) };
        let line = first.family.line;
        let collection = match self.own_collection(lister)? {
            Ok(collection) => collection,
            Err(Some(exit)) => {
                found.gaps.push(format!(
                    "{}: pytest cannot collect the project, so tests may be missing: it {exit}, and \
                     `tripline exec -- pytest --collect-only` shows why",
                    self.registry.at(line)
                ));
                return Ok(());
            }
            Err(None) => {
                found
                    .omissions
                    .push("the comparison with what pytest collects: it cannot collect here".to_owned());
                return Ok(());
            }
        };
        for (path, file) in &collection.files {
            let mut listed = Vec::new();
            for (at, member) in self.members.iter().enumerate() {
                let answer = answers.get(&(at, path.as_path())).and_then(|answer| answer.as_ref().ok());
                let answer = answer.filter(|file| file.outcome == CollectionOutcome::Passed);
                listed.extend(answer.map(|file| (member, file)));
            }
            let Some((holder, _)) = listed.first() else { continue };
            let tests =
                || listed.iter().flat_map(|(member, file)| file.tests.iter().map(move |test| (member, test)));
            // What `markers` leave out has been looked at.
            let kept = tests().filter(|(member, test)| test.selected || member.settings.markers.is_some());
            let kept: HashSet<&str> = kept.flat_map(|(_, test)| [&test.name, test.function()]).collect();
            let known: HashSet<&String> = tests().map(|(_, test)| &test.name).collect();
            // A case's name may differ between processes. Its function's does not.
            let dropped = file.selected().filter(|test| {
                !kept.contains(if known.contains(&test.name) { test.name.as_str() } else { test.function() })
            });
            found.gaps.extend(dropped.map(|test| {
                let id = file_test_id(path, Some(&test.name));
                ownership::in_no_family(self.registry, &id, holder.family.line)
            }));
        }
        found.omissions.extend(strays::omission(&collection.outside, "outside the project"));
        let others: Vec<PathBuf> =
            collection.files_with_results().filter(|file| !taken.contains(*file)).cloned().collect();
        strays::report(self.registry, "pytest", line, &others, found)
    }

    /// The first collection that works, with a family's `args` only if none does without. Otherwise how pytest ended
    /// for a family that has no excuse, such as an unmet gate.
    fn own_collection(&self, lister: &mut dyn Lister) -> Result<Result<OwnCollection, Option<Exit>>> {
        let mut members: Vec<_> = self.members.iter().filter(|member| member.installed).collect();
        let is_excused = |member: &PytestFamily| member.gated_out || prepares_for_tests(member.family);
        members.sort_by_key(|member| is_excused(member));
        let plain = members.iter().map(|member| (member, &[][..]));
        let mut tried = HashSet::new();
        let mut exit = None;
        for (member, args) in plain.chain(members.iter().map(|member| (member, &member.family.args[..]))) {
            if !tried.insert((&member.command, &member.family.env.set, args)) {
                continue;
            }
            let PytestFamily { id, command, variables, .. } = member;
            let pytest = PytestStart { family: *id, root: &self.registry.root, command, variables };
            match pytest.collect(lister, args.iter().map(Into::into))? {
                Ok(collection) => return Ok(Ok(collection)),
                Err(listing) if exit.is_none() && !is_excused(member) => exit = Some(listing.exit),
                Err(_) => {}
            }
        }
        Ok(Err(exit))
    }
}

impl Discovery for PytestDiscovery<'_> {
    fn list(self: Box<Self>, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        let mut answers = FileListings::new();
        let installed = self.members.iter().enumerate().filter(|(_, member)| member.installed);
        let together: Vec<_> = installed
            .flat_map(|(at, member)| member.files.chunks(MOST_FILES_AT_ONCE).map(move |files| (at, files)))
            .collect();
        if let Some(untaken) = self.ask(lister, &together, &mut answers)? {
            strays::report(self.registry, "pytest", self.members[0].family.line, &untaken, found)?;
        }
        // A file that failed is asked for alone, since one can spoil the listing of others, and mix its error in.
        let shared = together.iter().filter(|(at, files)| files.len() > 1 && !self.members[*at].gated_out);
        let each = shared.flat_map(|(at, files)| files.chunks(1).map(|file| (*at, file)));
        let alone: Vec<_> = each.filter(|(at, file)| answers[&(*at, file[0].as_path())].is_err()).collect();
        self.ask(lister, &alone, &mut answers)?;
        if self.runs_every_file {
            self.settle_servers(&answers);
        }
        let unlisted =
            answers.iter().filter(|(_, answer)| answer.is_err()).map(|((at, _), _)| &self.members[*at]);
        found.with_unlisted_files.extend(unlisted.filter(|member| member.wanted).map(|member| member.id));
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
        match &self.all_taken {
            Some(taken) => self.compare_with_pytest(lister, taken, &answers, found),
            None => Ok(()),
        }
    }
}

impl PytestFamily<'_> {
    /// `shared_as` names the family's part of a file that others have tests in too.
    fn tests(
        &self,
        file: &Path,
        own: &[&ListedTest],
        shared_as: Option<&str>,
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
            _ if shared_as.is_some() => own.iter().map(|test| test.selector()).collect(),
            _ => plugin::expectations(own),
        };
        args.push(WITH_CASES.into());
        vec![test(shared_as, self.commands.run(file, args), true, own)]
    }
}
