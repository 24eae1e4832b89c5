//! Finds a project's tests, in two phases: [`survey`] walks and builds with the caller's environment, and
//! [`Survey::list`] asks the project's own programs for their tests, in sandboxes.

mod bats;
mod cargo;
mod directories;
mod files;
mod membership;
mod options;
mod pytest;
mod scripts;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use cargo::metadata as cargo_metadata;
pub use directories::presumed as presumed_build_directories;
pub use options::{BuildOptions, RunIgnored};

use crate::base::error::{Error, Result};
use crate::base::host::{
    Host, {self},
};
use crate::config::{Family, Kind, Registry};
use crate::model::{FamilyId, Invocation, Lister, Listing, TestCase};

pub struct Survey<'a> {
    found: Discovered,
    bats: Vec<bats::Bats<'a>>,
    pytest: pytest::Pytest<'a>,
    cargo: cargo::Cargo<'a>,
    build_directories: Vec<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Discovered {
    /// The tests of the wanted families, family by family in the registry's order.
    pub cases: Vec<TestCase>,
    /// Tests in no family and globs that match nothing. Complete only when every family is wanted.
    pub gaps: Vec<String>,
}

/// Walks the files of every family, and builds the Cargo tests of the wanted ones.
pub fn survey<'a>(
    registry: &'a Registry,
    host: &Host,
    wanted: &[FamilyId],
    options: &BuildOptions,
) -> Result<Survey<'a>> {
    let mut files = files::find(registry)?;
    let (mut cases, mut bats) = (Vec::new(), Vec::new());
    for (id, family) in registry.families.iter().enumerate().filter(|(id, _)| wanted.contains(id)) {
        match family.kind {
            Kind::Script => {
                cases.extend(scripts::cases(registry, id, std::mem::take(&mut files.by_family[id])))
            }
            Kind::Command => cases.push(scripts::command_case(registry, id)),
            Kind::Bats => {
                let files = std::mem::take(&mut files.by_family[id]);
                bats.push(bats::Bats::new(registry, host, id, files, options.gated_out.contains(&id))?);
            }
            Kind::Cargo | Kind::Pytest => {}
        }
    }
    let pytest = pytest::Pytest::new(registry, host, wanted, &options.gated_out, &files.by_family)?;
    let cargo = cargo::Cargo::build(registry, host, wanted, options)?;
    let mut build_directories = directories::presumed(&registry.root, host, options);
    build_directories.extend(cargo.directories.iter().cloned());
    build_directories.sort_unstable();
    build_directories.dedup();
    Ok(Survey { found: Discovered { cases, gaps: files.gaps }, bats, pytest, cargo, build_directories })
}

/// The tests of the script families alone, which need no build and no listing.
pub fn scripts(registry: &Registry) -> Result<Vec<TestCase>> {
    let by_family = files::find(registry)?.by_family.into_iter().enumerate();
    let of_scripts = by_family.filter(|(id, _)| registry.families[*id].kind == Kind::Script);
    Ok(of_scripts.flat_map(|(id, files)| scripts::cases(registry, id, files)).collect())
}

impl Survey<'_> {
    /// Cargo's target and build directories, which tests may write. They need not exist.
    pub fn build_directories(&self) -> Vec<PathBuf> {
        self.build_directories.clone()
    }

    pub fn list(self, lister: &mut dyn Lister) -> Result<Discovered> {
        let mut found = self.found;
        self.cargo.list(lister, &mut found)?;
        self.pytest.list(lister, &mut found)?;
        for family in self.bats {
            found.cases.extend(family.list(lister)?);
        }
        if !found.cases.is_sorted_by_key(|case| case.family) {
            found.cases.sort_by_key(|case| case.family);
        }
        Ok(found)
    }
}

/// Starts no worker for nothing.
fn list_all(lister: &mut dyn Lister, commands: Vec<(FamilyId, Invocation)>) -> Result<Vec<Listing>> {
    if commands.is_empty() { Ok(Vec::new()) } else { lister.list(commands) }
}

/// Whether a test gets more than a list command does, so that a file that cannot be listed may still run.
fn is_prepared(family: &Family) -> bool {
    family.setup.is_some() || !family.labs.is_empty()
}

/// How a list command ended, and the end of its output.
fn what_it_said(listing: &Listing) -> String {
    const MOST_BYTES: usize = 16 << 10;
    let stdout = String::from_utf8_lossy(&listing.stdout[listing.stdout.len().saturating_sub(MOST_BYTES)..]);
    format!("{}\n{stdout}{}", listing.exit, listing.stderr).trim_end().to_owned()
}

fn require_program(registry: &Registry, host: &Host, id: FamilyId, program: &OsStr) -> Result<()> {
    let family = &registry.families[id];
    let search_path = family.env.set.get("PATH").map(OsStr::new).or(host.var("PATH"));
    if host::which(program, search_path, &registry.root).is_some() {
        return Ok(());
    }
    let (at, program) = (registry.at(family.line), program.display());
    Err(Error::setup(format!("{at}: family `{}` needs `{program}`, which is not installed", family.name))
        .help(format!(
            "install it, name another with `command`, or skip the family with requires = [\"{program}\"]"
        )))
}

type Variables = Arc<Vec<(OsString, OsString)>>;

fn invocation(words: impl IntoIterator<Item = OsString>, cwd: &Path, env: &Variables) -> Invocation {
    let mut words = words.into_iter();
    let program = words.next().unwrap_or_default();
    Invocation { program, args: words.collect(), cwd: cwd.into(), env: Arc::clone(env), by_shebang: false }
}
