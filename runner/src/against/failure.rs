//! Decides whether a test fails in the work tree just as it does on the base.
//!
//! Two runs never print quite the same. Paths of sandboxes, times and line numbers are known to differ, and are masked.
//! Whatever else differs from run to run shows by itself, since a test that fails on the base runs twice there.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::trial::TestAttempt;
use crate::base::text::plain;
use crate::config::Family;
use crate::kinds::kind_of;
use crate::model::Status;
use crate::report::TestResult;
use crate::sys::run_lock;

const MASK: &str = "_";

static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // A sandbox.
        &format!(r"/{}/[0-9a-z.]+", run_lock::name_pattern()),
        // A path that a runner has shortened, so that its start cannot be recognised.
        r"'/[^'\s]*\.\.\.[^'\s]*'",
        // An address in memory.
        r"0x[0-9a-f]{6,}",
        // A time of day, and a duration.
        r"\d\d:\d\d:\d\d([.,]\d+)?",
        r"\d+\.\d+ ?(s|ms|µs|secs?|seconds)\b|\d+ ?ms\b|duration_ms:? [\d.]+",
        // A line's number, and a thread's.
        r"\bline \d+|\.[a-z]+:\d+(:\d+)?",
        r"\(\d+\) panicked",
    ];
    Regex::new(&patterns.join("|")).expect("the patterns are valid")
});

static WORD_OR_SIGN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+|\S").expect("the pattern is valid"));

pub struct FailureComparison<'a> {
    pub family: &'a Family,
    /// The tops of the work tree and of the checkout.
    pub tops: [&'a Path; 2],
}

/// A line of a message, as its words and signs.
type MessageLine = Vec<String>;

impl FailureComparison<'_> {
    /// Says how the failure differs from the base's, if it does. `on_base` are two attempts, or one twice.
    pub fn difference(&self, here: &TestAttempt, on_base: [&TestAttempt; 2]) -> Option<String> {
        let [_, last] = on_base;
        if here.result.status != last.result.status {
            return Some(format!("it ends otherwise on the base: {}", last.summary()));
        }
        if !here.result.cases.iter().any(|case| case.status.is_failure()) {
            let message =
                |attempt: &TestAttempt| self.message(&attempt.result.reason, &attempt.result.output);
            let is_same = is_same_message(&message(here), on_base.map(message));
            return if is_same { None } else { Some("it fails with another message on the base".to_owned()) };
        }
        if let Some(difference) = self.difference_of_cases(here, on_base) {
            return Some(difference);
        }
        // The test may have gone wrong between its cases, or after them.
        if let Some(exit) = here.exit
            && here.exit != last.exit
        {
            return Some(format!("it {exit}, and not so on the base"));
        }
        if here.result.cases_are_checks {
            let known = patterns(on_base.map(|attempt| self.beside_checks(attempt)));
            let is_known = |line: &MessageLine| known.iter().any(|pattern| matches(line, pattern));
            if !self.beside_checks(here).iter().all(is_known) {
                return Some("it prints something beside its checks that it does not on the base".to_owned());
            }
        }
        None
    }

    fn difference_of_cases(&self, here: &TestAttempt, on_base: [&TestAttempt; 2]) -> Option<String> {
        let [first, last] = on_base.map(cases_by_id);
        for case in here.result.cases_as_tests().filter(|case| case.status.is_failure()) {
            let before = match (first.get(&*case.id), last.get(&*case.id)) {
                (Some(first), Some(last)) if first.status == case.status && last.status == case.status => {
                    [first, last]
                }
                _ => return Some(format!("{} does not fail on the base", case.id)),
            };
            let message = |case: &TestResult| self.message(&case.reason, &case.output);
            if !is_same_message(&message(&case), before.map(message)) {
                return Some(format!("{} fails with another message on the base", case.id));
            }
        }
        let now = cases_by_id(here);
        for case in on_base[1].result.cases.iter().filter(|case| case.status == Status::Pass) {
            if now.get(&*case.id).is_none_or(|case| case.status != Status::Pass) {
                return Some(format!("{} passes on the base, and no longer runs", case.id));
            }
        }
        None
    }

    fn message(&self, reason: &Option<String>, output: &Option<String>) -> Vec<MessageLine> {
        let kind = kind_of(self.family);
        let reason = self.masked(reason);
        let output = self.masked(output);
        let telling = output.lines().filter(|line| kind.may_tell_of_failure(line));
        reason.lines().chain(telling).map(words_and_signs).collect()
    }

    /// What a script prints beside its checks. It may count those, so numbers are left out.
    fn beside_checks(&self, attempt: &TestAttempt) -> Vec<MessageLine> {
        let mut output = self.masked(&attempt.result.output);
        output.retain(|c| !c.is_ascii_digit());
        let mut lines: Vec<MessageLine> = output.lines().map(words_and_signs).collect();
        lines.retain(|line| line.first().is_some_and(|word| word != "ok"));
        lines
    }

    fn masked(&self, text: &Option<String>) -> String {
        let mut text = plain(text.as_deref().unwrap_or_default());
        // One of the two may lie in the other.
        let mut tops = self.tops.map(Path::to_string_lossy);
        tops.sort_by_key(|top| top.len());
        for top in tops.iter().rev() {
            text = text.replace(&**top, MASK);
        }
        VARYING.replace_all(&text, MASK).into_owned()
    }
}

/// If only one of the wanted cases exists, it runs as a test of its own.
fn cases_by_id(attempt: &TestAttempt) -> HashMap<String, TestResult> {
    let cases = attempt.result.cases_as_tests();
    let mut by_id: HashMap<_, _> = cases.map(|case| (case.id.clone(), case)).collect();
    if by_id.is_empty() {
        by_id.insert(attempt.result.id.clone(), attempt.result.clone());
    }
    by_id
}

fn words_and_signs(line: &str) -> MessageLine {
    WORD_OR_SIGN.find_iter(line).map(|found| found.as_str().to_owned()).collect()
}

fn is_same_message(here: &[MessageLine], on_base: [Vec<MessageLine>; 2]) -> bool {
    if here == on_base[0] {
        return true;
    }
    let patterns = patterns(on_base);
    here.len() == patterns.len() && here.iter().zip(&patterns).all(|(line, pattern)| matches(line, pattern))
}

/// The lines of the last attempt, with `None` for each word that the first attempt had otherwise.
fn patterns([first, last]: [Vec<MessageLine>; 2]) -> Vec<Vec<Option<String>>> {
    let have_same_shape =
        first.len() == last.len() && first.iter().zip(&last).all(|(first, last)| first.len() == last.len());
    let mut patterns = Vec::new();
    for (number, line) in last.into_iter().enumerate() {
        let mut pattern = Vec::new();
        for (place, word) in line.into_iter().enumerate() {
            let varies = have_same_shape && first[number][place] != word;
            pattern.push(if varies { None } else { Some(word) });
        }
        patterns.push(pattern);
    }
    patterns
}

fn matches(line: &MessageLine, pattern: &[Option<String>]) -> bool {
    let is_alike =
        |(word, wanted): (&String, &Option<String>)| wanted.as_ref().is_none_or(|wanted| wanted == word);
    line.len() == pattern.len() && line.iter().zip(pattern).all(is_alike)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_varies_by_itself_may_differ() {
        let table = [
            ("expected 3, got 0", "expected 3, got 0", "expected 3, got 0", true),
            ("expected 3, got 5", "expected 3, got 0", "expected 3, got 0", false),
            ("pid 7: got 0", "pid 8: got 0", "pid 9: got 0", true),
            ("pid 7: got 5", "pid 8: got 0", "pid 9: got 0", false),
            ("step 1", "step 1\nstep 2", "step 1\nstep 2", false),
            ("a.sh: line 9: took 0.02s", "a.sh: line 4: took 0.01s", "a.sh: line 4: took 0.01s", true),
            ("at src/a.rs:12:5", "at src/a.rs:9:5", "at src/a.rs:9:5", true),
            ("no /tmp/tlxxxxx/4/a", "no /tmp/tlyyyyy/1/a", "no /tmp/tlyyyyy/2/a", true),
            ("no /tmp/tlxxxxx/4/b", "no /tmp/tlyyyyy/1/a", "no /tmp/tlyyyyy/2/a", false),
        ];
        let lines = |text: &str| Vec::from_iter(VARYING.replace_all(text, MASK).lines().map(words_and_signs));
        for (here, first, last, is_same) in table {
            assert_eq!(is_same_message(&lines(here), [lines(first), lines(last)]), is_same, "{here}");
        }
    }
}
