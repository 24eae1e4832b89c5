//! Stops a push in which tripline and Git LFS would get in each other's way.
//!
//! Git LFS uploads the objects of the refs that its own hook reads. If that hook reads none, or is not there, the push
//! succeeds without them, and they are lost with the clone.

use std::path::Path;

use super::push::{Push, PushedCommit};
use super::{other_hook, script};
use crate::base::error::{Error, Result};
use crate::base::git;

pub fn check_both_get_the_refs(top: &Path, push: &Push, commits: &[PushedCommit]) -> Result<()> {
    let hook = script::hook_path(top)?;
    // Git LFS quietly leaves its hook out where it finds another.
    let is_the_only_hook = script::is_installed(top) && !other_hook::is_kept(&hook);
    if is_the_only_hook
        && commits.iter().any(|pushed| has_new_objects(top, &pushed.commit))
        && !has_hook_in_configuration(top)
    {
        return Err(Error::setup("Git LFS has no pre-push hook, so its objects would not be uploaded")
            .help("run `git lfs update --force`, and then `hook install` again, which keeps both hooks"));
    }
    for (file, text) in script::hooks_of_user(top) {
        let line_with =
            |words| text.lines().position(|line| !line.trim_start().starts_with('#') && line.contains(words));
        let (Some(tripline), Some(lfs)) = (line_with(" hook run"), line_with("lfs pre-push")) else {
            continue;
        };
        if script::saves_the_refs(&text) {
            continue;
        }
        if (tripline < lfs && push.has_used_up_input) || (lfs < tripline && push.names_no_ref) {
            let summary =
                format!("in {}, only one of tripline and Git LFS gets the list of refs", file.display());
            let lines = script::sharing_lines("tripline", "hook run \"$1\"");
            return Err(
                Error::setup(summary).help(format!("start tripline with these lines, at the top:\n{lines}"))
            );
        }
    }
    Ok(())
}

/// Whether Git LFS is in use, and a commit that no remote has adds one of its pointers.
fn has_new_objects(top: &Path, commit: &str) -> bool {
    let is_in_use = git::output(top, &["config", "--get-regexp", r"^filter\.lfs\."]).is_ok()
        && git::output(top, &["grep", "-q", "filter=lfs", commit, "--", "*.gitattributes"]).is_ok();
    let with_pointer = [
        "log",
        "-1",
        "--format=%H",
        "--diff-filter=AM",
        "--no-textconv",
        "-G^oid sha256:",
        commit,
        "--not",
        "--remotes",
        "--",
    ];
    is_in_use && git::output(top, &with_pointer).is_ok_and(|found| !found.is_empty())
}

fn has_hook_in_configuration(top: &Path) -> bool {
    git::output(top, &["config", "--get-regexp", r"^hook\..*\.command$", "lfs"]).is_ok()
}
