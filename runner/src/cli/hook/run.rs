//! The pre-push hook: it tests the commits that are being pushed, whatever the work tree holds.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::checkout::PushedCheckout;
pub use super::push::Push;
use super::push::{Base, Pushed};
pub use super::script::{install, uninstall};
use crate::base::error::{Context, Error, Result, exit};
use crate::base::git;
use crate::base::host::Host;
use crate::config::{FILE_NAME, Registry};
use crate::sys::process;

/// Tests each pushed commit, and stops at the first that fails.
pub fn run(host: &Host, registry: Option<&Path>, push: &Push, test_flags: &[String]) -> Result<u8> {
    // A bare repository has no work tree, and git runs its hooks in the repository itself.
    let top = git::work_tree(&host.cwd).unwrap_or_else(|_| host.cwd.clone());
    git::output(&top, &["rev-parse", "--git-dir"])?;
    let registry = match Registry::locate(&host.cwd, registry) {
        Some(path) if registry.is_some() || path.starts_with(&top) => inside(&top, &path)?,
        _ => FILE_NAME.into(),
    };
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP]).context(|| "cannot handle signals")?;
    let commits = push.commits(&top)?;
    if commits.is_empty() {
        say("no commit is being pushed, so nothing was tested");
    }
    for Pushed { name, commit, base } in commits {
        let what = format!("{name} ({commit:.10})");
        let mut flags = match base {
            _ if !has_file(&top, &commit, &registry)? => {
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
        let code = if holds_exactly(&top, &commit) {
            say(&format!("testing {what}"));
            test(host, &top.join(&registry), &flags, &mut signals)?
        } else {
            say(&format!("testing {what} in a checkout of its own, as the work tree differs from it"));
            let checkout = PushedCheckout::create(host, &top, &commit, &registry)?;
            let code = test(host, &checkout.path.join(&registry), &flags, &mut signals)?;
            if matches!(code, exit::FAILED | exit::BUILD | exit::SETUP) {
                say(
                    "that checkout had no uncommitted or ignored files; a clean work tree is tested in place",
                );
            }
            code
        };
        if code != exit::PASSED {
            say(&format!("{what} did not pass; `git push --no-verify` pushes it anyway"));
            return Ok(code);
        }
    }
    Ok(signals.pending().next().map_or(exit::PASSED, exit::on_signal))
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

/// An untracked file counts: the commit may pass only because of it.
fn holds_exactly(top: &Path, commit: &str) -> bool {
    let status = ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"];
    git::commit(top, "HEAD").as_deref() == Some(commit)
        && git::output(top, &status).is_ok_and(|changes| changes.is_empty())
}

/// Outlives the run even when signalled, so that the checkout is removed after it.
fn test(host: &Host, registry: &Path, flags: &[String], signals: &mut Signals) -> Result<u8> {
    if let Some(signal) = signals.pending().next() {
        return Ok(exit::on_signal(signal));
    }
    let name = registry.file_name().filter(|name| *name != FILE_NAME);
    let named = name.into_iter().flat_map(|name| ["--registry".as_ref(), name]);
    let words = ["test".as_ref()].into_iter().chain(named).chain(flags.iter().map(AsRef::as_ref));
    let command =
        duct::cmd(&host.exe, words).dir(registry.parent().unwrap_or(registry)).stdin_null().unchecked();
    let running = git::without_hook_variables(command).start().context(|| "cannot start the tests")?;
    let mut stopped_by = None;
    loop {
        let done = running.wait_timeout(Duration::from_millis(50)).context(|| "cannot wait for the tests")?;
        for signal in signals.pending() {
            stopped_by = Some(signal);
            // The terminal sends Ctrl-C to the run as well, and a second one would cut its clean-up short.
            if signal != SIGINT && done.is_none() {
                running.pids().into_iter().for_each(|pid| process::send(pid as i32, Signal::TERM));
            }
        }
        if let Some(status) = done.map(|done| done.status) {
            let code = status.code().map_or(exit::FAILED, |code| code as u8);
            return Ok(stopped_by.or(status.signal()).map_or(code, exit::on_signal));
        }
    }
}

pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "pre-push: {line}");
}
