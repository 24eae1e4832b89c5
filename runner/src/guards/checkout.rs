//! Finds the checkout, and compares it before and after.
//!
//! A look asks `git status` what differs from the last commit, and stamps only those files. A file that a test changes
//! either enters that list or gets a new stamp. Git skips ignored folders, so their size costs nothing. What is
//! ignored is left to `ignored` and `local_files`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::stamps::Stamps;
use crate::base::bytecode::is_in_bytecode_cache;
use crate::base::error::{Context, Result};
use crate::base::git;
use crate::base::host::Host;
use crate::base::node_caches::is_node_cache;
use crate::base::paths::{AnyPath, entries_of, lies_in, resolve};
use crate::model::{FileChange, FileEvent};
use crate::policy::Checkout;
use crate::policy::ownership::{CheckoutList, is_pending_snapshot, local_files};

/// What changes in a git directory when a repository is changed, and not when it is read.
const IN_GIT_DIRECTORY: &[&str] =
    &["HEAD", "config", "config.worktree", "packed-refs", "refs", "reftable", "hooks", "info"];

/// Why there is no checkout to guard.
#[derive(Debug, Clone, PartialEq)]
pub enum NoCheckout {
    NoRepository,
    /// Git failed with this message.
    GitFailed(String),
    /// Git's answer was not the three paths that were asked for.
    UnclearPlace,
    /// The repository is a whole home, or the root of the file system.
    IsHome,
}

/// The repository that holds `root`.
pub fn find(host: &Host, root: &Path, list_file: PathBuf) -> Result<Checkout, NoCheckout> {
    if !root.ancestors().any(|folder| folder.join(".git").exists()) {
        return Err(NoCheckout::NoRepository);
    }
    let output = git::output(root, &["rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"]);
    let answer = output.map_err(|error| NoCheckout::GitFailed(error.message()))?;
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
    let mut other_work_trees = work_trees(&paths[paths.len() - 1]);
    // A home has a guard of its own, and the hook's checkouts in the cache come and go.
    let cache = host.cache().map(|cache| resolve(&cache));
    other_work_trees.retain(|tree| {
        *tree != top
            && !host.homes.iter().any(|home| lies_in(home, tree))
            && !cache.as_ref().is_some_and(|cache| lies_in(tree, cache))
    });
    Ok(Checkout { root: top, git_directories: paths, other_work_trees, list_file: list_file.into() })
}

/// The work trees of the repository with this shared git directory.
fn work_trees(shared: &Path) -> Vec<AnyPath> {
    let mut tops = Vec::from_iter(linked_work_trees(shared).into_values());
    if shared.ends_with(".git") {
        tops.extend(shared.parent().map(resolve));
    }
    tops.retain(|top| top.join(".git").exists());
    tops.sort();
    tops.into_iter().map(AnyPath::from).collect()
}

/// Git's record of each linked work tree, and the top that it names. Reading the files saves starting git.
pub(super) fn linked_work_trees(shared: &Path) -> BTreeMap<PathBuf, PathBuf> {
    let mut trees = BTreeMap::new();
    for record in entries_of(&shared.join("worktrees")) {
        let line = std::fs::read(record.join("gitdir")).unwrap_or_default();
        let dot_git = record.join(OsStr::from_bytes(line.trim_ascii_end()));
        if dot_git.ends_with(".git")
            && let Some(top) = dot_git.parent()
        {
            trees.insert(record, resolve(top));
        }
    }
    trees
}

/// Where a work tree is, as `git status` gives it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Head {
    pub branch: PathBuf,
    commit: Vec<u8>,
}

impl Head {
    fn of_status(listing: &[u8]) -> Self {
        let header = |start: &[u8]| {
            git::entries(listing).find_map(|line| line.as_bytes().strip_prefix(start)).unwrap_or_default()
        };
        Self {
            branch: OsStr::from_bytes(header(b"# branch.head ")).into(),
            commit: header(b"# branch.oid ").to_vec(),
        }
    }
}

/// What differs from the last commit, in the checkout and the repositories inside it, and the repository's own state.
#[derive(Default)]
pub struct CheckoutState {
    pub head: Head,
    stamps: Stamps,
    /// The untracked paths, relative to the checkout. A folder among them is a repository of its own.
    untracked: HashSet<PathBuf>,
    /// The files that those untracked repositories track.
    tracked_inside: Vec<PathBuf>,
    /// What an ignore pattern matches, relative to the checkout, if this look lists that.
    ignored: Option<BTreeSet<PathBuf>>,
    /// For the top of each work tree, the mode, object and path of each staged change.
    staged: BTreeMap<PathBuf, Vec<u8>>,
}

impl CheckoutState {
    pub fn take(checkout: &Checkout, with_ignored: bool) -> Result<Self> {
        let mut state = Self { ignored: with_ignored.then(BTreeSet::new), ..Self::default() };
        state.fill(checkout)?;
        Ok(state)
    }

    /// Takes the first look, and writes the [`CheckoutList`] that the observer goes by.
    pub fn take_first(checkout: &Checkout, host: &Host) -> Result<Self> {
        let ignored = active_virtualenv(checkout, host).into_iter().collect();
        let mut state = Self { ignored: Some(ignored), ..Self::default() };
        // Both calls of git are slow in a large repository, so they run side by side.
        let tracked = std::thread::scope(|scope| {
            let listing =
                scope.spawn(|| git::output(&checkout.root, &["ls-files", "-z", "--recurse-submodules"]));
            let filled = state.fill(checkout);
            let tracked = listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            filled.and(tracked)
        })?;
        CheckoutList::write(
            checkout,
            git::entries(&tracked),
            state.untracked.iter().chain(&state.tracked_inside),
            state.ignored.iter().flatten(),
        )
        .context(|| format!("cannot write {}", checkout.list_file.display()))?;
        Ok(state)
    }

    fn fill(&mut self, checkout: &Checkout) -> Result<()> {
        self.add_work_tree(checkout, Path::new(""))?;
        for directory in &checkout.git_directories {
            for name in IN_GIT_DIRECTORY {
                self.stamps.add_tree(directory.join(name));
            }
        }
        Ok(())
    }

    /// Adds one work tree and the repositories inside it. `inner` leads from the checkout to the work tree.
    fn add_work_tree(&mut self, checkout: &Checkout, inner: &Path) -> Result<()> {
        let top: PathBuf = checkout.root.join(inner).components().collect();
        let listing = git_status(&top, self.ignored.is_some())?;
        if inner.as_os_str().is_empty() {
            self.head = Head::of_status(&listing);
        }
        if let Some(ignored) = &mut self.ignored {
            for path in git::entries(&listing).filter_map(|line| line.as_bytes().strip_prefix(b"! ")) {
                ignored.insert(inner.join(OsStr::from_bytes(path)).components().collect());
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
            // Git says of a repository inside another only that something in it differs, so that repository is asked
            // itself. One that git cannot read, such as another user's, stays a single entry.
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

    /// The ignored entries, as absolute paths.
    pub fn ignored_paths(&self, checkout: &Checkout) -> impl Iterator<Item = PathBuf> {
        self.ignored.iter().flatten().map(|entry| checkout.root.join(entry))
    }

    /// The local files among the ignored paths, as absolute paths.
    pub fn local_files(&self, checkout: &Checkout) -> BTreeSet<PathBuf> {
        let mut found = BTreeSet::new();
        for ignored in self.ignored.iter().flatten() {
            let Some(local_file) = local_files::holding(&checkout.root, ignored) else { continue };
            let path = checkout.root.join(local_file);
            // Where a local file is a link, its target in the checkout is compared too.
            let target = resolve(&path);
            if lies_in(&target, &checkout.root) {
                found.insert(target);
            }
            found.insert(path);
        }
        found
    }

    /// The files whose content git does not have: edits first, then untracked files, then the repository's own state.
    pub fn files_to_hold<'a>(&'a self, checkout: &Checkout) -> Vec<&'a Path> {
        let mut files: Vec<&Path> = self.stamps.paths().collect();
        files.sort_by_cached_key(|file| {
            let is_in_repository = checkout.git_directories.iter().any(|folder| lies_in(file, folder));
            let is_untracked =
                file.strip_prefix(&checkout.root).is_ok_and(|path| self.untracked.contains(path));
            (is_in_repository, is_untracked)
        });
        files
    }

    pub fn changes_until(&self, after: &Self, checkout: &Checkout) -> Vec<FileChange> {
        let mut changes = self.stamps.changes_until(&after.stamps);
        changes.retain(|change| !is_in_bytecode_cache(&change.path) && !is_node_cache(&change.path));
        for change in changes.iter_mut().filter(|change| change.event == FileEvent::Created) {
            // A tracked file has no stamp while it is as committed, so its first change looks like a new file.
            let is_untracked =
                change.path.strip_prefix(&checkout.root).is_ok_and(|path| after.untracked.contains(path));
            if !is_untracked && !checkout.git_directories.iter().any(|folder| lies_in(&change.path, folder)) {
                change.event = FileEvent::Changed;
            }
        }
        changes.extend(self.index_changes_until(after));
        changes
    }

    /// Looks again at only the files that have stamps, for when git can no longer be asked.
    pub fn changes_without_git(&mut self) -> Vec<FileChange> {
        let mut stamps = Stamps::default();
        for path in self.stamps.paths() {
            stamps.add(path.to_owned());
        }
        std::mem::replace(&mut self.stamps, stamps).changes_until(&self.stamps)
    }

    /// One change for the index of each work tree in which something else is staged now.
    fn index_changes_until(&self, after: &Self) -> Vec<FileChange> {
        let tops: BTreeSet<&PathBuf> = self.staged.keys().chain(after.staged.keys()).collect();
        let mut changes = Vec::new();
        for top in tops {
            if self.staged.get(top) != after.staged.get(top)
                && let Ok(index) = git::path(top, &["rev-parse", "--git-path", "index"])
            {
                changes.push(FileChange {
                    path: index.into(),
                    event: FileEvent::Changed,
                    was_written: true,
                    identity: None,
                    has_other_names: false,
                });
            }
        }
        changes
    }
}

/// The caller's active virtualenv, relative to the checkout. It may lie deep in an ignored folder, as direnv's does,
/// where git would not list it.
fn active_virtualenv(checkout: &Checkout, host: &Host) -> Option<PathBuf> {
    let marker = resolve(&host.cwd.join(host.var("VIRTUAL_ENV")?)).join("pyvenv.cfg");
    if !marker.exists() {
        return None;
    }
    local_files::holding(&checkout.root, marker.strip_prefix(&checkout.root).ok()?)
}

fn git_status(top: &Path, with_ignored: bool) -> Result<Vec<u8>> {
    // The two settings repeat what flags could say, because only settings reach submodules.
    let command = "-c status.showUntrackedFiles=all -c diff.ignoreSubmodules=none \
        status --porcelain=v2 -z --branch --no-ahead-behind --no-renames --ignore-submodules=none";
    let mut words: Vec<&str> = command.split(' ').collect();
    if with_ignored {
        words.push("--ignored=matching");
    }
    git::output(top, &words)
}

/// One line of `git status --porcelain=v2`.
struct StatusEntry<'a> {
    path: &'a Path,
    is_untracked: bool,
    /// The entry is a submodule that is at the commit which the index names, and differs only in its files.
    is_only_dirty_submodule: bool,
    /// The mode, object and path that are staged, if they differ from the last commit.
    staged: Option<Vec<u8>>,
}

impl<'a> StatusEntry<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        // The first field says whether the file is untracked, changed or unmerged. The last field is the path.
        let field_count = match line.first()? {
            b'?' => 2,
            b'1' => 9,
            b'u' => 11,
            _ => return None,
        };
        let fields: Vec<&[u8]> = line.splitn(field_count, |byte| *byte == b' ').collect();
        let (staged, is_only_dirty_submodule) = match fields[..] {
            [b"1", [b'.', _], submodule, ..] => (None, submodule.starts_with(b"S.")),
            [b"1", _, _, _, mode, _, _, object, path] => (Some([mode, object, path, b"\0"].concat()), false),
            [b"u", .., base, ours, theirs, path] => (Some([base, ours, theirs, path, b"\0"].concat()), false),
            _ => (None, false),
        };
        let path = Path::new(OsStr::from_bytes(fields.get(field_count - 1)?));
        Some(Self { path, is_untracked: field_count == 2, is_only_dirty_submodule, staged })
    }
}
