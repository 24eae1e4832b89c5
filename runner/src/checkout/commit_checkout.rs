//! A linked work tree that holds one commit while it is tested.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::digest::Digest;
use crate::base::error::{Context, Error, Result};
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::remove::remove_tree;
use crate::base::stored::create_ignored_folder;
use crate::sys::signals;

const CHECKOUT: &str = "checkout";
/// What the tests need that has no place in the checkout.
const TOOLS: &str = "tools";
/// Each repository and its work tree here, submodules after what holds them. It outlasts a killed hook.
const ADDED: &str = "work-trees";
const HOOK_LOCK: &str = "lock";
/// The run of a killed hook takes a moment to end.
const RUN_LOCK: &str = "run-lock";

/// Its path is the same at every push: Cargo's builds stay valid, and the next push clears up after a killed one.
pub struct PushedCheckout {
    pub path: PathBuf,
    /// The commit's, relative to `path`.
    pub files: Vec<PathBuf>,
    folder: PathBuf,
    /// Cargo's `target` in the checkout, and where it waits between pushes.
    builds: (PathBuf, PathBuf),
    _lock: File,
}

impl PushedCheckout {
    /// `registry` is relative to `top`.
    pub fn create(host: &Host, top: &Path, commit: &str, registry: &Path) -> Result<Self> {
        let folder = folder_for(host, top)?;
        create_ignored_folder(folder.parent().unwrap_or(&folder))?;
        fs::create_dir_all(&folder).context(|| format!("cannot use {}", folder.display()))?;
        let lock = wait_for_lock(&folder.join(HOOK_LOCK))?;
        wait_for_lock(&folder.join(RUN_LOCK))?;
        clear(&folder)?;

        let path = folder.join(CHECKOUT);
        let builds = (path.join(registry).with_file_name("target"), folder.join("target"));
        let mut checkout = Self { path: path.clone(), files: Vec::new(), folder, builds, _lock: lock };
        checkout.add(top, &path, commit)?;
        // There is none at the first push, nor in a project without Cargo.
        let _ = fs::rename(&checkout.builds.1, &checkout.builds.0);
        Ok(checkout)
    }

    /// Removes what a killed hook left, unless another is at work.
    pub fn clear_abandoned(host: &Host, top: &Path) {
        let Ok(folder) = folder_for(host, top) else { return };
        let lock = File::open(folder.join(HOOK_LOCK)).ok().filter(|lock| lock.try_lock().is_ok());
        if lock.is_some() && wait_for_lock(&folder.join(RUN_LOCK)).is_ok() {
            let _ = clear(&folder);
        }
    }

    /// A path outside the checkout that is removed with it.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.folder.join(TOOLS).join(name)
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.folder)
    }

    pub fn run_lock(&self) -> PathBuf {
        self.folder.join(RUN_LOCK)
    }

    fn add(&mut self, repository: &Path, path: &Path, commit: &str) -> Result<()> {
        signals::check()?;
        let list = self.folder.join(ADDED);
        let entry = [repository.as_os_str().as_bytes(), b"\0", path.as_os_str().as_bytes(), b"\0"].concat();
        let noted =
            File::options().create(true).append(true).open(&list).and_then(|mut it| it.write_all(&entry));
        noted.context(|| format!("cannot write {}", list.display()))?;
        // The user's post-checkout hook and sparse patterns are meant for the user's work trees.
        let words = [
            "--no-replace-objects",
            "-c",
            "core.sparseCheckout=false",
            "-c",
            "core.hooksPath=/dev/null",
            "worktree",
            "add",
            "--quiet",
            "--force",
            "--force",
            "--detach",
        ];
        let words = words.map(OsStr::new).into_iter().chain([path.as_os_str(), commit.as_ref()]);
        let done = git::command(repository, words).stdin_null().run().context(|| "cannot run git")?;
        if !done.status.success() {
            let said = String::from_utf8_lossy(&done.stderr);
            let repository = repository.display();
            return Err(Error::setup(format!("cannot check out {commit} of {repository}: {}", said.trim())));
        }
        for entry in git::entries(&git::output(path, &["ls-files", "--stage", "-z"])?) {
            let Some((mode, commit, name)) = index_entry(entry.as_bytes()) else { continue };
            if mode != "160000" {
                self.files.push(path.strip_prefix(&self.path).unwrap_or(path).join(name));
                continue;
            }
            // From the user's own copy, so nothing is fetched. One that the user lacks stays empty here too.
            if repository.join(name).join(".git").exists() {
                self.add(&repository.join(name), &path.join(name), commit)?;
            }
        }
        Ok(())
    }
}

impl Drop for PushedCheckout {
    fn drop(&mut self) {
        // A `target` that the project commits is not Cargo's.
        if self.builds.0.join("CACHEDIR.TAG").exists() {
            let _ = fs::rename(&self.builds.0, &self.builds.1);
        }
        if let Err(error) = clear(&self.folder) {
            crate::hook::run::say(&error.message());
        }
    }
}

fn folder_for(host: &Host, top: &Path) -> Result<PathBuf> {
    let cache = host.cache().ok_or_else(|| {
        Error::setup("there is no home in which to check the commit out").help("set XDG_CACHE_HOME")
    })?;
    let repository = git::path(top, &["rev-parse", "--git-common-dir"])?;
    let name = Digest::default().text(&repository.to_string_lossy()).finish();
    Ok(resolve(&cache).join(format!("push-{name}")))
}

fn clear(folder: &Path) -> Result<()> {
    let remove = |name: &str| {
        let path = folder.join(name);
        remove_tree(&path).context(|| format!("cannot remove {}", path.display()))
    };
    // Git gives up at a read-only folder, so it is left only its own record to remove.
    remove(CHECKOUT)?;
    let added = fs::read(folder.join(ADDED)).unwrap_or_default();
    for pair in Vec::from_iter(git::entries(&added)).chunks_exact(2).rev() {
        let (repository, path) = (Path::new(pair[0]), Path::new(pair[1]));
        // Git finds the record by the path, whose parents must be there.
        let _ = fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| remove_tree(path));
        let words = ["worktree", "remove", "--force", "--force"].map(OsStr::new).into_iter().chain([pair[1]]);
        // In a group of its own, a Ctrl-C does not reach it.
        let git = git::command(repository, words).before_spawn(|git| {
            std::os::unix::process::CommandExt::process_group(git, 0);
            Ok(())
        });
        let _ = git.stdin_null().run();
    }
    [CHECKOUT, TOOLS, ADDED].into_iter().try_for_each(remove)
}

fn wait_for_lock(path: &Path) -> Result<File> {
    let file = File::create(path).context(|| format!("cannot use {}", path.display()))?;
    let is_taken = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    if is_taken() {
        crate::hook::run::say("waiting for another push of this repository");
        signals::wait_until(|| !is_taken())?;
    }
    file.try_lock().context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

/// The mode, object and path in `MODE OBJECT STAGE\tPATH`.
fn index_entry(entry: &[u8]) -> Option<(&str, &str, &OsStr)> {
    let tab = memchr::memchr(b'\t', entry)?;
    let mut words = str::from_utf8(&entry[..tab]).ok()?.split(' ');
    Some((words.next()?, words.next()?, OsStr::from_bytes(&entry[tab + 1..])))
}
