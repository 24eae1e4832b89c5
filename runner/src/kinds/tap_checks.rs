//! Makes a case of each TAP check. The cases only describe a test, and never decide its verdict.
//!
//! A check is known by its name and not by its number, so that it keeps its id when others come and go.

use std::collections::HashMap;

use super::file_tests::{distinct_name, id_part};
use super::tap::{TapLine, TestPoint, after_prefix, name_and_directive};
use crate::base::lines::text;
use crate::model::{CaseOutcome, Status};

/// Beyond this many cases, only a check that fails gets one.
const MOST_CHECKS: usize = 10_000;
/// Beyond this many, checks are only counted.
const MOST_WITH_FAILURES: usize = 2 * MOST_CHECKS;
/// The most bytes of diagnostics, for one check and for all.
const LONGEST_OUTPUT: usize = 16 << 10;
const MOST_OUTPUT: usize = 8 << 20;
const CUT: &str = "[the rest is left out]\n";

#[derive(Clone, Copy)]
pub enum TapStream {
    Output,
    Errors,
}

#[derive(Default)]
pub struct TapChecks {
    cases: Vec<CaseOutcome>,
    /// How often each name has come.
    names: HashMap<String, usize>,
    /// The case of the last check, if it has one.
    last: Option<usize>,
    /// For each stream, the failed case that its diagnostics belong to. The order of lines is known only within a
    /// stream, so those of the other one would land on a case by chance.
    described: [Option<usize>; 2],
    output_bytes: usize,
    unlisted: u64,
    unlisted_failures: u64,
}

impl TapChecks {
    /// Takes a line, with what the reader of TAP has made of it.
    pub fn read(&mut self, line: &[u8], meaning: TapLine, stream: TapStream) {
        let described = self.described[stream as usize].take();
        self.described[stream as usize] = match meaning {
            TapLine::Check { point, failing_in_subtest } => {
                self.add_check(line, &point);
                if matches!(point, TestPoint::Failed) { self.fail_last(&failing_in_subtest) } else { None }
            }
            TapLine::FailedSubtest(failing) => self.fail_last(&failing),
            TapLine::Plan | TapLine::SubtestCheck => None,
            TapLine::Other if after_prefix(line.trim_ascii_start(), b"# subtest").is_some() => None,
            TapLine::Other if !matches!(line.first(), Some(b'#' | b' ' | b'\t')) => described,
            TapLine::Other | TapLine::InBlock => {
                described.filter(|index| self.add_output(*index, &String::from_utf8_lossy(line)))
            }
        };
    }

    fn add_check(&mut self, line: &[u8], point: &TestPoint) {
        let (name, directive) = name_and_directive(line);
        let name = match name {
            [] => "(unnamed)".to_owned(),
            name => id_part(text(name).replace("\\#", "#")),
        };
        let most = if matches!(point, TestPoint::Failed) { MOST_WITH_FAILURES } else { MOST_CHECKS };
        if self.cases.len() >= most {
            // A later check of this name must get the number that it would have without the limit.
            if let Some(count) = self.names.get_mut(&name) {
                *count += 1;
            }
            self.unlisted += 1;
            self.last = None;
            return;
        }
        let (status, reason) = match point {
            TestPoint::Skipped(reason) => (Status::Skip, text(reason)),
            TestPoint::Passed if after_prefix(directive, b"todo").is_some() => {
                (Status::Pass, text(directive))
            }
            TestPoint::Passed => (Status::Pass, String::new()),
            TestPoint::Failed => (Status::Fail, String::new()),
        };
        let reason = if reason.is_empty() { None } else { Some(reason) };
        self.last = Some(self.cases.len());
        self.cases.push(check_case(distinct_name(name, &mut self.names), status, reason));
    }

    /// Returns the case, if it has room for diagnostics.
    fn fail_last(&mut self, failing_in_subtest: &[String]) -> Option<usize> {
        let Some(index) = self.last else {
            self.unlisted_failures += 1;
            return None;
        };
        self.cases[index].status = Status::Fail;
        failing_in_subtest.iter().all(|line| self.add_output(index, line)).then_some(index)
    }

    /// Returns whether there was room. A line is kept whole or not at all, since half a secret may not be recognised.
    fn add_output(&mut self, index: usize, line: &str) -> bool {
        let output = self.cases[index].output.get_or_insert_default();
        if output.len() + line.len() > LONGEST_OUTPUT || self.output_bytes > MOST_OUTPUT {
            output.push_str(CUT);
            return false;
        }
        output.extend([line, "\n"]);
        self.output_bytes += line.len() + 1;
        true
    }

    /// The cases. A last one stands for the checks beyond the limit, and fails if any of them did.
    pub fn take(&mut self) -> Vec<CaseOutcome> {
        let Self { mut cases, mut names, unlisted, unlisted_failures, .. } = std::mem::take(self);
        if unlisted > 0 {
            let (status, reason) = match unlisted_failures {
                0 => (Status::Pass, format!("checks that are not listed: {unlisted}")),
                failures => (Status::Fail, format!("failed checks that are not listed: {failures}")),
            };
            cases.push(check_case(
                distinct_name("(further checks)".into(), &mut names),
                status,
                Some(reason),
            ));
        }
        cases
    }
}

fn check_case(name: String, status: Status, reason: Option<String>) -> CaseOutcome {
    CaseOutcome { is_check: true, ..CaseOutcome::new(name, status, reason) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::reader::OutputReader;
    use crate::model::OutputFormat;

    /// A piece that starts with `!` goes to standard error.
    fn cases_of(pieces: &[&str]) -> Vec<String> {
        let mut reader = OutputReader::new(&OutputFormat::of_kind("script", "tap"));
        for piece in pieces {
            match piece.strip_prefix('!') {
                Some(error) => reader.feed_errors(error.as_bytes()),
                None => reader.feed(piece.as_bytes()),
            }
        }
        let mut spelled = Vec::new();
        for CaseOutcome { name, status, reason, output, .. } in reader.take_cases() {
            let words = Vec::from_iter(reason.into_iter().chain(output).map(|words| format!(" <{words}>")));
            spelled.push(format!("{name}={status:?}{}", words.concat()));
        }
        spelled
    }

    #[test]
    fn checks_as_cases() {
        for (output, expected) in [
            ("okay\n1..0\n", ""),
            ("ok 1 - opens\nok 2 - closes # SKIP no pane\n1..2", "opens=Pass, closes=Skip <no pane>"),
            ("ok - a\nnot ok b\nok: c\nok 3rd try\nok 5 -v", "a=Pass, b=Fail, c=Pass, 3rd try=Pass, -v=Pass"),
            ("ok 1\nnot ok\nok 3 - # skip", "(unnamed)=Pass, (unnamed) #2=Fail, (unnamed) #3=Skip"),
            ("ok - a\nok - a #2\nok - a\nok - a", "a=Pass, a #2=Pass, a #2 #2=Pass, a #3=Pass"),
            ("not ok 1 - item #4 # TODO later\n# why", "item #4=Pass <TODO later>"),
            ("not ok 1 - the #todos list\nok - a \\# b", "the #todos list=Fail, a # b=Pass"),
            ("ok 1 - a # time=3ms\nok 2 - b\x07", "a=Pass, b\\u{7}=Pass"),
            ("not ok - a\n# got 1\nnoise\n  at 3\nok - b\n# fine", "a=Fail <# got 1\n  at 3\n>, b=Pass"),
            ("not ok - a\n  ---\n  x: |\n    ok 1\n  ...\n", "a=Fail <  ---\n  x: |\n    ok 1\n  ...\n>"),
            ("not ok - a\n1..1\n# took 3ms", "a=Fail"),
            ("not ok - a\n# Subtest: b\n    not ok 1 - in\nnot ok - b", "a=Fail, b=Fail <not ok 1 - in\n>"),
            ("not ok - a\n    ok 1\n    1..1\nok - b", "a=Fail, b=Pass"),
            ("ok 1 - a { # time=3ms\n    not ok 1\n}\nok 2 - b", "a=Fail <not ok 1\n>, b=Pass"),
        ] {
            assert_eq!(cases_of(&[output]).join(", "), expected, "{output:?}");
        }
    }

    #[test]
    fn diagnostics_come_from_the_stream_of_their_check() {
        let pieces = ["!not ok - a\n", "not ok - b\n", "!# of a\n", "# of b\nok - c\n"];
        assert_eq!(cases_of(&pieces), ["a=Fail <# of a\n>", "b=Fail <# of b\n>", "c=Pass"]);
    }

    #[test]
    fn no_failure_is_lost_beyond_the_limits() {
        let passes = "ok - a\n".repeat(MOST_CHECKS + 5);
        let cases = cases_of(&[&passes, "not ok - a\n"]);
        let expected = ["a #10006=Fail", "(further checks)=Pass <checks that are not listed: 5>"];
        assert_eq!(cases[MOST_CHECKS..], expected);

        let cases = cases_of(&[&"not ok\n".repeat(MOST_WITH_FAILURES + 7)]);
        let expected = ["(further checks)=Fail <failed checks that are not listed: 7>"];
        assert_eq!(cases[MOST_WITH_FAILURES..], expected);

        let cases = cases_of(&["not ok\n", &"# why\n".repeat(LONGEST_OUTPUT)]);
        assert!(cases[0].len() < LONGEST_OUTPUT + 100 && cases[0].ends_with(&format!("# why\n{CUT}>")));
    }
}
