//! Learns, without the observer, whether a job ran a git command that writes to the user's repository.
//!
//! Git reports each of its processes to a *trace2 target*. A worker's [`GitTrace`] is such a target: a socket, so that
//! the commands' arguments, which may hold secrets, reach no disk. It uses trace2's "normal" format, which leaves the
//! "event" and "perf" targets, the ones that programs read, to the tests.
//!
//! A job finds the socket by a variable, which outlasts a change of HOME, and by its `~/.gitconfig`, which outlasts a
//! cleared environment. `process.rs` judges what one git process has reported, and `commands.rs` knows which commands
//! only read.

mod commands;
mod process;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::process::GitProcess;
use crate::model::GitWrite;
use crate::policy::Checkout;

/// The variable that names the target.
pub const VARIABLE: &str = "GIT_TRACE2";
/// The variables that git is asked to report, by which the repository of a command without a work tree is known.
pub const REPORTED_VARIABLES: &str = "GIT_DIR,PWD";

/// The most git processes that are followed at once, and the most bytes that are kept of each.
const MOST_CONNECTIONS: usize = 128;
const MOST_BYTES: usize = 256 << 10;

/// One worker's target. A worker runs one job at a time, so each report is the running job's.
pub struct GitTrace {
    target: OsString,
    reports: Arc<Mutex<GitReports>>,
}

struct GitReports {
    checkout: Checkout,
    listener: Arc<UnixListener>,
    /// Each git process connects once.
    connections: Vec<GitConnection>,
    gravest_write: Option<GitWrite>,
}

struct GitConnection {
    stream: Arc<UnixStream>,
    report: Vec<u8>,
}

impl GitTrace {
    /// Listens at a new socket in `folder`, for as long as the worker lives.
    pub fn start(folder: &Path, checkout: &Checkout) -> io::Result<Self> {
        let socket = folder.join(format!("git.{:08x}", fastrand::u32(..)));
        let listener = Arc::new(UnixListener::bind(&socket)?);
        listener.set_nonblocking(true)?;
        let reports =
            GitReports { checkout: checkout.clone(), listener, connections: Vec::new(), gravest_write: None };
        let reports = Arc::new(Mutex::new(reports));
        let shared = Arc::clone(&reports);
        std::thread::Builder::new().spawn(move || read_as_they_come(&shared))?;
        let mut target = OsString::from("af_unix:stream:");
        target.push(socket);
        Ok(Self { target, reports })
    }

    /// The value of [`VARIABLE`], and of `trace2.normalTarget`.
    pub fn target(&self) -> &OsString {
        &self.target
    }

    /// The gravest write since the last call. A git that is still running counts too.
    pub fn take_write(&self) -> Option<GitWrite> {
        let mut reports = lock(&self.reports);
        reports.read();
        let ended = reports.gravest_write.take();
        let running = reports.connections.iter().map(|connection| connection.write(&reports.checkout));
        running.fold(ended, GitWrite::graver)
    }
}

/// Git would wait if nobody read what it reports.
fn read_as_they_come(reports: &Mutex<GitReports>) {
    // `take_write` may accept a connection during the wait, and the next round must then include that one.
    const LONGEST_WAIT: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
    // A git process writes many short lines, and waking for each would take time from the tests.
    const PAUSE: Duration = Duration::from_millis(2);
    loop {
        let (listener, streams) = {
            let mut reports = lock(reports);
            reports.read();
            let streams: Vec<_> = reports.connections.iter().map(|open| Arc::clone(&open.stream)).collect();
            (Arc::clone(&reports.listener), streams)
        };
        let mut awaited = vec![PollFd::new(&listener, PollFlags::IN)];
        awaited.extend(streams.iter().map(|stream| PollFd::new(stream, PollFlags::IN)));
        let _ = poll(&mut awaited, Some(&LONGEST_WAIT));
        std::thread::sleep(PAUSE);
    }
}

fn lock(reports: &Mutex<GitReports>) -> MutexGuard<'_, GitReports> {
    reports.lock().unwrap_or_else(PoisonError::into_inner)
}

impl GitReports {
    /// Reads all that has come, without waiting.
    fn read(&mut self) {
        for connection in std::mem::take(&mut self.connections) {
            self.read_from(connection);
        }
        loop {
            match self.listener.accept() {
                Ok((stream, _)) if stream.set_nonblocking(true).is_ok() => {
                    self.read_from(GitConnection { stream: Arc::new(stream), report: Vec::new() });
                }
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return,
                Ok(_) | Err(_) => return self.note(Some(GitWrite::Unknown)),
            }
        }
    }

    /// Keeps the connection for later, or judges its process if that has ended.
    fn read_from(&mut self, mut connection: GitConnection) {
        let room = MOST_BYTES - connection.report.len();
        match (&*connection.stream).take(room as u64).read_to_end(&mut connection.report) {
            Ok(_) => self.note(connection.write(&self.checkout)),
            Err(cause)
                if cause.kind() == ErrorKind::WouldBlock && self.connections.len() < MOST_CONNECTIONS =>
            {
                self.connections.push(connection);
            }
            Err(_) => self.note(Some(GitWrite::Unknown)),
        }
    }

    fn note(&mut self, write: Option<GitWrite>) {
        self.gravest_write = GitWrite::graver(self.gravest_write.take(), write);
    }
}

impl GitConnection {
    fn write(&self, checkout: &Checkout) -> Option<GitWrite> {
        match GitProcess::read(&self.report) {
            Some(process) => process.write_to(checkout),
            None if self.report.len() == MOST_BYTES => Some(GitWrite::Unknown),
            // The process has not come as far as its command.
            None => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn connect(trace: &GitTrace) -> UnixStream {
        UnixStream::connect(trace.target().to_str().unwrap().strip_prefix("af_unix:stream:").unwrap())
            .unwrap()
    }

    #[test]
    fn a_write_counts_while_its_git_runs_and_once_when_it_has_ended() {
        let folder = tempfile::tempdir().unwrap();
        let checkout = Checkout { root: "/no/app".into(), ..Checkout::default() };
        let trace = GitTrace::start(folder.path(), &checkout).unwrap();
        let mut git = connect(&trace);
        git.write_all(b"start git tag a\nworktree /no/app\ncmd_name tag (tag)\n").unwrap();
        assert_eq!(trace.take_write(), Some(GitWrite::Command("tag".into())));
        git.shutdown(std::net::Shutdown::Both).unwrap();
        assert_eq!(trace.take_write(), Some(GitWrite::Command("tag".into())));
        assert_eq!(trace.take_write(), None);
    }

    #[test]
    fn what_is_too_much_to_follow_may_be_a_write() {
        let folder = tempfile::tempdir().unwrap();
        let trace = GitTrace::start(folder.path(), &Checkout::default()).unwrap();
        connect(&trace).write_all(&[b'x'; MOST_BYTES]).unwrap();
        assert_eq!(trace.take_write(), Some(GitWrite::Unknown));

        let mut open = Vec::new();
        for _ in 0..MOST_CONNECTIONS {
            open.push(connect(&trace));
            assert_eq!(trace.take_write(), None);
        }
        open.push(connect(&trace));
        assert_eq!(trace.take_write(), Some(GitWrite::Unknown));
    }
}
