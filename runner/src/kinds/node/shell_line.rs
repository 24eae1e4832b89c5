//! The little of the shell's language that a line of `package.json` may use here: words, quotes, wildcards and `&&`.

use std::ffi::OsString;
use std::path::Path;

use glob::{MatchOptions, Pattern, glob_with};

#[derive(Debug, Clone, PartialEq)]
pub struct ShellWord {
    /// With its quotes.
    pub written: String,
    pub text: String,
    /// The shell would replace it by the files that match.
    has_wildcard: bool,
}

/// The commands of a line. An error is the first sign that only a shell understands.
pub fn commands(line: &str) -> Result<Vec<Vec<ShellWord>>, char> {
    let mut commands = vec![Vec::new()];
    let mut rest = line.trim();
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix("&&") {
            commands.push(Vec::new());
            rest = after;
        } else {
            let word = first_word(rest)?;
            rest = &rest[word.written.len()..];
            commands.last_mut().expect("there is always one").push(word);
        }
        rest = rest.trim_start_matches([' ', '\t']);
    }
    if commands.len() > 1 && commands.iter().any(Vec::is_empty) { Err('&') } else { Ok(commands) }
}

fn first_word(text: &str) -> Result<ShellWord, char> {
    let mut quote = None;
    let mut has_wildcard = false;
    let mut end = text.len();
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (_, '$' | '`') => return Err(character),
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, ' ' | '\t' | '&') if at > 0 => {
                end = at;
                break;
            }
            (None, '&' | '|' | ';' | '<' | '>' | '(' | ')' | '\n') => return Err(character),
            (None, '~' | '#') if at == 0 => return Err(character),
            (None, '~') if text[..at].ends_with(['=', ':']) => return Err(character),
            (None, _) => has_wildcard |= "*?[".contains(character),
        }
    }
    let written = &text[..end];
    let text = shlex::split(written).ok_or(quote.unwrap_or('\\'))?.concat();
    Ok(ShellWord { written: written.to_owned(), text, has_wildcard })
}

pub fn written(words: &[ShellWord]) -> String {
    Vec::from_iter(words.iter().map(|word| &*word.written)).join(" ")
}

impl ShellWord {
    /// What `sh` makes of the word in `folder`. It knows no `**`, and leaves a wildcard as it is if nothing matches.
    pub fn expanded(&self, folder: &Path) -> Vec<OsString> {
        let mut matches = Vec::new();
        if self.has_wildcard {
            let mut pattern = self.text.clone();
            while pattern.contains("**") {
                pattern = pattern.replace("**", "*");
            }
            let pattern = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(pattern);
            let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
            for path in glob_with(&pattern.to_string_lossy(), options).into_iter().flatten().flatten() {
                matches.push(path.strip_prefix(folder).unwrap_or(&path).into());
            }
        }
        if matches.is_empty() { vec![self.text.clone().into()] } else { matches }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(line: &str) -> Result<String, char> {
        let spell = |words: &Vec<ShellWord>| Vec::from_iter(words.iter().map(|word| &*word.text)).join("|");
        Ok(Vec::from_iter(commands(line)?.iter().map(spell)).join(" / "))
    }

    #[test]
    fn a_line_is_split_only_where_the_shell_would() {
        assert_eq!(
            spelled(r#" tsc&&jest -t 'a && (b|c)$' "d e" f\ g"#).unwrap(),
            "tsc / jest|-t|a && (b|c)$|d e|f g"
        );
        for (line, sign) in
            [("a | b", '|'), ("a & b", '&'), ("a &&", '&'), ("a \"$B\"", '$'), ("a 'b", '\''), ("a ~/b", '~')]
        {
            assert_eq!(spelled(line), Err(sign), "{line}");
        }
    }

    #[test]
    fn only_a_wildcard_without_quotes_is_expanded_and_as_sh_does_it() {
        let scratch = tempfile::Builder::new().prefix("[a]").tempdir().unwrap();
        std::fs::create_dir_all(scratch.path().join("test/deep/deeper")).unwrap();
        for file in ["test/a.js", "test/deep/b.js", "test/deep/.c.js", "test/deep/deeper/d.js"] {
            std::fs::write(scratch.path().join(file), "").unwrap();
        }
        let words = commands("test/**/*.js 'test/**/*.js' test/*.ts ./test/*.js").unwrap().remove(0);
        let expanded = Vec::from_iter(words.iter().flat_map(|word| word.expanded(scratch.path())));
        assert_eq!(expanded, ["test/deep/b.js", "test/**/*.js", "test/*.ts", "test/a.js"]);
    }
}
