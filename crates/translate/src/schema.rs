//! Puts the JSON schemas of tools in a form that most providers accept.

use serde_json::{Value, json};

use crate::json::items;

const ALTERNATIVES: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// Makes `schema` plain JSON Schema: Gemini writes types in capitals, and Codex marks some values
/// for OpenAI to encrypt.
pub fn standardise(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.remove("encrypted");
    for (keyword, content) in fields {
        match (keyword.as_str(), content) {
            ("type", Value::String(kind)) => kind.make_ascii_lowercase(),
            ("properties" | "$defs" | "definitions", Value::Object(schemas)) => {
                schemas.values_mut().for_each(standardise);
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(schemas)) => {
                schemas.iter_mut().for_each(standardise);
            }
            ("items" | "additionalProperties", inner) => standardise(inner),
            _ => {}
        }
    }
}

pub fn has_alternatives(schema: &Value) -> bool {
    ALTERNATIVES.iter().any(|keyword| schema.get(keyword).is_some())
}

/// Providers want an object at the top of a schema, and no alternatives there. So the properties of
/// all alternatives are merged.
pub fn as_object(schema: &Value) -> Value {
    let mut fields = schema.as_object().cloned().unwrap_or_default();
    let mut properties =
        fields.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for keyword in ALTERNATIVES {
        let Some(alternatives) = fields.remove(keyword) else { continue };
        for alternative in items(&alternatives) {
            for (name, property) in alternative["properties"].as_object().into_iter().flatten() {
                properties.entry(name).or_insert(property.clone());
            }
        }
    }
    fields.insert("type".into(), json!("object"));
    fields.insert("properties".into(), properties.into());
    let mut schema = fields.into();
    standardise(&mut schema);
    schema
}
