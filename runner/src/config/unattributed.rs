//! `protect.unattributed`: one severity for every guard that compares, or a table with one for each.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Severity;
use crate::model::Guard;

pub struct UnattributedValue(UnattributedTable);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Unattributed")]
struct UnattributedTable {
    /// For files in the home, and `protect.paths`.
    home: Option<Severity>,
    /// For the checkout and its repository.
    checkout: Option<Severity>,
    /// For live and declared sessions.
    session: Option<Severity>,
}

impl UnattributedValue {
    /// The guards that are set to "warn".
    pub fn tolerated(&self) -> BTreeSet<Guard> {
        let UnattributedTable { home, checkout, session } = self.0;
        let mut guards = BTreeSet::new();
        for (guard, severity) in [(Guard::Home, home), (Guard::Checkout, checkout), (Guard::Session, session)]
        {
            if severity == Some(Severity::Warn) {
                guards.insert(guard);
            }
        }
        guards
    }
}

impl<'de> Deserialize<'de> for UnattributedValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UnattributedVisitor).map(Self)
    }
}

impl JsonSchema for UnattributedValue {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "UnattributedValue".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (for_all, for_each) =
            (generator.subschema_for::<Severity>(), generator.subschema_for::<UnattributedTable>());
        json_schema!({ "anyOf": [for_all, for_each] })
    }
}

struct UnattributedVisitor;

impl<'de> Visitor<'de> for UnattributedVisitor {
    type Value = UnattributedTable;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"fail\", \"warn\" or a table such as { session = \"warn\" }")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        let severity = Some(Severity::deserialize(text.into_deserializer())?);
        Ok(UnattributedTable { home: severity, checkout: severity, session: severity })
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        UnattributedTable::deserialize(MapAccessDeserializer::new(table))
    }
}
