//! Finds the caller's values in a text, also where a shell or the kernel has split or shortened them.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use crate::base::host::Environment;
use crate::base::paths::resolve;

/// A shorter value, such as `1`, would be found everywhere and tells nothing.
const SHORTEST: usize = 4;
/// This many characters in a row give a key away.
const STRETCH: usize = 8;
const SHORTEST_KEY: usize = 12;

/// Each text that is looked for has the name of its variable.
#[derive(Default)]
pub struct Redactor {
    pieces: Vec<(String, String)>,
    stretches: HashMap<String, String>,
}

impl Redactor {
    pub fn new(confidential: &Environment) -> Self {
        let mut redactor = Self::default();
        for (name, value) in confidential {
            let (name, value) = (name.to_string_lossy().into_owned(), value.to_string_lossy());
            let words: Vec<&str> =
                value.split(|c: char| c.is_whitespace() || ":;,=@&?".contains(c)).collect();
            let mut pieces = vec![value.to_string(), value.split_whitespace().collect::<Vec<_>>().join(" ")];
            pieces.extend(words.iter().map(|word| (*word).to_owned()));
            if value.starts_with('/') {
                pieces.push(resolve(Path::new(&*value)).to_string_lossy().into_owned());
            }
            pieces.retain(|piece| piece.len() >= SHORTEST);
            redactor.pieces.extend(pieces.into_iter().map(|piece| (piece, name.clone())));
            // Only in what looks like a key, since paths and plain words share long stretches with others.
            let parts =
                words.iter().filter(|word| !word.starts_with(['/', '~'])).flat_map(|word| word.split('/'));
            for word in
                parts.filter(|part| part.len() >= SHORTEST_KEY && part.contains(|c: char| c.is_ascii_digit()))
            {
                redactor.stretches.extend(stretches(word).map(|at| (word[at].to_owned(), name.clone())));
            }
        }
        redactor
    }

    pub fn hide(&self, text: &str) -> String {
        let (mut shown, mut done) = (String::new(), 0);
        for (place, name) in self.places(text) {
            if place.start >= done {
                shown.extend([&text[done..place.start], "$", name]);
            }
            done = done.max(place.end);
        }
        shown + &text[done..]
    }

    /// Hides `end`, the last part of `whole`. If a value reaches into it from before, the error is `whole`, hidden.
    pub fn hide_end(&self, whole: &str, end: &str) -> Result<String, String> {
        let cut = whole.len().saturating_sub(end.len());
        if self.places(whole).iter().any(|(place, _)| place.start < cut && cut < place.end) {
            return Err(self.hide(whole));
        }
        Ok(self.hide(end))
    }

    /// By their start, the longest first.
    fn places(&self, text: &str) -> Vec<(Range<usize>, &str)> {
        let mut places = Vec::new();
        for (piece, name) in &self.pieces {
            places.extend(text.match_indices(piece.as_str()).map(|(at, _)| (at..at + piece.len(), &**name)));
        }
        places.extend(stretches(text).filter_map(|at| Some((at.clone(), &**self.stretches.get(&text[at])?))));
        places.sort_by_key(|(place, _)| (place.start, std::cmp::Reverse(place.end)));
        places
    }
}

fn stretches(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bounds = || text.char_indices().map(|(at, _)| at).chain([text.len()]);
    bounds().zip(bounds().skip(STRETCH)).map(|(start, end)| start..end)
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
