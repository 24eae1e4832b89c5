//! Output as lines, in bounded memory.

use super::escapes::{ESCAPE, EscapeSequence};
/// How much of a line's start, and how much of its end, is read. TAP puts its directives last.
const LINE_EDGE: usize = 1024;
const MOST_KEPT: usize = 50;

/// Cuts a stream into lines, less their colour codes, their line ends and the middle of long ones.
#[derive(Default)]
pub struct LineSplitter {
    unfinished: Vec<u8>,
    uncoloured: Vec<u8>,
}

impl LineSplitter {
    pub fn feed(&mut self, chunk: &[u8], mut read: impl FnMut(&[u8])) {
        let coloured = memchr::memchr(ESCAPE, chunk).is_some();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            let line = &chunk[start..end];
            start = end + 1;
            if self.unfinished.is_empty() && !coloured && line.len() <= 2 * LINE_EDGE {
                read(line.trim_ascii_end());
            } else {
                self.extend(line);
                self.finish(&mut read);
            }
        }
        self.extend(&chunk[start..]);
    }

    /// Ends the current line.
    pub fn finish(&mut self, mut read: impl FnMut(&[u8])) {
        self.uncoloured.clear();
        let mut rest = self.unfinished.as_slice();
        while let Some(at) = memchr::memchr(ESCAPE, rest) {
            self.uncoloured.extend_from_slice(&rest[..at]);
            rest = &rest[at + EscapeSequence::at_start(&rest[at..]).map_or(1, |sequence| sequence.length)..];
        }
        self.uncoloured.extend_from_slice(rest);
        read(self.uncoloured.trim_ascii_end());
        self.unfinished.clear();
    }

    fn extend(&mut self, bytes: &[u8]) {
        let room = LINE_EDGE.saturating_sub(self.unfinished.len());
        let (head, rest) = bytes.split_at(room.min(bytes.len()));
        self.unfinished.extend_from_slice(head);
        self.unfinished.extend_from_slice(&rest[rest.len().saturating_sub(LINE_EDGE)..]);
        if self.unfinished.len() > 2 * LINE_EDGE {
            self.unfinished.drain(LINE_EDGE..self.unfinished.len() - LINE_EDGE);
        }
    }
}

/// The first few of any number of lines.
#[derive(Default)]
pub struct Kept {
    lines: Vec<String>,
    left_out: u64,
}

impl Kept {
    pub fn push(&mut self, line: &[u8]) {
        if self.lines.len() < MOST_KEPT {
            self.lines.push(text(line));
        } else {
            self.left_out += 1;
        }
    }

    pub fn append(&mut self, other: Self) {
        other.lines.iter().for_each(|line| self.push(line.as_bytes()));
        self.left_out += other.left_out;
    }

    pub fn first(&self) -> Option<&str> {
        self.lines.first().map(String::as_str)
    }

    pub fn into_lines(mut self) -> Vec<String> {
        if self.left_out > 0 {
            self.lines.push(format!("and {} more", self.left_out));
        }
        self.lines
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.trim_ascii()).into_owned()
}

/// The number that `bytes` starts with, and what follows it.
pub fn number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count());
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_line_keeps_only_its_two_ends() {
        let mut lines = LineSplitter::default();
        let mut seen = Vec::new();
        for chunk in [&b"start"[..], &[b'x'; 100_000], &[b'x'; 100_000], b"end\r\n"] {
            lines.feed(chunk, |line| seen.push(text(line)));
            assert!(lines.unfinished.capacity() <= 8 * LINE_EDGE);
        }
        assert!(matches!(&seen[..], [line] if line.starts_with("startx") && line.ends_with("xend")));
    }

    #[test]
    fn lines_beyond_the_limit_are_counted() {
        let mut kept = Kept::default();
        (0..MOST_KEPT + 7).for_each(|_| kept.push(b"not ok"));
        assert_eq!(kept.into_lines()[MOST_KEPT..], ["and 7 more"]);
    }
}
