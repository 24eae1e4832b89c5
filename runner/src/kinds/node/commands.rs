//! The commands of one family: to list its files, and to run some of them.
//!
//! Each is the family's own `script` with a few words more. The hooks choose the files, so the runner's options and
//! filters need not be understood. Coverage is off in every start but that of the family's floor.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Access;

use super::hooks::{self, NodeListing, PathRole, path_variable};
use super::keys::SYNTAX;
use super::package::NodePackage;
use super::results::StartPurpose;
use super::runner_line::{NodeRunner, RunnerLine};
use super::shell_line::ShellWord;
use crate::base::glob;
use crate::base::host::Host;
use crate::base::node_caches::JEST_CACHE;
use crate::config::Family;
use crate::kinds::invocation::{as_operand, invocation};
use crate::model::{Action, Invocation, OutputFormat, SharedStart, TestCase};
use crate::policy::environment::FamilyEnvironment;

/// The options of Node's runner that a file obeys by itself. Any other needs `--test`, and so a second process.
const WITHOUT_NODES_RUNNER: [&str; 5] =
    ["--test-name-pattern", "--test-skip-pattern", "--test-only", "--test-concurrency", "--test-coverage"];
const NODES_FLOORS: [&str; 3] =
    ["--test-coverage-lines", "--test-coverage-branches", "--test-coverage-functions"];

#[derive(Debug)]
pub struct RunnerCommand {
    pub runner: NodeRunner,
    root: PathBuf,
    coverage_tool: Vec<OsString>,
    program: Vec<OsString>,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
}

impl RunnerCommand {
    pub fn new(root: &Path, host: &Host, family: &Family, line: &RunnerLine) -> Self {
        let expand = |words: &[ShellWord]| Vec::from_iter(words.iter().flat_map(|word| word.expanded(root)));
        let mut arguments = expand(&line.arguments);
        arguments.retain(|word| !["--watch", "--watchAll", "--ui"].iter().any(|flag| word == flag));
        // Node takes no option after an operand.
        let at = if line.runner == NodeRunner::Node { 0 } else { end_of_options(&arguments) };
        arguments.splice(at..at, family.args.iter().map(OsString::from));

        let mut variables = hooks::sources(line.runner);
        variables.extend(NodePackage::read(root).variables(root));
        variables.push(("PATH".into(), search_path(root, &FamilyEnvironment::new(host, family))));
        Self {
            runner: line.runner,
            root: root.to_owned(),
            coverage_tool: expand(&line.coverage_tool),
            program: expand(&line.program),
            arguments,
            variables,
        }
    }

    /// `left_out` are files that the listing must not load.
    pub fn listing(&self, left_out: &[PathBuf]) -> Invocation {
        let mut arguments = self.arguments.clone();
        match self.runner {
            NodeRunner::Node => {
                remove_options(&mut arguments, &["--test"], false);
                arguments.insert(0, hooks::NODE_SEARCH.as_value_of("--require").into());
            }
            NodeRunner::Jest => {
                self.add_jests_cache(&mut arguments);
                let flags = ["--no-watchman", "--listTests", "--debug", "--json=false", "--useStderr=false"];
                add_options(&mut arguments, flags);
            }
            NodeRunner::Vitest => {
                self.add_hooks(&mut arguments);
                // vitest empties that folder before it tells its files, and takes no `--coverage` beside this option.
                remove_options(&mut arguments, &["--coverage.reportsDirectory"], true);
                for word in arguments.iter_mut().filter(|word| *word == "--coverage") {
                    *word = "--coverage.enabled".into();
                }
                add_options(
                    &mut arguments,
                    [format!("--coverage.reportsDirectory={}/coverage", hooks::FOLDER)],
                );
            }
            NodeRunner::Mocha => self.add_hooks(&mut arguments),
        }
        let mut variables = vec![(hooks::LIST_VARIABLE.into(), "1".into())];
        variables.extend(self.path_variables(PathRole::LeftOut, left_out));
        self.invocation(&[], arguments, variables)
    }

    /// `node --test` does not tell of its floor in a listing.
    pub fn has_floor_of_node(&self) -> bool {
        self.runner == NodeRunner::Node && NODES_FLOORS.iter().any(|flag| has_option(&self.arguments, flag))
    }

    /// For the runners that can start several files.
    fn add_hooks(&self, arguments: &mut Vec<OsString>) {
        match self.runner {
            NodeRunner::Vitest => {
                remove_options(arguments, &["--run", "-w"], false);
                if !has_option(arguments, "--reporter") {
                    add_options(arguments, ["--reporter=default"]);
                }
                add_options(arguments, ["--run", &hooks::VITEST.as_value_of("--reporter")]);
            }
            NodeRunner::Jest => {
                self.add_jests_cache(arguments);
                if !has_option(arguments, "--reporters") {
                    add_options(arguments, ["--reporters=default"]);
                }
                let reporter = hooks::JEST_REPORTER.as_value_of("--reporters");
                add_options(
                    arguments,
                    ["--no-watchman", &hooks::JEST_FILTER.as_value_of("--filter"), &reporter],
                );
            }
            NodeRunner::Mocha => add_options(arguments, [hooks::MOCHA.as_value_of("--require")]),
            NodeRunner::Node => {}
        }
    }

    /// jest would keep its cache in the temp folder, which is new in every sandbox.
    fn add_jests_cache(&self, arguments: &mut Vec<OsString>) {
        let cache = self.root.join(JEST_CACHE);
        let is_own = self.root.join("node_modules").symlink_metadata().is_ok_and(|found| found.is_dir());
        let nearest = cache.ancestors().find(|folder| folder.exists());
        let is_writable = nearest.is_some_and(|folder| rustix::fs::access(folder, Access::WRITE_OK).is_ok());
        if is_own && is_writable && !has_option(arguments, "--cacheDirectory") {
            add_options(arguments, [OsString::from_iter(["--cacheDirectory=".as_ref(), cache.as_os_str()])]);
        }
    }

    fn path_variables(&self, role: PathRole, files: &[PathBuf]) -> Vec<(OsString, OsString)> {
        let numbered = files.iter().enumerate();
        numbered.map(|(number, file)| path_variable(role, number, &self.root.join(file))).collect()
    }

    fn invocation(
        &self,
        wrapper: &[OsString],
        arguments: Vec<OsString>,
        variables: Vec<(OsString, OsString)>,
    ) -> Invocation {
        let words = hooks::with_hooks(self.runner, [wrapper, &self.program, &arguments].concat());
        invocation(words, &self.root, &Arc::new([&self.variables[..], &variables].concat()))
    }
}

/// A family's command, and what its listing has shown.
#[derive(Debug)]
pub struct ListedFamily {
    pub command: RunnerCommand,
    /// Here `files` and `helpers` are only the family's own, and relative to the registry.
    pub listing: NodeListing,
}

impl ListedFamily {
    pub fn run_file(&self, file: &Path) -> Action {
        if self.command.runner == NodeRunner::Node {
            return Action::Run(self.start_under_node(file), StartPurpose::File.format());
        }
        Action::Run(self.start(&[(0, file)], false), StartPurpose::File.format())
    }

    /// Runs every file, with coverage.
    pub fn run_floor(&self) -> Action {
        let Self { command, listing } = self;
        if command.runner == NodeRunner::Node {
            let mut arguments = self.options_of_node();
            arguments.extend(listing.files.iter().map(|file| self.operand_of_node(file)));
            let start = command.invocation(&command.coverage_tool, arguments, Vec::new());
            return Action::Run(start, OutputFormat::ExitStatus);
        }
        let files = Vec::from_iter(listing.files.iter().map(PathBuf::as_path).enumerate());
        Action::Run(self.start(&files, true), StartPurpose::Floor.format())
    }

    /// Each file comes with the number for its results.
    fn start(&self, files: &[(usize, &Path)], applies_floor: bool) -> Invocation {
        let command = &self.command;
        let mut arguments = command.arguments.clone();
        match command.runner {
            NodeRunner::Vitest if !applies_floor => {
                remove_options(&mut arguments, &["--coverage", "--coverage.enabled"], false);
                // Before vitest 1, `--coverage.enabled=false` gives the text "false", which counts as true.
                add_options(&mut arguments, ["--no-coverage.enabled"]);
            }
            NodeRunner::Jest if !applies_floor => {
                add_options(&mut arguments, ["--coverage=false", "--collectCoverage=false"]);
            }
            _ => {}
        }
        command.add_hooks(&mut arguments);
        let mut variables = command.path_variables(PathRole::Helper, &self.listing.helpers);
        let reporters = &self.listing.reporters;
        if !reporters.is_empty() && !has_option(&command.arguments, "--reporters") {
            add_options(
                &mut arguments,
                vec![hooks::JEST_VERDICT.as_value_of("--reporters"); reporters.len()],
            );
            variables
                .push((hooks::REPORTERS_VARIABLE.into(), serde_json::json!(reporters).to_string().into()));
        }
        variables.extend(command.path_variables(PathRole::WithoutTests, &self.listing.without_tests));
        let added = arguments.iter().filter(|word| !command.arguments.contains(word));
        variables.push(hooks::added_options_variable(added));
        for (number, file) in files {
            variables.push(path_variable(PathRole::File, *number, &command.root.join(file)));
        }
        command.invocation(if applies_floor { &command.coverage_tool } else { &[] }, arguments, variables)
    }

    fn start_under_node(&self, file: &Path) -> Invocation {
        let mut arguments = self.options_of_node();
        remove_options(&mut arguments, &["--test", "--experimental-test-coverage"], false);
        remove_options(&mut arguments, &["--test-reporter", "--test-reporter-destination"], true);
        let needs_runner = arguments.iter().any(|word| {
            let word = word.to_string_lossy().replace('_', "-").replace("--experimental-test-", "--test-");
            word.starts_with("--test-") && !WITHOUT_NODES_RUNNER.iter().any(|flag| word.starts_with(flag))
        });
        let own = [
            &hooks::NODE_TEST.as_value_of("--require"),
            "--test-reporter=spec",
            "--test-reporter-destination=stdout",
            &hooks::NODE_TEST.as_value_of("--test-reporter"),
            "--test-reporter-destination=stdout",
        ];
        arguments.splice(..0, own.map(OsString::from));
        let mut variables = vec![path_variable(PathRole::File, 0, &self.command.root.join(file))];
        if needs_runner {
            add_options(&mut arguments, ["--test"]);
            arguments.push(self.operand_of_node(file));
        } else {
            // With it, a stray `.only` drops no test, as under `--test`.
            variables.push(("NODE_TEST_CONTEXT".into(), "tripline".into()));
            arguments.push(as_operand(file.as_os_str()));
        }
        self.command.invocation(&[], arguments, variables)
    }

    fn options_of_node(&self) -> Vec<OsString> {
        let arguments = &self.command.arguments;
        arguments[..arguments.len().saturating_sub(self.listing.operands)].into()
    }

    fn operand_of_node(&self, file: &Path) -> OsString {
        let operand = as_operand(file.as_os_str());
        if self.listing.takes_globs { glob::escape(&operand.to_string_lossy()).into() } else { operand }
    }
}

impl SharedStart for ListedFamily {
    fn command(&self, tests: &[&TestCase]) -> (Invocation, OutputFormat) {
        let floor = tests.iter().position(|test| test.file.is_none());
        let mut files = Vec::new();
        for (number, test) in tests.iter().enumerate() {
            files.extend(test.file.as_deref().map(|file| (number, file)));
        }
        if floor.is_some() {
            let chosen = std::collections::HashSet::<&Path>::from_iter(files.iter().map(|(_, file)| *file));
            let others =
                self.listing.files.iter().map(PathBuf::as_path).filter(|file| !chosen.contains(file));
            files.extend((tests.len()..).zip(others));
        }
        (self.start(&files, floor.is_some()), StartPurpose::Shared { floor }.format())
    }
}

impl StartPurpose {
    fn format(self) -> OutputFormat {
        let dialect = serde_json::to_string(&self).expect("it has no map");
        OutputFormat::OfKind { kind: SYNTAX.name.into(), dialect: dialect.into() }
    }
}

/// The family's PATH, after the programs of each `node_modules` from `root` upwards, as a package manager has it.
fn search_path(root: &Path, environment: &FamilyEnvironment) -> OsString {
    let installed = root.ancestors().map(|folder| folder.join("node_modules/.bin"));
    let mut folders = Vec::from_iter(installed.filter(|folder| folder.is_dir()).map(OsString::from));
    folders.extend(environment.plain_values().remove(std::ffi::OsStr::new("PATH")));
    folders.join(":".as_ref())
}

fn end_of_options(arguments: &[OsString]) -> usize {
    arguments.iter().position(|word| word == "--").unwrap_or(arguments.len())
}

/// They go last, since a later option wins, and a list would take the words after it.
fn add_options(arguments: &mut Vec<OsString>, options: impl IntoIterator<Item = impl Into<OsString>>) {
    let at = end_of_options(arguments);
    arguments.splice(at..at, options.into_iter().map(Into::into));
}

fn is_option(word: &OsString, name: &str) -> bool {
    word.to_string_lossy().split('=').next() == Some(name)
}

fn has_option(arguments: &[OsString], name: &str) -> bool {
    arguments.iter().any(|word| is_option(word, name))
}

/// With `take_values`, an option without `=` goes with the word after it.
fn remove_options(arguments: &mut Vec<OsString>, names: &[&str], take_values: bool) {
    let mut is_value = false;
    arguments.retain(|word| {
        let is_removed = is_value || names.iter().any(|name| is_option(word, name));
        is_value = take_values && names.iter().any(|name| word == name);
        !is_removed
    });
}
