//! Asks git which files changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::git::{self, commit, work_tree};
use crate::base::paths::relative;

/// The first of these that exists is the base, unless one is named.
const USUAL_BASES: [&str; 5] = ["origin/HEAD", "origin/main", "origin/master", "main", "master"];

const DIFF: [&str; 5] = ["--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=none"];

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
    let MergeBase { commit, description } = match merge_base(&top, base, "--base")? {
        Ok(found) => found,
        Err(why) => return Ok(ChangedFiles::Unknown(why)),
    };
    let mut listings = vec![git::output(&top, &["ls-files", "-z", "--others", "--exclude-standard"])?];
    for sides in [&[&commit, "HEAD"][..], &["--cached"], &[]] {
        listings.push(git::diff(&top, &[&DIFF[..], sides, &["--"]].concat())?);
    }
    let mut files = BTreeSet::new();
    for file in listings.iter().flat_map(|listing| git::entries(listing)) {
        files.insert(relative(&top.join(file), root));
    }
    files.extend(hidden_edits(&top)?.iter().map(|file| relative(file, root)));
    let base = format!("{description} ({commit:.10})");
    Ok(ChangedFiles::Files { base, files: files.into_iter().collect() })
}

/// The commit from which a change starts.
pub struct MergeBase {
    pub commit: String,
    /// How it was chosen, as in "the merge base with main".
    pub description: String,
}

/// The merge base of `HEAD` with `named`, or with the usual base. `flag` is the one that names it. The inner error says
/// why there is no merge base.
pub fn merge_base(top: &Path, named: Option<&str>, flag: &str) -> Result<Result<MergeBase, String>> {
    let (name, base) = find_base(top, named, flag)?;
    Ok(match git::line(top, &["merge-base", &base, "HEAD"]) {
        Ok(commit) if commit == name => Ok(MergeBase { commit, description: "the commit".to_owned() }),
        Ok(commit) => Ok(MergeBase { commit, description: format!("the merge base with {name}") }),
        Err(_) if is_shallow(top) => Err(format!(
            "this shallow clone lacks the merge base with {name}; `git fetch --unshallow` gets it"
        )),
        Err(_) => Err(format!("HEAD has no history in common with {name}")),
    })
}

/// The files in which `HEAD` differs from `commit`, relative to `root`. With `only_added_or_removed`, edits are left
/// out.
pub fn between(root: &Path, commit: &str, only_added_or_removed: bool) -> Result<Vec<PathBuf>> {
    let top = work_tree(root)?;
    let filter: &[&str] = if only_added_or_removed { &["--diff-filter=ADT"] } else { &[] };
    let names = git::diff(&top, &[&DIFF[..], filter, &[commit, "HEAD", "--"]].concat())?;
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

/// The name and the commit of the base: the one that `flag` names, or else the first usual one that exists.
fn find_base<'a>(top: &Path, named: Option<&'a str>, flag: &str) -> Result<(&'a str, String)> {
    let fetch_help = if is_shallow(top) {
        "this clone is shallow: fetch the branch, or on GitHub check out with `fetch-depth: 0`".to_owned()
    } else {
        format!("fetch it, or name another with {flag}")
    };
    let Some(name) = named else {
        for name in USUAL_BASES {
            if let Some(found) = commit(top, name) {
                return Ok((name, found));
            }
        }
        let message = format!("there is no base to compare with: none of {} exists", USUAL_BASES.join(", "));
        return Err(Error::usage(message).help(fetch_help));
    };
    if let Some(found) = commit(top, name) {
        return Ok((name, found));
    }
    let error = Error::usage(format!("{flag} `{name}` is no commit of this repository"));
    let remote = format!("origin/{name}");
    if commit(top, &remote).is_some() {
        return Err(error.help(format!("did you mean `{remote}`?")));
    }
    if top.join(name).exists() {
        return Err(error.help("put tests before that flag"));
    }
    Err(error.help(fetch_help))
}

fn is_shallow(top: &Path) -> bool {
    git::line(top, &["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
}
