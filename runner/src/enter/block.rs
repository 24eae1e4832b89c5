//! Puts tripline's lines into a file's text between two marks, and takes them out again.
//!
//! The last mark holds a digest of the lines, so that none is removed which somebody has written between the marks.
//! Only letters and digits count for it, since a formatter may change the rest.

use std::ops::Range;

use regex::bytes::Regex;

use super::lines::{lines_for, place_in};
use crate::base::digest::Digest;
use crate::kinds::EntryPoint;

const FIRST_MARK: &str = "# tripline: begin. Guards tests that are started by hand: `tripline enter`.\n";
/// In the last mark of a file that did not exist before. Only such a file is removed with its lines.
const NEW_FILE: &str = ", new file";

/// The marked lines in a file's text.
pub struct MarkedBlock {
    /// With the marks, and the empty line after them.
    range: Range<usize>,
    pub is_edited: bool,
    made_the_file: bool,
    digest: String,
}

impl MarkedBlock {
    pub fn find(text: &[u8]) -> Option<Self> {
        let marks = format!(
            r"(?m-u)(?:^|\A\xEF\xBB\xBF)(# tripline: begin.*\n((?s:.*?))^# tripline: end (\w*)({NEW_FILE})?\r?$\n?(?:\r?\n)?)"
        );
        let found = Regex::new(&marks).expect("the pattern is fixed").captures(text)?;
        let digest = digest_of(&found[2]);
        Some(Self {
            range: found.get(1)?.range(),
            is_edited: found[3] != *digest.as_bytes(),
            made_the_file: found.get(4).is_some(),
            digest,
        })
    }

    pub fn holds_lines_for(&self, point: &EntryPoint) -> bool {
        self.digest == digest_of(lines_for(point).as_bytes())
    }

    /// The text without the block, or `None` if the file should go.
    pub fn remove_from(&self, text: &[u8]) -> Option<Vec<u8>> {
        let rest = [&text[..self.range.start], &text[self.range.end..]].concat();
        if self.made_the_file && rest.trim_ascii().is_empty() { None } else { Some(rest) }
    }
}

fn digest_of(lines: &[u8]) -> String {
    let letters: String =
        lines.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(|byte| char::from(*byte)).collect();
    Digest::default().text(&letters).finish()[..8].to_owned()
}

/// The text with a block in it. `text` is `None` for a file that does not exist.
pub fn with_block(text: Option<&[u8]>, point: &EntryPoint) -> Vec<u8> {
    let lines = lines_for(point);
    let new_file = if text.is_none() { NEW_FILE } else { "" };
    let mut block = format!("{FIRST_MARK}{lines}# tripline: end {}{new_file}\n", digest_of(lines.as_bytes()));
    let text = text.unwrap_or_default();
    let (head, rest) = text.split_at(place_in(&[text, b"\n"].concat(), point).min(text.len()));
    if !rest.is_empty() {
        block.push('\n');
    } else if !matches!(head, [] | [.., b'\n'] | b"\xEF\xBB\xBF") {
        block.insert(0, '\n');
    }
    // A shell would take a carriage return for a part of the last word.
    if *point == EntryPoint::Python && memchr::memmem::find(text, b"\r\n").is_some() {
        block = block.replace('\n', "\r\n");
    }
    [head, block.as_bytes(), rest].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn taking_the_block_out_gives_back_every_byte(text in r#"\u{feff}?([a#"' é]{0,6}\r?\n){0,5}"#, which in 0..3_usize) {
            let point = &[EntryPoint::Python, EntryPoint::CargoConfig, EntryPoint::Shell][which];
            let changed = with_block(Some(text.as_bytes()), point);
            let block = MarkedBlock::find(&changed).unwrap();
            prop_assert!(!block.is_edited && block.holds_lines_for(point));
            prop_assert_eq!(block.remove_from(&changed), Some(text.into_bytes()));
        }
    }
}
