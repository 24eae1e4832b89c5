//! The state in which each test of a process must find its sandbox, and whether a test has left it so.
//!
//! The clean state is what there was when the process got ready, and what the fixtures of a wider scope have made
//! since. A fixture's part ends when the fixture is torn down, so what it fails to remove is then left behind too.
//!
//! This covers files and other processes. The process itself looks at its variables, folder, umask and threads.

use std::collections::HashSet;
use std::path::PathBuf;

use super::file_stamps::{self, FileStamps, StampChanges};
use crate::base::paths::{AnyPath, resolve};
use crate::guards::litter;
use crate::policy::Policy;
use crate::sys::process::{self, Process};

/// The most bytes by which the disk may fill while one process lives. Sandboxes often lie in memory.
const MOST_GROWTH: u64 = 1 << 30;

pub struct CleanState {
    folders: ComparedFolders,
    initial: FileStamps,
    /// `initial`, with the changes of `fixtures`.
    expected: FileStamps,
    /// Those that were there at first.
    processes: ProcessSet,
    /// The files in the checkout that have been written, and are no fixture's. They may be litter.
    unjudged: Vec<AnyPath>,
    /// The files in the checkout that have turned out to be no litter.
    harmless: HashSet<AnyPath>,
    /// Those that are set up, the oldest first.
    fixtures: Vec<FixturePart>,
    /// What there was before each fixture that is being set up. One may ask for another.
    unfinished: Vec<(FileStamps, ProcessSet)>,
    /// The free bytes of the sandbox's disk, when the process got ready or a fixture was last set up.
    room: u64,
}

/// The folders whose files a test must not change for the next.
#[derive(Clone)]
pub struct ComparedFolders {
    /// The sandbox, and then a private `/tmp`, with symlinks resolved.
    pub tops: Vec<PathBuf>,
    pub left_out: Vec<PathBuf>,
}

/// Each process as its id and its start time.
pub type ProcessSet = HashSet<(i32, u64)>;

struct FixturePart {
    id: u64,
    files: StampChanges,
    processes: ProcessSet,
    in_checkout: HashSet<AnyPath>,
}

impl CleanState {
    pub fn new(folders: ComparedFolders, processes: ProcessSet) -> Self {
        let mut initial = FileStamps::new();
        file_stamps::apply(&folders.changes(&mut initial), &mut initial);
        let room = folders.room();
        let expected = initial.clone();
        Self {
            folders,
            initial,
            expected,
            processes,
            unjudged: Vec::new(),
            harmless: HashSet::new(),
            fixtures: Vec::new(),
            unfinished: Vec::new(),
            room,
        }
    }

    /// Compares these folders no longer.
    pub fn leave_out(&mut self, folders: &[PathBuf]) {
        for folder in folders {
            if !self.folders.left_out.contains(folder) {
                self.folders.left_out.extend([folder.clone(), resolve(folder)]);
            }
        }
    }

    /// `written` are the files in the checkout since the last such list, here and in the methods below.
    pub fn fixture_begins(&mut self, processes: ProcessSet, written: Vec<AnyPath>) {
        self.unjudged.extend(written);
        let changed_by_the_test = self.folders.changes(&mut self.expected);
        let mut files = self.expected.clone();
        file_stamps::apply(&changed_by_the_test, &mut files);
        self.unfinished.push((files, processes));
    }

    pub fn fixture_made(&mut self, id: u64, mut processes: ProcessSet, written: Vec<AnyPath>) {
        let Some((mut files_before, before)) = self.unfinished.pop() else { return };
        let files = self.folders.changes(&mut files_before);
        processes.retain(|process| !before.contains(process));
        file_stamps::apply(&files, &mut self.expected);
        self.fixtures.push(FixturePart { id, files, processes, in_checkout: written.into_iter().collect() });
        self.room = self.folders.room();
    }

    pub fn fixtures_torn_down(&mut self, ids: &[u64]) {
        let gone: Vec<FixturePart> =
            self.fixtures.extract_if(.., |fixture| ids.contains(&fixture.id)).collect();
        if gone.iter().any(|fixture| !fixture.files.is_empty()) {
            self.expected = self.initial.clone();
            for fixture in &self.fixtures {
                file_stamps::apply(&fixture.files, &mut self.expected);
            }
        }
        self.unjudged.extend(gone.into_iter().flat_map(|fixture| fixture.in_checkout));
    }

    pub fn has_same_files(&mut self) -> bool {
        self.folders.changes(&mut self.expected).is_empty()
    }

    /// The folders that are left out only grow, so they must be emptied now and then.
    pub fn has_room(&self) -> bool {
        self.room.saturating_sub(self.folders.room()) <= MOST_GROWTH.min(self.room / 4)
    }

    /// Whether the checkout has litter that is no fixture's.
    pub fn has_new_litter(&mut self, mut written: Vec<AnyPath>, policy: &Policy) -> bool {
        written.append(&mut self.unjudged);
        written.retain(|path| {
            let is_of_a_fixture = self.fixtures.iter().any(|fixture| fixture.in_checkout.contains(path));
            !is_of_a_fixture && !self.harmless.contains(path) && path.symlink_metadata().is_ok()
        });
        if litter::check(policy, &written).is_some() {
            return true;
        }
        self.harmless.extend(written);
        false
    }

    /// Those of `all` that belong to the clean state, with all that they have started.
    pub fn known_processes(&self, all: &[Process]) -> HashSet<i32> {
        let is_known = |process: &&Process| {
            let identity = (process.pid, process.started);
            self.processes.contains(&identity)
                || self.fixtures.iter().any(|fixture| fixture.processes.contains(&identity))
        };
        process::with_descendants(all, all.iter().filter(is_known).map(|process| process.pid).collect())
    }
}

impl ComparedFolders {
    fn changes(&self, known: &mut FileStamps) -> StampChanges {
        file_stamps::changes(known, &self.tops, &self.left_out)
    }
    fn room(&self) -> u64 {
        rustix::fs::statvfs(&self.tops[0]).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fixtures_files_are_clean_until_it_is_torn_down_and_a_tests_never() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name| scratch.path().join(name);
        let folders = ComparedFolders { tops: vec![scratch.path().to_owned()], left_out: Vec::new() };
        let mut clean = CleanState::new(folders, ProcessSet::new());

        std::fs::write(at("of the test"), "").unwrap();
        clean.fixture_begins(ProcessSet::new(), Vec::new());
        std::fs::write(at("of the fixture"), "").unwrap();
        clean.fixture_made(7, ProcessSet::new(), Vec::new());
        assert!(!clean.has_same_files());
        std::fs::remove_file(at("of the test")).unwrap();
        assert!(clean.has_same_files());

        clean.fixtures_torn_down(&[7]);
        assert!(!clean.has_same_files());
        std::fs::remove_file(at("of the fixture")).unwrap();
        assert!(clean.has_same_files());
    }
}
