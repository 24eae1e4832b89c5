//! Splits a change into its tests and its fix, and finds the tests that it adds or edits.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::change::ReviewedChange;
use super::definition::{Definition, SourceVersions};
use crate::base::error::Result;
use crate::base::paths::relative;
use crate::config::Registry;
use crate::kinds::{self, TestSource, kind_of};
use crate::model::TestCase;
use crate::select::TestFiles;

const TEST_FOLDERS: [&str; 6] = ["test", "tests", "__tests__", "testdata", "fixtures", "spec"];

/// All test files are searched for each changed helper. With more helpers than this, every test is tried instead.
const MOST_HELPERS: usize = 50;

/// What the change does to one test, from the least to the most.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum TestEdit {
    Untouched,
    /// The test's own text is the same, but its file, a helper or its data is not.
    Nearby,
    NewOrChanged,
    /// The test is new or changed in this file of the fix, so the base cannot have the one without the other.
    WithinFix(PathBuf),
}

/// The files of the change that belong to its tests. All others are the fix.
pub fn test_files(change: &ReviewedChange, registry: &Registry, top: &Path) -> Result<BTreeSet<PathBuf>> {
    let globs = TestFiles::new(registry)?;
    let mut files = BTreeSet::new();
    for (path, changed) in &change.files {
        let full_path = top.join(path);
        let owners = globs.owners(&relative(&full_path, &registry.root));
        let mut families = registry.families.iter().enumerate();
        let is_source_of_tests = families.any(|(id, family)| {
            kind_of(family).is_only_for_tests(path, changed.now.content(), owners.contains(&id))
        });
        let mut folders = path.parent().unwrap_or(path).iter();
        let is_in_test_folder = folders.any(|folder| TEST_FOLDERS.iter().any(|name| folder == *name));
        if full_path == registry.path || is_source_of_tests || is_in_test_folder {
            files.insert(path.clone());
        }
    }
    Ok(files)
}

/// Finds the [`TestEdit`] of each test. The paths in here are relative to the registry.
pub struct TestEdits<'a> {
    /// Where each test is written, by its id. A package is written in several places.
    places: HashMap<&'a str, Vec<TestSource>>,
    /// The changed files in which tests are written.
    sources: BTreeMap<PathBuf, ChangedSource>,
    has_changed_test_files: bool,
    /// The test files that name a changed helper. `None` stands for all.
    users_of_helpers: Option<HashSet<PathBuf>>,
}

struct ChangedSource {
    versions: SourceVersions,
    /// Its path from the top of the work tree, if it is a part of the fix.
    in_fix: Option<PathBuf>,
    /// Whether nothing has changed in it but the tests that are new or edited.
    has_only_edited_tests: bool,
}

impl<'a> TestEdits<'a> {
    pub fn new(
        change: &ReviewedChange,
        test_files: &BTreeSet<PathBuf>,
        registry: &Registry,
        top: &Path,
        tests: &'a [TestCase],
    ) -> Result<Self> {
        let globs = TestFiles::new(registry)?;
        let mut places = HashMap::new();
        for test in tests {
            if let Some(source) = kind_of(&registry.families[test.family]).source_of(test, &registry.root) {
                places.insert(test.id.as_str(), vec![source]);
            } else if test.file.is_none() {
                let sources =
                    test.files().into_iter().map(|file| TestSource { file: file.into(), line: None });
                places.insert(test.id.as_str(), sources.collect());
            }
        }
        let mut names_by_file: HashMap<&PathBuf, Vec<&str>> = HashMap::new();
        for test in tests {
            for source in places.get(test.id.as_str()).into_iter().flatten() {
                names_by_file.entry(&source.file).or_default().extend(test.id.name());
            }
        }
        let mut sources = BTreeMap::new();
        let mut helpers = Vec::new();
        for (path, changed) in &change.files {
            let file = relative(&top.join(path), &registry.root);
            let is_for_tests = test_files.contains(path);
            if let Some(mut names) = names_by_file.remove(&file) {
                let versions = SourceVersions::new(changed.now.content(), &changed.content_on_base());
                let in_fix = if is_for_tests { None } else { Some(path.clone()) };
                names.retain(|name| versions.compare(name) == Definition::NewOrEdited);
                let has_only_edited_tests = versions.differ_only_in(&names);
                sources.insert(file, ChangedSource { versions, in_fix, has_only_edited_tests });
            } else if is_for_tests
                && top.join(path) != registry.path
                && (globs.owners(&file).is_empty() || file.ends_with("conftest.py"))
            {
                helpers.push(file);
            }
        }
        let users_of_helpers = users_of(&helpers, registry)?;
        Ok(Self { places, sources, has_changed_test_files: !test_files.is_empty(), users_of_helpers })
    }

    pub fn of(&self, test: &TestCase) -> TestEdit {
        let places = self.places.get(test.id.as_str()).into_iter().flatten();
        match places.map(|place| self.at(place, test)).max() {
            Some(edit) => edit,
            // A command runs tests of which tripline knows no file.
            None if self.has_changed_test_files => TestEdit::NewOrChanged,
            None => TestEdit::Untouched,
        }
    }

    fn at(&self, place: &TestSource, test: &TestCase) -> TestEdit {
        let uses_a_helper = self.users_of_helpers.as_ref().is_none_or(|users| users.contains(&place.file));
        let otherwise = if uses_a_helper { TestEdit::Nearby } else { TestEdit::Untouched };
        let Some(source) = self.sources.get(&place.file) else { return otherwise };
        let definition = match (place.line, test.id.name()) {
            (Some(line), _) => source.versions.compare_example(line),
            (None, Some(name)) if !test.is_group => source.versions.compare(name),
            _ => Definition::NewOrEdited,
        };
        match (definition, &source.in_fix) {
            (Definition::NewOrEdited, Some(file)) => TestEdit::WithinFix(file.clone()),
            (Definition::Unchanged | Definition::NotFound, Some(_)) => otherwise,
            (Definition::NewOrEdited | Definition::NotFound, None) => TestEdit::NewOrChanged,
            (Definition::Unchanged, None) if source.has_only_edited_tests => otherwise,
            (Definition::Unchanged, None) => TestEdit::Nearby,
        }
    }
}

/// The test files that mention one of these helpers. Returns `None` if any test may use one.
fn users_of(helpers: &[PathBuf], registry: &Registry) -> Result<Option<HashSet<PathBuf>>> {
    if helpers.len() > MOST_HELPERS || helpers.iter().any(|helper| helper.ends_with("conftest.py")) {
        return Ok(None);
    }
    let mut users = HashSet::new();
    for helper in helpers {
        let mentioning = kinds::tests_mentioning(registry, &[helper])?;
        if mentioning.is_empty() {
            return Ok(None);
        }
        users.extend(mentioning.into_iter().map(|(_, user)| user));
    }
    Ok(Some(users))
}
