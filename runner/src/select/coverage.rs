//! `--check-coverage`: no test may be left out of CI, or run twice.

use std::collections::HashSet;

use super::shard;
use super::timings::Timings;
use crate::base::error::{Error, Result};
use crate::base::text::{counted, listed};
use crate::config::Registry;
use crate::kinds::Discovered;

/// Takes the tests of every family. Returns the lines that sum up.
pub fn check_coverage(registry: &Registry, found: &Discovered, timings: &Timings) -> Result<String> {
    let mut gaps = found.gaps.clone();
    gaps.extend(family_gaps(registry, found));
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

fn family_gaps(registry: &Registry, found: &Discovered) -> Vec<String> {
    let mut gaps = Vec::new();
    let mut ids = HashSet::with_capacity(found.cases.len());
    for case in found.cases.iter().filter(|case| !ids.insert(case.id.as_str())) {
        let place = registry.at(registry.families[case.family].line);
        gaps.push(format!("{place}: two tests have the id {}", case.id));
    }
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

/// Checks the very split that `--lane` uses.
fn shard_gaps(registry: &Registry, found: &Discovered, timings: &Timings) -> Vec<String> {
    let mut gaps = Vec::new();
    for lane in registry.lanes.iter().filter(|lane| lane.shards > 1) {
        let mut counts = vec![0; found.cases.len()];
        shard::split(registry, lane, &found.cases, timings).iter().flatten().for_each(|at| counts[*at] += 1);
        for (case, count) in found.cases.iter().zip(counts) {
            if count != usize::from(lane.families.contains(&case.family)) {
                let place = registry.at(lane.line);
                gaps.push(format!("{place}: {} is in {count} shards of lane `{}`", case.id, lane.name));
            }
        }
    }
    gaps
}
