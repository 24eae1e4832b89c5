//! The verdict of a pytest run, from the closing lines of the plugin.

use super::keys::SYNTAX;
use crate::base::lines::{Kept, number};
use crate::kinds::reader::LineReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{Exit, OutputFormat, Verdict};

/// pytest's exit code when it has no test to run, as when a whole module skips.
const NOTHING_COLLECTED: Exit = Exit::Code(5);

pub fn format() -> OutputFormat {
    OutputFormat::of_kind(SYNTAX.name, "plugin")
}

#[derive(Default)]
pub struct PytestReader {
    passed: Option<u64>,
    skips: Kept,
    failing: Kept,
}

impl LineReader for PytestReader {
    fn read(&mut self, line: &[u8]) {
        if let Some(count) = line.strip_prefix(b"tripline-pytest passed ") {
            self.passed = number(count).map(|(count, _)| count);
        } else if let Some(reason) = line.strip_prefix(b"tripline-pytest skipped ") {
            self.skips.push(reason);
        } else if line.starts_with(b"FAILED ") || line.starts_with(b"ERROR ") {
            self.failing.push(line);
        }
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        if !exit.is_success() && exit != NOTHING_COLLECTED {
            return Ok(Verdict::Fail {
                reason: format!("pytest {exit}"),
                failing_lines: self.failing.into_lines(),
            });
        }
        match (self.passed, self.skips.first()) {
            (None, _) => Err(UnfinishedTest::results_missing("pytest ended before it reported a result")),
            (Some(0), Some(reason)) => Ok(Verdict::Skip { reason: reason.to_owned() }),
            (Some(0), None) => {
                Err(UnfinishedTest::NotRun { why: "pytest listed this id, and then ran no test by it" })
            }
            (Some(_), _) => Ok(Verdict::Pass { partial_skips: self.skips.into_lines() }),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::kinds::reader::judged;

    #[test]
    fn only_a_test_that_the_plugin_saw_pass_passes() {
        for (output, code, expected) in [
            ("tripline-pytest passed 1\n", 0, "pass"),
            ("tripline-pytest skipped no jq\ntripline-pytest passed 2\n", 0, "pass | no jq"),
            ("tripline-pytest skipped no jq\ntripline-pytest passed 0\n", 5, "skip: no jq"),
            ("tripline-pytest passed 0\n", 5, "fail: did not run"),
            ("1 passed in 0.01s\n", 0, "fail: pytest ended before"),
            ("FAILED a.py::b\ntripline-pytest passed 1\n", 1, "fail: pytest exited with 1 | FAILED a.py::b"),
        ] {
            let verdict = judged(&super::format(), output, code);
            assert!(verdict.starts_with(expected), "{output:?}: {verdict}");
        }
    }
}
