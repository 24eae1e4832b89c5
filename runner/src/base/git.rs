//! Runs git on the user's repository, without writing to it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::error::{Context, Error, Result};
use super::paths::resolve;

/// The mode of a submodule in git's index and trees.
pub const SUBMODULE_MODE: &str = "160000";

/// What git exports to hooks. Left set, these would point every call at the hook's repository, or change what
/// its paths mean.
const HOOK_VARIABLES: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
];

/// A git command for the repository that holds `directory`, with its output captured and its status unchecked.
pub fn command<S: AsRef<OsStr>>(directory: &Path, args: impl IntoIterator<Item = S>) -> duct::Expression {
    without_hook_variables(bare_command(directory, args))
}

fn bare_command<S: AsRef<OsStr>>(directory: &Path, args: impl IntoIterator<Item = S>) -> duct::Expression {
    // The file system monitor is off, as git would start a daemon for it.
    let mut words =
        Vec::from(["--no-optional-locks", "-c", "core.fsmonitor=false", "-C"].map(OsString::from));
    words.push(directory.into());
    words.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
    duct::cmd("git", words).stdout_capture().stderr_capture().unchecked()
}

/// Makes git find its repository by the working directory, even when tripline runs inside a hook.
pub fn without_hook_variables(mut command: duct::Expression) -> duct::Expression {
    for name in HOOK_VARIABLES {
        command = command.env_remove(name);
    }
    command
}

/// The standard output of a git command that must succeed.
pub fn output(directory: &Path, args: &[&str]) -> Result<Vec<u8>> {
    checked_output(&command(directory, args), args)
}

/// The output of `git diff`. That command refreshes the index whatever it is told, so it gets a copy.
pub fn diff(directory: &Path, flags: &[&str]) -> Result<Vec<u8>> {
    let index = path(directory, &["rev-parse", "--git-path", "index"])?;
    let folder = tempfile::tempdir().context(|| "cannot make a temp folder")?;
    let copy = folder.path().join("index");
    if index.exists() {
        copy_with_time(&index, &copy).context(|| format!("cannot copy {}", index.display()))?;
    }
    let args = [&["-c", "diff.autoRefreshIndex=true", "-c", "core.splitIndex=false", "diff"], flags].concat();
    // In duct the earlier settings are applied last.
    let git = without_hook_variables(bare_command(directory, &args).env("GIT_INDEX_FILE", copy));
    checked_output(&git, &args)
}

/// Git trusts an entry of its index only if the index is newer than the file.
fn copy_with_time(from: &Path, to: &Path) -> std::io::Result<()> {
    let modified = from.metadata()?.modified()?;
    std::fs::copy(from, to)?;
    std::fs::File::open(to)?.set_modified(modified)
}

fn checked_output(git: &duct::Expression, args: &[&str]) -> Result<Vec<u8>> {
    let finished = git.stdin_null().run().context(|| "cannot run git")?;
    if !finished.status.success() {
        let stderr = String::from_utf8_lossy(&finished.stderr);
        return Err(Error::setup(format!("`git {}` failed: {}", args.join(" "), stderr.trim())));
    }
    Ok(finished.stdout)
}

/// The output of a command that prints one line.
pub fn line(directory: &Path, args: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&output(directory, args)?).trim_end().to_owned())
}

/// The path that a command prints, made absolute, with its symlinks resolved.
pub fn path(directory: &Path, args: &[&str]) -> Result<PathBuf> {
    let line = output(directory, args)?;
    let printed = OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line));
    Ok(resolve(&directory.join(printed)))
}

/// The top of the work tree that holds `directory`.
pub fn work_tree(directory: &Path) -> Result<PathBuf> {
    path(directory, &["rev-parse", "--show-toplevel"])
}

/// The id of the commit that a branch, a tag or another revision names.
pub fn commit(directory: &Path, name: &str) -> Option<String> {
    let peeled = format!("{name}^{{commit}}");
    line(directory, &["rev-parse", "--verify", "--quiet", "--end-of-options", &peeled]).ok()
}

/// Whether the commit has this file, whose path starts at `top`.
pub fn has_file(top: &Path, commit: &str, file: &Path) -> Result<bool> {
    let file = file.to_string_lossy();
    Ok(!output(top, &["--literal-pathspecs", "ls-tree", commit, "--", &file])?.is_empty())
}

/// Splits what git prints under `-z`, where each entry ends in a zero byte.
pub fn entries(output: &[u8]) -> impl Iterator<Item = &OsStr> {
    output.split(|byte| *byte == 0).filter(|entry| !entry.is_empty()).map(OsStr::from_bytes)
}
