//! Joining the reports of shards and lanes.

use crate::support::World;

const REGISTRY: &str = "
    family.unit = { tests = 'tests/unit-*.sh', parallel = true }
    family.slow.tests = 'tests/slow.sh'
    lane.fast = { families = 'unit', shards = 2 }
    lane.slow.families = 'slow'";
const ALL: &str = "~/fast-1of2 ~/fast-2of2 ~/slow";

/// With a report of each lane in the home, under the lane's name.
fn after_all_lanes(first: &str, slow: &str) -> World {
    let scripts = [
        ("tests/unit-a.sh", first),
        ("tests/unit-b.sh", "true"),
        ("tests/unit-c.sh", "true"),
        ("tests/slow.sh", slow),
    ];
    let world = World::new(REGISTRY, &scripts);
    world.sh(
        "for lane in $(tripline test --list-lanes); do tripline test --lane $lane --json ~/$lane; done; true",
    );
    world
}

#[test]
fn exits_as_one_run_would_have() {
    let trips = "echo more >> REAL_HOME/.bashrc";
    for (first, slow, code, status) in
        [("true", "exit 77", 0, "skip"), ("true", "false", 100, "fail"), ("false", trips, 120, "tripped")]
    {
        let world = after_all_lanes(first, slow);
        world.tripline(&format!("merge {ALL} --all-lanes --json ../../report.json"), code);
        let report = world.report();
        assert_eq!((report.tests().len(), report.status("tests/slow.sh")), (4, status));
    }
}

#[test]
fn refuses_reports_that_do_not_add_up_and_writes_nothing() {
    let world = after_all_lanes("true", "true");
    world.sh("tripline test --lane fast-1of2 tests/unit-a.sh --json ~/narrowed; tripline test --json ~/whole
        head -c 200 ~/slow > ~/cut
        git commit -q --allow-empty -m later; tripline test --lane fast-2of2 --json ~/later");
    for (reports, why) in [
        ("~/fast-1of2 ~/slow", "no report of fast-2of2"),
        ("~/fast-1of2 ~/fast-2of2 ~/fast-2of2", "fast-2of2 is there twice"),
        ("~/fast-1of2 ~/fast-2of2 --all-lanes", "no report of slow"),
        ("~/narrowed ~/fast-2of2", "only a part of fast-1of2"),
        ("~/whole ~/slow", "tests/slow.sh is there twice"),
        ("~/fast-1of2 ~/later", "different commits"),
        ("~/cut", "cut short"),
        ("~/absent", "cannot read"),
    ] {
        world.tripline(&format!("merge {reports} --json ~/out --update-timings"), 96).says(&[why]);
        assert!(!world.has("../out"));
        assert!(!world.root.join("families.timings.json").exists());
    }
}

#[test]
fn takes_its_own_output_and_needs_no_checkout() {
    let world = after_all_lanes("true", "true");
    world
        .run("cd; rm -rf app; tripline merge fast-* --json fast && tripline merge fast slow --all-lanes")
        .exits(0)
        .says(&["4 passed"]);
}

#[test]
fn claims_only_the_layers_that_every_run_had() {
    let world = after_all_lanes("true", "true");
    world.tripline("test --lane slow --without-layers namespaces,landlock,observer --json ~/slow", 0);
    world.tripline(&format!("merge {ALL} --json ../../report.json"), 0);
    assert_eq!(world.report().0["layers"], serde_json::json!([]));
}
