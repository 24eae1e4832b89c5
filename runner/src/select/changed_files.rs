//! Asks git which files changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::git::{self, commit, work_tree};
use crate::base::paths::relative;

/// The first of these that exists is the base, unless one is named.
const USUAL_BASES: [&str; 5] = ["origin/HEAD", "origin/main", "origin/master", "main", "master"];

pub enum ChangedFiles {
    /// Sorted, and relative to the registry. A renamed file is there under both names.
    Files { base: String, files: Vec<PathBuf> },
    /// Why git cannot tell.
    Unknown(String),
}

/// Committed, staged, unstaged and untracked changes since the merge base.
pub fn since(root: &Path, base: Option<&str>) -> Result<ChangedFiles> {
    let top = work_tree(root).map_err(|error| error.help("--changed needs a git repository"))?;
    if base.is_none() && commit(&top, "HEAD").is_none() {
        return Ok(ChangedFiles::Unknown("there is no commit yet".to_owned()));
    }
    let (base, base_commit) = find_base(&top, base)?;
    let Ok(fork) = git::line(&top, &["merge-base", &base_commit, "HEAD"]) else {
        return Ok(ChangedFiles::Unknown(if is_shallow(&top) {
            format!("this shallow clone lacks the merge base with {base}; `git fetch --unshallow` gets it")
        } else {
            format!("HEAD has no history in common with {base}")
        }));
    };
    let diff = ["diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=none"];
    let mut files = BTreeSet::new();
    for args in [
        [&diff[..], &[&fork, "HEAD", "--"]].concat(),
        [&diff[..], &["--cached", "--"]].concat(),
        [&diff[..], &["--"]].concat(),
        vec!["ls-files", "-z", "--others", "--exclude-standard"],
    ] {
        files.extend(git::entries(&git::output(&top, &args)?).map(|file| relative(&top.join(file), root)));
    }
    files.extend(hidden_edits(&top)?.iter().map(|file| relative(file, root)));
    let base =
        if base == fork { format!("{fork:.10}") } else { format!("the merge base with {base} ({fork:.10})") };
    Ok(ChangedFiles::Files { base, files: files.into_iter().collect() })
}

/// The edited files that `skip-worktree` or `assume-unchanged` keeps out of a diff.
fn hidden_edits(top: &Path) -> Result<Vec<PathBuf>> {
    let listed = git::output(top, &["ls-files", "-z", "-v", "--stage"])?;
    // Each is `TAG MODE OBJECT STAGE\tPATH`.
    let hidden = git::entries(&listed).filter_map(|entry| {
        let (about, file) = entry.to_str()?.split_once('\t')?;
        let is_hidden =
            about.starts_with(['S', 's', 'h']) && about[1..].starts_with(" 100") && top.join(file).is_file();
        is_hidden.then_some((about.split(' ').nth(2)?, file))
    });
    let mut edited = Vec::new();
    for some in Vec::from_iter(hidden).chunks(1000) {
        let words = ["hash-object", "--"].into_iter().chain(some.iter().map(|(_, file)| *file));
        let objects = git::line(top, &Vec::from_iter(words))?;
        let differing = some.iter().zip(objects.lines()).filter(|((staged, _), now)| staged != now);
        edited.extend(differing.map(|((_, file), _)| top.join(file)));
    }
    Ok(edited)
}

/// With its commit.
fn find_base<'a>(top: &Path, named: Option<&'a str>) -> Result<(&'a str, String)> {
    let found = |name: &'a str| Some((name, commit(top, name)?));
    let fetch = if is_shallow(top) {
        "this clone is shallow: fetch the branch, or on GitHub check out with `fetch-depth: 0`"
    } else {
        "fetch it, or name another with --base"
    };
    match named {
        Some(name) => found(name).ok_or_else(|| {
            let remote = format!("origin/{name}");
            let meant = commit(top, &remote).map(|_| format!("did you mean `{remote}`?"));
            Error::usage(format!("--base `{name}` is no commit of this repository"))
                .help(meant.as_deref().unwrap_or(fetch))
        }),
        None => USUAL_BASES.into_iter().find_map(found).ok_or_else(|| {
            Error::usage(format!("--changed has no base: there is none of {}", USUAL_BASES.join(", ")))
                .help(fetch)
        }),
    }
}

fn is_shallow(top: &Path) -> bool {
    git::line(top, &["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
}
