//! The record of the last run of a registry, for `tripline show`.
//!
//! A run replaces the record as it begins, with one that has no results, and again as it ends. So a run that is killed
//! or fails to build never leaves an older run to pass for the last. Of runs that overlap, the one that began last
//! keeps the record.
//!
//! `shrinking` bounds what is kept, and `page` words it.

mod page;
mod shrinking;

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::Report;
use super::rerun::RerunCommand;
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::base::paths::entries_of;
use crate::base::stored::{StoredFormat, create_ignored_folder};
use crate::base::text::one_line;
use crate::model::FileIdentity;
use crate::select::last_run::whole_run_path;
use crate::sys::wait::Deadline;

const FORMAT: StoredFormat = StoredFormat {
    noun: "record of a run",
    version: 1,
    max_mebibytes: 32,
    remedy: "run `tripline test` again",
};
/// The oldest records of other registries go when there are more than this, or when they take more room together.
const MOST_RECORDS: usize = 50;
const MOST_BYTES_OF_ALL: u64 = 128 << 20;

#[derive(Serialize, Deserialize)]
struct RunRecord {
    version: u64,
    started_unix_ms: u64,
    command: String,
    state: RecordState,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum RecordState {
    Begun,
    TooLarge,
    Ended { report: Box<Report>, rerun: RerunCommand },
}

/// The record of a run that is under way.
pub struct OpenRecord {
    path: PathBuf,
    record: RunRecord,
    /// The file stays locked while the run lives, by which `show` tells a running run from a killed one.
    file: File,
}

impl OpenRecord {
    /// Returns `None` if no record can be kept, which fails no run. `command` must hold no secret.
    pub fn begin(host: &Host, registry: &Path, command: String) -> Option<Self> {
        let path = whole_run_path(registry, host)?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let started_unix_ms = now.as_millis() as u64;
        let record =
            RunRecord { version: FORMAT.version, started_unix_ms, command, state: RecordState::Begun };
        match write_first(&path, &record) {
            Ok(file) => Some(Self { path, record, file }),
            Err(cause) => {
                tracing::debug!(%cause, "the run cannot be recorded for `show`");
                // The old record would be taken for this run's.
                let _ = fs::remove_file(&path);
                None
            }
        }
    }

    /// Adds the results, which must hold no secret. Returns whether `show` now has them.
    pub fn end(mut self, mut report: Report, rerun: RerunCommand) -> bool {
        if let Some(command) = report.runs.first().and_then(|run| run.command.clone()) {
            self.record.command = command;
        }
        shrinking::shrink(&mut report);
        self.record.state = RecordState::Ended { report: Box::new(report), rerun };
        let written = self.write_last();
        if let Err(cause) = &written {
            tracing::debug!(%cause, "the results cannot be recorded for `show`");
        }
        written.unwrap_or(false)
    }

    fn write_last(&mut self) -> io::Result<bool> {
        let mut bytes = serde_json::to_vec(&self.record)?;
        let fits = bytes.len() as u64 <= FORMAT.max_mebibytes << 20;
        if !fits {
            self.record.state = RecordState::TooLarge;
            bytes = serde_json::to_vec(&self.record)?;
        }
        let folder = folder_of(&self.path);
        let draft = draft_in(folder, &bytes)?;
        let _turn = take_turn(folder)?;
        if FileIdentity::from(&self.path.metadata()?) != FileIdentity::from(&self.file.metadata()?) {
            return Ok(false);
        }
        draft.persist(&self.path)?;
        remove_oldest(folder);
        Ok(fits)
    }
}

fn write_first(path: &Path, record: &RunRecord) -> io::Result<File> {
    let folder = folder_of(path);
    create_ignored_folder(folder_of(folder)).map_err(|error| io::Error::other(error.message()))?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let draft = draft_in(folder, &serde_json::to_vec(record)?)?;
    // Where files cannot be locked, `show` only takes a running run for one that has ended early.
    let _ = draft.as_file().try_lock();
    let _turn = take_turn(folder)?;
    Ok(draft.persist(path)?)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Only the user can read the draft. It is not synced, since a record is not worth a wait for the disk.
fn draft_in(folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    Ok(draft)
}

/// Locks the folder. A run that was suspended while it held the lock must not hold up another for long.
fn take_turn(folder: &Path) -> io::Result<File> {
    let lock = File::open(folder)?;
    let is_free = || !matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
    let _ = Deadline::after(Duration::from_secs(2)).wait_until(is_free);
    Ok(lock)
}

fn remove_oldest(folder: &Path) {
    let mut files = Vec::from_iter(entries_of(folder).filter_map(|path| Some((path.metadata().ok()?, path))));
    files.sort_by_key(|(file, _)| Reverse(file.modified().ok()));
    let mut bytes = 0;
    for (newer, (file, path)) in files.iter().enumerate() {
        bytes += file.len();
        if (newer >= MOST_RECORDS || bytes > MOST_BYTES_OF_ALL) && !is_in_use(path) {
            let _ = fs::remove_file(path);
        }
    }
}

fn is_in_use(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// A run that has ended, as it was kept.
pub struct LastRun {
    /// When it began, and with which command.
    title: String,
    report: Report,
    rerun: RerunCommand,
}

impl LastRun {
    /// It is an error if the last run of this registry left no results.
    pub fn read(host: &Host, registry: &Path) -> Result<Self> {
        let nothing = |summary: String| Error::new(ErrorClass::NoTests, one_line(&summary));
        let path = whole_run_path(registry, host);
        // This is asked first, so that a run which ends meanwhile is not taken for one that was killed.
        let is_running = path.as_deref().is_some_and(is_in_use);
        let record: Option<RunRecord> = match &path {
            Some(path) => FORMAT.read_if_present(path)?,
            None => None,
        };
        let Some(RunRecord { started_unix_ms, command, state, .. }) = record else {
            let summary = format!("there is no record of a run of {}", registry.display());
            return Err(nothing(summary).help("`tripline test` makes one"));
        };
        let title = format!("`{command}`, {}", page::when(started_unix_ms));
        match state {
            RecordState::Ended { report, rerun } => Ok(Self { title, report: *report, rerun }),
            RecordState::Begun if is_running => {
                Err(nothing(format!("the last run ({title}) is still going")))
            }
            RecordState::Begun => Err(nothing(format!("the last run ({title}) ended without results"))
                .help("it was refused, failed to build or was killed; run it again to see why")),
            RecordState::TooLarge => Err(nothing(format!("the last run ({title}) was too large to keep"))
                .help("`tripline test --json FILE` writes a report of any size")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    fn host_in(home: &Path) -> Host {
        Host { homes: vec![home.to_owned()], ..Host::default() }
    }

    #[test]
    fn of_runs_that_overlap_the_later_one_keeps_the_record() {
        let home = tempfile::tempdir().unwrap();
        let (host, registry) = (host_in(home.path()), Path::new("/app/families.toml"));
        let begin = |command: &str| OpenRecord::begin(&host, registry, command.into()).unwrap();
        let (first, second) = (begin("first"), begin("second"));
        assert!(!first.end(Report::default(), RerunCommand::default()));
        let error = LastRun::read(&host, registry).err().unwrap().message();
        assert!(error.contains("`second`") && error.contains("still going"), "{error}");
        assert!(second.end(samples::eventful(), RerunCommand::default()));
        assert_eq!(LastRun::read(&host, registry).unwrap().report, samples::eventful());
    }

    #[test]
    fn only_so_many_registries_have_a_record() {
        let home = tempfile::tempdir().unwrap();
        for number in 0..MOST_RECORDS + 3 {
            let record =
                OpenRecord::begin(&host_in(home.path()), number.to_string().as_ref(), String::new()).unwrap();
            record.end(Report::default(), RerunCommand::default());
        }
        assert_eq!(entries_of(&home.path().join(".cache/tripline/runs")).count(), MOST_RECORDS);
    }
}
