//! Files that `discover` matches or that the project's own runner would take, and that no family does.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::file_tests::id_part;
use super::init_files::{is_own, literal_glob};
use super::ownership::UntakenTest;
use super::survey::Discovered;
use crate::base::error::{Context, Result};
use crate::base::glob::{self, GlobSet};
use crate::base::walk::{files_matching, in_ignored_folders};
use crate::config::{Pattern, Registry};

/// Reports each of `files`, which `runner` would run and no family takes. A file is a gap unless it is left
/// out on purpose. The messages point at `line`, where a family of that runner is declared.
pub fn report(
    registry: &Registry,
    runner: &'static str,
    line: usize,
    files: &[PathBuf],
    found: &mut Discovered,
) -> Result<()> {
    let exclusions = all_exclusions(registry)?;
    let discovered = any_of(&registry.discover)?;
    // What `discover` matches is a gap already.
    let files = files.iter().filter(|file| !discovered.is_match(file));
    let (excluded, others): (Vec<_>, Vec<_>) = files.cloned().partition(|file| exclusions.is_match(file));
    let ignored = in_ignored_folders(&registry.root, &others);
    for file in others.iter().filter(|file| !ignored.contains(*file)) {
        found.untaken.push(UntakenTest::file(file, line, Some(runner)));
    }
    let why_excluded = format!("by `exclude`, though {runner} takes tests from there");
    found.omissions.extend(omission(&excluded, &why_excluded));
    found.omissions.extend(omission(&ignored, "in a folder that git ignores"));
    Ok(())
}

/// Reports the files that only `discover` matches, each of which comes with the line of its glob.
pub fn of_discover(registry: &Registry, files: &[(PathBuf, usize)], found: &mut Discovered) -> Result<()> {
    let exclusions = all_exclusions(registry)?;
    let mut excluded = Vec::new();
    let mut of_other_repositories = Vec::new();
    for (file, line) in files {
        if exclusions.is_match(file) {
            excluded.push(file);
        } else if is_in_other_repository(&registry.root, file) {
            of_other_repositories.push(file);
        } else {
            found.untaken.push(UntakenTest::file(file, *line, None));
        }
    }
    found.omissions.extend(omission(excluded, "by `exclude`, though `discover` matches there"));
    found.omissions.extend(omission(of_other_repositories, "in a submodule or another work tree"));
    Ok(())
}

pub fn is_in_other_repository(root: &Path, file: &Path) -> bool {
    let mut folders = file.ancestors().skip(1).take_while(|folder| folder.file_name().is_some());
    folders.any(|folder| root.join(folder).join(".git").exists())
}

pub fn all_exclusions(registry: &Registry) -> Result<GlobSet> {
    let families = registry.families.iter().filter(|family| family.kind.takes_files());
    any_of(families.flat_map(|family| &family.exclude))
}

pub fn any_of<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Result<GlobSet> {
    let globs = patterns.into_iter().map(|pattern| glob::over_walked_paths(&pattern.text));
    globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).context(|| "cannot use the registry's globs")
}

/// Reports the `.bats` files beside and below those that the families take. bats has no configuration and is
/// given folders, so it would run those files too.
pub fn of_bats(registry: &Registry, by_family: &[Vec<PathBuf>], found: &mut Discovered) -> Result<()> {
    let is_bats = |file: &&PathBuf| file.extension().is_some_and(|extension| extension == "bats");
    let Some(family) = by_family.iter().position(|files| files.iter().any(|file| is_bats(&file))) else {
        return Ok(());
    };
    let taken: HashSet<&PathBuf> = by_family.iter().flatten().filter(is_bats).collect();
    let mut others = BTreeSet::new();
    for folder in taken.iter().filter_map(|file| file.parent()).collect::<BTreeSet<_>>() {
        let glob = Path::new(&literal_glob(folder)).join("**/*.bats");
        others.extend(files_matching(&registry.root, &glob.to_string_lossy())?);
    }
    others.retain(|file| !taken.contains(file));
    let (own, foreign): (Vec<_>, Vec<_>) = others.into_iter().partition(|file| is_own(&registry.root, file));
    found.omissions.extend(omission(&foreign, FOREIGN_FILE_REASON));
    report(registry, "bats", registry.families[family].line, &own, found)
}

/// Why a file is left out that is not [the project's own](is_own).
pub const FOREIGN_FILE_REASON: &str =
    "in a hidden folder, a submodule, or a folder for fixtures, helpers or vendored code";

/// Names the first few files and says why they are left out. Returns `None` if there are no files.
pub fn omission<'a>(files: impl IntoIterator<Item = &'a PathBuf>, why: &str) -> Option<String> {
    const MAX_NAMED: usize = 10;
    let mut files = files.into_iter();
    let named: Vec<String> = files.by_ref().take(MAX_NAMED).map(id_part).collect();
    if named.is_empty() {
        return None;
    }
    let named = named.join(", ");
    match files.count() {
        0 => Some(format!("{named}: {why}")),
        more => Some(format!("{named} and {more} more: {why}")),
    }
}
