//! Edits the text of a JSON file, keeping its comments and layout.

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};

use super::field::Field;

/// Sets a field. Null removes the field.
pub fn set(text: &str, field: Field<'_>, value: &Value) -> Result<String, String> {
    edit_parent(text, field, |object, name| {
        match object.get(name) {
            Some(property) if value.is_null() => property.remove(),
            Some(property) => property.set_value(to_input(value)),
            None => {
                object.append(name, to_input(value));
            }
        }
        Some(())
    })
}

/// Adds an element to the end of an array, which is made if it is missing.
pub fn push(text: &str, field: Field<'_>, element: &Value) -> Result<String, String> {
    edit_parent(text, field, |object, name| {
        object.array_value_or_create(name)?.append(to_input(element));
        Some(())
    })
}

/// Takes back a [`push`]. If runpen made the array and nothing else is in it, the array goes too.
pub fn remove_element(text: &str, field: Field<'_>, element: &Value) -> Result<String, String> {
    edit_parent(text, field, |object, name| {
        let nodes = object.array_value(name)?.elements();
        let is_only_element = nodes.len() == 1;
        let is_element = |node: &CstNode| node.to_serde_value().as_ref() == Some(element);
        nodes.into_iter().rfind(is_element)?.remove();
        if is_only_element
            && field.existing_depth < field.path.len()
            && let Some(property) = object.get(name)
        {
            property.remove();
        }
        Some(())
    })
}

/// Adds a missing field to an object that is on one line, which [`set`] would spread over many.
/// `None` if the field exists, or if its object is empty or not on one line.
pub fn add_on_one_line(text: &str, mut path: &[String], value: Value) -> Option<String> {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    let root = parsed.ok()?.value?;
    let mut object = root.as_object()?;
    while let Some(property) = object.get(path.first()?) {
        object = property.value.as_object()?;
        path = &path[1..];
    }
    if text[object.range.start..object.range.end].contains('\n') {
        return None;
    }
    let (head, tail) = text.split_at(object.properties.last()?.range.end);
    let (name, inner_names) = path.split_first()?;
    let value = inner_names.iter().rev().fold(value, |inner, name| json!({name: inner}));
    Some(format!("{head}, {}: {value}{tail}", json!(name)))
}

/// Gives `change` the object that holds the field, and the field's name. If runpen made that object
/// and `change` leaves it empty, the object is removed.
fn edit_parent(
    text: &str,
    field: Field<'_>,
    change: impl FnOnce(&CstObject, &str) -> Option<()>,
) -> Result<String, String> {
    let root = CstRootNode::parse(text, &Default::default()).map_err(|error| error.to_string())?;
    let edit = || {
        let (name, parents) = field.path.split_last()?;
        let mut object = root.object_value_or_create()?;
        for parent in parents {
            object = object.object_value_or_create(parent)?;
        }
        change(&object, name)?;
        if parents.len() > field.existing_depth
            && is_blank(&object)
            && let Some(property) = object.parent().and_then(|parent| parent.as_object_prop())
        {
            property.remove();
        }
        Some(root.to_string())
    };
    edit().ok_or_else(|| field.blocked())
}

/// Whether an object has neither a field nor a comment.
fn is_blank(object: &CstObject) -> bool {
    object.to_string().split_whitespace().collect::<String>() == "{}"
}

fn to_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(elements) => CstInputValue::Array(elements.iter().map(to_input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, value)| (name.clone(), to_input(value))).collect(),
        ),
    }
}
