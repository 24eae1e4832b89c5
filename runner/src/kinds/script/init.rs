//! Shell tests, told apart from the libraries and runners that lie beside them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::interpreter::shebang;
use crate::base::error::Result;
use crate::kinds::init::FamilyDraft;
use crate::kinds::init_files::{FileSuite, glob_beside, own_and_foreign};
use crate::kinds::source_file::sample_of;
use crate::kinds::strays::FOREIGN;

const TEST_FOLDERS: &[&str] = &["test", "tests", "t", "e2e", "integration-tests"];
/// Endings of a name, less its extension, that mark a test wherever it is.
const ENDINGS: &[&str] = &[".test", "_test", "-test"];
/// These mark a test only in a test folder: elsewhere `test-deploy.sh` may be anything.
const BEGINNINGS: &[&str] = &["test_", "test-"];
const NOT_TESTS: &[&str] = &[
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

pub fn drafts(root: &Path) -> Result<Vec<FamilyDraft>> {
    let (scripts, mut foreign) = own_and_foreign(root, "**/*.{sh,bash,zsh,t,bats}")?;
    let texts: Vec<String> = scripts.iter().map(|file| sample_of(&root.join(file))).collect();
    let sourced: HashSet<&str> = texts.iter().flat_map(|text| sourced_in(text)).collect();
    let has_others = |folder: &Path| {
        let entries = root.join(folder).read_dir().into_iter().flatten().flatten();
        entries
            .map(|entry| entry.path())
            .any(|file| file.extension().is_some_and(|end| end == "bats" || end == "py" || end == "rs"))
    };

    let (mut named, mut unnamed, mut helpers) = (Vec::new(), Vec::new(), HashSet::new());
    for (file, text) in scripts.iter().zip(&texts) {
        let (Some(folder), Some((stem, extension))) = (file.parent(), name(file).rsplit_once('.')) else {
            continue;
        };
        if extension == "bats"
            || sourced.contains(name(file))
            || extension == "bash" && sourced.contains(stem)
        {
            helpers.insert(file);
            continue;
        }
        let in_tests = is_in_test_folder(file);
        let is_helper = stem
            .split(['-', '_', '.'])
            .all(|word| word == "test" || word == "tests" || NOT_TESTS.contains(&word));
        let ending =
            ENDINGS.iter().find(|ending| stem.ends_with(**ending) && (in_tests || **ending != "-test"));
        let beginning = BEGINNINGS.iter().find(|beginning| in_tests && stem.starts_with(**beginning));
        let with = |names: String| (file.clone(), glob_beside(file, &format!("{names}.{extension}")));
        match (ending, beginning) {
            (Some(&".test"), _) => named.push(with("*.test".to_owned())),
            _ if is_helper => _ = helpers.insert(file),
            (Some(ending), _) => named.push(with(format!("*{ending}"))),
            (_, Some(beginning)) => named.push(with(format!("{beginning}*"))),
            _ if !in_tests || has_others(folder) || NOT_TESTS.contains(&name(folder)) => {}
            _ if extension == "t" && shebang(text.as_bytes()).is_none() && !text.contains("use Test") => {}
            _ => unnamed.push(with("*".to_owned())),
        }
    }
    // Where a suite has a naming rule, the scripts that break it are its tools.
    let files = if named.is_empty() { unnamed } else { named };
    let comment = "A script passes if it exits 0, and skips if it exits 77. TAP lines count too.";
    let taken: HashSet<&PathBuf> = files.iter().map(|(file, _)| file).collect();
    let others = scripts.iter().filter(|file| !taken.contains(file) && may_be_test(file));
    let (helpers, others): (Vec<_>, Vec<_>) = others.partition(|file| helpers.contains(file));
    let helpers =
        FamilyDraft::omitted(helpers, "taken for helpers, by their names or as other scripts read them");
    let others =
        FamilyDraft::omitted(others, "not named like `*.test.sh`, nor like `test_*.sh` in a test folder");
    foreign.retain(|file| may_be_test(file));
    let drafts = FileSuite::new("shell", None, comment, files).drafts(root)?;
    Ok(drafts
        .into_iter()
        .chain(helpers)
        .chain(others)
        .chain(FamilyDraft::omitted(&foreign, FOREIGN))
        .collect())
}

fn is_in_test_folder(file: &Path) -> bool {
    file.parent().into_iter().flatten().any(|part| TEST_FOLDERS.iter().any(|known| part == *known))
}

/// Whether a user may miss the script if it is left out.
fn may_be_test(file: &Path) -> bool {
    let Some((stem, extension)) = name(file).rsplit_once('.') else { return false };
    let is_named =
        ENDINGS.iter().any(|it| stem.ends_with(it)) || BEGINNINGS.iter().any(|it| stem.starts_with(it));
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
