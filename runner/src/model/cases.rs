//! Cases: the tests that share one process, and so count as one.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Action, Status, TestCase, TestId, Violation};

/// The tests that one family has in one file, or in one package.
pub trait FileTests: std::fmt::Debug + Send + Sync {
    /// The tests' names, as they are spelled in ids.
    fn names(&self) -> &[String];
    /// Runs the tests at these indices of [`Self::names`] in one process. Of several, each is reported as a case.
    fn run(&self, chosen: &[usize]) -> Action;
    /// For a package: the file that holds the test at this index, relative to the registry.
    fn file_of(&self, _index: usize) -> Option<&Path> {
        None
    }
    /// The lines of the test with this name, if its runner was asked for them.
    fn lines_of(&self, _name: &str) -> Option<&TestLines> {
        None
    }
}

/// Where a test stands in its file. Lines are counted from 1.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct TestLines {
    /// The line that names the test.
    pub line: u32,
    /// The first and the last line of each stretch that belongs to the test, with its decorators or attributes.
    pub spans: Vec<(u32, u32)>,
}

impl TestLines {
    pub fn contains(&self, line: u32) -> bool {
        self.spans.iter().any(|(first, last)| (*first..=*last).contains(&line))
    }
}

/// Ties a test to the other tests of its file, so that a selector can narrow it to some of them.
#[derive(Debug, Clone)]
pub struct FilePart {
    pub tests: Arc<dyn FileTests>,
    /// Whether the test runs all of `tests`, and not only some.
    pub is_whole: bool,
}

/// How one case ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CaseOutcome {
    pub name: String,
    pub status: Status,
    /// Why the case failed or skipped, in the words of its runner.
    pub reason: Option<String>,
    pub output: Option<String>,
    pub duration: Duration,
    /// The lengths that the results file had while the case ran, if its runner writes that as it goes. The end is
    /// `u64::MAX` until the case has ended.
    pub span: Range<u64>,
    pub violations: Vec<Violation>,
    /// Whether it is a TAP check, which only describes its test. No rule for skips or for the cache looks at one.
    pub is_check: bool,
}

impl CaseOutcome {
    pub fn new(name: String, status: Status, reason: Option<String>) -> Self {
        Self {
            name,
            status,
            reason,
            output: None,
            duration: Duration::ZERO,
            span: 0..0,
            violations: Vec::new(),
            is_check: false,
        }
    }

    /// Whether the case has started and has no result, as when its process ended while it ran.
    pub fn is_unfinished(&self) -> bool {
        self.span.end == u64::MAX
    }
}

impl TestCase {
    pub fn has_cases(&self) -> bool {
        self.part.as_ref().is_some_and(|part| part.is_whole)
    }

    /// The test's file, or those of its package's tests.
    pub fn files(&self) -> Vec<&Path> {
        let (None, Some(FilePart { tests, .. })) = (&self.file, &self.part) else {
            return Vec::from_iter(self.file.as_deref());
        };
        let files = BTreeSet::from_iter((0..tests.names().len()).filter_map(|index| tests.file_of(index)));
        Vec::from_iter(files)
    }

    pub fn case_ids(&self) -> Vec<TestId> {
        match &self.part {
            Some(part) if part.is_whole => part.tests.names().iter().map(|name| self.id.case(name)).collect(),
            _ => Vec::new(),
        }
    }

    /// The test that runs only the chosen cases. It gets an id of its own, since it cannot give the whole file's
    /// verdict and time.
    pub fn narrowed_to(self, chosen: &[usize]) -> Self {
        let Some(FilePart { tests, .. }) = self.part else { return self };
        let share = format!("({} of {} cases)", chosen.len(), tests.names().len());
        let (id, file) = match (chosen, self.id.name()) {
            ([only], _) => (self.id.case(&tests.names()[*only]), tests.file_of(*only)),
            // Two parts of one file or package may be narrowed alike.
            (_, Some(part)) => (self.id.case(&format!("{part} {share}")), None),
            (_, None) => (self.id.case(&share), None),
        };
        Self {
            id,
            file: file.map(Path::to_owned).or(self.file),
            is_group: chosen.len() != 1,
            action: tests.run(chosen),
            part: Some(FilePart { tests, is_whole: false }),
            ..self
        }
    }
}
