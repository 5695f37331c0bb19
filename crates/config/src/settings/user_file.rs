//! Loads the user's `config.toml`: what holds for all projects, and then the table for one of them.

use std::path::Path;

use runpen_host::{Error, Machine, Reporter};

use crate::settings::file::File;
use crate::settings::location::{invalid, user_file_path};
use crate::settings::merged::Settings;
use crate::settings::shell::ShellTable;
use crate::settings::store;

/// The settings in the user's file alone. With no `project`, only those that hold for all projects.
pub fn load_user_file(
    machine: &Machine,
    project: Option<&Path>,
    reporter: &dyn Reporter,
) -> Result<Settings, Error> {
    let path = user_file_path(machine);
    let file = File::parse(&path, std::fs::read(&path))?;
    resolve(file, machine, project, reporter).map_err(|problem| invalid(&path, problem))
}

fn resolve(
    mut file: File,
    machine: &Machine,
    project: Option<&Path>,
    reporter: &dyn Reporter,
) -> Result<Settings, String> {
    let mut settings = Settings { quota: store::quota(file.store.take())?, ..Settings::default() };
    let project_tables = std::mem::take(&mut file.project);
    if project_tables.values().any(|table| table.store.is_some()) {
        return Err("all projects share the store, so `store` belongs at the top".into());
    }
    let for_this_project = project_tables
        .into_iter()
        .filter(|(key, _)| project.is_some_and(|project| names_project(machine, key, project)))
        .map(|(_, table)| table);

    let mut gateway = None;
    let mut shell = ShellTable::default();
    for mut table in [file].into_iter().chain(for_this_project) {
        gateway = table.gateway.take().or(gateway);
        shell = table.shell.take().unwrap_or_default().or(shell);
        for (name, provider) in std::mem::take(&mut table.providers) {
            let endpoint = provider.resolve(&name, machine)?;
            settings.providers.insert(name, endpoint);
        }
        settings.prices.append(&mut table.prices);
        settings.caps = table.take_caps()?.or(settings.caps);
        settings.merge(table)?;
    }
    settings.gateway = gateway.map(|gateway| gateway.resolve(machine, reporter)).transpose()?;
    settings.shell = shell.resolve(machine, reporter)?;
    Ok(settings)
}

/// Whether the key of a `[project."PATH"]` table leads to `project`.
pub(super) fn names_project(machine: &Machine, key: &str, project: &Path) -> bool {
    let path = key.strip_prefix("~/").map_or_else(|| key.into(), |rest| machine.home.join(rest));
    path.canonicalize().is_ok_and(|path| path == project)
}
