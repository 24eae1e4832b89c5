//! Writes and removes the hook's file. A file that tripline did not write, or that was edited, is left alone.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::base::digest::Digest;
use crate::base::error::{Context, Error, Result};
use crate::base::host::Host;
use crate::base::text::shell_word;
use crate::base::{atomic, git};
use crate::config::Registry;

/// A digest of the script's body ends the second line, and shows whether the script was edited.
const HEADER: &str =
    "#!/bin/sh\n# Written by `tripline hook install`; `tripline hook uninstall` removes it. ";

/// What is at the hook's path.
enum ExistingHook {
    Nothing,
    /// The file is as tripline wrote it.
    Own,
    /// Tripline wrote the file, and somebody changed it.
    Edited,
    Foreign,
}

/// Writes the hook, and returns what to tell the user. `command` holds the shell words that start tripline.
pub fn install(
    host: &Host,
    registry: &Registry,
    command: Option<&str>,
    test_flags: &[String],
) -> Result<String> {
    let top = git::work_tree(&registry.root).map_err(|error| error.help("a hook needs a git repository"))?;
    let arguments = hook_arguments(&super::registry_from_top(&top, &registry.path)?, test_flags);
    let path = hook_path(&top)?;
    let shown = path.display();
    match existing_hook(&path) {
        ExistingHook::Nothing | ExistingHook::Own => {}
        ExistingHook::Edited => {
            return Err(Error::setup(format!("{shown} was edited after tripline wrote it"))
                .help("keep it as it is, or remove it and install again"));
        }
        ExistingHook::Foreign => {
            return Err(Error::setup(format!("there is another pre-push hook: {shown}")).help(format!(
                "add this line to it, before anything reads its input: tripline {arguments} || exit"
            )));
        }
    }
    let body = match command {
        Some(command) => format!("exec {command} {arguments}\n"),
        None => default_body(host, &top, &registry.root, &arguments),
    };
    atomic::check_writable(&path)?;
    atomic::write(&path, format!("{HEADER}{}\n{body}", digest(&body)).as_bytes())?;
    fs::set_permissions(&path, Permissions::from_mode(0o755))
        .context(|| format!("cannot make {shown} executable"))?;
    let scope = git::line(&top, &["config", "--show-scope", "core.hooksPath"]).unwrap_or_default();
    let is_shared = scope.starts_with("global") || scope.starts_with("system");
    let caution = if is_shared { "; your other repositories use that core.hooksPath too" } else { "" };
    Ok(format!("installed {shown}{caution}\n"))
}

/// Removes the hook of the repository that holds `folder`, and returns what to tell the user.
pub fn uninstall(folder: &Path) -> Result<String> {
    let path = hook_path(&git::work_tree(folder)?)?;
    let shown = path.display();
    let why = match existing_hook(&path) {
        ExistingHook::Nothing => return Ok(format!("there is no hook at {shown}\n")),
        ExistingHook::Own => {
            fs::remove_file(&path).context(|| format!("cannot remove {shown}"))?;
            return Ok(format!("removed {shown}\n"));
        }
        ExistingHook::Edited => "was edited after tripline wrote it",
        ExistingHook::Foreign => "is not tripline's",
    };
    Err(Error::setup(format!("{shown} {why}, so it was left alone")).help("edit or remove it yourself"))
}

/// Git knows of `core.hooksPath`, and that linked work trees share their hooks.
fn hook_path(top: &Path) -> Result<PathBuf> {
    let hooks = git::path(top, &["rev-parse", "--git-path", "hooks"])?;
    if hooks.exists() && !hooks.is_dir() {
        return Err(Error::setup(format!("git looks for hooks in {}, which is no folder", hooks.display()))
            .help("`git config --show-origin core.hooksPath` shows where that is set"));
    }
    Ok(hooks.join("pre-push"))
}

fn existing_hook(path: &Path) -> ExistingHook {
    let Ok(metadata) = path.symlink_metadata() else { return ExistingHook::Nothing };
    if !metadata.is_file() {
        return ExistingHook::Foreign;
    }
    let text = fs::read_to_string(path).unwrap_or_default();
    match text.strip_prefix(HEADER).and_then(|rest| rest.split_once('\n')) {
        Some((written_digest, body)) if written_digest == digest(body) => ExistingHook::Own,
        Some(_) => ExistingHook::Edited,
        None => ExistingHook::Foreign,
    }
}

fn digest(body: &str) -> String {
    Digest::default().text(body).finish()
}

/// The words after tripline's name. Git runs a hook at the top of the work tree, with the remote's name as `$1`.
fn hook_arguments(registry: &Path, test_flags: &[String]) -> String {
    let mut words =
        format!("hook run --registry \"$PWD\"/{} \"$1\"", shell_word(&registry.to_string_lossy()));
    if !test_flags.is_empty() {
        words.push_str(" --");
    }
    for flag in test_flags {
        words.push(' ');
        words.push_str(&shell_word(flag));
    }
    words
}

/// The lines that start tripline in the way in which it was started now.
fn default_body(host: &Host, top: &Path, root: &Path, arguments: &str) -> String {
    if host.exe.file_name().is_some_and(|name| name == "xtask") {
        // Cargo finds the alias from the workspace's folder.
        let folder = Path::new(".").join(root.strip_prefix(top).unwrap_or(root));
        let folder = shell_word(&folder.to_string_lossy()).into_owned();
        return format!("set -- {arguments}\ncd {folder} || exit\nexec cargo xtask \"$@\"\n");
    }
    // An editor that pushes may have a shorter PATH than the shell has.
    let exe = shell_word(&host.exe.to_string_lossy()).into_owned();
    format!("tripline={exe}\n[ -x \"$tripline\" ] || tripline=tripline\nexec \"$tripline\" {arguments}\n")
}
