//! Where tests are written, for `--list --format json` and for `FILE:LINE`.
//!
//! An ordinary run never asks. pytest tells the lines as it lists, and the other kinds find them in an *outline* of the
//! file: its functions and modules, each with its lines. In doubt there is no answer, since a wrong one would run
//! another test than the one that was meant.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::kind_of;
use super::source_file::start_of;
use crate::config::Registry;
use crate::model::{TestCase, TestLines};

const MOST_SOURCE_BYTES: usize = 64 << 20;

#[derive(Debug, PartialEq)]
pub struct TestPlace {
    /// Relative to the registry.
    pub file: PathBuf,
    pub lines: Option<TestLines>,
}

/// The definitions of one file by name. A name may have several, of which a build takes one.
#[derive(Default)]
pub struct Outline {
    pub functions: HashMap<String, Vec<TestLines>>,
    pub modules: HashMap<String, Vec<ModuleBody>>,
}

pub enum ModuleBody {
    Inline,
    /// The module has a file of its own, at the usual path or at this one.
    File(Option<PathBuf>),
    Unknown,
}

impl Outline {
    pub fn add_function(&mut self, name: String, first: u32, line: u32, last: u32) {
        self.functions.entry(name).or_default().push(TestLines { line, spans: vec![(first, last)] });
    }

    /// The lines of the function with this name, unless there are several.
    pub fn lines_of(&self, name: &str) -> Option<TestLines> {
        match &self.functions.get(name)?[..] {
            [only] => Some(only.clone()),
            _ => None,
        }
    }
}

/// Reads each source file once.
pub struct SourceOutlines<'a> {
    pub root: &'a Path,
    by_file: HashMap<PathBuf, Rc<Outline>>,
}

impl<'a> SourceOutlines<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, by_file: HashMap::new() }
    }

    pub fn text_of(&self, file: &Path) -> Vec<u8> {
        start_of(&self.root.join(file), MOST_SOURCE_BYTES)
    }

    pub fn outline_of(&mut self, file: &Path, read: fn(&[u8]) -> Outline) -> Rc<Outline> {
        if !self.by_file.contains_key(file) {
            self.by_file.insert(file.to_owned(), Rc::new(read(&self.text_of(file))));
        }
        Rc::clone(&self.by_file[file])
    }

    /// Where a test is written. One that is a whole file has no line.
    pub fn place_of_test(&mut self, registry: &Registry, test: &TestCase) -> Option<TestPlace> {
        let file = test.file.as_deref()?;
        match test.id.name() {
            Some(name) if !test.is_group => {
                kind_of(&registry.families[test.family]).place_of(test, file, name, self)
            }
            _ => Some(TestPlace { file: file.to_owned(), lines: None }),
        }
    }

    /// Where the case at this index of a test is written.
    pub fn place_of_case(&mut self, registry: &Registry, test: &TestCase, index: usize) -> Option<TestPlace> {
        let cases = &test.part.as_ref()?.tests;
        let file = cases.file_of(index).or(test.file.as_deref())?;
        kind_of(&registry.families[test.family]).place_of(test, file, &cases.names()[index], self)
    }
}
