//! What the runner and a worker say to each other, over the socket that is the worker's standard input.
//!
//! ```text
//! runner                            worker
//!   Hello                      ->     sets its layers up
//!                              <-   Greeting
//!   Request::Profile           ->   (only if it differs from the last one)
//!   Request::Variables         ->   (likewise)
//!   Request::Run(Job)          ->     runs the job
//!   Stop, Kill, Pause, Resume  ->   (at any time during the job)
//!                              <-   JobOutcome
//! ```
//!
//! Each message is its length in four bytes, and then its value in postcard's encoding. Both ends are the same
//! program, so the format has no version.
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
    CaseOutcome, CommandLine, CoveragePart, Exit, ForkObstacle, GitWrite, InPane, Invocation, OutputFormat,
    PaneScreen, Refusal, Residue, ServerCommand, SharedResults, StartFailure, StepFailure, TestDetails, Tool,
    Verdict, Violation,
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
    /// Counts the run's workers, from a random number on. The process ids of a worker's tests depend on it.
    pub serial: u32,
    /// The worker's id in the log.
    pub worker_id: u32,
    /// The filter of the runner's log, if that is on.
    pub log_filter: Option<String>,
}

/// The worker's first message. After a refusal, the worker exits.
pub type Greeting = Result<(), Refusal>;

/// Each later message of the runner's.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Holds for the jobs that follow.
    Profile(Box<Profile>),
    /// The variables of the invocations that follow. They are sent apart, since many tests share one long list.
    Variables(Arc<Variables>),
    Run(Box<Job>),
    /// Ends the running test as a timeout does.
    Stop,
    /// Ends the running test at once, and skips its teardown.
    Kill,
    /// Stops the job's processes and its clock, as Ctrl-Z asks.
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
    pub in_pane: InPane,
    pub forbid_in_daemons: Vec<String>,
    pub setup: Option<String>,
    pub teardown: Option<String>,
    /// How long processes get to end on their own before they count as leaked.
    pub leak_grace: Duration,
}

/// One command to run in a sandbox: an attempt at a test, a listing, a question about a version, or a control.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// The job's id in the log.
    pub id: u64,
    /// Where the worker makes the sandbox.
    pub sandbox: AnyPath,
    pub invocation: Invocation,
    /// Set on top of the invocation's variables, for this attempt alone.
    pub attempt_variables: Variables,
    pub format: OutputFormat,
    pub streams: Streams,
    /// `setup`, the test and `teardown` each get this long.
    pub timeout: Option<Duration>,
    /// Leaves the sandbox for the runner to keep or remove.
    pub keep: bool,
    /// Sets the test's artifacts aside, for the runner to copy and remove.
    pub keeps_artifacts: bool,
    /// The test may run in a process that has loaded it already, if that turns out to be sound.
    pub fork: Option<ForkOrder>,
    /// The job runs no test. It ends the process that went on for a next test, which is not to come after all.
    pub only_ends_process: bool,
}

/// Which server has loaded a test, or could load it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ForkOrder {
    /// The id of the server's command.
    pub server: usize,
    /// The test's file, which is one of the plan's.
    pub file: OsString,
    /// A worker gets the plan only with its first job for this server.
    pub plan: Option<Arc<ServerPlan>>,
    /// The arguments of the test that this worker gets next, if that may run in the same process.
    pub next: Option<Vec<OsString>>,
}

/// How a server starts, and which files it loads.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ServerPlan {
    pub command: ServerCommand,
    pub files: Vec<OsString>,
    /// If not, each process loads the files itself.
    pub may_fork: bool,
}

/// Where a job's standard streams lead.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Streams {
    #[default]
    Captured,
    /// Captured, and shown as it comes.
    Echoed,
    /// As `Echoed`, with the runner's input and terminal.
    Interactive,
    /// A command that lists tests or tells a version: its standard output is kept whole, and it has no labs or `setup`.
    Listing,
    /// The runner's own input, output and error, as under `exec`.
    Inherited,
}

/// The worker's answer to a job.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct JobOutcome {
    pub end: JobEnd,
    /// What the output and the exit status say, if the test exited.
    pub verdict: Option<Verdict>,
    /// The results of each test, if several shared this job.
    pub shared_results: Option<SharedResults>,
    pub teardown_failure: Option<StepFailure>,
    pub duration: Duration,
    /// The part of that which the test's runner ascribes to the test itself, if the test exited.
    pub own_time: Option<Duration>,
    /// The head and tail of the output. This is empty for a plain pass without any finding.
    pub output: String,
    /// What the labs' panes showed after the test, however it ended.
    pub screens: Vec<PaneScreen>,
    /// The whole standard output, under [`Streams::Listing`].
    pub listing: Vec<u8>,
    pub violations: Vec<Violation>,
    /// The commands of the processes that outlived the test.
    pub leaks: Vec<CommandLine>,
    /// What the observer saw. Its violations have been moved to `violations`.
    pub evidence: Evidence,
    /// Without the observer, the job's first write to the user's repository with git.
    pub git_write: Option<GitWrite>,
    /// The tools that the job ran in a way that could reach a session.
    pub tools_run: Vec<Tool>,
    /// What the worker could not remove.
    pub residue: Option<Residue>,
    /// The job may have changed a setting of the worker that the next job would inherit.
    pub has_altered_worker: bool,
    /// The test's process waits for the next test, so the worker must get no other job.
    pub goes_on: bool,
    /// What the test left behind, such as "a thread", if that is why its process did not go on.
    pub left_behind: Option<String>,
    /// The test's process had run other tests before it.
    pub follows_other_tests: bool,
    /// If the test has failed, its teardown or the end of its process has a part in that.
    pub may_fail_in_teardown: bool,
    pub cases: Vec<CaseOutcome>,
    pub coverage_part: Option<CoveragePart>,
    pub details: Vec<TestDetails>,
    /// The folder to which the test's artifacts were moved, and why some were not.
    pub artifacts: Option<AnyPath>,
    pub artifacts_error: Option<String>,
    /// Each start of a process that only loaded the tests for this job. No test is blamed for what loading did.
    pub server_starts: Vec<JobOutcome>,
    /// For such a start, and for the tests that it has loaded: its sandbox, which no other start has.
    pub server: Option<AnyPath>,
    /// Why files are not forked from now on. An obstacle without a file holds for all of the server's files.
    pub fork_obstacles: Vec<(ForkObstacle, Option<AnyPath>)>,
}

/// How a job, or one of its steps, ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum JobEnd {
    Exited(Exit),
    TimedOut,
    #[default]
    Cancelled,
    NotStarted(StartFailure),
    /// The machine's fault, such as a full disk. No later test would fare better.
    Broken(String),
    /// The test's parent died. That is a fork server, or the worker itself, in which case the runner makes this value.
    WorkerLost,
}

impl Hello {
    /// The file in which a worker tells its keeper how to recognise the running job's processes.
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
    /// The dispatcher gives the job its id and its sandbox.
    pub fn new(
        invocation: Invocation,
        format: OutputFormat,
        streams: Streams,
        timeout: Option<Duration>,
    ) -> Self {
        Self {
            id: 0,
            sandbox: AnyPath::default(),
            invocation,
            attempt_variables: Vec::new(),
            format,
            streams,
            timeout,
            keep: false,
            keeps_artifacts: false,
            fork: None,
            only_ends_process: false,
        }
    }

    /// The arguments of the test that may follow in the same process.
    pub fn next(&self) -> Option<&[OsString]> {
        self.fork.as_ref()?.next.as_deref()
    }
}

impl JobOutcome {
    /// Whether the test passed at once, skipped no part, and had no failing teardown.
    pub fn is_plain_pass(&self) -> bool {
        self.verdict == Some(Verdict::PASS) && self.teardown_failure.is_none()
    }

    /// For a job whose sandbox could not be made.
    pub fn without_sandbox(job: &Job, cause: &io::Error) -> Self {
        let end = JobEnd::Broken(format!("cannot make the sandbox {}: {cause}", job.sandbox.display()));
        Self { end, ..Self::default() }
    }
}

impl JobEnd {
    /// Leaves out the causes, which may name a test's command.
    pub fn for_log(&self) -> String {
        match self {
            Self::Exited(exit) => exit.to_string(),
            Self::TimedOut => "timed out".to_owned(),
            Self::Cancelled => "was cancelled".to_owned(),
            Self::NotStarted(_) => "did not start".to_owned(),
            Self::Broken(_) => "met a fault of the machine".to_owned(),
            Self::WorkerLost => "lost its parent".to_owned(),
        }
    }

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

/// Passes an open file to the other end, enclosed in a message of one byte.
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

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;
    use std::os::unix::ffi::OsStringExt;

    use super::*;
    use crate::model::ProgramFault;

    #[test]
    fn a_job_arrives_whole_and_the_next_message_stays_unread() {
        let (runner, worker) = UnixStream::pair().unwrap();
        let not_utf8 = OsString::from_vec(b"caf\xe9".to_vec());
        let invocation = Invocation {
            program: not_utf8.clone(),
            args: vec!["".into(), "two words".into()],
            cwd: not_utf8.clone(),
            env: Arc::new(vec![("NAME".into(), not_utf8.clone())]),
            by_shebang: true,
        };
        let job = Job {
            id: 7,
            sandbox: PathBuf::from(not_utf8).into(),
            ..Job::new(
                invocation,
                OutputFormat::ExitStatus,
                Streams::Echoed,
                Some(Duration::from_millis(1500)),
            )
        };
        send(&runner, &Request::Run(Box::new(job.clone()))).unwrap();
        send(&runner, &Request::Stop).unwrap();

        let Request::Run(received) = receive(&worker).unwrap() else { panic!("the job was sent first") };
        assert_eq!(received.invocation, job.invocation);
        assert_eq!(received.sandbox, job.sandbox);
        assert_eq!((received.id, received.streams, received.timeout), (7, Streams::Echoed, job.timeout));
        assert!(matches!(receive(&worker).unwrap(), Request::Stop));
    }

    #[test]
    fn an_outcome_may_be_larger_than_the_sockets_buffer() {
        let (runner, worker) = UnixStream::pair().unwrap();
        let listing = vec![b'x'; 2 << 20];
        let outcome = JobOutcome {
            end: JobEnd::Exited(Exit::Signal(9)),
            listing: listing.clone(),
            server_starts: vec![JobOutcome { end: JobEnd::TimedOut, ..JobOutcome::default() }],
            ..JobOutcome::default()
        };
        let sender = std::thread::spawn(move || send(&worker, &outcome));
        let received: JobOutcome = receive(&runner).unwrap();
        sender.join().unwrap().unwrap();
        assert_eq!(received.end, JobEnd::Exited(Exit::Signal(9)));
        assert!(received.listing == listing);
        assert_eq!(received.server_starts[0].end, JobEnd::TimedOut);
    }

    #[test]
    fn half_a_message_is_an_error() {
        let (runner, mut worker) = UnixStream::pair().unwrap();
        worker.write_all(&100_u32.to_ne_bytes()).unwrap();
        worker.write_all(&[0; 50]).unwrap();
        worker.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(receive::<JobOutcome>(&runner).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }

    #[test]
    fn a_passed_descriptor_works_and_no_test_inherits_it() {
        let (runner, worker) = UnixStream::pair().unwrap();
        let (mut reader, writer) = io::pipe().unwrap();
        send_descriptor(&runner, writer.as_fd()).unwrap();
        let received = receive_descriptor(&worker).unwrap();
        assert!(rustix::io::fcntl_getfd(&received).unwrap().contains(rustix::io::FdFlags::CLOEXEC));

        rustix::io::write(&received, b"hi").unwrap();
        let mut read = [0; 2];
        reader.read_exact(&mut read).unwrap();
        assert_eq!(&read, b"hi");

        (&runner).write_all(&[0]).unwrap();
        assert!(receive_descriptor(&worker).is_err());
    }

    #[test]
    fn the_log_does_not_name_a_program_that_did_not_start() {
        let failure = StartFailure::Program { name: "s3cret".into(), fault: ProgramFault::NotFound };
        assert_eq!(JobEnd::NotStarted(failure).for_log(), "did not start");
    }
}
