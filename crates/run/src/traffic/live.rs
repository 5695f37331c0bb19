//! Answers from the network.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Request, Response};
use runpen_proxy::{Body, Failure, Origin, Upstream, error_response, full};
use runpen_store::Event;

use super::Traffic;
use super::exchange::{Exchange, ModelCall, learn_credentials};
use crate::lock;
use crate::login::Login;
use crate::recorder::StepOf;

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
        let (recorder, forked) = (&traffic.recorder, traffic.forked.as_ref());
        if let Some(option) = forked.and_then(|it| it.limit_reached(&call, recorder)) {
            let response = traffic.final_error(&format!("the fork has reached `{option}`"));
            recorder.once(Event::Limit { option });
            return Exchange::begin(recorder, origin, &head, call, StepOf::Side, None)
                .answer(response)
                .await;
        }
        let (translated, back) = forked
            .and_then(|it| it.elsewhere.as_ref())
            .map(|it| it.request(&call, recorder))
            .unzip();
        let (step, counted_as) =
            (call.next_step(), forked.filter(|it| it.counts_tokens()).map(|_| call.dialect));
        let mut exchange = Exchange::begin(recorder, origin, &head, call, step, None);
        exchange.counted_as = counted_as;
        let request = translated.unwrap_or_else(|| Request::from_parts(head, full(body)));
        let failure = match self.send(origin, request).await {
            Ok(response) => {
                self.has_reached_a_model.store(true, Ordering::Relaxed);
                let response = match back {
                    Some(back) => back.response(response).await,
                    None => response,
                };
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
