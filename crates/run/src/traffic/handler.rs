//! Sorts the box's requests into model calls, auxiliary responses and the rest, and records each
//! kind in its own way. Answers come from the network or from a recording.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use runpen_agents::Agent;
use runpen_dialect::{Dialect, looks_like_model_call};
use runpen_proxy::{
    Body, BodyEnd, Failure, Handler, HostRule, Io, Observer, Origin, ProxyPort, Refusal,
    TiedSecrets, error_response, full, observe, read_whole, send_over,
};
use runpen_store::{AuxResponse, Event, Exit, Gap, GapKind, NetworkRequest};
use serde_json::Value;

use crate::auth::oauth::offline_grant;
use crate::network::box_probe::BoxProbe;
use crate::record::recorder::Recorder;
use crate::traffic::body::{MAX_BODY_LEN, decoded_body, header_text};
use crate::traffic::exchange::learn_credentials;
use crate::traffic::meter::{Meter, refusal_message};
use crate::traffic::model_call::ModelCall;
use crate::traffic::model_source::{CallContext, ModelRequest, ModelSource, OtherTraffic};
use crate::traffic::network::Network;
use crate::traffic::own_addresses::OwnAddresses;
use crate::traffic::refusals::Refusals;

/// The limit on the recorded name of a JSON-RPC method or of a tool.
const MAX_NAME_CHARS: usize = 200;
/// Parts of the paths at which providers hold a session with a model over a WebSocket.
const REALTIME_PATH_PARTS: [&str; 2] = ["/realtime", "BidiGenerateContent"];

/// The method of a JSON-RPC message, and the tool that it calls, as [`NetworkRequest`] stores them.
type RpcNames = (String, Option<String>);

/// The proxy's [`Handler`] for one run.
pub struct Traffic {
    recorder: Arc<Recorder>,
    agent: &'static dyn Agent,
    models: Box<dyn ModelSource>,
    pub probe: BoxProbe,
    /// Set only for a box that has a loopback of its own.
    pub own_addresses: OnceLock<OwnAddresses>,
    pub refusals: Refusals,
}

impl Traffic {
    pub fn new(
        recorder: Arc<Recorder>,
        agent: &'static dyn Agent,
        models: Box<dyn ModelSource>,
    ) -> Arc<Self> {
        Arc::new(Self {
            recorder,
            agent,
            models,
            probe: BoxProbe::default(),
            own_addresses: OnceLock::new(),
            refusals: Refusals::default(),
        })
    }

    /// A connection to the box's own server, if `origin` means this machine. A host that the user has
    /// named is the one outside.
    async fn dial_own_server(&self, origin: &Origin) -> Option<Box<dyn Io>> {
        let own = self.own_addresses.get()?;
        if self.network().is_some_and(|network| network.upstream.is_named(origin)) {
            return None;
        }
        own.dial(origin, &self.probe, &self.recorder).await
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

    /// `None` if no call can reach a provider.
    pub fn meter(&self) -> Option<&Meter> {
        self.models.meter()
    }

    pub fn agent_ended(&self, exit: Exit) {
        if let Some(meter) = self.meter() {
            meter.agent_ended(exit, &self.recorder);
        }
        self.models.agent_ended(&self.recorder);
    }

    /// Waits until each login that is being renewed is saved. The end of the run must not cut that off.
    pub async fn wait_for_logins(&self) {
        if let Some(network) = self.network() {
            network.wait_for_logins().await;
        }
    }

    /// Reads the whole of a POST from the agent, which may be a model call or a token request.
    async fn answer_post(&self, origin: &Origin, head: Parts, body: Body) -> Response<Body> {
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
            let request = ModelRequest { origin: origin.clone(), head, wire_body: body, call };
            let context = CallContext { recorder: &self.recorder, agent: self.agent };
            return self.models.answer(context, request).await;
        }
        let outcome = match self.models.other_traffic() {
            OtherTraffic::Network(network) => network.token_request(origin, &head, &body).await,
            OtherTraffic::AwayFromProvider { .. } | OtherTraffic::Offline(_) => {
                offline_grant(&body).map(Ok)
            }
        };
        if let Some(outcome) = outcome {
            return self.record_outcome(ProxyPort::Agent, origin, &Method::POST, None, outcome);
        }
        let plain = decoded_body(&head.headers, &body).unwrap_or_default();
        let json = serde_json::from_slice::<Value>(&plain).ok();
        if let Some(refusal) =
            self.check_unknown_dialect(origin, head.uri.path(), &head.headers, json.as_ref())
        {
            return refusal;
        }
        let rpc = json.and_then(|message| self.rpc_names(&message));
        self.answer_other(ProxyPort::Agent, origin, rpc, Request::from_parts(head, full(body)))
            .await
    }

    /// Records a gap if a POST that is in no dialect still looks like a call to a model. Returns the
    /// refusal of such a call, if a cap forbids it.
    fn check_unknown_dialect(
        &self,
        origin: &Origin,
        path: &str,
        headers: &HeaderMap,
        body: Option<&Value>,
    ) -> Option<Response<Body>> {
        if !looks_like_model_call(path, header_text(headers, "content-type"), body) {
            return None;
        }
        // The rest of the path may have an id, which would make a gap of each call.
        let operation = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let message = format!(
            "a request to {origin} (`…/{operation}`) looks like a call to a model, in a dialect that runpen does not know; it is no step, and a replay cannot answer it"
        );
        self.recorder.gap(Gap::new(GapKind::UnknownDialect, message).hint(
            "use the provider's API for Chat Completions, Responses, Anthropic Messages, Gemini or Converse, if it has one",
        ));
        self.refusal_of_unread_call()
    }

    /// The answer to a model call that runpen cannot read, if a cap forbids it.
    fn refusal_of_unread_call(&self) -> Option<Response<Body>> {
        let stop = self.network().and(self.meter())?.admit_unread(&self.recorder).err()?;
        let context = CallContext { recorder: &self.recorder, agent: self.agent };
        Some(context.final_error(&refusal_message(&stop)))
    }

    /// Returns `None` if `message` is no JSON-RPC request.
    fn rpc_names(&self, message: &Value) -> Option<RpcNames> {
        if message["jsonrpc"] != "2.0" {
            return None;
        }
        let stored = |name: &str| {
            self.recorder.masker.mask_text(name).chars().take(MAX_NAME_CHARS).collect()
        };
        let method = message["method"].as_str()?;
        let tool = if method == "tools/call" { message["params"]["name"].as_str() } else { None };
        Some((stored(method), tool.map(stored)))
    }

    /// Answers and records a request that is neither a model call nor a token request.
    async fn answer_other(
        &self,
        port: ProxyPort,
        origin: &Origin,
        rpc: Option<RpcNames>,
        request: Request<Body>,
    ) -> Response<Body> {
        let method = request.method().clone();
        if !origin.tls
            && let Some(server) = self.dial_own_server(origin).await
        {
            let outcome = send_over(server, origin, request).await;
            return self.record_outcome(port, origin, &method, rpc, outcome);
        }
        let path = request.uri().path();
        let is_auxiliary =
            port == ProxyPort::Agent && self.agent.profile().is_auxiliary_url(&origin.host, path);
        let aux_url =
            is_auxiliary.then(|| self.recorder.masker.mask_text(&format!("{origin}{path}")));
        let source = self.models.other_traffic();
        let mut outcome = match (source, &aux_url) {
            (
                OtherTraffic::Offline(recorded) | OtherTraffic::AwayFromProvider { recorded, .. },
                Some(url),
            ) => recorded.next_for(&method, url).ok_or(Failure::Offline),
            (OtherTraffic::Offline(_), None) => Err(self.refusals.while_offline(origin)),
            // Even a request to count tokens holds the conversation, which the old provider must not get.
            (OtherTraffic::AwayFromProvider { network, .. }, None)
                if port == ProxyPort::Agent && network.serves_models(origin) =>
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
        self.record_outcome(port, origin, &method, rpc, outcome)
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
        let plain = decoded_body(&head.headers, &body);
        if let (Some(network), Some(plain)) = (self.network(), &plain) {
            network.learn_routing(&url, plain);
        }
        if let (Some(meter), Some(plain), StatusCode::OK) = (self.meter(), &plain, head.status) {
            meter.learn_prices(&url, plain);
        }
        if let Some(content) = plain.and_then(|plain| self.recorder.content(&plain)) {
            let content_type = header_text(&head.headers, "content-type");
            self.recorder.event(Event::AuxResponse(AuxResponse {
                method: method.to_string(),
                url,
                status: head.status.as_u16(),
                content_type: (!content_type.is_empty()).then(|| content_type.to_owned()),
                content,
            }));
        }
        Response::from_parts(head, full(body))
    }

    /// The record of a request, with no bytes counted yet. A refusal is noted for its command too.
    fn network_request(
        &self,
        port: ProxyPort,
        origin: &Origin,
        method: &Method,
        status: StatusCode,
        failure: Option<&Failure>,
    ) -> NetworkRequest {
        self.refusals.note(failure.filter(|_| port == ProxyPort::Commands));
        NetworkRequest {
            by_command: port == ProxyPort::Commands,
            method: method.to_string(),
            host: self.recorder.masker.mask_text(&origin.host),
            port: origin.port,
            status: status.as_u16(),
            bytes: 0,
            problem: failure.map(|failure| self.recorder.masker.mask_text(&failure.to_string())),
            refused: matches!(failure, Some(Failure::Refused(_))),
            link_local: matches!(failure, Some(Failure::Refused(Refusal { hint: None, .. }))),
            rpc: None,
        }
    }

    /// Turns `outcome` into a response, and records the request once that response has ended.
    fn record_outcome(
        &self,
        port: ProxyPort,
        origin: &Origin,
        method: &Method,
        rpc: Option<RpcNames>,
        outcome: Result<Response<Body>, Failure>,
    ) -> Response<Body> {
        let failure = outcome.as_ref().err().cloned();
        let response = outcome
            .unwrap_or_else(|failure| error_response(failure.status(), &failure.to_string()));
        let request = NetworkRequest {
            rpc,
            ..self.network_request(port, origin, method, response.status(), failure.as_ref())
        };
        response
            .map(|body| observe(body, RequestObserver { recorder: self.recorder.clone(), request }))
    }
}

impl Handler for Traffic {
    async fn request(
        &self,
        port: ProxyPort,
        origin: Origin,
        request: Request<Body>,
    ) -> Response<Body> {
        if port != ProxyPort::Agent {
            return self.answer_other(port, &origin, None, request).await;
        }
        let path = request.uri().path();
        let is_model_path = Dialect::of_path(path).is_some();
        let is_upgrade = request.headers().contains_key(header::UPGRADE);
        if is_upgrade && is_model_path {
            // Clients fall back to HTTP at once on this status, and HTTP is what can be recorded.
            return error_response(
                StatusCode::UPGRADE_REQUIRED,
                "model calls are recorded over HTTP only",
            );
        }
        if is_upgrade && REALTIME_PATH_PARTS.iter().any(|part| path.contains(part)) {
            let message = format!(
                "a session with a model on {} used a WebSocket, which is not recorded",
                origin.host
            );
            self.recorder.gap(Gap::new(GapKind::Websocket, message));
            if let Some(refusal) = self.refusal_of_unread_call() {
                return refusal;
            }
        }
        // Other uploads, which may be huge, stream through.
        if request.method() == Method::POST && (is_model_path || may_be_text(request.headers())) {
            let (head, body) = request.into_parts();
            return self.answer_post(&origin, head, body).await;
        }
        if request.method() == Method::POST
            && let Some(refusal) =
                self.check_unknown_dialect(&origin, path, request.headers(), None)
        {
            return refusal;
        }
        self.answer_other(port, &origin, None, request).await
    }

    async fn tunnel(&self, port: ProxyPort, to: &Origin) -> Result<Box<dyn Io>, Failure> {
        if let Some(server) = self.dial_own_server(to).await {
            return Ok(server);
        }
        let opened = match self.network() {
            Some(network) => network.upstream.tunnel(to).await,
            None => Err(self.refusals.while_offline(to)),
        };
        opened.inspect_err(|failure| {
            self.recorder.event(Event::NetworkRequest(
                self.network_request(port, to, &Method::CONNECT, failure.status(), Some(failure))
                    .into(),
            ));
        })
    }

    fn tied_secrets(&self) -> Option<&TiedSecrets> {
        Some(&self.network()?.upstream.tied_secrets)
    }

    fn tunnel_ended(&self, port: ProxyPort, to: &Origin, bytes: u64) {
        let request = self.network_request(port, to, &Method::CONNECT, StatusCode::OK, None);
        self.recorder.event(Event::NetworkRequest(NetworkRequest { bytes, ..request }.into()));
    }

    fn certificate_refused(&self, to: &Origin) -> bool {
        let is_tunnelled = self.network().is_some_and(|network| !network.serves_models(to));
        let consequence = if is_tunnelled {
            "it is tunnelled from then on, so a model call there would not be recorded"
        } else {
            "it did not get through, since a model's origin is never tunnelled"
        };
        let message = format!(
            "a client would not trust the run's certificate for {}; {consequence}",
            to.authority()
        );
        self.recorder.gap(
            Gap::new(GapKind::Certificate, message)
                .hint("have the client trust the file that `SSL_CERT_FILE` names"),
        );
        is_tunnelled
    }
}

fn may_be_text(headers: &HeaderMap) -> bool {
    let content_type = header_text(headers, "content-type");
    content_type.is_empty()
        || ["json", "urlencoded", "text/plain"].iter().any(|word| content_type.contains(word))
}

/// Counts a response's bytes, and records the network request however that response ends.
struct RequestObserver {
    recorder: Arc<Recorder>,
    request: NetworkRequest,
}

impl Observer for RequestObserver {
    fn data(&mut self, bytes: &Bytes) {
        self.request.bytes += bytes.len() as u64;
    }

    fn end(self, _: BodyEnd) {}
}

impl Drop for RequestObserver {
    fn drop(&mut self) {
        self.recorder.event(Event::NetworkRequest(self.request.clone().into()));
    }
}
