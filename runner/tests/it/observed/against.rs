//! `test --against`, where it needs the observer.

use crate::against::{ADDS, BUGGY, MENDED, change};
use crate::scene::mentions;

#[test]
#[ignore = "needs the observer"]
fn a_blocked_escape_is_evidence_on_the_base_and_a_failure_in_the_work_tree() {
    let escapes = "rm REAL_HOME/notes/todo; true";
    let world = change("", &[("lib.sh", escapes)], &[("lib.sh", ""), ("tests/a.sh", "./lib.sh")]);
    mentions(
        world.test("--against main", 0).test("tests/a.sh"),
        &["\"fixed\"", "~/notes/todo in your real home; blocked"],
    );
    assert!(world.has("../notes/todo"));

    let world = change("", &[("tests/a.sh", escapes)], &[]);
    assert_eq!(world.test("--against main", 120).compared(), "a.sh=broken");
}

#[test]
#[ignore = "needs the observer"]
fn a_base_that_reads_the_work_trees_code_proves_nothing() {
    let by_full_path = ADDS.replace("./lib.sh", "REAL_HOME/app/lib.sh");
    let base = [("lib.sh", MENDED), ("tests/a.sh", &by_full_path), ("tests/b.sh", "false")];
    let world = change("", &base, &[("lib.sh", BUGGY)]);
    // An ignored file that no test looks for leaves no doubt.
    world.write("build/local", "");
    let report = world.test("--against main", 100);
    assert_eq!(report.compared(), "a.sh=broken b.sh=failed-before");
    mentions(&report.test("tests/a.sh")["against_reason"], &["the work tree's own lib.sh"]);
}

#[test]
#[ignore = "needs the observer"]
fn a_family_without_a_layer_does_not_run_on_the_base_unasked() {
    let bare = "[family.bare]\ntests = ['spec/*.sh']\nlayers = { namespaces = false, landlock = false, observer = false }";
    let world =
        change(bare, &[("lib.sh", BUGGY), ("tests/a.sh", "")], &[("lib.sh", MENDED), ("spec/a.sh", ADDS)]);
    mentions(world.test("--against main", 0).test("spec/a.sh"), &["unknown", "--allow-no-layer"]);
    assert_eq!(world.against("", 0).compared(), "spec/a.sh=fixed");
}

#[test]
#[ignore = "needs the observer"]
fn a_file_that_is_found_by_a_glob_or_lies_next_door_is_missed_too() {
    let needs = |condition: &str| format!("{condition} && {{ {ADDS}; }}");
    let (glob, next_door) = (needs("[ $(echo *.local) != '*.local' ]"), needs("[ -e ../notes/todo ]"));
    let base = [
        ("lib.sh", MENDED),
        ("tests/glob.sh", &glob),
        ("tests/next-door.sh", &next_door),
        ("tests/old.sh", "echo * >/dev/null; false"),
    ];
    let world = change("", &base, &[("lib.sh", BUGGY)]);
    world.sh("touch a.local; echo '*.local' >>.git/info/exclude");
    assert_eq!(
        world.test("--against main", 100).compared(),
        "glob.sh=broken next-door.sh=broken old.sh=failed-before"
    );
}
