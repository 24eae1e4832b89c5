//! The socket between a worker and a process that has loaded a family's tests.
//!
//! The worker sends words with a zero byte between them, and the process answers in JSON. Each message comes after its
//! length in four bytes. The first socket is the process's standard input:
//!
//! ```text
//! worker                                  process
//!   "fork" or "stay", the pipe's inode ->    loads the tests
//!                                     <-  Ready, or Obstacles
//! ```
//!
//! After "fork" the process is a fork server, and each of its forks gets a socket of its own:
//!
//! ```text
//!   an output pipe and a new socket   ->    forks
//!                                     <-  Started, and at last Ended. The fork says Ready on the new socket
//! ```
//!
//! A fork, or a process that was told "stay", then runs jobs until it ends by itself or the worker closes the socket:
//!
//! ```text
//!   a job's arguments, and the next's ->    runs the job
//!                                     <-  Paused, before and after it sets up a fixture of a wider scope
//!   no words                          ->    goes on
//!                                     <-  Paused, once the job is done, if it has found the next
//! ```

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use serde::Deserialize;

use super::protocol;
use crate::model::ForkObstacle;

const MESSAGE_LIMIT: Duration = Duration::from_secs(60);
const LONGEST_MESSAGE: u32 = 16 << 20;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProcessMessage {
    /// The process has loaded the tests. It tells its id, since a wrapper such as `uv run` may have started it.
    Ready(i32),
    /// It cannot do as it was told. Each obstacle comes with the file whose loading caused it, if that is known.
    #[serde(rename = "objects")]
    Obstacles(Vec<(ForkObstacle, Option<PathBuf>)>),
    /// A fork has started, with this process id.
    Started(i32),
    /// That fork has ended, with this status from `wait`.
    Ended(i32),
    Paused(ProcessPause),
    /// The process has gone, or its message could not be read.
    #[serde(skip)]
    Lost,
}

/// A process that runs tests waits for the worker to look at the sandbox.
#[derive(Debug, Deserialize)]
pub struct ProcessPause {
    pub event: PauseEvent,
    /// The fixtures that have been torn down since the last pause.
    pub torn_down: Vec<u64>,
    /// The folders in which the test's runner keeps each test's files apart by itself.
    pub own_folders: Vec<PathBuf>,
    /// Only if it is false is that certain.
    pub has_children: bool,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PauseEvent {
    FixtureBegins,
    /// The fixture that began last is set up, and has this id.
    FixtureMade(u64),
    /// The job has no next one, and is about to tear every fixture down.
    LastTeardown,
    /// `left` is what the job has left in the process itself, if anything.
    JobDone {
        left: Option<String>,
        has_failed: bool,
    },
}

/// The worker's end of the socket.
pub struct ProcessChannel(UnixStream);

impl ProcessChannel {
    /// Also returns the process's end.
    pub fn open() -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(MESSAGE_LIMIT))?;
        ours.set_write_timeout(Some(MESSAGE_LIMIT))?;
        Ok((Self(ours), theirs))
    }

    pub fn socket(&self) -> &UnixStream {
        &self.0
    }

    /// A process that has gone shows by its end, so a failure here needs no answer.
    pub fn send(&self, words: &[OsString]) {
        let text = words.join(OsStr::new("\0"));
        let _ = (&self.0).write_all(&[&(text.len() as u32).to_ne_bytes(), text.as_encoded_bytes()].concat());
    }

    /// Tells the process that no further job will come.
    pub fn close(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }

    /// Waits for the next message.
    pub fn receive(&self) -> ProcessMessage {
        self.read_message().unwrap_or(ProcessMessage::Lost)
    }

    fn read_message(&self) -> io::Result<ProcessMessage> {
        let mut length = [0; 4];
        (&self.0).read_exact(&mut length)?;
        let mut text = vec![0; u32::from_ne_bytes(length).min(LONGEST_MESSAGE) as usize];
        (&self.0).read_exact(&mut text)?;
        Ok(serde_json::from_slice(&text)?)
    }

    /// Has a fork server make a process with this output and this socket. Returns the process's id.
    pub fn fork(&self, output: BorrowedFd, far_end: UnixStream) -> io::Result<i32> {
        protocol::send_descriptor(&self.0, output)?;
        protocol::send_descriptor(&self.0, far_end.as_fd())?;
        match self.receive() {
            ProcessMessage::Started(pid) => Ok(pid),
            _ => Err(io::Error::other("the fork server did not answer")),
        }
    }

    /// Between forks a server says nothing, unless it has gone.
    pub fn is_quiet(&self) -> bool {
        rustix::event::poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn say(mut process: &UnixStream, json: &str) {
        process.write_all(&(json.len() as u32).to_ne_bytes()).unwrap();
        process.write_all(json.as_bytes()).unwrap();
    }

    #[test]
    fn a_fork_gets_its_own_socket_and_its_jobs_come_by_that() {
        let (channel, server) = ProcessChannel::open().unwrap();
        assert!(channel.is_quiet());
        say(&server, r#"{"started": 42}"#);
        assert!(!channel.is_quiet());

        let (_reader, writer) = io::pipe().unwrap();
        let (to_fork, far_end) = ProcessChannel::open().unwrap();
        assert_eq!(channel.fork(writer.as_fd(), far_end).unwrap(), 42);
        protocol::receive_descriptor(&server).unwrap();
        let mut fork = UnixStream::from(protocol::receive_descriptor(&server).unwrap());

        to_fork.send(&["a.py".into(), "-x".into()]);
        to_fork.close();
        let mut request = Vec::new();
        fork.read_to_end(&mut request).unwrap();
        assert_eq!(request, [&7_u32.to_ne_bytes()[..], b"a.py\0-x"].concat());
    }

    #[test]
    fn obstacles_are_read_and_anything_unreadable_means_that_the_process_is_lost() {
        let (channel, server) = ProcessChannel::open().unwrap();
        say(&server, r#"{"objects": [["shared-memory", "a.py"], ["thread", null]]}"#);
        let ProcessMessage::Obstacles(obstacles) = channel.receive() else { panic!("obstacles were sent") };
        assert_eq!(
            obstacles,
            [(ForkObstacle::SharedMemory, Some("a.py".into())), (ForkObstacle::Thread, None)]
        );

        say(&server, "Traceback");
        assert!(matches!(channel.receive(), ProcessMessage::Lost));
        server.shutdown(Shutdown::Both).unwrap();
        assert!(matches!(channel.receive(), ProcessMessage::Lost));
    }
}
