//! `--cached`: the records of tests that have passed, each with all that it looked at.

mod contents;
mod places;
mod record;
mod store;
mod view;

use std::collections::HashSet;
use std::rc::Rc;
use std::time::SystemTime;

pub use self::contents::FileContents;
pub use self::record::InputSet;
use self::record::{PassRecord, Records, TestHistory};
use self::store::RecordStore;
pub use self::view::FamilyView;
use super::last_run;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::fingerprint::Fingerprint;
use crate::base::git;
use crate::base::host::Host;
use crate::base::paths::relative;
use crate::config::Registry;
use crate::model::{CacheMiss, Uncacheable};

/// For each test, so that a change of branch finds one.
const MOST_PASSES: usize = 4;

pub struct Cache {
    pub contents: FileContents,
    store: RecordStore,
    /// Never changed, since views know its values by their addresses.
    stored: Records,
    new: Records,
    failed_when_last_run: HashSet<String>,
}

pub struct KeyedTest<'a> {
    pub family: &'a str,
    pub id: &'a str,
    pub command: Fingerprint,
}

impl Cache {
    /// Writes nothing.
    pub fn open(host: &Host, registry: &Registry) -> Result<Self> {
        let folder = host.cache().ok_or_else(|| Error::setup("there is no home to keep records in"))?;
        let root = git::work_tree(&registry.root).unwrap_or_else(|_| registry.root.clone());
        // By name, which all work trees share, and most CI jobs. A namesake's records can only fail to hold.
        let repository =
            git::path(&root, &["rev-parse", "--git-common-dir"]).unwrap_or_else(|_| root.clone());
        let name = repository.iter().rfind(|name| *name != ".git").unwrap_or_default();
        let inner = relative(&registry.root.join(registry.path.file_name().unwrap_or_default()), &root);
        let project = Digest::default().text(&name.to_string_lossy()).text(&inner.to_string_lossy());
        let store = RecordStore::at(&folder, &project.finish())?;
        let stored = store.load();
        let in_work_tree = host.pushed_from.as_ref().map(|top| top.join(&inner));
        Ok(Self {
            contents: FileContents::new(&root, store.salt(), &stored.contents),
            failed_when_last_run: last_run::failed_ids(in_work_tree.as_ref().unwrap_or(&registry.path), host),
            store,
            stored,
            new: Records::default(),
        })
    }

    /// When the test passed with the inputs that it would have now.
    pub fn look_up(&mut self, view: &mut FamilyView, test: &KeyedTest) -> Result<SystemTime, CacheMiss> {
        let history = self.stored.tests.get(&self.name_of(test)).ok_or(CacheMiss::NoRecord)?;
        let mut misses = Vec::new();
        for pass in &history.passes {
            match view.difference(pass, test.command, &mut self.contents) {
                Some(miss) => misses.push(miss),
                None if self.has_failed_unrecorded(test, history) => return Err(CacheMiss::FailedSince),
                None => return Ok(pass.at),
            }
        }
        let closest = misses.iter().find(|miss| matches!(miss, CacheMiss::Input(..)));
        Err(closest.or(misses.first()).cloned().unwrap_or(CacheMiss::NoRecord))
    }

    /// A failure under `--cached` had other inputs than every record. Any other may have had the same.
    fn has_failed_unrecorded(&self, test: &KeyedTest, history: &TestHistory) -> bool {
        self.failed_when_last_run.contains(test.id)
            && !matches!(history.obstacle, Some((_, Uncacheable::NotPassed)))
    }

    /// Why the test's last run under `--cached` left no record, if it did not.
    pub fn obstacle(&self, view: &FamilyView, test: &KeyedTest) -> Option<Uncacheable> {
        let (_, mut why) = self.stored.tests.get(&self.name_of(test))?.obstacle.clone()?;
        if let Some(path) = why.path_mut() {
            *path = view.places.expand(path).into();
        }
        Some(why)
    }

    /// For a test that is left out.
    pub fn confirm(&mut self, test: &KeyedTest) {
        let name = self.name_of(test);
        if let Some(history) = self.stored.tests.get(&name).filter(|history| history.obstacle.is_some()) {
            self.new.tests.insert(name, TestHistory { obstacle: None, ..history.clone() });
        }
    }

    /// For a test that has run. Its result takes the place of any record that held all the same.
    pub fn record(
        &mut self,
        view: &mut FamilyView,
        test: &KeyedTest,
        inputs: Result<Vec<InputSet>, Uncacheable>,
    ) {
        let (name, at) = (self.name_of(test), SystemTime::now());
        let mut passes =
            self.stored.tests.get(&name).map(|history| history.passes.clone()).unwrap_or_default();
        passes.retain(|pass| view.difference(pass, test.command, &mut self.contents).is_some());
        let obstacle = match inputs {
            Ok(inputs) => {
                passes.insert(0, PassRecord { at, key: Rc::clone(&view.key), command: test.command, inputs });
                passes.truncate(MOST_PASSES);
                None
            }
            Err(mut why) => {
                if let Some(path) = why.path_mut() {
                    *path = view.places.spell(path);
                }
                Some((at, why))
            }
        };
        self.new.tests.insert(name, TestHistory { passes, obstacle });
    }

    /// For a run with a finding that any of its tests may have caused.
    pub fn distrust_new_passes(&mut self) {
        for (name, history) in &mut self.new.tests {
            let earlier = self.stored.tests.get(name).map_or(&[][..], |history| &history.passes);
            history.passes.retain(|pass| earlier.iter().any(|it| it.at == pass.at));
        }
    }

    pub fn save(self) -> Result<()> {
        let new = Records { contents: self.contents.to_store, ..self.new };
        if new == Records::default() { Ok(()) } else { self.store.save(new) }
    }

    fn name_of(&self, test: &KeyedTest) -> Fingerprint {
        self.contents.salted((test.family, test.id))
    }
}
