//! What a kind of test does. A method with a default is for the kinds that need it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::affected::DependencyGraph;
use super::init::FamilyDraft;
use super::reader::LineReader;
use super::survey::{Discovery, DiscoveryRequest};
use super::{AffectedTests, BuildOptions, CoverageParts, Summation};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, KindSyntax, Registry};
use crate::model::{FamilyId, Invocation, Lister};

/// A `family` that a method is given is always of this kind.
pub trait Kind: Sync {
    // The registry

    /// Its name and its own keys.
    fn syntax(&self) -> &'static KindSyntax;

    /// The words that the registry puts before tripline's own.
    fn configured_command<'a>(&self, _family: &'a Family) -> &'a [String] {
        &[]
    }

    /// The families that `init` writes for the project at `root`, given those of the kinds before it.
    fn draft_families(
        &self,
        _root: &Path,
        _host: &Host,
        _earlier: &[FamilyDraft],
    ) -> Result<Vec<FamilyDraft>> {
        Ok(Vec::new())
    }

    /// The same, for a kind that asks its runner. `trial` has one family of the kind, in whose sandbox `lister` does.
    fn draft_by_listing(
        &self,
        _trial: &Registry,
        _host: &Host,
        _lister: &mut dyn Lister,
    ) -> Result<Vec<FamilyDraft>> {
        Ok(Vec::new())
    }

    // Finding tests

    /// Starts to find the tests of all its wanted families, which may be none. It only does what is quick.
    fn discover<'a>(&self, request: &DiscoveryRequest<'a, '_>) -> Result<Box<dyn Discovery + 'a>>;

    /// Whether listing runs the kind's tools, so that a machine with an unmet gate may find other tests.
    fn needs_tools_to_list(&self) -> bool;

    /// Whether the family takes only some tests of its files, so that others of the kind may share them.
    fn takes_part_of_a_file(&self, _family: &Family) -> bool {
        false
    }

    /// For `explain`: why a test that no glob matches is in its family.
    fn membership_without_a_glob(&self) -> String {
        format!("it is one of the {} tests that the family selects", self.syntax().name)
    }

    /// Where its tools would build in a project at `root`, even one without a family of the kind. Runs nothing.
    fn presumed_build_directories(
        &self,
        _root: &Path,
        _host: &Host,
        _options: &BuildOptions,
    ) -> Vec<PathBuf> {
        Vec::new()
    }

    /// For `explain`: what to call its build folder outside this project, whose path a variable may have given.
    fn build_folder_name(&self, _registry: &Registry) -> Option<&'static str> {
        None
    }

    /// Whether `-p NAME` may mean one of its packages, so that no other kind refuses the name as unknown.
    fn may_have_package(&self, _name: &str) -> bool {
        false
    }

    // Running tests

    /// Whether its tests run in the project's virtualenv if there is one, whichever Python is on PATH.
    fn prefers_virtualenv(&self) -> bool {
        false
    }

    /// For a flag after `--` that its runner must not get: what to write before the `--`.
    fn own_spelling(&self, _flag: &str) -> Option<&'static str> {
        None
    }

    /// The words that start `command` as the test with this invocation is started, as in its virtualenv.
    fn in_place_of_test(&self, _invocation: &Invocation, command: Vec<OsString>) -> Vec<OsString> {
        command
    }

    /// Reads a test to which the kind gave an `OutputFormat::OfKind`. With `None`, the exit status decides.
    fn reader(&self, _dialect: &str) -> Option<Box<dyn LineReader>> {
        None
    }

    /// Whether what a test of the family skips is only a part of it, even if it is a whole file.
    fn has_parts_of_tests(&self, _family: &Family) -> bool {
        false
    }

    /// The variables that differ from one start of such a test to the next.
    fn attempt_variables(
        &self,
        _invocation: &Invocation,
        _dialect: &str,
        _slot: usize,
        _attempt: u32,
    ) -> Vec<(OsString, OsString)> {
        Vec::new()
    }

    /// The variable of its invocations that is new in each run, and so no input of a test.
    fn run_id_variable(&self) -> Option<&'static str> {
        None
    }

    /// For a kind whose tests hand over parts of their coverage. `whole` are the families of which every test ran.
    fn summations(&self, _: &Registry, _parts: &[&CoverageParts], _whole: &[FamilyId]) -> Vec<Summation> {
        Vec::new()
    }

    // Selecting tests

    /// The extensions of the files that its tests are built from. A path that holds one may select them.
    fn source_extensions(&self) -> &'static [&'static str] {
        &[]
    }

    /// For `--changed`: what a file affects, beyond the tests in it and `changed-by`.
    fn dependency_graph(
        &self,
        _registry: &Registry,
        _host: &Host,
    ) -> Result<Option<Box<dyn DependencyGraph>>> {
        Ok(None)
    }

    /// Whether a file among a family's that holds no test, such as conftest.py, serves all of its tests.
    fn has_helper_files(&self) -> bool {
        false
    }

    /// For `--rerun-failed`: adds the tests that may have taken the place of the one with this id.
    fn add_successors(&self, _stored_id: &str, _affected: &mut AffectedTests) {}
}
