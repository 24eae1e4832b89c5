//! Which of the caller's variables a test gets, and the defaults that stand in for those that it lacks.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::sandbox::is_set_by_sandbox;
use crate::base::host::{Environment, Host};
use crate::base::paths::{entries_of, resolve};
use crate::config::{Family, Registry};
use crate::model::variables::{self, NameSet};

/// Where toolchains look when their variable is unset. Under an empty HOME they would find nothing.
pub const TOOLCHAIN_HOMES: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
    ("CARGO_HOME", ".cargo"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("MISE_CONFIG_DIR", ".config/mise"),
    ("GOMODCACHE", "go/pkg/mod"),
    ("GOENV", ".config/go/env"),
];

/// The caller's variables that are on the built-in list.
pub(super) fn kept(host: &Host) -> Environment {
    let mut env = host.env.clone();
    env.retain(|name, _| variables::is_kept(name));
    if !has_chosen_cargo_home(host) {
        env.remove(OsStr::new("CARGO_HOME"));
    }
    env
}

/// Whether the user has set CARGO_HOME. Under `cargo xtask`, rustup sets it to `~/.cargo`, which is no choice of the
/// user's.
fn has_chosen_cargo_home(host: &Host) -> bool {
    let Some(cargo_home) = host.var("CARGO_HOME") else { return false };
    let is_under_rustup = host.var("RUST_RECURSION_COUNT").is_some();
    let is_usual =
        host.in_home(".cargo").is_some_and(|usual| resolve(&usual) == resolve(cargo_home.as_ref()));
    !(is_under_rustup && is_usual)
}

/// What tripline gives every test: the same terminal and locale, and the way to the user's toolchains.
pub(super) fn defaults(host: &Host) -> Environment {
    let mut env = Environment::new();
    for (name, usual) in TOOLCHAIN_HOMES {
        // The sandbox's HOME shows what Cargo needs, and Go keeps its modules under GOPATH.
        let is_needless = *name == "CARGO_HOME" || (*name == "GOMODCACHE" && host.var("GOPATH").is_some());
        if !is_needless && let Some(folder) = host.in_home(usual).filter(|folder| folder.exists()) {
            env.insert(name.into(), folder.into());
        }
    }
    env.extend(variables::FIXED.iter().map(|(name, value)| (name.into(), value.into())));
    env
}

/// The folders of the real home that a family gets by naming their variable in `env.pass`, where the caller has not
/// set that variable.
pub fn homes_on_request(host: &Host) -> Vec<(&'static str, PathBuf)> {
    let mut homes = Vec::new();
    if let Some(cargo_home) = host.in_home(".cargo").filter(|folder| folder.exists()) {
        homes.push(("CARGO_HOME", cargo_home));
    }
    if let Some(home) = host.home().filter(|home| user_libraries(home).next().is_some()) {
        homes.push(("PYTHONUSERBASE", home.join(".local")));
    }
    homes.retain(|(name, _)| !host.env.contains_key(OsStr::new(name)));
    homes
}

/// The folders that `pip install --user` has made, one for each version of Python.
pub fn user_libraries(home: &Path) -> impl Iterator<Item = PathBuf> {
    entries_of(&home.join(".local/lib")).filter(|folder| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
    })
}

/// The caller's variables that the family's `env.pass` asks for.
///
/// A glob never undoes what the sandbox sets, so `"*"` does not bring the real HOME back. A full name does.
pub(super) fn passed(host: &Host, family: &Family) -> Environment {
    let mut env = Environment::new();
    if family.env.pass.is_empty() {
        return env;
    }
    // The globs were checked as the registry and the command line were read.
    let globs = NameSet::new(&family.env.pass).unwrap_or_default();
    let is_named = |name: &OsStr| family.env.pass.iter().any(|written| name == written.as_str());
    for (name, folder) in homes_on_request(host) {
        if is_named(name.as_ref()) {
            env.insert(name.into(), folder.into());
        }
    }
    for (name, value) in &host.env {
        if is_named(name) || (globs.contains(name) && !is_set_by_sandbox(name)) {
            env.insert(name.clone(), value.clone());
        }
    }
    env
}

/// The variables whose values no report may show: those that a family's `env.pass` asks for, and any kept variable
/// whose value is a URL with a login, such as `HTTP_PROXY`.
pub fn confidential(host: &Host, registry: &Registry) -> Environment {
    let has_login =
        |value: &OsString| value.to_str().is_some_and(|text| text.contains("://") && text.contains('@'));
    let mut env = kept(host);
    env.retain(|_, value| has_login(value));
    for family in &registry.families {
        env.extend(passed(host, family));
    }
    env
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(names: &[&str]) -> Host {
        Host { env: names.iter().map(|name| (name.into(), "x".into())).collect(), ..Host::default() }
    }

    #[test]
    fn only_listed_names_are_kept() {
        let env = kept(&host(&["PATH", "HERDR_SESSION", "TMUX", "GIT_DIR", "ASDF_RUBY_VERSION", "SHELL"]));
        assert_eq!(env.keys().collect::<Vec<_>>(), ["ASDF_RUBY_VERSION", "PATH"]);
    }

    #[test]
    fn keeps_only_a_cargo_home_that_the_caller_chose() {
        for (value, is_under_rustup, expected) in
            [("/h/.cargo", true, false), ("/h/.cargo", false, true), ("/c", true, true)]
        {
            let mut host = Host {
                homes: vec!["/h".into()],
                ..host(&["RUST_RECURSION_COUNT"][..is_under_rustup.into()])
            };
            host.env.insert("CARGO_HOME".into(), value.into());
            assert_eq!(kept(&host).contains_key(OsStr::new("CARGO_HOME")), expected, "{value}");
        }
    }

    #[test]
    fn the_manual_names_every_variable() {
        let manual = std::fs::read_to_string(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../docs/reference/built-in-lists.md"
        ))
        .unwrap();
        let set = variables::DIRECTORIES.iter().chain(variables::FIXED).chain(TOOLCHAIN_HOMES);
        for name in variables::KEPT.iter().chain(set.map(|(name, _)| name)) {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }

    #[test]
    fn a_glob_does_not_bring_the_real_home_back() {
        let mut family = crate::config::samples::family("unit");
        family.env.pass = vec!["*".into(), "TERM".into()];
        let env = passed(&host(&["APP", "HOME", "TERM", "XDG_CONFIG_HOME"]), &family);
        assert_eq!(env.keys().collect::<Vec<_>>(), ["APP", "TERM"]);
    }
}
