//! A live run's way to the network: the upstream connections, with the user's keys and logins.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use parking_lot::Mutex;
use runpen_proxy::{Body, Failure, Origin, Upstream};

use crate::auth::login::Login;

/// Sends requests upstream, and knows which origins serve models.
pub struct Network {
    pub upstream: Arc<Upstream>,
    logins: Vec<Arc<Login>>,
    /// The origins that are known to serve models, or have been seen to.
    model_origins: Mutex<HashSet<Origin>>,
}

impl Network {
    pub fn new(upstream: Upstream, logins: Vec<Arc<Login>>, model_origins: Vec<Origin>) -> Self {
        Self {
            upstream: Arc::new(upstream),
            logins,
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
        for login in &self.logins {
            if let Some(answer) = login.token_request(&self.upstream, origin, head, body).await {
                return Some(answer);
            }
        }
        None
    }

    /// Waits until each login that is being renewed has been saved.
    pub async fn wait_for_logins(&self) {
        for login in &self.logins {
            login.wait_until_saved().await;
        }
    }
}
