//! The results file that the plugin writes as it goes, a line of JSON each time.
//!
//! It is a file so that the output stays the user's, for `--debug`. Its length also tells the observer which case is
//! running.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;

use crate::kinds::file_tests::id_part;
use crate::kinds::reader::RunnerResults;
use crate::model::{CaseOutcome, CoveragePart, Status, TestDetails};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum PluginRecord {
    Expected(Vec<String>),
    Started(String),
    Ended {
        status: Status,
        seconds: f64,
        reason: Option<String>,
        output: Option<String>,
    },
    Coverage(CoveragePart),
    Details(TestDetails),
    /// The tests have not failed so far.
    OnlyTeardownLeft,
    TeardownFailed,
    /// `None` takes an earlier summary back.
    Summary(Option<PluginSummary>),
}

/// The last record.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PluginSummary {
    pub passed: u64,
    /// The time of the tests, less the setup of fixtures that tests can share.
    pub seconds: Option<f64>,
    pub skips: Vec<String>,
    /// The message of the first failure.
    pub message: Option<String>,
    /// Each test that failed, with its message, if the job has several tests.
    pub failed: Vec<String>,
    /// An earlier job of the process has failed, which shows in its exit code.
    pub follows_failure: bool,
    /// The tests that were collected, and have no result.
    pub unfinished: Vec<String>,
    /// The tests that were listed, and were not collected again.
    pub missing: Vec<String>,
    /// The tests that failed, and that a plugin then ran again until they did not.
    pub repeated: Vec<String>,
}

pub fn read(file: &[u8]) -> (Option<PluginSummary>, RunnerResults) {
    let mut summary = None;
    let mut results = RunnerResults::default();
    let mut length = 0;
    let mut expected = None;
    for line in file.split_inclusive(|byte| *byte == b'\n') {
        length += line.len() as u64;
        match serde_json::from_slice(line) {
            Ok(PluginRecord::Expected(names)) => expected = Some(names),
            Ok(PluginRecord::Started(name)) => {
                let unended = CaseOutcome::new(id_part(name), Status::Fail, None);
                results.cases.push(CaseOutcome { span: length..u64::MAX, ..unended });
            }
            Ok(PluginRecord::Ended { status, seconds, reason, output }) => {
                if let Some(case) = results.cases.last_mut() {
                    case.status = status;
                    case.reason = reason;
                    case.output = output;
                    case.span.end = length;
                    case.duration = Duration::try_from_secs_f64(seconds).unwrap_or_default();
                }
            }
            Ok(PluginRecord::Coverage(part)) => results.coverage_part = Some(part),
            Ok(PluginRecord::Details(details)) => {
                results.details.push(TestDetails { name: id_part(&details.name), ..details });
            }
            Ok(PluginRecord::OnlyTeardownLeft | PluginRecord::TeardownFailed) => {
                results.may_fail_in_teardown = true
            }
            Ok(PluginRecord::Summary(last)) => summary = last,
            Err(_) => {}
        }
    }
    if let Some(expected) = expected {
        add_absent(&mut results.cases, expected, summary.iter().flat_map(|summary| &summary.missing));
    }
    (summary, results)
}

/// Adds a case for each expected test that never started, and for each that pytest did not collect again.
fn add_absent<'a>(
    cases: &mut Vec<CaseOutcome>,
    expected: Vec<String>,
    missing: impl Iterator<Item = &'a String>,
) {
    let mut started = HashMap::<String, usize>::new();
    for case in cases.iter() {
        *started.entry(case.name.clone()).or_default() += 1;
    }
    for name in expected.iter().map(id_part) {
        match started.get_mut(&name) {
            Some(count @ 1..) => *count -= 1,
            _ => cases.push(CaseOutcome::new(
                name,
                Status::Cancelled,
                Some("pytest never started it".to_owned()),
            )),
        }
    }
    let gone =
        |name| CaseOutcome::new(id_part(name), Status::Fail, Some("pytest did not collect it again".into()));
    cases.extend(missing.map(gone));
}

#[cfg(test)]
mod tests {
    use crate::model::Status;

    #[test]
    fn a_file_that_was_cut_short_shows_where() {
        let file = r#"{"expected": ["a", "b", "c"]}
{"started": "a"}
{"ended": {"status": "pass", "seconds": 0.5}}
{"started": "b"}
{"ended": {"stat"#;
        let (summary, results) = super::read(file.as_bytes());
        assert!(summary.is_none());
        let cases =
            Vec::from_iter(results.cases.iter().map(|case| (&*case.name, case.status, case.span.clone())));
        assert_eq!(
            cases,
            [("a", Status::Pass, 47..93), ("b", Status::Fail, 110..u64::MAX), ("c", Status::Cancelled, 0..0)]
        );
    }
}
