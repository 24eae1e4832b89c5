//! Compares the message of a failure in the work tree with that on the base.
//!
//! Two runs never print quite the same. What is known to differ, such as the path of a sandbox, is masked. Whatever
//! else differs from run to run shows by itself, since a test that fails on the base runs twice there.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use regex::{Captures, Regex};

use super::change::ReviewedChange;
use crate::base::digest::Digest;
use crate::base::text::plain;
use crate::sys::run_lock;

const MASK: &str = "_";

/// How many lines of source tell a place in a changed file from the others.
const LINES_OF_A_PLACE: usize = 3;

static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let now = SystemTime::now();
    let year = &humantime::format_rfc3339(now).to_string()[..4];
    let about_today = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 100_000;
    let patterns = [
        // A sandbox.
        &format!(r"/{}/[0-9a-z.]+", run_lock::name_pattern()),
        // A path that a runner has shortened, so that its start cannot be recognised.
        r"'/[^'\s]*\.\.\.[^'\s]*'",
        // An address in memory, and a thread's number.
        r"0x[0-9a-f]{9,}|\(\d+\) panicked|\bgoroutine \d+",
        // The time, as a log or the name of a file has it.
        &format!(r"{year}[-/]?\d\d[-/]?\d\d[-T_ ]?\d\d:?\d\d:?\d\d([.,]\d+)?|\b{about_today}\d{{5,}}"),
        r"(?m)^\[?\d\d:\d\d:\d\d([.,]\d+)?",
        // A duration that was measured.
        r"\d+\.\d+ ?(s|ms|µs|secs?|seconds)\b|\(\d+ ?ms\)|duration_ms:? [\d.]+",
    ];
    Regex::new(&patterns.join("|")).expect("the patterns are valid")
});

/// As in `a.rs:12`, `a.sh: line 12` or `"a.py", line 12`.
static PLACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([\w./@+-]+)(?:"?[,:] line |:)(\d+)"#).expect("the pattern is valid"));

static WORD_OR_SIGN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+|\S").expect("the pattern is valid"));

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    WorkTree,
    Base,
}

pub struct MessageMask<'a> {
    change: &'a ReviewedChange,
    /// The tops of the work tree and of the checkout, the longer first, since one may lie in the other.
    tops: [String; 2],
    /// The lines of the changed files that messages have named.
    sources: RefCell<HashMap<(PathBuf, Side), Vec<String>>>,
}

impl<'a> MessageMask<'a> {
    pub fn new(change: &'a ReviewedChange, tops: [&Path; 2]) -> Self {
        let mut tops = tops.map(|top| format!("{}", top.display()));
        tops.sort_by_key(|top| std::cmp::Reverse(top.len()));
        Self { change, tops, sources: RefCell::default() }
    }

    /// The lines of a text, each as it would be in any run.
    pub fn lines(&self, text: Option<&str>, side: Side) -> Vec<String> {
        let mut text = plain(text.unwrap_or_default());
        for top in &self.tops {
            text = text.replace(top, MASK);
        }
        let text = VARYING.replace_all(&text, MASK);
        let text = PLACE
            .replace_all(&text, |place: &Captures| self.place(place, side).unwrap_or(place[0].to_owned()));
        text.lines().map(str::to_owned).collect()
    }

    /// The change may have moved a line. So in a changed file, a digest of the source there stands for its number.
    fn place(&self, place: &Captures, side: Side) -> Option<String> {
        let named = Path::new(place[1].trim_start_matches("_/").trim_start_matches("./"));
        let (path, file) =
            self.change.files.iter().find(|(path, _)| path.ends_with(named) || named.ends_with(path))?;
        let mut sources = self.sources.borrow_mut();
        let lines = sources.entry((path.clone(), side)).or_insert_with(|| {
            let content =
                if side == Side::Base { file.content_on_base() } else { file.now.content().to_vec() };
            String::from_utf8_lossy(&content).lines().map(|line| line.trim().to_owned()).collect()
        });
        let number: usize = place[2].parse().ok()?;
        let source = lines.get(number.saturating_sub(LINES_OF_A_PLACE)..number)?.join("\n");
        Some(format!("{}:#{:.6}", &place[1], Digest::default().text(&source).finish()))
    }
}

/// A line of the base's message. A word that differed between its two runs is `None`, and matches any.
pub struct LinePattern {
    pub line: String,
    words: Vec<Option<String>>,
}

impl LinePattern {
    pub fn matches(&self, line: &str) -> bool {
        if line == self.line {
            return true;
        }
        let words = words_and_signs(line);
        let is_alike =
            |(word, wanted): (&&str, &Option<String>)| wanted.as_ref().is_none_or(|wanted| wanted == word);
        words.len() == self.words.len() && words.iter().zip(&self.words).all(is_alike)
    }
}

pub fn patterns([first, last]: [Vec<String>; 2]) -> Vec<LinePattern> {
    let mut patterns = Vec::new();
    for (number, line) in last.iter().enumerate() {
        let words = words_and_signs(line);
        let mut before = if first.len() == last.len() { words_and_signs(&first[number]) } else { Vec::new() };
        if before.len() != words.len() {
            before.clone_from(&words);
        }
        let steady =
            words.iter().zip(before).map(|(word, before)| (*word == before).then(|| before.to_owned()));
        patterns.push(LinePattern { line: line.clone(), words: steady.collect() });
    }
    patterns
}

/// The first line in which a message differs from the base's, as it is here and there.
pub fn first_difference(here: &[String], on_base: [Vec<String>; 2]) -> Option<[String; 2]> {
    if here == on_base[0] {
        return None;
    }
    let patterns = patterns(on_base);
    for number in 0..here.len().max(patterns.len()) {
        match (here.get(number), patterns.get(number)) {
            (Some(line), Some(pattern)) if pattern.matches(line) => {}
            (line, pattern) => {
                return Some(
                    [line, pattern.map(|pattern| &pattern.line)]
                        .map(|line| line.cloned().unwrap_or_default()),
                );
            }
        }
    }
    None
}

fn words_and_signs(line: &str) -> Vec<&str> {
    WORD_OR_SIGN.find_iter(line).map(|found| found.as_str()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_varies_by_itself_may_differ() {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 10 * 10;
        let (earlier, later) = (format!("at {now}"), format!("at {}", now + 1));
        let table = [
            ("expected 3, got 0", "expected 3, got 0", "expected 3, got 0", true),
            ("expected 3, got 5", "expected 3, got 0", "expected 3, got 0", false),
            ("pid 7: got 0", "pid 8: got 0", "pid 9: got 0", true),
            ("pid 7: got 5", "pid 8: got 0", "pid 9: got 0", false),
            ("step 1", "step 1\nstep 2", "step 1\nstep 2", false),
            ("took 0.02s", "took 0.01s", "took 0.01s", true),
            (&earlier, &later, &later, true),
            ("got 03:00:00", "got 12:00:00", "got 12:00:00", false),
            ("got 0x00000000", "got 0xdeadbeef", "got 0xdeadbeef", false),
            ("no /tmp/tlxxxxx/4/a", "no /tmp/tlyyyyy/1/a", "no /tmp/tlyyyyy/2/a", true),
            ("no /tmp/tlxxxxx/4/b", "no /tmp/tlyyyyy/1/a", "no /tmp/tlyyyyy/2/a", false),
        ];
        let lines = |text: &str| Vec::from_iter(VARYING.replace_all(text, MASK).lines().map(str::to_owned));
        for (here, first, last, is_same) in table {
            assert_eq!(
                first_difference(&lines(here), [lines(first), lines(last)]).is_none(),
                is_same,
                "{here}"
            );
        }
    }
}
