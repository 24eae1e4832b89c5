//! What a reporter sees of a run as it goes.

use std::io::Write;
use std::time::Duration;

use crate::model::TestOutcome;

#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// The first event. Reporters print `run_id`: by it the `checkout` guard knows a log of the run itself.
    RunStarted {
        run_id: &'a str,
        tests: usize,
        families: usize,
        jobs: usize,
    },
    TestStarted {
        id: &'a str,
    },
    /// Ends the `TestStarted` that stood for several tests in one start.
    SharedStartEnded {
        id: &'a str,
    },
    /// Sent each time that a test has run for another minute.
    TestSlow {
        id: &'a str,
        family: &'a str,
        elapsed: Duration,
    },
    /// An attempt is going to be replaced, and `TestStarted` will follow again.
    TestRetried {
        attempt: &'a TestOutcome,
    },
    /// Sent once for every test, also for one that never started.
    TestFinished(&'a TestOutcome),
}

pub trait Reporter {
    fn report(&mut self, event: Event<'_>);

    /// Shows a line that the user must see even of a silent run, such as whom it waits for.
    fn notice(&mut self, line: &str) {
        let _ = writeln!(std::io::stderr(), "tripline: {line}");
    }

    /// Called about once a second or more, when work of the reporter's own delays no test's start.
    fn before_waiting(&mut self) {}
}

impl<F: FnMut(Event<'_>)> Reporter for F {
    fn report(&mut self, event: Event<'_>) {
        self(event);
    }
}
