//! The JUnit file that a project asks pytest for, made once for the whole run, in pytest's own form.
//!
//! A test keeps the element that pytest made for it, if that agrees with tripline's verdict. Any other test gets an
//! element with tripline's verdict, since pytest knows nothing of a crash, a timeout or a guard.

mod xml;

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::junit::{RUN_SUITE, says_more_than_its_cases};
use super::{Report, TestResult, Wording, phrases};
use crate::base::paths::relative;
use crate::model::{JunitRequest, Status, TestId, TestOutcome, XmlElement};

/// The children of a `testcase` that say how it ended. One that passed has none of them.
const VERDICTS: [&str; 3] = ["failure", "error", "skipped"];

/// `requests` has the name of each family that asks for this file. `outcomes` are those that `report` was made from.
pub fn render(
    requests: &[(String, JunitRequest)],
    outcomes: &[TestOutcome],
    report: &Report,
    project: &Path,
    wording: &Wording,
) -> String {
    let mut suites: Vec<JunitSuite> = Vec::new();
    for (family, request) in requests {
        let known = suites.iter().position(|suite| suite.name == request.suite_name);
        let place = known.unwrap_or(suites.len());
        if known.is_none() {
            suites.push(JunitSuite { name: &request.suite_name, properties: Vec::new(), cases: Vec::new() });
        }
        let mut tests = Vec::from_iter(outcomes.iter().zip(&report.tests));
        tests.retain(|(outcome, _)| outcome.family == *family);
        // The plan's order changes with the timings. Within a file, it is the runner's.
        tests.sort_by_key(|(outcome, _)| outcome.id.container());
        for (outcome, result) in tests {
            suites[place].add(outcome, result, &CaseNaming { request, project });
        }
    }
    if let Some(first) = suites.first_mut() {
        first.cases.extend(run_failures(report));
    }
    let mut root = XmlElement::new("testsuites", &[("name", "pytest tests")]);
    root.children = suites.into_iter().map(|suite| suite.into_element(report)).collect();
    xml::document(&root, wording)
}

struct JunitSuite<'a> {
    name: &'a str,
    properties: Vec<&'a (String, String)>,
    cases: Vec<XmlElement>,
}

impl<'a> JunitSuite<'a> {
    fn add(&mut self, outcome: &'a TestOutcome, result: &TestResult, naming: &CaseNaming) {
        let mut by_name: HashMap<&str, Vec<&XmlElement>> = HashMap::new();
        for details in &outcome.details {
            by_name.entry(&details.name).or_default().extend(&details.junit_elements);
            for property in &details.suite_properties {
                // Each process runs the session's fixtures again.
                if !self.properties.contains(&property) {
                    self.properties.push(property);
                }
            }
        }
        for (case, case_result) in outcome.cases.iter().zip(result.cases_as_tests()) {
            let own = by_name.get(case.name.as_str()).map_or(&[][..], Vec::as_slice);
            let blank = naming.element(&outcome.id.case(&case.name), &case_result);
            self.cases.extend(elements_of(&case_result, own, blank));
        }
        if !says_more_than_its_cases(result) {
            return;
        }
        let mut own = outcome.id.name().and_then(|name| by_name.remove(name)).unwrap_or_default();
        // A parametrised test may have another name in its own process than in the listing.
        if own.is_empty() && outcome.cases.is_empty() && outcome.id.name().is_some() {
            own.extend(outcome.details.iter().flat_map(|details| &details.junit_elements));
        }
        self.cases.extend(elements_of(result, &own, naming.element(&outcome.id, result)));
    }

    fn into_element(self, report: &Report) -> XmlElement {
        let count = |verdict| self.cases.iter().filter(|case| case.has_child(verdict)).count().to_string();
        let started = Duration::from_millis(report.runs.first().map_or(0, |run| run.started_unix_ms));
        let mut suite = XmlElement::new(
            "testsuite",
            &[
                ("name", self.name),
                ("errors", &count("error")),
                ("failures", &count("failure")),
                ("skipped", &count("skipped")),
                ("tests", &self.cases.len().to_string()),
                ("time", &seconds(phrases::duration_ms(report))),
                ("timestamp", &humantime::format_rfc3339_seconds(UNIX_EPOCH + started).to_string()),
                ("hostname", &rustix::system::uname().nodename().to_string_lossy()),
            ],
        );
        if !self.properties.is_empty() {
            let mut properties = XmlElement::new("properties", &[]);
            for (name, value) in self.properties {
                properties.children.push(XmlElement::new("property", &[("name", name), ("value", value)]));
            }
            suite.children.push(properties);
        }
        suite.children.extend(self.cases);
        suite
    }
}

/// Names a test as pytest would.
struct CaseNaming<'a> {
    request: &'a JunitRequest,
    project: &'a Path,
}

impl CaseNaming<'_> {
    /// A `testcase` without a verdict. `a/b.py::C::d[1]` gets the class `a.b.C` and the name `d[1]`.
    fn element(&self, id: &TestId, result: &TestResult) -> XmlElement {
        let file = relative(&self.project.join(id.container()), &self.request.root);
        let file = file.to_string_lossy();
        let module = file.strip_suffix(".py").unwrap_or(&file).replace('/', ".");
        let name = id.name().unwrap_or_default();
        let (function, parameters) = name.split_at(name.find('[').unwrap_or(name.len()));
        let mut parts = vec![self.request.prefix.as_str(), &module];
        parts.extend(function.split("::"));
        parts.retain(|part| !part.is_empty());
        let name = format!("{}{parameters}", parts.pop().unwrap_or_default());
        let time = seconds(result.duration_ms);
        XmlElement::new("testcase", &[("classname", &parts.join(".")), ("name", &name), ("time", &time)])
    }
}

/// The elements of one test or case. `own` are pytest's, and `blank` serves if there is none.
fn elements_of(result: &TestResult, own: &[&XmlElement], blank: XmlElement) -> Vec<XmlElement> {
    let is_red = |element: &XmlElement| element.has_child("failure") || element.has_child("error");
    // pytest gives two elements to a test that fails, and whose teardown then fails too.
    if result.status == Status::Fail
        && !result.is_quarantined_failure()
        && own.iter().any(|element| is_red(element))
    {
        return own.iter().copied().filter(|element| is_red(element)).cloned().collect();
    }
    // Earlier elements are those of the tries before a plugin ran the test again.
    let last = own.iter().copied().rfind(|element| element.attribute("name").is_some());
    let mut element = last.cloned().unwrap_or(blank);
    let agrees = match result.status {
        // pytest shows an expected failure as skipped.
        Status::Pass => !is_red(&element),
        Status::Skip => !is_red(&element) && element.has_child("skipped"),
        _ => false,
    };
    if !agrees {
        element.children.retain(|child| !VERDICTS.contains(&child.name.as_str()));
        let place = element.children.iter().take_while(|child| child.name == "properties").count();
        element.children.splice(place..place, verdict_of(result));
    }
    vec![element]
}

fn verdict_of(result: &TestResult) -> Option<XmlElement> {
    let word = phrases::outcome_word(result).to_lowercase();
    let mut text = phrases::failure_text(result);
    if let Some(output) = &result.output {
        text += &format!("\n\n{output}");
    }
    match result.status {
        Status::Pass => None,
        _ if result.is_quarantined_failure() => Some(verdict("skipped", &word, text)),
        Status::Skip | Status::Cached => Some(verdict("skipped", &word, text)),
        Status::Fail | Status::Timeout | Status::Tripped => Some(verdict("failure", &word, text)),
        // Most readers show a skip as green.
        Status::Cancelled => Some(verdict("error", &word, text)),
    }
}

fn verdict(name: &str, type_name: &str, text: String) -> XmlElement {
    let message = text.lines().next().unwrap_or_default();
    let element = XmlElement::new(name, &[("type", type_name), ("message", message)]);
    XmlElement { text, ..element }
}

/// What fails the run beside its tests, such as a finding during the imports. Without it the file would be green.
fn run_failures(report: &Report) -> Vec<XmlElement> {
    let mut cases = Vec::new();
    for (index, (title, detail)) in phrases::run_failures(report).into_iter().enumerate() {
        let name = format!("{}: {title}", index + 1);
        let mut case =
            XmlElement::new("testcase", &[("classname", RUN_SUITE), ("name", &name), ("time", "0")]);
        case.children.push(verdict("failure", "run", detail));
        cases.push(case);
    }
    cases
}

fn seconds(milliseconds: u64) -> String {
    phrases::seconds(milliseconds).trim_end_matches('s').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::host::Host;
    use crate::config::Registry;
    use crate::kinds::parse_file_test_id;
    use crate::model::TestDetails;
    use crate::report::samples::HOSTILE;

    /// The file for one test, for which pytest made these elements.
    fn file_for(status: Status, junit_elements: Vec<XmlElement>) -> String {
        let (host, registry) = (Host::default(), Registry::default());
        let wording = Wording::new(&host, &registry);
        let mut outcome = TestOutcome::new(&parse_file_test_id("py/t/a.py::C::b[x::y]"), "py", status, None);
        outcome.details.push(TestDetails {
            name: "C::b[x::y]".into(),
            junit_elements,
            ..TestDetails::default()
        });
        let report = Report { tests: vec![wording.test(&outcome)], ..Report::default() };
        let request = JunitRequest {
            path: "/p/j.xml".into(),
            suite_name: "s".into(),
            prefix: "pre".into(),
            root: "/p/py".into(),
        };
        render(&[("py".into(), request)], &[outcome], &report, "/p".as_ref(), &wording)
    }

    fn own(children: &[&str]) -> XmlElement {
        let children = children.iter().map(|name| XmlElement::new(name, &[("by", "pytest")])).collect();
        XmlElement { children, ..XmlElement::new("testcase", &[("name", "own")]) }
    }

    #[test]
    fn an_element_is_kept_only_as_far_as_it_agrees() {
        for (status, children, expected) in [
            (Status::Pass, &["skipped"][..], r#"<skipped by="pytest" />"#),
            (Status::Pass, &["failure"], r#"<testcase name="own" />"#),
            (Status::Fail, &["error"], r#"<error by="pytest" />"#),
            (Status::Fail, &["skipped"], r#"name="own"><failure type="fail""#),
            (Status::Tripped, &["properties"], r#"<properties by="pytest" /><failure type="tripped""#),
            (Status::Skip, &[], r#"name="own"><skipped type="skip""#),
        ] {
            let file = file_for(status, vec![own(children)]);
            assert!(file.contains(expected) && file.contains(r#"tests="1""#), "{file}");
        }
    }

    #[test]
    fn a_failure_in_quarantine_is_a_skip() {
        let test = TestResult { quarantine: Some("old".into()), ..TestResult::new("a", "py", Status::Fail) };
        let elements = elements_of(&test, &[&own(&["failure"]), &own(&["error"])], own(&[]));
        let [XmlElement { children, .. }] = &elements[..] else { panic!("{elements:?}") };
        assert_eq!(Vec::from_iter(children.iter().map(|child| &child.name)), ["skipped"]);
        assert_eq!(children[0].attribute("message"), Some("failed in quarantine: old"));
    }

    #[test]
    fn a_test_without_an_element_is_named_as_pytest_would() {
        let file = file_for(Status::Cancelled, Vec::new());
        assert!(file.contains(r#"classname="pre.t.a.C" name="b[x::y]" time="0.000"><error"#), "{file}");
    }

    #[test]
    fn hostile_text_stays_text() {
        let mut element = own(&[HOSTILE]);
        element.text = HOSTILE.to_owned();
        element.attributes.extend([(HOSTILE.into(), "a".into()), ("b".into(), HOSTILE.into())]);
        let file = file_for(Status::Pass, vec![element]);
        assert!(
            file.contains("&lt;script&gt;") && !file.contains("<script") && !file.contains("]]>"),
            "{file}"
        );
        assert!(!file.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{ffff}'));
    }
}
