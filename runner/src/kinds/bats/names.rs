//! The tests in a bats file, and the filter that picks one.

use super::tags::TagComments;

/// The names of a file's tests, as written, if each is UTF-8. The rest of the file may have any encoding.
pub fn names(source: &[u8]) -> Option<Vec<&str>> {
    Some(with_tags(source)?.into_iter().map(|(name, _)| name).collect())
}

pub fn with_tags(source: &[u8]) -> Option<Vec<(&str, Vec<String>)>> {
    let (mut tests, mut comments) = (Vec::new(), TagComments::default());
    for line in source.split(|byte| *byte == b'\n') {
        match declared(line).or_else(|| marked(line)) {
            Some(name) => tests.push((unquoted(str::from_utf8(name).ok()?), comments.take_for_test())),
            None => comments.read(line),
        }
    }
    Some(tests)
}

/// `@test NAME {`. Like bats, this takes the last brace that follows a blank.
fn declared(line: &[u8]) -> Option<&[u8]> {
    let [b' ' | b'\t', rest @ ..] = line.trim_ascii_start().strip_prefix(b"@test")? else { return None };
    let blank = rest.windows(2).rposition(|pair| matches!(pair, [b' ' | b'\t', b'{']))?;
    Some(rest[..blank].trim_ascii()).filter(|name| !name.is_empty())
}

/// `NAME() { # @test`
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
    let also_picks = |other: &str| {
        let other = literal_parts(other).join("\0").replace(SHELL_QUOTING, "");
        let mut parts = parts.iter().map(|part| part.replace(SHELL_QUOTING, ""));
        let (first, last) = (parts.next().unwrap_or_default(), parts.next_back());
        let Some(last) = last else { return other == first };
        let inner = other.strip_prefix(&first).and_then(|rest| rest.strip_suffix(&last));
        inner.and_then(|inner| parts.try_fold(inner, |rest, part| Some(rest.split_once(&part)?.1))).is_some()
    };
    if all.iter().any(|other| *other != name && also_picks(other)) {
        return None;
    }
    Some(format!("^{}$", parts.iter().map(|part| escaped(part)).collect::<Vec<_>>().join(".*")))
}

const SHELL_QUOTING: [char; 2] = ['\\', '"'];

/// The text around a name's `$variable`, `${...}`, `$(...)` and backquoted parts.
fn literal_parts(name: &str) -> Vec<&str> {
    let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
    while at < name.len() {
        let rest = &name.as_bytes()[at..];
        let through =
            |end: u8| rest.iter().rposition(|byte| *byte == end).map_or(rest.len(), |last| last + 1);
        let word =
            || rest[1..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
        let length = match rest {
            [b'`', ..] => through(b'`'),
            [b'$', b'{', ..] => through(b'}'),
            [b'$', b'(', ..] => through(b')'),
            [b'$', b'@' | b'*' | b'#' | b'?' | b'$' | b'!' | b'-', ..] => 2,
            [b'$', ..] if word() > 0 => 1 + word(),
            _ => {
                at += if rest[0] == b'\\' { 2 } else { 1 };
                continue;
            }
        };
        parts.push(&name[start..at]);
        at += length;
        start = at;
    }
    parts.push(&name[start..]);
    parts
}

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
