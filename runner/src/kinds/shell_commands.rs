//! Splits a shell script into commands and words, well enough to tell code from comments and text. It refuses nothing.

use std::iter::Peekable;
use std::str::Chars;

/// Nesting beyond this is read as text.
const DEEPEST: usize = 32;

/// Words that run the command after them, beside assignments and options.
const PREFIXES: &[&str] = &[
    "if", "elif", "while", "until", "then", "else", "do", "!", "{", "time", "exec", "command", "env", "run",
    "nohup", "setsid", "timeout", "()",
];

/// Each command's words, without their quotes. `>` and the `()` of a function are words, and a command substitution
/// is a command of its own.
pub fn commands(script: &str) -> Vec<Vec<String>> {
    let mut scanner =
        ShellScanner { rest: script.chars().peekable(), commands: Vec::new(), here_documents: Vec::new() };
    scanner.read_until(None, 0);
    scanner.commands
}

/// Whether the command asks where a program is.
pub fn is_lookup(words: &[String]) -> bool {
    let (prefixes, command) = split_prefixes(words);
    prefixes.windows(2).any(|pair| pair[0] == "command" && pair[1].eq_ignore_ascii_case("-v"))
        || command.first().is_some_and(|program| ["which", "type", "hash"].contains(&&**program))
}

/// What comes before the program, and the rest. A function may begin on the line that names it.
pub fn split_prefixes(words: &[String]) -> (&[String], &[String]) {
    let is_prefix = |word: &&String| {
        PREFIXES.contains(&word.as_str())
            || word.contains('=')
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            // The operand of `env -u`.
            || word.bytes().all(|it| it.is_ascii_uppercase() || it == b'_')
    };
    let name = match words {
        [first, second, ..] if first == "function" || second == "()" => 2,
        _ => 0,
    };
    words.split_at(name + words[name..].iter().take_while(is_prefix).count())
}

struct ShellScanner<'a> {
    rest: Peekable<Chars<'a>>,
    commands: Vec<Vec<String>>,
    /// The lines that will end the texts which follow this line.
    here_documents: Vec<String>,
}

impl ShellScanner<'_> {
    fn read_until(&mut self, end: Option<char>, depth: usize) {
        let mut words: Vec<String> = Vec::new();
        while let Some(&next) = self.rest.peek() {
            if !is_operator(next) && next != '#' && Some(next) != end {
                words.extend(Some(self.word(end, depth)).filter(|word| !word.is_empty()));
                continue;
            }
            self.rest.next();
            match next {
                _ if Some(next) == end => break,
                ' ' | '\t' | '\r' => {}
                '#' => while self.rest.next_if(|it| *it != '\n').is_some() {},
                '>' => words.push(">".to_owned()),
                '<' if self.rest.next_if_eq(&'<').is_some() && self.rest.next_if_eq(&'<').is_none() => {
                    while self.rest.next_if(|it| matches!(it, '-' | ' ')).is_some() {}
                    let last_line = self.word(end, depth);
                    // Else it is a shift, in arithmetic.
                    if last_line.starts_with(|first: char| first.is_alphabetic() || first == '_') {
                        self.here_documents.push(last_line);
                    }
                }
                '<' => {}
                '(' if self.rest.next_if_eq(&')').is_some() => words.push("()".to_owned()),
                '(' if depth < DEEPEST => {
                    let before = self.commands.len();
                    self.read_until(Some(')'), depth + 1);
                    // An array holds words.
                    if words.last().is_some_and(|word| word.ends_with('=')) {
                        self.commands.truncate(before);
                    }
                }
                _ => {
                    self.commands.push(std::mem::take(&mut words));
                    if next == '\n' {
                        self.skip_here_documents();
                    }
                }
            }
        }
        self.commands.push(words);
    }

    fn word(&mut self, end: Option<char>, depth: usize) -> String {
        let (mut word, mut is_quoted) = (String::new(), false);
        while let Some(next) = self.rest.next_if(|it| is_quoted || !(is_operator(*it) || Some(*it) == end)) {
            match next {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => {
                    let has_escapes = word.ends_with('$');
                    while let Some(inner) = self.rest.next().filter(|it| *it != '\'') {
                        word.extend(if inner == '\\' && has_escapes {
                            self.rest.next()
                        } else {
                            Some(inner)
                        });
                    }
                }
                '\\' => word.extend(self.rest.next().filter(|it| *it != '\n')),
                '`' if depth < DEEPEST => self.read_until(Some('`'), depth + 1),
                '$' if depth < DEEPEST && self.rest.next_if_eq(&'(').is_some() => {
                    self.read_until(Some(')'), depth + 1)
                }
                _ => word.push(next),
            }
        }
        word
    }

    fn skip_here_documents(&mut self) {
        for last_line in std::mem::take(&mut self.here_documents) {
            while self.rest.peek().is_some() {
                let line: String = self.rest.by_ref().take_while(|it| *it != '\n').collect();
                if line.trim() == last_line {
                    break;
                }
            }
        }
    }
}

fn is_operator(sign: char) -> bool {
    " \t\r\n;&|()<>".contains(sign)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_ends_and_keeps_the_command_before_it(text in r#"[a \n;&|()<>$`'"\\#=-]{0,200}"#) {
            prop_assert_eq!(&commands(&format!("tmux 'l's\n{text}"))[0], &["tmux", "ls"]);
        }
    }
}
