//! The verdict of a pytest run, from the closing lines of the plugin.

use super::keys::SYNTAX;
use super::plugin::LINE_PREFIX;
use crate::base::lines::{Kept, number};
use crate::kinds::reader::LineReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{Exit, OutputFormat, Verdict};

/// pytest's exit code when it has no test to run, as when a whole module skips.
const NOTHING_COLLECTED: Exit = Exit::Code(5);

/// The dialect carries the start of the plugin's lines to the worker that reads them.
pub fn format() -> OutputFormat {
    OutputFormat::of_kind(SYNTAX.name, &LINE_PREFIX)
}

#[derive(Default)]
pub struct PytestReader {
    prefix: String,
    passed: Option<u64>,
    skips: Kept,
    /// The lines of pytest's own summary.
    failing: Kept,
    failed: Kept,
    /// Listed, and without a result.
    unfinished: Kept,
    /// Failed, and then run again by a plugin until they did not.
    repeated: Kept,
}

impl PytestReader {
    pub fn new(dialect: &str) -> Self {
        Self { prefix: dialect.to_owned(), ..Self::default() }
    }
}

impl LineReader for PytestReader {
    fn read(&mut self, line: &[u8]) {
        let Some(line) = line.strip_prefix(self.prefix.as_bytes()) else {
            if line.starts_with(b"FAILED ") || line.starts_with(b"ERROR ") {
                self.failing.push(line);
            }
            return;
        };
        match line.split_at(memchr::memchr(b' ', line).map_or(0, |at| at + 1)) {
            (b"passed ", count) => self.passed = number(count).map(|(count, _)| count),
            (b"skipped ", reason) => self.skips.push(reason),
            (b"failed ", name) => self.failed.push(name),
            (b"unfinished ", name) => self.unfinished.push(&[b"no result: ", name].concat()),
            (b"repeated ", name) => self.repeated.push(&[b"failed at first: ", name].concat()),
            _ => {}
        }
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        let fail =
            |reason: String, lines: Kept| Ok(Verdict::Fail { reason, failing_lines: lines.into_lines() });
        if !exit.is_success() && exit != NOTHING_COLLECTED {
            return fail(format!("pytest {exit}"), self.failing);
        }
        if self.failed.first().is_some() {
            return fail(format!("a test failed, though pytest {exit}"), self.failed);
        }
        if self.unfinished.first().is_some() {
            let why = "pytest did not run a listed test to its end".to_owned();
            return Err(UnfinishedTest::ResultsMissing { why, failing_lines: self.unfinished.into_lines() });
        }
        if self.repeated.first().is_some() {
            if self.passed.is_none_or(|count| count == 0) {
                return fail("failed, and a pytest plugin then ran it again".to_owned(), self.repeated);
            }
            let (partial_skips, failures) = (self.skips.into_lines(), self.repeated.into_lines());
            return Ok(Verdict::PassOnRetry { partial_skips, failures });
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
    use super::LINE_PREFIX;
    use crate::kinds::reader::judged;

    #[test]
    fn only_a_test_that_the_plugin_saw_pass_passes() {
        // `@` stands for the start of the plugin's lines.
        for (output, code, expected) in [
            ("@passed 1\n", 0, "pass"),
            ("@skipped no jq\n@passed 2\n", 0, "pass | no jq"),
            ("@skipped no jq\n@passed 0\n", 5, "skip: no jq"),
            ("@passed 0\n", 5, "fail: did not run"),
            ("1 passed in 0.01s\ntripline-pytest passed 1\n", 0, "fail: pytest ended before"),
            ("FAILED a.py::b\n@passed 1\n", 1, "fail: pytest exited with 1 | FAILED a.py::b"),
            ("@failed b\n@passed 1\n", 0, "fail: a test failed, though pytest exited with 0 | b"),
            ("@unfinished b\n@skipped no jq\n@passed 0\n", 0, "fail: pytest did not run a listed test"),
            ("@repeated b\n@passed 1\n", 0, "flaky | failed at first: b"),
            ("@repeated b\n@skipped no jq\n@passed 0\n", 0, "fail: failed, and a pytest plugin then"),
        ] {
            let verdict = judged(&super::format(), &output.replace('@', &LINE_PREFIX), code);
            assert!(verdict.starts_with(expected), "{output:?}: {verdict}");
        }
    }
}
