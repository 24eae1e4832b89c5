//! Builds a test's environment. In rising rank: kept, the sandbox's own, the kind's, and the registry's.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::base::error::{Context, Result};
use crate::base::host::{Environment, Host};
use crate::base::paths::{entries_of, resolve};
use crate::config::{Family, Gate, Registry};
use crate::model::variables::{self, NameSet};
use crate::sessions::labs;

/// Where toolchains look when their variable is unset. Under an empty HOME they would find nothing.
pub const TOOLCHAIN_HOMES: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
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

/// What every test gets of the caller's variables, with the toolchains' homes and the fixed values.
pub fn kept(host: &Host) -> Environment {
    let kept = host.env.iter().filter(|(name, _)| variables::is_kept(name));
    let mut env: Environment = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    for (name, path) in toolchain_homes(host) {
        env.entry(name.into()).or_insert(path.into());
    }
    if !has_own_cargo_home(host) {
        env.remove(OsStr::new("CARGO_HOME"));
    }
    env.extend(variables::FIXED.iter().map(|(name, value)| (name.into(), value.into())));
    env
}

/// Under `cargo xtask` it is rustup that has set the variable, to its usual value.
fn has_own_cargo_home(host: &Host) -> bool {
    let is_usual =
        |path: &OsStr| host.in_home(".cargo").is_some_and(|it| resolve(&it) == resolve(path.as_ref()));
    host.var("CARGO_HOME").is_some_and(|path| host.var("RUST_RECURSION_COUNT").is_none() || !is_usual(path))
}

fn toolchain_homes(host: &Host) -> Vec<(&'static str, PathBuf)> {
    let located = TOOLCHAIN_HOMES.iter().filter_map(|(name, path)| Some((*name, host.in_home(path)?)));
    let mut homes: Vec<_> = located.collect();
    homes.retain(|(name, path)| path.exists() && (*name != "GOMODCACHE" || host.var("GOPATH").is_none()));
    homes
}

/// One for each version of Python that `pip install --user` has served.
pub(super) fn user_libraries(home: &Path) -> impl Iterator<Item = PathBuf> {
    let is_pythons =
        |folder: &PathBuf| folder.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"python"));
    entries_of(&home.join(".local/lib")).filter(is_pythons)
}

/// The caller's variables that the family asks for. A glob never undoes what the sandbox sets; a full name does.
pub fn passed(host: &Host, family: &Family) -> Result<Environment> {
    let globs =
        NameSet::new(&family.env.pass).context(|| format!("family `{}`: bad `env.pass`", family.name))?;
    let gated = family.requires.iter().filter_map(|gate| match gate {
        Gate::Variable { name, .. } => Some(name),
        _ => None,
    });
    let named: Vec<&String> = family.env.pass.iter().chain(gated).collect();
    let wanted =
        |name: &OsStr| named.iter().any(|it| name == it.as_str()) || (globs.contains(name) && !is_set(name));
    let passed = host.env.iter().filter(|(name, _)| wanted(name));
    let homes = if family.env.pass.is_empty() { Vec::new() } else { homes_on_request(host) };
    let homes = homes.into_iter().filter(|(name, _)| family.env.pass.iter().any(|it| it == name));
    let homes = homes.map(|(name, path)| (name.into(), path.into()));
    Ok(homes.chain(passed.map(|(name, value)| (name.clone(), value.clone()))).collect())
}

/// Folders of the real home that a family gets by naming their variable in `env.pass`, even if the caller has not set it.
pub fn homes_on_request(host: &Host) -> Vec<(&'static str, PathBuf)> {
    let mut homes = Vec::new();
    if let Some(cargo_home) = host.in_home(".cargo").filter(|folder| folder.exists()) {
        homes.push(("CARGO_HOME", cargo_home));
    }
    if let Some(home) = host.home().filter(|home| user_libraries(home).next().is_some()) {
        homes.push(("PYTHONUSERBASE", home.join(".local")));
    }
    let given = kept(host);
    homes.retain(|(name, _)| !given.contains_key(OsStr::new(name)));
    homes
}

/// Whether the sandbox gives this variable a value of its own.
pub fn is_set(name: &OsStr) -> bool {
    let fixed = variables::FIXED.iter().map(|(name, _)| *name).chain(OF_LABS);
    own_names().chain(fixed).any(|own| name == own)
}

/// What a family with `labs` gets beside the variables of a pane.
pub const OF_LABS: [&str; 2] = [labs::NAME_VARIABLE, labs::TOOLS_VARIABLE];
const OF_JOB: [&str; 3] = ["TRIPLINE_SANDBOX", "TRIPLINE", "PWD"];

/// The names of [`of_job`].
pub fn own_names() -> impl Iterator<Item = &'static str> {
    variables::DIRECTORIES.iter().map(|(name, _)| *name).chain(OF_JOB)
}

/// The variables that lead into one sandbox, to tripline's `program`, and to the job's directory.
pub fn of_job(sandbox: &Path, program: &Path, cwd: &Path) -> Vec<(OsString, OsString)> {
    let folders = variables::DIRECTORIES.iter().map(|(_, folder)| sandbox.join(folder));
    let paths = folders.chain([sandbox, program, cwd].map(Path::to_owned));
    own_names().zip(paths).map(|(name, path)| (name.into(), path.into())).collect()
}

/// The variables whose values no report may show: those that a family asks for, and a kept address that holds a
/// password, as a proxy's may.
pub fn confidential(host: &Host, registry: &Registry) -> Environment {
    let has_login =
        |value: &OsString| value.to_str().is_some_and(|it| it.contains("://") && it.contains('@'));
    let mut env = host.env.clone();
    env.retain(|name, value| has_login(value) && variables::is_kept(name));
    env.extend(registry.families.iter().flat_map(|family| passed(host, family).unwrap_or_default()));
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
        assert_eq!(env.keys().collect::<Vec<_>>(), ["ASDF_RUBY_VERSION", "LANG", "PATH", "SHELL", "TERM"]);
        assert_eq!(env[OsStr::new("SHELL")], "/bin/sh");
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
        let env = passed(&host(&["APP", "HOME", "TERM", "XDG_CONFIG_HOME"]), &family).unwrap();
        assert_eq!(env.keys().collect::<Vec<_>>(), ["APP", "TERM"]);
    }
}
