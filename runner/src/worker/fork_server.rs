//! One fork server: a process that has loaded a family's tests, and starts each as a copy of itself.
//!
//! Its standard input is a socket. It gets a descriptor for a test's output and the test's arguments, and answers in
//! JSON. Each message follows its length.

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
    /// With its own process, which a program such as `uv run` may have started.
    Ready(i32),
    /// Each with the file that brought it, if one did.
    Objects(Vec<(ForkObstacle, Option<PathBuf>)>),
    Started(i32),
    /// With the status that `wait` gave.
    Ended(i32),
    #[serde(skip)]
    Lost,
}

pub struct ServerChannel(UnixStream);

impl ServerChannel {
    /// With the server's end.
    pub fn open() -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(ANSWER_LIMIT))?;
        Ok((Self(ours), theirs))
    }

    pub fn socket(&self) -> &UnixStream {
        &self.0
    }

    pub fn answer(&self) -> ServerAnswer {
        let read = || -> io::Result<ServerAnswer> {
            let mut length = [0; 4];
            (&self.0).read_exact(&mut length)?;
            let mut text = vec![0; u32::from_ne_bytes(length).min(LONGEST_ANSWER) as usize];
            (&self.0).read_exact(&mut text)?;
            Ok(serde_json::from_slice(&text)?)
        };
        read().unwrap_or(ServerAnswer::Lost)
    }

    /// Gives the id of the test's process.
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
    /// It, and the programs that started it and wait for it.
    pub processes: Vec<i32>,
    /// Modules keep paths, so all its tests have their sandbox here, each a new one.
    pub sandbox: AnyPath,
    pub of_sandbox: FolderImage,
    pub of_private_tmp: FolderImage,
    /// What it made elsewhere, and its tests may need.
    pub made_outside: Vec<AnyPath>,
}

impl ForkServer {
    pub fn restore_sandbox(&self) -> io::Result<()> {
        rustix::fs::mkdir(&*self.sandbox, rustix::fs::Mode::RWXU)?;
        self.of_sandbox.restore(&self.sandbox)?;
        self.of_private_tmp.restore(Path::new("/tmp"))
    }

    /// A fork runs the exit handlers that loading has registered, and these may remove what it made.
    pub fn has_lost_files(&self) -> bool {
        self.made_outside.iter().any(|path| path.symlink_metadata().is_err())
    }

    pub fn kill(&self) {
        self.processes.iter().for_each(|pid| process::send(*pid, Signal::KILL));
        // Reaped, so that the processor time of its tests counts as the run's.
        let _ = Deadline::after(process::KILL_LIMIT).poll(|| {
            while next_child_event().is_some() {}
            Ok(self.processes.iter().all(|pid| process::read(*pid).is_none()).then_some(()))
        });
    }
}
