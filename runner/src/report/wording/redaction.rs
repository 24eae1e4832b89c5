//! Hides the values of the caller's variables in a text, also where a shell or the kernel has split or shortened them.
//!
//! Two things are looked for. A *piece* is a whole value or one of its words, and must occur in full. A *fragment* is
//! any few characters in a row of a word that looks like a key, so that a key is found even when it is cut short.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use crate::base::host::Environment;
use crate::base::paths::resolve;

/// A shorter value, such as `1`, would be found everywhere and tells nothing.
const SHORTEST_PIECE: usize = 4;
/// This many characters in a row give a key away.
const FRAGMENT_LENGTH: usize = 8;
const SHORTEST_KEY: usize = 12;

#[derive(Default)]
pub struct Redactor {
    /// Each piece, with the name of its variable.
    pieces: Vec<(String, String)>,
    /// Each fragment, with the name of its variable.
    fragments: HashMap<String, String>,
}

/// What [`Redactor::hide_end`] could show of a text. Values are hidden in both.
pub enum Redacted {
    /// Only the end that was asked for.
    End(String),
    /// The whole text, because a value reaches into the end from before, and the end alone would show a part of it.
    Whole(String),
}

impl Redactor {
    pub fn new(confidential: &Environment) -> Self {
        let mut redactor = Self::default();
        for (name, value) in confidential {
            redactor.add(&name.to_string_lossy(), &value.to_string_lossy());
        }
        redactor
    }

    fn add(&mut self, name: &str, value: &str) {
        let words: Vec<&str> = value.split(|c: char| c.is_whitespace() || ":;,=@&?".contains(c)).collect();
        self.add_piece(name, value);
        // A shell that splits the value into arguments loses its own spacing.
        self.add_piece(name, &value.split_whitespace().collect::<Vec<_>>().join(" "));
        for word in &words {
            self.add_piece(name, word);
        }
        if value.starts_with('/') {
            self.add_piece(name, &resolve(Path::new(value)).to_string_lossy());
        }
        // Only keys give fragments, since paths and plain words have long parts in common with harmless text.
        for word in words.iter().filter(|word| !word.starts_with(['/', '~'])) {
            for key in word.split('/').filter(|part| looks_like_key(part)) {
                for range in fragment_ranges(key) {
                    self.fragments.insert(key[range].to_owned(), name.to_owned());
                }
            }
        }
    }

    fn add_piece(&mut self, name: &str, piece: &str) {
        if piece.len() >= SHORTEST_PIECE {
            self.pieces.push((piece.to_owned(), name.to_owned()));
        }
    }

    /// Puts `$NAME` in place of each value. Matches that overlap become one, under the name of the first.
    pub fn hide(&self, text: &str) -> String {
        let mut shown = String::new();
        let mut hidden_up_to = 0;
        for (range, name) in self.matches_in(text) {
            if range.start >= hidden_up_to {
                shown.extend([&text[hidden_up_to..range.start], "$", name]);
            }
            hidden_up_to = hidden_up_to.max(range.end);
        }
        shown + &text[hidden_up_to..]
    }

    /// Hides the values in `end`, which is the last part of `whole`.
    pub fn hide_end(&self, whole: &str, end: &str) -> Redacted {
        let cut = whole.len().saturating_sub(end.len());
        if self.matches_in(whole).iter().any(|(range, _)| range.start < cut && cut < range.end) {
            return Redacted::Whole(self.hide(whole));
        }
        Redacted::End(self.hide(end))
    }

    /// Where pieces and fragments occur, each with its variable's name. They are sorted by start, the longest first.
    fn matches_in(&self, text: &str) -> Vec<(Range<usize>, &str)> {
        let mut matches = Vec::new();
        for (piece, name) in &self.pieces {
            for (start, _) in text.match_indices(piece.as_str()) {
                matches.push((start..start + piece.len(), name.as_str()));
            }
        }
        for range in fragment_ranges(text) {
            if let Some(name) = self.fragments.get(&text[range.clone()]) {
                matches.push((range, name.as_str()));
            }
        }
        matches.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
        matches
    }
}

fn looks_like_key(word: &str) -> bool {
    word.len() >= SHORTEST_KEY && word.contains(|c: char| c.is_ascii_digit())
}

/// The bytes of every run of [`FRAGMENT_LENGTH`] characters in a text.
fn fragment_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let boundaries = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    boundaries.clone().zip(boundaries.skip(FRAGMENT_LENGTH)).map(|(start, end)| start..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_a_value_and_the_parts_that_give_it_away() {
        for (value, text, shown) in [
            ("yes", "yes sir", "yes sir"),
            ("s3cret", "a-s3cret-b s3cret", "a-$V-b $V"),
            ("Bearer s3cret", "-H s3cret", "-H $V"),
            ("https://me:passw0rd@example.org", "user me passw0rd", "user me $V"),
            ("sk-0123456789abcdef", "job-sk-01234567", "job-$V"),
            ("pg://localhost:5432/project_test", "~/project_notes", "~/project_notes"),
            ("pässwörd-pässwörd1", "x pässwörd-p", "x $V"),
            ("/no/home/private", "/no/home/public", "/no/home/public"),
        ] {
            assert_eq!(Redactor::new(&[("V".into(), value.into())].into()).hide(text), shown);
        }
    }
}
