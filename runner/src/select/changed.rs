//! `--changed`: from the files that changed to the tests that they can affect. In doubt it selects more.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::affected::AffectedFamilies;
use super::changed_files::{self, ChangedFiles};
use super::paths::{FileGlobs, TestFiles};
use super::timings::Timings;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::text::{counted, one_line, some_of};
use crate::config::Registry;
use crate::kinds::{AffectedTests, DependencyGraphs, is_source, kind_of, tests_naming};
use crate::model::FamilyId;

pub fn reach(registry: &Registry, host: &Host, base: Option<&str>) -> Result<AffectedFamilies> {
    match changed_files::since(&registry.root, base)? {
        ChangedFiles::Unknown(why) => Ok(everything(registry, &why)),
        ChangedFiles::Files { base, files } => {
            let mut reach = map(registry, host, &files)?;
            let count = counted(files.len(), "file", "files");
            reach.notices.insert(0, (None, format!("{count} changed since {base}")));
            Ok(reach)
        }
    }
}

fn everything(registry: &Registry, why: &str) -> AffectedFamilies {
    let parts = (0..registry.families.len())
        .map(|id| (id, AffectedTests { whole: true, ..AffectedTests::default() }));
    AffectedFamilies {
        parts: parts.collect(),
        notices: vec![(None, format!("every family is selected: {why}"))],
    }
}

/// `files` are relative to the registry.
fn map(registry: &Registry, host: &Host, files: &[PathBuf]) -> Result<AffectedFamilies> {
    let is = |file: &Path, own: &Path| own.file_name() == Some(file.as_os_str());
    if let Some(file) = files.iter().find(|file| is(file, &registry.path)) {
        return Ok(everything(registry, &format!("{} changed", file.display())));
    }
    let timings = Timings::path(registry);
    let tests = TestFiles::new(registry)?;
    let ignored = FileGlobs::new(&registry.changed_ignore)?;
    let changed_by = registry.families.iter().map(|family| FileGlobs::new(&family.changed_by));
    let changed_by = changed_by.collect::<Result<Vec<_>>>()?;
    let graphs = std::cell::LazyCell::new(|| DependencyGraphs::read(registry, host));

    // Nothing tells what these run, and it may be a package's program.
    let is_unmapped = |id: &FamilyId| {
        let family = &registry.families[*id];
        family.changed_by.is_empty() && kind_of(family).source_extensions().is_empty()
    };
    let unmapped_families: Vec<FamilyId> = (0..registry.families.len()).filter(is_unmapped).collect();

    let mut chosen = ChangeTrace::default();
    let mut unmapped = Vec::new();
    for file in files {
        // A folder counts for all that may be in it, since git names a submodule but not its files.
        let is_folder = registry.root.join(file).is_dir();
        let mut mapped = false;
        for (id, globs) in changed_by.iter().enumerate() {
            if globs.covers(file) || (is_folder && globs.may_enter(file)) {
                chosen.add(id, SelectionCause::ChangedBy, file).whole = true;
                mapped = true;
            }
        }
        for id in if is_folder { tests.below(file) } else { Vec::new() } {
            chosen.add(id, SelectionCause::OwnFile, file).whole = true;
        }
        let owners = tests.owners(file);
        for id in &owners {
            chosen.add(*id, SelectionCause::OwnFile, file).files.insert(file.clone());
        }
        if (!owners.is_empty() && !is_source(file)) || ignored.covers(file) || is(file, &timings) {
            continue;
        }
        let effect = match &*graphs {
            Ok(graphs) => graphs.effect_of(file),
            Err(error) => return Ok(everything(registry, &one_line(&error.message()))),
        };
        for id in if effect.may_change_programs { &unmapped_families[..] } else { &[] } {
            chosen.add(*id, SelectionCause::NoChangedBy, file).whole = true;
        }
        for (id, packages) in effect.packages {
            chosen
                .add(id, SelectionCause::Package, file)
                .packages
                .extend(packages.into_iter().map(str::to_owned));
        }
        if !mapped && !effect.is_explained && owners.is_empty() {
            unmapped.push(file.as_path());
        }
    }
    if unmapped.is_empty() {
        let changed_tests = Vec::from_iter(files.iter().filter(|file| !tests.owners(file).is_empty()));
        let users = tests_naming(registry, &changed_tests)?;
        for (id, file) in &users {
            chosen.add(*id, SelectionCause::Mention, file).files.insert(file.clone());
        }
        return Ok(chosen.explained(registry));
    }
    let why = format!("nothing maps {}; `changed-by` or `changed-ignore` can", first_paths(&unmapped));
    let mut reach = everything(registry, &why);
    // That alone would read as if a new test file were among those that run.
    unmapped.retain(|file| registry.root.join(file).is_file());
    if !unmapped.is_empty() {
        let files = first_paths(&unmapped);
        let notice =
            format!("no family takes tests from {files}; `--check-coverage` tells whether one should");
        reach.notices.push((None, notice));
    }
    Ok(reach)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SelectionCause {
    ChangedBy,
    OwnFile,
    Mention,
    Package,
    NoChangedBy,
}

#[derive(Default)]
struct ChangeTrace<'a> {
    reach: AffectedFamilies,
    causes: BTreeMap<(FamilyId, SelectionCause), Vec<&'a Path>>,
}

impl<'a> ChangeTrace<'a> {
    fn add(&mut self, family: FamilyId, why: SelectionCause, file: &'a Path) -> &mut AffectedTests {
        self.causes.entry((family, why)).or_default().push(file);
        self.reach.parts.entry(family).or_default()
    }

    fn explained(mut self, registry: &Registry) -> AffectedFamilies {
        for ((id, why), files) in self.causes {
            let (family, files) = (&registry.families[id].name, first_paths(&files));
            let notice = match why {
                SelectionCause::ChangedBy => format!("{family}: its `changed-by` matches {files}"),
                SelectionCause::OwnFile => format!("{family}: its tests changed in {files}"),
                SelectionCause::Mention => format!("{family}: a changed test file may be used by {files}"),
                SelectionCause::NoChangedBy => {
                    format!("{family}: it has no `changed-by`, and may run what is built from {files}")
                }
                SelectionCause::Package => {
                    let mut packages: Vec<&Path> =
                        self.reach.parts[&id].packages.iter().map(Path::new).collect();
                    packages.sort_unstable();
                    format!("{family}: {files} can affect the tests of {}", first_paths(&packages))
                }
            };
            self.reach.notices.push((Some(id), notice));
        }
        self.reach
    }
}

fn first_paths(paths: &[&Path]) -> String {
    const MOST_NAMED: usize = 3;
    some_of(paths.iter().map(|path| one_line(&path.to_string_lossy()).into_owned()), MOST_NAMED)
}
