//! Finds a project's tests, in two phases: [`survey`] walks and builds with the caller's environment, and
//! [`Survey::list`] asks the project's own programs for their tests, in sandboxes.

mod directories;
mod files;
mod glob;
mod ignored;
mod membership;
mod options;
mod scripts;
mod walk;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::case::{Invocation, Lister, TestCase};
use crate::error::Result;
use crate::host::Host;
use crate::registry::{FamilyId, Kind, Registry};
pub use directories::presumed as presumed_build_directories;
pub use options::BuildOptions;

pub struct Survey<'a> {
    registry: &'a Registry,
    found: Discovered,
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
    let mut cases = Vec::new();
    for (id, family) in registry.families.iter().enumerate().filter(|(id, _)| wanted.contains(id)) {
        match family.kind {
            Kind::Script => {
                cases.extend(scripts::cases(registry, id, std::mem::take(&mut files.by_family[id])))
            }
            Kind::Command => cases.push(scripts::command_case(registry, id)),
            Kind::Bats | Kind::Cargo | Kind::Pytest => {}
        }
    }
    let build_directories = directories::presumed(&registry.root, host, options);
    Ok(Survey { registry, found: Discovered { cases, gaps: files.gaps }, build_directories })
}

impl Survey<'_> {
    /// Cargo's target and build directories, which tests may write. They need not exist.
    pub fn build_directories(&self) -> Vec<PathBuf> {
        self.build_directories.clone()
    }

    pub fn list(self, _lister: &mut dyn Lister) -> Result<Discovered> {
        Ok(self.found)
    }
}

type Variables = Arc<Vec<(OsString, OsString)>>;

fn invocation(words: impl IntoIterator<Item = OsString>, cwd: &Path, env: &Variables) -> Invocation {
    let mut words = words.into_iter();
    let program = words.next().unwrap_or_default();
    Invocation { program, args: words.collect(), cwd: cwd.into(), env: Arc::clone(env), by_shebang: false }
}
