//! Sorts the box's requests into model calls, catalogues and the rest, and records each as its
//! kind deserves. Answers come from the network or from a recording.

mod catalogues;
mod elsewhere;
mod exchange;
mod forked;
mod live;
mod recorded;

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use runpen_agents::Agent;
use runpen_dialect::Dialect;
use runpen_dialect::encoding::{Decoded, decode};
use runpen_proxy::{
    Body, BodyEnd, Door, Failure, Handler, Io, Observer, Origin, error_response, full, observe,
    read_whole,
};
use runpen_store::{Catalogue, Event, Gap, Visit};
use serde_json::Value;

pub use self::catalogues::Catalogues;
use self::exchange::ModelCall;
pub use self::forked::Forked;
use self::forked::Next;
pub use self::live::Live;
pub use self::recorded::Recorded;
use crate::guide::Guide;
use crate::recorder::Recorder;

/// For a body that is held in memory. Providers take 32 MB or so.
const MAX_BODY_LEN: usize = 256 << 20;
const MAX_NAME_CHARS: usize = 200;

type Rpc = Option<(String, Option<String>)>;

pub enum Answers {
    Live(Box<Live>),
    Recorded(Box<Recorded>),
}

pub struct Traffic {
    recorder: Arc<Recorder>,
    agent: &'static dyn Agent,
    answers: Answers,
    /// Takes over from a recording at the first request that it has no answer for.
    then: Option<Answers>,
    forked: Option<Forked>,
}

fn header_text<'a>(headers: &'a http::HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The body less its content-encoding, if that can be removed.
pub fn plain(headers: &http::HeaderMap, body: &Bytes) -> Option<Bytes> {
    match header_text(headers, "content-encoding") {
        "" => Some(body.clone()),
        encoding => match decode(encoding, body, MAX_BODY_LEN) {
            Decoded::Whole(plain) | Decoded::Partial(plain) => Some(plain.into()),
            Decoded::Unreadable => None,
        },
    }
}

impl Traffic {
    pub fn new(
        recorder: Arc<Recorder>,
        agent: &'static dyn Agent,
        answers: Answers,
        then: Option<Live>,
        forked: Option<Forked>,
    ) -> Arc<Self> {
        Arc::new(Self {
            recorder,
            agent,
            answers,
            forked,
            then: then.map(|it| Answers::Live(it.into())),
        })
    }

    fn answers(&self) -> &Answers {
        self.then
            .as_ref()
            .filter(|_| self.guide().is_some_and(|it| it.has_parted()))
            .unwrap_or(&self.answers)
    }

    /// In a replay.
    pub fn guide(&self) -> Option<&Arc<Guide>> {
        match &self.answers {
            Answers::Live(_) => None,
            Answers::Recorded(recorded) => Some(&recorded.guide),
        }
    }

    /// Whether a replay has parted from its recording, and cannot go on.
    pub fn has_diverged(&self) -> bool {
        self.then.is_none() && self.guide().is_some_and(|it| it.has_parted())
    }

    pub fn allow(&self, rule: runpen_proxy::HostRule) {
        if let Answers::Live(live) = self.answers() {
            live.upstream.allow(rule);
        }
    }

    /// Waits for what must not be cut off by the end of the run.
    pub async fn settle(&self) {
        if let Answers::Live(live) = self.answers() {
            live.settle().await;
        }
    }

    /// An error that the agent shows and does not retry.
    fn final_error(&self, message: &str) -> Response<Body> {
        let status =
            StatusCode::from_u16(self.agent.stop_status()).unwrap_or(StatusCode::BAD_REQUEST);
        let mut response = error_response(status, message);
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        response.headers_mut().insert("retry-after-ms", HeaderValue::from_static("1"));
        response
    }

    async fn post(&self, origin: &Origin, mut head: Parts, body: Body) -> Response<Body> {
        let mut body = match read_whole(body, MAX_BODY_LEN).await {
            Ok(body) => body,
            Err(error) => {
                let message = format!(
                    "the request was cut short, or is over {} MiB: {error}",
                    MAX_BODY_LEN >> 20
                );
                return error_response(StatusCode::PAYLOAD_TOO_LARGE, &message);
            }
        };
        if let Some(mut call) = ModelCall::recognise(self.agent, &head, &body) {
            let origin = &match self
                .forked
                .as_ref()
                .map(|it| it.prepare(self.agent, origin, &mut head, &mut call))
            {
                None => origin.clone(),
                Some(Next::Reply(response)) => return response,
                Some(Next::Fail(why)) => return self.final_error(why),
                Some(Next::Send(origin)) => {
                    body = call.body.clone();
                    origin
                }
            };
            loop {
                call = match self.answers() {
                    Answers::Live(live) => {
                        return live
                            .model_call(self, origin, call, Request::from_parts(head, body))
                            .await;
                    }
                    Answers::Recorded(recorded) => {
                        match recorded.model_call(self, origin, call, &head).await {
                            Ok(response) => return response,
                            Err(unanswered) => *unanswered,
                        }
                    }
                };
            }
        }
        let outcome = match self.answers() {
            Answers::Live(live) if self.parents_catalogues().is_none() => {
                live.token_request(origin, &head, &body).await
            }
            _ => crate::login::offline_grant(&body).map(Ok),
        };
        match outcome {
            Some(outcome) => self.visited(Door::Agent, origin, &Method::POST, None, outcome),
            None => {
                let rpc = self.rpc_in(&body);
                self.other(Door::Agent, origin, rpc, Request::from_parts(head, full(body))).await
            }
        }
    }

    /// In a fork that has left its parent's provider.
    fn parents_catalogues(&self) -> Option<&Catalogues> {
        self.forked.as_ref()?.catalogues.as_ref()
    }

    /// The method of a JSON-RPC message, and the tool that it calls.
    fn rpc_in(&self, body: &[u8]) -> Rpc {
        let message =
            serde_json::from_slice::<Value>(body).ok().filter(|it| it["jsonrpc"] == "2.0")?;
        let kept = |name: &str| {
            self.recorder.masker.mask_text(name).chars().take(MAX_NAME_CHARS).collect()
        };
        let tool = message["params"]["name"].as_str().filter(|_| message["method"] == "tools/call");
        Some((kept(message["method"].as_str()?), tool.map(kept)))
    }

    async fn other(
        &self,
        door: Door,
        origin: &Origin,
        rpc: Rpc,
        request: Request<Body>,
    ) -> Response<Body> {
        let (method, path) = (request.method().clone(), request.uri().path());
        let catalogue = (door == Door::Agent && self.agent.is_catalogue(&origin.host, path))
            .then(|| self.recorder.masker.mask_text(&format!("{origin}{path}")));
        let outcome = match (self.answers(), catalogue) {
            (Answers::Live(_), Some(url)) if let Some(parents) = self.parents_catalogues() => {
                match parents.reply(&method, &url) {
                    Some(response) => Ok(self.keep_catalogue(&method, url, response).await),
                    None => Err(Failure::Offline),
                }
            }
            // Such as a count of tokens, which holds the conversation.
            (Answers::Live(live), None)
                if door == Door::Agent
                    && self.parents_catalogues().is_some()
                    && live.serves_models(origin) =>
            {
                Err(Failure::Offline)
            }
            (Answers::Live(live), None) => live.send(origin, request).await,
            (Answers::Live(live), Some(url)) => match live.send(origin, request).await {
                Ok(response) => Ok(self.keep_catalogue(&method, url, response).await),
                failed => failed,
            },
            (Answers::Recorded(recorded), url) => {
                url.and_then(|url| recorded.catalogues.reply(&method, &url)).ok_or(Failure::Offline)
            }
        };
        self.visited(door, origin, &method, rpc, outcome)
    }

    async fn keep_catalogue(
        &self,
        method: &Method,
        url: String,
        response: Response<Body>,
    ) -> Response<Body> {
        let (head, body) = response.into_parts();
        let body = match read_whole(body, MAX_BODY_LEN).await {
            Ok(body) => body,
            Err(error) => return error_response(StatusCode::BAD_GATEWAY, &error.to_string()),
        };
        if let Some(content) =
            plain(&head.headers, &body).and_then(|plain| self.recorder.content(&plain))
        {
            let content_type = Some(header_text(&head.headers, "content-type").to_owned())
                .filter(|it| !it.is_empty());
            let (method, status) = (method.to_string(), head.status.as_u16());
            self.recorder.event(Event::Catalogue(Catalogue {
                method,
                url,
                status,
                content_type,
                content,
            }));
        }
        Response::from_parts(head, full(body))
    }

    fn visit(
        &self,
        door: Door,
        origin: &Origin,
        method: &Method,
        status: StatusCode,
        failure: Option<&Failure>,
    ) -> Visit {
        Visit {
            by_command: door == Door::Commands,
            method: method.to_string(),
            host: self.recorder.masker.mask_text(&origin.host),
            port: origin.port,
            status: status.as_u16(),
            bytes: 0,
            problem: failure.map(|failure| self.recorder.masker.mask_text(&failure.to_string())),
            refused: matches!(failure, Some(Failure::Refused(_))),
            rpc: None,
        }
    }

    fn visited(
        &self,
        door: Door,
        origin: &Origin,
        method: &Method,
        rpc: Rpc,
        outcome: Result<Response<Body>, Failure>,
    ) -> Response<Body> {
        let failure = outcome.as_ref().err().cloned();
        let response = outcome
            .unwrap_or_else(|failure| error_response(failure.status(), &failure.to_string()));
        let visit =
            Visit { rpc, ..self.visit(door, origin, method, response.status(), failure.as_ref()) };
        response.map(|body| observe(body, Visiting { recorder: self.recorder.clone(), visit }))
    }
}

impl Handler for Traffic {
    async fn request(&self, door: Door, origin: Origin, request: Request<Body>) -> Response<Body> {
        let is_model_path = door == Door::Agent && Dialect::of_path(request.uri().path()).is_some();
        if is_model_path && request.headers().contains_key(header::UPGRADE) {
            // Clients fall back to HTTP at once on this, and HTTP is what can be recorded.
            return error_response(
                StatusCode::UPGRADE_REQUIRED,
                "model calls are recorded over HTTP only",
            );
        }
        let is_live_session =
            ["/realtime", "BidiGenerateContent"].iter().any(|it| request.uri().path().contains(it));
        if door == Door::Agent && is_live_session && request.headers().contains_key(header::UPGRADE)
        {
            let message = format!(
                "a session with a model on {} used a WebSocket, which is not recorded",
                origin.host
            );
            self.recorder.gap(Gap::new("websocket", message));
        }
        // Other uploads, which may be huge, stream through.
        let content_type = header_text(request.headers(), "content-type");
        let may_be_text = content_type.is_empty()
            || ["json", "urlencoded", "text/plain"].iter().any(|it| content_type.contains(it));
        if door == Door::Agent && request.method() == Method::POST && (is_model_path || may_be_text)
        {
            let (head, body) = request.into_parts();
            return self.post(&origin, head, body).await;
        }
        self.other(door, &origin, None, request).await
    }

    async fn tunnel(&self, door: Door, to: &Origin) -> Result<Box<dyn Io>, Failure> {
        let opened = match self.answers() {
            Answers::Live(live) => live.upstream.tunnel(to).await,
            Answers::Recorded(_) => Err(Failure::Offline),
        };
        opened.inspect_err(|failure| {
            self.recorder.event(Event::Visit(
                self.visit(door, to, &Method::CONNECT, failure.status(), Some(failure)).into(),
            ));
        })
    }

    fn tunnel_ended(&self, door: Door, to: &Origin, bytes: u64) {
        let visit = self.visit(door, to, &Method::CONNECT, StatusCode::OK, None);
        self.recorder.event(Event::Visit(Visit { bytes, ..visit }.into()));
    }

    fn certificate_refused(&self, to: &Origin) -> bool {
        let is_tunnelled = matches!(self.answers(), Answers::Live(live) if !live.serves_models(to));
        let fate = match is_tunnelled {
            true => "it is tunnelled from then on, so a model call there would not be recorded",
            false => "it did not get through, since a model's origin is never tunnelled",
        };
        let message = format!(
            "a client would not trust the run's certificate for {}; {fate}",
            to.authority()
        );
        self.recorder.gap(
            Gap::new("certificate", message)
                .hint("have the client trust the file that `SSL_CERT_FILE` names"),
        );
        is_tunnelled
    }
}

/// Counts a reply's bytes, and records the visit however it ends.
struct Visiting {
    recorder: Arc<Recorder>,
    visit: Visit,
}

impl Observer for Visiting {
    fn data(&mut self, bytes: &Bytes) {
        self.visit.bytes += bytes.len() as u64;
    }

    fn end(self, _: BodyEnd) {}
}

impl Drop for Visiting {
    fn drop(&mut self) {
        self.recorder.event(Event::Visit(self.visit.clone().into()));
    }
}
