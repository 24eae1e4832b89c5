//! For `init`: finds the command with which a project runs its own tests, and the steps that this command takes.
//!
//! Nothing is run, since even `make -n` executes parts of a makefile. Instead `follower` reads the makefiles and
//! scripts, along the path on which every program succeeds. What it cannot tell is marked as unknown (`values`), and
//! `plan` then keeps the command whole. So a gap in this code costs a project its single tests, but does no harm.
//!
//! - make: `makefile` reads the rules, `make_values` expands variables, and `make` follows a call.
//! - The shell: `shell_syntax` parses a script, `shell_words` expands its words, and `shell` and `builtins` follow it.
//! - `task_files` follows just, npm and tox.
//! - `steps`, `file_runs` and `names` say what a program or a script is, and `reading` limits what is read.

mod builtins;
mod file_runs;
mod follower;
mod make;
mod make_values;
mod makefile;
pub mod names;
mod plan;
mod reading;
mod shell;
mod shell_syntax;
mod shell_words;
mod steps;
mod task_files;
#[cfg(test)]
mod tests;
pub mod values;

use std::path::{Path, PathBuf};

pub use self::file_runs::FileRun;
use self::follower::Follower;
pub use self::makefile::has_rule;
pub use self::plan::{ShellPlan, cwd_line};
use self::shell::ShellState;
pub use self::steps::{StepKind, TestRunner, TestStep, runner_in};
use super::init::FamilyDraft;
use super::script::ScriptLanguage;
use crate::base::host::{Host, is_executable};
use crate::base::text::{listed, some_of};
use crate::base::walk::files_matching;

/// The usual commands, in the order in which they are tried.
const TASKS: [&str; 5] = ["make test", "make tests", "make check", "just test", "npm test"];
/// Where a script that runs all tests may lie. `names::is_runner_script` says what it may be called.
const SCRIPT_PLACES: [&str; 3] = ["{script,scripts}/*test*", "*test*", "{test,tests}/*run*"];
const LAST_TASKS: [&str; 7] = [
    "make -C test test",
    "make -C tests test",
    "make -C t test",
    "make -C test",
    "make -C tests",
    "make -C t",
    "tox",
];

/// The command that runs a project's tests. It has no words if the project has no such command.
#[derive(Default)]
pub struct OwnCommand {
    pub words: Vec<String>,
    /// The script that the words start, unless they start a tool such as make.
    script: Option<PathBuf>,
    pub steps: Vec<TestStep>,
    /// Linters and cleaning up, which are not among the steps.
    pub chores: Vec<TestStep>,
    /// A part of a makefile that was not read.
    unread: Option<String>,
    is_over_budget: bool,
}

impl OwnCommand {
    pub fn find(root: &Path, host: &Host) -> Self {
        let follower = &mut Follower::new(root, host);
        for task in TASKS {
            if let Some(found) = Self::of_task(follower, task) {
                // A `check` rule is as often about the sources, or about what is installed.
                let is_about_tests =
                    task != "make check" || found.names_tests() || root.join("Makefile.am").exists();
                if is_about_tests {
                    return found;
                }
            }
        }
        for glob in SCRIPT_PLACES {
            for script in files_matching(root, glob).unwrap_or_default() {
                if names::is_runner_script(&script)
                    && let Some(found) = Self::of_script(follower, script)
                {
                    return found;
                }
            }
        }
        let mut last = LAST_TASKS.iter().filter_map(|task| Self::of_task(follower, task));
        last.find(|found| found.steps.iter().any(TestStep::runs_tests)).unwrap_or_default()
    }

    fn of_task(follower: &mut Follower, task: &str) -> Option<Self> {
        let words = Vec::from_iter(task.split(' ').map(str::to_owned));
        let followed = match words[0].as_str() {
            "make" => follower.follow_make(&words[1..], ShellState::default()),
            "just" => follower.follow_just(&words[1..], ShellState::default()),
            "npm" => follower.follow_npm(&words[1..], ShellState::default()),
            _ => follower.follow_tox(ShellState::default()),
        };
        let found = Self::from_follower(follower, words, None);
        let is_partly_read = found.unread.is_some() || found.is_over_budget;
        let is_found = match followed {
            Some(()) => is_partly_read || !found.steps.is_empty(),
            None => {
                is_partly_read && task.strip_prefix("make ").is_some_and(|rule| has_rule(follower.root, rule))
            }
        };
        is_found.then_some(found)
    }

    fn of_script(follower: &mut Follower, script: PathBuf) -> Option<Self> {
        let root = follower.root;
        let mut words = vec![Path::new(".").join(&script).display().to_string()];
        if !is_executable(&root.join(&script)) {
            if ScriptLanguage::of_file(&root.join(&script)) != Some(ScriptLanguage::Shell) {
                return None;
            }
            words.insert(0, "bash".to_owned());
        }
        follower.follow_program(&words, ShellState::default());
        Some(Self::from_follower(follower, words, Some(script)))
    }

    /// Leaves the follower ready for another command, with what remains of its budget.
    fn from_follower(follower: &mut Follower, words: Vec<String>, script: Option<PathBuf>) -> Self {
        let (chores, steps) = follower.steps.drain(..).partition(|step| step.kind == StepKind::Chore);
        follower.wildcards.clear();
        Self {
            words,
            script,
            steps,
            chores,
            unread: follower.unread.take(),
            is_over_budget: follower.is_over_budget(),
        }
    }

    /// Why a file that may be a test gets no family, if none of the steps runs it.
    pub fn not_run_reason(&self) -> String {
        format!("not seen to be run by `{}`", self.shown())
    }

    pub fn unread_reason(&self) -> Option<String> {
        Some(format!("tripline did not read `{}`, which may add steps or variables", self.unread.as_ref()?))
    }

    /// Whether the runner is given a variable that must not be written. Without it, its family's tests might fail.
    pub fn gives_secret_to(&self, runner: TestRunner) -> bool {
        self.calls_of(runner).iter().any(|call| call.has_secret)
    }

    fn names_tests(&self) -> bool {
        self.steps.iter().any(|step| step.runs_tests() || step.shown().contains("test"))
    }

    /// Whether a family of the runner takes over the settings of its call.
    pub fn has_one_certain_call(&self, runner: TestRunner) -> bool {
        matches!(self.calls_of(runner)[..], [call] if call.is_certain)
    }

    pub fn is_npm_test(&self) -> bool {
        self.words == ["npm", "test"]
    }

    pub fn runs_files(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.kind, StepKind::Files(_)))
    }

    pub fn script(&self) -> Option<&Path> {
        self.script.as_deref()
    }

    /// Whether the file is one of the steps, as a script whose tests cannot be told apart.
    pub fn has_suite(&self, file: &Path) -> bool {
        let mut suites = self.steps.iter().filter(|step| step.kind == StepKind::Suite);
        suites.any(|step| {
            step.words.iter().any(|word| values::in_project(&step.folder, word).as_deref() == Some(file))
        })
    }

    pub fn shown(&self) -> String {
        self.words.join(" ")
    }

    pub fn calls_of(&self, runner: TestRunner) -> Vec<&TestStep> {
        self.steps.iter().filter(|step| step.kind == StepKind::Runner(runner)).collect()
    }

    /// The call whose settings the runner's family can take over. If there are calls but no such one, `remarks` say so.
    pub fn call_of(&self, runner: TestRunner, remarks: &mut Vec<FamilyDraft>) -> Option<&TestStep> {
        match self.calls_of(runner)[..] {
            [] => None,
            [call] if call.is_certain => Some(call),
            ref calls => {
                let calls = some_of(calls.iter().map(|call| format!("`{}`", call.shown())), 3);
                remarks.push(FamilyDraft::remark(format!("no settings are taken over from {calls}")));
                None
            }
        }
    }

    /// A remark that names the options and variables of a runner's call that its family lacks, if there are any.
    pub fn not_carried_over(&self, lost: &[String]) -> Option<FamilyDraft> {
        if lost.is_empty() {
            return None;
        }
        let lost = listed(lost.iter().map(|word| format!("`{}`", values::shown(word))));
        Some(FamilyDraft::remark(format!("not taken over from `{}`: {lost}", self.shown())))
    }
}
