//! The observed system calls: when the filter stops each, and how its arguments are read.

use std::net::{Ipv4Addr, SocketAddrV6};

use libc::*;
use rustix::fs::OFlags;

use super::StoppedCall;
use super::intent::{FileCall, Intent, Payload, Recipient, RenameMode, SocketAddress};
use super::tracee::{LastLink, Tracee, Unreadable};
use crate::model::Disturbance;

// These have the same number on every architecture, and are newer than some C libraries.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;

const SET_FILE_FLAGS: u32 = 0x4008_6602;
const SET_EXTENDED_FILE_FLAGS: u32 = 0x401c_5820;
const SET_SOCKET_OWNER: u32 = 0x8901;
const SET_SOCKET_GROUP: u32 = 0x8902;
const SET_OWNER_EXTENDED: u32 = 15;
const OWNER_IS_GROUP: i32 = 2;
const PIDFD_TO_GROUP: u64 = 4;
pub const WRITING: u32 = (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) as u32;

/// When the filter stops a call. The number is that of an argument.
#[derive(Clone, Copy)]
pub enum StopCondition {
    Always,
    HasBit(u32, u32),
    IsOneOf(u32, &'static [u32]),
    IsNotNull(u32),
    /// Unless these flags say that it only asks about a descriptor, as the C library does after each open.
    NamesAPath(u32),
}

/// How many calls are stopped, beyond those that can change something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scrutiny {
    Changes,
    Opens,
    Lookups,
}

pub fn observed(scrutiny: Scrutiny) -> Vec<(c_long, StopCondition)> {
    let reads_too = scrutiny != Scrutiny::Changes;
    let opens = |flags| if reads_too { StopCondition::Always } else { StopCondition::HasBit(flags, WRITING) };
    let ioctls = &[SET_FILE_FLAGS, SET_EXTENDED_FILE_FLAGS, SET_SOCKET_OWNER, SET_SOCKET_GROUP];
    let mut calls = vec![
        (SYS_openat, opens(2)),
        (SYS_fcntl, StopCondition::IsOneOf(1, &[F_SETOWN as u32, SET_OWNER_EXTENDED])),
        (SYS_ioctl, StopCondition::IsOneOf(1, ioctls)),
        (SYS_sendto, StopCondition::IsNotNull(4)),
        (SYS_ptrace, StopCondition::IsOneOf(0, &[ATTACH, SEIZE])),
        // Process 0 is the caller, which is how nearly all programs use these.
        (SYS_prlimit64, StopCondition::IsNotNull(0)),
        (SYS_sched_setaffinity, StopCondition::IsNotNull(0)),
        (SYS_sched_setscheduler, StopCondition::IsNotNull(0)),
        (SYS_sched_setparam, StopCondition::IsNotNull(0)),
        (SYS_sched_setattr, StopCondition::IsNotNull(0)),
    ];
    #[rustfmt::skip]
    let always = [
        SYS_openat2, SYS_truncate, SYS_mkdirat, SYS_mknodat, SYS_unlinkat, SYS_renameat2, SYS_linkat, SYS_symlinkat,
        SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_setxattr, SYS_lsetxattr,
        SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SETXATTRAT, REMOVEXATTRAT, FILE_SETATTR,
        SYS_connect, SYS_bind, SYS_listen, SYS_sendmsg, SYS_sendmmsg, SYS_kill, SYS_tkill, SYS_tgkill,
        SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_send_signal, SYS_io_uring_setup, RENAMEAT,
        SYS_setpriority, SYS_ioprio_set, SYS_process_vm_writev, SYS_mount, SYS_move_mount, SYS_chroot,
    ];
    calls.extend(always.map(|number| (number, StopCondition::Always)));
    #[cfg(target_arch = "x86_64")]
    {
        #[rustfmt::skip]
        let older = [
            SYS_creat, SYS_mkdir, SYS_mknod, SYS_rmdir, SYS_unlink, SYS_rename, SYS_link, SYS_symlink, SYS_chmod,
            SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
        ];
        calls.extend(older.map(|number| (number, StopCondition::Always)));
        calls.push((SYS_open, opens(1)));
    }
    if scrutiny == Scrutiny::Lookups {
        // Early, as the filter tries one after another.
        calls.splice(1..1, super::lookups::observed());
    }
    calls
}

const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const ATTACH: u32 = 16;
const SEIZE: u32 = 0x4206;

#[allow(non_upper_case_globals)]
pub fn decode(call: &StoppedCall, tracee: Tracee) -> Result<Intent, Unreadable> {
    let (number, [a, b, c, d, e, _]) = modern(call.number, call.args);
    let file = |folder: u64, name: u64, last: LastLink, change: FileCall| {
        Ok(Intent::File(tracee.path(folder as i32, name, last)?, change))
    };
    // With `AT_` flags, a call may name a link itself, or only a descriptor.
    let flagged = |folder: u64, name: u64, flags: u64, change: FileCall| {
        let last =
            if flags as i32 & AT_SYMLINK_NOFOLLOW == 0 { LastLink::Followed } else { LastLink::Itself };
        if name == 0 || (flags as i32 & AT_EMPTY_PATH != 0 && tracee.text(name)?.is_empty()) {
            return Ok(Intent::File(tracee.descriptor_path(folder as i32)?, change));
        }
        file(folder, name, last, change)
    };
    let by_descriptor = |change| flagged(a, 0, 0, change);
    let signal = |pid: u64, signal: u64| {
        Ok(Intent::Disturb(Recipient::Process(pid as i32), Disturbance::Signal(signal as i32)))
    };
    match number {
        SYS_openat => open(tracee, a, b, c),
        SYS_openat2 => {
            let how: [u8; 24] = tracee.bytes(c)?;
            let (flags, rules) = (word(&how, 0), word(&how, 16));
            if rules & RESOLVE_IN_ROOT == 0 {
                return open(tracee, a, b, flags);
            }
            let name = tracee.text(b)?;
            let inside = &name[name.iter().take_while(|byte| **byte == b'/').count()..];
            let change = FileCall::Open(OFlags::from_bits_retain(flags as u32));
            Ok(Intent::File(tracee.resolve(a as i32, inside, LastLink::Itself)?, change))
        }
        SYS_truncate => file(HERE, a, LastLink::Followed, FileCall::Truncate),
        SYS_mkdirat => file(a, b, LastLink::Itself, FileCall::MakeFolder),
        SYS_mknodat => file(a, b, LastLink::Itself, FileCall::MakeFile),
        SYS_symlinkat => file(b, c, LastLink::Itself, FileCall::MakeFile),
        SYS_unlinkat if c as i32 & AT_REMOVEDIR != 0 => file(a, b, LastLink::Itself, FileCall::RemoveFolder),
        SYS_unlinkat => file(a, b, LastLink::Itself, FileCall::RemoveFile),
        SYS_renameat2 => Ok(Intent::Rename {
            from: tracee.path(a as i32, b, LastLink::Itself)?,
            to: tracee.path(c as i32, d, LastLink::Itself)?,
            onto: match e as u32 {
                flags if flags & RENAME_EXCHANGE != 0 => RenameMode::Exchange,
                flags if flags & RENAME_NOREPLACE != 0 => RenameMode::Refuse,
                _ => RenameMode::Replace,
            },
        }),
        SYS_linkat => {
            let last = if e as i32 & AT_SYMLINK_FOLLOW == 0 { LastLink::Itself } else { LastLink::Followed };
            let to = tracee.path(c as i32, d, LastLink::Itself)?;
            Ok(Intent::Link { from: tracee.path(a as i32, b, last).ok(), to })
        }
        SYS_fchmod => by_descriptor(FileCall::Mode(b as u32)),
        SYS_fchmodat => file(a, b, LastLink::Followed, FileCall::Mode(c as u32)),
        FCHMODAT2 => flagged(a, b, d, FileCall::Mode(c as u32)),
        SYS_fchown => by_descriptor(FileCall::Owner(b as u32, c as u32)),
        SYS_fchownat => flagged(a, b, e, FileCall::Owner(c as u32, d as u32)),
        SYS_utimensat => flagged(a, b, d, FileCall::Times),
        SYS_setxattr | SYS_removexattr => file(HERE, a, LastLink::Followed, FileCall::Attributes),
        SYS_lsetxattr | SYS_lremovexattr => file(HERE, a, LastLink::Itself, FileCall::Attributes),
        SYS_fsetxattr | SYS_fremovexattr => by_descriptor(FileCall::Attributes),
        SETXATTRAT | REMOVEXATTRAT => flagged(a, b, c, FileCall::Attributes),
        FILE_SETATTR => flagged(a, b, e, FileCall::Attributes),
        SYS_ioctl if matches!(b as u32, SET_FILE_FLAGS | SET_EXTENDED_FILE_FLAGS) => {
            by_descriptor(FileCall::Attributes)
        }

        SYS_connect => Ok(Intent::Connect(a as i32, address(tracee, b, c, LastLink::Followed)?)),
        SYS_sendto => {
            let to = vec![address(tracee, e, call.args[5], LastLink::Followed)?];
            Ok(Intent::Send { socket: a as i32, to, first: Payload::Bytes { at: b, length: c } })
        }
        SYS_sendmsg => messages(tracee, a, b, 1),
        SYS_sendmmsg => messages(tracee, a, b, u64::from(c as u32).min(UIO_MAXIOV as u64)),
        SYS_bind => Ok(Intent::Bind(a as i32, address(tracee, b, c, LastLink::Itself)?)),
        SYS_listen => Ok(Intent::Listen(a as i32)),

        SYS_kill => Ok(match a as i32 {
            -1 => Intent::Disturb(Recipient::Everyone, Disturbance::Signal(b as i32)),
            id => addressed(id, Disturbance::Signal(b as i32)),
        }),
        SYS_tkill | SYS_rt_sigqueueinfo => signal(a, b),
        SYS_tgkill | SYS_rt_tgsigqueueinfo => signal(a, c),
        SYS_pidfd_send_signal => {
            let pid = tracee.process_behind(a as i32)?;
            let target =
                if d & PIDFD_TO_GROUP == 0 { Recipient::Process(pid) } else { Recipient::Group(pid) };
            Ok(Intent::Disturb(target, Disturbance::Signal(b as i32)))
        }
        SYS_fcntl if b as i32 == F_SETOWN => Ok(addressed(c as i32, Disturbance::SignalOnInput)),
        SYS_fcntl => {
            let owner = word(&tracee.bytes::<8>(c)?, 0);
            let (kind, id) = (owner as i32, (owner >> 32) as i32);
            Ok(addressed(
                if kind == OWNER_IS_GROUP { id.wrapping_neg() } else { id },
                Disturbance::SignalOnInput,
            ))
        }
        SYS_ioctl => Ok(addressed(i32::from_ne_bytes(tracee.bytes(c)?), Disturbance::SignalOnInput)),
        SYS_ptrace => Ok(Intent::Disturb(Recipient::Process(b as i32), Disturbance::Attach)),
        SYS_prlimit64 if c == 0 => Ok(Intent::Harmless),
        SYS_prlimit64 => Ok(one_process(a, Disturbance::Limit)),
        SYS_sched_setaffinity | SYS_sched_setscheduler | SYS_sched_setparam | SYS_sched_setattr => {
            Ok(one_process(a, Disturbance::Reschedule))
        }
        SYS_setpriority => Ok(prioritised(a as u32, b)),
        // Its kinds of target are the same, counted from 1.
        SYS_ioprio_set => Ok(prioritised((a as u32).wrapping_sub(1), b)),
        SYS_process_vm_writev => Ok(one_process(a, Disturbance::Alter)),
        SYS_io_uring_setup => Ok(Intent::IoUring),
        SYS_mount if only_sets_propagation(d) => Ok(Intent::Harmless),
        SYS_mount | SYS_move_mount => Ok(Intent::Mount),
        SYS_chroot => Ok(Intent::ChangeRoot),
        _ => Ok(Intent::Harmless),
    }
}

/// Whether a `mount` only says how mounts spread, as `unshare` does first thing. Those flags give way to `MS_BIND`,
/// and old programs set some of their bits as a magic number.
fn only_sets_propagation(flags: u64) -> bool {
    let others = flags & !(MS_REC | MS_SILENT);
    [MS_PRIVATE, MS_SLAVE, MS_SHARED, MS_UNBINDABLE].contains(&others)
}

const HERE: u64 = AT_FDCWD as u64;

/// An older call as the newer one that does the same.
#[allow(non_upper_case_globals)]
pub fn modern(number: c_long, args: [u64; 6]) -> (c_long, [u64; 6]) {
    let [a, b, c, d, ..] = args;
    let (number, [a, b, c, d, e]) = match number {
        RENAMEAT => (SYS_renameat2, [a, b, c, d, 0]),
        #[cfg(target_arch = "x86_64")]
        _ => match number {
            SYS_open => (SYS_openat, [HERE, a, b, 0, 0]),
            SYS_creat => (SYS_openat, [HERE, a, (O_WRONLY | O_CREAT | O_TRUNC) as u64, 0, 0]),
            SYS_mkdir => (SYS_mkdirat, [HERE, a, 0, 0, 0]),
            SYS_mknod => (SYS_mknodat, [HERE, a, 0, 0, 0]),
            SYS_rmdir => (SYS_unlinkat, [HERE, a, AT_REMOVEDIR as u64, 0, 0]),
            SYS_unlink => (SYS_unlinkat, [HERE, a, 0, 0, 0]),
            SYS_rename => (SYS_renameat2, [HERE, a, HERE, b, 0]),
            SYS_link => (SYS_linkat, [HERE, a, HERE, b, 0]),
            SYS_symlink => (SYS_symlinkat, [a, HERE, b, 0, 0]),
            SYS_chmod => (SYS_fchmodat, [HERE, a, b, 0, 0]),
            SYS_chown => (SYS_fchownat, [HERE, a, b, c, 0]),
            SYS_lchown => (SYS_fchownat, [HERE, a, b, c, AT_SYMLINK_NOFOLLOW as u64]),
            SYS_utime | SYS_utimes => (SYS_utimensat, [HERE, a, 0, 0, 0]),
            SYS_futimesat => (SYS_utimensat, [a, b, 0, 0, 0]),
            _ => return (number, args),
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return (number, args),
    };
    (number, [a, b, c, d, e, 0])
}

fn open(tracee: Tracee, folder: u64, name: u64, flags: u64) -> Result<Intent, Unreadable> {
    let flags = OFlags::from_bits_retain(flags as u32);
    if flags.contains(OFlags::PATH) {
        return Ok(Intent::Harmless);
    }
    let keeps_link = flags.contains(OFlags::NOFOLLOW) || flags.contains(OFlags::CREATE | OFlags::EXCL);
    let name = tracee.text(name)?;
    // By far the most common one.
    if name == b"/dev/null" {
        return Ok(Intent::Harmless);
    }
    let path = tracee.resolve(
        folder as i32,
        &name,
        if keeps_link { LastLink::Itself } else { LastLink::Followed },
    )?;
    // A file without a name changes nothing until it is linked, but it needs a folder that can be written.
    if flags.contains(OFlags::TMPFILE) {
        return Ok(Intent::File(path.join("(a temporary file)"), FileCall::Open(flags | OFlags::CREATE)));
    }
    Ok(Intent::File(path, FileCall::Open(flags)))
}

/// A positive id is a process and a negative one a group. Zero is the caller's own group, or nobody.
fn addressed(id: i32, how: Disturbance) -> Intent {
    match id {
        0 => Intent::Harmless,
        1.. => Intent::Disturb(Recipient::Process(id), how),
        _ => Intent::Disturb(Recipient::Group(id.wrapping_neg()), how),
    }
}

fn one_process(id: u64, how: Disturbance) -> Intent {
    addressed((id as i32).max(0), how)
}

/// `kind` says whether the id is a process's, a group's or a user's. An id of 0 is the caller's own.
fn prioritised(kind: u32, id: u64) -> Intent {
    let how = Disturbance::Reschedule;
    match (kind, id as u32) {
        (0, _) => one_process(id, how),
        (1, group) => addressed(-(group as i32).max(0), how),
        (2, 0) => Intent::Disturb(Recipient::User(rustix::process::getuid().as_raw()), how),
        (2, user) => Intent::Disturb(Recipient::User(user), how),
        _ => Intent::Harmless,
    }
}

fn messages(tracee: Tracee, socket: u64, first: u64, count: u64) -> Result<Intent, Unreadable> {
    let mut addresses = Vec::new();
    for index in 0..count {
        let header: [u8; 16] = tracee.bytes(first.wrapping_add(index * size_of::<mmsghdr>() as u64))?;
        match address(tracee, word(&header, 0), word(&header, 8), LastLink::Followed) {
            Err(Unreadable::Moot) => {}
            found => addresses.push(found?),
        }
    }
    Ok(Intent::Send { socket: socket as i32, to: addresses, first: Payload::Message(first) })
}

/// The start of a message: no more than `most` bytes of its first part.
pub fn read_payload(tracee: Tracee, payload: Payload, most: u64) -> Result<Vec<u8>, Unreadable> {
    let (at, length) = match payload {
        Payload::Bytes { at, length } => (at, length),
        Payload::Message(header) => {
            let part: [u8; 16] = tracee.bytes(word(&tracee.bytes::<24>(header)?, 16))?;
            (word(&part, 0), word(&part, 8))
        }
    };
    let mut bytes = vec![0; length.min(most) as usize];
    tracee.read(at, &mut bytes).map(|()| bytes)
}

fn address(tracee: Tracee, at: u64, length: u64, last: LastLink) -> Result<SocketAddress, Unreadable> {
    let mut buffer = [0; size_of::<sockaddr_storage>()];
    let length = (length as u32 as usize).min(buffer.len());
    if at == 0 || length < 2 {
        return Err(Unreadable::Moot);
    }
    tracee.read(at, &mut buffer[..length])?;
    let port = u16::from_be_bytes([buffer[2], buffer[3]]);
    Ok(match (i32::from(u16::from_ne_bytes([buffer[0], buffer[1]])), &buffer[2..length]) {
        (AF_UNIX, [0, name @ ..]) => SocketAddress::Abstract(name.to_vec()),
        (AF_UNIX, name @ [_, ..]) => {
            let name = name.split(|byte| *byte == 0).next().unwrap_or(name);
            SocketAddress::Path(tracee.resolve(AT_FDCWD, name, last)?)
        }
        (AF_INET, _) => SocketAddress::Internet((Ipv4Addr::from(array::<4>(&buffer, 4)), port).into()),
        (AF_INET6, _) => {
            let (ip, scope) = (array::<16>(&buffer, 8).into(), u32::from_ne_bytes(array(&buffer, 24)));
            SocketAddress::Internet(SocketAddrV6::new(ip, port, 0, scope).into())
        }
        _ => SocketAddress::Other,
    })
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

pub fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_ne_bytes(array(bytes, at))
}
