//! Follows a shell script along the path that it takes if every program succeeds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use super::follower::Follower;
use super::shell_syntax::{ShellNode, parse};
use super::steps::{StepKind, TestStep};
use super::values::{self, UNKNOWN, is_known};

/// Variables that a shell makes up by itself.
const MADE_UP: [&str; 10] =
    ["$", "!", "RANDOM", "OSTYPE", "UID", "EUID", "PPID", "OLDPWD", "SECONDS", "BASH_VERSION"];

#[derive(Clone, Default)]
pub struct ShellState {
    /// Relative to the project.
    pub folder: PathBuf,
    pub variables: BTreeMap<String, String>,
    pub exported: BTreeSet<String>,
    /// `$1` and the rest. `$0` is among the variables.
    pub arguments: Vec<String>,
    pub functions: BTreeMap<String, Rc<ShellNode>>,
}

/// Why a script does not go on to its next command.
pub enum ShellJump {
    /// These two say whether it was with success.
    Exit(bool),
    Return(bool),
    Continue,
    /// What comes next cannot be told without running something.
    Lost,
}

/// Whether a command succeeds.
pub type ShellStatus = Result<bool, ShellJump>;

impl ShellState {
    pub fn export(&mut self, name: &str, value: String) {
        self.variables.insert(name.to_owned(), value);
        self.exported.insert(name.to_owned());
    }

    /// The state in which a program starts that this shell runs.
    pub fn for_child(&self) -> Self {
        let mut variables = self.variables.clone();
        variables.retain(|name, _| self.exported.contains(name));
        Self { folder: self.folder.clone(), variables, exported: self.exported.clone(), ..Self::default() }
    }
}

pub fn assignment(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_once('=')?;
    let plain = name.strip_suffix('+').unwrap_or(name);
    let is_name = !plain.is_empty() && plain.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some((name, value))
}

impl Follower<'_> {
    /// Follows a script in a shell of its own. Returns whether it succeeds, if it can be followed to its end.
    pub(super) fn follow_script(&mut self, script: &str, mut shell: ShellState) -> Option<bool> {
        if !self.spend(script.len()) {
            return None;
        }
        let tree = parse(script)?;
        match self.follow_as(false, &tree, &mut shell) {
            Ok(succeeds) | Err(ShellJump::Exit(succeeds)) => Some(succeeds),
            Err(_) => None,
        }
    }

    fn follow_as(&mut self, is_condition: bool, node: &ShellNode, shell: &mut ShellState) -> ShellStatus {
        let outer = std::mem::replace(&mut self.is_condition, is_condition);
        let status = self.follow_node(node, shell);
        self.is_condition = outer;
        status
    }

    /// What a command substitution gives.
    pub(super) fn output_of(&mut self, script: &str, shell: &ShellState) -> String {
        let outer = self.output.replace(String::new());
        let first = self.steps.len();
        let status = self.follow_script(script, shell.clone());
        let output = std::mem::replace(&mut self.output, outer).unwrap_or_default();
        if status != Some(true) || self.steps.len() > first {
            self.unsure_substitution = Some(script.to_owned());
        }
        if status.is_some() && self.steps.len() == first {
            return output.trim_end_matches('\n').to_owned();
        }
        // A program that is only asked for a value is no step. A test is one, and its output may decide its verdict.
        let mut steps = self.steps.split_off(first);
        steps.retain(|step| step.kind != StepKind::Other);
        self.steps.extend(steps);
        self.doubt_from(first);
        UNKNOWN.to_owned()
    }

    /// A variable that nobody sets is unset, as it is in a sandbox. The caller's values are never read.
    pub(super) fn variable(&self, name: &str, shell: &ShellState) -> Option<String> {
        if let Some(value) = shell.variables.get(name) {
            return Some(value.clone());
        }
        match name {
            "PWD" => Some(values::absolute(&shell.folder)),
            "@" | "*" => Some(shell.arguments.join(" ")),
            "#" => Some(shell.arguments.len().to_string()),
            "?" => Some("0".to_owned()),
            _ if MADE_UP.contains(&name) => Some(UNKNOWN.to_owned()),
            _ => match name.parse::<usize>() {
                Ok(number) => shell.arguments.get(number.checked_sub(1)?).cloned(),
                Err(_) => self.host.var(name).map(|_| values::inherited(name)),
            },
        }
    }

    pub(super) fn follow_node(&mut self, node: &ShellNode, shell: &mut ShellState) -> ShellStatus {
        if !self.descend(0) {
            return Err(ShellJump::Lost);
        }
        let status = self.status_of(node, shell);
        self.ascend();
        status
    }

    fn status_of(&mut self, node: &ShellNode, shell: &mut ShellState) -> ShellStatus {
        let first = self.steps.len();
        let mut succeeds = true;
        match node {
            ShellNode::Command(words) => succeeds = self.follow_command(words, shell)?,
            ShellNode::List(nodes) => {
                for node in nodes {
                    succeeds = self.follow_node(node, shell)?;
                }
            }
            ShellNode::Chain(links) => {
                for (index, (after_success, node)) in links.iter().enumerate() {
                    if succeeds == *after_success {
                        succeeds =
                            self.follow_as(self.is_condition || index + 1 < links.len(), node, shell)?;
                    } else if succeeds
                        && matches!(node, ShellNode::Command(words) if words == &["true"] || words == &[":"])
                    {
                        // What stands before `|| true` may fail.
                        self.doubt_from(first);
                    }
                }
            }
            ShellNode::Not(node) => {
                succeeds = !self.follow_node(node, shell)?;
                if !self.is_condition {
                    self.doubt_from(first);
                }
            }
            ShellNode::Connected(nodes) => self.follow_connected(nodes, shell)?,
            ShellNode::Subshell(node) => match self.follow_node(node, &mut shell.clone()) {
                Ok(status) | Err(ShellJump::Exit(status)) => succeeds = status,
                Err(_) => return Err(ShellJump::Lost),
            },
            ShellNode::If { condition, then, otherwise } => {
                let branch = if self.holds(condition, shell)? { then } else { otherwise };
                succeeds = self.follow_node(branch, shell)?;
            }
            ShellNode::While(condition) => {
                if self.holds(condition, shell)? {
                    return Err(ShellJump::Lost);
                }
            }
            ShellNode::For { name, items, body } => {
                for item in self.expand_words(items, shell) {
                    shell.variables.insert(name.clone(), item);
                    match self.follow_node(body, shell) {
                        Ok(_) | Err(ShellJump::Continue) => {}
                        Err(jump) => return Err(jump),
                    }
                }
            }
            ShellNode::Case { word, arms } => succeeds = self.follow_case(word, arms, shell)?,
            ShellNode::Function { name, body } => {
                shell.functions.insert(name.clone(), Rc::clone(body));
            }
        }
        Ok(succeeds)
    }

    /// A test may be taken to succeed, but a program that is asked a question may not.
    fn holds(&mut self, condition: &ShellNode, shell: &mut ShellState) -> ShellStatus {
        let first = self.steps.len();
        let succeeds = self.follow_as(true, condition, shell)?;
        if self.steps[first..].iter().any(|step| step.kind == StepKind::Other) {
            return Err(ShellJump::Lost);
        }
        Ok(succeeds)
    }

    fn follow_connected(&mut self, nodes: &[ShellNode], shell: &ShellState) -> Result<(), ShellJump> {
        let first = self.steps.len();
        let was_connected = std::mem::replace(&mut self.is_connected, true);
        let is_lost = nodes.iter().any(|node| self.follow_node(node, &mut shell.clone()).is_err());
        self.is_connected = was_connected;
        self.doubt_from(first);
        if is_lost { Err(ShellJump::Lost) } else { Ok(()) }
    }

    fn follow_case(
        &mut self,
        word: &str,
        arms: &[(Vec<String>, ShellNode)],
        shell: &mut ShellState,
    ) -> ShellStatus {
        let value = self.expand_value(word, shell);
        for (patterns, body) in arms {
            for pattern in patterns {
                let pattern = self.expand_value(pattern, shell);
                if !is_known(&value) || !is_known(&pattern) {
                    return Err(ShellJump::Lost);
                }
                if glob::Pattern::new(&pattern).map_err(|_| ShellJump::Lost)?.matches(&value) {
                    return self.follow_node(body, shell);
                }
            }
        }
        Ok(true)
    }

    fn follow_command(&mut self, written: &[String], shell: &mut ShellState) -> ShellStatus {
        let count = written.iter().take_while(|word| assignment(word).is_some()).count();
        let (assignments, written) = written.split_at(count);
        let Some(program) = written.first() else {
            self.unsure_substitution = None;
            self.assign(assignments, false, shell);
            // A bare assignment has the status of its substitution, so the program in that may be a check.
            if let Some(script) = self.unsure_substitution.take() {
                self.steps.push(TestStep::unclear(StepKind::Other, &script));
            }
            return Ok(true);
        };
        if ["export", "local", "readonly", "declare"].contains(&program.as_str()) {
            let exports = program == "export" || written.iter().any(|word| word == "-x");
            self.assign(&written[1..], exports, shell);
            return Ok(true);
        }
        if program.starts_with("((") {
            for name in program.split(|sign: char| !sign.is_alphanumeric() && sign != '_') {
                if let Some(value) = shell.variables.get_mut(name) {
                    *value = UNKNOWN.to_owned();
                }
            }
            let only_counts = program.contains("++") || program.contains("+=");
            return if only_counts { Ok(true) } else { Err(ShellJump::Lost) };
        }
        let words = self.expand_words(written, shell);
        if assignments.is_empty() || words.first().is_some_and(|first| first == "cd") {
            return self.follow_words(&words, shell);
        }
        let mut with_variables = shell.clone();
        self.assign(assignments, true, &mut with_variables);
        self.follow_words(&words, &mut with_variables)
    }

    fn assign(&mut self, words: &[String], exports: bool, shell: &mut ShellState) {
        for word in words.iter().filter(|word| !word.starts_with('-')) {
            let Some((written_name, written)) = assignment(word) else {
                if exports {
                    if let Some(value) = self.variable(word, shell) {
                        shell.variables.insert(word.clone(), value);
                    }
                    shell.exported.insert(word.clone());
                }
                continue;
            };
            let name = written_name.trim_end_matches('+');
            let mut value = match written.strip_prefix('(').and_then(|items| items.strip_suffix(')')) {
                Some(items) => {
                    format!(" {}", self.expand_words(&[items.replace('\n', " ")], shell).join(" "))
                }
                None => self.expand_value(written, shell),
            };
            if name != written_name {
                value.insert_str(0, &self.variable(name, shell).unwrap_or_default());
            }
            shell.variables.insert(name.to_owned(), value);
            // A variable that came from the environment stays in it.
            if exports || self.host.var(name).is_some() {
                shell.exported.insert(name.to_owned());
            }
        }
    }

    pub(super) fn follow_words(&mut self, words: &[String], shell: &mut ShellState) -> ShellStatus {
        let Some((program, arguments)) = words.split_first() else { return Ok(true) };
        if let Some(body) = shell.functions.get(program).cloned() {
            let outer = std::mem::replace(&mut shell.arguments, arguments.to_vec());
            let status = self.follow_node(&body, shell);
            shell.arguments = outer;
            return if let Err(ShellJump::Return(succeeds)) = status { Ok(succeeds) } else { status };
        }
        if let Some(status) = self.follow_builtin(words, shell) {
            return status;
        }
        self.follow_program(words, shell.for_child());
        Ok(true)
    }
}
