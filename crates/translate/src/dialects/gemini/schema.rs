//! Reduces a JSON schema to the subset of OpenAPI that Gemini takes. Gemini refuses any keyword
//! that it does not know.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::json::{items, text};

/// How many references within each other are followed. A schema may refer to itself.
const MAX_REFERENCE_DEPTH: usize = 3;
/// The keywords that Gemini takes as they are.
const KEPT_KEYWORDS: &[&str] = &[
    "type",
    "description",
    "title",
    "default",
    "nullable",
    "pattern",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
];
/// The keywords that say nothing a model would miss, so that leaving them out is no loss.
const IGNORED_KEYWORDS: &[&str] =
    &["$schema", "$id", "$defs", "definitions", "additionalProperties"];

/// Adds to `lost` each keyword that is left out.
pub fn to_gemini_subset(schema: &Value, lost: &mut BTreeSet<String>) -> Value {
    Reducer { root: schema, lost }.reduce(schema, 0).into()
}

struct Reducer<'a> {
    /// The schema that references point into.
    root: &'a Value,
    lost: &'a mut BTreeSet<String>,
}

impl Reducer<'_> {
    /// `depth` is the number of references that were followed to reach `schema`.
    fn reduce(&mut self, schema: &Value, depth: usize) -> Map<String, Value> {
        let mut reduced = Map::new();
        for (keyword, content) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), content) {
                ("$ref" | "allOf", _) => self.inline(content, depth, &mut reduced),
                ("type", Value::Array(kinds)) => {
                    if let Some(kind) = kinds.iter().find(|kind| *kind != "null") {
                        reduced.insert("type".into(), kind.clone());
                    }
                    if kinds.contains(&json!("null")) {
                        reduced.insert("nullable".into(), true.into());
                    }
                }
                ("properties", Value::Object(properties)) if properties.is_empty() => {}
                ("properties", Value::Object(properties)) => {
                    let properties = properties
                        .iter()
                        .map(|(name, property)| (name, self.reduce(property, depth)));
                    reduced.insert("properties".into(), properties.collect());
                }
                ("items", _) => {
                    reduced.insert("items".into(), self.reduce(content, depth).into());
                }
                ("anyOf" | "oneOf", Value::Array(alternatives)) => {
                    let (nulls, others): (Vec<_>, Vec<_>) =
                        alternatives.iter().partition(|alternative| alternative["type"] == "null");
                    if !nulls.is_empty() {
                        reduced.insert("nullable".into(), true.into());
                    }
                    let others = others.into_iter().map(|other| self.reduce(other, depth));
                    reduced.insert("anyOf".into(), others.collect());
                }
                ("required", Value::Array(names)) => {
                    let known =
                        names.iter().filter(|name| schema["properties"].get(text(name)).is_some());
                    reduced.insert("required".into(), known.cloned().collect());
                }
                ("const", Value::String(_)) => {
                    reduced.insert("enum".into(), json!([content]));
                }
                ("enum", Value::Array(choices)) if choices.iter().all(Value::is_string) => {
                    reduced.insert("enum".into(), content.clone());
                }
                (keyword, _) if KEPT_KEYWORDS.contains(&keyword) => {
                    reduced.insert(keyword.into(), content.clone());
                }
                (keyword, _) if IGNORED_KEYWORDS.contains(&keyword) => {}
                (keyword, _) => {
                    self.lost.insert(format!("the schema keyword `{keyword}`"));
                }
            }
        }
        add_missing_type(schema, &mut reduced);
        reduced
    }

    /// Merges into `reduced` the schema that `target` points to, or each schema that it lists.
    fn inline(&mut self, target: &Value, depth: usize, reduced: &mut Map<String, Value>) {
        if depth < MAX_REFERENCE_DEPTH
            && let Some(pointer) = target.as_str()
            && let Some(schema) = self.root.pointer(pointer.trim_start_matches('#'))
        {
            reduced.extend(self.reduce(schema, depth + 1));
        }
        for schema in items(target) {
            reduced.extend(self.reduce(schema, depth + 1));
        }
    }
}

/// Gemini wants a type on every schema that has no alternatives, and on the items of every array.
fn add_missing_type(schema: &Value, reduced: &mut Map<String, Value>) {
    if reduced.contains_key("anyOf") {
        return;
    }
    let is_object = reduced.contains_key("properties") || schema.get("$ref").is_some();
    let guess = if is_object { "object" } else { "string" };
    if reduced.entry("type").or_insert(guess.into()) == "array" {
        reduced.entry("items").or_insert(json!({"type": "string"}));
    }
}
