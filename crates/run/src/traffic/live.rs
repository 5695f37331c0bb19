//! Answers from the network.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Request, Response};
use runpen_proxy::{Body, Failure, Origin, Upstream, error_response, full};

use super::Traffic;
use super::exchange::{Exchange, ModelCall, learn_credentials};
use crate::lock;
use crate::login::Login;

/// Agents retry an unreachable provider for minutes, in silence. One that has never answered in
/// this run gets this many tries; one that has may come back, so the agent decides.
const FIRST_CONTACT_TRIES: u32 = 3;

pub struct Live {
    pub(super) upstream: Arc<Upstream>,
    logins: Vec<Arc<Login>>,
    /// Those that are known to serve models, or have been seen to.
    model_origins: Mutex<HashSet<Origin>>,
    has_reached_a_model: AtomicBool,
    failures: AtomicU32,
}

impl Live {
    pub fn new(upstream: Upstream, logins: Vec<Arc<Login>>, model_origins: Vec<Origin>) -> Self {
        Self {
            upstream: Arc::new(upstream),
            logins,
            model_origins: Mutex::new(model_origins.into_iter().collect()),
            has_reached_a_model: false.into(),
            failures: 0.into(),
        }
    }

    pub(super) fn serves_models(&self, origin: &Origin) -> bool {
        lock(&self.model_origins).contains(origin)
    }

    pub(super) async fn send(
        &self,
        origin: &Origin,
        request: Request<Body>,
    ) -> Result<Response<Body>, Failure> {
        self.upstream.send(origin, request).await
    }

    pub(super) async fn model_call(
        &self,
        traffic: &Traffic,
        origin: &Origin,
        call: ModelCall,
        request: Request<Bytes>,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        learn_credentials(&traffic.recorder.masker, &head);
        lock(&self.model_origins).insert(origin.clone());
        let step = call.next_step();
        let exchange = Exchange::begin(&traffic.recorder, origin, &head, call, step, None);
        let failure = match self.send(origin, Request::from_parts(head, full(body))).await {
            Ok(response) => {
                self.has_reached_a_model.store(true, Ordering::Relaxed);
                return exchange.answer(response).await;
            }
            Err(failure) => failure,
        };
        let (why, tries) = (failure.to_string(), self.failures.fetch_add(1, Ordering::Relaxed) + 1);
        let has_reached = self.has_reached_a_model.load(Ordering::Relaxed);
        let mut response = error_response(failure.status(), &why);
        if matches!(failure, Failure::Refused(_)) || !has_reached && tries >= FIRST_CONTACT_TRIES {
            response = traffic.final_error(&why);
        } else if !has_reached {
            response.headers_mut().insert("retry-after-ms", HeaderValue::from_static("500"));
        }
        exchange.unreachable(why).answer(response).await
    }

    /// `None` unless the request is for one of the user's logins.
    pub(super) async fn token_request(
        &self,
        origin: &Origin,
        head: &Parts,
        body: &Bytes,
    ) -> Option<Result<Response<Body>, Failure>> {
        let url = format!("{origin}{}", head.uri.path());
        let login = self.logins.iter().find(|login| login.is_token_url(&url))?;
        login.clone().token_request(self.upstream.clone(), origin.clone(), head.clone(), body).await
    }

    pub(super) async fn settle(&self) {
        for login in &self.logins {
            login.settle().await;
        }
    }
}
