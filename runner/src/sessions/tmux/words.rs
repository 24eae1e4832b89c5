//! Reads a call's words as tmux does: options, and a chain of commands.

/// The options at the start of a call, or of one command's arguments. A letter may mean something else in each place.
pub struct TmuxOptions<'a> {
    /// Each letter with its value, which is empty for a flag. tmux has no long options, so `--name` is read as the
    /// letter `-` with the value `name`.
    given: Vec<(char, &'a str)>,
    /// The words after the options.
    pub rest: &'a [String],
}

impl<'a> TmuxOptions<'a> {
    /// Reads the options of the `tmux` program itself, which come before any command.
    pub fn of_client(words: &'a [String]) -> Self {
        Self::read(words, "LScfT")
    }

    /// Reads options as `getopt` does: letters may share a word, and a value is the rest of its word or the next word.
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
                if value.is_empty()
                    && let Some((next, rest)) = words.split_first()
                {
                    value = next;
                    words = rest;
                }
                given.push((letter, value));
                break;
            }
        }
        Self { given, rest: words }
    }

    /// The value of an option. If the option is repeated, the last value counts.
    pub fn value(&self, letter: char) -> Option<&'a str> {
        self.given.iter().rfind(|(given, _)| *given == letter).map(|(_, value)| *value)
    }

    pub fn has_any(&self, letters: &str) -> bool {
        self.given.iter().any(|(letter, _)| letters.contains(*letter))
    }
}

/// Each command of a chain: its name as it was typed, and its arguments.
pub fn commands(words: &[String]) -> impl Iterator<Item = (&str, &[String])> {
    // A `;` at the end of a word ends a command, unless a backslash escapes it.
    let commands = words.split_inclusive(|word| word.ends_with(';') && !word.ends_with("\\;"));
    commands
        .map(|command| (command[0].trim_end_matches(';'), &command[1..]))
        .filter(|(name, _)| !name.is_empty())
}
