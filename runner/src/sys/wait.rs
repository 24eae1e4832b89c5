//! Waiting with a time limit: for a condition, and for a short-lived program.

use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::group_tether::GroupTether;

const MAX_ANSWER_BYTES: usize = 64 << 20;

/// A moment by which something must be done. Several waits can share one.
#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    end: Instant,
    /// The whole time that was allowed, for the error message.
    limit: Duration,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self { end: Instant::now() + limit, limit }
    }

    /// Repeats `attempt`, with growing pauses, until it gives a value or an error, or time is up.
    pub fn poll<T>(self, mut attempt: impl FnMut() -> io::Result<Option<T>>) -> io::Result<T> {
        let mut pause = Duration::from_micros(500);
        loop {
            if let Some(value) = attempt()? {
                return Ok(value);
            }
            std::thread::sleep(pause.min(self.left()?));
            pause = (pause * 3 / 2).min(Duration::from_millis(20));
        }
    }

    /// Waits until the condition holds, and fails if time is up first.
    pub fn wait_until(self, mut condition: impl FnMut() -> bool) -> io::Result<()> {
        self.poll(|| Ok(condition().then_some(())))
    }

    /// The time that is left, or a `TimedOut` error.
    pub fn left(self) -> io::Result<Duration> {
        self.end.checked_duration_since(Instant::now()).ok_or_else(|| {
            let limit = humantime::format_duration(self.limit);
            io::Error::new(ErrorKind::TimedOut, format!("no answer within {limit}"))
        })
    }
}

/// Appends what a non-blocking stream holds now, and says whether more may come.
pub fn drain(stream: &UnixStream, into: &mut Vec<u8>) -> io::Result<bool> {
    let room = MAX_ANSWER_BYTES.saturating_sub(into.len());
    match stream.take(room as u64).read_to_end(into) {
        Ok(_) if into.len() >= MAX_ANSWER_BYTES => Err(io::Error::other("the answer is longer than 64 MiB")),
        Ok(_) => Ok(false),
        Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(true),
        Err(cause) if cause.kind() == ErrorKind::ConnectionReset => Ok(false),
        Err(cause) => Err(cause),
    }
}

/// Runs a short-lived program, and returns its standard output and error together. If the program fails, the error
/// holds that text.
///
/// This waits for the process, and never for the end of its output, since a tmux client hands its output to the server.
pub fn output(mut command: Command, deadline: Deadline) -> io::Result<String> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let theirs = OwnedFd::from(theirs);
    // The program gets a group of its own, since a client that Ctrl-C ends would make its server look changed.
    let tether = GroupTether::new()?;
    let mut child =
        command.stdin(Stdio::null()).stderr(theirs.try_clone()?).stdout(theirs).process_group(0).spawn()?;
    tether.hold(child.id() as i32);
    let mut bytes = Vec::new();
    let ended = deadline.poll(|| {
        let status = child.try_wait()?;
        drain(&ours, &mut bytes)?;
        Ok(status)
    });
    let status = ended.inspect_err(|_| {
        let _ = child.kill();
        let _ = child.wait();
    })?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    if status.success() { Ok(text) } else { Err(io::Error::other(format!("{} ({status})", text.trim()))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, limit: Duration) -> io::Result<String> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        output(command, Deadline::after(limit))
    }

    #[test]
    fn a_client_is_done_when_it_exits_though_its_output_stays_open() {
        let holder = shell("sleep 600 & echo $!", Duration::from_secs(60)).unwrap();
        let holder = rustix::process::Pid::from_raw(holder.trim().parse().unwrap()).unwrap();
        rustix::process::kill_process(holder, rustix::process::Signal::KILL).unwrap();
    }

    #[test]
    fn a_client_that_hangs_or_fails_is_an_error() {
        let hung = shell("exec sleep 600", Duration::from_millis(10)).unwrap_err();
        assert_eq!(hung.kind(), ErrorKind::TimedOut);
        let failed = shell("echo why >&2; exit 3", Duration::from_secs(60)).unwrap_err();
        assert_eq!(failed.to_string(), "why (exit status: 3)");
    }
}
