//! Runs a shell line with the caller's rights, and keeps the servers that it starts for as long as the runner wants.
//!
//! Two processes take part. The runner has a [`HeldLine`], which starts tripline again as the "holder". The holder runs
//! [`hold`]: it runs the line, and sends back one line of JSON with the exit status and where the servers listen. When
//! the lifeline between the two closes, the holder ends the servers.

use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use super::inheritance::reap_children;
use super::output_relay::OutputRelay;
use super::process::{self, Process};
use super::signals::{self, SignalNotice};
use super::tether::Tether;
use super::wait::Deadline;
use super::{listening, own_program};
use crate::base::host::Environment;
use crate::model::{Endpoints, Exit};

/// The first argument that makes tripline a holder.
pub const COMMAND: &str = "__hold";
/// How long a server that was sent to the background gets to start listening.
const SETTLE_LIMIT: Duration = Duration::from_secs(5);

/// The runner's handle on a holder. Dropping it ends what the line has left running.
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
        let holder = command.stdin(OwnedFd::from(far_end)).stdout(io::stderr()).spawn()?;
        Ok(Self { lifeline, holder })
    }

    /// How the line ended, and where its servers listen. Only a signal that comes from now on cuts the wait short.
    pub fn wait(&self) -> io::Result<(Exit, Endpoints)> {
        // Earlier signals are dropped, so that a line which cleans up still runs after Ctrl-C.
        while signals::next().is_some() {}
        loop {
            let mut watched = vec![PollFd::new(&self.lifeline, PollFlags::IN)];
            if let Some(alarm) = signals::alarm() {
                watched.push(PollFd::new(alarm, PollFlags::IN));
            }
            let _ = rustix::event::poll(&mut watched, None);
            let lifeline_is_readable = !watched[0].revents().is_empty();
            if lifeline_is_readable {
                // A holder that was interrupted hangs up without an answer.
                let Some(answer) = BufReader::new(&self.lifeline).lines().next() else {
                    return Err(io::ErrorKind::Interrupted.into());
                };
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

/// The holder's main function. Call [`signals::listen`] first, or Ctrl-C would end the holder before it can clean up.
pub fn hold(line: &str) -> io::Result<()> {
    let mut tether = Tether::new()?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]);
    // A terminal sends no SIGPIPE, and programs show colours and progress only there.
    let relay = if io::stderr().is_terminal() { None } else { Some(OutputRelay::start()?) };
    if let Some(relay) = &relay {
        command.stdout(relay.input.try_clone()?).stderr(relay.input.try_clone()?);
    }
    if let Some(exit) = tether.run(&mut command)? {
        let servers = if exit.is_success() { settled_servers(&mut tether) } else { Endpoints::default() };
        if let Some(relay) = &relay {
            relay.flush();
        }
        let lifeline = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let _ = writeln!(&lifeline, "{}", serde_json::to_string(&(exit, servers))?);
        // Servers are reaped as they end, since a line that stops one may wait for its process to be gone.
        while tether.wait(None) {
            reap_children();
        }
    }
    tether.end_all();
    if let Some(relay) = &relay {
        relay.flush();
    }
    Ok(())
}

/// Gives the line's background processes time to start listening, and returns where they listen by then.
fn settled_servers(tether: &mut Tether) -> Endpoints {
    let settled = Deadline::after(SETTLE_LIMIT).wait_until(|| have_settled(&tether.descendants.list()));
    if settled.is_err() {
        tracing::debug!("a background process of the line is still busy, or listens nowhere");
    }
    listening::endpoints_of(&tether.descendants.list(), listening::Protocols::TcpAndUdp)
}

/// Whether all these processes are idle, and each tree of them listens somewhere.
fn have_settled(processes: &[Process]) -> bool {
    if processes.iter().any(|process| process.is_busy) {
        return false;
    }
    for process in processes {
        let is_root = processes.iter().all(|other| other.pid != process.parent);
        if is_root && !tree_listens(process, processes) {
            return false;
        }
    }
    true
}

fn tree_listens(root: &Process, all: &[Process]) -> bool {
    let pids = process::with_descendants(all, [root.pid].into());
    let tree: Vec<Process> = all.iter().filter(|process| pids.contains(&process.pid)).cloned().collect();
    listening::endpoints_of(&tree, listening::Protocols::TcpAndUdp) != Endpoints::default()
}
