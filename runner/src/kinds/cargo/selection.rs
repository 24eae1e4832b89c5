//! Which packages, targets and tests a Cargo family takes.

use std::path::PathBuf;

use super::keys::CargoSettings;
use super::suite::SuiteIdentity;
use crate::base::error::Result;
use crate::base::paths::resolve;
use crate::config::{Family, Pattern, Registry};
use crate::kinds::glob_choice::GlobChoice;
use crate::kinds::ownership::FamilyMatch;
use crate::model::FamilyId;

/// One Cargo family's keys, with their globs compiled.
pub struct CargoSelection<'a> {
    pub id: FamilyId,
    pub family: &'a Family,
    pub settings: &'a CargoSettings,
    /// The absolute path of the family's `Cargo.toml`.
    pub manifest: PathBuf,
    packages: GlobChoice<'a>,
    targets: GlobChoice<'a>,
    tests: GlobChoice<'a>,
}

impl<'a> CargoSelection<'a> {
    pub fn new(registry: &'a Registry, id: FamilyId) -> Result<Self> {
        let family = &registry.families[id];
        let settings = family.settings.get::<CargoSettings>();
        let named = registry.root.join(settings.manifest.as_deref().unwrap_or("Cargo.toml"));
        let manifest = if named.is_dir() { named.join("Cargo.toml") } else { named };
        let with_exceptions = |patterns: &'a [Pattern]| {
            let (left_out, taken): (Vec<_>, Vec<_>) =
                patterns.iter().partition(|glob| glob.text.starts_with('!'));
            GlobChoice::new(registry, taken, left_out)
        };
        Ok(Self {
            id,
            family,
            settings,
            manifest: resolve(&manifest),
            packages: with_exceptions(&settings.packages)?,
            targets: with_exceptions(&settings.targets)?,
            tests: GlobChoice::new(registry, &family.tests, &family.exclude)?,
        })
    }

    /// Whether some of the target's tests may be this family's.
    pub fn takes(&self, identity: &SuiteIdentity) -> bool {
        self.is_under_manifest(identity)
            && self.packages.takes(&identity.package)
            && self.targets.takes(&identity.target)
            && (identity.tested_by_default || self.names_targets())
            && !self.excludes_whole(identity)
    }

    /// Whether the family leaves the whole suite out on purpose, with a `!` glob or with `exclude`.
    pub fn leaves_out(&self, identity: &SuiteIdentity) -> bool {
        self.is_under_manifest(identity)
            && (self.packages.leaves_out(&identity.package)
                || self.targets.leaves_out(&identity.target)
                || self.excludes_whole(identity))
    }

    /// Whether the family takes this test of a target that it [takes](Self::takes).
    pub fn matches(&self, test: &str) -> Option<FamilyMatch> {
        self.tests.line_taking(test, self.family.line).map(|line| FamilyMatch { family: self.id, line })
    }

    /// Whether `targets` names what to take, and does not only leave some out.
    pub fn names_targets(&self) -> bool {
        self.targets.has_taking_globs()
    }

    /// Whether the family needs all that a plain `cargo test` would build.
    pub fn takes_default_targets(&self) -> bool {
        self.settings.packages.is_empty() && !self.names_targets()
    }

    /// The globs that have matched nothing so far.
    pub fn unused(&self) -> impl Iterator<Item = &'a Pattern> {
        [&self.packages, &self.targets, &self.tests].into_iter().flat_map(GlobChoice::unused)
    }

    pub fn has_key_that_matches_nothing(&self) -> bool {
        [&self.packages, &self.targets, &self.tests].into_iter().any(GlobChoice::has_taken_nothing)
    }

    /// Whether the family's `exclude` matches this test of a target that it [takes](Self::takes).
    pub fn excludes(&self, test: &str) -> bool {
        self.tests.leaves_out(test)
    }

    fn is_under_manifest(&self, identity: &SuiteIdentity) -> bool {
        identity.manifests.contains(&self.manifest)
    }

    fn excludes_whole(&self, identity: &SuiteIdentity) -> bool {
        self.tests.leaves_out_all_after(&format!("{} ", identity.id))
    }
}
