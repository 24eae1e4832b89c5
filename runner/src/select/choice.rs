//! How much of one test a command line asks for. Only a file that has cases can be asked for in part.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::selector::is_in;
use crate::model::{Action, IdExpression, TestCase};

#[derive(Debug, Clone, PartialEq)]
pub enum Choice {
    Whole,
    /// Indices into the test's cases.
    Cases(BTreeSet<usize>),
}

impl Choice {
    pub const NOTHING: Self = Self::Cases(BTreeSet::new());

    /// The cases for whose index and id `is_wanted` holds.
    pub fn of_cases(test: &TestCase, is_wanted: impl Fn(usize, &str) -> bool) -> Self {
        let ids = test.case_ids();
        Self::Cases((0..ids.len()).filter(|index| is_wanted(*index, &ids[*index])).collect())
    }

    /// What these files and folders hold of a test that is at one of them. Only a package has several files.
    pub fn at_paths(test: &TestCase, paths: &[PathBuf]) -> Self {
        let (None, Some(part)) = (&test.file, &test.part) else { return Self::Whole };
        let is_at_path = |file| paths.iter().any(|path| is_in(file, path));
        Self::of_cases(test, |index, _| part.tests.file_of(index).is_some_and(is_at_path))
    }

    fn includes(&self, index: usize) -> bool {
        match self {
            Self::Whole => true,
            Self::Cases(cases) => cases.contains(&index),
        }
    }

    pub fn is_nothing(&self) -> bool {
        *self == Self::NOTHING
    }

    pub fn is_all_of(&self, test: &TestCase) -> bool {
        match self {
            Self::Whole => true,
            Self::Cases(cases) => !cases.is_empty() && cases.len() == test.case_ids().len(),
        }
    }

    pub fn add(&mut self, other: Self) {
        match (self, other) {
            (Self::Cases(cases), Self::Cases(more)) => cases.extend(more),
            (choice, _) => *choice = Self::Whole,
        }
    }

    /// Narrows the choice by `-k`. A file that cannot be loaded stays, since it may hold a test that matches.
    pub fn keep_matching(&mut self, test: &TestCase, expression: &IdExpression) {
        if test.has_cases() {
            *self = Self::of_cases(test, |index, id| self.includes(index) && expression.matches(id));
        } else if !expression.matches(&test.id) && !matches!(test.action, Action::Broken(_)) {
            *self = Self::NOTHING;
        }
    }

    /// The test, narrowed to the chosen cases.
    pub fn apply(&self, test: TestCase) -> TestCase {
        match self {
            Self::Cases(cases) if !self.is_all_of(&test) => {
                test.narrowed_to(&Vec::from_iter(cases.iter().copied()))
            }
            _ => test,
        }
    }
}
