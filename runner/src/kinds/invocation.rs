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

/// The runner's name, if these are the words of a process into which tripline has loaded its plugin or hooks. Most of
/// such words are tripline's own, and a process that serves many tests has all their files or none.
pub fn runner_with_plugin(words: &[OsString]) -> Option<&'static str> {
    if words.windows(2).any(|pair| pair[0] == "-p" && pair[1] == "tripline_pytest") {
        return Some("pytest");
    }
    for word in words.iter().filter_map(|word| word.to_str()) {
        if let Some((option, hook)) = word.rsplit_once("/tripline-")
            && option.starts_with("--")
            && (hook.ends_with(".cjs") || hook.ends_with(".mjs"))
            && let Some(runner) =
                ["vitest", "jest", "mocha", "node"].into_iter().find(|name| hook.starts_with(name))
        {
            return Some(runner);
        }
    }
    None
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_with_the_plugin_or_a_hook_is_a_runner() {
        for (line, runner) in [
            ("python3 /bin/pytest -p tripline_pytest --tripline-serve a.py", Some("pytest")),
            ("node /bin/vitest --run --reporter=/run/tripline-vitest.mjs", Some("vitest")),
            ("node /bin/jest --filter=/run/tripline-jest-filter.cjs", Some("jest")),
            ("node --require=/run/tripline-node-test.cjs a.js", Some("node")),
            ("pytest -p other a.py", None),
            ("rm /run/tripline-mocha.cjs", None),
        ] {
            assert_eq!(
                runner_with_plugin(&Vec::from_iter(line.split(' ').map(OsString::from))),
                runner,
                "{line}"
            );
        }
    }
}
