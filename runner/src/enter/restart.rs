//! Answers the lines in a shell file: is the running script a test, and how was its shell started?
//!
//! The shell's own words are read from the system. They hold what `$@` has lost, such as `-o pipefail` or an argument
//! that the script has shifted away.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Entry;
use crate::base::error::{Context, Error, Result};
use crate::base::host::{Host, candidates};
use crate::base::paths::resolve;
use crate::sys::process;

const ENTER: &[u8] = b"exec tripline enter -- ";

/// The line that makes this shell start again under `enter`. It is empty for a program that only sources a helper of
/// the tests. `script` is the shell's `$0`.
pub fn restarting_line(host: &Host, shell: i32, script: &OsStr) -> Result<Vec<u8>> {
    let name = Path::new(script).file_name().unwrap_or_default();
    let refusal =
        |why: &str| Error::setup(format!("{} cannot be started again in a sandbox: {why}", script.display()));
    // Bash also looks for a script on PATH.
    let mut places =
        [host.cwd.join(script)].into_iter().chain(candidates(script, host.var("PATH"), &host.cwd));
    let Some(path) = places.find(|place| place.is_file()) else {
        if !says_test(name)
            && !Entry::find(host, None, &[script.into()])?.test_files().any(|file| file.ends_with(name))
        {
            return Ok(Vec::new());
        }
        return Err(refusal("it has changed its folder").help("run `tripline enter --install` again"));
    };
    let entry = Entry::find(host, None, &[path.clone().into()])?;
    // In doubt it is a test: a script that is wrongly guarded says so, and one that is not may do harm.
    let folder = resolve(path.parent().unwrap_or(&path));
    let is_beside_a_test = entry.test_files().any(|file| file.parent() == Some(&folder));
    if !entry.names_a_test() && !is_beside_a_test && !says_test(name) {
        return Ok(Vec::new());
    }
    let mut words = process::exact_arguments(shell);
    if is_asked_by_subshell(shell, &words) {
        return Err(refusal("it sources a test's file in a subshell")
            .help("start it with `tripline enter -- COMMAND`"));
    }
    match words.iter_mut().skip(1).find(|word| *word == script || host.cwd.join(word).is_file()) {
        Some(word) if word == script => {
            if path != host.cwd.join(script) {
                *word = path.into();
            }
            let quoted = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()));
            Ok([ENTER, &quoted.context(|| "cannot quote the shell's arguments")?].concat())
        }
        // A shell runs a script without a `#!` line in a copy of itself, which has the first shell's words.
        _ if entry.names_a_test() => Ok([ENTER, br#""${BASH:-sh}" "$0" "$@""#].concat()),
        // zsh gives a sourced file its own name for `$0`.
        _ => Ok(Vec::new()),
    }
}

fn says_test(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name.split(|letter: char| !letter.is_alphabetic()).any(|word| word == "test" || word == "tests")
}

/// Whether `exec` would replace only a subshell. One copy of the shell is there anyway, for the lines' `$(...)`.
fn is_asked_by_subshell(shell: i32, words: &[OsString]) -> bool {
    let parent_of = |pid: &i32| process::read(*pid).map(|found| found.parent);
    let ancestors = std::iter::successors(parent_of(&process::own_pid()), parent_of);
    ancestors
        .take_while(|pid| *pid != shell && *pid > 0)
        .filter(|pid| process::exact_arguments(*pid) == words)
        .count()
        > 1
}
