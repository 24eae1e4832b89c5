//! Reads a test's output as lines, in bounded memory however much the test prints.
//!
//! [`LineSplitter`] turns chunks into lines for a parser. [`FirstLines`] holds the few that the parser wants to report.

use super::escapes::{ESCAPE, EscapeSequence};

/// How much of a line's start, and how much of its end, is read. TAP puts its directives last.
const LINE_EDGE: usize = 1024;
const MAX_KEPT_LINES: usize = 50;

/// Cuts a stream into lines, without their escape sequences, their line ends and the middle of long ones.
#[derive(Default)]
pub struct LineSplitter {
    /// The current line so far. It holds at most `2 * LINE_EDGE` bytes.
    unfinished: Vec<u8>,
    /// A buffer for a line without its escape sequences, which is reused to save allocations.
    uncoloured: Vec<u8>,
}

impl LineSplitter {
    /// Calls `on_line` for each line that this chunk completes.
    pub fn feed(&mut self, chunk: &[u8], mut on_line: impl FnMut(&[u8])) {
        let has_escapes = memchr::memchr(ESCAPE, chunk).is_some();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            let line = &chunk[start..end];
            start = end + 1;
            if self.unfinished.is_empty() && !has_escapes && line.len() <= 2 * LINE_EDGE {
                // Most lines need no change, and so no copy.
                on_line(line.trim_ascii_end());
            } else {
                self.extend(line);
                self.finish(&mut on_line);
            }
        }
        self.extend(&chunk[start..]);
    }

    /// Ends the current line, and calls `on_line` with it even if it is empty.
    pub fn finish(&mut self, mut on_line: impl FnMut(&[u8])) {
        self.uncoloured.clear();
        let mut rest = self.unfinished.as_slice();
        while let Some(at) = memchr::memchr(ESCAPE, rest) {
            self.uncoloured.extend_from_slice(&rest[..at]);
            let skipped = EscapeSequence::at_start(&rest[at..]).map_or(1, |sequence| sequence.length);
            rest = &rest[at + skipped..];
        }
        self.uncoloured.extend_from_slice(rest);
        on_line(self.uncoloured.trim_ascii_end());
        self.unfinished.clear();
    }

    /// Adds to the current line, and keeps only its first and its last `LINE_EDGE` bytes.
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
#[derive(Default, Clone)]
pub struct FirstLines {
    lines: Vec<String>,
    left_out: u64,
}

impl FirstLines {
    pub fn push(&mut self, line: &[u8]) {
        if self.lines.len() < MAX_KEPT_LINES {
            self.lines.push(text(line));
        } else {
            self.left_out += 1;
        }
    }

    pub fn append(&mut self, other: Self) {
        for line in &other.lines {
            self.push(line.as_bytes());
        }
        self.left_out += other.left_out;
    }

    pub fn first(&self) -> Option<&str> {
        self.lines.first().map(String::as_str)
    }

    /// The kept lines, and a last one that counts the others.
    pub fn into_lines(mut self) -> Vec<String> {
        if self.left_out > 0 {
            self.lines.push(format!("and {} more", self.left_out));
        }
        self.lines
    }
}

/// The bytes as trimmed text, with anything that is not UTF-8 replaced.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.trim_ascii()).into_owned()
}

/// The number that `bytes` starts with, and what follows it.
pub fn number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let digit_count = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (digits, rest) = bytes.split_at(digit_count);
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
        let mut kept = FirstLines::default();
        (0..MAX_KEPT_LINES + 7).for_each(|_| kept.push(b"not ok"));
        assert_eq!(kept.into_lines()[MAX_KEPT_LINES..], ["and 7 more"]);
    }
}
