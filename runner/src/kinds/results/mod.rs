//! The key `results`: a test that leaves a file with the verdicts of its cases.
//!
//! `junit.rs` and `jest.rs` each parse one format into a [`ReportedRun`]. [`ResultsReader`] counts its cases, and gives
//! the verdict. The test wrote the file, so everything that is taken from it is bounded. A file that is missing, cut
//! short or without cases never makes a pass.

mod jest;
mod junit;

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{EnumString, IntoStaticStr};

use super::file_tests::{distinct_name, id_part};
use super::reader::{LineReader, ReportPlace};
use super::tap::SKIP_EXIT;
use super::unfinished::UnfinishedTest;
use crate::base::bounded::read_whole;
use crate::base::lines::FirstLines;
use crate::base::text::shortened;
use crate::config::KindSyntax;
use crate::model::{CaseOutcome, Exit, OutputFormat, Status, Verdict};

/// In a command, this stands for the file's path.
pub const PLACEHOLDER: &str = "{results}";
const MOST_MEBIBYTES: usize = 64;
const MOST_CASES: usize = 100_000;
const LONGEST_LINE: usize = 1_000;
const LONGEST_OUTPUT: usize = 16_000;

/// What a test writes its results as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, EnumString, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ResultsFormat {
    /// JUnit XML, in the file `$TRIPLINE_JUNIT`.
    Junit,
    /// What `jest --json` gives, in the file `$TRIPLINE_JEST`.
    Jest,
}

impl ResultsFormat {
    pub fn for_kind(self, kind: &KindSyntax) -> OutputFormat {
        OutputFormat::of_kind(kind.name, self.into())
    }
}

/// What a file says, in any format.
#[derive(Default)]
pub(super) struct ReportedRun {
    cases: Vec<ReportedCase>,
    /// A failure that belongs to no case.
    pub(super) failure: Option<String>,
    /// How many more skips the file counts than it names.
    unnamed_skips: usize,
    /// How many of those must be among the cases that look as if they had passed.
    skips_among_passes: usize,
}

pub(super) struct ReportedCase {
    pub(super) outcome: CaseOutcome,
    /// The case's suite or class, which tells it from others of its name.
    pub(super) group: String,
    /// Whether its runner ran it again after a failure.
    pub(super) was_retried: bool,
    /// Whether it is a skip of what its author has yet to write.
    pub(super) is_todo: bool,
}

impl ReportedRun {
    pub(super) fn add(&mut self, case: ReportedCase) -> Result<(), String> {
        self.cases.push(case);
        if self.cases.len() > MOST_CASES {
            return Err(format!("has more than {MOST_CASES} cases"));
        }
        Ok(())
    }
}

pub struct ResultsReader {
    format: ResultsFormat,
    /// Whether exit 77 without a file is a skip.
    is_script: bool,
    /// `None` if there is no file. An error says what is wrong with the file, and completes "its results file".
    tally: Option<Result<CaseTally, String>>,
    cases: Vec<CaseOutcome>,
}

/// The counts of a file's cases, and a bounded number of lines about those that did not simply pass.
#[derive(Default)]
pub(super) struct CaseTally {
    all: usize,
    passed: usize,
    failed: usize,
    failing: FirstLines,
    skips: FirstLines,
    retried: FirstLines,
    failure: Option<String>,
}

impl ResultsReader {
    pub fn new(format: ResultsFormat, is_script: bool) -> Self {
        Self { format, is_script, tally: None, cases: Vec::new() }
    }

    fn parse(&self, file: io::Result<&mut dyn Read>) -> Result<ReportedRun, String> {
        let text = bounded_text(file)?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Err("is empty".to_owned());
        }
        match self.format {
            ResultsFormat::Junit => junit::parse(text),
            ResultsFormat::Jest => jest::parse(text),
        }
    }
}

/// An error is worded to follow "its results file".
pub(super) fn bounded_text(file: io::Result<&mut dyn Read>) -> Result<String, String> {
    let bytes = file
        .and_then(|file| read_whole(file, (MOST_MEBIBYTES as u64) << 20))
        .map_err(|cause| format!("cannot be read: {cause}"))?
        .ok_or_else(|| format!("is larger than {MOST_MEBIBYTES} MiB"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl CaseTally {
    /// Counts the cases, and returns them too, fit for the report.
    pub(super) fn of(run: ReportedRun) -> (Self, Vec<CaseOutcome>) {
        let ReportedRun { mut cases, failure, unnamed_skips, skips_among_passes } = run;
        tell_apart(&mut cases);
        let mut tally = Self { failure, ..Self::default() };
        let mut outcomes = Vec::new();
        for mut case in cases {
            shorten_texts(&mut case.outcome);
            tally.add(&case);
            outcomes.push(case.outcome);
        }
        if unnamed_skips > 0 {
            tally
                .skips
                .push(format!("{unnamed_skips} that its results file counts and does not name").as_bytes());
            tally.passed = tally.passed.saturating_sub(skips_among_passes);
        }
        (tally, outcomes)
    }

    fn add(&mut self, case: &ReportedCase) {
        let CaseOutcome { name, status, reason, .. } = &case.outcome;
        let line = format!("{name}: {}", reason.as_deref().unwrap_or("no reason given"));
        self.all += 1;
        match status {
            Status::Pass => {
                self.passed += 1;
                if case.was_retried {
                    self.retried.push(format!("`{name}` failed, and its runner ran it again").as_bytes());
                }
            }
            Status::Skip if case.is_todo => {}
            Status::Skip => self.skips.push(line.as_bytes()),
            _ => {
                self.failed += 1;
                self.failing.push(line.as_bytes());
            }
        }
    }

    /// The verdict on a test that ended so. It is `None` if the file has neither a case nor a failure.
    pub(super) fn verdict(self, exit: Exit) -> Option<Verdict> {
        if self.failed > 0 {
            let reason = format!("{} of {} cases failed", self.failed, self.all);
            return Some(Verdict::Fail { reason, failing_lines: self.failing.into_lines() });
        }
        if let Some(failure) = self.failure {
            return Some(Verdict::failure(shortened(failure.trim(), LONGEST_LINE)));
        }
        if self.all == 0 {
            return None;
        }
        if !exit.is_success() {
            return Some(Verdict::failure(format!("{exit}, though no case failed")));
        }
        let partial_skips = self.skips.into_lines();
        if self.passed == 0 {
            let reason = partial_skips.into_iter().next().unwrap_or_else(|| "todo".to_owned());
            return Some(Verdict::Skip { reason });
        }
        let failures = self.retried.into_lines();
        if failures.is_empty() {
            Some(Verdict::Pass { partial_skips })
        } else {
            Some(Verdict::PassOnRetry { partial_skips, failures })
        }
    }
}

/// Cuts the reason to its first line, and keeps a bounded output only of a case that failed.
fn shorten_texts(outcome: &mut CaseOutcome) {
    if let Some(reason) = outcome.reason.take()
        && let Some(first_line) = reason.trim().lines().next()
    {
        outcome.reason = Some(shortened(first_line, LONGEST_LINE).into());
    }
    if let Some(output) = outcome.output.take()
        && outcome.status == Status::Fail
        && !output.trim().is_empty()
    {
        outcome.output = Some(shortened(output.trim(), LONGEST_OUTPUT).into());
    }
}

/// Gives each case a name of its own, fit for an id. A shared name gets the case's group, and then a number.
fn tell_apart(cases: &mut [ReportedCase]) {
    let mut counts = HashMap::<String, usize>::new();
    for case in cases.iter() {
        *counts.entry(case.outcome.name.clone()).or_default() += 1;
    }
    let mut seen = HashMap::<String, usize>::new();
    for ReportedCase { outcome: CaseOutcome { name, .. }, group, .. } in cases {
        if counts[name] > 1 && !group.is_empty() {
            *name = format!("{group} > {name}");
        }
        *name = distinct_name(id_part(&*shortened(name, LONGEST_LINE)), &mut seen);
    }
}

impl LineReader for ResultsReader {
    fn read(&mut self, _: &[u8]) {}

    fn report_place(&self) -> Option<ReportPlace> {
        let (variable, name) = match self.format {
            ResultsFormat::Junit => ("TRIPLINE_JUNIT", "junit.xml"),
            ResultsFormat::Jest => ("TRIPLINE_JEST", "jest.json"),
        };
        Some(ReportPlace { variable, name, shows_progress: false })
    }

    fn read_report(&mut self, file: io::Result<&mut dyn Read>) {
        let is_missing = file.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::NotFound);
        if !is_missing {
            self.tally = Some(self.parse(file).map(|run| {
                let (tally, cases) = CaseTally::of(run);
                self.cases = cases;
                tally
            }));
        }
    }

    fn take_cases(&mut self) -> Vec<CaseOutcome> {
        std::mem::take(&mut self.cases)
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        let variable = self.report_place().map_or("", |place| place.variable);
        let unfinished = |why: String| Err(UnfinishedTest::results_missing(&format!("{exit}, and {why}")));
        match self.tally {
            None if self.is_script && exit == SKIP_EXIT => Ok(Verdict::Skip { reason: exit.to_string() }),
            None => unfinished(format!("wrote no results to ${variable}")),
            Some(Err(fault)) => unfinished(format!("its results file {fault}")),
            Some(Ok(tally)) => match tally.verdict(exit) {
                Some(verdict) => Ok(verdict),
                None => unfinished("its results file holds no case".to_owned()),
            },
        }
    }
}

#[cfg(test)]
mod tests;
