//! Reads the calls of bats, prove, cram and roundup: which files they run, and how one of those starts alone.

use std::path::{Path, PathBuf};

use super::follower::Follower;
use super::steps::{StepKind, TestStep};
use super::values::{as_word, in_project};
use crate::base::walk::files_matching;
use crate::kinds::init::list_line;
use crate::kinds::init_files::{glob_beside, literal_glob};

/// Runners of shell tests that are only ever run whole.
const OTHER_RUNNERS: [&str; 7] =
    ["urchin", "shellspec", "shunit2", "shpec", "bashunit", "bash_unit", "zunit"];
/// These only change what bats prints.
#[rustfmt::skip]
const BATS_DISPLAY_FLAGS: &[&str] = &[
    "-t", "--tap", "-p", "--pretty", "-T", "--timing", "-x", "--trace", "--verbose-run", "--print-output-on-failure",
    "--show-output-of-passing-tests",
];
#[rustfmt::skip]
const PROVE_DISPLAY_FLAGS: &[&str] =
    &["-v", "--verbose", "-q", "-Q", "-f", "--failures", "-o", "--comments", "-c", "--color", "--nocolor", "--timer"];
/// Lets prove judge a file, and then prints the file's own TAP. The report of `prove -v` will not do: it has an `ok`
/// too many, and no TAP at all for a file that skips.
const THROUGH_PROVE: &str =
    r#"d=$(mktemp -d) && PERL_TEST_HARNESS_DUMP_TAP=$d "$0" -Q "$@"; s=$?; grep -rah '' "$d"; exit $s"#;

/// Test files that all start in one way.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FileRun {
    pub is_bats: bool,
    /// The words before a file. There are none if it starts by its `#!` line, or with the `bats` on PATH.
    pub command: Vec<String>,
    pub args: Vec<String>,
    /// More lines of TOML for the family.
    pub lines: Vec<String>,
    pub is_parallel: bool,
    /// Each file, with the glob by which it was found, if any.
    pub files: Vec<(PathBuf, Option<String>)>,
}

/// Returns `None` if the step starts no runner of shell tests. One with an option that is not known stays whole.
pub fn files_run_by(follower: &Follower, step: &TestStep) -> Option<StepKind> {
    let run = match step.program() {
        "bats" => bats(follower, step),
        "prove" => prove(follower, step),
        "cram" | "prysk" => cram(follower, step),
        "roundup" | "roundup.sh" => roundup(follower, step),
        other if OTHER_RUNNERS.contains(&other) => None,
        _ => return None,
    };
    Some(run.filter(|run| !run.files.is_empty()).map_or(StepKind::Suite, StepKind::Files))
}

fn bats(follower: &Follower, step: &TestStep) -> Option<FileRun> {
    let mut run = FileRun { is_bats: true, ..FileRun::default() };
    if step.words[0] != "bats" {
        run.command.push(as_word(&step.folder, &step.words[0])?);
    }
    let mut names = "*.bats";
    let mut tags = Vec::new();
    let mut operands = Vec::new();
    let mut words = step.words[1..].iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "-r" | "--recursive" => names = "**/*.bats",
            "-F" | "--formatter" | "--report-formatter" | "-o" | "--output" => {
                words.next();
            }
            "-j" | "--jobs" => run.is_parallel = words.next()? != "1",
            "--filter-tags" => tags.push(as_word(&step.folder, words.next()?)?),
            _ if BATS_DISPLAY_FLAGS.contains(&word) => {}
            _ if word.starts_with('-') => return None,
            _ => operands.push(word),
        }
    }
    if !tags.is_empty() {
        run.lines.push(list_line("tags", &tags));
    }
    Some(FileRun { files: files_in(follower, step, &operands, names)?, ..run })
}

fn prove(follower: &Follower, step: &TestStep) -> Option<FileRun> {
    if follower.is_file(&step.folder, ".proverc") {
        return None;
    }
    let mut run = FileRun::default();
    run.command.extend(["sh", "-c", THROUGH_PROVE].map(str::to_owned));
    run.command.push(as_word(&step.folder, &step.words[0])?);
    let mut depth = "";
    let mut extension = ".t";
    let mut operands = Vec::new();
    let mut words = step.words[1..].iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "-r" | "--recurse" => depth = "**/",
            "-l" | "--lib" => run.command.push(word.to_owned()),
            "-e" | "--exec" => run.command.extend([word.to_owned(), as_word(&step.folder, words.next()?)?]),
            "--ext" => extension = words.next()?,
            "-j" | "--jobs" => run.is_parallel = words.next()? != "1",
            "::" => {
                run.args.push(word.to_owned());
                for argument in words.by_ref() {
                    run.args.push(as_word(&step.folder, argument)?);
                }
            }
            _ if word.starts_with("-j") => run.is_parallel = word != "-j1",
            _ if PROVE_DISPLAY_FLAGS.contains(&word) => {}
            _ if word.starts_with('-') => return None,
            _ => operands.push(word),
        }
    }
    if operands.is_empty() {
        operands.push("t");
    }
    let files = files_in(follower, step, &operands, &format!("{depth}*{extension}"))?;
    // prove would put the TAP of a file further up beside the folder that is meant for it.
    if files.iter().any(|(file, _)| !file.starts_with(&step.folder)) {
        return None;
    }
    Some(FileRun { files, ..run })
}

fn cram(follower: &Follower, step: &TestStep) -> Option<FileRun> {
    // cram exits 0 for a test that it skips, so only its report tells the two apart.
    let mut command = vec![as_word(&step.folder, &step.words[0])?, "--xunit-file={results}".to_owned()];
    let mut operands = Vec::new();
    for word in &step.words[1..] {
        if ["-v", "-q", "-E"].contains(&word.as_str())
            || word.starts_with("--shell=")
            || word.starts_with("--indent=")
        {
            command.push(as_word(&step.folder, word)?);
        } else {
            operands.push(word.as_str());
        }
    }
    let files = files_in(follower, step, &operands, "**/*.t")?;
    let lines = vec![
        r#"results = "junit""#.to_owned(),
        r#"allow.write = ["**/*.t.err"]  # what cram leaves of a test that fails"#.to_owned(),
    ];
    Some(FileRun { command, lines, files, ..FileRun::default() })
}

fn roundup(follower: &Follower, step: &TestStep) -> Option<FileRun> {
    let mut operands = Vec::from_iter(step.words[1..].iter().map(String::as_str));
    if operands.is_empty() {
        operands.push(".");
    }
    let files = files_in(follower, step, &operands, "*-test.sh")?;
    Some(FileRun { command: vec![as_word(&step.folder, &step.words[0])?], files, ..FileRun::default() })
}

/// The files among `operands`, and those that `names` matches in the folders among them.
fn files_in(
    follower: &Follower,
    step: &TestStep,
    operands: &[&str],
    names: &str,
) -> Option<Vec<(PathBuf, Option<String>)>> {
    let mut files = Vec::new();
    for operand in operands {
        let path = in_project(&step.folder, operand)?;
        if follower.root.join(&path).is_file() {
            files.push((path.clone(), follower.wildcards.get(&path).cloned()));
        } else if follower.root.join(&path).is_dir() {
            let glob = glob_beside(&path.join("any"), names);
            for file in files_matching(follower.root, &glob).ok()? {
                files.push((file, Some(glob.clone())));
            }
        } else {
            return None;
        }
    }
    Some(files)
}

impl FileRun {
    /// Each file, with a glob that takes it.
    pub fn globbed_files(&self) -> Vec<(PathBuf, String)> {
        let with_glob = |(file, glob): &(PathBuf, Option<String>)| {
            (file.clone(), glob.clone().unwrap_or_else(|| literal_glob(file)))
        };
        self.files.iter().map(with_glob).collect()
    }

    pub fn has(&self, file: &Path) -> bool {
        self.files.iter().any(|(own, _)| own == file)
    }
}
