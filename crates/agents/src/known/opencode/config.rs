//! Reads OpenCode's config files, and gives the box its copies of the user's own.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::config_override::{self, Layer};
use super::paths::UserPath;
use super::providers::{Providers, base_urls_in};
use super::servers::{self, ServerEntry};
use super::version::Version;
use super::{managed, references};
use crate::settings::{self, parse_settings};
use crate::{AgentSetup, SetupContext, WriteBack};

/// A place where OpenCode looks for a config.
pub(super) enum ConfigFile {
    User(UserPath),
    /// A file that a box can write, and that is in the box already.
    Project(PathBuf),
}

/// Reads `files`, which are in OpenCode's order, the user's own overlay and the administrator's
/// config. Takes in their providers and servers, and lays runpen's overlay on them. Returns all that
/// the project's files say.
pub(super) fn gather(
    context: &SetupContext<'_>,
    files: Vec<ConfigFile>,
    version: Version,
    providers: &mut Providers<'_>,
    setup: &mut AgentSetup,
) -> Value {
    let (configs, all_parse) = read_files(context, files, setup);
    let users_overlay = context.variable(config_override::VARIABLE).map(|text| {
        let config = parse_settings(text.as_bytes()).unwrap_or_default();
        (text, config)
    });
    let can_overlay = all_parse && users_overlay.is_none();

    // An API key in one config may be for a URL in another, so all URLs are learnt first.
    for (file, config) in &configs {
        if matches!(file, ConfigFile::User(_)) {
            providers.learn_urls(config, setup);
        }
    }
    if let Some((_, config)) = &users_overlay {
        providers.learn_urls(config, setup);
    }
    add_managed_config(context, providers, setup);

    let mut layers = Vec::new();
    for (file, config) in configs {
        layers.push(match file {
            ConfigFile::User(file) => add_user_file(context, &file, config, providers, setup),
            ConfigFile::Project(_) => note_project_config(config, setup),
        });
    }
    if let Some((text, config)) = users_overlay {
        let text = text_for_box(context, &config, text, context.cwd, providers, setup);
        setup.env.insert(config_override::VARIABLE.into(), text.into());
        layers.push(Layer { config, is_users: true });
    }

    for layer in layers.iter().filter(|layer| layer.is_users) {
        servers::provide_for(context, &layer.config, setup);
    }
    if can_overlay {
        config_override::apply(context, &layers, version, setup);
    } else {
        config_override::apply_fallback(context, &layers, version, setup);
    }
    let mut project_config = json!({});
    for layer in layers.iter().filter(|layer| !layer.is_users) {
        settings::merge(&mut project_config, &layer.config);
    }
    project_config
}

/// Takes in the providers of the administrator's config, whose copy in the box has placeholders.
fn add_managed_config(
    context: &SetupContext<'_>,
    providers: &mut Providers<'_>,
    setup: &mut AgentSetup,
) {
    let folder = Path::new("/etc/opencode");
    let mut config = managed::SETTINGS.read(context, setup);
    providers.learn_urls(&config, setup);
    providers.add_keys_in_config(&config, folder, setup);
    servers::provide_for(context, &config, setup);
    for key in managed::hide_provider_keys(&mut config) {
        setup.add_placeholder_for(&references::expand(context, &key.text, folder), key.placeholder);
    }
    references::resolve_for_box(context, config.to_string(), folder, setup);
}

/// The files that exist and parse, each with its config, and whether no file failed to parse.
fn read_files(
    context: &SetupContext<'_>,
    files: Vec<ConfigFile>,
    setup: &mut AgentSetup,
) -> (Vec<(ConfigFile, Value)>, bool) {
    let mut configs = Vec::new();
    let mut all_parse = true;
    for file in files {
        let origin = match &file {
            ConfigFile::User(file) => {
                setup.settings_paths.push(file.in_box.clone());
                &file.on_host
            }
            ConfigFile::Project(path) => path,
        };
        match settings::read(context, origin) {
            Ok(config) if origin.exists() => configs.push((file, config)),
            Ok(_) => {}
            Err(why) => {
                all_parse = false;
                let stays_out = matches!(file, ConfigFile::User(_)) && context.placement.is_boxed;
                let fate = if stays_out { ", and it stays out of the box" } else { "" };
                setup.warnings.push(format!(
                    "`{}` does not parse ({why}), so runpen's overlay is off until it is mended{fate}",
                    origin.display()
                ));
            }
        }
    }
    (configs, all_parse)
}

/// Gives the box its copy of one of the user's config files, with the user's comments and layout.
fn add_user_file(
    context: &SetupContext<'_>,
    file: &UserPath,
    config: Value,
    providers: &Providers<'_>,
    setup: &mut AgentSetup,
) -> Layer {
    let bytes = std::fs::read(&file.on_host).unwrap_or_default();
    let text = runpen_files::decode_text(&bytes).unwrap_or_default();
    let folder = file.on_host.parent().unwrap_or(context.home);
    let text = text_for_box(context, &config, text, folder, providers, setup);
    let config = parse_settings(text.as_bytes()).unwrap_or(config);
    setup.add_text(&file.in_box.to_string_lossy(), text, &file.on_host, WriteBack::Never);
    Layer { config, is_users: true }
}

fn note_project_config(config: Value, setup: &mut AgentSetup) -> Layer {
    setup.project_urls.extend(base_urls_in(&config).map(str::to_owned));
    for server in ServerEntry::all_in(&config) {
        if let Some(url) = server.fields["url"].as_str() {
            setup.project_urls.push(url.to_owned());
        }
    }
    Layer { config, is_users: false }
}

/// Takes in the API keys and secrets of one of the user's configs, and gives its `text` as the box
/// gets it. `folder` is where the config's relative paths start.
fn text_for_box(
    context: &SetupContext<'_>,
    config: &Value,
    text: String,
    folder: &Path,
    providers: &Providers<'_>,
    setup: &mut AgentSetup,
) -> String {
    providers.add_keys_in_config(config, folder, setup);
    setup.note_secrets(config);
    references::resolve_for_box(context, text, folder, setup)
}
