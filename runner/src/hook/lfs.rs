//! Stops a push that would lack its Git LFS objects because of tripline's hook.
//!
//! Git LFS uploads the objects of the refs that its own hook reads. If that hook reads none, or is not there, the push
//! succeeds without them, and they are lost with the clone.

use std::path::Path;

use super::push::Push;
use super::{other_hook, script};
use crate::base::error::{Error, Result};
use crate::base::git;
use crate::base::paths::entries_of;

pub fn check_it_gets_the_refs(top: &Path, push: &Push) -> Result<()> {
    let objects = git::path(top, &["rev-parse", "--git-common-dir"])?.join("lfs/objects");
    if entries_of(&objects).next().is_none() {
        return Ok(());
    }
    let hook = script::hook_path(top)?;
    // Git LFS quietly leaves its hook out where it finds another.
    if script::is_installed(top) && !other_hook::is_kept(&hook) {
        return Err(Error::setup("Git LFS has no pre-push hook, so its objects would not be uploaded")
            .help("run `git lfs update --force`, and then `hook install` again, which keeps both hooks"));
    }
    // Under husky, the user's own lines lie one folder up.
    for file in [hook.clone(), hook.with_file_name("../pre-push")] {
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        let reads_the_same_input = |line: &str| line.contains(" hook run") && !line.contains("$refs");
        let mut later_lines = text.lines().skip_while(|line| !reads_the_same_input(line)).skip(1);
        if push.has_used_up_input && later_lines.any(|line| line.contains("lfs pre-push")) {
            let summary = format!("in {}, tripline uses up the refs that Git LFS needs", file.display());
            return Err(Error::setup(summary).help(format!(
                "start tripline like this:\n{}",
                script::sharing_lines("tripline", "hook run \"$1\"")
            )));
        }
    }
    Ok(())
}
