//! What is remembered of the runs of each test.
//!
//! No record gives away a variable's value or a file's content: every path is stored
//! [with placeholders](super::placeholders), and fingerprints of such values are salted with the store's secret.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::readers::IgnoredReads;
use super::shared::SharedValue;
use crate::base::fingerprint::Fingerprint;
use crate::base::paths::AnyPath;
use crate::model::{KeyPart, Lookup, Uncacheable};

/// All that is remembered of one project.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Records {
    /// The key is the fingerprint of a test's family and id.
    pub tests: HashMap<Fingerprint, TestHistory>,
    pub contents: KnownContents,
    /// Has the same keys as `tests`, and does not expire.
    pub reads: HashMap<Fingerprint, IgnoredReads>,
}

/// Maps the fingerprint of a large file's stamps to that of its content, and the time when the file was read.
pub type KnownContents = HashMap<Fingerprint, (Fingerprint, SystemTime)>;

#[derive(Debug, Default, Clone, PartialEq)]
pub struct TestHistory {
    /// The newest pass comes first.
    pub passes: Vec<PassRecord>,
    /// When and why the test's last run left no record, if it left none.
    pub obstacle: Option<(SystemTime, Uncacheable)>,
}

/// One pass of a test, with everything that the pass depended on.
#[derive(Debug, Clone, PartialEq)]
pub struct PassRecord {
    pub at: SystemTime,
    pub key: SharedValue<FamilyKey>,
    pub own_key: TestKey,
    /// What the test read, and whatever else was read in its process before it.
    pub inputs: Vec<InputSet>,
}

/// What is known before a test starts, and is the same for all tests of its family.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FamilyKey {
    pub parts: BTreeMap<KeyPart, Fingerprint>,
    /// The folder that held the checkout.
    pub checkout_parent: AnyPath,
}

/// What is known before a test starts, and is that test's own.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TestKey {
    pub command: Fingerprint,
    /// The files that the test's server loads, if it has one, and the tests of its file that run before it.
    pub loaded: Option<Fingerprint>,
}

/// Some of the paths that a process looked at.
pub type InputSet = SharedValue<Vec<SharedValue<StoredInput>>>;

/// One look at one path.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredInput {
    pub path: AnyPath,
    pub how: Lookup,
    /// The fingerprint of what such a look could learn.
    pub state: Fingerprint,
}

impl Records {
    /// Drops every entry whose time is not to be kept, and the tests that then have none left.
    pub fn retain(&mut self, is_kept: impl Fn(SystemTime) -> bool) {
        self.contents.retain(|_, (_, at)| is_kept(*at));
        self.tests.retain(|_, history| {
            history.passes.retain(|pass| is_kept(pass.at));
            history.obstacle.take_if(|(at, _)| !is_kept(*at));
            *history != TestHistory::default()
        });
    }

    /// The time that half of all entries are newer than, unless there is no entry.
    pub fn median_time(&self) -> Option<SystemTime> {
        let mut times: Vec<SystemTime> = self.contents.values().map(|(_, at)| *at).collect();
        for history in self.tests.values() {
            times.extend(history.passes.iter().map(|pass| pass.at));
            if let Some((at, _)) = history.obstacle {
                times.push(at);
            }
        }
        times.sort_unstable();
        times.get(times.len().saturating_sub(1) / 2).copied()
    }
}
