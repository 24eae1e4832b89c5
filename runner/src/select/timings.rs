//! How long each test takes: the committed file that shards are balanced on.
//!
//! Every machine must split a lane in the same way, so the times come from a file in the repository, and not from the
//! machine's own runs. Only `tripline merge --update-timings` writes the file. Times are rounded, and small changes are
//! ignored, so that its history stays quiet.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::RecordedResults;
use crate::base::atomic;
use crate::base::digest::Digest;
use crate::base::error::{Context, Error, Result};
use crate::base::stored::StoredFormat;
use crate::config::Registry;
use crate::model::{Status, TestCase};

const FORMAT: StoredFormat = StoredFormat {
    noun: "timings file",
    version: 1,
    max_mebibytes: 64,
    remedy: "restore it from git, or delete it and run `tripline merge --update-timings`",
};
/// No test counts as longer than the longest possible timeout, so that no sum overflows.
const LONGEST_MS: u64 = 30 * 24 * 60 * 60 * 1000;

/// Milliseconds by test id.
type TimesById = BTreeMap<String, u64>;

#[derive(Debug, Default)]
pub struct Timings {
    /// The families are in the registry's order, so a `FamilyId` is an index.
    families: Vec<FamilyTimes>,
}

#[derive(Debug)]
struct FamilyTimes {
    name: String,
    times: TimesById,
    /// The median of this family's times. If it has none, this is the median of all times.
    median: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TimingsFile {
    version: u64,
    families: BTreeMap<String, TimesById>,
}

impl Timings {
    /// Without a file, all tests count as equally long.
    pub fn load(registry: &Registry) -> Result<Self> {
        let file = FORMAT.read_if_present::<TimingsFile>(&Self::path(registry))?;
        Ok(Self::new(registry, file.map(|file| file.families).unwrap_or_default()))
    }

    /// `families.timings.json` for `families.toml`.
    pub fn path(registry: &Registry) -> PathBuf {
        registry.path.with_extension("timings.json")
    }

    /// `by_name` has the times of each family. Those of a family that the registry lacks are dropped.
    pub fn new(registry: &Registry, mut by_name: BTreeMap<String, TimesById>) -> Self {
        let mut families = Vec::new();
        for family in &registry.families {
            let mut times = by_name.remove(&family.name).unwrap_or_default();
            for time in times.values_mut() {
                *time = (*time).clamp(1, LONGEST_MS);
            }
            families.push(FamilyTimes { name: family.name.clone(), median: median(times.values()), times });
        }
        let overall = median(families.iter().flat_map(|family| family.times.values()));
        for family in &mut families {
            family.median = family.median.or(overall);
        }
        Self { families }
    }

    pub fn measured(&self, case: &TestCase) -> Option<u64> {
        self.families.get(case.family)?.times.get(case.id.as_str()).copied()
    }

    /// The measured time, or else the median. `None` when nothing was ever measured.
    pub fn estimate(&self, case: &TestCase) -> Option<u64> {
        self.measured(case).or_else(|| self.families.get(case.family)?.median)
    }

    /// What a test counts for in a shard. It is never zero, so that quick tests are spread too.
    pub fn weight(&self, case: &TestCase) -> u64 {
        self.estimate(case).unwrap_or(1)
    }

    /// A digest of the times, which does not depend on how the file is laid out.
    pub fn digest(&self) -> String {
        let mut digest = Digest::default();
        for (id, time) in self.families.iter().flat_map(|family| &family.times) {
            digest = digest.text(id).number(*time);
        }
        digest.finish()
    }

    /// Takes in the times of these results. A test that they lack is forgotten only if its whole family ran.
    pub fn updated(self, registry: &Registry, results: &RecordedResults) -> Self {
        let mut by_name: BTreeMap<String, TimesById> =
            self.families.into_iter().map(|family| (family.name, family.times)).collect();
        let whole = families_that_ran_whole(registry, results);
        let present: HashSet<(&str, &str)> =
            results.tests.iter().map(|test| (test.family, test.id)).collect();
        for (family, times) in &mut by_name {
            if whole.contains(family.as_str()) {
                times.retain(|id, _| present.contains(&(family, id)));
            }
        }

        for test in &results.tests {
            let Some(times) = by_name.get_mut(test.family) else { continue };
            let time = test.duration_ms.min(LONGEST_MS);
            let is_worth_storing = match (test.status, times.get(test.id)) {
                (Status::Pass, Some(old)) => differs(*old, time),
                // A failure may have ended early, but it says more than the median does.
                (Status::Pass | Status::Fail | Status::Tripped, None) => true,
                (Status::Skip, None) => test.is_ignored,
                _ => false,
            };
            if is_worth_storing {
                times.insert(test.id.to_owned(), rounded(time));
            }
        }
        Self::new(registry, by_name)
    }

    /// Writes the file, and returns how many tests it now holds.
    pub fn save(&self, registry: &Registry) -> Result<usize> {
        let timed = self.families.iter().filter(|family| !family.times.is_empty());
        let families = timed.map(|family| (family.name.clone(), family.times.clone())).collect();
        let file = TimingsFile { version: FORMAT.version, families };
        let text = serde_json::to_string_pretty(&file).context(|| "cannot encode the timings")? + "\n";
        if text.len() as u64 > FORMAT.max_mebibytes << 20 {
            let limit = FORMAT.max_mebibytes;
            return Err(Error::setup(format!("the timings would be too large: the limit is {limit} MiB")));
        }
        atomic::write(&Self::path(registry), text.as_bytes())?;
        Ok(file.families.values().map(TimesById::len).sum())
    }
}

fn families_that_ran_whole<'a>(registry: &'a Registry, results: &RecordedResults<'a>) -> HashSet<&'a str> {
    let mut whole = results.whole_families();
    let started = results.started_families();
    // Shards that were not narrowed add up to whole families, since `merge` has made sure that none is missing.
    for lane in &registry.lanes {
        if lane.shards > 1 && results.unnarrowed_lanes.contains(&lane.name.as_str()) {
            let families = lane.families.iter().map(|id| registry.families[*id].name.as_str());
            whole.extend(families.filter(|family| started.contains(family)));
        }
    }
    whole
}

fn median<'a>(times: impl Iterator<Item = &'a u64>) -> Option<u64> {
    let mut times: Vec<u64> = times.copied().collect();
    if times.is_empty() {
        return None;
    }
    let middle = times.len() / 2;
    let (_, median, _) = times.select_nth_unstable(middle);
    Some(*median)
}

/// Whether a time has changed by more than noise: by more than a tenth, and by more than 5 ms.
fn differs(old: u64, new: u64) -> bool {
    old.abs_diff(new) > (old / 10).max(5)
}

/// Rounds to two significant digits.
fn rounded(time: u64) -> u64 {
    let unit = 10_u64.pow(time.max(10).ilog10() - 1);
    (time + unit / 2) / unit * unit
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::select::RecordedTest;
    use crate::select::samples::{case, registry};

    fn project() -> (tempfile::TempDir, Registry) {
        let folder = tempfile::tempdir().unwrap();
        let registry = registry("family.a.tests = 'a'\nfamily.b.tests = 'b'");
        let path = folder.path().join(&registry.path);
        (folder, Registry { path, ..registry })
    }

    /// Merges a run of family `a` into the file, and returns the file's times.
    fn update(registry: &Registry, whole: bool, tests: &[(&str, Status, u64)]) -> String {
        let tests = tests.iter().map(|&(id, status, duration_ms)| RecordedTest {
            id,
            family: "a",
            status,
            duration_ms,
            is_ignored: false,
        });
        let results = RecordedResults {
            tests: tests.collect(),
            planned_whole_families: Vec::from_iter(whole.then_some("a")),
            unnarrowed_lanes: Vec::new(),
        };
        Timings::load(registry).unwrap().updated(registry, &results).save(registry).unwrap();
        let text = std::fs::read_to_string(Timings::path(registry)).unwrap();
        text.lines().filter(|line| line.starts_with("      ")).map(str::trim).collect()
    }

    #[test]
    fn keeps_sorted_round_times_and_ignores_noise_skips_and_early_ends() {
        use Status::{Fail, Pass, Skip, Timeout};
        let (_folder, registry) = project();
        let first = [("z", Pass, 1234), ("y", Fail, 87), ("x", Pass, 0), ("w", Skip, 0), ("v", Timeout, 600)];
        let times = r#""x": 1,"y": 87,"z": 1200"#;
        assert_eq!(update(&registry, true, &first), times);
        assert_eq!(update(&registry, true, &[("z", Pass, 1290), ("y", Fail, 3), ("x", Skip, 0)]), times);
        assert_eq!(update(&registry, false, &[("z", Pass, 2960)]), times.replace("1200", "3000"));
    }

    #[test]
    fn forgets_a_test_only_when_its_whole_family_ran_without_it() {
        let (_folder, registry) = project();
        let both = update(&registry, true, &[("old", Status::Pass, 10), ("x", Status::Pass, 20)]);
        assert_eq!(update(&registry, true, &[("not listed here", Status::Skip, 0)]), both);
        assert_eq!(update(&registry, true, &[("x", Status::Pass, 20)]), r#""x": 20"#);
    }

    #[test]
    fn a_new_test_gets_the_median_of_its_family_or_else_of_all() {
        let (_folder, registry) = project();
        assert_eq!(Timings::load(&registry).unwrap().estimate(&case(0, "new")), None);
        let a = ("a".to_owned(), TimesById::from([("x".into(), 1), ("y".into(), 20), ("z".into(), 900)]));
        let b = ("b".to_owned(), TimesById::from([("w".into(), 5)]));
        assert_eq!(Timings::new(&registry, [a.clone()].into()).estimate(&case(1, "new")), Some(20));
        assert_eq!(Timings::new(&registry, [a, b].into()).estimate(&case(1, "new")), Some(5));
    }

    #[test]
    fn reads_a_file_from_windows_and_names_what_is_wrong_with_others() {
        let (_folder, registry) = project();
        let load = |text: &str| {
            std::fs::write(Timings::path(&registry), text).unwrap();
            Timings::load(&registry)
        };
        let good = "{\n\"version\": 1,\n\"families\": {\"a\": {\"x\": 7}}}\n";
        let windows = load(&format!("\u{feff}{}", good.replace('\n', "\r\n"))).unwrap();
        assert_eq!(windows.measured(&case(0, "x")), Some(7));
        assert_eq!(windows.digest(), load(good).unwrap().digest());
        assert_ne!(windows.digest(), load(&good.replace('7', "8")).unwrap().digest());
        for (text, expected) in [
            ("", "is empty"),
            (&good[..30], "is cut short"),
            (r#"{"later": 1, "version": 2}"#, "version 2, newer"),
            (&good.replace('7', "-7"), "line 3"),
            (&good.replace("\n\"f", "\n<<<<<<< HEAD\n\"f"), "merge conflict"),
            (&"[".repeat(100_000), "too deep"),
        ] {
            let error = load(text).unwrap_err();
            let named =
                error.message().contains("families.timings.json") && error.message().contains(expected);
            assert!(error.code() == 96 && named && error.help.is_some(), "{error}");
        }
        std::fs::File::create(Timings::path(&registry)).unwrap().set_len(65 << 20).unwrap();
        assert!(Timings::load(&registry).unwrap_err().message().contains("too large"));
    }
}
