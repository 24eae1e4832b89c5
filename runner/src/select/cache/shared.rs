//! A value that many records share, with an id under which work on it can be remembered.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

/// Names one [`SharedValue`] and its clones. It is never stored, and no other value in this process gets it.
///
/// An index into the file would not do: a save mixes records of two readings of the file with new ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SharedId(u64);

impl SharedId {
    fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// An immutable value that is cheap to clone. Comparing, hashing and storing it all ignore its id.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SharedValue<T> {
    #[serde(skip, default = "SharedId::next")]
    id: SharedId,
    value: Rc<T>,
}

impl<T> SharedValue<T> {
    pub fn new(value: T) -> Self {
        Self { id: SharedId::next(), value: Rc::new(value) }
    }

    pub fn id(&self) -> SharedId {
        self.id
    }
}

impl<T> Clone for SharedValue<T> {
    fn clone(&self) -> Self {
        Self { id: self.id, value: Rc::clone(&self.value) }
    }
}

impl<T> Deref for SharedValue<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Eq> PartialEq for SharedValue<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Eq> Eq for SharedValue<T> {}

impl<T: Hash> Hash for SharedValue<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.value.hash(hasher);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clone_has_the_same_id_and_the_id_is_not_stored() {
        let shared = SharedValue::new(7_u8);
        let bytes = postcard::to_stdvec(&shared).unwrap();
        assert_eq!(bytes, postcard::to_stdvec(&7_u8).unwrap());

        let first: SharedValue<u8> = postcard::from_bytes(&bytes).unwrap();
        let second: SharedValue<u8> = postcard::from_bytes(&bytes).unwrap();
        assert_eq!(first, second);
        assert_ne!(first.id(), second.id());
        assert_ne!(first.id(), shared.id());
        assert_eq!(first.clone().id(), first.id());
    }
}
