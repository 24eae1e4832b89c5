//! Finds the tests that tripped for the same cause, so that each format can tell that cause once.
//!
//! The doc comments of [`FindingCause`] are published in the JSON schema. Nothing here is escaped yet.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::allowances::{AllowEntry, joint_help};
use super::{Finding, Report, TestResult, phrases};
use crate::base::text::{listed, some_of};
use crate::model::{Guard, Status};

const MOST_NAMED: usize = 3;

/// What a finding is about, apart from the test and the command that caused it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FindingCause {
    /// The file, server or program.
    pub touched: String,
    /// What like findings have in common, such as the folder of the files that they touched.
    pub group: String,
    /// What the test should do instead. It is present if `allow` is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// What the family's `allow` needs for this finding, if that would cure it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<AllowEntry>,
}

impl FindingCause {
    /// A cause that only findings about the very same thing share.
    pub fn new(touched: impl Into<String>) -> Self {
        let touched = touched.into();
        Self { group: touched.clone(), touched, advice: None, allow: Vec::new() }
    }

    pub fn cured_by(self, advice: &str, allow: Vec<AllowEntry>) -> Self {
        Self { advice: Some(advice.to_owned()), allow, ..self }
    }
}

/// Equal for the findings of one cause: the same guard, the same thing touched, and the same cure.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CauseKey {
    guard: Guard,
    group: String,
    cure: Option<String>,
}

impl CauseKey {
    pub fn of(finding: &Finding) -> Self {
        let (group, cure) = match &finding.cause {
            Some(cause) => (cause.group.clone(), cause.advice.as_ref().or(finding.help.as_ref())),
            // An older release gave no cause, but its help for a blocked call names what was touched.
            None if finding.blocked && finding.help.is_some() => (String::new(), finding.help.as_ref()),
            None => (finding.detail.clone(), finding.help.as_ref()),
        };
        Self { guard: finding.guard, group, cure: cure.cloned() }
    }
}

/// Several tests, and what all of them tripped over. Causes that come in just the same tests count as one.
pub struct SharedCause<'a> {
    /// Each test, with its place in the report.
    pub tests: Vec<(usize, &'a TestResult)>,
    /// The findings of those tests, in one list for each [`CauseKey`].
    findings: Vec<Vec<&'a Finding>>,
}

impl<'a> SharedCause<'a> {
    /// The first test's findings, which stand for those of all.
    pub fn examples(&self) -> Vec<&'a Finding> {
        self.findings.iter().map(|alike| alike[0]).collect()
    }

    /// For example: "home: ~/.zshrc".
    pub fn title(&self) -> String {
        in_brief(self.findings.iter().flatten().copied(), MOST_NAMED)
    }

    /// What the tests touched, if that is more than the examples say.
    pub fn also_touched(&self) -> Option<String> {
        let touched = touched_by(self.findings.iter().flatten().copied());
        if touched.len() > self.findings.len() { Some(some_of(touched, MOST_NAMED)) } else { None }
    }

    pub fn test_names(&self) -> String {
        some_of(self.tests.iter().map(|(_, test)| &test.id), MOST_NAMED)
    }

    /// One help for all that an `allow` cures, in every test, and one for each other cause.
    pub fn helps(&self) -> Vec<String> {
        let families = BTreeSet::from_iter(self.tests.iter().map(|(_, test)| test.family.as_str()));
        let causes = self.findings.iter().flatten().filter_map(|finding| finding.cause.as_ref());
        let mut helps = Vec::from_iter(joint_help(causes, &Vec::from_iter(families)));
        for finding in self.examples() {
            if let Some(help) = &finding.help
                && finding.cause.as_ref().is_none_or(|cause| cause.allow.is_empty())
                && !helps.contains(help)
            {
                helps.push(help.clone());
            }
        }
        helps
    }

    /// All that there is to say, as lines of plain text.
    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for finding in self.examples() {
            lines.push(format!("{}: {}", finding.guard, phrases::finding_detail(finding)));
        }
        lines.extend(self.also_touched().map(|touched| format!("touched: {touched}")));
        lines.push(format!("tests: {}", self.test_names()));
        lines.extend(self.helps().iter().map(|help| format!("help: {help}")));
        lines.join("\n")
    }
}

/// The causes of a report that more than one test has.
pub struct SharedCauses<'a> {
    /// The one with the most tests comes first.
    pub list: Vec<SharedCause<'a>>,
    keys: HashSet<CauseKey>,
}

impl<'a> SharedCauses<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut shared = Self { list: Vec::new(), keys: HashSet::new() };
        let mut by_tests: HashMap<Vec<usize>, usize> = HashMap::new();
        for (key, occurrences) in occurrences_by_key(report) {
            let mut indices = Vec::from_iter(occurrences.iter().map(|(index, _)| *index));
            indices.dedup();
            if indices.len() < 2 {
                continue;
            }
            let place = *by_tests.entry(indices.clone()).or_insert(shared.list.len());
            if place == shared.list.len() {
                let tests = indices.into_iter().map(|index| (index, &report.tests[index])).collect();
                shared.list.push(SharedCause { tests, findings: Vec::new() });
            }
            shared.list[place].findings.push(occurrences.into_iter().map(|(_, finding)| finding).collect());
            shared.keys.insert(key);
        }
        shared.list.sort_by_key(|cause| Reverse(cause.tests.len()));
        shared
    }

    pub fn keys(&self) -> &HashSet<CauseKey> {
        &self.keys
    }

    /// Whether the test tripped, and has no finding but shared ones.
    pub fn explains(&self, test: &TestResult) -> bool {
        has_only_causes(test, &self.keys)
    }
}

/// Each finding with the place of its test, by cause. The causes are in the order in which they first come.
fn occurrences_by_key(report: &Report) -> Vec<(CauseKey, Vec<(usize, &Finding)>)> {
    let mut groups: Vec<(CauseKey, Vec<(usize, &Finding)>)> = Vec::new();
    let mut places: HashMap<CauseKey, usize> = HashMap::new();
    for (index, test) in report.tests.iter().enumerate() {
        for finding in &test.findings {
            let key = CauseKey::of(finding);
            let place = *places.entry(key.clone()).or_insert(groups.len());
            if place == groups.len() {
                groups.push((key, Vec::new()));
            }
            groups[place].1.push((index, finding));
        }
    }
    groups
}

/// Whether the test tripped, and each of its findings has one of these causes.
pub fn has_only_causes(test: &TestResult, keys: &HashSet<CauseKey>) -> bool {
    test.status == Status::Tripped
        && !test.findings.is_empty()
        && test.findings.iter().all(|finding| keys.contains(&CauseKey::of(finding)))
}

/// The guards and up to `most` of the things touched, as in "home: ~/a and 3 more".
pub fn in_brief<'a>(findings: impl Iterator<Item = &'a Finding> + Clone, most: usize) -> String {
    let guards = listed(BTreeSet::from_iter(findings.clone().map(|finding| finding.guard)));
    let touched = touched_by(findings);
    if touched.is_empty() { guards } else { format!("{guards}: {}", some_of(touched, most)) }
}

/// Each thing once, in the order of the findings.
fn touched_by<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<&'a str> {
    let mut touched = Vec::from_iter(findings.filter_map(|finding| Some(&*finding.cause.as_ref()?.touched)));
    let mut seen = HashSet::new();
    touched.retain(|thing| seen.insert(*thing));
    touched
}
