//! Which packages, targets and tests a Cargo family takes.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use super::keys::CargoSettings;
use super::suite::SuiteIdentity;
use crate::base::error::Result;
use crate::base::glob::{self, GlobMatcher};
use crate::config::{Family, Pattern, Registry};
use crate::kinds::ownership::{self, FamilyMatch};
use crate::model::FamilyId;

pub struct CargoSelection<'a> {
    pub id: FamilyId,
    pub family: &'a Family,
    pub settings: &'a CargoSettings,
    /// Absolute.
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
        let manifest =
            crate::base::paths::resolve(&if named.is_dir() { named.join("Cargo.toml") } else { named });
        let with_exceptions = |patterns: &'a [Pattern]| {
            let (left_out, taken): (Vec<_>, Vec<_>) =
                patterns.iter().partition(|glob| glob.text.starts_with('!'));
            GlobChoice::new(registry, taken, left_out)
        };
        Ok(Self {
            id,
            family,
            settings,
            manifest,
            packages: with_exceptions(&settings.packages)?,
            targets: with_exceptions(&settings.targets)?,
            tests: GlobChoice::new(registry, &family.tests, &family.exclude)?,
        })
    }

    /// Whether some of the target's tests may be this family's.
    pub fn takes(&self, identity: &SuiteIdentity) -> bool {
        self.reaches(identity)
            && self.packages.takes(&identity.package)
            && self.targets.takes(&identity.target)
            && (identity.tested_by_default || self.names_targets())
            && !self.excludes_whole(identity)
    }

    /// Whether the family says in so many words that it wants none of the target.
    pub fn leaves_out(&self, identity: &SuiteIdentity) -> bool {
        self.reaches(identity)
            && (self.packages.leaves_out(&identity.package)
                || self.targets.leaves_out(&identity.target)
                || self.excludes_whole(identity))
    }

    /// Whether the family takes this test of a target that it [takes](Self::takes).
    pub fn matches(&self, test: &str) -> Option<FamilyMatch> {
        let line = first_match(&self.tests.taken, test).map_or(self.family.line, |glob| glob.line);
        self.tests.takes(test).then_some(FamilyMatch { family: self.id, line })
    }

    pub fn names_targets(&self) -> bool {
        !self.targets.taken.is_empty()
    }

    /// Whether it takes all that a plain `cargo test` would build.
    pub fn is_plain(&self) -> bool {
        self.settings.packages.is_empty() && !self.names_targets()
    }

    /// The globs that have matched nothing so far.
    pub fn unused(&self) -> impl Iterator<Item = &'a Pattern> {
        let choices = [&self.packages, &self.targets, &self.tests];
        let globs = choices.into_iter().flat_map(|choice| choice.taken.iter().chain(&choice.left_out));
        globs.filter(|glob| !glob.used.load(Ordering::Relaxed)).map(|glob| glob.pattern)
    }

    fn reaches(&self, identity: &SuiteIdentity) -> bool {
        identity.manifests.contains(&self.manifest)
    }

    /// A glob that ends in `*` and matches up to the space before a name matches every name.
    fn excludes_whole(&self, identity: &SuiteIdentity) -> bool {
        let start = format!("{} ", identity.id);
        self.tests.left_out.iter().any(|glob| glob.pattern.text.ends_with('*') && glob.matches(&start))
    }
}

/// Takes what `taken` matches, or everything if that is empty, less what `left_out` matches.
struct GlobChoice<'a> {
    taken: Vec<TrackedGlob<'a>>,
    left_out: Vec<TrackedGlob<'a>>,
}

impl<'a> GlobChoice<'a> {
    fn new<P: IntoIterator<Item = &'a Pattern>>(registry: &Registry, taken: P, left_out: P) -> Result<Self> {
        let compile = |patterns: P| {
            patterns.into_iter().map(|glob| TrackedGlob::new(registry, glob)).collect::<Result<_>>()
        };
        Ok(Self { taken: compile(taken)?, left_out: compile(left_out)? })
    }

    fn takes(&self, name: &str) -> bool {
        let left_out = self.leaves_out(name);
        (self.taken.is_empty() || first_match(&self.taken, name).is_some()) && !left_out
    }

    fn leaves_out(&self, name: &str) -> bool {
        first_match(&self.left_out, name).is_some()
    }
}

/// Asks every glob, so that each one that matches counts as used.
fn first_match<'a>(globs: &[TrackedGlob<'a>], name: &str) -> Option<&'a Pattern> {
    globs.iter().filter(|glob| glob.matches(name)).map(|glob| glob.pattern).reduce(|first, _| first)
}

struct TrackedGlob<'a> {
    pattern: &'a Pattern,
    glob: GlobMatcher,
    used: AtomicBool,
}

impl<'a> TrackedGlob<'a> {
    fn new(registry: &Registry, pattern: &'a Pattern) -> Result<Self> {
        let glob = glob::over_names(pattern.text.strip_prefix('!').unwrap_or(&pattern.text))
            .map_err(|cause| ownership::bad_glob(registry, pattern, cause.kind()))?;
        Ok(Self { pattern, glob: glob.compile_matcher(), used: AtomicBool::new(false) })
    }

    fn matches(&self, name: &str) -> bool {
        let matches = self.glob.is_match(name);
        self.used.fetch_or(matches, Ordering::Relaxed);
        matches
    }
}
