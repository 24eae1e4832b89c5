//! The tests of a bats run as cases, from its TAP.

use std::time::Instant;

use crate::base::lines::{number, text};
use crate::kinds::file_tests::id_part;
use crate::model::{CaseOutcome, Status};

const MOST_CASES: usize = 100_000;
const LONGEST_OUTPUT: usize = 16 << 10;

pub struct BatsCases {
    /// The names of the tests that the run should have, as their file spells them.
    declared: Vec<String>,
    planned: Option<u64>,
    cases: Vec<CaseOutcome>,
    /// When the latest test began. bats's own timing would cost a process or two a test.
    since: Instant,
    /// Its name, as bats says it.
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
        } else if let Some((at, name)) = numbered("begin ") {
            self.since = Instant::now();
            self.begun = text(name);
            self.set(at, &text(name), |case| case.span = 0..u64::MAX);
        } else if let Some((at, rest)) = numbered("ok ").or(numbered("not ok ")) {
            let (rest, duration) = (text(rest), std::mem::replace(&mut self.since, Instant::now()).elapsed());
            let skip = rest
                .split_once(" # skip ")
                .or(rest.strip_suffix(" # skip").map(|name| (name, "no reason given")));
            let (name, status, reason) = match skip {
                _ if line.starts_with(b"not") => (&*rest, Status::Fail, None),
                _ if rest == self.begun => (&*rest, Status::Pass, None),
                Some((name, reason)) => (name, Status::Skip, Some(reason.to_owned())),
                None => (&*rest, Status::Pass, None),
            };
            // A test can send `ok` to descriptor 3 before it fails.
            if let Some(case) = self.cases.get_mut((at as usize).wrapping_sub(1))
                && status == Status::Fail
            {
                case.status = status;
            }
            self.set(at, name, |case| {
                (case.status, case.reason, case.duration, case.span) = (status, reason, duration, 0..0)
            });
        } else if let Some(case) =
            self.cases.last_mut().filter(|case| case.status == Status::Fail && !case.is_unended())
            && let Some(comment) = line.strip_prefix(b"# ").map(String::from_utf8_lossy)
        {
            let output = case.output.get_or_insert_default();
            output.extend((output.len() < LONGEST_OUTPUT).then_some([&*comment, "\n"]).into_iter().flatten());
        }
    }

    fn set(&mut self, number: u64, name: &str, change: impl FnOnce(&mut CaseOutcome)) {
        let at = (number as usize).wrapping_sub(1);
        if at == self.cases.len() && at < MOST_CASES {
            // A selector has the name as it is written, and bats reports it as the shell expands it.
            let written = self.expected().get(at).filter(|it| it.contains(['$', '`', '\\', '"']));
            let name = written.cloned().unwrap_or_else(|| id_part(name));
            self.cases.push(CaseOutcome { span: 0..u64::MAX, ..CaseOutcome::new(name, Status::Fail, None) });
        }
        self.cases.get_mut(at).filter(|case| case.is_unended()).map(change);
    }

    fn expected(&self) -> &[String] {
        if self.planned == Some(self.declared.len() as u64) { &self.declared } else { &[] }
    }

    pub fn take(&mut self) -> Vec<CaseOutcome> {
        let mut cases = std::mem::take(&mut self.cases);
        let absent = |name: &String| {
            CaseOutcome::new(name.clone(), Status::Cancelled, Some("bats never started it".into()))
        };
        // A failed `setup_file` takes the place of the first test.
        let started = cases
            .iter()
            .filter(|case| case.status != Status::Fail || case.name != "setup_file failed")
            .count();
        cases.extend(self.expected().iter().skip(started).map(absent));
        cases
    }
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
        let seen =
            Vec::from_iter(cases.iter().map(|it| format!("{} {:?} {}", it.name, it.status, it.is_unended())));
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
