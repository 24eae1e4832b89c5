//! The trait that each kind of test implements.
//!
//! The methods come in groups: the registry, finding tests, running them, starting them by hand, selecting them, and
//! comparing them with a base. Only `syntax`, `discover` and `needs_tools_to_list` are required. A kind overrides
//! others where it needs to.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::affected::DependencyGraph;
use super::init::{DraftRequest, FamilyDraft};
use super::own_command::ShellPlan;
use super::places::{SourceOutlines, TestPlace};
use super::reader::LineReader;
use super::survey::{Discovery, DiscoveryRequest};
use super::{AffectedTests, BuildOptions, CoverageParts, CoverageReportCommand, EntryPlan, TypedRun};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, KindSyntax, Registry};
use crate::model::{
    Action, CoverageFigures, FamilyId, Invocation, Lister, Listing, ListingDetails, TestCase,
};

/// A kind of test. Kinds hold no state, and a `family` that a method is given is always of that kind.
pub trait Kind: Sync {
    // The registry

    /// The kind's name, and the keys that only its families have.
    fn syntax(&self) -> &'static KindSyntax;

    /// The family's `command`: the words that go before the arguments that tripline adds.
    fn configured_command<'a>(&self, _family: &'a Family) -> &'a [String] {
        &[]
    }

    /// The family's `manifest`, for a kind that builds its tests from one.
    fn manifest<'a>(&self, _family: &'a Family) -> Option<&'a str> {
        None
    }

    /// The family's `cwd`, for a kind that has that key.
    fn cwd<'a>(&self, _family: &'a Family) -> Option<&'a str> {
        None
    }

    /// The families that `init` writes, for a kind whose runner finds its own tests. `lister` runs the runner in the
    /// sandbox of a family of the request's trial registry.
    fn draft_families(&self, _: &DraftRequest, _lister: &mut dyn Lister) -> Result<Vec<FamilyDraft>> {
        Ok(Vec::new())
    }

    /// The families that `init` writes for the tests that are left after those. `earlier` are all drafts so far.
    fn draft_from_plan(
        &self,
        _: &DraftRequest,
        _: &ShellPlan,
        _earlier: &[FamilyDraft],
    ) -> Result<Vec<FamilyDraft>> {
        Ok(Vec::new())
    }

    // Finding tests

    /// Starts to find the tests of the kind's wanted families, of which there may be none. This must be
    /// quick: building and listing belong in the returned [`Discovery`].
    fn discover<'a>(&self, request: &DiscoveryRequest<'a, '_>) -> Result<Box<dyn Discovery + 'a>>;

    /// Whether listing runs the kind's tools, so that a machine with an unmet gate may find other tests.
    fn needs_tools_to_list(&self) -> bool;

    /// What one of the kind's listings says beside the tests, for the reports.
    fn listing_details(&self, _listing: &Listing) -> ListingDetails {
        ListingDetails::default()
    }

    /// Whether the family takes only some tests of its files, so that others of the kind may share them.
    fn takes_part_of_a_file(&self, _family: &Family) -> bool {
        false
    }

    /// For `explain`: why a test that no glob matches is in its family.
    fn membership_without_a_glob(&self) -> String {
        format!("it is one of the {} tests that the family selects", self.syntax().name)
    }

    /// Where the kind's tools would build in a project at `root`, even one without a family of the kind. This
    /// must run no program.
    fn presumed_build_directories(
        &self,
        _root: &Path,
        _host: &Host,
        _options: &BuildOptions,
    ) -> Vec<PathBuf> {
        Vec::new()
    }

    /// For `explain`: a name for the kind's build folder outside the project. The path is not shown, since it
    /// may come from one of the caller's variables.
    fn build_folder_name(&self, _registry: &Registry) -> Option<&'static str> {
        None
    }

    /// Whether `-p NAME` may mean a package of this kind, so that no other kind refuses the name as unknown.
    fn may_have_package(&self, _name: &str) -> bool {
        false
    }

    /// Whether the kind reads this flag of [`BuildOptions`], which is given by its long name.
    fn reads_build_flag(&self, _flag: &str) -> bool {
        false
    }

    /// Whether a family's `exclude` may name single tests, though its globs are over files.
    fn excludes_by_id(&self) -> bool {
        false
    }

    // Running tests

    /// Whether the kind's tests run in the project's virtualenv if there is one, whichever Python is on PATH.
    fn prefers_virtualenv(&self) -> bool {
        false
    }

    /// If the kind's runner must not get this flag after `--`, returns tripline's flag to use instead.
    fn replacement_for_flag(&self, _family: &Family, _flag: &str) -> Option<&'static str> {
        None
    }

    /// Whether the kind's runner would take a word that is no flag for tests to run, given the word before it.
    fn takes_for_tests(&self, _previous: &str, _word: &str) -> bool {
        false
    }

    /// The setting that keeps the tests of one file from sharing a process.
    fn setting_that_parts_tests(&self, _family: &Family) -> &'static str {
        r#"per = "test""#
    }

    /// The setting that runs a test in one process with those that are written beside it.
    fn setting_that_joins_tests(&self) -> &'static str {
        r#"per = "file""#
    }

    /// For a kind whose own runner has one process for all tests of a container, while tripline has one for each:
    /// how to run `test` with these others of its container.
    fn in_one_process(&self, _test: &TestCase, _others: &[&TestCase]) -> Option<Action> {
        None
    }

    /// The setting with which the family's tests would share their start-up, unless they do already.
    fn setting_that_shares_starts(&self, _family: &Family) -> Option<SharingSetting> {
        None
    }

    /// Wraps `command` so that it starts as the test with this invocation does, for example in the test's
    /// virtualenv.
    fn wrap_like_test(&self, _invocation: &Invocation, command: Vec<OsString>) -> Vec<OsString> {
        command
    }

    /// The reader for a test whose format is `OutputFormat::OfKind` with this dialect. With `None`, the exit
    /// status alone decides.
    fn reader(&self, _dialect: &str) -> Option<Box<dyn LineReader>> {
        None
    }

    /// Whether a skip inside one of the family's tests skips only a part of that test, as one check of a
    /// script does, and never a test in its own right.
    fn has_parts_of_tests(&self, _family: &Family) -> bool {
        false
    }

    /// The variables that differ from one start of a test to the next. `attempt` counts from 1.
    fn attempt_variables(
        &self,
        _invocation: &Invocation,
        _dialect: &str,
        _slot: usize,
        _attempt: u32,
    ) -> Vec<(OsString, OsString)> {
        Vec::new()
    }

    /// The name of a variable that the kind sets anew in each run. `--cached` must not count it as an input.
    fn run_id_variable(&self) -> Option<&'static str> {
        None
    }

    /// The commands that combine the code coverage which the kind's tests measured. `whole` are the families
    /// of which every test ran.
    fn coverage_report_commands(
        &self,
        _: &Registry,
        _parts: &[&CoverageParts],
        _whole: &[FamilyId],
    ) -> Vec<CoverageReportCommand> {
        Vec::new()
    }

    /// Takes the figures out of what one of those commands printed. Only one that applies no floor prints any.
    fn read_coverage_figures(&self, _output: &mut Vec<u8>) -> Option<CoverageFigures> {
        None
    }

    // Starting tests by hand

    /// For `enter`: reads a command, if it starts the kind's runner.
    fn read_typed(&self, registry: &Registry, _: &Host, words: &[OsString]) -> Result<Option<TypedRun>> {
        Ok(TypedRun::by_name(self.syntax(), registry, words))
    }

    /// For `enter --install`: adds the files that need lines. `files` are those of each family.
    fn add_entry_points(
        &self,
        registry: &Registry,
        _: &Host,
        _files: &[Vec<PathBuf>],
        plan: &mut EntryPlan,
    ) -> Result<()> {
        for (_, family) in registry.families_of(self.syntax()) {
            plan.leave_out(family, &format!("there are no lines for the kind `{}`", self.syntax().name));
        }
        Ok(())
    }

    // Selecting tests

    /// Whether the family's `args`, with the words after `--`, ask that a name on the command line match whole.
    fn asks_for_exact_names(&self, _family: &Family) -> bool {
        false
    }

    /// Where the test with this name is written, which is `test` or one of its cases. `file` is the file that the
    /// kind gave it.
    fn place_of(
        &self,
        test: &TestCase,
        file: &Path,
        name: &str,
        _sources: &mut SourceOutlines,
    ) -> Option<TestPlace> {
        let lines = test.part.as_ref().and_then(|part| part.tests.lines_of(name));
        Some(TestPlace { file: file.to_owned(), lines: lines.cloned() })
    }

    /// The extensions of the files that the kind's tests are built from. A path that holds such a file may
    /// select those tests.
    fn source_extensions(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether the kind's tests take such a file in by its name, though no glob of the registry matches it.
    fn takes_unlisted(&self, file: &Path) -> bool {
        self.source_extensions().iter().any(|extension| file.extension() == Some(extension.as_ref()))
    }

    /// For `--changed`: what a file affects, beyond the tests in it and `changed-by`.
    fn dependency_graph(
        &self,
        _registry: &Registry,
        _host: &Host,
    ) -> Result<Option<Box<dyn DependencyGraph>>> {
        Ok(None)
    }

    /// Whether a family's file that holds no test, such as conftest.py, may serve all of the family's tests.
    fn has_helper_files(&self) -> bool {
        false
    }

    /// For `--rerun-failed`: adds the tests that may have taken the place of the one with this id.
    fn add_successors(&self, _stored_id: &str, _affected: &mut AffectedTests) {}

    // Comparing with a base

    /// Whether this file holds only tests or their helpers, and none of the code under test. `is_taken` says whether
    /// the family's globs take it.
    fn is_only_for_tests(&self, _file: &Path, _content: &[u8], is_taken: bool) -> bool {
        is_taken
    }

    /// Where a test is written. `root` is the registry's folder.
    fn source_of(&self, test: &TestCase, _root: &Path) -> Option<TestSource> {
        Some(TestSource { file: test.file.clone()?, line: None })
    }

    /// Whether this failing line says that the test's file did not load.
    fn is_failure_to_load(&self, _failing_line: &str) -> bool {
        false
    }

    /// Whether a package is built the same if `-p` names it alone.
    fn builds_packages_apart(&self) -> bool {
        false
    }

    /// Whether this line of a failed test's output may tell how it failed. A quote of its source does not.
    fn may_tell_of_failure(&self, _line: &str) -> bool {
        true
    }
}

#[derive(Clone, Copy)]
pub struct SharingSetting {
    /// The line to write in the family's table.
    pub line: &'static str,
    /// Whether all of the family's tests would share a start, and not only those of one file or package.
    pub spans_family: bool,
}

pub struct TestSource {
    /// Relative to the registry.
    pub file: PathBuf,
    /// For an example in a comment, which has no name: the line that opens it, counted from 1.
    pub line: Option<usize>,
}
