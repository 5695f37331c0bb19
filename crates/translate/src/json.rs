//! Small helpers for JSON. A value that is missing or of another type reads as empty.

use serde_json::Value;

pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

/// Removes the fields that are null or an empty list, which some providers refuse.
pub fn without_empty_fields(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, field| !field.is_null() && !field.as_array().is_some_and(Vec::is_empty));
    }
    object
}
