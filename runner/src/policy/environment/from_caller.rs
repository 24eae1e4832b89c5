//! Which of the caller's variables a test gets, and the defaults that stand in for those that it lacks.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::sandbox::is_set_by_sandbox;
use crate::base::host::{Environment, Host, is_executable};
use crate::config::Family;
use crate::model::variables::{self, NameSet};
use crate::policy::{cargo_home, user_site};

/// The caller's variables that are on the built-in list.
pub(super) fn kept(host: &Host) -> Environment {
    let mut env = host.env.clone();
    env.retain(|name, _| variables::is_kept(name));
    if !cargo_home::is_chosen(host) {
        env.remove(OsStr::new("CARGO_HOME"));
    }
    env
}

/// What tripline gives every test: the same terminal and locale, and the way to rustup's toolchains. The other
/// toolchains find what they need in the sandbox's HOME.
pub(super) fn defaults(host: &Host) -> Environment {
    let mut env = Environment::new();
    if let Some(folder) = host.in_home(".rustup").filter(|folder| folder.exists()) {
        env.insert("RUSTUP_HOME".into(), folder.into());
    }
    // mise looks above the project too. It would refuse the real settings there, now that the copy in HOME is its own.
    if host.var("MISE_CONFIG_DIR").or(host.var("MISE_GLOBAL_CONFIG_FILE")).is_none()
        && let Some(folder) = host.in_home(".config/mise").filter(|folder| folder.exists())
    {
        env.insert("MISE_IGNORED_CONFIG_PATHS".into(), folder.into());
    }
    env.extend(variables::FIXED.iter().map(|(name, value)| (name.into(), value.into())));
    if let Some(bash) = callers_bash(host) {
        env.insert("SHELL".into(), bash.into());
    }
    env
}

/// The caller's SHELL, if it is bash. Other shells do not start quietly in an empty HOME: zsh shows a menu that
/// swallows what a test types, and fish starts a job in the background.
fn callers_bash(host: &Host) -> Option<&Path> {
    let shell = Path::new(host.var("SHELL")?);
    if shell.is_absolute() && shell.ends_with("bash") && is_executable(shell) { Some(shell) } else { None }
}

/// The folders of the real home that a family gets by naming their variable in `env.pass`, where the caller has not
/// set that variable.
pub fn homes_on_request(host: &Host) -> Vec<(&'static str, PathBuf)> {
    let mut homes = Vec::new();
    if let Some(cargo_home) = host.in_home(".cargo").filter(|folder| folder.exists()) {
        homes.push(("CARGO_HOME", cargo_home));
    }
    if let Some(base) = host.home().and_then(user_site::base) {
        homes.push(("PYTHONUSERBASE", base));
    }
    homes.retain(|(name, _)| !host.env.contains_key(OsStr::new(name)));
    homes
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
    fn of_the_callers_shells_only_bash_is_kept() {
        for (shell, expected) in [
            ("/bin/bash", "/bin/bash"),
            ("/bin/zsh", "/bin/sh"),
            ("/no/such/bash", "/bin/sh"),
            ("bash", "/bin/sh"),
        ] {
            let host = Host { env: [("SHELL".into(), shell.into())].into(), ..Host::default() };
            assert_eq!(defaults(&host)[OsStr::new("SHELL")], expected);
        }
    }

    #[test]
    fn the_manual_names_every_variable() {
        let manual = std::fs::read_to_string(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../docs/reference/built-in-lists.md"
        ))
        .unwrap();
        let set = variables::DIRECTORIES.iter().chain(variables::FIXED);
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
