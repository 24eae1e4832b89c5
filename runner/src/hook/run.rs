//! The pre-push hook: it tests the commits that are being pushed, whatever the work tree holds.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

pub use super::push::Push;
use super::push::{Base, Pushed};
pub use super::script::{install, uninstall};
use crate::base::error::{Context, Error, Result, exit};
use crate::base::git;
use crate::base::host::{Environment, Host};
use crate::base::paths::resolve;
use crate::checkout::commit_checkout::PushedCheckout;
use crate::checkout::left_out::{self, LeftOut};
use crate::checkout::tools::DeveloperTools;
use crate::checkout::work_tree::WorkTree;
use crate::config::{FILE_NAME, Registry};
use crate::engine::RunDirectory;
use crate::kinds;
use crate::project::tethered_run::TetheredRun;
use crate::report::{self, Outputs, Report, TestResult};
use crate::sys::signals;

/// Tests each pushed commit, and stops at the first that fails. `outputs` get the report of the last.
pub fn run(
    host: &Host,
    registry: Option<&Path>,
    push: &Push,
    test_flags: &[OsString],
    outputs: &Outputs,
) -> Result<u8> {
    // A bare repository has no work tree, and git runs its hooks in the repository itself.
    let top = git::work_tree(&host.cwd).unwrap_or_else(|_| host.cwd.clone());
    git::output(&top, &["rev-parse", "--git-dir"])?;
    let registry = match Registry::locate(&host.cwd, registry) {
        Some(path) if registry.is_some() || path.starts_with(&top) => inside(&top, &path)?,
        _ => FILE_NAME.into(),
    };
    PushedCheckout::clear_abandoned(host, &top);
    let commits = push.commits(&top)?;
    if commits.is_empty() {
        say("no commit is being pushed, so nothing was tested");
    }
    let mut last = TestedCommit { code: exit::PASSED, report: None };
    for Pushed { name, commit, base } in commits {
        let what = format!("{name} ({commit:.10})");
        let selectors = match base {
            _ if !has_file(&top, &commit, &registry)? => {
                refuse_uncommitted_registry(&top, &commit, &registry)?;
                say(&format!("{what} has no {}, so it was not tested", registry.display()));
                continue;
            }
            Base::Itself => {
                say(&format!("the remote already has {what}, so it was not tested"));
                continue;
            }
            Base::Commit(base) => vec!["--changed".into(), format!("--base={base}").into()],
            Base::None => Vec::new(),
        };
        let test = CommitTest {
            host,
            top: &top,
            registry: &registry,
            commit: &commit,
            what: &what,
            selectors,
            flags: test_flags,
            outputs,
        };
        last = test.run().map_err(signals::blame).inspect_err(|_| {
            say(&format!("{what} could not be tested; `git push --no-verify` pushes it anyway"));
        })?;
        if last.code != exit::PASSED {
            say(&format!("{what} did not pass; `git push --no-verify` pushes it anyway"));
            break;
        }
    }
    if let Some(report) = &last.report {
        outputs.write(report)?;
    }
    Ok(signals::interruption().map_or(last.code, exit::on_signal))
}

struct CommitTest<'a> {
    host: &'a Host,
    top: &'a Path,
    /// Relative to `top`.
    registry: &'a Path,
    commit: &'a str,
    what: &'a str,
    selectors: Vec<OsString>,
    flags: &'a [OsString],
    outputs: &'a Outputs,
}

struct TestedCommit {
    code: u8,
    /// A run that ends early has none.
    report: Option<Box<Report>>,
}

enum InPlace {
    Ended(TestedCommit),
    /// Why a verdict in the work tree would not be one on the commit.
    Doubtful(String),
}

impl CommitTest<'_> {
    fn run(&self) -> Result<TestedCommit> {
        let tree = WorkTree::read(self.top, self.outputs.paths())?;
        match self.in_place(&tree)? {
            InPlace::Ended(tested) => Ok(tested),
            InPlace::Doubtful(why) => {
                signals::check()?;
                say(&format!("testing {} in a checkout of its own, as {why}", self.what));
                self.in_checkout(&tree)
            }
        }
    }

    fn in_place(&self, tree: &WorkTree) -> Result<InPlace> {
        let before = tree.stamps();
        if let Some(why) = tree.difference_from(self.commit) {
            return Ok(InPlace::Doubtful(why));
        }
        if self.flags.iter().any(|flag| flag.as_encoded_bytes().starts_with(b"--target-dir")) {
            // In a checkout all files are new, so Cargo builds them again.
            return Ok(InPlace::Doubtful("--target-dir may hold builds of other code".to_owned()));
        }
        let registry = self.load_registry(self.top)?;
        let tools = DeveloperTools::find(self.host, tree, self.top, &registry);
        if let Some(why) = tools.doubt_in_place() {
            return Ok(InPlace::Doubtful(why));
        }
        tools.check_installed_copies(self.top, &tree.tracked)?;
        say(&format!("testing {}", self.what));
        let tested = self.run_tests(&registry.path, &self.host.env, self.selected(), |run| run)?;
        // A failure stands: only a pass is ever run again.
        if tested.code == exit::PASSED && (tree.stamps() != before || !tree.is_clean_at(self.commit)) {
            return Ok(InPlace::Doubtful("the work tree changed while its tests ran".to_owned()));
        }
        Ok(InPlace::Ended(tested))
    }

    fn in_checkout(&self, tree: &WorkTree) -> Result<TestedCommit> {
        let checkout = PushedCheckout::create(self.host, self.top, self.commit, self.registry)?;
        let registry = self.load_registry(&checkout.path)?;
        let tools = DeveloperTools::find(self.host, tree, &checkout.path, &registry);
        tools.check_installed_copies(&checkout.path, &checkout.files)?;
        let (env, programs) = tools.lend_to(&checkout)?;
        let left_out = LeftOut { strays: &tree.strays, programs };
        let (hold, pushed_from) = (Some(checkout.run_lock()), Some(resolve(self.top)));
        let tested = self.run_tests(
            &registry.path,
            &env,
            TetheredRun { hold, pushed_from, ..self.selected() },
            |run| run,
        )?;
        match (tested.code, &tested.report) {
            (exit::FAILED | exit::BUILD | exit::SETUP, _) => left_out.name(),
            (exit::PASSED, Some(report)) => self.check_skips(report, &registry, &left_out)?,
            _ => {}
        }
        Ok(tested)
    }

    /// A test must not get out of running because the checkout lacks a file. The work tree shows whether it did.
    fn check_skips(&self, report: &Report, tested: &Registry, left_out: &LeftOut) -> Result<()> {
        let skipped = left_out::with_skips(report);
        if skipped.is_empty() || left_out.is_empty() {
            return Ok(());
        }
        let registry = self.top.join(self.registry);
        let is_checked_out = git::commit(self.top, "HEAD").as_deref() == Some(self.commit);
        // An edit of a test may be what ends its skip.
        let is_unedited = |test: &&TestResult| {
            let file = test.id.split("::").next().unwrap_or_default();
            std::fs::read(tested.root.join(file)).ok() == std::fs::read(registry.with_file_name(file)).ok()
        };
        let (compared, mut unsure): (Vec<&TestResult>, Vec<_>) =
            skipped.into_iter().partition(|test| is_checked_out && is_unedited(test));
        if !compared.is_empty() {
            say("some tests skipped, so trying whether they do in the work tree too");
            // First, since the user's words may end in flags for the tests' runner.
            let ids = compared.iter().map(|test| crate::kinds::as_operand(test.id.as_ref()));
            let flags = ids.chain(self.flags.iter().cloned()).collect();
            let unseen =
                |run: duct::Expression| run.stdout_null().stderr_null().env_remove("GITHUB_STEP_SUMMARY");
            let again = self.run_tests(
                &registry,
                &self.host.env,
                TetheredRun { flags, ..TetheredRun::default() },
                unseen,
            )?;
            signals::check()?;
            match again.report {
                Some(in_work_tree) => left_out.refuse_new_skips(&compared, &in_work_tree)?,
                None => unsure.extend(compared),
            }
        }
        left_out.warn_of(&unsure);
        Ok(())
    }

    fn selected(&self) -> TetheredRun {
        say("with --cached: a test that passed before with the same inputs is left out");
        let flags = [&["--cached".into()], &self.selectors[..], self.flags].concat();
        TetheredRun { flags, ..TetheredRun::default() }
    }

    fn load_registry(&self, tree: &Path) -> Result<Registry> {
        let host = Host { cwd: tree.to_owned(), ..self.host.clone() };
        Registry::load(&host, Some(self.registry), &kinds::syntaxes())
    }

    /// Outlives the run even when signalled, so that the checkout is removed after it.
    fn run_tests(
        &self,
        registry: &Path,
        env: &Environment,
        mut run: TetheredRun,
        redirect: fn(duct::Expression) -> duct::Expression,
    ) -> Result<TestedCommit> {
        // The user's files are written only once the verdict stands, and never in the checkout.
        let scratch = RunDirectory::create(self.host)?;
        let report = scratch.path().join("report.json");
        let name = registry.file_name().filter(|name| *name != FILE_NAME);
        let named = name.into_iter().flat_map(|name| ["--registry".into(), name.into()]);
        run.flags.splice(..0, named.chain(["--json".into(), report.clone().into()]));
        let command = git::without_hook_variables(run.command(&self.host.exe)?);
        // The remote gets the objects themselves, not what `git replace` puts in their place.
        let command = redirect(command.env("GIT_NO_REPLACE_OBJECTS", "1")).full_env(env);
        let done = command.dir(registry.parent().unwrap_or(registry)).run();
        let status = done.context(|| "cannot start the tests")?.status;
        let code = status.code().map_or(exit::FAILED, |code| code as u8);
        Ok(TestedCommit {
            code: signals::interruption().or(status.signal()).map_or(code, exit::on_signal),
            report: report.exists().then(|| report::read(&report).map(Box::new)).transpose()?,
        })
    }
}

/// Other commits without a registry, such as notes or a branch of pages, have no tests to run.
fn refuse_uncommitted_registry(top: &Path, commit: &str, registry: &Path) -> Result<()> {
    if top.join(registry).exists() && git::commit(top, "HEAD").as_deref() == Some(commit) {
        let shown = registry.display();
        return Err(Error::setup(format!("{shown} is not committed, so the commit cannot be tested"))
            .help("commit it, or push with `git push --no-verify`"));
    }
    Ok(())
}

/// The registry's path from the top of the work tree.
pub fn inside(top: &Path, registry: &Path) -> Result<PathBuf> {
    registry.strip_prefix(top).map(Path::to_owned).map_err(|_| {
        Error::setup(format!("{} is outside the repository, so no pushed commit has it", registry.display()))
    })
}

fn has_file(top: &Path, commit: &str, file: &Path) -> Result<bool> {
    let file = file.to_string_lossy();
    Ok(!git::output(top, &["--literal-pathspecs", "ls-tree", commit, "--", &file])?.is_empty())
}

pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "pre-push: {line}");
}
