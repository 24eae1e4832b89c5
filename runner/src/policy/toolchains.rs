//! The user's toolchains, and what a sandbox's HOME shows of each so that it works offline.
//!
//! A variable such as `PYENV_ROOT` would be simpler, but it would also reach a test that makes a HOME of its own and
//! empties it. So the toolchain finds its usual folder in the sandbox's HOME instead. That folder is made anew. Only
//! whole installations in it are links, so `rm -rf ~/.pyenv/versions/*` removes nothing but links, and files are copies.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use super::HomeEntry;
use crate::base::bounded::read_whole;
use crate::base::host::{Environment, Host, is_executable};
use crate::base::paths::{entries_of, resolve};

/// A larger file is left out.
const LARGEST_COPY: u64 = 1 << 20;
const GO_SETTINGS: &str =
    if cfg!(target_os = "macos") { "Library/Application Support/go/env" } else { ".config/go/env" };
/// The Go settings that name a folder to write in.
const GO_FOLDER_SETTINGS: [&str; 5] = ["GOPATH", "GOMODCACHE", "GOCACHE", "GOBIN", "GOTMPDIR"];

pub struct ToolchainHome {
    /// The variable that moves the folder.
    pub variable: &'static str,
    /// The folder's usual place in a home.
    pub usual: &'static str,
    /// The paths in the folder that a sandbox shows. A `*` stands for each entry of a folder, and a file on the way
    /// is shown too.
    shown: &'static [&'static str],
    /// The starts of the paths in the folder that the toolchain refreshes unasked. An empty one is the whole folder.
    caches: &'static [&'static str],
}

const fn toolchain(
    variable: &'static str,
    usual: &'static str,
    shown: &'static [&'static str],
    caches: &'static [&'static str],
) -> ToolchainHome {
    ToolchainHome { variable, usual, shown, caches }
}

const PYENV_OR_RBENV: &[&str] = &["version", "versions/*", "plugins/*", "bin", "libexec"];
const PLAYWRIGHT: &str =
    if cfg!(target_os = "macos") { "Library/Caches/ms-playwright" } else { ".cache/ms-playwright" };

#[rustfmt::skip]
pub const TOOLCHAINS: &[ToolchainHome] = &[
    // rustup gets its variable, as Cargo knows a toolchain by its path and would build everything again in each HOME.
    toolchain("RUSTUP_HOME", ".rustup", &[], &["tmp", "downloads", "update-hashes", "state.toml"]),
    toolchain("CARGO_HOME", ".cargo", &["registry/*/*", "git/*/*"], &[".package-cache", ".global-cache", "registry", "git"]),
    toolchain("PYENV_ROOT", ".pyenv", PYENV_OR_RBENV, &["shims", "cache"]),
    toolchain("RBENV_ROOT", ".rbenv", PYENV_OR_RBENV, &["shims", "cache"]),
    // nvm takes no link for a version.
    toolchain(
        "NVM_DIR",
        ".nvm",
        &["nvm.sh", "nvm-exec", "alias/*/*", "versions/*/*/bin", "versions/*/*/lib", "versions/*/*/include"],
        &[".cache"],
    ),
    toolchain(
        "VOLTA_HOME",
        ".volta",
        &["layout.v3", "layout.v4", "hooks.json", "bin", "tools/image/*/*", "tools/inventory/*", "tools/shared",
             "tools/user/*/*"],
        &["tmp", "log", "volta.lock"],
    ),
    toolchain("ASDF_DATA_DIR", ".asdf", &["asdf.sh", "installs/*/*", "plugins/*", "shims", "bin", "lib"], &["tmp"]),
    toolchain("MISE_DATA_DIR", ".local/share/mise", &["installs/*/*", "plugins/*", "shims", "migrations/*"], &["migrations"]),
    toolchain("MISE_CONFIG_DIR", ".config/mise", &["config.toml", "mise.toml", "settings.toml", "conf.d/*"], &[]),
    toolchain("GOMODCACHE", "go/pkg/mod", &["*"], &["cache"]),
    toolchain("COREPACK_HOME", ".cache/node/corepack", &["*/*"], &[""]),
    toolchain("PLAYWRIGHT_BROWSERS_PATH", PLAYWRIGHT, &["*"], &[""]),
];

impl ToolchainHome {
    /// The caller's own folder, which need not exist.
    fn real_folder(&self, host: &Host) -> Option<PathBuf> {
        if let Some(moved) = host.var(self.variable).map(Path::new).filter(|folder| folder.is_absolute()) {
            return Some(moved.to_owned());
        }
        if self.variable == "GOMODCACHE"
            && let Some(moved) = moved_go_modules(host)
        {
            return Some(moved);
        }
        host.in_home(self.usual)
    }

    /// The folder outside the sandbox to which the variable leads a test with this environment, if there is one.
    fn named_folder<'a>(&self, env: &'a Environment) -> Option<&'a Path> {
        let folder = Path::new(env.get(OsStr::new(self.variable))?);
        let is_in_sandbox = env.get(OsStr::new("HOME")).is_some_and(|home| folder.starts_with(home));
        if is_in_sandbox { None } else { Some(folder) }
    }

    /// The real folder, and the entries that show it, by their paths in HOME. A toolchain whose own variable leads
    /// elsewhere needs none.
    pub(super) fn entries(
        &self,
        host: &Host,
        env: &Environment,
    ) -> Option<(PathBuf, Vec<(PathBuf, HomeEntry)>)> {
        if self.named_folder(env).is_some() {
            return None;
        }
        let real = self.real_folder(host).filter(|folder| folder.is_dir())?;
        let mut entries = Vec::new();
        for path in self.shown.iter().flat_map(|pattern| matches_of(pattern, &real)) {
            let in_home = Path::new(self.usual).join(path.strip_prefix(&real).ok()?);
            if path.is_dir() {
                entries.push((in_home, HomeEntry::Link { target: path.into(), is_shared: false }));
            } else if let Some(content) = small_file(&path) {
                entries.push((in_home, HomeEntry::File { content, is_program: is_executable(&path) }));
            }
        }
        if entries.is_empty() { None } else { Some((real, entries)) }
    }
}

/// The toolchains' caches as a test with this environment reaches them, with symlinks resolved.
pub(super) fn caches(host: &Host, env: &Environment) -> Vec<PathBuf> {
    let mut caches = Vec::new();
    for toolchain in TOOLCHAINS {
        let folder = toolchain.named_folder(env).map(Path::to_owned).or_else(|| toolchain.real_folder(host));
        if let Some(folder) = folder.and_then(|folder| folder.canonicalize().ok()) {
            caches.extend(toolchain.caches.iter().map(|name| resolve(&folder.join(name))));
        }
    }
    caches
}

/// A copy of what `go env -w` has set, by its path in HOME, without the settings that would lead out of the sandbox.
pub(super) fn go_settings(host: &Host) -> Option<(PathBuf, HomeEntry)> {
    let mut copy = String::new();
    for line in read_go_settings(host)?.lines() {
        if !line.split_once('=').is_some_and(|(name, _)| GO_FOLDER_SETTINGS.contains(&name)) {
            copy.extend([line, "\n"]);
        }
    }
    Some((GO_SETTINGS.into(), HomeEntry::text(copy)))
}

fn read_go_settings(host: &Host) -> Option<String> {
    let file = host.var("GOENV").map(PathBuf::from).or_else(|| host.in_home(GO_SETTINGS))?;
    String::from_utf8(small_file(&file)?).ok()
}

/// Where GOPATH or `go env -w` has put the module cache.
fn moved_go_modules(host: &Host) -> Option<PathBuf> {
    let settings = read_go_settings(host).unwrap_or_default();
    let setting = |name: &str| settings.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    if let Some(folder) = setting("GOMODCACHE") {
        return Some(folder.into());
    }
    let go_path = host.var("GOPATH").or(setting("GOPATH").map(OsStr::new))?;
    Some(std::env::split_paths(go_path).next()?.join("pkg/mod"))
}

/// The paths that a pattern of [`ToolchainHome::shown`] stands for. They need not exist.
fn matches_of(pattern: &str, folder: &Path) -> Vec<PathBuf> {
    let (name, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
    let entries = if name == "*" { entries_of(folder).collect() } else { vec![folder.join(name)] };
    let mut paths = Vec::new();
    for entry in entries {
        if rest.is_empty() || entry.is_file() {
            paths.push(entry);
        } else {
            paths.extend(matches_of(rest, &entry));
        }
    }
    paths
}

fn small_file(path: &Path) -> Option<Vec<u8>> {
    // Opening a named pipe would wait for ever.
    if !path.is_file() {
        return None;
    }
    read_whole(File::open(path).ok()?, LARGEST_COPY).ok()?
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_toolchain() {
        let page = include_str!("../../../docs/reference/built-in-lists.md");
        for toolchain in super::TOOLCHAINS {
            assert!(page.contains(&format!("`{}`", toolchain.variable)), "{}", toolchain.variable);
            assert!(page.contains(&format!("`{}`", toolchain.usual)), "{}", toolchain.usual);
        }
    }
}
