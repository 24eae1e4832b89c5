//! Splits Rust or Go into words and signs, without comments and literals, so that brackets can be matched.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BraceLanguage {
    Rust,
    Go,
}

pub struct SourceToken<'a> {
    pub text: &'a str,
    /// Counted from 1.
    pub line: u32,
}

/// A string is one token, with its quotes.
pub fn tokens(source: &str, language: BraceLanguage) -> Vec<SourceToken<'_>> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start_matches('\u{feff}');
    let mut line = 1;
    while let Some(first) = rest.chars().next() {
        let comment = comment_length(rest, language);
        let length = comment.or_else(|| literal_length(rest, language)).unwrap_or_else(|| word_length(rest));
        let (text, after) = rest.split_at(length.max(first.len_utf8()));
        if comment.is_none() && !first.is_whitespace() {
            tokens.push(SourceToken { text, line });
        }
        line += text.matches('\n').count() as u32;
        rest = after;
    }
    tokens
}

/// The index of the bracket that closes the one at `opening`.
pub fn closing_bracket(tokens: &[SourceToken], opening: usize) -> Option<usize> {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate().skip(opening) {
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
        if depth <= 0 {
            return Some(index);
        }
    }
    None
}

fn word_length(text: &str) -> usize {
    let start = if text.starts_with("r#") { 2 } else { 0 };
    text[start..].find(|c: char| !c.is_alphanumeric() && c != '_').map_or(text.len(), |end| start + end)
}

fn comment_length(text: &str, language: BraceLanguage) -> Option<usize> {
    if text.starts_with("//") {
        return Some(text.find('\n').unwrap_or(text.len()));
    }
    if !text.starts_with("/*") {
        return None;
    }
    let (mut depth, mut length) = (1, 2);
    while depth > 0 && length < text.len() {
        match text.as_bytes()[length..] {
            [b'*', b'/', ..] => (depth, length) = (depth - 1, length + 2),
            [b'/', b'*', ..] if language == BraceLanguage::Rust => (depth, length) = (depth + 1, length + 2),
            _ => length += 1,
        }
    }
    Some(length)
}

fn literal_length(text: &str, language: BraceLanguage) -> Option<usize> {
    let through = |start: usize, end: &str| text[start..].find(end).map(|at| start + at + end.len());
    match (text.as_bytes(), language) {
        ([b'"', ..], _) | ([b'\'', b'\\', ..], _) => quoted_length(text),
        // In Rust, a quote that no other closes after one character starts a lifetime.
        ([b'\'', ..], _) if text.chars().nth(2) == Some('\'') => quoted_length(text),
        ([b'`', ..], BraceLanguage::Go) => through(1, "`"),
        (_, BraceLanguage::Rust) => {
            let after_letters = ["r", "br", "cr"].iter().find_map(|letters| text.strip_prefix(letters))?;
            let after_hashes = after_letters.trim_start_matches('#');
            let inside = after_hashes.strip_prefix('"')?;
            let hashes = &after_letters[..after_letters.len() - after_hashes.len()];
            through(text.len() - inside.len(), &format!("\"{hashes}"))
        }
        _ => None,
    }
}

/// The length of a literal in which a backslash escapes the next character.
fn quoted_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut index = 1;
    while *bytes.get(index)? != bytes[0] {
        index += if bytes[index] == b'\\' { 2 } else { 1 };
    }
    Some(index + 1)
}

#[cfg(test)]
mod tests {
    use super::BraceLanguage::{Go, Rust};
    use super::*;

    #[test]
    fn no_bracket_in_a_comment_or_a_literal_counts() {
        for (source, language, expected) in [
            ("a /* } /* } */ } */ b // }\nc", Rust, "a b c"),
            ("a /* /* */ b", Go, "a b"),
            (
                r##"f('}', '\'', "\"}", r#""}"#, b'{')"##,
                Rust,
                r##"f ( '}' , '\'' , "\"}" , r#""}"# , b '{' )"##,
            ),
            ("fn r#try<'a>(é: &'a str)", Rust, "fn r#try < ' a > ( é : & ' a str )"),
            ("x := `\\}` + 'é'", Go, "x : = `\\}` + 'é'"),
            ("\"é /* é", Rust, "\" é"),
        ] {
            let texts = Vec::from_iter(tokens(source, language).iter().map(|token| token.text));
            assert_eq!(texts.join(" "), expected);
        }
    }
}
