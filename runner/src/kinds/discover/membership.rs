//! Which family a test belongs to, and the words for when that is none or two.

use crate::base::error::{Error, Result};
use crate::config::{Pattern, Registry};
use crate::model::FamilyId;

/// A family's hold on a test, with the line that gives it.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    pub family: FamilyId,
    pub line: usize,
}

/// The one family that gets a test. A `remainder` family yields to every other.
pub fn owner(registry: &Registry, test: &str, claims: &[Claim]) -> Result<Option<FamilyId>> {
    let yields = |claim: &Claim| registry.families[claim.family].remainder;
    let all_yield = claims.iter().all(yields);
    let mut strongest = claims.iter().filter(|claim| all_yield || !yields(claim));
    match (strongest.next(), strongest.next()) {
        (Some(first), Some(second)) => Err(in_two_families(registry, test, *first, *second)),
        (only, _) => Ok(only.map(|claim| claim.family)),
    }
}

pub fn in_two_families(registry: &Registry, test: &str, first: Claim, second: Claim) -> Error {
    let [first, second] = [first, second]
        .map(|claim| format!("`{}` ({})", registry.families[claim.family].name, registry.at(claim.line)));
    Error::setup(format!("{test} is in two families: {first} and {second}"))
        .help("`exclude` it from one of them, or give exactly one of them `remainder = true`")
}

pub fn in_no_family(registry: &Registry, test: &str, line: usize) -> String {
    format!("{}: {test} is in no family", registry.at(line))
}

pub fn matches_nothing(registry: &Registry, pattern: &Pattern) -> String {
    format!("{}: `{}` matches nothing", registry.at(pattern.line), pattern.text)
}

pub fn bad_glob(registry: &Registry, pattern: &Pattern, cause: impl std::fmt::Display) -> Error {
    Error::setup(format!("{}: cannot use the glob `{}`: {cause}", registry.at(pattern.line), pattern.text))
}
