//! Builds every glob, so that wildcards mean the same throughout tripline.

use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;
pub use globset::{Error as GlobError, Glob, GlobMatcher, GlobSet};

/// A glob over names, such as those of variables, packages and tests. `*` matches anything, `/` too.
pub fn over_names(text: &str) -> Result<Glob, GlobError> {
    GlobBuilder::new(text).build()
}

/// A glob over paths. `*` and `?` stay within one folder, and `**` crosses folders.
pub fn over_paths(text: &str) -> Result<Glob, GlobError> {
    builder_over_paths(text).build()
}

/// Like [`over_paths`], but an alternative may be empty, as in `a{,b}`. So it matches what [`super::walk`] finds.
pub fn over_walked_paths(text: &str) -> Result<Glob, GlobError> {
    builder_over_paths(text).empty_alternates(true).build()
}

fn builder_over_paths(text: &str) -> GlobBuilder<'_> {
    let mut builder = GlobBuilder::new(text);
    builder.literal_separator(true);
    builder
}

/// The plain path that a glob starts with, and the rest.
pub fn split_at_wildcard(text: &str) -> (PathBuf, PathBuf) {
    let is_literal = |part: &Component| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{']);
    let parts = Path::new(text).components();
    let literal_start = parts.clone().take_while(is_literal).collect();
    let rest = parts.skip_while(is_literal).collect();
    (literal_start, rest)
}

/// The glob that matches only this text.
pub fn escape(text: &str) -> String {
    // A backslash goes in brackets too, since the registry takes `\\a` for a path from Windows.
    globset::escape(text).replace('\\', r"[\]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sort_of_glob_matches_its_own_way() {
        for (text, subject, expected) in [
            ("a*", "ab", [true, true, true]),
            ("a*", "a/b", [true, false, false]),
            ("a/**/c", "a/b/b/c", [true, true, true]),
            ("a{,b}", "a", [false, false, true]),
        ] {
            let globs = [over_names(text), over_paths(text), over_walked_paths(text)];
            assert_eq!(
                globs.map(|glob| glob.unwrap().compile_matcher().is_match(subject)),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn an_escaped_text_matches_only_itself() {
        for text in [r"a\b", "a*", "[a]?", "{a,b}", r"a\"] {
            let matcher = over_paths(&escape(text)).unwrap().compile_matcher();
            assert!(matcher.is_match(text) && !matcher.is_match("ab") && !matcher.is_match("a"), "{text}");
        }
    }
}
