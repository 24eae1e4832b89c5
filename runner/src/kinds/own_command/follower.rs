//! Follows a command into the files that define it, and gathers the steps that it would take.
//!
//! This file decides what each program is. The files beside it add the methods for one language each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::builtins::without_starters;
use super::file_runs::{FileRun, files_run_by};
use super::names::{is_chore, is_in_test_folder, is_named_as_test, may_run_tests};
use super::shell::ShellState;
use super::steps::{StepKind, TestStep, is_linter, runner_in};
use super::values::{as_word, in_project};
use crate::base::git;
use crate::base::host::Host;
use crate::kinds::shell_commands::commands;
use crate::kinds::source_file::sample_of;

/// Rules, scripts and variables may refer to each other in a circle, so both depth and work have a limit.
const MAX_DEPTH: usize = 120;
const MAX_WORK: usize = 300_000;
/// The most words that it takes to start a runner, as in `python -m coverage run -p -m pytest`.
const LONGEST_START: usize = 12;
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];

pub struct Follower<'a> {
    pub root: &'a Path,
    pub host: &'a Host,
    pub steps: Vec<TestStep>,
    /// Each file that a wildcard has matched, with that wildcard. Both are relative to the project.
    pub wildcards: BTreeMap<PathBuf, String>,
    /// What has been printed, while a command substitution is followed.
    pub output: Option<String>,
    /// Whether the command at hand reads or writes a pipe or a file.
    pub is_connected: bool,
    depth: usize,
    work: usize,
}

impl<'a> Follower<'a> {
    pub fn new(root: &'a Path, host: &'a Host) -> Self {
        let (steps, wildcards) = Default::default();
        Self { root, host, steps, wildcards, output: None, is_connected: false, depth: 0, work: 0 }
    }

    /// Returns false at a limit. Otherwise [`Self::ascend`] must follow.
    pub fn descend(&mut self) -> bool {
        self.work += 1;
        if self.depth == MAX_DEPTH || self.work > MAX_WORK {
            return false;
        }
        self.depth += 1;
        true
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    /// The full path of a file that a makefile includes or a script sources, if it may be read. One that git ignores,
    /// such as `.env`, may hold secrets, which must not get into a registry.
    pub fn shared_file(&self, folder: &Path, word: &str) -> Option<PathBuf> {
        let file = self.root.join(in_project(folder, word)?);
        let is_private = !file.is_file()
            || file.file_name()?.to_string_lossy().contains(".env")
            || git::output(self.root, &["check-ignore", "-q", file.to_str()?]).is_ok();
        if is_private { None } else { Some(file) }
    }

    /// Notes that there is more to the steps from `first` on than their words, folders and variables.
    pub fn doubt_from(&mut self, first: usize) {
        for step in &mut self.steps[first..] {
            step.is_certain = false;
        }
    }

    /// Of a rule or a script with a name such as `lint`, only the tests count.
    pub fn leave_out_chores(&mut self, name: &str, first: usize) {
        if is_chore(name) {
            let steps = self.steps.split_off(first);
            self.steps
                .extend(steps.into_iter().filter(|step| step.runs_tests() || step.kind == StepKind::Build));
        }
    }

    /// Follows a line of a recipe. One that cannot be followed is a step of its own.
    pub fn follow_line(&mut self, line: &str, shell: ShellState) {
        let first = self.steps.len();
        if self.follow_script(line, shell) {
            return;
        }
        self.steps.truncate(first);
        let names_a_test = line.contains("bats") || (line.contains(".sh") && line.contains("test"));
        self.add_unclear(line, line, if names_a_test { StepKind::Suite } else { StepKind::Other });
    }

    /// Adds a step for code that could not be followed. If it names a runner, it is taken for a call of that.
    fn add_unclear(&mut self, code: &str, shown: &str, otherwise: StepKind) {
        let commands = commands(code);
        let mut tails = Vec::new();
        for words in &commands {
            tails.extend((0..words.len()).map(|start| &words[start..words.len().min(start + LONGEST_START)]));
        }
        let kind =
            tails.into_iter().find_map(runner_in).map_or(otherwise, |(runner, _)| StepKind::Runner(runner));
        self.steps.push(TestStep::unclear(kind, shown));
    }

    pub fn follow_program(&mut self, words: &[String], mut shell: ShellState) {
        let words = without_starters(words, &mut shell);
        let step = TestStep::new(StepKind::Other, words, &shell);
        if !self.descend() {
            return self.steps.push(step);
        }
        let first = self.steps.len();
        let followed = match step.program() {
            "make" | "gmake" => self.follow_make(&words[1..], shell.clone()),
            "npm" | "yarn" | "pnpm" => self.follow_npm(&words[1..], shell.clone()),
            "just" => self.follow_just(&words[1..], shell.clone()),
            "tox" if words.len() == 1 => self.follow_tox(shell.clone()),
            _ => None,
        };
        if followed.is_none() {
            self.steps.truncate(first);
            self.add_program(step, shell);
        }
        self.ascend();
    }

    fn add_program(&mut self, step: TestStep, shell: ShellState) {
        if let Some((runner, _)) = runner_in(&step.words) {
            self.steps.push(TestStep { kind: StepKind::Runner(runner), ..step });
        } else if let Some(kind) = files_run_by(self, &step) {
            self.steps.push(TestStep { kind, ..step });
        } else if let [_, flag, line] = &step.words[..]
            && SHELLS.contains(&step.program())
            && flag == "-c"
        {
            self.follow_line(line, shell);
        } else if let Some((at, file)) = self.script_in(&step) {
            self.add_script(step, at, file, shell);
        } else if !is_linter(&step.words) && step.program() != "rm" {
            // Cleaning up is left out with the linters, as each test gets a new sandbox.
            self.steps.push(step);
        }
    }

    /// The project's file that the step runs, and its place among the words.
    fn script_in(&self, step: &TestStep) -> Option<(usize, PathBuf)> {
        let mut at = 0;
        if SHELLS.contains(&step.program()) {
            at = 1 + step.words[1..].iter().position(|word| !word.starts_with('-'))?;
        } else if !step.words.first()?.contains('/') {
            return None;
        }
        let file = in_project(&step.folder, &step.words[at])?;
        (self.root.join(&file).is_file() && !file.starts_with("node_modules")).then_some((at, file))
    }

    fn add_script(&mut self, step: TestStep, at: usize, file: PathBuf, mut shell: ShellState) {
        let text = sample_of(&self.root.join(&file));
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_one_of_many = self.wildcards.contains_key(&file) && is_in_test_folder(&file);
        let is_test = is_one_of_many || is_named_as_test(&file);
        let first = self.steps.len();
        shell.arguments = step.words[at + 1..].to_vec();
        for variable in ["0", "BASH_SOURCE"] {
            shell.variables.insert(variable.to_owned(), step.words[at].clone());
        }
        // One file of many is a test whatever it holds. A single one may be a runner, in spite of its name.
        let is_followed = !is_one_of_many && is_shell_script(&text) && self.follow_script(&text, shell);
        if is_followed && self.steps[first..].iter().any(TestStep::runs_tests) {
            return;
        }
        self.steps.truncate(first);
        let spelled = |words: &[String]| words.iter().map(|word| as_word(&step.folder, word)).collect();
        if is_test
            && let (Some(command), Some(args)) = (spelled(&step.words[..at]), spelled(&step.words[at + 1..]))
        {
            let glob = self.wildcards.get(&file).cloned();
            let run = FileRun { command, args, files: vec![(file, glob)], ..FileRun::default() };
            self.steps.push(TestStep { kind: StepKind::Files(run), ..step });
        } else if !is_chore(&name) {
            let kind = if is_test || may_run_tests(&file) { StepKind::Suite } else { StepKind::Other };
            self.add_unclear(if is_followed { "" } else { &text }, &step.shown(), kind.clone());
            if self.steps[first].kind == kind {
                self.steps[first] = TestStep { kind, ..step };
            }
        }
    }
}

fn is_shell_script(text: &str) -> bool {
    let first_line = text.lines().next().unwrap_or_default();
    !first_line.starts_with("#!") || first_line.split(['/', ' ']).any(|word| SHELLS.contains(&word))
}
