//! Finds the terminal's escape sequences in a test's output.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

pub const ESCAPE: u8 = 0x1b;

#[derive(Clone, Copy)]
pub struct EscapeSequence {
    pub length: usize,
    /// Whether the sequence only sets colours and styles. The style that hides text does not count as one.
    pub is_colour: bool,
}

impl EscapeSequence {
    /// The complete sequence that `text` starts with. An unfinished one gives `None`, and so hides no later text.
    pub fn at_start(text: &[u8]) -> Option<Self> {
        if text.first() != Some(&ESCAPE) {
            return None;
        }
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        let mut state = ParseState::Unfinished;
        for (at, byte) in text.iter().enumerate() {
            // Only `ESC \` ends a sequence. Any other escape starts a new one.
            if at > 0 && *byte == ESCAPE && text.get(at + 1) != Some(&b'\\') {
                return None;
            }
            parser.advance(&mut state, *byte);
            match state {
                ParseState::Unfinished => {}
                ParseState::Malformed => return None,
                ParseState::Complete { is_colour } => {
                    return byte.is_ascii().then_some(Self { length: at + 1, is_colour });
                }
            }
        }
        None
    }
}

/// What the parser has found so far. The parser reports each finding through [`Perform`].
enum ParseState {
    Unfinished,
    Malformed,
    Complete { is_colour: bool },
}

impl Perform for ParseState {
    fn print(&mut self, _: char) {
        *self = Self::Malformed;
    }

    fn execute(&mut self, _: u8) {
        *self = Self::Malformed;
    }

    fn osc_dispatch(&mut self, _: &[&[u8]], is_ended_by_bell: bool) {
        if is_ended_by_bell {
            *self = Self::Complete { is_colour: false };
        }
    }

    fn csi_dispatch(&mut self, codes: &Params, intermediates: &[u8], has_overflowed: bool, action: u8) {
        let is_colour = action == b'm' && intermediates.is_empty() && !hides_text(codes);
        *self = if has_overflowed { Self::Malformed } else { Self::Complete { is_colour } };
    }

    fn esc_dispatch(&mut self, _: &[u8], has_overflowed: bool, _: u8) {
        *self = if has_overflowed { Self::Malformed } else { Self::Complete { is_colour: false } };
    }
}

/// Whether the codes of a style sequence include 8, which makes text invisible.
fn hides_text(codes: &Params) -> bool {
    let mut codes = codes.iter();
    while let Some(code) = codes.next() {
        match code {
            [8, ..] => return true,
            // A colour follows, as `2;R;G;B` or `5;INDEX`. An 8 among its numbers is not a style.
            [38 | 48 | 58] => {
                let last_number = if codes.next() == Some(&[2]) { 2 } else { 0 };
                codes.nth(last_number);
            }
            _ => {}
        }
    }
    false
}
