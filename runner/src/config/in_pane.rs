//! How the registry spells `in-pane`.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, Visitor};

use crate::model::InPane;

pub struct WrittenInPane(pub InPane);

impl<'de> Deserialize<'de> for WrittenInPane {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(InPaneVisitor).map(Self)
    }
}

impl JsonSchema for WrittenInPane {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "InPane".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "enum": [true, false, "named"] })
    }
}

struct InPaneVisitor;

impl Visitor<'_> for InPaneVisitor {
    type Value = InPane;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("true, false or \"named\"")
    }

    fn visit_bool<E: de::Error>(self, is_in_pane: bool) -> Result<InPane, E> {
        Ok(if is_in_pane { InPane::Default } else { InPane::No })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<InPane, E> {
        if text == "named" {
            Ok(InPane::Named)
        } else {
            Err(E::invalid_value(de::Unexpected::Str(text), &self))
        }
    }
}
