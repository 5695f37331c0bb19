//! Adds to a project's table in the user's settings, and keeps the rest as they wrote it.

use std::io;
use std::path::Path;

use runpen_host::{Error, Machine, Silent};
use toml_edit::{Array, DocumentMut, Item, Table, Value};

use crate::settings::location::{invalid, user_file_path};
use crate::settings::user_file::{load_user_file, names_project};

/// A value for a setting, by its key such as `net.ports`. A list is added to the one that is there.
pub struct NewSetting(pub String, pub Value);

/// Writes `settings` into the project's table, for `runpen allow --save`.
pub fn save_for_project(
    machine: &Machine,
    project: &Path,
    settings: Vec<NewSetting>,
) -> Result<(), Error> {
    // A file with a mistake in it is left alone.
    load_user_file(machine, Some(project), &Silent)?;
    let file = user_file_path(machine);
    let bytes = match std::fs::read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        content => content?,
    };
    let path = project.to_str().ok_or_else(|| invalid(&file, "the project's path is not UTF-8"))?;
    let text = with_settings(&bytes, path, &|key| names_project(machine, key, project), settings)
        .ok_or_else(|| invalid(&file, "its `project` table cannot take that"))?;
    runpen_files::create_private_dir(&machine.config)?;
    runpen_files::replace_file(&file, text.as_bytes()).map_err(|error| invalid(&file, error))
}

/// The new text of a settings file, with the line endings that it had. If the file has tables whose key
/// `is_project`, the one that wins is used.
fn with_settings(
    file: &[u8],
    project: &str,
    is_project: &dyn Fn(&str) -> bool,
    settings: Vec<NewSetting>,
) -> Option<String> {
    let mut document: DocumentMut = runpen_files::decode_text(file)?.parse().ok()?;
    let projects = subtable(document.as_item_mut(), "project")?;
    let keys = projects.as_table_like()?.iter().map(|(key, _)| key);
    let key = keys.filter(|key| is_project(key)).max().unwrap_or(project).to_owned();
    let project = subtable(projects, &key)?;
    for NewSetting(key, value) in settings {
        let (table, name) = match key.split_once('.') {
            Some((table, name)) => (subtable(project, table)?, name),
            None => (&mut *project, &*key),
        };
        match value {
            Value::Array(entries) => add_to_list(table, name, &entries)?,
            value => drop(table.as_table_like_mut()?.insert(name, Item::Value(value))),
        }
    }
    let has_crlf = file.windows(2).any(|pair| pair == b"\r\n");
    Some(document.to_string().replace('\n', if has_crlf { "\r\n" } else { "\n" }))
}

/// The table `name` in `parent`. A missing one is made, inline if `parent` is.
fn subtable<'a>(parent: &'a mut Item, name: &str) -> Option<&'a mut Item> {
    let mut table = Table::new();
    table.set_implicit(true);
    let empty = if parent.is_inline_table() {
        toml_edit::value(table.into_inline_table())
    } else {
        Item::Table(table)
    };
    Some(parent.as_table_like_mut()?.entry(name).or_insert(empty))
}

/// Appends the `entries` that the list `name` lacks. `None` if `table` cannot hold such a list.
fn add_to_list(table: &mut Item, name: &str, entries: &Array) -> Option<()> {
    let empty = toml_edit::value(Array::new());
    let list = table.as_table_like_mut()?.entry(name).or_insert(empty).as_array_mut()?;
    for entry in entries.iter().filter_map(Value::as_str) {
        if list.iter().all(|listed| listed.as_str() != Some(entry)) {
            list.push(entry);
        }
    }
    Some(())
}
