//! A glob over paths, cut into one step a folder, so that a walk knows where it can still match.

use std::ffi::OsString;

use crate::base::glob::{GlobError, GlobMatcher, over_names};

/// A glob with more alternatives is refused, since expanding them would take too long.
const MAX_ALTERNATIVES: usize = 4096;

/// One way for a glob to match. `{a,b}/*.sh` has two routes, of two steps each.
pub struct WalkRoute {
    /// The caller's number for the glob.
    pub(super) glob: usize,
    pub(super) steps: Vec<GlobStep>,
    /// A passive route finds no files of its own. It is only matched against those that the other routes find.
    pub(super) is_passive: bool,
}

/// What a glob has between two slashes.
pub enum GlobStep {
    Name(OsString),
    Wildcard(NameWildcard),
    /// `**`: any number of folders.
    AnyDepth,
}

pub enum NameWildcard {
    /// One `*` between two literals. Most globs have this form, which needs no regular expression.
    PrefixAndSuffix(String, String),
    General(GlobMatcher),
}

impl NameWildcard {
    pub fn matches(&self, name: &OsString) -> bool {
        match self {
            Self::PrefixAndSuffix(start, end) => name
                .as_encoded_bytes()
                .strip_prefix(start.as_bytes())
                .is_some_and(|rest| rest.ends_with(end.as_bytes())),
            Self::General(glob) => glob.is_match(name),
        }
    }
}

/// One route for each alternative in the glob's braces. No route ends in [`GlobStep::AnyDepth`].
///
/// The walk reports a match of this glob by `number`. An error says what is wrong with the glob.
pub fn routes(number: usize, glob: &str, is_passive: bool) -> Result<Vec<WalkRoute>, String> {
    let mut pending = vec![glob.to_owned()];
    let mut routes = Vec::new();
    while let Some(glob) = pending.pop() {
        match expand_first_braces(&glob) {
            Some(alternatives) => pending.extend(alternatives),
            None => {
                let steps = steps(&glob).map_err(|error| error.kind().to_string())?;
                routes.push(WalkRoute { glob: number, steps, is_passive });
            }
        }
        if routes.len() > MAX_ALTERNATIVES {
            return Err(format!("its braces make more than {MAX_ALTERNATIVES} alternatives"));
        }
    }
    Ok(routes)
}

fn steps(glob: &str) -> Result<Vec<GlobStep>, GlobError> {
    let mut steps = Vec::new();
    if glob.starts_with('/') {
        steps.push(GlobStep::Name("/".into()));
    }
    for part in glob.split('/') {
        if !matches!(part, "" | ".") {
            steps.push(step(part)?);
        }
    }
    if matches!(steps.last(), Some(GlobStep::AnyDepth)) {
        steps.push(step("*")?);
    }
    Ok(steps)
}

fn step(part: &str) -> Result<GlobStep, GlobError> {
    if part == "**" {
        return Ok(GlobStep::AnyDepth);
    }
    if is_literal(part) {
        return Ok(GlobStep::Name(part.into()));
    }
    let wildcard = match part.split_once('*') {
        Some((start, end)) if is_literal(start) && is_literal(end) => {
            NameWildcard::PrefixAndSuffix(start.to_owned(), end.to_owned())
        }
        _ => NameWildcard::General(over_names(part)?.compile_matcher()),
    };
    Ok(GlobStep::Wildcard(wildcard))
}

fn is_literal(text: &str) -> bool {
    !text.contains(['*', '?', '[', '\\'])
}

/// Turns `a{b,c}d` into `abd` and `acd`. Inner and later braces stay. `None` if the glob has no pair of braces.
fn expand_first_braces(glob: &str) -> Option<Vec<String>> {
    let cuts = first_braces(glob)?;
    let before = &glob[..cuts[0]];
    let after = &glob[cuts[cuts.len() - 1] + 1..];
    let mut expanded = Vec::new();
    for pair in cuts.windows(2) {
        let alternative = &glob[pair[0] + 1..pair[1]];
        expanded.push([before, alternative, after].concat());
    }
    Some(expanded)
}

/// The positions of the first `{`, of the commas that belong to it, and of its `}`.
fn first_braces(glob: &str) -> Option<Vec<usize>> {
    let mut cuts = Vec::new();
    let mut depth = 0;
    let mut in_brackets = false;
    let mut bytes = glob.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        if in_brackets {
            in_brackets = byte != b']';
            continue;
        }
        match byte {
            b'[' => in_brackets = true,
            b'\\' => {
                // The next byte is escaped, and so has no special meaning.
                bytes.next();
            }
            b'{' => {
                if depth == 0 {
                    cuts.push(at);
                }
                depth += 1;
            }
            b',' if depth == 1 => cuts.push(at),
            b'}' if depth == 1 => {
                cuts.push(at);
                return Some(cuts);
            }
            b'}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    None
}
