//! Subscription logins. There is one live copy of each: the file of the agent run without runpen.
//!
//! The box holds placeholders. Each request gets the token that is in the file at that moment, so
//! a refresh on the host reaches the box at once. When the agent in the box refreshes, its request
//! is held under the locks that the agent takes on the host. If the file is fresh by then, the
//! request is answered here. Otherwise it goes out with the real token, and the result is written to
//! the file before the box hears of it. Nothing that the box writes is ever read back, so a stale or
//! blank login cannot win.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode, header};
use parking_lot::Mutex;
use runpen_agents::{LoginSpec, LoginStorage, unsign_identity, with_claims_of};
use runpen_host::{Notices, Reporter};
use runpen_proxy::{Body, Failure, KeySource, Origin, Upstream, error_response, full, read_whole};
use runpen_secrets::Secret;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::auth::folder_lock::FolderLocks;
use crate::auth::key_maskers::KeyMaskers;
use crate::auth::oauth::{GrantType, TokenRequest, json_response};
use crate::traffic::body::decoded_answer;

/// A token with this much time left is not renewed. Every agent refreshes within a shorter margin.
const FRESH_FOR: Duration = Duration::from_secs(600);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// This outlasts both a dead holder's lock and a live holder's request.
const REFRESH_LOCK_TIMEOUT: Duration = Duration::from_secs(90);
const WRITE_LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_LEN: usize = 1 << 20;

/// One of the user's logins, as a source of access tokens for the proxy.
pub struct Login {
    spec: LoginSpec,
    maskers: KeyMaskers,
    /// An access token that its provider has refused.
    rejected: Mutex<Option<Secret>>,
    /// Takes the file's place for the rest of the run, once a login could not be saved.
    in_memory: Mutex<Option<Value>>,
    /// How many grants the box has been given.
    grants: AtomicU32,
    /// Held from before a token is spent until its successor is saved.
    busy: tokio::sync::Mutex<()>,
    /// What went wrong while the agent had the terminal.
    pub notices: Notices,
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

impl Login {
    pub fn new(spec: LoginSpec, maskers: KeyMaskers) -> Arc<Self> {
        let login = Self {
            spec,
            maskers,
            rejected: Mutex::default(),
            in_memory: Mutex::default(),
            grants: 0.into(),
            busy: Default::default(),
            notices: Notices::default(),
        };
        login.learn_tokens(&login.read());
        Arc::new(login)
    }

    pub fn spec(&self) -> &LoginSpec {
        &self.spec
    }

    /// The access token that is in the login's file now. This may block.
    pub fn access_token(&self) -> Option<Secret> {
        self.learn_tokens(&self.read()).map(|[access, _]| access)
    }

    /// Waits for any renewal that is under way.
    pub async fn wait_until_saved(&self) {
        drop(self.busy.lock().await);
    }

    /// Answers a token request. Returns `None` for one that neither refreshes this login nor begins a
    /// new one. That includes any to another URL than the login's own, which keeps the refresh token there.
    pub async fn token_request(
        self: &Arc<Self>,
        upstream: &Arc<Upstream>,
        origin: &Origin,
        head: &Parts,
        body: &[u8],
    ) -> Option<Result<Response<Body>, Failure>> {
        if !self.spec.token_urls.contains(&format!("{origin}{}", head.uri.path())) {
            return None;
        }
        let request = TokenRequest::parse(body);
        let grant_type = request.grant_type()?;
        // Two logins may have one token endpoint.
        let [_, refresh] = &self.spec.placeholders;
        if grant_type == GrantType::Refresh && !request.refreshes(refresh) {
            return None;
        }
        let login = self.clone();
        let upstream = upstream.clone();
        let origin = origin.clone();
        let head = head.clone();
        // In a task of its own, so that a client that goes away cannot make us lose the new token.
        let task = tokio::spawn(async move {
            let Ok(_locks) = timeout(REFRESH_LOCK_TIMEOUT, login.take_refresh_locks()).await else {
                let message = format!(
                    "the login was not renewed, since another program kept `{}` locked for {} s",
                    login.spec.file.display(),
                    REFRESH_LOCK_TIMEOUT.as_secs()
                );
                login.notices.finding(&message);
                return Ok(error_response(StatusCode::SERVICE_UNAVAILABLE, &message));
            };
            // Until here no token has been spent, so the end of the run need not wait.
            let _busy = login.busy.lock().await;
            login.renew(&upstream, &origin, head, request, grant_type).await
        });
        Some(task.await.unwrap_or_else(|error| {
            Ok(error_response(StatusCode::BAD_GATEWAY, &error.to_string()))
        }))
    }

    async fn take_refresh_locks(&self) -> FolderLocks {
        let mut runpens_lock = self.spec.file.clone().into_os_string();
        runpens_lock.push(".runpen-lock");
        let agents_locks = self.spec.refresh_locks.iter().cloned();
        FolderLocks::take(agents_locks.chain([runpens_lock.into()])).await
    }

    /// Does `work` on another thread. Reading a login may wait for a database's lock, or for a
    /// writer to finish, and one thread serves all of the run's traffic and signals.
    async fn off_thread<T: Default + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let login = self.clone();
        tokio::task::spawn_blocking(move || work(&login)).await.unwrap_or_default()
    }

    /// Gets new tokens, from the file if it is fresh and else from the provider. The caller holds
    /// the locks.
    async fn renew(
        self: &Arc<Self>,
        upstream: &Upstream,
        origin: &Origin,
        head: Parts,
        mut request: TokenRequest,
        grant_type: GrantType,
    ) -> Result<Response<Body>, Failure> {
        let file = self.off_thread(Self::read).await;
        let old_tokens = self.learn_tokens(&file);
        if grant_type == GrantType::Refresh {
            let Some([access, refresh]) = &old_tokens else {
                return Ok(json_response(StatusCode::BAD_REQUEST, r#"{"error":"invalid_grant"}"#));
            };
            if self.time_left(&file) > FRESH_FOR && self.rejected.lock().as_ref() != Some(access) {
                return Ok(self.grant_from(&file, &request));
            }
            request.set_refresh_token(refresh);
        }

        let (status, reply) = ask_provider(upstream, origin, head, &request).await?;
        let grant = serde_json::from_slice::<Value>(&reply).unwrap_or_default();
        if status.is_success()
            && grant["access_token"].as_str().is_some_and(|token| !token.is_empty())
        {
            // The old token is spent, so the new one is saved even if the locks cannot be had.
            let locks = FolderLocks::take(self.spec.write_locks.iter().cloned());
            let _locks = timeout(WRITE_LOCK_TIMEOUT, locks).await;
            let granted = grant.clone();
            self.off_thread(move |login| login.save(&granted, grant_type)).await;
            return Ok(self.with_placeholders(grant));
        }
        // An agent run without runpen may take no lock, and may have spent the token just before us.
        let file = self.off_thread(Self::read).await;
        if grant_type == GrantType::Refresh
            && self.learn_tokens(&file).is_some_and(|tokens| Some(tokens) != old_tokens)
        {
            return Ok(self.grant_from(&file, &request));
        }
        Ok(json_response(status, self.maskers.all.mask(&reply).into_owned()))
    }

    /// Puts `grant` into the login's file, or else keeps it in memory and tells the user why.
    fn save(&self, grant: &Value, grant_type: GrantType) {
        let spec = &self.spec;
        // One reading decides both what is written and whether it may be, since the next may differ.
        let kept = self.in_memory.lock().clone();
        let stored = kept.or_else(|| spec.read());
        let is_unreadable = stored.is_none();
        let mut file = stored.unwrap_or_else(|| json!({}));
        let had_login = self.learn_tokens(&file).is_some();
        let is_new_login = grant_type == GrantType::AuthorizationCode;
        spec.put_grant(&mut file, grant, is_new_login, now_ms());
        self.learn_tokens(&file);

        let mut in_memory = self.in_memory.lock();
        if in_memory.is_none() {
            let problem = if had_login && is_new_login {
                // The box must not be able to put the user on someone else's account.
                "a login made in the box lasts for that run only, since you have another; change it with the plain agent".into()
            } else if is_unreadable {
                match spec.storage {
                    LoginStorage::Keychain(_) => {
                        "the login was not saved, since the keychain's item cannot be read".into()
                    }
                    _ => format!(
                        "the login was not saved, since `{}` is damaged",
                        spec.file.display()
                    ),
                }
            } else if let Err(error) = spec.write(&file) {
                format!(
                    "the renewed login could not be saved, so you may have to log in again: {error}"
                )
            } else {
                return;
            };
            self.notices.finding(&problem);
        }
        *in_memory = Some(file);
    }

    /// What the token endpoint would say, for a login that is already fresh.
    fn grant_from(&self, file: &Value, request: &TokenRequest) -> Response<Body> {
        let entry = self.spec.entry_in(file);
        let scopes = entry["scopes"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let scope = scopes.collect::<Vec<_>>().join(" ");
        let mut grant = json!({
            "access_token": entry[self.spec.access],
            "token_type": "Bearer",
            "expires_in": self.time_left(file).as_secs(),
            "scope": scope,
        });
        if let Some(identity) = entry.get("id_token") {
            grant["id_token"] = identity.clone();
        }
        request.add_identity_to(&mut grant);
        self.with_placeholders(grant)
    }

    /// The response that gives the box `grant`, with placeholders for its tokens.
    fn with_placeholders(&self, mut grant: Value) -> Response<Body> {
        // An agent takes an unchanged token for a refresh that failed.
        let number = self.grants.fetch_add(1, Ordering::Relaxed) + 1;
        let [access, refresh] =
            self.spec.placeholders.each_ref().map(|placeholder| format!("{placeholder}{number}"));
        grant["access_token"] =
            with_claims_of(grant["access_token"].as_str().unwrap_or_default(), &access).into();
        grant["refresh_token"] = refresh.into();
        unsign_identity(&mut grant);
        json_response(StatusCode::OK, grant.to_string())
    }

    /// The content of the login's file, which is always an object.
    fn read(&self) -> Value {
        if let Some(login) = self.in_memory.lock().clone() {
            return login;
        }
        self.spec.read().unwrap_or_else(|| json!({}))
    }

    /// The access token and the refresh token in `file`. Every token that is seen is masked from then on.
    fn learn_tokens(&self, file: &Value) -> Option<[Secret; 2]> {
        let tokens = self.spec.tokens_in(file)?;
        if let Some(identity) = self.spec.entry_in(file)["id_token"].as_str() {
            self.maskers.all.add_named("identity", &Secret::new(identity));
        }
        for (token, placeholder) in tokens.iter().zip(&self.spec.placeholders) {
            self.maskers.add(token, placeholder);
        }
        Some(tokens)
    }

    fn time_left(&self, file: &Value) -> Duration {
        let left = |expires: u64| Duration::from_millis(expires.saturating_sub(now_ms()));
        // A token with no expiry is good until it is refused.
        self.spec.expiry_in(file).map_or(FRESH_FOR * 6, left)
    }
}

/// Sends `request` to the token endpoint, and returns the reply's status and decoded body.
async fn ask_provider(
    upstream: &Upstream,
    origin: &Origin,
    mut head: Parts,
    request: &TokenRequest,
) -> Result<(StatusCode, Bytes), Failure> {
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    origin.set_host(&mut head.headers);
    let failed = |cause: String| Failure::Unreachable { origin: origin.authority(), cause };
    let exchange = async {
        let request = Request::from_parts(head, full(request.encode()));
        let (head, body) = upstream.send(origin, request).await?.into_parts();
        let body =
            read_whole(body, MAX_REPLY_LEN).await.map_err(|error| failed(error.to_string()))?;
        Ok((head.status, decoded_answer(&head.headers, &body).unwrap_or_default()))
    };
    timeout(REQUEST_TIMEOUT, exchange).await.map_err(|_| failed("timed out".into()))?
}

#[async_trait]
impl KeySource for Login {
    async fn current(self: Arc<Self>) -> Option<Secret> {
        self.off_thread(Self::access_token).await
    }

    fn rejected(&self, token: &Secret) {
        *self.rejected.lock() = Some(token.clone());
    }
}
