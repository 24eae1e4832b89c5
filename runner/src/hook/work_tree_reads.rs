//! Stops a push if a test in the commit's checkout has used other code from a work tree.
//!
//! There are too many ways from a checkout to a work tree to redirect them all: a full path, a wrapper that works one
//! out, a link deep in a search path. But whichever way a test takes, the observer sees the file at its end.

use std::path::Path;

use crate::base::error::{Context, Result, exit};
use crate::base::git;
use crate::base::host::{Host, is_executable};
use crate::base::paths::{AnyPath, resolve};
use crate::base::text::{one_line, some_of};
use crate::checkout::{CommitCheckout, DeveloperTools, WorkTree, have_same_content};
use crate::confine::Sighting;
use crate::model::Lookup;
use crate::report::Problem;
use crate::select::cache::OtherTrees;

pub fn other_trees(host: &Host, tree: &WorkTree, checkout: &CommitCheckout) -> Result<OtherTrees> {
    let git_folder = git::path(&tree.top, &["rev-parse", "--git-common-dir"])?;
    Ok(OtherTrees {
        trees: tree.all.iter().map(|top| resolve(top).into()).collect(),
        except: [checkout.folder().to_owned(), git_folder, resolve(&host.exe)].map(Into::into).into(),
    })
}

/// `reads_file` is where the run has listed what its tests read in the [`other_trees`].
pub fn check(
    reads_file: &Path,
    tools: &DeveloperTools,
    checkout: &CommitCheckout,
) -> Result<Option<Problem>> {
    let cannot_tell = || "cannot tell whether the tests have read the work tree";
    let json = std::fs::read(reads_file).context(cannot_tell)?;
    let reads: Vec<(AnyPath, (String, Sighting))> = serde_json::from_slice(&json).context(cannot_tell)?;

    let relocation = tools.relocation(&checkout.path);
    let mut misled = Vec::new();
    for (file, (test, seen)) in reads {
        // A toolchain that lies in a work tree has no place in the checkout.
        let Some(committed) = relocation.of(&file) else { continue };
        let is_same = have_same_content(&file, &committed)
            && is_executable(&file) == is_executable(&committed)
            && Sighting::of(&file, Lookup::Read) == seen;
        if !is_same {
            misled.push(format!("{} used {}", one_line(&test), one_line(&file.to_string_lossy())));
        }
    }
    if misled.is_empty() {
        return Ok(None);
    }
    let detail = format!(
        "tests used files of your work tree that differ from the commit's: {}; commit or stash those changes, \
         or lend an ignored file with `git config --add tripline.borrow PATH`",
        some_of(misled, 3)
    );
    Ok(Some(Problem { exit_code: exit::SETUP, detail }))
}
