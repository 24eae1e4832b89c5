//! Expands the variables and functions in a makefile's text. A function that is not listed here gives an unknown value.

use std::path::Path;

use super::follower::Follower;
use super::makefile::{MakeVariables, find_outside_references};
use super::values::{self, UNKNOWN, in_project, is_known};

impl Follower<'_> {
    pub(super) fn expand_make(&mut self, mut text: &str, variables: &MakeVariables) -> String {
        if !self.descend(text.len()) {
            return UNKNOWN.to_owned();
        }
        let mut result = String::new();
        while let Some((before, rest)) = text.split_once('$') {
            result.push_str(before);
            text = rest;
            let Some(first) = rest.chars().next() else { break };
            let (mut reference, after) = rest.split_at(first.len_utf8());
            text = after;
            if first == '(' || first == '{' {
                let end = find_outside_references(after, &[')', '}']).unwrap_or(after.len());
                (reference, text) = (&after[..end], after.get(end + 1..).unwrap_or_default());
            }
            if first == '$' {
                result.push('$')
            } else {
                result.push_str(&self.reference(reference, variables))
            }
        }
        self.ascend();
        result + text
    }

    /// The value of what stands between `$(` and `)`.
    fn reference(&mut self, inner: &str, variables: &MakeVariables) -> String {
        if let Some(at) = find_outside_references(inner, &[' ', '\t', ':']) {
            let (name, rest) = (&inner[..at], &inner[at + 1..]);
            let value = if inner[at..].starts_with(':') {
                self.with_other_endings(name, rest, variables)
            } else {
                self.function(name, rest.trim_start(), variables)
            };
            return value.unwrap_or_else(|| UNKNOWN.to_owned());
        }
        let name = self.expand_make(inner, variables);
        match variables.values.get(&name) {
            Some(value) => self.expand_make(value, variables),
            None if self.unread.is_some() || !is_known(&name) => UNKNOWN.to_owned(),
            None => self.variable(&name, &variables.shell).unwrap_or_default(),
        }
    }

    /// Expands a reference such as `$(TESTS:.sh=.run)`.
    fn with_other_endings(&mut self, name: &str, change: &str, variables: &MakeVariables) -> Option<String> {
        let (from, to) = change.split_once('=')?;
        let start = if from.contains('%') { "" } else { "%" };
        self.function("patsubst", &format!("{start}{from},{start}{to},$({name})"), variables)
    }

    fn function(&mut self, name: &str, mut rest: &str, variables: &MakeVariables) -> Option<String> {
        if name == "eval" {
            self.note_unread("$(eval ...)");
            return None;
        }
        if name == "shell" {
            let script = self.expand_make(rest, variables);
            let first = self.steps.len();
            let output = self.output_of(&script, &variables.shell);
            self.steps.truncate(first);
            return Some(output.replace('\n', " "));
        }
        let mut written = Vec::new();
        while let Some(comma) = find_outside_references(rest, &[',']) {
            written.push(&rest[..comma]);
            rest = &rest[comma + 1..];
        }
        written.push(rest);
        if let ("foreach", [variable, list, body]) = (name, &written[..]) {
            let mut inner = variables.clone();
            let mut results = Vec::new();
            for item in self.expand_make(list, variables).split_whitespace() {
                inner.values.insert(variable.trim().to_owned(), item.to_owned());
                results.push(self.expand_make(body, &inner));
            }
            return Some(results.join(" "));
        }
        let expanded = Vec::from_iter(written.iter().map(|text| self.expand_make(text, variables)));
        let arguments = Vec::from_iter(expanded.iter().map(String::as_str));
        match (name, &arguments[..]) {
            ("info" | "warning", _) => Some(String::new()),
            _ if arguments.iter().any(|argument| !is_known(argument)) => None,
            ("call", [called, given @ ..]) => {
                let mut inner = variables.clone();
                for (index, value) in given.iter().enumerate() {
                    inner.values.insert((index + 1).to_string(), value.replace('$', "$$"));
                }
                Some(self.reference(called.trim(), &inner))
            }
            ("wildcard", [wildcards]) => {
                let mut files = Vec::new();
                for wildcard in wildcards.split_whitespace() {
                    in_project(&variables.shell.folder, wildcard)?;
                    files.extend(self.matches_of(&variables.shell.folder, wildcard));
                }
                Some(files.join(" "))
            }
            (_, [others @ .., text]) => {
                // Each word or match may be compared with the other arguments, or get a copy of them.
                let count = match (name, others) {
                    ("subst", [from, _]) => text.matches(from).count(),
                    _ => text.split_whitespace().count(),
                };
                let cost = count.saturating_mul(others.iter().map(|other| other.len()).sum());
                if self.spend(cost) { text_function(name, &arguments, &variables.shell.folder) } else { None }
            }
            _ => None,
        }
    }
}

fn text_function(name: &str, arguments: &[&str], folder: &Path) -> Option<String> {
    let mut words = Vec::from_iter(arguments.last()?.split_whitespace());
    match (name, arguments) {
        ("subst", [from, to, text]) if !from.is_empty() => return Some(text.replace(from, to)),
        ("if", [condition, then, otherwise @ ..]) => {
            return Some(if condition.trim().is_empty() { otherwise.join(",") } else { then.to_string() });
        }
        ("or", _) => {
            return Some(arguments.iter().find(|text| !text.trim().is_empty()).unwrap_or(&"").to_string());
        }
        ("strip", [_]) => {}
        ("firstword", [_]) => words.truncate(1),
        ("lastword", [_]) => words = Vec::from_iter(words.pop()),
        ("sort", [_]) => {
            words.sort_unstable();
            words.dedup();
        }
        ("filter" | "filter-out", [patterns, _]) => words.retain(|word| {
            patterns.split_whitespace().any(|pattern| stem(pattern, word).is_some()) == (name == "filter")
        }),
        _ => {
            let changed = words.iter().map(|word| word_function(name, arguments, word, folder));
            return Some(changed.collect::<Option<Vec<_>>>()?.join(" "));
        }
    }
    Some(words.join(" "))
}

/// What a function that treats each word alike makes of one.
fn word_function(name: &str, arguments: &[&str], word: &str, folder: &Path) -> Option<String> {
    let (parent, file) = word.split_at(word.rfind('/').map_or(0, |at| at + 1));
    Some(match (name, arguments) {
        ("dir" | "notdir", _) if word == values::ROOT => return None,
        ("notdir", [_]) => file.to_owned(),
        ("dir", [_]) => if parent.is_empty() { "./" } else { parent }.to_owned(),
        ("basename", [_]) => format!("{parent}{}", file.rsplit_once('.').map_or(file, |(stem, _)| stem)),
        ("abspath" | "realpath", [_]) => values::absolute(&in_project(folder, word)?),
        ("addprefix", [prefix, _]) => format!("{}{word}", prefix.trim()),
        ("addsuffix", [suffix, _]) => format!("{word}{}", suffix.trim()),
        ("patsubst", [from, to, _]) => match stem(from.trim(), word) {
            Some(stem) => to.trim().replacen('%', stem, 1),
            None => word.to_owned(),
        },
        _ => return None,
    })
}

/// What the `%` of a pattern stands for in `word`, if the pattern matches.
pub fn stem<'a>(pattern: &str, word: &'a str) -> Option<&'a str> {
    match pattern.split_once('%') {
        Some((start, end)) => word.strip_prefix(start)?.strip_suffix(end),
        None => (pattern == word).then_some(""),
    }
}
