//! Whether reports belong together, with nothing missing and nothing twice.
//!
//! A shard whose report got lost must not look like a shard that passed. Each run stamps its report with its plan, and
//! these checks compare the stamps.

use std::collections::{BTreeMap, HashMap};

use super::Part;
use crate::base::error::{Error, Result};
use crate::base::text::{self, listed};
use crate::report::{LaneStamp, Run};

/// Each run, with the file that holds it.
type Runs<'a> = [(&'a str, &'a Run)];

/// Refuses parts that do not add up. Returns notes for the merged report, about doubts that are no reason to refuse.
pub fn check(parts: &[Part], all_lanes: bool) -> Result<Vec<String>> {
    let mut runs = Vec::new();
    for part in parts {
        if part.report.runs.is_empty() && parts.len() > 1 {
            return Err(refusal(format!("{} does not say which run it is from", part.file))
                .help("give files that `tripline test --json FILE` wrote"));
        }
        for run in &part.report.runs {
            runs.push((part.file.as_str(), run));
        }
    }
    let mut caveats = Vec::new();
    caveats.extend(check_one_commit(&runs)?);
    check_same_edits(&runs)?;
    check_one_plan(&runs)?;
    let mut shards = ReportedShards::default();
    for (file, run) in &runs {
        for lane in &run.plan.lanes {
            caveats.extend(shards.add(file, lane, all_lanes)?);
        }
    }
    shards.check_none_missing(&runs, all_lanes)?;
    check_nothing_twice(parts, &runs)?;
    Ok(caveats)
}

/// Returns a note if only some of the runs know their commit.
fn check_one_commit(runs: &Runs) -> Result<Option<String>> {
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
    if unknown.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!("no commit is known for {}", listed(unknown))))
}

/// The reports of older releases do not tell of edits, and fit any.
fn check_same_edits(runs: &Runs) -> Result<()> {
    let mut known = runs.iter().filter_map(|(file, run)| Some((file, run.edits.as_ref()?)));
    let Some((first_file, first)) = known.next() else { return Ok(()) };
    let Some((file, edits)) = known.find(|(_, edits)| edits.digest != first.digest) else { return Ok(()) };
    let [first_count, count] = [first, edits].map(|edits| text::counted(edits.files, "file", "files"));
    Err(refusal(format!("the reports are of different code: {first_file} had edits in {first_count}, and {file} others in {count}"))
        .help("run every shard on the same code, which `git status` shows, and remove the reports of earlier runs"))
}

fn check_one_plan(runs: &Runs) -> Result<()> {
    for ((file, run), (next_file, next_run)) in runs.iter().zip(runs.iter().skip(1)) {
        if run.plan.digest != next_run.plan.digest {
            return Err(refusal(format!("{file} and {next_file} are from different plans"))
                .help("run every shard with the same families.toml and the same timings file"));
        }
    }
    Ok(())
}

/// The shards that the reports hold. A lane that is not split counts as one shard.
#[derive(Default)]
struct ReportedShards<'a> {
    /// By each lane's name, the first file that has a shard of it, and that file's stamp.
    lanes: BTreeMap<&'a str, (&'a str, &'a LaneStamp)>,
    /// By each shard's name, the file that holds it.
    files: HashMap<String, &'a str>,
}

impl<'a> ReportedShards<'a> {
    /// Adds the shards of one lane that one file holds. Returns a note if only a part of the lane ran.
    fn add(&mut self, file: &'a str, lane: &'a LaneStamp, all_lanes: bool) -> Result<Vec<String>> {
        let mut caveats = Vec::new();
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
            if let Some(earlier) = self.files.insert(name.clone(), file) {
                return Err(refusal(format!("{name} is there twice: in {earlier} and in {file}"))
                    .help("give one report for each shard"));
            }
        }
        let (first_file, first) = *self.lanes.entry(&lane.name).or_insert((file, lane));
        if lane.of != first.of || lane.digest != first.digest {
            let message = format!(
                "{first_file} and {file} are from different plans: they found other tests in {}",
                lane.name
            );
            return Err(refusal(message).help("compare `tripline test --list` on the two machines"));
        }
        Ok(caveats)
    }

    /// Each lane that has one shard here must have all. With `all_lanes`, so must every lane of the registry.
    fn check_none_missing(&self, runs: &Runs, all_lanes: bool) -> Result<()> {
        /// A report may claim any number of shards, so only this many are named for each lane.
        const MOST_NAMED: usize = 50;

        let mut missing = Vec::new();
        for (_, lane) in self.lanes.values() {
            let names = (1..=lane.of).map(|shard| lane.shard_name(shard));
            missing.extend(names.filter(|name| !self.files.contains_key(name)).take(MOST_NAMED));
        }
        if all_lanes {
            let planned = runs.first().map_or(&[][..], |(_, run)| &run.plan.all_lanes);
            if planned.is_empty() {
                return Err(refusal(
                    "--all-lanes was given, but the reports' registry has no lanes".to_owned(),
                )
                .help("add a [lane.NAME] to families.toml, or leave out --all-lanes"));
            }
            let absent = planned.iter().filter(|name| !self.files.contains_key(*name));
            super::add_new(&mut missing, absent.cloned());
        }
        let Some(first) = missing.first() else { return Ok(()) };
        let help =
            format!("add the file that `tripline test --lane {} --json FILE` wrote", text::one_line(first));
        Err(refusal(format!("there is no report of {}", listed(&missing))).help(help))
    }
}

fn check_nothing_twice(parts: &[Part], runs: &Runs) -> Result<()> {
    let twice = |what: &str, id: &str, earlier: &str, file: &str| {
        refusal(format!("the {what} {id} is there twice: in {earlier} and in {file}"))
            .help("merge runs that share no test, and give each report once")
    };
    let mut files_by_test = HashMap::new();
    for part in parts {
        for test in &part.report.tests {
            if let Some(earlier) = files_by_test.insert(&test.id, &part.file) {
                return Err(twice("test", &test.id, earlier, &part.file));
            }
        }
    }
    let mut files_by_run = HashMap::new();
    for (file, run) in runs.iter().filter(|(_, run)| !run.id.is_empty()) {
        if let Some(earlier) = files_by_run.insert(&run.id, file) {
            return Err(twice("run", &run.id, earlier, file));
        }
    }
    Ok(())
}

fn refusal(why: String) -> Error {
    Error::setup(format!("cannot merge: {}", text::one_line(&why)))
}
