//! The commands around a run.

use super::{BARE, assert_snapshot, transcript};
use crate::released;
use crate::scene::table;
use crate::support::World;

const LANES: &str = "[lane.all]\nfamilies = 'unit'\nshards = 2\nportable = false\n";

/// In this world, `plain COMMAND` runs a command with only the variables that every host has.
fn with_plain(mut world: World) -> World {
    let kept = ["PATH", "HOME", "TMUX_TMPDIR", "TRIPLINE_SANDBOX"].map(|name| format!("{name}=\"${name}\""));
    world.write("../../functions", &format!("plain() {{ env -i {} \"$@\"; }}", kept.join(" ")));
    world.set("BASH_ENV", &format!("{}/functions", world.top.display()));
    world
}

#[test]
fn explain() {
    // `[env]` sets GNUPGHOME, which tests otherwise get only on some hosts.
    let keys = format!(
        "{BARE}requires = ['os:linux', 'no-such-tool >=2']\nsetup = 'touch ~/ready'\nteardown = 'rm ~/ready'\n\
         args = ['two words']\ntimeout = '90s'\nexpect-trip = 'leak'\nenv = {{ pass = 'APP_*', set.LEVEL = 3 }}\n\
         allow = {{ write = '~/.cache/app', sockets = '@app', ports = 5432 }}\n{LANES}\
         [family.whole]\nkind = 'command'\ncommand = 'make test'\nnetwork = 'host'\n{BARE}[env]\nset.GNUPGHOME = '${{HOME}}/g'"
    );
    let world = with_plain(table(&keys, &[("a", "true"), ("b", "true")]));
    let lines = ["plain APP_KEY=1 OTHER=1 tripline explain b.sh", "plain tripline explain whole"];
    assert_snapshot("explain", &transcript(&world, &lines));
}

#[test]
fn diagnose() {
    let rows = [
        ("needs", r#"[ -n "$APP_KEY" ] && [ -n "$APP_URL" ]"#),
        ("skips", r#"[ -z "$APP_KEY" ] || echo 'skip: has a key'"#),
        ("fails", "false"),
        ("flaky", "mkdir -p build; mkdir build/odd || ! rmdir build/odd"),
    ];
    let lines = rows.map(|(name, _)| format!("plain APP_KEY=1 APP_URL=2 OTHER=3 tripline diagnose {name}"));
    let world = with_plain(table(BARE, &rows));
    assert_snapshot("diagnose", &transcript(&world, &lines.each_ref().map(String::as_str)));
}

#[test]
fn prove() {
    let lines = [
        "tripline prove --family unit --seed 1",
        "echo false >tests/a.sh; tripline prove --family unit --seed 1",
        "echo 'exit 77' | tee tests/a.sh >tests/b.sh; tripline prove --family unit --seed 1",
    ];
    assert_snapshot("prove", &transcript(&table(BARE, &[("a", "true"), ("b", "true")]), &lines));
}

#[test]
fn merge() {
    let lines = [
        "tripline merge ../fast-1of2.json ../fast-2of2.json ../slow.json --update-timings",
        "tripline merge ../fast-1of2.json",
        "tripline merge ../slow.json ../slow.json",
        "head -c 99 ../slow.json >../cut.json; tripline merge ../cut.json",
    ];
    assert_snapshot("merge", &transcript(&released::project(), &lines));
}

#[test]
fn init() {
    let world = World::new("", &[]);
    world.unpack(
        "-- Cargo.toml\n[package]\nname = 'app'\nedition = '2021'\n-- src/lib.rs\n\n-- tests/test_a.py\ndef test_a(): pass\n\
         -- tests/a.bats\n\n-- tests/a.test.sh\ntrue\n-- tests/pane.test.sh\ntmux new-session -d\n-- Makefile\ntest:\n",
    );
    let lines = [
        "tripline init",
        "rm families.toml; tripline init && cat families.toml",
        "mkdir ../empty; cd ../empty; tripline init",
    ];
    assert_snapshot("init", &transcript(&world, &lines));
}

#[test]
fn lanes_and_coverage() {
    let world =
        table(&format!("requires = 'os:linux'\n{LANES}"), &[("a", "true"), ("b", "true"), ("c", "true")]);
    let lines = [
        "tripline test --list-lanes --format json",
        "tripline test --list-lanes --format github",
        "tripline test --check-coverage",
        "sed -i '1a discover = \"**/*.sh\"' families.toml; touch stray.sh other.bash",
        "printf '[family.other]\\ntests = [\"*.bash\", \"gone/*\"]\\n' >>families.toml",
        "tripline test --check-coverage",
    ];
    assert_snapshot("lanes_and_coverage", &transcript(&world, &lines));
}

#[test]
fn mistakes() {
    let lines = [
        "tripline test --family unti",
        "tripline test --lane all-1of3",
        "tripline test no-such-test",
        "tripline test --rerun-failed",
        "tripline test --changed --base nowhere",
        "tripline test --fail-on-gate-skip tests/a.sh",
        "tripline test --without-layers seccomp",
        "tripline explain tests",
        "tripline lab --tool tmux teardown default",
        "cd ..; tripline test",
        "echo 'shard = 2' >>families.toml; set -o pipefail; tripline test 2>&1 | sed -n 1p",
    ];
    assert_snapshot("mistakes", &transcript(&table(LANES, &[("a", "true"), ("b", "true")]), &lines));
}
