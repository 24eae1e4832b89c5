//! JUnit XML, as runners really write it: no two agree on more than `testcase`.
//!
//! So no structure is expected. [`JunitWalk`] goes through the elements as they come, and takes a `testcase` wherever
//! it finds one. A suite's own counts serve to catch a case, a failure or a skip that no element names.

use std::rc::Rc;
use std::time::Duration;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::{LONGEST_LINE, ReportedCase, ReportedRun};
use crate::base::text::{counted, shortened};
use crate::model::{CaseOutcome, Status};

const DEEPEST: usize = 100;

#[derive(Default)]
struct JunitWalk {
    run: ReportedRun,
    open: Vec<OpenElement>,
    /// The `testcase` elements that are open, outermost first. Some runners nest them.
    cases: Vec<OpenCase>,
    /// How many `failure` and `error` elements there have been so far.
    failure_elements: usize,
    skipped_cases: usize,
    /// The most cases that one suite counts and does not hold.
    missing_cases: usize,
}

/// What the totals of the walk must have reached at the end of a suite, if its attributes are right.
struct PromisedCounts {
    cases: usize,
    skipped_cases: usize,
}

struct OpenElement {
    /// The name of the nearest suite, which may be this element.
    suite: Rc<str>,
    /// For a suite whose attributes count a failure, the value of `failure_elements` as the suite began.
    failures_before: Option<usize>,
    promised: Option<PromisedCounts>,
}

struct OpenCase {
    /// The number of elements around it.
    depth: usize,
    case: ReportedCase,
}

/// An error is worded to follow "its results file".
pub fn parse(text: &str) -> Result<ReportedRun, String> {
    let mut walk = JunitWalk::default();
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    loop {
        match reader.read_event() {
            Ok(Event::Start(element)) => walk.enter(&element)?,
            Ok(Event::End(_)) => walk.leave()?,
            Ok(Event::Text(text)) => walk.add_text(&String::from_utf8_lossy(&text)),
            Ok(Event::CData(text)) => walk.add_text(&String::from_utf8_lossy(&text)),
            Ok(Event::GeneralRef(name)) => walk.add_text(&unescaped(&[b"&", &*name, b";"].concat())),
            Ok(Event::Eof) if walk.open.is_empty() => return Ok(walk.finish()),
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
        let mut suite = self.open.last().map(|outer| outer.suite.clone()).unwrap_or_default();
        let mut failures_before = None;
        let mut promised = None;
        match element.local_name().as_ref() {
            b"testsuite" | b"testsuites" => {
                suite = shortened(&attribute(element, "name").unwrap_or_default(), LONGEST_LINE).into();
                if count(element, "failures") > 0 || count(element, "errors") > 0 {
                    failures_before = Some(self.failure_elements);
                }
                promised = counts_cases(element).then(|| PromisedCounts {
                    cases: self.run.cases.len() + count(element, "tests"),
                    skipped_cases: self.skipped_cases
                        + count(element, "skipped").max(count(element, "disabled")),
                });
            }
            b"testcase" => {
                self.cases.push(OpenCase { depth: self.open.len(), case: read_case(element, &suite) })
            }
            b"failure" | b"error" => self.note_failure(element),
            b"skipped" => self.note_skip(element),
            b"flakyFailure" | b"flakyError" | b"rerunFailure" | b"rerunError" => {
                if let Some(case) = self.current_case() {
                    case.was_retried = true;
                }
            }
            _ => {}
        }
        self.open.push(OpenElement { suite, failures_before, promised });
        Ok(())
    }

    fn current_case(&mut self) -> Option<&mut ReportedCase> {
        self.cases.last_mut().map(|open| &mut open.case)
    }

    fn note_failure(&mut self, element: &BytesStart) {
        self.failure_elements += 1;
        let message = attribute(element, "message");
        match self.current_case() {
            // Node reports the failure of a test that is marked as still to do, and passes it.
            Some(case) if case.is_todo => {}
            Some(case) => {
                case.outcome.status = Status::Fail;
                case.outcome.reason = message;
            }
            None => self.run.failure = Some(message.unwrap_or_else(|| "a suite failed".to_owned())),
        }
    }

    /// A skip never undoes a failure.
    fn note_skip(&mut self, element: &BytesStart) {
        if let Some(case) = self.current_case()
            && case.outcome.status != Status::Fail
        {
            case.is_todo = attribute(element, "type").as_deref() == Some("todo");
            case.outcome.status = Status::Skip;
            case.outcome.reason =
                if case.is_todo { Some("todo".to_owned()) } else { attribute(element, "message") };
        }
    }

    fn add_text(&mut self, text: &str) {
        if let Some(case) = self.current_case() {
            case.outcome.output.get_or_insert_default().push_str(text);
        }
    }

    fn leave(&mut self) -> Result<(), String> {
        let Some(closed) = self.open.pop() else { return Ok(()) };
        if closed.failures_before == Some(self.failure_elements) {
            self.run.failure = Some("its results file counts a failure, and names none".to_owned());
        }
        if let Some(PromisedCounts { cases, skipped_cases }) = closed.promised {
            self.missing_cases = self.missing_cases.max(cases.saturating_sub(self.run.cases.len()));
            self.run.unnamed_skips =
                self.run.unnamed_skips.max(skipped_cases.saturating_sub(self.skipped_cases));
        }
        let Some(OpenCase { mut case, .. }) = self.cases.pop_if(|open| open.depth == self.open.len()) else {
            return Ok(());
        };
        if case.outcome.reason.is_none() && case.outcome.status != Status::Pass {
            case.outcome.reason.clone_from(&case.outcome.output);
        }
        self.skipped_cases += usize::from(case.outcome.status == Status::Skip);
        self.run.add(case)
    }

    fn finish(mut self) -> ReportedRun {
        // Some runners count a skipped case, and write no element for it.
        let lost = self.missing_cases.saturating_sub(self.run.unnamed_skips);
        if lost > 0 {
            let cases = counted(lost, "case", "cases");
            self.run.failure.get_or_insert(format!("its results file counts {cases} more than it holds"));
        }
        self.run.skips_among_passes = self.run.unnamed_skips.saturating_sub(self.missing_cases);
        self.run
    }
}

/// A case as its start tag has it. The elements inside it may yet change its status.
fn read_case(element: &BytesStart, suite: &str) -> ReportedCase {
    let name = attribute(element, "name").unwrap_or_else(|| "(unnamed)".to_owned());
    let mut outcome = CaseOutcome::new(name, status_in_attributes(element), None);
    if let Some(time) = attribute(element, "time")
        && let Ok(seconds) = time.parse()
    {
        outcome.duration = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    }
    let group = match attribute(element, "classname") {
        // Node's class is always `test`, and so tells nothing apart.
        Some(class) if !class.is_empty() && class != "test" => class,
        _ => suite.to_owned(),
    };
    ReportedCase { outcome, group, was_retried: false, is_todo: false }
}

/// GoogleTest and CTest give some results only in attributes. A word that is not known counts as a failure.
fn status_in_attributes(element: &BytesStart) -> Status {
    let mut status = Status::Pass;
    for name in ["status", "result"] {
        match attribute(element, name).unwrap_or_default().to_lowercase().as_str() {
            "" | "0" | "ok" | "pass" | "passed" | "success" | "successful" | "succeeded" | "run"
            | "executed" | "completed" => {}
            "notrun" | "disabled" | "skip" | "skipped" | "suppressed" | "pending" | "untested"
            | "ignored" | "todo" => status = Status::Skip,
            _ => return Status::Fail,
        }
    }
    status
}

/// doctest and Catch2 count assertions in a suite's attributes, and pytest counts subtests.
fn counts_cases(suite: &BytesStart) -> bool {
    let has = |name, value| attribute(suite, name).as_deref() == Some(value);
    attribute(suite, "doctest_version").is_none() && !has("hostname", "tbd") && !has("name", "pytest")
}

/// The number in an attribute, or zero.
fn count(element: &BytesStart, name: &str) -> usize {
    attribute(element, name).and_then(|text| text.trim().parse::<u32>().ok()).unwrap_or(0) as usize
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    let Ok(Some(attribute)) = element.try_get_attribute(name) else { return None };
    Some(unescaped(&attribute.value))
}

/// An entity that XML does not define itself stays as it is written.
fn unescaped(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    match unescape(&text) {
        Ok(plain) => plain.into_owned(),
        Err(_) => text.to_string(),
    }
}
