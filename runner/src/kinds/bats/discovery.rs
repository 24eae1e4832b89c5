//! Finds the tests of bats families.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::keys::{BatsSettings, SYNTAX};
use super::names;
use super::output::EmptyRun;
use crate::base::error::Result;
use crate::base::lines::number;
use crate::config::Family;
use crate::kinds::file_tests::{Granularity, file_test};
use crate::kinds::invocation::{SharedVariables, as_operand, invocation};
use crate::kinds::listing::{is_prepared, list_all, require_program, what_it_said};
use crate::kinds::source_file;
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::model::{Action, FamilyId, Invocation, Lister, Listing, TestCase};

/// A larger file runs as one test.
const MOST_SOURCE_BYTES: usize = 16 << 20;
/// Linux takes no argument of more than 128 KiB.
const MOST_FILTER_BYTES: usize = 100 << 10;
/// With these, a family leaves tests out on purpose.
const FILTER_FLAGS: &[&str] = &["-f", "--filter", "--negative-filter", "--filter-tags", "--filter-status"];

pub struct BatsDiscovery<'a>(Vec<BatsFamily<'a>>);

impl<'a> BatsDiscovery<'a> {
    pub fn new(request: &DiscoveryRequest<'a, '_>) -> Result<Self> {
        let families = request.wanted_of(&SYNTAX).map(|(id, family)| BatsFamily::new(request, id, family));
        families.collect::<Result<_>>().map(Self)
    }
}

impl Discovery for BatsDiscovery<'_> {
    fn list(self: Box<Self>, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        for mut family in self.0 {
            family.can_retry = family.ask_whether_it_can_retry(lister)?;
            let (cases, has_unlisted) = family.list(lister)?;
            found.cases.extend(cases);
            found.with_unlisted_files.extend(has_unlisted.then_some(family.id));
        }
        Ok(())
    }
}

/// A test as its file declares it.
struct DeclaredTest {
    name: String,
    /// Picks this test alone.
    filter: String,
}

struct BatsFamily<'a> {
    id: FamilyId,
    family: &'a Family,
    root: &'a Path,
    files: Vec<PathBuf>,
    command: Vec<OsString>,
    variables: SharedVariables,
    is_gated_out: bool,
    /// Whether its bats knows `BATS_TEST_RETRIES`.
    can_retry: bool,
}

impl<'a> BatsFamily<'a> {
    fn new(request: &DiscoveryRequest<'a, '_>, id: FamilyId, family: &'a Family) -> Result<Self> {
        let mut command: Vec<OsString> =
            family.settings.get::<BatsSettings>().command.iter().map(Into::into).collect();
        if command.is_empty() {
            command.push("bats".into());
        }
        let (files, is_gated_out) = (request.files[id].clone(), request.is_gated_out(id));
        if !is_gated_out && !files.is_empty() {
            require_program(request.registry, request.host, id, &command[0])?;
        }
        let (root, variables) = (&request.registry.root, SharedVariables::default());
        Ok(Self { id, family, root, files, command, variables, is_gated_out, can_retry: false })
    }

    fn ask_whether_it_can_retry(&self, lister: &mut dyn Lister) -> Result<bool> {
        if self.is_gated_out || self.files.is_empty() {
            return Ok(false);
        }
        let words = self.command.iter().cloned().chain(["--version".into()]);
        let answers = lister.list(vec![(self.id, invocation(words, self.root, &self.variables))])?;
        let version = |line: &[u8]| {
            let (major, rest) = number(line.strip_prefix(b"Bats ")?)?;
            Some((major, number(rest.strip_prefix(b".")?)?.0))
        };
        Ok(answers[0].stdout.split(|byte| *byte == b'\n').find_map(version) >= Some((1, 8)))
    }

    /// With whether bats refused a file.
    fn list(&self, lister: &mut dyn Lister) -> Result<(Vec<TestCase>, bool)> {
        if self.family.settings.get::<BatsSettings>().per == Granularity::File {
            return Ok((self.files.iter().map(|file| self.whole(file)).collect(), false));
        }
        let declared: Vec<_> = self.files.iter().map(|file| self.declared(file)).collect();
        let asked = if self.is_gated_out { &[][..] } else { &self.files };
        // bats is asked for a count, which shows whether reading the file found every test. It cannot list names.
        let commands = asked.iter().map(|file| (self.id, self.invocation(["--count".into()], file)));
        let mut counts = list_all(lister, commands.collect())?.into_iter();
        let has_unlisted = counts.as_slice().iter().any(|count| !count.exit.is_success());
        let declared = self.without_blind_filters(lister, declared)?;
        let files = self.files.iter().zip(declared);
        Ok((
            files.flat_map(|(file, declared)| self.cases(file, declared, counts.next())).collect(),
            has_unlisted,
        ))
    }

    /// Where the family has a filter of its own, a run cannot tell which filter left its test out. So bats is asked
    /// whether tripline's pick every test of a file, and if not, the file runs as one test.
    fn without_blind_filters(
        &self,
        lister: &mut dyn Lister,
        mut declared: Vec<Option<Vec<DeclaredTest>>>,
    ) -> Result<Vec<Option<Vec<DeclaredTest>>>> {
        if self.is_gated_out || !self.has_own_filter() {
            return Ok(declared);
        }
        let (mut asked, mut commands) = (Vec::new(), Vec::new());
        for (file, place) in self.files.iter().zip(&mut declared) {
            let any = place.iter().flatten().map(|test| &*test.filter).collect::<Vec<_>>().join("|");
            if any.len() > MOST_FILTER_BYTES {
                *place = None;
            } else if !any.is_empty() {
                commands
                    .push((self.id, self.invocation(["--count", "--filter", &any].map(Into::into), file)));
                asked.push(place);
            }
        }
        for (place, count) in asked.into_iter().zip(list_all(lister, commands)?) {
            place.take_if(|tests| !is_count_of(&count, tests));
        }
        Ok(declared)
    }

    fn cases(
        &self,
        file: &Path,
        declared: Option<Vec<DeclaredTest>>,
        count: Option<Listing>,
    ) -> Vec<TestCase> {
        match (count, declared) {
            (Some(refusal), _) if !refusal.exit.is_success() && !is_prepared(self.family) => {
                let action = Action::Broken(format!("bats {}", what_it_said(&refusal)));
                vec![file_test(self.id, file, None, action)]
            }
            (count, Some(tests)) if count.as_ref().is_none_or(|count| is_count_of(count, &tests)) => {
                let run = |filter| self.run(file, Some(filter), self.has_own_filter());
                tests
                    .into_iter()
                    .map(|test| file_test(self.id, file, Some(&test.name), run(test.filter)))
                    .collect()
            }
            _ => vec![self.whole(file)],
        }
    }

    /// The file's tests, if a filter can pick each.
    fn declared(&self, file: &Path) -> Option<Vec<DeclaredTest>> {
        let source = self.source(file)?;
        let mut names = names::names(&source)?;
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(*name));
        let one =
            |name: &&str| Some(DeclaredTest { name: name.to_string(), filter: names::filter(name, &names)? });
        names.iter().map(one).collect()
    }

    fn source(&self, file: &Path) -> Option<Vec<u8>> {
        let source = source_file::start_of(&self.root.join(file), MOST_SOURCE_BYTES + 1);
        (source.len() <= MOST_SOURCE_BYTES).then_some(source)
    }

    fn has_own_filter(&self) -> bool {
        let mut words = self.family.settings.get::<BatsSettings>().command.iter().chain(&self.family.args);
        words.any(|word| FILTER_FLAGS.contains(&word.as_str()))
    }

    fn whole(&self, file: &Path) -> TestCase {
        let declares_none =
            || self.source(file).is_some_and(|source| names::names(&source).is_some_and(|it| it.is_empty()));
        file_test(self.id, file, None, self.run(file, None, self.has_own_filter() || declares_none()))
    }

    fn run(&self, file: &Path, filter: Option<String>, may_be_empty: bool) -> Action {
        let filter = filter.into_iter().flat_map(|filter| ["--filter".to_owned(), filter]);
        // `cat` gives TAP with a line for each try, where `--tap` shows only the last. It comes after the
        // family's `args`, since the last formatter wins.
        let format: &[&str] = if self.can_retry { &["--formatter", "cat"] } else { &["--tap"] };
        let args =
            self.family.args.iter().cloned().chain(format.iter().map(|word| word.to_string())).chain(filter);
        let empty_run = if may_be_empty { EmptyRun::Skips } else { EmptyRun::Fails };
        Action::Run(self.invocation(args.map(Into::into), file), empty_run.format())
    }

    fn invocation(&self, args: impl IntoIterator<Item = OsString>, file: &Path) -> Invocation {
        let words = self.command.iter().cloned().chain(args).chain([as_operand(file.as_os_str())]);
        invocation(words, self.root, &self.variables)
    }
}

fn is_count_of(count: &Listing, tests: &[DeclaredTest]) -> bool {
    count.exit.is_success()
        && String::from_utf8_lossy(&count.stdout).lines().next_back() == Some(&tests.len().to_string())
}
