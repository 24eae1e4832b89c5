//! The commands that find something out for the user, and change nothing.
//!
//! | Command | Question | Files |
//! |---|---|---|
//! | `diagnose` | What does one test's verdict depend on? | This one, and those below |
//! | `prove` | May a family run in parallel? | `prove` |
//! | `explain` | Where and how does a test run? | `explain` |
//! | `doctor` | Which layers has this host, and do they work? | `doctor` |
//!
//! `diagnose` runs the test again and again. `suspects` lists what may be changed, `trial` runs the test under one
//! change, `search` picks the changes, `narrow` halves a set of them, and `advice` words the result. `folders` has
//! the other working folders, and `neighbours` runs the test with others of its family. The output has the names of
//! variables, and nothing that the test wrote, as that may hold their values.

mod advice;
pub mod doctor;
pub mod explain;
mod folders;
mod narrow;
mod neighbours;
pub mod prove;
mod repeats;
mod search;
mod suspects;
mod trial;

use self::trial::TrialRunner;
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::base::text::one_line;
use crate::config::Registry;
use crate::kinds::BuildOptions;
use crate::model::Action;
use crate::project::{BeforeAndAfter, Project, remark};
use crate::report::Wording;

/// What `tripline diagnose` has to say, as text to print.
pub enum DiagnosisPage {
    /// A gate of the test's family is not met, so nothing ran.
    Skipped(String),
    Diagnosed(String),
}

/// Diagnoses the test that `typed` names.
pub fn run(
    host: &Host,
    registry: &Registry,
    typed: &str,
    build: &BuildOptions,
    steps: &mut BeforeAndAfter,
) -> Result<DiagnosisPage> {
    let (case, skip_reason, options) = Project::consult(host, registry, |project| {
        let case =
            project.find_test(typed, &BuildOptions { isolates_tests: true, ..build.clone() }, Some(steps))?;
        let skip_reason = project.skip_reason(case.family);
        Ok((case, skip_reason, project.engine.options().clone()))
    })?;
    let id = one_line(&case.id);
    if let Some(reason) = skip_reason {
        return Ok(DiagnosisPage::Skipped(format!(
            "{id} does not run here, as a gate is not met: {reason}\n"
        )));
    }
    match &case.action {
        Action::Ignore(_) => return Err(Error::usage(format!("{id} is ignored")).help("add --run-ignored")),
        Action::Broken(output) => return Err(Error::setup(format!("{id} cannot be loaded:\n{output}"))),
        Action::Run(..) => {}
    }

    remark(format_args!(
        "Running {id} with and without your variables, files, labs and its neighbours, guarded each time"
    ));
    let mut trials = TrialRunner { host, registry, case: &case, build, options, runs: 0 };
    let diagnosis = search::diagnose(&mut trials)?;
    let mut page = format!("{id}, in {} runs:\n", trials.runs);
    for line in advice::describe(&diagnosis, &case, trials.family(), &Wording::new(host, registry)) {
        page += &format!("  {line}\n");
    }
    Ok(DiagnosisPage::Diagnosed(page))
}
