//! Hands files to the families whose globs are over files.

use std::path::PathBuf;

use super::file_tests::id_part;
use super::ownership::FamilyMatch;
use super::{kind_of, ownership};
use crate::base::error::Result;
use crate::base::walk::{self, MatchedFile};
use crate::config::{Pattern, Registry};
use crate::model::FamilyId;

pub struct FamilyFiles {
    /// For every family, wanted or not, its files in order. Only those that take part of a file share any.
    pub by_family: Vec<Vec<PathBuf>>,
    pub gaps: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum GlobRole {
    Discover,
    Tests(FamilyId),
    Exclude(FamilyId),
}

pub fn find(registry: &Registry) -> Result<FamilyFiles> {
    let mut globs: Vec<(&Pattern, GlobRole)> =
        registry.discover.iter().map(|glob| (glob, GlobRole::Discover)).collect();
    for (id, family) in registry.families.iter().enumerate() {
        if family.kind.takes_files() {
            globs.extend(family.tests.iter().map(|glob| (glob, GlobRole::Tests(id))));
            globs.extend(family.exclude.iter().map(|glob| (glob, GlobRole::Exclude(id))));
        }
    }
    let mut files = FamilyFiles { by_family: vec![Vec::new(); registry.families.len()], gaps: Vec::new() };
    let mut used = vec![false; globs.len()];
    let is_passive = |role| matches!(role, GlobRole::Exclude(_));
    for found in search(registry, globs.iter().map(|(glob, role)| (*glob, is_passive(*role))))? {
        found.globs.iter().for_each(|glob| used[*glob] = true);
        let matched: Vec<_> = found.globs.iter().map(|glob| globs[*glob]).collect();
        files.assign(registry, found.path, &matched)?;
    }
    for ((glob, role), _) in globs.into_iter().zip(used).filter(|(_, used)| !used) {
        // An exclusion may name a file that no other glob leads to.
        if !is_passive(role) || search(registry, [(glob, false)])?.is_empty() {
            files.gaps.push(ownership::matches_nothing(registry, glob));
        }
    }
    Ok(files)
}

/// Walks for globs, each with whether it is only asked about the files that the others lead to.
fn search<'a>(
    registry: &Registry,
    globs: impl IntoIterator<Item = (&'a Pattern, bool)>,
) -> Result<Vec<MatchedFile>> {
    let mut routes = Vec::new();
    for (glob, (pattern, is_passive)) in globs.into_iter().enumerate() {
        routes.extend(
            walk::routes(glob, &pattern.text, is_passive)
                .map_err(|cause| ownership::bad_glob(registry, pattern, cause))?,
        );
    }
    if routes.is_empty() { Ok(Vec::new()) } else { walk::walk(&registry.root, &routes) }
}

impl FamilyFiles {
    fn assign(&mut self, registry: &Registry, path: PathBuf, matched: &[(&Pattern, GlobRole)]) -> Result<()> {
        let excluded = |family| matched.iter().any(|(_, role)| *role == GlobRole::Exclude(family));
        let mut candidates: Vec<FamilyMatch> = matched
            .iter()
            .filter_map(|(glob, role)| match *role {
                GlobRole::Tests(family) if !excluded(family) => Some(FamilyMatch { family, line: glob.line }),
                _ => None,
            })
            .collect();
        candidates.dedup_by_key(|candidate| candidate.family);
        let family = |candidate: &FamilyMatch| &registry.families[candidate.family];
        if candidates.windows(2).all(|pair| family(&pair[0]).kind == family(&pair[1]).kind) {
            // Each that takes part of the file gets it, since only a listing shows which gets a test.
            let takes_part = |candidate: &mut FamilyMatch| {
                kind_of(family(candidate)).takes_part_of_a_file(family(candidate))
            };
            for candidate in candidates.extract_if(.., takes_part) {
                self.by_family[candidate.family].push(path.clone());
            }
        }
        let shared = || self.by_family.iter().any(|files| files.last() == Some(&path));
        match ownership::owner(registry, &path.to_string_lossy(), &candidates)? {
            Some(family) => self.by_family[family].push(path),
            None if shared() => {}
            None => {
                let discovered = matched.iter().find(|(_, role)| *role == GlobRole::Discover);
                self.gaps.extend(
                    discovered.map(|(glob, _)| ownership::in_no_family(registry, &id_part(&path), glob.line)),
                );
            }
        }
        Ok(())
    }
}
