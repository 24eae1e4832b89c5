//! Lists each test under the variables and permissions that `[[override]]` gives it.
//!
//! Which tests a file has, and whether it loads at all, may depend on those. So a file is listed first under the
//! entries that match its path, and then under those of each test that turns up. A test comes from the listing that had
//! its own entries. A file that an entry matches as a whole is thus never imported without it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use super::plugin::{CollectionOutcome, ListedFile, ListedTest};
use crate::config::{Override, Registry};
use crate::kinds::file_tests::file_test_id;
use crate::kinds::source_file;
use crate::model::OverrideId;

/// A file's tests, or what pytest said instead.
pub type FileAnswer = Result<ListedFile, String>;

/// One file's answer under each set of entries. The empty set stands for the family's own settings.
pub type AnswersByOverrides = BTreeMap<Vec<OverrideId>, FileAnswer>;

/// The entries that change the sandbox of the file, or of its test with this name.
pub fn overrides_of(registry: &Registry, file: &Path, name: Option<&str>) -> Vec<OverrideId> {
    registry.sandbox_overrides_for(&file_test_id(file, name))
}

/// The sets of entries that the file's tests have, as far as this answer and the file's text tell.
pub fn sets_to_list(registry: &Registry, file: &Path, answer: &FileAnswer) -> BTreeSet<Vec<OverrideId>> {
    let mut sets = BTreeSet::new();
    if !registry.overrides.iter().any(Override::changes_sandbox) {
        return sets;
    }
    let mut listed = HashSet::new();
    for test in tests_of(answer) {
        listed.insert(test.function());
        sets.insert(overrides_of(registry, file, Some(&test.name)));
    }
    // A test may exist only under its entry, or its file may not load without.
    for name in written_tests(&source_file::sample_of(&registry.root.join(file))) {
        if !listed.contains(name.as_str()) {
            sets.insert(overrides_of(registry, file, Some(&name)));
        }
    }
    sets
}

/// The names of the functions and methods that look like tests.
fn written_tests(source: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut classes: Vec<(usize, &str)> = Vec::new();
    for line in source.lines() {
        let code = line.trim_start();
        let indent = line.len() - code.len();
        let Some((keyword @ ("class" | "def"), rest)) = code.trim_start_matches("async ").split_once(' ')
        else {
            continue;
        };
        let name = rest.split(['(', ':', '[']).next().unwrap_or_default().trim();
        classes.retain(|(outer, _)| *outer < indent);
        if keyword == "class" {
            classes.push((indent, name));
        } else if name.starts_with("test") {
            names.push(Vec::from_iter(classes.iter().map(|(_, class)| *class).chain([name])).join("::"));
        }
    }
    names
}

fn tests_of(answer: &FileAnswer) -> &[ListedTest] {
    answer.as_ref().map_or(&[], |file| &file.tests)
}

/// Puts the tests of all listings into one order, in which a test keeps the place that it has without overrides.
pub fn align_positions<'a>(files: impl Iterator<Item = &'a mut AnswersByOverrides>) {
    let files = Vec::from_iter(files);
    let all = files.iter().flat_map(|answers| answers.values());
    // The gap after each place has room for every other test.
    let gap = 1 + all.map(|answer| tests_of(answer).len()).sum::<usize>();
    let (mut end_of_earlier_files, mut moved) = (0, 0);
    for answers in files {
        let mut places = BTreeMap::new();
        let has_others = answers.keys().any(|overrides| !overrides.is_empty());
        let start = end_of_earlier_files;
        for (overrides, answer) in answers {
            let Ok(file) = answer else { continue };
            if overrides.is_empty() {
                for test in &mut file.tests {
                    test.position = (test.position + 1) * gap;
                    end_of_earlier_files = end_of_earlier_files.max(test.position);
                    if has_others {
                        places.insert(test.name.clone(), test.position);
                    }
                }
                continue;
            }
            file.tests.sort_by_key(|test| test.position);
            let mut place = start;
            for test in &mut file.tests {
                place = places.get(&test.name).copied().unwrap_or(place);
                moved += 1;
                test.position = place + moved;
            }
        }
    }
}

/// Makes one answer of a file's. Also returns the tests that exist only under entries which are not their own.
pub fn merge(
    registry: &Registry,
    file: &Path,
    mut answers: AnswersByOverrides,
) -> (FileAnswer, Vec<ListedTest>) {
    let of_file = overrides_of(registry, file, None);
    if answers.len() == 1 {
        return (answers.remove(&of_file).expect("a file is listed under its own entries"), Vec::new());
    }
    let mut tests = Vec::new();
    let mut names: HashSet<&str> = HashSet::new();
    let mut sets_with_tests = HashSet::new();
    let mut elsewhere = Vec::new();
    for (overrides, answer) in &answers {
        for test in tests_of(answer) {
            let own = overrides_of(registry, file, Some(&test.name));
            // Where the file skips or does not load, the test says so when it is run.
            let is_unlistable =
                answers[&own].as_ref().ok().is_none_or(|file| file.outcome == CollectionOutcome::Skipped);
            if own == *overrides || (is_unlistable && !names.contains(test.name.as_str())) {
                names.insert(&test.name);
                tests.push(test.clone());
                sets_with_tests.insert(own);
            } else if !overrides.is_empty() {
                elsewhere.push(test);
            }
        }
    }
    let foreign = elsewhere.into_iter().filter(|test| names.insert(&test.name)).cloned().collect();
    for (overrides, answer) in &answers {
        if answer.is_err() && *overrides != of_file && !sets_with_tests.contains(overrides) {
            return (answer.clone(), foreign);
        }
    }
    let mut passed = answers.values().flatten().filter(|file| file.outcome == CollectionOutcome::Passed);
    let own_answer = &answers[&of_file];
    let has_passed = own_answer.as_ref().is_ok_and(|file| file.outcome == CollectionOutcome::Passed);
    match passed.next() {
        Some(listed) if has_passed || !tests.is_empty() => {
            tests.sort_by_key(|test| test.position);
            (Ok(ListedFile { tests, ..listed.clone() }), foreign)
        }
        _ => (own_answer.clone(), foreign),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_named_by_their_classes() {
        let source = "if SLOW:\n  async def test_a(): pass\nclass TestB(Base):\n  def helper(self): pass\n  \
                      class TestC:\n    def test_d(self): pass\n  def test_e(self): pass\ndef test_f(): pass";
        assert_eq!(written_tests(source), ["test_a", "TestB::TestC::test_d", "TestB::test_e", "test_f"]);
    }
}
