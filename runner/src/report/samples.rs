//! Reports for the tests of each format.

use super::*;
use crate::model::{Guard, Layer, Status};
use crate::report::Allowances;

/// Text that tries to be markup, a terminal sequence or a CI command.
pub const HOSTILE: &str = "::error::a\n::set-env name=A::b\r ::stop-commands::c ##[error]d\n\n\
    <script>boom()</script> \"><img src=x> ]]> </pre> &amp; [link](x) | ``` %0A \x1b[31m \x1b[2J \x1b]0;t\x07 \0 \u{ffff}";

/// A run in which one of everything happened.
pub fn eventful() -> Report {
    let test = |id, status| TestResult {
        duration_ms: 41,
        placement: Some(Placement::default()),
        ..TestResult::new(id, "unit", status)
    };
    let skip = |id| TestResult {
        family: "gated".into(),
        reason: Some("herdr is not on PATH".into()),
        ..test(id, Status::Skip)
    };
    let guard = |name, control, prevents| GuardState {
        name,
        control,
        prevents,
        covers_remote_hosts: false,
        shimmed_tools: Vec::new(),
        reason: None,
        is_off_for_a_family: false,
    };
    let killed = "`tmux kill-server` tried to connect to your live tmux session; blocked";
    Report {
        version: VERSION,
        against: None,
        layers: vec![Layer::Landlock, Layer::Observer],
        missing_layers: vec![MissingLayer { name: Layer::Namespaces, reason: "the host denies them".into() }],
        guards: vec![
            guard(Guard::Home, ControlState::Fired, true),
            GuardState {
                reason: Some("no git repository".into()),
                ..guard(Guard::Checkout, ControlState::Unavailable, false)
            },
            guard(Guard::Session, ControlState::Fired, true),
            guard(Guard::Signal, ControlState::Silent, false),
            guard(Guard::Leak, ControlState::Fired, false),
            guard(Guard::Env, ControlState::Unarmed, false),
        ],
        sessions: vec![
            SessionState {
                name: "tmux".into(),
                state: SessionChange::Unchanged,
                detail: Some("3 panes".into()),
            },
            SessionState { name: "herdr".into(), state: SessionChange::Absent, detail: None },
        ],
        findings: vec![Finding::new(Guard::Home, "~/.zshrc changed")],
        tests: vec![
            TestResult {
                partial_skips: vec!["no jq".into()],
                notes: vec!["`sleep 300` was left running, and ended".into()],
                ..test("tests/ok.sh", Status::Pass)
            },
            TestResult {
                attempts: 2,
                earlier_attempts: vec![Attempt {
                    status: Status::Fail,
                    duration_ms: 7,
                    reason: Some("exited with 1".into()),
                    output: Some("lost the race\n".into()),
                }],
                output: Some("lost the race\n".into()),
                ..test("tests/flaky.sh", Status::Pass)
            },
            TestResult {
                reason: Some("exited with 1".into()),
                failing_lines: vec!["not ok 2 - sums".into()],
                output: Some("ok 1\r\nnot ok 2 - sums".into()),
                screens: vec![screen(Some("%0"), "$ sum", None), screen(None, "", Some("no answer"))],
                kept: Some("/tmp/t1".into()),
                ..test("tests/it's red.sh", Status::Fail)
            },
            TestResult {
                findings: vec![Finding {
                    count: 3,
                    ..Finding::new(Guard::Session, killed).help("keep TMUX_TMPDIR")
                }],
                ..test("tests/cleanup.sh", Status::Tripped)
            },
            skip("tests/herdr-a.sh"),
            skip("tests/herdr-b.sh"),
        ],
        families: vec![FamilyState {
            name: "unit".into(),
            allow: Allowances { ports: vec![5432], ..Allowances::default() },
            ..FamilyState::default()
        }],
        problems: vec![Problem {
            exit_code: 100,
            detail: "the lane is required, and 2 tests skipped".into(),
        }],
        notes: vec!["a pane was opened during the run".into()],
        warnings: Vec::new(),
        runs: vec![Run {
            id: "r1".into(),
            project: Some("app".into()),
            duration_ms: 1500,
            jobs: 2,
            ..Run::default()
        }],
    }
}

fn screen(pane: Option<&str>, text: &str, error: Option<&str>) -> Screen {
    let (pane, error) = (pane.map(Into::into), error.map(Into::into));
    Screen { tool: "tmux".into(), lab: "tl-lab-a".into(), pane, text: text.into(), error }
}

pub fn warning(message: &str) -> Warning {
    Warning { category: "UserWarning".into(), message: message.into(), location: Some("a.py:3".into()) }
}

/// The eventful run, with warnings and an xfail.
pub fn with_details() -> Report {
    let mut report = eventful();
    report.warnings.push(warning("at import"));
    report.tests[0].xfail = Some(Xfail { passed: false, reason: "known bug".into() });
    report.tests[0].warnings.push(warning("old"));
    report.tests[2].warnings.push(warning("old"));
    report
}

/// A run of tests in quarantine: one fails in a case, one times out and one passes.
pub fn quarantined() -> Report {
    let test = |id, status, reason: &str| TestResult {
        quarantine: Some(reason.into()),
        ..TestResult::new(id, "unit", status)
    };
    let case = serde_json::json!({"id": "known.py::a", "status": "fail", "duration_ms": 0, "findings": []});
    let tests = vec![
        TestResult {
            cases: vec![serde_json::from_value(case).unwrap()],
            ..test("known.py", Status::Fail, "since 2.0")
        },
        test("slow.py", Status::Timeout, "hangs"),
        test("mended.py", Status::Pass, "was red"),
    ];
    Report { version: VERSION, tests, ..Report::default() }
}

/// The run with details, a quarantine and a shared cause, and with [`HOSTILE`] in place of all free text.
pub fn hostile() -> Report {
    fn poison(value: &mut serde_json::Value) {
        use serde_json::{Value, from_value};
        match value {
            Value::Array(items) => items.iter_mut().for_each(poison),
            Value::Object(fields) => {
                for (key, field) in fields {
                    let named = from_value::<Guard>(field.clone()).is_ok()
                        || from_value::<Layer>(field.clone()).is_ok();
                    if !named && !["status", "control", "state", "network", "layers"].contains(&key.as_str())
                    {
                        poison(field);
                    }
                }
            }
            Value::String(text) => *text = HOSTILE.to_owned(),
            _ => {}
        }
    }
    let mut report = with_details();
    report.tests.extend(quarantined().tests);
    let cause = FindingCause::new("a").cured_by("b", vec![AllowEntry::new("write", "c")]);
    let findings = vec![Finding::new(Guard::Home, "d").cause(cause)];
    let tripped =
        TestResult { findings, rerun: Some("e".into()), ..TestResult::new("f", "unit", Status::Tripped) };
    report.tests.extend([tripped.clone(), tripped]);
    report.runs[0].command = Some(String::new());
    report.runs[0].commit = Some(String::new());
    report.runs[0].plan.lanes = vec![LaneStamp { shards: vec![1], of: 2, ..LaneStamp::default() }];
    let mut report = serde_json::to_value(report).unwrap();
    poison(&mut report);
    serde_json::from_value(report).unwrap()
}
