//! A path or a name from the command line. It means an exact id, or else a file or folder, or else a part of an id.
//! [`NameRules`] can put a test's own name before the last two.
//!
//! A [`TestSelector`] is read before any test is listed, from the registry's globs and from which paths exist. That
//! tells which families need listing. [`TestSelector::choose`] then finds its tests among those that were listed.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use super::choice::Choice;
use super::lines::{split_off_line, tests_holding};
use super::paths::TestFiles;
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::base::paths::{relative, resolve};
use crate::base::text::{closest, listed};
use crate::config::{Registry, TestGlobs};
use crate::kinds::{Discovered, families_built_from, kind_of, parse_file_test_id};
use crate::model::{Action, FamilyId, TestCase};

/// How the flags beside a name want it read.
#[derive(Debug, Clone, Copy, Default)]
pub struct NameRules {
    /// `--exact`: a name is all of an id or of a test's name, and never a part.
    pub is_exact: bool,
    /// The command line names Cargo's targets. As in Cargo, a word is then first of all a part of a test's name.
    pub prefers_test_names: bool,
}

#[derive(Debug)]
pub struct TestSelector {
    typed: String,
    /// The spellings of the file or folder that it names, relative to the registry. Empty if it names none.
    paths: Vec<PathBuf>,
    /// The test's name, if one follows a file and `::`.
    name_in_file: Option<String>,
    /// The line, if one follows a file and `:`.
    line: Option<u32>,
    rules: NameRules,
    /// Whether it is a part of an id, unless a test turns out to lie at `paths`.
    may_be_name: bool,
    /// The families that can hold its tests.
    pub families: Vec<FamilyId>,
}

impl TestSelector {
    pub fn read_all(
        typed: &[OsString],
        rules: NameRules,
        registry: &Registry,
        host: &Host,
    ) -> Result<Vec<Self>> {
        // rust-analyzer gives an empty name for the tests of a whole target.
        if typed.is_empty() || (rules.prefers_test_names && typed == [""]) {
            return Ok(Vec::new());
        }
        if typed.iter().any(|word| word.is_empty()) {
            // An empty word most likely comes from an unset variable, and it would match every id.
            return Err(Error::usage("a test's path or name cannot be empty"));
        }
        let files = TestFiles::new(registry)?;
        let mut selectors = Vec::new();
        for word in typed {
            let selector = Self::read_line(word, registry, host, &files);
            let selector = selector.unwrap_or_else(|| Self::read(word, registry, host, &files));
            selectors.push(selector.under(rules, registry));
        }
        Ok(selectors)
    }

    pub fn read_one(typed: &str, registry: &Registry, host: &Host) -> Result<Self> {
        Ok(Self::read_all(&[typed.into()], NameRules::default(), registry, host)?.remove(0))
    }

    /// Reads `FILE:LINE`, unless the word is the name of a file or a family as it stands.
    fn read_line(word: &OsStr, registry: &Registry, host: &Host, files: &TestFiles) -> Option<Self> {
        let typed = word.to_str()?;
        let find = |path: &Path| {
            [&host.cwd, &registry.root]
                .into_iter()
                .map(|folder| folder.join(path))
                .find(|file| file.is_file())
        };
        let (file, line) = split_off_line(typed, |path| find(path).is_some())?;
        if find(word.as_ref()).is_some() || registry.families.iter().any(|family| family.name == typed) {
            return None;
        }
        let of_file = Self::read(find(file)?.as_os_str(), registry, host, files);
        Some(Self { typed: typed.to_owned(), line: Some(line), ..of_file })
    }

    fn under(mut self, rules: NameRules, registry: &Registry) -> Self {
        // A word that happens to be a folder or a family may also be the name of a test in any family.
        let is_bare_word = !self.typed.contains(['/', '.']);
        let asks_for_exact = |id: FamilyId| {
            let family = &registry.families[id];
            (is_bare_word || self.families.contains(&id)) && kind_of(family).asks_for_exact_names(family)
        };
        let is_exact = rules.is_exact || (0..registry.families.len()).any(asks_for_exact);
        self.rules = NameRules { is_exact, ..rules };
        if is_bare_word && (is_exact || rules.prefers_test_names) {
            self.may_be_name = true;
            self.families = (0..registry.families.len()).collect();
        }
        self
    }

    fn read(word: &OsStr, registry: &Registry, host: &Host, files: &TestFiles) -> Self {
        let typed = word.to_string_lossy().into_owned();
        // A family that takes no globs is one test, whose id is the family's name.
        let one_test_family = registry
            .families
            .iter()
            .position(|family| family.kind.test_globs == TestGlobs::Refused && family.name == typed);
        if let Some(id) = one_test_family {
            return Self {
                typed,
                paths: Vec::new(),
                name_in_file: None,
                line: None,
                rules: NameRules::default(),
                may_be_name: true,
                families: vec![id],
            };
        }

        // A file's own name may contain `::`, so a word that exists as a path is not split.
        let exists = |path: &Path| host.cwd.join(path).exists() || registry.root.join(path).exists();
        let id = parse_file_test_id(&typed);
        let (path, name_in_file) = match id.name() {
            Some(name) if !id.container().is_empty() && !exists(word.as_ref()) => {
                (Path::new(id.container()), Some(name.to_owned()))
            }
            _ => (Path::new(word), None),
        };

        let mut paths = spellings(&host.cwd.join(path), &registry.root);
        let mut families = Vec::new();
        for spelling in &paths {
            families.extend(families_at(spelling, name_in_file.is_some(), registry, files));
        }
        // A word may be the name of a file or folder by chance. If no family has tests there, the word is a part of an
        // id, unless it is a path of several components to a file.
        let may_be_name =
            families.is_empty() && !(path.components().count() > 1 && host.cwd.join(path).is_file());
        // Only a listing shows whether such a family has a test there.
        let mut without_globs = Vec::from_iter(0..registry.families.len());
        without_globs.retain(|id| registry.families[*id].has_files_without_globs());
        if may_be_name && without_globs.is_empty() {
            paths.clear();
        }
        // An id holds its file's path from the registry, whatever the current directory.
        if registry.root.join(path).is_file() && path.is_relative() {
            families.extend(files.owners(path));
        }
        if families.is_empty() && may_be_name {
            families = (0..registry.families.len()).collect();
        } else if families.is_empty() || host.cwd.join(path).is_dir() {
            families.extend(without_globs);
        }
        families.sort_unstable();
        families.dedup();
        Self { typed, paths, name_in_file, line: None, rules: NameRules::default(), may_be_name, families }
    }

    pub fn is_path(&self) -> bool {
        !self.may_be_name
    }

    pub fn has_line(&self) -> bool {
        self.line.is_some()
    }

    /// The files and folders that hold all its tests. Returns `None` if it names no file or folder.
    pub fn focus(&self) -> Option<impl Iterator<Item = PathBuf>> {
        if !self.is_path() {
            return None;
        }
        let file_of_id = parse_file_test_id(&self.typed).container().into();
        Some(self.paths.iter().cloned().chain([file_of_id]))
    }

    /// The indices of the tests that it means, each with how much of that test is meant.
    pub fn choose(&self, index: &TestIndex) -> Vec<(usize, Choice)> {
        if let Some(exact) = index.by_id.get(self.typed.as_str()) {
            return vec![(*exact, Choice::Whole)];
        }
        if let Some(line) = self.line {
            return tests_holding(index.registry, index.tests, &self.paths, line);
        }
        let by_test_name = self.by_test_name(index);
        if !by_test_name.is_empty() {
            return by_test_name;
        }
        let whole_tests = self.whole_tests(index);
        let mut chosen: Vec<(usize, Choice)> =
            whole_tests.iter().map(|test| (*test, Choice::Whole)).collect();
        if self.is_path() && self.name_in_file.is_none() {
            return whole_tests
                .iter()
                .map(|test| (*test, Choice::at_paths(&index.tests[*test], &self.paths)))
                .collect();
        }
        // The word may also mean cases within a test. A case whose id it is exactly outranks every other match.
        let candidates = if self.is_path() { self.tests_at_path(index) } else { index.with_cases.clone() };
        let exact = self.matching_cases(index, &candidates, |id, wanted| id == wanted);
        if !exact.is_empty() {
            return exact;
        }
        if self.rules.is_exact {
            return chosen;
        }
        for (test, choice) in self.matching_cases(index, &candidates, |id, wanted| id.contains(wanted)) {
            if whole_tests.binary_search(&test).is_err() {
                chosen.push((test, choice));
            }
        }
        chosen
    }

    /// The tests and cases whose own names match, if the rules ask for those.
    fn by_test_name(&self, index: &TestIndex) -> Vec<(usize, Choice)> {
        let mut found = Vec::new();
        let is_match: fn(&str, &str) -> bool = match self.rules {
            NameRules { is_exact: true, .. } => |name, wanted| name == wanted,
            NameRules { prefers_test_names: true, .. } if !self.is_path() => {
                |name, wanted| name.contains(wanted)
            }
            _ => return found,
        };
        for (position, test) in index.tests.iter().enumerate() {
            let choice = match (&test.part, test.id.name()) {
                (Some(part), _) if part.is_whole => {
                    Choice::of_cases(test, |case, _| is_match(&part.tests.names()[case], &self.typed))
                }
                (_, Some(name)) if is_match(name, &self.typed) => Choice::Whole,
                _ => continue,
            };
            if !choice.is_nothing() {
                found.push((position, choice));
            }
        }
        found
    }

    /// Fails if it means only tests that their runner lists and no family runs, and says why none does.
    pub fn refuse_left_out(&self, registry: &Registry, found: &mut Discovered) -> Result<()> {
        if found.left_out.is_empty() {
            return Ok(());
        }
        // Both sorts are searched together, so that a left-out test's whole name is not taken for a part of another's.
        let runnable = found.cases.len();
        found.cases.append(&mut found.left_out);
        let chosen = self.choose(&TestIndex::new(registry, &found.cases));
        found.left_out = found.cases.split_off(runnable);
        if chosen.iter().all(|(index, _)| *index >= runnable)
            && let Some((first, _)) = chosen.first()
            && let TestCase { id, action: Action::Ignore(why), .. } = &found.left_out[first - runnable]
        {
            return Err(Error::new(ErrorClass::NoTests, format!("`{id}` does not run: {why}")));
        }
        Ok(())
    }

    /// The cases of the `candidates` whose ids match what was typed.
    fn matching_cases(
        &self,
        index: &TestIndex,
        candidates: &[usize],
        is_match: fn(id: &str, wanted: &str) -> bool,
    ) -> Vec<(usize, Choice)> {
        let mut found = Vec::new();
        for &candidate in candidates {
            let test = &index.tests[candidate];
            // The file may have been typed in another way than its id spells it.
            let wanted = match &self.name_in_file {
                Some(name) if self.is_path() => test.id.case(name).to_string(),
                // A package's case also goes by the id that it has as a test of its own.
                _ if test.package.is_some() && !self.typed.contains("::") => {
                    self.typed.replacen(' ', "::", 1)
                }
                _ => self.typed.clone(),
            };
            let choice = Choice::of_cases(test, |_, id| is_match(id, &wanted));
            if !choice.is_nothing() {
                found.push((candidate, choice));
            }
        }
        found
    }

    /// The only test that it means. It is an error if it means none, or several.
    pub fn one_test(&self, mut found: Discovered, registry: &Registry) -> Result<TestCase> {
        self.refuse_left_out(registry, &mut found).map_err(|error| error.with_class(ErrorClass::Usage))?;
        let mut cases = found.cases;
        match &self.choose(&TestIndex::new(registry, &cases))[..] {
            [] => Err(self.no_match_error(registry, &cases).with_class(ErrorClass::Usage)),
            [(only, choice)] => Ok(choice.apply(cases.swap_remove(*only))),
            several => Err(Error::usage(format!("`{}` matches {} tests", self.typed, several.len()))
                .help(name_one_of(several.iter().map(|(test, _)| &cases[*test])))),
        }
    }

    /// The indices of the tests that it means as a whole, in rising order.
    fn whole_tests(&self, index: &TestIndex) -> Vec<usize> {
        let mut found = self.tests_at_path(index);
        if found.is_empty() && self.may_be_name && !self.rules.is_exact {
            return index.all_where(|test| test.id.contains(&self.typed));
        }
        if let Some(name) = &self.name_in_file {
            let name_of = |test: &usize| index.tests[*test].id.name().unwrap_or_default();
            if let Some(exact) = found.iter().find(|test| name_of(test) == name) {
                return vec![*exact];
            }
            found.retain(|test| !self.rules.is_exact && name_of(test).starts_with(name));
        }
        found
    }

    /// The indices of the tests in its file or folder, under the first spelling that has any.
    fn tests_at_path(&self, index: &TestIndex) -> Vec<usize> {
        for path in &self.paths {
            let tests = match index.by_file.get(path.as_path()) {
                Some(tests) => tests.clone(),
                None => index.all_where(|test| test.files().iter().any(|file| is_in(file, path))),
            };
            if !tests.is_empty() {
                return tests;
            }
        }
        Vec::new()
    }

    /// Says that it matches none of `cases`, with a guess at what was meant.
    pub fn no_match_error(&self, registry: &Registry, cases: &[TestCase]) -> Error {
        let typed = &self.typed;
        let help = if registry.families.iter().any(|family| family.name == *typed) {
            format!("`{typed}` is a family; select it with --family")
        } else if registry.lanes.iter().any(|lane| lane.name == *typed || lane.shard_in(typed).is_some()) {
            format!("`{typed}` is a lane; select it with --lane")
        } else if self.families.is_empty() {
            "no family's `tests` take this file".to_owned()
        } else if let Some(line) = self.line {
            let file = self.paths.first().map_or(Path::new(typed), PathBuf::as_path).display();
            return Error::new(ErrorClass::NoTests, format!("no test holds line {line} of {file}"))
                .help("`tripline test --list --format json` shows the line of each test");
        } else if self.rules.is_exact {
            "under --exact, give a test's whole id or its whole name".to_owned()
        } else if let Some(meant) = closest(typed, cases.iter().map(|case| case.id.as_str())) {
            format!("did you mean `{meant}`?")
        } else {
            "`tripline test --list` shows the tests".to_owned()
        };
        Error::new(ErrorClass::NoTests, format!("no test matches `{}`", typed.escape_debug())).help(help)
    }
}

/// Finds tests by id or by file, so that a command line with thousands of paths takes linear time.
///
/// Every number in it is an index into `tests`.
pub struct TestIndex<'a> {
    registry: &'a Registry,
    tests: &'a [TestCase],
    by_id: HashMap<&'a str, usize>,
    by_file: HashMap<&'a Path, Vec<usize>>,
    /// The tests that hold cases.
    with_cases: Vec<usize>,
}

impl<'a> TestIndex<'a> {
    pub fn new(registry: &'a Registry, tests: &'a [TestCase]) -> Self {
        let mut index =
            Self { registry, tests, by_id: HashMap::new(), by_file: HashMap::new(), with_cases: Vec::new() };
        for (position, test) in tests.iter().enumerate() {
            index.by_id.insert(&test.id, position);
            for file in test.files() {
                index.by_file.entry(file).or_default().push(position);
            }
            if test.has_cases() {
                index.with_cases.push(position);
            }
        }
        index
    }

    fn all_where(&self, is_wanted: impl Fn(&TestCase) -> bool) -> Vec<usize> {
        (0..self.tests.len()).filter(|position| is_wanted(&self.tests[*position])).collect()
    }
}

/// Says how to choose among tests of which only one is wanted.
pub fn name_one_of<'a>(tests: impl Iterator<Item = &'a TestCase>) -> String {
    const MOST_NAMED: usize = 5;
    format!(
        "name one of them, such as {}",
        listed(tests.take(MOST_NAMED).map(|test| format!("`{}`", test.id)))
    )
}

/// The families that can have tests at a path from the registry. `has_name` says that `::` and a name followed it.
fn families_at(path: &Path, has_name: bool, registry: &Registry, files: &TestFiles) -> Vec<FamilyId> {
    let full = registry.root.join(path);
    let mut families = if full.is_file() {
        files.owners(path)
    } else if full.is_dir() && !has_name {
        files.below(path)
    } else {
        return Vec::new();
    };
    if !has_name {
        families.extend(families_built_from(registry, &full));
    }
    families
}

/// The ways to spell an existing path from the registry's folder `root`. They differ where the path has links.
fn spellings(path: &Path, root: &Path) -> Vec<PathBuf> {
    if !path.exists() {
        return Vec::new();
    }
    let from_root =
        |path: PathBuf| if root.starts_with(&path) { PathBuf::new() } else { relative(&path, root) };
    let mut spellings: Vec<PathBuf> = Vec::new();
    // The path as it is written comes first, since a glob finds a link under the link's own name.
    let has_parent_step = path.components().any(|part| part == Component::ParentDir);
    if !has_parent_step && let Ok(below_root) = path.strip_prefix(root) {
        spellings.push(below_root.components().collect());
    }
    if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
        spellings.push(from_root(resolve(folder).join(name)));
    }
    spellings.push(from_root(resolve(path)));
    spellings.dedup();
    spellings
}

pub(super) fn is_in(file: &Path, folder: &Path) -> bool {
    file.strip_prefix(folder).is_ok_and(|rest| !rest.starts_with(".."))
}
