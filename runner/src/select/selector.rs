//! A path or a name from the command line. It means an exact id, or else a file or folder, or else a part of an id.
//!
//! A [`TestSelector`] is read before any test is listed, from the registry's globs and from which paths exist. That
//! tells which families need listing. [`TestSelector::choose`] then finds its tests among those that were listed.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use super::choice::Choice;
use super::paths::TestFiles;
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::base::paths::{relative, resolve};
use crate::base::text::{closest, listed};
use crate::config::{Registry, TestGlobs};
use crate::kinds::{families_built_from, parse_file_test_id};
use crate::model::{FamilyId, TestCase};

#[derive(Debug)]
pub struct TestSelector {
    typed: String,
    /// The spellings of the file or folder that it names, relative to the registry. Empty if it names none.
    paths: Vec<PathBuf>,
    /// The test's name, if one follows a file and `::`.
    name_in_file: Option<String>,
    /// Whether it is a part of an id, unless a test turns out to lie at `paths`.
    may_be_name: bool,
    /// The families that can hold its tests.
    pub families: Vec<FamilyId>,
}

impl TestSelector {
    pub fn read_all(typed: &[OsString], registry: &Registry, host: &Host) -> Result<Vec<Self>> {
        if typed.is_empty() {
            return Ok(Vec::new());
        }
        if typed.iter().any(|word| word.is_empty()) {
            // An empty word most likely comes from an unset variable, and it would match every id.
            return Err(Error::usage("a test's path or name cannot be empty"));
        }
        let files = TestFiles::new(registry)?;
        Ok(typed.iter().map(|word| Self::read(word, registry, host, &files)).collect())
    }

    pub fn read_one(typed: &str, registry: &Registry, host: &Host) -> Result<Self> {
        Ok(Self::read_all(&[typed.into()], registry, host)?.remove(0))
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
        Self { typed, paths, name_in_file, may_be_name, families }
    }

    pub fn is_path(&self) -> bool {
        !self.may_be_name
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
        let whole_tests = self.whole_tests(index);
        let mut chosen: Vec<(usize, Choice)> =
            whole_tests.iter().map(|test| (*test, Choice::Whole)).collect();
        if index.by_id.contains_key(self.typed.as_str()) {
            return chosen;
        }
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
        for (test, choice) in self.matching_cases(index, &candidates, |id, wanted| id.contains(wanted)) {
            if whole_tests.binary_search(&test).is_err() {
                chosen.push((test, choice));
            }
        }
        chosen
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
    pub fn one_test(&self, mut cases: Vec<TestCase>, registry: &Registry) -> Result<TestCase> {
        match &self.choose(&TestIndex::new(&cases))[..] {
            [] => Err(self.no_match_error(registry, &cases).with_class(ErrorClass::Usage)),
            [(only, choice)] => Ok(choice.apply(cases.swap_remove(*only))),
            several => Err(Error::usage(format!("`{}` matches {} tests", self.typed, several.len()))
                .help(name_one_of(several.iter().map(|(test, _)| &cases[*test])))),
        }
    }

    /// The indices of the tests that it means as a whole, in rising order.
    fn whole_tests(&self, index: &TestIndex) -> Vec<usize> {
        if let Some(exact) = index.by_id.get(self.typed.as_str()) {
            return vec![*exact];
        }
        let mut found = self.tests_at_path(index);
        if found.is_empty() && self.may_be_name {
            return index.all_where(|test| test.id.contains(&self.typed));
        }
        if let Some(name) = &self.name_in_file {
            let name_of = |test: &usize| index.tests[*test].id.name().unwrap_or_default();
            if let Some(exact) = found.iter().find(|test| name_of(test) == name) {
                return vec![*exact];
            }
            found.retain(|test| name_of(test).starts_with(name));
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
    tests: &'a [TestCase],
    by_id: HashMap<&'a str, usize>,
    by_file: HashMap<&'a Path, Vec<usize>>,
    /// The tests that hold cases.
    with_cases: Vec<usize>,
}

impl<'a> TestIndex<'a> {
    pub fn new(tests: &'a [TestCase]) -> Self {
        let mut index =
            Self { tests, by_id: HashMap::new(), by_file: HashMap::new(), with_cases: Vec::new() };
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
