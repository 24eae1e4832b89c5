//! A path, or a pattern under a folder.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Captures, Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Result};
use crate::base::glob::{self, GlobError, GlobMatcher};
use crate::base::host::Host;
use crate::base::paths::{AnyPath, lies_in, resolve};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PathRule {
    /// Kept apart from the pattern, as the names of a project's own folders may hold `[` or `*`.
    base: AnyPath,
    below: PathsBelow,
    #[serde(skip)]
    compiled: OnceLock<Option<CompiledPattern>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum PathsBelow {
    /// The base too.
    All,
    /// What matches, and everything under that.
    Glob(String),
    /// Only the paths that match this regular expression.
    Files(String),
}

#[derive(Debug, Clone)]
enum CompiledPattern {
    Glob(GlobMatcher),
    Files(Regex),
}

impl PathRule {
    /// A path and everything under it.
    pub fn exactly(path: &Path) -> Self {
        Self { base: path.into(), below: PathsBelow::All, compiled: OnceLock::new() }
    }

    pub fn new(base: PathBuf, glob: &str) -> Result<Self, GlobError> {
        // `folder/**` also allows making the folder.
        if matches!(glob, "" | "**") {
            return Ok(Self::exactly(&base));
        }
        compile_glob(glob)?;
        Ok(Self { below: PathsBelow::Glob(glob.to_owned()), ..Self::exactly(&base) })
    }

    /// The files whose path below `folder` matches a regular expression over bytes.
    pub fn files(folder: &Path, expression: &str) -> Self {
        Self { below: PathsBelow::Files(expression.to_owned()), ..Self::exactly(folder) }
    }

    /// A rule as the registry at `root` spells it.
    pub fn parse(written: &str, host: &Host, root: &Path) -> Result<Self> {
        let rule = Self::parse_unresolved(written, host, root)?;
        Ok(Self { base: resolve(&rule.base).into(), ..rule })
    }

    pub fn parse_unresolved(written: &str, host: &Host, root: &Path) -> Result<Self> {
        let (literal, glob) = glob::split_at_wildcard(written);
        let base = host.expand(&literal.to_string_lossy(), root).components().collect();
        Self::new(base, &glob.to_string_lossy()).context(|| format!("`{written}` is not a valid glob"))
    }

    /// The path that holds every match.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// The folder that must be writable for every match to be removed or made.
    pub fn folder_around(&self) -> &Path {
        match self.below {
            PathsBelow::All => self.base.parent().unwrap_or(&self.base),
            PathsBelow::Glob(_) | PathsBelow::Files(_) => &self.base,
        }
    }

    /// What must match below the base, as a regular expression that even seatbelt's understands: one with plain groups
    /// and no `\x`. `None` for a plain path.
    pub fn simple_expression(&self) -> Option<String> {
        let glob = match &self.below {
            PathsBelow::All => return None,
            PathsBelow::Files(expression) => return Some(format!("({expression})")),
            PathsBelow::Glob(glob) => glob::over_paths(glob).ok()?,
        };
        static PIECES: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^\(\?-u\)\^|\$$|\(\?:|\\x[0-9a-f]{2}|\\.").expect("the pattern is valid")
        });
        let plain = PIECES.replace_all(glob.regex().as_bytes(), |found: &Captures| match &found[0] {
            b"(?:" => b"(".into(),
            [b'\\', b'x', digits @ ..] => {
                Vec::from_iter(u8::from_str_radix(&String::from_utf8_lossy(digits), 16))
            }
            escaped @ [b'\\', _] => literal_expression(&String::from_utf8_lossy(&escaped[1..])).into(),
            _ => Vec::new(),
        });
        Some(format!("({})(/.*)?", String::from_utf8_lossy(&plain)))
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.matched_length(path).is_some()
    }

    /// The length of the outermost match that is `path` or holds it.
    pub fn matched_length(&self, path: &Path) -> Option<usize> {
        if !lies_in(path, &self.base) {
            return None;
        }
        if self.below == PathsBelow::All {
            return Some(self.base.as_os_str().len());
        }
        let relative = path.strip_prefix(&self.base).ok()?;
        let matched = match self.compiled.get_or_init(|| self.compile()).as_ref()? {
            CompiledPattern::Glob(glob) => relative
                .ancestors()
                .filter(|part| !part.as_os_str().is_empty() && glob.is_match(part))
                .last()?,
            CompiledPattern::Files(files) if files.is_match(relative.as_os_str().as_encoded_bytes()) => {
                relative
            }
            CompiledPattern::Files(_) => return None,
        };
        Some(self.base.join(matched).as_os_str().len())
    }

    /// Whether a match may have to lie under this folder.
    pub fn leads_through(&self, folder: &Path) -> bool {
        lies_in(&self.base, folder)
            || match self.below {
                PathsBelow::All => false,
                PathsBelow::Glob(_) => self.glob_below(folder).is_some(),
                PathsBelow::Files(_) => self.depth() != Some(1) && lies_in(folder, &self.base),
            }
    }

    /// The rules for where the symlinks lead that lie on the way to a match, or are one.
    pub fn behind_links(&self) -> Vec<Self> {
        let links = self.walk().filter(|entry| entry.path_is_symlink());
        let behind = |link: &Path| match self.matched_length(link) {
            Some(length) => (length == link.as_os_str().len()).then(|| vec![Self::exactly(&resolve(link))]),
            // `**` follows no link, so the glob gets shorter each time.
            None => {
                let rest = self.glob_below(link).filter(|rest| !rest.starts_with("**"))?;
                let rule = Self::new(resolve(link), &rest).ok()?;
                Some([rule.behind_links(), vec![rule]].concat())
            }
        };
        links.filter_map(|link| behind(link.path())).flatten().collect()
    }

    /// What is left of the glob for the paths under this folder, if one of them can match.
    fn glob_below(&self, folder: &Path) -> Option<String> {
        let PathsBelow::Glob(glob) = &self.below else { return None };
        let mut rest = glob.as_str();
        for name in folder.strip_prefix(&self.base).ok()? {
            let (step, after) = rest.split_once('/')?;
            // Only a brace that holds a slash fails to compile, and then anything may follow.
            match compile_glob(step) {
                Ok(matcher) if step != "**" => rest = matcher.is_match(name).then_some(after)?,
                _ => return Some(format!("**/{rest}")),
            }
        }
        Some(rest.to_owned())
    }

    /// The outermost matches that are there now. A plain path is its own match, there or not.
    pub fn present_matches(&self) -> Vec<PathBuf> {
        if self.below == PathsBelow::All {
            return vec![self.base.to_path_buf()];
        }
        let paths = self.walk().map(ignore::DirEntry::into_path);
        paths.filter(|path| self.matched_length(path) == Some(path.as_os_str().len())).collect()
    }

    fn walk(&self) -> impl Iterator<Item = ignore::DirEntry> {
        ignore::WalkBuilder::new(&self.base).standard_filters(false).max_depth(self.depth()).build().flatten()
    }

    /// How far below the base a match can lie, if there is a limit.
    fn depth(&self) -> Option<usize> {
        match &self.below {
            PathsBelow::All => Some(0),
            PathsBelow::Glob(glob) if !glob.contains("**") => Some(glob.split('/').count()),
            PathsBelow::Files(expression) if !expression.replace("[^/]", "").contains('/') => Some(1),
            _ => None,
        }
    }

    fn compile(&self) -> Option<CompiledPattern> {
        match &self.below {
            PathsBelow::All => None,
            PathsBelow::Glob(glob) => compile_glob(glob).ok().map(CompiledPattern::Glob),
            PathsBelow::Files(expression) => RegexBuilder::new(&format!("^(?:{expression})$"))
                .unicode(false)
                .build()
                .ok()
                .map(CompiledPattern::Files),
        }
    }
}

impl PartialEq for PathRule {
    fn eq(&self, other: &Self) -> bool {
        (&self.base, &self.below) == (&other.base, &other.below)
    }
}

fn compile_glob(glob: &str) -> Result<GlobMatcher, GlobError> {
    Ok(glob::over_paths(glob)?.compile_matcher())
}

pub fn literal_expression(text: &str) -> String {
    text.chars()
        .flat_map(|it| r"\.+*?()|[]{}^$".contains(it).then_some('\\').into_iter().chain([it]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_that_fits_the_globs_start_leads_to_a_match() {
        for (glob, folder, leads) in [
            ("*/cache", "/no", true),
            ("*/cache", "/no/home/.ssh", true),
            ("*/cache", "/no/home/.ssh/a", false),
            ("a*/b/*.db", "/no/home/x", false),
            ("a*/b/*.db", "/no/home/ax/b", true),
            ("a*/**/c", "/no/home/ax/y/z", true),
            ("*.db", "/no/home/x", false),
            ("{a/b,c}/d", "/no/home/a/b", true),
        ] {
            assert_eq!(
                PathRule::new("/no/home".into(), glob).unwrap().leads_through(folder.as_ref()),
                leads,
                "{glob} through {folder}"
            );
        }
    }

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
