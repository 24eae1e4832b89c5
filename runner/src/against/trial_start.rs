//! Makes the checkout for one trial, starts the process that runs it, and checks what its tests have read.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::change::{TreeEntry, lay_over};
use super::trial::{Expectation, TrialAnswer, TrialRequest, TrialSettings, WantedTest};
use super::{Comparison, FOR_A_COMPARISON};
use crate::base::error::{Context, Error, Result};
use crate::base::git;
use crate::base::host::{Environment, Host};
use crate::base::paths::{AnyPath, entries_of, relative};
use crate::checkout::{CommitCheckout, DeveloperTools, LeftOut, WorkTreeReads};
use crate::config::Registry;
use crate::engine::RunDirectory;
use crate::kinds;
use crate::model::Guard;
use crate::project::TetheredRun;
use crate::report::{Finding, is_report};
use crate::sys::signals;

pub struct TrialOrder<'a> {
    /// What is laid over the base.
    pub files: &'a [(&'a Path, &'a TreeEntry)],
    pub tests: Vec<WantedTest>,
    pub expected: Expectation,
    pub isolates_tests: bool,
    pub packages: Vec<String>,
    pub spares_repository: bool,
    /// Whether the files complete the change in the checkout of the last trial, which must still be there.
    pub goes_on: bool,
    pub most_jobs: usize,
}

/// A checkout that has the developer's tools.
pub struct LentCheckout {
    checkout: CommitCheckout,
    env: Environment,
    left_out: LeftOut,
}

/// A trial that has ended.
pub struct Trial {
    pub answer: TrialAnswer,
    /// Where its checkout was.
    pub top: PathBuf,
    /// What its builds and its `before` printed.
    pub output: String,
}

impl Comparison<'_> {
    /// A checkout of the base as it was committed.
    pub(super) fn check_base_out(&self) -> Result<CommitCheckout> {
        // Only one checkout can exist at a time.
        self.last_checkout.take();
        CommitCheckout::create(
            self.host,
            FOR_A_COMPARISON,
            &self.tree.top,
            &self.base.commit,
            &self.registry_file,
        )
    }

    /// Runs tests in a checkout of the base.
    pub(super) fn carry_out(&self, order: &TrialOrder) -> Trial {
        let mut trial = Trial { answer: TrialAnswer::default(), top: PathBuf::new(), output: String::new() };
        if let Err(error) = self.fill(&mut trial, order) {
            trial.answer.error = Some(signals::blame(error).message());
        }
        trial
    }

    fn fill(&self, trial: &mut Trial, order: &TrialOrder) -> Result<()> {
        let (mut checkout, lent) = match self.last_checkout.take() {
            Some(LentCheckout { checkout, env, left_out }) if order.goes_on => {
                (checkout, Some((env, left_out)))
            }
            stale => {
                drop(stale);
                (self.check_base_out()?, None)
            }
        };
        trial.top.clone_from(&checkout.path);
        lay_over(&checkout.path, order.files)?;
        let mut files: BTreeSet<PathBuf> = std::mem::take(&mut checkout.files).into_iter().collect();
        for (path, entry) in order.files {
            if **entry == TreeEntry::Absent {
                files.remove(*path);
            } else {
                files.insert(path.to_path_buf());
            }
        }
        checkout.files = Vec::from_iter(files);
        checkout.varying_files = self.change.files.keys().cloned().collect();

        let in_checkout = Host { cwd: checkout.path.clone(), ..self.host.clone() };
        let registry = Registry::load(&in_checkout, Some(&self.registry_file), &kinds::syntaxes())?;
        let tools = DeveloperTools::find(self.host, &self.tree, &checkout.path, &registry);
        tools.check_installed_copies(&checkout.path, &checkout.files)?;
        let (env, left_out) = match lent {
            Some(lent) => lent,
            None => tools.lend_to(&checkout)?,
        };
        let lent = LentCheckout { checkout, env, left_out };
        self.run_in(&lent, &registry, &tools, order, trial)?;
        self.last_checkout.replace(Some(lent));
        Ok(())
    }

    fn run_in(
        &self,
        lent: &LentCheckout,
        registry: &Registry,
        tools: &DeveloperTools,
        order: &TrialOrder,
        trial: &mut Trial,
    ) -> Result<()> {
        let LentCheckout { checkout, env, .. } = lent;
        let tests = &order.tests;
        let mut reads = WorkTreeReads::new(self.host, &self.tree, checkout.folder())?;
        reads.other_trees.incomplete = Some(checkout.folder().to_owned().into());
        let scratch = RunDirectory::create(self.host)?;
        let request = TrialRequest {
            tests: tests.clone(),
            settings: TrialSettings { jobs: self.settings.jobs.min(order.most_jobs), ..self.settings },
            expected: order.expected,
            isolates_tests: order.isolates_tests,
            // With the whole change, the work tree has no other code to offer.
            records_reads: !order.goes_on,
            packages: order.packages.clone(),
            spares_repository: order.spares_repository,
            registry: registry.path.clone().into(),
            work_tree: self.developers_tree().top.clone().into(),
            other_trees: reads.other_trees.clone(),
            reads_file: reads.file().into(),
            answer_file: scratch.path().join("answer.json").into(),
        };
        let stamps = self.developers_tree().stamps();
        let answer = self.start_and_wait(&request, checkout, env, scratch.path());
        trial.output = String::from_utf8_lossy(&fs::read(scratch.path().join("output")).unwrap_or_default())
            .into_owned();
        trial.answer = answer?;
        // The run compares only its own checkout, and with no layer nothing else guards the work tree.
        let report = &mut trial.answer.report;
        if report.families.iter().any(|family| family.layers.is_empty()) {
            let tree = self.developers_tree();
            let now = tree.stamps();
            let mut written =
                tree.tracked.iter().zip(stamps.iter().zip(&now)).filter(|(_, (before, now))| before != now);
            if let Some((file, _)) = written.next() {
                let detail =
                    format!("{} changed in your work tree, by a test or by another program", file.display());
                report.findings.push(Finding::new(Guard::Checkout, detail));
            }
        }
        if trial.answer.error.is_some() {
            return Ok(());
        }

        self.add_doubts(&reads, lent, tools, tests, trial)
    }

    /// Marks the results that may be due to the work tree's code, or to a file that the checkout lacks.
    fn add_doubts(
        &self,
        reads: &WorkTreeReads,
        lent: &LentCheckout,
        tools: &DeveloperTools,
        tests: &[WantedTest],
        trial: &mut Trial,
    ) -> Result<()> {
        let LentCheckout { checkout, left_out, .. } = lent;
        for read in reads.misleading(tools, &checkout.path, &checkout.files)? {
            for id in affected(tests, &read.tests) {
                if let Some(result) = trial.answer.tests.get_mut(id) {
                    let file = relative(&read.file, &self.tree.top);
                    result.doubt = Some(format!("it used the work tree's own {}", file.display()));
                }
            }
        }
        for (path, readers) in reads.lacking(&checkout.path)? {
            let is_missed = self.is_left_out(&path, left_out);
            let mut unseen = Vec::new();
            if checkout.path.join(&path).is_dir() && !path.starts_with("..") {
                for entry in entries_of(&self.developers_tree().top.join(&path)) {
                    let file = relative(&entry, &self.developers_tree().top);
                    if self.is_left_out(&file, left_out) && !checkout.path.join(&file).exists() {
                        unseen.push(file.into());
                    }
                }
            }
            if !is_missed && unseen.is_empty() {
                continue;
            }
            for id in affected(tests, &readers) {
                let Some(result) = trial.answer.tests.get_mut(id) else { continue };
                if !is_missed {
                    result.unseen_files.extend(unseen.iter().cloned());
                } else if !unseen.is_empty() || !checkout.path.join(&path).exists() {
                    result.missed_file =
                        Some(unseen.first().map_or(&*path, |file: &AnyPath| file).display().to_string());
                }
            }
        }
        // Without the observer, any file that is left out may have been missed.
        let mut candidates = self.developers_tree().strays.iter().chain(left_out.programs());
        let any =
            candidates.find(|file| self.is_left_out(file, left_out) && !checkout.path.join(file).exists());
        for result in trial.answer.tests.values_mut().filter(|result| !result.was_observed) {
            result.missed_file = any.map(|file| file.display().to_string());
        }
        Ok(())
    }

    /// Whether the developer has this file though it is no part of the change, as with `.env`, build output or a
    /// folder beside the work tree.
    fn is_left_out(&self, file: &Path, left_out: &LeftOut) -> bool {
        let tree = self.developers_tree();
        let is_neighbour = file.starts_with("..") && file.iter().count() > 1;
        (is_neighbour || tree.is_stray(file) || left_out.programs().iter().any(|program| program == file))
            && tree.top.join(file).exists()
            && !self.change.touches(file)
            && !is_report(&tree.top.join(file))
    }

    /// Waits for the end even after a signal, so that the checkout is removed only when no test uses it any more.
    fn start_and_wait(
        &self,
        request: &TrialRequest,
        checkout: &CommitCheckout,
        env: &Environment,
        scratch: &Path,
    ) -> Result<TrialAnswer> {
        let cannot_start = || "cannot start the tests";
        let request_file = scratch.join("request.json");
        fs::write(&request_file, serde_json::to_vec(request).context(cannot_start)?).context(cannot_start)?;
        // A pipe would stay open for as long as a daemon of some build does.
        let output = File::create(scratch.join("output")).context(cannot_start)?;
        let run = TetheredRun {
            hold: Some(checkout.run_lock()),
            trial: Some(request_file),
            ..TetheredRun::new(self.arguments.clone())
        };
        let command =
            git::without_hook_variables(run.command(&self.host.exe)?).stderr_to_stdout().stdout_file(output);
        let status = command.full_env(env).dir(&checkout.path).run().context(cannot_start)?.status;
        let Ok(json) = fs::read(&*request.answer_file) else {
            return Err(Error::setup(format!("the run ended without a result ({status})")));
        };
        serde_json::from_slice(&json).context(|| "cannot read the run's results")
    }
}

/// The tests that have read a file, and those that may have it from a listing or from a process that they shared.
fn affected<'a>(tests: &'a [WantedTest], readers: &BTreeSet<String>) -> Vec<&'a str> {
    let mut unknown: BTreeSet<&str> = readers.iter().map(String::as_str).collect();
    let mut sharing = BTreeSet::new();
    for test in tests {
        unknown.remove(&*test.id);
        unknown.remove(&*test.family);
        if test.shares_process && readers.contains(&test.id) {
            sharing.insert(&test.family);
        }
    }
    let mut ids = Vec::new();
    for test in tests {
        let has_read = readers.contains(&test.id) || readers.contains(&test.family);
        // A part of a file runs under an id that may differ from the wanted one.
        if has_read || !unknown.is_empty() || (test.shares_process && sharing.contains(&test.family)) {
            ids.push(test.id.as_str());
        }
    }
    ids
}
