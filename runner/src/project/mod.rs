//! What the commands that deal in tests share: one project's gates, builds, listings and runs.
//!
//! [`Project`] is the way in. It owns one engine, and turns that engine's failures into errors for the user. A command
//! makes a `Project`, asks it for tests, and ends it, which tells what the guards found. [`BeforeAndAfter`] runs the
//! families' `before` and `after`. The command owns it, since it must outlive every `Project`.
//!
//! The other files each serve one feature: `caching` for `--cached`, `coverage` for code coverage, `watch` for
//! `--watch`, `junit_files` for pytest's `--junitxml`, `overrides` for `[[override]]`, `required_layers` for
//! `--require-layers`, and `tethered_run` for a command that starts `tripline test`.

pub mod caching;
pub mod coverage;
pub mod junit_files;
pub mod overrides;
mod required_layers;
mod run_steps;
mod tethered_run;
pub mod watch;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

pub use self::run_steps::BeforeAndAfter;
pub use self::tethered_run::{PushRun, TetheredRun};
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::config::Registry;
use crate::engine::{Engine, Event, Reporter, RunInputs, RunOptions, RunOutcome};
use crate::kinds::{self, BuildOptions, Discovered, OwnershipCheck};
use crate::model::{
    FamilyId, Invocation, Lister, Listing, ListingDetails, Reason, ServedListing, TestCase, UnmetGate,
};
use crate::report::{self, Wording};
use crate::select::TestSelector;
use crate::sys::signals;

/// A project while a command works on it.
///
/// End it with [`Self::run`] or [`Self::close`], since a gate or a listing may have tripped a guard.
#[must_use]
pub struct Project<'a> {
    pub host: &'a Host,
    pub registry: &'a Registry,
    pub engine: Engine<'a>,
    pub wording: Wording<'a>,
    /// Of the families whose gates have been checked, those that are skipped here.
    pub unmet: BTreeMap<FamilyId, UnmetGate>,
    /// What each family's listings have said beside its tests.
    pub listed: BTreeMap<FamilyId, ListingDetails>,
    /// While these are open, no other run replaces the programs that were built.
    build_locks: Vec<File>,
}

impl<'a> Project<'a> {
    pub fn new(host: &'a Host, registry: &'a Registry, options: RunOptions) -> Self {
        Self {
            host,
            registry,
            engine: Engine::new(host, registry, options),
            wording: Wording::new(host, registry),
            unmet: BTreeMap::new(),
            listed: BTreeMap::new(),
            build_locks: Vec::new(),
        }
    }

    /// Makes a project, does `work` that runs no test, and closes the project.
    pub fn consult<T>(
        host: &'a Host,
        registry: &'a Registry,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut project = Self::new(host, registry, RunOptions::default());
        let result = work(&mut project);
        project.close(result)
    }

    /// Notes in [`Self::unmet`] which of these families cannot run here.
    pub fn check_gates(&mut self, families: &[FamilyId]) -> Result<()> {
        for &family in families {
            let unmet = self.engine.unmet_gate(family).map_err(|failure| self.wording.error(failure))?;
            if let Some(gate) = unmet {
                tracing::debug!(family = self.registry.families[family].name, "a gate is not met");
                self.unmet.insert(family, gate);
            }
        }
        Ok(())
    }

    /// Why the family is skipped here. Its gates must have been checked.
    pub fn skip_reason(&self, family: FamilyId) -> Option<String> {
        self.unmet.get(&family).map(|gate| self.wording.unmet_gate(gate))
    }

    /// Checks the families' gates, builds their tests and lists them. It runs no `before`.
    pub fn discover(&mut self, families: &[FamilyId], build: &BuildOptions) -> Result<Discovered> {
        self.check_gates(families)?;
        self.list_tests(families, build)
    }

    /// Like [`Self::discover`], for tests that are to run. `choose` returns its choice, and the families in it.
    ///
    /// A family's `before` runs only when it is needed: at once for a lone family and the `certain` ones, and for
    /// any other when it is chosen or cannot be listed without. A `before` may change the tests, so after each they
    /// are built, listed and chosen again.
    pub fn choose_to_run<T>(
        &mut self,
        families: &[FamilyId],
        certain: &[FamilyId],
        build: &BuildOptions,
        steps: &mut BeforeAndAfter,
        choose: impl Fn(Discovered, &BTreeMap<FamilyId, UnmetGate>) -> Result<(T, Vec<FamilyId>)>,
    ) -> Result<T> {
        self.check_gates(families)?;
        self.run_before(if families.len() == 1 { families } else { certain }, steps)?;
        loop {
            let found = self.list_tests(families, build)?;
            let mut unlisted = found.with_unlisted_files.clone();
            unlisted.retain(|id| self.registry.families[*id].before.is_some());
            if self.run_before(&unlisted, steps)? {
                tracing::debug!("listing again, after the `before` of a family that could not be listed");
                continue;
            }
            let (choice, chosen_families) = choose(found, &self.unmet)?;
            if !self.run_before(&chosen_families, steps)? {
                return Ok(choice);
            }
            tracing::debug!("listing again, after the `before` of a chosen family");
        }
    }

    /// Runs the `before` of those families whose gates are met. Returns whether one was left to run.
    pub fn run_before(&mut self, families: &[FamilyId], steps: &mut BeforeAndAfter) -> Result<bool> {
        let mut runnable = families.to_vec();
        runnable.retain(|id| !self.unmet.contains_key(id));
        steps.begin(&mut self.engine, &runnable)
    }

    fn list_tests(&mut self, families: &[FamilyId], build: &BuildOptions) -> Result<Discovered> {
        let build = BuildOptions { gated_out: self.unmet.keys().copied().collect(), ..build.clone() };
        let survey = self.engine.unguarded(|| {
            let survey = kinds::survey(self.registry, self.host, families, &build)?;
            let folders = survey.build_directories();
            Ok((survey, folders))
        })?;
        self.listed.clear();
        let mut found = survey.list(self)?;
        self.build_locks.append(&mut found.locks);
        overrides::assign(self.registry, &mut found.cases)?;
        if build.ownership_check == OwnershipCheck::Thorough && overrides::are_all_listed(&build) {
            let unmatched = overrides::unmatched(self.registry, &found.cases, &self.unmet);
            found.gaps.extend(unmatched.faults);
            found.omissions.extend(unmatched.doubts);
        }
        Ok(found)
    }

    /// The one test that a command line names. With `steps`, its family's `before` runs too.
    pub fn find_test(
        &mut self,
        typed: &str,
        build: &BuildOptions,
        steps: Option<&mut BeforeAndAfter>,
    ) -> Result<TestCase> {
        let registry = self.registry;
        let selector = TestSelector::read_one(typed, registry, self.host)?;
        let focus = selector.focus().map(Vec::from_iter);
        let build = BuildOptions { focus, needs_lines: selector.has_line(), ..build.clone() };
        let Some(steps) = steps else {
            let found = self.discover(&selector.families, &build)?;
            return selector.one_test(found, registry);
        };
        self.choose_to_run(&selector.families, &[], &build, steps, |found, _| {
            let case = selector.one_test(found, registry)?;
            let chosen_families = vec![case.family];
            Ok((case, chosen_families))
        })
    }

    /// Lets other runs replace the programs that were built. Call this once no test will start any more.
    pub fn release_builds(&mut self) {
        self.build_locks.clear();
    }

    /// Runs the tests, and ends the project.
    pub fn run(self, cases: &[TestCase], reporter: &mut dyn Reporter) -> Result<RunOutcome> {
        Ok(self.run_with_inputs(cases, reporter)?.0)
    }

    /// Also returns what the tests have read, if the options ask to record that.
    pub fn run_with_inputs(
        mut self,
        cases: &[TestCase],
        reporter: &mut dyn Reporter,
    ) -> Result<(RunOutcome, RunInputs)> {
        match self.engine.run(cases, &self.unmet, None, reporter) {
            Ok(inputs) => Ok((self.engine.close()?, inputs)),
            Err(error) => self.close(Err(error)),
        }
    }

    /// A silent run, for a command that draws conclusions from it. A run that was cut short is an error.
    pub fn run_to_end(self, cases: &[TestCase]) -> Result<RunOutcome> {
        let wording = Wording::new(self.host, self.registry);
        let outcome = self.run(cases, &mut |_: Event| {})?;
        for test in &outcome.tests {
            if let Some(Reason::Cancelled(why)) = &test.reason {
                return Err(wording.stop(why, outcome.signal));
            }
        }
        Ok(outcome)
    }

    /// Ends the project without running a test. What the guards found outranks `result`.
    pub fn close<T>(self, result: Result<T>) -> Result<T> {
        let findings = self.wording.report(&self.engine.close()?).findings;
        if findings.is_empty() {
            return result;
        }
        let failure = match result {
            Ok(_) => String::new(),
            Err(error) => format!("{error}\n"),
        };
        let summary = format!("{failure}a guard tripped\n{}", report::render_findings(&findings).trim_end());
        let class = match signals::interruption() {
            Some(signal) => ErrorClass::Interrupted { signal },
            None => ErrorClass::Tripped,
        };
        Err(Error::new(class, summary))
    }
}

impl Project<'_> {
    fn keep_details(&mut self, families: impl Iterator<Item = FamilyId>, listings: &[Listing]) {
        for (family, listing) in families.zip(listings) {
            let details = kinds::kind_of(&self.registry.families[family]).listing_details(listing);
            let known = self.listed.entry(family).or_default();
            known.warnings.extend(details.warnings);
            // The first listing is that of all the family's files. A later one may be of one file that failed.
            known.junit_file = known.junit_file.take().or(details.junit_file);
        }
    }
}

impl Lister for Project<'_> {
    fn list(&mut self, commands: Vec<(FamilyId, Invocation)>) -> Result<Vec<Listing>> {
        let listings = self.engine.list(&commands).map_err(|failure| self.wording.error(failure))?;
        self.keep_details(commands.iter().map(|(family, _)| *family), &listings);
        Ok(listings)
    }

    fn list_by_servers(&mut self, commands: &[ServedListing]) -> Result<Vec<Listing>> {
        let listings =
            self.engine.list_by_servers(commands).map_err(|failure| self.wording.error(failure))?;
        self.keep_details(commands.iter().map(|command| command.settings.family), &listings);
        Ok(listings)
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn remark(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
