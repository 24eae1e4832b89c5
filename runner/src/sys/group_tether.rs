//! Has the kernel kill a process group when this process dies, even of KILL. Only Linux can.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;

/// Both ends of one pipe. Whichever is closed first, the other signals its owner.
pub struct GroupTether(PipeReader, PipeWriter);

impl GroupTether {
    pub fn new() -> io::Result<Self> {
        const SET_SIGNAL: libc::c_int = 10;
        let (reader, writer) = io::pipe()?;
        let tether = Self(reader, writer);
        tether.set(SET_SIGNAL, libc::SIGKILL);
        tether.set(libc::F_SETFL, libc::O_ASYNC);
        Ok(tether)
    }

    /// In place of the group before it.
    pub fn hold(&self, group: i32) {
        self.set(libc::F_SETOWN, -group);
    }

    fn set(&self, what: libc::c_int, value: libc::c_int) {
        if cfg!(target_os = "linux") {
            for end in [self.0.as_raw_fd(), self.1.as_raw_fd()] {
                // SAFETY: each of these requests takes a number, and the descriptor is open.
                unsafe { libc::fcntl(end, what, value) };
            }
        }
    }
}

impl Drop for GroupTether {
    fn drop(&mut self) {
        self.hold(0);
    }
}
