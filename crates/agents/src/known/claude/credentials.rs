//! Claude Code's API keys and its subscription login.

use std::path::{Path, PathBuf};

use runpen_secrets::{Secret, placeholder};
use serde_json::{Value, json};

use super::keychain;
use crate::clouds::claude_variables::{self, CERTIFICATE_VARIABLES, COMMAND_SETTINGS};
use crate::providers::ANTHROPIC;
use crate::{AgentSetup, Expiry, KeyCommand, LoginSpec, LoginStorage, SetupContext, WriteBack};

const KEY_HELPER: &str = "apiKeyHelper";

/// Where Claude Code sends its keys and custom headers.
fn key_urls(context: &SetupContext<'_>) -> Vec<String> {
    [ANTHROPIC.urls_for(context), claude_variables::gateway_urls(context)].concat()
}

pub(super) fn add_keys_in_variables(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    ANTHROPIC.pass_on(context, setup);
    for name in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"] {
        setup.add_key_variable(context, name, claude_variables::gateway_urls(context));
    }
    for line in context.variable("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default().lines() {
        if let Some((header, value)) = line.split_once(':') {
            setup.add_header_key(header.trim(), value, key_urls(context));
        }
    }
}

/// Whether a variable in a settings file is a key, or belongs to the client certificate.
pub(super) fn stays_on_host(name: &str, value: &str) -> bool {
    let lists = [ANTHROPIC.key_variables, &claude_variables::KEY_VARIABLES, &CERTIFICATE_VARIABLES];
    lists.iter().any(|names| names.contains(&name)) || value.starts_with("sk-ant-")
}

fn key_helper_placeholder() -> String {
    placeholder("api-key-helper", &Secret::new("sk-ant-api03-"))
}

/// Takes out of `settings` the commands for credentials, and returns them by their names. The key
/// helper is replaced by one that prints a placeholder.
pub(super) fn take_commands(settings: &mut Value) -> Value {
    let mut commands = json!({});
    let Some(fields) = settings.as_object_mut() else { return commands };
    for name in COMMAND_SETTINGS {
        if let Some(command) = fields.shift_remove(name) {
            commands[name] = command;
        }
    }
    if let Some(helper) = fields.get_mut(KEY_HELPER).filter(|helper| helper.is_string()) {
        let stand_in = format!("echo {}", key_helper_placeholder());
        commands[KEY_HELPER] = std::mem::replace(helper, stand_in.into());
    }
    commands
}

/// Has the host run the `commands` from [`take_commands`], and sets up the clouds and the client
/// certificate.
pub(super) fn add_host_credentials(
    context: &SetupContext<'_>,
    commands: &Value,
    setup: &mut AgentSetup,
) {
    if let Some(command) = commands[KEY_HELPER].as_str() {
        setup.key_commands.push(KeyCommand {
            placeholder: key_helper_placeholder(),
            command: command.to_owned(),
            setting: KEY_HELPER,
            urls: key_urls(context),
        });
    }
    claude_variables::add_clouds(context, commands, setup);
    claude_variables::add_client_certificate(context, setup);
}

/// Gives the box the user's login, with placeholders. Says whether the user has one.
pub(super) fn add_login(
    context: &SetupContext<'_>,
    config_folder: &Path,
    setup: &mut AgentSetup,
) -> bool {
    let mut spec = login_spec(context, config_folder);
    let stored = match keychain::find_login(context, setup) {
        Some((item, stored)) => {
            spec.storage = LoginStorage::Keychain(item);
            Some(stored)
        }
        None => setup.read_settings(context, &spec.file),
    };
    // The file's other entries are logins to other services, and stay out.
    let entry = stored.and_then(|file| spec.for_box(&file));
    if let Some(entry) = &entry {
        let for_box = json!({"claudeAiOauth": entry});
        setup.add_json(".claude/.credentials.json", &for_box, &spec.file, WriteBack::DISCARD);
    }
    setup.logins.push(spec);
    entry.is_some()
}

fn login_spec(context: &SetupContext<'_>, config_folder: &Path) -> LoginSpec {
    let folder = context
        .variable("CLAUDE_SECURESTORAGE_CONFIG_DIR")
        .map_or_else(|| config_folder.to_owned(), PathBuf::from);
    let mut lock_beside_folder =
        folder.canonicalize().unwrap_or_else(|_| folder.clone()).into_os_string();
    lock_beside_folder.push(".lock");
    let mut urls = ANTHROPIC.urls_for(context);
    urls.extend(["https://api.anthropic.com", "https://mcp-proxy.anthropic.com"].map(String::from));
    LoginSpec {
        file: folder.join(".credentials.json"),
        storage: LoginStorage::File,
        entry: Some("claudeAiOauth"),
        access: "accessToken",
        refresh: "refreshToken",
        expires: Expiry::Milliseconds("expiresAt"),
        placeholders: LoginSpec::placeholders_for("claude", ["sk-ant-oat01-", "sk-ant-ort01-"]),
        urls,
        token_urls: vec![
            "https://platform.claude.com/v1/oauth/token".into(),
            "https://console.anthropic.com/v1/oauth/token".into(),
        ],
        routing_path: None,
        refresh_locks: vec![folder.join(".oauth_refresh.lock"), lock_beside_folder.into()],
        write_locks: vec![folder.join(".storage-write.lock")],
        complete: |entry, grant| {
            if entry["scopes"].is_null() {
                entry["scopes"] = grant["scope"].as_str().unwrap_or_default().split(' ').collect();
            }
        },
    }
}
