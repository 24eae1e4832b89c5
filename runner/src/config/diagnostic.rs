//! Errors that point into the registry's text.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::values::TextSpan;
use crate::base::error::Error;
use crate::base::text::suggest;

/// How many characters of a line are shown on each side of a fault.
const CONTEXT: usize = 80;

pub struct RegistrySource<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    newlines: Vec<usize>,
}

impl<'a> RegistrySource<'a> {
    pub fn new(path: &'a Path, text: &'a str) -> Self {
        Self { path, text, newlines: memchr::memchr_iter(b'\n', text.as_bytes()).collect() }
    }

    /// Counted from 1.
    pub fn line(&self, span: &TextSpan) -> usize {
        self.newlines.partition_point(|newline| *newline < span.start) + 1
    }

    /// An error that shows the line, with the span underlined.
    pub fn error(&self, span: &TextSpan, message: impl AsRef<str>) -> Error {
        let start = self.text.floor_char_boundary(span.start.min(self.text.trim_end().len()));
        let (before, after) = self.around(start);
        let before = printable(before.chars().skip(before.chars().count().saturating_sub(CONTEXT)));
        let (marked, rest) = after.split_at(after.floor_char_boundary(span.end.saturating_sub(start)));
        let marked = printable(marked.chars().take(CONTEXT));
        let rest = printable(rest.chars().take(CONTEXT - marked.chars().count()));
        let number = self.line(&(start..start));
        Error::setup(format!(
            "{}:{number}: {}{}",
            self.path.display(),
            printable(message.as_ref().chars().take(4 * CONTEXT)),
            underlined(
                number,
                &[&*before, &marked, &rest].concat(),
                before.len()..before.len() + marked.len()
            ),
        ))
    }

    /// Text that is not TOML.
    pub fn syntax_error(&self, cause: &toml::de::Error) -> Error {
        let span = cause.span().unwrap_or(0..0);
        if cause.message().contains("recurs") {
            return self.error(&span, "the file is nested too deeply").help("the limit is 80 levels");
        }
        let end = self.text.trim_end().len();
        let (before, after) = self.around(self.text.floor_char_boundary(span.start.min(end)));
        let line = format!("{before}{after}");
        let error = self.error(&span, cause.message());
        if line.contains(['“', '”', '„', '‘', '’', '«', '»']) {
            error.help("this line has curly quotes; TOML needs straight ones (\")")
        } else if let Some(blank) = line.chars().find(|c| is_odd_blank(*c)) {
            error.help(format!(
                "this line has a non-breaking or invisible space (U+{:04X}); retype it",
                blank as u32
            ))
        } else if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker)) {
            error.help("this is a merge conflict marker; resolve the conflict")
        } else if cause.message().contains("escape") || cause.message().contains("unicode") {
            error.help("write paths with `/`, and other text that has a backslash in 'single quotes'")
        } else if before.contains('=')
            && matches!(&*after.trim().to_lowercase(), "true" | "false" | "yes" | "no")
        {
            error.help("write true or false")
        } else if span.start >= end || (span.end >= end && !self.text.ends_with('\n')) {
            error.help("the file ends here; was it cut short?")
        } else if cause.message().contains("duplicate") {
            error.help("keep one of them; a list takes several values")
        } else if ["must be quoted", "invalid boolean", "invalid float"]
            .iter()
            .any(|said| cause.message().contains(said))
        {
            error.help("if this is text, put it in quotes")
        } else {
            error.help("write `key = value` or `[table]`, with text in quotes and lists like [\"a\", \"b\"]")
        }
    }

    /// TOML that is not a registry. Rewords serde's messages, which speak of Rust's types.
    pub fn shape_error(&self, cause: &toml::de::Error) -> Error {
        let span = cause.span().unwrap_or(0..0);
        let message = cause.message();
        for (prefix, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
            let unknown = message.strip_prefix(prefix).and_then(|rest| rest.rsplit_once("`, expected "));
            if let Some((typed, expected)) = unknown {
                let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
                return self.unknown(&span, noun, typed, &known);
            }
        }
        let plain = [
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
        let message = plain.iter().fold(message.to_owned(), |text, (from, to)| text.replace(from, to));
        match message.rsplit_once(", expected ") {
            Some((found, expected)) => self.error(&span, found).help(format!("write {expected}")),
            None => self.error(&span, message).help("write one word in quotes"),
        }
    }

    /// A key or a value that is none of the known ones.
    pub fn unknown(&self, span: &TextSpan, noun: &str, typed: &str, known: &[&str]) -> Error {
        let help = misplaced(typed, known)
            .unwrap_or_else(|| suggest(typed, known.iter().copied(), &format!("{noun}s here")));
        self.error(span, format!("unknown {noun} `{typed}`")).help(help)
    }

    /// The line that holds `offset`, split there.
    fn around(&self, offset: usize) -> (&str, &str) {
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
fn misplaced(typed: &str, known: &[&str]) -> Option<String> {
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
    known.contains(&meant).then(|| format!("did you mean `{meant}`?"))
}

fn is_odd_blank(c: char) -> bool {
    !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{feff}'))
}

/// Replaces control characters, so that a file cannot act on the terminal.
fn printable(text: impl Iterator<Item = char>) -> String {
    text.map(|c| match c {
        '\t' => ' ',
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    })
    .collect()
}
