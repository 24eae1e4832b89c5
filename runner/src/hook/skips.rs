//! Compares the skips in a commit's checkout with those in the work tree.
//!
//! A test that skips when a file is missing would pass in a checkout that lacks the file, without having run.

use super::say;
use crate::base::error::{Error, Result};
use crate::checkout::{LeftOut, quoted_list};
use crate::kinds::parse_file_test_id;
use crate::model::Status;
use crate::report::{Report, TestResult};

/// The tests that skipped in whole or in part, other than by a mark such as `#[ignore]`.
pub fn tests_with_skips(report: &Report) -> Vec<&TestResult> {
    let mut tests = Vec::new();
    for test in &report.tests {
        if !test.ignored && (test.status == Status::Skip || !test.partial_skips.is_empty()) {
            tests.push(test);
        }
    }
    tests
}

/// Fails if one of the tests that `skipped` in the checkout skips less in the work tree.
pub fn refuse_new_skips(skipped: &[&TestResult], in_work_tree: &Report, left_out: &LeftOut) -> Result<()> {
    let mut new_skips = Vec::new();
    for test in skipped {
        if in_work_tree.tests.iter().any(|other| runs_more_of(other, test)) {
            new_skips.push(&test.id);
        }
    }
    if new_skips.is_empty() {
        return Ok(());
    }
    say_what_was_left_out(left_out);
    let ids = quoted_list(new_skips);
    Err(Error::setup(format!("skipped in the commit's checkout, but not in the work tree: {ids}")))
}

/// Whether a result from the work tree ran something that the one from the checkout skipped.
fn runs_more_of(in_work_tree: &TestResult, in_checkout: &TestResult) -> bool {
    if in_work_tree.status == Status::Skip || !is_within(&in_work_tree.id, &in_checkout.id) {
        return false;
    }
    in_checkout.status == Status::Skip || in_work_tree.partial_skips.len() < in_checkout.partial_skips.len()
}

/// Whether `inner` is the id `outer`, or that of a test in it. A module that skips itself has one id for all its
/// tests.
fn is_within(inner: &str, outer: &str) -> bool {
    let inner = parse_file_test_id(inner);
    let outer = parse_file_test_id(outer);
    if inner.container() != outer.container() {
        return false;
    }
    match (inner.name(), outer.name()) {
        (_, None) => true,
        (None, Some(_)) => false,
        // A name may have parts of its own, such as a class and its method.
        (Some(inner), Some(outer)) => is_within(inner, outer),
    }
}

/// Warns of skips that could not be compared with the work tree.
pub fn warn_of(skipped: &[&TestResult], left_out: &LeftOut) {
    if !skipped.is_empty() {
        let ids = quoted_list(skipped.iter().map(|test| &test.id));
        say(&format!("skipped, perhaps for want of a file of the work tree: {ids}"));
        say_what_was_left_out(left_out);
    }
}

pub fn say_what_was_left_out(left_out: &LeftOut) {
    for line in left_out.describe() {
        say(&line);
    }
}

#[cfg(test)]
mod tests {
    use super::is_within;

    #[test]
    fn an_id_holds_itself_and_its_parts() {
        for (inner, outer, expected) in [
            ("t.py", "t.py", true),
            ("t.py::test_a", "t.py", true),
            ("t.py::Class::test_a", "t.py::Class", true),
            ("t.py", "t.py::test_a", false),
            ("t.py::test_ab", "t.py::test_a", false),
            ("u.py::test_a", "t.py::test_a", false),
        ] {
            assert_eq!(is_within(inner, outer), expected, "{inner} in {outer}");
        }
    }
}
