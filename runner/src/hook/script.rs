//! Writes and removes the hook's file. Another hook is kept and still runs. A file that tripline wrote and somebody
//! edited is left alone, and so is a hook that belongs to the project's own files.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::other_hook;
use crate::base::digest::Digest;
use crate::base::error::{Context, Error, Result};
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::text::shell_word;
use crate::config::Registry;

/// A digest of the script's body ends the second line, and shows whether the script was edited.
const HEADER: &str =
    "#!/bin/sh\n# Written by `tripline hook install`; `tripline hook uninstall` removes it. ";

/// Makes `$refs` the shell's standard input again.
const GIVE_REFS_BACK: &str = "[ -z \"$refs\" ] || exec <<REFS\n$refs\nREFS\n";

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
        ExistingHook::Foreign if path.is_dir() || is_project_file(&path) => {
            let lines = sharing_lines(command.unwrap_or("tripline"), &arguments);
            return Err(Error::setup(format!(
                "{shown} is one of the project's own files, so it was left alone"
            ))
            .help(format!(
                "add these lines at its top, which share git's list of refs with the rest:\n{lines}"
            )));
        }
        ExistingHook::Foreign => other_hook::keep(&path)?,
    }
    let start_tripline = |arguments: &str| match command {
        Some(command) => format!("exec {command} {arguments}\n"),
        None => default_body(host, &top, &registry.root, arguments),
    };
    let mut body = start_tripline(&arguments);
    let mut said = format!("installed {shown}");
    if other_hook::is_kept(&path) {
        body = tests_then_other_hook(&body, &start_tripline("hook run-other -- \"$0\" \"$@\""));
        said += &format!(
            "; the hook that was there runs after it, from {}",
            other_hook::kept_path(&path).display()
        );
    }
    write_program(&path, &format!("{HEADER}{}\n{body}", digest(&body)))?;
    let scope = git::line(&top, &["config", "--show-scope", "core.hooksPath"]).unwrap_or_default();
    if scope.starts_with("global") || scope.starts_with("system") {
        said += "; your other repositories use that core.hooksPath too";
    }
    Ok(format!("{said}\n{}", untested_pushes(&top, &path, command, &arguments)?))
}

/// The tests come first, so that a push which they stop uploads nothing.
fn tests_then_other_hook(run_tests: &str, run_other: &str) -> String {
    format!(
        "if ! [ \"${}\" -ef \"$0\" ]; then\n\
         refs=$(cat)\nprintf '%s\\n' \"$refs\" | (\n{run_tests}) || exit\n{GIVE_REFS_BACK}fi\n{run_other}",
        other_hook::STARTED_BY
    )
}

/// Replaces the file, or a link in its place, in one step.
fn write_program(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
        fs::write(&draft, text)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o755))?;
        draft.persist(path).map_err(std::io::Error::from)
    };
    write().context(|| format!("cannot write {}", path.display()))
}

/// The lines that run tripline at the top of another hook, and leave git's list of refs for the rest of it.
pub(super) fn sharing_lines(command: &str, arguments: &str) -> String {
    format!(
        "refs=$(cat)\nprintf '%s\\n' \"$refs\" | {command} {arguments} || exit\n{}",
        GIVE_REFS_BACK.trim_end()
    )
}

/// Whether the file lies in a work tree, and git does not ignore it. It is then committed, or is going to be.
fn is_project_file(path: &Path) -> bool {
    let folder = path.parent().unwrap_or(path);
    git::work_tree(folder).is_ok() && git::output(folder, &["check-ignore", "-q", "pre-push"]).is_err()
}

/// Lines that name the work trees from which a push would not be tested, if there can be any.
fn untested_pushes(top: &Path, hook: &Path, command: Option<&str>, arguments: &str) -> Result<String> {
    let mut said = String::new();
    for line in git::line(top, &["worktree", "list", "--porcelain"])?.lines() {
        if let Some(tree) = line.strip_prefix("worktree ").map(Path::new)
            && tree.is_dir()
            && !is_installed(tree)
        {
            said += &format!(
                "warning: a push from the work tree {} is not tested, since it has other hooks\n",
                tree.display()
            );
        }
    }
    let setting = git::line(top, &["config", "--type=path", "core.hooksPath"]).unwrap_or_default();
    if setting.is_empty() || Path::new(&setting).is_absolute() {
        return Ok(said);
    }
    said += &format!(
        "warning: core.hooksPath is the relative path {setting}, so a push from a new work tree is not tested"
    );
    if is_project_file(hook) {
        return Ok(said + " until you commit the hook\n");
    }
    let lines = sharing_lines(command.unwrap_or("tripline"), arguments);
    Ok(format!(
        "{said} until you install the hook there. A tool that writes that folder anew, as husky does, removes the hook.\n \
         help: with such a tool, put these lines at the top of the hook that you commit, such as .husky/pre-push:\n{lines}\n"
    ))
}

/// The text of each file in which the user may have written a call of tripline. Under husky, it lies one folder up.
pub(super) fn hooks_of_user(top: &Path) -> Vec<(PathBuf, String)> {
    let Ok(hook) = hook_path(top) else { return Vec::new() };
    let files = [hook.with_file_name("../pre-push"), hook];
    files.into_iter().filter_map(|file| Some((resolve(&file), fs::read_to_string(file).ok()?))).collect()
}

/// Whether a hook keeps a copy of git's list, as [`sharing_lines`] do.
pub(super) fn saves_the_refs(hook: &str) -> bool {
    hook.contains("=$(cat)") || hook.contains("=\"$(cat)\"")
}

/// Whether git runs a hook that tripline wrote, for a push from this work tree.
pub(super) fn is_installed(top: &Path) -> bool {
    hook_path(top).is_ok_and(|path| matches!(existing_hook(&path), ExistingHook::Own))
}

/// Runs the hook that `install` has kept. `words` are `$0` and the arguments of tripline's own.
pub fn run_other(folder: &Path, words: &[OsString]) -> Result<u8> {
    let top = git::work_tree(folder).unwrap_or_else(|_| folder.to_owned());
    other_hook::run(&top, &hook_path(&top)?, words)
}

/// Removes the hook of the repository that holds `folder`, and returns what to tell the user.
pub fn uninstall(folder: &Path) -> Result<String> {
    let path = hook_path(&git::work_tree(folder)?)?;
    let shown = path.display();
    let why = match existing_hook(&path) {
        ExistingHook::Nothing | ExistingHook::Own if other_hook::is_kept(&path) => {
            other_hook::put_back(&path)?;
            return Ok(format!("put the earlier hook back at {shown}\n"));
        }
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
pub(super) fn hook_path(top: &Path) -> Result<PathBuf> {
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
