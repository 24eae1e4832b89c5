//! A job's output. It is read as it comes and fed to the reader of the test's kind, and only its two ends are kept.
//!
//! One pipe for both streams keeps their order, but lets text on one hide a `not ok` on the other. So a script's two
//! streams have a pipe each, and other tests share one.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::fs::{Mode, OFlags};
use rustix::{pty, termios};

use super::protocol::Streams;
use crate::kinds::OutputReader;

/// How many bytes are kept of the start of the output.
const HEAD: usize = 16 << 10;
/// How many bytes are kept of its end.
const TAIL: usize = 48 << 10;
const CHUNK: usize = 64 << 10;
/// Bounds one call of [`Capture::drain`], so that an endless writer cannot hold off a timeout.
const MOST_CHUNKS: usize = 32;

/// Whose output it is. Only the test's own decides its verdict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputSource {
    /// The test's standard output, and its standard error unless the reader takes that apart.
    Test,
    TestErrors,
    /// `setup`, `teardown` or the labs.
    Helper,
}

/// The pipes of one job. It holds their writing ends too, so no pipe ever reaches an end of file to wait for.
pub struct Capture {
    pipes: Vec<OutputPipe>,
    reader: OutputReader,
    streams: Streams,
    excerpt: Excerpt,
    chunk: Vec<u8>,
}

pub struct OutputPipe {
    source: OutputSource,
    reading_end: OwnedFd,
    writing_end: OwnedFd,
}

impl Capture {
    pub fn new(reader: OutputReader, streams: Streams) -> Self {
        Self {
            pipes: Vec::new(),
            reader,
            streams,
            excerpt: Excerpt::default(),
            chunk: Vec::with_capacity(CHUNK),
        }
    }

    /// Goes on with the pipes of the last job, whose process still writes to them.
    pub fn with_pipes(self, pipes: Vec<OutputPipe>) -> Self {
        Self { pipes, ..self }
    }

    /// Where the test's standard error goes. One pipe for both streams keeps their order, so it is used if it can be.
    pub fn source_of_test_errors(&self) -> OutputSource {
        if self.reader.reads_streams_apart() && self.streams != Streams::Interactive {
            OutputSource::TestErrors
        } else {
            OutputSource::Test
        }
    }

    /// A descriptor for a step to write to. All steps of one source share a pipe.
    pub fn writing_end(&mut self, source: OutputSource) -> io::Result<OwnedFd> {
        if let Some(pipe) = self.pipes.iter().find(|pipe| pipe.source == source) {
            return pipe.writing_end.try_clone();
        }
        let (reading_end, writing_end) = if self.streams == Streams::Interactive && io::stdout().is_terminal()
        {
            relayed_terminal()?
        } else {
            let (reader, writer) = io::pipe()?;
            (reader.into(), writer.into())
        };
        rustix::io::ioctl_fionbio(&reading_end, true)?;
        let copy = writing_end.try_clone();
        self.pipes.push(OutputPipe { source, reading_end, writing_end });
        copy
    }

    pub fn reading_ends(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.pipes.iter().map(|pipe| pipe.reading_end.as_fd())
    }

    /// Reads what is in the pipes now, without waiting for more.
    ///
    /// Standard error is read first and passed on last. So what the test printed before an error never comes after it.
    pub fn drain(&mut self) {
        let mut errors = Vec::new();
        if let Some(pipe) = self.pipes.iter().find(|pipe| pipe.source == OutputSource::TestErrors) {
            pipe.read_chunks(&mut self.chunk, self.streams, |chunk| errors.extend_from_slice(chunk));
        }
        for pipe in self.pipes.iter().filter(|pipe| pipe.source != OutputSource::TestErrors) {
            pipe.read_chunks(&mut self.chunk, self.streams, |chunk| {
                if pipe.source == OutputSource::Test {
                    self.reader.feed(chunk);
                }
                echo(chunk, self.streams);
                self.excerpt.push(chunk);
            });
        }
        if !errors.is_empty() {
            self.reader.feed_errors(&errors);
            echo(&errors, self.streams);
            self.excerpt.push(&errors);
        }
    }

    pub fn finish(mut self) -> (OutputReader, Excerpt, Vec<OutputPipe>) {
        self.drain();
        (self.reader, self.excerpt, self.pipes)
    }
}

impl OutputPipe {
    fn read_chunks(&self, buffer: &mut Vec<u8>, streams: Streams, mut on_chunk: impl FnMut(&[u8])) {
        for _ in 0..MOST_CHUNKS {
            buffer.clear();
            let Ok(length @ 1..) = rustix::io::read(&self.reading_end, spare_capacity(buffer)) else { break };
            on_chunk(buffer);
            // A short read has emptied a pipe, but a terminal gives all its output in small pieces.
            if length < CHUNK && streams != Streams::Interactive {
                break;
            }
        }
    }
}

/// Shows the output at once, if the user has asked for that.
fn echo(chunk: &[u8], streams: Streams) {
    if matches!(streams, Streams::Echoed | Streams::Interactive) {
        let mut stdout = io::stdout().lock();
        let _ = stdout.write_all(chunk).and_then(|()| stdout.flush());
    }
}

/// A pseudo-terminal to use in place of a pipe, with the reading end first.
///
/// A debugger edits its lines only if its output is a terminal too, and the verdict needs that output read.
fn relayed_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let ours = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&ours).and_then(|()| pty::unlockpt(&ours))?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    // The real terminal deals with the ends of lines.
    let mut settings = termios::tcgetattr(&theirs)?;
    settings.output_modes.remove(termios::OutputModes::OPOST);
    termios::tcsetattr(&theirs, termios::OptionalActions::Now, &settings)?;
    termios::tcsetwinsize(&theirs, termios::tcgetwinsize(io::stdout())?)?;
    Ok((ours, theirs))
}

/// The start and the end of some output, and how many bytes lay between them.
#[derive(Default)]
pub struct Excerpt {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl Excerpt {
    fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend(head);
        let kept = &rest[rest.len().saturating_sub(TAIL)..];
        let pushed_out = (self.tail.len() + kept.len()).saturating_sub(TAIL);
        self.left_out += (rest.len() - kept.len() + pushed_out) as u64;
        self.tail.drain(..pushed_out);
        self.tail.extend(kept);
    }

    pub fn into_text(mut self) -> String {
        if self.left_out > 0 {
            self.head.extend(format!("\n[… {} bytes left out …]\n", self.left_out).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Exit, OutputFormat, Verdict};

    #[test]
    fn keeps_both_ends_however_the_output_is_cut() {
        let output: Vec<u8> = (0..200_000_u32).map(|index| b'a' + (index % 23) as u8).collect();
        for (length, size) in [(HEAD + TAIL, 7), (output.len(), 1000), (output.len(), 150_000)] {
            let mut excerpt = Excerpt::default();
            output[..length].chunks(size).for_each(|chunk| excerpt.push(chunk));
            assert_eq!(excerpt.left_out as usize, length - HEAD - TAIL);
            let text = excerpt.into_text().into_bytes();
            assert!(text.starts_with(&output[..HEAD]) && text.ends_with(&output[length - TAIL..length]));
        }
    }

    #[test]
    fn short_output_is_kept_whole_and_long_output_says_what_is_missing() {
        let text_of = |output: &[u8]| {
            let mut excerpt = Excerpt::default();
            excerpt.push(output);
            excerpt.into_text()
        };
        assert_eq!(text_of(b"caf\xe9\n"), "caf\u{fffd}\n");
        assert!(text_of(&vec![b'x'; HEAD + TAIL + 3]).contains("x\n[… 3 bytes left out …]\nx"));
    }

    #[test]
    fn only_the_tests_own_output_decides_and_an_open_pipe_is_not_waited_for() {
        let verdict_if_written_by = |source| {
            let mut capture =
                Capture::new(OutputReader::new(&OutputFormat::of_kind("script", "tap")), Streams::Captured);
            // This end stays open, as it would in a daemon.
            let writing_end = capture.writing_end(source).unwrap();
            rustix::io::write(&writing_end, b"not ok 1 - broken\n").unwrap();
            let (reader, excerpt, _) = capture.finish();
            assert_eq!(excerpt.into_text(), "not ok 1 - broken\n");
            reader.finish(Exit::Code(0))
        };
        assert!(matches!(verdict_if_written_by(OutputSource::Test), Verdict::Fail { .. }));
        assert_eq!(verdict_if_written_by(OutputSource::Helper), Verdict::PASS);
    }
}
