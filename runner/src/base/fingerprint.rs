//! A hash that tells any two values apart, and gives nothing away of either.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

/// It rests on `std`'s `Hash`, so another build of tripline may get another for the same value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint([u8; 16]);

impl Fingerprint {
    pub fn of(value: impl Hash) -> Self {
        let (mut hasher, mut bytes) = (WideHasher(blake3::Hasher::new()), [0; 16]);
        value.hash(&mut hasher);
        hasher.0.finalize_xof().fill(&mut bytes);
        Self(bytes)
    }
}

struct WideHasher(blake3::Hasher);

impl Hasher for WideHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a value only writes to its hasher")
    }
}
