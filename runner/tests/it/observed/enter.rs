//! What the options of a command under `enter` do not open.

use crate::support::{UNIT, World};

#[test]
#[ignore = "needs the observer"]
fn an_option_that_looks_like_a_reports_opens_no_input_and_no_secret() {
    let scripts = [("tests/reads.sh", "cat \"$2\" || true"), ("tests/writes.sh", "echo lost > data.json")];
    let world = World::new(UNIT, &scripts);
    world.write(".gitignore", "data.json\n");
    world.write("data.json", "mine");
    world.write("../.ssh/id_rsa", "private");
    assert_eq!(world.run("tripline enter -- tests/reads.sh --log ~/.ssh/id_rsa").stdout, "");

    assert_eq!(world.sh("tripline enter -- tests/reads.sh --results data.json"), "mine");
    world.tripline("enter -- tests/writes.sh", 120);
    world.tripline("enter -- tests/writes.sh --data-json data.json", 120);
    assert_eq!(world.read("data.json"), "mine");
}
