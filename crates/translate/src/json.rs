//! Small helpers for JSON. A value that is missing or of another type reads as empty.

use serde_json::{Map, Value};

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

/// The items of a list, to change them.
pub fn items_mut<'a>(object: &'a mut Value, key: &str) -> &'a mut [Value] {
    object.get_mut(key).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// Sets the field at `path`, and makes the objects on the way to it.
pub fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    let mut place = object;
    for key in path {
        if !place.is_object() {
            *place = Value::Object(Map::new());
        }
        place = &mut place[key];
    }
    *place = value.into();
}

/// Takes the field at `path` out, and with it each object on the way that this leaves empty.
pub fn remove(object: &mut Value, path: &[&str]) -> Option<Value> {
    let (key, rest) = path.split_first()?;
    let fields = object.as_object_mut()?;
    if rest.is_empty() {
        return fields.shift_remove(*key);
    }
    let inner = fields.get_mut(*key)?;
    let removed = remove(inner, rest)?;
    if inner.as_object().is_some_and(Map::is_empty) {
        fields.shift_remove(*key);
    }
    Some(removed)
}

/// Keeps only those items of the list under `key` that `is_kept` accepts.
pub fn retain(object: &mut Value, key: &str, is_kept: impl FnMut(&Value) -> bool) {
    if let Some(Value::Array(list)) = object.get_mut(key) {
        list.retain(is_kept);
    }
}

/// A field of Google's, which takes each name in camel case and in snake case.
pub fn google_field<'a>(object: &'a Value, camel_case: &str) -> &'a Value {
    object.get(camel_case).unwrap_or_else(|| &object[snake_case(camel_case)])
}

pub fn snake_case(camel_case: &str) -> String {
    let mut snake_case = String::new();
    for letter in camel_case.chars() {
        if letter.is_ascii_uppercase() {
            snake_case.push('_');
        }
        snake_case.push(letter.to_ascii_lowercase());
    }
    snake_case
}
