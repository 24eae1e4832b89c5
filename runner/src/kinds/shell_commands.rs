//! Splits a shell script into commands and words, for the guesses of `init`.
//!
//! This is no full parser. It is good enough to tell code from comments, strings and here-documents, and it accepts
//! any text.

use std::iter::Peekable;
use std::str::Chars;

/// Nesting beyond this is read as text.
const MAX_DEPTH: usize = 32;

/// Words that run the command after them. Assignments and options can stand before a program too.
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

/// Whether the command asks where a program is, without setting PATH first. With a PATH of its own, a test only asks
/// what the code under test will find.
pub fn is_lookup_on_usual_path(words: &[String]) -> bool {
    is_lookup(words) && !words[0].starts_with("PATH=")
}

/// Splits a command into the words before its program, and the program with its arguments.
pub fn split_prefixes(words: &[String]) -> (&[String], &[String]) {
    // A function's first command may stand on the line that names the function.
    let mut count = match words {
        [first, second, ..] if first == "function" || second == "()" => 2,
        _ => 0,
    };
    count += words[count..].iter().take_while(|word| is_prefix(word)).count();
    words.split_at(count)
}

fn is_prefix(word: &str) -> bool {
    let is_assignment = word.contains('=');
    let is_option_or_number = word.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    // A variable's name is the operand of `env -u`.
    let is_variable_name = word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    PREFIXES.contains(&word) || is_assignment || is_option_or_number || is_variable_name
}

struct ShellScanner<'a> {
    rest: Peekable<Chars<'a>>,
    commands: Vec<Vec<String>>,
    /// The delimiters of the here-documents that begin after the current line.
    here_documents: Vec<String>,
}

impl ShellScanner<'_> {
    /// Reads commands up to the character `end`, which closes a subshell or a substitution, or to the
    /// script's end.
    fn read_until(&mut self, end: Option<char>, depth: usize) {
        let mut words: Vec<String> = Vec::new();
        while let Some(&next) = self.rest.peek() {
            if !is_operator(next) && next != '#' && Some(next) != end {
                let word = self.word(end, depth);
                if !word.is_empty() {
                    words.push(word);
                }
                continue;
            }
            self.rest.next();
            if Some(next) == end {
                break;
            }
            match next {
                ' ' | '\t' | '\r' => {}
                '#' => while self.rest.next_if(|sign| *sign != '\n').is_some() {},
                '>' => words.push(">".to_owned()),
                '<' => self.read_input_redirection(end, depth),
                '(' if self.rest.next_if_eq(&')').is_some() => words.push("()".to_owned()),
                '(' if depth < MAX_DEPTH => {
                    let before = self.commands.len();
                    self.read_until(Some(')'), depth + 1);
                    // After `NAME=`, the parentheses hold the words of an array, which are no commands.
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

    /// Reads on after a `<`, and notes the delimiter if a here-document begins. `<<<` begins none.
    fn read_input_redirection(&mut self, end: Option<char>, depth: usize) {
        let is_here_document = self.rest.next_if_eq(&'<').is_some() && self.rest.next_if_eq(&'<').is_none();
        if !is_here_document {
            return;
        }
        while self.rest.next_if(|sign| matches!(sign, '-' | ' ')).is_some() {}
        let delimiter = self.word(end, depth);
        // Before anything but a name, `<<` is an arithmetic shift.
        if delimiter.starts_with(|first: char| first.is_alphabetic() || first == '_') {
            self.here_documents.push(delimiter);
        }
    }

    /// Reads on after an opening `'`, up to the closing one. Only in `$'...'` does a backslash escape anything.
    fn read_single_quoted(&mut self, word: &mut String) {
        let has_escapes = word.ends_with('$');
        while let Some(next) = self.rest.next() {
            match next {
                '\'' => break,
                '\\' if has_escapes => word.extend(self.rest.next()),
                _ => word.push(next),
            }
        }
    }

    /// Reads one word, and drops its quotes.
    fn word(&mut self, end: Option<char>, depth: usize) -> String {
        let mut word = String::new();
        let mut is_quoted = false;
        while let Some(next) =
            self.rest.next_if(|sign| is_quoted || !(is_operator(*sign) || Some(*sign) == end))
        {
            match next {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => self.read_single_quoted(&mut word),
                '\\' => word.extend(self.rest.next().filter(|sign| *sign != '\n')),
                '`' if depth < MAX_DEPTH => self.read_until(Some('`'), depth + 1),
                '$' if depth < MAX_DEPTH && self.rest.next_if_eq(&'(').is_some() => {
                    self.read_until(Some(')'), depth + 1)
                }
                _ => word.push(next),
            }
        }
        word
    }

    fn skip_here_documents(&mut self) {
        for delimiter in std::mem::take(&mut self.here_documents) {
            while self.rest.peek().is_some() {
                let line: String = self.rest.by_ref().take_while(|sign| *sign != '\n').collect();
                if line.trim() == delimiter {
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
