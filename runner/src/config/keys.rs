//! Which keys a family may have: the common ones, and those of its kind.
//!
//! The common keys are the fields of [`wire::FamilyTable`], and serde refuses any other there. So the keys of kinds are
//! taken out of the document before serde reads it, and are later handed to the family's kind.

use std::collections::HashMap;

use toml::de::{DeTable, DeValue};

use super::field_names::field_names;
use super::{KindSyntax, KnownKinds, RegistrySource, TestGlobs, TextSpan, wire};
use crate::base::error::{Error, Result};
use crate::base::text::listed;

/// Takes the keys that are not common out of each family's table, and returns them by the family's name.
///
/// A key that no kind knows is refused here.
pub fn take_kind_keys<'text>(
    source: &RegistrySource,
    document: &mut DeTable<'text>,
    kinds: &KnownKinds,
) -> Result<HashMap<String, DeTable<'text>>> {
    let common_keys = field_names::<wire::FamilyTable>();
    let known_keys = all_family_keys(common_keys, kinds);
    let mut keys_by_family = HashMap::new();
    // A value that should be a table and is not stays as it is, for serde to refuse.
    let Some(DeValue::Table(families)) = document.get_mut("family").map(|value| value.get_mut()) else {
        return Ok(keys_by_family);
    };
    for (family_name, table) in families.iter_mut() {
        let DeValue::Table(table) = table.get_mut() else { continue };
        let mut kind_keys = DeTable::default();
        for (key, value) in std::mem::take(table) {
            let name: &str = key.get_ref();
            if !known_keys.contains(&name) {
                return Err(source.unknown(&key.span(), "key", name, &known_keys));
            }
            if common_keys.contains(&name) {
                table.insert(key, value);
            } else {
                kind_keys.insert(key, value);
            }
        }
        keys_by_family.insert(family_name.get_ref().to_string(), kind_keys);
    }
    Ok(keys_by_family)
}

/// The common keys and then those of each kind, each once.
fn all_family_keys(common_keys: &[&'static str], kinds: &KnownKinds) -> Vec<&'static str> {
    let mut keys = common_keys.to_vec();
    for kind in kinds {
        for key in (kind.own_keys.names)() {
            if !keys.contains(key) {
                keys.push(key);
            }
        }
    }
    keys
}

/// Refuses a key that only other kinds take.
pub fn check_keys_fit(
    source: &RegistrySource,
    table: &wire::FamilyTable,
    own_keys: &DeTable,
    kind: &KindSyntax,
    kinds: &KnownKinds,
) -> Result<()> {
    let mut written: Vec<(&str, TextSpan)> = Vec::new();
    if let Some(tests) = &table.tests {
        written.push(("tests", tests.span.clone()));
    }
    if let Some(exclude) = &table.exclude {
        written.push(("exclude", exclude.span.clone()));
    }
    if let Some(remainder) = &table.remainder {
        written.push(("remainder", remainder.span.clone()));
    }
    for (key, value) in own_keys {
        written.push((key.get_ref(), value.span()));
    }
    for (key, span) in written {
        if !takes_key(kind, key) {
            return Err(wrong_kind_error(source, key, &span, kind, kinds));
        }
    }
    Ok(())
}

/// Whether the kind has a use for a key that not every kind takes.
fn takes_key(kind: &KindSyntax, key: &str) -> bool {
    match key {
        "tests" | "exclude" | "remainder" => kind.test_globs != TestGlobs::Refused,
        _ => (kind.own_keys.names)().contains(&key),
    }
}

fn wrong_kind_error(
    source: &RegistrySource,
    key: &str,
    span: &TextSpan,
    kind: &KindSyntax,
    kinds: &KnownKinds,
) -> Error {
    let error = source.error(span, format!("a {} family has no use for `{key}`", kind.name));
    if let Some((_, alternative)) = kind.alternatives.iter().find(|(other_key, _)| *other_key == key) {
        return error.help(*alternative);
    }
    let takers = listed(kinds.iter().filter(|other| takes_key(other, key)).map(|other| other.name));
    error.help(format!("remove it, or set `kind` to one that takes it: {takers}"))
}
