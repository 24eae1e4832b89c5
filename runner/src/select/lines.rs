//! The selector `FILE:LINE`, which means the tests that hold that line.

use std::path::{Path, PathBuf};

use super::choice::Choice;
use crate::config::Registry;
use crate::kinds::{SourceOutlines, TestPlace};
use crate::model::TestCase;

/// Splits `FILE:LINE` or `FILE:LINE:COLUMN`. A colon may follow, as in the output of a compiler or of grep.
pub fn split_off_line(typed: &str, is_file: impl Fn(&Path) -> bool) -> Option<(&Path, u32)> {
    let (file, line) = split_off_number(typed.strip_suffix(':').unwrap_or(typed))?;
    let (file, line) = if is_file(file.as_ref()) { (file, line) } else { split_off_number(file)? };
    if line > 0 && is_file(file.as_ref()) { Some((file.as_ref(), line)) } else { None }
}

fn split_off_number(text: &str) -> Option<(&str, u32)> {
    let (start, number) = text.rsplit_once(':')?;
    Some((start, number.parse().ok()?))
}

/// The indices of the tests that hold a line, each with how much of that test does. `paths` are the spellings of the
/// line's file.
pub fn tests_holding(
    registry: &Registry,
    tests: &[TestCase],
    paths: &[PathBuf],
    line: u32,
) -> Vec<(usize, Choice)> {
    let mut sources = SourceOutlines::new(&registry.root);
    let holds_line = |place: Option<TestPlace>| match place {
        Some(TestPlace { file, lines: Some(lines) }) => paths.contains(&file) && lines.contains(line),
        _ => false,
    };
    let mut found = Vec::new();
    for (index, test) in tests.iter().enumerate() {
        let is_in_file = test.files().iter().any(|file| paths.iter().any(|path| path == file));
        // The file of a test in a package may be only the root of its sources.
        if !is_in_file && (test.package.is_none() || test.has_cases()) {
            continue;
        }
        if test.has_cases() {
            let mut cases = Vec::from_iter(0..test.case_ids().len());
            cases.retain(|case| holds_line(sources.place_of_case(registry, test, *case)));
            if !cases.is_empty() {
                found.push((index, Choice::Cases(cases.into_iter().collect())));
            }
        } else if (test.is_group && is_in_file) || holds_line(sources.place_of_test(registry, test)) {
            found.push((index, Choice::Whole));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_file_has_lines() {
        for (typed, expected) in [
            ("a.py:4", Some(("a.py", 4))),
            ("a.py:4:17", Some(("a.py", 4))),
            ("a.py:4:17:", Some(("a.py", 4))),
            ("b:1:4", Some(("b:1", 4))),
            ("a.py:0", None),
            ("a.py::4", None),
            ("a.py::port:80", None),
            ("gone.py:4", None),
        ] {
            let split = super::split_off_line(typed, |file| file.ends_with("a.py") || file.ends_with("b:1"));
            assert_eq!(split.map(|(file, line)| (file.to_str().unwrap(), line)), expected, "{typed}");
        }
    }
}
