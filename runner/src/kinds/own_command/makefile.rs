//! Reads a makefile's variables and rules, as GNU make would. Whatever depends on a program's output is unknown.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::follower::Follower;
use super::shell::ShellState;
use super::values::{self, UNKNOWN, in_project, is_known};
use crate::base::text::shortened;
use crate::kinds::source_file::sample_of;

/// In the order in which make looks for them.
pub const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const BUILT_IN: [(&str, &str); 5] =
    [("MAKE", "make"), ("SHELL", "/bin/sh"), ("RM", "rm -f"), ("CC", "cc"), ("CXX", "c++")];

#[derive(Clone, Default)]
pub struct MakeVariables {
    /// Each value is expanded when it is used. One that was expanded at once has its dollars doubled.
    pub values: BTreeMap<String, String>,
    pub exported: BTreeSet<String>,
    /// Those of the command line, which no assignment changes.
    pub fixed: BTreeSet<String>,
    /// The folder and the environment in which make runs.
    pub shell: ShellState,
}

#[derive(Clone, Default)]
pub struct MakeRule {
    pub targets: Vec<String>,
    /// In a static pattern rule, the pattern that gives each target's stem.
    pub pattern: Option<String>,
    pub prerequisites: Vec<String>,
    /// The assignment in a line such as `test: export A = 1`.
    pub assignment: Option<String>,
    pub recipe: Vec<String>,
    /// Whether a part of it stands under a condition that is unknown.
    pub is_doubtful: bool,
}

#[derive(Default)]
pub struct Makefile {
    pub variables: MakeVariables,
    pub rules: Vec<MakeRule>,
}

/// One open `ifeq` or the like. `None` stands for unknown.
struct MakeConditional {
    holds: Option<bool>,
    earlier_held: Option<bool>,
}

impl Makefile {
    pub fn is_special_prerequisite(&self, special: &str, target: &str) -> bool {
        self.rules_of(special).any(|rule| rule.prerequisites.iter().any(|name| name == target))
    }

    pub fn rules_of<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a MakeRule> {
        self.rules.iter().filter(move |rule| rule.targets.iter().any(|name| name == target))
    }
}

impl Follower<'_> {
    /// Reads `file`, which is relative to the shell's folder. `overrides` are the command line's variables.
    pub(super) fn read_makefile(
        &mut self,
        file: &str,
        overrides: &[(&str, &str)],
        shell: ShellState,
    ) -> Option<Makefile> {
        let Some(text) = self.read(&shell.folder, file) else {
            self.note_unread(file);
            return None;
        };
        let mut variables = MakeVariables::default();
        let given = shell.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let folder = values::absolute(&shell.folder);
        for (name, value) in given.chain(BUILT_IN).chain([("CURDIR", &*folder), ("MAKEFILE_LIST", file)]) {
            variables.values.insert(name.to_owned(), value.replace('$', "$$"));
        }
        variables.exported = shell.variables.keys().filter(|name| *name != "SHELL").cloned().collect();
        for (name, value) in overrides {
            variables.values.insert(name.to_string(), value.to_string());
            variables.exported.insert(name.to_string());
            variables.fixed.insert(name.to_string());
        }
        variables.shell = shell;
        let mut makefile = Makefile { variables, rules: Vec::new() };
        self.read_lines(&text, &mut makefile);
        Some(makefile)
    }

    pub(super) fn note_unread(&mut self, part: &str) {
        self.unread.get_or_insert_with(|| values::shown(part));
    }

    fn include(&mut self, word: &str, is_optional: bool, is_doubtful: bool, makefile: &mut Makefile) {
        let folder = makefile.variables.shell.folder.clone();
        let is_inside = in_project(&folder, word).is_some() && !word.starts_with('~');
        // A compiler's `.d` file only names the headers of an object file.
        if word.ends_with(".d") || (is_optional && is_inside && self.matches_of(&folder, word).is_empty()) {
            return;
        }
        match self.read(&folder, word) {
            Some(text) if !is_doubtful && self.open(&folder, word) => {
                self.read_lines(&text, makefile);
                self.close();
            }
            _ => self.note_unread(word),
        }
    }

    fn read_lines(&mut self, text: &str, makefile: &mut Makefile) {
        let text = text.replace("\r\n", "\n").replace("\\\n\t", " ").replace("\\\n", " ");
        let mut conditionals: Vec<MakeConditional> = Vec::new();
        let mut is_in_rule = false;
        let mut lines = text.lines();
        while let Some(line) = lines.next()
            && self.spend(conditionals.len())
        {
            let is_skipped = conditionals.iter().any(|open| open.holds == Some(false));
            let is_doubtful = conditionals.iter().any(|open| open.holds.is_none());
            if is_in_rule && let Some(command) = line.strip_prefix('\t') {
                if !is_skipped && let Some(rule) = makefile.rules.last_mut() {
                    rule.recipe.push(command.to_owned());
                    rule.is_doubtful |= is_doubtful;
                }
                continue;
            }
            let line = without_comment(line).trim();
            if line.is_empty() || self.read_conditional(line, &mut conditionals, &makefile.variables) {
                continue;
            }
            let (first, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
            if first == "define" {
                let body =
                    Vec::from_iter(lines.by_ref().take_while(|line| line.trim() != "endef")).join("\n");
                let name = rest.trim_end_matches([' ', ':', '=']);
                if !is_skipped {
                    self.assign_in_make(&format!("{name} = {body}"), is_doubtful, &mut makefile.variables);
                }
            } else if is_skipped {
                continue;
            } else if ["include", "-include", "sinclude"].contains(&first) {
                is_in_rule = false;
                for word in self.expand_make(rest, &makefile.variables).split_whitespace() {
                    self.include(word, first != "include", is_doubtful, makefile);
                }
            } else if self.assign_in_make(line, is_doubtful, &mut makefile.variables) {
                is_in_rule = false;
            } else if let Some(rule) = self.read_rule(line, &makefile.variables) {
                makefile.rules.push(MakeRule { is_doubtful, ..rule });
                is_in_rule = true;
            } else if line.starts_with('$') {
                // What the line expands to may be a rule. `error` and `shell` give none.
                let is_blank = self.expand_make(line, &makefile.variables).trim().is_empty();
                if !is_blank && !line.contains("$(error") && !line.starts_with("$(shell") {
                    self.note_unread(&shortened(line, 60));
                }
            }
        }
    }

    /// Returns whether the line opens, goes on with or closes a conditional.
    fn read_conditional(
        &mut self,
        line: &str,
        open: &mut Vec<MakeConditional>,
        variables: &MakeVariables,
    ) -> bool {
        let (first, rest) = line.split_at(line.find([' ', '\t', '(']).unwrap_or(line.len()));
        match first {
            "ifeq" | "ifneq" | "ifdef" | "ifndef" => {
                let holds = self.make_condition(line, variables);
                open.push(MakeConditional { holds, earlier_held: holds });
            }
            "else" => {
                let own =
                    if rest.is_empty() { Some(true) } else { self.make_condition(rest.trim(), variables) };
                if let Some(last) = open.last_mut() {
                    match last.earlier_held {
                        Some(true) => last.holds = Some(false),
                        Some(false) => *last = MakeConditional { holds: own, earlier_held: own },
                        None => last.holds = None,
                    }
                }
            }
            "endif" => {
                open.pop();
            }
            _ => return false,
        }
        true
    }

    fn make_condition(&mut self, line: &str, variables: &MakeVariables) -> Option<bool> {
        let (keyword, rest) = line.split_at(line.find([' ', '\t', '('])?);
        let (left, right) = if keyword.ends_with("def") {
            (format!("$({})", rest.trim()), "")
        } else {
            let inner = rest.trim().strip_prefix('(')?.strip_suffix(')')?;
            let comma = find_outside_references(inner, &[','])?;
            (inner[..comma].to_owned(), &inner[comma + 1..])
        };
        let (left, right) = (self.expand_make(&left, variables), self.expand_make(right, variables));
        if !is_known(&left) || !is_known(&right) {
            return None;
        }
        Some((left.trim() == right.trim()) == ["ifeq", "ifndef"].contains(&keyword))
    }

    /// Returns whether the line assigns or exports a variable.
    pub(super) fn assign_in_make(
        &mut self,
        line: &str,
        is_doubtful: bool,
        variables: &mut MakeVariables,
    ) -> bool {
        let line = line.trim().trim_start_matches("override ");
        if line == "export" {
            variables.exported.insert(UNKNOWN.to_owned());
            return true;
        }
        let exported = line.strip_prefix("export ");
        let Some((name, operator, written)) = split_assignment(exported.unwrap_or(line)) else {
            let Some(names) = exported else { return false };
            let names = self.expand_make(names, variables);
            variables.exported.extend(names.split_whitespace().map(str::to_owned));
            return true;
        };
        let name = self.expand_make(name, variables);
        // The sandbox gives tests the caller's PATH, so a makefile's change of it reaches them.
        if exported.is_some() || name == "PATH" {
            variables.exported.insert(name.clone());
        }
        let old = variables.values.get(&name);
        if variables.fixed.contains(&name) || (operator == "?" && old.is_some()) {
            return true;
        }
        let value = match operator {
            _ if is_doubtful => UNKNOWN.to_owned(),
            "!" => self.expand_make(&format!("$(shell {written})"), variables).replace('$', "$$"),
            ":" | "::" => self.expand_make(written, variables).replace('$', "$$"),
            "+" => format!("{} {written}", old.map_or("", String::as_str)).trim_start().to_owned(),
            _ => written.to_owned(),
        };
        variables.values.insert(name, value);
        true
    }

    fn read_rule(&mut self, line: &str, variables: &MakeVariables) -> Option<MakeRule> {
        let colon = find_outside_references(line, &[':'])?;
        let mut words_of = |text: &str| -> Vec<String> {
            let expanded = self.expand_make(text, variables);
            expanded.split_whitespace().filter(|word| *word != "|").map(str::to_owned).collect()
        };
        let mut rule = MakeRule { targets: words_of(&line[..colon]), ..MakeRule::default() };
        let mut rest = line[colon..].trim_start_matches(':');
        if let Some(at) = find_outside_references(rest, &[';', '=']) {
            if rest[at..].starts_with('=') {
                return Some(MakeRule { assignment: Some(rest.to_owned()), ..rule });
            }
            rule.recipe.push(rest[at + 1..].to_owned());
            rest = &rest[..at];
        }
        if let Some(at) = find_outside_references(rest, &[':']) {
            rule.pattern = words_of(&rest[..at]).pop();
            rest = &rest[at + 1..];
        }
        rule.prerequisites = words_of(rest);
        Some(rule)
    }
}

/// Whether one of the folder's makefiles plainly has a rule. That takes no value from it, so any file may be asked.
pub fn has_rule(folder: &Path, target: &str) -> bool {
    for file in MAKEFILES.map(|name| folder.join(name)).iter().filter(|file| file.is_file()) {
        for line in sample_of(file).lines().filter(|line| !line.starts_with(['\t', '#'])) {
            let Some((targets, rest)) = line.split_once(':') else { continue };
            let is_assignment = rest.starts_with('=') || targets.contains('=');
            if !is_assignment && targets.split(' ').any(|name| name == target) {
                return true;
            }
        }
    }
    false
}

/// The name, the signs before `=`, and the value.
fn split_assignment(line: &str) -> Option<(&str, &str, &str)> {
    let at = find_outside_references(line, &['='])?;
    let name = line[..at].trim_end_matches([':', '?', '+', '!']);
    if find_outside_references(name, &[':']).is_some() {
        return None;
    }
    Some((name.trim(), &line[name.len()..at], line[at + 1..].trim_start()))
}

fn without_comment(line: &str) -> &str {
    &line[..find_outside_references(line, &['#']).unwrap_or(line.len())]
}

/// Where the first of `signs` stands that is in no parentheses or braces.
pub fn find_outside_references(text: &str, signs: &[char]) -> Option<usize> {
    let mut depth = 0_usize;
    for (at, sign) in text.char_indices() {
        if depth == 0 && signs.contains(&sign) {
            return Some(at);
        } else if sign == '(' || sign == '{' {
            depth += 1;
        } else if sign == ')' || sign == '}' {
            depth = depth.saturating_sub(1);
        }
    }
    None
}
