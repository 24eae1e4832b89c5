//! For `init`: finds shell tests, and tells them apart from the libraries and runners that lie beside them.
//!
//! [`role_of`] holds the rules. Each script that might be a test and is not taken gets a note, so that the user can
//! correct a wrong guess.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::interpreter::shebang;
use crate::base::error::Result;
use crate::kinds::init::FamilyDraft;
use crate::kinds::init_files::{FileSuite, glob_beside, glob_in_top_folder, own_and_foreign};
use crate::kinds::source_file::sample_of;
use crate::kinds::strays::FOREIGN_FILE_REASON;

const TEST_FOLDERS: &[&str] = &["test", "tests", "t", "e2e", "integration-tests"];
/// Endings of a name, less its extension, that mark a test. `-test` does so only in a test folder.
const ENDINGS: &[&str] = &[".test", "_test", "-test"];
/// Beginnings of a name that mark a test, but only in a test folder: elsewhere `test-deploy.sh` may be
/// anything.
const BEGINNINGS: &[&str] = &["test_", "test-"];
/// A script whose name has only these words and "test" is a helper. A folder with such a name holds helpers.
const HELPER_WORDS: &[&str] = &[
    "lib",
    "libs",
    "helper",
    "helpers",
    "common",
    "util",
    "utils",
    "functions",
    "setup",
    "teardown",
    "env",
    "run",
    "runner",
    "all",
    "runtests",
    "assert",
    "asserts",
    "harness",
    "install",
    "build",
    "suite",
];

/// What a script seems to be. A test comes with a glob that takes it and the files like it.
enum ScriptRole {
    /// A test by its name, such as `a.test.sh`.
    NamedTest(String),
    /// A test only because it lies in a test folder.
    UnnamedTest(String),
    Helper,
    Other,
}

pub fn drafts(root: &Path) -> Result<Vec<FamilyDraft>> {
    let (scripts, mut foreign) = own_and_foreign(root, "**/*.{sh,bash,zsh,t,bats}")?;
    let texts: Vec<String> = scripts.iter().map(|file| sample_of(&root.join(file))).collect();
    let sourced: HashSet<&str> = texts.iter().flat_map(|text| sourced_in(text)).collect();

    let mut named = Vec::new();
    let mut unnamed = Vec::new();
    let mut helpers = HashSet::new();
    for (file, text) in scripts.iter().zip(&texts) {
        match role_of(root, file, text, &sourced) {
            ScriptRole::NamedTest(glob) => named.push((file.clone(), glob)),
            ScriptRole::UnnamedTest(glob) => unnamed.push((file.clone(), glob)),
            ScriptRole::Helper => {
                helpers.insert(file);
            }
            ScriptRole::Other => {}
        }
    }
    // Where a suite has a naming rule, the scripts that break the rule are its tools.
    let discover = discover_globs(&named, &unnamed);
    let tests = if named.is_empty() { unnamed } else { named };
    let taken: HashSet<&PathBuf> = tests.iter().map(|(file, _)| file).collect();
    let left_out = scripts.iter().filter(|file| !taken.contains(file) && may_be_test(file));
    let (helpers, others): (Vec<_>, Vec<_>) = left_out.partition(|file| helpers.contains(file));
    foreign.retain(|file| may_be_test(file));

    let comment = "A script passes if it exits 0, and skips if it exits 77. TAP lines count too.";
    let mut drafts =
        FileSuite { discover, skips_foreign_folders: true, ..FileSuite::new("shell", None, comment, tests) }
            .drafts(root)?;
    drafts.extend(FamilyDraft::omitted(
        helpers,
        "taken for helpers, by their names or as other scripts read them",
    ));
    drafts.extend(FamilyDraft::omitted(
        others,
        "not named like `*.test.sh`, nor like `test_*.sh` in a test folder",
    ));
    drafts.extend(FamilyDraft::omitted(&foreign, FOREIGN_FILE_REASON));
    Ok(drafts)
}

/// Globs over the scripts that `init` would take for tests if they were added later.
fn discover_globs(named: &[(PathBuf, String)], unnamed: &[(PathBuf, String)]) -> BTreeSet<String> {
    let mut globs = BTreeSet::new();
    for (file, _) in if named.is_empty() { unnamed } else { named } {
        let extension = file.extension().unwrap_or_default().display();
        if named.is_empty() {
            globs.insert(glob_in_top_folder(file, &format!("*.{extension}")));
            continue;
        }
        globs.insert(format!("**/*[._]test.{extension}"));
        if is_in_test_folder(file) {
            globs.insert(glob_in_top_folder(file, &format!("{{test[-_]*,*[-._]test}}.{extension}")));
        }
    }
    globs
}

/// Guesses what a script is. `sourced` are the names that the project's scripts read with `source` or `load`.
fn role_of(root: &Path, file: &Path, text: &str, sourced: &HashSet<&str>) -> ScriptRole {
    let Some(folder) = file.parent() else { return ScriptRole::Other };
    let Some((stem, extension)) = name(file).rsplit_once('.') else { return ScriptRole::Other };
    let glob = |stems: &str| glob_beside(file, &format!("{stems}.{extension}"));

    // bats' `load` names a `.bash` file without its extension.
    let is_sourced = sourced.contains(name(file)) || (extension == "bash" && sourced.contains(stem));
    if extension == "bats" || is_sourced {
        return ScriptRole::Helper;
    }
    if stem.ends_with(".test") {
        return ScriptRole::NamedTest(glob("*.test"));
    }
    if has_helper_name(stem) {
        return ScriptRole::Helper;
    }
    if stem.ends_with("_test") {
        return ScriptRole::NamedTest(glob("*_test"));
    }

    if !is_in_test_folder(file) {
        return ScriptRole::Other;
    }
    if stem.ends_with("-test") {
        return ScriptRole::NamedTest(glob("*-test"));
    }
    if let Some(beginning) = BEGINNINGS.iter().find(|beginning| stem.starts_with(**beginning)) {
        return ScriptRole::NamedTest(glob(&format!("{beginning}*")));
    }
    if holds_other_kinds(&root.join(folder)) || HELPER_WORDS.contains(&name(folder)) {
        return ScriptRole::Other;
    }
    // Other tools than Perl's use `.t` too, for files that cannot be run.
    if extension == "t" && shebang(text.as_bytes()).is_none() && !text.contains("use Test") {
        return ScriptRole::Other;
    }
    ScriptRole::UnnamedTest(glob("*"))
}

fn has_helper_name(stem: &str) -> bool {
    stem.split(['-', '_', '.']).all(|word| word == "test" || word == "tests" || HELPER_WORDS.contains(&word))
}

/// Whether the folder has bats, Python or Rust files, which the scripts beside them are likely to serve.
fn holds_other_kinds(folder: &Path) -> bool {
    let Ok(entries) = folder.read_dir() else { return false };
    entries.flatten().any(|entry| {
        entry
            .path()
            .extension()
            .is_some_and(|extension| extension == "bats" || extension == "py" || extension == "rs")
    })
}

fn is_in_test_folder(file: &Path) -> bool {
    file.parent().into_iter().flatten().any(|part| TEST_FOLDERS.iter().any(|known| part == *known))
}

/// Whether a user may miss the script if it is left out.
fn may_be_test(file: &Path) -> bool {
    let Some((stem, extension)) = name(file).rsplit_once('.') else { return false };
    let is_named = ENDINGS.iter().any(|ending| stem.ends_with(ending))
        || BEGINNINGS.iter().any(|beginning| stem.starts_with(beginning));
    extension != "bats" && (is_named || is_in_test_folder(file))
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The words that may be the names of files that a script reads with `.`, `source` or `load`.
fn sourced_in(text: &str) -> impl Iterator<Item = &str> {
    let commands = text.lines().flat_map(|line| line.split([';', '&'])).map(str::trim_start);
    let operands = commands
        .filter_map(|line| [". ", "source ", "load "].iter().find_map(|word| line.strip_prefix(word)));
    operands.flat_map(|operand| operand.split(['/', '"', '\'', ' ']))
}
