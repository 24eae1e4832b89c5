//! What was there before the run is the user's, and what tests made stays theirs.

use super::{WAYS, follow_advice, observe, settle};
use crate::scene::{mentions, table};
use crate::support::{UNIT, World};

/// A project with ignored files and two more work trees. `REAL_HOME/..` lies in a temp folder.
fn lived_in(keys: &str, rows: &[(&str, &str)]) -> World {
    let world = table(keys, rows);
    world.unpack(
        "-- .git/info/exclude\n*.db\n*.log\ndata/\n.trees/\ntagged/\n-- dev.db\nmine\n-- data/wal/3.log\nmine\n\
         -- debug.log\nold\n-- build/deep/out\nold\n-- tagged/CACHEDIR.TAG\n\n-- tagged/a/b\n\n-- tagged/z\n\n\
         -- build/venv/pyvenv.cfg\n\n-- ../../live/state\nmine\n",
    );
    world.sh(
        "git worktree add -q --detach .trees/a; git worktree add -q --detach ../../b; touch .trees/a/draft",
    );
    world
}

#[test]
#[ignore = "needs the observer"]
fn what_was_there_is_neither_changed_nor_removed() {
    let rows = [
        ("empties", ": > dev.db", "checkout", "dev.db, which git ignores"),
        ("replaces", "echo > new.db; mv new.db dev.db; rm new.db", "checkout", "dev.db"),
        ("links", "ln dev.db link.db; : > link.db; rm link.db", "checkout", "dev.db"),
        ("deep-log", "rm data/wal/3.log", "checkout", "data/wal/3.log"),
        ("tags", ": > data/CACHEDIR.TAG", "checkout", "CACHEDIR.TAG"),
        ("moves", "mv data build/data", "checkout", "move data"),
        ("moves-output", "mv build gone.db", "checkout", "installed packages"),
        ("installs", "touch build/venv/new", "checkout", "installed packages"),
        ("inner-tree", "rm .trees/a/draft", "checkout", "another work tree"),
        ("outer-tree", "touch REAL_HOME/../b/new", "checkout", "another work tree"),
        ("temp", "rm -r REAL_HOME/../live", "home", "there before the run"),
    ];
    for (keys, layers) in WAYS {
        let world = lived_in(keys, &rows.map(|(name, script, ..)| (name, script)));
        let listing =
            || world.sh("find . ../../b ../../live -name .git -prune -o -type f -printf '%p %s\\n' | sort");
        let before = listing();
        let report = observe(&world, layers, 120);
        for (name, _, guard, words) in rows {
            mentions(report.tripped(name, guard), &[words, "blocked"]);
        }
        mentions(report.tripped("empties", "checkout"), &["if it is stale output, remove it", "allow = "]);
        assert_eq!(listing(), before);
    }
}

#[test]
#[ignore = "needs the observer"]
fn the_line_in_the_help_allows_it() {
    let world = lived_in("", &[("ignored", ": > dev.db"), ("temp", ": > REAL_HOME/../live/state")]);
    follow_advice(&world, &observe(&world, "", 120), "");
}

#[test]
#[ignore = "needs the observer"]
fn output_and_new_files_are_the_tests() {
    let script = "set -e; rm -r build/deep tagged; : > debug.log; touch data data/new; rm data/new
        cd REAL_HOME/../live; mkdir new; echo > new/a; mv new newer; rm -r newer; ln state link; rm link";
    for (keys, layers) in WAYS {
        observe(&lived_in(keys, &[("a", script)]), layers, 0);
    }
}

#[test]
#[ignore = "needs the observer"]
fn leftovers_are_the_tests_until_the_user_touches_them() {
    let shares = "echo >> left.db; sleep 0.2; echo >> left.db";
    let remakes = "set -e; cd REAL_HOME/..; rm -rf left; mkdir -p left/a; touch left/a/b";
    let installs = "set -e; rm -rf build/own; mkdir -p build/own/lib; touch build/own/{pyvenv.cfg,lib/a}
        rm -rf build/repo; git init -q build/repo; touch build/repo/a";
    let world =
        lived_in("", &[("one", shares), ("two", shares), ("remakes", remakes), ("installs", installs)]);
    for _ in 0..3 {
        observe(&world, "-j 4", 0);
    }
    world.script("tests/remakes.sh", "mv REAL_HOME/../left REAL_HOME/../gone");
    world.sh("echo mine >> left.db; touch ../../left/a/mine");
    let report = observe(&world, "", 120);
    report.tripped("one", "checkout");
    report.tripped("remakes", "home");
}

#[test]
#[ignore = "needs the observer"]
fn a_test_may_clear_away_its_earlier_litter() {
    let world = table("", &[("a", "echo > litter")]);
    observe(&world, "", 120);
    world.script("tests/a.sh", "echo > litter; rm litter");
    observe(&world, "", 0);
}

#[test]
#[ignore = "needs the observer"]
fn what_before_writes_to_an_ignored_file_is_the_tests() {
    let world =
        lived_in("before = 'echo fixture > dev.db'", &[("a", "echo >> dev.db"), ("b", "echo >> dev.db")]);
    world.script("tests/other.sh", "rm data/wal/3.log");
    settle();
    let report = observe(&world, "", 120);
    report.has("a", "pass");
    report.has("b", "pass");
    report.tripped("other", "checkout");
}

#[test]
#[ignore = "needs the observer"]
fn a_fixture_that_before_puts_back_stays_the_tests() {
    let before =
        "before = 'mkdir -p state.db; for to in state.db/a .env ../../fixture; do cp -p README.md $to; done'";
    let rows = [("changes", "echo | tee -a .env ../../fixture"), ("removes", "rm -r state.db")];
    let world = lived_in(before, &rows);
    world.sh("printf '\\n.env\\n' >> .git/info/exclude");
    for _ in 0..2 {
        observe(&world, "changes", 0);
    }
    world.registry(&format!("{UNIT}before = 'mkdir -p state.db; echo > state.db/a'"));
    observe(&world, "removes", 0);
}

#[test]
#[ignore = "needs the observer"]
fn a_project_without_git_keeps_its_files() {
    let world =
        World::new(UNIT, &[("tests/a.sh", "rm README.md"), ("tests/b.sh", ": > .coverage && : > new")]);
    world.sh("rm -rf .git; touch .coverage");
    let report = observe(&world, "", 120);
    mentions(report.tripped("a", "home"), &["README.md"]);
    report.has("b", "pass");
}

#[test]
#[ignore = "needs the observer"]
fn the_observer_alone_hides_keys_and_start_up_files() {
    let script = "! cat REAL_HOME/{.ssh/id_rsa,.zshrc,.bash_history,.claude/settings.json} | grep mine";
    for (keys, layers) in WAYS {
        let world = table(keys, &[("a", script)]);
        for file in [".ssh/id_rsa", ".zshrc", ".bash_history", ".claude/settings.json"] {
            world.write(world.home.join(file), "mine\n");
        }
        assert_eq!(observe(&world, layers, 0).guard("secrets")["prevents"], true);
    }
}

#[test]
#[ignore = "needs the observer"]
fn a_shared_folder_keeps_its_settings_but_not_its_keys() {
    let script = "grep mine ~/.claude/settings.json && ! grep -s mine ~/.claude/.credentials.json";
    let world = table("share = '~/.claude'", &[("a", script)]);
    world.unpack("-- ../.claude/settings.json\nmine\n-- ../.claude/.credentials.json\nmine\n");
    observe(&world, "", 0);
}

#[test]
#[ignore = "needs the observer"]
fn an_unknown_call_or_address_is_a_blind_spot() {
    // No kernel has a call with this number, or an address family with that one.
    let unknown_family = "perl -MSocket -e 'socket S, AF_INET, SOCK_DGRAM, 0; connect S, pack q(Sx14), 200'";
    for script in ["perl -e 'syscall 9999'", unknown_family] {
        let report = observe(&table("", &[("a", script)]), "", 0);
        mentions(report.has("a", "pass"), &["cannot judge"]);
        assert_eq!(report.guard("network")["prevents"], false);
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the observer"]
fn an_open_by_handle_that_must_fail_is_no_blind_spot() {
    // A nested tripline makes this call to find out which calls another listener takes.
    let script = format!("perl -e 'syscall {}, {}, 0, 1'", libc::SYS_open_by_handle_at, i32::MAX);
    let report = observe(&table("", &[("a", script)]), "", 0);
    assert_eq!(report.guard("network")["prevents"], true, "{:#}", report.0);
}
