//! Asks git which files changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::git::{self, commit, work_tree};
use crate::base::paths::relative;

/// The first of these that exists is the base, unless one is named.
const USUAL_BASES: [&str; 5] = ["origin/HEAD", "origin/main", "origin/master", "main", "master"];

const DIFF: [&str; 6] =
    ["diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=none"];

pub enum ChangedFiles {
    /// The files are sorted, and relative to the registry. A renamed file is there under both names.
    /// `base` says in words what they were compared with.
    Files { base: String, files: Vec<PathBuf> },
    /// Git cannot tell, for this reason.
    Unknown(String),
}

/// The committed, staged, unstaged and untracked changes since the merge base. `root` is the registry's folder.
pub fn since(root: &Path, base: Option<&str>) -> Result<ChangedFiles> {
    let top = work_tree(root).map_err(|error| error.help("--changed needs a git repository"))?;
    if base.is_none() && commit(&top, "HEAD").is_none() {
        return Ok(ChangedFiles::Unknown("there is no commit yet".to_owned()));
    }
    let (base, base_commit) = find_base(&top, base)?;
    let Ok(merge_base) = git::line(&top, &["merge-base", &base_commit, "HEAD"]) else {
        return Ok(ChangedFiles::Unknown(if is_shallow(&top) {
            format!("this shallow clone lacks the merge base with {base}; `git fetch --unshallow` gets it")
        } else {
            format!("HEAD has no history in common with {base}")
        }));
    };
    let committed = [&DIFF[..], &[&merge_base, "HEAD", "--"]].concat();
    let staged = [&DIFF[..], &["--cached", "--"]].concat();
    let unstaged = [&DIFF[..], &["--"]].concat();
    let untracked = vec!["ls-files", "-z", "--others", "--exclude-standard"];
    let mut files = BTreeSet::new();
    for args in [committed, staged, unstaged, untracked] {
        for file in git::entries(&git::output(&top, &args)?) {
            files.insert(relative(&top.join(file), root));
        }
    }
    files.extend(hidden_edits(&top)?.iter().map(|file| relative(file, root)));
    let base = if base == merge_base {
        format!("{merge_base:.10}")
    } else {
        format!("the merge base with {base} ({merge_base:.10})")
    };
    Ok(ChangedFiles::Files { base, files: files.into_iter().collect() })
}

/// The files in which `HEAD` differs from `commit`, relative to `root`. With `only_added_or_removed`, edits are left
/// out.
pub fn between(root: &Path, commit: &str, only_added_or_removed: bool) -> Result<Vec<PathBuf>> {
    let top = work_tree(root)?;
    let filter: &[&str] = if only_added_or_removed { &["--diff-filter=ADT"] } else { &[] };
    let names = git::output(&top, &[&DIFF[..], filter, &[commit, "HEAD", "--"]].concat())?;
    Ok(git::entries(&names).map(|file| relative(&top.join(file), root)).collect())
}

/// The edited files that `skip-worktree` or `assume-unchanged` keeps out of a diff.
pub fn hidden_edits(top: &Path) -> Result<Vec<PathBuf>> {
    const FILES_PER_COMMAND: usize = 1000;
    let index = git::output(top, &["ls-files", "-z", "-v", "--stage"])?;
    let hidden: Vec<UnwatchedFile> =
        git::entries(&index).filter_map(|entry| UnwatchedFile::parse(entry.to_str()?, top)).collect();
    let mut edited = Vec::new();
    for files in hidden.chunks(FILES_PER_COMMAND) {
        let mut args = vec!["hash-object", "--"];
        args.extend(files.iter().map(|file| file.path));
        for (file, object) in files.iter().zip(git::line(top, &args)?.lines()) {
            if file.staged_object != object {
                edited.push(top.join(file.path));
            }
        }
    }
    Ok(edited)
}

/// A regular file that git has been told not to check for edits.
struct UnwatchedFile<'a> {
    path: &'a str,
    staged_object: &'a str,
}

impl<'a> UnwatchedFile<'a> {
    /// `entry` is `TAG MODE OBJECT STAGE\tPATH`. The tag `S` means `skip-worktree`, and one in lower case
    /// `assume-unchanged`. The mode of a regular file starts with 100.
    fn parse(entry: &'a str, top: &Path) -> Option<Self> {
        let (fields, path) = entry.split_once('\t')?;
        let after_tag = fields.strip_prefix(['S', 's', 'h'])?;
        if !after_tag.starts_with(" 100") || !top.join(path).is_file() {
            return None;
        }
        Some(Self { path, staged_object: fields.split(' ').nth(2)? })
    }
}

/// The name and the commit of the base: the one that `--base` names, or else the first usual one that exists.
fn find_base<'a>(top: &Path, named: Option<&'a str>) -> Result<(&'a str, String)> {
    let fetch_help = if is_shallow(top) {
        "this clone is shallow: fetch the branch, or on GitHub check out with `fetch-depth: 0`"
    } else {
        "fetch it, or name another with --base"
    };
    let Some(name) = named else {
        for name in USUAL_BASES {
            if let Some(found) = commit(top, name) {
                return Ok((name, found));
            }
        }
        let message = format!("--changed has no base: there is none of {}", USUAL_BASES.join(", "));
        return Err(Error::usage(message).help(fetch_help));
    };
    if let Some(found) = commit(top, name) {
        return Ok((name, found));
    }
    let error = Error::usage(format!("--base `{name}` is no commit of this repository"));
    let remote = format!("origin/{name}");
    if commit(top, &remote).is_some() {
        return Err(error.help(format!("did you mean `{remote}`?")));
    }
    Err(error.help(fetch_help))
}

fn is_shallow(top: &Path) -> bool {
    git::line(top, &["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
}
