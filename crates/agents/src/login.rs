//! Where a subscription login is kept, and what the box gets in its place.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use runpen_secrets::{Secret, placeholder};
use serde_json::{Value, json};

use crate::keychain::KeychainItem;
use crate::settings::parse_settings;

/// A subscription login, which stays in the user's own file.
#[derive(Clone, Debug)]
pub struct LoginSpec {
    pub file: PathBuf,
    pub storage: LoginStorage,
    /// The top-level field that holds the login, unless the login is the whole file.
    pub entry: Option<&'static str>,
    /// The field that holds the access token.
    pub access: &'static str,
    /// The field that holds the refresh token.
    pub refresh: &'static str,
    pub expires: Expiry,
    /// What the box gets in place of the access token and the refresh token, in that order.
    pub placeholders: [String; 2],
    /// Where the access token may go.
    pub urls: Vec<String>,
    /// The endpoints that grant and refresh tokens.
    pub token_urls: Vec<String>,
    /// The end of the path at which the service names further origins for the access token.
    pub routing_path: Option<&'static str>,
    /// Folders that the agent run without runpen makes as locks, in this order, before it refreshes.
    pub refresh_locks: Vec<PathBuf>,
    /// Folders that the agent run without runpen makes as locks before it writes the file.
    pub write_locks: Vec<PathBuf>,
    /// Fills in the rest of an entry from the token endpoint's reply. A new login's entry starts empty.
    pub complete: fn(&mut Value, &Value),
}

/// Where the JSON of a login's file really is.
#[derive(Clone, Debug)]
pub enum LoginStorage {
    File,
    /// The file is OpenCode 2's database, and the JSON is the value of the row with this id.
    DatabaseRow(String),
    /// In the macOS keychain. The file need not exist.
    Keychain(KeychainItem),
}

/// Where a login says when its access token expires.
#[derive(Clone, Copy, Debug)]
pub enum Expiry {
    /// In this field, as milliseconds since the Unix epoch.
    Milliseconds(&'static str),
    /// In this field, as seconds since the Unix epoch.
    Seconds(&'static str),
    /// Among the token's own claims.
    Claims,
}

/// The claims of a JSON Web Token.
pub(crate) fn claims_of(token: &str) -> Option<Value> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

/// `placeholder`, after the claims of `token` if it has any: agents read the claims, which are of
/// no use without the signature.
pub fn with_claims_of(token: &str, placeholder: &str) -> String {
    match token.rsplit_once('.').filter(|_| claims_of(token).is_some()) {
        Some((unsigned, _)) => format!("{unsigned}.{placeholder}"),
        None => placeholder.to_owned(),
    }
}

pub(crate) fn open_database(file: &Path) -> rusqlite::Result<rusqlite::Connection> {
    let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE;
    let database = rusqlite::Connection::open_with_flags(file, flags)?;
    database.busy_timeout(Duration::from_secs(10))?;
    Ok(database)
}

impl LoginSpec {
    /// A ChatGPT login as OpenCode keeps it.
    pub(crate) fn chatgpt(file: PathBuf) -> Self {
        Self {
            file,
            storage: LoginStorage::File,
            entry: None,
            access: "access",
            refresh: "refresh",
            expires: Expiry::Milliseconds("expires"),
            placeholders: Self::placeholders_for("chatgpt", ["", ""]),
            urls: vec!["https://chatgpt.com".into()],
            token_urls: vec!["https://auth.openai.com/oauth/token".into()],
            routing_path: None,
            refresh_locks: Vec::new(),
            write_locks: Vec::new(),
            complete: |entry, _| entry["type"] = json!("oauth"),
        }
    }

    /// Placeholders for an access token and a refresh token that begin with these prefixes.
    pub(crate) fn placeholders_for(name: &str, prefixes: [&str; 2]) -> [String; 2] {
        [("access", prefixes[0]), ("refresh", prefixes[1])].map(|(part, prefix)| {
            placeholder(&format!("{name}-login-{part}"), &Secret::new(prefix))
        })
    }

    /// Whether the place that would hold the login exists.
    pub fn is_stored(&self) -> bool {
        matches!(self.storage, LoginStorage::Keychain(_)) || self.file.exists()
    }

    /// The file as an object, empty if it is missing; `None` if it is damaged.
    pub fn read(&self) -> Option<Value> {
        if let LoginStorage::Keychain(item) = &self.storage {
            return parse_settings(&item.read().ok()?.unwrap_or_default()).ok();
        }
        if let LoginStorage::DatabaseRow(row) = &self.storage {
            let query = "select value from credential where id = ?";
            let text = open_database(&self.file).and_then(|database| {
                database.query_row(query, [row], |result| result.get::<_, String>(0))
            });
            return parse_settings(text.ok()?.as_bytes()).ok();
        }
        // Some agents write in place, so a reader can catch the file empty or half written.
        for _ in 0..5 {
            match std::fs::read(&self.file).map(|bytes| serde_json::from_slice(&bytes)) {
                Ok(Ok(file @ Value::Object(_))) => return Some(file),
                Ok(_) => std::thread::sleep(Duration::from_millis(10)),
                Err(_) => break,
            }
        }
        parse_settings(&std::fs::read(&self.file).unwrap_or_default()).ok()
    }

    /// Replaces the login file, or what stands for it.
    pub fn write(&self, file: &Value) -> io::Result<()> {
        let row = match &self.storage {
            LoginStorage::File => {
                return runpen_files::replace_file(&self.file, file.to_string().as_bytes());
            }
            LoginStorage::Keychain(item) => return item.write(file.to_string().as_bytes()),
            LoginStorage::DatabaseRow(row) => row,
        };
        let update =
            "update credential set value = ?, time_updated = unixepoch() * 1000 where id = ?";
        let database = open_database(&self.file).map_err(io::Error::other)?;
        database.execute(update, [&file.to_string(), row]).map_err(io::Error::other)?;
        Ok(())
    }

    /// The part of a login file that is this login.
    pub fn entry_in<'a>(&self, file: &'a Value) -> &'a Value {
        self.entry.map_or(file, |key| &file[key])
    }

    /// The access and refresh token in a login file, unless the login is missing or blank.
    pub fn tokens_in(&self, file: &Value) -> Option<[Secret; 2]> {
        let token = |key: &str| Secret::new(self.entry_in(file)[key].as_str().unwrap_or_default());
        let tokens = [token(self.access), token(self.refresh)];
        tokens.iter().any(|token| !token.expose().is_empty()).then_some(tokens)
    }

    /// When the access token expires, in milliseconds since the Unix epoch, if that is known.
    pub fn expiry_in(&self, file: &Value) -> Option<u64> {
        let entry = self.entry_in(file);
        let millis = match self.expires {
            Expiry::Milliseconds(key) => entry[key].as_f64().unwrap_or(0.0),
            Expiry::Seconds(key) => entry[key].as_f64().unwrap_or(0.0) * 1000.0,
            Expiry::Claims => claims_of(entry[self.access].as_str()?)?["exp"].as_f64()? * 1000.0,
        };
        Some(millis as u64)
    }

    /// Puts what the token endpoint granted into `file`, which is an object.
    pub fn put_grant(&self, file: &mut Value, grant: &Value, is_new: bool, now_ms: u64) {
        // Codex takes a file without `last_refresh` for no login.
        if self.entry == Some("tokens") && (is_new || file["last_refresh"].is_null()) {
            file["last_refresh"] = jiff::Timestamp::from_millisecond(now_ms as i64)
                .unwrap_or_default()
                .to_string()
                .into();
        }
        let entry = match self.entry {
            Some(key) => &mut file[key],
            None => file,
        };
        if is_new || !entry.is_object() {
            *entry = json!({});
        }
        (self.complete)(entry, grant);
        for (key, field) in [(self.access, "access_token"), (self.refresh, "refresh_token")] {
            if grant[field].as_str().is_some_and(|token| !token.is_empty()) {
                entry[key] = grant[field].clone();
            }
        }
        let lifetime_s = grant["expires_in"].as_u64().unwrap_or(3600);
        let expires_ms = now_ms.saturating_add(lifetime_s.saturating_mul(1000));
        match self.expires {
            Expiry::Milliseconds(key) => entry[key] = expires_ms.into(),
            Expiry::Seconds(key) => entry[key] = (expires_ms / 1000).into(),
            Expiry::Claims => {}
        }
    }

    /// The login in `file` as the box gets it, if there is one.
    pub(crate) fn for_box(&self, file: &Value) -> Option<Value> {
        let [access, _] = self.tokens_in(file)?;
        let mut entry = self.entry_in(file).clone();
        entry[self.access] = with_claims_of(access.expose(), &self.placeholders[0]).into();
        entry[self.refresh] = self.placeholders[1].as_str().into();
        unsign_identity(&mut entry);
        Some(entry)
    }
}

/// Replaces the signature of `holder`'s identity token, since a signed one can be traded for an
/// API key.
pub fn unsign_identity(holder: &mut Value) {
    if let Some(token) = holder["id_token"].as_str() {
        holder["id_token"] =
            with_claims_of(token, &placeholder("identity", &Secret::new(""))).into();
    }
}
