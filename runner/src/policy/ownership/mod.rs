//! Whose file is this? In the checkout and the temp folders, tests' files lie among the user's.
//!
//! The rule is that whatever was there before the run is the user's. There are two exceptions: [known
//! output](known_output), and what [`history`] shows to be the tests' own. Start reading at [`FileOwnership::status`].
//!
//! Nothing here lists an ignored folder or a temp folder. Each path is judged when a test first tries to change it, by
//! its own metadata, so the size of those folders costs nothing.

mod checkout_list;
mod history;
mod known_output;
pub mod leftovers;
pub mod local_files;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

pub use self::checkout_list::{CheckoutList, is_git_housekeeping};
use self::history::FileHistory;
pub use self::history::RunHistory;
pub use self::known_output::is_pending_snapshot;
use self::known_output::{CACHE_TAG, has_output_name};
use self::local_files::{NODE_MODULES, VIRTUALENV_MARKER};
use super::secret_places::is_dotenv;
use super::{Checkout, Origin, Policy};
use crate::base::bytecode::is_in_bytecode_cache;

/// What a path is to the user. Without a grant, tests may change only the last two kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathStatus {
    /// A tracked file, a folder that holds one, or a part of an inner repository's `.git`.
    Tracked,
    /// It was in the checkout before the first test, and git does not ignore it.
    Untracked,
    /// It lies in one of the user's virtualenvs or `node_modules`, where even a new file is a change.
    Installed,
    /// It was there before the run, and git ignores it or knows nothing of it.
    Existing,
    /// Known output, whatever its age.
    Output,
    /// Nothing is there, or what is there is the tests' own.
    Scratch,
}

impl PathStatus {
    pub fn is_users(self) -> bool {
        !matches!(self, Self::Output | Self::Scratch)
    }
}

/// Judges paths for one run. It reads its lists only when it first needs them, so most workers never do.
pub struct FileOwnership {
    checkout: Option<Checkout>,
    project_without_git: Option<PathBuf>,
    list: OnceCell<Option<CheckoutList>>,
    pub history: FileHistory,
}

impl FileOwnership {
    pub fn of(policy: &Policy) -> Self {
        let project_grant = policy.grants.iter().find(|grant| grant.origin == Origin::ProjectWithoutGit);
        let project_without_git = project_grant.and_then(|grant| Some(grant.path_rule()?.base().to_owned()));
        Self { project_without_git, ..Self::new(policy.checkout.as_ref(), &policy.history) }
    }

    /// Enough to judge the paths of a checkout.
    pub fn new(checkout: Option<&Checkout>, history: &RunHistory) -> Self {
        Self {
            checkout: checkout.cloned(),
            project_without_git: None,
            list: OnceCell::new(),
            history: FileHistory::new(history),
        }
    }

    /// What `path` is to the user. It lies in `top`, which is the checkout, a temp folder or a project without git.
    pub fn status(&self, path: &Path, top: &Path) -> PathStatus {
        let Some(checkout) = self.checkout.as_ref().filter(|checkout| *checkout.root == *top) else {
            return self.status_outside_git(path, top);
        };
        match self.list.get_or_init(|| CheckoutList::read(checkout).ok()) {
            Some(list) => self.status_in_checkout(path, top, list),
            // Without the list, the safe answer is that everything is the user's.
            None => PathStatus::Tracked,
        }
    }

    fn status_in_checkout(&self, path: &Path, root: &Path, list: &CheckoutList) -> PathStatus {
        if list.is_in_users_dot_git(path) {
            return if is_git_housekeeping(path) { PathStatus::Output } else { PathStatus::Tracked };
        }
        if list.is_tracked(path) {
            return PathStatus::Tracked;
        }
        if list.is_untracked(path) {
            return if self.history.is_left_by_tests(path) {
                PathStatus::Scratch
            } else {
                PathStatus::Untracked
            };
        }
        // What remains is ignored or new. A folder that also holds sources is neither output nor an installation.
        let mut steps = steps_to(path, root);
        steps.retain(|step| !list.is_tracked(step));
        let entry =
            steps.iter().find(|step| list.has_ignored(step)).or(steps.first()).copied().unwrap_or(path);
        // A name counts only as far down as the entry that git ignores. Deeper, `000003.log` may be part of a database.
        let is_output = |step: &Path| {
            !list.is_untracked(step)
                && ((entry.starts_with(step) && has_output_name(step)) || self.is_tagged(step))
        };
        let status = self.status_by_steps(path, &steps, is_output);
        // A `before` that adds a line to a `.env` has not made the user's keys in it its own.
        if status == PathStatus::Existing && self.history.is_written_by_before(path) && !is_dotenv(path) {
            return PathStatus::Scratch;
        }
        // A listed entry stays the user's if the user saves it anew, which makes a new file, or removes it.
        let is_replaced =
            status == PathStatus::Scratch && list.has_ignored(path) && !list.had_this_file(path);
        if is_replaced || status == PathStatus::Existing {
            // This comes last, since another test may have begun to change the file after the looks above.
            return if self.history.is_changed_by_this_run(path) {
                PathStatus::Scratch
            } else {
                PathStatus::Existing
            };
        }
        status
    }

    /// Where git does not say what is ignored, `build` may hold sources. So only tags and hidden names mark output, and
    /// in a temp folder not even those: what lies there is other programs' output.
    fn status_outside_git(&self, path: &Path, top: &Path) -> PathStatus {
        let is_project = self.project_without_git.as_deref() == Some(top);
        let is_hidden =
            |step: &Path| step.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_output =
            |step: &Path| is_project && ((is_hidden(step) && has_output_name(step)) || self.is_tagged(step));
        self.status_by_steps(path, &steps_to(path, top), is_output)
    }

    /// `steps` lead down to `path`, and `is_output` says whether one of them is known output with all that it holds.
    fn status_by_steps(&self, path: &Path, steps: &[&Path], is_output: impl Fn(&Path) -> bool) -> PathStatus {
        if is_in_bytecode_cache(path) {
            return PathStatus::Output;
        }
        let mut is_in_output = false;
        for step in steps {
            // A bundler's output may have a `node_modules` of its own, but a virtualenv is never output.
            let is_node_modules =
                !is_in_output && step.ends_with(NODE_MODULES) && self.history.is_installed(step);
            if is_node_modules || self.history.is_installed(&step.join(VIRTUALENV_MARKER)) {
                let is_cache = path.strip_prefix(step).is_ok_and(|inner| local_files::is_cache(step, inner));
                return if is_cache { PathStatus::Output } else { PathStatus::Installed };
            }
            // Nor is a repository, such as a clone for publishing in `dist`.
            is_in_output = (is_in_output || is_output(step)) && !self.history.is_users(&step.join(".git"));
        }
        let is_in_dot_git = steps.iter().any(|step| step.ends_with(".git"));
        if is_in_output || is_pending_snapshot(path) || (is_in_dot_git && is_git_housekeeping(path)) {
            PathStatus::Output
        } else if self.history.is_users(path) || self.would_tag_users_folder(steps) {
            PathStatus::Existing
        } else {
            PathStatus::Scratch
        }
    }

    /// Whether the last step is a tag that would turn a folder of the user's into output.
    fn would_tag_users_folder(&self, steps: &[&Path]) -> bool {
        matches!(steps, [.., folder, path] if path.ends_with(CACHE_TAG) && self.history.is_users(folder))
    }

    /// A folder stays tagged for the run once a test has removed its tag, or `rm -r` could not finish.
    fn is_tagged(&self, folder: &Path) -> bool {
        let tag = folder.join(CACHE_TAG);
        tag.is_file() || self.history.has_journal_entry(&tag)
    }
}

/// Whether this file decides the status of the others in its folder.
pub fn is_marker(path: &Path) -> bool {
    [CACHE_TAG, VIRTUALENV_MARKER, ".git"].iter().any(|name| path.ends_with(name))
}

/// The paths on the way from `top` down to `path`, with `path` and without `top`.
fn steps_to<'a>(path: &'a Path, top: &Path) -> Vec<&'a Path> {
    let mut steps: Vec<&Path> = path.ancestors().take_while(|step| *step != top).collect();
    steps.reverse();
    steps
}

#[cfg(test)]
mod tests;
