//! A short hash that is the same on every machine and in every release, which `std`'s hashers are not.
//!
//! Its results must never change, because released formats hold them: the name of the record of failed tests, the
//! digests in reports, and the mark in the hook script. [`super::fingerprint`] says when to use which of the two
//! hashes.

/// 64-bit FNV-1a over a sequence of fields. It notices accidental differences, and does not resist forgery.
#[derive(Debug, Clone, Copy)]
pub struct Digest(u64);

const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;

impl Default for Digest {
    fn default() -> Self {
        Self(FNV_OFFSET_BASIS)
    }
}

impl Digest {
    pub fn text(self, field: &str) -> Self {
        // No UTF-8 text holds this byte, so fields cannot run into each other.
        self.bytes(field.as_bytes()).bytes(&[0xff])
    }

    pub fn number(self, field: u64) -> Self {
        self.bytes(&field.to_le_bytes())
    }

    /// The digest as 16 hexadecimal digits.
    pub fn finish(self) -> String {
        format!("{:016x}", self.0)
    }

    fn bytes(self, bytes: &[u8]) -> Self {
        let mut hash = self.0;
        for byte in bytes {
            hash = (hash ^ u64::from(*byte)).wrapping_mul(FNV_PRIME);
        }
        Self(hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_test_vector() {
        assert_eq!(Digest::default().bytes(b"foobar").finish(), "85944171f73967e8");
    }

    #[test]
    fn fields_stay_apart() {
        let of = |first, second| Digest::default().text(first).text(second).finish();
        assert_ne!(of("ab", "c"), of("a", "bc"));
    }
}
