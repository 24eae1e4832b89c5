//! Lists, signals and ends processes, in the same way on every system.
//!
//! `system` is this host's implementation, `linux.rs` or `macos.rs`. A [`Process`] is a snapshot: the process may have
//! ended by the time that it is used, and so no function here takes a missing process for an error.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

pub use self::system::{
    all_processes, arguments, exact_arguments, hidden_session_leaders, path_of_descriptor, read,
    written_by_readers_of,
};
pub use super::descendants::Descendants;
#[cfg(target_os = "linux")]
pub use super::descendants::adopt_orphans;
pub use super::descendants::has_subreapers;
use super::inheritance::reap_children;
#[cfg(target_os = "linux")]
pub(super) use super::linux as system;
#[cfg(not(target_os = "linux"))]
pub(super) use super::macos as system;
use crate::base::host::Environment;
use crate::model::CommandLine;

/// How long to wait for a killed process to end. One that waits for a disk does not end at once.
pub const KILL_LIMIT: Duration = Duration::from_secs(10);

/// A process at the moment when it was read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// The start time, in the system's own unit. It tells this process from an earlier one with the same `pid`.
    pub started: u64,
    /// The kernel's short name for the process, which `ps` calls `comm`.
    pub name: String,
    pub has_terminal: bool,
    /// Whether the process runs, or waits for a disk or a processor.
    pub is_busy: bool,
    pub is_zombie: bool,
}

impl Process {
    pub fn command_line(&self) -> CommandLine {
        CommandLine { name: self.name.clone(), words: arguments(self.pid) }
    }
}

/// The variables that the process started with.
pub fn environment(pid: i32) -> Environment {
    let mut variables = Environment::new();
    for entry in system::environment_entries(pid) {
        let mut parts = entry.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        let name = parts.next().unwrap_or_default();
        let value = parts.next().unwrap_or_default();
        variables.insert(name.to_owned(), value.to_owned());
    }
    variables
}

pub fn own_pid() -> i32 {
    std::process::id() as i32
}

/// Sends a signal, and ignores a failure, since the process may have gone already.
pub fn send(pid: i32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid) {
        let _ = rustix::process::kill_process(pid, signal);
    }
}

/// This process's terminal, if it is in the foreground there.
pub fn foreground_terminal() -> Option<std::fs::File> {
    let terminal = std::fs::File::options().read(true).write(true).open("/dev/tty").ok()?;
    (rustix::termios::tcgetpgrp(&terminal) == Ok(rustix::process::getpgrp())).then_some(terminal)
}

/// Makes a process group the terminal's foreground, also when the caller is in the background.
pub fn give_terminal(terminal: impl std::os::fd::AsFd, group: Pid) -> std::io::Result<()> {
    use nix::sys::signal::Signal::SIGTTOU;
    use nix::sys::signal::{SigSet, SigmaskHow};
    // Unless SIGTTOU is blocked, it stops a background process that makes this call.
    let mask = SigSet::from(SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let given = rustix::termios::tcsetpgrp(terminal, group);
    mask.thread_set_mask()?;
    Ok(given?)
}

/// Adds to the ids in `found` those of all their descendants.
pub fn with_descendants(all: &[Process], mut found: HashSet<i32>) -> HashSet<i32> {
    loop {
        let before = found.len();
        for process in all {
            if found.contains(&process.parent) {
                found.insert(process.pid);
            }
        }
        if found.len() == before {
            return found;
        }
    }
}

/// Whether a process has ended. A zombie counts, since the worker that must reap it may be waiting for the caller.
pub fn has_ended(pid: Pid) -> bool {
    if let Some(process) = read(pid.as_raw_nonzero().get()) {
        return process.is_zombie;
    }
    rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)
}

/// Kills all descendants, and returns whether they have gone within [`KILL_LIMIT`].
pub fn kill_all(descendants: &mut Descendants) -> bool {
    let began = Instant::now();
    // One round is not enough, since a process may fork between the listing and the signal.
    loop {
        reap_children();
        if !descendants.any() || began.elapsed() > KILL_LIMIT {
            return !descendants.any();
        }
        for process in descendants.list() {
            send(process.pid, Signal::KILL);
        }
        std::thread::sleep(Duration::from_micros(500));
    }
}

/// Whether any visible process was started under this name.
pub fn is_running(program: &str) -> bool {
    all_processes().iter().any(|process| {
        process.name == program
            || arguments(process.pid).first().is_some_and(|first| Path::new(first).ends_with(program))
    })
}
