//! The commands of one family: for its listing, for its tests, and for the server that they are forked from.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::keys::PytestSettings;
use super::output;
use super::plugin::{self, ListedTest};
use crate::config::Family;
use crate::kinds::file_tests::id_part;
use crate::kinds::invocation::{SharedVariables, as_operand, invocation};
use crate::model::{Action, FileTests, Invocation, ServerCommand, TestLines};

/// Has the plugin report each test apart.
pub const WITH_CASES: &str = "--tripline-cases";

#[derive(Debug)]
pub struct FamilyCommand {
    root: PathBuf,
    variables: SharedVariables,
    before_files: Vec<OsString>,
    after_files: Vec<OsString>,
    shows_output: bool,
}

impl FamilyCommand {
    pub fn new(
        root: &Path,
        family: &Family,
        command: &[OsString],
        variables: &SharedVariables,
        shows_output: bool,
    ) -> Self {
        let mut before_files = plugin::with_plugin(command);
        let markers = &family.settings.get::<PytestSettings>().markers;
        before_files.extend(markers.iter().flat_map(|markers| ["-m".into(), markers.into()]));
        let after_files = family.args.iter().map(Into::into).collect();
        Self { root: root.into(), variables: Arc::clone(variables), before_files, after_files, shows_output }
    }

    /// Lists the tests of `files`, and says which of `lookalikes` pytest would ignore.
    pub fn list(&self, files: &[&Path], lookalikes: &[PathBuf], with_lines: bool) -> Invocation {
        let mut args = Vec::from(plugin::LIST_ARGS.map(OsString::from));
        if with_lines {
            args.push(plugin::WITH_LINES.into());
        }
        args.extend(lookalikes.iter().map(|file| plugin::lookalike_argument(file)));
        self.invocation(args, files.iter().copied())
    }

    /// Runs the tests of a file that `args` select, or else all of them.
    pub fn run(&self, file: &Path, mut args: Vec<OsString>) -> Action {
        args.extend(self.capture_flag().chain([plugin::file_argument(file)]));
        Action::Run(self.invocation(args, [file]), output::format())
    }

    pub fn server(&self) -> ServerCommand {
        let own = self.capture_flag().chain(["--tripline-serve".into()]);
        let before_files = self.before_files[1..].iter().cloned().chain(own).collect();
        ServerCommand::new(before_files, self.after_files.clone())
    }

    fn capture_flag(&self) -> impl Iterator<Item = OsString> {
        self.shows_output.then(|| "--capture=no".into()).into_iter()
    }

    fn invocation<'f>(&self, args: Vec<OsString>, files: impl IntoIterator<Item = &'f Path>) -> Invocation {
        let files = files.into_iter().map(|file| as_operand(file.as_os_str()));
        let words = self.before_files.iter().cloned().chain(args).chain(files);
        invocation(words.chain(self.after_files.iter().cloned()), &self.root, &self.variables)
    }
}

#[derive(Debug)]
pub struct PytestFile {
    command: Arc<FamilyCommand>,
    path: PathBuf,
    names: Vec<String>,
    tests: Vec<ListedTest>,
    lines_by_name: HashMap<String, TestLines>,
}

impl PytestFile {
    pub fn new(command: &Arc<FamilyCommand>, path: &Path, tests: &[&ListedTest]) -> Self {
        let names = tests.iter().map(|test| id_part(&test.name)).collect();
        let mut lines_by_name = HashMap::new();
        for test in tests {
            if let Some(lines) = &test.lines {
                lines_by_name.insert(id_part(&test.name), lines.clone());
            }
        }
        let tests = tests.iter().copied().cloned().collect();
        Self { command: Arc::clone(command), path: path.to_owned(), names, tests, lines_by_name }
    }
}

impl FileTests for PytestFile {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn run(&self, chosen: &[usize]) -> Action {
        let selectors = chosen.iter().map(|at| self.tests[*at].selector());
        self.command.run(&self.path, selectors.chain((chosen.len() > 1).then(|| WITH_CASES.into())).collect())
    }

    fn lines_of(&self, name: &str) -> Option<&TestLines> {
        self.lines_by_name.get(name)
    }
}
