//! A login service as strict as one can be: a refresh token works once, and using it ends the
//! access token that came with it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

const TOKEN_LIFETIME_S: i64 = 28_800;

#[derive(Default)]
pub struct Logins {
    /// The number of the current pair of tokens, or `None` until a login exists.
    generation: Option<u32>,
    access_is_revoked: bool,
    pub refused_refreshes: u32,
}

/// The access token and the refresh token of this generation.
fn tokens(generation: u32) -> [String; 2] {
    ["oat01-scripted-access", "ort01-scripted-refresh"]
        .map(|kind| format!("sk-ant-{kind}-{generation:04}"))
}

/// A JSON Web Token of a ChatGPT account, which expires at `expires_s` since the Unix epoch.
pub fn web_token(expires_s: i64, signature: &str) -> String {
    let account = json!({"chatgpt_account_id": "scripted-account", "chatgpt_plan_type": "plus"});
    let claims = json!({
        "exp": expires_s,
        "email": "user@example.com",
        "https://api.openai.com/auth": account,
    });
    let [header, claims] =
        [json!({"alg": "RS256"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{header}.{claims}.{signature}")
}

impl Logins {
    /// Issues the next access and refresh token.
    pub fn issue(&mut self) -> [String; 2] {
        self.access_is_revoked = false;
        let generation = self.generation.map_or(0, |last| last + 1);
        self.generation = Some(generation);
        tokens(generation)
    }

    pub fn current(&self) -> Option<[String; 2]> {
        self.generation.map(tokens)
    }

    pub fn revoke_access(&mut self) {
        self.access_is_revoked = true;
    }

    /// Whether `token` is the current access token, bare or as the signature of a web token. `None`
    /// if there is no login to judge by.
    pub fn accepts(&self, token: &str) -> Option<bool> {
        let [access, _] = self.current()?;
        Some(token.rsplit('.').next() == Some(&access) && !self.access_is_revoked)
    }

    fn accepts_refresh(&self, host: &str, token: &str) -> bool {
        self.current().is_some_and(|[_, refresh]| token == refresh)
            // Google's refresh tokens stay good, and its clients keep the first.
            || host == "oauth2.googleapis.com" && token.contains("scripted-refresh")
    }

    /// The token endpoint's reply to a JSON or form body, if it grants anything.
    pub fn grant(&mut self, host: &str, body: &[u8]) -> Option<Value> {
        let request: Value =
            serde_json::from_slice(body).unwrap_or_else(|_| form_urlencoded::parse(body).collect());
        let refresh_token = request["refresh_token"].as_str().unwrap_or_default();
        if request["grant_type"] != "authorization_code"
            && !self.accepts_refresh(host, refresh_token)
        {
            self.refused_refreshes += 1;
            return None;
        }
        let [access, refresh] = self.issue();
        let mut grant = json!({
            "access_token": access,
            "refresh_token": refresh,
            "token_type": "Bearer",
            "expires_in": TOKEN_LIFETIME_S,
            "scope": "user:inference user:profile",
        });
        if host == "auth.openai.com" {
            let expires = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64
                + TOKEN_LIFETIME_S;
            grant["access_token"] = web_token(expires, &access).into();
            grant["id_token"] = web_token(expires, "scripted-identity").into();
        }
        Some(grant)
    }
}
