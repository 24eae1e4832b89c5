//! The clock that stamps files.

use std::time::{Duration, SystemTime};

/// How far a file's time may lie behind the real time. The kernel advances that clock only once a tick.
pub const STAMP_LAG: Duration = Duration::from_millis(20);

/// The earliest time that a file can have if it is made or changed from now on.
pub fn earliest_new_stamp() -> SystemTime {
    SystemTime::now() - STAMP_LAG
}
