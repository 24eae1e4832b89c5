use super::*;
use crate::base::error::exit;
use crate::report::{Finding, LaneStamp, Placement, PlanStamp, Run, TestResult};

/// A passing run of one test, as one shard of a plan with the lanes `fast` (two shards) and `slow`.
fn shard(lane: &str, shard: usize) -> Report {
    let id = format!("{lane}{shard}");
    let of = if lane == "fast" { 2 } else { 1 };
    let plan = PlanStamp {
        digest: "plan".into(),
        all_lanes: ["fast-1of2", "fast-2of2", "slow"].map(String::from).into(),
        lanes: vec![LaneStamp {
            families: Vec::new(),
            name: lane.into(),
            shards: vec![shard],
            of,
            digest: lane.into(),
            narrowed: false,
        }],
        whole_families: Vec::new(),
    };
    Report {
        version: VERSION,
        layers: Vec::from_iter(Layer::USUAL),
        guards: vec![GuardState {
            covers_remote_hosts: false,
            shimmed_tools: Vec::new(),
            is_off_for_a_family: false,
            name: Guard::Home,
            control: ControlState::Fired,
            prevents: true,
            reason: None,
        }],
        sessions: vec![SessionState { name: "tmux".into(), state: SessionChange::Unchanged, detail: None }],
        tests: vec![TestResult {
            placement: Some(Placement::default()),
            ..TestResult::new(&id, lane, Status::Pass)
        }],
        runs: vec![Run { id, commit: Some("abc".into()), plan, ..Run::default() }],
        ..Report::default()
    }
}

fn join(reports: impl IntoIterator<Item = Report>, all_lanes: bool) -> Result<Report> {
    let parts =
        reports.into_iter().enumerate().map(|(index, report)| Part { file: format!("{index}.json"), report });
    merge(parts.collect(), all_lanes)
}

type ReportEdit = fn(&mut Report);

/// The lane `fast`, with its second shard changed.
fn join_changed(change: impl FnOnce(&mut Report)) -> Result<Report> {
    let mut second = shard("fast", 2);
    change(&mut second);
    join([shard("fast", 1), second], false)
}

#[test]
fn refuses_what_does_not_belong_together() {
    let cases: [(ReportEdit, &str); _] = [
        (|report| *report = shard("slow", 1), "no report of fast-2of2"),
        (|report| *report = shard("fast", 1), "fast-1of2 is there twice: in 0.json and in 1.json"),
        (|report| report.tests[0].id = "fast1".into(), "the test fast1 is there twice"),
        (|report| report.runs[0].commit = Some("def".into()), "different commits"),
        (|report| report.runs[0].plan.digest = "other".into(), "different plans"),
        (|report| report.runs[0].plan.lanes[0].digest = "other".into(), "other tests in fast"),
        (|report| report.runs[0].plan.lanes[0].narrowed = true, "only a part of fast-2of2"),
        (|report| report.runs.clear(), "which run"),
    ];
    for (change, expected) in cases {
        let error = join_changed(change).unwrap_err();
        assert!(error.code() == exit::SETUP && error.message().contains(expected), "{error}");
    }
}

#[test]
fn all_lanes_demands_each_lane_whole() {
    let fast = join_changed(|_| {}).unwrap();
    assert!(join([fast.clone()], true).unwrap_err().message().contains("no report of slow"));
    let mut narrowed = shard("slow", 1);
    narrowed.runs[0].plan.lanes[0].narrowed = true;
    assert!(join([fast, narrowed.clone()], true).unwrap_err().message().contains("only a part of slow"));
    assert!(join([narrowed], false).unwrap().notes[0].contains("only a part of slow"));
}

#[test]
fn neither_order_nor_steps_change_the_result() {
    let at_once = join([shard("slow", 1), shard("fast", 2), shard("fast", 1)], true).unwrap();
    assert_eq!(join([join_changed(|_| {}).unwrap(), shard("slow", 1)], true).unwrap(), at_once);
    for test in &at_once.tests {
        assert_eq!(at_once.runs[test.placement.unwrap().run].id, test.id);
    }
}

fn fill_disk(report: &mut Report, status: Status) {
    report.tests[0].status = status;
    report.problems.push(crate::report::Problem { exit_code: exit::SETUP, detail: "no space".into() });
}

#[test]
fn exits_as_the_joined_run_would_have() {
    let cases: [(ReportEdit, u8); _] = [
        (|_| {}, exit::PASSED),
        (|report| report.tests[0].status = Status::Timeout, exit::FAILED),
        (|report| report.findings.push(Finding::new(Guard::Home, "x")), exit::TRIPPED),
        (
            |report| (report.tests, report.guards[0].control) = (Vec::new(), ControlState::Silent),
            exit::TRIPPED,
        ),
        (|report| report.runs[0].signal = Some(2), 130),
        (|report| fill_disk(report, Status::Cancelled), exit::SETUP),
        (|report| fill_disk(report, Status::Fail), exit::SETUP),
        (|report| fill_disk(report, Status::Tripped), exit::TRIPPED),
        (
            |report| {
                fill_disk(report, Status::Tripped);
                report.runs[0].signal = Some(15);
            },
            143,
        ),
    ];
    for (change, expected) in cases {
        assert_eq!(join_changed(change).unwrap().exit_code(), expected);
    }
}

#[test]
fn claims_no_more_than_the_weakest_run() {
    let cases: [(ReportEdit, ControlState, bool, Option<&str>); _] = [
        (|report| report.guards[0].prevents = false, ControlState::Fired, false, None),
        (
            |report| report.guards[0].control = ControlState::Unavailable,
            ControlState::Unavailable,
            false,
            Some("in fast-2of2"),
        ),
        (|report| report.guards.clear(), ControlState::Unavailable, false, Some("in fast-2of2")),
        (
            |report| report.guards[0].control = ControlState::Unarmed,
            ControlState::Fired,
            true,
            Some("not armed in fast-2of2"),
        ),
    ];
    for (change, control, prevents, reason) in cases {
        let expected = GuardState {
            name: Guard::Home,
            control,
            prevents,
            covers_remote_hosts: false,
            shimmed_tools: Vec::new(),
            is_off_for_a_family: false,
            reason: reason.map(String::from),
        };
        assert_eq!(join_changed(change).unwrap().guards, [expected]);
    }
    let merged = join_changed(|report| {
        report.layers = vec![Layer::Landlock];
        report.sessions[0].state = SessionChange::Changed;
    });
    let merged = merged.unwrap();
    assert_eq!((merged.layers, merged.sessions[0].state), (vec![Layer::Landlock], SessionChange::Changed));
}

#[test]
fn an_empty_shard_weakens_nothing() {
    let merged =
        join_changed(|report| (report.tests, report.layers, report.guards) = Default::default()).unwrap();
    assert_eq!((merged.layers, merged.guards), (Vec::from_iter(Layer::USUAL), shard("fast", 1).guards));
}

#[test]
fn a_tool_is_shimmed_only_if_it_was_in_every_run_that_lacked_the_observer() {
    let shimmed = |runs: [Option<&[&str]>; 2]| {
        let parts = [1, 2].map(|number| {
            let (mut report, tools) = (shard("fast", number), runs[number - 1]);
            report.guards[0].prevents = tools.is_none();
            report.guards[0].shimmed_tools =
                tools.unwrap_or_default().iter().map(|&tool| tool.into()).collect();
            report
        });
        join(parts, false).unwrap().guards.remove(0).shimmed_tools
    };
    assert_eq!(shimmed([None, Some(&["tmux"])]), ["tmux"]);
    assert_eq!(shimmed([Some(&["herdr", "tmux"]), Some(&["tmux"])]), ["tmux"]);
    assert!(shimmed([Some(&["tmux"]), Some(&[])]).is_empty());
}
