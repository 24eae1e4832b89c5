//! Keeps the parts of code coverage that tests hand over, and runs the commands that sum them up.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::dispatcher::Purpose;
use super::{Engine, EngineFailure};
use crate::base::error::{Context, Result};
use crate::kinds::{self, CoverageParts, CoverageReportCommand};
use crate::model::{CoveragePart, FamilyId, Invocation, Listing, Status, TestOutcome};

/// One file of parts for each family and configuration. The files lie in the run's folder, so no part of another
/// run is among them.
#[derive(Default)]
pub struct PartFiles(Vec<CoverageParts>);

impl PartFiles {
    pub fn add(
        &mut self,
        folder: &Path,
        family: FamilyId,
        invocation: &Invocation,
        part: CoveragePart,
    ) -> Result<()> {
        let CoveragePart { configuration, line } = part;
        let known =
            self.0.iter().position(|parts| parts.family == family && parts.configuration == configuration);
        let file = folder.join(format!("coverage.{}", known.unwrap_or(self.0.len())));
        let opened = File::options().create(true).append(true).open(&file);
        let appended = opened.and_then(|mut parts| writeln!(parts, "{line}"));
        appended.context(|| format!("cannot write {}", file.display()))?;
        if known.is_none() {
            self.0.push(CoverageParts { family, configuration, file, invocation: invocation.clone() });
        }
        Ok(())
    }
}

impl Engine<'_> {
    /// The commands that report the coverage. `planned_whole` are the families of which the plan left no test out.
    pub fn coverage_report_commands(&self, planned_whole: &[String]) -> Vec<CoverageReportCommand> {
        let Some(tests) = self.tests.as_ref().filter(|tests| !tests.coverage.0.is_empty()) else {
            return Vec::new();
        };
        let is_whole = |id: &FamilyId| {
            let name = &self.registry.families[*id].name;
            // A test that an unmet gate skips lowers the figure, as one that skips itself does.
            let is_cut_short = |test: &TestOutcome| test.status == Status::Cancelled && test.family == *name;
            planned_whole.contains(name) && !tests.outcomes.iter().any(is_cut_short)
        };
        let whole = Vec::from_iter((0..self.registry.families.len()).filter(is_whole));
        kinds::coverage_report_commands(self.registry, &tests.coverage.0, &whole)
    }

    pub fn sum_up(&mut self, summation: &CoverageReportCommand) -> Result<Listing, EngineFailure> {
        let command = (summation.family, summation.invocation.clone());
        Ok(self.outputs_of(&[command], Purpose::CoverageReport)?.remove(0))
    }
}
