//! The files that a typed command names for its reports. It may write these, so that they reach the caller.
//!
//! An argument opens a path only if that can cost the user nothing but an earlier report.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Entry;
use super::arguments::{Argument, arguments};
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::policy::TEMP_FOLDERS;
use crate::policy::ownership::leftovers;

/// An option names a report if it ends in one of these words, which one of [`PLACE_WORDS`] may follow.
#[rustfmt::skip]
const REPORT_WORDS: &[&str] = &[
    "junit", "junitxml", "xml", "html", "json", "report", "reports", "results", "log", "logfile", "out", "output",
    "coverprofile", "cpuprofile", "alluredir", "basetemp",
];
const PLACE_WORDS: [&str; 5] = ["file", "dir", "path", "to", "filename"];
/// With these, an option names something that is read.
const INPUT_WORDS: [&str; 6] = ["config", "input", "in", "from", "compare", "expected"];

#[derive(Default)]
pub struct CommandOutputs {
    /// With their symlinks resolved.
    pub paths: Vec<PathBuf>,
}

impl CommandOutputs {
    /// Spells out a `~` in the words that name reports, since in the sandbox it would mean another home.
    pub fn find(entry: &Entry, host: &Host, words: &mut [OsString]) -> Self {
        let mut outputs = Self::default();
        for argument in arguments(entry.run.as_ref().map_or(&words[1..], |run| &run.arguments)) {
            let is_report = names_a_report(argument.option);
            let path = resolve(&path_in(argument, host));
            let is_named_path = argument.value.as_bytes().iter().any(|byte| b"/.:".contains(byte));
            let is_wanted = match path.symlink_metadata() {
                Ok(_) => is_report && may_be_replaced(&path, entry, host),
                // What a test makes in a temp folder would otherwise end with its private one.
                Err(_) => is_named_path && (is_report || is_in_temp_folder(&path, entry)),
            };
            if is_wanted {
                outputs.paths.push(path);
            }
        }
        for path in entry.run.iter().flat_map(|run| &run.reports).map(|path| resolve(path)) {
            if path.exists() && may_be_replaced(&path, entry, host) {
                outputs.paths.push(path);
            }
        }
        for word in words {
            outputs.spell_out_home(word, host);
        }
        outputs
    }

    fn spell_out_home(&self, word: &mut OsString, host: &Host) {
        if let Some((start, rest)) = word.to_str().and_then(|text| text.split_once("~/"))
            && (start.is_empty() || start.ends_with(['=', ':']))
            && let Some(path) = host.home().map(|home| home.join(rest))
            && self.paths.contains(&resolve(&path))
        {
            *word = OsString::from_iter([OsStr::new(start), path.as_os_str()]);
        }
    }

    /// Lets the next run replace these files, as it may the other leftovers of tests.
    pub fn record_as_leftovers(&self, host: &Host) {
        let made: Vec<_> = self.paths.iter().filter_map(|path| leftovers::as_left_by_a_test(path)).collect();
        if let Some(record) = leftovers::record_of(host) {
            leftovers::add(&record, &made);
        }
    }
}

fn names_a_report(option: &str) -> bool {
    let words: Vec<&str> = option.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    let is_report = match words[..] {
        [.., before, last] if PLACE_WORDS.contains(&last) => REPORT_WORDS.contains(&before),
        [.., last] => REPORT_WORDS.contains(&last),
        [] => false,
    };
    is_report && !words.iter().any(|word| INPUT_WORDS.contains(word))
}

/// pytest-cov writes a report's format before its path, as in `--cov-report=xml:FILE`.
fn path_in(argument: Argument, host: &Host) -> PathBuf {
    let Some(mut text) = argument.value.to_str() else { return host.cwd.join(argument.value) };
    if argument.option == "--cov-report" {
        text = text.split_once(':').map_or(text, |(_, path)| path);
    }
    host.expand(text, &host.cwd)
}

fn is_in_temp_folder(path: &Path, entry: &Entry) -> bool {
    !path.starts_with(&entry.registry.root)
        && TEMP_FOLDERS.iter().any(|folder| path.parent() == Some(&resolve(folder.as_ref())))
}

/// An earlier report is a file, or a folder in the project or a temp folder. It holds no test, and git does not track it.
fn may_be_replaced(path: &Path, entry: &Entry, host: &Host) -> bool {
    let root = &entry.registry.root;
    if path.is_dir() {
        let is_inside = |top: &Path| path.starts_with(top) && path != top;
        let holds = |inner: &PathBuf| inner.starts_with(path);
        let is_in_temp = TEMP_FOLDERS.iter().any(|folder| is_inside(&resolve(folder.as_ref())));
        let is_in_home = host.homes.iter().any(|home| path.starts_with(home));
        if !(is_inside(root) || (is_in_temp && !is_in_home)) || host.homes.iter().chain([root]).any(holds) {
            return false;
        }
    }
    !entry.holds_a_test(path) && !is_in_repository(path)
}

/// Whether git tracks the path or something in it, or whether it is a repository or a part of one's `.git`.
fn is_in_repository(path: &Path) -> bool {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return true };
    let listing = ["--literal-pathspecs".as_ref(), "ls-files".as_ref(), "--".as_ref(), name];
    path.iter().any(|part| part == ".git")
        || path.join(".git").exists()
        || git::command(folder, listing).stdin_null().run().is_ok_and(|listed| !listed.stdout.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_option_names_a_report_by_its_last_words() {
        for option in [
            "--junitxml",
            "--junit-xml",
            "--log-file",
            "--json-report-file",
            "--cov-report",
            "-test.coverprofile",
        ] {
            assert!(super::names_a_report(option), "{option}");
        }
        for option in [
            "",
            "--timeout",
            "--log-level",
            "--cov-config",
            "--input-json",
            "--rootdir",
            "--profile",
            "--env-file",
        ] {
            assert!(!super::names_a_report(option), "{option}");
        }
    }
}
