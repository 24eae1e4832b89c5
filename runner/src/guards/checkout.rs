//! Asks git about the checkout. Git skips ignored folders, so their size costs nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::stamps::Stamps;
use crate::base::bytecode::is_bytecode_cache;
use crate::base::error::{Context, Result};
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::{AnyPath, lies_in, resolve};
use crate::model::{FileChange, FileEvent};
use crate::policy::protected::ProtectedFiles;
use crate::policy::{Checkout, is_pending_snapshot, set_up};

/// What changes in a git directory when a repository is changed, and not when it is read.
const IN_GIT_DIRECTORY: &[&str] =
    &["HEAD", "config", "config.worktree", "packed-refs", "refs", "reftable", "hooks", "info"];

/// Why there is no checkout to guard.
#[derive(Debug, Clone, PartialEq)]
pub enum NoCheckout {
    NoRepository,
    /// With what git said.
    GitFailed(String),
    UnclearPlace,
    IsHome,
}

/// The repository that holds `root`.
pub fn find(host: &Host, root: &Path, protected_list: PathBuf) -> Result<Checkout, NoCheckout> {
    if !root.ancestors().any(|folder| folder.join(".git").exists()) {
        return Err(NoCheckout::NoRepository);
    }
    let asked = git::output(root, &["rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"]);
    let answer = asked.map_err(|error| NoCheckout::GitFailed(error.message()))?;
    let lines = answer.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    let mut paths: Vec<AnyPath> =
        lines.map(|line| resolve(&root.join(OsStr::from_bytes(line))).into()).collect();
    if paths.len() != 3 {
        return Err(NoCheckout::UnclearPlace);
    }
    let top = paths.remove(0);
    if host.homes.contains(&top.to_path_buf()) || top.parent().is_none() {
        return Err(NoCheckout::IsHome);
    }
    paths.dedup();
    Ok(Checkout { root: top, git_directories: paths, protected_list: protected_list.into() })
}

/// What differs from the last commit, in the checkout and the repositories inside it, and the repository's own state.
#[derive(Default)]
pub struct CheckoutState {
    stamps: Stamps,
    /// Relative to the checkout. A folder is a repository of its own.
    untracked: HashSet<PathBuf>,
    /// What those repositories track.
    tracked_inside: Vec<PathBuf>,
    /// Relative to the checkout. Only the first look lists it.
    pub set_up: Option<BTreeSet<PathBuf>>,
    /// By the top of each work tree, the mode, object and path of each staged change.
    staged: BTreeMap<PathBuf, Vec<u8>>,
}

impl CheckoutState {
    pub fn take(checkout: &Checkout) -> Result<Self> {
        Self::default().fill(checkout)
    }

    fn fill(self, checkout: &Checkout) -> Result<Self> {
        let mut state = self;
        state.add_work_tree(checkout, Path::new(""))?;
        for directory in &checkout.git_directories {
            IN_GIT_DIRECTORY.iter().for_each(|name| state.stamps.add_tree(directory.join(name)));
        }
        Ok(state)
    }

    /// Takes the first look, and with it writes the list that the observer goes by.
    pub fn take_first(checkout: &Checkout, host: &Host) -> Result<Self> {
        // It may lie deep in an ignored folder, as direnv's does.
        let active = host.var("VIRTUAL_ENV").map(|folder| resolve(&host.cwd.join(folder)).join("pyvenv.cfg"));
        let active = active.filter(|it| it.exists());
        let active =
            active.and_then(|it| set_up::holding(&checkout.root, it.strip_prefix(&checkout.root).ok()?));
        let first = Self { set_up: Some(BTreeSet::from_iter(active)), ..Self::default() };
        let (state, tracked) = std::thread::scope(|scope| {
            let tracked =
                scope.spawn(|| git::output(&checkout.root, &["ls-files", "-z", "--recurse-submodules"]));
            (first.fill(checkout), tracked.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let state = state?;
        ProtectedFiles::write(
            checkout,
            git::entries(&tracked?),
            state.untracked.iter().chain(&state.tracked_inside),
            state.set_up.iter().flatten(),
        )
        .context(|| format!("cannot write {}", checkout.protected_list.display()))?;
        Ok(state)
    }

    /// `inner` leads from the checkout to the work tree.
    fn add_work_tree(&mut self, checkout: &Checkout, inner: &Path) -> Result<()> {
        let top: PathBuf = checkout.root.join(inner).components().collect();
        // A file system monitor would be a daemon of our making. Submodules go by the settings, and not by the flags.
        let words = "-c core.fsmonitor=false -c status.showUntrackedFiles=all -c diff.ignoreSubmodules=none \
            status --porcelain=v2 -z --no-renames --ignore-submodules=none";
        let ignored = self.set_up.as_ref().map(|_| "--ignored=matching");
        let listing = git::output(&top, &Vec::from_iter(words.split(' ').chain(ignored)))?;
        if let Some(set_up) = &mut self.set_up {
            let ignored = git::entries(&listing).filter_map(|line| line.as_bytes().strip_prefix(b"! "));
            let ignored =
                ignored.map(|path| PathBuf::from_iter(inner.join(OsStr::from_bytes(path)).components()));
            for found in ignored.filter_map(|path| set_up::holding(&checkout.root, &path)) {
                let behind_link = resolve(&checkout.root.join(&found));
                set_up.extend(behind_link.strip_prefix(&checkout.root).map(Path::to_owned));
                set_up.insert(found);
            }
        }
        for entry in git::entries(&listing).filter_map(|line| StatusEntry::parse(line.as_bytes())) {
            let relative: PathBuf = inner.join(entry.path).components().collect();
            let path = checkout.root.join(&relative);
            if entry.is_untracked && is_pending_snapshot(&path) {
                continue;
            }
            if let Some(staged) = entry.staged {
                self.staged.entry(top.clone()).or_default().extend(staged);
            }
            // Git says of a repository inside another only that something in it differs. One that it cannot read,
            // such as another user's, stays a single entry.
            let is_repository = !path.is_symlink() && path.join(".git").exists();
            let is_listed = is_repository && self.add_work_tree(checkout, &relative).is_ok();
            if !(is_listed && entry.is_only_dirty_submodule) {
                self.stamps.add(path);
            }
            if entry.is_untracked {
                if is_listed {
                    let files = git::output(&checkout.root.join(&relative), &["ls-files", "-z"])?;
                    self.tracked_inside.extend(git::entries(&files).map(|file| relative.join(file)));
                }
                self.untracked.insert(relative);
            }
        }
        Ok(())
    }

    pub fn changes_until(&self, after: &Self, checkout: &Checkout) -> Vec<FileChange> {
        let mut changes = self.stamps.changes_until(&after.stamps);
        if !changes.is_empty() {
            let of_others = of_other_work_trees(checkout);
            changes
                .retain(|it| !is_bytecode_cache(&it.path) && !of_others.iter().any(|path| *path == *it.path));
        }
        for change in changes.iter_mut().filter(|change| change.event == FileEvent::Created) {
            // A tracked file has no stamp while it is as committed.
            let is_untracked =
                change.path.strip_prefix(&checkout.root).is_ok_and(|it| after.untracked.contains(it));
            if !is_untracked && !checkout.git_directories.iter().any(|folder| lies_in(&change.path, folder)) {
                change.event = FileEvent::Changed;
            }
        }
        let tops: BTreeSet<&PathBuf> = self.staged.keys().chain(after.staged.keys()).collect();
        let restaged = tops.into_iter().filter(|top| self.staged.get(*top) != after.staged.get(*top));
        changes.extend(
            restaged.filter_map(|top| git::path(top, &["rev-parse", "--git-path", "index"]).ok()).map(
                |index| FileChange {
                    path: index.into(),
                    event: FileEvent::Changed,
                    was_written: true,
                    identity: None,
                    has_other_names: false,
                },
            ),
        );
        changes
    }
}

/// One line of `git status --porcelain=v2`.
struct StatusEntry<'a> {
    path: &'a Path,
    is_untracked: bool,
    /// A submodule that is at the commit which the index names.
    is_only_dirty_submodule: bool,
    staged: Option<Vec<u8>>,
}

impl<'a> StatusEntry<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let count = match line.first()? {
            b'?' => 2,
            b'1' => 9,
            b'u' => 11,
            _ => return None,
        };
        let fields: Vec<&[u8]> = line.splitn(count, |byte| *byte == b' ').collect();
        let (staged, is_only_dirty_submodule) = match fields[..] {
            [b"1", [b'.', _], submodule, ..] => (None, submodule.starts_with(b"S.")),
            [b"1", _, _, _, mode, _, _, object, path] => (Some([mode, object, path, b"\0"].concat()), false),
            [b"u", .., base, ours, theirs, path] => (Some([base, ours, theirs, path, b"\0"].concat()), false),
            _ => (None, false),
        };
        let path = Path::new(OsStr::from_bytes(fields.get(count - 1)?));
        Some(Self { path, is_untracked: count == 2, is_only_dirty_submodule, staged })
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
