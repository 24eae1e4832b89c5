//! Every part of a run sees the same environment for a test.

use crate::scene::{NO_LAYERS, table};
use crate::support::World;

const PUTS_BIN_FIRST: &str = r#"before = 'echo "PATH=$PWD/bin:$PATH" >> "$TRIPLINE_ENV"'"#;

#[test]
fn a_fake_tool_from_before_wins_over_the_shim() {
    let world = table(PUTS_BIN_FIRST, &[("a", "[ \"$(tmux -V)\" = fake ]")]);
    world.script("bin/tmux", "echo fake");
    world.script("../../callers/tmux", "echo real");
    world.sh(&format!("PATH={}/callers:$PATH tripline test {NO_LAYERS}", world.top.display()));
}

#[test]
fn a_gate_finds_and_asks_a_program_on_the_familys_path_from_any_folder() {
    let keys = "requires = ['tool >=2']\nenv.set = { PATH = '${PWD}/bin:${PATH}', RELEASE = '2.1' }";
    let world = table(keys, &[("a", "tool")]);
    world.script("bin/tool", "echo \"tool $RELEASE\"");
    world.sh("cd tests; tripline test --fail-on-gate-skip");
}

#[test]
fn the_env_flag_meets_a_gate_and_the_registry_itself_does_not() {
    let world = table("requires = ['env:MODE=live']\nenv.set.MODE = 'live'", &[("a", "[ $MODE = live ]")]);
    world.tripline("test --fail-on-gate-skip", 100);
    world.test("--env MODE=live", 0).has("a", "pass");
}

#[test]
fn a_value_of_the_registry_can_name_one_from_a_flag_or_from_before() {
    let keys = "before = 'echo FIRST=1 >> \"$TRIPLINE_ENV\"'\nenv.set.BOTH = '${FIRST}${SECOND}'";
    table(keys, &[("a", "[ $BOTH = 12 ]")]).test("--env SECOND=2", 0).has("a", "pass");
}

#[test]
#[cfg(target_os = "linux")]
fn a_cargo_test_keeps_the_library_path_from_before() {
    let before = r#"before = 'echo "LD_LIBRARY_PATH=/opt/mine" >> "$TRIPLINE_ENV"'"#;
    let world = World::new(&format!("[family.rust]\nkind = 'cargo'\n{before}"), &[]);
    world.write("Cargo.toml", "[package]\nname = 'one'\nedition = '2021'\n[lib]\ndoctest = false\n");
    let check = r#"assert!(std::env::var("LD_LIBRARY_PATH").unwrap().ends_with(":/opt/mine"))"#;
    world.write("src/lib.rs", &format!("#[test] fn sees() {{ {check} }}"));
    assert_eq!(world.test("", 0).status("one sees"), "pass");
}

#[test]
fn a_stub_on_the_familys_path_does_not_hide_the_program_that_meets_a_gate() {
    let world = table("requires = ['tool >=2']\nenv.set.PATH = '${PWD}/bin:${PATH}'", &[("a", "false")]);
    world.script("bin/tool", "echo stub");
    world.script("../../callers/tool", "echo tool 2.1");
    world.sh(&format!("PATH={}/callers:$PATH tripline test; [ $? = 100 ]", world.top.display()));
}

#[test]
fn a_compiled_tool_that_before_puts_in_the_project_keeps_its_shim() {
    let world = table(PUTS_BIN_FIRST, &[("a", "[ \"$(command -v tmux)\" != \"$PWD/bin/tmux\" ]")]);
    world.sh(&format!("mkdir bin; cp /bin/sh bin/tmux; tripline test {NO_LAYERS}"));
}

#[test]
fn a_filter_finds_the_tests_of_a_runner_that_only_before_provides() {
    let registry = format!(
        "[family.unit]\nkind = 'bats'\ntests = ['t/*.bats']\ncommand = ['own-bats']\nper = 'file'\n{PUTS_BIN_FIRST}\n\
         [family.other]\nkind = 'command'\ncommand = ['true']"
    );
    let world = World::new(&registry, &[]);
    world.write("t/wanted.bats", "@test one { true; }\n");
    world.script("bin/own-bats", "echo 1..1; echo not ok 1 one; exit 1");
    world.test("wanted", 100);
}
