//! Reads the events that the hooks append to a file, and gives the verdict on each test file of a start.
//!
//! Only the event `end` shows that the runner got through. Without it no file has a result.

use std::io::{self, ErrorKind, Read};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::hooks::RESULTS_VARIABLE;
use crate::base::text::{counted, plain, shortened};
use crate::kinds::reader::{LineReader, ReportPlace};
use crate::kinds::results::{CaseTally, ReportedCase, ReportedRun, bounded_text};
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{CaseOutcome, Exit, SharedResults, Status, TestShare, Verdict};

/// What a start of the runner is for. It travels to the worker as the dialect of the test's format.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum StartPurpose {
    /// One file.
    File,
    /// All files, to see whether they reach the floor for coverage.
    Floor,
    /// Several tests. `floor` is the number of the one that stands for the floor.
    Shared { floor: Option<usize> },
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum HookEvent {
    Progress,
    /// Node is about to load a file of `node --test`.
    Load,
    /// Such a file called `process.exit`.
    Exit,
    File(FileResultEvent),
    End(EndEvent),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileResultEvent {
    number: usize,
    cases: Vec<CaseEvent>,
    /// One that belongs to no case, as when the file does not load.
    failure: Option<String>,
    output: String,
    ms: Option<f64>,
    /// It declares no test, and its runner passes it.
    #[serde(default)]
    is_plain: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CaseEvent {
    name: String,
    #[serde(default)]
    group: String,
    status: String,
    message: Option<String>,
    ms: Option<f64>,
    #[serde(default)]
    was_retried: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EndEvent {
    /// One that belongs to no file.
    failure: Option<String>,
    changed_home: bool,
}

pub struct NodeReader {
    purpose: StartPurpose,
    files: Vec<TestShare>,
    end: Option<EndEvent>,
    has_loaded: bool,
    has_reporter: bool,
    has_exited_early: bool,
    /// What is wrong with the file of events.
    fault: Option<String>,
}

impl NodeReader {
    pub fn new(purpose: StartPurpose) -> Self {
        Self {
            purpose,
            files: Vec::new(),
            end: None,
            has_loaded: false,
            has_reporter: false,
            has_exited_early: false,
            fault: None,
        }
    }

    fn read_events(&mut self, file: io::Result<&mut dyn Read>) -> Result<(), String> {
        for line in bounded_text(file)?.lines() {
            match serde_json::from_str(line).map_err(|cause| format!("is broken: {cause}"))? {
                HookEvent::Progress => self.has_reporter = true,
                HookEvent::Load => self.has_loaded = true,
                HookEvent::Exit => self.has_exited_early |= self.end.is_none(),
                HookEvent::File(file) => self.files.push(file.into_share()?),
                HookEvent::End(end) => self.end = Some(end),
            }
        }
        Ok(())
    }

    fn failed_files(&self) -> usize {
        self.files.iter().filter(|file| matches!(file.verdict, Verdict::Fail { .. })).count()
    }

    /// The verdict on a start that has run to its end, taken as a whole.
    fn verdict_on_all(&self, end: &EndEvent, exit: Exit) -> Verdict {
        match (self.failed_files(), &end.failure) {
            (0, None) if exit.is_success() => Verdict::PASS,
            (0, None) => Verdict::failure(format_args!("{exit}, though no case failed")),
            (0, Some(failure)) => Verdict::failure(first_line(failure)),
            (files, _) => Verdict::failure(format_args!("{} failed", counted(files, "file", "files"))),
        }
    }
}

impl FileResultEvent {
    fn into_share(self) -> Result<TestShare, String> {
        let mut run = ReportedRun::default();
        run.failure = self.failure.as_deref().map(first_line);
        for case in self.cases {
            run.add(case.into_reported())?;
        }
        let (tally, cases) = CaseTally::of(run);
        let without_cases = if self.is_plain {
            Verdict::PASS
        } else {
            Verdict::Skip { reason: "its runner ran no case".to_owned() }
        };
        let verdict = tally.verdict(Exit::Code(0)).unwrap_or(without_cases);
        Ok(TestShare {
            number: self.number,
            verdict,
            cases,
            duration: duration(self.ms),
            output: self.output,
        })
    }
}

impl CaseEvent {
    fn into_reported(self) -> ReportedCase {
        let is_todo = self.status == "todo";
        let message = self.message.as_deref().map(plain);
        let (status, reason) = match self.status.as_str() {
            "pass" => (Status::Pass, None),
            "todo" => (Status::Skip, Some("todo".to_owned())),
            "skip" => (Status::Skip, message.clone()),
            _ => (Status::Fail, message.clone()),
        };
        let outcome = CaseOutcome {
            duration: duration(self.ms),
            output: message,
            ..CaseOutcome::new(self.name, status, reason)
        };
        ReportedCase { outcome, group: self.group, was_retried: self.was_retried, is_todo }
    }
}

fn duration(milliseconds: Option<f64>) -> Duration {
    Duration::try_from_secs_f64(milliseconds.unwrap_or_default() / 1000.0).unwrap_or_default()
}

fn first_line(failure: &str) -> String {
    shortened(plain(failure).trim().lines().next().unwrap_or("failed"), 1000).into_owned()
}

impl LineReader for NodeReader {
    fn read(&mut self, _: &[u8]) {}

    fn report_place(&self) -> Option<ReportPlace> {
        let shows_progress = matches!(self.purpose, StartPurpose::Floor | StartPurpose::Shared { .. });
        Some(ReportPlace { variable: RESULTS_VARIABLE, name: "node-events", shows_progress })
    }

    fn read_report(&mut self, file: io::Result<&mut dyn Read>) {
        let is_missing = file.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::NotFound);
        if !is_missing {
            self.fault = self.read_events(file).err();
        }
    }

    fn take_cases(&mut self) -> Vec<CaseOutcome> {
        match (self.purpose, self.files.first_mut()) {
            (StartPurpose::File, Some(file)) => std::mem::take(&mut file.cases),
            _ => Vec::new(),
        }
    }

    fn shared_results(&self, exit: Exit) -> Option<SharedResults> {
        let (Some(end), None) = (&self.end, &self.fault) else { return None };
        if end.changed_home {
            return Some(SharedResults::ChangedHome);
        }
        let StartPurpose::Shared { floor } = self.purpose else { return None };
        let is_exit_explained = exit.is_success() || floor.is_some() || self.failed_files() > 0;
        if end.failure.is_some() || !is_exit_explained {
            return None;
        }
        let mut shares = self.files.clone();
        if let Some(number) = floor {
            let verdict = self.verdict_on_all(end, exit);
            shares.push(TestShare {
                number,
                verdict,
                cases: Vec::new(),
                duration: Duration::ZERO,
                output: String::new(),
            });
        }
        Some(SharedResults::Shares(shares))
    }

    fn conclude(mut self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        if let Some(fault) = &self.fault {
            return Err(UnfinishedTest::results_missing(&format!("{exit}, and its results file {fault}")));
        }
        let declares_no_test = self.has_loaded && !self.has_reporter && !self.has_exited_early;
        if declares_no_test {
            return Ok(if exit.is_success() { Verdict::PASS } else { Verdict::failure(exit) });
        }
        let (Some(end), false) = (&self.end, self.has_exited_early) else {
            return Err(UnfinishedTest::results_missing(&format!("{exit} before its end")));
        };
        let on_all = self.verdict_on_all(end, exit);
        if self.purpose != StartPurpose::File {
            return Ok(on_all);
        }
        match self.files.pop() {
            Some(file) if on_all == Verdict::PASS || matches!(file.verdict, Verdict::Fail { .. }) => {
                Ok(file.verdict)
            }
            None if on_all == Verdict::PASS => {
                Err(UnfinishedTest::NotRun { why: "its runner gave no result for it" })
            }
            _ => Ok(on_all),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::reader::in_one_line;

    const END: &str = r#"{"event":"end","changedHome":false}"#;
    const EXIT: &str = r#"{"event":"exit"}"#;
    const LOAD: &str = r#"{"event":"load"}"#;
    const PROGRESS: &str = r#"{"event":"progress"}"#;
    const PASSED: &str = r#"{"event":"file","number":0,"output":"","cases":[{"name":"a","status":"pass"}]}"#;
    const FAILED: &str = r#"{"event":"file","number":1,"output":"","cases":[{"name":"b","status":"fail"}]}"#;
    const EMPTY: &str = r#"{"event":"file","number":0,"output":"","cases":[]}"#;
    const UNHANDLED: &str = r#"{"event":"end","changedHome":false,"failure":"Error: late"}"#;

    fn reader(purpose: StartPurpose, events: &[&str]) -> NodeReader {
        let mut reader = NodeReader::new(purpose);
        reader.read_report(Ok(&mut events.join("\n").as_bytes()));
        reader
    }

    #[test]
    fn a_file_passes_only_if_its_runner_got_through_and_agrees() {
        for (events, code, expected) in [
            (&[PASSED, END][..], 0, "pass"),
            (&[EMPTY, END], 0, "skip: its runner ran no case"),
            (&[PASSED, END], 1, "fail: exited with 1, though no case failed"),
            (&[FAILED, END], 0, "fail: 1 of 1 cases failed"),
            (&[PASSED, UNHANDLED], 0, "fail: Error: late"),
            (&[PASSED], 0, "fail: exited with 0 before its end"),
            (&[END], 0, "fail: did not run"),
            (&[PASSED, END, "{"], 0, "fail: exited with 0, and its results file is broken"),
            (&[LOAD], 0, "pass"),
            (&[], 0, "fail: exited with 0 before its end"),
            (&[LOAD], 1, "fail: exited with 1"),
            (&[LOAD, EXIT], 0, "fail: exited with 0 before its end"),
            (&[PROGRESS, EXIT, PASSED, END], 0, "fail: exited with 0 before its end"),
            (&[PROGRESS, PASSED, END, EXIT], 0, "pass"),
        ] {
            let verdict = Box::new(reader(StartPurpose::File, events)).conclude(Exit::Code(code));
            let verdict = in_one_line(verdict.unwrap_or_else(UnfinishedTest::verdict));
            assert!(verdict.starts_with(expected), "{events:?}: {verdict}");
        }
    }

    #[test]
    fn a_shared_start_is_split_only_if_each_failure_has_its_test() {
        for (floor, events, code, expected) in [
            (None, &[PASSED, FAILED, END][..], 1, "0 pass, 1 fail"),
            (None, &[PASSED, END], 1, "none"),
            (None, &[PASSED, FAILED, UNHANDLED], 1, "none"),
            (None, &[PASSED, FAILED], 1, "none"),
            (None, &[PASSED, r#"{"event":"end","changedHome":true}"#], 0, "home"),
            (Some(2), &[PASSED, END], 0, "0 pass, 2 pass"),
            (Some(2), &[PASSED, END], 1, "0 pass, 2 fail"),
            (Some(2), &[FAILED, END], 1, "1 fail, 2 fail"),
        ] {
            let spell = |share: TestShare| format!("{} {}", share.number, &in_one_line(share.verdict)[..4]);
            let found = match reader(StartPurpose::Shared { floor }, events).shared_results(Exit::Code(code))
            {
                Some(SharedResults::Shares(shares)) => {
                    Vec::from_iter(shares.into_iter().map(spell)).join(", ")
                }
                Some(SharedResults::ChangedHome) => "home".to_owned(),
                None => "none".to_owned(),
            };
            assert_eq!(found, expected, "{events:?}");
        }
    }
}
