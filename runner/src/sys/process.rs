//! Finds, describes and ends the processes that a test started.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use rustix::process::{Pid, Signal};

#[cfg(target_os = "linux")]
pub use super::linux::Descendants;
#[cfg(target_os = "linux")]
pub use super::linux::arguments;
#[cfg(target_os = "linux")]
pub use super::linux::environment_names;
#[cfg(target_os = "linux")]
pub use super::linux::everyone;
#[cfg(target_os = "linux")]
pub use super::linux::read;
#[cfg(not(target_os = "linux"))]
pub use super::macos::Descendants;
#[cfg(not(target_os = "linux"))]
pub use super::macos::arguments;
#[cfg(not(target_os = "linux"))]
pub use super::macos::environment_names;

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

/// Spells commands for reports, without the values of the caller's variables.
#[derive(Debug, Clone, Default)]
pub struct Describer {
    /// Names and values, the longest value first.
    secrets: Vec<(String, String)>,
}

impl Describer {
    const LONGEST: usize = 72;
    /// A shorter value, such as `1`, would be found everywhere and tells nothing.
    const SHORTEST_SECRET: usize = 4;

    pub fn new<'a>(passed: impl IntoIterator<Item = (&'a OsString, &'a OsString)>) -> Self {
        let text = |word: &OsString| word.to_string_lossy().into_owned();
        let mut secrets: Vec<_> = passed.into_iter().map(|(name, value)| (text(name), text(value))).collect();
        secrets.retain(|(_, value)| value.len() >= Self::SHORTEST_SECRET);
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        Self { secrets }
    }

    /// The process's command in backticks, or else its short name.
    pub fn process(&self, pid: i32, name: &str) -> String {
        self.command(&arguments(pid), name)
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets
            .iter()
            .fold(text.to_owned(), |text, (name, value)| text.replace(value, &format!("${name}")))
    }

    fn command(&self, words: &[OsString], name: &str) -> String {
        let Some((program, rest)) = words.split_first() else { return format!("`{name}`") };
        let program = Path::new(program).file_name().unwrap_or(program);
        let words = [program].into_iter().chain(rest.iter().map(OsString::as_os_str)).map(|word| {
            let word = self.redact(&word.to_string_lossy());
            let is_variable =
                |name: &str| name.bytes().all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
            match word.split_once('=') {
                Some((name, _)) if is_variable(name) => format!("{name}=…"),
                _ => word,
            }
        });
        let line = words.collect::<Vec<_>>().join(" ").split_whitespace().collect::<Vec<_>>().join(" ");
        match line.char_indices().nth(Self::LONGEST) {
            Some((cut, _)) => format!("`{}…`", &line[..cut]),
            None => format!("`{line}`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_show_no_values() {
        let (name, value) = (OsString::from("TOKEN"), OsString::from("hunter2"));
        let words = ["/usr/bin/env", "FM_X=private", "curl", "-H", "Key:\nhunter2"].map(OsString::from);
        assert_eq!(
            Describer::new([(&name, &value)]).command(&words, "env"),
            "`env FM_X=… curl -H Key: $TOKEN`"
        );
    }
}
