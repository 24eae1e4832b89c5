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
        Ok(Self { taken: compile_all(registry, taken)?, left_out: compile_all(registry, left_out)? })
    }

    pub fn takes(&self, name: &str) -> bool {
        // Both lists are always asked, so that each glob that matches counts as used.
        let left_out = self.leaves_out(name);
        (self.taken.is_empty() || first_match(&self.taken, name).is_some()) && !left_out
    }

    /// The line of the glob that takes the name, or `otherwise` if it is taken without one.
    pub fn line_taking(&self, name: &str, otherwise: usize) -> Option<usize> {
        if !self.takes(name) {
            return None;
        }
        Some(first_match(&self.taken, name).map_or(otherwise, |glob| glob.line))
    }

    pub fn has_taking_globs(&self) -> bool {
        !self.taken.is_empty()
    }

    /// Whether every name that begins with `start` is left out. That is so if a glob ends in `*` and matches
    /// `start`.
    pub fn leaves_out_all_after(&self, start: &str) -> bool {
        self.left_out.iter().any(|glob| glob.pattern.text.ends_with('*') && glob.matches(start))
    }

    /// The globs that have matched nothing so far.
    pub fn unused(&self) -> impl Iterator<Item = &'a Pattern> {
        let globs = self.taken.iter().chain(&self.left_out);
        globs.filter(|glob| !glob.used.load(Ordering::Relaxed)).map(|glob| glob.pattern)
    }

    /// Whether there are globs that say what to take, and none of them has matched so far.
    pub fn has_taken_nothing(&self) -> bool {
        self.has_taking_globs() && self.taken.iter().all(|glob| !glob.used.load(Ordering::Relaxed))
    }

    pub fn leaves_out(&self, name: &str) -> bool {
        first_match(&self.left_out, name).is_some()
    }
}

fn compile_all<'a>(
    registry: &Registry,
    patterns: impl IntoIterator<Item = &'a Pattern>,
) -> Result<Vec<TrackedGlob<'a>>> {
    patterns.into_iter().map(|pattern| TrackedGlob::new(registry, pattern)).collect()
}

/// The first glob that matches the name. This asks every glob, so that each one that matches counts as used.
fn first_match<'a>(globs: &[TrackedGlob<'a>], name: &str) -> Option<&'a Pattern> {
    let mut first = None;
    for glob in globs {
        if glob.matches(name) {
            first.get_or_insert(glob.pattern);
        }
    }
    first
}

/// A compiled glob that remembers whether it has ever matched.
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
