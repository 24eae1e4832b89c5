//! Sums up the coverage that the tests have measured, once all have run.

use crate::base::error::{Error, ErrorClass};
use crate::model::Exit;
use crate::project::Project;
use crate::report::Terminal;
use crate::sys::signals;

#[derive(Default)]
pub struct CoverageResult {
    pub notes: Vec<String>,
    pub failures: Vec<Error>,
}

pub fn sum_up(project: &mut Project, whole_families: &[String], terminal: &mut Terminal) -> CoverageResult {
    let mut result = CoverageResult::default();
    for summation in project.engine.summations(whole_families) {
        if signals::interruption().is_some() {
            break;
        }
        let name = &project.registry.families[summation.family].name;
        let answer = match project.engine.sum_up(&summation) {
            Ok(answer) => answer,
            Err(failure) => {
                let why = project.wording.error(failure).message();
                result
                    .failures
                    .push(Error::setup(format!("the coverage of `{name}` was not summed up: {why}")));
                continue;
            }
        };
        let said = format!("{}{}", answer.stderr, String::from_utf8_lossy(&answer.stdout));
        terminal.show("coverage", said.trim());
        if !matches!(answer.exit, Exit::Code(code) if summation.passing_codes.contains(&code)) {
            let last_words = said.trim().lines().last().unwrap_or_default();
            let summary = format!("the coverage report of `{name}` {}: {last_words}", answer.exit);
            result.failures.push(Error::new(ErrorClass::Failed, summary));
        } else if !summation.is_whole {
            result
                .notes
                .push(format!("no floor applied to the coverage of `{name}`, as only some tests ran"));
        }
    }
    result
}
