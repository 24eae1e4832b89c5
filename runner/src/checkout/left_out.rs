//! What the commit's checkout lacks of the work tree, and the tests that may have missed it.

use std::path::PathBuf;

use super::work_tree::BORROW_KEY;
use crate::base::error::{Error, Result};
use crate::base::text::{shell_word, some_of};
use crate::hook::run::say;
use crate::model::Status;
use crate::report::{Report, TestResult};

/// The paths are relative to the top of the work tree.
pub struct LeftOut<'a> {
    pub strays: &'a [PathBuf],
    /// Those that Cargo built from other code.
    pub programs: Vec<PathBuf>,
}

impl LeftOut<'_> {
    pub fn is_empty(&self) -> bool {
        self.strays.is_empty() && self.programs.is_empty()
    }

    pub fn name(&self) {
        let paths = |paths: &[PathBuf]| quoted_list(paths.iter().map(|it| it.to_string_lossy().into_owned()));
        if !self.strays.is_empty() {
            say(&format!("the commit lacks these of your work tree: {}", paths(self.strays)));
            say(&format!(
                "if its tests need one, commit it, or lend it with `git config --add {BORROW_KEY} PATH`"
            ));
        }
        if !self.programs.is_empty() {
            say(&format!(
                "these were withheld, as they may be builds of other code: {}",
                paths(&self.programs)
            ));
            say(
                "if its tests need one, run `cargo build` on the commit; if that compiles nothing, `touch` a source first",
            );
        }
    }

    /// Stops at tests that skip more in the checkout than in the work tree.
    pub fn refuse_new_skips(&self, skipped: &[&TestResult], in_work_tree: &Report) -> Result<()> {
        let runs_there = |test: &&&TestResult| {
            // A module that skips itself has one id for all its tests.
            let within = format!("{}::", test.id);
            let mut there =
                in_work_tree.tests.iter().filter(|it| it.id == test.id || it.id.starts_with(&within));
            there.any(|it| {
                it.status != Status::Skip
                    && (test.status == Status::Skip || it.partial_skips.len() < test.partial_skips.len())
            })
        };
        let new: Vec<String> = skipped.iter().filter(runs_there).map(|test| test.id.clone()).collect();
        if new.is_empty() {
            return Ok(());
        }
        self.name();
        Err(Error::setup(format!(
            "skipped in the commit's checkout, but not in the work tree: {}",
            quoted_list(new)
        )))
    }

    pub fn warn_of(&self, skipped: &[&TestResult]) {
        if !skipped.is_empty() {
            let ids = quoted_list(skipped.iter().map(|test| test.id.clone()));
            say(&format!("skipped, perhaps for want of a file of the work tree: {ids}"));
            self.name();
        }
    }
}

/// The tests that skipped in whole or in part, other than by a mark such as `#[ignore]`.
pub fn with_skips(report: &Report) -> Vec<&TestResult> {
    let has_skip = |test: &&TestResult| test.status == Status::Skip || !test.partial_skips.is_empty();
    report.tests.iter().filter(|test| !test.ignored).filter(has_skip).collect()
}

fn quoted_list(names: impl IntoIterator<Item = String>) -> String {
    const MOST_NAMED: usize = 8;
    some_of(names.into_iter().map(|name| shell_word(&name).into_owned()), MOST_NAMED)
}
