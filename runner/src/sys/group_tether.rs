//! Has the kernel kill a process group when this process dies, even if it dies of SIGKILL.
//!
//! Linux can send a chosen signal to a descriptor's "owner" when the descriptor becomes ready. Here the descriptors are
//! the ends of a pipe, the owner is the group, and the signal is SIGKILL. Nothing is written to the pipe, so an end
//! only becomes ready when the other is closed. On other systems this type does nothing.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;

/// `F_SETSIG`, which the `libc` crate lacks.
const SET_SIGNAL: libc::c_int = 10;

/// Both ends are armed, since a dying process may close either of them first.
pub struct GroupTether {
    reader: PipeReader,
    writer: PipeWriter,
}

impl GroupTether {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let tether = Self { reader, writer };
        tether.fcntl_both(SET_SIGNAL, libc::SIGKILL);
        tether.fcntl_both(libc::F_SETFL, libc::O_ASYNC);
        Ok(tether)
    }

    /// Ties this process group to the life of this process, and releases the previous group.
    pub fn hold(&self, group: i32) {
        self.fcntl_both(libc::F_SETOWN, -group);
    }

    fn fcntl_both(&self, request: libc::c_int, value: libc::c_int) {
        if cfg!(target_os = "linux") {
            for end in [self.reader.as_raw_fd(), self.writer.as_raw_fd()] {
                // SAFETY: each of these requests takes a number, and the descriptor is open.
                unsafe { libc::fcntl(end, request, value) };
            }
        }
    }
}

impl Drop for GroupTether {
    fn drop(&mut self) {
        // An orderly drop releases the group, before the pipe closes.
        self.hold(0);
    }
}
