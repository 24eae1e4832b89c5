//! Finds the tests of bats families.
//!
//! The names of a file's tests come from reading its text, which can be wrong: a file may make tests as it runs. So
//! bats is asked to count them. A file is split into single tests only if the two agree, and runs whole otherwise.
//!
//! Several families may have the same file, and divide its tests by `tags`. Those families are the file's holders. The
//! first holder reports any test that none of them takes.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::{BatsCommand, BatsFile, DeclaredTest};
use super::keys::{BatsSettings, SYNTAX};
use super::names;
use super::tags::TagFilter;
use crate::base::error::{Error, Result};
use crate::base::lines::number;
use crate::config::{Family, Registry};
use crate::kinds::file_tests::{Granularity, file_part_test, file_test, file_test_id};
use crate::kinds::invocation::SharedVariables;
use crate::kinds::listing::{describe_listing, has_program, list_all_by_servers, prepares_for_tests};
use crate::kinds::ownership::{self, FamilyMatch};
use crate::kinds::source_file;
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::kinds::working_folder::WorkingFolder;
use crate::model::{Action, FamilyId, FilePart, FileTests, Lister, Listing, ServedListing, SettingsId};

/// A larger file runs as one test.
const MOST_SOURCE_BYTES: usize = 16 << 20;
/// Linux takes no argument of more than 128 KiB.
const MOST_FILTER_BYTES: usize = 100 << 10;

pub struct BatsDiscovery<'a> {
    families: Vec<BatsFamily<'a>>,
}

impl<'a> BatsDiscovery<'a> {
    pub fn new(request: &DiscoveryRequest<'a, '_>) -> Result<Self> {
        let mut holders: HashMap<&Path, Vec<FamilyId>> = HashMap::new();
        for (id, _) in request.registry.families_of(&SYNTAX) {
            for file in &request.files[id] {
                holders.entry(file).or_default().push(id);
            }
        }
        let mut families = Vec::new();
        for (id, family) in request.wanted_of(&SYNTAX) {
            families.push(BatsFamily::new(request, id, family, &holders)?);
        }
        Ok(Self { families })
    }
}

impl Discovery for BatsDiscovery<'_> {
    fn list(self: Box<Self>, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        for mut family in self.families {
            if let Some(version) = family.ask_for_version(lister)? {
                let command = Arc::make_mut(&mut family.command);
                command.can_filter = version >= (1, 2);
                command.can_retry = version >= (1, 8);
            }
            family.list(lister, found)?;
        }
        Ok(())
    }
}

struct BatsFamily<'a> {
    id: FamilyId,
    family: &'a Family,
    registry: &'a Registry,
    files: Vec<HeldFile>,
    command: Arc<BatsCommand>,
    /// False if the family is gated out or has no file, or if its `before` has yet to provide bats or its folder.
    can_ask_bats: bool,
    is_partly_listed: bool,
}

struct HeldFile {
    path: PathBuf,
    /// The families that take tests from the file, wanted or not, in the registry's order.
    holders: Vec<FamilyId>,
}

/// What is known of one file's tests.
struct FileSurvey<'a> {
    file: &'a HeldFile,
    /// The tests that the file's text declares. `None` if filters cannot be trusted to pick them one by one.
    declared: Option<Vec<DeclaredTest>>,
    /// The answer to `bats --count`, if bats was asked.
    count: Option<Listing>,
}

impl<'a> BatsFamily<'a> {
    fn new(
        request: &DiscoveryRequest<'a, '_>,
        id: FamilyId,
        family: &'a Family,
        holders: &HashMap<&Path, Vec<FamilyId>>,
    ) -> Result<Self> {
        let registry = request.registry;
        let mut words = family.settings.get::<BatsSettings>().command.clone();
        if words.is_empty() {
            words.push("bats".into());
        }
        let mut files = Vec::new();
        for path in request.files[id].iter().filter(|path| request.options.is_in_focus(path)) {
            files.push(HeldFile { path: path.clone(), holders: holders[path.as_path()].clone() });
        }
        let folder = WorkingFolder::of(request, id)?;
        let can_ask_bats = !request.is_gated_out(id)
            && !folder.is_pending
            && !files.is_empty()
            && has_program(registry, request.host, id, words[0].as_ref())?;
        let command = BatsCommand {
            folder,
            words,
            args: family.args.clone(),
            variables: SharedVariables::default(),
            can_retry: false,
            can_filter: true,
        };
        let is_partly_listed = files.len() < request.files[id].len();
        Ok(Self { id, family, registry, files, command: command.into(), can_ask_bats, is_partly_listed })
    }

    fn settings(&self, family: FamilyId) -> &'a BatsSettings {
        self.registry.families[family].settings.get()
    }

    fn tags_of(&self, family: FamilyId) -> TagFilter {
        self.settings(family).tags.clone().unwrap_or_else(TagFilter::all)
    }

    fn ask_for_version(&self, lister: &mut dyn Lister) -> Result<Option<(u64, u64)>> {
        if !self.can_ask_bats {
            return Ok(None);
        }
        let answers = lister.list(vec![(self.id, self.command.invocation(["--version".into()], None))])?;
        Ok(answers[0].stdout.split(|byte| *byte == b'\n').find_map(parse_version))
    }

    fn list(&self, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        let mut surveys = Vec::new();
        for file in &self.files {
            surveys.push(FileSurvey { file, declared: self.declared_tests(&file.path), count: None });
        }
        self.count_tests(lister, &mut surveys)?;
        if self.is_partly_listed {
            found.partly_listed.push(self.id);
        }
        if !self.can_ask_bats || surveys.iter().any(|survey| survey.failed_count().is_some()) {
            found.with_unlisted_files.push(self.id);
        }
        if self.command.has_own_filter() {
            self.check_filters(lister, &mut surveys)?;
        }
        for survey in surveys {
            self.add_file(lister, survey, found)?;
        }
        Ok(())
    }

    /// Asks bats to count the tests of each file that is split, by test or by tag. A file that runs whole needs no
    /// count, as bats then finds the tests itself.
    fn count_tests(&self, lister: &mut dyn Lister, surveys: &mut [FileSurvey]) -> Result<()> {
        if !self.can_ask_bats {
            return Ok(());
        }
        let mut asked = Vec::new();
        let mut commands = Vec::new();
        for survey in surveys {
            let is_split_by_tags = survey.file.holders.iter().any(|id| self.settings(*id).tags.is_some());
            if self.settings(self.id).per == Granularity::Test || is_split_by_tags {
                commands.push(self.count_command(survey.file, Vec::new()));
                asked.push(survey);
            }
        }
        for (survey, count) in asked.into_iter().zip(list_all_by_servers(lister, &commands)?) {
            survey.count = Some(count);
        }
        Ok(())
    }

    fn count_command(&self, file: &HeldFile, filter_args: Vec<String>) -> ServedListing {
        let mut args = vec!["--count".to_owned()];
        args.extend(filter_args);
        // A newer bats runs the file's top level to count, which may need the variables of the file's overrides.
        let overrides = self.registry.sandbox_overrides_for(&file_test_id(&file.path, None));
        let plain = self.command.invocation(args, Some(&file.path));
        ServedListing { settings: SettingsId { family: self.id, overrides }, plain, server: None }
    }

    /// Where the family has a filter of its own, a run cannot tell which filter left its test out. So bats is asked
    /// whether tripline's filters pick every test of a file. If they do not, the file runs as one test.
    fn check_filters(&self, lister: &mut dyn Lister, surveys: &mut [FileSurvey]) -> Result<()> {
        let mut asked = Vec::new();
        let mut commands = Vec::new();
        for survey in surveys.iter_mut().filter(|survey| survey.count.is_some()) {
            let filter = filter_for_all(survey.declared.as_deref().unwrap_or_default());
            if filter.len() > MOST_FILTER_BYTES {
                survey.declared = None;
            } else if !filter.is_empty() {
                commands.push(self.count_command(survey.file, vec!["--filter".to_owned(), filter]));
                asked.push(survey);
            }
        }
        for (survey, count) in asked.into_iter().zip(list_all_by_servers(lister, &commands)?) {
            if let Some(tests) = &survey.declared
                && !is_count_of(&count, tests)
            {
                survey.declared = None;
            }
        }
        Ok(())
    }

    fn add_file(&self, lister: &mut dyn Lister, survey: FileSurvey, found: &mut Discovered) -> Result<()> {
        let file = survey.file;
        if let Some(failure) = survey.failed_count()
            && !prepares_for_tests(self.family)
        {
            let action = Action::Broken(format!("bats {}", describe_listing(failure)));
            found.cases.push(file_part_test(self.id, &file.path, self.name_of_part(file).as_deref(), action));
            return Ok(());
        }
        let declared = survey.confirmed_tests();
        self.add_tests(file, declared, found)?;
        if declared.is_none() {
            tracing::debug!(file = %file.path.display(), "a bats file runs whole, as its tests cannot be told apart");
            if self.is_first_holder(file) && self.has_untaken_tests(lister, file)? {
                self.report_gap(&format!("a test of {}", file_test_id(&file.path, None)), found);
            }
        }
        Ok(())
    }

    /// Adds the family's tests of one file. `declared` is `None` if only bats can tell the file's tests apart.
    fn add_tests(
        &self,
        file: &HeldFile,
        declared: Option<&[DeclaredTest]>,
        found: &mut Discovered,
    ) -> Result<()> {
        let tags = self.tag_filter(file)?;
        let own = self.own_tests(file, declared.unwrap_or_default(), found)?;
        let takes_all_tags = tags == TagFilter::all();
        if !takes_all_tags && self.family.args.iter().any(|word| word == "--filter-tags") {
            let why = format!(
                "`--filter-tags` would add to the tests that tags give family `{}`",
                self.family.name
            );
            return Err(Error::usage(why).help("choose among them with `--family` or `-k`"));
        }
        if tags.takes_nothing() {
            return Ok(());
        }
        if let Some(declared) = declared
            && own.is_empty()
        {
            // A file without any test stays in a family that takes all of it, and is reported there.
            let is_own_empty_file = declared.is_empty() && takes_all_tags;
            if !is_own_empty_file {
                return Ok(());
            }
        }

        let tests = Arc::new(BatsFile::new(&self.command, &file.path, tags, &own));
        if self.settings(self.id).per == Granularity::Test && declared.is_some() {
            for (index, test) in own.iter().enumerate() {
                found.cases.push(file_test(self.id, &file.path, Some(&test.name), tests.run(&[index])));
            }
            return Ok(());
        }
        let may_be_empty = own.is_empty() && (!takes_all_tags || self.declares_no_test(&file.path));
        let action = tests.run_whole(may_be_empty);
        let mut whole = file_part_test(self.id, &file.path, self.name_of_part(file).as_deref(), action);
        // A selector can narrow the test to some of its cases only if one argument can hold their filters.
        if !own.is_empty() && filter_for_all(declared.unwrap_or_default()).len() <= MOST_FILTER_BYTES {
            whole.part = Some(FilePart { tests, is_whole: true });
        }
        found.cases.push(whole);
        Ok(())
    }

    /// The declared tests that belong to this family. A test that belongs to none is reported as a gap.
    fn own_tests<'t>(
        &self,
        file: &HeldFile,
        declared: &'t [DeclaredTest],
        found: &mut Discovered,
    ) -> Result<Vec<&'t DeclaredTest>> {
        let mut own = Vec::new();
        for test in declared {
            let mut takers = Vec::new();
            for &holder in &file.holders {
                if self.settings(holder).tags.as_ref().is_none_or(|filter| filter.takes(&test.tags)) {
                    takers.push(FamilyMatch { family: holder, line: self.registry.families[holder].line });
                }
            }
            let id = file_test_id(&file.path, Some(&test.name));
            match ownership::owner(self.registry, &id, &takers)? {
                Some(owner) if owner == self.id => own.push(test),
                None if self.is_first_holder(file) => self.report_gap(&id, found),
                _ => {}
            }
        }
        Ok(own)
    }

    fn is_first_holder(&self, file: &HeldFile) -> bool {
        file.holders[0] == self.id
    }

    fn report_gap(&self, test: &str, found: &mut Discovered) {
        found.gaps.push(ownership::in_no_family(self.registry, test, self.family.line));
    }

    /// Asks bats whether the holders' tags leave out any test of a file whose tests only bats can tell apart.
    fn has_untaken_tests(&self, lister: &mut dyn Lister, file: &HeldFile) -> Result<bool> {
        let mut untaken = TagFilter::all();
        for holder in &file.holders {
            // A holder without tags takes every test.
            let Some(tags) = &self.settings(*holder).tags else { return Ok(false) };
            let Some(rest) = untaken.without(tags) else { return Ok(false) };
            untaken = rest;
        }
        if !self.can_ask_bats || untaken.takes_nothing() {
            return Ok(false);
        }
        let answers = list_all_by_servers(lister, &[self.count_command(file, untaken.flags())])?;
        Ok(answers.iter().any(|count| count.exit.is_success() && !is_count_of(count, &[])))
    }

    /// Families that share a file may each have a test for the whole of it. This name keeps their ids apart.
    fn name_of_part(&self, file: &HeldFile) -> Option<String> {
        if file.holders.len() > 1 { Some(format!("({})", self.family.name)) } else { None }
    }

    /// The filter by which bats picks the family's tests of a file.
    fn tag_filter(&self, file: &HeldFile) -> Result<TagFilter> {
        let mut filter = self.tags_of(self.id);
        if !self.family.remainder {
            return Ok(filter);
        }
        for &holder in &file.holders {
            if !self.registry.families[holder].remainder {
                filter = filter.without(&self.tags_of(holder)).ok_or_else(|| self.too_many_alternatives())?;
            }
        }
        Ok(filter)
    }

    fn too_many_alternatives(&self) -> Error {
        let at = self.registry.at(self.family.line);
        let why = format!("{at}: the other families' `tags` leave `{}` too many mixes", self.family.name);
        Error::setup(why).help("give it `tags` of its own, in place of `remainder`")
    }

    /// The tests that the file's text declares, if a filter can pick each.
    fn declared_tests(&self, file: &Path) -> Option<Vec<DeclaredTest>> {
        // A project's own copy of bats may be that old.
        if !self.command.can_filter {
            return None;
        }
        let source = self.source(file)?;
        let mut tagged = names::with_tags(&source)?;
        let mut seen = HashSet::new();
        tagged.retain(|(name, _)| seen.insert(*name));
        let all_names: Vec<&str> = tagged.iter().map(|(name, _)| *name).collect();
        let mut tests = Vec::new();
        for (name, tags) in tagged {
            tests.push(DeclaredTest { name: name.into(), tags, filter: names::filter(name, &all_names)? });
        }
        Some(tests)
    }

    fn declares_no_test(&self, file: &Path) -> bool {
        let Some(source) = self.source(file) else { return false };
        names::names(&source).is_some_and(|names| names.is_empty())
    }

    /// The file's text, unless it is too large.
    fn source(&self, file: &Path) -> Option<Vec<u8>> {
        let source = source_file::start_of(&self.registry.root.join(file), MOST_SOURCE_BYTES + 1);
        if source.len() <= MOST_SOURCE_BYTES { Some(source) } else { None }
    }
}

impl FileSurvey<'_> {
    /// What bats answered, if it was asked for a count and failed.
    fn failed_count(&self) -> Option<&Listing> {
        self.count.as_ref().filter(|count| !count.exit.is_success())
    }

    /// The declared tests, unless bats was asked and did not count just as many.
    fn confirmed_tests(&self) -> Option<&[DeclaredTest]> {
        let tests = self.declared.as_deref()?;
        match &self.count {
            Some(count) if !is_count_of(count, tests) => None,
            _ => Some(tests),
        }
    }
}

/// The major and the minor version in a line like `Bats 1.11.0`.
fn parse_version(line: &[u8]) -> Option<(u64, u64)> {
    let (major, rest) = number(line.strip_prefix(b"Bats ")?)?;
    let (minor, _) = number(rest.strip_prefix(b".")?)?;
    Some((major, minor))
}

/// One value for `--filter` that picks all of these tests.
fn filter_for_all(tests: &[DeclaredTest]) -> String {
    let filters: Vec<&str> = tests.iter().map(|test| test.filter.as_str()).collect();
    filters.join("|")
}

/// Whether `bats --count` succeeded, and ended its output with the number of these tests.
fn is_count_of(count: &Listing, tests: &[DeclaredTest]) -> bool {
    count.exit.is_success()
        && String::from_utf8_lossy(&count.stdout).lines().next_back() == Some(&tests.len().to_string())
}
