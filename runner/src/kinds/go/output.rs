//! The verdict of one Go test and of its subtests, from the lines of `-test.v`.

use std::collections::HashMap;
use std::time::Duration;

use crate::base::lines::{Kept, number, text};
use crate::kinds::file_tests::id_part;
use crate::kinds::reader::LineReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{CaseOutcome, Exit, Status, Verdict};

const MOST_SUBTESTS: usize = 100_000;
/// Of the subtests' output, in all and for each.
const MOST_BYTES: (usize, usize) = (32 << 20, 16 << 10);
const TURNS: [&str; 3] = ["=== RUN   ", "=== CONT  ", "=== NAME  "];
const RESULTS: [(&str, Status); 3] =
    [("--- PASS: ", Status::Pass), ("--- FAIL: ", Status::Fail), ("--- SKIP: ", Status::Skip)];

pub struct GoReader {
    /// The test itself comes first.
    tests: Vec<GoTest>,
    places: HashMap<String, usize>,
    /// Whose turn it is to print.
    current: Option<usize>,
    has_started: bool,
    /// The program's closing line was `FAIL`.
    says_fail: bool,
    kept_bytes: usize,
}

#[derive(Default)]
struct GoTest {
    /// With its parents' in front.
    name: String,
    result: Option<(Status, Duration)>,
    /// What it logged last, which for a skip is the reason.
    message: Option<String>,
    output: String,
}

impl GoReader {
    pub fn new(name: &str) -> Self {
        let (tests, places) =
            (vec![GoTest { name: name.into(), ..GoTest::default() }], [(name.into(), 0)].into());
        Self { tests, places, current: None, has_started: false, says_fail: false, kept_bytes: 0 }
    }

    fn place(&mut self, name: &str) -> Option<usize> {
        let is_subtest = name.strip_prefix(&self.tests[0].name).is_some_and(|rest| rest.starts_with('/'));
        if is_subtest && self.tests.len() <= MOST_SUBTESTS && !self.places.contains_key(name) {
            self.places.insert(name.to_owned(), self.tests.len());
            self.tests.push(GoTest { name: name.to_owned(), ..GoTest::default() });
        }
        self.places.get(name).copied()
    }

    fn keep(&mut self, line: &str) {
        let Some(test) = self.current.map(|at| &mut self.tests[at]) else { return };
        if self.kept_bytes < MOST_BYTES.0 && test.output.len() < MOST_BYTES.1 {
            self.kept_bytes += line.len();
            test.output.extend([line, "\n"]);
        }
        if (self.current == Some(0) || self.kept_bytes < MOST_BYTES.0)
            && let Some(message) = logged(line)
        {
            test.message = Some(message.to_owned()).filter(|it| !it.is_empty());
        }
    }

    fn has_passed(&self) -> bool {
        matches!(self.tests[0].result, Some((Status::Pass | Status::Skip, _)))
    }

    fn lines_for(&self, status: Status) -> Vec<String> {
        let mut lines = Kept::default();
        for test in self.tests[1..].iter().filter(|test| test.result.is_some_and(|(it, _)| it == status)) {
            lines.push(format!("{}: {}", test.name, test.reason()).as_bytes());
        }
        lines.into_lines()
    }
}

impl GoTest {
    fn reason(&self) -> String {
        self.message.clone().unwrap_or_else(|| "no reason given".to_owned())
    }
}

/// The message of `    a_test.go:4: message`.
fn logged(line: &str) -> Option<&str> {
    let (_, rest) = number(line.split_once("    ")?.1.split_once(".go:")?.1.as_bytes())?;
    Some(str::from_utf8(rest.strip_prefix(b":")?).ok()?.trim())
}

/// Go's lines may be stuck to the end of what a test has printed.
fn result(line: &str) -> Option<(&str, Status, Duration)> {
    let (rest, seconds) = line.strip_suffix("s)")?.rsplit_once(" (")?;
    let duration = Duration::try_from_secs_f64(seconds.parse().ok()?).unwrap_or_default();
    let named =
        RESULTS.iter().filter_map(|(mark, status)| Some((rest.rsplit_once(mark)?.1, *status, duration)));
    named.min_by_key(|(name, ..)| name.len())
}

impl LineReader for GoReader {
    fn read(&mut self, line: &[u8]) {
        let line = &*String::from_utf8_lossy(line);
        if let Some((name, status, duration)) = result(line)
            && let Some(at) = self.place(name)
        {
            // The last counts, since a test that starts its own program again may pass on what that prints.
            (self.tests[at].result, self.says_fail) = (Some((status, duration)), false);
        } else if let Some((_, name)) = TURNS.iter().find_map(|mark| line.rsplit_once(mark))
            && let Some(at) = self.place(name)
        {
            (self.current, self.has_started) = (Some(at), true);
        } else if !line.starts_with("=== PAUSE ") {
            self.says_fail |= text(line.as_bytes()) == "FAIL";
            self.keep(line);
        }
    }

    fn take_cases(&mut self) -> Vec<CaseOutcome> {
        let (start, has_passed) = (self.tests[0].name.len() + 1, self.has_passed());
        let case = |test: &GoTest| {
            let case = CaseOutcome::new(id_part(&test.name[start..]), Status::Fail, None);
            match test.result {
                Some((Status::Pass, duration)) => {
                    Some(CaseOutcome { status: Status::Pass, duration, ..case })
                }
                Some((Status::Skip, duration)) => {
                    Some(CaseOutcome { status: Status::Skip, duration, reason: Some(test.reason()), ..case })
                }
                // Under a test that passed, these are those of a program that it started.
                _ if has_passed => None,
                Some((_, duration)) => {
                    let output = Some(test.output.clone()).filter(|it| !it.is_empty());
                    Some(CaseOutcome { duration, reason: test.message.clone(), output, ..case })
                }
                None => {
                    let reason = Some("its test ended before Go reported it".to_owned());
                    Some(CaseOutcome { status: Status::Cancelled, reason, ..case })
                }
            }
        };
        self.tests[1..].iter().filter_map(case).collect()
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        let fail = |reason: String| Ok(Verdict::Fail { reason, failing_lines: self.lines_for(Status::Fail) });
        let has_status =
            |status| self.tests[1..].iter().any(|test| test.result.is_some_and(|(it, _)| it == status));
        match self.tests[0].result {
            _ if !exit.is_success() => fail(exit.to_string()),
            None if self.has_started => Err(UnfinishedTest::results_missing("exited with 0 before its end")),
            None => Err(UnfinishedTest::NotRun {
                why: "its package's `TestMain` or `init` ended without it, or hid the output that says so",
            }),
            _ if !self.has_passed() || self.says_fail => fail(format!("failed, though its program {exit}")),
            Some((Status::Skip, _)) => Ok(Verdict::Skip { reason: self.tests[0].reason() }),
            _ if has_status(Status::Skip) => {
                Ok(Verdict::Pass { partial_skips: self.lines_for(Status::Skip) })
            }
            _ => Ok(Verdict::PASS),
        }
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
        let seen = Vec::from_iter(cases.iter().map(|it| (&*it.name, it.status, it.output.as_deref())));
        let expected = [
            ("b", Status::Fail, Some("    a.go:1: bad\n")),
            ("c", Status::Pass, None),
            ("d", Status::Cancelled, None),
        ];
        assert_eq!((seen, cases[0].duration.as_millis()), (expected.into(), 1500));
    }
}
