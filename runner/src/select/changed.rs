//! `--changed`: from the files that changed to the tests that they can affect.
//!
//! Three things map a changed file to tests: a family's `changed-by`, a family's own `tests`, and the dependency graph
//! of a kind such as Cargo. A file that none of them maps selects every family, unless `changed-ignore` covers it. So
//! in doubt more tests run, and never fewer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::affected::AffectedFamilies;
use super::changed_files::{self, ChangedFiles};
use super::paths::{FileGlobs, TestFiles};
use super::referrers::Referrers;
use super::timings::Timings;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::text::{counted, one_line, some_of};
use crate::config::{Family, Registry};
use crate::kinds::{AffectedTests, DependencyGraphs, is_source, kind_of, tests_mentioning};
use crate::model::FamilyId;

/// The tests that the changes since `base` can affect. Without a `base`, the main branch is taken.
pub fn reach(registry: &Registry, host: &Host, base: Option<&str>) -> Result<AffectedFamilies> {
    match changed_files::since(&registry.root, base)? {
        ChangedFiles::Unknown(why) => Ok(every_family(registry, &why)),
        ChangedFiles::Files { base, files } => {
            affected_since(registry, host, &base, &files, Caution::TrustPackages)
        }
    }
}

/// How readily a file counts as affecting a family.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caution {
    TrustPackages,
    /// Only `changed-by` and `changed-ignore` keep a family from running, and a change of nothing but test files.
    TrustRegistry,
}

/// `base` says in words what `files` were compared with.
pub(super) fn affected_since(
    registry: &Registry,
    host: &Host,
    base: &str,
    files: &[PathBuf],
    caution: Caution,
) -> Result<AffectedFamilies> {
    let mut affected = affected_by(registry, host, files, caution)?;
    let count = counted(files.len(), "file", "files");
    affected.notices.insert(0, (None, format!("{count} changed since {base}")));
    Ok(affected)
}

/// Whether `changed-ignore` covers all these files, and none holds tests.
pub(super) fn are_all_ignored(registry: &Registry, files: &[PathBuf]) -> Result<bool> {
    let test_files = TestFiles::new(registry)?;
    let ignored = FileGlobs::new(&registry.changed_ignore)?;
    let is_ignored = |file: &PathBuf| ignored.covers(file) || is_name_of(file, &Timings::path(registry));
    Ok(files.iter().all(|file| {
        is_ignored(file) && test_files.owners(file).is_empty() && !is_name_of(file, &registry.path)
    }))
}

fn every_family(registry: &Registry, why: &str) -> AffectedFamilies {
    let mut affected = AffectedFamilies::default();
    for id in 0..registry.families.len() {
        affected.parts.insert(id, AffectedTests { whole: true, ..AffectedTests::default() });
    }
    affected.notices.push((None, format!("every family is selected: {why}")));
    affected
}

/// `files` are relative to the registry.
fn affected_by(
    registry: &Registry,
    host: &Host,
    files: &[PathBuf],
    caution: Caution,
) -> Result<AffectedFamilies> {
    if let Some(file) = files.iter().find(|file| is_name_of(file, &registry.path)) {
        return Ok(every_family(registry, &format!("{} changed", file.display())));
    }
    let timings = Timings::path(registry);
    let test_files = TestFiles::new(registry)?;
    let ignored = FileGlobs::new(&registry.changed_ignore)?;
    let files = &Referrers::find(registry)?.extend(files, |file| ignored.covers(file));
    let mut changed_by = Vec::new();
    for family in &registry.families {
        changed_by.push(FileGlobs::new(&family.changed_by)?);
    }
    // Reading the graphs runs other programs, so it waits until a file needs them.
    let graphs = std::cell::LazyCell::new(|| DependencyGraphs::read(registry, host));

    let mut trace = ChangeTrace::default();
    let mut unmapped = Vec::new();
    for file in files {
        // A folder counts for all that may be in it, since git names a submodule but not its files.
        let is_folder = registry.root.join(file).is_dir();
        let mut is_mapped = false;
        for (id, globs) in changed_by.iter().enumerate() {
            if globs.covers(file) || (is_folder && globs.may_enter(file)) {
                trace.add(id, SelectionCause::ChangedBy, file).whole = true;
                is_mapped = true;
            }
        }
        if is_folder {
            for id in test_files.below(file) {
                trace.add(id, SelectionCause::OwnFile, file).whole = true;
            }
        }
        let owners = test_files.owners(file);
        for id in &owners {
            trace.add(*id, SelectionCause::OwnFile, file).files.insert(file.clone());
        }
        let is_test_file = !owners.is_empty();
        if (is_test_file && !is_source(file)) || ignored.covers(file) || is_name_of(file, &timings) {
            continue;
        }

        let effect = match &*graphs {
            Ok(graphs) => graphs.effect_of(file),
            Err(error) => return Ok(every_family(registry, &one_line(&error.message()))),
        };
        for (id, family) in registry.families.iter().enumerate() {
            // Nothing tells what such a family runs. It may be any program that another kind builds.
            let may_run_it = effect.kinds_with_changed_programs.iter().any(|kind| *kind != family.kind);
            if family.changed_by.is_empty() && (may_run_it || caution == Caution::TrustRegistry) {
                trace.add(id, SelectionCause::NoChangedBy, file).whole = true;
            } else if caution == Caution::TrustRegistry
                && effect.is_explained
                && !kind_of(family).source_extensions().is_empty()
            {
                trace.add(id, SelectionCause::AnyPackage, file).whole = true;
            }
        }
        for (id, packages) in effect.packages {
            let part = trace.add(id, SelectionCause::Package, file);
            part.packages.extend(packages.into_iter().map(str::to_owned));
        }
        if !is_mapped && !effect.is_explained && !is_test_file {
            unmapped.push(file.as_path());
        }
    }
    if !unmapped.is_empty() {
        return Ok(every_family_for_unmapped(registry, unmapped));
    }

    // One test file may load another, so a test that names a changed test file is affected too.
    let changed_tests: Vec<&PathBuf> =
        files.iter().filter(|file| !test_files.owners(file).is_empty()).collect();
    let users = tests_mentioning(registry, &changed_tests)?;
    for (id, file) in &users {
        trace.add(*id, SelectionCause::Mention, file).files.insert(file.clone());
    }
    Ok(trace.with_notices(registry))
}

/// Whether `file`, which is relative to the registry's folder, names `own_file`, which lies directly in that folder.
fn is_name_of(file: &Path, own_file: &Path) -> bool {
    own_file.file_name() == Some(file.as_os_str())
}

fn every_family_for_unmapped(registry: &Registry, mut unmapped: Vec<&Path>) -> AffectedFamilies {
    let why = format!("nothing maps {}; `changed-by` or `changed-ignore` can", first_paths(&unmapped));
    let mut affected = every_family(registry, &why);
    // "Every family is selected" alone would read as if a new test file that no family takes were going to run.
    unmapped.retain(|file| registry.root.join(file).is_file());
    if !unmapped.is_empty() && !registry.families.iter().any(Family::has_files_without_globs) {
        let files = first_paths(&unmapped);
        let notice =
            format!("no family takes tests from {files}; `--check-coverage` tells whether one should");
        affected.notices.push((None, notice));
    }
    affected
}

/// Why a file selects a family. A family's notices come in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SelectionCause {
    /// The family's `changed-by` matches the file.
    ChangedBy,
    /// The file is one of the family's test files.
    OwnFile,
    /// The file is one of the family's test files, and names a test file that changed.
    Mention,
    /// One of the family's packages depends on the file.
    Package,
    /// The file lies in a package, which any of the family's packages may read.
    AnyPackage,
    /// The family does not say what it uses.
    NoChangedBy,
}

/// What is affected so far, and by which files.
#[derive(Default)]
struct ChangeTrace<'a> {
    affected: AffectedFamilies,
    causes: BTreeMap<(FamilyId, SelectionCause), Vec<&'a Path>>,
}

impl<'a> ChangeTrace<'a> {
    /// Notes that a file selects a family. The caller adds to the result which of the family's tests are affected.
    fn add(&mut self, family: FamilyId, cause: SelectionCause, file: &'a Path) -> &mut AffectedTests {
        tracing::debug!(family, ?cause, ?file, "a file selects a family");
        self.causes.entry((family, cause)).or_default().push(file);
        self.affected.parts.entry(family).or_default()
    }

    fn with_notices(mut self, registry: &Registry) -> AffectedFamilies {
        for ((id, cause), files) in self.causes {
            let family = &registry.families[id].name;
            let files = first_paths(&files);
            let notice = match cause {
                SelectionCause::ChangedBy => format!("{family}: its `changed-by` matches {files}"),
                SelectionCause::OwnFile => format!("{family}: its tests changed in {files}"),
                SelectionCause::Mention => format!("{family}: a changed test file may be used by {files}"),
                SelectionCause::NoChangedBy => {
                    format!("{family}: it has no `changed-by`, and may depend on {files}")
                }
                SelectionCause::AnyPackage => format!("{family}: any of its packages may read {files}"),
                SelectionCause::Package => {
                    let mut packages: Vec<&Path> =
                        self.affected.parts[&id].packages.iter().map(Path::new).collect();
                    packages.sort_unstable();
                    format!("{family}: {files} can affect the tests of {}", first_paths(&packages))
                }
            };
            self.affected.notices.push((Some(id), notice));
        }
        self.affected
    }
}

fn first_paths(paths: &[&Path]) -> String {
    const MOST_NAMED: usize = 3;
    some_of(paths.iter().map(|path| one_line(&path.to_string_lossy()).into_owned()), MOST_NAMED)
}
