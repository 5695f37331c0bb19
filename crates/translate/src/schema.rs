//! Tools' schemas, as each provider takes them.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::{items, text};

/// A schema may refer to itself.
const MAX_REFERENCES: usize = 3;
const GEMINI_KEEPS: [&str; 11] = [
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
/// These say nothing that a model would miss.
const IDLE: [&str; 5] = ["$schema", "$id", "$defs", "definitions", "additionalProperties"];

fn each_inner(schema: &mut Value, change: fn(&mut Value)) {
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(all)) => {
                all.values_mut().for_each(change)
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(all)) => all.iter_mut().for_each(change),
            ("items" | "additionalProperties", one) => change(one),
            _ => {}
        }
    }
}

/// As plain JSON Schema: Gemini writes types in capitals, and Codex has OpenAI encrypt some values.
pub fn standard(schema: &mut Value) {
    if let Some(fields) = schema.as_object_mut() {
        fields.remove("encrypted");
        if let Some(Value::String(kind)) = fields.get_mut("type") {
            kind.make_ascii_lowercase();
        }
    }
    each_inner(schema, standard);
}

/// Providers want an object at the top, and no alternatives there.
pub fn of_object(schema: &Value) -> Value {
    let mut fields = schema.as_object().cloned().unwrap_or_default();
    let mut properties =
        fields.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for all in ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|it| fields.remove(it)) {
        let theirs = items(&all).iter().filter_map(|it| it["properties"].as_object()).flatten();
        for (name, it) in theirs {
            properties.entry(name).or_insert(it.clone());
        }
    }
    fields.extend([("type".into(), json!("object")), ("properties".into(), properties.into())]);
    let mut schema = fields.into();
    standard(&mut schema);
    schema
}

/// Gemini takes a subset of OpenAPI, and refuses any keyword that it does not know.
pub fn for_gemini(schema: &Value, lost: &mut BTreeSet<String>) -> Value {
    Subset { top: schema, lost }.of(schema, 0)
}

struct Subset<'a> {
    top: &'a Value,
    lost: &'a mut BTreeSet<String>,
}

impl Subset<'_> {
    fn of(&mut self, schema: &Value, references: usize) -> Value {
        let mut out = Map::new();
        for (key, value) in schema.as_object().into_iter().flatten() {
            match (key.as_str(), value) {
                ("$ref" | "allOf", _) => {
                    let named = self
                        .top
                        .pointer(text(value).trim_start_matches('#'))
                        .filter(|_| value.is_string());
                    let all = named
                        .filter(|_| references < MAX_REFERENCES)
                        .into_iter()
                        .chain(items(value));
                    for inner in all {
                        out.extend(
                            self.of(inner, references + 1).as_object().cloned().unwrap_or_default(),
                        );
                    }
                }
                ("type", Value::Array(kinds)) => {
                    out.extend(
                        kinds.iter().find(|it| *it != "null").map(|it| (key.clone(), it.clone())),
                    );
                    out.extend(
                        kinds.contains(&json!("null")).then(|| ("nullable".into(), true.into())),
                    );
                }
                ("properties", Value::Object(all)) => {
                    let all: Map<_, _> = all
                        .iter()
                        .map(|(name, it)| (name.clone(), self.of(it, references)))
                        .collect();
                    out.extend((!all.is_empty()).then(|| (key.clone(), all.into())));
                }
                ("items", _) => drop(out.insert(key.clone(), self.of(value, references))),
                ("anyOf" | "oneOf", Value::Array(all)) => {
                    let (nulls, others): (Vec<_>, Vec<_>) =
                        all.iter().partition(|it| it["type"] == "null");
                    out.extend(nulls.first().map(|_| ("nullable".into(), true.into())));
                    out.insert(
                        "anyOf".into(),
                        others.into_iter().map(|it| self.of(it, references)).collect(),
                    );
                }
                ("required", Value::Array(all)) => {
                    let known =
                        all.iter().filter(|it| schema["properties"].get(text(it)).is_some());
                    out.insert(key.clone(), known.cloned().collect());
                }
                ("const", Value::String(_)) => drop(out.insert("enum".into(), json!([value]))),
                ("enum", Value::Array(all)) if all.iter().all(Value::is_string) => {
                    drop(out.insert(key.clone(), value.clone()))
                }
                (name, _) if name == "type" || GEMINI_KEEPS.contains(&name) => {
                    drop(out.insert(key.clone(), value.clone()))
                }
                (name, _) if IDLE.contains(&name) => {}
                (name, _) => drop(self.lost.insert(format!("the schema keyword `{name}`"))),
            }
        }
        if !out.contains_key("anyOf") {
            let usual = if out.contains_key("properties") || schema.get("$ref").is_some() {
                "object"
            } else {
                "string"
            };
            if out.entry("type").or_insert(usual.into()) == "array" {
                out.entry("items").or_insert(json!({"type": "string"}));
            }
        }
        out.into()
    }
}
