//! What a test's runner tells beside its verdicts. These values go into the reports, and decide nothing.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a runner says of one test, or of one case.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestDetails {
    /// The name of the test within its file.
    pub name: String,
    pub warnings: Vec<RunnerWarning>,
    pub xfail: Option<XfailOutcome>,
    /// The `testcase` elements that the runner made, if the project asks it for a JUnit file.
    pub junit_elements: Vec<XmlElement>,
    /// The names and values that the test added to that file's suite.
    pub suite_properties: Vec<(String, String)>,
}

/// What a listing says beside the tests.
#[derive(Debug, Clone, Default)]
pub struct ListingDetails {
    /// The warnings that came as the runner read its configuration and collected the tests.
    pub warnings: Vec<RunnerWarning>,
    pub junit_file: Option<JunitRequest>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunnerWarning {
    /// Such as `DeprecationWarning`.
    pub category: String,
    pub message: String,
    /// This is empty if the warning names no place.
    pub file: String,
    pub line: u32,
}

/// How a test ended that its author expects to fail.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct XfailOutcome {
    pub has_passed: bool,
    pub reason: String,
}

/// A JUnit file that the project asks its runner for. The project's code chooses these values.
#[derive(Debug, Clone, Deserialize)]
pub struct JunitRequest {
    pub path: PathBuf,
    pub suite_name: String,
    /// What goes before each `classname`, if it is not empty.
    pub prefix: String,
    /// The folder from which each `classname` spells its file.
    pub root: PathBuf,
}

/// An element of an XML file. Nothing in it is escaped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct XmlElement {
    pub name: String,
    pub attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<XmlElement>,
}

impl XmlElement {
    pub fn new(name: &str, attributes: &[(&str, &str)]) -> Self {
        let attributes = attributes.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self { name: name.to_owned(), attributes, ..Self::default() }
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn has_child(&self, name: &str) -> bool {
        self.children.iter().any(|child| child.name == name)
    }
}
