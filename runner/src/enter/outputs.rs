//! The files that a typed command names for its reports. It may write these, so that they reach the caller.
//!
//! An argument opens a path only if that can cost the user nothing but an earlier report.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Entry;
use super::arguments::{Argument, arguments};
use crate::base::error::Result;
use crate::base::fingerprint::Fingerprint;
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::policy::ownership::leftovers;
use crate::policy::{TEMP_FOLDERS, all_secret_places};

/// An option names a report if it ends in one of these words, which one of [`PLACE_WORDS`] may follow.
#[rustfmt::skip]
const REPORT_WORDS: &[&str] = &[
    "junit", "junitxml", "xml", "html", "json", "report", "reports", "results", "log", "logfile", "out", "output",
    "coverprofile", "cpuprofile", "alluredir", "basetemp",
];
const PLACE_WORDS: [&str; 5] = ["file", "dir", "path", "to", "filename"];
/// With these, an option names something that is read.
const INPUT_WORDS: [&str; 6] = ["config", "input", "in", "from", "compare", "expected"];
/// After another word, these tell only a file's format, as in `--data-json`.
const FORMAT_WORDS: [&str; 3] = ["xml", "html", "json"];

pub struct CommandOutputs {
    /// With their symlinks resolved.
    pub paths: Vec<PathBuf>,
    /// Those that existed before the command ran.
    before: HashSet<Fingerprint>,
}

/// What an option's name tells of its value.
#[derive(Debug, PartialEq)]
enum OptionMeaning {
    Report,
    /// A report or an input. A file that exists is opened only if tests have written it.
    PerhapsReport,
    Other,
}

impl CommandOutputs {
    /// Spells out a `~` in the words that name reports, since in the sandbox it would mean another home.
    pub fn find(entry: &Entry, host: &Host, words: &mut [OsString]) -> Result<Self> {
        let is_leftover = |path: &Path| {
            let recorded =
                leftovers::record_of(host).map(|record| leftovers::read(&record)).unwrap_or_default();
            leftovers::as_left_by_a_test(path).is_some_and(|file| recorded.contains(&file))
        };
        let mut paths = Vec::new();
        for argument in arguments(entry.run.as_ref().map_or(&words[1..], |run| &run.arguments)) {
            let path = resolve(&path_in(argument, host));
            let is_wanted = match (meaning_of(argument.option), path.symlink_metadata().is_ok()) {
                (OptionMeaning::Report, _) | (OptionMeaning::PerhapsReport, false) => {
                    may_be_replaced(&path, entry, host)
                }
                (OptionMeaning::PerhapsReport, true) => {
                    is_leftover(&path) && may_be_replaced(&path, entry, host)
                }
                // What a test makes in a temp folder would otherwise end with its private one.
                (OptionMeaning::Other, exists) => !exists && is_in_temp_folder(&path, entry),
            };
            if is_wanted {
                paths.push(path);
            }
        }
        let usual = entry.run.iter().flat_map(|run| &run.reports).map(|path| resolve(path));
        paths.extend(usual.filter(|path| may_be_replaced(path, entry, host)));
        if !paths.is_empty() {
            // A path that a test may write is not hidden from it.
            let secrets = all_secret_places(&entry.registry, host, &entry.registry.root)?;
            paths.retain(|path| !secrets.overlap(path));
        }
        let before = paths.iter().filter_map(|path| leftovers::as_left_by_a_test(path)).collect();
        let outputs = Self { paths, before };
        for word in words {
            outputs.spell_out_home(word, host);
        }
        Ok(outputs)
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

    /// Lets the next run replace the files that the command has written, as it may the other leftovers of tests.
    pub fn record_as_leftovers(&self, host: &Host) {
        let mut made: Vec<_> =
            self.paths.iter().filter_map(|path| leftovers::as_left_by_a_test(path)).collect();
        made.retain(|file| !self.before.contains(file));
        if let Some(record) = leftovers::record_of(host) {
            leftovers::add(&record, &made);
        }
    }
}

fn meaning_of(option: &str) -> OptionMeaning {
    let mut words: Vec<&str> = option.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    words.pop_if(|last| PLACE_WORDS.contains(last));
    let is_report_word = |word: &&str| REPORT_WORDS.contains(word);
    if !words.last().is_some_and(is_report_word) || words.iter().any(|word| INPUT_WORDS.contains(word)) {
        OptionMeaning::Other
    } else if words.len() == 1
        || words.iter().any(|word| is_report_word(word) && !FORMAT_WORDS.contains(word))
    {
        OptionMeaning::Report
    } else {
        OptionMeaning::PerhapsReport
    }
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

/// A report is a file, or a folder in the project or a temp folder. It holds no test, and git does not track it.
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
    use super::*;

    #[test]
    fn an_option_names_a_report_by_its_last_words() {
        for (options, meaning) in [
            (
                "--junitxml --junit-xml --html --log-file --json-report-file -test.coverprofile",
                OptionMeaning::Report,
            ),
            ("--data-json --benchmark-json --key-json-file", OptionMeaning::PerhapsReport),
            (
                " --timeout --log-level --cov-config --input-json --rootdir --env-file --file",
                OptionMeaning::Other,
            ),
        ] {
            options.split(' ').for_each(|option| assert_eq!(meaning_of(option), meaning, "{option}"));
        }
    }
}
