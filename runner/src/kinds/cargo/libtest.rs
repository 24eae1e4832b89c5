//! Rust's test harness, and those that imitate it.

use std::ffi::OsString;

use super::harness::RustHarness;
use crate::base::lines::{number, text};
use crate::kinds::reader::LineReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{Exit, Verdict};

/// The name of the one test of a `main` that lists none.
pub const WHOLE: &str = "main";

pub fn list_args(only_ignored: bool) -> Vec<OsString> {
    ["--list", "--format", "terse"]
        .into_iter()
        .chain(only_ignored.then_some("--ignored"))
        .map(Into::into)
        .collect()
}

/// libtest refuses a flag that comes twice, so those among the family's `args` are left to them.
pub fn run_args(name: &str, ignored: bool, args: &[String]) -> impl Iterator<Item = OsString> {
    let unless_given = |flag: &'static str| (!args.iter().any(|arg| arg == flag)).then_some(flag);
    let words =
        [unless_given("--exact"), Some(name), unless_given("--nocapture"), ignored.then_some("--ignored")];
    words.into_iter().flatten().map(Into::into)
}

/// For a flag that chooses tests, which would come too late for the process of one.
pub fn own_spelling(flag: &str) -> Option<&'static str> {
    match flag.split_once('=').map_or(flag, |(flag, _)| flag) {
        "--ignored" => Some("--run-ignored only"),
        "--include-ignored" => Some("--run-ignored all"),
        "--skip" => Some("-k 'not NAME'"),
        "--list" => Some("--list"),
        _ => None,
    }
}

/// The variables of nextest's that differ from one test process to the next.
pub fn attempt_variables(args: &[OsString], slot: usize, attempt: u32) -> [(OsString, OsString); 3] {
    let name = args.iter().skip_while(|arg| *arg != "--exact").nth(1);
    [
        ("NEXTEST_TEST_NAME".into(), name.cloned().unwrap_or_else(|| WHOLE.into())),
        ("NEXTEST_TEST_GLOBAL_SLOT".into(), slot.to_string().into()),
        ("NEXTEST_ATTEMPT".into(), attempt.to_string().into()),
    ]
}

/// The names in a listing. Other lines, such as a constructor's greeting, are passed over.
pub fn listed(stdout: &str) -> impl Iterator<Item = &str> {
    stdout.lines().filter_map(|line| line.strip_suffix(": test").or_else(|| line.strip_suffix(": benchmark")))
}

/// Whether a run with a family's `args` names its test in a line that is read whole.
pub fn prints_name(harness: RustHarness, name: &str, args: &[String]) -> bool {
    const MOST_NAME_BYTES: usize = 512;
    let sets_format = |arg: &String| arg == "-q" || arg == "--quiet" || arg.starts_with("--format");
    matches!(harness, RustHarness::Standard | RustHarness::Custom)
        && name.len() <= MOST_NAME_BYTES
        && !args.iter().any(sets_format)
}

/// Takes the first count and the last summary, since a test may run a harness of its own between them.
pub struct LibtestReader {
    harness: RustHarness,
    announced: Option<u64>,
    /// Whether a further harness, which is the test's child, has announced tests.
    has_child_harness: bool,
    /// `test NAME `. libtest prints it with the result, or with one thread, as the test starts.
    own_label: Option<String>,
    /// Whether the label has come, or none is expected. Without it, a summary is not this test's.
    is_named: bool,
    has_other_result: bool,
    has_own_failure: bool,
    has_own_success: bool,
    summary: Option<LibtestSummary>,
    ignore_reason: Option<String>,
}

#[derive(Clone, Copy)]
pub struct LibtestSummary {
    pub passed: u64,
    pub ignored: u64,
}

impl LibtestReader {
    pub fn new(harness: RustHarness, test: Option<&str>) -> Self {
        Self {
            harness,
            announced: None,
            has_child_harness: false,
            own_label: test.map(|name| format!("test {name} ")),
            // A custom harness may label its results in any way.
            is_named: test.is_none() || harness != RustHarness::Standard,
            has_other_result: false,
            has_own_failure: false,
            has_own_success: false,
            summary: None,
            ignore_reason: None,
        }
    }

    /// The label need not start the line: the test's own output may have left one open.
    fn read_result(&mut self, line: &[u8]) {
        let Some(label) = &self.own_label else { return };
        let has = |part: &str| memchr::memmem::find(line, part.as_bytes()).is_some();
        if !has(" ...") {
            return;
        }
        if has(label) {
            self.is_named = true;
            self.has_own_failure = line.ends_with(b"... FAILED");
            self.has_own_success = has(&format!("{label}... ok"));
        } else if has("test ") && !self.has_child_harness {
            self.has_other_result = true;
        }
    }
}

impl LineReader for LibtestReader {
    fn read(&mut self, line: &[u8]) {
        self.read_result(line);
        if let Some(rest) = line.strip_prefix(b"running ") {
            if let Some((count, b" test" | b" tests")) = number(rest) {
                self.has_child_harness = self.announced.is_some();
                self.announced.get_or_insert(count);
            }
        } else if let Some(summary) = summary(line) {
            self.summary = Some(summary);
        } else if self.has_own_success && memchr::memmem::find(line, b"test result: ").is_some() {
            // libtest writes its summary in pieces, and a thread that the test left may write between them.
            self.summary = Some(LibtestSummary { passed: 1, ignored: 0 });
        } else if line.starts_with(b"test ")
            && let Some(at) = memchr::memmem::find(line, b"... ignored")
        {
            let reason = text(&line[at + b"... ignored".len()..]);
            let reason = reason.trim_start_matches([',', ' ']);
            let reason = reason.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(reason);
            self.ignore_reason = (!reason.is_empty()).then(|| reason.to_owned());
        }
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        use RustHarness::{Custom, Standard, Whole};
        if !exit.is_success() {
            return Ok(Verdict::failure(exit));
        }
        let own_summary = if self.is_named { self.summary } else { None };
        match (self.harness, self.announced, own_summary) {
            (_, _, Some(LibtestSummary { passed: 0, ignored: 1.. })) => Ok(Verdict::Skip {
                reason: self.ignore_reason.unwrap_or_else(|| "ignored by its harness".to_owned()),
            }),
            (Whole, Some(0), Some(LibtestSummary { passed: 0, .. })) => {
                Ok(Verdict::Skip { reason: "its harness holds no test".to_owned() })
            }
            (Standard, Some(0), _) | (Custom, Some(0), None | Some(LibtestSummary { passed: 0, .. })) => {
                Err(UnfinishedTest::NotRun {
                    why: "its harness listed this name, and then found no test by it",
                })
            }
            (Standard, None, None) => {
                Err(UnfinishedTest::NotRun { why: "the harness exited before it started a test" })
            }
            (Standard, Some(_), None)
                if !self.is_named && self.has_other_result && self.summary.is_some() =>
            {
                Err(UnfinishedTest::NotRun { why: "its harness reported only other tests" })
            }
            (Custom, _, None) if self.has_own_failure && !self.has_child_harness => {
                Ok(Verdict::failure("its harness reported a failure, and exited with 0"))
            }
            (Standard | Custom, Some(_), None) => Err(UnfinishedTest::ExitedFromInside),
            _ => Ok(Verdict::PASS),
        }
    }
}

/// The counts in the closing line of a run that passed.
pub fn summary(line: &[u8]) -> Option<LibtestSummary> {
    let (passed, rest) = number(line.strip_prefix(b"test result: ok. ")?)?;
    let (_failed, rest) = number(rest.strip_prefix(b" passed; ")?)?;
    let (ignored, _) = number(rest.strip_prefix(b" failed; ")?)?;
    Some(LibtestSummary { passed, ignored })
}

#[cfg(test)]
mod tests {
    use super::RustHarness::{Custom, Standard, Whole};
    use super::*;
    use crate::kinds::reader::judged;

    const RAN: &str =
        "\nrunning 1 test\ntest a ... ok\n\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured\n";
    const NONE: &str = "\nrunning 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored; 0 measured\n";
    const IGNORED: &str =
        "running 1 test\ntest a ... ignored (no gpu)\ntest result: ok. 0 passed; 0 failed; 1 ignored;\n";

    #[test]
    fn only_a_test_that_ran_passes() {
        let nested = format!("running 1 test\n{NONE}test result: ok. 1 passed; 0 failed; 0 ignored;\n");
        for (harness, output, code, expected) in [
            (Standard, RAN, 0, "pass"),
            (Standard, RAN, 101, "fail: exited with 101"),
            (Standard, NONE, 0, "fail: did not run"),
            (Standard, "", 0, "fail: did not run"),
            (Standard, &nested, 0, "pass"),
            (Custom, "", 0, "pass"),
            (Custom, NONE, 0, "fail: did not run"),
            (Custom, IGNORED, 0, "skip: no gpu"),
            (Whole, "all good\n", 0, "pass"),
            (Whole, NONE, 0, "skip"),
        ] {
            let verdict = judged(&harness.format(), output, code);
            assert!(verdict.starts_with(expected), "{harness:?} {output:?}: {verdict}");
        }
    }

    #[test]
    fn only_the_tests_own_result_counts() {
        let other = RAN.replace("test a", "test ab");
        let end = "\ntest result: ok. 1 passed; 0 failed; 0 ignored;\n";
        let start = "running 1 test\n";
        for (harness, output, expected) in [
            (Standard, RAN.to_owned(), "Ok(Pass"),
            (Standard, format!("{start}open linetest a - should panic ... ok{end}"), "Ok(Pass"),
            (Standard, format!("{start}test a ... {other}ok{end}"), "Ok(Pass"),
            (Standard, format!("{start}{start}test a ... ok{end}"), "Ok(Pass"),
            (Standard, format!("{start}test a ... ok\n\ntest result: oklate\n. 1 passed;"), "Ok(Pass"),
            (Standard, format!("{start}test a ... ok\n"), "Err(ExitedFromInside"),
            (Standard, other.clone(), "Err(NotRun"),
            (Standard, format!("{start}{other}"), "Err(ExitedFromInside"),
            (Standard, format!("{start}{}", IGNORED.replace("test a", "test b")), "Err(ExitedFromInside"),
            (Standard, format!("{start}{end}"), "Err(ExitedFromInside"),
            (Standard, format!("{start}test a ... "), "Err(ExitedFromInside"),
            (Custom, start.to_owned(), "Err(ExitedFromInside"),
            (Custom, format!("{start}test a   ... FAILED\ntest result: FAILED. 0 passed"), "Ok(Fail"),
            (Custom, format!("{start}test [kind] a ... ok{end}"), "Ok(Pass"),
        ] {
            let mut reader = Box::new(LibtestReader::new(harness, Some("a")));
            output.lines().for_each(|line| reader.read(line.trim_end().as_bytes()));
            let conclusion = format!("{:?}", reader.conclude(Exit::Code(0)));
            assert!(conclusion.starts_with(expected), "{harness:?} {output:?}: {conclusion}");
        }
    }

    #[test]
    fn listings_hold_tests_and_benchmarks() {
        let names: Vec<_> =
            super::listed("hello\na::b: test\nc d: benchmark\n\n1 test, 1 benchmark\n").collect();
        assert_eq!(names, ["a::b", "c d"]);
    }
}
