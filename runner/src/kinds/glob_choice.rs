//! Globs over names that take some and leave some out, and remember which of them ever matched.

use std::sync::atomic::{AtomicBool, Ordering};

use super::ownership;
use crate::base::error::Result;
use crate::base::glob::{self, GlobMatcher};
use crate::config::{Pattern, Registry};

/// Takes what `taken` matches, or everything if that is empty, less what `left_out` matches.
pub struct GlobChoice<'a> {
    taken: Vec<TrackedGlob<'a>>,
    left_out: Vec<TrackedGlob<'a>>,
}

impl<'a> GlobChoice<'a> {
    pub fn new<P: IntoIterator<Item = &'a Pattern>>(
        registry: &Registry,
        taken: P,
        left_out: P,
    ) -> Result<Self> {
        let compile = |patterns: P| {
            patterns.into_iter().map(|glob| TrackedGlob::new(registry, glob)).collect::<Result<_>>()
        };
        Ok(Self { taken: compile(taken)?, left_out: compile(left_out)? })
    }

    pub fn takes(&self, name: &str) -> bool {
        let left_out = self.leaves_out(name);
        (self.taken.is_empty() || first_match(&self.taken, name).is_some()) && !left_out
    }

    /// The line of the glob that takes the name, or `otherwise` if it is taken without one.
    pub fn line_taking(&self, name: &str, otherwise: usize) -> Option<usize> {
        self.takes(name).then(|| first_match(&self.taken, name).map_or(otherwise, |glob| glob.line))
    }

    pub fn has_taking_globs(&self) -> bool {
        !self.taken.is_empty()
    }

    /// A glob that ends in `*` and matches the start of a name matches all of it.
    pub fn leaves_out_all_after(&self, start: &str) -> bool {
        self.left_out.iter().any(|glob| glob.pattern.text.ends_with('*') && glob.matches(start))
    }

    /// The globs that have matched nothing so far.
    pub fn unused(&self) -> impl Iterator<Item = &'a Pattern> {
        let globs = self.taken.iter().chain(&self.left_out);
        globs.filter(|glob| !glob.used.load(Ordering::Relaxed)).map(|glob| glob.pattern)
    }

    pub fn leaves_out(&self, name: &str) -> bool {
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
