//! The verdict of a bats run: TAP that must have a plan.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::cases::BatsCases;
use super::keys::SYNTAX;
use crate::base::lines::{FirstLines, number, text};
use crate::kinds::reader::LineReader;
use crate::kinds::tap::TapReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{CaseOutcome, Exit, OutputFormat, Verdict};

/// Since 1.14 bats says this and exits 1. It ends no line, so the plan may be stuck to it.
const FOUND_NO_TESTS: &[u8] = b"ERROR: Found no tests.";

/// What it means if bats selects no test.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum EmptyRun {
    Fails,
    /// The family's own filter may leave the test out, or the file declares none.
    Skips,
}

/// What the reader must know of a run. It travels to the worker as JSON, in the test's [`OutputFormat`].
#[derive(Serialize, Deserialize)]
pub struct BatsDialect {
    pub empty_run: EmptyRun,
    /// The names of the tests that are expected, if each is to be reported as a case.
    pub cases: Option<Vec<String>>,
    /// How many tests bats must select at least, which is the number that were asked for by name.
    pub fewest: usize,
}

impl BatsDialect {
    pub fn format(&self) -> OutputFormat {
        let dialect = serde_json::to_string(self).expect("it holds only text and numbers").into();
        OutputFormat::OfKind { kind: SYNTAX.name.into(), dialect }
    }
}

pub struct BatsReader {
    tap: TapReader,
    empty_run: EmptyRun,
    fewest: u64,
    cases: Option<BatsCases>,
    found_no_tests: bool,
    /// The line with which the `cat` formatter announced the latest try. The same line again means a retry.
    begun: Vec<u8>,
    failed_tries: FirstLines,
    /// When the first test began, which is after `setup_file`. bats's own timing would cost a process or two a test.
    first_begin: Option<Instant>,
    /// From then until the latest result.
    own_time: Option<Duration>,
}

impl BatsReader {
    pub fn new(dialect: &str) -> Self {
        let BatsDialect { empty_run, cases, fewest } =
            serde_json::from_str(dialect).expect("every dialect of a bats test comes from `format`");
        Self {
            tap: TapReader::of_bats(),
            empty_run,
            fewest: fewest as u64,
            cases: cases.map(BatsCases::new),
            found_no_tests: false,
            begun: Vec::new(),
            failed_tries: FirstLines::default(),
            first_begin: None,
            own_time: None,
        }
    }
}

impl LineReader for BatsReader {
    fn read(&mut self, line: &[u8]) {
        self.found_no_tests |= line.starts_with(FOUND_NO_TESTS);
        if let Some((_, name)) = line.strip_prefix(b"begin ").and_then(number) {
            if self.begun == line {
                self.failed_tries.push(format!("`{}` failed, and bats ran it again", text(name)).as_bytes());
            }
            self.begun = line.to_owned();
            self.first_begin.get_or_insert_with(Instant::now);
        } else if line.starts_with(b"ok ") || line.starts_with(b"not ok ") {
            self.own_time = self.first_begin.map(|began| began.elapsed());
        }
        let unnamed = without_name(line, &self.begun);
        let line = unnamed.as_deref().unwrap_or(line);
        if let Some(cases) = &mut self.cases {
            cases.read(line);
        }
        self.tap.read(line);
    }

    fn take_cases(&mut self) -> Vec<CaseOutcome> {
        self.cases.as_mut().map(BatsCases::take).unwrap_or_default()
    }

    fn own_time(&self, _: &[CaseOutcome]) -> Option<Duration> {
        self.own_time
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        let Self { tap, empty_run, fewest, found_no_tests, failed_tries, .. } = *self;
        let is_empty = match (tap.planned(), exit) {
            (Some(0), Exit::Code(0)) => true,
            (None | Some(0), Exit::Code(1)) => found_no_tests,
            _ => false,
        };
        if is_empty {
            return match empty_run {
                EmptyRun::Skips => Ok(tap.skip("bats selected no test")),
                EmptyRun::Fails => {
                    Err(UnfinishedTest::NotRun { why: "its file declares it, but bats selected no test" })
                }
            };
        }
        if exit.is_success() {
            let Some(planned) = tap.planned() else {
                return Err(tap.results_missing(
                    "bats printed no TAP plan, so no test is known to have run".to_owned(),
                ));
            };
            if planned < fewest {
                return Err(tap.results_missing(format!(
                    "bats selected fewer than the {fewest} tests that were named"
                )));
            }
        }
        let verdict = Box::new(tap).conclude(exit)?;
        Ok(after_tries(verdict, failed_tries.into_lines()))
    }
}

/// The `ok` line of the test that `begun` has announced, with a plain word for a name that has a `#`.
///
/// bats does not escape names, so only the announcement tells a `# skip` in the name from one that follows it.
fn without_name(line: &[u8], begun: &[u8]) -> Option<Vec<u8>> {
    let number_and_name = begun.strip_prefix(b"begin ")?;
    let after_name = line.strip_prefix(b"ok ")?.strip_prefix(number_and_name)?;
    let (test_number, name) = number(number_and_name)?;
    if !name.contains(&b'#') {
        return None;
    }
    Some([format!("ok {test_number} test").as_bytes(), after_name].concat())
}

/// Keeps `BATS_TEST_RETRIES` from turning a failure into a plain pass or a skip.
fn after_tries(verdict: Verdict, mut failures: Vec<String>) -> Verdict {
    if failures.is_empty() {
        return verdict;
    }
    match verdict {
        Verdict::Pass { partial_skips } => Verdict::PassOnRetry { partial_skips, failures },
        Verdict::Skip { .. } => Verdict::failure(failures.remove(0)),
        _ => verdict,
    }
}

#[cfg(test)]
mod tests {
    use super::EmptyRun::{Fails, Skips};
    use crate::kinds::reader::judged;

    const NONE_FOUND: &str = "ERROR: Found no tests. (Try `--allow-empty-suite`?)";

    #[test]
    fn a_bats_test_that_did_not_run_is_no_pass() {
        let (plan_first, plan_last) = (format!("1..0\n{NONE_FOUND}"), format!("{NONE_FOUND}1..0\n"));
        for (empty_run, output, code, expected) in [
            (Fails, "1..1\nok 1 a\n", 0, "pass"),
            (Fails, "1..1\nok 1 a # skip why\n", 0, "skip: why"),
            (Fails, "1..1\nok 1 counts # skipped lines\n", 0, "pass"),
            (Fails, "1..1\nnot ok 1 a # TODO\n", 1, "fail: 1 of 1 checks failed"),
            (Fails, "1..2\nbegin 1 a\nok 1 a\nbegin 2 b\nok 2 b\n", 0, "pass"),
            (Fails, "1..1\nbegin 1 a\nbegin 1 a\nok 1 a\n", 0, "flaky | `a` failed"),
            (Fails, "1..1\nbegin 1 a\nbegin 1 a\nok 1 a # skip\n", 0, "fail: `a` failed"),
            (Fails, "1..1\nbegin 1 a # skip b\nok 1 a # skip b\n", 0, "pass"),
            (Fails, "1..1\nbegin 1 a # skip\nok 1 a # skip in 3ms\n", 0, "pass"),
            (Fails, "1..1\nbegin 1 a # skip b\nok 1 a # skip b # skip why\n", 0, "skip: why"),
            (Fails, "1..1\nbegin 1 a # skip b\nnot ok 1 a # skip b\n", 0, "fail: 1 of 1 checks failed"),
            (Fails, "1..0\n", 0, "fail: did not run"),
            (Fails, &plan_last, 1, "fail: did not run"),
            (Skips, "1..0\n", 0, "skip: bats selected no test"),
            (Skips, &plan_first, 1, "skip: bats selected no test"),
            (Skips, &plan_last, 1, "skip: bats selected no test"),
            (Skips, "1..0\n", 1, "fail: exited with 1"),
            (Skips, &format!("1..1\n{NONE_FOUND}\nnot ok 1 a\n"), 1, "fail: 1 of 1"),
            (Skips, "", 0, "fail: bats printed no TAP plan"),
        ] {
            let verdict =
                judged(&super::BatsDialect { empty_run, cases: None, fewest: 0 }.format(), output, code);
            assert!(verdict.starts_with(expected), "{output:?}: {verdict}");
        }
    }
}
