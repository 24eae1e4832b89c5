//! Says when a run should save what it has learnt so far, in case it is killed.

use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Saving takes at most one part in so many of a run's time.
const SHARE_OF_TIME: u32 = 20;

pub struct SavePace {
    next: Instant,
}

impl SavePace {
    pub fn at_once() -> Self {
        Self { next: Instant::now() }
    }

    /// The pace after a save that began at this time, and has just ended.
    pub fn after(began: Instant) -> Self {
        Self { next: Instant::now() + SHORTEST_PAUSE.max(began.elapsed() * SHARE_OF_TIME) }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next
    }
}
