//! Keeps the parts of coverage that tests hand over, and runs the commands that sum them up.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::dispatcher::Purpose;
use super::{Engine, EngineFailure};
use crate::base::error::{Context, Result};
use crate::kinds::{self, CoverageParts, Summation};
use crate::model::{FamilyId, Invocation, Listing};

/// The files lie in the run's folder, so no part of another run is among them.
#[derive(Default)]
pub struct PartFiles(Vec<CoverageParts>);

impl PartFiles {
    pub fn add(
        &mut self,
        folder: &Path,
        family: FamilyId,
        invocation: &Invocation,
        part: &str,
    ) -> Result<()> {
        let file = folder.join(format!("coverage.{family}"));
        let appended =
            File::options().create(true).append(true).open(&file).and_then(|mut it| writeln!(it, "{part}"));
        appended.context(|| format!("cannot write {}", file.display()))?;
        if self.0.iter().all(|known| known.family != family) {
            self.0.push(CoverageParts { family, file, invocation: invocation.clone() });
        }
        Ok(())
    }
}

impl Engine<'_> {
    /// `planned_whole` are the families of which the plan left no test out.
    pub fn summations(&self, planned_whole: &[String]) -> Vec<Summation> {
        let Some(tests) = self.tests.as_ref().filter(|tests| !tests.coverage.0.is_empty()) else {
            return Vec::new();
        };
        let is_whole = |id: &FamilyId| {
            let name = &self.registry.families[*id].name;
            planned_whole.contains(name) && !tests.cut_short().any(|family| family == name)
        };
        let whole = Vec::from_iter((0..self.registry.families.len()).filter(is_whole));
        kinds::summations(self.registry, &tests.coverage.0, &whole)
    }

    pub fn sum_up(&mut self, summation: &Summation) -> Result<Listing, EngineFailure> {
        let command = (summation.family, summation.invocation.clone());
        Ok(self.ask(&[command], Purpose::Summing)?.remove(0))
    }
}
