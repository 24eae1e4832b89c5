//! `exec` and `doctor`.

use crate::scene::NO_LAYERS;
use crate::support::{UNIT, World};

#[test]
fn streams_and_exit_codes_pass_through_without_a_registry() {
    let world = World::new(UNIT, &[]);
    world.sh("git rm -q families.toml");
    let done = world
        .tripline("exec -- sh -c 'mkdir ~/notes && cat && echo oops >&2 && exit 3' --json < README.md", 3);
    assert_eq!(done.says(&["oops"]).stdout, "app\n");
    world.tripline("exec -- sh -c 'kill -TERM $$'", 143);
    world.tripline("exec -- no-such-program", 127).says(&["no-such-program not found"]);
    world.tripline("exec -- sh -c 'echo x > /dev/stdout' > out.log", 0);
    assert_eq!(world.read("out.log"), "x\n");
    assert_eq!(
        world.sh("echo 'echo ${#HOME}' | tripline exec").trim().parse::<usize>().map(|it| it <= 24),
        Ok(true)
    );
}

#[test]
fn a_guard_outranks_the_commands_own_code() {
    let world = World::new(UNIT, &[]);
    world.tripline("exec -- sh -c 'echo x > README.md; exit 3'", 120).says(&["checkout", "README.md"]);
    world.tripline("exec --allow-write README.md -- sh -c 'echo y > README.md'", 0);
}

#[test]
fn a_tests_shell_has_exactly_its_environment_and_directory() {
    let registry =
        format!("[env]\nset.FROM_TOP = 'a'\n{UNIT}env.set.FROM_FAMILY = 'b'\nsetup = 'touch ~/ready'");
    let show = r#"ls ~/ready >/dev/null && env | sed "s|$(dirname "$TRIPLINE")[/0-9a-z]*||" | sort"#;
    let world = World::new(&registry, &[("tests/a.sh", show)]);
    let in_test = world.tripline("test --no-capture", 0).stdout;
    assert!(in_test.contains("FROM_FAMILY=b"));
    assert_eq!(world.sh("cd tests; tripline exec --test a.sh < a.sh"), in_test);
    assert_eq!(world.sh(r#"tripline exec -- sh -c 'echo "$FROM_TOP$FROM_FAMILY"'"#), "a\n");
}

#[test]
fn doctor_names_every_layer_and_fails_on_a_silent_guard() {
    let mut world = World::new(UNIT, &[]);
    world.tripline("doctor", 0).says(&["namespaces", "landlock", "observer", "no layer"]);
    world.set("TRIPLINE_LANDLOCK_ABI", "1");
    world.tripline("doctor", 0).says(&["landlock    missing", "to get it"]);
    world.set("TRIPLINE_BLIND", "leak");
    world.tripline("doctor", 120).says(&["SILENT"]);
}

#[test]
fn a_log_that_the_pipeline_writes_is_no_finding_and_other_files_still_are() {
    let world = World::new(UNIT, &[]);
    let exec = format!("set -o pipefail; tripline exec {NO_LAYERS} -- sh -c");
    world.run(&format!("{exec} 'sleep 0.2; echo x; sleep 0.2' | tee out.log")).exits(0);
    let done = world.run(&format!("{exec} 'sleep 0.2; echo y; : >litter' | tee out.log")).exits(120);
    assert!(done.says(&["litter"]).said().matches("out.log").count() == 0, "{}", done.said());
}

#[test]
fn a_failed_setup_is_not_a_missing_command() {
    let world = World::new(&format!("{UNIT}setup = 'echo w not found; exit 127'"), &[]);
    world.tripline("exec --family unit -- w", 100).says(&["`setup`"]);
}
