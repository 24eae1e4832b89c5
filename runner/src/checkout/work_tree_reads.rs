//! Finds out whether a commit's tests have used other code from a work tree.
//!
//! There are too many ways from a checkout to a work tree to redirect them all: a full path, a wrapper that works one
//! out, a link deep in a search path. But whichever way a test takes, the observer sees the file at its end.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::{DeveloperTools, WorkTree, have_same_content};
use crate::base::error::{Context, Result, exit};
use crate::base::git;
use crate::base::host::{Host, is_executable};
use crate::base::paths::{AnyPath, relative, resolve};
use crate::base::text::{one_line, some_of};

use crate::confine::Sighting;
use crate::engine::{RunDirectory, RunInputs};
use crate::model::Lookup;
use crate::report::Problem;
use crate::select::cache::OtherTrees;

/// One run's reads in the work trees, other than the one that is tested.
pub struct WorkTreeReads {
    pub other_trees: OtherTrees,
    /// Holds the file in which the run lists its reads.
    scratch: RunDirectory,
}

/// A file of a work tree that a test has used, and that differs from the tested tree's.
pub struct MisleadingRead {
    pub tests: BTreeSet<String>,
    pub file: AnyPath,
    /// Whether the commit has a file in its place.
    pub is_tracked: bool,
}

impl WorkTreeReads {
    /// `own_folder` holds the tree that is tested.
    pub fn new(host: &Host, tree: &WorkTree, own_folder: &Path) -> Result<Self> {
        let git_folder = git::path(&tree.top, &["rev-parse", "--git-common-dir"])?;
        let other_trees = OtherTrees {
            trees: tree.all.iter().map(|top| resolve(top).into()).collect(),
            except: [resolve(own_folder), git_folder, resolve(&host.exe)].map(Into::into).into(),
            incomplete: None,
        };
        Ok(Self { other_trees, scratch: RunDirectory::create(host)? })
    }

    pub fn file(&self) -> PathBuf {
        self.scratch.path().join("reads.json")
    }

    /// Call this after the run. `files` are the commit's, relative to `tested`.
    pub fn misleading(
        &self,
        tools: &DeveloperTools,
        tested: &Path,
        files: &[PathBuf],
    ) -> Result<Vec<MisleadingRead>> {
        let relocation = tools.relocation(tested);
        let tracked: HashSet<PathBuf> = files.iter().map(|file| tested.join(file)).collect();
        let mut misleading = Vec::new();
        for (file, (tests, seen)) in self.load()? {
            if self.is_at_incomplete_checkout(&file) {
                continue;
            }
            // The file itself may be a link, which must not be followed.
            let counterpart = if file.is_symlink() {
                file.parent()
                    .and_then(|folder| relocation.of(folder))
                    .map(|folder| folder.join(file.file_name().unwrap_or_default()))
            } else {
                relocation.of(&file)
            };
            // A toolchain that lies in a work tree has no place in the tested one.
            let Some(counterpart) = counterpart else { continue };
            let is_tracked = tracked.contains(&counterpart);
            if differs(&file, &counterpart, is_tracked) || Sighting::of(&file, Lookup::Read) != seen {
                misleading.push(MisleadingRead { tests, file, is_tracked });
            }
        }
        Ok(misleading)
    }

    /// The folders that tests listed in or beside an incomplete checkout, and the files that they did not find there,
    /// each with those tests. The paths are relative to `checkout`.
    pub fn lacking(&self, checkout: &Path) -> Result<Vec<(PathBuf, BTreeSet<String>)>> {
        let mut lacking = Vec::new();
        for (file, (tests, _)) in self.load()? {
            if self.is_at_incomplete_checkout(&file) {
                lacking.push((relative(&file, checkout), tests));
            }
        }
        Ok(lacking)
    }

    fn is_at_incomplete_checkout(&self, file: &Path) -> bool {
        self.other_trees.incomplete.as_ref().is_some_and(|folder| file.starts_with(folder))
    }

    fn load(&self) -> Result<Vec<RecordedRead>> {
        let cannot_tell = || "cannot tell whether the tests have read a work tree";
        let json = std::fs::read(self.file()).context(cannot_tell)?;
        serde_json::from_slice(&json).context(cannot_tell)
    }
}

/// A file, the tests that looked at it, and what the first of them found.
type RecordedRead = (AnyPath, (BTreeSet<String>, Sighting));

/// The run's side: writes the list to [`WorkTreeReads::file`].
pub fn save_reads(file: &Path, inputs: &RunInputs) -> Result<()> {
    let cannot_tell = || "cannot hand on what the tests have read";
    let json = serde_json::to_vec(&Vec::from_iter(&inputs.in_other_trees)).context(cannot_tell)?;
    std::fs::write(file, json).context(cannot_tell)
}

fn differs(file: &Path, counterpart: &Path, is_tracked: bool) -> bool {
    if file.is_symlink() {
        // The test has also looked at what the link leads to, and that is compared by itself.
        is_tracked && file.read_link().ok() != counterpart.read_link().ok()
    } else if file.exists() {
        file.is_file()
            && (!have_same_content(file, counterpart) || is_executable(file) != is_executable(counterpart))
    } else {
        is_tracked
    }
}

pub fn problem_of_reads(reads: &[MisleadingRead]) -> Problem {
    let uses = reads.iter().map(|read| {
        format!("{} used {}", one_line(&some_of(&read.tests, 1)), one_line(&read.file.to_string_lossy()))
    });
    let detail = format!(
        "tests used files of a work tree that differ from the commit's: {}; commit or stash those changes, \
         or lend an ignored file with `git config --add tripline.borrow PATH`",
        some_of(uses, 3)
    );
    Problem { exit_code: exit::SETUP, detail }
}
