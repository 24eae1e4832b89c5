//! Per kind of test: how to list, what to run, and how to read the result. No I/O.

pub mod bats;
pub mod doctest;
pub mod libtest;
pub mod pytest;
pub mod script;
mod tap;

use crate::base::lines::Lines;
use crate::model::{Exit, OutputFormat, Verdict};

/// Turns a test's output, of any size, into its verdict.
pub struct OutputReader {
    lines: Lines,
    tally: Tally,
}

enum Tally {
    None,
    Script(tap::Tally),
    Bats(tap::Tally),
    Libtest(libtest::Tally),
    Doctest(doctest::Tally),
    Pytest(pytest::Tally),
}

impl OutputReader {
    pub fn new(protocol: &OutputFormat) -> Self {
        let tally = match protocol {
            OutputFormat::ExitStatus => Tally::None,
            OutputFormat::Script => Tally::Script(tap::Tally::default()),
            OutputFormat::Bats => Tally::Bats(tap::Tally::default()),
            OutputFormat::Libtest(harness) => Tally::Libtest(libtest::Tally::new(*harness)),
            OutputFormat::Doctest => Tally::Doctest(doctest::Tally::default()),
            OutputFormat::Pytest => Tally::Pytest(pytest::Tally::default()),
        };
        Self { lines: Lines::default(), tally }
    }

    /// Takes the next piece of the merged output streams, cut anywhere.
    pub fn feed(&mut self, chunk: &[u8]) {
        if !matches!(self.tally, Tally::None) {
            self.lines.feed(chunk, |line| self.tally.read(line));
        }
    }

    pub fn finish(mut self, exit: Exit) -> Verdict {
        self.lines.finish(|line| self.tally.read(line));
        match self.tally {
            Tally::None if exit.is_success() => Verdict::Pass { partial_skips: Vec::new() },
            Tally::None => failure(exit),
            Tally::Script(tally) => tally.script_verdict(exit),
            Tally::Bats(tally) => tally.bats_verdict(exit),
            Tally::Libtest(tally) => tally.verdict(exit),
            Tally::Doctest(tally) => tally.verdict(exit),
            Tally::Pytest(tally) => tally.verdict(exit),
        }
    }
}

impl Tally {
    fn read(&mut self, line: &[u8]) {
        match self {
            Self::None => {}
            Self::Script(tally) | Self::Bats(tally) => tally.read(line),
            Self::Libtest(tally) => tally.read(line),
            Self::Doctest(tally) => tally.read(line),
            Self::Pytest(tally) => tally.read(line),
        }
    }
}

fn failure(reason: impl ToString) -> Verdict {
    Verdict::Fail { reason: reason.to_string(), failing_lines: Vec::new() }
}

/// A verdict in one line, for tables of cases.
#[cfg(test)]
fn judged(protocol: &OutputFormat, output: &str, code: i32) -> String {
    let mut reader = OutputReader::new(protocol);
    reader.feed(output.as_bytes());
    let (head, rest) = match reader.finish(Exit::Code(code)) {
        Verdict::Pass { partial_skips } => ("pass".to_owned(), partial_skips),
        Verdict::Skip { reason } => (format!("skip: {reason}"), Vec::new()),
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
            for protocol in [OutputFormat::Script, OutputFormat::Libtest(libtest::Harness::Standard)] {
                let (mut whole, mut cut) = (OutputReader::new(&protocol), OutputReader::new(&protocol));
                whole.feed(&output);
                output.chunks(size).for_each(|chunk| cut.feed(chunk));
                prop_assert_eq!(whole.finish(Exit::Code(0)), cut.finish(Exit::Code(0)));
            }
        }
    }
}
