//! A set of paths: a plain path with all that lies under it, or a pattern below a folder.
//!
//! A [`PathRule`] has a base, which is never a pattern, and says which paths below the base match. `~/.cache/*/db` has
//! the base `~/.cache` and the glob `*/db`. Rules travel to the workers as text, and each compiles its pattern when it
//! is first needed.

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
    /// This is kept apart from the pattern, as the names of a project's own folders may hold `[` or `*`.
    base: AnyPath,
    below: PathsBelow,
    /// The cell holds `None` if the pattern does not compile, and the rule then matches nothing.
    #[serde(skip)]
    compiled: OnceLock<Option<CompiledPattern>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum PathsBelow {
    /// The base, and everything under it.
    All,
    /// The paths that match this glob, and everything under those.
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

    /// The paths that match `glob` below `base`, and everything under those.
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

    /// Reads a rule as the registry in the folder `root` spells it, and resolves the symlinks in its base.
    pub fn parse(written: &str, host: &Host, root: &Path) -> Result<Self> {
        let rule = Self::parse_unresolved(written, host, root)?;
        Ok(Self { base: resolve(&rule.base).into(), ..rule })
    }

    /// Like [`Self::parse`], but symlinks stay as they are written.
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
        Some(format!("({})(/.*)?", simplify_expression(glob.regex())))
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
            CompiledPattern::Glob(glob) => {
                let candidates = relative.ancestors().filter(|ancestor| !ancestor.as_os_str().is_empty());
                candidates.filter(|ancestor| glob.is_match(ancestor)).last()?
            }
            CompiledPattern::Files(files) => {
                if !files.is_match(relative.as_os_str().as_encoded_bytes()) {
                    return None;
                }
                relative
            }
        };
        Some(self.base.join(matched).as_os_str().len())
    }

    /// Whether the path matches, and no folder above it does.
    fn is_outermost_match(&self, path: &Path) -> bool {
        self.matched_length(path) == Some(path.as_os_str().len())
    }

    /// Whether a match may have to lie under this folder.
    pub fn leads_through(&self, folder: &Path) -> bool {
        if lies_in(&self.base, folder) {
            return true;
        }
        match self.below {
            PathsBelow::All => false,
            PathsBelow::Glob(_) => self.glob_below(folder).is_some(),
            PathsBelow::Files(_) => self.depth() != Some(1) && lies_in(folder, &self.base),
        }
    }

    /// More rules, for the files that this one reaches only through a symlink. The link is a match, or lies on the way
    /// to one.
    pub fn behind_links(&self) -> Vec<Self> {
        let mut rules = Vec::new();
        for entry in self.walk() {
            if !entry.path_is_symlink() {
                continue;
            }
            let link = entry.path();
            if self.is_outermost_match(link) {
                rules.push(Self::exactly(&resolve(link)));
            } else if !self.matches(link)
                && let Some(rule) = self.continued_behind(link)
            {
                rules.extend(rule.behind_links());
                rules.push(rule);
            }
        }
        rules
    }

    /// The rest of the glob, as a rule below the folder that a link on the way leads to.
    fn continued_behind(&self, link: &Path) -> Option<Self> {
        let rest = self.glob_below(link)?;
        // `**` follows no link. So the glob gets shorter with each link, and a circle of links comes to an end.
        if rest.starts_with("**") {
            return None;
        }
        Self::new(resolve(link), &rest).ok()
    }

    /// What is left of the glob for the paths under this folder, if one of them can match.
    fn glob_below(&self, folder: &Path) -> Option<String> {
        let PathsBelow::Glob(glob) = &self.below else { return None };
        let mut rest = glob.as_str();
        for name in folder.strip_prefix(&self.base).ok()? {
            let (step, after_step) = rest.split_once('/')?;
            // Only a brace that holds a slash fails to compile. Anything may follow then, as after `**`.
            let matcher = match compile_glob(step) {
                Ok(matcher) if step != "**" => matcher,
                _ => return Some(format!("**/{rest}")),
            };
            if !matcher.is_match(name) {
                return None;
            }
            rest = after_step;
        }
        Some(rest.to_owned())
    }

    /// The outermost matches that are there now. A plain path is its own match, there or not.
    pub fn present_matches(&self) -> Vec<PathBuf> {
        if self.below == PathsBelow::All {
            return vec![self.base.to_path_buf()];
        }
        let paths = self.walk().map(ignore::DirEntry::into_path);
        paths.filter(|path| self.is_outermost_match(path)).collect()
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
            PathsBelow::Files(expression) => {
                let regex = RegexBuilder::new(&format!("^(?:{expression})$")).unicode(false).build().ok()?;
                Some(CompiledPattern::Files(regex))
            }
        }
    }
}

impl PartialEq for PathRule {
    fn eq(&self, other: &Self) -> bool {
        self.base == other.base && self.below == other.below
    }
}

fn compile_glob(glob: &str) -> Result<GlobMatcher, GlobError> {
    Ok(glob::over_paths(glob)?.compile_matcher())
}

/// A regular expression that matches exactly this text, in a syntax that seatbelt reads too.
pub fn literal_expression(text: &str) -> String {
    let mut expression = String::new();
    for character in text.chars() {
        if r"\.+*?()|[]{}^$".contains(character) {
            expression.push('\\');
        }
        expression.push(character);
    }
    expression
}

/// Rewrites the regular expression that a glob compiles to, with plain groups, no `\x` and no anchors.
fn simplify_expression(expression: &str) -> String {
    static UNSUPPORTED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\(\?-u\)\^|\$$|\(\?:|\\x[0-9a-f]{2}|\\.").expect("the pattern is valid")
    });
    let simple = UNSUPPORTED.replace_all(expression.as_bytes(), |found: &Captures| simplify_piece(&found[0]));
    String::from_utf8_lossy(&simple).into_owned()
}

fn simplify_piece(piece: &[u8]) -> Vec<u8> {
    match piece {
        b"(?:" => b"(".to_vec(),
        [b'\\', b'x', digits @ ..] => match u8::from_str_radix(&String::from_utf8_lossy(digits), 16) {
            Ok(byte) => vec![byte],
            Err(_) => Vec::new(),
        },
        [b'\\', escaped] => literal_expression(&String::from_utf8_lossy(&[*escaped])).into_bytes(),
        // What is left are the anchors at the start and the end.
        _ => Vec::new(),
    }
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
