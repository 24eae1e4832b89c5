//! What the registry's globs say about a path, without a walk.

use std::path::Path;

use crate::base::error::{Context, Result};
use crate::base::glob::{self, GlobSet};
use crate::config::{Pattern, Registry};
use crate::kinds::kind_of;
use crate::model::FamilyId;

/// The globs of every family that takes files.
pub struct TestFiles<'a> {
    registry: &'a Registry,
    /// With `tests` and `exclude`.
    families: Vec<(FamilyId, FileGlobs<'a>, FileGlobs<'a>)>,
}

impl<'a> TestFiles<'a> {
    pub fn new(registry: &'a Registry) -> Result<Self> {
        let families = registry.families.iter().enumerate().filter(|(_, family)| family.kind.takes_files());
        let families = families
            .map(|(id, family)| Ok((id, FileGlobs::new(&family.tests)?, FileGlobs::new(&family.exclude)?)));
        Ok(Self { registry, families: families.collect::<Result<_>>()? })
    }

    /// The families that take tests from a file. Only those that take part of a file share one.
    pub fn owners(&self, file: &Path) -> Vec<FamilyId> {
        let claims = self.families.iter().filter(|(_, tests, exclude)| tests.has(file) && !exclude.has(file));
        let mut owners: Vec<FamilyId> = claims.map(|(id, ..)| *id).collect();
        let family = |id: &FamilyId| &self.registry.families[*id];
        if owners
            .iter()
            .map(family)
            .any(|family| !family.remainder && !kind_of(family).takes_part_of_a_file(family))
        {
            owners.retain(|id| !family(id).remainder);
        }
        owners
    }

    /// The families that may have tests in a folder.
    pub fn below(&self, folder: &Path) -> Vec<FamilyId> {
        self.families.iter().filter(|(_, tests, _)| tests.may_enter(folder)).map(|(id, ..)| *id).collect()
    }
}

/// Globs over paths relative to the registry.
pub struct FileGlobs<'a> {
    patterns: &'a [Pattern],
    set: GlobSet,
}

impl<'a> FileGlobs<'a> {
    pub fn new(patterns: &'a [Pattern]) -> Result<Self> {
        let globs: Result<Vec<_>, _> =
            patterns.iter().map(|pattern| glob::over_walked_paths(&pattern.text)).collect();
        let set = globs.and_then(GlobSet::new).context(|| "cannot use the registry's globs")?;
        Ok(Self { patterns, set })
    }

    pub fn has(&self, file: &Path) -> bool {
        self.set.is_match(file)
    }

    /// Whether a glob matches the path or a folder that holds it.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().take_while(|path| path.file_name().is_some()).any(|path| self.has(path))
    }

    /// Whether a glob could match something in a folder. In doubt it could.
    pub fn may_enter(&self, folder: &Path) -> bool {
        self.patterns.iter().any(|pattern| {
            let mut steps = pattern.text.split('/');
            for name in folder {
                match steps.next() {
                    Some(step) if step.contains("**") || step.contains('{') => return true,
                    Some(step) if name == step || step.contains(['*', '?', '[', '\\']) => {}
                    _ => return false,
                }
            }
            steps.next().is_some()
        })
    }
}
