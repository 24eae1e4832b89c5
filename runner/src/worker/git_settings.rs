//! What a worker tells the git of its jobs, beyond the `~/.gitconfig` that a family's HOME has anyway.
//!
//! Without the observer, git reports to the worker's [`GitTrace`]. And where the user's repository has a file system
//! monitor, that is switched off for this repository alone: even `git status` would start its daemon, or ask the
//! user's.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::protocol::Variables;
use super::sandbox::quoted_for_git;
use crate::base::paths::AnyPath;
use crate::confine::Confinement;
use crate::guards::git_trace::{self, GitTrace};
use crate::model::GitWrite;
use crate::policy::Checkout;
use crate::policy::environment::TestEnvironment;

/// The file in a sandbox whose settings outrank those of the user's repository.
const OVERRIDES_FILE: &str = "h/.gitconfig-checkout";

#[derive(Default)]
pub struct GitSettings {
    /// `None` if the observer makes a trace needless, or there is no repository.
    trace: Option<io::Result<GitTrace>>,
    /// The repository's shared git directory, if that may have a monitor.
    monitored: Option<AnyPath>,
}

impl GitSettings {
    pub fn new(Confinement { enforcement, policy, .. }: &Confinement) -> Self {
        let mut settings = Self::default();
        let Some(checkout) = &policy.checkout else { return settings };
        if !enforcement.observes() {
            settings.trace = Some(GitTrace::start(&policy.run_directory, checkout));
        }
        if may_have_monitor(checkout) {
            settings.monitored = checkout.git_directories.last().cloned();
        }
        settings
    }

    /// Adds the files to a new sandbox.
    pub fn write_into(&self, sandbox: &Path) -> io::Result<()> {
        if let Some(Ok(trace)) = &self.trace {
            let start = format!("[trace2]\n\tenvVars = {}\n\tnormalTarget = ", git_trace::REPORTED_VARIABLES);
            let section = [start.as_bytes(), &quoted_for_git(trace.target()), b"\n"].concat();
            File::options()
                .append(true)
                .create(true)
                .open(sandbox.join("h/.gitconfig"))?
                .write_all(&section)?;
        }
        if self.monitored.is_some() {
            fs::write(sandbox.join(OVERRIDES_FILE), "[core]\n\tfsmonitor = false\n")?;
        }
        Ok(())
    }

    pub fn variables(&self, sandbox: &Path) -> Variables {
        let mut variables = Vec::new();
        if let Some(Ok(trace)) = &self.trace {
            variables.push((git_trace::VARIABLE.into(), trace.target().clone()));
            variables.push(("GIT_TRACE2_ENV_VARS".into(), git_trace::REPORTED_VARIABLES.into()));
        }
        if let Some(git_directory) = &self.monitored {
            // This is how git hands `-c` on. `GIT_CONFIG_COUNT` would get in the way of tests that set it themselves.
            let setting = include_for(git_directory, &sandbox.join(OVERRIDES_FILE));
            variables.push(("GIT_CONFIG_PARAMETERS".into(), setting));
        }
        variables
    }

    /// Whether the family has git report to a target of its own.
    pub fn is_trace_diverted(&self, env: &TestEnvironment) -> bool {
        let Some(Ok(trace)) = &self.trace else { return false };
        env.get(git_trace::VARIABLE).is_some_and(|target| target != trace.target())
    }

    /// The gravest write to the user's repository since the last call.
    pub fn take_write(&self) -> Option<GitWrite> {
        match self.trace.as_ref()? {
            Ok(trace) => trace.take_write(),
            Err(_) => Some(GitWrite::Unknown),
        }
    }
}

/// Asking git would cost each worker a process, and a wrong yes does no harm.
fn may_have_monitor(checkout: &Checkout) -> bool {
    for directory in &checkout.git_directories {
        for name in ["config", "config.worktree"] {
            let text = fs::read(directory.join(name)).unwrap_or_default();
            let text = String::from_utf8_lossy(&text).to_ascii_lowercase();
            if text.contains("fsmonitor") || text.contains("[include") {
                return true;
            }
        }
    }
    false
}

/// The settings that include `file` in each work tree of the repository with this git directory, and in its submodules.
fn include_for(git_directory: &Path, file: &Path) -> OsString {
    let mut pattern = Vec::new();
    for byte in git_directory.as_os_str().as_bytes() {
        if b"*?[\\".contains(byte) {
            pattern.push(b'\\');
        }
        pattern.push(*byte);
    }
    let mut settings = Vec::new();
    for ending in [&b".path"[..], b"/.path"] {
        let key = [b"includeIf.gitdir:", &pattern[..], ending].concat();
        settings.push([single_quoted(&key), single_quoted(file.as_os_str().as_bytes())].join(&b'='));
    }
    OsString::from_vec(settings.join(&b' '))
}

fn single_quoted(text: &[u8]) -> Vec<u8> {
    let parts: Vec<&[u8]> = text.split(|byte| *byte == b'\'').collect();
    [b"'", &parts.join(&br"'\''"[..])[..], b"'"].concat()
}
