//! Edits the text of a TOML file, keeping its comments and layout.

use std::path::Path;

use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, Table};

use super::field::{Field, value_at};

/// Sets a field to a string. Any other value removes the field, and the field's table too if runpen
/// made that table and nothing else is in it.
pub fn set(file: &Path, text: &str, field: Field<'_>, value: &Value) -> Result<String, String> {
    let mut document: DocumentMut = text.parse().map_err(|_| "it is not TOML")?;
    set_in(document.as_item_mut(), field, value).ok_or_else(|| field.blocked())?;
    let text = document.to_string();
    let table = &field.path[..field.path.len().saturating_sub(1)];
    if field.existing_depth < table.len() && value_at(file, &text, table)? == json!({}) {
        // The header is removed from the text, since `toml_edit` would take the comments above too.
        return Ok(text.replacen(&format!("[{}]\n", table.join(".")), "", 1));
    }
    Ok(text)
}

/// `field` is relative to `item`. Returns `None` if something on the way is not a table.
fn set_in(item: &mut Item, field: Field<'_>, value: &Value) -> Option<()> {
    let (name, rest) = field.path.split_first()?;
    if !rest.is_empty() {
        let new_table = new_table_for(item);
        let table = item.as_table_like_mut()?;
        let inner = Field { path: rest, existing_depth: field.existing_depth.saturating_sub(1) };
        set_in(table.entry(name).or_insert(new_table), inner, value)?;
        if field.existing_depth == 0
            && table.get(name)?.as_inline_table().is_some_and(|inline| inline.is_empty())
        {
            table.remove(name);
        }
        return Some(());
    }
    let table = item.as_table_like_mut()?;
    if let Some(text) = value.as_str() {
        let mut new = toml_edit::Value::from(text);
        if let Some(old) = table.get(name).and_then(Item::as_value) {
            *new.decor_mut() = old.decor().clone();
        }
        *table.entry(name).or_insert(Item::None) = new.into();
    } else {
        table.remove(name);
    }
    Some(())
}

/// An empty table, in the style that suits a child of `parent`.
fn new_table_for(parent: &Item) -> Item {
    let parent_has_header = parent.as_table().is_some_and(|table| {
        !table.is_implicit() && table.position().is_some_and(|position| position > 0)
    });
    let mut table = Table::new();
    table.set_implicit(true);
    // A header of the child's own would come between the parent and the comments at the parent's end.
    table.set_dotted(parent_has_header);
    if parent.is_inline_table() {
        toml_edit::value(table.into_inline_table())
    } else {
        Item::Table(table)
    }
}
