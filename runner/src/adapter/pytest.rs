//! pytest, driven through the plugin in `pytest_plugin.py`.

use super::failure;
use super::lines::{Kept, number};
use crate::case::{Exit, Verdict};

/// pytest's exit code when it has no test to run, as when a whole module skips.
const NOTHING_COLLECTED: Exit = Exit::Code(5);

#[derive(Default)]
pub struct Tally {
    passed: Option<u64>,
    skips: Kept,
    failing: Kept,
}

impl Tally {
    pub fn read(&mut self, line: &[u8]) {
        if let Some(count) = line.strip_prefix(b"tripline-pytest passed ") {
            self.passed = number(count).map(|(count, _)| count);
        } else if let Some(reason) = line.strip_prefix(b"tripline-pytest skipped ") {
            self.skips.push(reason);
        } else if line.starts_with(b"FAILED ") || line.starts_with(b"ERROR ") {
            self.failing.push(line);
        }
    }

    pub fn verdict(self, exit: Exit) -> Verdict {
        if !exit.is_success() && exit != NOTHING_COLLECTED {
            return Verdict::Fail {
                reason: format!("pytest {exit}"),
                failing_lines: self.failing.into_lines(),
            };
        }
        match (self.passed, self.skips.first()) {
            (None, _) => failure("pytest ended before it reported a result"),
            (Some(0), Some(reason)) => Verdict::Skip { reason: reason.to_owned() },
            (Some(0), None) => failure("did not run: pytest listed this id, and then ran no test by it"),
            (Some(_), _) => Verdict::Pass { partial_skips: self.skips.into_lines() },
        }
    }
}
