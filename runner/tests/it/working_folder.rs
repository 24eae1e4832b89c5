//! The family key `cwd`.

use crate::support::{UNIT, World};

#[test]
fn scripts_commands_and_their_steps_start_in_the_folder() {
    let registry = format!(
        "{UNIT}cwd = 'tests'\nsetup = 'test -e lib.bash'\nteardown = 'test -e lib.bash'\n\
         [family.apart]\ntests = 'other/*.sh'\ncwd = 'tests'\ncommand = './start {{}}'\n\
         [family.whole]\nkind = 'command'\ncwd = 'tests/'\ncommand = 'start ./a.sh'\n\
         env.set.PATH = '${{PWD}}:${{PATH}}'\nrequires = 'start'"
    );
    let script = r#". ./lib.bash && [ -e "$0" ] && [ -d "${0%/*}" ] && [ -e "$PWD/lib.bash" ]"#;
    let files = [
        ("tests/a.sh", script),
        ("other/b.sh", script),
        ("tests/lib.bash", ""),
        ("tests/start", "bash \"$1\""),
    ];
    let world = World::new(&registry, &files);
    world.tripline("test", 0).says(&["3 passed"]);
    assert_eq!(world.sh("tripline test --list --family apart"), "other/b.sh\n");
    assert!(world.sh("tripline exec --test other/b.sh -- pwd").ends_with("/app/tests\n"));
    world.tripline("explain other/b.sh", 0).says(&["/app/tests", "../other/b.sh"]);
}

#[test]
fn a_folder_that_is_missing_or_outside_is_refused() {
    let world = World::new(UNIT, &[("tests/a.sh", "true")]);
    world.sh("ln -s ../notes link");
    for (keys, why) in [
        ("cwd = 'test'", "does not exist"),
        ("cwd = 'README.md'", "is no folder"),
        ("cwd = '../notes'", "outside the checkout"),
        ("cwd = 'link'", "outside the checkout"),
        ("cwd = '/tmp'", "must be relative"),
        ("cwd = 'tests'\nkind = 'pytest'", "no use for `cwd`"),
    ] {
        world.registry(&format!("{UNIT}{keys}"));
        world.tripline("test", 96).says(&[why]);
    }
}

#[test]
fn before_may_make_the_folder() {
    let other = "[family.other]\nkind = 'command'\ncommand = 'true'";
    let registry = format!("{UNIT}cwd = 'build/run'\nbefore = 'mkdir -p build/run'\n{other}");
    let world = World::new(&registry, &[("tests/a.sh", r#"[[ -e $0 && $PWD = */build/run ]]"#)]);
    world.tripline("test", 0).says(&["2 passed"]);
    world.registry(&format!("{UNIT}cwd = 'build/never'\nbefore = 'true'"));
    world.tripline("test", 96).says(&["build/never, does not exist"]);
}

#[test]
fn another_checkout_has_its_own_folder() {
    let world = World::new(
        &format!("{UNIT}cwd = 'data'"),
        &[("tests/a.sh", "grep -q old state"), ("data/state", "old")],
    );
    world.write("data/state", "new\n");
    world.script("tests/a.sh", "grep -q new state");
    let report = world.test("--against HEAD --allow-no-layer", 0);
    assert_eq!(report.0["tests"][0]["against"], "fixed");
}
