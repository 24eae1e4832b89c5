//! The calls by which a test learns of a path: which are stopped while inputs are recorded, and how they are read.

use libc::*;

use super::StoppedCall;
use super::calls::{self, HERE, OpenHow, StopCondition};
use super::tracee::{Tracee, Unreadable};
use crate::model::Lookup;

/// A path as a call spells it.
#[derive(Clone)]
pub struct NamedPath {
    /// The descriptor that a relative name starts from. An empty name means the descriptor's own file.
    pub folder: i32,
    pub name: Vec<u8>,
    pub how: Lookup,
    /// Whether the call runs the file as a program.
    pub is_run: bool,
}

/// The calls that look at a path without opening it.
pub fn observed() -> Vec<(c_long, StopCondition)> {
    #[rustfmt::skip]
    let always = [
        SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_chdir, SYS_getdents64, SYS_execve, SYS_execveat,
        SYS_statfs, SYS_inotify_add_watch, SYS_getxattr, SYS_lgetxattr, SYS_listxattr, SYS_llistxattr,
        // Most of these calls ask only about a descriptor, but a filter cannot see whether the name is empty.
        SYS_newfstatat, SYS_statx,
    ];
    #[allow(unused_mut)]
    let mut calls = Vec::from(always.map(|number| (number, StopCondition::Always)));
    #[cfg(target_arch = "x86_64")]
    calls.extend(
        [SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_getdents]
            .map(|number| (number, StopCondition::Always)),
    );
    calls
}

/// Whether the call only looks at a path, so that no guard needs to decide on it.
#[allow(non_upper_case_globals)]
pub fn only_looks(call: &StoppedCall, guards_reads: bool) -> bool {
    match calls::to_newer_form(call.number, call.args) {
        (SYS_openat, [_, _, flags, ..]) => !guards_reads && flags as u32 & calls::WRITING == 0,
        (SYS_openat2, _) => false,
        (number, args) => path_arguments(number, args).is_some(),
    }
}

#[allow(non_upper_case_globals)]
pub fn decode(call: &StoppedCall, tracee: Tracee) -> Result<NamedPath, Unreadable> {
    let (number, mut args) = calls::to_newer_form(call.number, call.args);
    let mut has_own_root = false;
    if number == SYS_openat2 {
        let how = OpenHow::read(tracee, args[2])?;
        args[2] = how.flags;
        has_own_root = how.has_own_root;
    }
    let (folder, name, how) = path_arguments(number, args).ok_or(Unreadable::NothingToJudge)?;
    let mut name = if name == 0 { Vec::new() } else { tracee.text(name)? };
    if has_own_root {
        name.splice(..0, *b"./");
    }
    Ok(NamedPath { folder: folder as i32, name, how, is_run: matches!(number, SYS_execve | SYS_execveat) })
}

/// The folder, the address of the name, and the kind of look-up. `None` is for a call that learns nothing of a path.
#[allow(non_upper_case_globals)]
fn path_arguments(number: c_long, [a, b, c, d, ..]: [u64; 6]) -> Option<(u64, u64, Lookup)> {
    const REPLACING: i32 = O_CREAT | O_TRUNC;
    let probe =
        |flags: u64| if flags as i32 & AT_SYMLINK_NOFOLLOW == 0 { Lookup::Probe } else { Lookup::Entry };
    Some(match number {
        SYS_openat | SYS_openat2 => match c as i32 {
            flags if flags & REPLACING == REPLACING => return None,
            flags if flags & O_NOFOLLOW != 0 => (a, b, Lookup::Entry),
            flags if flags & O_PATH != 0 => (a, b, Lookup::Probe),
            _ => (a, b, Lookup::Read),
        },
        SYS_execve => (HERE, a, Lookup::Read),
        SYS_execveat => (a, b, Lookup::Read),
        SYS_newfstatat | SYS_faccessat2 => (a, b, probe(d)),
        SYS_statx => (a, b, probe(c)),
        SYS_faccessat => (a, b, Lookup::Probe),
        SYS_readlinkat => (a, b, Lookup::Entry),
        SYS_chdir => (HERE, a, Lookup::Read),
        SYS_getdents64 => (a, 0, Lookup::List),
        SYS_statfs | SYS_getxattr | SYS_listxattr => (HERE, a, Lookup::Probe),
        SYS_lgetxattr | SYS_llistxattr => (HERE, a, Lookup::Entry),
        SYS_inotify_add_watch => (HERE, b, Lookup::Probe),
        #[cfg(target_arch = "x86_64")]
        SYS_stat | SYS_access => (HERE, a, Lookup::Probe),
        #[cfg(target_arch = "x86_64")]
        SYS_lstat | SYS_readlink => (HERE, a, Lookup::Entry),
        #[cfg(target_arch = "x86_64")]
        SYS_getdents => (a, 0, Lookup::List),
        _ => return None,
    })
}
