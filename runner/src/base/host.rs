//! The caller's environment, directory and homes, and the search for a program on a PATH.
//!
//! A command reads one [`Host`] at its start and passes it down. Code that asks the `Host` instead of `std::env` can be
//! given a made-up caller in a test.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::error::{Context, Result};
use super::paths::resolve;

pub type Environment = BTreeMap<OsString, OsString>;

/// Each XDG variable, with the folder of the home that is used when the variable is unset.
pub const XDG_FOLDERS: [(&str, &str); 3] =
    [("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share"), ("XDG_CACHE_HOME", ".cache")];

/// What tripline was started with.
#[derive(Debug, Clone, Default)]
pub struct Host {
    pub env: Environment,
    pub cwd: PathBuf,
    /// `$HOME`, and the account database's home if that differs, since a test can find both. Symlinks are resolved.
    pub homes: Vec<PathBuf>,
    /// The running program.
    pub exe: PathBuf,
    /// The work tree in which the developer works, if the tests run in a checkout that tripline has made.
    pub developers_tree: Option<PathBuf>,
}

impl Host {
    pub fn read() -> Result<Self> {
        let env: Environment = std::env::vars_os().collect();
        let named_home = env.get(OsStr::new("HOME")).map(PathBuf::from);
        let mut homes = Vec::new();
        for home in [named_home, account_home()].into_iter().flatten() {
            if home.is_absolute() {
                homes.push(resolve(&home));
            }
        }
        homes.dedup();
        Ok(Self {
            env,
            cwd: std::env::current_dir().context(|| "cannot read the current directory")?,
            homes,
            exe: std::env::current_exe().context(|| "cannot find tripline's own program")?,
            developers_tree: None,
        })
    }

    /// A variable's value, unless it is unset or empty.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn home(&self) -> Option<&Path> {
        self.homes.first().map(PathBuf::as_path)
    }

    /// The folder for what tripline keeps between runs. It need not exist.
    pub fn cache(&self) -> Option<PathBuf> {
        let caches = match self.var("XDG_CACHE_HOME").map(PathBuf::from) {
            Some(named) if named.is_absolute() => named,
            _ => self.home()?.join(".cache"),
        };
        Some(caches.join("tripline"))
    }

    /// Where a tool keeps what is usually at this path in the home: an XDG variable may have moved it.
    pub fn in_home(&self, usual: impl AsRef<Path>) -> Option<PathBuf> {
        for (variable, folder) in XDG_FOLDERS {
            if let Some(moved) = self.var(variable)
                && let Ok(rest) = usual.as_ref().strip_prefix(folder)
            {
                return Some(Path::new(moved).join(rest));
            }
        }
        Some(self.home()?.join(usual))
    }

    /// The program that `name` means on the caller's PATH.
    pub fn which(&self, name: impl AsRef<OsStr>) -> Option<PathBuf> {
        which(name.as_ref(), self.var("PATH"), &self.cwd)
    }

    /// A path as the registry spells it: `~` is the real home, and a relative path lies under `root`.
    pub fn expand(&self, path: &str, root: &Path) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => root.join(path),
        }
    }
}

fn account_home() -> Option<PathBuf> {
    let user = nix::unistd::User::from_uid(nix::unistd::Uid::effective()).ok()??;
    Some(user.dir)
}

/// Finds a program as a shell in `cwd` would.
pub fn which(name: &OsStr, search_path: Option<&OsStr>, cwd: &Path) -> Option<PathBuf> {
    candidates(name, search_path, cwd).find(|path| is_executable(path))
}

/// Where [`which`] looks, in order.
pub fn candidates<'a>(
    name: &'a OsStr,
    search_path: Option<&'a OsStr>,
    cwd: &'a Path,
) -> impl Iterator<Item = PathBuf> {
    // A name with a slash is not searched for. An empty PATH has one entry, which stands for `cwd`.
    let is_a_path = name.as_encoded_bytes().contains(&b'/');
    let search_path =
        if is_a_path { OsStr::new("") } else { search_path.unwrap_or(OsStr::new("/usr/bin:/bin")) };
    std::env::split_paths(search_path).map(move |directory| cwd.join(directory).join(name))
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
