//! How far each Go test and subtest has come, from the lines of `-test.v`.
//!
//! Go prints `=== RUN NAME` when a test starts, and `--- PASS: NAME (0.00s)` when it ends. Tests may take turns, and a
//! `===` line says which one the output after it belongs to.

use std::collections::HashMap;
use std::time::Duration;

use crate::base::lines::{number, text};
use crate::model::Status;

const MAX_SUBTESTS: usize = 100_000;
/// How much output is kept for all tests together, and for each one.
const MAX_KEPT_BYTES: usize = 32 << 20;
const MAX_KEPT_BYTES_PER_TEST: usize = 16 << 10;
/// Each of these marks stands before the name of the test that prints next.
const TURN_MARKS: [&str; 3] = ["=== RUN   ", "=== CONT  ", "=== NAME  "];
const RESULT_MARKS: [(&str, Status); 3] =
    [("--- PASS: ", Status::Pass), ("--- FAIL: ", Status::Fail), ("--- SKIP: ", Status::Skip)];

pub struct GoProgress {
    /// The tests that are expected, followed by their subtests.
    tests: Vec<GoTest>,
    expected: usize,
    index_by_name: HashMap<String, usize>,
    /// The index of the test whose turn it is to print, or `None` until a test has started.
    current: Option<usize>,
    /// The `PASS` or `FAIL` with which the program ends, if one came after the last result.
    last_word: Option<Status>,
    kept_bytes: usize,
}

#[derive(Default)]
pub struct GoTest {
    /// The full name, such as `TestA/b`.
    pub name: String,
    /// The index of the expected test that this one is, or is a subtest of.
    top: usize,
    /// Whether it has started, and does not wait for its turn.
    pub is_under_way: bool,
    last_status: Option<Status>,
    last_pass_or_skip: Option<Status>,
    has_failed: bool,
    /// Of all its runs, since `-count` repeats it.
    pub duration: Duration,
    /// What the test logged last. For a skip, that is the reason.
    pub message: Option<String>,
    pub output: String,
}

impl GoProgress {
    pub fn new(names: Vec<String>) -> Self {
        let mut tests = Vec::new();
        let mut index_by_name = HashMap::new();
        for (top, name) in names.into_iter().enumerate() {
            index_by_name.insert(name.clone(), top);
            tests.push(GoTest { name, top, ..GoTest::default() });
        }
        Self { expected: tests.len(), tests, index_by_name, current: None, last_word: None, kept_bytes: 0 }
    }

    pub fn top_tests(&self) -> &[GoTest] {
        &self.tests[..self.expected]
    }

    pub fn subtests(&self) -> &[GoTest] {
        &self.tests[self.expected..]
    }

    /// Each expected test, followed by its own subtests.
    pub fn in_order(&self) -> Vec<&GoTest> {
        let mut tests = Vec::from_iter(&self.tests);
        tests.sort_by_key(|test| test.top);
        tests
    }

    pub fn top_of(&self, test: &GoTest) -> &GoTest {
        &self.tests[test.top]
    }

    pub fn has_started(&self) -> bool {
        self.current.is_some()
    }

    pub fn says_fail(&self) -> bool {
        self.last_word == Some(Status::Fail)
    }

    /// A test has several results if it is repeated, or if a test starts its own program again and passes on what that
    /// prints. The program's last word then tells whether a failure among them is real.
    pub fn status_of(&self, test: &GoTest) -> Option<Status> {
        match self.last_word {
            Some(Status::Fail) if test.has_failed => Some(Status::Fail),
            Some(Status::Pass) => test.last_pass_or_skip.or(test.last_status),
            _ => test.last_status,
        }
    }

    pub fn read(&mut self, line: &str) {
        if let Some((name, status, duration)) = parse_result(line)
            && let Some(index) = self.find_or_add(name)
        {
            self.tests[index].add_result(status, duration);
            self.last_word = None;
        } else if let Some((_, name)) = TURN_MARKS.iter().find_map(|mark| line.rsplit_once(mark))
            && let Some(index) = self.find_or_add(name)
        {
            self.tests[index].is_under_way = true;
            self.current = Some(index);
        } else if let Some(name) = line.strip_prefix("=== PAUSE ") {
            if let Some(index) = self.index_by_name.get(name) {
                self.tests[*index].is_under_way = false;
            }
        } else {
            match &*text(line.as_bytes()) {
                "FAIL" => self.last_word = Some(Status::Fail),
                "PASS" if self.last_word.is_none() => self.last_word = Some(Status::Pass),
                _ => {}
            }
            self.keep_output(line);
        }
    }

    /// The index of the test or subtest with this name. A new subtest is added, while there is room.
    fn find_or_add(&mut self, name: &str) -> Option<usize> {
        if let Some(index) = self.index_by_name.get(name) {
            return Some(*index);
        }
        let top = *self.index_by_name.get(name.split_once('/')?.0)?;
        if self.subtests().len() >= MAX_SUBTESTS {
            return None;
        }
        self.index_by_name.insert(name.to_owned(), self.tests.len());
        self.tests.push(GoTest { name: name.to_owned(), top, ..GoTest::default() });
        Some(self.tests.len() - 1)
    }

    /// Keeps a line as the output of the test whose turn it is.
    fn keep_output(&mut self, line: &str) {
        let Some(index) = self.current else { return };
        let test = &mut self.tests[index];
        if self.kept_bytes < MAX_KEPT_BYTES && test.output.len() < MAX_KEPT_BYTES_PER_TEST {
            self.kept_bytes += line.len();
            test.output.extend([line, "\n"]);
        }
        let has_room = index < self.expected || self.kept_bytes < MAX_KEPT_BYTES;
        if has_room && let Some(message) = logged_message(line) {
            test.message = if message.is_empty() { None } else { Some(message.to_owned()) };
        }
    }
}

impl GoTest {
    fn add_result(&mut self, status: Status, duration: Duration) {
        self.last_status = Some(status);
        self.duration = self.duration.saturating_add(duration);
        if status == Status::Fail {
            self.has_failed = true;
        } else {
            self.last_pass_or_skip = Some(status);
        }
    }

    pub fn is_subtest(&self) -> bool {
        self.name.contains('/')
    }

    pub fn reason(&self) -> String {
        self.message.clone().unwrap_or_else(|| "no reason given".to_owned())
    }
}

/// The message in a line such as `    a_test.go:4: message`.
fn logged_message(line: &str) -> Option<&str> {
    let (_, after_indent) = line.split_once("    ")?;
    let (_, after_file) = after_indent.split_once(".go:")?;
    let (_, after_line_number) = number(after_file.as_bytes())?;
    let message = after_line_number.strip_prefix(b":")?;
    Some(str::from_utf8(message).ok()?.trim())
}

/// Parses `--- PASS: NAME (0.00s)` and the like. Such a line may be stuck to the end of what a test has printed, so the
/// last mark in the line counts.
fn parse_result(line: &str) -> Option<(&str, Status, Duration)> {
    let (rest, seconds) = line.strip_suffix("s)")?.rsplit_once(" (")?;
    let duration = Duration::try_from_secs_f64(seconds.parse().ok()?).unwrap_or_default();
    let named =
        RESULT_MARKS.iter().filter_map(|(mark, status)| Some((rest.rsplit_once(mark)?.1, *status, duration)));
    named.min_by_key(|(name, ..)| name.len())
}
