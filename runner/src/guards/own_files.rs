//! Recognises the changes that are accounted for: the run's own reports and log, and litter that a test has been
//! named for already.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::watch::Change;
use crate::base::bounded::read_start;
use crate::model::{FileIdentity, Guard};
use crate::sys::pipeline;

/// Of a file that may be the run's own log, this much is searched at each end.
const SEARCHED: u64 = 8 << 20;

#[derive(Default)]
pub struct AccountedFiles {
    files: HashSet<PathBuf>,
    /// The folders above those files, which the run may have had to make.
    folders: HashSet<PathBuf>,
    /// Words of the run's first line of output.
    log_mark: String,
    /// The files that the run's output is known to go to.
    streams: OnceCell<HashSet<FileIdentity>>,
}

/// The words by which a log of the run with this id is known.
pub fn log_mark(run_id: &str) -> String {
    format!("(run {run_id})")
}

impl AccountedFiles {
    pub fn new(run_id: &str) -> Self {
        Self { log_mark: log_mark(run_id), ..Self::default() }
    }

    /// Accounts for a file, or for a folder with all that it holds.
    pub fn add(&mut self, file: &Path) {
        self.folders.extend(file.ancestors().skip(1).map(Path::to_owned));
        self.files.insert(file.to_owned());
    }

    pub fn explains(&self, change: &Change) -> bool {
        let guard = change.guard();
        let (Change::File(_, change) | Change::LikeANeighbours(change)) = change else { return false };
        change.path.ancestors().any(|path| self.files.contains(path))
            || (self.folders.contains(&*change.path) && change.path.is_dir())
            || (guard == Guard::Checkout && self.is_log(&change.path))
    }

    /// Whether the run's own output goes to this file, directly or through a program like `tee`.
    fn is_log(&self, path: &Path) -> bool {
        let Some(found) = path.metadata().ok().filter(|found| found.is_file()) else { return false };
        if self.streams.get_or_init(pipeline::destinations).contains(&FileIdentity::from(&found)) {
            return true;
        }
        self.has_mark_from(path, 0)
            || (found.len() >= SEARCHED && self.has_mark_from(path, found.len() - SEARCHED))
    }

    fn has_mark_from(&self, path: &Path, start: u64) -> bool {
        let Ok(mut file) = File::open(path) else { return false };
        let Ok(bytes) = file.seek(SeekFrom::Start(start)).and_then(|_| read_start(file, SEARCHED)) else {
            return false;
        };
        memchr::memmem::find(&bytes, self.log_mark.as_bytes()).is_some()
    }
}
