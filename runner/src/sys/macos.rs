//! Processes as macOS shows them. This file offers the same functions as `linux.rs`.
//!
//! Nothing is cached, since a process's name changes when it runs another program. Arguments are slow to read, and
//! so are only read on request.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::process::Process;

/// Always fails, as macOS has no subreapers.
pub(super) fn become_subreaper() -> bool {
    false
}

pub(super) fn has_subreapers() -> bool {
    false
}

pub(super) fn has_child(_of_this_thread: bool) -> bool {
    unreachable!("only a subreaper asks")
}

/// The processes of the calling user. The system tells little of those of other users.
pub fn all_processes() -> Vec<Process> {
    // SAFETY: the call writes no more than `size` bytes.
    let pids = list_pids(|buffer, size| unsafe { libc::proc_listallpids(buffer, size) });
    pids.into_iter().filter_map(read).collect()
}

/// The children of a process that lead a session, and that [`all_processes`] leaves out as another user's.
pub fn hidden_session_leaders(parent: i32) -> Vec<i32> {
    // SAFETY: the call writes no more than `size` bytes.
    let mut children = list_pids(|buffer, size| unsafe { libc::proc_listchildpids(parent, buffer, size) });
    children.retain(|child| read(*child).is_none() && session_of(*child) == *child);
    children
}

/// `list` gets a buffer and its size in bytes, and returns how many ids it has written there.
fn list_pids(list: impl FnOnce(*mut libc::c_void, i32) -> i32) -> Vec<i32> {
    // This has room for more processes than the system allows.
    let mut pids = vec![0_i32; 1 << 16];
    let count = list(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32);
    pids.truncate(count.max(0) as usize);
    pids
}

/// A process that has begun to exit gives -1.
fn session_of(pid: i32) -> i32 {
    // SAFETY: the call only takes a number.
    unsafe { libc::getsid(pid) }
}

pub fn read(pid: i32) -> Option<Process> {
    const NO_DEVICE: u32 = u32::MAX;
    const WITH_ZOMBIES: u64 = 1;
    /// `PROC_FLAG_INEXIT`, which the `libc` crate lacks.
    const IN_EXIT: u32 = 4;
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: all zeros are valid for this plain structure, and the call writes no more than its size.
    let (found, written) = unsafe {
        let mut found: libc::proc_bsdinfo = std::mem::zeroed();
        let written =
            libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, WITH_ZOMBIES, (&raw mut found).cast(), size);
        (found, written)
    };
    let name = Vec::from_iter(found.pbi_comm.iter().map(|byte| *byte as u8).take_while(|byte| *byte != 0));
    let is_zombie = found.pbi_status == libc::SZOMB;
    // A process on its way out runs no code and heeds no signal, but may wait long for its terminal to be read.
    let is_exiting = found.pbi_flags & IN_EXIT != 0 && !is_zombie;
    (written == size && !is_exiting).then(|| Process {
        pid,
        parent: found.pbi_ppid as i32,
        group: found.pbi_pgid as i32,
        session: session_of(pid),
        started: found.pbi_start_tvsec * 1_000_000 + found.pbi_start_tvusec,
        name: String::from_utf8_lossy(&name).into_owned(),
        has_terminal: found.e_tdev != NO_DEVICE,
        is_busy: false,
        is_zombie,
    })
}

pub fn arguments(pid: i32) -> Vec<OsString> {
    start_up_words(pid).unwrap_or_default().0
}

pub use self::arguments as exact_arguments;

/// The `NAME=value` entries that the process started with. The system withholds those of Apple's own programs.
pub(super) fn environment_entries(pid: i32) -> Vec<OsString> {
    start_up_words(pid).unwrap_or_default().1
}

/// The arguments of a process, and its variables.
///
/// The system gives the count of arguments, the program's path, padding, the arguments and then the variables.
fn start_up_words(pid: i32) -> Option<(Vec<OsString>, Vec<OsString>)> {
    const MAX_BYTES: usize = 1 << 20;
    let (mut name, mut bytes) = ([libc::CTL_KERN, libc::KERN_PROCARGS2, pid], vec![0_u8; MAX_BYTES]);
    let (mut length, nothing) = (bytes.len(), std::ptr::null_mut());
    // SAFETY: the name has three parts, and the call writes no more than `length` bytes.
    let failed =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, bytes.as_mut_ptr().cast(), &mut length, nothing, 0) };
    let (count, rest) = bytes.get(..if failed == 0 { length } else { 0 })?.split_first_chunk()?;
    let words = rest.split(|byte| *byte == 0).skip(1).skip_while(|word| word.is_empty());
    let mut words = words.map(|word| OsStr::from_bytes(word).to_owned());
    let arguments = words.by_ref().take(u32::from_ne_bytes(*count) as usize).collect();
    Some((arguments, words.take_while(|word| !word.is_empty()).collect()))
}

pub fn path_of_descriptor(descriptor: std::os::fd::BorrowedFd) -> Option<std::path::PathBuf> {
    Some(OsStr::from_bytes(rustix::fs::getpath(descriptor).ok()?.as_bytes()).into())
}

/// The files that a `tee` of this process group names. That is a guess, as other processes' descriptors are hidden.
pub fn written_by_readers_of(_pipe: &std::fs::Metadata) -> Vec<std::fs::Metadata> {
    let group = rustix::process::getpgrp().as_raw_nonzero().get();
    let tees = all_processes().into_iter().filter(|process| process.group == group && process.name == "tee");
    let words = tees.flat_map(|tee| arguments(tee.pid).into_iter().skip(1));
    words.filter_map(|word| std::fs::metadata(word).ok()).collect()
}

/// The user's own temporary and cache folders. Apple's `mktemp` and compilers use these, whatever TMPDIR says.
pub fn temp_folders_of_user() -> Vec<std::path::PathBuf> {
    let ask = |name| {
        let mut bytes = [0_u8; libc::PATH_MAX as usize];
        // SAFETY: the call writes no more than this many bytes.
        unsafe { libc::confstr(name, bytes.as_mut_ptr().cast(), bytes.len()) };
        Some(OsStr::from_bytes(bytes.split(|byte| *byte == 0).next().filter(|path| !path.is_empty())?).into())
    };
    [libc::_CS_DARWIN_USER_TEMP_DIR, libc::_CS_DARWIN_USER_CACHE_DIR].into_iter().filter_map(ask).collect()
}
