//! Decides which family a test belongs to, and words the problem when that is no family or two.
//!
//! Each kind works out which families match a test, and [`owner`] picks among them by one rule for all kinds.

use std::path::{Path, PathBuf};

use super::file_tests::id_part;
use super::kind_of;
use crate::base::error::{Error, Result};
use crate::base::glob;
use crate::config::{Pattern, Registry};
use crate::model::{FamilyId, TestCase};

/// A family whose keys take a test, with the line of the registry that takes it.
#[derive(Debug, Clone, Copy)]
pub struct FamilyMatch {
    pub family: FamilyId,
    pub line: usize,
}

/// A test that no family takes, though none leaves it out on purpose.
#[derive(Debug)]
pub struct UntakenTest {
    pub id: String,
    /// The line of the registry to report it at.
    pub line: usize,
    pub place: UntakenPlace,
}

#[derive(Debug)]
pub enum UntakenPlace {
    /// The test is this file. `runner` would run it; without one, `discover` matches it.
    File { path: PathBuf, runner: Option<&'static str> },
    /// The test was found by building what this family names.
    BuildOf(FamilyId),
}

impl UntakenTest {
    pub fn built(id: &str, registry: &Registry, family: FamilyId) -> Self {
        Self { id: id.to_owned(), line: registry.families[family].line, place: UntakenPlace::BuildOf(family) }
    }

    pub fn file(path: &Path, line: usize, runner: Option<&'static str>) -> Self {
        Self { id: id_part(path), line, place: UntakenPlace::File { path: path.to_owned(), runner } }
    }

    pub fn path(&self) -> Option<&PathBuf> {
        match &self.place {
            UntakenPlace::File { path, .. } => Some(path),
            UntakenPlace::BuildOf(_) => None,
        }
    }

    pub fn describe(&self, registry: &Registry) -> String {
        let fault = in_no_family(registry, &self.id, self.line);
        match self.place {
            UntakenPlace::File { runner: Some(runner), .. } => {
                format!("{fault}, though {runner} would run it")
            }
            _ => fault,
        }
    }
}

/// The one family that gets a test. A `remainder` family yields to every other, and a tie is an error.
pub fn owner(registry: &Registry, test: &str, candidates: &[FamilyMatch]) -> Result<Option<FamilyId>> {
    let yields = |candidate: &FamilyMatch| registry.families[candidate.family].remainder;
    let all_yield = candidates.iter().all(yields);
    let mut strongest = candidates.iter().filter(|candidate| all_yield || !yields(candidate));
    match (strongest.next(), strongest.next()) {
        (Some(first), Some(second)) => Err(in_two_families(registry, test, *first, *second)),
        (only, _) => Ok(only.map(|candidate| candidate.family)),
    }
}

/// For `explain`: says which line of the registry puts the test in its family.
pub fn membership(registry: &Registry, case: &TestCase) -> String {
    let family = &registry.families[case.family];
    let matches = |pattern: &&Pattern| {
        let (glob, subject) = match &case.file {
            Some(file) if family.kind.takes_files() => {
                (glob::over_walked_paths(&pattern.text), file.as_path())
            }
            _ => (glob::over_names(&pattern.text), case.id.as_ref()),
        };
        glob.is_ok_and(|glob| glob.compile_matcher().is_match(subject))
    };
    let (why, line) = match family.tests.iter().find(matches) {
        Some(pattern) => (format!("`{}` matches it", pattern.text), pattern.line),
        None => (kind_of(family).membership_without_a_glob(), family.line),
    };
    let unclaimed = if family.remainder { ", and no other family claims it" } else { "" };
    format!("{why} ({}){unclaimed}", registry.at(line))
}

pub fn in_two_families(registry: &Registry, test: &str, first: FamilyMatch, second: FamilyMatch) -> Error {
    let [first, second] = [first, second].map(|candidate| {
        format!("`{}` ({})", registry.families[candidate.family].name, registry.at(candidate.line))
    });
    Error::setup(format!("{test} is in two families: {first} and {second}"))
        .help("`exclude` it from one of them, or give exactly one of them `remainder = true`")
}

pub fn in_no_family(registry: &Registry, test: &str, line: usize) -> String {
    format!("{}: {test} is in no family", registry.at(line))
}

pub fn matches_nothing(registry: &Registry, pattern: &Pattern) -> String {
    format!("{}: `{}` matches nothing", registry.at(pattern.line), pattern.text)
}

pub fn bad_glob(registry: &Registry, pattern: &Pattern, cause: impl std::fmt::Display) -> Error {
    Error::setup(format!("{}: cannot use the glob `{}`: {cause}", registry.at(pattern.line), pattern.text))
}
