//! A cryptographic hash of any value: 128 bits of BLAKE3.
//!
//! Use a [`Fingerprint`] where a collision could let a changed test pass from the cache, or where the value may be a
//! secret. Another build of tripline may get another fingerprint for the same value, so a mismatch must cost no more
//! than running a test again.
//!
//! Use a [`Digest`](super::digest::Digest) for a name or a mark that other releases and machines must reproduce.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

/// The hash of what a value feeds to `std`'s `Hash`, which may differ between builds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint([u8; Fingerprint::BYTES]);

impl Fingerprint {
    pub const BYTES: usize = 16;

    pub fn bytes(&self) -> [u8; Self::BYTES] {
        self.0
    }

    pub fn of(value: impl Hash) -> Self {
        let mut hasher = Blake3Adapter(blake3::Hasher::new());
        value.hash(&mut hasher);
        let mut bytes = [0; Self::BYTES];
        hasher.0.finalize_xof().fill(&mut bytes);
        Self(bytes)
    }
}

impl From<[u8; Fingerprint::BYTES]> for Fingerprint {
    fn from(bytes: [u8; Fingerprint::BYTES]) -> Self {
        Self(bytes)
    }
}

/// Lets `Hash` feed BLAKE3. The result is read from the inner hasher, since `Hasher::finish` has only 64 bits.
struct Blake3Adapter(blake3::Hasher);

impl Hasher for Blake3Adapter {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a value only writes to its hasher")
    }
}
