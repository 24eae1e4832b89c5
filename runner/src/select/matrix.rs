//! The lanes as jobs for a CI system.

use serde::Serialize;
use serde_json::json;

use super::shard;
use super::timings::Timings;
use crate::base::error::{Error, Result};
use crate::config::Registry;
use crate::model::TestCase;

const VERSION: u32 = 1;

/// One shard, or one lane that is not split. Users' workflows read these fields by name.
#[derive(Serialize)]
struct MatrixJob<'a> {
    lane: String,
    families: Vec<&'a str>,
    gates: Vec<String>,
    portable: bool,
    required: bool,
    tests: usize,
    /// The sum of the times of the job's tests, unless there are no timings.
    estimated_ms: Option<u64>,
}

/// The output of `--list-lanes --format json`. It ends in a newline.
pub fn matrix_json(registry: &Registry, cases: &[TestCase], timings: &Timings) -> Result<String> {
    Ok(format!("{:#}\n", json!({ "version": VERSION, "lanes": jobs(registry, cases, timings) })))
}

/// A value for GitHub's `strategy.matrix`, on one line. It has only `include`, since any other key would become an
/// axis.
pub fn matrix_github(registry: &Registry, cases: &[TestCase], timings: &Timings) -> Result<String> {
    if registry.lanes.is_empty() {
        let families = json!(registry.families.iter().map(|family| &family.name).collect::<Vec<_>>());
        let gated = registry.families.iter().any(|family| !family.portable);
        let portable = if gated { ", portable = false" } else { "" };
        return Err(Error::setup("the registry has no lane, and GitHub cannot run an empty matrix")
            .help(format!("add `all = {{ families = {families}{portable} }}` under [lane]")));
    }
    Ok(format!("{}\n", json!({ "include": jobs(registry, cases, timings) })))
}

fn jobs<'a>(registry: &'a Registry, cases: &[TestCase], timings: &Timings) -> Vec<MatrixJob<'a>> {
    let mut jobs = Vec::new();
    for lane in &registry.lanes {
        let mut families = Vec::new();
        let mut gates = Vec::new();
        for id in &lane.families {
            let family = &registry.families[*id];
            families.push(family.name.as_str());
            gates.extend(family.gates().into_iter().map(|gate| gate.to_string()));
        }
        gates.sort_unstable();
        gates.dedup();
        for (shard, tests) in shard::split(registry, lane, cases, timings).iter().enumerate() {
            jobs.push(MatrixJob {
                lane: lane.shard_name(shard + 1),
                families: families.clone(),
                gates: gates.clone(),
                portable: lane.portable,
                required: lane.required,
                tests: tests.len(),
                estimated_ms: tests.iter().map(|index| timings.estimate(&cases[*index])).sum(),
            });
        }
    }
    jobs
}
