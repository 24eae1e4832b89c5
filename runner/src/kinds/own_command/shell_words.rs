//! Expands the words of a shell command: quotes, variables, substitutions and wildcards.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern, glob_with};

use super::follower::Follower;
use super::shell::ShellState;
use super::shell_syntax::length_of_part;
use super::values::{self, ROOT, UNKNOWN, is_known};

/// Only a path is trimmed, since each place in a value is tried.
const LONGEST_TRIMMED: usize = 4096;

/// The words that one written word turns into.
#[derive(Default)]
struct ShellFields {
    /// Each comes with whether it has a wildcard outside quotes.
    done: Vec<(String, bool)>,
    current: Option<(String, bool)>,
}

impl ShellFields {
    fn push(&mut self, text: &str, is_quoted: bool) {
        let (word, has_wildcard) = self.current.get_or_insert_default();
        word.push_str(text);
        *has_wildcard |= !is_quoted && text.contains(['*', '?', '[']);
    }

    fn end_word(&mut self) {
        self.done.extend(self.current.take());
    }

    fn push_value(&mut self, value: &str, is_quoted: bool) {
        if is_quoted {
            self.push(value, true);
            return;
        }
        for (index, part) in value.split([' ', '\t', '\n']).enumerate() {
            if index > 0 {
                self.end_word();
            }
            if !part.is_empty() {
                self.push(part, false);
            }
        }
    }
}

impl Follower<'_> {
    pub(super) fn expand_words(&mut self, written: &[String], shell: &mut ShellState) -> Vec<String> {
        let mut fields = ShellFields::default();
        for word in written {
            self.expand_into(word, false, shell, &mut fields);
            fields.end_word();
        }
        let mut words = Vec::new();
        for (word, has_wildcard) in fields.done {
            let matches = if has_wildcard { self.matches_of(&shell.folder, &word) } else { Vec::new() };
            if matches.is_empty() { words.push(word) } else { words.extend(matches) }
        }
        words
    }

    /// Expands a word that is never split, such as the value in an assignment.
    pub(super) fn expand_value(&mut self, written: &str, shell: &mut ShellState) -> String {
        let mut fields = ShellFields::default();
        self.expand_into(written, false, shell, &mut fields);
        fields.end_word();
        Vec::from_iter(fields.done.into_iter().map(|(word, _)| word)).join(" ")
    }

    fn expand_into(
        &mut self,
        mut rest: &str,
        is_quoted: bool,
        shell: &mut ShellState,
        fields: &mut ShellFields,
    ) {
        if !self.descend(rest.len()) {
            fields.push(UNKNOWN, true);
            return;
        }
        if !is_quoted && let Some(after) = rest.strip_prefix('~') {
            fields.push(&values::inherited("HOME"), true);
            rest = after;
        }
        while let Some(first) = rest.chars().next() {
            let is_text = first == '(' || (is_quoted && first == '\'');
            let length = if is_text { Some(1) } else { length_of_part(rest) };
            let Some(mut length) = length else {
                fields.push(UNKNOWN, true);
                break;
            };
            let part = &rest[..length];
            match first {
                '\'' if !is_quoted => fields.push(&part[1..length - 1], true),
                '"' if length == 2 => fields.push("", true),
                '"' => self.expand_into(&part[1..length - 1], true, shell, fields),
                '\\' if part == "\\\n" => {}
                '\\' if is_quoted && !part.ends_with(['"', '$', '`', '\\']) => fields.push(part, true),
                '\\' => fields.push(&part[1..], true),
                '`' => fields.push_value(&self.output_of(&part[1..length - 1], shell), is_quoted),
                '$' if part.starts_with("$((") => fields.push(UNKNOWN, true),
                '$' if part.starts_with("$(") => {
                    fields.push_value(&self.output_of(&part[2..length - 1], shell), is_quoted);
                }
                '$' if part.starts_with("${") => {
                    self.expand_parameter(&part[2..length - 1], is_quoted, shell, fields)
                }
                '$' => {
                    length += length_of_name(&rest[1..]);
                    self.expand_parameter(&rest[1..length], is_quoted, shell, fields);
                }
                // Only some shells expand braces.
                '{' if !is_quoted && rest.contains(',') => fields.push(UNKNOWN, true),
                ' ' if !is_quoted => fields.end_word(),
                _ => fields.push(part, is_quoted),
            }
            rest = &rest[length..];
        }
        self.ascend();
    }

    /// Expands what stands between `${` and `}`.
    fn expand_parameter(
        &mut self,
        inner: &str,
        is_quoted: bool,
        shell: &mut ShellState,
        fields: &mut ShellFields,
    ) {
        let (name, operation) = inner.split_at(length_of_name(inner));
        // An array is kept as one text, and split again here.
        let is_quoted = is_quoted && name != "@" && !operation.starts_with("[@]");
        let operation = operation.trim_start_matches("[@]").trim_start_matches("[*]");
        let operation = if name == "BASH_SOURCE" { operation.trim_start_matches("[0]") } else { operation };
        if self.is_over_budget() {
            fields.push(UNKNOWN, true);
            return;
        }
        let value = self.variable(name, shell);
        let plain = operation.strip_prefix(':');
        let is_set = value.as_ref().is_some_and(|value| plain.is_none() || !value.is_empty());
        let value = value.unwrap_or_default();
        if !self.spend(value.len()) || name.is_empty() || value.contains(UNKNOWN) {
            fields.push(UNKNOWN, true);
            return;
        }
        let result = match plain.unwrap_or(operation).split_at_checked(1) {
            None => value,
            Some(("-" | "=" | "?", _)) if is_set => value,
            Some(("+", _)) if !is_set => String::new(),
            Some(("-" | "+", word)) => return self.expand_into(word, is_quoted, shell, fields),
            Some(("=", word)) => {
                let value = self.expand_value(word, shell);
                shell.variables.insert(name.to_owned(), value.clone());
                value
            }
            Some(("%" | "#", _)) => trimmed(&value, operation).unwrap_or(UNKNOWN).to_owned(),
            _ => UNKNOWN.to_owned(),
        };
        fields.push_value(&result, is_quoted);
    }

    /// The paths that a wildcard matches, spelled as the wildcard is. Each is noted with the wildcard.
    pub(super) fn matches_of(&mut self, folder: &Path, wildcard: &str) -> Vec<String> {
        let Some(in_project) = values::in_project(folder, wildcard) else { return Vec::new() };
        let glob = in_project.to_string_lossy().replace("**", "*");
        let full = Path::new(&Pattern::escape(&self.root.to_string_lossy())).join(&glob);
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        // The part before the first wildcard is kept as it was written.
        let fixed = &wildcard[..wildcard.find(['*', '?', '[']).unwrap_or(wildcard.len())];
        let fixed = &fixed[..fixed.rfind('/').map_or(0, |at| at + 1)];
        let base = self.root.join(values::in_project(folder, fixed).unwrap_or_default());
        let mut words = Vec::new();
        for path in glob_with(&full.to_string_lossy(), options).into_iter().flatten().flatten() {
            if !self.spend(wildcard.len() + path.file_name().unwrap_or_default().len()) {
                break;
            }
            let (Ok(file), Ok(rest)) = (path.strip_prefix(self.root), path.strip_prefix(&base)) else {
                continue;
            };
            if glob.contains(['*', '?', '[']) {
                self.wildcards.insert(PathBuf::from(file), glob.clone());
            }
            words.push(format!("{fixed}{}", rest.display()));
        }
        words
    }
}

fn length_of_name(text: &str) -> usize {
    if text.starts_with(|first: char| first.is_ascii_digit() || "@*#?$!".contains(first)) {
        return 1;
    }
    text.find(|sign: char| !sign.is_ascii_alphanumeric() && sign != '_').unwrap_or(text.len())
}

/// Applies an operation such as `%/*` or `##*/`.
fn trimmed<'a>(value: &'a str, operation: &str) -> Option<&'a str> {
    let pattern = operation.trim_start_matches(['%', '#']);
    // The marks hide where the folders above the project begin and end.
    if !is_known(value)
        || value == ROOT
        || value.len() > LONGEST_TRIMMED
        || pattern.contains(['$', '"', '\''])
    {
        return None;
    }
    let takes_most = operation.len() - pattern.len() > 1;
    let from_end = operation.starts_with('%');
    let pattern = Pattern::new(pattern).ok()?;
    let mut cuts = Vec::from_iter((0..=value.len()).filter(|at| value.is_char_boundary(*at)));
    if takes_most != from_end {
        cuts.reverse();
    }
    for cut in cuts {
        let (start, end) = value.split_at(cut);
        if pattern.matches(if from_end { end } else { start }) {
            return Some(if from_end { start } else { end });
        }
    }
    Some(value)
}
