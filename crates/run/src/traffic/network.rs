//! A live run's way to the network: the upstream connections, with the user's keys and logins.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use parking_lot::Mutex;
use runpen_proxy::{Body, Bound, Failure, HostRule, Key, Origin, Upstream};
use serde_json::Value;

use crate::auth::login::Login;
use crate::auth::oauth::{TokenRequest, offline_grant};

/// Sends requests upstream, and knows which origins serve models.
pub struct Network {
    pub upstream: Arc<Upstream>,
    logins: Vec<Arc<Login>>,
    /// The refresh tokens of the logins that stand in for a cloud's.
    stand_ins: Vec<String>,
    /// The origins that are known to serve models, or have been seen to.
    model_origins: Mutex<HashSet<Origin>>,
}

impl Network {
    pub fn new(
        upstream: Upstream,
        logins: Vec<Arc<Login>>,
        stand_ins: Vec<String>,
        model_origins: Vec<Origin>,
    ) -> Self {
        Self {
            upstream: Arc::new(upstream),
            logins,
            stand_ins,
            model_origins: Mutex::new(model_origins.into_iter().collect()),
        }
    }

    pub fn serves_models(&self, origin: &Origin) -> bool {
        self.model_origins.lock().contains(origin)
    }

    pub fn add_model_origin(&self, origin: &Origin) {
        self.model_origins.lock().insert(origin.clone());
    }

    /// Answers an OAuth token request. Returns `None` unless it renews or makes one of the user's logins.
    pub async fn token_request(
        &self,
        origin: &Origin,
        head: &Parts,
        body: &Bytes,
    ) -> Option<Result<Response<Body>, Failure>> {
        if self.stand_ins.iter().any(|stand_in| TokenRequest::parse(body).refreshes(stand_in)) {
            return offline_grant(body).map(Ok);
        }
        for login in &self.logins {
            if let Some(answer) = login.token_request(&self.upstream, origin, head, body).await {
                return Some(answer);
            }
        }
        None
    }

    /// Ties a login to the origins that its own service names for the user's workspaces, if `reply`
    /// is the one in which it does.
    pub fn learn_routing(&self, url: &str, reply: &[u8]) {
        for login in &self.logins {
            let spec = login.spec();
            let is_own_service =
                |origin| spec.urls.iter().any(|own| Origin::of_url(own).as_ref() == Some(origin));
            let Some(service) = Origin::of_url(url) else { continue };
            if !spec.routing_path.is_some_and(|path| url.ends_with(path))
                || !is_own_service(&service)
            {
                continue;
            }
            for origin in workspace_origins(&service, reply) {
                self.upstream.allow(HostRule::from(&origin));
                self.add_model_origin(&origin);
                let [placeholder, _] = spec.placeholders.clone();
                self.upstream.add_key(Key {
                    placeholder,
                    source: Bound::new(login.clone(), vec![origin]),
                    header: None,
                });
            }
        }
    }

    /// Waits until each login that is being renewed has been saved.
    pub async fn wait_for_logins(&self) {
        for login in &self.logins {
            login.wait_until_saved().await;
        }
    }
}

/// The origins that `service` names in its list of a user's workspaces, and that are under its own name.
fn workspace_origins(service: &Origin, reply: &[u8]) -> Vec<Origin> {
    let reply = serde_json::from_slice::<Value>(reply).unwrap_or_default();
    let accounts = reply["accounts"].as_array().into_iter().flatten();
    let named = accounts
        .filter_map(|account| Origin::of_url(account["workspace_backend_origin"].as_str()?));
    named
        .filter(|origin| origin.tls && origin.host.ends_with(&format!(".{}", service.host)))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_may_send_a_login_only_to_a_secure_host_under_its_own() {
        let named = [
            "https://gov.chat.example",
            "http://us.chat.example",
            "https://notchat.example",
            "NO_CONSTRAINT",
        ];
        let reply =
            json!({"accounts": named.map(|origin| json!({"workspace_backend_origin": origin}))});
        let service = Origin::new(true, "chat.example", 443);
        let accepted = workspace_origins(&service, reply.to_string().as_bytes());
        assert_eq!(accepted, [Origin::new(true, "gov.chat.example", 443)]);
    }
}
