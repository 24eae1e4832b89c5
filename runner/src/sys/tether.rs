//! Runs a program that has the caller's rights, such as a build, so that it cannot outlive an interrupted or killed
//! runner.
//!
//! [`command`] starts tripline again, as a "tether" between the runner and the program. The tether runs [`run`], and
//! has the runner's lifeline for its standard input. If that closes first, the tether ends all that the program has
//! started. A process group cannot do this job: a build stays in the terminal's, where it can ask for a password.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;

use super::inheritance::reap_children;
use super::process::{self, Descendants};
use super::wait::Deadline;
use super::{own_program, signals};
use crate::base::error::{Context, Result, exit};
use crate::model::Exit;

/// The first argument that makes tripline a tether.
pub const COMMAND: &str = "__tether";
/// How long processes get between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// A command that runs the program under a tether, with no input. If the program ends by itself, a daemon that it
/// leaves stays, as sccache's must. Before [`signals::listen`] there is no lifeline, and so no tether.
pub fn command(program: impl Into<OsString>, args: impl IntoIterator<Item = OsString>) -> duct::Expression {
    let Some(lifeline) = signals::lifeline().and_then(|line| line.try_clone().ok()) else {
        return duct::cmd(program.into(), args).stdin_null();
    };
    let words = [COMMAND.into(), program.into()].into_iter().chain(args);
    duct::cmd(own_program::path(), words).stdin_file(lifeline).before_spawn(|command| {
        command.arg0(own_program::NAME);
        Ok(())
    })
}

/// The tether's main function, which returns its exit code.
pub fn run(program: OsString, args: impl Iterator<Item = OsString>) -> Result<u8> {
    signals::listen()?;
    supervise(Command::new(&program).args(args)).context(|| format!("cannot run {}", program.display()))
}

fn supervise(command: &mut Command) -> io::Result<u8> {
    let mut tether = Tether::new()?;
    match tether.run(command)? {
        Some(Exit::Code(code)) => Ok(code as u8),
        Some(Exit::Signal(signal)) => Ok(exit::on_signal(signal)),
        None => {
            tracing::debug!("the runner was interrupted or has died, so its program is ended");
            tether.end_all();
            Ok(exit::on_signal(libc::SIGTERM))
        }
    }
}

/// Watches the children of this process, and the lifeline that is its standard input.
pub(super) struct Tether {
    /// Receives a byte for each SIGCHLD.
    child_signals: UnixStream,
    pub descendants: Descendants,
}

impl Tether {
    pub fn new() -> io::Result<Self> {
        let (child_signals, signalled) = UnixStream::pair()?;
        child_signals.set_nonblocking(true)?;
        signal_hook::low_level::pipe::register(libc::SIGCHLD, signalled)?;
        Ok(Self { child_signals, descendants: Descendants::adopt_all() })
    }

    /// Runs a command to its end. If the lifeline closes or a signal comes first, this returns `None` and leaves the
    /// command running.
    pub fn run(&self, command: &mut Command) -> io::Result<Option<Exit>> {
        let mut child = command.stdin(Stdio::null()).spawn()?;
        while self.wait(signals::lifeline()) && signals::interruption().is_none() {
            if let Some(status) = child.try_wait()? {
                return Ok(Some(status.into()));
            }
        }
        Ok(None)
    }

    /// Sleeps until a child has ended or `also` can be read. Returns whether the lifeline still holds.
    pub fn wait(&self, also: Option<&UnixStream>) -> bool {
        let stdin = io::stdin();
        let mut watched =
            vec![PollFd::new(&stdin, PollFlags::IN), PollFd::new(&self.child_signals, PollFlags::IN)];
        if let Some(other) = also {
            watched.push(PollFd::new(other, PollFlags::IN));
        }
        let _ = rustix::event::poll(&mut watched, None);
        let _ = (&self.child_signals).read(&mut [0; 64]);
        watched[0].revents().is_empty()
    }

    /// Asks all descendants to end, and kills those that are left after [`GRACE`].
    pub fn end_all(&mut self) {
        for descendant in self.descendants.list() {
            process::send(descendant.pid, Signal::TERM);
        }
        let _ = Deadline::after(GRACE).wait_until(|| {
            reap_children();
            !self.descendants.any()
        });
        process::kill_all(&mut self.descendants);
    }
}
