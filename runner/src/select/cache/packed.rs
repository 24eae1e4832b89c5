//! The form in which records are stored. A key, an input or a set of inputs that tests share is written once.
//!
//! The file's format has no field names, so the order of the fields here is part of the format.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::readers::IgnoredReads;
use super::record::{
    FamilyKey, InputSet, KnownContents, PassRecord, Records, StoredInput, TestHistory, TestKey,
};
use super::shared::{SharedId, SharedValue};
use crate::base::fingerprint::Fingerprint;
use crate::model::Uncacheable;

#[derive(Serialize, Deserialize)]
pub struct PackedRecords {
    keys: Vec<SharedValue<FamilyKey>>,
    inputs: Vec<SharedValue<StoredInput>>,
    /// Each set is a list of indices into `inputs`.
    sets: Vec<Vec<usize>>,
    tests: Vec<PackedHistory>,
    contents: KnownContents,
    reads: HashMap<Fingerprint, IgnoredReads>,
}

#[derive(Serialize, Deserialize)]
struct PackedHistory {
    test: Fingerprint,
    passes: Vec<PackedPass>,
    obstacle: Option<(SystemTime, Uncacheable)>,
}

#[derive(Serialize, Deserialize)]
struct PackedPass {
    at: SystemTime,
    /// An index into [`PackedRecords::keys`].
    key: usize,
    own_key: TestKey,
    /// Indices into [`PackedRecords::sets`].
    sets: Vec<usize>,
}

impl PackedRecords {
    pub fn pack(records: &Records) -> Self {
        let mut packer = RecordPacker::default();
        let mut tests = Vec::new();
        for (test, history) in &records.tests {
            let passes = history.passes.iter().map(|pass| packer.pack_pass(pass)).collect();
            tests.push(PackedHistory { test: *test, passes, obstacle: history.obstacle.clone() });
        }
        Self {
            keys: packer.keys.values,
            inputs: packer.inputs.values,
            sets: packer.sets.values,
            tests,
            contents: records.contents.clone(),
            reads: records.reads.clone(),
        }
    }

    /// Returns `None` if an index is out of range.
    pub fn unpack(self) -> Option<Records> {
        let mut sets = Vec::with_capacity(self.sets.len());
        for indices in &self.sets {
            sets.push(InputSet::new(values_at(indices, &self.inputs)?));
        }
        let mut tests = HashMap::with_capacity(self.tests.len());
        for history in self.tests {
            let mut passes = Vec::with_capacity(history.passes.len());
            for pass in history.passes {
                passes.push(PassRecord {
                    at: pass.at,
                    key: self.keys.get(pass.key)?.clone(),
                    own_key: pass.own_key,
                    inputs: values_at(&pass.sets, &sets)?,
                });
            }
            tests.insert(history.test, TestHistory { passes, obstacle: history.obstacle });
        }
        Some(Records { tests, contents: self.contents, reads: self.reads })
    }
}

fn values_at<T: Clone>(indices: &[usize], values: &[T]) -> Option<Vec<T>> {
    indices.iter().map(|index| values.get(*index).cloned()).collect()
}

/// Collects the distinct keys, inputs and sets of the passes that it packs.
#[derive(Default)]
struct RecordPacker {
    keys: DistinctValues<SharedValue<FamilyKey>>,
    inputs: DistinctValues<SharedValue<StoredInput>>,
    sets: DistinctValues<Vec<usize>>,
    /// A fork server's set is large and all its tests share it, so each set is gone through only once.
    packed_sets: HashMap<SharedId, usize>,
}

impl RecordPacker {
    fn pack_pass(&mut self, pass: &PassRecord) -> PackedPass {
        PackedPass {
            at: pass.at,
            key: self.keys.index_of(&pass.key),
            own_key: pass.own_key,
            sets: pass.inputs.iter().map(|set| self.pack_set(set)).collect(),
        }
    }

    fn pack_set(&mut self, set: &InputSet) -> usize {
        if let Some(index) = self.packed_sets.get(&set.id()) {
            return *index;
        }
        let inputs: Vec<usize> = set.iter().map(|input| self.inputs.index_of(input)).collect();
        let index = self.sets.index_of(&inputs);
        self.packed_sets.insert(set.id(), index);
        index
    }
}

/// A list that holds no value twice.
struct DistinctValues<T> {
    values: Vec<T>,
    indices: HashMap<T, usize>,
}

impl<T> Default for DistinctValues<T> {
    fn default() -> Self {
        Self { values: Vec::new(), indices: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> DistinctValues<T> {
    /// Adds the value if it is new.
    fn index_of(&mut self, value: &T) -> usize {
        let next = self.values.len();
        let index = *self.indices.entry(value.clone()).or_insert(next);
        if index == next {
            self.values.push(value.clone());
        }
        index
    }
}
