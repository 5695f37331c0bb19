//! Claude Code's API keys and its subscription login.

use std::path::{Path, PathBuf};

use runpen_secrets::{Secret, placeholder};
use serde_json::{Value, json};

use crate::providers::ANTHROPIC;
use crate::{AgentSetup, KeyCommand, LoginSpec, SetupContext, WriteBack};

pub(super) fn add_keys_in_variables(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    ANTHROPIC.pass_on(context, setup);
    for line in context.variable("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default().lines() {
        if let Some((header, value)) = line.split_once(':') {
            setup.add_header_key(header.trim(), value, ANTHROPIC.urls_for(context));
        }
    }
}

/// Has the host run the `apiKeyHelper` in `settings`, and gives the box one that prints a
/// placeholder.
pub(super) fn take_key_helper(
    context: &SetupContext<'_>,
    settings: &mut Value,
    setup: &mut AgentSetup,
) {
    if context.placement.is_boxed
        && let Some(command) = settings["apiKeyHelper"].as_str().map(str::to_owned)
    {
        let placeholder = placeholder("api-key-helper", &Secret::new("sk-ant-api03-"));
        settings["apiKeyHelper"] = format!("echo {placeholder}").into();
        let urls = ANTHROPIC.urls_for(context);
        setup.key_commands.push(KeyCommand { placeholder, command, urls });
    }
}

/// Gives the box the user's login, with placeholders. Says whether the user has one.
pub(super) fn add_login(
    context: &SetupContext<'_>,
    config_folder: &Path,
    setup: &mut AgentSetup,
) -> bool {
    let spec = login_spec(context, config_folder);
    // The file's other entries are logins to other services, and stay out.
    let entry = setup.read_settings(context, &spec.file).and_then(|file| spec.for_box(&file));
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
        row: None,
        entry: Some("claudeAiOauth"),
        access: "accessToken",
        refresh: "refreshToken",
        expires: Some("expiresAt"),
        placeholders: LoginSpec::placeholders_for("claude", ["sk-ant-oat01-", "sk-ant-ort01-"]),
        urls,
        token_urls: &[
            "https://platform.claude.com/v1/oauth/token",
            "https://console.anthropic.com/v1/oauth/token",
        ],
        refresh_locks: vec![folder.join(".oauth_refresh.lock"), lock_beside_folder.into()],
        write_locks: vec![folder.join(".storage-write.lock")],
        complete: |entry, grant| {
            if entry["scopes"].is_null() {
                entry["scopes"] = grant["scope"].as_str().unwrap_or_default().split(' ').collect();
            }
        },
    }
}
