//! Finds and ends the processes that a test started.

use super::inheritance::next_child_event;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

pub use self::system::{arguments, everyone, read, written_by_readers_of};
pub use super::descendants::Descendants;
#[cfg(target_os = "linux")]
pub use super::descendants::adopt_orphans;
pub use super::descendants::has_subreapers;
#[cfg(target_os = "linux")]
pub(super) use super::linux as system;
#[cfg(not(target_os = "linux"))]
pub(super) use super::macos as system;
use crate::base::host::Environment;
use crate::model::CommandLine;

/// How long a killed process may take to go, as one that waits for a disk cannot.
pub const KILL_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// With `pid`, tells this process from an earlier one.
    pub started: u64,
    /// The kernel's short name for it.
    pub name: String,
    pub has_terminal: bool,
    /// Running, or waiting for a disk or a processor.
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
    let variable = |entry: &OsStr| {
        let mut parts = entry.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        (parts.next().unwrap_or_default().to_owned(), parts.next().unwrap_or_default().to_owned())
    };
    system::environment_entries(pid).iter().map(|entry| variable(entry)).collect()
}

pub fn own_pid() -> i32 {
    std::process::id() as i32
}

/// A process that has gone already is no error.
pub fn send(pid: i32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid) {
        let _ = rustix::process::kill_process(pid, signal);
    }
}

/// This process's terminal, if it is in the foreground there.
pub fn terminal_in_hand() -> Option<std::fs::File> {
    let terminal = std::fs::File::options().read(true).write(true).open("/dev/tty").ok()?;
    (rustix::termios::tcgetpgrp(&terminal) == Ok(rustix::process::getpgrp())).then_some(terminal)
}

/// Makes a process group the terminal's foreground, also when the caller is in the background.
pub fn give_terminal(terminal: impl std::os::fd::AsFd, group: Pid) -> std::io::Result<()> {
    use nix::sys::signal::Signal::SIGTTOU;
    use nix::sys::signal::{SigSet, SigmaskHow};
    let mask = SigSet::from(SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let given = rustix::termios::tcsetpgrp(terminal, group);
    mask.thread_set_mask()?;
    Ok(given?)
}

/// These processes and all that descend from them.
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

/// A zombie has ended too: its parent, a worker, may be waiting for the caller first.
pub fn has_ended(pid: Pid) -> bool {
    if let Some(process) = read(pid.as_raw_nonzero().get()) {
        return process.is_zombie;
    }
    rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)
}

/// Returns whether all have gone. A process may fork while it is being listed, hence the rounds.
pub fn kill_all(descendants: &mut Descendants) -> bool {
    let began = Instant::now();
    loop {
        while next_child_event().is_some() {}
        if !descendants.any() || began.elapsed() > KILL_LIMIT {
            return !descendants.any();
        }
        descendants.list().iter().for_each(|process| send(process.pid, Signal::KILL));
        std::thread::sleep(Duration::from_micros(500));
    }
}

/// Whether any process in sight was started under this name.
pub fn is_running(program: &str) -> bool {
    everyone().iter().any(|process| {
        process.name == program
            || arguments(process.pid).first().is_some_and(|first| Path::new(first).ends_with(program))
    })
}
