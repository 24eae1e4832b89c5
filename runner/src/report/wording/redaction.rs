//! Hides confidential values in a text, also where a shell or the kernel has split or shortened them.
//!
//! Two things are looked for. A *piece* is a whole value or one of its words, and must occur in full. A *fragment* is
//! any few characters in a row of a word that looks like a key, so that a key is found even when it is cut short.
//!
//! The more that is hidden, the less a text tells. So [`Redactors`] has one redactor for each sort of text.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use regex::Regex;

use crate::base::paths::resolve;
use crate::policy::environment::{ConfidentialValues, secret_parts};

/// A shorter value, such as `1`, would be found everywhere and tells nothing.
const SHORTEST_PIECE: usize = 4;
/// This many characters in a row give a key away.
const FRAGMENT_LENGTH: usize = 8;
const SHORTEST_KEY: usize = 12;

/// Each of these hides all that the one before it does.
pub struct Redactors {
    /// For the ids in a stored report, by which other runs know a test. It hides only secrets that are no plain words.
    pub for_ids: Redactor,
    /// For what a test prints, which must stay readable. It hides only what looks like a secret.
    pub for_output: Redactor,
    /// For the names of hosts and of files that exist, which the user may have to paste. It hides passed values too.
    pub for_names: Redactor,
    /// For the rest of a finding or a note, such as a command line. It hides every value.
    pub for_findings: Redactor,
}

#[derive(Default, Clone)]
pub struct Redactor {
    /// Each piece, with the name of its variable.
    pieces: Vec<(String, String)>,
    /// The same for the pieces that count only as a whole word, such as the `test` of `APP_ENV=test`.
    words: Vec<(String, String)>,
    /// For each secret with a character that a program may have escaped, a pattern that finds it in any such form.
    escaped: Vec<(Regex, String)>,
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

impl Redactors {
    pub fn new(values: &ConfidentialValues) -> Self {
        let mut for_ids = Redactor::default();
        let mut secret_words = Vec::new();
        for (name, value) in values.passed.iter().chain(&values.given).chain(&values.kept) {
            for secret in secret_parts(name, value) {
                if is_plain_word(&secret) {
                    secret_words.push((name, secret));
                } else {
                    for_ids.add_secret(name, &secret);
                }
            }
        }
        let mut for_output = for_ids.clone();
        for (name, secret) in secret_words {
            for_output.add_word(name, &secret);
        }
        let mut for_names = for_output.clone();
        let with_login = values.kept.iter().filter(|(_, value)| value.contains('@'));
        for (name, value) in values.passed.iter().chain(with_login) {
            for_names.add(name, value);
        }
        let mut for_findings = for_names.clone();
        for (name, value) in &values.given {
            for_findings.add_word(name, value);
        }
        Self { for_ids, for_output, for_names, for_findings }
    }
}

impl Redactor {
    /// Unlike [`Self::add`], this leaves the plain words of the value alone, such as the `Bearer` before a token.
    fn add_secret(&mut self, name: &str, secret: &str) {
        self.add_piece(name, secret);
        self.escaped.extend(pattern_for_escaped(secret).map(|pattern| (pattern, name.to_owned())));
        self.add_piece(name, &secret.split_whitespace().collect::<Vec<_>>().join(" "));
        for word in secret.split_whitespace() {
            if !word.chars().all(|c| c.is_alphabetic() || c == '-') || word.len() >= SHORTEST_KEY {
                self.add_piece(name, word);
            }
            if !word.contains("://") {
                self.add_fragments(name, word);
            }
        }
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
        for word in words.iter().filter(|word| !word.starts_with(['/', '~'])) {
            self.add_fragments(name, word);
        }
    }

    /// Only keys give fragments, since paths and plain words have long parts in common with harmless text.
    fn add_fragments(&mut self, name: &str, word: &str) {
        for key in word.split('/').filter(|part| looks_like_key(part)) {
            for range in fragment_ranges(key) {
                self.fragments.insert(key[range].to_owned(), name.to_owned());
            }
        }
    }

    fn add_word(&mut self, name: &str, word: &str) {
        if word.len() >= SHORTEST_PIECE {
            self.words.push((word.to_owned(), name.to_owned()));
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
        for (pattern, name) in &self.escaped {
            matches.extend(pattern.find_iter(text).map(|found| (found.range(), name.as_str())));
        }
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        for (word, name) in &self.words {
            for (start, _) in text.match_indices(word.as_str()) {
                let end = start + word.len();
                if !text[..start].ends_with(is_in_word) && !text[end..].starts_with(is_in_word) {
                    matches.push((start..end, name.as_str()));
                }
            }
        }
        if !self.fragments.is_empty() {
            for range in fragment_ranges(text) {
                if let Some(name) = self.fragments.get(&text[range.clone()]) {
                    matches.push((range, name.as_str()));
                }
            }
        }
        matches.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
        matches
    }
}

/// Shells, JSON, Python, URLs and HTML each escape in their own way, and all leave letters and digits as they are. So
/// the pattern has those, and lets a few characters of any kind stand for each of the others.
fn pattern_for_escaped(secret: &str) -> Option<Regex> {
    const FEWEST_KEPT: usize = 6;
    /// Fragments find a longer secret.
    const LONGEST: usize = 100;
    let is_kept = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let kept = secret.chars().filter(|c| is_kept(*c)).count();
    if kept < FEWEST_KEPT || kept == secret.len() || secret.len() > LONGEST {
        return None;
    }
    let runs: Vec<String> = secret.split(|c| !is_kept(c)).map(regex::escape).collect();
    Regex::new(&runs.join(r"(?-u:[ -~]){1,12}?")).ok()
}

/// Whether a secret is a short word or number, which harmless text may hold by chance.
fn is_plain_word(secret: &str) -> bool {
    secret.len() < SHORTEST_KEY
        && (secret.chars().all(|c| c.is_ascii_alphabetic() || "-_".contains(c))
            || secret.chars().all(|c| c.is_ascii_digit()))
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
            let values =
                ConfidentialValues { passed: [("V".into(), value.into())].into(), ..Default::default() };
            assert_eq!(Redactors::new(&values).for_findings.hide(text), shown);
        }
    }

    #[test]
    fn a_secret_is_found_however_it_was_escaped() {
        for (secret, printed) in [
            ("it's-my-pw", r"it'\''s-my-pw"),
            ("Tr0ub\"dor&3", r#"Tr0ub\"dor&amp;3"#),
            ("pässwort", r"p\u00e4sswort"),
            ("two words/x", "two%20words%2Fx"),
        ] {
            let values =
                ConfidentialValues { given: [("PW".into(), secret.into())].into(), ..Default::default() };
            assert_eq!(Redactors::new(&values).for_output.hide(&format!("is {printed}.")), "is $PW.");
        }
    }

    #[test]
    fn each_sort_of_text_hides_no_more_than_it_must() {
        let given = [("APP_ENV", "test"), ("DB_PASSWORD", "postgres"), ("AUTH", "Bearer 4Kq9Zx7Wm2abc")];
        let given = given.map(|(name, value)| (name.into(), value.into())).into();
        let redactors = Redactors::new(&ConfidentialValues { given, ..Default::default() });
        let text = "tests/test postgres postgresql Bearer x 4Kq9Zx7Wm";
        for (redactor, shown) in [
            (&redactors.for_ids, "tests/test postgres postgresql Bearer x $AUTH"),
            (&redactors.for_output, "tests/test $DB_PASSWORD postgresql Bearer x $AUTH"),
            (&redactors.for_findings, "tests/$APP_ENV $DB_PASSWORD postgresql Bearer x $AUTH"),
        ] {
            assert_eq!(redactor.hide(text), shown);
        }
    }
}
