//! Follows a command into the files that define it, and gathers the steps that it would take.
//!
//! This file decides what each program is. The files beside it add the methods for one language each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::builtins::without_starters;
use super::file_runs::{FileRun, files_run_by};
use super::names::{is_chore, is_in_test_folder, is_named_as_test, may_run_tests};
use super::reading::ReadingState;
use super::shell::ShellState;
use super::steps::{StepKind, TestStep, is_linter, runner_in};
use super::values::{as_word, in_project};
use crate::base::host::Host;
use crate::kinds::shell_commands::commands;

/// The most words that it takes to start a runner, as in `python -m coverage run -p -m pytest`.
const LONGEST_START: usize = 12;
pub const RECIPE_SIGNS: [char; 5] = ['@', '-', '+', ' ', '\t'];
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
    /// Whether the status of the command at hand only chooses what comes next, as after `if`.
    pub is_condition: bool,
    /// The last command substitution that is not known to succeed.
    pub unsure_substitution: Option<String>,
    /// A part of a makefile that was not read, and may add rules or variables.
    pub unread: Option<String>,
    pub reading: ReadingState,
}

impl<'a> Follower<'a> {
    pub fn new(root: &'a Path, host: &'a Host) -> Self {
        Self {
            root,
            host,
            steps: Vec::new(),
            wildcards: BTreeMap::new(),
            output: None,
            is_connected: false,
            is_condition: false,
            unsure_substitution: None,
            unread: None,
            reading: ReadingState::new(root),
        }
    }

    /// Notes that there is more to the steps from `first` on than their words, folders and variables.
    pub fn doubt_from(&mut self, first: usize) {
        for step in &mut self.steps[first..] {
            step.is_certain = false;
        }
    }

    /// Of the steps from `first` on, only the tests count.
    pub fn mark_chores_from(&mut self, first: usize) {
        for step in self.steps[first..].iter_mut().filter(|step| !step.runs_tests()) {
            step.kind = StepKind::Chore;
        }
    }

    /// Follows a line of make or just. After a `-` it may fail, which no family can say of a test.
    pub fn follow_recipe_line(&mut self, line: &str, shell: ShellState) {
        let first = self.steps.len();
        let command = line.trim_start_matches(RECIPE_SIGNS);
        self.follow_line(command, shell);
        if line[..line.len() - command.len()].contains('-') {
            self.doubt_from(first);
        }
    }

    /// Follows a line of a recipe. One that cannot be followed is a step of its own.
    pub fn follow_line(&mut self, line: &str, shell: ShellState) {
        let first = self.steps.len();
        if self.follow_script(line, shell) == Some(true) {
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
        let mut step = TestStep::new(StepKind::Other, words, &shell);
        step.hide_secrets(self.root);
        if !self.open(&step.folder, &words.join(" ")) {
            self.steps.push(step);
            return;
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
        self.close();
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
        } else if is_linter(&step.words) || step.program() == "rm" {
            // Cleaning up is left out with the linters, as each test gets a new sandbox.
            self.steps.push(TestStep { kind: StepKind::Chore, ..step });
        } else {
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
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_one_of_many = self.wildcards.contains_key(&file) && is_in_test_folder(&file);
        let is_test = is_one_of_many || is_named_as_test(&file);
        let first = self.steps.len();
        shell.arguments = step.words[at + 1..].to_vec();
        for variable in ["0", "BASH_SOURCE"] {
            shell.variables.insert(variable.to_owned(), step.words[at].clone());
        }
        // One file of many is a test whatever it holds. A single one may be a runner, in spite of its name.
        let text = if is_one_of_many { None } else { self.read(&step.folder, &step.words[at]) };
        let unread = self.unread.clone();
        let is_followed = text
            .as_ref()
            .is_some_and(|text| is_shell_script(text) && self.follow_script(text, shell) == Some(true));
        if is_followed && self.steps[first..].iter().any(TestStep::runs_tests) {
            return;
        }
        self.steps.truncate(first);
        self.unread = unread;
        let spelled = |words: &[String]| words.iter().map(|word| as_word(&step.folder, word)).collect();
        if is_test
            && let (Some(command), Some(args)) = (spelled(&step.words[..at]), spelled(&step.words[at + 1..]))
        {
            let glob = self.wildcards.get(&file).cloned();
            let run = FileRun { command, args, files: vec![(file, glob)], ..FileRun::default() };
            self.steps.push(TestStep { kind: StepKind::Files(run), ..step });
        } else if is_chore(&name) && !is_in_test_folder(&file) {
            self.steps.push(TestStep { kind: StepKind::Chore, ..step });
        } else {
            let kind = if is_test || may_run_tests(&file) { StepKind::Suite } else { StepKind::Other };
            let code = if is_followed { None } else { text };
            self.add_unclear(&code.unwrap_or_default(), &step.shown(), kind.clone());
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
