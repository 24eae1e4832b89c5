//! A linked work tree that holds one commit while it is tested.
//!
//! Each repository has one folder for this in tripline's cache, and the constants below name what is in it. The
//! path is the same every time, so Cargo's builds stay valid, and the next process can clear up after a killed one.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use super::CheckoutPurpose;
use crate::base::digest::Digest;
use crate::base::error::{Context, Error, Result};
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::remove::{remove_large_tree, remove_tree};
use crate::base::stored::create_ignored_folder;
use crate::sys::{locks, signals};

/// The commit's files.
const CHECKOUT: &str = "checkout";
/// What the tests need that has no place in the checkout.
const TOOLS: &str = "tools";
/// Lists each repository and its linked work tree, submodules after what holds them. It outlasts a killed process.
const WORK_TREE_LIST: &str = "work-trees";
/// Locked by the process that made the checkout.
const OWNER_LOCK: &str = "lock";
/// Locked by the run of the tests, which takes a moment to end after the owner was killed.
const RUN_LOCK: &str = "run-lock";
/// One commit, checked out with its submodules. Dropping the value removes the checkout.
pub struct CommitCheckout {
    pub path: PathBuf,
    /// The commit's files, relative to `path`.
    pub files: Vec<PathBuf>,
    /// The files that differ from one checkout of a series to the next. No program that was built from one is lent, or
    /// it would be there in only some of them.
    pub varying_files: BTreeSet<PathBuf>,
    pub(super) purpose: CheckoutPurpose,
    /// The folder in the cache that holds the checkout.
    folder: PathBuf,
    /// Cargo's `target` in the checkout.
    target: PathBuf,
    /// Where that `target` waits for the next checkout.
    saved_target: PathBuf,
    _owner_lock: File,
}

impl CommitCheckout {
    /// Checks `commit` out, once no other process has the folder. `top` is the top of the developer's work tree,
    /// and `registry` is relative to it.
    pub fn create(
        host: &Host,
        purpose: CheckoutPurpose,
        top: &Path,
        commit: &str,
        registry: &Path,
    ) -> Result<Self> {
        let folder = folder_for(host, purpose, top)?;
        create_ignored_folder(folder.parent().unwrap_or(&folder))?;
        fs::create_dir_all(&folder).context(|| format!("cannot use {}", folder.display()))?;
        let owner_lock = locks::exclusive(&folder.join(OWNER_LOCK), purpose.waiting_message)?;
        locks::exclusive(&folder.join(RUN_LOCK), purpose.waiting_message)?;
        clear(&folder)?;

        let path = folder.join(CHECKOUT);
        tracing::debug!(commit, path = %path.display(), "checking a commit out");
        let mut checkout = Self {
            path: path.clone(),
            files: Vec::new(),
            varying_files: BTreeSet::new(),
            purpose,
            target: path.join(registry).with_file_name("target"),
            saved_target: folder.join("target"),
            folder,
            _owner_lock: owner_lock,
        };
        checkout.add_repository(top, &path, commit)?;
        // No build was saved before the first checkout, nor in a project without Cargo.
        let _ = fs::rename(&checkout.saved_target, &checkout.target);
        Ok(checkout)
    }

    /// Removes the checkout that a killed process left, unless a living one has it.
    pub fn clear_abandoned(host: &Host, purpose: CheckoutPurpose, top: &Path) {
        let Ok(folder) = folder_for(host, purpose, top) else { return };
        let Ok(owner_lock) = File::open(folder.join(OWNER_LOCK)) else { return };
        if owner_lock.try_lock().is_ok()
            && locks::exclusive(&folder.join(RUN_LOCK), purpose.waiting_message).is_ok()
        {
            let _ = clear(&folder);
        }
    }

    /// The file that a run of tests must lock, so that the checkout is not cleared under it.
    pub fn run_lock(&self) -> PathBuf {
        self.folder.join(RUN_LOCK)
    }

    /// A path outside the checkout that is removed with it.
    pub(super) fn beside(&self, name: &str) -> PathBuf {
        self.folder.join(TOOLS).join(name)
    }

    /// The folder that holds the checkout, and all that lies beside it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the path lies in the checkout or beside it.
    pub(super) fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.folder)
    }

    /// Checks a commit of `repository` out at `path`, and then its submodules.
    fn add_repository(&mut self, repository: &Path, path: &Path, commit: &str) -> Result<()> {
        signals::check()?;
        let list = self.folder.join(WORK_TREE_LIST);
        append_to_list(&list, repository, path).context(|| format!("cannot write {}", list.display()))?;
        add_linked_work_tree(repository, path, commit)?;

        let index = git::output(path, &["ls-files", "--stage", "-z"])?;
        for entry in git::entries(&index) {
            let Some((mode, object, name)) = parse_index_entry(entry.as_bytes()) else { continue };
            if mode != git::SUBMODULE_MODE {
                self.files.push(path.strip_prefix(&self.path).unwrap_or(path).join(name));
            } else if repository.join(name).join(".git").exists() {
                // A submodule comes from the user's own copy, so nothing is fetched. One that the user lacks stays
                // empty here too.
                self.add_repository(&repository.join(name), &path.join(name), object)?;
            }
        }
        Ok(())
    }
}

impl Drop for CommitCheckout {
    fn drop(&mut self) {
        // A `target` that the project commits is not Cargo's.
        if self.target.join("CACHEDIR.TAG").exists() {
            let _ = fs::rename(&self.target, &self.saved_target);
        }
        if let Err(error) = clear(&self.folder) {
            (self.purpose.say)(&error.message());
        }
    }
}

fn folder_for(host: &Host, purpose: CheckoutPurpose, top: &Path) -> Result<PathBuf> {
    let Some(cache) = host.cache() else {
        return Err(
            Error::setup("there is no home in which to check the commit out").help("set XDG_CACHE_HOME")
        );
    };
    let repository = git::path(top, &["rev-parse", "--git-common-dir"])?;
    let digest = Digest::default().text(&repository.to_string_lossy()).finish();
    Ok(resolve(&cache).join(format!("{}-{digest}", purpose.folder_prefix)))
}

fn append_to_list(list: &Path, repository: &Path, path: &Path) -> io::Result<()> {
    let entry = [repository.as_os_str().as_bytes(), b"\0", path.as_os_str().as_bytes(), b"\0"].concat();
    File::options().create(true).append(true).open(list)?.write_all(&entry)
}

fn add_linked_work_tree(repository: &Path, path: &Path, commit: &str) -> Result<()> {
    // The user's post-checkout hook and sparse patterns are meant for the user's own work trees.
    let settings =
        ["--no-replace-objects", "-c", "core.sparseCheckout=false", "-c", "core.hooksPath=/dev/null"];
    let mut words = settings.map(OsStr::new).to_vec();
    let switches = switches_of_configured_hooks(repository);
    for switch in &switches {
        words.extend(["-c", switch].map(OsStr::new));
    }
    words.extend(["worktree", "add", "--quiet", "--force", "--force", "--detach"].map(OsStr::new));
    words.push(path.as_os_str());
    words.push(OsStr::new(commit));
    let output = git::command(repository, words).stdin_null().run().context(|| "cannot run git")?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let repository = repository.display();
        return Err(Error::setup(format!("cannot check out {commit} of {repository}: {}", stderr.trim())));
    }
    Ok(())
}

/// The settings that switch off the hooks in git's configuration, on which `core.hooksPath` has no effect.
fn switches_of_configured_hooks(repository: &Path) -> Vec<String> {
    // Git fails if no key matches.
    let keys = git::line(repository, &["config", "--name-only", "--get-regexp", r"^hook\..+\.event$"]);
    let mut switches = Vec::new();
    for key in keys.unwrap_or_default().lines() {
        switches.extend(key.strip_suffix(".event").map(|hook| format!("{hook}.enabled=false")));
    }
    switches
}

/// Removes the checkout, the tools beside it and git's records of it. The locks and the saved build stay.
fn clear(folder: &Path) -> Result<()> {
    // Git gives up at a read-only folder, so the files go first, and git has only its own record to remove.
    remove(&folder.join(CHECKOUT))?;
    let list = fs::read(folder.join(WORK_TREE_LIST)).unwrap_or_default();
    let paths: Vec<&Path> = git::entries(&list).map(Path::new).collect();
    for pair in paths.chunks_exact(2).rev() {
        remove_linked_work_tree(pair[0], pair[1]);
    }
    for name in [CHECKOUT, TOOLS, WORK_TREE_LIST] {
        remove(&folder.join(name))?;
    }
    Ok(())
}

fn remove(path: &Path) -> Result<()> {
    // This reaches the packages of a virtualenv.
    const DEPTH: usize = 5;
    remove_large_tree(path, DEPTH).context(|| format!("cannot remove {}", path.display()))
}

fn remove_linked_work_tree(repository: &Path, path: &Path) {
    // Git finds its record by the path, whose parents must be there.
    if fs::create_dir_all(path.parent().unwrap_or(path)).is_ok() {
        let _ = remove_tree(path);
    }
    let mut words = ["worktree", "remove", "--force", "--force"].map(OsStr::new).to_vec();
    words.push(path.as_os_str());
    // A Ctrl-C does not reach git in a process group of its own.
    let git = git::command(repository, words).before_spawn(|command| {
        command.process_group(0);
        Ok(())
    });
    let _ = git.stdin_null().run();
}

/// The mode, object and path in `MODE OBJECT STAGE\tPATH`.
fn parse_index_entry(entry: &[u8]) -> Option<(&str, &str, &OsStr)> {
    let tab = memchr::memchr(b'\t', entry)?;
    let mut words = str::from_utf8(&entry[..tab]).ok()?.split(' ');
    let mode = words.next()?;
    let object = words.next()?;
    Some((mode, object, OsStr::from_bytes(&entry[tab + 1..])))
}
