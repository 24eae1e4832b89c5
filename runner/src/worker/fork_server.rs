//! One fork server: a process that has loaded a family's tests, and makes each process for them as a copy of itself.

use std::io;
use std::path::Path;
use std::rc::Rc;

use rustix::process::Signal;

use super::channel::ProcessChannel;
use super::sandbox_image::FolderImage;
use crate::base::paths::AnyPath;
use crate::sys::inheritance::next_child_event;
use crate::sys::process;
use crate::sys::wait::Deadline;

pub struct ForkServer {
    /// The id of the server's command.
    pub id: usize,
    pub channel: Rc<ProcessChannel>,
    /// The server's process, and the wrappers that started it and wait for it.
    pub processes: Vec<i32>,
    /// Loaded modules remember paths, so each of the server's forks gets its new sandbox at this same path.
    pub sandbox: AnyPath,
    /// What the sandbox held once the server had loaded the tests.
    pub sandbox_image: FolderImage,
    /// What a private `/tmp` held then.
    pub tmp_image: FolderImage,
    /// What the server made elsewhere, which its tests may need.
    pub made_outside: Vec<AnyPath>,
}

impl ForkServer {
    pub fn restore_sandbox(&self) -> io::Result<()> {
        rustix::fs::mkdir(&*self.sandbox, rustix::fs::Mode::RWXU)?;
        self.sandbox_image.restore(&self.sandbox)?;
        self.tmp_image.restore(Path::new("/tmp"))
    }

    /// A fork runs the exit handlers that loading has registered, and these may remove what the server made.
    pub fn has_lost_files(&self) -> bool {
        self.made_outside.iter().any(|path| path.symlink_metadata().is_err())
    }

    pub fn kill(&self) {
        for pid in &self.processes {
            process::send(*pid, Signal::KILL);
        }
        // The server is reaped, so that the processor time of its tests counts as the run's.
        let _ = Deadline::after(process::KILL_LIMIT).poll(|| {
            while next_child_event().is_some() {}
            Ok(self.processes.iter().all(|pid| process::read(*pid).is_none()).then_some(()))
        });
    }
}
