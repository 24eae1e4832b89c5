//! A linked work tree that holds one commit while it is tested.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::digest::Digest;
use crate::base::error::{Context, Error, Result};
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::stored::create_ignored_folder;

/// Its path is the same at every push: Cargo's builds stay valid, and the next push clears up after a killed one.
pub struct PushedCheckout {
    pub path: PathBuf,
    /// Each repository with its work tree here, submodules after what holds them.
    added: Vec<(PathBuf, PathBuf)>,
    /// Cargo's `target` in the checkout, and where it waits between pushes.
    builds: (PathBuf, PathBuf),
    _lock: File,
}

impl PushedCheckout {
    /// `registry` is relative to `top`.
    pub fn create(host: &Host, top: &Path, commit: &str, registry: &Path) -> Result<Self> {
        let cache = host.cache().ok_or_else(|| {
            Error::setup("there is no home in which to check the commit out").help("set XDG_CACHE_HOME")
        })?;
        create_ignored_folder(&cache)?;
        let repository = git::path(top, &["rev-parse", "--git-common-dir"])?;
        let name = Digest::default().text(&repository.to_string_lossy()).finish();
        let folder = resolve(&cache).join(format!("push-{name}"));
        let lock = fs::create_dir_all(&folder).and_then(|()| lock(&folder.join("lock")));
        let lock = lock.context(|| format!("cannot use {}", folder.display()))?;

        let path = folder.join("checkout");
        if path.exists() {
            fs::remove_dir_all(&path).context(|| format!("cannot remove the old {}", path.display()))?;
        }
        let builds = (path.join(registry).with_file_name("target"), folder.join("target"));
        let mut checkout = Self { path: path.clone(), added: Vec::new(), builds, _lock: lock };
        checkout.add(top, &path, commit)?;
        // There is none at the first push, nor in a project without Cargo.
        let _ = fs::rename(&checkout.builds.1, &checkout.builds.0);
        Ok(checkout)
    }

    fn add(&mut self, repository: &Path, path: &Path, commit: &str) -> Result<()> {
        // The user's post-checkout hook is meant for the user's work trees.
        let words = [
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
        self.added.push((repository.to_owned(), path.to_owned()));
        if !done.status.success() {
            let said = String::from_utf8_lossy(&done.stderr);
            let repository = repository.display();
            return Err(Error::setup(format!("cannot check out {commit} of {repository}: {}", said.trim())));
        }
        for entry in git::entries(&git::output(path, &["ls-files", "--stage", "-z"])?) {
            let Some((commit, name)) = submodule(entry.as_bytes()) else { continue };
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
        for (repository, path) in self.added.iter().rev() {
            let words =
                ["worktree", "remove", "--force"].map(OsStr::new).into_iter().chain([path.as_os_str()]);
            let _ = git::command(repository, words).stdin_null().run();
        }
    }
}

fn lock(path: &Path) -> std::io::Result<File> {
    let file = File::create(path)?;
    if file.try_lock().is_err() {
        super::run::say("waiting for another push of this repository");
        file.lock()?;
    }
    Ok(file)
}

/// The commit and path in `160000 COMMIT STAGE\tPATH`.
fn submodule(entry: &[u8]) -> Option<(&str, &OsStr)> {
    let rest = entry.strip_prefix(b"160000 ")?;
    let commit = str::from_utf8(&rest[..memchr::memchr(b' ', rest)?]).ok()?;
    Some((commit, OsStr::from_bytes(&rest[memchr::memchr(b'\t', rest)? + 1..])))
}
