//! Whether reports belong together, with nothing missing and nothing twice.

use std::collections::{BTreeMap, HashMap};

use super::Part;
use crate::base::error::{Error, Result};
use crate::base::text::{self, listed};
use crate::report::{LaneStamp, Run};

/// Each run, with the file that holds it.
type Runs<'a> = [(&'a str, &'a Run)];

/// Returns what the merged report should say of the doubts that are no reason to refuse.
pub fn check(parts: &[Part], all_lanes: bool) -> Result<Vec<String>> {
    if let Some(part) = parts.iter().find(|part| part.report.runs.is_empty() && parts.len() > 1) {
        return Err(refusal(format!("{} does not say which run it is from", part.file))
            .help("give files that `tripline test --json FILE` wrote"));
    }
    let runs: Vec<_> =
        parts.iter().flat_map(|part| part.report.runs.iter().map(|run| (&*part.file, run))).collect();
    let mut caveats = Vec::from_iter(one_commit(&runs)?);
    one_plan(&runs)?;
    caveats.extend(whole_lanes(&runs, all_lanes)?);
    nothing_twice(parts, &runs)?;
    Ok(caveats)
}

fn one_commit(runs: &Runs) -> Result<Option<String>> {
    let mut commits = runs.iter().filter_map(|(file, run)| Some((file, run.commit.as_ref()?)));
    let Some((first_file, first)) = commits.next() else { return Ok(None) };
    if let Some((file, commit)) = commits.find(|(_, commit)| *commit != first) {
        return Err(refusal(format!(
            "the reports are from different commits: {first_file} from {first}, {file} from {commit}"
        ))
        .help("run every shard on the same commit, and remove the reports of earlier runs"));
    }
    let unknown: Vec<String> =
        runs.iter().filter(|(_, run)| run.commit.is_none()).map(|(_, run)| run.title()).collect();
    Ok((!unknown.is_empty()).then(|| format!("no commit is known for {}", listed(unknown))))
}

fn one_plan(runs: &Runs) -> Result<()> {
    match runs.iter().zip(runs.iter().skip(1)).find(|((_, a), (_, b))| a.plan.digest != b.plan.digest) {
        Some(((a, _), (b, _))) => Err(refusal(format!("{a} and {b} are from different plans"))
            .help("run every shard with the same families.toml and the same timings file")),
        None => Ok(()),
    }
}

fn whole_lanes(runs: &Runs, all_lanes: bool) -> Result<Vec<String>> {
    /// A report may claim any number of shards.
    const MOST_NAMED: usize = 50;

    let mut lanes: BTreeMap<&str, (&str, &LaneStamp)> = BTreeMap::new();
    let mut present: HashMap<String, &str> = HashMap::new();
    let mut caveats = Vec::new();
    for (file, lane) in
        runs.iter().flat_map(|(file, run)| run.plan.lanes.iter().map(move |lane| (*file, lane)))
    {
        let (first_file, first) = *lanes.entry(&lane.name).or_insert((file, lane));
        for name in lane.shard_names() {
            if lane.narrowed && (all_lanes || lane.of > 1) {
                return Err(refusal(format!(
                    "{file} holds only a part of {name}: other selectors narrowed it"
                ))
                .help(format!("run it with `--lane {}` and no other selector", text::one_line(&name))));
            }
            if lane.narrowed {
                caveats.push(format!("only a part of {name} ran: other selectors narrowed it"));
            }
            if let Some(earlier) = present.insert(name.clone(), file) {
                return Err(refusal(format!("{name} is there twice: in {earlier} and in {file}"))
                    .help("give one report for each shard"));
            }
        }
        if (lane.of, &lane.digest) != (first.of, &first.digest) {
            let message = format!(
                "{first_file} and {file} are from different plans: they found other tests in {}",
                lane.name
            );
            return Err(refusal(message).help("compare `tripline test --list` on the two machines"));
        }
    }

    let mut wanted = Vec::new();
    for (_, lane) in lanes.values() {
        let names = (1..=lane.of).map(|shard| lane.shard_name(shard));
        wanted.extend(names.filter(|name| !present.contains_key(name)).take(MOST_NAMED));
    }
    if all_lanes {
        let planned = runs.first().map_or(&[][..], |(_, run)| &run.plan.all_lanes);
        if planned.is_empty() {
            return Err(refusal("--all-lanes was given, but the reports' registry has no lanes".to_owned())
                .help("add a [lane.NAME] to families.toml, or leave out --all-lanes"));
        }
        super::add_new(&mut wanted, planned.iter().filter(|name| !present.contains_key(*name)).cloned());
    }
    match wanted.first() {
        Some(first) => Err(refusal(format!("there is no report of {}", listed(&wanted))).help(format!(
            "add the file that `tripline test --lane {} --json FILE` wrote",
            text::one_line(first)
        ))),
        None => Ok(caveats),
    }
}

fn nothing_twice(parts: &[Part], runs: &Runs) -> Result<()> {
    let tests =
        parts.iter().flat_map(|part| part.report.tests.iter().map(|test| ("test", &test.id, &*part.file)));
    let runs = runs.iter().filter(|(_, run)| !run.id.is_empty()).map(|(file, run)| ("run", &run.id, *file));
    let mut seen = HashMap::new();
    for (what, id, file) in tests.chain(runs) {
        if let Some(earlier) = seen.insert((what, id), file) {
            return Err(refusal(format!("the {what} {id} is there twice: in {earlier} and in {file}"))
                .help("merge runs that share no test, and give each report once"));
        }
    }
    Ok(())
}

fn refusal(why: String) -> Error {
    Error::setup(format!("cannot merge: {}", text::one_line(&why)))
}
