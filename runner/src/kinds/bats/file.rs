//! The commands that run a family's tests of one file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::output::{BatsDialect, EmptyRun};
use super::tags::TagFilter;
use crate::kinds::file_tests::id_part;
use crate::kinds::invocation::{SharedVariables, as_operand, invocation};
use crate::model::{Action, FileTests, Invocation};

/// With these, a family leaves tests out on purpose.
const FILTER_FLAGS: &[&str] = &["-f", "--filter", "--negative-filter", "--filter-tags", "--filter-status"];

/// A test as its file declares it.
#[derive(Debug, Clone)]
pub struct DeclaredTest {
    pub name: String,
    pub tags: Vec<String>,
    /// Picks this test alone.
    pub filter: String,
}

#[derive(Debug, Clone)]
pub struct BatsCommand {
    pub root: PathBuf,
    pub words: Vec<String>,
    pub args: Vec<String>,
    pub variables: SharedVariables,
    /// Whether its bats knows `BATS_TEST_RETRIES`.
    pub can_retry: bool,
}

impl BatsCommand {
    pub fn has_own_filter(&self) -> bool {
        self.words.iter().chain(&self.args).any(|word| FILTER_FLAGS.contains(&word.as_str()))
    }

    pub fn invocation(&self, args: impl IntoIterator<Item = String>, file: Option<&Path>) -> Invocation {
        let words = self.words.iter().cloned().chain(args).map(OsString::from);
        invocation(words.chain(file.map(|it| as_operand(it.as_os_str()))), &self.root, &self.variables)
    }
}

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

    pub fn run_whole(&self, may_be_empty: bool) -> Action {
        self.action(None, may_be_empty, Some(self.names.clone()), 1)
    }

    fn action(
        &self,
        filter: Option<String>,
        may_be_empty: bool,
        cases: Option<Vec<String>>,
        fewest: usize,
    ) -> Action {
        let filter = filter.into_iter().flat_map(|filter| ["--filter".to_owned(), filter]);
        // `cat` gives TAP with a line for each try, where `--tap` shows only the last. It comes after the
        // family's `args`, since the last formatter wins.
        let format: &[&str] = if self.command.can_retry { &["--formatter", "cat"] } else { &["--tap"] };
        let args = self.command.args.iter().cloned().chain(format.iter().map(|word| word.to_string()));
        let is_lenient = may_be_empty || self.command.has_own_filter();
        let empty_run = if is_lenient { EmptyRun::Skips } else { EmptyRun::Fails };
        let dialect = BatsDialect { empty_run, cases, fewest: if is_lenient { 0 } else { fewest } };
        Action::Run(
            self.command.invocation(args.chain(self.tags.flags()).chain(filter), Some(&self.path)),
            dialect.format(),
        )
    }
}

impl FileTests for BatsFile {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn run(&self, chosen: &[usize]) -> Action {
        let filter = Vec::from_iter(chosen.iter().map(|at| &*self.filters[*at])).join("|");
        let cases = (chosen.len() > 1).then(|| chosen.iter().map(|at| self.names[*at].clone()).collect());
        self.action(Some(filter), false, cases, chosen.len())
    }
}
