//! Processes as `/proc` shows them.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use procfs_core::FromRead;
use procfs_core::process::Stat;
use rustix::process::{WaitId, WaitIdOptions};

use super::process::Process;
use crate::model::FileIdentity;

pub(super) fn become_subreaper() -> bool {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).is_ok()
}

/// Whether the host supports subreapers. The test sets the flag to the value that it has, and so changes nothing.
pub(super) fn has_subreapers() -> bool {
    rustix::process::child_subreaper().and_then(rustix::process::set_child_subreaper).is_ok()
}

/// Whether this process, or only the calling thread, has a child. A child that has ended counts, and is not reaped.
pub(super) fn has_child(of_this_thread: bool) -> bool {
    let own_thread = if of_this_thread { libc::__WNOTHREAD as u32 } else { 0 };
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    // The call fails only if there is no child to wait for.
    rustix::process::waitid(WaitId::All, options | WaitIdOptions::from_bits_retain(own_thread)).is_ok()
}

/// Every process that `/proc` shows.
pub fn all_processes() -> Vec<Process> {
    let Ok(entries) = Path::new("/proc").read_dir() else { return Vec::new() };
    let mut processes = Vec::new();
    for entry in entries.flatten() {
        if let Some(name) = entry.file_name().to_str()
            && let Ok(pid) = name.parse()
            && let Some(process) = read(pid)
        {
            processes.push(process);
        }
    }
    processes
}

/// The process, or the thread, with this id. `None` if it has gone.
pub fn read(pid: i32) -> Option<Process> {
    let mut file = File::open(format!("/proc/{pid}/stat")).ok()?;
    // The kernel hands over the whole line in one read.
    let mut bytes = [0; 1024];
    let length = file.read(&mut bytes).ok()?;
    parse(&bytes[..length])
}

fn parse(line: &[u8]) -> Option<Process> {
    let stat = Stat::from_read(line).ok()?;
    Some(Process {
        pid: stat.pid,
        parent: stat.ppid,
        group: stat.pgrp,
        session: stat.session,
        started: stat.starttime,
        name: stat.comm,
        has_terminal: stat.tty_nr != 0,
        is_busy: matches!(stat.state, 'R' | 'D'),
        // A process whose first thread has ended looks like a zombie while its others run.
        is_zombie: matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1,
    })
}

/// There are none, as Linux lists the processes of all users.
pub fn hidden_session_leaders(_parent: i32) -> Vec<i32> {
    Vec::new()
}

pub fn path_of_descriptor(descriptor: BorrowedFd) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/self/fd/{}", descriptor.as_raw_fd())).ok()
}

/// The command line of a process, with the program's name first. It is empty if the process cannot be read.
pub fn arguments(pid: i32) -> Vec<OsString> {
    words(pid, "cmdline")
}

/// With the empty ones too. A process that has renamed itself may have very many of those.
pub fn exact_arguments(pid: i32) -> Vec<OsString> {
    let bytes = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let words = bytes.split_inclusive(|byte| *byte == 0);
    words.map(|word| OsStr::from_bytes(word.strip_suffix(b"\0").unwrap_or(word)).to_owned()).collect()
}

/// The `NAME=value` entries that the process started with.
pub(super) fn environment_entries(pid: i32) -> Vec<OsString> {
    words(pid, "environ")
}

/// Reads a file of `/proc/PID` in which each word ends in a zero byte.
fn words(pid: i32, file: &str) -> Vec<OsString> {
    let bytes = std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let words = bytes.split(|byte| *byte == 0).filter(|word| !word.is_empty());
    words.map(|word| OsStr::from_bytes(word).to_owned()).collect()
}

/// The files and pipes that are open for writing in the processes that have this pipe for their input.
pub fn written_by_readers_of(pipe: &Metadata) -> Vec<Metadata> {
    let mut written = Vec::new();
    for process in all_processes() {
        let descriptors = PathBuf::from(format!("/proc/{}/fd", process.pid));
        let Ok(input) = descriptors.join("0").metadata() else { continue };
        if FileIdentity::from(&input) != FileIdentity::from(pipe) {
            continue;
        }
        let Ok(links) = descriptors.read_dir() else { continue };
        for link in links.flatten() {
            // The link's own mode tells how its descriptor was opened.
            let is_for_writing = link.metadata().is_ok_and(|link| !link.permissions().readonly());
            if is_for_writing && let Ok(target) = link.path().metadata() {
                written.push(target);
            }
        }
    }
    written
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_fields() {
        let stat = "7 (a) Z 1 (b) S 2 3 4 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 99".to_owned() + &" 0".repeat(30);
        let process = parse(stat.as_bytes()).unwrap();
        assert_eq!(
            (&*process.name, process.parent, process.session, process.started),
            ("a) Z 1 (b", 2, 4, 99)
        );
        assert!(!process.is_zombie && !process.has_terminal);
    }
}
