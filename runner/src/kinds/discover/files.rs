//! The files of the script, bats and pytest families.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::membership::{
    Claim, {self},
};
use crate::base::error::Result;
use crate::base::walk::{self, MatchedFile};
use crate::config::{Family, Kind, Pattern, Registry};
use crate::model::{Action, FamilyId, TestCase, TestId};

pub struct Files {
    /// For every family, wanted or not, its files in order. Only pytest families with `markers` share any.
    pub by_family: Vec<Vec<PathBuf>>,
    pub gaps: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Discover,
    Tests(FamilyId),
    Exclude(FamilyId),
}

pub fn find(registry: &Registry) -> Result<Files> {
    let mut globs: Vec<(&Pattern, Role)> =
        registry.discover.iter().map(|glob| (glob, Role::Discover)).collect();
    for (id, family) in registry.families.iter().enumerate() {
        if matches!(family.kind, Kind::Script | Kind::Bats | Kind::Pytest) {
            globs.extend(family.tests.iter().map(|glob| (glob, Role::Tests(id))));
            globs.extend(family.exclude.iter().map(|glob| (glob, Role::Exclude(id))));
        }
    }
    let mut files = Files { by_family: vec![Vec::new(); registry.families.len()], gaps: Vec::new() };
    let mut used = vec![false; globs.len()];
    let passive = |role| matches!(role, Role::Exclude(_));
    for found in search(registry, globs.iter().map(|(glob, role)| (*glob, passive(*role))))? {
        found.globs.iter().for_each(|glob| used[*glob] = true);
        let matched: Vec<_> = found.globs.iter().map(|glob| globs[*glob]).collect();
        files.assign(registry, found.path, &matched)?;
    }
    for ((glob, role), _) in globs.into_iter().zip(used).filter(|(_, used)| !used) {
        // An exclusion may name a file that no other glob leads to.
        if !passive(role) || search(registry, [(glob, false)])?.is_empty() {
            files.gaps.push(membership::matches_nothing(registry, glob));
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
    for (glob, (pattern, passive)) in globs.into_iter().enumerate() {
        routes.extend(
            walk::routes(glob, &pattern.text, passive)
                .map_err(|cause| membership::bad_glob(registry, pattern, cause))?,
        );
    }
    if routes.is_empty() { Ok(Vec::new()) } else { walk::walk(&registry.root, &routes) }
}

impl Files {
    fn assign(&mut self, registry: &Registry, path: PathBuf, matched: &[(&Pattern, Role)]) -> Result<()> {
        let excluded = |family| matched.iter().any(|(_, role)| *role == Role::Exclude(family));
        let mut claims: Vec<Claim> = matched
            .iter()
            .filter_map(|(glob, role)| match *role {
                Role::Tests(family) if !excluded(family) => Some(Claim { family, line: glob.line }),
                _ => None,
            })
            .collect();
        claims.dedup_by_key(|claim| claim.family);
        let family = |claim: &Claim| &registry.families[claim.family];
        if claims.iter().all(|claim| family(claim).kind == Kind::Pytest) {
            // Which of these gets a test shows only once pytest has listed it.
            for claim in claims.extract_if(.., |claim| takes_part_of_a_file(family(claim))) {
                self.by_family[claim.family].push(path.clone());
            }
        }
        let shared = || self.by_family.iter().any(|files| files.last() == Some(&path));
        match membership::owner(registry, &path.to_string_lossy(), &claims)? {
            Some(family) => self.by_family[family].push(path),
            None if shared() => {}
            None => {
                let discovered = matched.iter().find(|(_, role)| *role == Role::Discover);
                self.gaps.extend(
                    discovered.map(|(glob, _)| membership::in_no_family(registry, &id(&path), glob.line)),
                );
            }
        }
        Ok(())
    }
}

pub fn takes_part_of_a_file(family: &Family) -> bool {
    family.markers.is_some()
}

/// A file as one test, or one named test of it.
pub fn case(family: FamilyId, file: &Path, name: Option<&str>, action: Action) -> TestCase {
    let id = name
        .map_or_else(|| TestId::whole(id(file)), |name| TestId::within(&id(file), "::", &id(name.as_ref())));
    TestCase { id, family, file: Some(file.to_owned()), package: None, action }
}

/// A path as a test's id: on one line, and different for different paths even when they are not UTF-8.
pub fn id(path: &Path) -> String {
    let mut id = String::with_capacity(path.as_os_str().len());
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() { id.extend(character.escape_default()) } else { id.push(character) }
        }
        for byte in chunk.invalid() {
            let _ = write!(id, "\\x{byte:02x}");
        }
    }
    id
}
