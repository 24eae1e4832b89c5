//! Starts a test's process. `posix_spawn` would make some 70 system calls to reset what a worker never set.

use std::ffi::{CString, c_char};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::signal::{SIGUSR1, SigSet};
use nix::unistd::ForkResult;

/// A program to start in the current directory, in a process group of its own, with default signals.
pub struct Program {
    pub path: CString,
    pub words: Vec<CString>,
    pub env: Vec<CString>,
    pub streams: [OwnedFd; 3],
}

/// All that the child needs, made beforehand: beside other threads it must not allocate.
struct Prepared<'a> {
    program: &'a Program,
    words: Vec<*const c_char>,
    env: Vec<*const c_char>,
}

/// Both need a process that has called `shed_inheritance`, and a thread that blocks all signals.
impl Program {
    #[cfg(target_os = "linux")]
    pub fn spawn(&self) -> io::Result<i32> {
        extern "C" fn child(shared: *mut libc::c_void) -> libc::c_int {
            // SAFETY: this is `shared` below, and its thread sleeps until this process has run a program or ended.
            let (prepared, failure) = unsafe { &mut *shared.cast::<(Prepared, Option<io::Error>)>() };
            *failure = Some(prepared.run());
            127
        }
        let mut shared = (self.prepare(), None::<io::Error>);
        let mut stack = std::mem::MaybeUninit::<[u128; 4096]>::uninit();
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the stack is aligned, grows down from its end, and is far larger than `child` needs. It and
        // `shared` outlive the child's use of them, as the call returns only once the child has let go.
        let pid =
            unsafe { libc::clone(child, stack.as_mut_ptr().add(1).cast(), flags, (&raw mut shared).cast()) };
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        shared.1.map_or(Ok(pid), Err)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn spawn(&self) -> io::Result<i32> {
        self.fork(false)
    }

    /// The process runs its program only once it gets SIGUSR1, so that a tracer misses no call.
    pub fn spawn_held(&self) -> io::Result<i32> {
        self.fork(true)
    }

    fn fork(&self, is_held: bool) -> io::Result<i32> {
        let (prepared, release) = (self.prepare(), SigSet::from(SIGUSR1));
        let complaint = [b"cannot run ", self.path.to_bytes(), b"\n"].concat();
        // SAFETY: the child allocates nothing and takes no lock, so the other threads' absence does not matter.
        unsafe {
            if let ForkResult::Parent { child } = nix::unistd::fork()? {
                libc::setpgid(child.as_raw(), 0);
                return Ok(child.as_raw());
            }
            if is_held {
                let _ = release.wait();
            }
            prepared.run();
            libc::write(2, complaint.as_ptr().cast(), complaint.len());
            libc::_exit(127)
        }
    }

    fn prepare(&self) -> Prepared<'_> {
        let pointers =
            |strings: &[CString]| strings.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect();
        Prepared { program: self, words: pointers(&self.words), env: pointers(&self.env) }
    }
}

impl Prepared<'_> {
    /// Becomes the program, or says why not.
    fn run(&self) -> io::Error {
        // SAFETY: the strings outlive the calls, and both lists of them end in a null pointer.
        unsafe {
            libc::setpgid(0, 0);
            // Until the worker has tethered the whole group.
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            for (number, stream) in (0..).zip(&self.program.streams) {
                libc::dup2(stream.as_raw_fd(), number);
            }
            // The only one that a worker ignores. Running a program resets those that have a handler.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_SETMASK, SigSet::empty().as_ref(), std::ptr::null_mut());
            libc::execve(self.program.path.as_ptr(), self.words.as_ptr(), self.env.as_ptr());
        }
        io::Error::last_os_error()
    }
}
