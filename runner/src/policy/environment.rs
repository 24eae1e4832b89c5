//! Builds a test's environment. In rising rank: kept, the sandbox's own, the kind's, and the registry's.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::base::error::{Context, Result};
use crate::base::host::{Environment, Host};
use crate::config::{Family, Gate, Registry};
use crate::model::variables::{self, NameSet};
use crate::sessions::labs;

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

/// What every test gets of the caller's variables, with the toolchains' homes and the fixed values.
pub fn kept(host: &Host) -> Environment {
    let kept = host.env.iter().filter(|(name, _)| variables::is_kept(name));
    let mut env: Environment = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    for (name, path) in toolchain_homes(host) {
        env.entry(name.into()).or_insert(path);
    }
    env.extend(variables::FIXED.iter().map(|(name, value)| (name.into(), value.into())));
    env
}

fn toolchain_homes(host: &Host) -> Vec<(&'static str, OsString)> {
    let Some(home) = host.home() else { return Vec::new() };
    let locate = |path: &str| {
        let moved = |start, variable| Some(Path::new(host.var(variable)?).join(path.strip_prefix(start)?));
        let moved = moved(".local/share/", "XDG_DATA_HOME").or_else(|| moved(".config/", "XDG_CONFIG_HOME"));
        moved.unwrap_or_else(|| home.join(path))
    };
    let mut homes: Vec<_> = TOOLCHAIN_HOMES.iter().map(|(name, path)| (*name, locate(path))).collect();
    homes.retain(|(name, path)| path.exists() && (*name != "GOMODCACHE" || host.var("GOPATH").is_none()));
    // Only where `pip install --user` has put something, since it lets pip write there too.
    let libraries = home.join(".local/lib").read_dir().into_iter().flatten().flatten();
    if libraries.into_iter().any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python")) {
        homes.push(("PYTHONUSERBASE", home.join(".local")));
    }
    homes.into_iter().map(|(name, path)| (name, path.into())).collect()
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
    Ok(passed.map(|(name, value)| (name.clone(), value.clone())).collect())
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
    fn the_manual_names_every_variable() {
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/sandbox.md")).unwrap();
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
