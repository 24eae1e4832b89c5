//! Keeps a pre-push hook that was there before tripline's, and runs it as git would have.
//!
//! Hooks go by their own path: they dispatch on its name, and load files from its folder. A plain shell script can be
//! given its old path as `$0`. Any other hook runs from a copy of the hooks' folder, made for that push, in which it
//! has its old name, depth and neighbours.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use regex::Regex;

use crate::base::error::{Context, Error, Result, exit};
use crate::base::host::is_executable;
use crate::base::paths::entries_of;
use crate::base::stored::create_ignored_folder;

/// Holds the path of tripline's hook while the other one runs. If that one starts `$0`, it means itself, and not the
/// tests.
pub const STARTED_BY: &str = "TRIPLINE_STARTED_BY_HOOK";

/// Where the hook that was at `hook` is kept. At that depth, a relative link still leads to the same file.
pub fn kept_path(hook: &Path) -> PathBuf {
    hook.parent().unwrap_or(hook).with_added_extension("before-tripline").join("pre-push")
}

pub fn is_kept(hook: &Path) -> bool {
    kept_path(hook).symlink_metadata().is_ok()
}

/// Copies the hook at `hook` aside, so that tripline's can replace it in one step.
pub fn keep(hook: &Path) -> Result<()> {
    let kept = kept_path(hook);
    if is_kept(hook) {
        // Tools such as husky write their hook again, over tripline's.
        let is_same = match (kept.read_link(), hook.read_link()) {
            (Err(_), Err(_)) => fs::read(&kept).ok() == fs::read(hook).ok(),
            (first, second) => first.ok() == second.ok(),
        };
        if is_same {
            return Ok(());
        }
        return Err(Error::setup(format!(
            "{} has replaced tripline's hook, and an earlier one is still kept as {}",
            hook.display(),
            kept.display()
        ))
        .help("join the two in the first file, or remove the one that you no longer need"));
    }
    create_ignored_folder(kept.parent().unwrap_or(&kept))?;
    copy(hook, &kept).context(|| format!("cannot keep {} as {}", hook.display(), kept.display()))
}

/// Moves the kept hook over tripline's.
pub fn put_back(hook: &Path) -> Result<()> {
    let kept = kept_path(hook);
    fs::rename(&kept, hook).context(|| format!("cannot move {} back", kept.display()))?;
    let _ = fs::remove_file(kept.with_file_name(".gitignore"));
    let _ = fs::remove_dir(kept.parent().unwrap_or(&kept));
    Ok(())
}

/// Runs the kept hook in `top`, and returns its exit code. `words` are the path by which git has started the hook at
/// `hook`, and its arguments.
pub fn run(top: &Path, hook: &Path, words: &[OsString]) -> Result<u8> {
    let kept = kept_path(hook);
    // A link may lead to a neighbour, and so be broken where it is kept.
    let file = kept.read_link().map_or(kept.clone(), |target| hook.with_file_name(target));
    if !is_executable(&file) {
        return Ok(exit::PASSED);
    }
    let script = fs::read_to_string(&file).unwrap_or_default();
    let status = match shell_that_can_fake_its_path(&script) {
        Some(shell) => Command::new(shell[0])
            .args(&shell[1..])
            .args(["-c", &script])
            .args(words)
            .env(STARTED_BY, hook)
            .current_dir(top)
            .status(),
        None => run_in_copy_of_folder(top, hook, words.get(1..).unwrap_or_default()),
    };
    let status = status.context(|| format!("cannot run {}", kept.display()))?;
    Ok(status.code().map_or(exit::FAILED, |code| code as u8))
}

fn run_in_copy_of_folder(top: &Path, hook: &Path, args: &[OsString]) -> io::Result<ExitStatus> {
    let folder = hook.parent().unwrap_or(hook);
    let twin = tempfile::Builder::new().prefix(".hooks").tempdir_in(folder.parent().unwrap_or(folder))?;
    for entry in entries_of(folder) {
        let source = if entry == hook { kept_path(hook) } else { entry.clone() };
        copy(&source, &twin.path().join(entry.file_name().unwrap_or_default()))?;
    }
    // A shell comes between since it runs a file without `#!` itself, as git does.
    Command::new("/bin/sh")
        .args(["-c", r#""$0" "$@""#])
        .arg(twin.path().join("pre-push"))
        .args(args)
        .current_dir(top)
        .status()
}

/// Copies a file, a link as a link, or a folder with all that it holds.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if let Ok(target) = from.read_link() {
        symlink(target, to)
    } else if from.is_dir() {
        fs::create_dir(to)?;
        entries_of(from).try_for_each(|entry| copy(&entry, &to.join(entry.file_name().unwrap_or_default())))
    } else if from.is_file() {
        fs::copy(from, to).map(drop)
    } else {
        symlink(from, to)
    }
}

/// The words that start the script's shell, unless it is no shell script, or needs a `$0` that leads to its own text.
fn shell_that_can_fake_its_path(script: &str) -> Option<Vec<&str>> {
    /// A longer script may not fit in one argument.
    const LONGEST: usize = 64 << 10;
    let needs_own_file = Regex::new(r#"BASH_SOURCE|readlink|realpath|(sed|awk|tail|grep) .*\s"?\$\{?0"#)
        .expect("the pattern is valid");
    if script.len() > LONGEST || script.contains('\0') || needs_own_file.is_match(script) {
        return None;
    }
    // Git hands a file without `#!` to the shell.
    let Some(line) = script.lines().next()?.strip_prefix("#!") else { return Some(vec!["/bin/sh"]) };
    let words: Vec<&str> = line.split_whitespace().collect();
    let program = words.iter().rfind(|word| !word.starts_with('-'))?.rsplit('/').next()?;
    let ends_its_options = words.iter().any(|word| word.trim_matches('-').is_empty());
    if ["sh", "bash", "dash", "zsh"].contains(&program) && !ends_its_options { Some(words) } else { None }
}
