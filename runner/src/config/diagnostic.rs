//! Errors that point into the registry's text.
//!
//! Each error names the file and the line, shows the line with the fault underlined, and suggests a fix. The file may
//! hold anything, so what is shown is cut to a bounded length and freed of control characters.

use std::cell::RefCell;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::values::TextSpan;
use crate::base::error::Error;
use crate::base::text::suggest;

/// How many characters of a line are shown on each side of a fault.
const CONTEXT: usize = 80;

/// Parts of serde's messages, each with what a user reads in its place. They are replaced in this order.
const PLAIN_WORDS: &[(&str, &str)] = &[
    ("invalid type: ", "found "),
    ("invalid value: ", "found "),
    ("found sequence", "found a list"),
    ("found map", "found a table"),
    ("expected a map", "expected a table"),
    ("expected a boolean", "expected true or false, without quotes"),
    ("expected usize", "expected a whole number, without quotes"),
    ("expected u16", "expected a port number up to 65535, without quotes"),
    ("wanted string or table", "expected a word in quotes"),
];

/// The registry's text, for making errors. `value_checks.rs` adds the methods that validate values.
pub struct RegistrySource<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    /// The offset of each line feed in `text`.
    newlines: Vec<usize>,
    warnings: RefCell<Vec<String>>,
}

impl<'a> RegistrySource<'a> {
    pub fn new(path: &'a Path, text: &'a str) -> Self {
        let newlines = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Self { path, text, newlines, warnings: RefCell::default() }
    }

    /// Notes a key that has no effect. This is for what a release has accepted, since such files must still load.
    pub fn warn(&self, span: &TextSpan, why: &str, help: &str) {
        let message = printable(format!("{why}; {help}").chars().take(4 * CONTEXT));
        self.warnings.borrow_mut().push(format!("{}:{}: {message}", self.path.display(), self.line(span)));
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    /// The number of the line on which the span starts, counted from 1.
    pub fn line(&self, span: &TextSpan) -> usize {
        self.newlines.partition_point(|newline| *newline < span.start) + 1
    }

    /// An error that shows the line, with the span underlined.
    pub fn error(&self, span: &TextSpan, message: impl AsRef<str>) -> Error {
        let start = self.clamp(span.start);
        let line_number = self.line(&(start..start));
        let (before, after) = self.split_line_at(start);
        let (marked, rest) = after.split_at(after.floor_char_boundary(span.end.saturating_sub(start)));

        let cut_from_start = before.chars().count().saturating_sub(CONTEXT);
        let before = printable(before.chars().skip(cut_from_start));
        let marked = printable(marked.chars().take(CONTEXT));
        let rest = printable(rest.chars().take(CONTEXT - marked.chars().count()));
        let marked_span = before.len()..before.len() + marked.len();
        let snippet = underlined(line_number, &format!("{before}{marked}{rest}"), marked_span);

        let message = printable(message.as_ref().chars().take(4 * CONTEXT));
        Error::setup(format!("{}:{line_number}: {message}{snippet}", self.path.display()))
    }

    /// The error for text that is not TOML.
    pub fn syntax_error(&self, cause: &toml::de::Error) -> Error {
        let span = cause.span().unwrap_or(0..0);
        if cause.message().contains("recurs") {
            return self.error(&span, "the file is nested too deeply").help("the limit is 80 levels");
        }
        self.error(&span, cause.message()).help(self.syntax_help(&span, cause.message()))
    }

    /// Guesses the mistake from the line and the parser's message. The most specific signs are tried first.
    fn syntax_help(&self, span: &TextSpan, message: &str) -> String {
        let (before, after) = self.split_line_at(self.clamp(span.start));
        let line = format!("{before}{after}");
        if line.contains(['“', '”', '„', '‘', '’', '«', '»']) {
            return "this line has curly quotes; TOML needs straight ones (\")".to_owned();
        }
        if let Some(space) = line.chars().find(|character| is_unusual_space(*character)) {
            return format!(
                "this line has a non-breaking or invisible space (U+{:04X}); retype it",
                space as u32
            );
        }

        let message_has = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let is_conflict_marker =
            ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker));
        let value = after.trim().to_lowercase();
        let is_misspelled_boolean =
            before.contains('=') && matches!(value.as_str(), "true" | "false" | "yes" | "no");
        let end = self.text.trim_end().len();
        let is_at_end = span.start >= end || (span.end >= end && !self.text.ends_with('\n'));
        let help = if is_conflict_marker {
            "this is a merge conflict marker; resolve the conflict"
        } else if message_has(&["escape", "unicode"]) {
            "write paths with `/`, and other text that has a backslash in 'single quotes'"
        } else if is_misspelled_boolean {
            "write true or false"
        } else if is_at_end {
            "the file ends here; was it cut short?"
        } else if message_has(&["duplicate"]) {
            "join the two into one; a table takes several keys, and a list several values"
        } else if message_has(&["must be quoted", "invalid boolean", "invalid float"]) {
            "if this is text, put it in quotes"
        } else {
            "write `key = value` or `[table]`, with text in quotes and lists like [\"a\", \"b\"]"
        };
        help.to_owned()
    }

    /// The error for TOML that is not a registry. It rewords serde's messages, which speak of Rust's types.
    pub fn shape_error(&self, cause: &toml::de::Error) -> Error {
        let span = cause.span().unwrap_or(0..0);
        for (prefix, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
            if let Some(rest) = cause.message().strip_prefix(prefix)
                && let Some((typed, expected)) = rest.rsplit_once("`, expected ")
            {
                // serde puts each known name in backquotes, so every second piece is one.
                let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
                return self.unknown(&span, noun, typed, &known);
            }
        }
        let mut message = cause.message().to_owned();
        for (serde_words, plain_words) in PLAIN_WORDS {
            message = message.replace(serde_words, plain_words);
        }
        match message.rsplit_once(", expected ") {
            Some((found, expected)) => self.error(&span, found).help(format!("write {expected}")),
            None => self.error(&span, message).help("write one word in quotes"),
        }
    }

    /// The error for a key or a value that is none of the known ones. `noun` says which of the two it is.
    pub fn unknown(&self, span: &TextSpan, noun: &str, typed: &str, known: &[&str]) -> Error {
        let help = common_mistake_help(typed, known)
            .unwrap_or_else(|| suggest(typed, known.iter().copied(), &format!("{noun}s here")));
        self.error(span, format!("unknown {noun} `{typed}`")).help(help)
    }

    /// Moves an offset back to the start of a character, and out of any blank space at the end of the file.
    fn clamp(&self, offset: usize) -> usize {
        self.text.floor_char_boundary(offset.min(self.text.trim_end().len()))
    }

    /// The line that holds `offset`, split there.
    fn split_line_at(&self, offset: usize) -> (&str, &str) {
        let (before, after) = self.text.split_at(offset);
        (before.rsplit('\n').next().unwrap_or(""), after.split('\n').next().unwrap_or(""))
    }
}

/// The numbered line and its marks, each on a new line.
fn underlined(number: usize, line: &str, span: TextSpan) -> String {
    let snippet = Snippet::source(line).line_start(number).annotation(AnnotationKind::Primary.span(span));
    let renderer = Renderer::plain().term_width(5 * CONTEXT);
    let rendered = renderer.render(&[Group::with_level(Level::ERROR).element(snippet)]);
    rendered.lines().filter(|line| line.trim() != "|").map(|line| format!("\n {line}")).collect()
}

/// Help for a key that spelling alone does not explain.
fn common_mistake_help(typed: &str, known: &[&str]) -> Option<String> {
    let meant = match typed {
        "discover" | "changed-ignore" | "version" => {
            return Some(format!("`{typed}` belongs at the top of the file, before the first [table]"));
        }
        "families" => "family",
        "family" => "families",
        "files" | "include" | "paths" => "tests",
        "gate" | "gates" | "needs" => "requires",
        "serial" => "parallel",
        "type" => "kind",
        _ => return None,
    };
    if known.contains(&meant) { Some(format!("did you mean `{meant}`?")) } else { None }
}

/// Whether this is a space that TOML does not accept, or a character without width.
fn is_unusual_space(character: char) -> bool {
    !character.is_ascii()
        && (character.is_whitespace() || matches!(character, '\u{200b}'..='\u{200f}' | '\u{feff}'))
}

/// Replaces control characters, so that a file cannot act on the terminal.
fn printable(text: impl Iterator<Item = char>) -> String {
    let mut shown = String::new();
    for character in text {
        if character == '\t' {
            shown.push(' ');
        } else if character.is_control() {
            shown.push(char::REPLACEMENT_CHARACTER);
        } else {
            shown.push(character);
        }
    }
    shown
}
