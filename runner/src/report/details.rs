//! Warnings and xfails: their types in the JSON report, and their words in the other formats.
//!
//! The doc comments of the types are published in the JSON schema. Nothing here is escaped yet.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, TestResult};
use crate::base::text::counted;

/// A warning from a test's runner. It fails nothing.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    /// Such as "DeprecationWarning".
    pub category: String,
    pub message: String,
    /// The file and the line that it names, such as "src/app.py:12".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
}

/// The mark of a test that its author expects to fail.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Xfail {
    /// Whether it passed all the same, which pytest calls "xpassed".
    pub passed: bool,
    /// It is empty if the author gave none.
    pub reason: String,
}

impl Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        write!(f, "{}: {}", self.category, self.message)
    }
}

impl Xfail {
    pub fn word(&self) -> &'static str {
        if self.passed { "xpassed" } else { "xfailed" }
    }

    pub fn reason_in_words(&self) -> &str {
        if self.reason.is_empty() { "no reason given" } else { &self.reason }
    }
}

/// Where one distinct warning came from.
#[derive(Default)]
pub struct WarningSources<'a> {
    pub is_from_listing: bool,
    /// The ids of the tests and cases that raised it.
    pub tests: Vec<&'a str>,
}

/// For example: "3 tests", or "1 test, and the listing".
impl Display for WarningSources<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tests = counted(self.tests.len(), "test", "tests");
        match (self.tests.is_empty(), self.is_from_listing) {
            (true, _) => write!(f, "the listing"),
            (false, true) => write!(f, "{tests}, and the listing"),
            (false, false) => write!(f, "{tests}"),
        }
    }
}

/// Each distinct warning of the run. Those of the listing come first, since one may say that a test was not collected.
/// Then come those that the most tests raised.
pub fn distinct_warnings(report: &Report) -> Vec<(&Warning, WarningSources<'_>)> {
    let mut distinct: BTreeMap<&Warning, WarningSources> = BTreeMap::new();
    for warning in &report.warnings {
        distinct.entry(warning).or_default().is_from_listing = true;
    }
    for test in &report.tests {
        let of_cases = test.cases.iter().map(|case| (&case.id, &case.warnings));
        for (id, warnings) in of_cases.chain([(&test.id, &test.warnings)]) {
            for warning in warnings {
                distinct.entry(warning).or_default().tests.push(id);
            }
        }
    }
    let mut sorted = Vec::from_iter(distinct);
    sorted.sort_by_key(|(_, sources)| Reverse((sources.is_from_listing, sources.tests.len())));
    sorted
}

/// The id and the mark of each test and case that has one.
pub fn xfails(tests: &[TestResult]) -> Vec<(&str, &Xfail)> {
    let mut marked = Vec::new();
    for test in tests {
        marked.extend(test.xfail.as_ref().map(|xfail| (test.id.as_str(), xfail)));
        for case in &test.cases {
            marked.extend(case.xfail.as_ref().map(|xfail| (case.id.as_str(), xfail)));
        }
    }
    marked
}
