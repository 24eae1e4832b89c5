//! TAP checks are cases, and change nothing else that a run says of their test.

use serde_json::Value;

use crate::scene::{list, table};
use crate::support::World;

fn cases(test: &Value) -> Vec<String> {
    let spelled = |case: &Value| format!("{} {}", case["id"], case["status"]).replace('"', "");
    list(&test["cases"]).iter().map(spelled).collect()
}

#[test]
fn a_skipped_check_is_a_case_and_fails_no_run() {
    let world = table("", &[("a", "echo 'ok 1 - opens'; echo 'ok 2 - closes # SKIP no pane'; echo 1..2")]);
    let report = world.test("--fail-on-gate-skip", 0);
    assert_eq!(cases(report.has("a", "pass")), ["tests/a.sh::opens pass", "tests/a.sh::closes skip"]);
}

#[test]
fn a_script_keeps_its_own_entry_its_output_and_its_rerun() {
    let world = table(
        "",
        &[("exits", "echo ok - fine; echo first-words; exit 3"), ("red", "echo not ok - b; echo last-words")],
    );
    let done = world.tripline("test --json ../../report.json", 100);
    done.says(&["rerun: tripline test tests/exits.sh\n", "rerun: tripline test tests/red.sh\n"]);
    world.tripline("merge ../../report.json --junit ../../junit.xml", 100);
    let junit = world.read("../../junit.xml");
    assert_eq!((junit.matches("<testcase ").count(), junit.matches("<failure ").count()), (4, 3), "{junit}");
    assert!(junit.contains("first-words") && junit.contains("last-words"), "{junit}");
    world.tripline("test --rerun-failed", 100).says(&["2 failed"]);
}

#[test]
fn the_name_of_a_check_holds_no_secret() {
    let script = r##"echo "not ok - as $PASSWORD"; echo "# with $PASSWORD"; sleep 60"##;
    let world = table("timeout = '2s'", &[("a", script)]);
    let done = world.tripline("test --json ../../report.json --env PASSWORD=swordfish", 100);
    done.says(&["FAIL tests/a.sh::as $PASSWORD"]);
    assert_eq!(world.report().has("a", "timeout")["cases"][0]["output"], "# with $PASSWORD\n");
    assert!(!(done.said() + &world.read("../../report.json")).contains("swordfish"));
}

#[test]
fn only_the_exit_code_judges_a_command() {
    let mut registry = String::new();
    for (name, line) in [
        ("skips", "echo 'ok - a # SKIP no MY_TOKEN'"),
        ("quotes", "echo 'not ok - a'"),
        ("fails", "echo 'not ok - a'; false"),
    ] {
        registry += &format!("[family.{name}]\nkind = 'command'\ncommand = ['sh', '-c', \"{line}\"]\n");
    }
    let mut world = World::new(&registry, &[]);
    world.set("MY_TOKEN", "withheld");
    let report = world.test("", 100);
    assert_eq!(["skips", "quotes", "fails"].map(|id| report.status(id)), ["pass", "pass", "fail"]);
    assert_eq!(cases(report.test("skips")), ["skips::a skip"]);
    assert_eq!(cases(report.test("fails")), ["fails::a fail"]);
    assert!(report.test("quotes").get("cases").is_none() && list(&report.0["problems"]).is_empty());
}
