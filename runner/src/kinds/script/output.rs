//! Reads a script's output: TAP on either stream, and a last line that says that the script skipped.

use crate::base::lines::{number, text};
use crate::kinds::reader::LineReader;
use crate::kinds::tap::{SKIP_EXIT, TapReader, after_prefix};
use crate::kinds::tap_checks::{TapChecks, TapStream};
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{CaseOutcome, Exit, Verdict};

/// Anywhere else than at the start of the last line, these are as likely to be about a step that was not needed.
const SKIP_WORDS: [&[u8]; 3] = [b"skip:", b"skipping:", b"skipped:"];

#[derive(Default)]
pub struct ScriptReader {
    tap: TapReader,
    checks: TapChecks,
    /// The last line of standard output. A later error does not replace it, since that may be a trace of `set -x`.
    last_output: Vec<u8>,
    /// The last line of standard error, unless standard output has gone on since.
    last_error: Vec<u8>,
    /// Whether a line like `Passed: 12` has come, after which a `Skipped: 1` is about only a part of the script.
    has_counted_passes: bool,
}

impl ScriptReader {
    fn read_either_stream(&mut self, line: &[u8], stream: TapStream) {
        self.checks.read(line, self.tap.read_line(line), stream);
        let passes = after_prefix(line, b"passed:").and_then(|count| number(count.trim_ascii_start()));
        self.has_counted_passes |= passes.is_some_and(|(count, _)| count > 0);
    }
}

impl LineReader for ScriptReader {
    fn read(&mut self, line: &[u8]) {
        self.read_either_stream(line, TapStream::Output);
        if !line.is_empty() {
            line.clone_into(&mut self.last_output);
            self.last_error.clear();
        }
    }

    fn reads_streams_apart(&self) -> bool {
        true
    }

    fn read_error(&mut self, line: &[u8]) {
        self.read_either_stream(line, TapStream::Errors);
        if !line.is_empty() {
            line.clone_into(&mut self.last_error);
        }
    }

    fn take_cases(&mut self) -> Vec<CaseOutcome> {
        self.checks.take()
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        let Self { mut tap, last_output, last_error, has_counted_passes, .. } = *self;
        let last_lines = [&last_error, &last_output];
        let mut counted_skips = None;
        if let Some(reason) = last_lines.iter().find_map(|line| skip_reason(line)) {
            if has_counted_passes && number(reason).is_some() {
                counted_skips = Some(format!("{} of its checks", text(reason)));
            } else {
                tap.note_skip(reason);
            }
        }
        if exit == SKIP_EXIT
            && !tap.has_skip()
            && let Some(line) = last_lines.iter().find(|line| !line.is_empty())
        {
            tap.note_skip(format!("{exit}: {}", text(line)).as_bytes());
        }
        let mut verdict = Box::new(tap).conclude(exit)?;
        if let Verdict::Pass { partial_skips } = &mut verdict {
            partial_skips.extend(counted_skips);
        }
        Ok(verdict)
    }
}

/// The reason in a last line that says that the script skipped.
fn skip_reason(line: &[u8]) -> Option<&[u8]> {
    // The reader of TAP has taken this spelling already.
    if line.starts_with(b"skip:") {
        return None;
    }
    let reason = SKIP_WORDS.iter().find_map(|word| after_prefix(line, word))?.trim_ascii();
    let counts_none = matches!(
        reason,
        b"none" | [b'0'] | [b'0', b'.'] | [b'0', b' ' | b'\t' | b',' | b';' | b'/' | b'%', ..]
    );
    if counts_none { None } else { Some(reason) }
}

#[cfg(test)]
mod tests {
    use crate::kinds::reader::{OutputReader, in_one_line};
    use crate::model::{Exit, OutputFormat};

    #[test]
    fn reads_each_stream_and_the_last_line() {
        // A piece that starts with `!` goes to standard error.
        for (pieces, code, expected) in [
            (&["ok - a\n", "!waiting...", "not ok - b\n"][..], 0, "fail: 1 of 2 checks failed | not ok - b"),
            (&["working...", "!not ok - b"], 0, "fail: 1 of 1 checks failed | not ok - b"),
            (&["not ", "!x\n", "ok\n"], 0, "fail: 1 of 1 checks failed | not ok"),
            (&["the state is ", "not ok\n"], 0, "pass"),
            (&["SKIP: no tmux\n\n"], 0, "skip: no tmux"),
            (&["Skipping: no tmux\n", "!+ exit 0\n"], 0, "skip: no tmux"),
            (&["looking\n", "!skipped: no tmux"], 0, "skip: no tmux"),
            (&["SKIP: no tmux\n"], 1, "fail: exited with 1"),
            (&["ok\nSKIP: the rest\n"], 0, "pass | the rest"),
            (&["Skipping: the download\ndone\n"], 0, "pass"),
            (&["!Skipping: the download\n", "done\n"], 0, "pass"),
            (&["Passed: 3\nSkipped: 0\n"], 0, "pass"),
            (&["Passed: 3\nSkipped: 1\n"], 0, "pass | 1 of its checks"),
            (&["Passed: 0\nSkipped: 4\n"], 0, "skip: 4"),
            (&["skipped: 0, failed: 0\n"], 0, "pass"),
            (&["skipped: 0MQ is missing\n"], 0, "skip: 0MQ is missing"),
            (&["!TOKEN is not set\n"], 77, "skip: exited with 77: TOKEN is not set"),
        ] {
            let mut reader = OutputReader::new(&OutputFormat::of_kind("script", "tap"));
            for piece in pieces {
                match piece.strip_prefix('!') {
                    Some(error) => reader.feed_errors(error.as_bytes()),
                    None => reader.feed(piece.as_bytes()),
                }
            }
            assert_eq!(in_one_line(reader.finish(Exit::Code(code))), expected, "{pieces:?}");
        }
    }
}
