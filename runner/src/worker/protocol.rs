//! What the runner and a worker say to each other, over the socket that is the worker's standard input.
//!
//! The socket is the worker's lifeline too: when it closes, the worker ends its test and then itself.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::paths::AnyPath;
use crate::confine::{Confinement, Evidence};
use crate::guards::shims::Shim;
use crate::model::{
    CaseOutcome, CommandLine, CoveragePart, Exit, ForkObstacle, Invocation, OutputFormat, Refusal, Residue,
    ServerCommand, StartFailure, StepFailure, Tool, Verdict, Violation,
};
use crate::policy::HomeLayout;
use crate::policy::environment::FamilyEnvironment;

pub type Variables = Vec<(OsString, OsString)>;

/// The runner's first message.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub confinement: Confinement,
    /// Where the worker may make the folder that becomes its `/tmp`.
    pub folder: AnyPath,
    /// Counts the run's workers, from a random number on.
    pub serial: u32,
}

/// The worker's first message.
pub type Greeting = Result<(), Refusal>;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Holds for the jobs that follow.
    Profile(Box<Profile>),
    /// The variables of the invocations that follow. A Cargo target's tests have the same, and they are many.
    Variables(Arc<Variables>),
    Run(Box<Job>),
    /// Ends the running test as a timeout does.
    Stop,
    /// Ends it at once, and skips its teardown.
    Kill,
    Pause,
    Resume,
}

/// What a family's tests have in common.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// This program, under the name `tripline`.
    pub program: AnyPath,
    pub environment: FamilyEnvironment,
    pub home: HomeLayout,
    /// A worker without the observer puts these first on PATH.
    pub shims: Vec<Shim>,
    pub labs: Vec<Tool>,
    pub in_pane: bool,
    pub forbid_in_daemons: Vec<String>,
    pub setup: Option<String>,
    pub teardown: Option<String>,
    /// How long processes get to end on their own before they count as leaked.
    pub settle: Duration,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub sandbox: AnyPath,
    pub invocation: Invocation,
    /// On top of the invocation's variables.
    pub of_attempt: Variables,
    pub format: OutputFormat,
    pub streams: Streams,
    pub timeout: Option<Duration>,
    /// Leaves the sandbox for the runner to keep or remove.
    pub keep: bool,
    /// The test may be a fork of a server, if that turns out to be sound.
    pub fork: Option<ForkOrder>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ForkOrder {
    /// Tells the run's servers apart.
    pub server: usize,
    /// One of the plan's files.
    pub file: OsString,
    /// A worker gets it with its first job for this server.
    pub plan: Option<Arc<ServerPlan>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerPlan {
    pub command: ServerCommand,
    pub files: Vec<OsString>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Streams {
    #[default]
    Captured,
    /// Captured, and shown as it comes.
    Echoed,
    /// As `Echoed`, with the runner's input and terminal.
    Interactive,
    /// A command that lists tests or tells a version: its standard output is kept whole, and it has no labs or set-up.
    Listing,
    /// The runner's own three.
    Inherited,
}

/// The worker's answer to a job.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct JobOutcome {
    pub end: JobEnd,
    /// Of a test that exited.
    pub verdict: Option<Verdict>,
    pub teardown_failure: Option<StepFailure>,
    pub duration: Duration,
    /// Its head and tail. Empty for a test of which there is nothing to say.
    pub output: String,
    pub listing: Vec<u8>,
    pub violations: Vec<Violation>,
    /// The commands of the processes that outlived the test.
    pub leaks: Vec<CommandLine>,
    /// Its violations have been moved to `violations`.
    pub evidence: Evidence,
    pub residue: Option<Residue>,
    /// The job may have changed something of the worker's that the next one would get.
    pub has_marked_worker: bool,
    pub cases: Vec<CaseOutcome>,
    pub coverage_part: Option<CoveragePart>,
    /// Of the fork servers that were started for this job. What they did is no test's.
    pub server_starts: Vec<JobOutcome>,
    /// For a fork and for a server's start: that server's sandbox, which no other has.
    pub server: Option<AnyPath>,
    /// Why files go unforked from now on. Without a file, it holds for all of the server's.
    pub fork_obstacles: Vec<(ForkObstacle, Option<AnyPath>)>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum JobEnd {
    Exited(Exit),
    TimedOut,
    #[default]
    Cancelled,
    NotStarted(StartFailure),
    /// The machine's fault, such as a full disk. No later test would fare better.
    Broken(String),
    /// Its parent died: a fork server, or the worker, for which the runner makes this up.
    WorkerLost,
}

impl Hello {
    pub fn note_for_keeper(&self) -> PathBuf {
        self.folder.with_added_extension("job")
    }
}

impl Streams {
    pub fn takes_input(self) -> bool {
        matches!(self, Self::Interactive | Self::Inherited)
    }
}

impl Job {
    /// Its sandbox is still to be named.
    pub fn new(
        invocation: Invocation,
        format: OutputFormat,
        streams: Streams,
        timeout: Option<Duration>,
    ) -> Self {
        Self {
            sandbox: AnyPath::default(),
            invocation,
            of_attempt: Vec::new(),
            format,
            streams,
            timeout,
            keep: false,
            fork: None,
        }
    }
}

impl JobOutcome {
    pub fn without_sandbox(job: &Job, cause: &io::Error) -> Self {
        let end = JobEnd::Broken(format!("cannot make the sandbox {}: {cause}", job.sandbox.display()));
        Self { end, ..Self::default() }
    }
}

impl JobEnd {
    pub fn exit(&self) -> Option<Exit> {
        if let Self::Exited(exit) = self { Some(*exit) } else { None }
    }
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_ne_bytes());
    socket.write_all(&frame)
}

/// Reads no further than one message, so that `poll` tells whether there is another.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_ne_bytes(length) as usize];
    socket.read_exact(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}

pub fn send_descriptor(socket: &UnixStream, descriptor: BorrowedFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let descriptors = [descriptor];
    let mut enclosed = SendAncillaryBuffer::new(&mut space);
    enclosed.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut enclosed, SendFlags::empty())?;
    Ok(())
}

pub fn receive_descriptor(socket: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut enclosed = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut enclosed, RecvFlags::empty())?;
    let received = enclosed.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    // The copy is closed on exec, which not every system can ask for when receiving.
    received.ok_or_else(|| io::Error::other("no descriptor came"))?.try_clone()
}
