//! A registry with every key, one that `init` wrote, and a timings file.

use super::{RELEASE_0_1_0 as RELEASE, assert_keeps, project};

#[test]
fn the_same_commands_get_the_same_answers() {
    let world = project();
    RELEASE.assert_same_answers(&world);
    let lanes = serde_json::from_str(&world.sh("tripline test --list-lanes --format json")).unwrap();
    assert_keeps(&lanes, &RELEASE.json("lanes.json"), "lanes");
}

#[test]
fn explain_shows_the_same_values() {
    let world = project();
    let explain = |arguments: &str| world.tripline(&format!("explain {arguments}"), 0);
    explain("tests/unit-long.sh").says(&[
        "fast-2of2",
        "beside other tests",
        "timeout 1h 30m",
        "~/.cache/app",
        "out/*.log",
        "~/app.sock",
        "@app",
        "port 5432",
    ]);
    explain("tests/words.sh").says(&[
        "alone",
        "timeout none",
        "echo set up > ~/state",
        "bash -e tests/words.sh before 'two words' last",
        "rm ~/state",
        "any port",
    ]);
    explain("tests/bare-hangs.sh").says(&["timeout 2s", "bash -u tests/bare-hangs.sh"]);
    explain("control").says(&["timeout 10m", "bash control/daemon", "leak, env"]);
    explain("tests/pane.sh").says(&[
        "no-such-tool >=3.2, <4",
        "env:MODE=live",
        "os:linux|macos",
        "layer:observer",
        "herdr: a stand-in",
        "tmux: a stand-in",
        "in a pane",
    ]);
    explain("--registry init.toml tests/words.sh").says(&["shell", "timeout 10m"]);
}

#[test]
fn cargo_families_run_and_ignore_the_same_tests() {
    let report = project().test("--family rust --family rust-all", 0);
    assert_eq!(["app ignored", "other kept_but_ignored"].map(|id| report.status(id)), ["pass", "skip"]);
}
