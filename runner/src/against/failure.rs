//! Decides whether a test fails in the work tree just as it does on the base.

use std::collections::BTreeMap;

use super::messages::{MessageMask, Side, first_difference, patterns};
use super::trial::TestAttempt;
use crate::base::text::shortened;
use crate::kinds::Kind;
use crate::model::Status;
use crate::report::TestResult;

/// How runners start a line that only announces a case, or says that it passed.
const GOOD_NEWS: [&str; 10] =
    ["ok ", "=== ", "--- PASS", "--- SKIP", "PASS ", "# Subtest", "✔", "✓", "√", "▶"];

const LONGEST_QUOTE: usize = 100;

pub struct FailureComparison<'a> {
    pub kind: &'static dyn Kind,
    pub mask: &'a MessageMask<'a>,
}

type CasesById = BTreeMap<String, TestResult>;

impl FailureComparison<'_> {
    /// Says how the failure differs from the base's, if it does. `on_base` are two attempts, or one twice.
    pub fn difference(&self, here: &TestAttempt, on_base: [&TestAttempt; 2]) -> Option<String> {
        let [_, last] = on_base;
        if here.result.status != last.result.status {
            return Some(format!("it ends otherwise on the base: {}", last.summary()));
        }
        if !here.result.cases.iter().any(|case| case.status.is_failure()) {
            return self.other_message("it", &here.result, on_base.map(|attempt| &attempt.result));
        }
        let (cases, base_cases) = (cases_by_id(here), on_base.map(cases_by_id));
        if let Some(difference) = self.difference_of_cases(&cases, &base_cases) {
            return Some(difference);
        }

        // The test may have gone wrong between its cases, or after them.
        if let Some(exit) = here.exit
            && here.exit != last.exit
        {
            return Some(format!("it {exit}, and not so on the base"));
        }
        let statuses = |cases: &CasesById| Vec::from_iter(cases.values().map(|case| case.status));
        let counts_differ = statuses(&cases) != statuses(&base_cases[1]);
        let known = patterns(on_base.map(|attempt| self.beside_cases(attempt, Side::Base, counts_differ)));
        let lines = self.beside_cases(here, Side::WorkTree, counts_differ);
        let new_line = lines.iter().find(|line| !known.iter().any(|pattern| pattern.matches(line)))?;
        Some(format!("it prints {}, and not so on the base", quoted(new_line)))
    }

    fn difference_of_cases(&self, here: &CasesById, [first, last]: &[CasesById; 2]) -> Option<String> {
        for (id, case) in here.iter().filter(|(_, case)| case.status.is_failure()) {
            let on_base = match (first.get(id), last.get(id)) {
                (Some(first), Some(last)) if first.status == case.status && last.status == case.status => {
                    [first, last]
                }
                _ => return Some(format!("{id} does not fail on the base")),
            };
            if let Some(difference) = self.other_message(id, case, on_base) {
                return Some(difference);
            }
        }
        for (id, case) in last {
            if case.status == Status::Pass && here.get(id).is_none_or(|case| case.status != Status::Pass) {
                return Some(format!("{id} passes on the base, and no longer runs"));
            }
        }
        None
    }

    fn other_message(&self, name: &str, here: &TestResult, on_base: [&TestResult; 2]) -> Option<String> {
        let message = |result: &TestResult, side| {
            [self.mask.lines(result.reason.as_deref(), side), self.telling_lines(result, side)].concat()
        };
        let on_base = on_base.map(|result| message(result, Side::Base));
        let [line, base_line] = first_difference(&message(here, Side::WorkTree), on_base)?;
        Some(format!("{name} fails with {}, and on the base with {}", quoted(&line), quoted(&base_line)))
    }

    fn telling_lines(&self, result: &TestResult, side: Side) -> Vec<String> {
        let mut lines = self.mask.lines(result.output.as_deref(), side);
        lines.retain(|line| !line.trim().is_empty());
        if lines.iter().any(|line| self.kind.may_tell_of_failure(line)) {
            lines.retain(|line| self.kind.may_tell_of_failure(line));
        }
        lines
    }

    /// The output less its good news. If the cases are not the same on both sides, any number may count them.
    fn beside_cases(&self, attempt: &TestAttempt, side: Side, counts_differ: bool) -> Vec<String> {
        let mut lines = self.telling_lines(&attempt.result, side);
        lines.retain(|line| !GOOD_NEWS.iter().any(|start| line.trim_start().starts_with(start)));
        if counts_differ {
            lines.iter_mut().for_each(|line| line.retain(|c| !c.is_ascii_digit()));
        }
        lines
    }
}

/// If only one of the wanted cases exists, it runs as a test of its own.
fn cases_by_id(attempt: &TestAttempt) -> CasesById {
    let mut by_id: CasesById = attempt.result.cases_as_tests().map(|case| (case.id.clone(), case)).collect();
    if by_id.is_empty() {
        by_id.insert(attempt.result.id.clone(), attempt.result.clone());
    }
    by_id
}

fn quoted(line: &str) -> String {
    format!("\"{}\"", shortened(line.trim(), LONGEST_QUOTE))
}
