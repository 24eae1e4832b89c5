//! The verdict of one Go test and of its subtests, from the lines of `-test.v`.
//!
//! Go prints `=== RUN NAME` when a test starts, and `--- PASS: NAME (0.00s)` when it ends. Subtests may take turns,
//! and a `===` line says which one the output after it belongs to. Each subtest is reported as a case.

use std::collections::HashMap;
use std::time::Duration;

use crate::base::lines::{FirstLines, number, text};
use crate::kinds::file_tests::id_part;
use crate::kinds::reader::LineReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{CaseOutcome, Exit, Status, Verdict};

const MAX_SUBTESTS: usize = 100_000;
/// How much output is kept for all tests together, and for each one.
const MAX_KEPT_BYTES: usize = 32 << 20;
const MAX_KEPT_BYTES_PER_TEST: usize = 16 << 10;
/// Each of these marks stands before the name of the test that prints next.
const TURN_MARKS: [&str; 3] = ["=== RUN   ", "=== CONT  ", "=== NAME  "];
const RESULT_MARKS: [(&str, Status); 3] =
    [("--- PASS: ", Status::Pass), ("--- FAIL: ", Status::Fail), ("--- SKIP: ", Status::Skip)];

pub struct GoReader {
    /// The test itself, followed by its subtests.
    tests: Vec<GoTest>,
    index_by_name: HashMap<String, usize>,
    /// The index of the test whose turn it is to print, or `None` until a test has started.
    current: Option<usize>,
    /// Whether a `FAIL` line, with which the program ends, came after the last result.
    says_fail: bool,
    kept_bytes: usize,
}

#[derive(Default)]
struct GoTest {
    /// The full name, such as `TestA/b`.
    name: String,
    result: Option<(Status, Duration)>,
    /// What the test logged last. For a skip, that is the reason.
    message: Option<String>,
    output: String,
}

impl GoReader {
    pub fn new(name: &str) -> Self {
        Self {
            tests: vec![GoTest { name: name.into(), ..GoTest::default() }],
            index_by_name: HashMap::from([(name.into(), 0)]),
            current: None,
            says_fail: false,
            kept_bytes: 0,
        }
    }

    fn top_test(&self) -> &GoTest {
        &self.tests[0]
    }

    fn subtests(&self) -> &[GoTest] {
        &self.tests[1..]
    }

    /// The index of the test or subtest with this name. A new subtest is added, while there is room.
    fn find_or_add(&mut self, name: &str) -> Option<usize> {
        let is_subtest = name.strip_prefix(&self.top_test().name).is_some_and(|rest| rest.starts_with('/'));
        if is_subtest && self.tests.len() <= MAX_SUBTESTS && !self.index_by_name.contains_key(name) {
            self.index_by_name.insert(name.to_owned(), self.tests.len());
            self.tests.push(GoTest { name: name.to_owned(), ..GoTest::default() });
        }
        self.index_by_name.get(name).copied()
    }

    /// Keeps a line as the output of the test whose turn it is.
    fn keep_output(&mut self, line: &str) {
        let Some(index) = self.current else { return };
        let test = &mut self.tests[index];
        if self.kept_bytes < MAX_KEPT_BYTES && test.output.len() < MAX_KEPT_BYTES_PER_TEST {
            self.kept_bytes += line.len();
            test.output.extend([line, "\n"]);
        }
        let has_room = index == 0 || self.kept_bytes < MAX_KEPT_BYTES;
        if has_room && let Some(message) = logged_message(line) {
            test.message = if message.is_empty() { None } else { Some(message.to_owned()) };
        }
    }

    fn has_passed_or_skipped(&self) -> bool {
        matches!(self.top_test().status(), Some(Status::Pass | Status::Skip))
    }

    /// A line with the name and the reason of each subtest that has this status.
    fn subtest_lines(&self, status: Status) -> Vec<String> {
        let mut lines = FirstLines::default();
        for test in self.subtests().iter().filter(|test| test.status() == Some(status)) {
            lines.push(format!("{}: {}", test.name, test.reason()).as_bytes());
        }
        lines.into_lines()
    }

    fn failure(&self, reason: String) -> Verdict {
        Verdict::Fail { reason, failing_lines: self.subtest_lines(Status::Fail) }
    }

    /// The case for a subtest, unless it is none of this test's.
    fn case_of(&self, subtest: &GoTest) -> Option<CaseOutcome> {
        let name = id_part(&subtest.name[self.top_test().name.len() + "/".len()..]);
        let case = match subtest.result {
            Some((Status::Pass, duration)) => {
                CaseOutcome { duration, ..CaseOutcome::new(name, Status::Pass, None) }
            }
            Some((Status::Skip, duration)) => {
                CaseOutcome { duration, ..CaseOutcome::new(name, Status::Skip, Some(subtest.reason())) }
            }
            // Under a test that passed, a failed or unfinished subtest is that of a program which the test started.
            _ if self.has_passed_or_skipped() => return None,
            Some((_, duration)) => {
                let output = if subtest.output.is_empty() { None } else { Some(subtest.output.clone()) };
                CaseOutcome {
                    duration,
                    output,
                    ..CaseOutcome::new(name, Status::Fail, subtest.message.clone())
                }
            }
            None => {
                let reason = "its test ended before Go reported it".to_owned();
                CaseOutcome::new(name, Status::Cancelled, Some(reason))
            }
        };
        Some(case)
    }
}

impl GoTest {
    fn status(&self) -> Option<Status> {
        self.result.map(|(status, _)| status)
    }

    fn reason(&self) -> String {
        self.message.clone().unwrap_or_else(|| "no reason given".to_owned())
    }
}

/// The message in a line such as `    a_test.go:4: message`.
fn logged_message(line: &str) -> Option<&str> {
    let (_, after_indent) = line.split_once("    ")?;
    let (_, after_file) = after_indent.split_once(".go:")?;
    let (_, after_line_number) = number(after_file.as_bytes())?;
    let message = after_line_number.strip_prefix(b":")?;
    Some(str::from_utf8(message).ok()?.trim())
}

/// Parses `--- PASS: NAME (0.00s)` and the like. Such a line may be stuck to the end of what a test has printed, so the
/// last mark in the line counts.
fn parse_result(line: &str) -> Option<(&str, Status, Duration)> {
    let (rest, seconds) = line.strip_suffix("s)")?.rsplit_once(" (")?;
    let duration = Duration::try_from_secs_f64(seconds.parse().ok()?).unwrap_or_default();
    let named =
        RESULT_MARKS.iter().filter_map(|(mark, status)| Some((rest.rsplit_once(mark)?.1, *status, duration)));
    named.min_by_key(|(name, ..)| name.len())
}

impl LineReader for GoReader {
    fn read(&mut self, line: &[u8]) {
        let line = &*String::from_utf8_lossy(line);
        if let Some((name, status, duration)) = parse_result(line)
            && let Some(index) = self.find_or_add(name)
        {
            // The last result counts, since a test that starts its own program again may pass on what that prints.
            self.tests[index].result = Some((status, duration));
            self.says_fail = false;
        } else if let Some((_, name)) = TURN_MARKS.iter().find_map(|mark| line.rsplit_once(mark))
            && let Some(index) = self.find_or_add(name)
        {
            self.current = Some(index);
        } else if !line.starts_with("=== PAUSE ") {
            self.says_fail |= text(line.as_bytes()) == "FAIL";
            self.keep_output(line);
        }
    }

    fn take_cases(&mut self) -> Vec<CaseOutcome> {
        self.subtests().iter().filter_map(|subtest| self.case_of(subtest)).collect()
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        if !exit.is_success() {
            return Ok(self.failure(exit.to_string()));
        }
        let Some(status) = self.top_test().status() else {
            let has_started = self.current.is_some();
            if has_started {
                return Err(UnfinishedTest::results_missing("exited with 0 before its end"));
            }
            return Err(UnfinishedTest::NotRun {
                why: "its package's `TestMain` or `init` ended without it, or hid the output that says so",
            });
        };
        if !self.has_passed_or_skipped() || self.says_fail {
            return Ok(self.failure(format!("failed, though its program {exit}")));
        }
        if status == Status::Skip {
            return Ok(Verdict::Skip { reason: self.top_test().reason() });
        }
        if self.subtests().iter().any(|subtest| subtest.status() == Some(Status::Skip)) {
            return Ok(Verdict::Pass { partial_skips: self.subtest_lines(Status::Skip) });
        }
        Ok(Verdict::PASS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::reader::judged;
    use crate::model::OutputFormat;

    const RUN: &str = "=== RUN   TestA\n";
    const PASS: &str = "--- PASS: TestA (0.00s)\nPASS\n";
    const FAIL: &str = "--- FAIL: TestA (0.00s)\nFAIL\n";

    #[test]
    fn only_a_test_that_go_names_as_passed_passes() {
        let skipped = "=== RUN   TestA/b\n    a_test.go:4: why\n--- PASS: TestA (0.00s)\n    --- SKIP: TestA/b (0.00s)\n";
        for (parts, code, expected) in [
            (&[RUN, "no line end", PASS][..], 0, "pass"),
            (&[RUN, "\x1b", PASS], 0, "pass"),
            (&[RUN, "10%\r\x1b[", PASS], 0, "pass"),
            (&[RUN, FAIL, PASS], 0, "pass"),
            (&[RUN, skipped], 0, "pass | TestA/b: why"),
            (
                &[RUN, "    a_test.go:4: x\n    a_test.go:5: no herdr\n--- SKIP: TestA (0.00s)\n"],
                0,
                "skip: no herdr",
            ),
            (&[RUN, PASS], 66, "fail: exited with 66"),
            (&[RUN, FAIL], 0, "fail: failed, though"),
            (&[RUN, "--- FAIL: TestA (0.00s)\n--- PASS: TestA (0.00s)\nFAIL\n"], 0, "fail: failed, though"),
            (&[RUN], 0, "fail: exited with 0 before its end"),
            (&["--- PASS: TestAB (0.00s)\nPASS\n"], 0, "fail: did not run"),
        ] {
            let verdict = judged(&OutputFormat::of_kind("go", "TestA"), &parts.concat(), code);
            assert!(verdict.starts_with(expected), "{parts:?}: {verdict}");
        }
    }

    #[test]
    fn each_subtest_has_its_own_output() {
        let mut reader = GoReader::new("TestA");
        let output = "=== RUN   TestA/b\n=== PAUSE TestA/b\n=== RUN   TestA/c\nof c\n=== CONT  TestA/b\n    a.go:1: bad\n\
            === RUN   TestA/d\n--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/b (1.50s)\n    --- PASS: TestA/c (0.00s)";
        output.lines().for_each(|line| reader.read(line.as_bytes()));
        let cases = reader.take_cases();
        let seen =
            Vec::from_iter(cases.iter().map(|case| (&*case.name, case.status, case.output.as_deref())));
        let expected = [
            ("b", Status::Fail, Some("    a.go:1: bad\n")),
            ("c", Status::Pass, None),
            ("d", Status::Cancelled, None),
        ];
        assert_eq!((seen, cases[0].duration.as_millis()), (expected.into(), 1500));
    }
}
