//! A sign-in to the Claude Console with no API key, which is kept in a profile of Anthropic's SDKs.

use std::path::Path;

use serde_json::{Value, json};

use crate::providers::ANTHROPIC;
use crate::{AgentSetup, Expiry, LoginSpec, LoginStorage, SetupContext, WriteBack};

const FOLDER: &str = ".config/anthropic";

/// Gives the box the active profile, with placeholders. Says whether the user is signed in by one.
pub(super) fn add_login(context: &SetupContext<'_>, setup: &mut AgentSetup) -> bool {
    let user_folder = context.folder("XDG_CONFIG_HOME", ".config").join("anthropic");
    let folder = context
        .variable("ANTHROPIC_CONFIG_DIR")
        .map_or(user_folder, |folder| context.cwd.join(folder));
    let pointer = std::fs::read(folder.join("active_config")).unwrap_or_default();
    let pointer = runpen_files::decode_text(&pointer).unwrap_or_default().trim().to_owned();
    let chosen = context
        .variable("ANTHROPIC_PROFILE")
        .or(Some(pointer.clone()).filter(|name| !name.is_empty()));
    let name = chosen.unwrap_or("default".into());
    let config_file = folder.join(format!("configs/{name}.json"));
    if name.contains('/') || !config_file.exists() {
        return false;
    } else if context.is_writable(&config_file) {
        setup.add_notice(format!(
            "the agent can write `{}` and may read its tokens, so that sign-in is not used; move it out of the box's folders",
            config_file.display()
        ));
        return false;
    }
    let Some(mut config) = setup.read_settings(context, &config_file) else { return false };
    if config["authentication"]["type"] != "user_oauth" {
        setup.add_notice(format!(
            "the Anthropic profile `{name}` cannot work in the box, since it is no sign-in of a user; set `ANTHROPIC_API_KEY`, or run with `--box none`"
        ));
        return false;
    }
    let authentication = config["authentication"].as_object_mut();
    let named_file = authentication.and_then(|fields| fields.remove("credentials_path"));
    let file = match named_file.as_ref().and_then(Value::as_str) {
        Some(file) => context.resolve(file, &folder),
        None => folder.join(format!("credentials/{name}.json")),
    };

    let spec = login_spec(context, &file, &config);
    let Some(login) = setup.read_settings(context, &file).and_then(|stored| spec.for_box(&stored))
    else {
        return false;
    };
    setup.base_urls.extend(config["base_url"].as_str().map(str::to_owned));
    setup.add_json(
        &format!("{FOLDER}/configs/{name}.json"),
        &config,
        &config_file,
        WriteBack::Never,
    );
    setup.add_json(&format!("{FOLDER}/credentials/{name}.json"), &login, &file, WriteBack::DISCARD);
    if pointer == name {
        setup.add_text(
            &format!("{FOLDER}/active_config"),
            name,
            &folder.join("active_config"),
            WriteBack::Never,
        );
    }
    setup.logins.push(spec);
    true
}

fn login_spec(context: &SetupContext<'_>, file: &Path, config: &Value) -> LoginSpec {
    let mut urls = ANTHROPIC.urls_for(context);
    urls.push(config["base_url"].as_str().unwrap_or("https://api.anthropic.com").to_owned());
    let token_url = |base: &String| format!("{}/v1/oauth/token", base.trim_end_matches('/'));
    let mut lock = file.parent().unwrap_or(file).as_os_str().to_owned();
    lock.push(".lock");
    LoginSpec {
        file: file.to_owned(),
        storage: LoginStorage::File,
        entry: None,
        access: "access_token",
        refresh: "refresh_token",
        expires: Expiry::Seconds("expires_at"),
        placeholders: LoginSpec::placeholders_for("console", ["sk-ant-oat01-", "sk-ant-ort01-"]),
        token_urls: urls.iter().map(token_url).collect(),
        routing_path: None,
        urls,
        refresh_locks: vec![lock.into()],
        write_locks: Vec::new(),
        complete: |entry, _| entry["type"] = json!("oauth_token"),
    }
}
