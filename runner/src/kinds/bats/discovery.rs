//! Finds the tests of bats families.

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
use crate::kinds::file_tests::{Granularity, file_test, file_test_id};
use crate::kinds::invocation::SharedVariables;
use crate::kinds::listing::{is_prepared, list_all, require_program, what_it_said};
use crate::kinds::ownership::{self, FamilyMatch};
use crate::kinds::source_file;
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::model::{Action, FamilyId, FilePart, FileTests, Lister, Listing, TestCase};

/// A larger file runs as one test.
const MOST_SOURCE_BYTES: usize = 16 << 20;
/// Linux takes no argument of more than 128 KiB.
const MOST_FILTER_BYTES: usize = 100 << 10;

pub struct BatsDiscovery<'a>(Vec<BatsFamily<'a>>);

impl<'a> BatsDiscovery<'a> {
    pub fn new(request: &DiscoveryRequest<'a, '_>) -> Result<Self> {
        let mut holders: HashMap<&Path, Vec<FamilyId>> = HashMap::new();
        for (id, _) in request.registry.families_of(&SYNTAX) {
            request.files[id].iter().for_each(|file| holders.entry(file).or_default().push(id));
        }
        let families =
            request.wanted_of(&SYNTAX).map(|(id, family)| BatsFamily::new(request, id, family, &holders));
        families.collect::<Result<_>>().map(Self)
    }
}

impl Discovery for BatsDiscovery<'_> {
    fn list(self: Box<Self>, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        for mut family in self.0 {
            Arc::make_mut(&mut family.command).can_retry = family.ask_whether_it_can_retry(lister)?;
            family.list(lister, found)?;
        }
        Ok(())
    }
}

struct BatsFamily<'a> {
    id: FamilyId,
    family: &'a Family,
    registry: &'a Registry,
    /// Each with the families that take tests from it, wanted or not.
    files: Vec<(PathBuf, Vec<FamilyId>)>,
    command: Arc<BatsCommand>,
    is_gated_out: bool,
}

impl<'a> BatsFamily<'a> {
    fn new(
        request: &DiscoveryRequest<'a, '_>,
        id: FamilyId,
        family: &'a Family,
        holders: &HashMap<&Path, Vec<FamilyId>>,
    ) -> Result<Self> {
        let mut words = family.settings.get::<BatsSettings>().command.clone();
        if words.is_empty() {
            words.push("bats".into());
        }
        let files =
            Vec::from_iter(request.files[id].iter().map(|file| (file.clone(), holders[&**file].clone())));
        let (registry, is_gated_out) = (request.registry, request.is_gated_out(id));
        if !is_gated_out && !files.is_empty() {
            require_program(registry, request.host, id, words[0].as_ref())?;
        }
        let (root, args) = (registry.root.clone(), family.args.clone());
        let command =
            BatsCommand { root, words, args, variables: SharedVariables::default(), can_retry: false };
        Ok(Self { id, family, registry, files, command: command.into(), is_gated_out })
    }

    fn settings(&self, family: FamilyId) -> &'a BatsSettings {
        self.registry.families[family].settings.get()
    }

    fn ask_whether_it_can_retry(&self, lister: &mut dyn Lister) -> Result<bool> {
        if self.is_gated_out || self.files.is_empty() {
            return Ok(false);
        }
        let answers = lister.list(vec![(self.id, self.command.invocation(["--version".into()], None))])?;
        let version = |line: &[u8]| {
            let (major, rest) = number(line.strip_prefix(b"Bats ")?)?;
            Some((major, number(rest.strip_prefix(b".")?)?.0))
        };
        Ok(answers[0].stdout.split(|byte| *byte == b'\n').find_map(version) >= Some((1, 8)))
    }

    fn list(&self, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        let mut declared: Vec<_> = self.files.iter().map(|(file, _)| self.declared(file)).collect();
        // bats is asked for a count, which shows whether reading the file found every test. It cannot list names. A
        // file that runs whole needs none, as bats then finds the tests itself.
        let is_split = |holders: &[FamilyId]| {
            self.settings(self.id).per == Granularity::Test
                || holders.iter().any(|id| self.settings(*id).tags.is_some())
        };
        let asked = Vec::from_iter(
            (0..self.files.len()).filter(|at| !self.is_gated_out && is_split(&self.files[*at].1)),
        );
        let commands = asked
            .iter()
            .map(|at| (self.id, self.command.invocation(["--count".into()], Some(&self.files[*at].0))));
        let mut counts =
            HashMap::<_, _>::from_iter(asked.iter().copied().zip(list_all(lister, commands.collect())?));
        found
            .with_unlisted_files
            .extend(counts.values().any(|count| !count.exit.is_success()).then_some(self.id));
        self.forget_blind_filters(lister, &asked, &mut declared)?;
        for (at, ((file, holders), declared)) in self.files.iter().zip(declared).enumerate() {
            match counts.remove(&at) {
                Some(refusal) if !refusal.exit.is_success() && !is_prepared(self.family) => {
                    let action = Action::Broken(format!("bats {}", what_it_said(&refusal)));
                    found.cases.push(file_test(self.id, file, self.name_of_part(holders).as_deref(), action));
                }
                count => {
                    let declared =
                        declared.filter(|tests| count.is_none_or(|count| is_count_of(&count, tests)));
                    self.add_tests(file, holders, declared.as_deref(), found)?;
                    if declared.is_none()
                        && holders[0] == self.id
                        && self.has_untaken_tests(lister, file, holders)?
                    {
                        let test = format!("a test of {}", file_test_id(file, None));
                        found.gaps.push(ownership::in_no_family(self.registry, &test, self.family.line));
                    }
                }
            }
        }
        Ok(())
    }

    /// Where the family has a filter of its own, a run cannot tell which filter left its test out. So bats is asked
    /// whether tripline's pick every test of a file, and if not, the file runs as one test.
    fn forget_blind_filters(
        &self,
        lister: &mut dyn Lister,
        files: &[usize],
        declared: &mut [Option<Vec<DeclaredTest>>],
    ) -> Result<()> {
        let (mut asked, mut commands) = (Vec::new(), Vec::new());
        for at in if self.command.has_own_filter() { files } else { &[] } {
            let any = any_of(declared[*at].as_deref().unwrap_or_default());
            if any.len() > MOST_FILTER_BYTES {
                declared[*at] = None;
            } else if !any.is_empty() {
                let args = ["--count".into(), "--filter".into(), any];
                commands.push((self.id, self.command.invocation(args, Some(&self.files[*at].0))));
                asked.push(*at);
            }
        }
        for (at, count) in asked.into_iter().zip(list_all(lister, commands)?) {
            declared[at].take_if(|tests| !is_count_of(&count, tests));
        }
        Ok(())
    }

    fn add_tests(
        &self,
        file: &Path,
        holders: &[FamilyId],
        declared: Option<&[DeclaredTest]>,
        found: &mut Discovered,
    ) -> Result<()> {
        let (tags, part) = (self.tag_filter(holders)?, self.name_of_part(holders));
        let mut own = Vec::new();
        for test in declared.unwrap_or_default() {
            let takes =
                |id: &&FamilyId| self.settings(**id).tags.as_ref().is_none_or(|tags| tags.takes(&test.tags));
            let matched = |id: &FamilyId| FamilyMatch { family: *id, line: self.registry.families[*id].line };
            let (id, takers) = (
                file_test_id(file, Some(&test.name)),
                Vec::from_iter(holders.iter().filter(takes).map(matched)),
            );
            match ownership::owner(self.registry, &id, &takers)? {
                None if holders[0] == self.id => {
                    found.gaps.push(ownership::in_no_family(self.registry, &id, self.family.line))
                }
                owner => own.extend((owner == Some(self.id)).then_some(test)),
            }
        }
        let is_all = tags == TagFilter::all();
        if !is_all && self.family.args.iter().any(|word| word == "--filter-tags") {
            let why = format!(
                "`--filter-tags` would add to the tests that tags give family `{}`",
                self.family.name
            );
            return Err(Error::usage(why).help("choose among them with `--family` or `-k`"));
        }
        if tags.takes_nothing() || (own.is_empty() && declared.is_some_and(|all| !all.is_empty() || !is_all))
        {
            return Ok(());
        }
        let tests = Arc::new(BatsFile::new(&self.command, file, tags, &own));
        if self.settings(self.id).per == Granularity::Test && declared.is_some() {
            let one = |(at, test): (usize, &&DeclaredTest)| {
                file_test(self.id, file, Some(&test.name), tests.run(&[at]))
            };
            found.cases.extend(own.iter().enumerate().map(one));
            return Ok(());
        }
        let declares_none =
            || self.source(file).is_some_and(|it| names::names(&it).is_some_and(|it| it.is_empty()));
        let action = tests.run_whole(own.is_empty() && (!is_all || declares_none()));
        let can_narrow = !own.is_empty() && any_of(declared.unwrap_or_default()).len() <= MOST_FILTER_BYTES;
        let whole = file_test(self.id, file, part.as_deref(), action);
        found
            .cases
            .push(TestCase { part: can_narrow.then_some(FilePart { tests, is_whole: true }), ..whole });
        Ok(())
    }

    /// For a file whose tests only bats can tell apart.
    fn has_untaken_tests(&self, lister: &mut dyn Lister, file: &Path, holders: &[FamilyId]) -> Result<bool> {
        let left = holders
            .iter()
            .try_fold(TagFilter::all(), |left, id| left.without(self.settings(*id).tags.as_ref()?));
        let Some(left) = left.filter(|left| !self.is_gated_out && !left.takes_nothing()) else {
            return Ok(false);
        };
        let count = self.command.invocation(["--count".into()].into_iter().chain(left.flags()), Some(file));
        Ok(lister
            .list(vec![(self.id, count)])?
            .iter()
            .any(|count| count.exit.is_success() && !is_count_of(count, &[])))
    }

    fn name_of_part(&self, holders: &[FamilyId]) -> Option<String> {
        (holders.len() > 1).then(|| format!("({})", self.family.name))
    }

    /// The family's tests of a file, said so that bats can pick them.
    fn tag_filter(&self, holders: &[FamilyId]) -> Result<TagFilter> {
        let stronger =
            holders.iter().filter(|id| self.family.remainder && !self.registry.families[**id].remainder);
        let mut stronger = stronger.map(|id| self.settings(*id).tags.clone().unwrap_or_else(TagFilter::all));
        let own = self.settings(self.id).tags.clone().unwrap_or_else(TagFilter::all);
        stronger.try_fold(own, |own, other| own.without(&other)).ok_or_else(|| {
            let at = self.registry.at(self.family.line);
            Error::setup(format!(
                "{at}: the other families' `tags` leave `{}` too many mixes",
                self.family.name
            ))
            .help("give it `tags` of its own, in place of `remainder`")
        })
    }

    /// The file's tests, if a filter can pick each.
    fn declared(&self, file: &Path) -> Option<Vec<DeclaredTest>> {
        let source = self.source(file)?;
        let mut tagged = names::with_tags(&source)?;
        let mut seen = HashSet::new();
        tagged.retain(|(name, _)| seen.insert(*name));
        let names = Vec::from_iter(tagged.iter().map(|(name, _)| *name));
        let one = |(name, tags): (&str, _)| {
            Some(DeclaredTest { name: name.into(), tags, filter: names::filter(name, &names)? })
        };
        tagged.into_iter().map(one).collect()
    }

    fn source(&self, file: &Path) -> Option<Vec<u8>> {
        let source = source_file::start_of(&self.registry.root.join(file), MOST_SOURCE_BYTES + 1);
        (source.len() <= MOST_SOURCE_BYTES).then_some(source)
    }
}

fn any_of(tests: &[DeclaredTest]) -> String {
    Vec::from_iter(tests.iter().map(|test| &*test.filter)).join("|")
}

fn is_count_of(count: &Listing, tests: &[DeclaredTest]) -> bool {
    count.exit.is_success()
        && String::from_utf8_lossy(&count.stdout).lines().next_back() == Some(&tests.len().to_string())
}
