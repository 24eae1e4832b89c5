//! Processes as `/proc` shows them.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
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

/// Sets what is set already, and so changes nothing.
pub(super) fn has_subreapers() -> bool {
    rustix::process::child_subreaper().and_then(rustix::process::set_child_subreaper).is_ok()
}

pub(super) fn has_child(of_this_thread: bool) -> bool {
    let own_thread = if of_this_thread { libc::__WNOTHREAD as u32 } else { 0 };
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    rustix::process::waitid(WaitId::All, options | WaitIdOptions::from_bits_retain(own_thread)).is_ok()
}

pub fn everyone() -> Vec<Process> {
    let entries = Path::new("/proc").read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// Also takes the id of a thread.
pub fn read(pid: i32) -> Option<Process> {
    let mut bytes = [0; 1024];
    let length = std::io::Read::read(&mut std::fs::File::open(format!("/proc/{pid}/stat")).ok()?, &mut bytes);
    parse(&bytes[..length.ok()?])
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

pub fn arguments(pid: i32) -> Vec<OsString> {
    words(pid, "cmdline")
}

/// The `NAME=value` entries that the process started with.
pub(super) fn environment_entries(pid: i32) -> Vec<OsString> {
    words(pid, "environ")
}

fn words(pid: i32, file: &str) -> Vec<OsString> {
    let bytes = std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let words = bytes.split(|byte| *byte == 0).filter(|word| !word.is_empty());
    words.map(|word| OsStr::from_bytes(word).to_owned()).collect()
}

/// The files and pipes that are open for writing in the processes that have this pipe for their input.
pub fn written_by_readers_of(pipe: &Metadata) -> Vec<Metadata> {
    let folders = everyone().into_iter().map(|process| PathBuf::from(format!("/proc/{}/fd", process.pid)));
    let is_the_pipe = |input: Metadata| FileIdentity::from(&input) == FileIdentity::from(pipe);
    let readers = folders.filter(|folder| folder.join("0").metadata().is_ok_and(is_the_pipe));
    let descriptors = readers.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    // The link's own mode tells how its descriptor was opened.
    let writing = descriptors.filter(|link| link.metadata().is_ok_and(|link| !link.permissions().readonly()));
    writing.filter_map(|link| link.path().metadata().ok()).collect()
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
