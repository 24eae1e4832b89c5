//! One fork server: a process that has loaded a family's tests, and starts each as a copy of itself.
//!
//! The server's standard input is a socket. For each test, the worker sends a descriptor for the output, and the
//! test's arguments. The server answers in JSON. Each message comes after its length in four bytes.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::Signal;
use serde::Deserialize;

use super::protocol;
use super::sandbox_image::FolderImage;
use crate::base::paths::AnyPath;
use crate::model::ForkObstacle;
use crate::sys::inheritance::next_child_event;
use crate::sys::process;
use crate::sys::wait::Deadline;

const ANSWER_LIMIT: Duration = Duration::from_secs(60);
const LONGEST_ANSWER: u32 = 16 << 20;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerAnswer {
    /// The server has loaded the tests. It tells its process id, since a wrapper such as `uv run` may have started it.
    Ready(i32),
    /// Forking would not be sound. Each obstacle comes with the file whose loading caused it, if that is known.
    #[serde(rename = "objects")]
    Obstacles(Vec<(ForkObstacle, Option<PathBuf>)>),
    /// A test has started, with this process id.
    Started(i32),
    /// That test has ended, with this status from `wait`.
    Ended(i32),
    /// The server has gone, or its answer could not be read.
    #[serde(skip)]
    Lost,
}

/// The worker's end of a fork server's socket.
pub struct ServerChannel(UnixStream);

impl ServerChannel {
    /// Also returns the server's end.
    pub fn open() -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(ANSWER_LIMIT))?;
        Ok((Self(ours), theirs))
    }

    pub fn socket(&self) -> &UnixStream {
        &self.0
    }

    /// Waits for the server's next answer.
    pub fn answer(&self) -> ServerAnswer {
        self.read_answer().unwrap_or(ServerAnswer::Lost)
    }

    fn read_answer(&self) -> io::Result<ServerAnswer> {
        let mut length = [0; 4];
        (&self.0).read_exact(&mut length)?;
        let mut text = vec![0; u32::from_ne_bytes(length).min(LONGEST_ANSWER) as usize];
        (&self.0).read_exact(&mut text)?;
        Ok(serde_json::from_slice(&text)?)
    }

    /// Has the server start a test. Returns the id of the test's process.
    pub fn fork(&self, args: &[OsString], output: BorrowedFd) -> io::Result<i32> {
        let words = args.join(OsStr::new("\0"));
        let length = u32::try_from(words.len()).map_err(io::Error::other)?;
        protocol::send_descriptor(&self.0, output)?;
        (&self.0).write_all(&[&length.to_ne_bytes(), words.as_encoded_bytes()].concat())?;
        match self.answer() {
            ServerAnswer::Started(pid) => Ok(pid),
            _ => Err(io::Error::other("the fork server did not answer")),
        }
    }

    /// Between tests a server says nothing, unless it has gone.
    pub fn is_quiet(&self) -> bool {
        rustix::event::poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
    }
}

pub struct ForkServer {
    pub channel: ServerChannel,
    /// The server's process, and the wrappers that started it and wait for it.
    pub processes: Vec<i32>,
    /// Loaded modules remember paths, so each of the server's tests gets its new sandbox at this same path.
    pub sandbox: AnyPath,
    /// What the sandbox held once the server had loaded the tests.
    pub sandbox_image: FolderImage,
    /// What a private `/tmp` held then.
    pub tmp_image: FolderImage,
    /// What the server made elsewhere, which its tests may need.
    pub made_outside: Vec<AnyPath>,
}

impl ForkServer {
    pub fn restore_sandbox(&self) -> io::Result<()> {
        rustix::fs::mkdir(&*self.sandbox, rustix::fs::Mode::RWXU)?;
        self.sandbox_image.restore(&self.sandbox)?;
        self.tmp_image.restore(Path::new("/tmp"))
    }

    /// A fork runs the exit handlers that loading has registered, and these may remove what the server made.
    pub fn has_lost_files(&self) -> bool {
        self.made_outside.iter().any(|path| path.symlink_metadata().is_err())
    }

    pub fn kill(&self) {
        for pid in &self.processes {
            process::send(*pid, Signal::KILL);
        }
        // The server is reaped, so that the processor time of its tests counts as the run's.
        let _ = Deadline::after(process::KILL_LIMIT).poll(|| {
            while next_child_event().is_some() {}
            Ok(self.processes.iter().all(|pid| process::read(*pid).is_none()).then_some(()))
        });
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    fn say(mut server: &UnixStream, json: &str) {
        server.write_all(&(json.len() as u32).to_ne_bytes()).unwrap();
        server.write_all(json.as_bytes()).unwrap();
    }

    #[test]
    fn a_fork_sends_the_output_and_the_arguments_and_returns_the_new_process() {
        let (channel, mut server) = ServerChannel::open().unwrap();
        assert!(channel.is_quiet());
        say(&server, r#"{"started": 42}"#);
        assert!(!channel.is_quiet());

        let (_reader, writer) = io::pipe().unwrap();
        assert_eq!(channel.fork(&["a.py".into(), "-x".into()], writer.as_fd()).unwrap(), 42);
        protocol::receive_descriptor(&server).unwrap();
        let mut request = [0; 11];
        server.read_exact(&mut request).unwrap();
        assert_eq!(request[..4], 7_u32.to_ne_bytes());
        assert_eq!(&request[4..], b"a.py\0-x");
    }

    #[test]
    fn obstacles_are_read_and_anything_unreadable_means_that_the_server_is_lost() {
        let (channel, server) = ServerChannel::open().unwrap();
        say(&server, r#"{"objects": [["shared-memory", "a.py"], ["thread", null]]}"#);
        let ServerAnswer::Obstacles(obstacles) = channel.answer() else { panic!("obstacles were sent") };
        assert_eq!(
            obstacles,
            [(ForkObstacle::SharedMemory, Some("a.py".into())), (ForkObstacle::Thread, None)]
        );

        say(&server, "Traceback");
        assert!(matches!(channel.answer(), ServerAnswer::Lost));
        server.shutdown(std::net::Shutdown::Both).unwrap();
        assert!(matches!(channel.answer(), ServerAnswer::Lost));
    }
}
