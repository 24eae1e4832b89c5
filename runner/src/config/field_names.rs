//! Asks serde for the keys that a struct accepts, so that no list of keys is kept by hand.
//!
//! A derived `Deserialize` tells its field names only to a deserializer. [`FieldNameReader`] is a deserializer that
//! notes those names, and then fails.

use serde::de::{self, DeserializeOwned, Visitor};

/// The keys of a struct that derives `Deserialize`, in order.
pub fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut names: &[&str] = &[];
    let _ = T::deserialize(FieldNameReader(&mut names));
    names
}

struct FieldNameReader<'a>(&'a mut &'static [&'static str]);

impl<'de> de::Deserializer<'de> for FieldNameReader<'_> {
    type Error = de::value::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is no value"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
