//! Whatever goes wrong around a run, it leaves nothing behind, and a true report or a clear error.

use std::time::Duration;

use rustix::process::{Signal, WaitOptions};

use crate::scene::{HOLD, NO_LAYERS, mentions, table, waiting};
use crate::support::wait_for;

#[test]
fn a_signal_ends_the_run_with_its_guards_and_its_report() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let first = format!(": >litter; {}", waiting());
        let world = table("teardown = ': >build/torn-down'", &[("a", &*first), ("b", "true")]);
        let mut run = world.start("-j 1");
        run.signal(signal);
        assert_eq!(run.code(), Some(code));
        let report = world.report();
        report.has("b", "cancelled");
        mentions(&report.0, &["litter"]);
        assert!(world.has("build/torn-down"));
        world.is_left_clean();
    }
}

#[test]
fn a_second_interrupt_kills_at_once() {
    let stubborn = format!("trap ': >build/asked' TERM; {}", waiting());
    let world = table("teardown = 'sleep 600'", &[("a", stubborn)]);
    let mut run = world.start("");
    run.signal(Signal::INT);
    wait_for("the first to arrive", || world.has("build/asked"));
    run.signal(Signal::INT);
    assert_eq!(run.code(), Some(130));
    world.report().has("a", "cancelled");
    world.is_left_clean();
}

#[test]
fn an_interrupt_that_ends_git_too_is_no_set_up_error() {
    let world = table("", &[("a", "true")]);
    let git = world.sh("command -v git");
    let stub = format!(
        "case $* in *ls-files*) kill -INT $PPID; sleep 1; exit 130 ;; esac; exec {} \"$@\"",
        git.trim()
    );
    world.script("../bin/git", &stub);
    world.run("PATH=~/bin:$PATH exec tripline test").exits(130).says(&["interrupted"]);
    assert_eq!(world.run_folders(), 0);
}

#[test]
fn a_suspended_run_stops_its_tests_and_their_clocks() {
    let world = table("timeout = '8s'", &[("a", format!("{}; : >build/done", waiting()))]);
    let mut run = world.start("");
    run.signal(Signal::TSTP);
    assert!(rustix::process::waitpid(Some(run.pid()), WaitOptions::UNTRACED).unwrap().unwrap().1.stopped());
    std::thread::sleep(Duration::from_secs(7));
    world.write("build/go", "");
    std::thread::sleep(Duration::from_secs(2));
    assert!(!world.has("build/done"));
    run.signal(Signal::CONT);
    assert_eq!(run.code(), Some(0));
    world.is_left_clean();
}

#[test]
fn the_next_run_sweeps_up_after_a_killed_one() {
    for layers in ["", NO_LAYERS] {
        let world = table("", &[("a", waiting())]);
        drop(world.start(layers));
        wait_for("the test to end", || !world.has_processes());
        assert_eq!(world.run_folders(), 1);
        world.write("build/go", "");
        world.test("", 0);
        world.is_left_clean();
    }
}

#[test]
fn two_runs_share_a_checkout() {
    let slow = format!("{}; ls \"$HOME\"", waiting());
    let world = table("", &[("slow", &*slow), ("quick", ": >scratch.$$; rm scratch.$$")]);
    let mut first = world.start("tests/slow.sh");
    world.tripline("test tests/quick.sh", 0);
    world.write("build/go", "");
    assert_eq!(first.code(), Some(0));
    world.is_left_clean();
}

#[test]
fn a_test_that_kills_or_stops_its_worker_costs_no_other() {
    let killer = format!("{HOLD}; kill -KILL $PPID; sleep 600");
    let world = table("", &[("a", &*killer), ("b", "kill -STOP $PPID"), ("c", "true")]);
    let report = world.test(&format!("-j 1 {NO_LAYERS}"), 100);
    mentions(report.has("a", "fail"), &["worker"]);
    report.has("b", "pass");
    report.has("c", "pass");
    world.is_left_clean();
}

#[test]
fn floods_and_strange_bytes_leave_a_small_readable_report() {
    let flood = r#"echo first; perl -e 'print "x" x 1e6 for 1..200'; printf '\nlast \377\376\n'; exit 1"#;
    let world = table("", &[("flood", flood), ("name", r#"mkdir "$HOME/$(printf '\377')"; true"#)]);
    let report = world.test("", 100);
    mentions(report.has("flood", "fail"), &["first", "bytes left out", "last \u{fffd}"]);
    report.has("name", "pass");
    assert!(world.read("../../report.json").len() < 200_000);
    assert_eq!(world.run_folders(), 0);
}

#[test]
fn an_endless_writer_still_times_out() {
    table("timeout = '1s'", &[("a", "yes")]).test("", 100).has("a", "timeout");
}

#[test]
fn a_run_goes_on_without_a_reader() {
    let world = table("", &[("a", "echo said; exit 1"), ("b", "echo said")]);
    let no_reader = r#"perl -e 'pipe R, W; close R; open STDOUT, ">&W"; open STDERR, ">&W"; exec @ARGV'"#;
    for (before, after) in [("", ">&- 2>&- <&-"), (no_reader, ""), (no_reader, "--no-capture")] {
        world
            .run(&format!("rm -f ../../report.json; {before} tripline test --json ../../report.json {after}"))
            .exits(100);
        world.report().has("a", "fail");
        world.report().has("b", "pass");
        assert_eq!(world.run_folders(), 0);
    }
}

#[test]
fn what_cannot_be_written_is_refused_before_any_test_runs() {
    let world = table("", &[("a", waiting())]);
    world.tripline("test --json README.md/report.json", 96).says(&["README.md"]);
    world.run("TRIPLINE_TMP=$PWD/../missing tripline test").exits(96).says(&["missing", "TRIPLINE_TMP"]);
    world.run("trap '' XFSZ; ulimit -f 0; tripline test").exits(96).says(&["too large"]);
    assert!(!world.has("build") && world.run_folders() == 0);
}

#[test]
fn sandboxes_are_private_and_go_whatever_is_in_them() {
    let locked = "mkdir -p ~/a/b; ln -s REAL_HOME/notes ~/a/link; chmod 0 ~/a/b ~/a ~";
    let replaced = "rm -r ~; ln -s REAL_HOME/notes ~";
    let private = r#"ls -ld "$TRIPLINE_SANDBOX" "$TRIPLINE_SANDBOX/.." | grep -c '^drwx------' | grep 2"#;
    let world = table("", &[("locked", locked), ("replaced", replaced), ("private", private)]);
    world.test("", 0);
    assert_eq!((world.read("../notes/todo").as_str(), world.run_folders()), ("mine\n", 0));
}

#[test]
fn a_folder_planted_in_a_sandboxes_place_is_refused() {
    let world = table("", &[("a", r#"ln -s REAL_HOME/notes "$TRIPLINE_SANDBOX/../2""#), ("b", ": >~/x")]);
    let report = world.test(&format!("-j 1 {NO_LAYERS}"), 96);
    mentions(report.has("b", "cancelled"), &["cannot make the sandbox"]);
    assert_eq!(world.sh("ls ../notes"), "todo\n");
}

#[test]
fn sixty_four_tests_run_at_once() {
    let meet = "mkdir -p build; : >build/$(basename $0); until set -- build/*; [ $# = 64 ]; do sleep 1; done";
    let names: Vec<String> = (0..64).map(|number| number.to_string()).collect();
    let world = table("timeout = '2m'", &names.iter().map(|name| (&**name, meet)).collect::<Vec<_>>());
    world.tripline("test -j 64", 0).says(&["64 passed"]);
    assert_eq!(world.run_folders(), 0);
}
