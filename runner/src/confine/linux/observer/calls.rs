//! The observed system calls: [`observed`] says when the filter stops each, and [`decode`] reads its arguments.
//!
//! A new call needs an entry in both. Arguments are named `a` to `f` by position, so read each arm beside the call's
//! manual page. Older calls such as `open` and `rename` are first turned into their newer forms by [`to_newer_form`].

use std::net::{Ipv4Addr, SocketAddrV6};

use libc::*;
use rustix::fs::OFlags;

use super::StoppedCall;
use super::intent::{FileCall, Intent, Payload, Recipient, RenameMode, SocketAddress};
use super::tracee::{LastLink, Tracee, Unreadable};
use crate::confine::linux::owners;
use crate::model::Disturbance;

// These have the same number on every architecture, and are newer than some C libraries.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;

/// No call from this number on was known when this file was written. The filter stops them all.
pub const FIRST_UNKNOWN: c_long = 472;
/// No flag of `open` from this one on was known either.
const FIRST_UNKNOWN_OPEN_FLAG: u32 = 1 << 23;

const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

// These are requests and flags of `ioctl`, `fcntl`, `ptrace` and `pidfd_send_signal`.
const SET_FILE_FLAGS: u32 = 0x4008_6602;
const SET_EXTENDED_FILE_FLAGS: u32 = 0x401c_5820;
const SET_SOCKET_OWNER: u32 = 0x8901;
const SET_SOCKET_GROUP: u32 = 0x8902;
const SET_OWNER_EXTENDED: u32 = 15;
const OWNER_IS_GROUP: i32 = 2;
const ATTACH: u32 = 16;
const SEIZE: u32 = 0x4206;
const PIDFD_TO_GROUP: u64 = 4;

/// The descriptor that stands for the working directory.
pub const HERE: u64 = AT_FDCWD as u64;
/// The flags with which an open can change a file.
pub const WRITING: u32 = (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) as u32;

/// When the filter stops a call. The first number in each variant is the position of an argument, counted from 0.
#[derive(Clone, Copy)]
pub enum StopCondition {
    Always,
    /// The argument has any of these bits.
    HasBit(u32, u32),
    IsOneOf(u32, &'static [u32]),
    IsNotNull(u32),
    /// One of the arguments up to this one is an id other than the given one, and not -1.
    HasOtherId(u32, u32),
}

/// Which calls the filter stops. Each scope includes those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FilterScope {
    /// The calls that can change or reach something.
    Changes,
    /// Opens for reading too.
    Opens,
    /// Every call that looks at a path.
    Lookups,
}

pub fn observed(scope: FilterScope) -> Vec<(c_long, StopCondition)> {
    let reads_too = scope != FilterScope::Changes;
    let opens = |flags| if reads_too { StopCondition::Always } else { StopCondition::HasBit(flags, WRITING) };
    let ioctls = &[SET_FILE_FLAGS, SET_EXTENDED_FILE_FLAGS, SET_SOCKET_OWNER, SET_SOCKET_GROUP];
    let mut calls = vec![
        (SYS_openat, opens(2)),
        (SYS_open_by_handle_at, StopCondition::HasBit(2, WRITING)),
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
    if let Some((user, group)) = owners::mapped_ids() {
        let of_users = [SYS_setuid, SYS_setreuid, SYS_setresuid];
        let of_groups = [SYS_setgid, SYS_setregid, SYS_setresgid];
        for (numbers, own_id) in [(of_users, user), (of_groups, group)] {
            // Each call takes one id more than the one before it.
            for (last_argument, number) in (0..).zip(numbers) {
                calls.push((number, StopCondition::HasOtherId(last_argument, own_id)));
            }
        }
    }
    if scope == FilterScope::Lookups {
        // Look-ups are frequent, and the filter tries the calls in order, so these go near the front.
        calls.splice(1..1, super::lookups::observed());
    }
    calls
}

/// Reads what a stopped call would do.
#[allow(non_upper_case_globals)]
pub fn decode(call: &StoppedCall, tracee: Tracee) -> Result<Intent, Unreadable> {
    let (number, [a, b, c, d, e, _]) = to_newer_form(call.number, call.args);
    let file = |folder: u64, name: u64, last: LastLink, change: FileCall| {
        Ok(Intent::File(tracee.path(folder as i32, name, last)?, change))
    };
    // With `AT_` flags, a call may name a link itself, or only a descriptor.
    let file_with_flags = |folder: u64, name: u64, flags: u64, change: FileCall| {
        let last =
            if flags as i32 & AT_SYMLINK_NOFOLLOW == 0 { LastLink::Followed } else { LastLink::Itself };
        if name == 0 || (flags as i32 & AT_EMPTY_PATH != 0 && tracee.text(name)?.is_empty()) {
            return Ok(Intent::File(tracee.descriptor_path(folder as i32)?, change));
        }
        file(folder, name, last, change)
    };
    let by_descriptor = |change| file_with_flags(a, 0, 0, change);
    let signal = |pid: u64, signal: u64| {
        Ok(Intent::Disturb(Recipient::Process(pid as i32), Disturbance::Signal(signal as i32)))
    };
    match number {
        SYS_openat => open(tracee, a, b, c),
        SYS_openat2 => open_with_rules(tracee, a, b, c),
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
        FCHMODAT2 => file_with_flags(a, b, d, FileCall::Mode(c as u32)),
        SYS_fchown => by_descriptor(FileCall::Owner(b as u32, c as u32)),
        SYS_fchownat => file_with_flags(a, b, e, FileCall::Owner(c as u32, d as u32)),
        SYS_utimensat => file_with_flags(a, b, d, FileCall::Times),
        SYS_setxattr | SYS_removexattr => file(HERE, a, LastLink::Followed, FileCall::Attributes),
        SYS_lsetxattr | SYS_lremovexattr => file(HERE, a, LastLink::Itself, FileCall::Attributes),
        SYS_fsetxattr | SYS_fremovexattr => by_descriptor(FileCall::Attributes),
        SETXATTRAT | REMOVEXATTRAT => file_with_flags(a, b, c, FileCall::Attributes),
        FILE_SETATTR => file_with_flags(a, b, e, FileCall::Attributes),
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
            id => disturb_by_id(id, Disturbance::Signal(b as i32)),
        }),
        SYS_tkill | SYS_rt_sigqueueinfo => signal(a, b),
        SYS_tgkill | SYS_rt_tgsigqueueinfo => signal(a, c),
        SYS_pidfd_send_signal => {
            let pid = tracee.process_behind(a as i32)?;
            let target =
                if d & PIDFD_TO_GROUP == 0 { Recipient::Process(pid) } else { Recipient::Group(pid) };
            Ok(Intent::Disturb(target, Disturbance::Signal(b as i32)))
        }
        SYS_fcntl if b as i32 == F_SETOWN => Ok(disturb_by_id(c as i32, Disturbance::SignalOnInput)),
        SYS_fcntl => {
            let owner: [u8; 8] = tracee.bytes(c)?;
            let kind = i32::from_ne_bytes(array(&owner, 0));
            let id = i32::from_ne_bytes(array(&owner, 4));
            let target = if kind == OWNER_IS_GROUP { id.wrapping_neg() } else { id };
            Ok(disturb_by_id(target, Disturbance::SignalOnInput))
        }
        SYS_ioctl => Ok(disturb_by_id(i32::from_ne_bytes(tracee.bytes(c)?), Disturbance::SignalOnInput)),
        SYS_ptrace => Ok(Intent::Disturb(Recipient::Process(b as i32), Disturbance::Attach)),
        SYS_prlimit64 if c == 0 => Ok(Intent::Harmless),
        SYS_prlimit64 => Ok(disturb_process(a, Disturbance::Limit)),
        SYS_sched_setaffinity | SYS_sched_setscheduler | SYS_sched_setparam | SYS_sched_setattr => {
            Ok(disturb_process(a, Disturbance::Reschedule))
        }
        SYS_setpriority => Ok(change_priority(a as u32, b)),
        // This call has the same kinds of target as `setpriority`, counted from 1.
        SYS_ioprio_set => Ok(change_priority((a as u32).wrapping_sub(1), b)),
        SYS_process_vm_writev => Ok(disturb_process(a, Disturbance::Alter)),
        SYS_setuid | SYS_setreuid | SYS_setresuid | SYS_setgid | SYS_setregid | SYS_setresgid => {
            Ok(Intent::TakeOtherId)
        }
        SYS_io_uring_setup => Ok(Intent::IoUring),
        SYS_mount if only_sets_propagation(d) => Ok(Intent::Harmless),
        SYS_mount | SYS_move_mount => Ok(Intent::Mount),
        SYS_chroot => Ok(Intent::ChangeRoot),
        // A handle has no path to judge. The call fails anyway unless its descriptor names a file system.
        SYS_open_by_handle_at => tracee.descriptor_path(a as i32).map(|_| Intent::Unknown),
        FIRST_UNKNOWN.. => Ok(Intent::Unknown),
        _ => Ok(Intent::Harmless),
    }
}

/// Whether a `mount` only says how mounts spread, which `unshare` does first.
///
/// No other flag may be set: the kernel ignores these flags beside `MS_BIND`, and old programs set some of their bits
/// as a magic number.
fn only_sets_propagation(flags: u64) -> bool {
    let others = flags & !(MS_REC | MS_SILENT);
    [MS_PRIVATE, MS_SLAVE, MS_SHARED, MS_UNBINDABLE].contains(&others)
}

/// Turns an older call into the newer one that does the same. Any other call is returned as it is.
#[allow(non_upper_case_globals)]
pub fn to_newer_form(number: c_long, args: [u64; 6]) -> (c_long, [u64; 6]) {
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
    // This is by far the most common open for writing, so it is not even resolved.
    if name == b"/dev/null" {
        return Ok(Intent::Harmless);
    }
    // With `O_EMPTYPATH`, an empty name opens the descriptor's own file again.
    if name.is_empty() && flags.bits() >= FIRST_UNKNOWN_OPEN_FLAG {
        return Ok(Intent::File(tracee.descriptor_path(folder as i32)?, FileCall::Open(flags)));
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

/// Reads an `openat2`, which takes its flags in a structure at the address `how`.
fn open_with_rules(tracee: Tracee, folder: u64, name: u64, how: u64) -> Result<Intent, Unreadable> {
    let OpenHow { flags, has_own_root } = OpenHow::read(tracee, how)?;
    if !has_own_root {
        return open(tracee, folder, name, flags);
    }
    let name = tracee.text(name)?;
    let leading_slashes = name.iter().take_while(|byte| **byte == b'/').count();
    let path = tracee.resolve(folder as i32, &name[leading_slashes..], LastLink::Itself)?;
    Ok(Intent::File(path, FileCall::Open(OFlags::from_bits_retain(flags as u32))))
}

/// What the observer needs of the kernel's `open_how`.
pub struct OpenHow {
    pub flags: u64,
    /// Whether even an absolute name starts from the call's folder.
    pub has_own_root: bool,
}

impl OpenHow {
    pub fn read(tracee: Tracee, at: u64) -> Result<Self, Unreadable> {
        let bytes: [u8; 24] = tracee.bytes(at)?;
        Ok(Self { flags: word(&bytes, 0), has_own_root: word(&bytes, 16) & RESOLVE_IN_ROOT != 0 })
    }
}

/// A positive id is a process and a negative one a group. Zero is the caller's own group, or nobody.
fn disturb_by_id(id: i32, how: Disturbance) -> Intent {
    match id {
        0 => Intent::Harmless,
        1.. => Intent::Disturb(Recipient::Process(id), how),
        _ => Intent::Disturb(Recipient::Group(id.wrapping_neg()), how),
    }
}

fn disturb_process(id: u64, how: Disturbance) -> Intent {
    disturb_by_id((id as i32).max(0), how)
}

/// `kind` says whether the id is a process's, a group's or a user's. An id of 0 is the caller's own.
fn change_priority(kind: u32, id: u64) -> Intent {
    let how = Disturbance::Reschedule;
    match (kind, id as u32) {
        (0, _) => disturb_process(id, how),
        (1, group) => disturb_by_id(-(group as i32).max(0), how),
        (2, 0) => Intent::Disturb(Recipient::User(rustix::process::getuid().as_raw()), how),
        (2, user) => Intent::Disturb(Recipient::User(user), how),
        _ => Intent::Harmless,
    }
}

/// Reads the addresses of `count` messages, whose headers begin at `first`.
fn messages(tracee: Tracee, socket: u64, first: u64, count: u64) -> Result<Intent, Unreadable> {
    let mut addresses = Vec::new();
    for index in 0..count {
        let header: [u8; 16] = tracee.bytes(first.wrapping_add(index * size_of::<mmsghdr>() as u64))?;
        match address(tracee, word(&header, 0), word(&header, 8), LastLink::Followed) {
            Err(Unreadable::NothingToJudge) => {}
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
            // The third word of a `msghdr` points to its parts. Each part is an address and a length.
            let header: [u8; 24] = tracee.bytes(header)?;
            let part: [u8; 16] = tracee.bytes(word(&header, 16))?;
            (word(&part, 0), word(&part, 8))
        }
    };
    let mut bytes = vec![0; length.min(most) as usize];
    tracee.read(at, &mut bytes).map(|()| bytes)
}

/// Reads a `sockaddr`.
fn address(tracee: Tracee, at: u64, length: u64, last: LastLink) -> Result<SocketAddress, Unreadable> {
    let mut buffer = [0; size_of::<sockaddr_storage>()];
    let length = (length as u32 as usize).min(buffer.len());
    if at == 0 || length < 2 {
        return Err(Unreadable::NothingToJudge);
    }
    tracee.read(at, &mut buffer[..length])?;
    let port = u16::from_be_bytes([buffer[2], buffer[3]]);
    let family = i32::from(u16::from_ne_bytes([buffer[0], buffer[1]]));
    Ok(match (family, &buffer[2..length]) {
        (AF_UNIX, [0, name @ ..]) => SocketAddress::Abstract(name.to_vec()),
        (AF_UNIX, name @ [_, ..]) => {
            let name = name.split(|byte| *byte == 0).next().unwrap_or(name);
            SocketAddress::Path(tracee.resolve(AT_FDCWD, name, last)?)
        }
        (AF_INET, _) => SocketAddress::Internet((Ipv4Addr::from(array::<4>(&buffer, 4)), port).into()),
        (AF_INET6, _) => {
            let ip = array::<16>(&buffer, 8).into();
            let scope = u32::from_ne_bytes(array(&buffer, 24));
            SocketAddress::Internet(SocketAddrV6::new(ip, port, 0, scope).into())
        }
        (AF_UNIX | AF_UNSPEC | AF_NETLINK | AF_ALG, _) => SocketAddress::Harmless,
        _ => SocketAddress::Unknown,
    })
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_ne_bytes(array(bytes, at))
}
