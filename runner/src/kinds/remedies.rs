//! Words the tests that no family takes, and the families that match nothing, each with the line that fixes it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::init::list_on_one_line;
use super::init_files::{any_name_of, glob_beside, glob_in_top_folder, literal_glob, own_and_foreign};
use super::ownership::UntakenPlace;
use super::{Discovered, UntakenTest, files, kind_of};
use crate::base::error::Result;
use crate::base::text::some_of;
use crate::config::{Family, Pattern, Registry};
use crate::model::FamilyId;

/// Beyond this many files, a line has a glob for each folder in place of their names.
const MOST_NAMED: usize = 5;

/// One message for each fault. `may_be_empty` tells the families that have an excuse for matching nothing.
pub fn ownership_faults(
    registry: &Registry,
    found: &Discovered,
    may_be_empty: impl Fn(FamilyId) -> bool,
) -> Result<Vec<String>> {
    let mut unmatched = found.unmatched_families.clone();
    unmatched.retain(|id| !may_be_empty(*id));
    if unmatched.is_empty() && found.untaken.is_empty() {
        return Ok(Vec::new());
    }
    let taken = files::find(registry)?.by_family;
    let mut faults = Vec::new();
    for id in unmatched {
        faults.push(unmatched_family(registry, &registry.families[id], &taken));
    }
    let mut by_family: BTreeMap<Option<FamilyId>, Vec<&UntakenTest>> = BTreeMap::new();
    for test in &found.untaken {
        let family = match &test.place {
            UntakenPlace::File { path, runner } => family_for(registry, path, *runner, &taken),
            UntakenPlace::BuildOf(family) => Some(*family),
        };
        by_family.entry(family).or_default().push(test);
    }
    for (family, tests) in by_family {
        let ids = some_of(tests.iter().map(|test| &test.id), MOST_NAMED);
        let remedy = remedy_for(registry, family.map(|id| &registry.families[id]), &tests);
        faults.push(format!("{}: no family takes {ids}; {remedy}", registry.at(tests[0].line)));
    }
    Ok(faults)
}

/// The family whose files are most like this one. A family without gates is preferred, since it runs everywhere.
///
/// A runner's file would pass as a script without running a test, so in doubt a kind with a runner gets the file.
fn family_for(
    registry: &Registry,
    file: &Path,
    runner: Option<&str>,
    taken: &[Vec<PathBuf>],
) -> Option<FamilyId> {
    let mut candidates = Vec::new();
    for (id, files) in taken.iter().enumerate() {
        let family = &registry.families[id];
        let alike = files.iter().filter(|other| other.extension() == file.extension());
        let shared_folders =
            alike.map(|other| other.iter().zip(file).take_while(|(a, b)| a == b).count()).max();
        let has_such_a_glob =
            family.tests.iter().any(|glob| Path::new(&glob.text).extension() == file.extension());
        let is_of_its_runner = runner.is_none_or(|runner| runner == family.kind.name);
        if family.kind.takes_files() && is_of_its_runner && (shared_folders.is_some() || has_such_a_glob) {
            let has_a_runner = kind_of(family).needs_tools_to_list();
            let takes_whole_files = !kind_of(family).takes_part_of_a_file(family);
            candidates
                .push(((has_a_runner, takes_whole_files, family.portable, shared_folders, files.len()), id));
        }
    }
    candidates.into_iter().max().map(|(_, id)| id)
}

fn remedy_for(registry: &Registry, family: Option<&Family>, tests: &[&UntakenTest]) -> String {
    let mut globs = Vec::new();
    for test in tests {
        let UntakenPlace::File { path, .. } = &test.place else { continue };
        let for_folder = if tests.len() > MOST_NAMED { glob_like(registry, path) } else { None };
        globs.push(for_folder.unwrap_or_else(|| literal_glob(path)));
    }
    globs.sort();
    globs.dedup();
    let Some(family) = family else {
        return format!("add a family with `{}`", list_on_one_line("tests", &globs));
    };
    let name = &family.name;
    if !family.kind.takes_files() {
        let mut keys = vec![format!("`kind = \"{}\"`", family.kind.name)];
        keys.extend(
            kind_of(family).manifest(family).map(|path| format!("`manifest = {}`", toml::Value::from(path))),
        );
        let new_family = format!("add a family with {} and `remainder = true`", keys.join(", "));
        let remedy = if registry.families_of(family.kind).any(|(_, other)| other.remainder) {
            "widen the `remainder` family"
        } else {
            &new_family
        };
        return format!("{remedy}, or leave them out with `exclude` or a `!` glob in family `{name}`");
    }
    let tests = list_on_one_line("tests", &extended(&family.tests, &globs));
    let exclude = list_on_one_line("exclude", &extended(&family.exclude, &globs));
    format!("give family `{name}` the line `{tests}`, or if that is no test, `{exclude}`")
}

/// The names that a glob of the registry has for such a file, in this file's folder.
fn glob_like(registry: &Registry, file: &Path) -> Option<String> {
    let globs = registry.families.iter().flat_map(|family| &family.tests).chain(&registry.discover);
    let mut names = globs.filter_map(|glob| glob.text.rsplit('/').next());
    let matches =
        |names: &&str| any_name_of(&[names.to_string()]).is_match(file.file_name().unwrap_or_default());
    names.find(matches).map(|names| glob_beside(file, names))
}

fn extended(patterns: &[Pattern], more: &[String]) -> Vec<String> {
    patterns.iter().map(|pattern| pattern.text.clone()).chain(more.iter().cloned()).collect()
}

fn unmatched_family(registry: &Registry, family: &Family, taken: &[Vec<PathBuf>]) -> String {
    let taken: HashSet<&PathBuf> = taken.iter().flatten().collect();
    let mut moved = Vec::new();
    let globs_over_files = if family.kind.takes_files() { &family.tests[..] } else { &[] };
    for glob in globs_over_files {
        let names = glob.text.rsplit('/').next().unwrap_or_default();
        let (files, _) = own_and_foreign(&registry.root, &format!("**/{names}")).unwrap_or_default();
        for file in files {
            if !names.is_empty() && !taken.contains(&file) {
                moved.push(if glob.text.contains("**") {
                    glob_in_top_folder(&file, names)
                } else {
                    glob_beside(&file, names)
                });
            }
        }
    }
    moved.sort();
    moved.dedup();
    let remedy = if (1..=MOST_NAMED).contains(&moved.len()) {
        let also = if registry.discover.is_empty() { "" } else { ", and make `discover` match them too" };
        format!("if its files have moved, give it the line `{}`{also}", list_on_one_line("tests", &moved))
    } else {
        "correct its globs, remove it, or let it be empty with `remainder = true`".to_owned()
    };
    format!("{}: family `{}` matches no test; {remedy}", registry.at(family.line), family.name)
}
