//! Tests one pushed commit: in the work tree if a verdict there is one on the commit, and otherwise in a checkout.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use super::push::{PushedCommit, RemoteBase};

use super::{FOR_A_PUSH, say, skips};
use crate::base::error::{Context, Result, exit};
use crate::base::git;
use crate::base::host::{Environment, Host};
use crate::base::paths::resolve;
use crate::checkout::{
    CommitCheckout, DeveloperTools, LeftOut, WorkTree, WorkTreeReads, have_same_content, problem_of_reads,
};
use crate::config::{FILE_NAME, Registry};
use crate::engine::RunDirectory;
use crate::kinds;
use crate::project::{PushRun, TetheredRun};
use crate::report::{self, Outputs, Report, TestResult};
use crate::sys::signals;

pub struct CommitTest<'a> {
    pub host: &'a Host,
    /// The top of the developer's work tree.
    pub top: &'a Path,
    /// The registry's path, relative to `top`.
    pub registry: &'a Path,
    pub pushed: &'a PushedCommit,
    /// The user's own flags for `tripline test`.
    pub test_flags: &'a [OsString],
    pub outputs: &'a Outputs,
}

/// How a run of the commit's tests ended.
pub struct TestedCommit {
    pub code: u8,
    /// A run that ends early has no report.
    pub report: Option<Box<Report>>,
}

/// What came of trying the work tree itself.
enum InPlace {
    Tested(TestedCommit),
    /// Holds the reason why a verdict in the work tree would not be one on the commit.
    NeedsCheckout(String),
}

/// Whether the user sees what a run prints.
#[derive(PartialEq)]
enum RunOutput {
    Shown,
    Hidden,
}

impl CommitTest<'_> {
    pub fn run(&self) -> Result<TestedCommit> {
        let tree = WorkTree::read(self.top, self.outputs.paths())?;
        match self.run_in_place(&tree)? {
            InPlace::Tested(tested) => Ok(tested),
            InPlace::NeedsCheckout(why) => {
                signals::check()?;
                say(&format!("testing {} in a checkout of its own, as {why}", self.pushed));
                self.run_in_checkout(&tree)
            }
        }
    }

    fn run_in_place(&self, tree: &WorkTree) -> Result<InPlace> {
        let commit = &self.pushed.commit;
        let stamps_before = tree.stamps();
        if let Some(why) = tree.difference_from(commit) {
            return Ok(InPlace::NeedsCheckout(why));
        }
        if self.test_flags.iter().any(|flag| flag.as_encoded_bytes().starts_with(b"--target-dir")) {
            // In a checkout all files are new, so Cargo builds them again.
            return Ok(InPlace::NeedsCheckout("--target-dir may hold builds of other code".to_owned()));
        }
        let registry = self.load_registry(self.top)?;
        let tools = DeveloperTools::find(self.host, tree, self.top, &registry);
        if let Some(why) = tools.doubt_in_place() {
            return Ok(InPlace::NeedsCheckout(why));
        }
        tools.check_installed_copies(self.top, &tree.tracked)?;

        say(&format!("testing {}", self.pushed));
        let reads = WorkTreeReads::new(self.host, tree, self.top)?;
        let run = self.announce_run(&reads, None);
        let tested = self.run_tests(&registry.path, &self.host.env, run, RunOutput::Shown)?;
        // A failure stands: only a pass is ever run again.
        if tested.code == exit::PASSED && (tree.stamps() != stamps_before || !tree.is_clean_at(commit)) {
            return Ok(InPlace::NeedsCheckout("the work tree changed while its tests ran".to_owned()));
        }
        // Untracked files do not count here: a work tree inside another may well use that one's `node_modules`.
        if tested.code == exit::PASSED
            && reads.misleading(&tools, self.top, &tree.tracked)?.iter().any(|read| read.is_tracked)
        {
            return Ok(InPlace::NeedsCheckout("its tests used files of another work tree".to_owned()));
        }
        Ok(InPlace::Tested(tested))
    }

    fn run_in_checkout(&self, tree: &WorkTree) -> Result<TestedCommit> {
        let commit = &self.pushed.commit;
        let checkout = CommitCheckout::create(self.host, FOR_A_PUSH, self.top, commit, self.registry)?;
        let registry = self.load_registry(&checkout.path)?;
        let tools = DeveloperTools::find(self.host, tree, &checkout.path, &registry);
        tools.check_installed_copies(&checkout.path, &checkout.files)?;
        let (env, left_out) = tools.lend_to(&checkout)?;

        let reads = WorkTreeReads::new(self.host, tree, checkout.folder())?;
        let mut run = self.announce_run(&reads, Some(resolve(self.top)));
        run.hold = Some(checkout.run_lock());
        let mut tested = self.run_tests(&registry.path, &env, run, RunOutput::Shown)?;
        if let Some(report) = &mut tested.report {
            let misleading = reads.misleading(&tools, &checkout.path, &checkout.files)?;
            if !misleading.is_empty() {
                let problem = problem_of_reads(&misleading);
                say(&problem.detail);
                report.problems.push(problem);
                tested.code = report.exit_code();
            }
        }
        if [exit::FAILED, exit::BUILD, exit::SETUP].contains(&tested.code) {
            skips::say_what_was_left_out(&left_out);
        } else if tested.code == exit::PASSED
            && let Some(report) = &tested.report
        {
            self.check_skips(report, &registry, &left_out)?;
        }
        Ok(tested)
    }

    /// A test must not get out of running because the checkout lacks a file. Running it in the work tree shows
    /// whether it did. Where that cannot be done, the user gets a warning.
    fn check_skips(&self, report: &Report, in_checkout: &Registry, left_out: &LeftOut) -> Result<()> {
        let skipped = skips::tests_with_skips(report);
        if skipped.is_empty() || left_out.is_empty() {
            return Ok(());
        }
        let registry = self.top.join(self.registry);
        let is_checked_out = git::commit(self.top, "HEAD").as_ref() == Some(&self.pushed.commit);
        let mut comparable = Vec::new();
        let mut unsure = Vec::new();
        for test in skipped {
            let id = kinds::parse_file_test_id(&test.id);
            let committed_file = in_checkout.root.join(id.container());
            // An edit of a test may be what ends its skip, so an edited test shows nothing.
            if is_checked_out && have_same_content(&committed_file, &registry.with_file_name(id.container()))
            {
                comparable.push(test);
            } else {
                unsure.push(test);
            }
        }
        if !comparable.is_empty() {
            say("some tests skipped, so trying whether they do in the work tree too");
            match self.run_quietly_in_work_tree(&registry, &comparable)? {
                Some(in_work_tree) => skips::refuse_new_skips(&comparable, &in_work_tree, left_out)?,
                None => unsure.extend(comparable),
            }
        }
        skips::warn_of(&unsure, left_out);
        Ok(())
    }

    fn run_quietly_in_work_tree(
        &self,
        registry: &Path,
        tests: &[&TestResult],
    ) -> Result<Option<Box<Report>>> {
        // The ids go first, since the user's words may end in flags for the tests' runner.
        let mut flags: Vec<OsString> = tests.iter().map(|test| kinds::as_operand(test.id.as_ref())).collect();
        flags.push("--without-comparing".into());
        flags.extend_from_slice(self.test_flags);
        let tested = self.run_tests(registry, &self.host.env, TetheredRun::new(flags), RunOutput::Hidden)?;
        signals::check()?;
        Ok(tested.report)
    }

    /// Returns the run of the tests that the push can affect, and tells the user that it uses the cache.
    fn announce_run(&self, reads: &WorkTreeReads, pushed_from: Option<PathBuf>) -> TetheredRun {
        say("with --cached: a test that passed before with the same inputs is left out");
        let remote_commit = match &self.pushed.base {
            RemoteBase::Commit(commit) => Some(commit.clone()),
            RemoteBase::Nothing | RemoteBase::WholeCommit => None,
        };
        let flags = [&["--cached".into()], self.test_flags].concat();
        let push = PushRun {
            remote_commit,
            pushed_from: pushed_from.map(Into::into),
            other_trees: reads.other_trees.clone(),
            reads_file: reads.file().into(),
            project_folder: self.top.join(self.registry).with_file_name("").into(),
            writes_markdown: self.outputs.markdown.is_some(),
        };
        TetheredRun { push: Some(push), ..TetheredRun::new(flags) }
    }

    fn load_registry(&self, tree: &Path) -> Result<Registry> {
        let host = Host { cwd: tree.to_owned(), ..self.host.clone() };
        Registry::load(&host, Some(self.registry), &kinds::syntaxes())
    }

    /// Starts `tripline test` beside `registry`. It waits for the end even after a signal, so that a checkout is
    /// removed only when no test uses it any more.
    fn run_tests(
        &self,
        registry: &Path,
        env: &Environment,
        mut run: TetheredRun,
        output: RunOutput,
    ) -> Result<TestedCommit> {
        // The user's report files are written only once the verdict stands, and never in the checkout.
        let scratch = RunDirectory::create(self.host)?;
        let report_file = scratch.path().join("report.json");
        let mut flags: Vec<OsString> = Vec::new();
        if let Some(name) = registry.file_name()
            && name != FILE_NAME
        {
            flags.extend(["--registry".into(), name.into()]);
        }
        flags.extend(["--json".into(), report_file.clone().into()]);
        run.flags = [flags, run.flags].concat();

        let mut command = git::without_hook_variables(run.command(&self.host.exe)?);
        // The remote gets the objects themselves, not what `git replace` puts in their place.
        command = command.env("GIT_NO_REPLACE_OBJECTS", "1");
        if output == RunOutput::Hidden {
            command = command.stdout_null().stderr_null().env_remove("GITHUB_STEP_SUMMARY");
        }
        // In duct the earlier settings are applied last, so those above change this environment.
        command = command.full_env(env).dir(registry.parent().unwrap_or(registry));
        let status = command.run().context(|| "cannot start the tests")?.status;

        let code = match signals::interruption().or(status.signal()) {
            Some(signal) => exit::on_signal(signal),
            None => status.code().map_or(exit::FAILED, |code| code as u8),
        };
        let report = if report_file.exists() { Some(Box::new(report::read(&report_file)?)) } else { None };
        Ok(TestedCommit { code, report })
    }
}
