//! The records of `--cached` that a run stores before its end.

use rustix::process::Signal;

use super::settle;
use crate::scene::{table, waiting};
use crate::support::{World, wait_for};

fn has_records(world: &World) -> bool {
    let files = world.home.join(".cache/tripline/inputs").read_dir().into_iter().flatten().flatten();
    files.into_iter().any(|file| file.path().extension().is_some_and(|extension| extension == "v1"))
}

#[test]
#[ignore = "needs the observer"]
fn its_passes_stay_recorded_while_their_inputs_hold() {
    let world = table("", &[("a", "grep -q app README.md"), ("b", &*waiting())]);
    settle();
    let mut run = world.start("--cached -j1");
    wait_for("the pass to be stored", || has_records(&world));
    run.signal(Signal::KILL);
    assert_eq!(run.code(), None);
    world.test("--cached tests/a.sh", 0).has("a", "cached");
    world.write("README.md", "other\n");
    world.test("--cached tests/a.sh", 100);
}

#[test]
#[ignore = "needs the observer"]
fn a_finding_at_the_end_takes_back_the_passes_that_were_stored_early() {
    let unobserved = "[family.blind]\ntests = ['blind/*.sh']\nlayers.observer = false\n";
    let world = table(unobserved, &[("a", "true")]);
    world.script("blind/b.sh", &format!("{}; touch litter", waiting()));
    settle();
    let mut run = world.start("--cached -j1");
    wait_for("the pass to be stored", || has_records(&world));
    world.write("build/go", "");
    assert_eq!(run.code(), Some(120));
    world.test("--cached tests/a.sh", 0).has("a", "pass");
}
