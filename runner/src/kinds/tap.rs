//! The verdict of a test that may print TAP, the Test Anything Protocol.
//!
//! [`TapReader`] counts checks (`ok`, `not ok`) and plans (`1..N`), and notes `Bail out!` and `skip:` lines. A test
//! that prints none of these is judged by its exit status, where 77 means a skip. The functions below the reader
//! parse single lines. The table at the end of the file shows each rule by example.

use std::mem::take;

use super::reader::LineReader;
use super::tap_ids::IdBalance;
use super::unfinished::UnfinishedTest;
use crate::base::lines::{FirstLines, number, text};
use crate::model::{Exit, Verdict};

pub const SKIP_EXIT: Exit = Exit::Code(77);
const NO_REASON: &str = "no reason given";

#[derive(Default)]
pub struct TapReader {
    producer: TapProducer,
    ids: IdBalance,
    /// The sum of all plans: a script may run several TAP producers in turn.
    planned: Option<u64>,
    ran: u64,
    skipped: u64,
    failed: u64,
    skips: FirstLines,
    failing: FirstLines,
    /// Indented failures, until the line that closes their subtest decides what they mean.
    failing_in_subtest: FirstLines,
    /// Whether the last check was an `ok`. In the form with `{` and `}`, a subtest comes after its check.
    is_after_ok: bool,
    /// Whether the last line was a check, which is the only place for a YAML block to begin.
    may_begin_yaml: bool,
    /// Lines with at least this indent decide nothing. They are a YAML block, or the subtest of a check that is
    /// excused.
    ignored_indent: Option<usize>,
    bailed_out: Option<String>,
}

/// The program that prints the checks, which decides how a `#` in a check is read.
#[derive(Default, Clone, Copy)]
enum TapProducer {
    #[default]
    Any,
    /// The only directive of bats is `ok ... # skip`, and bats escapes no `#` in a test's name.
    Bats,
}

/// The result of one check, which TAP calls a test point. A skip has its reason.
pub enum TestPoint<'a> {
    Passed,
    Skipped(&'a [u8]),
    Failed,
}

/// What a line has turned out to be.
pub enum TapLine<'a> {
    Check {
        point: TestPoint<'a>,
        failing_in_subtest: Vec<String>,
    },
    /// The `}` of a subtest whose failing lines overrule the `ok` before it.
    FailedSubtest(Vec<String>),
    SubtestCheck,
    Plan,
    /// A line inside a YAML block, or inside the subtest of a check that is excused.
    InBlock,
    Other,
}

impl LineReader for TapReader {
    fn read(&mut self, line: &[u8]) {
        self.read_line(line);
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        let is_complete = self.planned == Some(self.ran);
        if let Some(reason) = self.reason_to_fail(exit, is_complete) {
            return Ok(Verdict::Fail { reason, failing_lines: self.into_failing_lines() });
        }
        if is_complete && let Some(id) = self.ids.first_unplanned() {
            return Err(self.results_missing(format!("check {id} is repeated, or outside the plan")));
        }
        let said_skip = self.has_skip();
        if exit == SKIP_EXIT {
            return Ok(self.skip("exited with 77"));
        }
        if self.ran == 0 && said_skip {
            return Ok(self.skip(NO_REASON));
        }
        if let Some(planned) = self.planned
            && !is_complete
        {
            let why = format!("planned {planned} checks but ran {}", self.ran);
            return Err(self.results_missing(why));
        }
        if self.planned == Some(0) {
            return Ok(self.skip("planned no checks"));
        }
        if self.ran == self.skipped && said_skip {
            return Ok(self.skip(NO_REASON));
        }
        Ok(Verdict::Pass { partial_skips: self.skips.into_lines() })
    }
}

impl TapReader {
    pub fn of_bats() -> Self {
        Self { producer: TapProducer::Bats, ..Self::default() }
    }

    pub fn read_line<'a>(&mut self, line: &'a [u8]) -> TapLine<'a> {
        if self.is_ignored(line) {
            return TapLine::InBlock;
        }
        let mut meaning = TapLine::Other;
        match line.first() {
            Some(b'o' | b'n') => meaning = self.read_point(line),
            Some(b'}') => meaning = self.close_subtest(),
            Some(b'1') => meaning = self.read_plan(line),
            Some(b' ') => meaning = self.read_indented(line),
            Some(b'B' | b'b') => self.read_bail_out(line),
            Some(b's') => {
                if let Some(reason) = line.strip_prefix(b"skip:") {
                    self.note_skip(reason);
                }
            }
            _ => {}
        }
        let inner = line.trim_ascii_start();
        self.may_begin_yaml = inner.starts_with(b"ok") || inner.starts_with(b"not ok");
        meaning
    }

    fn read_point<'a>(&mut self, line: &'a [u8]) -> TapLine<'a> {
        let Some((id, point)) = parse_point(line, self.producer) else { return TapLine::Other };
        if let Some(id) = id {
            self.ids.add_check(id);
        }
        let in_subtest = take(&mut self.failing_in_subtest);
        let failing_in_subtest = in_subtest.clone().into_lines();
        self.ran += 1;
        self.is_after_ok = line.starts_with(b"ok") && !has_todo(line);
        if opens_excused_subtest(line, &point) {
            self.ignored_indent = Some(1);
        }
        match point {
            TestPoint::Passed => {}
            TestPoint::Skipped(reason) => {
                self.skipped += 1;
                self.note_skip(reason);
            }
            TestPoint::Failed => {
                self.failed += 1;
                self.failing.append(in_subtest);
                self.failing.push(line);
            }
        }
        TapLine::Check { point, failing_in_subtest }
    }

    /// A failure inside `ok ... {` and `}` stands, since the `ok` was printed without the subtest's own lines.
    fn close_subtest(&mut self) -> TapLine<'static> {
        if !take(&mut self.is_after_ok) || self.failing_in_subtest.first().is_none() {
            return TapLine::Other;
        }
        self.failed += 1;
        self.failing.append(self.failing_in_subtest.clone());
        TapLine::FailedSubtest(take(&mut self.failing_in_subtest).into_lines())
    }

    fn is_ignored(&mut self, line: &[u8]) -> bool {
        let Some(least) = self.ignored_indent else { return false };
        let inner = line.trim_ascii_start();
        let indent = line.len() - inner.len();
        let is_inside = inner.is_empty() || (indent >= least && !(indent == least && inner == b"..."));
        if !is_inside {
            self.ignored_indent = None;
        }
        is_inside
    }

    fn read_plan(&mut self, line: &[u8]) -> TapLine<'static> {
        let Some((count, rest)) = line.strip_prefix(b"1..").and_then(number) else { return TapLine::Other };
        let rest = rest.trim_ascii_start();
        let comment = match rest {
            [] => rest,
            [b'#', comment @ ..] => comment,
            _ => return TapLine::Other,
        };
        self.planned = Some(self.planned.unwrap_or(0).saturating_add(count));
        self.ids.add_plan(count);
        if count == 0 && !comment.is_empty() {
            self.note_skip(skip_reason(comment).unwrap_or(comment));
        }
        TapLine::Plan
    }

    fn read_indented(&mut self, line: &[u8]) -> TapLine<'static> {
        let inner = line.trim_ascii_start();
        let indent = line.len() - inner.len();
        if self.may_begin_yaml && inner == b"---" && indent % 4 == 2 {
            self.ignored_indent = Some(indent);
        }
        // Subtests are indented by fours; other indents are diagnostics or quoted text.
        if !indent.is_multiple_of(4) {
            return TapLine::Other;
        }
        let parsed = parse_point(inner, self.producer);
        if parsed.as_ref().is_some_and(|(_, point)| opens_excused_subtest(inner, point)) {
            self.ignored_indent = Some(indent + 1);
        }
        match parsed {
            Some((_, TestPoint::Failed)) => self.failing_in_subtest.push(inner),
            Some((_, TestPoint::Skipped(reason))) => self.note_skip(reason),
            _ => self.read_bail_out(inner),
        }
        if parsed.is_some() { TapLine::SubtestCheck } else { TapLine::Other }
    }

    fn read_bail_out(&mut self, line: &[u8]) {
        if after_prefix(line, b"bail out!").is_some() {
            self.bailed_out.get_or_insert_with(|| text(line));
        }
    }

    pub fn has_skip(&self) -> bool {
        self.skips.first().is_some()
    }

    pub fn note_skip(&mut self, reason: &[u8]) {
        self.skips.push(if reason.trim_ascii().is_empty() { NO_REASON.as_bytes() } else { reason });
    }

    /// The sum of the plans so far.
    pub fn planned(&self) -> Option<u64> {
        self.planned
    }

    fn reason_to_fail(&self, exit: Exit, is_complete: bool) -> Option<String> {
        if self.bailed_out.is_some() {
            self.bailed_out.clone()
        } else if self.failed > 0 {
            Some(format!("{} of {} checks failed", self.failed, self.ran))
        } else if exit != SKIP_EXIT && !exit.is_success() {
            Some(exit.to_string())
        } else if self.failing_in_subtest.first().is_some() && !is_complete {
            Some("a subtest failed".to_owned())
        } else {
            None
        }
    }

    /// A skip with the first reason that the test gave, or with `otherwise` if it gave none.
    pub fn skip(self, otherwise: &str) -> Verdict {
        Verdict::Skip { reason: self.skips.first().unwrap_or(otherwise).to_owned() }
    }

    pub fn results_missing(self, why: String) -> UnfinishedTest {
        UnfinishedTest::ResultsMissing { why, failing_lines: self.into_failing_lines() }
    }

    fn into_failing_lines(mut self) -> Vec<String> {
        self.failing.append(self.failing_in_subtest);
        self.failing.into_lines()
    }
}

/// Whether the line opens a subtest with `{`, and has a TODO that excuses the failures in there.
fn opens_excused_subtest(line: &[u8], point: &TestPoint) -> bool {
    matches!(point, TestPoint::Passed) && line.contains(&b'{') && has_todo(line)
}

fn has_todo(line: &[u8]) -> bool {
    memchr::memchr_iter(b'#', line).any(|at| after_directive(&line[at + 1..], b"todo").is_some())
}

/// Parses an `ok` or `not ok` line into the check's id, if it has one, and its result.
fn parse_point(line: &[u8], producer: TapProducer) -> Option<(Option<u64>, TestPoint<'_>)> {
    let negated = line.strip_prefix(b"not ");
    let rest = negated.unwrap_or(line).strip_prefix(b"ok")?;
    if !matches!(rest.first(), None | Some(b' ' | b'\t' | b':')) {
        return None;
    }
    let id = number(rest.trim_ascii_start()).filter(|(_, after)| is_word_end(after)).map(|(id, _)| id);
    // A comment may begin at each `#` that follows white space.
    let mut comments = memchr::memchr_iter(b'#', rest)
        .filter(|at| rest[..*at].last().is_some_and(u8::is_ascii_whitespace))
        .map(|at| &rest[at + 1..]);
    let point = match (producer, negated) {
        (TapProducer::Any, None) => {
            comments.find_map(skip_reason).map_or(TestPoint::Passed, TestPoint::Skipped)
        }
        (TapProducer::Any, Some(_)) => comments.find_map(failure_with_comment).unwrap_or(TestPoint::Failed),
        (TapProducer::Bats, None) => comments
            .find_map(|comment| comment.strip_prefix(b" skip").filter(|reason| is_word_end(reason)))
            .map_or(TestPoint::Passed, TestPoint::Skipped),
        (TapProducer::Bats, Some(_)) => TestPoint::Failed,
    };
    Some((id, point))
}

/// Splits the line of a check into its name and its directive, without the `#`. Either may be empty.
pub fn name_and_directive(line: &[u8]) -> (&[u8], &[u8]) {
    let mut name = &line.strip_prefix(b"not ").unwrap_or(line)[b"ok".len()..];
    let mut directive = &[][..];
    for at in memchr::memchr_iter(b'#', name) {
        let comment = &name[at + 1..];
        let is_directive = after_directive(comment, b"todo").is_some()
            || after_directive(comment, b"skip").is_some()
            || (line.starts_with(b"ok") && skip_reason(comment).is_some())
            || comment.starts_with(b" time=");
        if is_directive && name[..at].last().is_some_and(u8::is_ascii_whitespace) {
            (name, directive) = (&name[..at], comment.trim_ascii());
            break;
        }
    }
    name = name.strip_prefix(b":").unwrap_or(name).trim_ascii();
    name = name.strip_suffix(b" {").unwrap_or(name);
    if let Some((_, rest)) = number(name).filter(|(_, rest)| is_word_end(rest)) {
        name = rest.trim_ascii_start();
    }
    (name.strip_prefix(b"-").filter(|rest| is_word_end(rest)).unwrap_or(name).trim_ascii(), directive)
}

/// What the text after a `#` makes of a `not ok`. Returns `None` if the `#` is part of the description, as in
/// `#4`, so that a later `#` may still be a directive. After a `#` that stands alone, no later one is.
fn failure_with_comment(comment: &[u8]) -> Option<TestPoint<'_>> {
    if let Some(reason) = after_directive(comment, b"skip") {
        Some(TestPoint::Skipped(reason.strip_prefix(b":").unwrap_or(reason)))
    } else if after_directive(comment, b"todo").is_some() {
        Some(TestPoint::Passed)
    } else {
        is_word_end(comment).then_some(TestPoint::Failed)
    }
}

/// The rest of the comment, if it begins with the directive `word`. Only the exact word excuses a failure:
/// `#todos` and `#skip-link` are parts of a description.
fn after_directive<'a>(comment: &'a [u8], word: &[u8]) -> Option<&'a [u8]> {
    let rest = after_prefix(comment.trim_ascii_start(), word)?;
    let stands_apart = is_word_end(comment) && !rest.first().is_some_and(u8::is_ascii_alphanumeric);
    (stands_apart || is_word_end(rest) || rest.starts_with(b":")).then_some(rest)
}

/// The reason in the comment of an `ok` or of an empty plan. There, any word that starts with `skip` is the
/// directive.
fn skip_reason(comment: &[u8]) -> Option<&[u8]> {
    let rest = after_prefix(comment.trim_ascii_start(), b"skip")?;
    let rest = &rest[rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()..];
    Some(rest.strip_prefix(b":").unwrap_or(rest))
}

/// Strips `prefix` from `text`, in any letter case.
pub fn after_prefix<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

fn is_word_end(rest: &[u8]) -> bool {
    rest.first().is_none_or(u8::is_ascii_whitespace)
}

#[cfg(test)]
mod tests {
    use crate::kinds::reader::judged;
    use crate::model::OutputFormat;

    #[test]
    fn script_verdicts() {
        for (output, code, expected) in [
            ("", 0, "pass"),
            ("ok - a\n", 3, "fail: exited with 3"),
            ("", 77, "skip: exited with 77"),
            ("1..3\nok 1\nskip: no jq\n", 77, "skip: no jq"),
            ("not ok - a\n", 77, "fail: 1 of 1 checks failed | not ok - a"),
            ("warning\nskip: herdr not found", 0, "skip: herdr not found"),
            ("skip: herdr not found\n", 1, "fail: exited with 1"),
            ("ok - a\nskip: no jq\n", 0, "pass | no jq"),
            ("okay\nnot okay\n1..2..3\nskip: x\n", 0, "skip: x"),
            ("1..1\nnot ok 1 # TODO later\n", 0, "pass"),
            ("not ok 1 \\# TODO\n", 0, "fail: 1 of 1 checks failed | not ok 1 \\# TODO"),
            ("not ok 1 # todos\n", 0, "fail: 1 of 1 checks failed | not ok 1 # todos"),
            ("not ok 1 - the #todos list\n", 0, "fail: 1 of 1 checks failed | not ok 1 - the #todos list"),
            ("not ok 1 - on #skip-link\n", 0, "fail: 1 of 1 checks failed | not ok 1 - on #skip-link"),
            ("not ok 1 #TODO\nnot ok 2 # TODO(me)\n", 0, "pass"),
            ("1..1\nworking...not ok 1\n", 0, "fail: planned 1 checks but ran 0"),
            ("not ok 1 - item #4 # TODO\n", 0, "pass"),
            ("not ok 1 # a # SKIP\n", 0, "fail: 1 of 1 checks failed | not ok 1 # a # SKIP"),
            ("not ok 1 page#skip\n", 0, "fail: 1 of 1 checks failed | not ok 1 page#skip"),
            ("1..1\nok 1 # skipping: no db\n", 0, "skip: no db"),
            ("1..1\nnot ok 1 # SKIP no db\n", 0, "skip: no db"),
            ("1..1\nnot ok 1 # SKIP no db\n", 1, "fail: exited with 1"),
            ("ok 1\n    not ok 1 #SkIp:no db\nok 2\n", 0, "pass | no db"),
            ("1..0 # Skipping no db\n", 0, "skip: no db"),
            ("ok 1\nBAIL OUT! x\n", 0, "fail: BAIL OUT! x"),
            ("ok 1\nbail out!\n", 77, "fail: bail out!"),
            ("    bail OUT! x\nok 1\n", 0, "fail: bail OUT! x"),
            ("1..3\nok 2\nok 3\nok 1\n", 0, "pass"),
            ("1..3\nok 2\nok 4\nok 1\n", 0, "fail: check 4 is repeated, or outside the plan"),
            ("ok 1\nok 1\n1..2\n", 0, "fail: check 1 is repeated, or outside the plan"),
            ("1..1\nok 0 # SKIP\n", 0, "fail: check 0 is repeated, or outside the plan"),
            ("1..1\nok 1\n1..2\nok 2\nok 2\n", 0, "fail: check 2 is repeated, or outside the plan"),
            ("ok 1\n1..1\nok 1\nok 2\n1..2\n", 0, "pass"),
            ("1..3\nok 3rd try\nok - 7\nok 3\n", 0, "pass"),
            ("ok 200\nok 200\n", 0, "pass"),
            ("1..2\nok 1\n", 0, "fail: planned 2 checks but ran 1"),
            ("ok 1\nok 2\n1..1\n", 0, "fail: planned 1 checks but ran 2"),
            ("1..1\nok 1\n1..2\nok 1\nok 2\n", 0, "pass"),
            ("1..0 # SKIP no database\n", 0, "skip: no database"),
            ("1..0\n", 0, "skip: planned no checks"),
            ("1..2\r\nok 1 # skip a\r\nok 2 - item #4 # Skipped: b\r\n", 0, "skip: a"),
            ("ok 1\nok 2 # SKIP\n", 0, "pass | no reason given"),
            ("ok 1\nBail out! no disk\n", 0, "fail: Bail out! no disk"),
            ("\x1b[1;31mnot ok\x1b(B\x1b[m 1\n", 0, "fail: 1 of 1 checks failed | not ok 1"),
            ("1..1\n    1..2\n    ok 1\n    ok 2\nok 1\n", 0, "pass"),
            (
                "    not ok 1 - in\nnot ok 1 - out\n",
                0,
                "fail: 1 of 1 checks failed | not ok 1 - in | not ok 1 - out",
            ),
            ("    not ok 1 - in\nnot ok 1 # TODO\n", 0, "pass"),
            ("    not ok 1 - in\n", 0, "fail: a subtest failed | not ok 1 - in"),
            ("ok 1\n  ---\n  not ok\n  ...\n", 0, "pass"),
            ("ok 1\n  ---\n  got: |\n    not ok\n\n    Bail out!\n  ...\n", 0, "pass"),
            ("ok 1\n  ---\n  ...\n    not ok 1\n", 0, "fail: a subtest failed | not ok 1"),
            ("1..2\nok 1 - a {\n    not ok 1\n}\nok 2\n", 0, "fail: 1 of 2 checks failed | not ok 1"),
            (
                "1..1\nok 1 {\n    ok 1 {\n        not ok 1\n    }\n}\n",
                0,
                "fail: 1 of 1 checks failed | not ok 1",
            ),
            ("1..1\nok 1 {\n    not ok 1 # TODO {\n        not ok 1\n    }\n}\n", 0, "pass"),
            ("1..1\nok 1 { # time=3ms\n    not ok 1\n}\n", 0, "fail: 1 of 1 checks failed | not ok 1"),
            ("1..1\nok 1\n  ---\n  ...\n{\n    not ok 1\n}\n", 0, "fail: 1 of 1 checks failed | not ok 1"),
            ("title\n  ---\n    not ok 1\n", 0, "fail: a subtest failed | not ok 1"),
            ("1..1\nnot ok 1 # TODO later {\n    not ok 1\n}\n", 0, "pass"),
        ] {
            assert_eq!(judged(&OutputFormat::of_kind("script", "tap"), output, code), expected, "{output:?}");
        }
    }
}
