//! Compiles and installs the seccomp filter. It is written by hand, as `seccompiler` has no action for user
//! notification.
//!
//! The filter is a classic BPF program, which the kernel runs on every system call. It has one register: a load fills
//! it, a jump tests it and skips some instructions, and a return ends the program. The program checks the architecture,
//! and then has one block for each observed call. A block's first jump skips the block for any other call.

use std::io;
use std::mem::offset_of;

use libc::{seccomp_data, sock_filter};

use super::calls::{self, FilterScope, StopCondition};
use crate::confine::linux::owners::UNCHANGED;
use crate::model::{Feature, Layer, Obstacle, Refusal};

/// The kernel's code for the architecture that tripline was built for.
pub const NATIVE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// The calls of a 32-bit program that go unstopped, as they are frequent and reach nothing new: `read`, `write`,
/// `close`, `brk`, `munmap`, both `sigreturn`, `rt_sigprocmask`, `mmap2` and `futex`. x86 and Arm number them alike.
const HARMLESS_FOREIGN_CALLS: [u32; 10] = [3, 4, 6, 45, 91, 119, 173, 175, 192, 240];
/// The x32 interface numbers the same calls from here on. The filter refuses those numbers.
const FIRST_ALIAS: u32 = 0x4000_0000;

const LOAD: u16 = 0x20;
const IF_EQUAL: u16 = 0x15;
const IF_AT_LEAST: u16 = 0x35;
const IF_ANY_BIT: u16 = 0x45;
const RETURN: u16 = 0x06;

const ALLOW: sock_filter = statement(RETURN, libc::SECCOMP_RET_ALLOW);
const LOAD_ARCHITECTURE: sock_filter = statement(LOAD, offset_of!(seccomp_data, arch) as u32);
const LOAD_CALL_NUMBER: sock_filter = statement(LOAD, offset_of!(seccomp_data, nr) as u32);

/// A program that answers each observed call with the seccomp action `stop_action`.
pub fn compile(stop_action: u32, scope: FilterScope) -> Vec<sock_filter> {
    let stop = statement(RETURN, stop_action);

    let mut for_32_bit = vec![LOAD_CALL_NUMBER];
    for_32_bit.extend(choose(&HARMLESS_FOREIGN_CALLS, ALLOW, stop));
    let mut program = vec![LOAD_ARCHITECTURE, jump(IF_EQUAL, NATIVE, for_32_bit.len() as u8, 0)];
    program.extend(for_32_bit);

    program.extend([LOAD_CALL_NUMBER, jump(IF_AT_LEAST, FIRST_ALIAS, 0, 1), fail_with(libc::ENOSYS)]);
    program.extend([jump(IF_AT_LEAST, calls::FIRST_UNKNOWN as u32, 0, 1), stop]);
    for (number, condition) in calls::observed(scope) {
        add_block(&mut program, number, &block_for(condition, stop));
    }
    // A listener's answer outranks a tracer's, so a test that had a listener would go unseen.
    if stop_action == libc::SECCOMP_RET_TRACE {
        let wants_listener = jump(IF_ANY_BIT, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32, 0, 1);
        add_block(
            &mut program,
            libc::SYS_seccomp,
            &[load_low_half(1), wants_listener, fail_with(libc::EBUSY), ALLOW],
        );
    }
    program.push(ALLOW);
    program
}

/// Adds instructions that run only for the call with this number. Every way through them must return.
fn add_block(program: &mut Vec<sock_filter>, number: libc::c_long, block: &[sock_filter]) {
    program.push(jump(IF_EQUAL, number as u32, 0, block.len() as u8));
    program.extend(block);
}

/// Instructions that return `stop` if the condition holds, and allow the call otherwise.
fn block_for(condition: StopCondition, stop: sock_filter) -> Vec<sock_filter> {
    match condition {
        StopCondition::Always => vec![stop],
        StopCondition::HasBit(argument, bits) => {
            vec![load_low_half(argument), jump(IF_ANY_BIT, bits, 0, 1), stop, ALLOW]
        }
        StopCondition::IsNotNull(argument) => {
            let stop_unless_zero = jump(IF_EQUAL, 0, 0, 2);
            let allow_if_zero = jump(IF_EQUAL, 0, 1, 0);
            vec![
                load_low_half(argument),
                stop_unless_zero,
                load_high_half(argument),
                allow_if_zero,
                stop,
                ALLOW,
            ]
        }
        StopCondition::HasOtherId(last_argument, own_id) => {
            let mut block = Vec::new();
            for argument in 0..=last_argument {
                block.push(load_low_half(argument));
                block.extend([jump(IF_EQUAL, own_id, 2, 0), jump(IF_EQUAL, UNCHANGED, 1, 0), stop]);
            }
            block.push(ALLOW);
            block
        }
        StopCondition::IsOneOf(argument, values) => {
            let mut block = vec![load_low_half(argument)];
            block.extend(choose(values, stop, ALLOW));
            block
        }
    }
}

/// Instructions that end in `if_among` if the register holds one of the values, and in `otherwise` if not.
fn choose(values: &[u32], if_among: sock_filter, otherwise: sock_filter) -> Vec<sock_filter> {
    let mut instructions = Vec::new();
    for (index, value) in values.iter().enumerate() {
        let distance_to_last = (values.len() - index) as u8;
        instructions.push(jump(IF_EQUAL, *value, distance_to_last, 0));
    }
    instructions.extend([otherwise, if_among]);
    instructions
}

/// An argument has 64 bits, and the register only 32.
fn load_low_half(argument: u32) -> sock_filter {
    statement(LOAD, offset_of!(seccomp_data, args) as u32 + 8 * argument)
}

fn load_high_half(argument: u32) -> sock_filter {
    statement(LOAD, offset_of!(seccomp_data, args) as u32 + 8 * argument + 4)
}

fn fail_with(errno: i32) -> sock_filter {
    statement(RETURN, libc::SECCOMP_RET_ERRNO | errno as u32)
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

const fn statement(code: u16, value: u32) -> sock_filter {
    jump(code, value, 0, 0)
}

/// Tests the register against `value`, and skips one of the two numbers of instructions.
const fn jump(code: u16, value: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter { code, jt: skip_if_true, jf: skip_if_false, k: value }
}
