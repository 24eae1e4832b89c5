//! What `--against` adds to a report: its types in the JSON, and the words that the formats share. Nothing here is
//! escaped yet.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::phrases::Tone;
use super::{Report, TestResult};
use crate::base::text::{listed, some_of};

/// What the work tree was compared with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Against {
    /// The base's commit.
    pub base: String,
    /// How the base was chosen, as in "the merge base with main".
    pub description: String,
    /// The changed files that were laid over the base as the change's tests. Paths start at the top of the repository.
    pub test_files: Vec<String>,
    /// All other changed files.
    pub fix_files: Vec<String>,
    /// Present under `--each-hunk`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hunks: Option<Vec<HunkResult>>,
}

/// What came of undoing one hunk of the fix.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HunkResult {
    pub path: String,
    /// The hunk's first changed line in the work tree.
    pub line: usize,
    /// The tests that fail without it.
    pub failing: Vec<String>,
    /// Why an empty `failing` does not show that no test notices the hunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AgainstOutcome {
    /// It fails, and is not known to have failed just so on the base.
    Broken,
    /// It fails, as it does on the base. That does not fail the run.
    FailedBefore,
    /// It passes, and fails or trips without the fix.
    Fixed,
    /// It is new or changed, and passes without the fix too.
    PassesOnBase,
    /// It is new or changed and passes, and what it does without the fix cannot be told.
    Unknown,
}

impl AgainstOutcome {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::Broken | Self::FailedBefore => Tone::Bad,
            Self::Fixed => Tone::Good,
            Self::PassesOnBase | Self::Unknown => Tone::Warning,
        }
    }
}

impl Against {
    pub fn title(&self) -> String {
        format!("{} ({:.10})", self.description, self.base)
    }
}

impl HunkResult {
    pub fn new(path: &Path, line: usize) -> Self {
        Self { path: path.display().to_string(), line, failing: Vec::new(), doubt: None }
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.path, self.line)
    }

    /// Who notices that the hunk is gone.
    pub fn describe(&self) -> (Tone, String) {
        match (&self.failing[..], &self.doubt) {
            ([], None) => (Tone::Warning, "no test notices it".to_owned()),
            ([], Some(doubt)) => (Tone::Warning, format!("unknown, as {doubt}")),
            (failing, _) => (Tone::Good, format!("noticed by {}", some_of(failing, 3))),
        }
    }
}

/// The tests that were compared, the worst news first.
pub fn compared(report: &Report) -> Vec<(AgainstOutcome, &TestResult)> {
    let mut tests: Vec<_> = report.tests.iter().filter_map(|test| Some((test.against?, test))).collect();
    tests.sort_by_key(|(outcome, test)| (*outcome, &test.id));
    tests
}

/// For example: "1 broken, 2 fixed".
pub fn tally(report: &Report) -> String {
    let mut counts: BTreeMap<AgainstOutcome, usize> = BTreeMap::new();
    for outcome in report.tests.iter().filter_map(|test| test.against) {
        *counts.entry(outcome).or_default() += 1;
    }
    let mut parts =
        Vec::from_iter(counts.iter().map(|(outcome, count)| format!("{count} {}", outcome.name())));
    match report.tests.iter().filter(|test| test.is_quarantined_failure()).count() {
        0 => {}
        1 => parts.push("1 failed in quarantine and was not compared".to_owned()),
        count => parts.push(format!("{count} failed in quarantine and were not compared")),
    }
    if parts.is_empty() {
        return "no test is new, changed or failing".to_owned();
    }
    listed(parts)
}

/// The whole comparison as lines, each with its tone and a label.
pub fn lines(report: &Report, most_files: usize) -> Vec<(Tone, &'static str, String)> {
    let Some(against) = &report.against else { return Vec::new() };
    let mut lines = vec![
        (Tone::Plain, "Against", format!("{}: {}", against.title(), tally(report))),
        (Tone::Plain, "tests:", some_of(&against.test_files, most_files)),
        (Tone::Plain, "fix:", some_of(&against.fix_files, most_files)),
    ];
    for (outcome, test) in compared(report) {
        let reason = test.against_reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        lines.push((outcome.tone(), "", format!("{}: {}{reason}", outcome.name(), test.id)));
    }
    for hunk in against.hunks.iter().flatten() {
        let (tone, text) = hunk.describe();
        lines.push((tone, "hunk:", format!("{}: {text}", hunk.place())));
    }
    lines
}
