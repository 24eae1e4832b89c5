//! Timeouts, hooks, leaks and retries, and the flags that steer a run.

use crate::scene::{HOLD, NO_LAYERS, list, mentions, table};
use crate::support::UNIT;

/// Leaves a daemon, once that has detached itself.
const DAEMON: &str =
    "perl -MPOSIX -e 'pipe R, W; if (fork) { close W; <R>; exit } setsid; exec qw(sleep 600)'";
const ATTEMPT: &str = r#"mkdir -p build; echo >>"build/${0##*/}"; attempt=$(($(wc -l <"build/${0##*/}")))"#;

#[test]
fn a_timeout_asks_then_kills_and_the_guards_still_run() {
    let polite = format!("{HOLD}; trap 'echo tidied; exit 0' TERM; sleep 600 & wait");
    let stubborn = format!("{HOLD}; trap '' TERM; {DAEMON}; sleep 600");
    let world = table(
        "timeout = '4s'",
        &[("polite", &*polite), ("stubborn", &stubborn), ("messy", ": >litter; sleep 600")],
    );
    let report = world.test("-j 3", 120);
    mentions(report.has("polite", "timeout"), &["tidied", "4s"]);
    report.has("stubborn", "timeout");
    mentions(&report.0, &["litter"]);
    world.is_left_clean();
}

#[test]
fn flags_override_timeouts_and_limit_the_whole_run() {
    let world = table("timeout = '10ms'", &[("a", "sleep 0.3"), ("b", "sleep 600")]);
    world.test("tests/a.sh --per-script-timeout-secs 0", 0);
    mentions(world.test("tests/b.sh --per-script-timeout-secs 1", 100).has("b", "timeout"), &["after 1s"]);
    let report = world.test("tests/a.sh --per-script-timeout-secs 0 --max-wall-ms 1", 100);
    report.has("a", "pass");
    mentions(&report.0["problems"], &["--max-wall-ms"]);
}

#[test]
fn hooks_share_the_sandbox_and_teardown_always_runs() {
    let hooks = "setup = ': >~/made'\nteardown = 'mkdir -p build; ls ~ >>build/log'\ntimeout = '4s'";
    let world = table(hooks, &[("pass", "ls ~/made"), ("fail", "false"), ("hang", "sleep 600")]);
    world.test("", 100).has("pass", "pass");
    assert_eq!(world.read("build/log"), "made\n".repeat(3));
    for hook in ["setup", "teardown"] {
        world.registry(&format!("{UNIT}{hook} = 'echo why; exit 3'"));
        world.script("tests/pass.sh", "true");
        mentions(world.test("tests/pass.sh", 100).has("pass", "fail"), &[hook, "why"]);
    }
}

#[test]
fn a_leak_is_named_and_ended() {
    for layers in ["", NO_LAYERS] {
        let leak = format!("{HOLD}; {DAEMON}");
        let world = table("", &[("leak", &*leak), ("tidy", "sleep 600 & kill $!")]);
        mentions(&world.test(layers, 0).has("leak", "pass")["notes"], &["sleep 600"]);
        world.registry(&format!("{UNIT}leaks = 'fail'"));
        let report = world.test(layers, 120);
        mentions(report.tripped("leak", "leak"), &["sleep 600"]);
        report.has("tidy", "pass");
        world.is_left_clean();
    }
}

#[test]
fn a_daemon_with_a_forbidden_variable_trips_even_if_it_is_stopped() {
    let stopped =
        "perl -MPOSIX -e 'if ($child = fork) { sleep 2; kill 9, $child; wait; exit } setsid; sleep 600'";
    let rows = [
        ("left", format!("APP_X=s3cret {DAEMON}")),
        ("stopped", format!("APP_X=s3cret {stopped}")),
        ("excepted", format!("APP_OK=1 {DAEMON}")),
        ("command", "APP_X=1 sleep 0.3".to_owned()),
    ];
    let world = table("forbid-in-daemons = ['APP_*', '!APP_OK']", &rows);
    for layers in ["-j 4".to_owned(), format!("-j 4 {NO_LAYERS}")] {
        let report = world.test(&layers, 120);
        ["left", "stopped"].iter().for_each(|name| mentions(report.tripped(name, "env"), &["APP_X"]));
        ["excepted", "command"].iter().for_each(|name| _ = report.has(name, "pass"));
        assert!(!report.0.to_string().contains("s3cret"));
    }
}

#[test]
fn no_report_holds_a_callers_value() {
    let leak = r#"perl -e 'fork or sleep 600' "$TOKEN" "$HTTPS_PROXY""#;
    let mut world = table("env.pass = ['TOKEN']", &[("leak", leak)]);
    world.set("TOKEN", "s3cret-1");
    world.set("HTTPS_PROXY", "http://me:s3cret-2@proxy.invalid");
    world.set("DROPPED", "s3cret-3");
    let said =
        world.tripline("test --json ../j --junit ../x --html ../h", 0).said() + &world.sh("cat ../[jxh]");
    assert!(said.contains("$TOKEN $HTTPS_PROXY") && !said.contains("s3cret"), "{said}");
}

#[test]
fn retries_show_flaky_tests_and_clear_nothing_else() {
    let rows = [
        ("flaky", format!("{ATTEMPT}; echo try $attempt; [ $attempt = 2 ]")),
        ("broken", "false".to_owned()),
        ("gives-up", format!("{ATTEMPT}; [ $attempt = 1 ] || exit 77; exit 1")),
        ("leaks-once", format!("{ATTEMPT}; [ $attempt = 2 ] || {DAEMON}")),
    ];
    let world = table("leaks = 'fail'", &rows);
    let report = world.test("--retries 2", 120);
    mentions(report.has("flaky", "pass"), &["\"attempts\":2", "try 1"]);
    assert_eq!(report.has("broken", "fail")["attempts"], 3);
    assert_eq!(list(&report.has("broken", "fail")["earlier_attempts"]).len(), 2);
    report.has("gives-up", "fail");
    assert_eq!(report.has("leaks-once", "tripped")["attempts"], 1);
}

#[test]
fn fail_fast_cancels_what_has_not_started() {
    let report = table("", &[("a", "false"), ("b", "true")]).test("-j 1 --fail-fast", 100);
    mentions(report.has("b", "cancelled"), &["--fail-fast"]);
}

#[test]
fn keep_leaves_only_the_sandboxes_of_failures() {
    let world = table("", &[("a", "echo clue >~/log; false"), ("b", "true")]);
    let kept = world.test("--keep", 100).has("a", "fail")["kept"].as_str().unwrap().to_owned();
    world.test("tests/b.sh", 0);
    assert_eq!(world.sh(&format!("cat {kept}/h/log; ls {kept}/.. | grep -c .")), "clue\n1\n");
}

#[test]
fn no_capture_shows_output_once() {
    let world = table("", &[("a", "echo from-a"), ("b", "echo from-b >&2; false")]);
    let said = world.tripline("test --no-capture", 100).said();
    assert_eq!([said.matches("from-a").count(), said.matches("from-b").count()], [1, 1], "{said}");
    assert!(!world.tripline("test", 100).said().contains("from-a"));
}

#[test]
fn a_skip_can_be_forbidden_by_its_reason() {
    let world = table("", &[("a", "echo 'skip: herdr is missing'")]);
    for (flag, code) in [
        ("", 4),
        ("--fail-on-gate-skip", 100),
        ("--fail-on-gate-skip herdr", 100),
        ("--fail-on-gate-skip tmux", 4),
    ] {
        world.test(flag, code).has("a", "skip");
    }
}

#[test]
fn a_family_keeps_to_its_jobs() {
    let alone = "mkdir -p build && mkdir build/busy && sleep 0.2 && rmdir build/busy";
    let report = table("jobs = 1", &[("a", alone), ("b", alone), ("c", alone)]).test("-j 3", 0);
    assert!(list(&report.0["tests"]).iter().all(|test| test["placement"]["slot"] == 0));
}
