//! What the commands that deal in tests share: gates, building and listing, all in one engine.

pub mod run_steps;
pub mod tethered_run;

use std::collections::BTreeMap;

use crate::base::error::{Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::cli::Invoked;
use crate::cli::runner_args::RunnerArgs;
use crate::config::Registry;
use crate::engine::{Engine, Event, Reporter, RunOptions, RunOutcome};
use crate::kinds::{self, BuildOptions, Discovered};
use crate::model::{FamilyId, Invocation, Lister, Listing, Reason, TestCase, UnmetGate};
use crate::project::run_steps::RunSteps;
use crate::report::{self, TerminalOptions, Wording};
use crate::select;
use crate::sys::signals;

/// Ends with [`Self::run`] or [`Self::close`], since a gate or a listing may have tripped a guard.
#[must_use]
pub struct Project<'a> {
    pub host: &'a Host,
    pub registry: &'a Registry,
    pub engine: Engine<'a>,
    pub wording: Wording<'a>,
    /// Of the families whose gates have been checked, those that are skipped here.
    pub unmet: BTreeMap<FamilyId, UnmetGate>,
}

/// The arguments of a command about one test.
#[derive(clap::Args)]
pub struct TestArgs {
    /// A test's id, its file, or a part of its id
    pub test: String,
    #[command(flatten)]
    pub runner: RunnerArgs,
    #[command(flatten)]
    pub build: BuildOptions,
}

impl<'a> Project<'a> {
    pub fn new(host: &'a Host, registry: &'a Registry, options: RunOptions) -> Self {
        let (engine, wording) = (Engine::new(host, registry, options), Wording::new(host, registry));
        Self { host, registry, engine, wording, unmet: BTreeMap::new() }
    }

    /// For work that runs no test.
    pub fn consult<T>(
        host: &'a Host,
        registry: &'a Registry,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut project = Self::new(host, registry, RunOptions::default());
        let result = work(&mut project);
        project.close(result)
    }

    pub fn check_gates(&mut self, families: &[FamilyId]) -> Result<()> {
        for &family in families {
            let unmet = self.engine.unmet_gate(family).map_err(|failure| self.wording.error(failure))?;
            self.unmet.extend(unmet.map(|gate| (family, gate)));
        }
        Ok(())
    }

    /// Why the family is skipped here. Its gates must have been checked.
    pub fn skip_reason(&self, family: FamilyId) -> Option<String> {
        self.unmet.get(&family).map(|gate| self.wording.unmet_gate(gate))
    }

    /// Checks the families' gates, builds their tests and lists them.
    pub fn discover(&mut self, families: &[FamilyId], build: &BuildOptions) -> Result<Discovered> {
        self.check_gates(families)?;
        self.list_tests(families, build)
    }

    /// Like [`Self::discover`], for tests that are to run. `choose` gives its choice, and the families in it. `before`
    /// runs first for a lone family and the `certain` ones, and for another once it is chosen or cannot be listed
    /// without. As that may change the tests, they are then built, listed and chosen again.
    pub fn choose_to_run<T>(
        &mut self,
        families: &[FamilyId],
        certain: &[FamilyId],
        build: &BuildOptions,
        steps: &mut RunSteps,
        choose: impl Fn(Discovered) -> Result<(T, Vec<FamilyId>)>,
    ) -> Result<T> {
        self.check_gates(families)?;
        self.prepare(if families.len() == 1 { families } else { certain }, steps)?;
        loop {
            let found = self.list_tests(families, build)?;
            let mut in_need = found.with_unlisted_files.clone();
            in_need.retain(|id| self.registry.families[*id].before.is_some());
            if self.prepare(&in_need, steps)? {
                continue;
            }
            let (choice, chosen) = choose(found)?;
            if !self.prepare(&chosen, steps)? {
                return Ok(choice);
            }
        }
    }

    /// Runs the `before` of those families whose gates are met, and tells whether there was one left to run.
    pub fn prepare(&mut self, families: &[FamilyId], steps: &mut RunSteps) -> Result<bool> {
        let met = families.iter().copied().filter(|id| !self.unmet.contains_key(id));
        steps.begin(&mut self.engine, &Vec::from_iter(met))
    }

    fn list_tests(&mut self, families: &[FamilyId], build: &BuildOptions) -> Result<Discovered> {
        let build = BuildOptions { gated_out: self.unmet.keys().copied().collect(), ..build.clone() };
        let survey = self.engine.unguarded(|| {
            let survey = kinds::survey(self.registry, self.host, families, &build)?;
            let folders = survey.build_directories();
            Ok((survey, folders))
        })?;
        survey.list(self)
    }

    /// The one test that a command line names. With `steps`, it is made ready to run.
    pub fn find_test(
        &mut self,
        typed: &str,
        build: &BuildOptions,
        steps: Option<&mut RunSteps>,
    ) -> Result<TestCase> {
        let selector = select::TestSelector::read_one(typed, self.registry, self.host)?;
        let families = &selector.families[..];
        let build = BuildOptions { focus: selector.focus().map(Vec::from_iter), ..build.clone() };
        let Some(steps) = steps else {
            return selector.one_test(self.discover(families, &build)?.cases, self.registry);
        };
        let registry = self.registry;
        self.choose_to_run(families, &[], &build, steps, |found| {
            let case = selector.one_test(found.cases, registry)?;
            let chosen = vec![case.family];
            Ok((case, chosen))
        })
    }

    pub fn run(mut self, cases: &[TestCase], reporter: &mut dyn Reporter) -> Result<RunOutcome> {
        match self.engine.run(cases, &self.unmet, None, reporter) {
            Ok(_) => self.engine.close(),
            Err(error) => self.close(Err(error)),
        }
    }

    /// A silent run, for a command that draws conclusions from it. One that was cut short is an error.
    pub fn run_to_end(self, cases: &[TestCase]) -> Result<RunOutcome> {
        let wording = Wording::new(self.host, self.registry);
        let outcome = self.run(cases, &mut |_: Event| {})?;
        let cancellation = outcome.tests.iter().find_map(|test| match &test.reason {
            Some(Reason::Cancelled(why)) => Some(why),
            _ => None,
        });
        match cancellation {
            Some(why) => Err(wording.stop(why, outcome.signal)),
            None => Ok(outcome),
        }
    }

    /// Ends without running a test. What the guards found outranks `result`.
    pub fn close<T>(self, result: Result<T>) -> Result<T> {
        let findings = self.wording.report(&self.engine.close()?).findings;
        if findings.is_empty() {
            return result;
        }
        let failure = result.err().map(|error| format!("{error}\n")).unwrap_or_default();
        let summary = format!("{failure}a guard tripped\n{}", report::render_findings(&findings).trim_end());
        let class =
            signals::interruption().map_or(ErrorClass::Tripped, |signal| ErrorClass::Interrupted { signal });
        Err(Error::new(class, summary))
    }
}

impl Lister for Project<'_> {
    fn list(&mut self, commands: Vec<(FamilyId, Invocation)>) -> Result<Vec<Listing>> {
        self.engine.list(&commands).map_err(|failure| self.wording.error(failure))
    }
}

impl Invoked {
    pub fn load_registry(&self) -> Result<Registry> {
        Registry::load(&self.host, self.registry.as_deref(), &kinds::syntaxes())
    }

    /// How the user calls this program.
    pub fn command(&self) -> &'static str {
        if self.host.exe.ends_with("xtask") { "cargo xtask" } else { "tripline" }
    }

    pub fn terminal_options(&self, build: &BuildOptions, runner: &RunnerArgs) -> TerminalOptions {
        let registry =
            self.registry.iter().flat_map(|path| ["--registry".to_owned(), path.display().to_string()]);
        let rerun_flags = registry.chain(build.flags()).chain(runner.variable_flags()).collect();
        TerminalOptions {
            echoes_output: false,
            command: self.command().to_owned(),
            rerun_flags,
            runner_flags: runner.flags.clone(),
            quiet_passes: false,
        }
    }
}
