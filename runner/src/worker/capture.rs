//! A test's output: read as it comes, and kept only at its two ends.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::fs::{Mode, OFlags};
use rustix::{pty, termios};

use super::protocol::Streams;
use crate::kinds::OutputReader;

const HEAD: usize = 16 << 10;
const TAIL: usize = 48 << 10;
const CHUNK: usize = 64 << 10;
/// Bounds one call of [`Capture::drain`], so that an endless writer cannot hold off a timeout.
const MOST_CHUNKS: usize = 32;

/// Whose output it is. Only the test's own decides its verdict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputSource {
    Test,
    Helper,
}

/// It holds the pipes' writing ends too, so nothing ever waits for an end of file that a daemon could delay.
pub struct Capture {
    /// Each with its reading end and its writing end.
    pipes: Vec<(OutputSource, OwnedFd, OwnedFd)>,
    reader: OutputReader,
    streams: Streams,
    excerpt: Excerpt,
    chunk: Vec<u8>,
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

    pub fn writing_end(&mut self, source: OutputSource) -> io::Result<OwnedFd> {
        if let Some((.., writer)) = self.pipes.iter().find(|(known, ..)| *known == source) {
            return writer.try_clone();
        }
        let (reader, writer) = if self.streams == Streams::Interactive && io::stdout().is_terminal() {
            relayed_terminal()?
        } else {
            io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?
        };
        rustix::io::ioctl_fionbio(&reader, true)?;
        self.pipes.push((source, reader, writer));
        self.writing_end(source)
    }

    pub fn reading_ends(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.pipes.iter().map(|(_, reader, _)| reader.as_fd())
    }

    pub fn drain(&mut self) {
        for (source, pipe, _) in &self.pipes {
            for _ in 0..MOST_CHUNKS {
                self.chunk.clear();
                let Ok(length @ 1..) = rustix::io::read(pipe, spare_capacity(&mut self.chunk)) else { break };
                if *source == OutputSource::Test {
                    self.reader.feed(&self.chunk);
                }
                if matches!(self.streams, Streams::Echoed | Streams::Interactive) {
                    let mut stdout = io::stdout().lock();
                    let _ = stdout.write_all(&self.chunk).and_then(|()| stdout.flush());
                }
                self.excerpt.push(&self.chunk);
                // A terminal gives its output in small pieces.
                if length < CHUNK && self.streams != Streams::Interactive {
                    break;
                }
            }
        }
    }

    pub fn finish(mut self) -> (OutputReader, Excerpt) {
        self.drain();
        (self.reader, self.excerpt)
    }
}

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
}
