//! Reads a call's words as tmux does: options, and a chain of commands.

/// The options at the start of some words. Later, `-L` and `-S` belong to a command and mean other things.
pub struct TmuxOptions<'a> {
    /// A long option, which tmux does not have, is the letter `-` with the rest of its word.
    given: Vec<(char, &'a str)>,
    pub rest: &'a [String],
}

impl<'a> TmuxOptions<'a> {
    pub fn of_client(words: &'a [String]) -> Self {
        Self::read(words, "LScfT")
    }

    pub fn read(mut words: &'a [String], letters_with_value: &str) -> Self {
        let mut given = Vec::new();
        while let Some((word, rest)) = words.split_first() {
            let Some(letters) = word.strip_prefix('-').filter(|letters| !letters.is_empty()) else { break };
            words = rest;
            if letters == "-" {
                break;
            }
            for (at, letter) in letters.char_indices() {
                if letter != '-' && !letters_with_value.contains(letter) {
                    given.push((letter, ""));
                    continue;
                }
                let mut value = &letters[at + 1..];
                if let ("", Some((next, rest))) = (value, words.split_first()) {
                    (value, words) = (next, rest);
                }
                given.push((letter, value));
                break;
            }
        }
        Self { given, rest: words }
    }

    /// The last one counts.
    pub fn value(&self, letter: char) -> Option<&'a str> {
        self.given.iter().rfind(|(it, _)| *it == letter).map(|(_, value)| *value)
    }

    pub fn has_any(&self, letters: &str) -> bool {
        self.given.iter().any(|(letter, _)| letters.contains(*letter))
    }
}

/// Each command of a chain: its name as it was typed, and its arguments.
pub fn commands(words: &[String]) -> impl Iterator<Item = (&str, &[String])> {
    let commands = words.split_inclusive(|word| word.ends_with(';') && !word.ends_with("\\;"));
    commands
        .map(|command| (command[0].trim_end_matches(';'), &command[1..]))
        .filter(|(name, _)| !name.is_empty())
}
