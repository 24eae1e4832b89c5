//! The changes that need no explaining: the command's own reports and log, and what a test has been named for.

use crate::sys::pipeline;
use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use std::path::{Path, PathBuf};

use super::watch::Change;
use crate::model::{FileIdentity, Guard};

/// Of a file that may be the run's own log, this much is searched at each end.
const SEARCHED: u64 = 8 << 20;

#[derive(Default)]
pub struct AccountedFiles {
    files: HashSet<PathBuf>,
    /// The folders that hold them.
    folders: HashSet<PathBuf>,
    /// What the run's first line of output has in it.
    log_mark: String,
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

    pub fn add(&mut self, file: &Path) {
        self.folders.extend(file.ancestors().skip(1).map(Path::to_owned));
        self.files.insert(file.to_owned());
    }

    pub fn explains(&self, change: &Change) -> bool {
        let Change::File(guard, change) = change else { return false };
        change.path.ancestors().any(|path| self.files.contains(path))
            || (self.folders.contains(&*change.path) && change.path.is_dir())
            || (*guard == Guard::Checkout && self.is_log(&change.path))
    }

    /// Whether the run's own output goes to this file, directly or through a program like `tee`.
    fn is_log(&self, path: &Path) -> bool {
        let Some(found) = path.metadata().ok().filter(|found| found.is_file()) else { return false };
        let is_stream =
            self.streams.get_or_init(pipeline::destinations).contains(&FileIdentity::from(&found));
        let has_mark = |start: u64| {
            let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
            file.seek(SeekFrom::Start(start)).ok()?;
            file.take(SEARCHED).read_to_end(&mut bytes).ok()?;
            memchr::memmem::find(&bytes, self.log_mark.as_bytes())
        };
        is_stream || has_mark(0).or_else(|| has_mark(found.len().checked_sub(SEARCHED)?)).is_some()
    }
}
