//! `tripline enter -- COMMAND`.

use crate::support::World;

const TWO_FAMILIES: &str = "\
[family.a]
tests = ['tests/a.sh']
env = { set = { OF_A = 'a', BOTH = 'a' }, pass = ['TOKEN'] }
allow.write = ['~/notes/**']
[family.b]
tests = ['tests/b.sh']
env.set = { OF_B = 'b', BOTH = 'b' }
";
const SHOWS: &str = "echo \"${OF_A-} ${OF_B-} ${BOTH-} ${TOKEN-}\"";

fn two_families() -> World {
    let mut world =
        World::new(TWO_FAMILIES, &[("tests/a.sh", SHOWS), ("tests/b.sh", SHOWS), ("tools/other.sh", SHOWS)]);
    world.set("TOKEN", "secret");
    world
}

#[test]
fn a_command_gets_the_settings_of_its_tests_family() {
    let world = two_families();
    assert_eq!(world.sh("tripline enter -- bash tests/a.sh"), "a  a secret\n");
    assert_eq!(world.sh("cd tests; tripline enter -- ./b.sh"), " b b \n");
    assert_eq!(world.sh("cd /; tripline enter -- bash ~/app/tests/b.sh"), " b b \n");
    assert_eq!(world.sh("tripline enter --family a -- bash tests/b.sh"), "a  a secret\n");
    let stray = world.tripline("enter -- bash tools/other.sh", 0);
    assert_eq!(stray.says(&["no family takes these tests"]).stdout, "   \n");
}

#[test]
fn tests_of_several_families_get_only_the_permissions_that_all_have() {
    let done = two_families().tripline("enter -- bash tests/a.sh tests/b.sh", 0);
    assert_eq!(done.says(&["share this sandbox", "allow", "env.pass", "env.set"]).stdout, "a b  \n");
}

#[test]
fn the_command_keeps_its_streams_and_exit_code_unless_a_guard_trips() {
    let body = "read -r line; echo \"$line\"; echo warned >&2; [ -z \"$2\" ] || echo x > REAL_HOME/notes/todo; exit $1";
    let world = World::new("[family.a]\ntests = ['tests/a.sh']\n", &[("tests/a.sh", body)]);
    let done = world.run("echo typed | tripline enter -- tests/a.sh 7").exits(7);
    assert_eq!(done.says(&["warned"]).stdout, "typed\n");
    world.tripline("enter -- tests/a.sh 0 escape", 120).says(&["notes/todo"]);
}

#[test]
fn a_named_report_reaches_the_caller_but_a_tracked_file_is_not_opened() {
    let world =
        World::new("[family.a]\ntests = ['tests/a.sh']\n", &[("tests/a.sh", "echo $2 > \"${1#*=}\"")]);
    for (typed, path, text) in [
        ("out.xml", "out.xml", "first"),
        ("out.xml", "out.xml", "second"),
        ("~/out.xml", "../out.xml", "home"),
    ] {
        world.tripline(&format!("enter -- bash tests/a.sh '--junitxml={typed}' {text}"), 0);
        assert_eq!(world.read(path).trim(), text);
    }
    world.tripline("enter -- bash tests/a.sh --junitxml=README.md", 120);
}

#[test]
fn a_family_whose_gate_is_unmet_does_not_run() {
    let registry = "[family.a]\ntests = ['tests/a.sh']\nrequires = ['no-such-program']\n";
    let done = World::new(registry, &[("tests/a.sh", "echo ran")]).tripline("enter -- tests/a.sh", 96);
    assert_eq!(done.says(&["no-such-program"]).stdout, "");
}

#[test]
fn a_variable_that_the_test_reads_and_does_not_get_is_named() {
    let world =
        World::new("[family.a]\ntests = ['tests/a.sh']\n", &[("tests/a.sh", "echo \"<$LIVE_TESTS>\"")]);
    let done = world.run("LIVE_TESTS=1 tripline enter -- tests/a.sh").exits(0);
    assert_eq!(done.says(&["LIVE_TESTS", "env.pass"]).stdout, "<>\n");
}
