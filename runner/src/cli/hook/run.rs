//! The pre-push hook: it tests the commits that are being pushed, whatever the work tree holds.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use super::checkout::PushedCheckout;
pub use super::push::Push;
use super::push::{Base, Pushed};
pub use super::script::{install, uninstall};
use super::tools::DeveloperTools;
use super::work_tree::{BORROW_KEY, WorkTree};
use crate::base::error::{Context, Error, Result, exit};
use crate::base::git;
use crate::base::host::{Environment, Host};
use crate::base::text::{listed, shell_word};
use crate::cli::tethered_run::TetheredRun;
use crate::config::{FILE_NAME, Registry};
use crate::kinds;
use crate::sys::signals;

/// Tests each pushed commit, and stops at the first that fails.
pub fn run(host: &Host, registry: Option<&Path>, push: &Push, test_flags: &[String]) -> Result<u8> {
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
    for Pushed { name, commit, base } in commits {
        let what = format!("{name} ({commit:.10})");
        let mut flags = match base {
            _ if !has_file(&top, &commit, &registry)? => {
                refuse_uncommitted_registry(&top, &commit, &registry)?;
                say(&format!("{what} has no {}, so it was not tested", registry.display()));
                continue;
            }
            Base::Itself => {
                say(&format!("the remote already has {what}, so it was not tested"));
                continue;
            }
            Base::Commit(base) => vec!["--changed".to_owned(), format!("--base={base}")],
            Base::None => Vec::new(),
        };
        flags.extend_from_slice(test_flags);
        let test = CommitTest { host, top: &top, registry: &registry, commit: &commit, what: &what, flags };
        let code = test.run().map_err(signals::blame).inspect_err(|_| {
            say(&format!("{what} could not be tested; `git push --no-verify` pushes it anyway"));
        })?;
        if code != exit::PASSED {
            say(&format!("{what} did not pass; `git push --no-verify` pushes it anyway"));
            return Ok(code);
        }
    }
    Ok(signals::interruption().map_or(exit::PASSED, exit::on_signal))
}

struct CommitTest<'a> {
    host: &'a Host,
    top: &'a Path,
    /// Relative to `top`.
    registry: &'a Path,
    commit: &'a str,
    what: &'a str,
    flags: Vec<String>,
}

enum InPlace {
    Ended(u8),
    /// Why a verdict in the work tree would not be one on the commit.
    Doubtful(String),
}

impl CommitTest<'_> {
    fn run(&self) -> Result<u8> {
        let tree = WorkTree::read(self.top)?;
        match self.in_place(&tree)? {
            InPlace::Ended(code) => Ok(code),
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
        if self.flags.iter().any(|flag| flag.starts_with("--target-dir")) {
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
        let code = self.run_tests(&registry.path, &self.host.env, None)?;
        // A failure stands: only a pass is ever run again.
        if code == exit::PASSED && (tree.stamps() != before || !tree.is_clean_at(self.commit)) {
            return Ok(InPlace::Doubtful("the work tree changed while its tests ran".to_owned()));
        }
        Ok(InPlace::Ended(code))
    }

    fn in_checkout(&self, tree: &WorkTree) -> Result<u8> {
        let checkout = PushedCheckout::create(self.host, self.top, self.commit, self.registry)?;
        let registry = self.load_registry(&checkout.path)?;
        let tools = DeveloperTools::find(self.host, tree, &checkout.path, &registry);
        tools.check_installed_copies(&checkout.path, &checkout.files)?;
        let env = tools.lend_to(&checkout)?;
        let code = self.run_tests(&registry.path, &env, Some(checkout.run_lock()))?;
        if matches!(code, exit::FAILED | exit::BUILD | exit::SETUP) {
            name_strays(&tree.strays);
        }
        Ok(code)
    }

    fn load_registry(&self, tree: &Path) -> Result<Registry> {
        let host = Host { cwd: tree.to_owned(), ..self.host.clone() };
        Registry::load(&host, Some(self.registry), &kinds::syntaxes())
    }

    /// Outlives the run even when signalled, so that the checkout is removed after it.
    fn run_tests(&self, registry: &Path, env: &Environment, hold: Option<PathBuf>) -> Result<u8> {
        let name = registry.file_name().filter(|name| *name != FILE_NAME);
        let named = name.into_iter().flat_map(|name| ["--registry".into(), name.into()]);
        let run = TetheredRun { hold, flags: named.chain(self.flags.iter().map(Into::into)).collect() };
        let command = git::without_hook_variables(run.command(&self.host.exe)?).full_env(env);
        let done = command.dir(registry.parent().unwrap_or(registry)).run();
        let status = done.context(|| "cannot start the tests")?.status;
        let code = status.code().map_or(exit::FAILED, |code| code as u8);
        Ok(signals::interruption().or(status.signal()).map_or(code, exit::on_signal))
    }
}

fn name_strays(strays: &[PathBuf]) {
    const MOST_NAMED: usize = 8;
    if strays.is_empty() {
        return;
    }
    let named =
        listed(strays.iter().take(MOST_NAMED).map(|it| shell_word(&it.to_string_lossy()).into_owned()));
    let more = if strays.len() > MOST_NAMED { " and more" } else { "" };
    say(&format!("the commit lacks these of your work tree: {named}{more}"));
    say(&format!("if its tests need one, commit it, or lend it with `git config --add {BORROW_KEY} PATH`"));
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
