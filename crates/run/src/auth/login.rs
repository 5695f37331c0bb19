//! Subscription logins. There is one live copy of each: the plain agent's own file.
//!
//! The box holds placeholders. Each request gets the token that is in the file at that moment, so
//! a refresh on the host reaches the box at once. When the agent in the box refreshes, its request
//! is held under the plain agent's own locks: if the file is fresh by then it is answered here,
//! and otherwise it goes out with the real token and the result is written to the file before the
//! box hears of it. Nothing that the box writes is ever read back, so a stale or blank login
//! cannot win.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode, header};
use parking_lot::Mutex;
use runpen_agents::{LoginSpec, unsign_identity, with_claims_of};
use runpen_host::{Notices, Reporter};
use runpen_proxy::{Body, Failure, KeySource, Origin, Upstream, error_response, full, read_whole};
use runpen_secrets::{Masker, Secret, is_placeholder};
use serde_json::{Value, json};

use crate::auth::folder_lock::FolderLocks;
use crate::traffic::body::decoded_body;

/// Longer than the margin within which any agent refreshes.
const FRESH_FOR: Duration = Duration::from_secs(600);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_LEN: usize = 1 << 20;

pub struct Login {
    spec: LoginSpec,
    masker: Arc<Masker>,
    /// An access token that its provider has refused.
    rejected: Mutex<Option<Secret>>,
    /// Takes the file's place for the rest of the run, if a login cannot go there.
    in_memory: Mutex<Option<Value>>,
    grants: AtomicU32,
    /// Held from before a token is spent until its successor is safe.
    busy: tokio::sync::Mutex<()>,
    /// What went wrong while the agent had the terminal.
    pub notices: Notices,
}

/// A token request's fields, and whether they came as JSON or as a form.
struct Fields {
    values: Value,
    is_json: bool,
}

impl Fields {
    fn parse(body: &[u8]) -> Self {
        let form = || {
            form_urlencoded::parse(body)
                .map(|(name, value)| (name.into_owned(), json!(value)))
                .collect()
        };
        match serde_json::from_slice(body) {
            Ok(values @ Value::Object(_)) => Self { values, is_json: true },
            _ => Self { values: Value::Object(form()), is_json: false },
        }
    }

    fn is_refresh(&self) -> bool {
        self.values["grant_type"] == "refresh_token"
            && self.values["refresh_token"].as_str().is_some_and(is_placeholder)
    }

    /// OpenCode 2, which sends a form, keeps no identity token but fails on a reply without one.
    fn add_identity(&self, grant: &mut Value) {
        if !self.is_json && grant["id_token"].is_null() {
            grant["id_token"] = grant["access_token"].clone();
        }
    }

    fn encode(&self) -> String {
        if self.is_json {
            return self.values.to_string();
        }
        let pairs = self
            .values
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(name, value)| Some((name, value.as_str()?)));
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn json_response(status: StatusCode, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(full(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// Answers a refresh in a replay, where the recorded login has long expired and none is needed.
pub fn offline_grant(body: &[u8]) -> Option<Response<Body>> {
    let fields = Some(Fields::parse(body)).filter(Fields::is_refresh)?;
    let refresh = fields.values["refresh_token"].as_str()?;
    let mut grant = json!({
        "access_token": format!("{}1", refresh.replace("-ort01-", "-oat01-").replace("refresh", "access")),
        "refresh_token": refresh, "token_type": "Bearer", "expires_in": 86_400, "scope": fields.values["scope"].as_str().unwrap_or_default(),
    });
    fields.add_identity(&mut grant);
    Some(json_response(StatusCode::OK, grant.to_string()))
}

impl Login {
    pub fn new(spec: LoginSpec, masker: Arc<Masker>) -> Arc<Self> {
        let login = Self {
            spec,
            masker,
            rejected: Mutex::default(),
            in_memory: Mutex::default(),
            grants: 0.into(),
            busy: Default::default(),
            notices: Notices::default(),
        };
        login.tokens(&login.read());
        Arc::new(login)
    }

    pub fn spec(&self) -> &LoginSpec {
        &self.spec
    }

    pub fn is_token_url(&self, url: &str) -> bool {
        self.spec.token_urls.contains(&url)
    }

    pub async fn settle(&self) {
        drop(self.busy.lock().await);
    }

    /// `None` for a request that neither refreshes this login nor begins a new one.
    pub async fn token_request(
        self: Arc<Self>,
        upstream: Arc<Upstream>,
        origin: Origin,
        head: Parts,
        body: &[u8],
    ) -> Option<Result<Response<Body>, Failure>> {
        let fields = Fields::parse(body);
        if !fields.is_refresh() && fields.values["grant_type"] != "authorization_code" {
            return None;
        }
        // A task of its own, so that a client that goes away cannot make us lose the new token.
        let task = tokio::spawn(async move {
            let _busy = self.busy.lock().await;
            let mut own_lock = self.spec.file.clone().into_os_string();
            own_lock.push(".runpen-lock");
            let _locks =
                FolderLocks::take(self.spec.refresh_locks.iter().cloned().chain([own_lock.into()]))
                    .await;
            self.renew(&upstream, &origin, head, fields).await
        });
        Some(task.await.unwrap_or_else(|error| {
            Ok(error_response(StatusCode::BAD_GATEWAY, &error.to_string()))
        }))
    }

    async fn renew(
        &self,
        upstream: &Upstream,
        origin: &Origin,
        mut head: Parts,
        mut fields: Fields,
    ) -> Result<Response<Body>, Failure> {
        let (file, is_refresh) = (self.read(), fields.is_refresh());
        let before = self.tokens(&file);
        if is_refresh {
            let Some([access, refresh]) = &before else {
                return Ok(json_response(StatusCode::BAD_REQUEST, r#"{"error":"invalid_grant"}"#));
            };
            if self.time_left(&file) > FRESH_FOR && self.rejected.lock().as_ref() != Some(access) {
                return Ok(self.grant_from(&file, &fields));
            }
            fields.values["refresh_token"] = refresh.expose().into();
        }

        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        origin.set_host(&mut head.headers);
        let failed = |cause: String| Failure::Unreachable { origin: origin.authority(), cause };
        let asking = async {
            let (head, body) = upstream
                .send(origin, Request::from_parts(head, full(fields.encode())))
                .await?
                .into_parts();
            let body =
                read_whole(body, MAX_REPLY_LEN).await.map_err(|error| failed(error.to_string()))?;
            Ok((head.status, decoded_body(&head.headers, &body).unwrap_or_default()))
        };
        let (status, reply) = tokio::time::timeout(REQUEST_TIMEOUT, asking)
            .await
            .map_err(|_| failed("timed out".into()))??;

        let grant = serde_json::from_slice::<Value>(&reply).unwrap_or_default();
        if status.is_success()
            && grant["access_token"].as_str().is_some_and(|token| !token.is_empty())
        {
            self.keep(&grant, is_refresh).await;
            return Ok(self.with_placeholders(grant));
        }
        // A plain agent that takes no lock may have spent the token just before us.
        let file = self.read();
        if is_refresh && self.tokens(&file).is_some_and(|now| Some(now) != before) {
            return Ok(self.grant_from(&file, &fields));
        }
        Ok(json_response(status, self.masker.mask(&reply).into_owned()))
    }

    async fn keep(&self, grant: &Value, is_refresh: bool) {
        let spec = &self.spec;
        let _locks = FolderLocks::take(spec.write_locks.iter().cloned()).await;
        let mut file = self.read();
        let had_login = self.tokens(&file).is_some();
        spec.put_grant(&mut file, grant, !is_refresh, now_ms());
        self.tokens(&file);

        let mut in_memory = self.in_memory.lock();
        let problem: Option<String> = if in_memory.is_some() {
            None
        } else if had_login && !is_refresh {
            // The box must not be able to put the user on someone else's account.
            Some("a login made in the box lasts for that run only, since you have another; change it with the plain agent".into())
        } else if spec.read().is_none() {
            Some(format!("the login was not saved, since `{}` is damaged", spec.file.display()))
        } else {
            match spec.write(&file) {
                Ok(()) => return,
                Err(error) => Some(format!(
                    "the renewed login could not be saved, so you may have to log in again: {error}"
                )),
            }
        };
        if let Some(problem) = problem {
            self.notices.finding(&problem);
        }
        *in_memory = Some(file);
    }

    /// What the token endpoint would say, for a login that is already fresh.
    fn grant_from(&self, file: &Value, asked: &Fields) -> Response<Body> {
        let entry = self.spec.entry_in(file);
        let scopes = entry["scopes"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let scope = scopes.collect::<Vec<_>>().join(" ");
        let mut grant = json!({
            "access_token": entry[self.spec.access], "token_type": "Bearer",
            "expires_in": self.time_left(file).as_secs(), "scope": scope,
        });
        if let Some(identity) = entry.get("id_token") {
            grant["id_token"] = identity.clone();
        }
        asked.add_identity(&mut grant);
        self.with_placeholders(grant)
    }

    fn with_placeholders(&self, mut grant: Value) -> Response<Body> {
        // An agent takes an unchanged token for a refresh that failed.
        let number = self.grants.fetch_add(1, Ordering::Relaxed) + 1;
        let [access, refresh] = self.spec.placeholders.each_ref().map(|it| format!("{it}{number}"));
        grant["access_token"] =
            with_claims_of(grant["access_token"].as_str().unwrap_or_default(), &access).into();
        grant["refresh_token"] = refresh.into();
        unsign_identity(&mut grant);
        json_response(StatusCode::OK, grant.to_string())
    }

    /// Always an object.
    fn read(&self) -> Value {
        if let Some(login) = self.in_memory.lock().clone() {
            return login;
        }
        self.spec.read().unwrap_or_else(|| json!({}))
    }

    /// Every token that is seen is masked from then on.
    fn tokens(&self, file: &Value) -> Option<[Secret; 2]> {
        let tokens = self.spec.tokens_in(file)?;
        if let Some(identity) = self.spec.entry_in(file)["id_token"].as_str() {
            self.masker.add_named("identity", &Secret::new(identity));
        }
        tokens
            .iter()
            .zip(&self.spec.placeholders)
            .for_each(|(token, placeholder)| self.masker.add(token, placeholder));
        Some(tokens)
    }

    fn time_left(&self, file: &Value) -> Duration {
        let left = |expires: u64| Duration::from_millis(expires.saturating_sub(now_ms()));
        // A token that does not say is good until it is refused.
        self.spec.expiry_in(file).map_or(FRESH_FOR * 6, left)
    }
}

impl KeySource for Login {
    fn current(&self) -> Option<Secret> {
        self.tokens(&self.read()).map(|[access, _]| access)
    }

    fn rejected(&self, token: &Secret) {
        *self.rejected.lock() = Some(token.clone());
    }
}
