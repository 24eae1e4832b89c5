//! The observed system calls: when the filter stops each, and how its arguments are read.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use libc::*;
use rustix::fs::OFlags;

use super::Call;
use super::attempt::{Address, Attempt, Change, Onto, Signal, Target};
use super::tracee::{Last, Tracee, Unreadable};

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
const WRITING: u32 = (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) as u32;

/// When the filter stops a call. The number is that of an argument.
#[derive(Clone, Copy)]
pub enum When {
    Always,
    HasBit(u32, u32),
    IsOneOf(u32, &'static [u32]),
    IsNotNull(u32),
}

pub fn observed(reads_too: bool) -> Vec<(c_long, When)> {
    let opens = |flags| if reads_too { When::Always } else { When::HasBit(flags, WRITING) };
    let ioctls = &[SET_FILE_FLAGS, SET_EXTENDED_FILE_FLAGS, SET_SOCKET_OWNER, SET_SOCKET_GROUP];
    let mut calls = vec![
        (SYS_openat, opens(2)),
        (SYS_fcntl, When::IsOneOf(1, &[F_SETOWN as u32, SET_OWNER_EXTENDED])),
        (SYS_ioctl, When::IsOneOf(1, ioctls)),
        (SYS_sendto, When::IsNotNull(4)),
        (SYS_ptrace, When::IsOneOf(0, &[ATTACH, SEIZE])),
    ];
    #[rustfmt::skip]
    let always = [
        SYS_openat2, SYS_truncate, SYS_mkdirat, SYS_mknodat, SYS_unlinkat, SYS_renameat2, SYS_linkat, SYS_symlinkat,
        SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_setxattr, SYS_lsetxattr,
        SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SETXATTRAT, REMOVEXATTRAT, FILE_SETATTR,
        SYS_connect, SYS_bind, SYS_listen, SYS_sendmsg, SYS_sendmmsg, SYS_kill, SYS_tkill, SYS_tgkill,
        SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_send_signal, SYS_io_uring_setup, RENAMEAT,
    ];
    calls.extend(always.map(|number| (number, When::Always)));
    #[cfg(target_arch = "x86_64")]
    {
        #[rustfmt::skip]
        let older = [
            SYS_creat, SYS_mkdir, SYS_mknod, SYS_rmdir, SYS_unlink, SYS_rename, SYS_link, SYS_symlink, SYS_chmod,
            SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
        ];
        calls.extend(older.map(|number| (number, When::Always)));
        calls.push((SYS_open, opens(1)));
    }
    calls
}

const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const ATTACH: u32 = 16;
const SEIZE: u32 = 0x4206;

#[allow(non_upper_case_globals)]
pub fn decode(call: &Call, tracee: Tracee) -> Result<Attempt, Unreadable> {
    let (number, [a, b, c, d, e, _]) = modern(call.number, call.args);
    let file = |folder: u64, name: u64, last: Last, change: Change| {
        Ok(Attempt::File(tracee.path(folder as i32, name, last)?, change))
    };
    // With `AT_` flags, a call may name a link itself, or only a descriptor.
    let flagged = |folder: u64, name: u64, flags: u64, change: Change| {
        let last = if flags as i32 & AT_SYMLINK_NOFOLLOW == 0 { Last::Followed } else { Last::Itself };
        if name == 0 || (flags as i32 & AT_EMPTY_PATH != 0 && tracee.text(name)?.is_empty()) {
            return Ok(Attempt::File(tracee.descriptor_path(folder as i32)?, change));
        }
        file(folder, name, last, change)
    };
    let by_descriptor = |change| flagged(a, 0, 0, change);
    let signal = |pid: u64, signal: u64| {
        Ok(Attempt::Signal(Target::Process(pid as i32), Signal::Number(signal as i32)))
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
            let change = Change::Open(OFlags::from_bits_retain(flags as u32));
            Ok(Attempt::File(tracee.resolve(a as i32, inside, Last::Itself)?, change))
        }
        SYS_truncate => file(HERE, a, Last::Followed, Change::Truncate),
        SYS_mkdirat => file(a, b, Last::Itself, Change::MakeFolder),
        SYS_mknodat => file(a, b, Last::Itself, Change::MakeFile),
        SYS_symlinkat => file(b, c, Last::Itself, Change::MakeFile),
        SYS_unlinkat if c as i32 & AT_REMOVEDIR != 0 => file(a, b, Last::Itself, Change::RemoveFolder),
        SYS_unlinkat => file(a, b, Last::Itself, Change::RemoveFile),
        SYS_renameat2 => Ok(Attempt::Rename {
            from: tracee.path(a as i32, b, Last::Itself)?,
            to: tracee.path(c as i32, d, Last::Itself)?,
            onto: match e as u32 {
                flags if flags & RENAME_EXCHANGE != 0 => Onto::Exchange,
                flags if flags & RENAME_NOREPLACE != 0 => Onto::Refuse,
                _ => Onto::Replace,
            },
        }),
        SYS_linkat => {
            let last = if e as i32 & AT_SYMLINK_FOLLOW == 0 { Last::Itself } else { Last::Followed };
            let to = tracee.path(c as i32, d, Last::Itself)?;
            Ok(Attempt::Link { from: tracee.path(a as i32, b, last).ok(), to })
        }
        SYS_fchmod => by_descriptor(Change::Mode(b as u32)),
        SYS_fchmodat => file(a, b, Last::Followed, Change::Mode(c as u32)),
        FCHMODAT2 => flagged(a, b, d, Change::Mode(c as u32)),
        SYS_fchown => by_descriptor(Change::Owner(b as u32, c as u32)),
        SYS_fchownat => flagged(a, b, e, Change::Owner(c as u32, d as u32)),
        SYS_utimensat => flagged(a, b, d, Change::Times),
        SYS_setxattr | SYS_removexattr => file(HERE, a, Last::Followed, Change::Attributes),
        SYS_lsetxattr | SYS_lremovexattr => file(HERE, a, Last::Itself, Change::Attributes),
        SYS_fsetxattr | SYS_fremovexattr => by_descriptor(Change::Attributes),
        SETXATTRAT | REMOVEXATTRAT => flagged(a, b, c, Change::Attributes),
        FILE_SETATTR => flagged(a, b, e, Change::Attributes),
        SYS_ioctl if matches!(b as u32, SET_FILE_FLAGS | SET_EXTENDED_FILE_FLAGS) => {
            by_descriptor(Change::Attributes)
        }

        SYS_connect => Ok(Attempt::Connect(a as i32, vec![address(tracee, b, c, Last::Followed)?])),
        SYS_sendto => Ok(Attempt::Connect(a as i32, vec![address(tracee, e, call.args[5], Last::Followed)?])),
        SYS_sendmsg => messages(tracee, a, b, 1),
        SYS_sendmmsg => messages(tracee, a, b, u64::from(c as u32).min(UIO_MAXIOV as u64)),
        SYS_bind => Ok(Attempt::Bind(a as i32, address(tracee, b, c, Last::Itself)?)),
        SYS_listen => Ok(Attempt::Listen(a as i32)),

        SYS_kill => Ok(match a as i32 {
            -1 => Attempt::Signal(Target::Everyone, Signal::Number(b as i32)),
            id => addressed(id, Signal::Number(b as i32)),
        }),
        SYS_tkill | SYS_rt_sigqueueinfo => signal(a, b),
        SYS_tgkill | SYS_rt_tgsigqueueinfo => signal(a, c),
        SYS_pidfd_send_signal => {
            let pid = tracee.process_behind(a as i32)?;
            let target = if d & PIDFD_TO_GROUP == 0 { Target::Process(pid) } else { Target::Group(pid) };
            Ok(Attempt::Signal(target, Signal::Number(b as i32)))
        }
        SYS_fcntl if b as i32 == F_SETOWN => Ok(addressed(c as i32, Signal::OnInput)),
        SYS_fcntl => {
            let owner = word(&tracee.bytes::<8>(c)?, 0);
            let (kind, id) = (owner as i32, (owner >> 32) as i32);
            Ok(addressed(if kind == OWNER_IS_GROUP { id.wrapping_neg() } else { id }, Signal::OnInput))
        }
        SYS_ioctl => Ok(addressed(i32::from_ne_bytes(tracee.bytes(c)?), Signal::OnInput)),
        SYS_ptrace => Ok(Attempt::Signal(Target::Process(b as i32), Signal::Attach)),
        SYS_io_uring_setup => Ok(Attempt::IoUring),
        _ => Ok(Attempt::Harmless),
    }
}

const HERE: u64 = AT_FDCWD as u64;

/// An older call as the newer one that does the same.
#[allow(non_upper_case_globals)]
fn modern(number: c_long, args: [u64; 6]) -> (c_long, [u64; 6]) {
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

fn open(tracee: Tracee, folder: u64, name: u64, flags: u64) -> Result<Attempt, Unreadable> {
    let flags = OFlags::from_bits_retain(flags as u32);
    if flags.contains(OFlags::PATH) {
        return Ok(Attempt::Harmless);
    }
    let keeps_link = flags.contains(OFlags::NOFOLLOW) || flags.contains(OFlags::CREATE | OFlags::EXCL);
    let name = tracee.text(name)?;
    // By far the most common one.
    if name == b"/dev/null" {
        return Ok(Attempt::Harmless);
    }
    let path =
        tracee.resolve(folder as i32, &name, if keeps_link { Last::Itself } else { Last::Followed })?;
    // A file without a name changes nothing until it is linked, but it needs a folder that can be written.
    if flags.contains(OFlags::TMPFILE) {
        return Ok(Attempt::File(path.join("(a temporary file)"), Change::Open(flags | OFlags::CREATE)));
    }
    Ok(Attempt::File(path, Change::Open(flags)))
}

/// A positive id is a process and a negative one a group. Zero is the caller's own group, or nobody.
fn addressed(id: i32, signal: Signal) -> Attempt {
    match id {
        0 => Attempt::Harmless,
        1.. => Attempt::Signal(Target::Process(id), signal),
        _ => Attempt::Signal(Target::Group(id.wrapping_neg()), signal),
    }
}

fn messages(tracee: Tracee, socket: u64, first: u64, count: u64) -> Result<Attempt, Unreadable> {
    let mut addresses = Vec::new();
    for index in 0..count {
        let header: [u8; 16] = tracee.bytes(first.wrapping_add(index * size_of::<mmsghdr>() as u64))?;
        match address(tracee, word(&header, 0), word(&header, 8), Last::Followed) {
            Err(Unreadable::Moot) => {}
            found => addresses.push(found?),
        }
    }
    Ok(Attempt::Connect(socket as i32, addresses))
}

fn address(tracee: Tracee, at: u64, length: u64, last: Last) -> Result<Address, Unreadable> {
    let mut buffer = [0; size_of::<sockaddr_storage>()];
    let length = (length as u32 as usize).min(buffer.len());
    if at == 0 || length < 2 {
        return Err(Unreadable::Moot);
    }
    tracee.read(at, &mut buffer[..length])?;
    let port = u16::from_be_bytes([buffer[2], buffer[3]]);
    Ok(match (i32::from(u16::from_ne_bytes([buffer[0], buffer[1]])), &buffer[2..length]) {
        (AF_UNIX, [0, name @ ..]) => Address::Abstract(name.to_vec()),
        (AF_UNIX, name @ [_, ..]) => {
            let name = name.split(|byte| *byte == 0).next().unwrap_or(name);
            Address::Path(tracee.resolve(AT_FDCWD, name, last)?)
        }
        (AF_INET, _) => Address::Internet((Ipv4Addr::from(array::<4>(&buffer, 4)), port).into()),
        (AF_INET6, _) => {
            Address::Internet(SocketAddr::new(Ipv6Addr::from(array::<16>(&buffer, 8)).into(), port))
        }
        _ => Address::Other,
    })
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_ne_bytes(array(bytes, at))
}
