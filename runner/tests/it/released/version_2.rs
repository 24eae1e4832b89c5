//! A version 2 registry with every key, and reports with cases and cached tests.

use super::{RELEASE_8C331E2 as RELEASE, assert_keeps};
use crate::scene::{list, mentions};
use crate::support::World;

/// The project in which the files were recorded, with its reports in the home.
fn project() -> World {
    let world = World::new("", &[]);
    world.unpack(&RELEASE.text("project.txt"));
    world.write("families.toml", &RELEASE.text("every-key.toml"));
    world.sh("git add -A && git commit -qm change");
    for name in ["cached.json", "granted.json", "merged.json"] {
        world.write(world.home.join(name), &RELEASE.text(name));
    }
    world
}

#[test]
fn the_same_commands_get_the_same_answers() {
    RELEASE.assert_same_answers(&project());
}

#[test]
fn explain_shows_the_same_grants() {
    project().tripline("explain tests/words.sh", 0).says(&[
        "~/notes",
        "out/*.log",
        "~/app.sock",
        "port 8000-8010",
        "198.51.100.0/24",
    ]);
}

#[test]
fn merged_reports_keep_their_cases_their_cached_tests_and_every_field() {
    let world = project();
    for reports in ["cached.json granted.json", "merged.json"] {
        let merge = format!("cd; tripline merge {reports} --json ../report.json --junit ../report.xml");
        world.run(&merge).exits(100).says(&["2 cached", "sums: 2 is not 3"]);

        let report = world.report();
        assert_keeps(&report.0, &RELEASE.json("merged.json"), reports);
        assert_eq!(report.status("tests/unit-steady.sh"), "cached");
        let cases = &report.test("tests/cases-mixed.sh")["cases"];
        assert_eq!(list(cases).len(), 4);
        mentions(cases, &["2 is not 3", "no printer"]);
        assert!(world.read("../../report.xml").contains("2 is not 3"));
    }
}
