//! Follows a call of make through the rules that it would run.

use std::collections::BTreeSet;

use super::follower::{Follower, RECIPE_SIGNS};
use super::make_values::stem;
use super::makefile::{MAKEFILES, MakeRule, MakeVariables, Makefile};
use super::names::is_chore;
use super::shell::{ShellState, assignment};
use super::steps::{StepKind, TestStep};
use super::values::{UNKNOWN, in_project, is_known};

/// One call of make.
struct MakeCall<'a> {
    makefile: Makefile,
    /// The command line's targets.
    goals: Vec<&'a str>,
    done: BTreeSet<String>,
}

impl Follower<'_> {
    /// Returns `None` if the call cannot be followed, or asks for a rule that is not there.
    pub(super) fn follow_make(&mut self, arguments: &[String], mut shell: ShellState) -> Option<()> {
        let mut file = None;
        let mut overrides = Vec::new();
        let mut goals = Vec::new();
        let mut rest = arguments.iter().map(String::as_str);
        while let Some(word) = rest.next() {
            if let Some(attached) = word.strip_prefix("-C").or_else(|| word.strip_prefix("--directory=")) {
                shell.folder =
                    in_project(&shell.folder, if attached.is_empty() { rest.next()? } else { attached })?;
            } else if word == "-f" {
                file = Some(rest.next()?);
            } else if let Some(variable) = assignment(word) {
                overrides.push(variable);
            } else if !word.starts_with('-') {
                goals.push(word);
            } else if !["-s", "-k", "--silent", "--no-print-directory"].contains(&word)
                && !word.starts_with("-j")
            {
                return None;
            }
        }
        let file = file.or_else(|| MAKEFILES.into_iter().find(|name| self.is_file(&shell.folder, name)))?;
        let makefile = self.read_makefile(file, &overrides, shell)?;
        let mut targets = Vec::from_iter(goals.iter().map(|goal| goal.to_string()));
        if targets.is_empty() {
            targets.push(self.default_goal(&makefile)?);
        }
        let variables = makefile.variables.clone();
        let mut call = MakeCall { makefile, goals, done: BTreeSet::new() };
        for target in &targets {
            if call.makefile.rules_of(target).next().is_none()
                && pattern_rule(&call.makefile, target).is_none()
            {
                return None;
            }
            self.follow_target(target, &variables, &mut call);
        }
        Some(())
    }

    fn default_goal(&mut self, makefile: &Makefile) -> Option<String> {
        if makefile.variables.values.contains_key(".DEFAULT_GOAL") {
            return Some(self.expand_make("$(.DEFAULT_GOAL)", &makefile.variables).trim().to_owned());
        }
        let mut targets = makefile.rules.iter().flat_map(|rule| &rule.targets);
        targets.find(|target| !target.starts_with('.') && !target.contains('%')).cloned()
    }

    fn follow_target(&mut self, target: &str, outer: &MakeVariables, call: &mut MakeCall) {
        if !call.done.insert(target.to_owned()) {
            return;
        }
        let unclear = || TestStep::unclear(StepKind::Other, &format!("make {target}"));
        if !is_known(target) || !self.descend(call.makefile.rules.len()) {
            self.steps.push(unclear());
            return;
        }
        let first = self.steps.len();
        let has_rule = self.follow_rules(target, outer, call);
        self.ascend();

        let path = in_project(&outer.shell.folder, target).map(|path| self.root.join(path));
        let is_there = path.as_ref().is_some_and(|path| path.exists());
        let is_phony = call.makefile.is_special_prerequisite(".PHONY", target);
        let steps = &self.steps[first..];
        let is_product = !is_phony && !call.goals.contains(&target);
        if !has_rule && !is_there && !is_phony && target != "FORCE" {
            // One of make's own rules may build it, or one that could not be read.
            self.steps.push(unclear());
        } else if is_chore(target) || (is_product && is_there && only_download(steps)) {
            self.mark_chores_from(first);
        }
    }

    /// Returns whether the target has a rule.
    fn follow_rules(&mut self, target: &str, outer: &MakeVariables, call: &mut MakeCall) -> bool {
        let mut rules: Vec<MakeRule> = call.makefile.rules_of(target).cloned().collect();
        if rules.iter().all(|rule| rule.recipe.is_empty())
            && let Some(rule) = pattern_rule(&call.makefile, target)
            && !call.makefile.is_special_prerequisite(".PHONY", target)
            && (rule.prerequisites.is_empty() || !self.is_file(&outer.shell.folder, target))
        {
            let pattern = rule.targets.iter().find(|pattern| stem(pattern, target).is_some()).cloned();
            rules.insert(0, MakeRule { pattern, ..rule.clone() });
        }
        let mut variables = outer.clone();
        let mut prerequisites = Vec::new();
        let mut own_stem = "";
        for rule in &rules {
            if let Some(line) = &rule.assignment {
                self.assign_in_make(line, rule.is_doubtful, &mut variables);
            }
            own_stem = rule.pattern.as_ref().and_then(|pattern| stem(pattern, target)).unwrap_or(own_stem);
            for name in &rule.prerequisites {
                if name.contains('*') {
                    prerequisites.extend(self.matches_of(&outer.shell.folder, name));
                } else {
                    prerequisites.push(name.replacen('%', own_stem, 1));
                }
            }
        }
        let first = self.steps.len();
        for prerequisite in &prerequisites {
            self.follow_target(prerequisite, &variables, call);
        }
        let all = prerequisites.join(" ");
        let first_prerequisite = prerequisites.first().map_or("", String::as_str);
        for (name, value) in
            [("@", target), ("*", own_stem), ("<", first_prerequisite), ("^", &all), ("?", &all)]
        {
            variables.values.insert(name.to_owned(), value.to_owned());
        }
        for (name, value) in
            [("@D", "$(dir $@)"), ("@F", "$(notdir $@)"), ("<D", "$(dir $<)"), ("<F", "$(notdir $<)")]
        {
            variables.values.insert(name.to_owned(), value.to_owned());
        }
        for rule in &rules {
            self.follow_recipe(&rule.recipe, &variables, &call.makefile);
        }
        if rules.iter().any(|rule| rule.is_doubtful) {
            self.doubt_from(first);
        }
        !rules.is_empty()
    }

    fn follow_recipe(&mut self, recipe: &[String], variables: &MakeVariables, makefile: &Makefile) {
        if recipe.is_empty() {
            return;
        }
        let mut shell = variables.shell.clone();
        for name in variables.exported.iter().filter(|name| is_known(name) && *name != "SHELL") {
            shell.export(name, self.expand_make(&format!("$({name})"), variables));
        }
        if variables.exported.contains(UNKNOWN) || makefile.rules_of(".EXPORT_ALL_VARIABLES").next().is_some()
        {
            shell.export("the makefile's variables", UNKNOWN.to_owned());
        }
        let mut lines = Vec::new();
        for written in recipe {
            lines.extend(self.expand_make(written, variables).lines().map(str::to_owned));
        }
        if makefile.rules_of(".ONESHELL").next().is_some() {
            for line in lines.iter_mut().skip(1) {
                *line = line.trim_start_matches(RECIPE_SIGNS).to_owned();
            }
            lines = vec![lines.join("\n")];
        }
        for line in lines {
            self.follow_recipe_line(&line, shell.clone());
        }
    }
}

/// A rule such as `%.run: %.sh`. One that matches every name is passed over, as it mostly hands on to another make.
fn pattern_rule<'a>(makefile: &'a Makefile, target: &str) -> Option<&'a MakeRule> {
    let matches =
        |pattern: &String| pattern.len() > 1 && pattern.contains('%') && stem(pattern, target).is_some();
    makefile.rules.iter().find(|rule| !rule.recipe.is_empty() && rule.targets.iter().any(matches))
}

/// Whether the steps only download something, such as a submodule. That needs no repeating once it is there.
fn only_download(steps: &[TestStep]) -> bool {
    steps
        .iter()
        .all(|step| ["git", "curl", "wget", "mkdir", "touch", "npm", "yarn", "rm"].contains(&step.program()))
}
