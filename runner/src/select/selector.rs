//! A PATH or NAME from the command line: an exact id, else a file or folder, else a part of an id.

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
    /// What it means unless it is an id, each a path relative to the registry. None: a part of an id.
    places: Vec<PathBuf>,
    /// What follows `::` after a file.
    within: Option<String>,
    /// The families that can hold its tests.
    pub families: Vec<FamilyId>,
}

impl TestSelector {
    pub fn read_all(typed: &[OsString], registry: &Registry, host: &Host) -> Result<Vec<Self>> {
        if typed.is_empty() {
            return Ok(Vec::new());
        }
        if typed.iter().any(|word| word.is_empty()) {
            // An empty word is refused, since it is most likely an unset variable, and is a part of every id.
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
        let all = || registry.families.iter().enumerate();
        let one_test_family =
            all().find(|(_, family)| family.kind.test_globs == TestGlobs::Refused && family.name == typed);
        if let Some((id, _)) = one_test_family {
            return Self { typed, places: Vec::new(), within: None, families: vec![id] };
        }
        let exists = |path: &Path| [&host.cwd, &registry.root].iter().any(|base| base.join(path).exists());
        let id = parse_file_test_id(&typed);
        let (path, within) = match id.name() {
            Some(name) if !id.container().is_empty() && !exists(word.as_ref()) => {
                (Path::new(id.container()), Some(name.to_owned()))
            }
            _ => (Path::new(word), None),
        };
        let families_at = |place: &Path| {
            let full = registry.root.join(place);
            let mut families = match (full.is_dir(), &within) {
                (false, _) if full.is_file() => files.owners(place),
                (true, None) => files.below(place),
                _ => return Vec::new(),
            };
            if within.is_none() {
                families.extend(families_built_from(registry, &full));
            }
            families
        };

        let mut places = spellings(&host.cwd.join(path), &registry.root);
        let mut families: Vec<FamilyId> = places.iter().flat_map(|place| families_at(place)).collect();
        if families.is_empty() && !(path.components().count() > 1 && host.cwd.join(path).is_file()) {
            places.clear();
        }
        // An id holds its file's path from the registry, whatever the current directory.
        if registry.root.join(path).is_file() && path.is_relative() {
            families.extend(files.owners(path));
        }
        if families.is_empty() && places.is_empty() {
            families = all().map(|(id, _)| id).collect();
        }
        families.sort_unstable();
        families.dedup();
        Self { typed, places, within, families }
    }

    pub fn is_path(&self) -> bool {
        !self.places.is_empty()
    }

    /// The files and folders that hold all its tests, unless it is a part of an id.
    pub fn focus(&self) -> Option<impl Iterator<Item = PathBuf>> {
        let of_id = parse_file_test_id(&self.typed).container().into();
        self.is_path().then(|| self.places.iter().cloned().chain([of_id]))
    }

    /// Places in the index's tests, each with how much of that test is meant.
    pub fn choose(&self, index: &TestIndex) -> Vec<(usize, Choice)> {
        let mut chosen = Vec::from_iter(self.find(index).into_iter().map(|at| (at, Choice::Whole)));
        if index.by_id.contains_key(self.typed.as_str()) || (self.is_path() && self.within.is_none()) {
            return chosen;
        }
        let files = if self.is_path() { self.in_places(index) } else { index.with_cases.clone() };
        let cases = |is_meant: &dyn Fn(&TestCase, &str) -> bool| {
            let choice = |test| Choice::of_cases(test, |_, id| is_meant(test, id));
            let found = files.iter().map(|at| (*at, choice(&index.cases[*at])));
            Vec::from_iter(found.filter(|(_, choice)| !choice.is_nothing()))
        };
        let spelled_for = |test: &TestCase| match &self.within {
            Some(within) if self.is_path() => test.id.case(within).to_string(),
            _ => self.typed.clone(),
        };
        let exact = cases(&|test, id| id == spelled_for(test));
        if !exact.is_empty() {
            return exact;
        }
        let mut more = cases(&|test, id| id.contains(&spelled_for(test)));
        more.retain(|(at, _)| chosen.binary_search_by_key(at, |(whole, _)| *whole).is_err());
        chosen.extend(more);
        chosen
    }

    /// The only test that it means.
    pub fn one_test(&self, mut cases: Vec<TestCase>, registry: &Registry) -> Result<TestCase> {
        match &self.choose(&TestIndex::new(&cases))[..] {
            [] => Err(self.matches_nothing(registry, &cases).with_class(ErrorClass::Usage)),
            [(only, choice)] => Ok(choice.apply(cases.swap_remove(*only))),
            several => Err(Error::usage(format!("`{}` matches {} tests", self.typed, several.len()))
                .help(name_one_of(several.iter().map(|(at, _)| &cases[*at])))),
        }
    }

    fn find(&self, index: &TestIndex) -> Vec<usize> {
        if let Some(exact) = index.by_id.get(self.typed.as_str()) {
            return vec![*exact];
        }
        let all = || index.cases.iter().enumerate();
        if !self.is_path() {
            return all().filter(|(_, case)| case.id.contains(&self.typed)).map(|(at, _)| at).collect();
        }
        let mut found = self.in_places(index);
        if let Some(within) = &self.within {
            let rest = |at: &usize| index.cases[*at].id.name().unwrap_or_default();
            match found.iter().find(|at| rest(at) == within) {
                Some(exact) => return vec![*exact],
                None => found.retain(|at| rest(at).starts_with(within)),
            }
        }
        found
    }

    fn in_places(&self, index: &TestIndex) -> Vec<usize> {
        let in_place = |place: &PathBuf| match index.by_file.get(place.as_path()) {
            Some(tests) => tests.clone(),
            None => {
                let is_below =
                    |at: &usize| index.cases[*at].file.as_ref().is_some_and(|file| is_in(file, place));
                (0..index.cases.len()).filter(is_below).collect()
            }
        };
        self.places.iter().map(in_place).find(|tests| !tests.is_empty()).unwrap_or_default()
    }

    pub fn matches_nothing(&self, registry: &Registry, cases: &[TestCase]) -> Error {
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

/// Keeps a command line with thousands of paths linear.
pub struct TestIndex<'a> {
    cases: &'a [TestCase],
    by_id: HashMap<&'a str, usize>,
    by_file: HashMap<&'a Path, Vec<usize>>,
    with_cases: Vec<usize>,
}

impl<'a> TestIndex<'a> {
    pub fn new(cases: &'a [TestCase]) -> Self {
        let with_cases = (0..cases.len()).filter(|at| cases[*at].has_cases()).collect();
        let mut index = Self { cases, by_id: HashMap::new(), by_file: HashMap::new(), with_cases };
        for (at, case) in cases.iter().enumerate() {
            index.by_id.insert(&case.id, at);
            if let Some(file) = &case.file {
                index.by_file.entry(file).or_default().push(at);
            }
        }
        index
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

/// A path from the registry: as written, which is how a glob finds a symlink, and with links resolved.
fn spellings(path: &Path, root: &Path) -> Vec<PathBuf> {
    if !path.exists() {
        return Vec::new();
    }
    let is_plain = !path.components().any(|part| part == Component::ParentDir);
    let written =
        if is_plain { path.strip_prefix(root).ok().map(|rest| rest.components().collect()) } else { None };
    let beside = path.parent().zip(path.file_name()).map(|(folder, name)| resolve(folder).join(name));
    let resolved = beside.into_iter().chain([resolve(path)]);
    let from_root =
        |path: PathBuf| if root.starts_with(&path) { PathBuf::new() } else { relative(&path, root) };
    let mut spellings: Vec<PathBuf> = written.into_iter().chain(resolved.map(from_root)).collect();
    spellings.dedup();
    spellings
}

fn is_in(file: &Path, folder: &Path) -> bool {
    file.strip_prefix(folder).is_ok_and(|rest| !rest.starts_with(".."))
}
