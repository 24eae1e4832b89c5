//! Starts a test's process with as few system calls as possible.
//!
//! `std::process::Command` uses `posix_spawn`, which makes some 70 calls to reset what a worker never set. On Linux
//! this file calls `clone` with shared memory instead. It uses `fork` on other systems, and for a child that must wait
//! for its tracer. Either way the child runs [`PreparedExec::exec`], and must neither allocate nor take a lock.

use std::ffi::{CString, c_char};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::signal::{SIGUSR1, SigSet};
use nix::unistd::ForkResult;

/// A program to start in the current directory, in a process group of its own, with default signals.
pub struct Program {
    pub path: CString,
    /// The arguments, with the program's name first.
    pub words: Vec<CString>,
    /// The `NAME=value` entries of the environment.
    pub env: Vec<CString>,
    /// Standard input, output and error.
    pub streams: [OwnedFd; 3],
}

/// The arguments of `execve`. The parent builds them, since the child of a process with threads must not allocate.
struct PreparedExec<'a> {
    program: &'a Program,
    words: Vec<*const c_char>,
    env: Vec<*const c_char>,
}

/// The memory through which the parent and the child of `clone` talk.
#[cfg(target_os = "linux")]
struct SharedWithChild<'a> {
    prepared: PreparedExec<'a>,
    /// Why the child could not run the program.
    failure: Option<io::Error>,
}

/// To spawn, the process must have called `reset_inherited_state`, and the thread must block all signals.
impl Program {
    /// Starts the program, and returns its process's id.
    #[cfg(target_os = "linux")]
    pub fn spawn(&self) -> io::Result<i32> {
        extern "C" fn child(shared: *mut libc::c_void) -> libc::c_int {
            // SAFETY: this is `shared` below, and its thread sleeps until this process has run a program or ended.
            let shared = unsafe { &mut *shared.cast::<SharedWithChild>() };
            shared.failure = Some(shared.prepared.exec());
            127
        }
        let mut shared = SharedWithChild { prepared: self.prepare(), failure: None };
        let mut stack = std::mem::MaybeUninit::<[u128; 4096]>::uninit();
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the stack is aligned, grows down from its end, and is far larger than `child` needs. It and
        // `shared` outlive the child's use of them, as the call returns only once the child has run a program or
        // ended.
        let pid =
            unsafe { libc::clone(child, stack.as_mut_ptr().add(1).cast(), flags, (&raw mut shared).cast()) };
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        match shared.failure {
            Some(failure) => Err(failure),
            None => Ok(pid),
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn spawn(&self) -> io::Result<i32> {
        self.fork(false)
    }

    /// Starts a process that runs the program only once it gets SIGUSR1, so that a tracer can attach and miss no call.
    pub fn spawn_paused(&self) -> io::Result<i32> {
        self.fork(true)
    }

    fn fork(&self, waits_for_release: bool) -> io::Result<i32> {
        let prepared = self.prepare();
        let release = SigSet::from(SIGUSR1);
        let failure_message = [b"cannot run ", self.path.to_bytes(), b"\n"].concat();
        // SAFETY: the child allocates nothing and takes no lock, so the other threads' absence does not matter.
        unsafe {
            if let ForkResult::Parent { child } = nix::unistd::fork()? {
                // The child makes its group too. Doing it here as well means that the group exists on return.
                libc::setpgid(child.as_raw(), 0);
                return Ok(child.as_raw());
            }
            if waits_for_release {
                let _ = release.wait();
            }
            prepared.exec();
            libc::write(2, failure_message.as_ptr().cast(), failure_message.len());
            libc::_exit(127)
        }
    }

    fn prepare(&self) -> PreparedExec<'_> {
        PreparedExec { program: self, words: null_terminated(&self.words), env: null_terminated(&self.env) }
    }
}

fn null_terminated(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

impl PreparedExec<'_> {
    /// Replaces this process with the program. It returns only if that fails.
    fn exec(&self) -> io::Error {
        // SAFETY: the strings outlive the calls, and both lists of them end in a null pointer.
        unsafe {
            libc::setpgid(0, 0);
            // This ends the child if the worker dies before it has tethered the whole group.
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            for (number, stream) in (0..).zip(&self.program.streams) {
                libc::dup2(stream.as_raw_fd(), number);
            }
            // SIGPIPE is the only signal that a worker ignores. `execve` resets those that have a handler.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_SETMASK, SigSet::empty().as_ref(), std::ptr::null_mut());
            libc::execve(self.program.path.as_ptr(), self.words.as_ptr(), self.env.as_ptr());
        }
        io::Error::last_os_error()
    }
}
