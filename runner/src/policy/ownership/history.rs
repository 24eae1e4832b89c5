//! Tells the tests' own files from the user's by where each came from.
//!
//! A file is the tests' own if one of these holds:
//!
//! - It was made after the run began. The file system keeps that time.
//! - This run's `before` wrote it, and git ignores it.
//! - An earlier run's tests left it, and nobody but `before` has touched it. [`leftovers`] records those.
//! - The run's *journal* has it, or a folder above it. Each observer adds the paths that it lets tests change. So a
//!   leftover stays the tests' own once one of them has written to it, and so does a new hard link to an old file.
//!
//! This is asked when a test first tries to change a file. Listing the ignored folders and temp folders beforehand
//! would cost time in proportion to their size.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::leftovers;
use crate::base::clock::changed_at;
use crate::base::fingerprint::Fingerprint;
use crate::base::paths::AnyPath;

/// What the runner tells its workers of the run. By default, no file that exists is the tests' own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunHistory {
    pub began: Option<SystemTime>,
    /// When each `before` line ran. Under `diagnose`, that may be earlier than `began`.
    pub before_times: Vec<Range<SystemTime>>,
    /// Each entry of this file is a path and a NUL.
    pub journal: Option<AnyPath>,
    /// The record of leftovers, if the user has a place for one.
    pub leftovers: Option<AnyPath>,
}

/// One process's view of the run's history.
pub struct FileHistory {
    run: RunHistory,
    journal: RefCell<JournalView>,
    leftovers: OnceCell<HashSet<Fingerprint>>,
}

#[derive(Default)]
struct JournalView {
    paths: HashSet<PathBuf>,
    reader: Option<BufReader<File>>,
    /// The start of an entry that another process is still writing.
    partial_entry: Vec<u8>,
    writer: Option<File>,
}

impl FileHistory {
    pub fn new(run: &RunHistory) -> Self {
        Self { run: run.clone(), journal: RefCell::default(), leftovers: OnceCell::new() }
    }

    /// Whether something is at this path that is not the tests' own.
    pub fn is_users(&self, path: &Path) -> bool {
        let Ok(file) = path.symlink_metadata() else { return false };
        !self.is_new(&file) && !self.is_left_by_tests(path)
    }

    /// Like [`Self::is_users`], for the sign of an installation. What `before` installs is shared by all tests, and
    /// stays protected from each.
    pub fn is_installed(&self, sign: &Path) -> bool {
        let Ok(file) = sign.symlink_metadata() else { return false };
        (self.is_made_by_before(sign) || !self.is_new(&file)) && !self.is_left_by_tests(sign)
    }

    /// Whether this is a file, and `before` wrote its content last. A new mode or a new link is no write.
    pub fn is_written_by_before(&self, path: &Path) -> bool {
        let Ok(file) = path.symlink_metadata() else { return false };
        !file.is_dir() && file.modified().is_ok_and(|time| self.is_during_before(time))
    }

    pub fn is_made_by_before(&self, path: &Path) -> bool {
        path.symlink_metadata().and_then(|file| file.created()).is_ok_and(|time| self.is_during_before(time))
    }

    pub fn has_before(&self) -> bool {
        !self.run.before_times.is_empty()
    }

    /// Whether tests of this run have changed the path, or those of an earlier run have left it as it is.
    pub fn is_left_by_tests(&self, path: &Path) -> bool {
        // The record is asked first. A test that changes the file after that has put it in the journal before.
        let is_leftover = leftovers::as_left_by_a_test(path).is_some_and(|file| self.has_leftover(file));
        is_leftover || self.is_reset_by_before(path) || self.is_changed_by_this_run(path)
    }

    /// Whether this is a leftover that `before` has touched since, as `cp -p` does to put a fixture back.
    fn is_reset_by_before(&self, path: &Path) -> bool {
        self.has_before()
            && path.symlink_metadata().is_ok_and(|file| self.is_during_before(changed_at(&file)))
            && leftovers::whatever_its_content(path).is_some_and(|file| self.has_leftover(file))
    }

    pub fn has_leftover(&self, file: Fingerprint) -> bool {
        let read = || self.run.leftovers.as_deref().map(leftovers::read).unwrap_or_default();
        self.leftovers.get_or_init(read).contains(&file)
    }

    pub fn is_changed_by_this_run(&self, path: &Path) -> bool {
        let mut journal = self.journal.borrow_mut();
        if !journal.covers(path) {
            journal.catch_up(self.run.journal.as_deref());
        }
        journal.covers(path)
    }

    /// Whether the journal has this very path.
    pub fn has_journal_entry(&self, path: &Path) -> bool {
        let mut journal = self.journal.borrow_mut();
        journal.catch_up(self.run.journal.as_deref());
        journal.paths.contains(path)
    }

    /// Makes the path, with all that will lie under it, the tests' own for the rest of the run.
    ///
    /// If the journal cannot be written, other workers err on the safe side and may take the path for the user's.
    #[cfg_attr(
        not(target_os = "linux"),
        allow(dead_code, reason = "only the observer sees what tests change")
    )]
    pub fn add_to_journal(&self, path: &Path) {
        let journal = &mut *self.journal.borrow_mut();
        if journal.covers(path) {
            return;
        }
        journal.paths.insert(path.to_owned());
        if journal.writer.is_none()
            && let Some(file) = &self.run.journal
        {
            journal.writer = File::options().append(true).create(true).open(file).ok();
        }
        if let Some(writer) = &mut journal.writer {
            let _ = writer.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat());
        }
    }

    /// A file system that keeps no times of creation has no new files, but for those in the journal.
    fn is_new(&self, file: &Metadata) -> bool {
        let Ok(made) = file.created() else { return false };
        let mut starts = self.run.before_times.iter().map(|time| time.start).chain(self.run.began);
        // A time in the future is from before the clock was set back.
        starts.any(|start| start < made) && made <= SystemTime::now()
    }

    fn is_during_before(&self, time: SystemTime) -> bool {
        self.run.before_times.iter().any(|before| before.contains(&time))
    }
}

impl JournalView {
    fn covers(&self, path: &Path) -> bool {
        !self.paths.is_empty() && path.ancestors().any(|step| self.paths.contains(step))
    }

    /// Reads the entries that have been added since the last call.
    fn catch_up(&mut self, file: Option<&Path>) {
        if self.reader.is_none() {
            self.reader = file.and_then(|file| File::open(file).ok()).map(BufReader::new);
        }
        let Some(reader) = &mut self.reader else { return };
        while reader.read_until(0, &mut self.partial_entry).is_ok()
            && let Some(path) = self.partial_entry.strip_suffix(b"\0")
        {
            self.paths.insert(OsStr::from_bytes(path).into());
            self.partial_entry.clear();
        }
    }
}
