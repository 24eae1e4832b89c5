//! `tripline show`.

use rustix::process::Signal;

use crate::scene::{table, waiting};
use crate::support::{World, wait_for};

fn red_and_green() -> World {
    let red = "mkdir -p build; echo >>build/runs; echo 1..2; echo 'ok 1 - reads'; echo 'not ok 2 - sums'";
    table("", &[("red", red), ("green", "true")])
}

#[test]
fn shows_the_run_or_a_test_and_runs_nothing() {
    let world = red_and_green();
    world.tripline("show", 4).says(&["no record of a run"]);
    world.tripline("test --env SIZE=large", 100);
    let command = "Last run `tripline test --env 'SIZE=large'`, at 20";
    world.tripline("show", 0).says(&[
        command,
        "1 passed, 1 failed",
        "failing: not ok 2 - sums",
        "(exit 100)",
    ]);
    for line in ["show tests/red.sh", "show red", "show ./tests", "show tests/red.sh::sums"] {
        let rerun = "rerun: tripline test --env 'SIZE=large' tests/red.sh\n";
        world.tripline(line, 0).says(&[command, "│ ok 1 - reads", rerun]);
    }
    assert!(world.sh("cd tests; tripline show ./green.sh").contains("PASS"));
    world.tripline("show tests/rad.sh", 4).says(&["did you mean `tests/red.sh`?"]);
    assert_eq!(world.read("build/runs"), "\n");
}

#[test]
fn the_record_is_private_and_holds_no_secret() {
    let mut world = table("env.pass = ['API_KEY']", &[("4Kq9Zx7Wm2abc", "echo $API_KEY $MY_TOKEN; false")]);
    world.set("API_KEY", "4Kq9Zx7Wm2abc");
    world
        .run("umask 0; tripline test --env MY_TOKEN=from-flag 4Kq9Zx7Wm2abc -- --password swordfish9")
        .exits(100);
    let record = world.sh("cat ~/.cache/tripline/runs/*");
    assert!(record.contains("$API_KEY $MY_TOKEN"), "{record}");
    assert!(!["4Kq9", "from-flag", "swordfish"].iter().any(|secret| record.contains(secret)), "{record}");
    assert_eq!(world.sh("cd ~/.cache/tripline; ls -ld runs runs/* | cut -c -10"), "drwx------\n-rw-------\n");
}

#[test]
fn an_older_run_never_passes_for_the_last() {
    let world = table("", &[("green", "true"), ("waits", &*waiting())]);
    world.tripline("test green", 0);
    let mut run = world.start("waits");
    world.tripline("show", 4).says(&["`tripline test --json ...`", "is still going"]);
    run.signal(Signal::KILL);
    run.code();
    wait_for("the test to end", || !world.has_processes());
    world.tripline("show green", 4).says(&["ended without results"]);

    world.tripline("test green", 0);
    world.registry("broken");
    world.tripline("show", 0).says(&["1 passed"]);
    world.tripline("test", 96);
    world.tripline("show", 4).says(&["ended without results"]);
}

#[test]
fn other_work_trees_listings_and_pushes_leave_the_record_alone() {
    let world = red_and_green();
    world.tripline("test red", 100);
    world.sh("tripline test --list && git worktree add -q ../other && cd ../other && tripline test green");
    world.sh("git init -q --bare ../remote && tripline hook install");
    world.run("git push ../remote main").exits(1).says(&["tests/green.sh"]);
    world.tripline("show", 0).says(&["`tripline test red`", "1 test run"]);
    assert!(world.sh("cd ../other; tripline show").contains("`tripline test green`"));
}

#[test]
fn a_damaged_or_newer_record_is_named_and_then_replaced() {
    let world = red_and_green();
    for (text, said) in [(r#"{"version":1,"#, "cut short"), (r#"{"version":2}"#, "newer")] {
        world.tripline("test green", 0);
        world.sh(&format!("tripline show && echo '{text}' >~/.cache/tripline/runs/*.json"));
        world.tripline("show", 96).says(&[said]);
    }
}
