//! One entry of `allow`: a path, or a glob under a folder.

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use globset::GlobMatcher;
use serde::{Deserialize, Serialize};

use crate::base::host::Host;
use crate::base::paths::{AnyPath, lies_in, resolve};

/// Matches a path and everything under it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PathRule {
    /// Kept apart from the glob, as the names of a project's own folders may hold `[` or `*`.
    base: AnyPath,
    glob: String,
    #[serde(skip)]
    matcher: OnceLock<Option<GlobMatcher>>,
}

impl PathRule {
    pub fn new(base: PathBuf, glob: &str) -> Result<Self, globset::Error> {
        compile(glob)?;
        Ok(Self { glob: glob.to_owned(), ..Self::exactly(&base) })
    }

    pub fn exactly(path: &Path) -> Self {
        Self { base: path.into(), glob: String::new(), matcher: OnceLock::new() }
    }

    /// A rule as the registry spells it.
    pub fn parse(text: &str, host: &Host, root: &Path) -> Result<Self, globset::Error> {
        let is_literal =
            |part: &Component| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{']);
        let literal: PathBuf = Path::new(text).components().take_while(is_literal).collect();
        let glob: PathBuf = Path::new(text).components().skip_while(is_literal).collect();
        let base: PathBuf = host.expand(&literal.to_string_lossy(), root).components().collect();
        let glob = glob.to_string_lossy();
        // `folder/**` also allows making the folder.
        Self::new(resolve(&base), if glob == "**" { "" } else { &glob })
    }

    /// The path that holds every match.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// The folder that must be writable for every match to be removed or made.
    pub fn folder_around(&self) -> &Path {
        self.base.parent().filter(|_| self.glob.is_empty()).unwrap_or(&self.base)
    }

    pub fn matches(&self, path: &Path) -> bool {
        if !lies_in(path, &self.base) || self.glob.is_empty() {
            return lies_in(path, &self.base);
        }
        let Some(matcher) = self.matcher.get_or_init(|| compile(&self.glob).ok()) else { return false };
        let relative = path.strip_prefix(&self.base).unwrap_or(path);
        relative.ancestors().any(|part| !part.as_os_str().is_empty() && matcher.is_match(part))
    }

    /// Whether a match may have to lie under this folder, which a test must then be able to make.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "for the layers"))]
    pub fn leads_through(&self, folder: &Path) -> bool {
        lies_in(&self.base, folder) || (self.glob.contains('/') && lies_in(folder, &self.base))
    }
}

impl PartialEq for PathRule {
    fn eq(&self, other: &Self) -> bool {
        (&self.base, &self.glob) == (&other.base, &other.glob)
    }
}

fn compile(glob: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(crate::base::glob::over_paths(glob)?.compile_matcher())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_match_what_users_mean() {
        let host = Host { homes: vec!["/no/home".into()], ..Host::default() };
        for (rule, path, expected) in [
            ("~/.cache/app", "/no/home/.cache/app/x", true),
            ("~/.cache/app/", "/no/home/.cache/app", true),
            ("~/.cache/app", "/no/home/.cache/apple", false),
            ("./snap/**", "/no/[a]/snap", true),
            ("snap/*.txt", "/no/[a]/snap/a.txt", true),
            ("snap/*.txt", "/no/[a]/snap/deep/a.txt", false),
            ("*/out", "/no/[a]/x/out/file", true),
            ("*", "/no/[a]", false),
        ] {
            let parsed = PathRule::parse(rule, &host, Path::new("/no/[a]")).unwrap();
            assert_eq!(parsed.matches(Path::new(path)), expected, "{rule} on {path}");
        }
    }
}
