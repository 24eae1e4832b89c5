//! The ownership check, which is `--check-coverage`: no test may be left out of CI, or run twice.
//!
//! Each test must be in one family, each family in one lane, and each test of a lane in one shard. A breach of those
//! rules is a gap.

use std::collections::HashSet;

use super::shard;
use super::timings::Timings;
use crate::base::error::{Error, Result};
use crate::base::text::{counted, listed};
use crate::config::Registry;
use crate::kinds::Discovered;

/// Fails if there is a gap, and else returns a summary. `found` must hold the tests of every family.
pub fn check_ownership(registry: &Registry, found: &Discovered, timings: &Timings) -> Result<String> {
    let mut gaps: Vec<String> = found.untaken.iter().map(|test| test.describe(registry)).collect();
    gaps.extend_from_slice(&found.gaps);
    gaps.extend(duplicate_ids(registry, found));
    gaps.extend(lane_gaps(registry));
    gaps.extend(shard_gaps(registry, found, timings));
    if !gaps.is_empty() {
        let count = counted(gaps.len(), "gap", "gaps");
        return Err(Error::setup(format!("the coverage has {count}:\n  {}", gaps.join("\n  ")))
            .help("put each test in one family and each family in one lane, and remove unused globs"));
    }
    let tests = counted(found.cases.len(), "test", "tests");
    let families = counted(registry.families.len(), "family", "families");
    let omissions: String = found.omissions.iter().map(|what| format!("left out: {what}\n")).collect();
    let summary = match registry.lanes.len() {
        0 => format!("coverage ok: {tests} in {families}; there are no lanes\n"),
        lanes => format!("coverage ok: {tests} in {families} and {}\n", counted(lanes, "lane", "lanes")),
    };
    Ok(omissions + &summary)
}

fn duplicate_ids(registry: &Registry, found: &Discovered) -> Vec<String> {
    let mut gaps = Vec::new();
    let mut ids = HashSet::with_capacity(found.cases.len());
    for test in &found.cases {
        if !ids.insert(test.id.as_str()) {
            let place = registry.at(registry.families[test.family].line);
            gaps.push(format!("{place}: two tests have the id {}", test.id));
        }
    }
    gaps
}

/// The families that are in no lane or in several. A registry without lanes has no such gap.
fn lane_gaps(registry: &Registry) -> Vec<String> {
    let mut gaps = Vec::new();
    if registry.lanes.is_empty() {
        return gaps;
    }
    for (id, family) in registry.families.iter().enumerate() {
        let lanes: Vec<_> = registry.lanes.iter().filter(|lane| lane.families.contains(&id)).collect();
        let fault = match lanes.len() {
            1 => continue,
            0 => "no lane".to_owned(),
            several => {
                let places = lanes.iter().map(|lane| format!("`{}` ({})", lane.name, registry.at(lane.line)));
                format!("{several} lanes: {}", listed(places))
            }
        };
        gaps.push(format!("{}: family `{}` is in {fault}", registry.at(family.line), family.name));
    }
    gaps
}

/// The tests that are in too few or too many shards, under the same split that `--lane` uses.
fn shard_gaps(registry: &Registry, found: &Discovered, timings: &Timings) -> Vec<String> {
    let mut gaps = Vec::new();
    for lane in registry.lanes.iter().filter(|lane| lane.shards > 1) {
        let mut counts = vec![0; found.cases.len()];
        for index in shard::split(registry, lane, &found.cases, timings).into_iter().flatten() {
            counts[index] += 1;
        }
        for (case, count) in found.cases.iter().zip(counts) {
            let expected = usize::from(lane.families.contains(&case.family));
            if count != expected {
                let place = registry.at(lane.line);
                gaps.push(format!("{place}: {} is in {count} shards of lane `{}`", case.id, lane.name));
            }
        }
    }
    gaps
}
