//! The checkout's ignored set-up, and the real home behind a sandbox's.

use super::{follow_advice, observe};
use crate::scene::{mentions, table};
use crate::set_up::{CHANGES, HARMLESS, set_up};

#[test]
#[ignore = "needs the observer"]
fn a_change_of_set_up_is_blocked() {
    for (line, path) in CHANGES {
        let world = set_up(line);
        let listing = || world.sh("find . -name .git -prune -o -printf '%p %s\\n' | sort");
        let before = listing();
        mentions(observe(&world, "", 120).tripped("a", "checkout"), &[path, "blocked"]);
        assert_eq!(listing(), before);
    }
}

#[test]
#[ignore = "needs the observer"]
fn caches_and_output_are_no_set_up() {
    assert_eq!(observe(&set_up(HARMLESS), "", 0).0["notes"], serde_json::json!([]));
}

#[test]
#[ignore = "needs the observer"]
fn the_active_virtualenv_is_set_up_wherever_it_lies() {
    let mut world = set_up("touch build/py/new");
    world.write("build/py/pyvenv.cfg", "");
    world.set("VIRTUAL_ENV", &world.root.join("build/py").to_string_lossy());
    observe(&world, "", 120).tripped("a", "checkout");
}

#[test]
#[ignore = "needs the observer"]
fn what_is_shared_is_read_only() {
    let world = table("share = '~/notes'", &[("a", "echo lost > ~/notes/todo")]);
    let report = observe(&world, "", 120);
    mentions(report.tripped("a", "home"), &["~/notes/todo"]);
    assert_eq!(world.read("../notes/todo"), "mine\n");
    follow_advice(&world, &report, "share = '~/notes'\n");
}

#[test]
#[ignore = "needs the observer"]
fn a_jvm_gets_the_line_that_moves_its_home() {
    let world = table("", &[("a", "exec -a /jdk/bin/java bash -c 'echo > REAL_HOME/prefs.xml'")]);
    let report = observe(&world, "", 120);
    let help = report.tripped("a", "home")["help"].as_str().unwrap();
    assert!(help.contains(r#"`env.set = { JAVA_TOOL_OPTIONS = "-Duser.home=${HOME}" }`"#), "{help}");
}
