//! What the name of a script or a rule says about it.

use std::path::Path;

const TEST_FOLDERS: [&str; 6] = ["test", "tests", "t", "spec", "e2e", "integration-tests"];
/// A script with one of these words in its name prepares for tests, or serves them.
#[rustfmt::skip]
const HELPER_WORDS: &[&str] = &[
    "lib", "libs", "helper", "helpers", "common", "util", "utils", "functions", "setup", "teardown", "env", "assert",
    "asserts", "harness", "install", "build", "configure", "prepare", "generate", "aggregate",
];
const RUNNER_WORDS: [&str; 5] = ["run", "runner", "all", "runtests", "suite"];
/// A rule or a script with one of these words in its name checks the sources, or tidies up. `aggregate-results` only
/// adds up the verdicts of a sharness suite.
#[rustfmt::skip]
const CHORE_WORDS: &[&str] = &[
    "lint", "linter", "fmt", "format", "style", "vet", "clippy", "shellcheck", "mypy", "typecheck", "doc", "docs",
    "clean", "aggregate",
];

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(['-', '_', '.', ':', '/'])
}

fn stem(file: &Path) -> &str {
    file.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

pub fn is_chore(name: &str) -> bool {
    !name.contains("test") && words(name).any(|word| CHORE_WORDS.contains(&word))
}

pub fn is_test_folder(folder: &Path) -> bool {
    TEST_FOLDERS.iter().any(|name| folder.ends_with(name))
}

pub fn is_in_test_folder(file: &Path) -> bool {
    file.ancestors().skip(1).any(is_test_folder)
}

/// Whether the name has no words but "test" and those of helpers and runners, as `test-lib.sh` and `run_all.sh`.
pub fn has_helper_name(file: &Path) -> bool {
    words(stem(file)).all(|word| is_runner_word(word) || HELPER_WORDS.contains(&word))
}

/// Whether the name has no words but "test" and those of runners, as `test_runner` and `run-all-tests.sh`.
pub fn is_runner_script(file: &Path) -> bool {
    file.extension().is_none_or(|extension| extension == "sh") && words(stem(file)).all(is_runner_word)
}

fn is_runner_word(word: &str) -> bool {
    word == "test" || word == "tests" || RUNNER_WORDS.contains(&word)
}

/// The glob over names, less the extension, of the naming rule for tests that the file follows.
pub fn naming_rule(file: &Path) -> Option<&'static str> {
    let stem = stem(file);
    let is_numbered =
        stem.strip_prefix('t').is_some_and(|rest| rest.starts_with(|sign: char| sign.is_ascii_digit()));
    if stem.ends_with(".test") {
        Some("*.test")
    } else if has_helper_name(file) || words(stem).next() == Some("run") {
        None
    } else if stem.ends_with("_test") {
        Some("*_test")
    } else if !is_in_test_folder(file) {
        // Elsewhere, `test-deploy.sh` may be anything.
        None
    } else if stem.ends_with("-test") {
        Some("*-test")
    } else if stem.starts_with("test_") {
        Some("test_*")
    } else if stem.starts_with("test-") {
        Some("test-*")
    } else {
        is_numbered.then_some("t[0-9]*")
    }
}

pub fn is_named_as_test(file: &Path) -> bool {
    naming_rule(file).is_some()
        || (is_in_test_folder(file) && file.extension().is_some_and(|ending| ending == "t"))
}

/// Whether a script that the project's command calls may run tests, and does not just prepare for them.
pub fn may_run_tests(file: &Path) -> bool {
    let stem = stem(file);
    (is_in_test_folder(file) || stem.contains("test"))
        && !words(stem).any(|word| HELPER_WORDS.contains(&word))
}
