//! `--cached`: the records of tests that have passed, each with all that the test looked at.
//!
//! A test is left out if one of its records still holds: its key is the same (command, variables, policy and so on),
//! and so is every path that it looked at. The engine decides which passes deserve a record. This folder keeps them.
//!
//! - [`Cache`] is the entry point. It holds the records as they were loaded, and what this run adds to them.
//! - `view` compares records with the file system, and makes new ones. `contents` hashes files for it.
//! - `record` has the types, `packed` their stored form, and `store` the files.
//! - `placeholders` keeps the checkout's path and variables' values out of stored paths.
//! - `readers` remembers which tests read the files of `changed-ignore`.

mod contents;
mod growing;
mod other_trees;
mod packed;
mod placeholders;
mod readers;
mod record;
mod shared;
mod store;
mod view;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

pub use self::contents::FileContents;
pub use self::growing::GrowingInputs;
pub use self::other_trees::OtherTrees;
pub use self::readers::{IgnoredReads, ReaderSet};
pub use self::record::{InputSet, TestKey};
use self::record::{PassRecord, Records, TestHistory};
use self::store::RecordStore;
pub use self::view::FamilyView;

use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::fingerprint::Fingerprint;
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::relative;
use crate::config::Registry;
use crate::model::{CacheMiss, Uncacheable};
use crate::select::SavePace;

/// Several passes of each test are kept, so that one still holds after a change of branch.
const MOST_PASSES: usize = 4;

pub struct Cache {
    pub contents: FileContents,
    store: RecordStore,
    /// The records as they were at the start of the run. Only these can make a test count as cached.
    stored: Records,
    /// The histories that this run has changed.
    new: Records,
    /// The tests among those that [`Self::save_so_far`] has still to write.
    unsaved: HashSet<Fingerprint>,
    pace: SavePace,
}

/// A test as the cache knows it.
pub struct KeyedTest<'a> {
    pub family: &'a str,
    pub id: &'a str,
    pub key: TestKey,
}

impl Cache {
    /// Loads the project's records. Nothing is written yet.
    pub fn open(host: &Host, registry: &Registry) -> Result<Self> {
        let folder = host.cache().ok_or_else(|| Error::setup("there is no home to keep records in"))?;
        let root = git::work_tree(&registry.root).unwrap_or_else(|_| registry.root.clone());
        let store = RecordStore::at(&folder, &project_name(registry, &root))?;
        let began = Instant::now();
        let stored = store.load();
        tracing::debug!(tests = stored.tests.len(), "the cache is loaded");
        Ok(Self {
            contents: FileContents::new(&root, store.salt(), &stored.contents),
            store,
            stored,
            new: Records::default(),
            unsaved: HashSet::new(),
            // A save loads the file again, so it takes at least as long.
            pace: SavePace::after(began),
        })
    }

    /// Call this before the tests run. One that lists the home, as Vite does, would else find it changed next time.
    pub fn make_folder(&self) {
        // Saving tries again, and reports an error.
        let _ = self.store.make_folder();
    }

    /// Returns when the test passed with the inputs that it would have now, or else why it must run.
    pub fn look_up(&mut self, view: &mut FamilyView, test: &KeyedTest) -> Result<SystemTime, CacheMiss> {
        let history =
            self.stored.tests.get(&self.name_of(test.family, test.id)).ok_or(CacheMiss::NoRecord)?;
        let mut misses = Vec::new();
        for pass in &history.passes {
            match view.difference(pass, test.key, &mut self.contents) {
                Some(miss) => {
                    tracing::debug!(
                        test = test.id,
                        is_key = matches!(miss, CacheMiss::Key(_)),
                        "a record does not hold"
                    );
                    misses.push(miss);
                }
                None => return Ok(pass.at),
            }
        }
        // A record that differs only in an input came nearer to holding than one with another key.
        let closest = misses.iter().find(|miss| matches!(miss, CacheMiss::Input(..)));
        Err(closest.or(misses.first()).cloned().unwrap_or(CacheMiss::NoRecord))
    }

    /// Whether any project has records. Asking costs one system call.
    pub fn may_have_records(host: &Host) -> bool {
        Self::folder(host).is_some_and(|folder| folder.exists())
    }

    /// Where the records of all projects lie.
    pub fn folder(host: &Host) -> Option<PathBuf> {
        Some(host.cache()?.join(store::FOLDER))
    }

    /// Drops the records of a test that failed in a run without `--cached`.
    ///
    /// Its inputs were not traced, so they may have been those of any of its records.
    pub fn forget(&mut self, family: &str, id: &str) {
        let name = self.name_of(family, id);
        if self.stored.tests.get(&name).is_some_and(|history| !history.passes.is_empty()) {
            let obstacle = Some((SystemTime::now(), Uncacheable::NotPassed));
            self.new.tests.insert(name, TestHistory { passes: Vec::new(), obstacle });
        }
    }

    /// Why the test's last run under `--cached` left no record, if it did not.
    pub fn obstacle(&self, view: &FamilyView, test: &KeyedTest) -> Option<Uncacheable> {
        let (_, mut why) = self.stored.tests.get(&self.name_of(test.family, test.id))?.obstacle.clone()?;
        if let Some(path) = why.path_mut() {
            *path = view.placeholders.expand(path).into();
        }
        Some(why)
    }

    /// Notes that the test was left out, so that the obstacle of an earlier run is no longer shown.
    pub fn confirm(&mut self, test: &KeyedTest) {
        let name = self.name_of(test.family, test.id);
        if let Some(history) = self.stored.tests.get(&name)
            && history.obstacle.is_some()
        {
            self.new.tests.insert(name, TestHistory { passes: history.passes.clone(), obstacle: None });
        }
    }

    /// Stores the result of a test that ran because none of its records held: its inputs, or why it leaves none.
    pub fn record(
        &mut self,
        view: &FamilyView,
        test: &KeyedTest,
        inputs: Result<Vec<InputSet>, Uncacheable>,
    ) {
        let name = self.name_of(test.family, test.id);
        let at = SystemTime::now();
        let mut passes =
            self.stored.tests.get(&name).map(|history| history.passes.clone()).unwrap_or_default();
        let obstacle = match inputs {
            Ok(inputs) => {
                passes.insert(0, PassRecord { at, key: view.key.clone(), own_key: test.key, inputs });
                passes.truncate(MOST_PASSES);
                None
            }
            Err(mut why) => {
                if let Some(path) = why.path_mut() {
                    *path = view.placeholders.abbreviate(path);
                }
                Some((at, why))
            }
        };
        self.new.tests.insert(name, TestHistory { passes, obstacle });
        self.unsaved.insert(name);
    }

    /// Drops the passes that this run has added. That is for a run with a finding that any test may have caused.
    pub fn distrust_new_passes(&mut self) {
        for name in Vec::from_iter(self.new.tests.keys().copied()) {
            self.drop_new_passes(name);
        }
    }

    /// The same for one test.
    pub fn distrust_new_pass(&mut self, family: &str, id: &str) {
        self.drop_new_passes(self.name_of(family, id));
    }

    /// Adds to the inputs of the pass that this run has recorded for a test, if it has.
    pub fn add_to_new_pass(&mut self, family: &str, id: &str, inputs: &InputSet) {
        let name = self.name_of(family, id);
        if let Some(TestHistory { passes, obstacle: None }) = self.new.tests.get_mut(&name)
            && let Some(newest) = passes.first_mut()
        {
            newest.inputs.push(inputs.clone());
        }
    }

    fn drop_new_passes(&mut self, name: Fingerprint) {
        let stored = self.stored.tests.get(&name).map_or(&[][..], |stored| &stored.passes);
        if let Some(history) = self.new.tests.get_mut(&name) {
            let before = history.passes.len();
            history.passes.retain(|pass| stored.iter().any(|old| old.at == pass.at));
            if history.passes.len() < before {
                self.unsaved.insert(name);
            }
        }
    }

    /// Whether there is something for [`Self::save_so_far`] to write, and the last save is long enough ago.
    pub fn is_save_due(&self) -> bool {
        !self.unsaved.is_empty() && self.pace.is_due()
    }

    /// Writes the results so far, but for those of the `withheld` tests. Each of these is a family and an id.
    pub fn save_so_far(&mut self, withheld: &[(&str, &str)]) {
        let began = Instant::now();
        let withheld: HashSet<Fingerprint> =
            withheld.iter().map(|(family, id)| self.name_of(family, id)).collect();
        let mut settled = Records::default();
        for name in self.unsaved.extract_if(|name| !withheld.contains(name)) {
            settled.tests.extend(self.new.tests.get(&name).map(|history| (name, history.clone())));
            settled.reads.extend(self.new.reads.get(&name).map(|reads| (name, reads.clone())));
        }
        if !settled.tests.is_empty() {
            // The end of the run writes all of this again, and reports an error.
            let _ = self.store.save(settled);
        }
        self.pace = SavePace::after(began);
    }

    /// Writes what this run has changed, if anything.
    pub fn save(self) -> Result<()> {
        let new = Records { contents: self.contents.to_store, ..self.new };
        if new == Records::default() { Ok(()) } else { self.store.save(new) }
    }

    fn name_of(&self, family: &str, id: &str) -> Fingerprint {
        self.contents.salted((family, id))
    }
}

/// The name under which a project's records are stored. `root` is the top of its checkout.
///
/// It is made of the repository's name and the registry's path in it, which all work trees share, and most CI jobs. If
/// two projects get the same name, the records of one merely fail to hold for the other.
fn project_name(registry: &Registry, root: &Path) -> String {
    let repository = git::path(root, &["rev-parse", "--git-common-dir"]).unwrap_or_else(|_| root.to_owned());
    let repository_name = repository.iter().rfind(|name| *name != ".git").unwrap_or_default();
    let registry_path = relative(&registry.root.join(registry.path.file_name().unwrap_or_default()), root);
    Digest::default().text(&repository_name.to_string_lossy()).text(&registry_path.to_string_lossy()).finish()
}
