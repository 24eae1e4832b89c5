//! The JSON of `jest --json`. jest writes no JUnit XML without another package.

use std::time::Duration;

use serde::Deserialize;

use super::{ReportedCase, ReportedRun};
use crate::base::text::plain;
use crate::model::{CaseOutcome, Status};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestRun {
    success: bool,
    test_results: Vec<JestFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestFile {
    status: String,
    #[serde(default)]
    message: String,
    assertion_results: Vec<JestTest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestTest {
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
    /// The time in milliseconds.
    duration: Option<f64>,
    failure_messages: Option<Vec<String>>,
    /// How often jest ran the test.
    invocations: Option<u32>,
}

/// An error is worded to follow "its results file".
pub fn parse(text: &str) -> Result<ReportedRun, String> {
    let JestRun { success, test_results } = serde_json::from_str(text).map_err(|cause| {
        if cause.is_eof() { "is cut short".to_owned() } else { format!("is not jest's JSON: {cause}") }
    })?;
    let mut run = ReportedRun::default();
    if !success {
        run.failure = Some("jest failed".to_owned());
    }
    for file in test_results {
        if file.status == "failed" {
            let message = plain(&file.message);
            let first_lines: Vec<&str> =
                message.lines().map(str::trim).filter(|line| !line.is_empty()).take(2).collect();
            run.failure = Some(format!("jest failed: {}", first_lines.join(": ")));
        }
        for test in file.assertion_results {
            run.add(read_case(test))?;
        }
    }
    Ok(run)
}

fn read_case(test: JestTest) -> ReportedCase {
    let output = plain(&test.failure_messages.unwrap_or_default().join("\n"));
    let (status, reason) = match test.status.as_str() {
        "passed" => (Status::Pass, None),
        "todo" => (Status::Skip, Some("todo".to_owned())),
        "pending" | "skipped" | "disabled" => (Status::Skip, None),
        _ => (Status::Fail, Some(output.clone())),
    };
    let name = [test.ancestor_titles, vec![test.title]].concat().join(" > ");
    let duration =
        Duration::try_from_secs_f64(test.duration.unwrap_or_default() / 1000.0).unwrap_or_default();
    ReportedCase {
        outcome: CaseOutcome { duration, output: Some(output), ..CaseOutcome::new(name, status, reason) },
        group: String::new(),
        was_retried: test.invocations.is_some_and(|runs| runs > 1),
        is_todo: test.status == "todo",
    }
}
