//! Files that a release wrote or accepted still open whole, and mean the same.
//!
//! `record` made the folder `0.1.0`, and `record-8c331e2` the folder of that commit, each with that release's binary.
//! Never edit those folders: a failure here means that users' files have stopped working.

mod hooks;
mod labs;
mod registry;
mod state;
mod version_2;

use serde_json::Value;

use crate::support::World;

/// Where `record` had its scratch folder.
const RECORDED_TOP: &str = "/tmp/pin";
pub const REPORTS: [&str; 3] = ["fast-1of2.json", "fast-2of2.json", "slow.json"];

/// The first release, whose registries have `version = 1`.
const RELEASE_0_1_0: Release = Release { folder: "0.1.0" };
/// The last commit that called itself 0.1.0. It has `version = 2`, cases and cached tests.
const RELEASE_8C331E2: Release = Release { folder: "8c331e2" };

/// The files that were recorded with one release.
struct Release {
    folder: &'static str,
}

impl Release {
    fn text(&self, name: &str) -> String {
        let path = format!("{}/tests/it/released/{}/{name}", env!("CARGO_MANIFEST_DIR"), self.folder);
        std::fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{path}: {cause}"))
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    /// Runs each `$ ` line of `answers.txt`, and expects the output that follows it there.
    fn assert_same_answers(&self, world: &World) {
        for entry in format!("\n{}", self.text("answers.txt")).split("\n$ ").skip(1) {
            let (line, answer) = entry.split_once('\n').unwrap();
            let done = world.run(line).exits(0);
            assert_eq!(done.stdout.trim_end(), answer.trim_end(), "{line}\n{}", done.stderr);
        }
    }
}

/// The project in which the files of 0.1.0 were recorded, with its reports in the home.
pub fn project() -> World {
    let world = World::new("", &[]);
    world.unpack(&RELEASE_0_1_0.text("project.txt"));
    world.write("families.toml", &RELEASE_0_1_0.text("every-key.toml"));
    ["init.toml", "families.timings.json"]
        .iter()
        .for_each(|name| world.write(name, &RELEASE_0_1_0.text(name)));
    world.sh("git add -A && git commit -qm change");
    REPORTS.iter().for_each(|name| world.write(world.home.join(name), &RELEASE_0_1_0.text(name)));
    world
}

/// Every field of `old` is in `new`, with the same value. Fields may have been added.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, place: &str) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            for (key, old) in old {
                let Some(new) = new.get(key) else { panic!("{place}.{key} is lost") };
                assert_keeps(new, old, &format!("{place}.{key}"));
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            for (index, (new, old)) in new.iter().zip(old).enumerate() {
                assert_keeps(new, old, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}
