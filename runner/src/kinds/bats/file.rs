//! The commands that run a family's tests of one file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::output::{BatsDialect, EmptyRun};
use super::tags::TagFilter;
use crate::kinds::file_tests::id_part;
use crate::kinds::invocation::{SharedVariables, invocation};
use crate::kinds::working_folder::WorkingFolder;
use crate::model::{Action, FileTests, Invocation};

/// The flags with which a family leaves tests out on purpose.
const FILTER_FLAGS: &[&str] = &["-f", "--filter", "--negative-filter", "--filter-tags", "--filter-status"];

/// A test as its file declares it.
#[derive(Debug, Clone)]
pub struct DeclaredTest {
    pub name: String,
    pub tags: Vec<String>,
    /// The value for `--filter` that picks this test alone.
    pub filter: String,
}

/// How one family starts bats.
#[derive(Debug, Clone)]
pub struct BatsCommand {
    pub folder: WorkingFolder,
    pub words: Vec<String>,
    pub args: Vec<String>,
    pub variables: SharedVariables,
    /// Whether its bats knows `BATS_TEST_RETRIES`.
    pub can_retry: bool,
    /// Whether its bats knows `--filter`.
    pub can_filter: bool,
}

impl BatsCommand {
    pub fn has_own_filter(&self) -> bool {
        self.words.iter().chain(&self.args).any(|word| FILTER_FLAGS.contains(&word.as_str()))
    }

    pub fn invocation(&self, args: impl IntoIterator<Item = String>, file: Option<&Path>) -> Invocation {
        let words = self.words.iter().cloned().chain(args).map(OsString::from);
        let operand = file.map(|path| self.folder.operand(path));
        invocation(words.chain(operand), &self.folder.path, &self.variables)
    }
}

/// The tests that one family has in one file. `names` and `filters` are in the same order.
#[derive(Debug)]
pub struct BatsFile {
    command: Arc<BatsCommand>,
    path: PathBuf,
    tags: TagFilter,
    names: Vec<String>,
    filters: Vec<String>,
}

impl BatsFile {
    pub fn new(command: &Arc<BatsCommand>, path: &Path, tags: TagFilter, tests: &[&DeclaredTest]) -> Self {
        let (names, filters) = tests.iter().map(|test| (id_part(&test.name), test.filter.clone())).unzip();
        Self { command: Arc::clone(command), path: path.to_owned(), tags, names, filters }
    }

    /// Runs all of the family's tests in the file. With `may_be_empty`, it is a skip if bats selects none.
    pub fn run_whole(&self, may_be_empty: bool) -> Action {
        self.action(None, may_be_empty, Some(self.names.clone()), 1)
    }

    /// `cases` and `fewest` are as in [`BatsDialect`].
    fn action(
        &self,
        filter: Option<String>,
        may_be_empty: bool,
        cases: Option<Vec<String>>,
        fewest: usize,
    ) -> Action {
        let mut args = self.command.args.clone();
        // `cat` gives TAP with a line for each try, where `--tap` shows only the last. It comes after the
        // family's `args`, since the last formatter wins.
        if self.command.can_retry {
            args.extend(["--formatter".to_owned(), "cat".to_owned()]);
        } else {
            args.push("--tap".to_owned());
        }
        args.extend(self.tags.flags());
        if let Some(filter) = filter {
            args.extend(["--filter".to_owned(), filter]);
        }
        let dialect = if may_be_empty || self.command.has_own_filter() {
            BatsDialect { empty_run: EmptyRun::Skips, cases, fewest: 0 }
        } else {
            BatsDialect { empty_run: EmptyRun::Fails, cases, fewest }
        };
        Action::Run(self.command.invocation(args, Some(&self.path)), dialect.format())
    }
}

impl FileTests for BatsFile {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn run(&self, chosen: &[usize]) -> Action {
        let filters: Vec<&str> = chosen.iter().map(|index| self.filters[*index].as_str()).collect();
        let cases = if chosen.len() > 1 {
            Some(chosen.iter().map(|index| self.names[*index].clone()).collect())
        } else {
            None
        };
        self.action(Some(filters.join("|")), false, cases, chosen.len())
    }
}
