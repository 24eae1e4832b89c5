//! Coverage that tests measure one by one, and that a last command sums up.

use std::path::PathBuf;

use super::KINDS;
use crate::config::Registry;
use crate::model::{FamilyId, Invocation};

/// What the tests of one family have handed over under one configuration.
pub struct CoverageParts {
    pub family: FamilyId,
    pub configuration: String,
    /// It has a line for each part.
    pub file: PathBuf,
    /// That of one of those tests.
    pub invocation: Invocation,
}

/// A command that writes the reports, prints the figure, and fails if that is under the floor.
pub struct Summation {
    /// In whose sandbox it runs.
    pub family: FamilyId,
    pub invocation: Invocation,
    /// Else tests were left out, and it applies no floor.
    pub is_whole: bool,
    pub passing_codes: &'static [i32],
}

/// `whole` are the families of which every test ran.
pub fn summations(registry: &Registry, parts: &[CoverageParts], whole: &[FamilyId]) -> Vec<Summation> {
    let of_kind = |kind: &&dyn super::Kind| {
        let own = parts.iter().filter(|it| registry.families[it.family].kind == kind.syntax());
        kind.summations(registry, &Vec::from_iter(own), whole)
    };
    KINDS.iter().flat_map(of_kind).collect()
}
