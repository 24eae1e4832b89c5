//! The arguments and the output of libtest, Rust's test harness, and of the harnesses that imitate it.
//!
//! An exit status of 0 is not enough for a pass: the harness may have run no test, or the test may have called
//! `exit(0)`. So [`LibtestReader`] also looks for the test's own result, and for the harness's summary.

use std::ffi::OsString;

use super::harness::RustHarness;
use crate::base::lines::{number, text};
use crate::kinds::options::RunIgnored;
use crate::kinds::reader::LineReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{Exit, Verdict};

/// The name of the one test of a `main` that lists none.
pub const WHOLE_TEST_NAME: &str = "main";

const NO_SUCH_TEST: UnfinishedTest =
    UnfinishedTest::NotRun { why: "its harness listed this name, and then found no test by it" };

pub fn list_args(only_ignored: bool) -> Vec<OsString> {
    let mut args = vec!["--list".into(), "--format".into(), "terse".into()];
    if only_ignored {
        args.push("--ignored".into());
    }
    args
}

/// The flags that say which tests run. Tripline acts on them as it lists, so no harness gets them from a family.
const CHOOSING_FLAGS: [&str; 3] = ["--exact", "--ignored", "--include-ignored"];

/// The arguments that run one test. libtest refuses a flag that comes twice, so this leaves out `--nocapture` if it is
/// among `family_args`.
pub fn run_args(name: &str, is_ignored: bool, family_args: &[String]) -> Vec<OsString> {
    let mut args = vec!["--exact".into(), name.into()];
    if !family_args.iter().any(|arg| arg == "--nocapture") {
        args.push("--nocapture".into());
    }
    if is_ignored {
        args.push("--ignored".into());
    }
    args
}

/// Whether a harness gets this word of a family's `args`.
pub fn is_passed_on(harness: RustHarness, word: &str) -> bool {
    match harness {
        RustHarness::Whole => true,
        // rustdoc always gets this flag, and would refuse a second.
        RustHarness::Rustdoc if word == "--show-output" => false,
        _ => !CHOOSING_FLAGS.contains(&word),
    }
}

/// What a family's `args` say of `#[ignore]` tests.
pub fn run_ignored(family_args: &[String]) -> Option<RunIgnored> {
    family_args.iter().find_map(|word| match word.as_str() {
        "--ignored" => Some(RunIgnored::Only),
        "--include-ignored" => Some(RunIgnored::All),
        _ => None,
    })
}

/// Tripline's flag for one of libtest's that would do nothing in a process that runs a single test.
pub fn replacement_for_flag(flag: &str) -> Option<&'static str> {
    match flag.split_once('=').map_or(flag, |(flag, _)| flag) {
        "--skip" => Some("-k 'not NAME'"),
        "--list" => Some("--list"),
        "--test-threads" => Some("-j N"),
        "--fail-fast" => Some("--fail-fast"),
        "--shuffle" | "--shuffle-seed" => Some("tripline prove --family F"),
        _ => None,
    }
}

/// Whether this is a flag that takes no further word for its value.
pub fn is_whole_flag(word: &str) -> bool {
    const SWITCHES: [&str; 5] = ["--nocapture", "--no-capture", "--show-output", "-q", "--quiet"];
    CHOOSING_FLAGS.contains(&word)
        || SWITCHES.contains(&word)
        || (word.starts_with('-') && word.contains('='))
}

/// The variables of nextest's that differ from one test process to the next.
pub fn attempt_variables(args: &[OsString], slot: usize, attempt: u32) -> [(OsString, OsString); 3] {
    let name = args.iter().skip_while(|arg| *arg != "--exact").nth(1);
    [
        ("NEXTEST_TEST_NAME".into(), name.cloned().unwrap_or_else(|| WHOLE_TEST_NAME.into())),
        ("NEXTEST_TEST_GLOBAL_SLOT".into(), slot.to_string().into()),
        ("NEXTEST_ATTEMPT".into(), attempt.to_string().into()),
    ]
}

/// The names in a listing. Other lines, such as a constructor's greeting, are passed over.
pub fn listed(stdout: &str) -> impl Iterator<Item = &str> {
    stdout.lines().filter_map(|line| line.strip_suffix(": test").or_else(|| line.strip_suffix(": benchmark")))
}

/// Whether a run with the family's `args` prints the test's name in a line that is short enough to be read
/// whole.
pub fn prints_name(harness: RustHarness, name: &str, args: &[String]) -> bool {
    const MAX_NAME_BYTES: usize = 512;
    let sets_format = |arg: &String| arg == "-q" || arg == "--quiet" || arg.starts_with("--format");
    matches!(harness, RustHarness::Standard | RustHarness::Custom)
        && name.len() <= MAX_NAME_BYTES
        && !args.iter().any(sets_format)
}

/// Reads the run of one test. It takes the first count of tests and the last summary, since the test may run
/// a harness of its own between the two.
pub struct LibtestReader {
    harness: RustHarness,
    /// The count in the first `running N tests` line.
    announced: Option<u64>,
    /// Whether a further harness, which is the test's child, has announced tests.
    has_child_harness: bool,
    /// The text `test NAME `. libtest prints it with the result or, if it has one thread, as the test starts.
    own_label: Option<String>,
    /// Whether the label has been seen, or none is expected. Without the label, a summary is not this test's.
    is_test_identified: bool,
    /// Whether the harness has reported a test with another name.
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
            is_test_identified: test.is_none() || harness != RustHarness::Standard,
            has_other_result: false,
            has_own_failure: false,
            has_own_success: false,
            summary: None,
            ignore_reason: None,
        }
    }

    /// Notes a line such as `test NAME ... ok`. The label need not start the line, since the test's own
    /// output may have left a line unfinished.
    fn read_result(&mut self, line: &[u8]) {
        let Some(label) = &self.own_label else { return };
        let has = |part: &str| memchr::memmem::find(line, part.as_bytes()).is_some();
        if !has(" ...") {
            return;
        }
        if has(label) {
            self.is_test_identified = true;
            self.has_own_failure = line.ends_with(b"... FAILED");
            self.has_own_success = has(&format!("{label}... ok"));
        } else if has("test ") && !self.has_child_harness {
            self.has_other_result = true;
        }
    }

    /// The verdict of a run that exited with 0, and printed no summary that is this test's.
    fn conclude_without_summary(&self) -> Result<Verdict, UnfinishedTest> {
        use RustHarness::{Custom, Rustdoc, Standard, Whole};
        let reported_only_others =
            !self.is_test_identified && self.has_other_result && self.summary.is_some();
        match (self.harness, self.announced) {
            (Standard | Custom, Some(0)) => Err(NO_SUCH_TEST),
            (Standard, None) => {
                Err(UnfinishedTest::NotRun { why: "the harness exited before it started a test" })
            }
            (Standard, Some(_)) if reported_only_others => {
                Err(UnfinishedTest::NotRun { why: "its harness reported only other tests" })
            }
            (Custom, _) if self.has_own_failure && !self.has_child_harness => {
                Ok(Verdict::failure("its harness reported a failure, and exited with 0"))
            }
            (Standard | Custom, Some(_)) => Err(UnfinishedTest::ExitedFromInside),
            // These harnesses need not print anything.
            (Custom, None) | (Whole | Rustdoc, _) => Ok(Verdict::PASS),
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
            self.ignore_reason = ignore_reason(&line[at + b"... ignored".len()..]);
        }
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        if !exit.is_success() {
            return Ok(Verdict::failure(exit));
        }
        let own_summary = if self.is_test_identified { self.summary } else { None };
        let Some(summary) = own_summary else { return self.conclude_without_summary() };
        if summary.passed == 0 && summary.ignored > 0 {
            let reason = self.ignore_reason.unwrap_or_else(|| "ignored by its harness".to_owned());
            return Ok(Verdict::Skip { reason });
        }
        if self.announced != Some(0) {
            return Ok(Verdict::PASS);
        }
        match self.harness {
            RustHarness::Standard => Err(NO_SUCH_TEST),
            RustHarness::Custom if summary.passed == 0 => Err(NO_SUCH_TEST),
            RustHarness::Whole if summary.passed == 0 => {
                Ok(Verdict::Skip { reason: "its harness holds no test".to_owned() })
            }
            _ => Ok(Verdict::PASS),
        }
    }
}

/// The reason in what follows `... ignored`, which is `, REASON` or ` (REASON)`.
fn ignore_reason(rest: &[u8]) -> Option<String> {
    let rest = text(rest);
    let reason = rest.trim_start_matches([',', ' ']);
    let reason = reason.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(reason);
    if reason.is_empty() { None } else { Some(reason.to_owned()) }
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
