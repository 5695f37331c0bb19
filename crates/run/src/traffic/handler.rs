//! Sorts the box's requests into model calls, catalogues and the rest, and records each as its
//! kind deserves. Answers come from the network or from a recording.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{Method, Request, Response, StatusCode, header};
use runpen_agents::Agent;
use runpen_dialect::Dialect;
use runpen_proxy::{
    Body, BodyEnd, Failure, Handler, HostRule, Io, Observer, Origin, ProxyPort, error_response,
    full, observe, read_whole,
};
use runpen_store::{AuxResponse, Event, Gap, GapKind, NetworkRequest};
use serde_json::Value;

use crate::auth::login::offline_grant;
use crate::record::recorder::Recorder;
use crate::traffic::body::{MAX_BODY_LEN, decoded_body, header_text};
use crate::traffic::exchange::{ModelCall, learn_credentials};
use crate::traffic::model_source::{CallContext, ModelRequest, ModelSource, OtherTraffic};
use crate::traffic::network::Network;

const MAX_NAME_CHARS: usize = 200;

type Rpc = Option<(String, Option<String>)>;

pub struct Traffic {
    recorder: Arc<Recorder>,
    agent: &'static dyn Agent,
    models: Box<dyn ModelSource>,
}

impl Traffic {
    pub fn new(
        recorder: Arc<Recorder>,
        agent: &'static dyn Agent,
        models: Box<dyn ModelSource>,
    ) -> Arc<Self> {
        Arc::new(Self { recorder, agent, models })
    }

    /// The network, unless nothing may go out now.
    fn network(&self) -> Option<&Network> {
        match self.models.other_traffic() {
            OtherTraffic::Network(network) | OtherTraffic::AwayFromProvider { network, .. } => {
                Some(network)
            }
            OtherTraffic::Offline(_) => None,
        }
    }

    /// Lets the box reach one more host, as `runpen allow` asks.
    pub fn allow(&self, rule: HostRule) {
        if let Some(network) = self.network() {
            network.upstream.allow(rule);
        }
    }

    /// Waits for what must not be cut off by the end of the run.
    pub async fn settle(&self) {
        if let Some(network) = self.network() {
            network.settle().await;
        }
    }

    async fn post(&self, origin: &Origin, head: Parts, body: Body) -> Response<Body> {
        let body = match read_whole(body, MAX_BODY_LEN).await {
            Ok(body) => body,
            Err(error) => {
                let message = format!(
                    "the request was cut short, or is over {} MiB: {error}",
                    MAX_BODY_LEN >> 20
                );
                return error_response(StatusCode::PAYLOAD_TOO_LARGE, &message);
            }
        };
        if let Some(call) = ModelCall::recognise(self.agent, &head, &body) {
            learn_credentials(&self.recorder.masker, &head);
            let request = ModelRequest {
                origin: origin.clone(),
                head,
                wire_body: body,
                call,
                counts_tokens: false,
            };
            let context = CallContext { recorder: &self.recorder, agent: self.agent };
            return self.models.answer(context, request).await;
        }
        let outcome = match self.models.other_traffic() {
            OtherTraffic::Network(network) => network.token_request(origin, &head, &body).await,
            OtherTraffic::AwayFromProvider { .. } | OtherTraffic::Offline(_) => {
                offline_grant(&body).map(Ok)
            }
        };
        match outcome {
            Some(outcome) => self.visited(ProxyPort::Agent, origin, &Method::POST, None, outcome),
            None => {
                let rpc = self.rpc_in(&body);
                self.other(ProxyPort::Agent, origin, rpc, Request::from_parts(head, full(body)))
                    .await
            }
        }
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
        door: ProxyPort,
        origin: &Origin,
        rpc: Rpc,
        request: Request<Body>,
    ) -> Response<Body> {
        let (method, path) = (request.method().clone(), request.uri().path());
        let is_auxiliary =
            door == ProxyPort::Agent && self.agent.profile().is_auxiliary_url(&origin.host, path);
        let aux_url =
            is_auxiliary.then(|| self.recorder.masker.mask_text(&format!("{origin}{path}")));
        let source = self.models.other_traffic();
        let mut outcome = match (source, &aux_url) {
            (
                OtherTraffic::Offline(recorded) | OtherTraffic::AwayFromProvider { recorded, .. },
                Some(url),
            ) => recorded.reply(&method, url).ok_or(Failure::Offline),
            (OtherTraffic::Offline(_), None) => Err(Failure::Offline),
            // Such as a count of tokens, which holds the conversation.
            (OtherTraffic::AwayFromProvider { network, .. }, None)
                if door == ProxyPort::Agent && network.serves_models(origin) =>
            {
                Err(Failure::Offline)
            }
            (
                OtherTraffic::Network(network) | OtherTraffic::AwayFromProvider { network, .. },
                _,
            ) => network.upstream.send(origin, request).await,
        };
        if let Some(url) = aux_url
            && !matches!(source, OtherTraffic::Offline(_))
            && let Ok(response) = outcome
        {
            outcome = Ok(self.record_aux_response(&method, url, response).await);
        }
        self.visited(door, origin, &method, rpc, outcome)
    }

    async fn record_aux_response(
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
            decoded_body(&head.headers, &body).and_then(|plain| self.recorder.content(&plain))
        {
            let content_type = Some(header_text(&head.headers, "content-type").to_owned())
                .filter(|it| !it.is_empty());
            let (method, status) = (method.to_string(), head.status.as_u16());
            self.recorder.event(Event::AuxResponse(AuxResponse {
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
        door: ProxyPort,
        origin: &Origin,
        method: &Method,
        status: StatusCode,
        failure: Option<&Failure>,
    ) -> NetworkRequest {
        NetworkRequest {
            by_command: door == ProxyPort::Commands,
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
        door: ProxyPort,
        origin: &Origin,
        method: &Method,
        rpc: Rpc,
        outcome: Result<Response<Body>, Failure>,
    ) -> Response<Body> {
        let failure = outcome.as_ref().err().cloned();
        let response = outcome
            .unwrap_or_else(|failure| error_response(failure.status(), &failure.to_string()));
        let visit = NetworkRequest {
            rpc,
            ..self.visit(door, origin, method, response.status(), failure.as_ref())
        };
        response.map(|body| observe(body, Visiting { recorder: self.recorder.clone(), visit }))
    }
}

impl Handler for Traffic {
    async fn request(
        &self,
        door: ProxyPort,
        origin: Origin,
        request: Request<Body>,
    ) -> Response<Body> {
        let is_model_path =
            door == ProxyPort::Agent && Dialect::of_path(request.uri().path()).is_some();
        if is_model_path && request.headers().contains_key(header::UPGRADE) {
            // Clients fall back to HTTP at once on this, and HTTP is what can be recorded.
            return error_response(
                StatusCode::UPGRADE_REQUIRED,
                "model calls are recorded over HTTP only",
            );
        }
        let is_live_session =
            ["/realtime", "BidiGenerateContent"].iter().any(|it| request.uri().path().contains(it));
        if door == ProxyPort::Agent
            && is_live_session
            && request.headers().contains_key(header::UPGRADE)
        {
            let message = format!(
                "a session with a model on {} used a WebSocket, which is not recorded",
                origin.host
            );
            self.recorder.gap(Gap::new(GapKind::Websocket, message));
        }
        // Other uploads, which may be huge, stream through.
        let content_type = header_text(request.headers(), "content-type");
        let may_be_text = content_type.is_empty()
            || ["json", "urlencoded", "text/plain"].iter().any(|it| content_type.contains(it));
        if door == ProxyPort::Agent
            && request.method() == Method::POST
            && (is_model_path || may_be_text)
        {
            let (head, body) = request.into_parts();
            return self.post(&origin, head, body).await;
        }
        self.other(door, &origin, None, request).await
    }

    async fn tunnel(&self, door: ProxyPort, to: &Origin) -> Result<Box<dyn Io>, Failure> {
        let opened = match self.network() {
            Some(network) => network.upstream.tunnel(to).await,
            None => Err(Failure::Offline),
        };
        opened.inspect_err(|failure| {
            self.recorder.event(Event::NetworkRequest(
                self.visit(door, to, &Method::CONNECT, failure.status(), Some(failure)).into(),
            ));
        })
    }

    fn tunnel_ended(&self, door: ProxyPort, to: &Origin, bytes: u64) {
        let visit = self.visit(door, to, &Method::CONNECT, StatusCode::OK, None);
        self.recorder.event(Event::NetworkRequest(NetworkRequest { bytes, ..visit }.into()));
    }

    fn certificate_refused(&self, to: &Origin) -> bool {
        let is_tunnelled = self.network().is_some_and(|network| !network.serves_models(to));
        let fate = match is_tunnelled {
            true => "it is tunnelled from then on, so a model call there would not be recorded",
            false => "it did not get through, since a model's origin is never tunnelled",
        };
        let message = format!(
            "a client would not trust the run's certificate for {}; {fate}",
            to.authority()
        );
        self.recorder.gap(
            Gap::new(GapKind::Certificate, message)
                .hint("have the client trust the file that `SSL_CERT_FILE` names"),
        );
        is_tunnelled
    }
}

/// Counts a reply's bytes, and records the visit however it ends.
struct Visiting {
    recorder: Arc<Recorder>,
    visit: NetworkRequest,
}

impl Observer for Visiting {
    fn data(&mut self, bytes: &Bytes) {
        self.visit.bytes += bytes.len() as u64;
    }

    fn end(self, _: BodyEnd) {}
}

impl Drop for Visiting {
    fn drop(&mut self) {
        self.recorder.event(Event::NetworkRequest(self.visit.clone().into()));
    }
}
