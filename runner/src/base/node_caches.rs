//! The caches of Node's test runners. A runner checks each entry against its source before it uses it.

use std::ffi::OsStr;
use std::path::Path;

/// Where tripline has jest keep its cache, from the project's folder.
pub const JEST_CACHE: &str = "node_modules/.cache/jest";

/// Whether the path is such a cache, lies in one, or is the folder that holds several.
pub fn is_node_cache(path: &Path) -> bool {
    let mut below = path.iter().skip_while(|name| *name != "node_modules").skip(1).map(OsStr::to_str);
    match below.next().flatten() {
        Some(".vite" | ".vite-temp" | ".vitest") => true,
        Some(".cache") => matches!(below.next(), None | Some(Some("jest" | "@babel"))),
        // Before version 6, Vite compiles its configuration to such a file beside it.
        _ => path.file_name().and_then(OsStr::to_str).is_some_and(|name| {
            name.starts_with("vite") && name.contains(".timestamp-") && name.ends_with(".mjs")
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runners_own_caches_count() {
        for (path, expected) in [
            (JEST_CACHE, true),
            ("/app/web/node_modules/.vite/vitest/results.json", true),
            ("node_modules/.cache", true),
            ("vitest.config.ts.timestamp-1-a.mjs", true),
            ("node_modules/.cache/fixtures/a.json", false),
            ("node_modules/.prisma/client.js", false),
            ("node_modules/a/.vite/b", false),
            ("node_modules", false),
            ("src/.vite/a", false),
        ] {
            assert_eq!(is_node_cache(path.as_ref()), expected, "{path}");
        }
    }
}
