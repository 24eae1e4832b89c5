//! From words to the command of a test.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use crate::model::Invocation;

/// The variables that a kind sets, shared by many tests.
pub type SharedVariables = Arc<Vec<(OsString, OsString)>>;

/// For a shell that starts a runner. On macOS it loses these as it starts, so the worker makes copies.
pub const RESTORE_LOADER_VARIABLES: &str = r#"for _name in LIBRARY_PATH FALLBACK_LIBRARY_PATH FRAMEWORK_PATH FALLBACK_FRAMEWORK_PATH INSERT_LIBRARIES; do eval "[ -z \"\$TRIPLINE_DYLD_$_name\" ] || export DYLD_$_name=\"\$TRIPLINE_DYLD_$_name\""; done"#;

/// The words that have a shell run `line`, with `command` as its `"$@"`.
pub fn through_shell(line: &str, command: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    ["/bin/sh", "-c", line, "sh"].map(OsString::from).into_iter().chain(command).collect()
}

/// Makes a command whose program is the first of `words`.
pub fn invocation(
    words: impl IntoIterator<Item = OsString>,
    cwd: &Path,
    env: &SharedVariables,
) -> Invocation {
    let mut words = words.into_iter();
    let program = words.next().unwrap_or_default();
    Invocation { program, args: words.collect(), cwd: cwd.into(), env: Arc::clone(env), by_shebang: false }
}

/// Spells a path so that no program takes it for an option: `-a` becomes `./-a`.
pub fn as_operand(path: &OsStr) -> OsString {
    if path.as_bytes().starts_with(b"-") { Path::new(".").join(path).into() } else { path.to_owned() }
}
