//! Codex's `config.toml`: the user's, a profile's and the project's.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use super::{arguments, clouds, managed};
use crate::arguments::last_value_of;
use crate::install::is_installed;
use crate::settings::{self, parse_toml};
use crate::{AgentSetup, SetupContext, WriteBack};

const MAIN_FILE: &str = "config.toml";
/// Preferences that run no code and grant nothing.
const WRITTEN_BACK_SETTINGS: &[&str] = &[
    "model",
    "model_reasoning_effort",
    "plan_mode_reasoning_effort",
    "personality",
    "service_tier",
    "notice",
];
const SCRATCH_SETTINGS: &[&str] = &["projects", "tui"];

/// Gives the box the user's config and that of the Codex profile in use. Returns all that the user
/// and their administrator configured, in files and with `-c`.
pub(super) fn gather(
    context: &SetupContext<'_>,
    folder: &Path,
    args: &[OsString],
    setup: &mut AgentSetup,
) -> Value {
    let mut names = vec![MAIN_FILE.to_owned()];
    if let Some(profile) = last_value_of(args, &["-p", "--profile"])
        && !profile.contains('/')
    {
        names.push(format!("{profile}.{MAIN_FILE}"));
    }
    let mut user_config = setup.read_managed_file(context, managed::DEFAULTS.as_ref());
    let mut trusted = user_config.clone();
    for name in names {
        let origin = folder.join(&name);
        let Some(config) = setup.read_settings(context, &origin) else { continue };
        settings::merge(&mut user_config, &config);
        setup.note_secrets(&config);
        let mut table = parse_toml(&std::fs::read(&origin).unwrap_or_default()).unwrap_or_default();
        if name == MAIN_FILE {
            adapt_for_box(context, &mut table, args);
        }
        if context.placement.is_boxed && !context.is_writable(&origin) {
            settings::merge(&mut trusted, &config);
            replace_commands(&mut table);
        }
        let write_back = WriteBack::Fields(WRITTEN_BACK_SETTINGS, SCRATCH_SETTINGS);
        setup.add_text(&format!(".codex/{name}"), table.to_string(), &origin, write_back);
    }
    for setting in arguments::config_overrides(args) {
        let Some((path, text)) = setting.split_once('=') else { continue };
        let value = match parse_toml(format!("value={text}").as_bytes()) {
            Ok(table) => json!(table.get("value")),
            Err(_) => json!(text.trim()),
        };
        let path: Vec<_> = path.trim().split('.').collect();
        settings::set(&mut user_config, &path, value);
    }
    for file in managed::OVERRIDES {
        let overrides = setup.read_managed_file(context, file.as_ref());
        settings::merge(&mut user_config, &overrides);
        settings::merge(&mut trusted, &overrides);
    }
    clouds::add_chosen_provider(context, &user_config, &trusted, setup);
    setup.note_secrets(&user_config);
    user_config
}

/// Takes out of `config` the commands for credentials, which the host runs.
fn replace_commands(config: &mut toml::Table) {
    let Some(providers) = config.get_mut("model_providers") else { return };
    let mut as_json = json!({"model_providers": providers});
    clouds::replace_commands(&mut as_json);
    if let Ok(replaced) = toml::Value::try_from(&as_json["model_providers"]) {
        *providers = replaced;
    }
}

/// Takes out what names the host's paths and other projects, and answers the first-run screen.
fn adapt_for_box(context: &SetupContext<'_>, config: &mut toml::Table, args: &[OsString]) {
    for setting in ["sqlite_home", "log_dir", "cli_auth_credentials_store"] {
        config.remove(setting);
    }
    if let Some(policy) = config.get_mut("shell_environment_policy")
        && let Some(variables) = policy.get_mut("set").and_then(toml::Value::as_table_mut)
    {
        variables.retain(|_, value| !value.as_str().is_some_and(is_installed));
    }
    // The agent's installation is read-only in the box.
    config.insert("check_for_update_on_startup".into(), false.into());
    let mut projects: toml::Table =
        config.remove("projects").and_then(|projects| projects.try_into().ok()).unwrap_or_default();
    projects.retain(|folder, _| {
        context.cwd.starts_with(folder) || context.repository.starts_with(folder)
    });
    if arguments::is_interactive(args) && context.placement.skips_prompts {
        let trusted = toml::Table::from_iter([("trust_level".to_owned(), "trusted".into())]);
        projects.entry(context.repository.to_string_lossy()).or_insert(trusted.into());
    }
    config.insert("projects".into(), projects.into());
}

/// The config in one of the project's folders; null if it cannot be read.
pub(super) fn read_project_config(context: &SetupContext<'_>, folder: &Path) -> Value {
    settings::read(context, &folder.join(".codex/config.toml")).unwrap_or_default()
}

/// Whether the user trusts the project, so that Codex reads the project's config.
pub(super) fn trusts_project(context: &SetupContext<'_>, user_config: &Value) -> bool {
    let trust_level =
        |folder: &Path| user_config["projects"][&*folder.to_string_lossy()]["trust_level"].as_str();
    context.project_identities().into_iter().find_map(trust_level) == Some("trusted")
}

/// The `developer_instructions` in force. The user's `-c` beats the project's config, which beats
/// the user's config.
pub(super) fn developer_instructions(
    context: &SetupContext<'_>,
    user_config: &Value,
    args: &[OsString],
) -> Option<String> {
    const SETTING: &str = "developer_instructions";
    let text_in = |config: &Value| config[SETTING].as_str().map(str::to_owned);
    let is_given = arguments::config_overrides(args).any(|setting| setting.starts_with(SETTING));
    if is_given || !trusts_project(context, user_config) {
        return text_in(user_config);
    }
    let mut nearest_first = context.project_folders().into_iter().rev();
    nearest_first
        .find_map(|folder| text_in(&read_project_config(context, folder)))
        .or_else(|| text_in(user_config))
}
