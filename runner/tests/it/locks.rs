//! `lock = "NAME"`.

use std::fs::File;

use rustix::process::Signal;

use crate::scene::{Background, NO_LAYERS, table, waiting};
use crate::support::{UNIT, World, wait_for};

const LOCK: &str = "lock = '../the db'\n";
const ALONE: &str = "mkdir -p build; mkdir build/in && sleep 0.1 && rmdir build/in";

/// Starts a command whose standard error goes to `../../log`, and waits until it waits for the lock.
fn start_waiting(world: &World, arguments: &str) -> Background {
    let log = File::create(world.top.join("log")).unwrap();
    let run = Background(world.command(&format!("exec tripline {arguments}")).stderr(log).spawn().unwrap());
    wait_for("the run to wait", || world.read("../../log").contains("waiting for lock `../the db`"));
    run
}

#[test]
fn tests_with_one_lock_never_overlap_in_a_run_or_across_runs() {
    let world = table(LOCK, &[("a", ALONE), ("b", ALONE), ("c", ALONE)]);
    world.sh("mkdir build; tripline test -j3 & XDG_CACHE_HOME=~/other tripline test -j3 && wait $!");
}

#[test]
fn a_run_that_waits_names_the_holder_runs_its_other_tests_and_heeds_ctrl_c() {
    let free = "[family.free]\ntests = ['free/*.sh']\nparallel = true\n";
    let world = table(&format!("{LOCK}{free}"), &[("holds", &*waiting()), ("b", "touch build/b")]);
    world.script("free/z.sh", "touch build/free");
    let holder = world.start("tests/holds.sh");
    let mut waiter = start_waiting(&world, "test -j1 tests/b.sh free/z.sh");
    wait_for("the test without a lock", || world.has("build/free"));
    let expected = format!("process {} holds for tests/holds.sh in {}", holder.0.id(), world.root.display());
    assert!(world.read("../../log").contains(&expected), "{}", world.read("../../log"));
    waiter.signal(Signal::INT);
    assert_eq!(waiter.code(), Some(130));
    assert!(!world.has("build/b"));
}

#[test]
fn the_lock_of_a_killed_run_is_free_once_its_test_has_gone() {
    let world = table(LOCK, &[("holds", waiting())]);
    let holder = world.start("");
    let check = "exec --family unit perl -e 'open F, q(build/held); exit !flock F, 6'";
    let mut waiter = start_waiting(&world, check);
    holder.signal(Signal::KILL);
    assert_eq!(waiter.code(), Some(0), "{}", world.read("../../log"));
}

#[test]
fn waiting_is_no_part_of_a_tests_time_limit() {
    let world = table(LOCK, &[("holds", &*waiting()), ("b", "true")]);
    let _holder = world.start("tests/holds.sh");
    let mut waiter = start_waiting(&world, "test --per-script-timeout-secs 3 tests/b.sh");
    std::thread::sleep(std::time::Duration::from_millis(3100));
    world.write("build/go", "");
    assert_eq!(waiter.code(), Some(0), "{}", world.read("../../log"));
}

#[test]
fn a_run_inside_the_test_that_holds_the_lock_goes_ahead() {
    let mut world = World::new(&format!("{UNIT}{LOCK}env.pass = ['OUTER']\n"), &[("tests/inner.sh", "true")]);
    let inner = format!("\"$TRIPLINE\" test {NO_LAYERS} tests/inner.sh");
    world.script("tests/outer.sh", &format!("{inner} && TRIPLINE_SANDBOX=$OUTER {inner}"));
    world.set("OUTER", &world.top.display().to_string());
    world.test(&format!("{NO_LAYERS} tests/outer.sh"), 0);
}

#[test]
fn a_run_keeps_others_away_from_its_before_until_its_after() {
    let steps = "before = 'mkdir ~/server'\nafter = 'rmdir ~/server'\n";
    let world =
        table(&format!("{LOCK}{steps}"), &[("holds", &*waiting()), ("b", "test -d REAL_HOME/server")]);
    let mut holder = world.start("tests/holds.sh");
    let mut waiter = start_waiting(&world, "test tests/b.sh");
    world.write("build/go", "");
    assert_eq!((holder.code(), waiter.code()), (Some(0), Some(0)), "{}", world.read("../../log"));
}

#[test]
fn a_blank_name_is_refused() {
    table("lock = ' '\n", &[("a", "true")]).tripline("test", 96).says(&["families.toml"]);
}
