//! The verdict of a pytest run, from its exit status and the summary of the plugin.

use std::time::Duration;

use super::keys::SYNTAX;
use super::results::{self, PluginSummary};
use crate::base::lines::FirstLines;
use crate::base::text::{one_line, shortened};
use crate::kinds::reader::{LineReader, RunnerResults};
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{CaseOutcome, Exit, OutputFormat, Verdict};

/// pytest's exit code when it has no test to run, as when a whole module skips.
const NOTHING_COLLECTED: Exit = Exit::Code(5);
const TESTS_FAILED: Exit = Exit::Code(1);
const LONGEST_LINE: usize = 2000;

pub fn format() -> OutputFormat {
    OutputFormat::of_kind(SYNTAX.name, "")
}

#[derive(Default)]
pub struct PytestReader {
    summary: Option<PluginSummary>,
}

impl LineReader for PytestReader {
    /// Any test can print anything, so only the results file counts.
    fn read(&mut self, _line: &[u8]) {}

    fn has_results_file(&self) -> bool {
        true
    }

    fn read_results(&mut self, file: &[u8]) -> RunnerResults {
        let (summary, results) = results::read(file);
        self.summary = summary;
        results
    }

    fn own_time(&self, _: &[CaseOutcome]) -> Option<Duration> {
        Duration::try_from_secs_f64(self.summary.as_ref()?.seconds?).ok()
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        let fail = |reason: String, failing_lines| Ok(Verdict::Fail { reason, failing_lines });
        if let Some(PluginSummary { message: Some(message), failed, .. }) = &self.summary {
            return fail(shortened(message, LONGEST_LINE).into_owned(), lines("", failed));
        }
        let is_for_earlier_job =
            exit == TESTS_FAILED && self.summary.as_ref().is_some_and(|summary| summary.follows_failure);
        if !exit.is_success() && exit != NOTHING_COLLECTED && !is_for_earlier_job {
            return fail(format!("pytest {exit}"), Vec::new());
        }
        let Some(PluginSummary { passed, skips, unfinished, missing, repeated, .. }) = self.summary else {
            return Err(UnfinishedTest::results_missing("pytest ended before it reported a result"));
        };
        let (skips, failures) = (lines("", &skips), lines("failed at first: ", &repeated));
        let unfinished = lines("no result: ", &[unfinished, missing].concat());
        if !unfinished.is_empty() {
            let why = "pytest did not run a listed test to its end".to_owned();
            return Err(UnfinishedTest::ResultsMissing { why, failing_lines: unfinished });
        }
        match (passed, skips.first()) {
            (0, _) if !failures.is_empty() => {
                fail("failed, and a pytest plugin then ran it again".into(), failures)
            }
            (0, Some(reason)) => Ok(Verdict::Skip { reason: reason.clone() }),
            (0, None) => {
                Err(UnfinishedTest::NotRun { why: "pytest listed this id, and then ran no test by it" })
            }
            _ if failures.is_empty() => Ok(Verdict::Pass { partial_skips: skips }),
            _ => Ok(Verdict::PassOnRetry { partial_skips: skips, failures }),
        }
    }
}

fn lines(label: &str, texts: &[String]) -> Vec<String> {
    let mut kept = FirstLines::default();
    for text in texts {
        kept.push(format!("{label}{}", one_line(&shortened(text, LONGEST_LINE))).as_bytes());
    }
    kept.into_lines()
}

#[cfg(test)]
mod tests {
    use crate::kinds::reader::judged_with_results;

    #[test]
    fn only_a_test_that_the_plugin_saw_pass_passes() {
        for (summary, code, expected) in [
            (r#""passed": 1"#, 0, "pass"),
            (r#""passed": 2, "skips": ["no jq"]"#, 0, "pass | no jq"),
            (r#""skips": ["no jq"]"#, 5, "skip: no jq"),
            ("", 5, "fail: did not run"),
            ("cut short", 0, "fail: pytest ended before"),
            (r#""passed": 1"#, 1, "fail: pytest exited with 1"),
            (r#""passed": 1, "follows_failure": true"#, 1, "pass"),
            (r#""passed": 1, "follows_failure": true"#, 3, "fail: pytest exited with 3"),
            (r#""message": "assert 1 == 2""#, 1, "fail: assert 1 == 2"),
            (r#""passed": 1, "message": "no", "failed": ["b: no"]"#, 0, "fail: no | b: no"),
            (r#""unfinished": ["b"], "skips": ["no jq"]"#, 0, "fail: pytest did not run a listed test"),
            (r#""passed": 1, "missing": ["b"]"#, 0, "fail: pytest did not run a listed test"),
            (r#""passed": 1, "repeated": ["b"]"#, 0, "flaky | failed at first: b"),
            (r#""repeated": ["b"], "skips": ["no jq"]"#, 0, "fail: failed, and a pytest plugin then"),
        ] {
            let results = format!("{{\"summary\": {{{summary}}}}}\n");
            let verdict = judged_with_results(&super::format(), "FAILED a.py::b\n1 passed\n", &results, code);
            assert!(verdict.starts_with(expected), "{summary}: {verdict}");
        }
    }
}
