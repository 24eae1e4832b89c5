//! What `tripline test` does for `--artifacts`, before and after the engine keeps the files.

use std::path::Path;

use crate::base::error::Result;
use crate::base::text::counted;
use crate::cli::CommandContext;
use crate::engine::{ArtifactStore, RunOptions};
use crate::model::{Status, TestCase};
use crate::report::{Report, Wording};

/// Makes this run's folder, if the flag is given, and tells the guards that it is tripline's own.
pub fn open(
    top: Option<&Path>,
    context: &CommandContext,
    options: &mut RunOptions,
) -> Result<Option<ArtifactStore>> {
    let Some(top) = top else { return Ok(None) };
    // The hook's checkout is removed after the run.
    let start = context.push.as_ref().map_or(&*context.host.cwd, |push| &push.project_folder);
    let store = ArtifactStore::create(&start.join(top))?;
    options.own_files.push(store.path.clone());
    Ok(Some(store))
}

/// Folders are named as reports name their tests, since both are passed on to others.
pub fn for_tests(mut store: ArtifactStore, tests: &[TestCase], wording: &Wording) -> ArtifactStore {
    for test in tests {
        store.add_test(&test.id, &wording.hide_in_id(&test.id));
    }
    store
}

/// Says where this run's files are, and which tests could not add to them.
pub fn note(folder: &Path, report: &Report, wording: &Wording) -> String {
    let mut note = format!("this run's artifacts are in {}", wording.path(folder));
    let cached = report.tests.iter().filter(|test| test.status == Status::Cached).count();
    if cached > 0 {
        note +=
            &format!("; {} did not run, and so left none", counted(cached, "cached test", "cached tests"));
    }
    note
}
