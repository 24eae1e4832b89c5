//! Compiles and installs the seccomp filter. `seccompiler` has no action for user notification.

use std::io;
use std::mem::offset_of;

use libc::{seccomp_data, sock_filter};

use super::calls::{self, Scrutiny, StopCondition};
use crate::model::{Feature, Layer, Obstacle, Refusal};

pub const NATIVE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// The calls of a 32-bit program that go unstopped, as they are frequent and reach nothing new: `read`, `write`,
/// `close`, `brk`, `munmap`, both `sigreturn`, `rt_sigprocmask`, `mmap2` and `futex`. x86 and Arm number them alike.
const HARMLESS_FOREIGN_CALLS: [u32; 10] = [3, 4, 6, 45, 91, 119, 173, 175, 192, 240];
/// From here on lie x32's numbers for the same calls.
const FIRST_ALIAS: u32 = 0x4000_0000;

const LOAD: u16 = 0x20;
const IF_EQUAL: u16 = 0x15;
const IF_AT_LEAST: u16 = 0x35;
const IF_ANY_BIT: u16 = 0x45;
const RETURN: u16 = 0x06;

/// A program that answers each observed call with `stop`.
pub fn compile(stop: u32, scrutiny: Scrutiny) -> Vec<sock_filter> {
    let (allow, stop_here) = (statement(RETURN, libc::SECCOMP_RET_ALLOW), statement(RETURN, stop));
    let fail = |errno: i32| statement(RETURN, libc::SECCOMP_RET_ERRNO | errno as u32);
    let load_number = statement(LOAD, offset_of!(seccomp_data, nr) as u32);
    let load_low = |argument: u32| statement(LOAD, offset_of!(seccomp_data, args) as u32 + 8 * argument);
    let load_high = |argument: u32| statement(LOAD, load_low(argument).k + 4);

    // Skips to the last of the two instructions that follow if any value is the one that was loaded.
    let any_of = |values: &[u32]| {
        let tests = values.iter().zip((1..=values.len() as u8).rev());
        tests.map(|(value, to_last)| jump(IF_EQUAL, *value, to_last, 0)).collect::<Vec<_>>()
    };

    let foreign = [&[load_number][..], &any_of(&HARMLESS_FOREIGN_CALLS), &[stop_here, allow]].concat();
    let mut program = vec![
        statement(LOAD, offset_of!(seccomp_data, arch) as u32),
        jump(IF_EQUAL, NATIVE, foreign.len() as u8, 0),
    ];
    program.extend(foreign);
    program.extend([load_number, jump(IF_AT_LEAST, FIRST_ALIAS, 0, 1), fail(libc::ENOSYS)]);
    let mut on = |number: libc::c_long, body: &[sock_filter]| {
        program.push(jump(IF_EQUAL, number as u32, 0, body.len() as u8));
        program.extend(body);
    };
    for (number, when) in calls::observed(scrutiny) {
        match when {
            StopCondition::Always => on(number, &[stop_here]),
            StopCondition::HasBit(argument, bits) => {
                on(number, &[load_low(argument), jump(IF_ANY_BIT, bits, 0, 1), stop_here, allow]);
            }
            StopCondition::IsNotNull(argument) => {
                let (low, high) = (jump(IF_EQUAL, 0, 0, 2), jump(IF_EQUAL, 0, 1, 0));
                on(number, &[load_low(argument), low, load_high(argument), high, stop_here, allow]);
            }
            StopCondition::NamesAPath(flags) => {
                let (is_here, is_empty) = (
                    jump(IF_EQUAL, libc::AT_FDCWD as u32, 2, 0),
                    jump(IF_ANY_BIT, libc::AT_EMPTY_PATH as u32, 1, 0),
                );
                on(number, &[load_low(0), is_here, load_low(flags), is_empty, stop_here, allow]);
            }
            StopCondition::IsOneOf(argument, values) => {
                on(number, &[&[load_low(argument)][..], &any_of(values), &[allow, stop_here]].concat());
            }
        }
    }
    // A listener's answer outranks a tracer's, so a test that had one would go unseen.
    if stop == libc::SECCOMP_RET_TRACE {
        let wants_listener = jump(IF_ANY_BIT, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32, 0, 1);
        on(libc::SYS_seccomp, &[load_low(1), wants_listener, fail(libc::EBUSY), allow]);
    }
    program.push(allow);
    program
}

/// Filters the calling thread. With the flag that asks for one, returns the listener's descriptor.
pub fn install(program: &[sock_filter], flags: libc::c_ulong) -> io::Result<i32> {
    rustix::thread::set_no_new_privs(true)?;
    let header = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // Older kernels would otherwise turn off speculation, and tests would run slower than they do outside.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the header describes `program`, which the kernel copies before the call returns.
    match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &header) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

/// Why a filter could not be installed.
pub fn refusal(cause: io::Error) -> Refusal {
    match cause.raw_os_error() {
        Some(libc::EBUSY) => {
            Refusal { feature: Feature::Notification, ..Obstacle::OtherListener.to(Layer::Observer) }
        }
        _ => Obstacle::NoSeccomp.to(Layer::Observer).because(cause),
    }
}

fn statement(code: u16, k: u32) -> sock_filter {
    jump(code, k, 0, 0)
}

/// Skips `jt` instructions if the test holds, and else `jf`.
fn jump(code: u16, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code, jt, jf, k }
}
