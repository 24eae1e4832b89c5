//! A glob over paths, cut into one step a folder, so that a walk knows where it can still match.

use std::ffi::OsString;

use crate::base::glob::{GlobError, GlobMatcher, over_names};

/// A glob with more alternatives is refused, since expanding them would not end soon.
const MOST_ALTERNATIVES: usize = 4096;

/// One way for a glob to match.
pub struct WalkRoute {
    /// The caller's number for the glob.
    pub(super) glob: usize,
    pub(super) steps: Vec<GlobStep>,
    /// Only asked about the files that other routes lead to.
    pub(super) is_passive: bool,
}

pub enum GlobStep {
    Name(OsString),
    Wildcard(NameWildcard),
    /// `**`: any number of folders.
    AnyDepth,
}

pub enum NameWildcard {
    /// One `*` between two literals, which most globs are, and which needs no regular expression.
    Around(String, String),
    General(GlobMatcher),
}

impl NameWildcard {
    pub fn matches(&self, name: &OsString) -> bool {
        match self {
            Self::Around(start, end) => name
                .as_encoded_bytes()
                .strip_prefix(start.as_bytes())
                .is_some_and(|rest| rest.ends_with(end.as_bytes())),
            Self::General(glob) => glob.is_match(name),
        }
    }
}

/// One route for each alternative in the glob's braces. None ends in [`GlobStep::AnyDepth`].
pub fn routes(number: usize, glob: &str, is_passive: bool) -> Result<Vec<WalkRoute>, String> {
    let (mut pending, mut routes) = (vec![glob.to_owned()], Vec::new());
    while let Some(glob) = pending.pop() {
        match expand_first_braces(&glob) {
            Some(alternatives) => pending.extend(alternatives),
            None => {
                let steps = steps(&glob).map_err(|error| error.kind().to_string())?;
                routes.push(WalkRoute { glob: number, steps, is_passive });
            }
        }
        if routes.len() > MOST_ALTERNATIVES {
            return Err(format!("its braces make more than {MOST_ALTERNATIVES} alternatives"));
        }
    }
    Ok(routes)
}

fn steps(glob: &str) -> Result<Vec<GlobStep>, GlobError> {
    let root = glob.starts_with('/').then_some("/");
    let parts = root.into_iter().chain(glob.split('/').filter(|part| !matches!(*part, "" | ".")));
    let mut steps = parts.map(step).collect::<Result<Vec<_>, _>>()?;
    if matches!(steps.last(), Some(GlobStep::AnyDepth)) {
        steps.push(step("*")?);
    }
    Ok(steps)
}

fn step(part: &str) -> Result<GlobStep, GlobError> {
    let is_literal = |text: &str| !text.contains(['*', '?', '[', '\\']);
    Ok(match part.split_once('*') {
        _ if part == "**" => GlobStep::AnyDepth,
        _ if is_literal(part) => GlobStep::Name(part.into()),
        Some((start, end)) if is_literal(start) && is_literal(end) => {
            GlobStep::Wildcard(NameWildcard::Around(start.to_owned(), end.to_owned()))
        }
        _ => GlobStep::Wildcard(NameWildcard::General(over_names(part)?.compile_matcher())),
    })
}

fn expand_first_braces(glob: &str) -> Option<Vec<String>> {
    let (mut cuts, mut depth, mut in_class) = (Vec::new(), 0, false);
    let mut bytes = glob.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (byte, depth) {
            (b']', _) => in_class = false,
            _ if in_class => {}
            (b'[', _) => in_class = true,
            (b'\\', _) => _ = bytes.next(),
            (b'{', 0) => (cuts, depth) = (vec![at], 1),
            (b'{', _) => depth += 1,
            (b',', 1) => cuts.push(at),
            (b'}', 1) => {
                cuts.push(at);
                let (before, after) = (&glob[..cuts[0]], &glob[at + 1..]);
                return Some(
                    cuts.windows(2).map(|cut| [before, &glob[cut[0] + 1..cut[1]], after].concat()).collect(),
                );
            }
            (b'}', 2..) => depth -= 1,
            _ => {}
        }
    }
    None
}
