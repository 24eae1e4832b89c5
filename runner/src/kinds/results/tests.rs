use super::ResultsFormat::{Jest, Junit};
use super::*;
use crate::kinds::reader::in_one_line;

/// The verdict, and each case as `name=status`.
fn read(format: ResultsFormat, file: Option<&str>, code: i32) -> (String, String) {
    let mut reader = Box::new(ResultsReader::new(format, true));
    let mut bytes = file.map(str::as_bytes);
    reader.read_report(bytes.as_mut().map(|bytes| bytes as _).ok_or(ErrorKind::NotFound.into()));
    let cases =
        Vec::from_iter(reader.take_cases().iter().map(|case| format!("{}={:?}", case.name, case.status)));
    (in_one_line(reader.conclude(Exit::Code(code)).unwrap_or_else(UnfinishedTest::verdict)), cases.join(", "))
}

fn suite(cases: &str) -> String {
    format!("<testsuite name=\"s\">{cases}</testsuite>")
}

#[test]
fn the_cases_and_the_exit_code_both_have_to_pass() {
    for (cases, code, verdict, named) in [
        (r#"<testcase name="a &amp; b"/>"#, 0, "pass", "a & b=Pass"),
        (r#"<testcase name="a"/>"#, 1, "fail: exited with 1, though no case failed", "a=Pass"),
        (
            r#"<testcase name="a"><error>x &lt; y</error></testcase>"#,
            0,
            "fail: 1 of 1 cases failed | a: x < y",
            "a=Fail",
        ),
        (r#"<testcase name="a"><skipped message="why"/></testcase>"#, 0, "skip: a: why", "a=Skip"),
        (
            r#"<testcase name="a" status="notrun"/><testcase name="b"/>"#,
            0,
            "pass | a: no reason given",
            "a=Skip, b=Pass",
        ),
        (
            r#"<testcase name="a"><skipped/><failure message="m"/></testcase>"#,
            0,
            "fail: 1 of 1 cases failed | a: m",
            "a=Fail",
        ),
        (
            r#"<testcase name="a"><skipped type="todo"/><failure/></testcase><testcase name="b"/>"#,
            0,
            "pass",
            "a=Skip, b=Pass",
        ),
        (
            r#"<testcase name="a"><flakyFailure/></testcase>"#,
            0,
            "flaky | `a` failed, and its runner ran it again",
            "a=Pass",
        ),
        (r#"<error message="no fixture"/><testcase name="a"/>"#, 0, "fail: no fixture", "a=Pass"),
        (
            r#"<testsuite errors="1"><testcase name="a"/></testsuite>"#,
            0,
            "fail: its results file counts a failure, and names none",
            "a=Pass",
        ),
        (
            "<testcase name=\"a\u{1b}\"><system-out>\u{1} & &x;</system-out></testcase>",
            0,
            "pass",
            "a\\u{1b}=Pass",
        ),
        (
            r#"<testcase name="a" classname="C"/><testcase name="a"/><testcase name="a"/>"#,
            0,
            "pass",
            "C > a=Pass, s > a=Pass, s > a #2=Pass",
        ),
    ] {
        assert_eq!(read(Junit, Some(&suite(cases)), code), (verdict.to_owned(), named.to_owned()), "{cases}");
    }
}

#[test]
fn a_file_that_shows_nothing_fails_with_the_cause() {
    let (deep, many) = ("<a>".repeat(101), suite(&"<testcase/>".repeat(MOST_CASES + 1)));
    let large = " ".repeat((MOST_MEBIBYTES << 20) + 1);
    for (file, cause) in [
        (None, "wrote no results to $TRIPLINE_JUNIT"),
        (Some("\u{feff}\n"), "is empty"),
        (Some("<testsuites/>"), "holds no case"),
        (Some("all fine"), "holds no case"),
        (Some("<a><testcase/></b>"), "is not XML"),
        (Some(&deep), "nests more than 100"),
        (Some(&many), "more than 100000 cases"),
        (Some(&large), "larger than 64 MiB"),
    ] {
        let (verdict, _) = read(Junit, file, 0);
        assert!(verdict.starts_with("fail: exited with 0, and") && verdict.contains(cause), "{verdict}");
    }
    assert_eq!(read(Junit, None, 77).0, "skip: exited with 77");
}

const JEST: &str = r#"{"success":true,"testResults":[{"status":"passed","assertionResults":[
    {"ancestorTitles":["g"],"title":"a","status":"passed","invocations":2},
    {"ancestorTitles":[],"title":"b","status":"pending","duration":null}]}]}"#;

#[test]
fn no_start_of_a_file_passes() {
    let junit =
        format!("\u{feff}<?xml version=\"1.0\"?>\r\n{}", suite("<!-- c --><testcase name=\"a\"></testcase>"));
    for (format, whole) in [(Junit, &*junit), (Jest, JEST)] {
        assert!(!read(format, Some(whole), 0).0.starts_with("fail"));
        for (end, _) in whole.char_indices() {
            assert!(read(format, Some(&whole[..end]), 0).0.starts_with("fail"), "{}", &whole[..end]);
        }
    }
}

#[test]
fn jest_gives_cases_too() {
    let (verdict, cases) = read(Jest, Some(JEST), 0);
    assert_eq!((&verdict[..15], &*cases), ("flaky | `g > a`", "g > a=Pass, b=Skip"));
    assert_eq!(read(Jest, Some(&JEST.replace("true", "false")), 0).0, "fail: jest failed");
    assert!(read(Jest, Some(&JEST.replace("pending", "failed")), 0).0.starts_with("fail: 1 of 2"));
}

#[test]
fn a_suites_own_counts_must_add_up() {
    for (attributes, case, verdict) in [
        (r#"tests="1""#, "", "pass"),
        (r#"tests="4" name="pytest""#, "", "pass"),
        (r#"tests="3" hostname="tbd""#, "", "pass"),
        (r#"tests="5""#, "", "fail: its results file counts 4 cases more than it holds"),
        (r#"tests="3" skipped="2""#, "", "pass | 2 that its results file counts and does not name"),
        (r#"tests="1" skipped="1""#, "", "skip: 1 that its results file counts and does not name"),
        (r#"tests="1""#, r#"status="errored""#, "fail: 1 of 1 cases failed | a: no reason given"),
        (r#"tests="1""#, r#"status="run" result="completed""#, "pass"),
    ] {
        let file = format!(
            r#"<testsuites><testsuite {attributes}><testcase name="a" {case}/></testsuite></testsuites>"#
        );
        assert_eq!(read(Junit, Some(&file), 0).0, verdict, "{file}");
    }
}
