//! Runs a shell line with the caller's rights, and keeps the servers that it leaves until the runner lets go or dies.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use super::inheritance::next_child_event;
use super::process::{self, Process};
use super::signals::{self, SignalNotice};
use super::tether::Tether;
use super::wait::Deadline;
use super::{listening, own_program};
use crate::base::host::Environment;
use crate::model::{Endpoints, Exit};

/// The first argument by which tripline knows that it holds a line.
pub const COMMAND: &str = "__hold";
/// How long a server that was sent to the background gets to start listening.
const SETTLE: Duration = Duration::from_secs(5);

/// Dropping it ends what the line has left running.
pub struct HeldLine {
    lifeline: UnixStream,
    holder: Child,
}

impl HeldLine {
    /// The line's output goes to standard error, since standard output may be a report.
    pub fn start(line: &str, folder: &Path, env: &Environment) -> io::Result<Self> {
        let (lifeline, far_end) = UnixStream::pair()?;
        let mut command = Command::new(own_program::path());
        command.arg0(own_program::NAME).args([COMMAND, "--", line]).current_dir(folder).env_clear().envs(env);
        Ok(Self { lifeline, holder: command.stdin(OwnedFd::from(far_end)).stdout(io::stderr()).spawn()? })
    }

    /// How the line ended, and where its servers listen. Only a signal that comes from now on cuts the wait short.
    pub fn wait(&self) -> io::Result<(Exit, Endpoints)> {
        while signals::next().is_some() {}
        loop {
            let mut watched = vec![PollFd::new(&self.lifeline, PollFlags::IN)];
            watched.extend(signals::alarm().map(|alarm| PollFd::new(alarm, PollFlags::IN)));
            let _ = rustix::event::poll(&mut watched, None);
            if !watched[0].revents().is_empty() {
                let answer =
                    BufReader::new(&self.lifeline).lines().next().ok_or(io::ErrorKind::Interrupted)?;
                return Ok(serde_json::from_str(&answer?)?);
            }
            if matches!(signals::next(), Some(SignalNotice::End { .. })) {
                return Err(io::ErrorKind::Interrupted.into());
            }
        }
    }
}

impl Drop for HeldLine {
    fn drop(&mut self) {
        let _ = self.lifeline.shutdown(std::net::Shutdown::Both);
        let _ = self.holder.wait();
    }
}

/// The holder's process. It must listen for signals, so that Ctrl-C leaves it to do its work.
pub fn hold(line: &str) -> io::Result<()> {
    let mut tether = Tether::new()?;
    if let Some(exit) = tether.run(Command::new("/bin/sh").args(["-c", line]))? {
        let servers = if exit.is_success() { settled_servers(&mut tether) } else { Endpoints::default() };
        let lifeline = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let _ = writeln!(&lifeline, "{}", serde_json::to_string(&(exit, servers))?);
        // A line that stops a server may wait for its process to be gone.
        while tether.wait(None) {
            while next_child_event().is_some() {}
        }
    }
    tether.end_all();
    Ok(())
}

fn settled_servers(tether: &mut Tether) -> Endpoints {
    let _ = Deadline::after(SETTLE).poll(|| {
        let left = tether.descendants.list();

        let listens = |top: &Process| {
            let tree = process::with_descendants(&left, [top.pid].into());
            let tree = Vec::from_iter(left.iter().filter(|it| tree.contains(&it.pid)).cloned());
            listening::endpoints_of(&tree, listening::Protocols::TcpAndUdp) != Endpoints::default()
        };
        let mut tops = left.iter().filter(|it| left.iter().all(|other| other.pid != it.parent));
        Ok((left.iter().all(|it| !it.is_busy) && tops.all(listens)).then_some(()))
    });
    listening::endpoints_of(&tether.descendants.list(), listening::Protocols::TcpAndUdp)
}
