//! Runs git on the user's repository, without writing to it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::error::{Context, Error, Result};
use super::paths::resolve;

/// What git exports to hooks. Left set, these would point every call at the hook's repository.
const HOOK_VARIABLES: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

/// A git command for the repository that holds `directory`, with its output captured and its status unchecked.
pub fn command<S: AsRef<OsStr>>(directory: &Path, args: impl IntoIterator<Item = S>) -> duct::Expression {
    let mut words: Vec<OsString> = vec!["--no-optional-locks".into(), "-C".into(), directory.into()];
    words.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
    let git = duct::cmd("git", words).stdout_capture().stderr_capture().unchecked();
    without_hook_variables(git)
}

pub fn without_hook_variables(command: duct::Expression) -> duct::Expression {
    HOOK_VARIABLES.iter().fold(command, |command, name| command.env_remove(name))
}

/// The standard output of a git command that must succeed.
pub fn output(directory: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let done = command(directory, args).stdin_null().run().context(|| "cannot run git")?;
    if !done.status.success() {
        let said = String::from_utf8_lossy(&done.stderr);
        return Err(Error::setup(format!("`git {}` failed: {}", args.join(" "), said.trim())));
    }
    Ok(done.stdout)
}

/// The output of a command that prints one line.
pub fn line(directory: &Path, args: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&output(directory, args)?).trim_end().to_owned())
}

/// The path that a command prints, made absolute, with its symlinks resolved.
pub fn path(directory: &Path, args: &[&str]) -> Result<PathBuf> {
    let line = output(directory, args)?;
    Ok(resolve(&directory.join(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)))))
}

/// The top of the work tree that holds `directory`.
pub fn work_tree(directory: &Path) -> Result<PathBuf> {
    path(directory, &["rev-parse", "--show-toplevel"])
}

/// The commit that a name leads to.
pub fn commit(directory: &Path, name: &str) -> Option<String> {
    let peeled = format!("{name}^{{commit}}");
    line(directory, &["rev-parse", "--verify", "--quiet", "--end-of-options", &peeled]).ok()
}

/// The entries of `-z` output.
pub fn entries(output: &[u8]) -> impl Iterator<Item = &OsStr> {
    output.split(|byte| *byte == 0).filter(|entry| !entry.is_empty()).map(OsStr::from_bytes)
}
