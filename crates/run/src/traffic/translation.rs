//! Sends a fork's model calls to another provider, translated both ways.
//!
//! Invariant: none of the agent's own headers goes to that provider.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use runpen_agents::{Agent, AgentKind};
use runpen_dialect::Dialect;
use runpen_proxy::{Body, Origin, Rewriter, full, next_chunk, rewrite};
use runpen_store::Destination;
use runpen_translate::{
    AgentsCall, ErrorClass, Outgoing, ProviderError, ProviderQuirks, ReplyTranslator, Translated,
    Translator, translate_error,
};

use crate::traffic::body::{header_text, read_decoded, response_with};
use crate::traffic::model_call::ModelCall;

/// The way to another provider than the agent's own.
pub struct Translation {
    destination: Destination,
    origin: Origin,
    /// The path and query at which the provider takes model calls.
    path: Uri,
    quirks: &'static ProviderQuirks,
    translator: Translator,
    key: Option<KeyPlaceholder>,
}

/// What a request carries in place of the provider's API key, until the proxy swaps it.
pub struct KeyPlaceholder {
    pub placeholder: String,
    /// The header that the key goes in, if that is not the dialect's own.
    pub header: Option<String>,
}

/// Translates the answer to one call back into the agent's dialect.
pub struct AnswerTranslation {
    dialect: Dialect,
    translator: ReplyTranslator,
    /// The status after which the agent does not try again, if it is one whose ways are known.
    stop_status: Option<u16>,
}

impl Translation {
    pub fn new(destination: Destination, key: Option<KeyPlaceholder>) -> io::Result<Self> {
        let unusable = || io::Error::other(format!("`{}` is not a URL", destination.url));
        let origin = Origin::of_url(&destination.url).ok_or_else(unusable)?;
        let Destination { provider, dialect, model, max_tokens, .. } = &destination;
        let quirks = ProviderQuirks::of(provider, &origin.host, model);
        let translator = Translator::new(*dialect, quirks, model, *max_tokens);
        let url: Uri =
            format!("{}{}", destination.url, translator.path()).parse().map_err(|_| unusable())?;
        let path = url.path_and_query().cloned().ok_or_else(unusable)?.into();
        Ok(Self { destination, origin, path, quirks, translator, key })
    }

    /// Makes `head` and `call` name the real destination, for the record. Returns its origin.
    pub fn readdress(&self, head: &mut Parts, call: &mut ModelCall) -> Origin {
        head.uri = self.path.clone();
        call.sent_as = Some(self.destination.dialect);
        let agents_model = call.conversation.model.replace(self.destination.model.clone());
        call.written_for = agents_model;
        self.origin.clone()
    }

    pub fn quirks(&self) -> &'static ProviderQuirks {
        self.quirks
    }

    /// Translates `call`, and gives what translates its answer back.
    pub fn request(&self, call: &ModelCall, agent: &dyn Agent) -> (Outgoing, AnswerTranslation) {
        let agents_call = AgentsCall {
            dialect: call.dialect,
            is_streamed: call.conversation.streamed,
            model: call.written_for.as_deref().unwrap_or_default(),
            body: &serde_json::from_slice(&call.body).unwrap_or_default(),
        };
        let id = format!("{:08x}", fastrand::u32(..));
        let Translated { outgoing, reply } = self.translator.request(agents_call, &id);
        let stop_status = (agent.kind() != AgentKind::Program).then(|| agent.profile().stop_status);
        (outgoing, AnswerTranslation { dialect: call.dialect, translator: reply, stop_status })
    }

    pub fn request_head(&self) -> Parts {
        let dialect = self.destination.dialect;
        let mut head = Request::post(self.path.clone())
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::ACCEPT, "text/event-stream")
            .header(header::ACCEPT_ENCODING, "identity")
            .header(header::USER_AGENT, concat!("runpen/", env!("CARGO_PKG_VERSION")));
        if dialect == Dialect::Messages {
            head = head.header("anthropic-version", "2023-06-01");
        }
        if let Some(key) = &self.key {
            let name = key.header.as_deref().unwrap_or(usual_key_header(dialect));
            let scheme = if name == "authorization" { "Bearer " } else { "" };
            head = head.header(name, format!("{scheme}{}", key.placeholder));
        }
        head.body(()).unwrap_or_default().into_parts().0
    }
}

fn usual_key_header(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Messages => "x-api-key",
        Dialect::Gemini => "x-goog-api-key",
        Dialect::Chat | Dialect::Responses | Dialect::Converse => "authorization",
    }
}

impl AnswerTranslation {
    /// Translates the provider's response, as a stream if it succeeded and the agent asked for one.
    pub async fn apply(mut self, response: Response<Body>) -> Response<Body> {
        let (head, mut body) = response.into_parts();
        if !head.status.is_success() {
            let bytes = read_decoded(&head.headers, body).await;
            let error = ProviderError::of_response(head.status.as_u16(), &bytes);
            let mut response = error_reply(self.dialect, self.stop_status, &error);
            for (name, value) in &head.headers {
                if name.as_str().starts_with("retry-after") {
                    response.headers_mut().append(name, value.clone());
                }
            }
            return response;
        }
        let is_encoded = !matches!(header_text(&head.headers, "content-encoding"), "" | "identity");
        if is_encoded || !self.translator.is_streamed() {
            let start = self.translator.push(&read_decoded(&head.headers, body).await);
            return self.finished_reply(start);
        }

        // Agents act on an error's status, so the head waits until it is known that the answer is none.
        let mut start = String::new();
        let deadline = tokio::time::Instant::now() + Self::KEEP_ALIVE_INTERVAL;
        while !self.translator.has_begun() {
            if let Some(error) = self.translator.error() {
                return error_reply(self.dialect, self.stop_status, error);
            }
            match tokio::time::timeout_at(deadline, next_chunk(&mut body)).await {
                Ok(Some(bytes)) => start += &self.translator.push(&bytes),
                Ok(None) => return self.finished_reply(start),
                Err(_) => {
                    start += &self.translator.keep_alive();
                    break;
                }
            }
        }
        response_with(StatusCode::OK, "text/event-stream", rewrite(start.into(), body, self))
    }

    /// The response for an answer that has all arrived, and of which `start` has been translated.
    fn finished_reply(self, start: String) -> Response<Body> {
        let is_streamed = self.translator.is_streamed();
        let content_type = if is_streamed { "text/event-stream" } else { "application/json" };
        match self.translator.finish() {
            (_, Some(error)) => error_reply(self.dialect, self.stop_status, &error),
            (rest, None) => response_with(StatusCode::OK, content_type, full(start + &rest)),
        }
    }
}

/// An error as the agent's own provider would have sent it.
fn error_reply(
    dialect: Dialect,
    stop_status: Option<u16>,
    error: &ProviderError,
) -> Response<Body> {
    let is_out_of_quota = error.class == ErrorClass::QuotaExhausted;
    // Providers send this with 429, which agents retry for minutes whatever the body says.
    let status = stop_status.filter(|_| is_out_of_quota).unwrap_or(error.status);
    let body = full(translate_error(dialect, &ProviderError { status, ..error.clone() }));
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    let mut response = response_with(status, "application/json", body);
    if is_out_of_quota {
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    response
}

impl Rewriter for AnswerTranslation {
    const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(2);
    /// A model may think for many minutes with no sign of life.
    const MAX_SILENCE: Duration = Duration::from_mins(15);

    fn data(&mut self, bytes: &Bytes) -> Bytes {
        self.translator.push(bytes).into()
    }

    fn keep_alive(&mut self) -> Bytes {
        self.translator.keep_alive().into()
    }

    fn end(self) -> Bytes {
        self.translator.finish().0.into()
    }
}
