//! Turns a test's output into its verdict. This file does no I/O.
//!
//! A worker makes one [`OutputReader`] for each test and feeds it the output as it arrives. That splits the output
//! into lines for the [`LineReader`] of the test's kind. Once the test has ended, the worker hands over any file of
//! results, takes the cases, and calls [`OutputReader::finish`] for the verdict.

use std::io::{self, Read};
use std::time::Duration;

use super::kind_named;
use super::unfinished::UnfinishedTest;
use crate::base::lines::LineSplitter;
use crate::model::{CaseOutcome, CoveragePart, Exit, OutputFormat, SharedResults, TestDetails, Verdict};

/// The name of a file in the sandbox, for a runner that reports more than its output can safely hold.
pub const RESULTS_FILE: &str = "results";

/// What a results file holds beside the verdict.
#[derive(Default)]
pub struct RunnerResults {
    pub cases: Vec<CaseOutcome>,
    pub coverage_part: Option<CoveragePart>,
    /// If the test has failed, its teardown or the end of its process has a part in that.
    pub may_fail_in_teardown: bool,
    pub details: Vec<TestDetails>,
}

/// Where in its sandbox a test is to leave a file of results, and the variable that tells it so.
#[derive(Clone, Copy)]
pub struct ReportPlace {
    pub variable: &'static str,
    pub name: &'static str,
    /// The job runs many tests, and adds to the file after each.
    pub shows_progress: bool,
}

/// One kind's reading of one run of a test. A reader must use bounded memory, however much the test prints.
pub trait LineReader: Send {
    /// Takes the next line, without its colours and its line ending.
    fn read(&mut self, line: &[u8]);

    /// Whether standard error must come apart from standard output, so that text on one cannot hide the start of a
    /// line on the other. Its lines then go to [`Self::read_error`].
    fn reads_streams_apart(&self) -> bool {
        false
    }

    fn read_error(&mut self, line: &[u8]) {
        self.read(line);
    }

    /// Whether the test writes to [`RESULTS_FILE`].
    fn has_results_file(&self) -> bool {
        false
    }

    /// Takes the content of [`RESULTS_FILE`], after the last line. The content may have been cut short.
    fn read_results(&mut self, _file: &[u8]) -> RunnerResults {
        RunnerResults::default()
    }

    /// Where the test's runner is to write a report in a format of its own, such as JUnit.
    fn report_place(&self) -> Option<ReportPlace> {
        None
    }

    /// Takes the file at [`Self::report_place`], after the test has ended.
    fn read_report(&mut self, _file: io::Result<&mut dyn Read>) {}

    /// The cases that the lines or the report have shown.
    fn take_cases(&mut self) -> Vec<CaseOutcome> {
        Vec::new()
    }

    /// For a [`SharedStart`](crate::model::SharedStart): the results of each of its tests. The start of a single test
    /// may say that it has changed its HOME, so that sharing would not pay.
    fn shared_results(&self, _exit: Exit) -> Option<SharedResults> {
        None
    }

    /// How long the test itself took, by its runner's word. The rest of its time counts as start-up, so this is `None`
    /// in any doubt.
    fn own_time(&self, cases: &[CaseOutcome]) -> Option<Duration> {
        let sum = cases.iter().fold(Duration::ZERO, |sum, case| sum.saturating_add(case.duration));
        // A runner that tells no times leaves them all at zero.
        if sum.is_zero() { None } else { Some(sum) }
    }

    /// Gives the verdict. For a test that did not run to its end, this returns how far the test came, so that
    /// one rule judges such tests for every kind.
    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest>;
}

/// Turns a test's output, of any size, into its verdict.
pub struct OutputReader {
    lines: LineSplitter,
    error_lines: LineSplitter,
    /// This is `None` where the exit status alone decides.
    reader: Option<Box<dyn LineReader>>,
}

impl OutputReader {
    pub fn new(format: &OutputFormat) -> Self {
        let reader = match format {
            OutputFormat::ExitStatus => None,
            OutputFormat::OfKind { kind, dialect } => kind_named(kind).reader(dialect),
        };
        Self { lines: LineSplitter::default(), error_lines: LineSplitter::default(), reader }
    }

    /// Takes the next piece of the output, cut anywhere.
    pub fn feed(&mut self, chunk: &[u8]) {
        if let Some(reader) = &mut self.reader {
            self.lines.feed(chunk, |line| reader.read(line));
        }
    }

    pub fn reads_streams_apart(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.reads_streams_apart())
    }

    /// Like [`Self::feed`], for a standard error that is read apart.
    pub fn feed_errors(&mut self, chunk: &[u8]) {
        if let Some(reader) = &mut self.reader {
            self.error_lines.feed(chunk, |line| reader.read_error(line));
        }
    }

    fn finish_lines(&mut self) {
        let Some(reader) = &mut self.reader else { return };
        self.lines.finish(|line| reader.read(line));
        if reader.reads_streams_apart() {
            self.error_lines.finish(|line| reader.read_error(line));
        }
    }

    pub fn has_results_file(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.has_results_file())
    }

    pub fn read_results(&mut self, file: &[u8]) -> RunnerResults {
        self.reader.as_mut().map(|reader| reader.read_results(file)).unwrap_or_default()
    }

    pub fn report_place(&self) -> Option<ReportPlace> {
        self.reader.as_ref()?.report_place()
    }

    pub fn read_report(&mut self, file: io::Result<&mut dyn Read>) {
        if let Some(reader) = &mut self.reader {
            reader.read_report(file);
        }
    }

    /// The test's cases. Call this after the last piece of output.
    pub fn take_cases(&mut self) -> Vec<CaseOutcome> {
        self.finish_lines();
        self.reader.as_mut().map(|reader| reader.take_cases()).unwrap_or_default()
    }

    pub fn shared_results(&self, exit: Exit) -> Option<SharedResults> {
        self.reader.as_ref()?.shared_results(exit)
    }

    pub fn own_time(&self, cases: &[CaseOutcome]) -> Option<Duration> {
        self.reader.as_ref()?.own_time(cases)
    }

    pub fn finish(mut self, exit: Exit) -> Verdict {
        self.finish_lines();
        match self.reader {
            Some(reader) => reader.conclude(exit).unwrap_or_else(UnfinishedTest::verdict),
            None if exit.is_success() => Verdict::PASS,
            None => Verdict::failure(exit),
        }
    }
}

/// Reads `output` and spells the verdict in one line, for table tests.
#[cfg(test)]
pub fn judged(format: &OutputFormat, output: &str, code: i32) -> String {
    judged_with_results(format, output, "", code)
}

#[cfg(test)]
pub fn judged_with_results(format: &OutputFormat, output: &str, results: &str, code: i32) -> String {
    let mut reader = OutputReader::new(format);
    reader.feed(output.as_bytes());
    reader.read_results(results.as_bytes());
    in_one_line(reader.finish(Exit::Code(code)))
}

#[cfg(test)]
pub fn in_one_line(verdict: Verdict) -> String {
    let (head, rest) = match verdict {
        Verdict::Pass { partial_skips } => ("pass".to_owned(), partial_skips),
        Verdict::PassOnRetry { failures, .. } => ("flaky".to_owned(), failures),
        Verdict::Skip { reason } => (format!("skip: {reason}"), Vec::new()),
        Verdict::ExitedEarly => ("exited early".to_owned(), Vec::new()),
        Verdict::Fail { reason, failing_lines } => (format!("fail: {reason}"), failing_lines),
    };
    [vec![head], rest].concat().join(" | ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn output() -> impl Strategy<Value = Vec<u8>> {
        let words =
            "ok|not ok|\n|\r\n| |    |1..2|# SKIP|# TODO|skip: |\x1b[31m|\x1b|running 1 test|test result: ";
        let word = prop::sample::select(words.split('|').map(Vec::from).collect::<Vec<_>>());
        let piece =
            prop_oneof![20 => word, 2 => any::<[u8; 2]>().prop_map(Vec::from), 1 => Just(vec![b'x'; 3000])];
        prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_verdict_does_not_depend_on_where_the_output_is_cut(output in output(), size in 1..5000_usize) {
            for format in [OutputFormat::of_kind("script", "tap"), OutputFormat::of_kind("cargo", "Standard")] {
                let (mut whole, mut cut) = (OutputReader::new(&format), OutputReader::new(&format));
                whole.feed(&output);
                output.chunks(size).for_each(|chunk| cut.feed(chunk));
                prop_assert_eq!(whole.finish(Exit::Code(0)), cut.finish(Exit::Code(0)));
            }
        }
    }
}
