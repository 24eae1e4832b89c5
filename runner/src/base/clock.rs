//! The clock that stamps files.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// How far a file's time may lie behind the real time. The kernel advances that clock only once a tick.
pub const STAMP_LAG: Duration = Duration::from_millis(20);

/// The earliest time that a file can have if it is made or changed from now on.
pub fn earliest_new_stamp() -> SystemTime {
    SystemTime::now() - STAMP_LAG
}

/// When the file's content or metadata last changed. Unlike the time of modification, no program can set this.
pub fn changed_at(file: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}
