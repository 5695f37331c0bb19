//! The keys and logins that OpenCode has stored: version 1 in a file, version 2 in its database.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::home::{DATA, DATABASE, Gathering};
use crate::files::entries;
use crate::login::open_database;
use crate::providers::PROVIDERS;
use crate::shell::quoted;
use crate::{LoginSpec, Returns};

impl Gathering<'_> {
    fn data_folder(&self) -> PathBuf {
        self.host.folder("XDG_DATA_HOME", ".local/share").join("opencode")
    }

    /// A stored key, or a login that is as good as one, with placeholders. `None` if it must stay out.
    fn with_placeholders(&mut self, id: &str, entry: &Value) -> Option<Value> {
        let (urls, mut entry) = (self.urls_of(id), entry.clone());
        let parts = match (entry["type"].as_str().unwrap_or_default(), id) {
            ("api" | "key", _) if !urls.is_empty() => &["key"][..],
            // Copilot's tokens are never refreshed.
            ("oauth", "github-copilot") => &["access", "refresh"],
            _ => {
                self.setup.notice(format!(
                    "OpenCode's login for `{id}` stays out of the box, since runpen does not know where it may \
                     be sent; for a key, set `provider.{id}.options.baseURL` in your own opencode.json"
                ));
                return None;
            }
        };
        for part in parts {
            let token = entry[part].as_str().unwrap_or_default();
            entry[part] =
                self.setup.add_key(&format!("{id}-stored-{part}"), token, urls.clone()).into();
        }
        Some(entry)
    }

    pub fn logins_in_file(&mut self) {
        let chatgpt = LoginSpec {
            entry: Some("openai"),
            ..LoginSpec::chatgpt(self.data_folder().join("auth.json"))
        };
        let stored = self.setup.read_settings(self.host, &chatgpt.file).unwrap_or_default();
        let mut for_box = json!({});
        for (id, entry) in entries(&stored) {
            let is_chatgpt = id == "openai" && entry["type"] == "oauth";
            if let Some(entry) = if is_chatgpt {
                chatgpt.for_box(&stored)
            } else {
                self.with_placeholders(id, entry)
            } {
                for_box[id] = entry;
            }
        }
        let ids = PROVIDERS
            .iter()
            .map(|provider| provider.id)
            .chain(self.base_urls.keys().map(String::as_str));
        let new_keys = ids.map(|id| format!("/{id}/key")).collect();
        self.setup.add_json(
            &format!("{DATA}/auth.json"),
            &for_box,
            &chatgpt.file,
            Returns::Scratch(new_keys),
        );
        self.setup.logins.push(chatgpt);
    }

    pub fn logins_in_database(&mut self) {
        let name = self.host.text("OPENCODE_DB").unwrap_or("opencode.db".into());
        let file = self.data_folder().join(name);
        let rows = stored_in(&file).unwrap_or_else(|| {
            if self.data_folder().join("auth.json").exists() {
                self.setup.notice(
                    "OpenCode 2 has not taken over your logins yet; start plain `opencode` once"
                        .into(),
                );
            }
            Vec::new()
        });
        let (mut for_box, mut logouts) = (Vec::new(), String::new());
        for [row, id, label, value] in rows {
            let value: Value = serde_json::from_str(&value).unwrap_or_default();
            let value = if id == "openai" && value["type"] == "oauth" {
                let chatgpt =
                    LoginSpec { row: Some(row.clone()), ..LoginSpec::chatgpt(file.clone()) };
                self.setup.logins.push(chatgpt.clone());
                // The same in every run, so that it is imported once. The box learns the real expiry
                // by asking for a refresh, which the host answers.
                chatgpt.for_box(&value).map(|mut value| {
                    (value["access"], value["expires"]) =
                        (json!(chatgpt.placeholders[0]), json!(0));
                    value
                })
            } else {
                self.with_placeholders(&id, &value)
            };
            let Some(value) = value else { continue };
            logouts +=
                &format!("\"$0\" auth logout --standalone {} {}\n", quoted(&id), quoted(&row));
            for_box.push(json!({"id": row, "integrationID": id, "label": label, "active": true, "value": value}));
        }
        // The box's database is the box's to open, so OpenCode itself brings it up to date.
        let (logins, applied) =
            (json!(for_box).to_string(), quoted(self.host.box_home.join(DATABASE).join("logins")));
        self.setup.prelude = Some(format!(
            r#"export OPENCODE_DISABLE_MODELS_FETCH=1
logins={} applied='[]'
[ -f {applied} ] && read -r applied < {applied}
[ "$logins" = "$applied" ] && exit
[ -f {applied}.undo ] && . {applied}.undo
printf %s {} > {applied}.undo
printf %s "$logins" | "$0" auth import --standalone && printf '%s\n' "$logins" > {applied}"#,
            quoted(logins),
            quoted(logouts),
        ));
    }
}

/// The row, provider, label and value of the credential in use for each provider.
fn stored_in(file: &Path) -> Option<Vec<[String; 4]>> {
    let database = open_database(file).ok()?;
    let query = "select id, integration_id, coalesce(label, ''), value from credential
        where integration_id is not null order by integration_id, active desc, time_created desc";
    let mut statement = database.prepare(query).ok()?;
    let rows =
        statement.query_map([], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]));
    let mut rows: Vec<[String; 4]> = rows.ok()?.flatten().collect();
    rows.dedup_by(|later, first| later[1] == first[1]);
    Some(rows)
}
