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
    /// In milliseconds.
    duration: Option<f64>,
    failure_messages: Option<Vec<String>>,
    invocations: Option<u32>,
}

/// The error completes "its results file".
pub fn parse(text: &str) -> Result<ReportedRun, String> {
    let JestRun { success, test_results } = serde_json::from_str(text).map_err(|cause| {
        if cause.is_eof() { "is cut short".to_owned() } else { format!("is not jest's JSON: {cause}") }
    })?;
    let mut run = ReportedRun { failure: (!success).then(|| "jest failed".to_owned()), cases: Vec::new() };
    for file in test_results {
        if file.status == "failed" {
            let message = plain(&file.message);
            let lines = message.lines().map(str::trim).filter(|line| !line.is_empty());
            run.failure = Some(format!("jest failed: {}", Vec::from_iter(lines.take(2)).join(": ")));
        }
        file.assertion_results.into_iter().try_for_each(|test| run.add(case(test)))?;
    }
    Ok(run)
}

fn case(test: JestTest) -> ReportedCase {
    let output = plain(&test.failure_messages.unwrap_or_default().join("\n"));
    let (status, reason) = match &*test.status {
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
        was_retried: test.invocations > Some(1),
        is_todo: test.status == "todo",
    }
}
