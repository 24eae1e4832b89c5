//! What the registry's globs say about one path. Nothing here walks the file system.

use std::path::Path;

use crate::base::error::{Context, Result};
use crate::base::glob::{self, GlobSet};
use crate::config::{Pattern, Registry};
use crate::kinds::kind_of;
use crate::model::FamilyId;

/// The globs of every family that takes files.
pub struct TestFiles<'a> {
    registry: &'a Registry,
    families: Vec<FamilyGlobs<'a>>,
}

struct FamilyGlobs<'a> {
    id: FamilyId,
    tests: FileGlobs<'a>,
    exclude: FileGlobs<'a>,
}

impl<'a> TestFiles<'a> {
    pub fn new(registry: &'a Registry) -> Result<Self> {
        let mut families = Vec::new();
        for (id, family) in registry.families.iter().enumerate() {
            if family.kind.takes_files() {
                let tests = FileGlobs::new(&family.tests)?;
                let exclude = FileGlobs::new(&family.exclude)?;
                families.push(FamilyGlobs { id, tests, exclude });
            }
        }
        Ok(Self { registry, families })
    }

    /// The families that take tests from a file. There are several if each takes only a part of it.
    pub fn owners(&self, file: &Path) -> Vec<FamilyId> {
        let mut owners = Vec::new();
        let mut is_taken_whole = false;
        for globs in &self.families {
            if globs.tests.matches(file) && !globs.exclude.matches(file) {
                owners.push(globs.id);
                let family = &self.registry.families[globs.id];
                is_taken_whole |= !family.remainder && !kind_of(family).takes_part_of_a_file(family);
            }
        }
        // A remainder gets only what other families leave.
        if is_taken_whole {
            owners.retain(|id| !self.registry.families[*id].remainder);
        }
        owners
    }

    /// The families that may have tests in a folder.
    pub fn below(&self, folder: &Path) -> Vec<FamilyId> {
        self.families.iter().filter(|globs| globs.tests.may_enter(folder)).map(|globs| globs.id).collect()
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

    fn matches(&self, file: &Path) -> bool {
        self.set.is_match(file)
    }

    /// Whether a glob matches the path or a folder that holds it.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().take_while(|path| path.file_name().is_some()).any(|path| self.matches(path))
    }

    /// Whether a glob could match something in a folder. In doubt the answer is yes.
    pub fn may_enter(&self, folder: &Path) -> bool {
        self.patterns.iter().any(|pattern| may_match_below(&pattern.text, folder))
    }
}

/// Compares the glob with the folder one component at a time. A component with a wildcard is taken to match.
fn may_match_below(glob: &str, folder: &Path) -> bool {
    let mut components = glob.split('/');
    for name in folder {
        let Some(component) = components.next() else { return false };
        // Either of these may stand for any number of components.
        if component.contains("**") || component.contains('{') {
            return true;
        }
        if name != component && !component.contains(['*', '?', '[', '\\']) {
            return false;
        }
    }
    components.next().is_some()
}
