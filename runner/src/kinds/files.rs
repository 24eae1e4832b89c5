//! Walks the project once, and gives each file to the families whose `tests` globs match it.
//!
//! This serves the kinds whose globs are over files: scripts, pytest and bats. The same walk finds the
//! files in no family and the globs that match nothing.

use std::path::PathBuf;

use super::ownership::FamilyMatch;
use super::{kind_of, ownership};
use crate::base::error::{Error, Result};
use crate::base::walk::{self, MatchedFile, WalkRoute};
use crate::config::{Pattern, Registry};
use crate::model::FamilyId;

#[derive(Default)]
pub struct FamilyFiles {
    /// The sorted files of every family, wanted or not. Two families share a file only if one of them takes just
    /// some of its tests.
    pub by_family: Vec<Vec<PathBuf>>,
    /// The files that `discover` matches and no family takes, each with the line of that glob.
    pub discovered_only: Vec<(PathBuf, usize)>,
    /// The families of whose `tests` no glob matches a file.
    pub unmatched_families: Vec<FamilyId>,
    /// A message for each glob that matches nothing.
    pub gaps: Vec<String>,
}

/// The key of the registry under which a glob is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum GlobRole {
    Discover,
    Tests(FamilyId),
    Exclude(FamilyId),
}

#[derive(Clone, Copy)]
struct RegistryGlob<'a> {
    pattern: &'a Pattern,
    role: GlobRole,
}

impl RegistryGlob<'_> {
    fn is_exclusion(self) -> bool {
        matches!(self.role, GlobRole::Exclude(_))
    }
}

pub fn find(registry: &Registry) -> Result<FamilyFiles> {
    let globs = globs_over_files(registry);
    let mut routes = Vec::new();
    for (index, glob) in globs.iter().enumerate() {
        // An exclusion is passive: the walk asks it only about the files that the other globs lead to.
        routes.extend(routes_of(registry, index, glob.pattern, glob.is_exclusion())?);
    }

    let mut files =
        FamilyFiles { by_family: vec![Vec::new(); registry.families.len()], ..FamilyFiles::default() };
    let mut has_matched = vec![false; globs.len()];
    for file in walk_routes(registry, &routes)? {
        let mut matching = Vec::new();
        for index in file.globs {
            has_matched[index] = true;
            matching.push(globs[index]);
        }
        files.assign(registry, file.path, &matching)?;
    }

    for (id, family) in registry.families.iter().enumerate() {
        let is_matched = globs
            .iter()
            .zip(&has_matched)
            .any(|(glob, matched)| *matched && glob.role == GlobRole::Tests(id));
        if family.has_file_globs() && !is_matched {
            files.unmatched_families.push(id);
        }
    }
    for (glob, has_matched) in globs.into_iter().zip(has_matched) {
        // An exclusion may name a file that no other glob leads to, so it gets a walk of its own.
        let is_used = has_matched || (glob.is_exclusion() && matches_any_file(registry, glob.pattern)?);
        if !is_used {
            refuse_test_id(registry, glob)?;
            files.gaps.push(ownership::matches_nothing(registry, glob.pattern));
        }
    }
    Ok(files)
}

fn globs_over_files(registry: &Registry) -> Vec<RegistryGlob<'_>> {
    let mut globs = Vec::new();
    for pattern in &registry.discover {
        globs.push(RegistryGlob { pattern, role: GlobRole::Discover });
    }
    for (id, family) in registry.families.iter().enumerate() {
        if !family.kind.takes_files() {
            continue;
        }
        for pattern in &family.tests {
            globs.push(RegistryGlob { pattern, role: GlobRole::Tests(id) });
        }
        for pattern in &family.exclude {
            if !pattern.text.contains("::") || !kind_of(family).excludes_by_id() {
                globs.push(RegistryGlob { pattern, role: GlobRole::Exclude(id) });
            }
        }
    }
    globs
}

/// Fails if a glob that matches no file was meant for single tests, which it could neither take nor leave out.
fn refuse_test_id(registry: &Registry, glob: RegistryGlob) -> Result<()> {
    let Some((file, _)) = glob.pattern.text.split_once("::") else { return Ok(()) };
    let by_marks = "divide a file's tests with pytest's `markers` or bats's `tags`";
    let (key, help) = match glob.role {
        GlobRole::Discover => ("discover", format!("write `{file}`")),
        GlobRole::Tests(_) => ("tests", format!("write `{file}`, and {by_marks}")),
        GlobRole::Exclude(_) => {
            ("exclude", format!("leave out all of `{file}`, skip the test there, or {by_marks}"))
        }
    };
    let at = registry.at(glob.pattern.line);
    Err(Error::setup(format!(
        "{at}: `{}` names a test, but `{key}` takes only files here",
        glob.pattern.text
    ))
    .help(help))
}

/// The routes that the walk takes for a glob. The walk reports the glob's matches under `index`.
fn routes_of(
    registry: &Registry,
    index: usize,
    pattern: &Pattern,
    is_passive: bool,
) -> Result<Vec<WalkRoute>> {
    walk::routes(index, &pattern.text, is_passive)
        .map_err(|cause| ownership::bad_glob(registry, pattern, cause))
}

fn walk_routes(registry: &Registry, routes: &[WalkRoute]) -> Result<Vec<MatchedFile>> {
    if routes.is_empty() { Ok(Vec::new()) } else { walk::walk(&registry.root, routes) }
}

fn matches_any_file(registry: &Registry, pattern: &Pattern) -> Result<bool> {
    let routes = routes_of(registry, 0, pattern, false)?;
    Ok(!walk_routes(registry, &routes)?.is_empty())
}

/// The families whose `tests` match a file and whose `exclude` does not, given all the globs that match the file.
fn families_matching(matching: &[RegistryGlob]) -> Vec<FamilyMatch> {
    let mut families = Vec::new();
    for glob in matching {
        let GlobRole::Tests(family) = glob.role else { continue };
        let is_excluded = matching.iter().any(|other| other.role == GlobRole::Exclude(family));
        if !is_excluded {
            families.push(FamilyMatch { family, line: glob.pattern.line });
        }
    }
    families.dedup_by_key(|candidate| candidate.family);
    families
}

impl FamilyFiles {
    /// Gives a file to its families, or notes a gap. `matching` are the globs that match the file.
    fn assign(&mut self, registry: &Registry, path: PathBuf, matching: &[RegistryGlob]) -> Result<()> {
        let mut candidates = families_matching(matching);
        let family = |candidate: &FamilyMatch| &registry.families[candidate.family];
        let are_of_one_kind =
            candidates.windows(2).all(|pair| family(&pair[0]).kind == family(&pair[1]).kind);

        let mut is_shared = false;
        if are_of_one_kind {
            // Each family that takes only some of the file's tests gets the file, since only a listing shows which
            // family gets which test.
            let takes_part = |candidate: &mut FamilyMatch| {
                let family = family(candidate);
                kind_of(family).takes_part_of_a_file(family)
            };
            for candidate in candidates.extract_if(.., takes_part) {
                self.by_family[candidate.family].push(path.clone());
                is_shared = true;
            }
        }

        if let Some(owner) = ownership::owner(registry, &path.to_string_lossy(), &candidates)? {
            self.by_family[owner].push(path);
        } else if !is_shared && let Some(glob) = matching.iter().find(|glob| glob.role == GlobRole::Discover)
        {
            self.discovered_only.push((path, glob.pattern.line));
        }
        Ok(())
    }
}
