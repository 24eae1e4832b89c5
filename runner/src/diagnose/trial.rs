//! One guarded run of the test under one change. Each is a whole run, with its controls and comparisons.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use super::folders;
use super::suspects::Suspects;
use crate::base::error::Result;
use crate::base::glob;
use crate::base::host::Host;
use crate::config::{Family, FamilyFlags, Registry};
use crate::engine::{RunOptions, RunOutcome};
use crate::kinds::BuildOptions;
use crate::model::{
    Action, FileTests, ForbiddenCall, InPane, Layer, Layers, Mechanism, Status, TestCase, TestOutcome, Tool,
    Violation,
};
use crate::project::Project;

/// Runs the trials of one test.
pub struct TrialRunner<'a> {
    pub host: &'a Host,
    pub registry: &'a Registry,
    pub case: &'a TestCase,
    pub build: &'a BuildOptions,
    pub options: RunOptions,
    /// How many trials have run.
    pub runs: usize,
}

/// How a trial differs from a plain run of the test. It holds names and paths, and no variable's value.
#[derive(Debug, Default)]
pub struct Variant {
    /// The variables that get the caller's values.
    pub restored: Vec<String>,
    /// The variables that are taken from the caller's environment first.
    pub withheld: Vec<String>,
    pub layers_off: Layers,
    /// Further secrets that the test may read.
    pub read: Vec<PathBuf>,
    /// Further paths to share, relative to the home.
    pub share: Vec<PathBuf>,
    /// Further tools to start labs of.
    pub labs: Vec<Tool>,
    pub in_pane: Option<InPane>,
    pub without_shims: bool,
    pub observe_by: Option<Mechanism>,
    pub without_fork: bool,
    /// The test runs in one process with these others of its file, each given by its place there.
    pub with_tests: Vec<usize>,
    /// Another working folder, relative to the registry.
    pub folder: Option<PathBuf>,
    /// The test gets the CARGO_HOME in its sandbox, and not the user's.
    pub has_own_cargo_home: bool,
}

pub struct TrialResult {
    pub status: Status,
    /// Whether the test's own verdict was a pass, whatever the guards say.
    pub has_passed_itself: bool,
    /// The layers that were in force.
    pub layers: Layers,
    /// The paths that the test was kept from changing.
    pub refused: Vec<PathBuf>,
    pub duration: Duration,
}

impl<'a> TrialRunner<'a> {
    pub fn family(&self) -> &'a Family {
        &self.registry.families[self.case.family]
    }

    /// The tests of its file, and its own place among them.
    pub fn place_in_file(&self) -> Option<(&'a dyn FileTests, usize)> {
        let tests = &*self.case.part.as_ref()?.tests;
        Some((tests, tests.names().iter().position(|name| self.case.id.name() == Some(name))?))
    }

    pub fn run(&mut self, variant: &Variant) -> Result<TrialResult> {
        let mut host = self.host.clone();
        for name in &variant.withheld {
            host.env.remove(OsStr::new(name));
        }
        let mut registry = self.registry.clone().with_flags(&variant.family_flags());
        let mut options = RunOptions { jobs: 1, layers: !variant.layers_off, ..self.options.clone() };
        let family = &mut registry.families[self.case.family];
        if variant.has_own_cargo_home {
            family.env.pass.push("!CARGO_HOME".to_owned());
        }
        if variant.folder.is_some() {
            // The test's relative paths now lead to other files, so none of the user's may be open to it.
            options.required_layers = Layer::Observer.into();
            family.allow.write.clear();
            for entry in &mut registry.overrides {
                entry.allow.write.clear();
            }
        }
        let outcome = Project::new(&host, &registry, options).run_to_end(&[self.case_for(variant)])?;
        self.runs += 1;

        let test = &outcome.tests[0];
        let status = self.status_in(&outcome, variant);
        tracing::debug!(?variant, ?status, "ran a trial");
        Ok(TrialResult {
            status,
            has_passed_itself: test.reason.is_none(),
            layers: outcome.layers,
            refused: refused_changes(test),
            duration: test.duration,
        })
    }

    /// The tests of the family that can run. Unless `isolates_tests` is set, they share processes as in any run.
    pub fn list_family(&self, isolates_tests: bool) -> Result<Vec<TestCase>> {
        let build = BuildOptions { isolates_tests, ..self.build.clone() };
        let mut project = Project::new(self.host, self.registry, self.options.clone());
        let found = project.discover(&[self.case.family], &build);
        let mut tests = project.close(found)?.cases;
        tests.retain(|test| test.family == self.case.family && matches!(test.action, Action::Run(..)));
        Ok(tests)
    }

    /// Runs several tests, `jobs` at a time, and records what each of them touches.
    pub fn run_together(&mut self, tests: &[TestCase], jobs: usize, timeout: Duration) -> Result<RunOutcome> {
        let flags = FamilyFlags { retries: Some(0), timeout: Some(Some(timeout)), ..FamilyFlags::default() };
        let registry = self.registry.clone().with_flags(&flags);
        let options = RunOptions { jobs, record_touches: true, ..self.options.clone() };
        self.runs += 1;
        tracing::debug!(tests = tests.len(), jobs, "running the test with its neighbours");
        Project::new(self.host, &registry, options).run_to_end(tests)
    }

    fn case_for(&self, variant: &Variant) -> TestCase {
        let mut case = self.case.clone();
        if variant.without_fork {
            case.server = None;
        }
        if let Some((tests, own)) = self.place_in_file()
            && !variant.with_tests.is_empty()
        {
            let mut chosen = [&variant.with_tests[..], &[own]].concat();
            chosen.sort_unstable();
            case.action = tests.run(&chosen);
        }
        if let Some(folder) = &variant.folder {
            folders::start_in(&mut case, &self.registry.root, folder);
        }
        case
    }

    fn status_in(&self, outcome: &RunOutcome, variant: &Variant) -> Status {
        // Only this test ran, so what the guards blame on no test is its doing too.
        if !outcome.violations.is_empty() {
            return Status::Tripped;
        }
        let test = &outcome.tests[0];
        if !variant.with_tests.is_empty()
            && let Some(own) = test.cases.iter().find(|case| self.case.id.name() == Some(&case.name))
        {
            return own.status;
        }
        test.status
    }

    pub fn suspects(&self) -> Result<Suspects> {
        let mut project = Project::new(self.host, self.registry, self.options.clone());
        let runtime = project.engine.runtime_with(&self.case.settings());
        project.close(runtime.map(|runtime| Suspects::sort(self.host, &runtime)))
    }
}

impl Variant {
    fn family_flags(&self) -> FamilyFlags {
        FamilyFlags {
            retries: Some(0),
            variables: self.restored.iter().map(|name| (name.clone(), None)).collect(),
            read: self.read.iter().map(|path| glob::escape(&path.to_string_lossy()).to_string()).collect(),
            share: self.share.clone(),
            labs: self.labs.clone(),
            in_pane: self.in_pane,
            without_shims: self.without_shims,
            observe_by: self.observe_by,
            ..FamilyFlags::default()
        }
    }
}

fn refused_changes(test: &TestOutcome) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for violation in &test.violations {
        if let Violation::BlockedCall { call: ForbiddenCall::Change { path, .. }, .. } = violation {
            paths.push(path.to_path_buf());
        }
    }
    paths
}
