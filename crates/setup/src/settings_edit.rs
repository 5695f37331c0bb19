//! Changes one of the user's settings files and takes the change back, keeping all else.

use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use runpen_agents::{Edit, parse_file};
use runpen_store::Hash;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, Table};

const BOM: &str = "\u{feff}";

/// An edit that was made. It holds none of the rest of the file, which may have keys.
#[derive(Clone, Serialize, Deserialize)]
pub struct Made {
    path: Vec<String>,
    pub value: Value,
    /// It is an item or lines that were added, and replaced nothing.
    is_added: bool,
    pub before: Value,
    /// How many of the path's keys were there already.
    #[serde(default)]
    depth: usize,
    /// To restore every byte while the file is as it was left: its hash, and what replaced what.
    left: Hash,
    range: [usize; 2],
    replaced: String,
}

fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == "toml")
}

/// Has `change` work on the text less its byte-order mark, with plain line ends if all are alike.
fn plainly(
    text: &str,
    change: impl FnOnce(&str) -> Result<String, String>,
) -> Result<String, String> {
    let (mark, body) = text.strip_prefix(BOM).map_or(("", text), |body| (BOM, body));
    let has_returns =
        body.contains("\r\n") && body.matches('\n').count() == body.matches("\r\n").count();
    Ok(match has_returns {
        true => mark.to_owned() + &change(&body.replace("\r\n", "\n"))?.replace('\n', "\r\n"),
        false => mark.to_owned() + &change(body)?,
    })
}

pub fn make(file: &Path, text: &mut String, edit: &Edit) -> Result<Made, String> {
    let (path, value) = match edit {
        Edit::Set(path, value) | Edit::Push(path, value) => (*path, value.clone()),
        Edit::Append(lines) => (&[][..], lines.as_str().into()),
    };
    let path: Vec<_> = path.iter().map(|key| (*key).to_owned()).collect();
    let before = (!path.is_empty()).then(|| value_at(file, text, &path)).transpose()?;
    let is_there = |len: &usize| value_at(file, text, &path[..*len]).is_ok_and(|it| !it.is_null());
    let depth = (1..=path.len()).take_while(is_there).count();
    let changed = plainly(text, |body| match edit {
        // Below the comments at the end, which belong to the table above them.
        Edit::Set(..) if is_toml(file) && depth == 0 && path.len() > 1 => {
            let gap = if body.is_empty() || body.ends_with('\n') { "" } else { "\n" };
            Ok(format!("{body}{gap}{}", set(file, "", &path, 0, &value)?))
        }
        Edit::Set(..) if let Some(text) = in_one_line(file, body, &path, value.clone()) => Ok(text),
        Edit::Push(..) if let Some(text) = in_one_line(file, body, &path, json!([value])) => {
            Ok(text)
        }
        Edit::Set(..) => set(file, body, &path, depth, &value),
        Edit::Push(..) => in_json(body, &path, depth, |object, key| {
            object.array_value_or_create(key)?.append(input(&value));
            Some(())
        }),
        Edit::Append(lines) if body.is_empty() || body.ends_with('\n') => {
            Ok(format!("{body}{lines}"))
        }
        Edit::Append(lines) => Ok(format!("{body}\n{lines}")),
    })?;
    let same = |pairs: &mut dyn Iterator<Item = (char, char)>| {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum::<usize>()
    };
    let start = same(&mut text.chars().zip(changed.chars()));
    let end = same(&mut text[start..].chars().rev().zip(changed[start..].chars().rev()));
    let made = Made {
        is_added: !matches!(edit, Edit::Set(..)),
        before: before.filter(|_| matches!(edit, Edit::Set(..))).unwrap_or_default(),
        left: Hash::of(changed.as_bytes()),
        range: [start, changed.len() - end],
        replaced: text[start..text.len() - end].to_owned(),
        path,
        value,
        depth,
    };
    *text = changed;
    Ok(made)
}

pub fn take_back(file: &Path, text: &mut String, made: &Made) -> Result<(), String> {
    let [start, end] = made.range;
    if Hash::of(text.as_bytes()) == made.left && text.get(start..end).is_some() {
        text.replace_range(start..end, &made.replaced);
        return Ok(());
    }
    *text = plainly(text, |body| {
        if made.path.is_empty() {
            return Ok(body.replacen(made.value.as_str().unwrap_or_default(), "", 1));
        }
        match (made.is_added, value_at(file, body, &made.path)?) {
            (false, now) if now == made.value => {
                set(file, body, &made.path, made.depth, &made.before)
            }
            (true, Value::Array(items)) if items.contains(&made.value) => {
                in_json(body, &made.path, made.depth, |object, key| {
                    let is_ours =
                        |item: &CstNode| item.to_serde_value().as_ref() == Some(&made.value);
                    object.array_value(key)?.elements().into_iter().rfind(is_ours)?.remove();
                    object
                        .get(key)
                        .into_iter()
                        .filter(|_| items.len() == 1 && made.depth < made.path.len())
                        .for_each(|list| list.remove());
                    Some(())
                })
            }
            // The user has changed it since, so it is theirs.
            _ => Ok(body.to_owned()),
        }
    })?;
    Ok(())
}

fn value_at(file: &Path, text: &str, path: &[String]) -> Result<Value, String> {
    let all = parse_file(file, text.as_bytes())?;
    Ok(path.iter().fold(&all, |value, key| &value[key]).clone())
}

/// Adds a missing key to an object that is on one line, which the editor would spread over many.
fn in_one_line(file: &Path, text: &str, mut path: &[String], value: Value) -> Option<String> {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    let root = parsed.ok().filter(|_| !is_toml(file))?.value?;
    let mut object = root.as_object()?;
    while let Some(inner) = object.get(path.first()?) {
        (object, path) = (inner.value.as_object()?, &path[1..]);
    }
    let at = object
        .properties
        .last()
        .filter(|_| !text[object.range.start..object.range.end].contains('\n'))?
        .range
        .end;
    let value = path[1..].iter().rev().fold(value, |inner, key| json!({key: inner}));
    Some(format!("{}, {}: {value}{}", &text[..at], json!(path[0]), &text[at..]))
}

/// Null removes the key, and what that leaves empty past the first `depth` keys.
fn set(
    file: &Path,
    text: &str,
    path: &[String],
    depth: usize,
    value: &Value,
) -> Result<String, String> {
    if is_toml(file) {
        let mut document: DocumentMut = text.parse().map_err(|_| "it is not TOML")?;
        set_in_toml(document.as_item_mut(), path, depth, value).ok_or_else(|| in_the_way(path))?;
        let (text, table) = (document.to_string(), &path[..path.len().saturating_sub(1)]);
        // By its text, since the editor would take the comments above it too.
        let is_spent = depth < table.len() && value_at(file, &text, table)? == json!({});
        return Ok(if is_spent {
            text.replacen(&format!("[{}]\n", table.join(".")), "", 1)
        } else {
            text
        });
    }
    in_json(text, path, depth, |object, key| {
        match (object.get(key), value) {
            (Some(property), Value::Null) => property.remove(),
            (Some(property), _) => property.set_value(input(value)),
            (None, _) => drop(object.append(key, input(value))),
        }
        Some(())
    })
}

fn set_in_toml(item: &mut Item, path: &[String], depth: usize, value: &Value) -> Option<()> {
    let (key, rest) = path.split_first()?;
    let is_inline = item.is_inline_table();
    let has_header = item
        .as_table()
        .is_some_and(|it| !it.is_implicit() && it.position().is_some_and(|it| it > 0));
    let table = item.as_table_like_mut()?;
    if !rest.is_empty() {
        let mut new = Table::new();
        new.set_implicit(true);
        // A header of its own would come between the table and the comments at its end.
        new.set_dotted(has_header);
        let new =
            if is_inline { toml_edit::value(new.into_inline_table()) } else { Item::Table(new) };
        set_in_toml(table.entry(key).or_insert(new), rest, depth.saturating_sub(1), value)?;
        if depth == 0 && table.get(key)?.as_inline_table().is_some_and(|it| it.is_empty()) {
            table.remove(key);
        }
    } else if let Some(text) = value.as_str() {
        let mut new = toml_edit::Value::from(text);
        if let Some(old) = table.get(key).and_then(Item::as_value) {
            *new.decor_mut() = old.decor().clone();
        }
        *table.entry(key).or_insert(Item::None) = new.into();
    } else {
        table.remove(key);
    }
    Some(())
}

fn in_the_way(path: &[String]) -> String {
    format!("`{}` cannot be set, since another kind of value is in its way", path.join("."))
}

/// Gives `change` the object that holds the last key. One that it leaves empty goes,
/// unless it is among the first `depth`.
fn in_json(
    text: &str,
    path: &[String],
    depth: usize,
    change: impl FnOnce(&CstObject, &str) -> Option<()>,
) -> Result<String, String> {
    let root = CstRootNode::parse(text, &Default::default()).map_err(|error| error.to_string())?;
    let changed = || {
        let (key, above) = path.split_last()?;
        let object = above
            .iter()
            .try_fold(root.object_value_or_create()?, |it, key| it.object_value_or_create(key))?;
        change(&object, key)?;
        if let Some(holder) = object
            .parent()
            .and_then(|it| it.as_object_prop())
            .filter(|_| above.len() > depth)
            .filter(|_| object.to_string().split_whitespace().collect::<String>() == "{}")
        {
            holder.remove();
        }
        Some(root.to_string())
    };
    changed().ok_or_else(|| in_the_way(path))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(it) => CstInputValue::Bool(*it),
        Value::Number(it) => CstInputValue::Number(it.to_string()),
        Value::String(it) => CstInputValue::String(it.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}
