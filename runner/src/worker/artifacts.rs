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
use crate::base::remove::remove_tree;
use crate::model::variables::ARTIFACTS_FOLDER;

/// Empties the folder in `sandbox`, which need not be the one that `job` names. The entries that `stays` accepts, by
/// their paths from the sandbox, are left for a later job.
pub fn set_aside(job: &Job, sandbox: &Path, stays: &dyn Fn(&Path) -> bool, outcome: &mut JobOutcome) {
    let place = job.sandbox.with_extension(ARTIFACTS_FOLDER);
    let make_place = || {
        rustix::fs::mkdir(&place, Mode::RWXU)?;
        outcome.artifacts = Some(place.clone().into());
        OpenFolder::at(&place)
    };
    let moved = match OpenFolder::at(sandbox).and_then(|sandbox| sandbox.folder(ARTIFACTS_FOLDER)) {
        Ok(from) => move_entries(&from, ARTIFACTS_FOLDER.as_ref(), stays, make_place),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(cause) => Err(cause),
    };
    if job.keeps_artifacts {
        outcome.artifacts_error = moved.err().map(|cause| cause.to_string());
    } else if let Some(unwanted) = outcome.artifacts.take() {
        let _ = remove_tree(&unwanted);
    }
}

/// Tries to move every entry, and returns the first error. `make_target` is called only if there is one.
fn move_entries(
    from: &OpenFolder,
    path: &Path,
    stays: &dyn Fn(&Path) -> bool,
    make_target: impl FnOnce() -> io::Result<OpenFolder>,
) -> io::Result<()> {
    let names = from.names()?;
    if names.is_empty() {
        return Ok(());
    }
    let to = make_target()?;
    let mut result = Ok(());
    for name in names {
        result = result.and(move_entry(from, &to, &name, &path.join(&name), stays));
    }
    result
}

fn move_entry(
    from: &OpenFolder,
    to: &OpenFolder,
    name: &OsStr,
    path: &Path,
    stays: &dyn Fn(&Path) -> bool,
) -> io::Result<()> {
    let inner = from.folder(name);
    if stays(path) {
        let Ok(inner) = inner else { return Ok(()) };
        return move_entries(&inner, path, stays, || to.create_folder(name));
    }
    // Moving an entry needs permission to write to its folder, and to itself if it is a folder.
    for folder in inner.iter().chain([from]) {
        if rustix::fs::fstat(folder)?.st_mode & Mode::WUSR.as_raw_mode() == 0 {
            rustix::fs::fchmod(folder, Mode::RWXU)?;
        }
    }
    Ok(rustix::fs::renameat(from, name, to, name)?)
}
