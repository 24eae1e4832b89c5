//! Which tests were seen to read the files of `changed-ignore`, for a push that changes only such files.
//!
//! Unlike a record of a pass, this is kept of every observed test, whatever its result. It only grows, since a test may
//! read other files on another branch.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::Cache;
use crate::base::fingerprint::Fingerprint;
use crate::base::git_index::is_index;
use crate::base::paths::relative;
use crate::config::Registry;
use crate::confine::InputTrace;
use crate::model::Lookup;
use crate::select::paths::FileGlobs;

/// Some tests, known only by the fingerprints of their names.
#[derive(Debug)]
pub struct ReaderSet {
    salt: Fingerprint,
    tests: HashSet<Fingerprint>,
}

impl ReaderSet {
    pub fn contains(&self, family: &str, id: &str) -> bool {
        self.tests.contains(&Fingerprint::of((self.salt, (family, id))))
    }
}

/// The fingerprints of the files of `changed-ignore` that a job looked at, and of the checkout's folders that it
/// listed.
pub type IgnoredReads = BTreeSet<Fingerprint>;

impl Cache {
    pub fn ignored_reads(
        &self,
        registry: &Registry,
        ignored: &FileGlobs,
        trace: &InputTrace,
    ) -> IgnoredReads {
        let mut reads = IgnoredReads::new();
        if registry.changed_ignore.is_empty() {
            return reads;
        }
        // `git ls-files` lists the whole project by reading the index.
        if trace.lookups.keys().any(|(path, _)| is_index(path)) {
            reads.insert(self.read_of(Path::new(""), true));
        }
        for (path, how) in trace.lookups.keys().filter(|(path, _)| path.starts_with(&self.contents.root)) {
            let path = relative(path, &registry.root);
            if *how == Lookup::List || ignored.covers(&path) {
                reads.insert(self.read_of(&path, *how == Lookup::List));
            }
        }
        reads
    }

    pub fn note_reads(&mut self, family: &str, id: &str, mut reads: IgnoredReads) {
        let name = self.name_of(family, id);
        let earlier = self.stored.reads.get(&name).cloned().unwrap_or_default();
        reads.extend(&earlier);
        if reads != earlier {
            self.new.reads.insert(name, reads);
        }
    }

    /// The tests that looked at one of the `changed` files, or listed a folder that has gained or lost one. The paths
    /// are relative to the registry.
    pub fn readers_of(&self, changed: &[PathBuf], added_or_removed: &[PathBuf]) -> Option<ReaderSet> {
        let mut wanted: IgnoredReads = changed.iter().map(|file| self.read_of(file, false)).collect();
        for folder in added_or_removed.iter().flat_map(|file| file.ancestors().skip(1)) {
            wanted.extend([self.read_of(folder, true), self.read_of(folder, false)]);
        }
        let mut tests = HashSet::new();
        for (test, reads) in &self.stored.reads {
            if !reads.is_disjoint(&wanted) {
                tests.insert(*test);
            }
        }
        if tests.is_empty() { None } else { Some(ReaderSet { salt: self.store.salt(), tests }) }
    }

    fn read_of(&self, path: &Path, is_listing: bool) -> Fingerprint {
        self.contents.salted((path.strip_prefix(".").unwrap_or(path), is_listing))
    }
}
