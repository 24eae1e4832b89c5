//! The JSON schema of `families.toml`, for editors.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::{KnownKinds, wire};

/// The schema of the types in `wire.rs`, with each kind's name and keys added to a family's table.
pub fn schema(kinds: &KnownKinds) -> Schema {
    // Draft 7 is the newest that TOML editors read.
    let mut generator = SchemaSettings::draft07().into_generator();
    let mut family = wire::FamilyTable::json_schema(&mut generator).to_value();
    for kind in kinds {
        let kind_schema = (kind.own_keys.schema)(&mut generator);
        let Some(keys) = kind_schema.get("properties").and_then(Value::as_object) else { continue };
        for (key, key_schema) in keys {
            add_key(&mut family["properties"][key], key_schema);
        }
    }
    let mut kind_names = Vec::new();
    for kind in kinds {
        kind_names.push(json!({ "type": "string", "const": kind.name, "description": kind.description }));
    }
    let definitions = generator.definitions_mut();
    definitions.insert(wire::KindName::schema_name().into(), json!({ "oneOf": kind_names }));
    definitions.insert(wire::FamilyTable::schema_name().into(), family);
    generator.into_root_schema_for::<wire::RegistryFile>()
}

/// `known` is what the schema has for the key so far. A key of several kinds gets the description of each.
fn add_key(known: &mut Value, schema: &Value) {
    match (known["description"].as_str(), schema["description"].as_str()) {
        (Some(earlier), Some(added)) => known["description"] = format!("{earlier}\n{added}").into(),
        _ => *known = schema.clone(),
    }
}
