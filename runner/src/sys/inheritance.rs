//! Forks and reaps children, and resets what they would inherit: descriptors, signal settings and the umask.

use std::io;
use std::mem::MaybeUninit;

use nix::sys::signal::{SigSet, SigmaskHow, pthread_sigmask};
use nix::unistd::ForkResult;
use rustix::fs::Mode;

/// Resets the descriptors, signals and umask that the caller's shell handed down. Call it before anything is opened.
pub fn reset_inherited_state() {
    close_inherited_descriptors();
    // Rust ignores SIGPIPE, so that a write to a closed pipe is an error. That stays, and `spawn` resets it for tests.
    for signal in (1..=64).filter(|signal| *signal != libc::SIGPIPE) {
        // SAFETY: the default action runs none of our code, and a number that is no signal is refused.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    // The C library refuses to reset the two signals that it uses itself, which its `posix_spawn` leaves ignored.
    #[cfg(target_os = "linux")]
    for signal in [32, 33] {
        // SAFETY: the kernel reads one action of at most this size, and all zeros are the default one.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, [0_u64; 4].as_ptr(), 0_usize, 8_usize) };
    }
    let _ = pthread_sigmask(SigmaskHow::SIG_SETMASK, Some(&SigSet::empty()), None);
    rustix::process::umask(Mode::from_raw_mode(0o022));
}

/// Closes all descriptors but the three standard streams. Call it before anything is opened.
///
/// A daemon would hold them for its whole life, and one may be the caller's output, as with `3>&1`.
pub fn close_inherited_descriptors() {
    for descriptor in open_descriptors().into_iter().filter(|&descriptor| descriptor > 2) {
        let _ = nix::unistd::close(descriptor);
    }
}

pub fn open_descriptors() -> Vec<i32> {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Blocks all signals in the calling thread, so that other threads receive them.
pub fn block_signals_in_thread() {
    let _ = pthread_sigmask(SigmaskHow::SIG_SETMASK, Some(&SigSet::all()), None);
}

/// Whether the caller asked for this signal to be ignored, as `nohup` does.
pub fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, this only fills in `action`, for which all zeros are valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Forks, and returns the child's id in the parent and `None` in the child. The process must have only one thread.
pub fn fork() -> io::Result<Option<i32>> {
    // SAFETY: a worker forks first thing, with one thread, so the child inherits no lock that is held.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child.as_raw()),
        ForkResult::Child => None,
    })
}

/// Reaps every child that has ended, and discards the statuses.
pub(super) fn reap_children() {
    while next_child_event().is_some() {}
}

/// The id and raw status of a child, or a traced thread, that has ended or stopped. This never waits.
pub fn next_child_event() -> Option<(i32, i32)> {
    #[cfg(target_os = "linux")]
    let threads_too = libc::__WALL;
    #[cfg(not(target_os = "linux"))]
    let threads_too = 0;
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::WUNTRACED | threads_too) };
    (pid > 0).then_some((pid, status))
}
