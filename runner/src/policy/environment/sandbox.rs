//! The variables that lead a job into its own sandbox.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::model::variables::{DIRECTORIES, FIXED};
use crate::sessions::labs;

/// What a family with `labs` gets beside the variables of a pane.
pub const LAB_VARIABLES: [&str; 2] = [labs::NAME_VARIABLE, labs::TOOLS_VARIABLE];
const JOB_VARIABLES: [&str; 3] = ["TRIPLINE_SANDBOX", "TRIPLINE", "PWD"];

/// HOME and the other folders in `sandbox`, the way to tripline's own `program`, and the working folder.
pub fn sandbox_variables(sandbox: &Path, program: &Path, cwd: &Path) -> Vec<(OsString, OsString)> {
    let mut variables = Vec::new();
    for (name, folder) in DIRECTORIES {
        variables.push((name.into(), sandbox.join(folder).into()));
    }
    for (name, path) in JOB_VARIABLES.into_iter().zip([sandbox, program, cwd]) {
        variables.push((name.into(), path.into()));
    }
    variables
}

/// Whether every sandbox, or every one with labs, gives this variable a value of its own.
pub(super) fn is_set_by_sandbox(name: &OsStr) -> bool {
    let with_values = DIRECTORIES.iter().chain(FIXED).map(|(name, _)| *name);
    with_values.chain(JOB_VARIABLES).chain(LAB_VARIABLES).any(|own| name == own)
}
