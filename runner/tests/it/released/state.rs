//! What one run leaves for the next: reports, and the record of failed tests.

use serde_json::Value;

use super::{RECORDED_TOP, RELEASE_0_1_0 as RELEASE, REPORTS, assert_keeps, project};
use crate::scene::{NO_LAYERS, list};
use crate::support::Report;

#[test]
fn merged_reports_keep_their_verdict_and_every_field() {
    let (world, old) = (project(), RELEASE.json("merged.json"));
    world.write("../merged.json", &RELEASE.text("merged.json"));
    for reports in [REPORTS.join(" "), "merged.json".to_owned()] {
        let done = world.run(&format!("cd; tripline merge {reports} --json ../report.json")).exits(120);
        done.says(&[
            "11 tests run: 7 passed (1 flaky, 1 partly skipped), 1 failed, 1 timed out, 2 tripped; 2 skipped",
        ]);
        assert_keeps(&world.report().0, &old, &reports);
    }
    world.tripline("merge ~/merged.json --all-lanes", 96).says(&["no report of runners"]);
}

#[test]
fn an_old_shard_merges_with_a_new_one() {
    let world = project();
    let verdicts = |report: &Report| -> Vec<[Value; 2]> {
        report.tests().iter().map(|test| [test["id"].clone(), test["status"].clone()]).collect()
    };
    for (shard, other) in [("fast-1of2", "fast-2of2"), ("fast-2of2", "fast-1of2")] {
        world.run(&format!("tripline test --lane {shard} --retries 1 {NO_LAYERS} --json ../../report.json"));
        let (new, old) = (world.report(), Report(RELEASE.json(&format!("{shard}.json"))));
        assert_keeps(&new.0["runs"][0]["plan"], &old.0["runs"][0]["plan"], shard);
        // Only the observer can blame this test.
        let comparable = |report| verdicts(report).into_iter().filter(|[id, _]| id != "tests/unit-trips.sh");
        assert_eq!(Vec::from_iter(comparable(&new)), Vec::from_iter(comparable(&old)));

        let mut other = RELEASE.json(&format!("{other}.json"));
        other["runs"][0]["commit"] = new.0["runs"][0]["commit"].clone();
        world.write("../other.json", &other.to_string());
        world.tripline("merge ../../report.json ~/other.json --json ../../report.json", 120);
        assert_eq!(list(&world.report().0["tests"]).len(), 7);
    }
}

#[test]
fn reports_give_the_same_timings() {
    let world = project();
    world.sh("rm families.timings.json");
    world.tripline("merge ~/fast-*.json ~/slow.json --update-timings", 120);
    assert_eq!(world.read("families.timings.json"), RELEASE.text("merged.timings.json"));
}

/// The release's name for the record of a registry: FNV-1a of its path, and of a byte 0xff.
fn record_name(top: &str) -> String {
    let path = format!("{top}/home/app/families.toml");
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("failed-{:016x}.json", path.bytes().chain([0xff]).fold(0xcbf2_9ce4_8422_2325, step))
}

#[test]
fn the_record_of_failed_tests_selects_the_same_tests() {
    let world = project();
    let record = format!("../.cache/tripline/{}", record_name(world.top.to_str().unwrap()));
    world.write(record, &RELEASE.text(&record_name(RECORDED_TOP)));
    let failed = RELEASE.text("rerun-failed.txt");
    assert_eq!(world.sh("tripline test --list --rerun-failed"), failed);

    world.script("tests/unit-fails.sh", "true");
    world.tripline("test tests/unit-fails.sh", 0);
    assert_eq!(world.sh("tripline test --list --rerun-failed"), failed.replace("tests/unit-fails.sh\n", ""));
}
