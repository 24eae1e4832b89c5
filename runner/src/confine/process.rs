//! Starting processes from a clean state: no inherited descriptor, signal setting or umask.

use std::ffi::{CStr, CString, c_char};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::signal::{SigSet, SigmaskHow, pthread_sigmask};
use nix::unistd::ForkResult;
use rustix::fs::Mode;

/// Undoes what the caller's shell handed down. Call it before anything is opened.
pub fn shed_inheritance() {
    close_inherited_descriptors();
    for signal in (1..=64).filter(|signal| *signal != libc::SIGPIPE) {
        // SAFETY: the default action runs none of our code, and a number that is no signal is refused.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let _ = pthread_sigmask(SigmaskHow::SIG_SETMASK, Some(&SigSet::empty()), None);
    rustix::process::umask(Mode::from_raw_mode(0o022));
}

/// A daemon would hold them for its whole life, and one may be the caller's output, as with `3>&1`.
/// Call it before anything is opened.
pub fn close_inherited_descriptors() {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        let _ = nix::unistd::close(descriptor);
    }
}

/// Leaves signals to the other threads.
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

/// The child's id in the parent, and `None` in the child. The process must not have started a thread.
pub fn fork() -> io::Result<Option<i32>> {
    // SAFETY: a worker forks first thing, with one thread, so the child inherits no lock that is held.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child.as_raw()),
        ForkResult::Child => None,
    })
}

/// The id and raw status of a child, or a traced thread, that has ended or stopped.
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

/// Starts a program in the current directory, in a process group of its own, with default signals.
///
/// `std::process::Command` would leave the C library's own two signals ignored, and copies the environment twice.
pub fn spawn(program: &CStr, words: &[CString], env: &[CString], streams: &[OwnedFd; 3]) -> io::Result<i32> {
    let (words, env) = (pointers(words), pointers(env));
    let check = |code| if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) };
    let flags = libc::POSIX_SPAWN_SETPGROUP | libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK;
    let (mut actions, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (actions, attributes) = (actions.as_mut_ptr(), attributes.as_mut_ptr());
    let (mut every_signal, no_signal) = (MaybeUninit::<libc::sigset_t>::uninit(), SigSet::empty());
    let mut pid = 0;
    // SAFETY: both objects are initialised before use and destroyed once. A signal set is a plain array of
    // bits. The strings outlive the call, and both lists of them end in a null pointer.
    unsafe {
        every_signal.as_mut_ptr().write_bytes(0xff, 1);
        check(libc::posix_spawn_file_actions_init(actions))?;
        let spawned = check(libc::posix_spawnattr_init(attributes)).and_then(|()| {
            let prepared = (0..).zip(streams).try_for_each(|(number, stream)| {
                check(libc::posix_spawn_file_actions_adddup2(actions, stream.as_raw_fd(), number))
            });
            let spawned = prepared
                .and(check(libc::posix_spawnattr_setsigdefault(attributes, every_signal.as_ptr())))
                .and(check(libc::posix_spawnattr_setsigmask(attributes, no_signal.as_ref())))
                .and(check(libc::posix_spawnattr_setflags(attributes, flags as libc::c_short)))
                .and_then(|()| {
                    let program = program.as_ptr();
                    check(libc::posix_spawn(
                        &mut pid,
                        program,
                        actions,
                        attributes,
                        words.as_ptr(),
                        env.as_ptr(),
                    ))
                });
            libc::posix_spawnattr_destroy(attributes);
            spawned
        });
        libc::posix_spawn_file_actions_destroy(actions);
        spawned.map(|()| pid)
    }
}

/// Like [`spawn`], but the process runs its program only once it gets SIGUSR1, so that a tracer misses no call.
/// The calling thread must block that signal.
pub fn spawn_held(
    program: &CStr,
    words: &[CString],
    env: &[CString],
    streams: &[OwnedFd; 3],
) -> io::Result<i32> {
    let (words, env) = (pointers(words), pointers(env));
    let (release, no_signal) = (SigSet::from(nix::sys::signal::SIGUSR1), SigSet::empty());
    let complaint = [b"cannot run ", program.to_bytes(), b"\n"].concat();
    // SAFETY: the child allocates nothing and takes no lock, so the other threads' absence does not matter. The
    // strings outlive the calls, and both lists of them end in a null pointer.
    unsafe {
        if let ForkResult::Parent { child } = nix::unistd::fork()? {
            libc::setpgid(child.as_raw(), 0);
            return Ok(child.as_raw());
        }
        libc::sigwait(release.as_ref(), &mut 0);
        for (number, stream) in (0..).zip(streams) {
            libc::dup2(stream.as_raw_fd(), number);
        }
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        // The C library refuses to reset its own two. All zeros are the default action.
        #[cfg(target_os = "linux")]
        for signal in [32, 33] {
            libc::syscall(libc::SYS_rt_sigaction, signal, [0_u64; 4].as_ptr(), 0_usize, 8_usize);
        }
        libc::sigprocmask(libc::SIG_SETMASK, no_signal.as_ref(), std::ptr::null_mut());
        libc::execve(program.as_ptr(), words.as_ptr().cast(), env.as_ptr().cast());
        libc::write(2, complaint.as_ptr().cast(), complaint.len());
        libc::_exit(127)
    }
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
}
