//! The names of what builds and test runs leave behind. `docs/reference/built-in-lists.md` lists them too.

use std::path::Path;

/// By a common convention, a folder with this file holds only what can be made again.
pub const CACHE_TAG: &str = "CACHEDIR.TAG";

/// A `*` stands for any text.
#[rustfmt::skip]
const OUTPUT_NAMES: &[&str] = &[
    // Builds
    "build", "dist", "target", "*.egg-info", "*.o", "*.pyc", "*.tsbuildinfo", ".next", ".nuxt", ".svelte-kit",
    // Caches
    ".cache", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".eslintcache", ".parcel-cache", ".turbo",
    // Coverage
    "coverage", "htmlcov", ".nyc_output", ".coverage", ".coverage.*", "coverage.xml", "coverage.json", "coverage.out",
    "lcov.info", "*.profraw", "*.gcda", "*.gcno",
    // Logs and reports
    "log", "logs", "*.log", "junit.xml", "test-results", "playwright-report",
];

pub fn has_output_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    OUTPUT_NAMES.iter().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == *pattern,
    })
}

/// Whether insta writes this file beside a snapshot that differs, for `cargo insta review` to show.
pub fn is_pending_snapshot(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.ends_with(".snap.new") || name.ends_with(".pending-snap") {
        return true;
    }
    // A binary snapshot has its content in `NAME.snap.new.EXTENSION`.
    name.contains(".snap.new.") && path.with_extension("").exists()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_name() {
        let page = include_str!("../../../../docs/reference/built-in-lists.md");
        for name in super::OUTPUT_NAMES {
            assert!(page.contains(&format!("`{name}`")), "{name}");
        }
    }
}
