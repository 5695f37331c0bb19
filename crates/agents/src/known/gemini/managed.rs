//! An administrator's settings and policies for Gemini CLI.
//!
//! Gemini CLI obeys these only if root owns them, and in a box nothing is root's. So the settings go
//! into the box's copy of the user's, and the policies are named by an option.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::settings::{self, entries};
use crate::{AgentSetup, SetupContext};

/// While this folder has policies, Gemini CLI ignores the option. So a box does not get it.
pub(crate) const POLICY_FOLDER: &str = "/etc/gemini-cli/policies";
const SETTINGS_FILE: &str = "/etc/gemini-cli/settings.json";
/// Gemini CLI joins these lists from all files, as it does the hooks.
const JOINED_LISTS: [[&str; 2]; 3] =
    [["tools", "exclude"], ["mcp", "excluded"], ["context", "includeDirectories"]];

/// Lays the administrator's defaults under `user_settings`, and their settings over them.
pub(super) fn fold_into(
    context: &SetupContext<'_>,
    user_settings: &mut Value,
    setup: &mut AgentSetup,
) {
    if !context.placement.is_boxed {
        return;
    }
    let named = |variable| context.variable(variable).map(|file| context.cwd.join(file));
    let settings_file = named("GEMINI_CLI_SYSTEM_SETTINGS_PATH").unwrap_or(SETTINGS_FILE.into());
    let defaults_file = named("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
        .unwrap_or(settings_file.with_file_name("system-defaults.json"));
    let [mut merged, overrides] = [&defaults_file, &settings_file].map(|file| {
        // A file that a box can write is no administrator's.
        if context.is_writable(file) { json!({}) } else { setup.read_managed_file(context, file) }
    });
    if overrides != json!({}) {
        setup.add_notice(format!(
            "`{}` holds in the box as a part of your own settings, so the project's can override it",
            settings_file.display()
        ));
    }
    lay_over(&mut merged, user_settings);
    lay_over(&mut merged, &overrides);
    *user_settings = merged;
}

fn lay_over(base: &mut Value, over: &Value) {
    let hooks = entries(&over["hooks"]).map(|(event, _)| ["hooks", event.as_str()]);
    let lists = JOINED_LISTS.into_iter().chain(hooks).filter_map(|[table, name]| {
        let joined = [&base[table][name].as_array()?[..], over[table][name].as_array()?].concat();
        Some(([table, name], joined))
    });
    let lists: Vec<_> = lists.collect();
    settings::merge(base, over);
    for (path, joined) in lists {
        settings::set(base, &path, joined.into());
    }
}

/// Copies the administrator's policies into the run's folder, and names them to Gemini CLI.
pub(super) fn add_policies(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    if !context.placement.is_boxed || context.skips_managed_settings {
        return;
    }
    let files = settings::list_folder(Path::new(POLICY_FOLDER)).map(|entry| entry.path());
    let mut files: Vec<PathBuf> =
        files.filter(|file| file.extension().is_some_and(|ending| ending == "toml")).collect();
    files.sort();
    for (number, file) in files.iter().enumerate() {
        let Ok(text) = std::fs::read_to_string(file) else { continue };
        let name = format!("gemini-policy-{number}.toml");
        setup.args.push(format!("--admin-policy={}", context.run_file(&name).display()).into());
        setup.run_files.push((name, text));
    }
}
