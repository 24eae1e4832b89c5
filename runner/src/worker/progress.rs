//! Tells when a job that runs many tests has got through another, so that each of them gets the whole `timeout`.

use std::path::PathBuf;
use std::time::Duration;

pub struct ProgressWatch {
    /// The job adds to it after each test.
    file: PathBuf,
    length: u64,
    timeout: Duration,
}

impl ProgressWatch {
    pub fn new(file: PathBuf, timeout: Duration) -> Self {
        Self { file, length: 0, timeout }
    }

    /// The time that the job now has, if it has made progress since the last call.
    pub fn new_allowance(&mut self) -> Option<Duration> {
        let length = self.file.symlink_metadata().ok()?.len();
        (std::mem::replace(&mut self.length, length) < length).then_some(self.timeout)
    }
}
