//! The tests that failed when they last ran, for `--rerun-failed`.
//!
//! The record lies in the user's cache, since the `checkout` guard watches the work tree and `.git` alike.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::RecordedResults;
use super::affected::AffectedFamilies;
use crate::base::digest::Digest;
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::base::stored::StoredFormat;
use crate::base::text::counted;
use crate::base::{atomic, stored};
use crate::config::Registry;
use crate::kinds::{kind_of, parse_file_test_id};
use crate::model::Status;
use crate::sys::locks;

const LOCK: &str = "failed.lock";
const WHOLE_RUNS: &str = "runs";
const FORMAT: StoredFormat = StoredFormat {
    noun: "record of failed tests",
    version: 1,
    max_mebibytes: 64,
    remedy: "run the tests once without --rerun-failed",
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct FailedTestsFile {
    version: u64,
    /// Each test's family, by its id.
    failed: BTreeMap<String, String>,
}

/// Adds a run to the record. The entry of a test that did not run stays as it was.
pub fn save(registry: &Registry, host: &Host, results: &RecordedResults) {
    let Some(path) = path(registry, host) else { return };
    let before = read_quietly(&path);
    if before.as_ref() != Some(&updated(before.clone(), results)) && update(&path, results).is_err() {
        // The old record would be taken for this run's.
        let _ = std::fs::remove_file(&path);
    }
}

fn read_quietly(path: &Path) -> Option<FailedTestsFile> {
    FORMAT.read_if_present(path).ok().flatten()
}

fn updated(before: Option<FailedTestsFile>, results: &RecordedResults) -> FailedTestsFile {
    let mut failed = before.map(|record| record.failed).unwrap_or_default();
    // A test that is missing from a family which ran whole no longer exists.
    let replaced = results.whole_families();
    failed.retain(|_, family| !replaced.contains(family.as_str()));
    // The result of a whole file replaces those of its cases that once ran alone.
    let ran: HashSet<&str> = results.tests.iter().map(|test| test.id).collect();
    failed.retain(|id, _| !ran.contains(parse_file_test_id(id).container()) || ran.contains(&**id));
    for test in &results.tests {
        match test.status {
            Status::Pass | Status::Skip | Status::Cached => failed.remove(test.id),
            _ => failed.insert(test.id.to_owned(), test.family.to_owned()),
        };
    }
    FailedTestsFile { version: FORMAT.version, failed }
}

/// The tests that failed or did not finish when they last ran.
pub fn reach(registry: &Registry, host: &Host) -> Result<AffectedFamilies> {
    let record: Option<FailedTestsFile> = match path(registry, host) {
        Some(path) => FORMAT.read_if_present(&path)?,
        None => None,
    };
    let Some(record) = record else {
        return Err(
            Error::new(ErrorClass::NoTests, "there is no record of an earlier run here").help(FORMAT.remedy)
        );
    };
    let mut affected = AffectedFamilies::default();
    let count = counted(record.failed.len(), "test", "tests");
    affected.notices.push((None, format!("{count} failed or did not finish when last run")));
    for (test_id, family_name) in record.failed {
        let families = match registry.family_named(&family_name) {
            Ok(family) => family..family + 1,
            // The family may have been renamed, so its tests may be in any other.
            Err(_) => 0..registry.families.len(),
        };
        for family in families {
            let part = affected.parts.entry(family).or_default();
            part.ids.insert(test_id.clone());
            kind_of(&registry.families[family]).add_successors(&test_id, part);
        }
    }
    Ok(affected)
}

/// The files that [`save`] writes, and the folder of the records for `show`.
pub fn files(registry: &Registry, host: &Host) -> Vec<PathBuf> {
    let Some(record) = path(registry, host) else { return Vec::new() };
    vec![record.with_file_name(LOCK), record.with_file_name(WHOLE_RUNS), record]
}

fn path(registry: &Registry, host: &Host) -> Option<PathBuf> {
    Some(host.cache()?.join(format!("failed-{}.json", name_for(&registry.path))))
}

/// Where `show` finds the last run of the registry at this path.
pub fn whole_run_path(registry: &Path, host: &Host) -> Option<PathBuf> {
    Some(host.cache()?.join(WHOLE_RUNS).join(format!("{}.json", name_for(registry))))
}

fn name_for(registry: &Path) -> String {
    Digest::default().text(&registry.to_string_lossy()).finish()
}

/// The record is read again under a lock, so that what another run has added meanwhile is kept.
fn update(path: &Path, results: &RecordedResults) -> Result<()> {
    stored::create_ignored_folder(path.parent().unwrap_or(path))?;
    let _lock = locks::exclusive(&path.with_file_name(LOCK), "waiting for another run to save its results")?;
    let record = &updated(read_quietly(path), results);
    atomic::write(path, &serde_json::to_vec(record).context(|| "cannot encode the record")?)
}
