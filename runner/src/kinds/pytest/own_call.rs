//! For `init`: sorts the words with which the project starts pytest into what its family takes over, and the rest.

use std::path::Path;

use super::guess;
use crate::kinds::own_command::TestStep;
use crate::kinds::own_command::values::{as_word, in_project};

/// Options that are followed by a value. After any other, a word counts as a path if there is such a file.
#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "-c", "-k", "-m", "-n", "-o", "-p", "-r", "-W", "--rootdir", "--confcutdir", "--basetemp", "--ignore",
    "--ignore-glob", "--deselect", "--cov", "--cov-report", "--cov-config", "--cov-fail-under", "--junitxml",
    "--junit-xml", "--html", "--tb", "--color", "--durations", "--maxfail", "--numprocesses", "--dist", "--import-mode",
];
/// The beginnings of the options that only shape a run's reports, or that tripline has flags of its own for.
#[rustfmt::skip]
const DROPPED_OPTIONS: &[&str] = &[
    "-v", "-q", "-r", "-x", "-l", "--verbose", "--quiet", "--exitfirst", "--maxfail", "--showlocals", "--tb", "--color",
    "--durations", "--cov", "--no-cov", "--junit", "--html", "--basetemp", "--dist", "--lf", "--ff", "--last-failed",
    "--failed-first", "--sw", "--cache-clear",
];

#[derive(Default)]
pub struct OwnPytestCall {
    /// The paths, and the options that leave paths out. The family's globs stand in for them.
    pub choice: Vec<String>,
    pub args: Vec<String>,
    pub is_parallel: bool,
    /// Whether `PYTHONPATH` must lead to the project's folder.
    pub needs_top_on_path: bool,
    /// What the family cannot take over.
    pub lost: Vec<String>,
}

impl OwnPytestCall {
    /// The step must run in the project's folder.
    pub fn of(root: &Path, step: &TestStep) -> Self {
        let mut call = Self::default();
        let (starter, arguments) = step.words.split_at(step.words.len() - step.arguments().len());
        if starter.last().is_some_and(|program| program.ends_with("pytest") || program.ends_with("py.test")) {
            call.read(root, arguments);
        } else {
            // They are those of tox, nox or unittest.
            call.lost.extend_from_slice(arguments);
        }
        // `python -m` puts the working folder on the path. The family does the same, whichever Python starts pytest.
        let is_module = starter.iter().any(|word| word == "-m");
        if is_module && guess::has_configuration(root) {
            let mut folders = guess::setting(root, "pythonpath").unwrap_or_default();
            folders.push(".".to_owned());
            call.args.push(format!("--override-ini=pythonpath={}", folders.join(" ")));
        } else {
            // Without a file of settings, pytest 7 fails on that option.
            call.needs_top_on_path = is_module;
        }
        call
    }

    fn read(&mut self, root: &Path, arguments: &[String]) {
        let top = Path::new("");
        let mut words = arguments.iter().peekable();
        while let Some(word) = words.next() {
            let mut group = vec![word.clone()];
            let is_path = |word: &str| {
                in_project(top, word.split("::").next().unwrap_or(word))
                    .is_some_and(|path| root.join(path).exists())
            };
            if word.starts_with('-') && !word.contains('=') {
                let takes_value = WITH_VALUE.contains(&word.as_str());
                let may_take_value = word.starts_with("--") && !DROPPED_OPTIONS.contains(&word.as_str());
                let is_value = |next: &&String| {
                    !next.starts_with('-') && (takes_value || (may_take_value && !is_path(next)))
                };
                group.extend(words.next_if(is_value).cloned());
            }
            let spelled: Option<Vec<String>> = group.iter().map(|word| as_word(top, word)).collect();
            if word.starts_with("-n") || word.starts_with("--numprocesses") {
                self.is_parallel = !group.concat().ends_with("n0") && !word.ends_with("=0");
            } else if word.starts_with("--cov-fail-under") {
                self.lost.push(group.join(" "));
            } else if DROPPED_OPTIONS.iter().any(|start| word.starts_with(start)) {
                continue;
            } else if let Some(spelled) = spelled
                && (word.starts_with('-') || (is_path(word) && !word.contains("::")))
                && word != "--pyargs"
            {
                let chooses_files = !word.starts_with('-') || word.starts_with("--ignore");
                if chooses_files { self.choice.extend(spelled) } else { self.args.extend(spelled) }
            } else {
                self.lost.push(group.join(" "));
            }
        }
    }
}
