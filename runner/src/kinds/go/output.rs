//! The verdict and the cases of one run of a Go test program.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::keys::SYNTAX;
use super::progress::{GoProgress, GoTest};
use crate::base::lines::FirstLines;
use crate::kinds::file_tests::id_part;
use crate::kinds::reader::LineReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{CaseOutcome, Exit, OutputFormat, Status, Verdict};

/// Marks a case as unfinished. It is empty, since nothing tells during which case a guard found something.
const UNENDED: std::ops::Range<u64> = u64::MAX..u64::MAX;

/// What a run stands for, which decides what its cases are.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GoUnit {
    /// A test such as `PATH TestA`. Its cases are its subtests, such as `b`.
    Test,
    /// One case of a package, `PATH::TestA`. Its subtests have the names that they have in the package: `TestA/b`.
    CaseOfPackage,
    /// A package or a part of one. Its tests are cases, and so are their subtests.
    Package,
}

/// The format of a run that must report each of these tests. Only a [`GoUnit::Package`] has more than one.
pub fn format(unit: GoUnit, names: &[&str]) -> OutputFormat {
    let dialect = serde_json::to_string(&(unit, names)).expect("it holds only text").into();
    OutputFormat::OfKind { kind: SYNTAX.name.into(), dialect }
}

pub struct GoReader {
    unit: GoUnit,
    progress: GoProgress,
}

impl GoReader {
    pub fn new(dialect: &str) -> Self {
        let (unit, names) = serde_json::from_str(dialect).expect("every dialect of Go comes from `format`");
        Self { unit, progress: GoProgress::new(names) }
    }

    fn has_passed_or_skipped(&self, test: &GoTest) -> bool {
        matches!(self.progress.status_of(test), Some(Status::Pass | Status::Skip))
    }

    fn is_case(&self, test: &GoTest) -> bool {
        if !test.is_subtest() {
            return self.unit == GoUnit::Package;
        }
        // Under a test that passed, a failed or unfinished subtest is that of a program which the test started.
        self.has_passed_or_skipped(test) || !self.has_passed_or_skipped(self.progress.top_of(test))
    }

    fn case_of(&self, test: &GoTest) -> CaseOutcome {
        let name = match test.name.split_once('/') {
            Some((_, own_name)) if self.unit == GoUnit::Test => id_part(own_name),
            _ => id_part(&test.name),
        };
        let case = |status, reason| CaseOutcome {
            duration: test.duration,
            ..CaseOutcome::new(name, status, reason)
        };
        match self.progress.status_of(test) {
            Some(Status::Pass) => case(Status::Pass, None),
            Some(Status::Skip) => case(Status::Skip, Some(test.reason())),
            Some(_) => {
                let output = if test.output.is_empty() { None } else { Some(test.output.clone()) };
                CaseOutcome { output, ..case(Status::Fail, test.message.clone()) }
            }
            None if test.is_subtest() => {
                case(Status::Cancelled, Some("its test ended before Go reported it".to_owned()))
            }
            None if test.is_under_way => CaseOutcome { span: UNENDED, ..case(Status::Fail, None) },
            None => case(Status::Cancelled, Some("its program ended before its turn".to_owned())),
        }
    }

    /// A line with the name and the reason of each case that has this status.
    fn case_lines(&self, status: Status) -> Vec<String> {
        let mut tests = self.progress.in_order();
        tests.retain(|test| self.is_case(test) && self.progress.status_of(test) == Some(status));
        first_lines(tests.iter().map(|test| format!("{}: {}", test.name, test.reason())))
    }

    fn failure(&self, reason: String) -> Verdict {
        Verdict::Fail { reason, failing_lines: self.case_lines(Status::Fail) }
    }

    /// The expected tests that have this status.
    fn top_tests_with(&self, status: Option<Status>) -> Vec<&GoTest> {
        self.progress.top_tests().iter().filter(|test| self.progress.status_of(test) == status).collect()
    }

    fn unfinished(&self, unreported: &[&GoTest]) -> UnfinishedTest {
        if !self.progress.has_started() {
            UnfinishedTest::NotRun {
                why: "its package's `TestMain` or `init` ended without it, or hid the output that says so",
            }
        } else if self.unit == GoUnit::Package {
            UnfinishedTest::ResultsMissing {
                why: "exited with 0 before each of its tests had a result".to_owned(),
                failing_lines: first_lines(unreported.iter().map(|test| format!("no result: {}", test.name))),
            }
        } else {
            UnfinishedTest::results_missing("exited with 0 before its end")
        }
    }
}

fn first_lines(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut first = FirstLines::default();
    for line in lines {
        first.push(line.as_bytes());
    }
    first.into_lines()
}

impl LineReader for GoReader {
    fn read(&mut self, line: &[u8]) {
        self.progress.read(&String::from_utf8_lossy(line));
    }

    fn take_cases(&mut self) -> Vec<CaseOutcome> {
        let tests = self.progress.in_order().into_iter();
        tests.filter(|test| self.is_case(test)).map(|test| self.case_of(test)).collect()
    }

    fn own_time(&self, _: &[CaseOutcome]) -> Option<Duration> {
        let sum = |tests: &[GoTest]| {
            tests.iter().fold(Duration::ZERO, |sum, test| sum.saturating_add(test.duration))
        };
        // A test's time leaves out that of its parallel subtests.
        let time = sum(self.progress.top_tests()).max(sum(self.progress.subtests()));
        self.top_tests_with(None).is_empty().then_some(time)
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        if !exit.is_success() {
            return Ok(self.failure(exit.to_string()));
        }
        let unreported = self.top_tests_with(None);
        if !unreported.is_empty() {
            return Err(self.unfinished(&unreported));
        }
        if self.progress.says_fail() || !self.top_tests_with(Some(Status::Fail)).is_empty() {
            return Ok(self.failure(format!("failed, though its program {exit}")));
        }
        let skipped = self.top_tests_with(Some(Status::Skip));
        if skipped.len() == self.progress.top_tests().len() {
            return Ok(Verdict::Skip { reason: skipped[0].reason() });
        }
        let partial_skips = match self.unit {
            // Among several tests, a skip stands for a whole one, which a required lane forbids.
            GoUnit::Package => first_lines(skipped.iter().map(|test| test.reason())),
            GoUnit::Test | GoUnit::CaseOfPackage => self.case_lines(Status::Skip),
        };
        Ok(Verdict::Pass { partial_skips })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::reader::judged;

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
            let verdict = judged(&format(GoUnit::Test, &["TestA"]), &parts.concat(), code);
            assert!(verdict.starts_with(expected), "{parts:?}: {verdict}");
        }
    }

    #[test]
    fn a_package_passes_only_with_a_result_for_each_test() {
        let (a, b) =
            ("=== RUN   TestA\n--- PASS: TestA (0.00s)\n", "=== RUN   TestB\n--- PASS: TestB (0.00s)\n");
        let skip = |name| format!("=== RUN   {name}\n    a_test.go:4: why\n--- SKIP: {name} (0.00s)\n");
        for (parts, code, expected) in [
            (&[a, b, "PASS\n"][..], 0, "pass"),
            (&[a, &skip("TestB")], 0, "pass | why"),
            (&[a, &skip("TestB/c"), b], 0, "pass"),
            (&[&skip("TestA"), &skip("TestB")], 0, "skip: why"),
            (&[a, FAIL, b, "PASS\n"], 0, "pass"),
            (&[a, FAIL, b], 0, "fail: failed, though its program exited with 0 | TestA: no reason given"),
            (&[FAIL, a, b, "FAIL\n"], 1, "fail: exited with 1 | TestA: no reason given"),
            (
                &[a, "PASS\n"],
                0,
                "fail: exited with 0 before each of its tests had a result | no result: TestB",
            ),
        ] {
            assert_eq!(
                judged(&format(GoUnit::Package, &["TestA", "TestB"]), &parts.concat(), code),
                expected
            );
        }
    }

    #[test]
    fn each_subtest_has_its_own_output() {
        let mut reader = GoReader { unit: GoUnit::Test, progress: GoProgress::new(vec!["TestA".into()]) };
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
