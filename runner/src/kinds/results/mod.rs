//! The key `results`: a test that leaves a file with the verdicts of its cases.

mod jest;
mod junit;

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{EnumString, IntoStaticStr};

use super::file_tests::id_part;
use super::reader::{LineReader, ReportPlace};
use super::tap::SKIP_EXIT;
use super::unfinished::UnfinishedTest;
use crate::base::bounded::read_whole;
use crate::base::lines::Kept;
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
struct ReportedRun {
    cases: Vec<ReportedCase>,
    /// A failure that belongs to no case.
    failure: Option<String>,
}

struct ReportedCase {
    outcome: CaseOutcome,
    /// Its suite or class, which tells it from others of its name.
    group: String,
    /// Its runner ran it again after a failure.
    was_retried: bool,
    /// A skip of what its author has yet to write.
    is_todo: bool,
}

impl ReportedRun {
    fn add(&mut self, case: ReportedCase) -> Result<(), String> {
        self.cases.push(case);
        if self.cases.len() > MOST_CASES { Err(format!("has more than {MOST_CASES} cases")) } else { Ok(()) }
    }
}

pub struct ResultsReader {
    format: ResultsFormat,
    /// Whether exit 77 without a file is a skip.
    is_script: bool,
    /// `None` if there is no file. The error says what is wrong with one that there is.
    tally: Option<Result<CaseTally, String>>,
    cases: Vec<CaseOutcome>,
}

#[derive(Default)]
struct CaseTally {
    all: usize,
    passed: usize,
    failed: usize,
    failing: Kept,
    skips: Kept,
    retried: Kept,
    failure: Option<String>,
}

impl ResultsReader {
    pub fn new(format: ResultsFormat, is_script: bool) -> Self {
        Self { format, is_script, tally: None, cases: Vec::new() }
    }

    fn parse(&self, file: io::Result<&mut dyn Read>) -> Result<ReportedRun, String> {
        let bytes = file
            .and_then(|file| read_whole(file, (MOST_MEBIBYTES as u64) << 20))
            .map_err(|cause| format!("cannot be read: {cause}"))?
            .ok_or_else(|| format!("is larger than {MOST_MEBIBYTES} MiB"))?;
        let text = String::from_utf8_lossy(&bytes);
        match (text.trim_start_matches('\u{feff}').trim(), self.format) {
            ("", _) => Err("is empty".to_owned()),
            (text, ResultsFormat::Junit) => junit::parse(text),
            (text, ResultsFormat::Jest) => jest::parse(text),
        }
    }

    fn count(&mut self, ReportedRun { mut cases, failure }: ReportedRun) -> CaseTally {
        tell_apart(&mut cases);
        let mut tally = CaseTally { all: cases.len(), failure, ..CaseTally::default() };
        for ReportedCase { mut outcome, was_retried, is_todo, .. } in cases {
            let first_line =
                |text: String| shortened(text.trim().lines().next().unwrap_or(""), LONGEST_LINE).into();
            outcome.reason = outcome.reason.map(first_line).filter(|it: &String| !it.is_empty());
            let output = outcome.output.filter(|it| outcome.status == Status::Fail && !it.trim().is_empty());
            outcome.output = output.map(|it| shortened(it.trim(), LONGEST_OUTPUT).into());
            let line =
                format!("{}: {}", outcome.name, outcome.reason.as_deref().unwrap_or("no reason given"));
            match outcome.status {
                Status::Pass => tally.passed += 1,
                Status::Skip if is_todo => {}
                Status::Skip => tally.skips.push(line.as_bytes()),
                _ => {
                    tally.failed += 1;
                    tally.failing.push(line.as_bytes());
                }
            }
            if was_retried && outcome.status == Status::Pass {
                tally
                    .retried
                    .push(format!("`{}` failed, and its runner ran it again", outcome.name).as_bytes());
            }
            self.cases.push(outcome);
        }
        tally
    }
}

/// Gives each case a name of its own, fit for an id.
fn tell_apart(cases: &mut [ReportedCase]) {
    let mut counts = HashMap::<String, usize>::new();
    cases.iter().for_each(|case| *counts.entry(case.outcome.name.clone()).or_default() += 1);
    let mut seen = HashMap::<String, usize>::new();
    for ReportedCase { outcome: CaseOutcome { name, .. }, group, .. } in cases {
        if counts[name] > 1 && !group.is_empty() {
            *name = format!("{group} > {name}");
        }
        *name = id_part(&*shortened(name, LONGEST_LINE));
        while let Some(number) = seen.get_mut(name) {
            *number += 1;
            *name = format!("{name} #{number}");
        }
        seen.insert(name.clone(), 1);
    }
}

impl LineReader for ResultsReader {
    fn read(&mut self, _: &[u8]) {}

    fn report_place(&self) -> Option<ReportPlace> {
        Some(match self.format {
            ResultsFormat::Junit => ReportPlace { variable: "TRIPLINE_JUNIT", name: "junit.xml" },
            ResultsFormat::Jest => ReportPlace { variable: "TRIPLINE_JEST", name: "jest.json" },
        })
    }

    fn read_report(&mut self, file: io::Result<&mut dyn Read>) {
        if !file.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::NotFound) {
            self.tally = Some(self.parse(file).map(|run| self.count(run)));
        }
    }

    fn take_cases(&mut self) -> Vec<CaseOutcome> {
        std::mem::take(&mut self.cases)
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        let variable = self.report_place().map_or("", |place| place.variable);
        let unfinished = |why: String| Err(UnfinishedTest::results_missing(&format!("{exit}, and {why}")));
        let tally = match self.tally {
            None if self.is_script && exit == SKIP_EXIT => {
                return Ok(Verdict::Skip { reason: exit.to_string() });
            }
            None => return unfinished(format!("wrote no results to ${variable}")),
            Some(Err(fault)) => return unfinished(format!("its results file {fault}")),
            Some(Ok(tally)) => tally,
        };
        let CaseTally { all, passed, failed, failing, skips, retried, failure } = tally;
        let (partial_skips, failures) = (skips.into_lines(), retried.into_lines());
        Ok(match failure {
            _ if failed > 0 => Verdict::Fail {
                reason: format!("{failed} of {all} cases failed"),
                failing_lines: failing.into_lines(),
            },
            Some(failure) => Verdict::failure(shortened(failure.trim(), LONGEST_LINE)),
            None if all == 0 => return unfinished("its results file holds no case".to_owned()),
            None if !exit.is_success() => Verdict::failure(format!("{exit}, though no case failed")),
            None if passed == 0 => Verdict::Skip {
                reason: partial_skips.into_iter().next().unwrap_or_else(|| "todo".to_owned()),
            },
            None if failures.is_empty() => Verdict::Pass { partial_skips },
            None => Verdict::PassOnRetry { partial_skips, failures },
        })
    }
}

#[cfg(test)]
mod tests;
