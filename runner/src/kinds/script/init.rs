//! For `init`: drafts families for the scripts that the project's own command runs, or else for those named as tests.
//!
//! Running a script that is no test may do harm, so a name alone counts only where nothing speaks against it. Each
//! script that might be a test and is not taken gets a note, so that the user can correct a wrong guess.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::interpreter::shebang;
use crate::base::error::Result;
use crate::base::walk::files_matching;
use crate::kinds::init::{DraftRequest, FamilyDraft, numbered_name};
use crate::kinds::init_files::{FileSuite, glob_beside, glob_in_top_folder, own_and_foreign};
use crate::kinds::own_command::names::{has_helper_name, is_in_test_folder, is_test_folder, naming_rule};
use crate::kinds::own_command::values::in_project;
use crate::kinds::own_command::{FileRun, ShellPlan, TestStep, cwd_line, runner_in};
use crate::kinds::shell_commands::{commands, split_prefixes};
use crate::kinds::source_file::sample_of;
use crate::kinds::strays::FOREIGN_FILE_REASON;

const COMMENT: &str = "A script passes if it exits 0, and skips if it exits 77. TAP lines count too.";
/// The tests of other kinds, which may use scripts as their data.
const OTHER_TESTS: &str = "**/{*.bats,test_*.py,*_test.py,conftest.py,*_test.go,*.test.[jt]s,tests/*.rs}";
const HELPER_REASON: &str = "taken for helpers, by their names or as other scripts read them";
const UNNAMED_REASON: &str = "not named like `*.test.sh`, nor like `test_*.sh` in a test folder";

pub fn drafts(request: &DraftRequest, plan: &ShellPlan, earlier: &[FamilyDraft]) -> Result<Vec<FamilyDraft>> {
    // The command may well run any script, and says so itself.
    if plan.whole_because.is_some() {
        return Ok(Vec::new());
    }
    let (scripts, mut foreign) = own_and_foreign(request.root, "**/*.{sh,bash,zsh,t}")?;
    let mut runs = Vec::from_iter(plan.runs.iter().filter(|run| !run.is_bats).cloned());
    let mut left_out: BTreeMap<String, Vec<&PathBuf>> = BTreeMap::new();
    let has_command_family = |file: &Path| !plan.suites.is_empty() && request.own.has_suite(file);
    let candidates = scripts
        .iter()
        .filter(|file| may_be_test(file) && request.own.script() != Some(file) && !has_command_family(file));
    if runs.is_empty() {
        let evidence = ScriptEvidence::gather(request, &scripts, earlier)?;
        let mut tests = Vec::new();
        for file in candidates {
            match evidence.objection_to(file) {
                Some(why) => left_out.entry(why).or_default().push(file),
                None => tests.push(file),
            }
        }
        runs = runs_of(request.root, &tests);
    } else {
        let others =
            candidates.filter(|file| naming_rule(file).is_some() && !runs.iter().any(|run| run.has(file)));
        left_out.insert(request.own.not_run_reason(), others.collect());
    }
    foreign.retain(|file| may_be_test(file) && !runs.iter().any(|run| run.has(file)));

    let mut drafts = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let mut suite = FileSuite::of_run(&numbered_name("shell", index), None, COMMENT, run);
        suite.discover = discover_globs(&suite.files);
        drafts.extend(suite.drafts(request.root)?);
    }
    for (why, files) in left_out {
        drafts.extend(FamilyDraft::omitted(files, &why));
    }
    drafts.extend(FamilyDraft::omitted(&foreign, FOREIGN_FILE_REASON));
    Ok(drafts)
}

/// What the rest of the project says about its scripts.
struct ScriptEvidence<'a> {
    request: &'a DraftRequest<'a>,
    /// The names that the project's scripts read with `source` or `load`.
    sourced: HashSet<String>,
    /// The text of the tests of other kinds.
    other_tests: Vec<String>,
    has_other_families: bool,
    has_named_scripts: bool,
}

impl<'a> ScriptEvidence<'a> {
    fn gather(request: &'a DraftRequest, scripts: &[PathBuf], earlier: &[FamilyDraft]) -> Result<Self> {
        let read = |file: &PathBuf| sample_of(&request.root.join(file));
        let mut other_tests = Vec::new();
        if scripts.iter().any(|file| naming_rule(file).is_some()) {
            other_tests.extend(files_matching(request.root, OTHER_TESTS)?.iter().map(read));
        }
        let mut sourced = HashSet::new();
        for text in scripts.iter().map(read).chain(other_tests.iter().cloned()) {
            sourced.extend(sourced_in(&text).map(str::to_owned));
        }
        let has_named_scripts =
            scripts.iter().any(|file| naming_rule(file).is_some() && !sourced.contains(name(file)));
        Ok(Self { request, sourced, other_tests, has_other_families: !earlier.is_empty(), has_named_scripts })
    }

    /// Why the script is not taken for a test, if it is not.
    fn objection_to(&self, file: &Path) -> Option<String> {
        let (stem, extension) = name(file).rsplit_once('.').unwrap_or_default();
        let rule = naming_rule(file);
        // bats' `load` names a `.bash` file without its extension.
        let is_sourced =
            self.sourced.contains(name(file)) || (extension == "bash" && self.sourced.contains(stem));
        if is_sourced || (rule.is_none() && has_helper_name(file)) {
            return Some(HELPER_REASON.to_owned());
        }
        if rule.is_none() && !self.is_test_by_its_place(file) {
            return Some(UNNAMED_REASON.to_owned());
        }
        if file.iter().any(|folder| ["example", "examples", "samples"].iter().any(|name| folder == *name)) {
            return Some("taken for examples, which may fail on purpose".to_owned());
        }
        if self.is_data(file) {
            return Some("taken for the data of other tests, which name them or their folder".to_owned());
        }
        if self.has_other_families && !is_in_test_folder(file) && self.starts_a_runner(file) {
            return Some("taken for a way to start the other tests".to_owned());
        }
        if rule == Some("*.test") {
            return None;
        }
        if self.request.own.steps.iter().any(TestStep::runs_tests) {
            return Some(self.request.own.not_run_reason());
        }
        if self.has_other_families && !is_in_test_folder(file) {
            return Some(UNNAMED_REASON.to_owned());
        }
        None
    }

    /// Whether the script lies right in a test folder, in a project that has no other sign of tests.
    fn is_test_by_its_place(&self, file: &Path) -> bool {
        let text = sample_of(&self.request.root.join(file));
        // Other tools than Perl's use `.t` too, for files that cannot be run.
        let can_run =
            !name(file).ends_with(".t") || shebang(text.as_bytes()).is_some() || text.contains("use Test");
        can_run
            && !self.has_other_families
            && !self.has_named_scripts
            && file.parent().is_some_and(is_test_folder)
    }

    fn starts_a_runner(&self, file: &Path) -> bool {
        let text = sample_of(&self.request.root.join(file));
        commands(&text).into_iter().any(|words| runner_in(split_prefixes(&words).1).is_some())
    }

    fn is_data(&self, file: &Path) -> bool {
        let mut signs = vec![name(file).to_owned()];
        for folder in file.ancestors().skip(1).take_while(|folder| is_in_test_folder(folder)) {
            let name = name(folder);
            signs.extend([
                format!("/{name}/"),
                format!("/{name}\""),
                format!("\"{name}\""),
                format!("'{name}'"),
            ]);
        }
        self.other_tests.iter().any(|text| signs.iter().any(|sign| text.contains(sign)))
    }
}

/// Sorts scripts that were found by their names by the folder that they must start in.
fn runs_of(root: &Path, tests: &[&PathBuf]) -> Vec<FileRun> {
    let expecting = tests.iter().filter(|file| expects_own_folder(root, file));
    let folders: HashSet<&Path> = expecting.filter_map(|file| file.parent()).collect();
    let mut runs: BTreeMap<Option<String>, FileRun> = BTreeMap::new();
    for file in tests {
        let cwd = file.parent().filter(|folder| folders.contains(folder)).and_then(cwd_line);
        let extension = file.extension().unwrap_or_default().display();
        let glob = glob_beside(file, &format!("{}.{extension}", naming_rule(file).unwrap_or("*")));
        let run = runs.entry(cwd.clone()).or_default();
        run.lines = Vec::from_iter(cwd.map(|line| format!("{line}  # they name files from there")));
        run.files.push((file.to_path_buf(), Some(glob)));
    }
    runs.into_values().collect()
}

/// Whether the script, before any `cd`, reads or starts a file by a path that works only from the script's folder.
fn expects_own_folder(root: &Path, script: &Path) -> bool {
    let folder = script.parent().unwrap_or(script);
    let is_found_from =
        |from: &Path, word: &str| in_project(from, word).is_some_and(|file| root.join(file).is_file());
    for words in commands(&sample_of(&root.join(script))) {
        let path = match split_prefixes(&words).1 {
            [program, ..] if program == "cd" || program == "pushd" => return false,
            [program, file, ..] if [".", "source", "sh", "bash"].contains(&program.as_str()) => file,
            [program, ..] if program.contains('/') => program,
            _ => continue,
        };
        if is_found_from(folder, path) && !is_found_from(Path::new(""), path) {
            return true;
        }
    }
    false
}

/// Globs over the scripts that would be tests like these if they were added later.
fn discover_globs(tests: &[(PathBuf, String)]) -> BTreeSet<String> {
    let mut globs = BTreeSet::new();
    for (file, glob) in tests {
        let Some(extension) = file.extension().map(|extension| extension.display()) else { continue };
        match naming_rule(file) {
            Some(rule @ "t[0-9]*") => {
                globs.insert(glob_beside(file, &format!("{rule}.{extension}")));
            }
            Some(_) => {
                if is_in_test_folder(file) {
                    globs.insert(glob_in_top_folder(file, &format!("{{test[-_]*,*[-._]test}}.{extension}")));
                }
                globs.insert(format!("**/*[._]test.{extension}"));
            }
            None if glob.contains('*') => {
                globs.insert(glob_in_top_folder(file, &format!("*.{extension}")));
            }
            None => {}
        }
    }
    globs
}

/// Whether a user may miss the script if it is left out.
fn may_be_test(file: &Path) -> bool {
    let stem = name(file).rsplit_once('.').unwrap_or_default().0;
    let is_named = [".test", "_test", "-test"].iter().any(|ending| stem.ends_with(ending))
        || ["test_", "test-"].iter().any(|beginning| stem.starts_with(beginning));
    is_named || is_in_test_folder(file)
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
