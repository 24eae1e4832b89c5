//! JUnit XML, as runners really write it: no two agree on more than `testcase`.

use std::rc::Rc;
use std::time::Duration;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::{LONGEST_LINE, ReportedCase, ReportedRun};
use crate::base::text::shortened;
use crate::model::{CaseOutcome, Status};

const DEEPEST: usize = 100;

#[derive(Default)]
struct JunitWalk {
    run: ReportedRun,
    open: Vec<OpenElement>,
    /// The open cases, each with the number of elements around it. Some runners nest them.
    cases: Vec<(usize, ReportedCase)>,
    failure_elements: usize,
}

struct OpenElement {
    /// The name of the nearest.
    suite: Rc<str>,
    /// For a suite that counts a failure: how many had been named before it.
    failures_before: Option<usize>,
}

/// The error completes "its results file".
pub fn parse(text: &str) -> Result<ReportedRun, String> {
    let (mut reader, mut walk) = (Reader::from_str(text), JunitWalk::default());
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    loop {
        match reader.read_event() {
            Ok(Event::Start(element)) => walk.enter(&element)?,
            Ok(Event::End(_)) => walk.leave()?,
            Ok(Event::Text(text)) => walk.add_text(&String::from_utf8_lossy(&text)),
            Ok(Event::CData(text)) => walk.add_text(&String::from_utf8_lossy(&text)),
            Ok(Event::GeneralRef(name)) => walk.add_text(&unescaped(&[b"&", &*name, b";"].concat())),
            Ok(Event::Eof) if walk.open.is_empty() => return Ok(walk.run),
            Ok(Event::Eof) | Err(quick_xml::Error::Syntax(_)) => return Err("is cut short".to_owned()),
            Ok(_) => {}
            Err(cause) => return Err(format!("is not XML, at byte {}: {cause}", reader.error_position())),
        }
    }
}

impl JunitWalk {
    fn enter(&mut self, element: &BytesStart) -> Result<(), String> {
        if self.open.len() == DEEPEST {
            return Err(format!("nests more than {DEEPEST} elements"));
        }
        let value = |name| attribute(element, name);
        let (mut suite, mut failures_before) =
            (self.open.last().map(|it| it.suite.clone()).unwrap_or_default(), None);
        match (element.local_name().as_ref(), self.cases.last_mut().map(|(_, case)| case)) {
            (b"testsuite" | b"testsuites", _) => {
                let is_counted =
                    |name| value(name).is_some_and(|it| it.parse::<u64>().is_ok_and(|it| it > 0));
                failures_before =
                    (is_counted("failures") || is_counted("errors")).then_some(self.failure_elements);
                suite = shortened(&value("name").unwrap_or_default(), LONGEST_LINE).into();
            }
            (b"testcase", _) => self.cases.push((self.open.len(), case(element, &suite))),
            (b"failure" | b"error", case) => {
                self.failure_elements += 1;
                match case {
                    // Node reports the failure of a test that is marked as still to do, and passes it.
                    Some(case) if case.is_todo => {}
                    Some(case) => {
                        (case.outcome.status, case.outcome.reason) = (Status::Fail, value("message"))
                    }
                    None => self.run.failure = value("message").or(Some("a suite failed".to_owned())),
                }
            }
            (b"skipped", Some(case)) if case.outcome.status != Status::Fail => {
                case.is_todo = value("type").is_some_and(|it| it == "todo");
                let reason = if case.is_todo { Some("todo".to_owned()) } else { value("message") };
                (case.outcome.status, case.outcome.reason) = (Status::Skip, reason);
            }
            (b"flakyFailure" | b"flakyError" | b"rerunFailure" | b"rerunError", Some(case)) => {
                case.was_retried = true
            }
            _ => {}
        }
        self.open.push(OpenElement { suite, failures_before });
        Ok(())
    }

    fn add_text(&mut self, text: &str) {
        if let Some((_, case)) = self.cases.last_mut() {
            case.outcome.output.get_or_insert_default().push_str(text);
        }
    }

    fn leave(&mut self) -> Result<(), String> {
        if self.open.pop().and_then(|it| it.failures_before) == Some(self.failure_elements) {
            self.run.failure = Some("its results file counts a failure, and names none".to_owned());
        }
        let Some((_, mut case)) = self.cases.pop_if(|(depth, _)| *depth == self.open.len()) else {
            return Ok(());
        };
        if case.outcome.reason.is_none() && case.outcome.status != Status::Pass {
            case.outcome.reason.clone_from(&case.outcome.output);
        }
        self.run.add(case)
    }
}

fn case(element: &BytesStart, suite: &str) -> ReportedCase {
    let value = |name| attribute(element, name);
    // GoogleTest and CTest say some results only in attributes.
    let says = |words: &[&str]| {
        ["status", "result"].into_iter().filter_map(value).any(|it| words.contains(&&*it.to_lowercase()))
    };
    let status = if says(&["fail", "failed", "failure", "error"]) {
        Status::Fail
    } else if says(&["notrun", "disabled", "skip", "skipped", "suppressed", "pending", "untested"]) {
        Status::Skip
    } else {
        Status::Pass
    };
    let seconds = value("time").and_then(|it| Duration::try_from_secs_f64(it.parse().ok()?).ok());
    let outcome = CaseOutcome::new(value("name").unwrap_or_else(|| "(unnamed)".to_owned()), status, None);
    // Node's class is always `test`.
    let class = value("classname").filter(|it| !it.is_empty() && it != "test");
    ReportedCase {
        outcome: CaseOutcome { duration: seconds.unwrap_or_default(), ..outcome },
        group: class.unwrap_or_else(|| suite.to_owned()),
        was_retried: false,
        is_todo: false,
    }
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    element.try_get_attribute(name).ok()?.map(|it| unescaped(&it.value))
}

/// An entity that XML does not define itself stays as it is written.
fn unescaped(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    unescape(&text).map_or_else(|_| text.to_string(), Into::into)
}
