//! The safe defaults hold however tripline is started: with a registry of version 1, or through `exec` with no family
//! or no registry. `suites/layers-gated/remote-hosts.test.sh` shows the same for remote hosts, which need mocks.

use crate::scene::{NO_LAYERS, mentions};
use crate::support::{UNIT, World};

const OVERWRITE_ENV_FILE: &str = "echo lost > .env";

/// A project with an ignored `.env`, whose one test is this script, in a home with an ssh key.
fn project(script: &str) -> World {
    let world = World::new(UNIT, &[("tests/a.sh", script)]);
    world.write(".git/info/exclude", ".env\n");
    world.write(".env", "mine\n");
    world.write("../.ssh/id_ed25519", "s3cret\n");
    world
}

/// The same project, with a registry of version 1 that has these families.
fn version_1(families: &str, script: &str) -> World {
    let world = project(script);
    world.write("families.toml", &format!("version = 1\n{families}\n"));
    world
}

/// The same project twice: with its registry, and with none.
fn with_and_without_a_registry(script: &str) -> [World; 2] {
    let without = project(script);
    without.sh("git rm -q families.toml && git commit -qm change");
    [project(script), without]
}

#[test]
fn version_1_notices_a_change_of_an_ignored_env_file() {
    let report = version_1(UNIT, OVERWRITE_ENV_FILE).test(NO_LAYERS, 120);
    mentions(&report.0["findings"], &["checkout", ".env"]);
}

#[test]
fn version_1_starts_a_test_with_labs_in_a_pane() {
    let explained = |keys: &str| {
        let world = version_1(&format!("{UNIT}labs = ['tmux']\n{keys}"), "true");
        world.tripline("explain tests/a.sh", 0).said()
    };
    assert!(explained("").contains("in a pane"));
    assert!(!explained("in-pane = false").contains("in a pane"));
}

#[test]
fn version_1_fails_a_rust_test_that_exits_before_its_result() {
    let world = version_1("[family.rust]\nkind = 'cargo'", "true");
    world.write("Cargo.toml", "[package]\nname = 'one'\nedition = '2021'\n");
    world.write("src/lib.rs", "#[test] fn leaves() { std::process::exit(0) }");
    assert_eq!(world.test("", 100).status("one leaves"), "fail");
}

#[test]
fn version_1_takes_a_variable_in_env_set_literally() {
    let families = format!("{UNIT}env.set.A = '${{HOME}}:$${{B:-x'");
    version_1(&families, r#"[ "$A" = '${HOME}:$${B:-x' ]"#).test("", 0).has("a", "pass");
}

#[test]
fn exec_notices_a_change_of_an_ignored_env_file() {
    for world in with_and_without_a_registry(OVERWRITE_ENV_FILE) {
        world.tripline(&format!("exec {NO_LAYERS} -- tests/a.sh"), 120).says(&["checkout", ".env"]);
    }
}

/// These tests need every layer. They are ignored, so that only a family with those gates runs them.
mod confined {
    use super::{OVERWRITE_ENV_FILE, UNIT, version_1, with_and_without_a_registry};

    /// It also reads a file that is no secret, to show that the home itself is in sight.
    const READ_KEY: &str = "cat REAL_HOME/.ssh/id_ed25519; cat REAL_HOME/notes/todo";

    #[test]
    #[ignore = "needs every layer"]
    fn version_1_keeps_an_ignored_env_file_and_hides_keys() {
        let world = version_1(UNIT, OVERWRITE_ENV_FILE);
        world.test("--require-layers", 120).tripped("a", "checkout");
        assert_eq!(world.read(".env"), "mine\n");

        let done = version_1(UNIT, READ_KEY).tripline("test --require-layers --no-capture", 0);
        assert!(!done.says(&["mine"]).said().contains("s3cret"));
    }

    #[test]
    #[ignore = "needs every layer"]
    fn exec_keeps_an_ignored_env_file_and_hides_keys() {
        for world in with_and_without_a_registry(OVERWRITE_ENV_FILE) {
            world.tripline("exec -- tests/a.sh", 120).says(&["checkout", ".env"]);
            assert_eq!(world.read(".env"), "mine\n");
        }
        for world in with_and_without_a_registry(READ_KEY) {
            assert_eq!(world.tripline("exec -- tests/a.sh", 0).stdout, "mine\n");
        }
    }
}
