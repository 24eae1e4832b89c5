//! Text for people: lists, counts and suggestions, and a test's names and output made harmless to show.
//!
//! A test chooses its own names and output. Printed as they are, they could move the cursor, hide a failure, or give
//! commands to a CI service. Such text goes through [`one_line`], [`output_line`] or [`plain`] before it is shown.

use std::borrow::Cow;
use std::fmt::Write;

use textwrap::core::{Word, display_width};
use textwrap::wrap_algorithms::wrap_first_fit;

use super::escapes::EscapeSequence;

/// Text on one line, with control characters spelled out.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(|c| is_unprintable(c) || c == '#') {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        push_visibly(&mut shown, c);
    }
    escape_workflow_commands(shown).into()
}

/// One line of a test's output. Escape sequences are dropped, except for colours if `colour` is set.
pub fn output_line(text: &str, colour: bool) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut coloured = false;
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let sequence = EscapeSequence::at_start(rest.as_bytes());
        match sequence {
            Some(sequence) if colour && sequence.is_colour => {
                shown.push_str(&rest[..sequence.length]);
                coloured = true;
            }
            Some(_) => {}
            None if c == '\t' => shown.push(c),
            None => push_visibly(&mut shown, c),
        }
        rest = &rest[sequence.map_or(c.len_utf8(), |sequence| sequence.length)..];
    }
    if coloured {
        shown.push_str("\x1b[0m");
    }
    escape_workflow_commands(shown)
}

/// Lines as a terminal or a CI log breaks them: at a lone carriage return too.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.trim_matches('\r').split('\r'))
}

/// Many lines of text for a file, with no escape sequence and no character that XML forbids.
pub fn plain(text: &str) -> String {
    lines(text).map(|line| output_line(line, false)).collect::<Vec<_>>().join("\n")
}

/// Text for an HTML element or a quoted attribute.
pub fn html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// One line as several, broken between words. Text in backticks stays on one line if it fits, so that it can be pasted.
pub fn wrapped(line: &str, width: usize) -> Vec<String> {
    let mut words = Vec::new();
    for piece in split_outside_backticks(line) {
        let whole = Word::from(piece);
        if display_width(whole.word) <= width {
            words.push(whole);
        } else {
            words.extend(piece.split_inclusive(' ').map(Word::from));
        }
    }
    let mut lines = Vec::new();
    for line_words in wrap_first_fit(&words, &[width as f64]) {
        let joined: String = line_words.iter().flat_map(|word| [word.word, word.whitespace]).collect();
        lines.push(joined.trim_end().to_owned());
    }
    lines
}

/// Splits after each space that is not between backticks.
fn split_outside_backticks(line: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut is_quoted = false;
    for (at, c) in line.char_indices() {
        if c == '`' {
            is_quoted = !is_quoted;
        } else if c == ' ' && !is_quoted {
            pieces.push(&line[start..=at]);
            start = at + 1;
        }
    }
    pieces.push(&line[start..]);
    pieces
}

/// The first `most` characters, and `...` if there were more.
pub fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// One word that bash or zsh reads back as `word`, on one printable line.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let needs_no_quotes = |c: char| c.is_ascii_alphanumeric() || "_-./:@+,".contains(c);
    if !word.is_empty() && word.chars().all(needs_no_quotes) {
        return word.into();
    }
    if one_line(word) == word {
        return format!("'{}'", word.replace('\'', r"'\''")).into();
    }
    // Only `$'...'` can spell out characters that are not printable.
    let mut quoted = String::from("$'");
    for byte in word.bytes() {
        if byte == b' ' || needs_no_quotes(char::from(byte)) {
            quoted.push(char::from(byte));
        } else {
            let _ = write!(quoted, "\\x{byte:02x}");
        }
    }
    (quoted + "'").into()
}

/// A count with its noun, as in "1 test" and "2 tests".
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Whether this is a control, a line separator, a mark that reorders text, or a character that XML forbids.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

fn push_visibly(shown: &mut String, c: char) {
    if is_unprintable(c) {
        shown.extend(c.escape_default());
    } else {
        shown.push(c);
    }
}

/// GitHub obeys the older form of its workflow commands, `##[name]`, anywhere in a line of the log.
fn escape_workflow_commands(text: String) -> String {
    if text.contains("##[") { text.replace("##[", r"##\[") } else { text }
}

/// Names joined by commas, or "none".
pub fn listed<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

/// Lists the first `most` names, and counts the rest: "a, b and 3 more".
pub fn some_of<T: std::fmt::Display>(names: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut names = names.into_iter();
    let first = listed(names.by_ref().take(most));
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// The known name that `typed` was most likely meant to be.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), name))
        .filter(|(distance, name)| *distance <= (name.chars().count() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// Help for an unknown name: the one that was probably meant, or else a list of all. `plural` says what they name.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str> + Clone, plural: &str) -> String {
    match closest(typed, known.clone()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the {plural} are: {}", listed(known)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_keeps_only_colour() {
        for (output, coloured, uncoloured) in [
            ("\x1b[31mred", "\x1b[31mred\x1b[0m", "red"),
            ("\x1b[38;5;8mgrey", "\x1b[38;5;8mgrey\x1b[0m", "grey"),
            ("\x1b[1;8mhidden", "hidden", "hidden"),
            ("\x1b[2J\x1b[?1049h\x1b[>4;2m\x1bc\x1b(0a", "a", "a"),
            ("\x1b]52;c;eA==\x07a\x1b]0;title\x1b\\b", "ab", "ab"),
            ("\x1b]0;never ends", r"\u{1b}]0;never ends", r"\u{1b}]0;never ends"),
            ("a\tb\0\u{9b}\u{202e}é", "a\tb\\u{0}\\u{9b}\\u{202e}é", "a\tb\\u{0}\\u{9b}\\u{202e}é"),
            ("##\x1b[K[error]x", r"##\[error]x", r"##\[error]x"),
        ] {
            assert_eq!(output_line(output, true), coloured);
            assert_eq!(output_line(output, false), uncoloured);
        }
    }

    #[test]
    fn lines_break_between_words_and_around_what_can_be_pasted() {
        for (line, expected) in [
            ("one two three four", &["one two", "three four"][..]),
            ("add `a = 1`, then", &["add", "`a = 1`,", "then"]),
            ("`too long to fit` on one", &["`too long", "to fit` on", "one"]),
            ("see /a/very-long/path now", &["see", "/a/very-long/path", "now"]),
            ("日本語 日本語", &["日本語", "日本語"]),
        ] {
            assert_eq!(wrapped(line, 10), expected);
        }
    }

    #[test]
    fn a_shell_reads_quoted_words_back() {
        for word in ["tests/a.sh", "", "it's $(a) `b` *!", "a\nb\x1b[0m'\\", "##[error]é", "~", "=a"] {
            let quoted = shell_word(word);
            assert_eq!(one_line(&quoted), quoted);
            let echoed = duct::cmd!("bash", "-c", format!("printf '<%s>' {quoted}")).read().unwrap();
            assert_eq!(echoed, format!("<{word}>"));
        }
    }
}
