//! Picking tests, repeating them, and handing them flags and variables.

use crate::scene::{NO_LAYERS, mentions, table};

const COUNT_RUN: &str = r#"mkdir -p build; echo >>"build/${0##*/}"; run=$(($(wc -l <"build/${0##*/}")))"#;

#[test]
fn flags_and_variables_reach_the_test_and_its_rerun_line() {
    let mut world = table(
        "args = ['own']\nenv.set.MINE = 'registry'",
        &[("a", r#"[ "$*|$MODE|$MINE" = 'own -x a b|${HOME}|yours' ]"#), ("b", "true")],
    );
    world.set("MINE", "yours");
    world.test("--env 'MODE=${HOME}' --env MINE -- -x 'a b'", 0);
    world
        .tripline("test --env MINE -- -x 'a b'", 100)
        .says(&["tripline test --env MINE tests/a.sh -- -x 'a b'"]);
    assert_eq!(world.sh("tripline exec --env MODE=e2e --env MINE -- printenv MODE MINE"), "e2e\nyours\n");
    assert_eq!(world.sh("tripline test --list -- tests/b.sh"), "tests/b.sh\n");
    world.tripline("test --env =a", 2).says(&["has no name"]);
}

#[test]
fn an_expression_narrows_the_other_selectors() {
    let world = table("", &[("pane-open", "true"), ("pane-slow", "true"), ("tab", "true")]);
    assert_eq!(world.sh("tripline test --list pane -k 'not SLOW'"), "tests/pane-open.sh\n");
    world.tripline("test -k 'pane and tab'", 4).says(&["-k matches none"]);
    world.tripline("test -k 'pane tab'", 2).says(&["missing before `tab`"]);
}

#[test]
fn a_repeated_test_fails_if_any_run_does_whatever_its_retries() {
    let rare = format!("{COUNT_RUN}; [ $run != 2 ] || exit 77; [ $run != 3 ]");
    let world = table("retries = 5", &[("rare", &*rare), ("fine", COUNT_RUN)]);
    let report = world.test("--repeat 4", 100);
    mentions(report.has("rare", "fail"), &["run 3 of 4"]);
    assert_eq!(report.has("fine", "pass")["attempts"], 1);
    assert_eq!(world.read("build/fine.sh").len(), 4);
}

#[test]
fn the_flag_outranks_a_familys_retries() {
    let world = table("retries = 2", &[("a", format!("{COUNT_RUN}; [ $((run % 3)) = 0 ]"))]);
    assert_eq!(world.test("", 0).has("a", "pass")["attempts"], 3);
    assert_eq!(world.test("--retries 0", 100).has("a", "fail")["attempts"], 1);
}

#[test]
fn a_debugged_test_has_the_input_and_no_timeout_and_is_still_judged() {
    let world = table("timeout = '1ms'", &[("a", r#"sleep 0.2; read -r line; echo "$line""#), ("b", "true")]);
    world.run("echo typed | tripline test --debug tests/a.sh").exits(0).says(&["typed"]);
    world.run("echo 'not ok' | tripline test --debug tests/a.sh").exits(100);
    world.tripline("test --debug", 2).says(&["2 are selected"]);
}

#[test]
fn another_runners_flag_gets_our_spelling() {
    let world = table("", &[("a", "true")]);
    for (flag, ours) in [
        ("-x", "--fail-fast"),
        ("-s", "--no-capture"),
        ("--lf", "--rerun-failed"),
        ("-E 'test(a)'", "-k EXPR"),
        ("--profile ci", "--lane"),
        ("--skip=a", "-k 'not NAME'"),
        ("--tb=short", "`-- --tb"),
    ] {
        world.tripline(&format!("test {flag}"), 2).says(&[ours]);
    }
}

#[test]
fn a_pending_snapshot_is_no_finding_but_a_tracked_one_stays_guarded() {
    for layers in ["", NO_LAYERS] {
        let world = table("", &[("a", "echo more >>a.snap.new; : >.lib.rs.pending-snap")]);
        world.test(layers, 0);
        world.test(layers, 0);
        assert_eq!(world.read("a.snap.new"), "more\nmore\n");
        world.sh("git add a.snap.new && git commit -qm pending");
        world.test(layers, 120);
    }
}
