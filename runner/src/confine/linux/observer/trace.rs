//! Receives stopped calls by ptrace, where no signal can interrupt them.
//!
//! This is slower than [notification](super::notify), and cannot hand a file to the caller. It serves the tests that a
//! signal has disturbed, and hosts on which another seccomp listener is in force.

use std::io;

use super::calls::FilterScope;
use super::{Answer, StoppedCall, filter, notify, other_listener};
use crate::model::{Feature, Layer, Obstacle, Refusal};

const OPTIONS: libc::c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_EXITKILL;
const GENERAL_REGISTERS: usize = 1;

/// Filters the calling thread. Returns whether another listener is in force, which may take a test's `bind` and
/// `listen`.
pub fn install(scope: FilterScope) -> Result<bool, Refusal> {
    // Only one listener can exist, so asking for one shows whether there is another.
    let has_other = match on_own_thread(|| notify::install(FilterScope::Changes).map(drop))? {
        Ok(()) => false,
        Err(refusal) if refusal.obstacle == Obstacle::OtherListener => true,
        Err(refusal) => return Err(Refusal { feature: Feature::Ptrace, ..refusal }),
    };
    // Beside another listener there is no way back to notification.
    let feature = if has_other { Feature::Layer(Layer::Observer) } else { Feature::Ptrace };
    let refuse = |obstacle: Obstacle| Refusal { feature, ..obstacle.to(Layer::Observer) };
    if std::fs::read_to_string("/proc/self/status").is_ok_and(|status| !status.contains("TracerPid:\t0\n")) {
        return Err(refuse(if has_other { Obstacle::OtherListener } else { Obstacle::AlreadyTraced }));
    }
    if has_other && !on_own_thread(move || other_listener::leaves_enough(scope))? {
        return Err(refuse(Obstacle::OtherListener));
    }
    let program = filter::compile(libc::SECCOMP_RET_TRACE, scope);
    filter::install(&program, 0).map_err(|cause| Refusal { feature, ..filter::refusal(cause) })?;
    Ok(has_other)
}

/// Runs a probe that installs a filter. A filter cannot be removed, but it ends with its thread.
fn on_own_thread<T: Send + 'static>(probe: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
    let thread = std::thread::Builder::new().spawn(probe);
    let thread = thread.map_err(|cause| Obstacle::NoThread.to(Layer::Observer).because(cause))?;
    Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

pub fn attach(pid: i32) -> io::Result<()> {
    // SAFETY: this request takes flags, not a pointer.
    unsafe { request(libc::PTRACE_SEIZE as _, pid, 0, OPTIONS as usize) }
}

/// Lets a stopped thread go on. One that was killed meanwhile fails every request, which is no error.
pub fn resume(pid: i32, status: i32, decide: impl FnOnce(&StoppedCall) -> Answer) {
    let signal = libc::WSTOPSIG(status);
    let event = status >> 16;
    let (how, deliver) = match event {
        // A signal is on its way to the thread, and is passed on.
        0 => (libc::PTRACE_CONT, signal),
        // Job control has stopped the thread, which stays stopped until SIGCONT.
        libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => (libc::PTRACE_LISTEN, 0),
        libc::PTRACE_EVENT_SECCOMP => {
            let _ = answer(pid, decide);
            (libc::PTRACE_CONT, 0)
        }
        _ => (libc::PTRACE_CONT, 0),
    };
    // SAFETY: both requests take a signal's number, not a pointer.
    let _ = unsafe { request(how as _, pid, 0, deliver as usize) };
}

/// The kernel's `ptrace_syscall_info` for a seccomp stop, which not every C library declares.
#[repr(C)]
#[derive(Default)]
struct SyscallInfo {
    operation: u32,
    architecture: u32,
    pointers: [u64; 2],
    number: u64,
    args: [u64; 6],
}

fn answer(pid: i32, decide: impl FnOnce(&StoppedCall) -> Answer) -> io::Result<()> {
    const GET_SYSCALL_INFO: libc::c_long = 0x420e;
    let mut stopped = SyscallInfo::default();
    // SAFETY: the kernel writes at most the given size to `stopped`, which any bytes are valid for.
    unsafe { request(GET_SYSCALL_INFO, pid, size_of::<SyscallInfo>(), &raw mut stopped as usize) }?;
    let is_native = stopped.architecture == filter::NATIVE;
    match decide(&StoppedCall { thread: pid, number: stopped.number as i64, is_native, args: stopped.args }) {
        Answer::Proceed => Ok(()),
        Answer::Succeed => skip(pid, 0),
        Answer::Fail(errno) => skip(pid, -errno.raw_os_error()),
        Answer::Substitute { .. } => skip(pid, -libc::EACCES),
        Answer::Replace { .. } => skip(pid, -libc::ENETUNREACH),
    }
}

/// Makes the stopped call return `result` without running.
fn skip(pid: i32, result: i32) -> io::Result<()> {
    // SAFETY: all zeros are valid for this plain structure.
    let mut registers: libc::user_regs_struct = unsafe { std::mem::zeroed() };
    transfer(libc::PTRACE_GETREGSET as _, pid, GENERAL_REGISTERS, &mut registers)?;
    #[cfg(target_arch = "x86_64")]
    {
        // The kernel skips a call whose number is -1.
        registers.orig_rax = u64::MAX;
        registers.rax = i64::from(result) as u64;
    }
    #[cfg(target_arch = "aarch64")]
    {
        const CALL_NUMBER: usize = 0x404;
        registers.regs[0] = i64::from(result) as u64;
        transfer(libc::PTRACE_SETREGSET as _, pid, CALL_NUMBER, &mut -1_i32)?;
    }
    transfer(libc::PTRACE_SETREGSET as _, pid, GENERAL_REGISTERS, &mut registers)
}

/// Reads or writes one set of a thread's registers. `T` must hold only plain numbers.
fn transfer<T>(how: libc::c_long, pid: i32, set: usize, registers: &mut T) -> io::Result<()> {
    let mut buffer = libc::iovec { iov_base: std::ptr::from_mut(registers).cast(), iov_len: size_of::<T>() };
    // SAFETY: the kernel touches no more than `buffer` describes, which is exactly `registers`.
    unsafe { request(how, pid, set, &raw mut buffer as usize) }
}

/// # Safety
///
/// Where the request takes `data` as a pointer, it must point to what the request expects.
unsafe fn request(how: libc::c_long, pid: i32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for `data`; `address` is never one of this process.
    match unsafe { libc::syscall(libc::SYS_ptrace, how, libc::c_long::from(pid), address, data) } {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
