//! Runs a program that has the caller's rights, such as a build, so that nothing of it outlives an interrupted or
//! killed runner. A process of tripline's stands between the two, with the runner's lifeline for standard input.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;

use super::inheritance::next_child_event;
use super::process::{self, Descendants};
use super::wait::Deadline;
use super::{own_program, signals};
use crate::base::error::{Context, Result, exit};
use crate::model::Exit;

/// The first argument by which tripline knows that it is a tether.
pub const COMMAND: &str = "__tether";
/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);

/// The program has no input. A daemon that it leaves when it ends by itself, such as sccache's, stays.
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

/// The tether's process.
pub fn run(program: OsString, args: impl Iterator<Item = OsString>) -> Result<u8> {
    signals::listen()?;
    let watch = || -> io::Result<u8> {
        let mut tether = Tether::new()?;
        Ok(match tether.run(Command::new(&program).args(args))? {
            Some(Exit::Code(code)) => code as u8,
            Some(Exit::Signal(signal)) => exit::on_signal(signal),
            None => {
                tether.end_all();
                exit::on_signal(libc::SIGTERM)
            }
        })
    };
    watch().context(|| format!("cannot run {}", program.display()))
}

/// This process as the keeper of all that it starts. Its standard input is the lifeline.
pub(super) struct Tether {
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

    /// `None` if the lifeline is cut or a signal comes first.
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
        watched.extend(also.map(|other| PollFd::new(other, PollFlags::IN)));
        let _ = rustix::event::poll(&mut watched, None);
        let _ = (&self.child_signals).read(&mut [0; 64]);
        watched[0].revents().is_empty()
    }

    pub fn end_all(&mut self) {
        self.descendants.list().iter().for_each(|process| process::send(process.pid, Signal::TERM));
        let _ = Deadline::after(GRACE).poll(|| {
            while next_child_event().is_some() {}
            Ok((!self.descendants.any()).then_some(()))
        });
        process::kill_all(&mut self.descendants);
    }
}
