//! The pre-push hook. It tests the commits that are being pushed, whatever the work tree holds.
//!
//! `script` writes and removes the hook's file, and `other_hook` keeps one that was there before. At a push, that
//! script starts `tripline hook run`, which reads the pushed refs (`push`) and calls [`run`]. Each commit is then
//! tested by `commit_test`, in the work tree if that is just the commit, and otherwise in a checkout. `skips` makes
//! sure that no test skipped for want of a file there.
//!
//! The tests themselves run in another process, an ordinary `tripline test --cached`.

mod commit_test;
mod lfs;
mod other_hook;
mod push;
mod script;
mod skips;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use self::commit_test::CommitTest;
pub use self::push::Push;
use self::push::{PushedCommit, RemoteBase};
pub use self::script::{install, run_other, uninstall};
use crate::base::error::{Error, Result, exit};
use crate::base::git;
use crate::base::host::Host;
use crate::checkout::{CheckoutPurpose, CommitCheckout};
use crate::config::{FILE_NAME, Registry};
use crate::model::Status;
use crate::project::remark;
use crate::report::{Outputs, TestResult};
use crate::sys::signals;

const FOR_A_PUSH: CheckoutPurpose = CheckoutPurpose {
    folder_prefix: "push",
    say,
    waiting_message: "pre-push: waiting for another push of this repository",
    alternative: "push from a clean work tree",
};

/// Tests each pushed commit, and stops at the first that fails. Returns the exit code, which decides the push.
///
/// `named_registry` is the value of `--registry`. `outputs` get the report of the last commit that was tested.
pub fn run(
    host: &Host,
    named_registry: Option<&Path>,
    push: &Push,
    test_flags: &[OsString],
    outputs: &Outputs,
) -> Result<u8> {
    // A bare repository has no work tree, and git runs its hooks in the repository itself.
    let top = git::work_tree(&host.cwd).unwrap_or_else(|_| host.cwd.clone());
    // This fails outside any repository.
    git::output(&top, &["rev-parse", "--git-dir"])?;
    let registry = match Registry::locate(&host.cwd, named_registry) {
        Some(path) if named_registry.is_some() || path.starts_with(&top) => registry_from_top(&top, &path)?,
        _ => FILE_NAME.into(),
    };
    CommitCheckout::clear_abandoned(host, FOR_A_PUSH, &top);
    let mut commits = push.commits(&top)?;
    lfs::check_both_get_the_refs(&top, push, &commits)?;
    // Git names no ref if the remote is up to date. But in a hook of the user's, another command may have read them.
    if push.names_no_ref
        && !script::is_installed(&top)
        && !script::hooks_of_user(&top).iter().any(|(_, text)| script::saves_the_refs(text))
        && let Some(head) = push.head_if_new(&top)?
    {
        say("the list of refs is empty, perhaps as another command has read it, so HEAD is tested");
        commits.push(head);
    }
    if commits.is_empty() {
        say("no commit is being pushed, so nothing was tested");
    }

    let mut code = exit::PASSED;
    let mut report = None;
    for pushed in &commits {
        tracing::debug!(?pushed, "deciding on a pushed commit");
        if !needs_testing(&top, &registry, pushed)? {
            continue;
        }
        let test = CommitTest { host, top: &top, registry: &registry, pushed, test_flags, outputs };
        let tested = match test.run() {
            Ok(tested) => tested,
            Err(error) => {
                let error = signals::blame(error);
                say(&format!("{pushed} could not be tested; `git push --no-verify` pushes it anyway"));
                return Err(error);
            }
        };
        code = tested.code;
        report = tested.report;
        if code != exit::PASSED {
            say(&format!("{pushed} did not pass; `git push --no-verify` pushes it anyway"));
            break;
        }
        let shows_nothing = |test: &TestResult| test.status == Status::Skip || test.is_quarantined_failure();
        if report.as_ref().is_some_and(|report| report.tests.iter().all(shows_nothing)) {
            say(&format!("nothing was tested for {pushed}"));
        }
    }
    if let Some(report) = &report {
        outputs.write(report)?;
    }
    Ok(signals::interruption().map_or(code, exit::on_signal))
}

/// Tells the user about a commit that needs no test.
fn needs_testing(top: &Path, registry: &Path, pushed: &PushedCommit) -> Result<bool> {
    let shown = registry.display();
    if !git::has_file(top, &pushed.commit, registry)? {
        if top.join(registry).exists() && git::commit(top, "HEAD").as_ref() == Some(&pushed.commit) {
            return Err(Error::setup(format!("{shown} is not committed, so the commit cannot be tested"))
                .help("commit it, or push with `git push --no-verify`"));
        }
        // Other commits without a registry, such as notes or a branch of pages, have no tests to run.
        say(&format!("{pushed} has no {shown}, so it was not tested"));
        return Ok(false);
    }
    if pushed.base == RemoteBase::WholeCommit {
        say(&format!("the remote already has {pushed}, so it was not tested"));
        return Ok(false);
    }
    Ok(true)
}

/// The registry's path from the top of the work tree.
fn registry_from_top(top: &Path, registry: &Path) -> Result<PathBuf> {
    match registry.strip_prefix(top) {
        Ok(path) => Ok(path.to_owned()),
        Err(_) => Err(Error::setup(format!(
            "{} is outside the repository, so no pushed commit has it",
            registry.display()
        ))),
    }
}

/// Prints a line that the user can tell from git's own.
fn say(line: &str) {
    remark(format_args!("pre-push: {line}"));
}
