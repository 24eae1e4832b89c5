//! What a commit's checkout lacks of the work tree, for a user whose tests may have missed it.

use std::path::PathBuf;

use super::work_tree::BORROW_KEY;
use crate::base::text::{shell_word, some_of};

const MOST_NAMED: usize = 8;

/// The paths are relative to the top of the work tree.
pub struct LeftOut {
    /// Untracked files and folders that are no known tool or output.
    pub(super) strays: Vec<PathBuf>,
    /// Programs that Cargo may have built from other code than the commit's.
    pub(super) programs: Vec<PathBuf>,
}

impl LeftOut {
    pub fn programs(&self) -> &[PathBuf] {
        &self.programs
    }

    pub fn is_empty(&self) -> bool {
        self.strays.is_empty() && self.programs.is_empty()
    }

    /// The lines that name what was left out, and say how a test can get it.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.strays.is_empty() {
            lines.push(format!("the commit lacks these of your work tree: {}", quoted_paths(&self.strays)));
            lines.push(format!(
                "if its tests need one, commit it, or lend it with `git config --add {BORROW_KEY} PATH`"
            ));
        }
        if !self.programs.is_empty() {
            let programs = quoted_paths(&self.programs);
            lines.push(format!("these were withheld, as they may be builds of other code: {programs}"));
            lines.push(
                "if its tests need one, run `cargo build` on the commit; \
                 if that compiles nothing, `touch` a source first"
                    .to_owned(),
            );
        }
        lines
    }
}

fn quoted_paths(paths: &[PathBuf]) -> String {
    quoted_list(paths.iter().map(|path| path.to_string_lossy()))
}

/// The first few names, each quoted for a shell.
pub fn quoted_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    some_of(names.into_iter().map(|name| shell_word(name.as_ref()).into_owned()), MOST_NAMED)
}
