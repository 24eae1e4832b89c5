//! The entries of a family's `exclude` that name tests, and not files.

use std::cell::Cell;

use crate::base::error::Result;
use crate::base::glob::{self, GlobMatcher};
use crate::config::{Family, Pattern, Registry};
use crate::kinds::ownership;

pub struct ExcludedIds<'a>(Vec<ExcludedId<'a>>);

struct ExcludedId<'a> {
    pattern: &'a Pattern,
    glob: GlobMatcher,
    is_used: Cell<bool>,
}

impl<'a> ExcludedIds<'a> {
    pub fn of(registry: &Registry, family: &'a Family) -> Result<Self> {
        let mut entries = Vec::new();
        for pattern in family.exclude.iter().filter(|pattern| pattern.text.contains("::")) {
            // Brackets hold a test's parameters here, so they are no wildcard.
            let text = pattern.text.replace('[', "[[]");
            let glob =
                glob::over_names(&text).map_err(|cause| ownership::bad_glob(registry, pattern, cause))?;
            entries.push(ExcludedId { pattern, glob: glob.compile_matcher(), is_used: Cell::new(false) });
        }
        Ok(Self(entries))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The entry that names the test, its function or one of its classes.
    pub fn entry_for(&self, id: &str) -> Option<&'a Pattern> {
        let function_end = id.find("::").and_then(|start| Some(start + id[start..].find('[')?));
        let function = &id[..function_end.unwrap_or(id.len())];
        let mut names = vec![id, function];
        names.extend(function.match_indices("::").skip(1).map(|(end, _)| &function[..end]));
        let mut first = None;
        for entry in &self.0 {
            if entry.pattern.text == id || names.iter().any(|name| entry.glob.is_match(name)) {
                entry.is_used.set(true);
                first.get_or_insert(entry.pattern);
            }
        }
        first
    }

    /// The entries that have named no test so far.
    pub fn unused(&self) -> impl Iterator<Item = &'a Pattern> {
        self.0.iter().filter(|entry| !entry.is_used.get()).map(|entry| entry.pattern)
    }
}
