//! Asks git about the checkout. Git skips ignored folders, so their size costs nothing.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::stamp::{Difference, Stamps};
use crate::base::error::{Context, Error, Result};
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::{AnyPath, lies_in, resolve};
use crate::policy::{Checkout, is_bytecode_cache, protected};

/// What changes in a git directory when a repository is changed, and not when it is read.
const IN_GIT_DIRECTORY: &[&str] =
    &["HEAD", "config", "config.worktree", "packed-refs", "refs", "reftable", "hooks", "info"];

/// The repository that holds `root`, or why there is none to guard.
pub fn find(host: &Host, root: &Path, protected_list: PathBuf) -> Result<Checkout, String> {
    if !root.ancestors().any(|folder| folder.join(".git").exists()) {
        return Err("no git repository".to_owned());
    }
    let asked = git::output(root, &["rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"]);
    let answer = asked.map_err(|error| error.message().lines().next().unwrap_or_default().to_owned())?;
    let lines = answer.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    let mut paths: Vec<AnyPath> =
        lines.map(|line| resolve(&root.join(OsStr::from_bytes(line))).into()).collect();
    if paths.len() != 3 {
        return Err("git cannot say where the repository is".to_owned());
    }
    let top = paths.remove(0);
    if host.homes.contains(&top.to_path_buf()) || top.parent().is_none() {
        return Err("the repository is the home directory".to_owned());
    }
    paths.dedup();
    Ok(Checkout { root: top, git_directories: paths, protected_list: protected_list.into() })
}

/// The files that differ from the last commit, and the repository's own state.
pub struct Status {
    stamps: Stamps,
    untracked: Vec<PathBuf>,
}

impl Status {
    pub fn take(checkout: &Checkout) -> Result<Self> {
        // A file system monitor would be a daemon of our making.
        let args = [
            "-c",
            "core.fsmonitor=false",
            "status",
            "--porcelain",
            "-z",
            "--untracked-files=all",
            "--no-renames",
        ];
        let listing = git::output(&checkout.root, &args)?;
        let mut status = Self { stamps: Stamps::default(), untracked: Vec::new() };
        for (code, path) in git::entries(&listing).filter_map(|entry| entry.as_bytes().split_at_checked(3)) {
            let path = Path::new(OsStr::from_bytes(path));
            status.stamps.add(checkout.root.join(path).components().collect());
            if code == b"?? " {
                status.untracked.push(path.to_owned());
            }
        }
        for directory in &checkout.git_directories {
            IN_GIT_DIRECTORY.iter().for_each(|name| status.stamps.add_tree(directory.join(name)));
        }
        Ok(status)
    }

    /// Takes the first status, and with it writes the list that the observer goes by.
    pub fn take_first(checkout: &Checkout) -> Result<Self> {
        let (status, tracked) = std::thread::scope(|scope| {
            let tracked =
                scope.spawn(|| git::output(&checkout.root, &["ls-files", "-z", "--recurse-submodules"]));
            (
                Self::take(checkout),
                tracked.join().unwrap_or_else(|_| Err(Error::setup("cannot list tracked files"))),
            )
        });
        let (status, list) = (status?, &checkout.protected_list);
        protected::write(list, git::entries(&tracked?), status.untracked.iter().map(|path| path.as_os_str()))
            .context(|| format!("cannot write {}", list.display()))?;
        Ok(status)
    }

    pub fn differences(&self, after: &Self, checkout: &Checkout) -> Vec<Difference> {
        let mut differences = self.stamps.differences(&after.stamps);
        if !differences.is_empty() {
            let of_others = of_other_work_trees(checkout);
            differences.retain(|it| !is_bytecode_cache(&it.path) && !of_others.contains(&it.path));
        }
        for difference in differences.iter_mut().filter(|difference| difference.what == "was created") {
            // A tracked file has no stamp while it is as committed.
            let relative = difference.path.strip_prefix(&checkout.root);
            let is_in_git = checkout.git_directories.iter().any(|folder| lies_in(&difference.path, folder));
            if !is_in_git && !relative.is_ok_and(|path| after.untracked.iter().any(|new| new == path)) {
                difference.what = "was changed";
            }
        }
        differences
    }
}

/// The heads of the repository's other work trees, and their branches, which move when someone works there.
fn of_other_work_trees(checkout: &Checkout) -> Vec<PathBuf> {
    let directories = &checkout.git_directories;
    let (Some(own), Some(shared)) = (directories.first(), directories.last()) else { return Vec::new() };
    let linked =
        shared.join("worktrees").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let heads = linked.chain([shared.to_path_buf()]).filter(|it| *it != **own).map(|it| it.join("HEAD"));
    let branch = |head: &Path| {
        Some(shared.join(std::fs::read_to_string(head).ok()?.strip_prefix("ref: ")?.trim_end()))
    };
    // A work tree that a test adds makes a branch too, so only one that was there before is excused.
    let was_there = |head: &PathBuf| {
        let made = |path: &Path| path.metadata().and_then(|it| it.created()).ok();
        head.parent().and_then(made).is_some_and(|at| Some(at) <= made(&checkout.protected_list))
    };
    heads.filter(was_there).flat_map(|head| branch(&head).into_iter().chain([head])).collect()
}

/// Of the paths that a test left in the checkout, the files that git does not ignore.
pub fn litter(checkout: &Checkout, left: &[AnyPath]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut ahead: Vec<PathBuf> = left.iter().map(|path| path.to_path_buf()).collect();
    // A folder is in the list when it was moved in whole. It is entered only if it is not ignored.
    while !ahead.is_empty() {
        ahead.retain(|path| !is_bytecode_cache(path));
        for path in not_ignored(checkout, std::mem::take(&mut ahead))? {
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => {
                    ahead.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
                }
                Ok(_) => files.push(path),
                Err(_) => {}
            }
        }
    }
    files.sort();
    files.dedup();
    Ok(files)
}

fn not_ignored(checkout: &Checkout, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return Ok(paths);
    }
    // With `./`, a name that starts with a colon is no pathspec.
    let spelled = |path: &Path| Path::new(".").join(path.strip_prefix(&checkout.root).unwrap_or(path));
    let input: Vec<u8> =
        paths.iter().flat_map(|path| [spelled(path).as_os_str().as_bytes(), b"\0"].concat()).collect();
    let asking =
        git::command(&checkout.root, ["check-ignore", "--no-index", "--stdin", "-z"]).stdin_bytes(input);
    let done = asking.run().context(|| "cannot run git")?;
    if !matches!(done.status.code(), Some(0 | 1)) {
        let said = String::from_utf8_lossy(&done.stderr);
        return Err(Error::setup(format!("`git check-ignore` failed: {}", said.trim())));
    }
    let ignored: std::collections::HashSet<&OsStr> = git::entries(&done.stdout).collect();
    paths.retain(|path| !ignored.contains(spelled(path).as_os_str()));
    Ok(paths)
}
