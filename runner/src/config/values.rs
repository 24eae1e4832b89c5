//! The shapes that a value in the file may take, each with its place in the text.
//!
//! | Type | Accepts |
//! |---|---|
//! | [`Located`] | Any value, and remembers where it is written |
//! | [`ListValue`] | `["a", "b"]`, or `"a"` alone |
//! | [`ScalarValue`] | `"text"`, `1` or `true`, each as text |
//! | [`NamedEntries`] | A table whose keys the user chooses |
//!
//! Each type implements `Deserialize` and `JsonSchema` by hand, so that the schema shows what the user may write.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, Range};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, SeqAccess, Visitor};
use toml::Spanned;

/// A range of bytes in the registry's text.
pub type TextSpan = Range<usize>;

/// A value, and where the file has it.
#[derive(Debug)]
pub struct Located<T> {
    pub value: T,
    pub span: TextSpan,
}

/// The value of a key that may be missing.
pub fn value_or<T: Copy>(value: &Option<Located<T>>, default: T) -> T {
    value.as_deref().copied().unwrap_or(default)
}

/// Whether a key is there and true.
pub fn is_set(flag: &Option<Located<bool>>) -> bool {
    value_or(flag, false)
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<T>::deserialize(deserializer)?;
        Ok(Self { span: spanned.span(), value: spanned.into_inner() })
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// A list, or its only item without the brackets.
#[derive(Debug)]
pub struct ListValue<T> {
    pub items: Vec<Located<T>>,
    pub span: TextSpan,
    /// Whether the one item was written without brackets.
    pub is_bare: bool,
}

/// The items of a list that may be missing.
pub fn items<T>(list: &Option<ListValue<T>>) -> impl Iterator<Item = &Located<T>> {
    list.iter().flat_map(|list| &list.items)
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ListValue<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Located { value, span } = Located::<OneOrMany<T>>::deserialize(deserializer)?;
        Ok(match value {
            OneOrMany::One(value) => {
                Self { items: vec![Located { value, span: span.clone() }], span, is_bare: true }
            }
            OneOrMany::Many(items) => Self { items, span, is_bare: false },
        })
    }
}

impl<T: JsonSchema> JsonSchema for ListValue<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("List_of_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [{ "type": "array", "items": item }, item] })
    }
}

/// This is read by a visitor, since `#[serde(untagged)]` would lose the spans and the reason for a refusal.
enum OneOrMany<T> {
    One(T),
    Many(Vec<Located<T>>),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = OneOrMany<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        T::deserialize(text.into_deserializer()).map(OneOrMany::One)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        T::deserialize(number.into_deserializer()).map(OneOrMany::One)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(OneOrMany::Many(items))
    }
}

/// Text, which a whole number or a truth value may spell without quotes.
#[derive(Debug)]
pub struct ScalarValue(pub String);

impl<'de> Deserialize<'de> for ScalarValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor)
    }
}

impl JsonSchema for ScalarValue {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "integer", "boolean"] })
    }
}

struct ScalarVisitor;

impl Visitor<'_> for ScalarVisitor {
    type Value = ScalarValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<ScalarValue, E> {
        Ok(ScalarValue(text.to_owned()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<ScalarValue, E> {
        Ok(ScalarValue(number.to_string()))
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<ScalarValue, E> {
        Ok(ScalarValue(truth.to_string()))
    }
}

/// A table whose keys the user chooses, in the file's order.
#[derive(Debug)]
pub struct NamedEntries<T>(pub Vec<(Located<String>, T)>);

/// The entries of a table that may be missing.
pub fn entries<T>(table: &Option<NamedEntries<T>>) -> impl Iterator<Item = &(Located<String>, T)> {
    table.iter().flat_map(|table| &table.0)
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NamedEntries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = BTreeMap::<Spanned<String>, T>::deserialize(deserializer)?;
        let mut entries = Vec::new();
        for (name, value) in table {
            entries.push((Located { span: name.span(), value: name.into_inner() }, value));
        }
        entries.sort_by_key(|(name, _)| name.span.start);
        Ok(Self(entries))
    }
}

impl<T: JsonSchema> JsonSchema for NamedEntries<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Table_of_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object", "additionalProperties": generator.subschema_for::<T>() })
    }
}
