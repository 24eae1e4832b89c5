//! Reads the tests of a bats run as cases, from its TAP.
//!
//! A case counts as failed from its `begin` line until its `ok` line, so one that never ends does not look green.

use std::ops::Range;
use std::time::Instant;

use crate::base::lines::{number, text};
use crate::kinds::file_tests::id_part;
use crate::model::{CaseOutcome, Status};

const MOST_CASES: usize = 100_000;
const LONGEST_OUTPUT: usize = 16 << 10;
/// The span of a case that has begun and has no result yet.
const UNENDED: Range<u64> = 0..u64::MAX;

pub struct BatsCases {
    /// The names of the tests that the run should have, as their file spells them.
    declared: Vec<String>,
    planned: Option<u64>,
    cases: Vec<CaseOutcome>,
    /// When the latest test began. bats's own timing would cost a process or two a test.
    since: Instant,
    /// The name of the latest test, as bats says it.
    begun: String,
}

impl BatsCases {
    pub fn new(declared: Vec<String>) -> Self {
        Self { declared, planned: None, cases: Vec::new(), since: Instant::now(), begun: String::new() }
    }

    pub fn read(&mut self, line: &[u8]) {
        let numbered = |start: &str| line.strip_prefix(start.as_bytes()).and_then(number);
        if let Some((count, _)) = numbered("1..") {
            self.planned.get_or_insert(count);
        } else if let Some((test_number, name)) = numbered("begin ") {
            self.begin(test_number, &text(name));
        } else if let Some((test_number, description)) = numbered("ok ") {
            self.read_ok(test_number, &text(description));
        } else if let Some((test_number, name)) = numbered("not ok ") {
            self.read_not_ok(test_number, &text(name));
        } else if let Some(comment) = line.strip_prefix(b"# ") {
            self.add_comment(comment);
        }
    }

    fn begin(&mut self, test_number: u64, name: &str) {
        self.since = Instant::now();
        name.clone_into(&mut self.begun);
        self.add_if_next(test_number, name);
    }

    fn read_ok(&mut self, test_number: u64, description: &str) {
        // A test's own name may hold ` # skip`, so a description that is just the name is a pass.
        if description == self.begun {
            self.end(test_number, description, Status::Pass, None);
        } else if let Some((name, reason)) = description.split_once(" # skip ") {
            self.end(test_number, name, Status::Skip, Some(reason));
        } else if let Some(name) = description.strip_suffix(" # skip") {
            self.end(test_number, name, Status::Skip, Some("no reason given"));
        } else {
            self.end(test_number, description, Status::Pass, None);
        }
    }

    fn read_not_ok(&mut self, test_number: u64, name: &str) {
        // A test can send `ok` to descriptor 3 before it fails, so a failure counts even for a case that has ended.
        if let Some(case) = self.cases.get_mut(index_of(test_number)) {
            case.status = Status::Fail;
        }
        self.end(test_number, name, Status::Fail, None);
    }

    /// Gives a case its result, unless it has one already.
    fn end(&mut self, test_number: u64, name: &str, status: Status, reason: Option<&str>) {
        let duration = std::mem::replace(&mut self.since, Instant::now()).elapsed();
        self.add_if_next(test_number, name);
        if let Some(case) = self.cases.get_mut(index_of(test_number))
            && case.is_unfinished()
        {
            case.status = status;
            case.reason = reason.map(str::to_owned);
            case.duration = duration;
            case.span = 0..0;
        }
    }

    /// Adds an unended case, if this is the number that follows the last case's.
    fn add_if_next(&mut self, test_number: u64, reported_name: &str) {
        let index = index_of(test_number);
        if index != self.cases.len() || index >= MOST_CASES {
            return;
        }
        // A selector has the name as it is written, and bats reports it as the shell expands it.
        let name = match self.expected().get(index) {
            Some(written) if written.contains(['$', '`', '\\', '"']) => written.clone(),
            _ => id_part(reported_name),
        };
        self.cases.push(CaseOutcome { span: UNENDED, ..CaseOutcome::new(name, Status::Fail, None) });
    }

    /// The comments that follow a failure are that case's output.
    fn add_comment(&mut self, comment: &[u8]) {
        let Some(case) = self.cases.last_mut() else { return };
        if case.status != Status::Fail || case.is_unfinished() {
            return;
        }
        let output = case.output.get_or_insert_default();
        if output.len() < LONGEST_OUTPUT {
            output.push_str(&String::from_utf8_lossy(comment));
            output.push('\n');
        }
    }

    /// The declared names, if bats plans just as many tests. Otherwise their order tells nothing.
    fn expected(&self) -> &[String] {
        if self.planned == Some(self.declared.len() as u64) { &self.declared } else { &[] }
    }

    /// The cases that were read, and a cancelled one for each test that never started.
    pub fn take(&mut self) -> Vec<CaseOutcome> {
        let mut cases = std::mem::take(&mut self.cases);
        // A failed `setup_file` takes the place of the first test.
        let is_failed_setup =
            |case: &CaseOutcome| case.status == Status::Fail && case.name == "setup_file failed";
        let started = cases.iter().filter(|case| !is_failed_setup(case)).count();
        for name in self.expected().iter().skip(started) {
            cases.push(CaseOutcome::new(
                name.clone(),
                Status::Cancelled,
                Some("bats never started it".into()),
            ));
        }
        cases
    }
}

/// TAP counts from 1. The number 0 wraps around to an index that no case has.
fn index_of(test_number: u64) -> usize {
    (test_number as usize).wrapping_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_declared_test_has_a_status() {
        let mut cases = BatsCases::new(["in $HOME", "b", "c", "d", "e"].map(Into::into).into());
        let output = "1..5\nbegin 1 in /h\nok 1 in /h\nbegin 2 b\nnot ok 2 b\n# (in test file)\nok 2 b\n\
                      begin 3 c\nok 3 c # skip why\nbegin 4 d";
        output.lines().for_each(|line| cases.read(line.as_bytes()));
        let cases = cases.take();
        let seen = Vec::from_iter(
            cases.iter().map(|case| format!("{} {:?} {}", case.name, case.status, case.is_unfinished())),
        );
        assert_eq!(
            seen,
            ["in $HOME Pass false", "b Fail false", "c Skip false", "d Fail true", "e Cancelled false"]
        );
        assert_eq!(
            (cases[1].output.as_deref(), cases[2].reason.as_deref()),
            (Some("(in test file)\n"), Some("why"))
        );
    }
}
