//! Tests that need the observer. They are ignored, so that only a family with that gate runs them.

mod against;
mod attempts;
mod cache;
mod cache_edits;
mod cache_misses;
mod cargo_in_tests;
mod causes;
mod claims;
mod declared;
mod enter;
mod files;
mod hook;
mod innocent;
mod killed_run;
mod other_trees;
#[cfg(target_os = "linux")]
mod output;
mod overrides;
mod servers;
mod set_up;
mod shared_causes;
mod users_files;
mod watch;

use crate::scene::{HOLD, NO_LAYERS, list, mentions, optional_list, table, waiting};
use crate::support::{Report, UNIT, World};

/// Each mechanism with every layer that the host has, and alone, so that no other layer covers for it.
const WAYS: [(&str, &str); 3] = [
    ("", ""),
    ("", "--without-layers namespaces,landlock"),
    ("observe-by = 'ptrace'\n", "--without-layers namespaces,landlock"),
];

/// To `--cached`, a file that changed just before a test began counts as changed under it.
pub fn settle() {
    std::thread::sleep(std::time::Duration::from_millis(30));
}

#[track_caller]
fn observe(world: &World, arguments: &str, code: i32) -> Report {
    let report = world.test(&format!("--require-layers observer {arguments}"), code);
    let fell_back = list(&report.0["notes"]).iter().any(|note| note.to_string().contains("not by ptrace"));
    assert!(!fell_back, "{:#}", report.0);
    report
}

/// Runs each test again, in a family with the registry line that its first finding gave.
#[track_caller]
fn follow_advice(world: &World, report: &Report, keys: &str) {
    let tripped = report.tests().iter().filter(|test| test["status"] == "tripped");
    let families = tripped.enumerate().map(|(number, test)| {
        let line = test["findings"][0]["help"].as_str().unwrap().rsplit('`').nth(1).unwrap();
        format!("[family.f{number}]\ntests = [{}]\n{keys}{line}\n", test["id"])
    });
    world.registry(&families.collect::<String>());
    world.test("", 0);
}

#[test]
#[ignore = "needs the observer"]
fn a_blinded_observer_fails_the_run() {
    let mut world = table("", &[("a", "true")]);
    for (blinded, guard) in [("observer", "home"), ("signal", "signal"), ("network", "network")] {
        world.set("TRIPLINE_BLIND", blinded);
        assert_eq!(observe(&world, "", 120).guard(guard)["control"], "silent");
    }
}

#[test]
#[ignore = "needs the observer"]
fn repeats_are_folded_and_neither_neighbours_nor_retries_matter() {
    let once = "mkdir -p build; mkdir build/once || exit 0; for _ in 1 2 3; do : >>REAL_HOME/x; done; false";
    let mut world = table(
        "env.pass = ['TOKEN']",
        &[("once", once), ("near", "sleep 0.3"), ("named", "exec 2>&-; : >$TOKEN; : >../$TOKEN")],
    );
    world.set("TOKEN", "s3cret");
    let report = observe(&world, "-j 3 --retries 2", 120);
    mentions(
        report.tripped("once", "home"),
        &["\"count\":3", "`bash tests/once.sh` tried to write to ~/x", "blocked"],
    );
    report.has("near", "pass");
    assert_eq!(list(&report.has("named", "tripped")["findings"]).len(), 2);
    assert!(list(&report.0["findings"]).is_empty() && !report.0.to_string().contains("s3cret"));
}

#[test]
#[ignore = "needs the observer"]
fn an_expected_trip_is_blocked_too() {
    let world = table("expect-trip = ['home']", &[("met", "rm REAL_HOME/notes/todo"), ("unmet", "true")]);
    let report = observe(&world, "", 120);
    report.has("met", "pass");
    report.tripped("unmet", "home");
    assert!(world.has("../notes/todo"));
}

#[test]
#[ignore = "needs the observer"]
fn what_others_change_meanwhile_is_a_note() {
    for (layers, code, key) in [("--require-layers observer", 0, "notes"), (NO_LAYERS, 120, "findings")] {
        let world = table("", &[("a", waiting())]);
        let mut run = world.start(layers);
        ["../.zshrc", "README.md", "build/go"].iter().for_each(|path| world.write(path, "edited"));
        assert_eq!(run.code(), Some(code));
        mentions(&world.report().0[key], &["~/.zshrc", "README.md"]);
    }
}

#[test]
#[ignore = "needs the observer"]
fn a_change_where_tests_may_write_is_not_cleared() {
    let mut world = table("", &[("a", "echo x >REAL_HOME/../claude/settings.json")]);
    world.write("../../claude/other", "");
    world.set("CLAUDE_CONFIG_DIR", &format!("{}/claude", world.top.display()));
    mentions(&observe(&world, "", 120).0["findings"], &["settings.json"]);
}

#[test]
#[ignore = "needs the observer"]
fn a_core_dump_is_not_cleared() {
    let world = table("", &[("a", waiting())]);
    let mut run = world.start("--require-layers observer");
    ["core.12", "core.rs", "build/go"].iter().for_each(|path| world.write(path, ""));
    assert_eq!(run.code(), Some(120));
    mentions(&world.report().0["findings"], &["core.12"]);
    mentions(&world.report().0["notes"], &["core.rs"]);
}

#[test]
#[ignore = "needs the observer"]
fn a_traced_test_starts_clean_and_is_supervised_like_any_other() {
    let clean =
        "! grep -E '^Sig(Ign|Blk):.*[1-9a-f]' /proc/self/status && [ $(ls /proc/self/fd | wc -l) = 4 ]";
    let busy = format!("{HOLD}; cd; for _ in 1 2 3 4; do while :; do : >x; done & done; wait");
    let world = table("observe-by = 'ptrace'\ntimeout = '4s'", &[("clean", clean), ("busy", &busy)]);
    let report = observe(&world, "-j 1", 100);
    report.has("clean", "pass");
    report.has("busy", "timeout");
    world.is_left_clean();
}

#[test]
#[ignore = "needs the observer"]
fn what_is_allowed_shows_in_the_report() {
    let world = table(
        "allow.write = ['~/.cache/app']",
        &[("a", "mkdir -p REAL_HOME/.cache/app/x && echo x >README.md")],
    );
    observe(&world, "", 120).tripped("a", "checkout");
    mentions(&observe(&world, "--allow-write '*.md'", 0).0["families"], &["~/.cache/app", "*.md"]);
}

#[test]
#[ignore = "needs the observer"]
fn a_side_effect_points_at_the_line_that_ends_it() {
    // Fails as sudo does. It compares with the caller's state, as a container may be restricted already.
    let restrictions = "grep -E '^(NoNewPrivs|Seccomp)' /proc/self/status";
    let sudo = format!("{restrictions} | cmp -s - REAL_HOME/outside || ! echo sudo: no new privileges");
    let world = table("", &[("a", sudo)]);
    world.sh(&format!("{restrictions} >~/outside"));
    let report = observe(&world, "", 100);
    let hint = optional_list(report.has("a", "fail"), "notes")[0].as_str().unwrap();
    world.registry(&format!("{UNIT}{}", hint.split('`').nth(1).unwrap()));
    let report = world.test("", 0);
    assert!(
        optional_list(report.has("a", "pass"), "notes").is_empty() && list(&report.0["layers"]).is_empty()
    );
}
