//! Receives stopped calls by seccomp user notification, which is the usual and faster mechanism.
//!
//! A signal can interrupt a call that waits for its answer, and the call then fails in a way that it never would
//! without tripline. This module notes that, so that the engine can run the test again under [ptrace](super::trace).

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Mutex;

use super::calls::FilterScope;
use super::{Answer, CallJudge, StoppedCall, filter, lock};
use crate::model::{Layer, Obstacle, Refusal};
use crate::sys::inheritance::block_signals_in_thread;

/// Runs the observer on the caller's processor, which saves waking another.
const WAKE_IN_PLACE: usize = 1;
/// The first kernel that can let a call go on.
const OLDEST_KERNEL: [u32; 2] = [5, 5];

/// Filters the calling thread, and returns the listener on which its stopped calls arrive.
pub fn install(scope: FilterScope) -> Result<OwnedFd, Refusal> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let version: Vec<u32> = release.split(['.', '-']).take(2).filter_map(|part| part.parse().ok()).collect();
    if version[..] < OLDEST_KERNEL[..] {
        return Err(Obstacle::OldKernel { release }.to(Layer::Observer));
    }
    let program = filter::compile(libc::SECCOMP_RET_USER_NOTIF, scope);
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // Since Linux 5.19, a call that has been received can be kept safe from signals.
    let descriptor = filter::install(&program, flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
        .or_else(|_| filter::install(&program, flags))
        .map_err(filter::refusal)?;
    // SAFETY: the kernel has just made this descriptor, and nothing else has it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

/// Answers calls for the rest of the worker's life.
pub fn serve(listener: &OwnedFd, judge: &Mutex<CallJudge>) {
    block_signals_in_thread();
    // SAFETY: this request takes a number, not a pointer. Kernels before 6.6 refuse it.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, WAKE_IN_PLACE) };
    let mut expected_id = None;
    loop {
        // SAFETY: all zeros are valid for this plain structure, and the kernel demands them.
        let mut stopped: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills in one `seccomp_notif`.
        match unsafe { ask(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut stopped) } {
            Err(cause) if matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => continue,
            received => received.expect("the seccomp listener works"),
        };
        let call = StoppedCall {
            thread: stopped.pid as i32,
            number: stopped.data.nr.into(),
            is_native: stopped.data.arch == filter::NATIVE,
            args: stopped.data.args,
        };
        let mut judge = lock(judge);
        // Ids count up, so a gap is a call that a signal took back before it was received.
        let was_gap = expected_id.is_some_and(|id| id != stopped.id);
        expected_id = Some(stopped.id.wrapping_add(1));
        // A gap before a job's first call may be the last job's. That cannot be so while inputs are recorded, because
        // each job then ends with a call of the worker's own.
        let gap_is_this_jobs = judge.ledger.has_seen_a_call || judge.inputs.is_some();
        judge.ledger.has_seen_a_call = true;
        let answer = judge.decide(&call);
        if reply(listener, stopped.id, answer).is_err() || (was_gap && gap_is_this_jobs) {
            judge.ledger.evidence.symptoms.interrupted = true;
        }
    }
}

fn reply(listener: &OwnedFd, id: u64, answer: Answer) -> io::Result<i32> {
    let mut response = libc::seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
    match answer {
        Answer::Proceed => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        Answer::Succeed => {}
        Answer::Fail(errno) => response.error = -errno.raw_os_error(),
        Answer::Substitute { file, close_on_exec } => {
            match hand_over(listener, id, &file, None, close_on_exec) {
                Ok(descriptor) => response.val = descriptor.into(),
                Err(cause) if cause.raw_os_error() == Some(libc::EMFILE) => response.error = -libc::EMFILE,
                Err(_) => response.error = -libc::EACCES,
            }
        }
        Answer::Replace { descriptor, socket, close_on_exec } => {
            if hand_over(listener, id, &socket, Some(descriptor), close_on_exec).is_err() {
                response.error = -libc::ENETUNREACH;
            }
        }
    }
    // SAFETY: this request reads one `seccomp_notif_resp`.
    unsafe { ask(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }
}

/// Gives the caller a descriptor for `file`: a new one, or the one with this `number`.
fn hand_over(
    listener: &OwnedFd,
    id: u64,
    file: &OwnedFd,
    number: Option<i32>,
    close_on_exec: bool,
) -> io::Result<i32> {
    let mut addition = libc::seccomp_notif_addfd {
        id,
        flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
        srcfd: file.as_raw_fd() as u32,
        newfd: number.unwrap_or(0) as u32,
        newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
    };
    // SAFETY: this request reads one `seccomp_notif_addfd`.
    unsafe { ask(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) }
}

/// # Safety
///
/// `T` must be the structure that `request` takes.
unsafe fn ask<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> io::Result<i32> {
    // SAFETY: the caller vouches for the type, and the reference for the memory.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}
