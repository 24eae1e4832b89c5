//! Which of the project's files may be read, and how much reading there may be in all.

use std::path::{Path, PathBuf};

use super::follower::Follower;
use super::values::in_project;
use crate::base::git;
use crate::base::walk::IgnoreRules;
use crate::kinds::source_file::sample_of;

/// Rules, scripts and variables may refer to each other in a circle, so both depth and work have a limit.
const MAX_DEPTH: usize = 120;
/// In bytes of text that are read or made. Other work is counted as so many bytes.
const BUDGET: usize = 16 << 20;
const COST_OF_STEP: usize = 64;
pub const COST_OF_FILE: usize = 8 << 10;
/// `sample_of` reads no more than this.
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Default)]
pub struct ReadingState {
    depth: usize,
    spent: usize,
    /// The files and calls that are being followed, the innermost last.
    open: Vec<String>,
    /// What git ignores, which includes the user's own rules for all repositories.
    ignored_by_git: Vec<PathBuf>,
}

impl ReadingState {
    pub fn new(root: &Path) -> Self {
        let arguments = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let mut state = Self::default();
        if let Ok(finished) = git::command(root, arguments).stdin_null().run() {
            state.ignored_by_git.extend(git::entries(&finished.stdout).map(PathBuf::from));
        }
        state
    }
}

impl Follower<'_> {
    /// Pays for work before it is done. Once this has returned false, it always does.
    pub(super) fn spend(&mut self, bytes: usize) -> bool {
        self.reading.spent = self.reading.spent.saturating_add(bytes);
        !self.is_over_budget()
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.reading.spent > BUDGET
    }

    /// Starts a step that handles so many bytes. Returns false at a limit. Otherwise [`Self::ascend`] must follow.
    pub(super) fn descend(&mut self, bytes: usize) -> bool {
        if !self.spend(COST_OF_STEP + bytes) || self.reading.depth == MAX_DEPTH {
            return false;
        }
        self.reading.depth += 1;
        true
    }

    pub(super) fn ascend(&mut self) {
        self.reading.depth -= 1;
    }

    /// As [`Self::descend`], but a file or a call that is already open is refused. [`Self::close`] must follow.
    pub(super) fn open(&mut self, folder: &Path, name: &str) -> bool {
        let key = format!("{}\0{name}", folder.display());
        if self.reading.open.contains(&key) || !self.descend(key.len()) {
            return false;
        }
        self.reading.open.push(key);
        true
    }

    pub(super) fn close(&mut self) {
        self.reading.open.pop();
        self.ascend();
    }

    /// The whole text of a file that the project shares. Any other may hold secrets, which no registry may get.
    pub(super) fn read(&mut self, folder: &Path, word: &str) -> Option<String> {
        let file = in_project(folder, word)?;
        let real = self.root.join(&file).canonicalize().ok()?;
        let size = real.metadata().ok().filter(|facts| facts.is_file() && facts.len() <= LARGEST_FILE)?.len();
        let target = real.strip_prefix(self.root.canonicalize().ok()?).ok()?;
        if !self.spend(COST_OF_FILE + size as usize) || self.is_private(&file) || self.is_private(target) {
            return None;
        }
        Some(sample_of(&real))
    }

    fn is_private(&self, file: &Path) -> bool {
        let mut path = self.root.to_owned();
        let mut rules = IgnoreRules::above(self.root);
        for name in file {
            rules = rules.with_gitignore_of(&path);
            path.push(name);
            if rules.ignores(&path) {
                return true;
            }
        }
        file.file_name().is_some_and(|name| name.to_string_lossy().contains(".env"))
            || self.reading.ignored_by_git.iter().any(|ignored| file.starts_with(ignored))
    }
}
