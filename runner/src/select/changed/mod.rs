//! `--changed`: from the files that changed to the tests that they can affect. In doubt it selects more.

mod files;
mod packages;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::files::Changes;
use self::packages::Workspaces;
pub use self::packages::is_rust;
use super::timings::Timings;
use super::{FileGlobs, Part, Reach, TestFiles};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::text::{counted, one_line};
use crate::config::Registry;
use crate::model::FamilyId;

pub fn reach(registry: &Registry, host: &Host, base: Option<&str>) -> Result<Reach> {
    match files::since(&registry.root, base)? {
        Changes::Unknown(why) => Ok(everything(registry, &why)),
        Changes::Files { base, files } => {
            let mut reach = map(registry, host, &files)?;
            let count = counted(files.len(), "file", "files");
            reach.notices.insert(0, (None, format!("{count} changed since {base}")));
            Ok(reach)
        }
    }
}

fn everything(registry: &Registry, why: &str) -> Reach {
    let parts = (0..registry.families.len()).map(|id| (id, Part { whole: true, ..Part::default() }));
    Reach { parts: parts.collect(), notices: vec![(None, format!("every family is selected: {why}"))] }
}

/// `files` are relative to the registry.
fn map(registry: &Registry, host: &Host, files: &[PathBuf]) -> Result<Reach> {
    let is = |file: &Path, own: &Path| own.file_name() == Some(file.as_os_str());
    if let Some(file) = files.iter().find(|file| is(file, &registry.path)) {
        return Ok(everything(registry, &format!("{} changed", file.display())));
    }
    let timings = Timings::path(registry);
    let tests = TestFiles::new(registry)?;
    let ignored = FileGlobs::new(&registry.changed_ignore)?;
    let changed_by = registry.families.iter().map(|family| FileGlobs::new(&family.changed_by));
    let changed_by = changed_by.collect::<Result<Vec<_>>>()?;
    let workspaces = std::cell::LazyCell::new(|| Workspaces::read(registry, host));

    let mut chosen = Chosen::default();
    let mut unmapped = Vec::new();
    for file in files {
        // Git names a submodule, but not the files in it.
        let is_folder = registry.root.join(file).is_dir();
        let mut mapped = false;
        for (id, globs) in changed_by.iter().enumerate() {
            if globs.covers(file) || (is_folder && globs.may_enter(file)) {
                chosen.add(id, Why::ChangedBy, file).whole = true;
                mapped = true;
            }
        }
        for id in if is_folder { tests.below(file) } else { Vec::new() } {
            chosen.add(id, Why::OwnFile, file).whole = true;
        }
        let owners = tests.owners(file);
        for id in &owners {
            chosen.add(*id, Why::OwnFile, file).files.insert(file.clone());
        }
        if (!owners.is_empty() && !is_rust(file)) || ignored.covers(file) || is(file, &timings) {
            continue;
        }
        let effect = match &*workspaces {
            Ok(workspaces) => workspaces.effect_of(file),
            Err(error) => return Ok(everything(registry, &one_line(&error.message()))),
        };
        for (id, packages) in effect.packages {
            chosen.add(id, Why::Package, file).packages.extend(packages.into_iter().map(str::to_owned));
        }
        if !mapped && !effect.explains && owners.is_empty() {
            unmapped.push(file.as_path());
        }
    }
    if unmapped.is_empty() {
        return Ok(chosen.explained(registry));
    }
    let why = format!("nothing maps {}; `changed-by` or `changed-ignore` can", some_of(&unmapped));
    Ok(everything(registry, &why))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Why {
    ChangedBy,
    OwnFile,
    Package,
}

#[derive(Default)]
struct Chosen<'a> {
    reach: Reach,
    causes: BTreeMap<(FamilyId, Why), Vec<&'a Path>>,
}

impl<'a> Chosen<'a> {
    fn add(&mut self, family: FamilyId, why: Why, file: &'a Path) -> &mut Part {
        self.causes.entry((family, why)).or_default().push(file);
        self.reach.parts.entry(family).or_default()
    }

    fn explained(mut self, registry: &Registry) -> Reach {
        for ((id, why), files) in self.causes {
            let (family, files) = (&registry.families[id].name, some_of(&files));
            let notice = match why {
                Why::ChangedBy => format!("{family}: its `changed-by` matches {files}"),
                Why::OwnFile => format!("{family}: its tests changed in {files}"),
                Why::Package => {
                    let mut packages: Vec<&Path> =
                        self.reach.parts[&id].packages.iter().map(Path::new).collect();
                    packages.sort_unstable();
                    format!("{family}: {files} can affect the tests of {}", some_of(&packages))
                }
            };
            self.reach.notices.push((Some(id), notice));
        }
        self.reach
    }
}

fn some_of(names: &[&Path]) -> String {
    const MOST_NAMED: usize = 3;
    let named = names.iter().take(MOST_NAMED).map(|name| one_line(&name.to_string_lossy()).into_owned());
    let named = crate::base::text::listed(named);
    match names.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
