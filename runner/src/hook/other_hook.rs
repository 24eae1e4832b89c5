//! Keeps a pre-push hook that was there before tripline's, and runs it as git would have.
//!
//! Hooks go by their own path: they dispatch on its name, and load files from its folder. So the hook moves to a twin of
//! the hooks' folder, where it has the same name, the same depth, and links to its old neighbours. A plain shell script
//! even gets its old path as `$0`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::base::error::{Context, Error, Result};
use crate::base::paths::entries_of;
use crate::base::stored::create_ignored_folder;
use crate::base::text::shell_word;

const TWIN_SUFFIX: &str = "before-tripline";

/// Where the hook that was at `hook` is kept.
pub fn kept_path(hook: &Path) -> PathBuf {
    let folder = hook.parent().unwrap_or(hook);
    folder.with_added_extension(TWIN_SUFFIX).join("pre-push")
}

pub fn is_kept(hook: &Path) -> bool {
    kept_path(hook).symlink_metadata().is_ok()
}

/// Gives the hook at `hook` its second name, so that tripline's can replace the first in one step.
pub fn keep(hook: &Path) -> Result<()> {
    let kept = kept_path(hook);
    if is_kept(hook) {
        // Tools such as husky write their hook again, over tripline's.
        if fs::read(&kept).ok() == fs::read(hook).ok() && kept.read_link().ok() == hook.read_link().ok() {
            return Ok(());
        }
        return Err(Error::setup(format!(
            "{} has replaced tripline's hook, and an earlier one is still kept as {}",
            hook.display(),
            kept.display()
        ))
        .help("join the two in the first file, or remove the one that you no longer need"));
    }
    let twin = kept.parent().unwrap_or(&kept);
    create_ignored_folder(twin)?;
    let folder = hook.parent().unwrap_or(hook);
    for neighbour in entries_of(folder).filter(|neighbour| neighbour != hook) {
        let name = neighbour.file_name().unwrap_or_default();
        let target = Path::new("..").join(folder.file_name().unwrap_or_default()).join(name);
        let _ = std::os::unix::fs::symlink(target, twin.join(name));
    }
    let copied = match hook.read_link() {
        Ok(target) => std::os::unix::fs::symlink(target, &kept),
        Err(_) => fs::copy(hook, &kept).map(drop),
    };
    copied.context(|| format!("cannot keep {} as {}", hook.display(), kept.display()))
}

/// Moves the kept hook over tripline's.
pub fn put_back(hook: &Path) -> Result<()> {
    let kept = kept_path(hook);
    fs::rename(&kept, hook).context(|| format!("cannot move {} back", kept.display()))?;
    let twin = kept.parent().unwrap_or(&kept);
    for own in entries_of(twin).filter(|entry| entry.is_symlink() || entry.ends_with(".gitignore")) {
        let _ = fs::remove_file(own);
    }
    let _ = fs::remove_dir(twin);
    Ok(())
}

/// The shell lines that run the kept hook in place of the running one, with its arguments and input.
pub fn lines_that_run_it(hook: &Path) -> String {
    let text = fs::read_to_string(kept_path(hook)).ok();
    let command = match text.as_deref().and_then(shell_that_can_fake_its_path) {
        Some(shell) => format!("{shell} -c \"$(cat \"$other\")\" \"$0\""),
        None => "\"$other\"".to_owned(),
    };
    format!(
        "other=$(cd \"$(dirname \"$0\")\" && pwd -P).{TWIN_SUFFIX}/pre-push\n\
         [ -x \"$other\" ] || exit 0\n\
         exec {command} \"$@\"\n"
    )
}

/// The words that start the script's shell, unless it is no shell script, or needs a `$0` that leads to its own text.
fn shell_that_can_fake_its_path(script: &str) -> Option<String> {
    /// A longer script may not fit in one argument.
    const LONGEST: usize = 64 << 10;
    let needs_own_file = Regex::new(
        r#"BASH_SOURCE|readlink|realpath|(exec|sh|sed|awk|tail|grep) .*\s"?\$\{?0|(exec|sh) "?\$\{?0"#,
    )
    .expect("the pattern is valid");
    if script.len() > LONGEST || needs_own_file.is_match(script) {
        return None;
    }
    // Git hands a file without `#!` to the shell.
    let Some(line) = script.lines().next()?.strip_prefix("#!") else { return Some("/bin/sh".to_owned()) };
    let words: Vec<&str> = line.split_whitespace().collect();
    let program = words.iter().rfind(|word| !word.starts_with('-'))?.rsplit('/').next()?;
    if !["sh", "bash", "dash", "zsh"].contains(&program)
        || words.iter().any(|word| word.trim_matches('-').is_empty())
    {
        return None;
    }
    Some(Vec::from_iter(words.into_iter().map(shell_word)).join(" "))
}
