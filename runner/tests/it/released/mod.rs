//! Files that a release wrote or accepted still open whole, and mean the same.
//!
//! `record` made the folder `0.1.0` with that release's binary. Never edit it: a failure here means that users'
//! files have stopped working.

mod labs;
mod registry;
mod state;

use serde_json::Value;

use crate::support::World;

/// Where `record` had its scratch folder.
const RECORDED_TOP: &str = "/tmp/pin";
pub const REPORTS: [&str; 3] = ["fast-1of2.json", "fast-2of2.json", "slow.json"];

fn pinned(name: &str) -> String {
    let path = format!("{}/tests/it/released/0.1.0/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{path}: {cause}"))
}

fn pinned_json(name: &str) -> Value {
    serde_json::from_str(&pinned(name)).unwrap()
}

/// The project in which the files were recorded, with its reports in the home.
pub fn project() -> World {
    let world = World::new("", &[]);
    world.unpack(&pinned("project.txt"));
    world.write("families.toml", &pinned("every-key.toml"));
    ["init.toml", "families.timings.json"].iter().for_each(|name| world.write(name, &pinned(name)));
    world.sh("git add -A && git commit -qm change");
    REPORTS.iter().for_each(|name| world.write(world.home.join(name), &pinned(name)));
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
