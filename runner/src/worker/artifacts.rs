//! Takes what a test has put in `$TRIPLINE_ARTIFACTS` out of its sandbox.
//!
//! A worker may be unable to write to the user's folder. So it only moves the files to a folder beside the sandbox,
//! from which the runner copies them.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use rustix::fs::Mode;

use super::protocol::{Job, JobOutcome};
use crate::base::open_folder::OpenFolder;

use crate::model::variables::ARTIFACTS_FOLDER;

/// Empties the folder in `sandbox`, which need not be the one that `job` names.
pub fn set_aside(job: &Job, sandbox: &Path, outcome: &mut JobOutcome) {
    let place = job.sandbox.with_extension(ARTIFACTS_FOLDER);
    let moved = match OpenFolder::at(sandbox).and_then(|sandbox| sandbox.folder(ARTIFACTS_FOLDER)) {
        Ok(from) => move_entries(&from, &place, outcome),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(cause) => Err(cause),
    };
    outcome.artifacts_error = moved.err().map(|cause| cause.to_string());
}

/// Tries to move every entry, and returns the first error. `place` is made only if there is an entry.
fn move_entries(from: &OpenFolder, place: &Path, outcome: &mut JobOutcome) -> io::Result<()> {
    let names = from.names()?;
    if names.is_empty() {
        return Ok(());
    }
    rustix::fs::mkdir(place, Mode::RWXU)?;
    outcome.artifacts = Some(place.to_owned().into());
    let to = OpenFolder::at(place)?;
    let mut result = Ok(());
    for name in names {
        result = result.and(move_entry(from, &to, &name));
    }
    result
}

fn move_entry(from: &OpenFolder, to: &OpenFolder, name: &OsStr) -> io::Result<()> {
    // Moving an entry needs permission to write to its folder, and to itself if it is a folder.
    for folder in from.folder(name).iter().chain([from]) {
        if rustix::fs::fstat(folder)?.st_mode & Mode::WUSR.as_raw_mode() == 0 {
            rustix::fs::fchmod(folder, Mode::RWXU)?;
        }
    }
    Ok(rustix::fs::renameat(from, name, to, name)?)
}
