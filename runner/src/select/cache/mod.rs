//! `--cached`: the records of tests that have passed, each with all that it looked at.

mod contents;
mod places;
mod record;
mod store;
mod view;

use std::rc::Rc;
use std::time::SystemTime;

pub use self::contents::FileContents;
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

/// For each test, so that a change of branch finds one.
const MOST_PASSES: usize = 4;

pub struct Cache {
    pub contents: FileContents,
    store: RecordStore,
    /// Never changed, since views know its values by their addresses.
    stored: Records,
    new: Records,
}

pub struct KeyedTest<'a> {
    pub family: &'a str,
    pub id: &'a str,
    pub key: TestKey,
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
        Ok(Self {
            contents: FileContents::new(&root, store.salt(), &stored.contents),
            store,
            stored,
            new: Records::default(),
        })
    }

    /// When the test passed with the inputs that it would have now.
    pub fn look_up(&mut self, view: &mut FamilyView, test: &KeyedTest) -> Result<SystemTime, CacheMiss> {
        let history =
            self.stored.tests.get(&self.name_of(test.family, test.id)).ok_or(CacheMiss::NoRecord)?;
        let mut misses = Vec::new();
        for pass in &history.passes {
            match view.difference(pass, test.key, &mut self.contents) {
                Some(miss) => misses.push(miss),
                None => return Ok(pass.at),
            }
        }
        let closest = misses.iter().find(|miss| matches!(miss, CacheMiss::Input(..)));
        Err(closest.or(misses.first()).cloned().unwrap_or(CacheMiss::NoRecord))
    }

    /// Whether any project has records. It costs one call.
    pub fn may_have_records(host: &Host) -> bool {
        host.cache().is_some_and(|folder| folder.join(store::FOLDER).exists())
    }

    /// For a test that has failed where nobody looked at its inputs, which may be those of any of its records.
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
            *path = view.places.expand(path).into();
        }
        Some(why)
    }

    /// For a test that is left out.
    pub fn confirm(&mut self, test: &KeyedTest) {
        let name = self.name_of(test.family, test.id);
        if let Some(history) = self.stored.tests.get(&name).filter(|history| history.obstacle.is_some()) {
            self.new.tests.insert(name, TestHistory { obstacle: None, ..history.clone() });
        }
    }

    /// For a test that has run, as none of its records held.
    pub fn record(
        &mut self,
        view: &FamilyView,
        test: &KeyedTest,
        inputs: Result<Vec<InputSet>, Uncacheable>,
    ) {
        let (name, at) = (self.name_of(test.family, test.id), SystemTime::now());
        let mut passes =
            self.stored.tests.get(&name).map(|history| history.passes.clone()).unwrap_or_default();
        let obstacle = match inputs {
            Ok(inputs) => {
                passes.insert(0, PassRecord { at, key: Rc::clone(&view.key), own_key: test.key, inputs });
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

    fn name_of(&self, family: &str, id: &str) -> Fingerprint {
        self.contents.salted((family, id))
    }
}
