//! For `init`: Node's own test runner, vitest and jest. They need no kind, as each file is a script with `results`.

mod files;
mod package;
mod script_line;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::files::NodeSearch;
pub use self::package::test_script;
use self::package::{NodePackage, PackageManager};
use self::script_line::{NodeRunner, RunnerCall};
use super::init::{FamilyDraft, list_line};
use super::init_files::{FileSuite, glob_in_top_folder, literal_glob};
use super::invocation::invocation;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::Registry;
use crate::model::Lister;

/// The words that go before and after the flags of the project's own script.
type OwnWords = (&'static [&'static str], &'static [&'static str]);

const VITEST: OwnWords = (
    &["run"],
    &[
        "--reporter=default",
        "--reporter=junit",
        "--outputFile.junit={results}",
        "--coverage.enabled=false",
        "{}",
    ],
);
const VITEST_LIST: OwnWords = (&["list"], &["--filesOnly", "--json"]);
const JEST: OwnWords = (
    &[],
    &["--no-watchman", "--coverage=false", "--json", "--outputFile={results}", "--runTestsByPath", "{}"],
);
const JEST_LIST: OwnWords = (&[], &["--no-watchman", "--listTests", "--json"]);
/// Under `--test`, Node passes a file that exits with 0 half-way. Started by itself, that file leaves no results.
const NODE: OwnWords = (
    &[],
    &[
        "--test-reporter=spec",
        "--test-reporter-destination=stdout",
        "--test-reporter=junit",
        "--test-reporter-destination={results}",
    ],
);

pub fn drafts(trial: &Registry, host: &Host, lister: &mut dyn Lister) -> Result<Vec<FamilyDraft>> {
    let (root, package) = (&trial.root, NodePackage::read(&trial.root));
    let Some(call) = RunnerCall::of(&package) else { return Ok(Vec::new()) };
    let project = NodeProject { root, manager: package.manager(root, host), call };
    let mut drafts = match project.call.runner {
        NodeRunner::Node => project.of_node(lister)?,
        NodeRunner::Vitest => {
            project.of_package("vitest", (VITEST, "junit"), project.listed(lister, VITEST_LIST)?)?
        }
        NodeRunner::Jest => project.of_package("jest", (JEST, "jest"), project.listed(lister, JEST_LIST)?)?,
    };
    if drafts.iter().all(|draft| draft.is_omission) {
        return Ok(Vec::new());
    }
    for draft in &mut drafts {
        draft.replaces_npm_test = true;
    }
    for line in &project.call.after {
        drafts.push(FamilyDraft::omission(format!("`{line}`: the `test` script runs it after the tests")));
    }
    if project.call.measures_coverage {
        drafts.push(FamilyDraft::omission("the `test` script's coverage, and any floor for it".to_owned()));
    }
    Ok(drafts)
}

struct NodeProject<'a> {
    root: &'a Path,
    manager: PackageManager,
    call: RunnerCall,
}

impl NodeProject<'_> {
    fn command(&self, (first, last): OwnWords, places: &[String]) -> Vec<String> {
        let starter = self.manager.starter(&self.call.program).iter().copied().chain([&*self.call.program]);
        let of_script = places.iter().chain(&self.call.flags).map(String::as_str);
        starter
            .chain(first.iter().copied())
            .chain(of_script)
            .chain(last.iter().copied())
            .map(Into::into)
            .collect()
    }

    fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let of_script = self.call.variables.iter().map(|(name, value)| (&**name, &**value));
        self.manager.variables().iter().copied().chain(of_script)
    }

    /// The files that the runner takes, if it can say.
    fn listed(&self, lister: &mut dyn Lister, own: OwnWords) -> Result<Option<Vec<PathBuf>>> {
        if !self.root.join("node_modules").is_dir() && !self.root.join(".pnp.cjs").is_file() {
            return Ok(None);
        }
        let words = self.command(own, &self.call.places).into_iter().map(Into::into);
        let variables = Vec::from_iter(self.variables().map(|(name, value)| (name.into(), value.into())));
        let answers = lister.list(vec![(0, invocation(words, self.root, &variables.into()))])?;
        Ok(files::in_listing(self.root, &answers[0]))
    }

    fn of_package(
        &self,
        name: &'static str,
        (own, results): (OwnWords, &str),
        listed: Option<Vec<PathBuf>>,
    ) -> Result<Vec<FamilyDraft>> {
        let guess = listed
            .is_none()
            .then(|| format!("any test file not named `*.test.*` or `*.spec.*`: {name} gave no list"));
        let files = listed.map_or_else(|| files::by_usual_names(self.root, &self.call.places), Ok)?;
        let comment = "Each file gets a sandbox, and its tests are its cases.";
        let files = files::with_globs(self.root, files, !self.call.places.is_empty())?;
        let drafts = self.family(name, comment, files, (own, Some(results)), &[])?;
        Ok(drafts.into_iter().chain(guess.map(FamilyDraft::omission)).collect())
    }

    fn of_node(&self, lister: &mut dyn Lister) -> Result<Vec<FamilyDraft>> {
        let asks = ["process.features.typescript", "parseInt(process.versions.node) < 21"].map(|claim| {
            let words = ["node", "-e", &format!("process.exit(+!({claim}))")].map(Into::into);
            (0, invocation(words, self.root, &Default::default()))
        });
        let answers = lister.list(asks.into())?;
        let search = NodeSearch {
            takes_typescript: answers[0].exit.is_success(),
            enters_hidden_and_linked_folders: answers[1].exit.is_success(),
        };
        let files = files::of_node(self.root, &self.call, &search)?;
        let (with_cases, plain): (_, Vec<_>) =
            files.into_iter().partition(|(file, _)| files::declares_tests(&self.root.join(file)));
        let plain = plain.into_iter().map(|(file, _)| (file.clone(), literal_glob(&file))).collect();
        let has_programs = self.root.join("node_modules/.bin").is_dir();
        let path = Vec::from_iter(has_programs.then_some(("PATH", "${PWD}/node_modules/.bin:${PATH}")));
        // With it, a stray `.only` drops no test, as under `--test`.
        let context = [&path[..], &[("NODE_TEST_CONTEXT", "tripline")]].concat();
        let comment =
            "Each file gets a sandbox, and its tests are its cases. With `--test`, an early exit would pass.";
        let mut drafts = self.family("node", comment, with_cases, (NODE, Some("junit")), &context)?;
        let comment = "`node --test` runs these too, though they show no call of `node:test`.";
        drafts.extend(self.family("node-plain", comment, plain, ((&[], &["--test"]), None), &path)?);
        Ok(drafts)
    }

    fn family(
        &self,
        name: &'static str,
        comment: &'static str,
        files: Vec<(PathBuf, String)>,
        (own, results): (OwnWords, Option<&str>),
        templates: &[(&str, &str)],
    ) -> Result<Vec<FamilyDraft>> {
        let mut lines = vec![list_line("command", &self.command(own, &[]))];
        lines.extend(results.map(|format| format!("results = \"{format}\"")));
        let literal = self.variables().map(|(name, value)| (name, value.replace("${", "$${")));
        let variables = literal.chain(templates.iter().map(|(name, value)| (*name, value.to_string())));
        let variables = toml::Table::from_iter(variables.map(|(name, value)| (name.into(), value.into())));
        if !variables.is_empty() {
            lines.push(format!("env.set = {}", toml::Value::from(variables)));
        }
        let before =
            Vec::from_iter(self.call.before.iter().map(|step| self.manager.shell_line(step))).join(" && ");
        let has_before = !before.is_empty();
        if has_before {
            lines.push(format!("before = {}  # as the `test` script does", toml::Value::from(before)));
        }
        // The plain family names each of its files, and the other family's `discover` covers both.
        let mut discover = BTreeSet::new();
        if results.is_some() {
            discover.extend(files.iter().map(|(file, _)| glob_in_top_folder(file, files::USUAL_NAMES)));
        }
        let suite = FileSuite { discover, ..FileSuite::new(name, None, comment, files) };
        FileSuite { lines, has_before, seldom_runs_programs: true, has_unknown_language: true, ..suite }
            .drafts(self.root)
    }
}
