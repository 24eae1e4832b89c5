//! `[[override]]`: settings for single tests, and quarantine.

use serde_json::json;

use crate::against::change;
use crate::hook::{BREAK, hooked};
use crate::scene::{NO_LAYERS, list, mentions, table};

pub const KNOWN: &str = "[[override]]\nmatch = 'known'\nquarantine = 'since 2.0'\n";
const SECOND_TIME: &str = "mkdir -p build; ! mkdir build/$(basename $0)";

#[test]
fn retries_and_timeouts_reach_only_their_tests_and_yield_to_flags() {
    let keys = "[[override]]\nmatch = 'flaky or hangs'\nretries = 1\ntimeout = '1h'\n\
                [[override]]\nmatch = 'HANGS'\nretries = 0\ntimeout = '100ms'";
    let world = table(keys, &[("flaky", SECOND_TIME), ("other", SECOND_TIME), ("hangs", "sleep 600")]);
    let report = world.test("", 100);
    assert_eq!(report.has("flaky", "pass")["attempts"], 2);
    report.has("other", "fail");
    mentions(&report.has("hangs", "timeout")["reason"], &["100ms"]);

    world.sh("rm -r build");
    let report = world.test("--retries 0 --per-script-timeout-secs 1 -k 'not other'", 100);
    report.has("flaky", "fail");
    mentions(&report.has("hangs", "timeout")["reason"], &["1s"]);
}

#[test]
fn variables_reach_only_their_tests_under_every_command_and_stay_out_of_reports() {
    let keys = "env.pass = ['SHARED']\n[[override]]\nmatch = 'not plain'\n\
                env = { pass = ['API_KEY', '!SHARED'], set.MODE = 'own' }";
    let shows = "echo \"<$API_KEY|$SHARED|$MODE>\"; exit 1";
    let mut world = table(keys, &[("plain", shows), ("special", shows)]);
    world.set("API_KEY", "very-secret-value");
    world.set("SHARED", "1");
    let report = world.test("-j1", 100);
    mentions(&report.has("plain", "fail")["output"], &["<|1|>"]);
    mentions(&report.has("special", "fail")["output"], &["<$API_KEY||own>"]);
    assert!(!report.0.to_string().contains("very-secret-value"));

    let report = world.test("--env SHARED --env MODE=flag", 100);
    mentions(&report.has("special", "fail")["output"], &["|1|flag>"]);
    assert_eq!(world.sh("tripline exec --test tests/special.sh sh -c 'echo $MODE'"), "own\n");
    assert_eq!(world.sh("tripline exec --family unit sh -c 'echo $MODE'"), "\n");
    world.tripline("enter -- bash tests/special.sh", 1).says(&["||own>"]);
    world.tripline("enter -- bash tests/plain.sh", 1).says(&["<|1|>"]);
    world.tripline("explain tests/special.sh", 0).says(&["families.toml:7: not plain", "MODE"]);
}

#[test]
fn an_override_can_accept_a_skip_for_want_of_a_variable() {
    let skips = "echo skip: no API_KEY; exit 77";
    let keys = "[[override]]\nmatch = 'meant'\nenv.pass = '!API_KEY'";
    let mut world = table(keys, &[("meant", skips), ("other", skips), ("fine", "true")]);
    world.set("API_KEY", "x");
    world.test("-k 'not other'", 0);
    mentions(&world.test("", 100).0["problems"], &["\"tests/other.sh skipped for want of API_KEY"]);
}

#[test]
fn an_exception_withholds_what_the_top_level_passes_or_tripline_keeps() {
    let keys = "env.pass = ['!API_KEY', '!HTTPS_PROXY']\n[env]\npass = ['API_KEY']";
    let mut world = table(keys, &[("a", "[ -z \"$API_KEY$HTTPS_PROXY\" ]")]);
    world.set("API_KEY", "x");
    world.set("HTTPS_PROXY", "http://proxy.invalid:3128");
    world.test("", 0);
    world.test("--env API_KEY", 100);
}

#[test]
fn an_allowance_covers_no_neighbour_with_or_without_layers() {
    let keys = "[[override]]\nmatch = 'may'\nallow.write = ['README.md']";
    let world = table(keys, &[("may", "echo >> README.md"), ("quiet", "true")]);
    for layers in ["", NO_LAYERS] {
        world.script("tests/quiet.sh", "true");
        let report = world.test(layers, 0);
        assert_eq!(list(&report.0["families"]).len(), 1);
        assert_eq!(report.0["families"][0]["allow"]["write"], json!(["README.md"]));
        let report = world.test(&format!("tests/quiet.sh {layers}"), 0);
        assert!(!report.0["families"].to_string().contains("README.md"));
        world.script("tests/quiet.sh", "echo >> README.md");
        world.test(layers, 120);
    }
}

#[test]
fn tests_with_the_lock_of_an_override_never_overlap() {
    let alone = "mkdir -p build; mkdir build/in && sleep 0.1 && rmdir build/in";
    let rows = [("db-a", alone), ("db-b", alone), ("db-c", alone), ("free", "true")];
    table("[[override]]\nmatch = 'db-'\nlock = 'db'", &rows).test("-j4", 0);
}

#[test]
fn an_override_that_matches_nothing_fails_only_a_whole_run() {
    let keys = "[lane.ci]\nfamilies = 'unit'\n[[override]]\nmatch = 'gone'\nretries = 1";
    let world = table(keys, &[("a", "true")]);
    for whole in ["test", "test --check-coverage"] {
        world
            .tripline(whole, 96)
            .says(&["families.toml:8: the override `gone` matches no test", "TAP checks"]);
    }
    for narrowed in ["-k a", "tests/a.sh", "--family unit", "--lane ci", "--list"] {
        world.tripline(&format!("test {narrowed}"), 0);
    }
}

#[test]
fn an_override_may_be_meant_for_a_family_that_cannot_be_listed_here() {
    let gated =
        "[family.py]\nkind = 'pytest'\ntests = 'py/*.py'\ncommand = 'no-such'\nrequires = 'no-such'\n";
    let world = table(&format!("{gated}[[override]]\nmatch = 'test_x'\nretries = 1"), &[("a", "true")]);
    world.write("py/test_a.py", "def test_x(): pass\n");
    world.tripline("test", 0).says(&["`test_x` matches no test here", "family `py`"]);
    world.tripline("test --check-coverage", 0).says(&["`test_x` matches no test here"]);
}

#[test]
fn an_override_that_cannot_take_effect_on_its_family_is_refused() {
    for (keys, said) in [
        ("network = 'private'\n[[override]]\nmatch = 'a'\nallow.ports = 80", "private network"),
        ("env.set.A = '${B}'\n[[override]]\nmatch = 'a'\nenv.set.B = '${A}'", "in a circle"),
    ] {
        table(keys, &[("a", "true")]).tripline("test", 96).says(&["families.toml:7: ", "tests/a.sh", said]);
    }
}

#[test]
fn a_quarantined_test_keeps_its_status_and_stops_nothing() {
    let keys = format!("{KNOWN}[[override]]\nmatch = 'known-hangs'\ntimeout = '100ms'");
    let rows =
        [("known-fails", "false"), ("known-hangs", "sleep 600"), ("known-passes", "true"), ("z", "true")];
    let world = table(&keys, &rows);
    let report = world.test("--fail-fast -j1", 0);
    for (name, status) in [("known-fails", "fail"), ("known-hangs", "timeout"), ("known-passes", "pass")] {
        assert_eq!(report.has(name, status)["quarantine"], "since 2.0");
    }
    assert!(report.has("z", "pass").get("quarantine").is_none());
    world.tripline("exec --test tests/known-fails.sh false", 1);

    world.script("tests/a.sh", "false");
    assert_eq!(
        world.test("--fail-fast -j1", 100).has("known-passes", "cancelled")["quarantine"],
        "since 2.0"
    );
}

#[test]
fn a_quarantine_excuses_no_trip_and_no_check_that_it_leaves_out() {
    table(KNOWN, &[("known", "echo >> README.md; false")]).test("", 120);

    let keys = "[[override]]\nmatch = 'a.sh and not vital'\nquarantine = 'since 2.0'";
    let world = table(keys, &[("a", "echo ok - vital; echo not ok - minor")]);
    world.test("", 0);
    world.script("tests/a.sh", "echo not ok - vital; echo not ok - minor");
    mentions(&world.test("", 100).has("a", "fail")["notes"], &["quarantine does not cover"]);
}

#[test]
fn against_does_not_call_a_quarantined_failure_broken() {
    let world =
        change(KNOWN, &[("tests/known.sh", "true"), ("tests/b.sh", "true")], &[("tests/known.sh", "false")]);
    let report = world.against("", 0);
    assert!(report.has("known", "fail").get("against").is_none());
    world
        .tripline("test --against HEAD --allow-no-layer", 0)
        .says(&["1 failed in quarantine and was not compared"]);
}

#[test]
fn the_hook_lets_a_quarantined_failure_through_and_says_if_that_was_all() {
    let repo = hooked();
    let quarantine = |tests| {
        format!("printf '[[override]]\\nmatch = \"{tests}\"\\nquarantine = \"x\"\\n' >> families.toml")
    };
    let said = repo.sh(&format!("{BREAK}; {}; commit; git push 2>&1", quarantine("unit-a")));
    assert!(!said.contains("nothing was tested"), "{said}");
    let break_all = "for id in $(tripline test --list); do echo false > $id; done";
    repo.says(&format!("{break_all}; {}; commit; git push", quarantine(".sh")), 0, &["nothing was tested"]);
}
