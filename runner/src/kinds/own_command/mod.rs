//! For `init`: finds the command with which a project runs its own tests, and the steps that this command takes.
//!
//! Nothing is run, since even `make -n` executes parts of a makefile. Instead `follower` reads the makefiles and
//! scripts, along the path on which every program succeeds. What it cannot tell is marked as unknown (`values`), and
//! `plan` then keeps the command whole. So a gap in this code costs a project its single tests, but does no harm.

mod builtins;
mod file_runs;
mod follower;
mod make;
mod make_values;
mod makefile;
pub mod names;
mod plan;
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
pub use self::plan::{ShellPlan, cwd_line};
use self::shell::ShellState;
pub use self::steps::{StepKind, TestRunner, TestStep};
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
    /// Linters and cleaning up are not among them.
    pub steps: Vec<TestStep>,
}

impl OwnCommand {
    pub fn find(root: &Path, host: &Host) -> Self {
        for task in TASKS {
            if let Some(found) = Self::of_task(root, host, task) {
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
                    && let Some(found) = Self::of_script(root, host, script)
                {
                    return found;
                }
            }
        }
        let mut last = LAST_TASKS.iter().filter_map(|task| Self::of_task(root, host, task));
        last.find(|found| found.steps.iter().any(TestStep::runs_tests)).unwrap_or_default()
    }

    fn of_task(root: &Path, host: &Host, task: &str) -> Option<Self> {
        let words = Vec::from_iter(task.split(' ').map(str::to_owned));
        let mut follower = Follower::new(root, host);
        match words[0].as_str() {
            "make" => follower.follow_make(&words[1..], ShellState::default()),
            "just" => follower.follow_just(&words[1..], ShellState::default()),
            "npm" => follower.follow_npm(&words[1..], ShellState::default()),
            _ => follower.follow_tox(ShellState::default()),
        }?;
        let does_more_than_build = follower.steps.iter().any(|step| step.kind != StepKind::Build);
        does_more_than_build.then_some(Self { words, script: None, steps: follower.steps })
    }

    fn of_script(root: &Path, host: &Host, script: PathBuf) -> Option<Self> {
        let mut words = vec![Path::new(".").join(&script).display().to_string()];
        if !is_executable(&root.join(&script)) {
            if ScriptLanguage::of_file(&root.join(&script)) != Some(ScriptLanguage::Shell) {
                return None;
            }
            words.insert(0, "bash".to_owned());
        }
        let mut follower = Follower::new(root, host);
        follower.follow_program(&words, ShellState::default());
        Some(Self { words, script: Some(script), steps: follower.steps })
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
