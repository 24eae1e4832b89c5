//! `--watch`.

use rustix::process::Signal;

use super::settle;
use crate::scene::{Background, table};
use crate::support::{UNIT, wait_for};

#[test]
#[ignore = "needs the observer"]
fn each_save_gives_one_run_of_what_it_affects() {
    let rows = [("readme", "grep -q app README.md"), ("outside", "[ ! -e REAL_HOME/new/flag ]")];
    let world = table("", &rows);
    settle();
    // Neither its log nor its report, both in the project, may count as a change.
    let line = "exec tripline test --watch --json out.json 2>log";
    let mut watch = Background(world.command(line).spawn().unwrap());
    let registry = format!("printf '%s' \"version = 2\n{UNIT}\" >families.toml");
    let saves = [
        ("", "2 passed"),
        ("echo other >.README.md.swp; echo app 2 >~/saved; mv ~/saved README.md", "1 passed, 1 cached"),
        ("echo other >~/saved; mv ~/saved README.md", "1 failed, 1 cached"),
        ("git checkout -q README.md", "no test ran, 2 cached"),
        ("echo true >~/saved; mv ~/saved tests/new.sh", "1 passed, 2 cached"),
        ("echo '[' >>families.toml", "error: "),
        (&registry, "no test ran, 3 cached"),
        ("mkdir ~/new; touch ~/new/flag", "1 failed, 2 cached"),
    ];
    let rounds = || if world.has("log") { world.read("log") } else { String::new() };
    for (round, (save, summary)) in saves.into_iter().enumerate() {
        world.sh(save);
        wait_for(summary, || rounds().matches("Watching").count() > round);
        let log = rounds();
        assert!(
            log.split("Watching").nth(round).unwrap().contains(summary),
            "no {summary:?} in round {round}:\n{log}"
        );
    }
    watch.signal(Signal::TERM);
    assert_eq!((watch.code(), world.run_folders()), (Some(143), 0));
    assert_eq!(rounds().matches("Summary").count(), saves.len() - 1);
}

#[test]
#[ignore = "needs the observer"]
fn artifacts_start_no_run_and_a_cached_test_leaves_none() {
    let save = r#"ls > "$TRIPLINE_ARTIFACTS/log""#;
    let world = table("", &[("a", save), ("b", &format!("{save}; cat README.md"))]);
    settle();
    let line = "exec tripline test --watch --artifacts kept 2>~/log";
    let _watch = Background(world.command(line).spawn().unwrap());
    let has_waited =
        |rounds| world.has("../log") && world.read("../log").matches("Watching").count() >= rounds;
    wait_for("the first run", || has_waited(1));
    world.write("README.md", "other");
    wait_for("the second run", || has_waited(2));
    let log = world.read("../log");
    assert_eq!(log.matches("Changed").count(), 1, "{log}");
    assert!(log.contains("Changed README.md") && log.contains("run-2; 1 cached test did not run"), "{log}");
    assert_eq!(world.sh("find kept -name log | cut -d/ -f2 | sort"), "run-1\nrun-1\nrun-2\n");
}

#[test]
#[ignore = "needs the observer"]
fn a_save_during_a_run_is_not_lost() {
    let script = "grep -q app README.md || exit; mkdir -p build; : >build/ready; until [ -e build/go ]; do sleep 0.02; done";
    let world = table("", &[("a", script)]);
    let mut watch = world.start("--watch");
    world.write("README.md", "other\n");
    world.write("build/go", "");
    wait_for("the second run", || world.run("grep -q '\"status\": \"fail\"' ../../report.json").code == 0);
    watch.signal(Signal::INT);
    assert_eq!(watch.code(), Some(130));
}

#[test]
#[ignore = "needs the observer"]
fn a_change_during_a_run_or_its_after_starts_another() {
    for (script, keys, change) in [
        ("cat build/data", "", "rm build/data"),
        ("[ ! -e build/new ]", "", "touch build/new"),
        ("[ -z \"$(git ls-files new)\" ]", "", "git add new"),
        (
            "grep good build/data",
            "after = 'touch ~/in-after; until [ -e ~/go ]; do sleep 0.02; done'",
            "echo bad > build/data",
        ),
    ] {
        let wait = if keys.is_empty() { "; echo looked; flock build/held true" } else { "" };
        let world = table(keys, &[("a", &format!("set -e; {script}{wait}"))]);
        world.sh("mkdir build; echo good > build/data; touch new build/held");
        let held = std::fs::File::open(world.root.join("build/held")).unwrap();
        held.lock().unwrap();
        settle();
        let _watch =
            Background(world.command("exec tripline test --watch --no-capture >~/log 2>&1").spawn().unwrap());
        wait_for("the test to look", || world.run("grep -q looked ~/log || test -e ~/in-after").code == 0);
        world.sh(&format!("{change}; touch ~/go"));
        held.unlock().unwrap();
        wait_for(change, || world.run("grep -q '1 failed' ~/log").code == 0);
    }
}
