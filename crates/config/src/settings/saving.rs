//! Adds to a project's table in the user's settings, and keeps the rest as they wrote it.

use std::io;
use std::path::Path;

use runpen_host::{Error, Machine, Silent};
use toml_edit::{Array, DocumentMut, Item, Table};

use crate::settings::location::{invalid, user_file_path};
use crate::settings::user_file::load_user_file;

/// Adds to the project's `net.allow_hosts` and `net.ports`, for `runpen allow --save`.
pub fn save_allowed(
    machine: &Machine,
    project: &Path,
    hosts: &[String],
    ports: &[String],
) -> Result<(), Error> {
    // A file with a mistake in it is left alone.
    load_user_file(machine, Some(project), &Silent)?;
    let file = user_file_path(machine);
    let bytes = match std::fs::read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        content => content?,
    };
    let project =
        project.to_str().ok_or_else(|| invalid(&file, "the project's path is not UTF-8"))?;
    let text = with_allowed(&bytes, project, hosts, ports)
        .ok_or_else(|| invalid(&file, "its `project` table cannot take that"))?;
    runpen_files::create_private_dir(&machine.config)?;
    runpen_files::replace_file(&file, text.as_bytes()).map_err(|error| invalid(&file, error))
}

/// The new text of a settings file, with the line endings that it had.
fn with_allowed(file: &[u8], project: &str, hosts: &[String], ports: &[String]) -> Option<String> {
    let mut document: DocumentMut = runpen_files::decode_text(file)?.parse().ok()?;
    let net = ["project", project, "net"].into_iter().try_fold(document.as_item_mut(), subtable)?;
    add_to_list(net, "allow_hosts", hosts)?;
    add_to_list(net, "ports", ports)?;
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
fn add_to_list(table: &mut Item, name: &str, entries: &[String]) -> Option<()> {
    if entries.is_empty() {
        return Some(());
    }
    let empty = toml_edit::value(Array::new());
    let list = table.as_table_like_mut()?.entry(name).or_insert(empty).as_array_mut()?;
    let is_listed = |entry: &str| list.iter().any(|listed| listed.as_str() == Some(entry));
    let missing: Vec<_> = entries.iter().filter(|entry| !is_listed(entry)).collect();
    for entry in missing {
        list.push(entry);
    }
    Some(())
}
