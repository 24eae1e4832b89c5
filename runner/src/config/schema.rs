//! The JSON schema of `families.toml`, for editors.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::{KnownKinds, wire};

pub fn schema(kinds: &KnownKinds) -> Schema {
    // Draft 7 is the newest that TOML editors read.
    let mut generator = SchemaSettings::draft07().into_generator();
    let mut family = wire::FamilyTable::json_schema(&mut generator).to_value();
    for kind in kinds {
        let own = (kind.own_keys.schema)(&mut generator);
        for (key, schema) in own.get("properties").and_then(Value::as_object).into_iter().flatten() {
            add_key(&mut family["properties"][key], schema);
        }
    }
    let names = kinds
        .iter()
        .map(|kind| json!({ "type": "string", "const": kind.name, "description": kind.description }));
    let definitions = generator.definitions_mut();
    definitions.insert(wire::KindName::schema_name().into(), json!({ "oneOf": Value::from_iter(names) }));
    definitions.insert(wire::FamilyTable::schema_name().into(), family);
    generator.into_root_schema_for::<wire::RegistryFile>()
}

/// A key of several kinds gets the description of each.
fn add_key(known: &mut Value, schema: &Value) {
    match (known["description"].as_str(), schema["description"].as_str()) {
        (Some(earlier), Some(added)) => known["description"] = format!("{earlier}\n{added}").into(),
        _ => *known = schema.clone(),
    }
}
