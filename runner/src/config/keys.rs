//! Which keys a family may have: the common ones, and those of its kind.

use std::collections::HashMap;

use serde::de::{self, DeserializeOwned, Visitor};
use toml::de::{DeTable, DeValue};

use super::{KindSyntax, KnownKinds, RegistrySource, TestGlobs, TextSpan, wire};
use crate::base::error::{Error, Result};
use crate::base::text::listed;

/// Takes the keys that are not common out of each family's table, and returns them by the family's name.
pub fn take_kinds_keys<'i>(
    source: &RegistrySource,
    document: &mut DeTable<'i>,
    kinds: &KnownKinds,
) -> Result<HashMap<String, DeTable<'i>>> {
    let common = field_names::<wire::FamilyTable>();
    let mut known = common.to_vec();
    for key in kinds.iter().flat_map(|kind| (kind.own_keys.names)()) {
        if !known.contains(key) {
            known.push(key);
        }
    }
    let mut taken = HashMap::new();
    // What is no table is left as it is, for serde to refuse.
    let Some(DeValue::Table(families)) = document.get_mut("family").map(|value| value.get_mut()) else {
        return Ok(taken);
    };
    for (name, table) in families.iter_mut() {
        let DeValue::Table(table) = table.get_mut() else { continue };
        if let Some(key) = table.keys().find(|key| !known.contains(&&**key.get_ref())) {
            return Err(source.unknown(&key.span(), "key", key.get_ref(), &known));
        }
        let (of_all, of_kind) = std::mem::take(table)
            .into_iter()
            .partition::<Vec<_>, _>(|(key, _)| common.contains(&&**key.get_ref()));
        *table = of_all.into_iter().collect();
        taken.insert(name.get_ref().to_string(), of_kind.into_iter().collect());
    }
    Ok(taken)
}

/// Refuses a key that only other kinds take.
pub fn check_keys_fit(
    source: &RegistrySource,
    table: &wire::FamilyTable,
    own_keys: &DeTable,
    kind: &KindSyntax,
    kinds: &KnownKinds,
) -> Result<()> {
    let refuse = |key: &str, span: &TextSpan, takes: &dyn Fn(&KindSyntax) -> bool| -> Error {
        let help = match kind.alternatives.iter().find(|(other, _)| *other == key) {
            Some((_, alternative)) => (*alternative).to_owned(),
            None => {
                let takers = listed(kinds.iter().filter(|kind| takes(kind)).map(|kind| kind.name));
                format!("remove it, or set `kind` to one that takes it: {takers}")
            }
        };
        source.error(span, format!("a {} family has no use for `{key}`", kind.name)).help(help)
    };
    let takes_globs = |kind: &KindSyntax| kind.test_globs != TestGlobs::Refused;
    for (key, span) in [
        ("tests", table.tests.as_ref().map(|list| &list.span)),
        ("exclude", table.exclude.as_ref().map(|list| &list.span)),
        ("remainder", table.remainder.as_ref().map(|flag| &flag.span)),
    ] {
        if !takes_globs(kind)
            && let Some(span) = span
        {
            return Err(refuse(key, span, &takes_globs));
        }
    }
    for (key, value) in own_keys {
        let takes = |kind: &KindSyntax| (kind.own_keys.names)().contains(&&**key.get_ref());
        if !takes(kind) {
            return Err(refuse(key.get_ref(), &value.span(), &takes));
        }
    }
    Ok(())
}

/// The keys of a struct that derives `Deserialize`, in order. serde tells them only to a deserializer.
pub fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut names = &[][..];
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
