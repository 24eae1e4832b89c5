//! Sums up the code coverage that the tests have measured, once all have run.

use super::Project;
use crate::base::error::{Error, ErrorClass};
use crate::kinds::kind_of;
use crate::model::Exit;
use crate::report::{PartialCoverage, Terminal, no_floor_note};
use crate::sys::signals;

/// What summing up adds to the report.
#[derive(Default)]
pub struct CoverageResult {
    pub notes: Vec<String>,
    pub failures: Vec<Error>,
    /// The figures to which no floor was applied, for `merge`.
    pub parts: Vec<PartialCoverage>,
}

/// Runs each family's coverage report, and shows it. A floor applies only to the `whole_families`, of which every
/// test was selected.
pub fn sum_up(project: &mut Project, whole_families: &[String], terminal: &mut Terminal) -> CoverageResult {
    let mut result = CoverageResult::default();
    for summation in project.engine.coverage_report_commands(whole_families) {
        if signals::interruption().is_some() {
            break;
        }
        let name = &project.registry.families[summation.family].name;
        let mut answer = match project.engine.sum_up(&summation) {
            Ok(answer) => answer,
            Err(failure) => {
                let why = project.wording.error(failure).message();
                let summary = format!("the coverage of `{name}` was not summed up: {why}");
                result.failures.push(Error::setup(summary));
                continue;
            }
        };
        let families = &project.registry.families;
        if let Some(figures) = kind_of(&families[summation.family]).read_coverage_figures(&mut answer.stdout)
        {
            result.parts.push(PartialCoverage {
                families: summation.members.iter().map(|id| families[*id].name.clone()).collect(),
                configuration: summation.configuration.clone(),
                figures,
            });
        }
        let output = format!("{}{}", answer.stderr, String::from_utf8_lossy(&answer.stdout));
        let output = project.wording.hide_in_output(&output);
        terminal.show("coverage", output.trim());
        if !matches!(answer.exit, Exit::Code(code) if summation.passing_codes.contains(&code)) {
            let last_line = output.trim().lines().last().unwrap_or_default();
            let summary = format!("the coverage report of `{name}` {}: {last_line}", answer.exit);
            result.failures.push(Error::new(ErrorClass::Failed, summary));
        } else if !summation.is_whole {
            result.notes.push(no_floor_note(name));
        }
    }
    result
}
