//! The tests in a bats file, and the filter that picks one.

use super::tags::TagComments;

/// The names of a file's tests, as written, if each is UTF-8. The rest of the file may have any encoding.
pub fn names(source: &[u8]) -> Option<Vec<&str>> {
    Some(with_tags(source)?.into_iter().map(|(name, _)| name).collect())
}

/// Like [`names`], with the tags of each test.
pub fn with_tags(source: &[u8]) -> Option<Vec<(&str, Vec<String>)>> {
    let mut tests = Vec::new();
    let mut comments = TagComments::default();
    for line in source.split(|byte| *byte == b'\n') {
        match declared(line).or_else(|| marked(line)) {
            Some(name) => tests.push((unquoted(str::from_utf8(name).ok()?), comments.take_for_test())),
            None => comments.read(line),
        }
    }
    Some(tests)
}

/// The name of the test that starts on this line, if one does.
pub fn declared_by(line: &str) -> Option<&str> {
    names(line.as_bytes())?.pop()
}

/// The name in a line like `@test NAME {`. Like bats, this takes the last brace that follows a blank.
fn declared(line: &[u8]) -> Option<&[u8]> {
    let [b' ' | b'\t', rest @ ..] = line.trim_ascii_start().strip_prefix(b"@test")? else { return None };
    let blank = rest.windows(2).rposition(|pair| matches!(pair, [b' ' | b'\t', b'{']))?;
    Some(rest[..blank].trim_ascii()).filter(|name| !name.is_empty())
}

/// The name in a line like `NAME() { # @test`.
fn marked(line: &[u8]) -> Option<&[u8]> {
    let mut head = line;
    for ending in [&b"@test"[..], b"#", b"{"] {
        head = head.trim_ascii_end().strip_suffix(ending)?;
    }
    head = head.trim_ascii_end();
    while let [rest @ .., b'(' | b')'] = head {
        head = rest;
    }
    head.split(u8::is_ascii_whitespace).rfind(|word| !word.is_empty())
}

fn unquoted(name: &str) -> &str {
    let name = name.strip_prefix(['"', '\'']).unwrap_or(name);
    name.strip_suffix(['"', '\'']).unwrap_or(name)
}

/// The regular expression for `--filter`, unless it would pick another of the file's tests too.
///
/// Older versions of bats match a name as written, and newer ones as the shell expands it. This matches both.
pub fn filter(name: &str, all: &[&str]) -> Option<String> {
    // No argument can hold a NUL.
    if name.contains('\0') {
        return None;
    }
    let parts = literal_parts(name);
    if all.iter().any(|other| *other != name && could_match(&parts, other)) {
        return None;
    }
    let escaped_parts: Vec<String> = parts.iter().map(|part| escaped(part)).collect();
    Some(format!("^{}$", escaped_parts.join(".*")))
}

/// Whether a filter of these literal parts, with anything between them, picks the test that is named `other`.
fn could_match(parts: &[&str], other: &str) -> bool {
    // A NUL stands for each expansion in the other name, since no literal part holds one.
    let other = literal_parts(other).join("\0").replace(SHELL_QUOTING, "");
    let mut parts = parts.iter().map(|part| part.replace(SHELL_QUOTING, ""));
    let first = parts.next().unwrap_or_default();
    let Some(last) = parts.next_back() else { return other == first };
    let Some(after_first) = other.strip_prefix(&first) else { return false };
    let Some(mut rest) = after_first.strip_suffix(&last) else { return false };
    for part in parts {
        let Some((_, after_part)) = rest.split_once(&part) else { return false };
        rest = after_part;
    }
    true
}

/// The characters that a name has as it is written, and may lose as the shell expands it.
const SHELL_QUOTING: [char; 2] = ['\\', '"'];

/// The text around a name's `$variable`, `${...}`, `$(...)` and backquoted parts.
fn literal_parts(name: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut part_start = 0;
    let mut offset = 0;
    while offset < name.len() {
        let rest = &name.as_bytes()[offset..];
        if let Some(length) = expansion_length(rest) {
            parts.push(&name[part_start..offset]);
            offset += length;
            part_start = offset;
        } else if rest[0] == b'\\' {
            // An escaped `$` or backquote starts no expansion.
            offset += 2;
        } else {
            offset += 1;
        }
    }
    parts.push(&name[part_start..]);
    parts
}

/// The length of the expansion with which the text starts, if it starts with one.
///
/// A bracketed one is taken to reach to the last closing bracket, so that nested ones need no parsing.
fn expansion_length(text: &[u8]) -> Option<usize> {
    let through_last = |closing: u8| match text.iter().rposition(|byte| *byte == closing) {
        Some(last) => last + 1,
        None => text.len(),
    };
    match text {
        [b'`', ..] => Some(through_last(b'`')),
        [b'$', b'{', ..] => Some(through_last(b'}')),
        [b'$', b'(', ..] => Some(through_last(b')')),
        [b'$', b'@' | b'*' | b'#' | b'?' | b'$' | b'!' | b'-', ..] => Some(2),
        [b'$', rest @ ..] => {
            let name_length =
                rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
            if name_length > 0 { Some(1 + name_length) } else { None }
        }
        _ => None,
    }
}

/// A regular expression for this text, in which each of the shell's quoting characters is optional.
fn escaped(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        if r"\.[()*+?{|^$".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
        if SHELL_QUOTING.contains(&character) {
            pattern.push('?');
        }
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_bats_reads_them() {
        let source = "@test \"a {b}c\" {\r\n  @test 'd' { true; }\n@test bare words {\n# @test \"no\" {\n\
                      function e() { # @test\nf { #@test\n@testing \"no\" {\n";
        assert_eq!(names(source.as_bytes()).unwrap(), ["a {b}c", "d", "bare words", "e", "f"]);
    }

    #[test]
    fn only_the_names_must_be_utf8() {
        assert_eq!(names(b"# caf\xe9\n@test a { echo caf\xe9; }\n"), Some(vec!["a"]));
        assert_eq!(names(b"@test a {\n}\n@test caf\xe9 {\n}\n"), None);
    }

    #[test]
    fn a_filter_matches_the_written_and_the_expanded_name() {
        for (name, expected) in [
            ("a (b) [c]+ é.*", r"^a \(b\) \[c]\+ é\.\*$"),
            (r#"say \"hi\" for \$5"#, r#"^say \\?"?hi\\?"? for \\?\$5$"#),
            ("in $HOME/x and ${y}, at 5$", r"^in .*/x and .*, at 5\$$"),
        ] {
            assert_eq!(filter(name, &[name, "other"]).as_deref(), Some(expected));
        }
    }

    #[test]
    fn names_that_only_their_expansions_tell_apart_have_no_filter() {
        assert_eq!(filter("with $a", &["with $a", "with $b"]), None);
        assert_eq!(filter("with $a", &["with $a", "with more"]), None);
        assert!(filter("$a one", &["$a one", "$a two"]).is_some());
        assert!(filter("one", &["one", "one more"]).is_some());
    }
}
