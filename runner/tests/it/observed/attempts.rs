//! The second attempt that follows an interrupted call.

use super::observe;
use crate::scene::{list, mentions, optional_list, table};
use crate::support::UNIT;

/// Perl's handlers have no SA_RESTART, like Python's. Unless traced, it goes on until a call is interrupted.
const STORM: &str = r#"(cd; traced=$(grep -c '^TracerPid:.[1-9]' /proc/self/status)
    perl -e '$SIG{USR1} = sub {}; $parent = $$; $traced = shift;
    unless ($child = fork) { select undef, undef, undef, 0.0002 while kill USR1 => $parent or $!{EINTR}; exit }
    until ($traced and $rounds++ == 1500) { mkdir "d" and rmdir "d" or $error = "$!", last }
    $SIG{USR1} = "IGNORE"; kill 9, $child; wait; die "$error\n" if $error' $traced)"#;
const FAILS_ONCE: &str = r#"mkdir -p build; mkdir "build/${0##*/}" 2>&- || exit 0"#;

#[test]
#[ignore = "needs the observer"]
fn a_test_that_names_its_interrupted_call_runs_again_and_every_report_shows_both() {
    let rows = [
        ("a", STORM.to_owned()),
        ("tidy", format!(": > scratch; {STORM} && rm scratch")),
        ("skips", format!("{STORM} || echo 'skip: cannot write'")),
        ("wrong", format!("{STORM} && echo second; false")),
    ];
    let world = table("timeout = '3m'", &rows);
    let flags = "-j 4 --require-layers observer --json ../../report.json --junit ../x --html ../h";
    let done = world.tripline(&format!("test {flags}"), 100);
    done.says(&["TRY 1 FAIL", "3 passed (3 flaky)", "attempt 1:", "│ Interrupted system call", "│ second"]);
    let report = world.report();
    for (name, status) in [("a", "pass"), ("tidy", "pass"), ("skips", "pass"), ("wrong", "fail")] {
        let test = report.has(name, status);
        assert_eq!((&test["attempts"], list(&test["earlier_attempts"]).len()), (&2.into(), 1));
        mentions(&test["earlier_attempts"][0]["output"], &["Interrupted system call"]);
        mentions(&test["notes"], &["ran again", "ptrace"]);
    }
    let junit = world.read("../x");
    assert_eq!(["<flakyFailure ", "<rerunFailure "].map(|it| junit.matches(it).count()), [3, 1], "{junit}");
    assert!(world.read("../h").contains("attempt 1</p><pre>Interrupted system call"));
}

#[test]
#[ignore = "needs the observer"]
fn no_other_failure_runs_again() {
    let rows = [
        ("a-silent", format!("{FAILS_ONCE}; {STORM} 2>/dev/null; echo 'not ok - lost update'")),
        // The last call of this one is interrupted, and the next test must not be taken for the victim.
        (
            "b-passes",
            format!("{}; true", STORM.replace("$SIG{USR1} = \"IGNORE\"; kill 9, $child; wait;", "")),
        ),
        ("c-only-says-so", format!("{FAILS_ONCE}; echo EINTR; false")),
        ("d-skips", format!("{STORM} 2>/dev/null || echo 'skip: cannot write'")),
    ];
    let report = observe(&table("timeout = '3m'", &rows), "-j 1", 100);
    for name in ["a-silent", "c-only-says-so"] {
        let test = report.has(name, "fail");
        assert!(test["attempts"] == 1 && optional_list(test, "notes").is_empty(), "{test:#}");
    }
    mentions(&report.has("d-skips", "skip")["notes"], &["a signal interrupted", "observe-by"]);
}

#[test]
#[ignore = "needs the observer"]
fn a_leak_of_the_first_attempt_is_not_forgotten_and_the_hint_cures_it() {
    let world = table("", &[("a", format!("sleep 600 & {STORM} && kill $!"))]);
    mentions(&observe(&world, "", 0).has("a", "pass")["notes"], &["sleep 600", "observe-by"]);
    world.registry(&format!("{UNIT}leaks = 'fail'"));
    assert_eq!(observe(&world, "", 120).tripped("a", "leak")["count"], 1);
    world.registry(&format!("{UNIT}leaks = 'fail'\nobserve-by = 'ptrace'"));
    assert_eq!(observe(&world, "", 0).has("a", "pass")["attempts"], 1);
}

#[test]
#[ignore = "needs the observer"]
fn exec_and_diagnose_offer_ptrace_and_keep_the_observer() {
    let world = table("", &[("a", format!("perl -e 'syscall(425, 0, 0)'; {STORM} 2>/dev/null"))]);
    let said = world.run("tripline exec -- tests/a.sh").says(&["--ptrace"]).said();
    assert!(!said.contains("observer = false"), "{said}");
    world.tripline("exec --ptrace -- tests/a.sh", 0);
    world.run("tripline diagnose tests/a.sh").says(&["add `observe-by = \"ptrace\"`"]);
}
