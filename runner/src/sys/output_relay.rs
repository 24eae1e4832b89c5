//! Passes the output of `before` and `after` on to standard error, and drops it once nobody reads that.
//!
//! In `tripline test | tee log`, Ctrl-C ends `tee` too. A line that wrote to that pipe itself would die of SIGPIPE,
//! half-way through its cleaning up.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags};

pub struct OutputRelay {
    pub input: PipeWriter,
    /// Whoever passes output on holds the lock, which keeps the output in order.
    waiting: Arc<Mutex<PipeReader>>,
}

impl OutputRelay {
    /// Starts a thread that lasts as long as the process.
    pub fn start() -> io::Result<Self> {
        let (output, input) = io::pipe()?;
        let watched = output.try_clone()?;
        let waiting = Arc::new(Mutex::new(output));
        let relay = Self { input: input.try_clone()?, waiting: Arc::clone(&waiting) };
        std::thread::Builder::new().spawn(move || {
            // With a writing end of its own, the thread never sees the pipe close.
            let own = Self { input, waiting };
            loop {
                let _ = rustix::event::poll(&mut [PollFd::new(&watched, PollFlags::IN)], None);
                own.flush();
            }
        })?;
        Ok(relay)
    }

    /// Passes on all that has been written so far.
    pub fn flush(&self) {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = vec![0; rustix::io::ioctl_fionread(&*waiting).unwrap_or(0) as usize];
        if waiting.read_exact(&mut bytes).is_ok() {
            let _ = io::stderr().write_all(&bytes);
        }
    }
}
