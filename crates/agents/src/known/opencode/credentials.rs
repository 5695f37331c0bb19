//! The API keys and logins that OpenCode has stored: version 1 in a file, version 2 in its database.

use std::path::Path;

use serde_json::{Value, json};

use super::paths::{BOX_DATA, BOX_DATABASE, data_folder};
use super::providers::Providers;
use crate::clouds::azure;
use crate::login::open_database;
use crate::quoting::quoted;
use crate::settings::entries;
use crate::{AgentSetup, LoginSpec, LoginStorage, SetupContext, WriteBack};

/// A row of the table `credential` in version 2's database.
struct CredentialRow {
    id: String,
    provider_id: String,
    label: String,
    /// The credential, as JSON.
    value: String,
}

/// Gives the box version 1's `auth.json`, with placeholders.
pub(super) fn add_from_file(
    context: &SetupContext<'_>,
    providers: &Providers<'_>,
    setup: &mut AgentSetup,
) {
    let file = data_folder(context).join("auth.json");
    let chatgpt = LoginSpec { entry: Some("openai"), ..LoginSpec::chatgpt(file) };
    let stored = setup.read_settings(context, &chatgpt.file).unwrap_or_default();
    let mut for_box = json!({});
    for (provider_id, credential) in entries(&stored) {
        let replaced = if is_chatgpt_login(provider_id, credential) {
            chatgpt.for_box(&stored)
        } else {
            with_placeholders(provider_id, credential, providers, setup)
        };
        if let Some(credential) = replaced {
            for_box[provider_id] = credential;
        }
    }
    let key_pointers = providers.ids().map(|id| format!("/{id}/key")).collect();
    let path = format!("{BOX_DATA}/auth.json");
    setup.add_json(&path, &for_box, &chatgpt.file, WriteBack::Scratch(key_pointers));
    setup.logins.push(chatgpt);
}

/// Has version 2 import the user's credentials, with placeholders, into the box's database.
pub(super) fn add_from_database(
    context: &SetupContext<'_>,
    providers: &Providers<'_>,
    setup: &mut AgentSetup,
) {
    let folder = data_folder(context);
    let database = folder.join(context.variable("OPENCODE_DB").unwrap_or("opencode.db".into()));
    let rows = active_credentials(&database);
    if rows.is_none() && folder.join("auth.json").exists() {
        setup.add_notice(
            "OpenCode 2 has not taken over your logins yet; start plain `opencode` once".into(),
        );
    }
    let mut imports = Vec::new();
    let mut logouts = String::new();
    for CredentialRow { id, provider_id, label, value } in rows.unwrap_or_default() {
        let credential: Value = serde_json::from_str(&value).unwrap_or_default();
        let replaced = if is_chatgpt_login(&provider_id, &credential) {
            add_chatgpt_row(&database, &id, &credential, setup)
        } else {
            with_placeholders(&provider_id, &credential, providers, setup)
        };
        let Some(credential) = replaced else { continue };
        logouts +=
            &format!("\"$0\" auth logout --standalone {} {}\n", quoted(&provider_id), quoted(&id));
        imports.push(json!({
            "id": id,
            "integrationID": provider_id,
            "label": label,
            "active": true,
            "value": credential,
        }));
    }
    setup.prelude = Some(import_script(context, &imports, &logouts));
}

fn is_chatgpt_login(provider_id: &str, credential: &Value) -> bool {
    provider_id == "openai" && credential["type"] == "oauth"
}

/// Adds the ChatGPT login in a row of the database, and gives it as the box gets it.
fn add_chatgpt_row(
    database: &Path,
    row_id: &str,
    credential: &Value,
    setup: &mut AgentSetup,
) -> Option<Value> {
    let spec = LoginSpec {
        storage: LoginStorage::DatabaseRow(row_id.to_owned()),
        ..LoginSpec::chatgpt(database.to_owned())
    };
    setup.logins.push(spec.clone());
    let mut for_box = spec.for_box(credential)?;
    // The login looks the same in every run, so that it is imported once. The box learns the real
    // expiry by asking for a refresh, which the host answers.
    for_box["access"] = json!(spec.placeholders[0]);
    for_box["expires"] = json!(0);
    Some(for_box)
}

/// A stored API key, or a login that is as good as one, with placeholders. `None` if the credential
/// must stay out of the box.
fn with_placeholders(
    id: &str,
    credential: &Value,
    providers: &Providers<'_>,
    setup: &mut AgentSetup,
) -> Option<Value> {
    let mut urls = providers.urls_of(id);
    if let Some(resource) = credential["metadata"]["resourceName"].as_str() {
        urls.extend(azure::urls_of(resource));
    }
    let secret_fields: &[&str] = match (credential["type"].as_str().unwrap_or_default(), id) {
        ("api" | "key", _) if !urls.is_empty() => &["key"],
        // Copilot's tokens are never refreshed.
        ("oauth", "github-copilot") => &["access", "refresh"],
        _ => {
            setup.add_notice(format!(
                "OpenCode's login for `{id}` stays out of the box, since runpen does not know where it may \
                 be sent; for a key, set `provider.{id}.options.baseURL` in your own opencode.json"
            ));
            return None;
        }
    };
    let mut for_box = credential.clone();
    for field in secret_fields {
        let token = credential[field].as_str().unwrap_or_default();
        for_box[field] = setup.add_key(&format!("{id}-stored-{field}"), token, urls.clone()).into();
    }
    Some(for_box)
}

/// Only the box may open the box's database, so this script has OpenCode itself bring it up to date.
/// When the credentials have changed, the script first runs the `logouts` of the last import.
fn import_script(context: &SetupContext<'_>, imports: &[Value], logouts: &str) -> String {
    let applied = quoted(context.box_home.join(BOX_DATABASE).join("logins"));
    format!(
        r#"export OPENCODE_DISABLE_MODELS_FETCH=1
logins={} applied='[]'
[ -f {applied} ] && read -r applied < {applied}
[ "$logins" = "$applied" ] && exit
[ -f {applied}.undo ] && . {applied}.undo
printf %s {} > {applied}.undo
printf %s "$logins" | "$0" auth import --standalone && printf '%s\n' "$logins" > {applied}"#,
        quoted(json!(imports).to_string()),
        quoted(logouts),
    )
}

/// The credential in use for each provider; `None` if the database cannot be read.
fn active_credentials(file: &Path) -> Option<Vec<CredentialRow>> {
    let database = open_database(file).ok()?;
    let query = "select id, integration_id, coalesce(label, ''), value from credential
        where integration_id is not null order by integration_id, active desc, time_created desc";
    let mut statement = database.prepare(query).ok()?;
    let rows = statement.query_map([], |row| {
        Ok(CredentialRow {
            id: row.get(0)?,
            provider_id: row.get(1)?,
            label: row.get(2)?,
            value: row.get(3)?,
        })
    });
    let mut rows: Vec<_> = rows.ok()?.flatten().collect();
    rows.dedup_by(|later, first| later.provider_id == first.provider_id);
    Some(rows)
}
