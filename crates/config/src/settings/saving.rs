//! Adds to a project's table in the user's settings, and keeps the rest as they wrote it.

use std::io;
use std::path::Path;

use runpen_host::{Error, Machine};
use toml_edit::{Array, DocumentMut, Item, Table};

use super::invalid;

/// `lists` are those of the `net` table, each with what it must have.
pub fn save_for_project(
    machine: &Machine,
    project: &Path,
    lists: [(&str, &Vec<String>); 2],
) -> Result<(), Error> {
    super::load_own(machine, Some(project))?;
    let file = machine.config.join("config.toml");
    let bytes = std::fs::read(&file).or_else(|error| {
        if error.kind() == io::ErrorKind::NotFound { Ok(Vec::new()) } else { Err(error) }
    })?;
    let key = project.to_str().ok_or_else(|| invalid(&file, "the project's path is not UTF-8"))?;
    let changed = || {
        let mut document: DocumentMut = runpen_files::decode_text(&bytes)?.parse().ok()?;
        let net = ["project", key, "net"].into_iter().try_fold(
            document.as_item_mut(),
            |above, name| {
                let mut table = Table::new();
                table.set_implicit(true);
                let new = if above.is_inline_table() {
                    toml_edit::value(table.into_inline_table())
                } else {
                    Item::Table(table)
                };
                Some(above.as_table_like_mut()?.entry(name).or_insert(new))
            },
        )?;
        for (name, wanted) in lists.into_iter().filter(|(_, wanted)| !wanted.is_empty()) {
            let list = net
                .as_table_like_mut()?
                .entry(name)
                .or_insert(toml_edit::value(Array::new()))
                .as_array_mut()?;
            let missing: Vec<_> = wanted
                .iter()
                .filter(|it| list.iter().all(|had| had.as_str() != Some(it)))
                .collect();
            missing.into_iter().for_each(|it| list.push(it));
        }
        let has_returns = bytes.windows(2).any(|it| it == b"\r\n");
        Some(document.to_string().replace('\n', if has_returns { "\r\n" } else { "\n" }))
    };
    let text = changed().ok_or_else(|| invalid(&file, "its `project` table cannot take that"))?;
    runpen_files::create_private_dir(&machine.config)?;
    runpen_files::replace_file(&file, text.as_bytes())
        .map_err(|error| invalid(&file, &error.to_string()))
}
