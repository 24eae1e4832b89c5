//! Tells a refresh of git's index from a change of what is staged.

use std::path::Path;

use super::intent::FileCall;
use super::tracee::Tracee;
use crate::base::git_index::is_index;
use crate::sys::process;

/// Whether this rename is how git puts a new index in place.
pub fn is_being_replaced(from: &Path, to: &Path) -> bool {
    from.ends_with("index.lock") && to == from.with_file_name("index") && is_index(to)
}

/// Whether a program other than git would change a split index's shared file, which holds most of the entries.
/// Git itself removes only the shared files that are out of use.
pub fn would_lose_entries(tracee: Tracee, path: &Path, call: FileCall) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"sharedindex."))
        && call != FileCall::Times
        && path.with_file_name("HEAD").is_file()
        && tracee.name() != "git"
}

/// Whether the caller is `git status`, `git diff` or `git describe`. These refresh the index of any repository that
/// they read, and work as well if they cannot.
pub fn is_query(tracee: Tracee) -> bool {
    let mut words = process::arguments(tracee.0).into_iter().skip(1);
    while let Some(word) = words.next() {
        match word.as_encoded_bytes() {
            b"-C" | b"-c" | b"--git-dir" | b"--work-tree" => drop(words.next()),
            [b'-', ..] => {}
            command => return matches!(command, b"status" | b"diff" | b"describe") && tracee.name() == "git",
        }
    }
    false
}
