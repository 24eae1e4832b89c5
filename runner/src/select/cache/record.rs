//! What is kept of a test's runs, and its packed form, in which what tests share stands once.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::rc::Rc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::base::fingerprint::Fingerprint;
use crate::base::paths::AnyPath;
use crate::model::{KeyPart, Lookup, Uncacheable};

/// Every path here is [spelled](super::places::Places::spell), and every fingerprint is made with the secret.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Records {
    /// By the test's family and id.
    pub tests: HashMap<Fingerprint, TestHistory>,
    /// Of large files, by their stamps: the content, and when it was read.
    pub contents: HashMap<Fingerprint, (Fingerprint, SystemTime)>,
}

#[derive(Debug, Default, Clone, PartialEq)]
pub struct TestHistory {
    /// The newest first.
    pub passes: Vec<PassRecord>,
    /// If its last run left no record.
    pub obstacle: Option<(SystemTime, Uncacheable)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PassRecord {
    pub at: SystemTime,
    pub key: Rc<FamilyKey>,
    pub own_key: TestKey,
    /// Its own, and those of its fork server.
    pub inputs: Vec<InputSet>,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FamilyKey {
    pub parts: BTreeMap<KeyPart, Fingerprint>,
    /// The folder that held the checkout.
    pub around: AnyPath,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TestKey {
    pub command: Fingerprint,
    /// The files that its fork server loads, if it has one.
    pub loaded: Option<Fingerprint>,
}

pub type InputSet = Rc<Vec<Rc<StoredInput>>>;

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredInput {
    pub path: AnyPath,
    pub how: Lookup,
    pub state: Fingerprint,
}

/// Numbers are places in the first three lists.
#[derive(Serialize, Deserialize)]
pub struct PackedRecords {
    keys: Vec<Rc<FamilyKey>>,
    inputs: Vec<Rc<StoredInput>>,
    sets: Vec<Vec<usize>>,
    tests: Vec<PackedHistory>,
    contents: HashMap<Fingerprint, (Fingerprint, SystemTime)>,
}

#[derive(Serialize, Deserialize)]
struct PackedHistory {
    test: Fingerprint,
    passes: Vec<(SystemTime, usize, TestKey, Vec<usize>)>,
    obstacle: Option<(SystemTime, Uncacheable)>,
}

impl Records {
    pub fn retain(&mut self, is_kept: impl Fn(SystemTime) -> bool) {
        self.contents.retain(|_, (_, at)| is_kept(*at));
        self.tests.retain(|_, history| {
            history.passes.retain(|pass| is_kept(pass.at));
            history.obstacle.take_if(|(at, _)| !is_kept(*at));
            *history != TestHistory::default()
        });
    }

    /// The time that half of all entries are newer than.
    pub fn middle_time(&self) -> Option<SystemTime> {
        let of_tests = self.tests.values().flat_map(|history| {
            history.passes.iter().map(|pass| pass.at).chain(history.obstacle.iter().map(|(at, _)| *at))
        });
        let mut times = Vec::from_iter(of_tests.chain(self.contents.values().map(|(_, at)| *at)));
        times.sort_unstable();
        times.get(times.len().saturating_sub(1) / 2).copied()
    }

    pub fn pack(&self) -> PackedRecords {
        let (mut keys, mut inputs, mut sets) =
            (Numbered::default(), Numbered::default(), Numbered::default());
        // A fork server's set is large, and all its tests have the very same.
        let mut by_address = HashMap::new();
        let mut number_of = |set: &InputSet| {
            *by_address
                .entry(Rc::as_ptr(set))
                .or_insert_with(|| sets.number(&Vec::from_iter(set.iter().map(|input| inputs.number(input)))))
        };
        let mut pack_pass = |pass: &PassRecord| {
            (pass.at, keys.number(&pass.key), pass.own_key, pass.inputs.iter().map(&mut number_of).collect())
        };
        let tests = self.tests.iter().map(|(test, history)| PackedHistory {
            test: *test,
            passes: history.passes.iter().map(&mut pack_pass).collect(),
            obstacle: history.obstacle.clone(),
        });
        let tests = tests.collect();
        PackedRecords {
            keys: keys.list,
            inputs: inputs.list,
            sets: sets.list,
            tests,
            contents: self.contents.clone(),
        }
    }
}

impl PackedRecords {
    pub fn unpack(self) -> Option<Records> {
        fn pick<T: Clone>(numbers: &[usize], list: &[T]) -> Option<Vec<T>> {
            numbers.iter().map(|at| list.get(*at).cloned()).collect()
        }
        let sets: Vec<InputSet> =
            self.sets.iter().map(|set| pick(set, &self.inputs).map(Rc::new)).collect::<Option<_>>()?;
        let pass = |(at, key, own_key, inputs): (_, usize, _, Vec<usize>)| {
            Some(PassRecord { at, key: self.keys.get(key)?.clone(), own_key, inputs: pick(&inputs, &sets)? })
        };
        let tests = self.tests.into_iter().map(|PackedHistory { test, passes, obstacle }| {
            Some((
                test,
                TestHistory { passes: passes.into_iter().map(pass).collect::<Option<_>>()?, obstacle },
            ))
        });
        Some(Records { tests: tests.collect::<Option<_>>()?, contents: self.contents })
    }
}

struct Numbered<T> {
    list: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { list: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    fn number(&mut self, value: &T) -> usize {
        *self.numbers.entry(value.clone()).or_insert_with(|| {
            self.list.push(value.clone());
            self.list.len() - 1
        })
    }
}
