//! Code coverage that each test measures by itself, and that one command combines after the last test.

use std::path::PathBuf;

use super::KINDS;
use crate::config::Registry;
use crate::model::{FamilyId, Invocation};

/// What the tests of one family have handed over under one configuration.
pub struct CoverageParts {
    pub family: FamilyId,
    pub configuration: String,
    /// A file with one line for each test's measurements.
    pub file: PathBuf,
    /// The command of one of those tests.
    pub invocation: Invocation,
}

/// A command that writes the reports, prints the figure, and fails if that is under the floor.
pub struct CoverageReportCommand {
    /// The family in whose sandbox the command runs.
    pub family: FamilyId,
    /// The families whose tests make one figure.
    pub members: Vec<FamilyId>,
    /// Tells this figure from others of the same families, and is the same on every machine.
    pub configuration: String,
    pub invocation: Invocation,
    /// Whether every test ran. If tests were left out, the command applies no floor.
    pub is_whole: bool,
    /// The exit codes with which the command has succeeded.
    pub passing_codes: &'static [i32],
}

/// The commands of all kinds that combine `parts`. `whole` are the families of which every test ran.
pub fn coverage_report_commands(
    registry: &Registry,
    parts: &[CoverageParts],
    whole: &[FamilyId],
) -> Vec<CoverageReportCommand> {
    let mut commands = Vec::new();
    for kind in KINDS {
        let of_kind: Vec<&CoverageParts> =
            parts.iter().filter(|part| registry.families[part.family].kind == kind.syntax()).collect();
        commands.extend(kind.coverage_report_commands(registry, &of_kind, whole));
    }
    commands
}
